//! What the optimiser and the code generator both know of a machine: its registers, its costs and
//! its calling convention.

pub(crate) mod abi;
mod features;
mod reg;

pub(crate) use features::Features;
pub(crate) use reg::{Class, PReg, RegSet, Registers, Size};

use crate::ir::{Lane, Ty, VectorOp};

/// What the optimiser asks about a machine.
#[derive(Clone, Copy)]
pub(crate) struct Costs {
    pub has_rotate: bool,
    pub has_byte_swap: bool,
    /// Whether a wide load at any address is as fast as narrow ones.
    pub has_unaligned_access: bool,
    /// How many simple instructions are worth running to avoid a branch. A choice counts as two.
    pub branch: u32,
    /// How many registers a loop can spare for values that are computed in front of it.
    pub registers: usize,
    /// The most that an access can multiply an index by, or zero if it takes none.
    pub largest_scale: i64,
    /// Whether an operation on vectors of this type takes no more than a few instructions.
    pub has_vector: fn(VectorOp, Lane, Ty, Features) -> bool,
}

/// All that is chosen by `-t` and `--cpu`, but for the instructions themselves.
pub(crate) struct Platform {
    pub machine: &'static crate::image::Machine,
    pub convention: &'static abi::Convention,
    pub format: crate::image::Format,
    pub costs: Costs,
    pub features: Features,
}
