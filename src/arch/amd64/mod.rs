//! The x86-64 target.
//!
//! `expand` rewrites the IR that has no instruction, and `isel` turns the rest into the machine
//! instructions of `inst`. Both ask `vector` and `shuffle` about vectors. After register
//! allocation, `emit` expands those into real instructions, each a form from `form` or `packed`
//! with operands from `arg`. `encode` then gives their bytes, or `print` their text. `sysv` and
//! `win64` are the calling conventions.

mod arg;
mod emit;
mod encode;
mod expand;
mod form;
mod inst;
mod isel;
#[cfg(not(target_arch = "aarch64"))]
pub(crate) mod link;
mod packed;
mod print;
mod regs;
mod shuffle;
pub(super) mod sysv;
mod vector;
pub(super) mod win64;

use crate::codegen::lower::{self, vector::Vector};
use crate::codegen::{Selector, Target};
use crate::image::{Cfi, DwarfReg, Machine, Processor};
use crate::ir::{Function, Inst, Lane, Ty, UnaryOp, Value, VectorOp, Width, Writer};
use crate::machine::{Costs, Features, PReg};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Amd64;

/// The DWARF column of the return address, which is no real register.
const RETURN_ADDRESS: DwarfReg = DwarfReg(16);

pub(super) const MACHINE: Machine = Machine {
    processor: Processor::Amd64,
    padding: &[0x90],
    return_address: RETURN_ADDRESS,
    entry_unwind: &[
        Cfi::Cfa(regs::dwarf(regs::RSP), 8),
        Cfi::Saved(RETURN_ADDRESS, -8),
    ],
};

pub(super) const COSTS: Costs = Costs {
    has_rotate: true,
    has_byte_swap: true,
    has_bit_counts: true,
    has_unaligned_access: true,
    branch: 6,
    registers: 8,
    largest_scale: 8,
    has_vector: vector::has,
    vector_steps: lower::vector::steps::<Amd64>,
};

impl Target for Amd64 {
    type Inst = inst::X64;
    type Test = inst::Test;
    /// A jump's condition, or `None` if it is unconditional.
    type Branch = Option<inst::Cc>;
    type Emitter<'a> = emit::Emitter<'a>;

    const STACK_POINTER: PReg = regs::RSP;
    const FRAME_POINTER: PReg = regs::RBP;
    const CALLEE: PReg = regs::R11;

    fn dwarf_number(reg: PReg) -> DwarfReg {
        regs::dwarf(reg)
    }

    fn register_name(reg: PReg, width: Width) -> String {
        print::register_name(reg, width).to_string()
    }

    #[inline]
    fn is_basic(inst: &Inst) -> bool {
        use Inst::*;
        inst.is_constant()
            || matches!(inst, Param | Copy(_) | Get(_) | Set(..))
            || matches!(inst, Compare(..) | Load { .. } | Store { .. })
    }

    #[inline]
    fn lacks(func: &Function, value: Value, features: Features) -> bool {
        expand::lacks(func, value, features)
    }

    fn has_vector(op: VectorOp, lane: Lane, ty: Ty, features: Features) -> bool {
        vector::has(op, lane, ty, features)
    }

    fn split_shuffle<'a, 'f>(
        operands: [Vector<'a, 'f>; 2],
        indices: [u8; 16],
    ) -> Option<Vector<'a, 'f>> {
        shuffle::split(operands, indices)
    }

    fn spell_out(out: &mut Writer, value: Value) -> Value {
        expand::spell_out(out, value)
    }

    fn arrange(func: &mut Function) {
        isel::pair_overflows(func);
    }

    #[inline]
    fn may_expand(func: &Function, value: Value) -> bool {
        expand::may_expand(func, value)
    }

    fn expand(out: &mut Writer, value: Value) -> bool {
        expand::expand(out, value)
    }

    fn alias(func: &Function, value: Value) -> Option<Value> {
        match func[value] {
            Inst::Unary(UnaryOp::LowSingle, pair) => Some(pair),
            _ => super::free_conversion_operand(func, value),
        }
    }

    fn select(selector: &mut Selector<Self>, value: Value) {
        selector.value(value);
    }

    fn select_test(selector: &mut Selector<Self>, condition: Value) -> inst::Test {
        selector.test(condition, true)
    }
}
