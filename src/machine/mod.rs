//! What the optimiser and the code generator both know of a machine: its registers, its costs and
//! its calling convention. The values for each target are in `arch`.

pub(crate) mod abi;
mod features;
mod reg;

pub(crate) use features::Features;
pub(crate) use reg::{Class, PReg, RegSet, Registers, Size};

use crate::ir::{Function, Inst, Lane, Ty, VectorOp};

/// What the optimiser asks about a machine.
#[derive(Clone, Copy)]
pub(crate) struct Costs {
    pub has_rotate: bool,
    pub has_byte_swap: bool,
    /// Whether counting zeros takes only an instruction or two.
    pub has_bit_counts: bool,
    /// Whether a wide load at any address is as fast as narrow ones.
    pub has_unaligned_access: bool,
    /// How many simple instructions are worth running to avoid a branch. A select counts as two.
    pub branch: u32,
    /// How many registers of a class a loop can spare for values that are hoisted out of it.
    pub registers: usize,
    /// The largest factor by which an addressing mode can scale any index, or zero if addresses
    /// take no index.
    pub largest_scale: i64,
    /// Says whether the machine has an instruction for an operation on vectors of this lane and
    /// type.
    pub has_vector: fn(VectorOp, Lane, Ty, Features) -> bool,
    /// Returns how many such operations it takes to compute an instruction, whose operands are the
    /// function's. `None` means that it would be computed lane by lane.
    pub vector_steps: fn(&Function, Inst, Ty, Features) -> Option<usize>,
}

/// Everything that `-t` and `--cpu` choose, except for the instruction selector and emitter.
pub(crate) struct Platform {
    pub machine: &'static crate::image::Machine,
    pub convention: &'static abi::Convention,
    pub format: crate::image::Format,
    pub costs: Costs,
    pub features: Features,
}
