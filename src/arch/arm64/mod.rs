//! The AArch64 target.
//!
//! `isel` turns IR into the machine instructions of `inst`. After register allocation, `emit`
//! expands those into real instructions, and `encode` gives their bits or their text. Frames, moves
//! and plain memory accesses come from `risc`. `neon` has the instructions on vectors, and `aapcs`
//! and `apple` are the calling conventions.

pub(super) mod aapcs;
pub(super) mod apple;
mod atomic;
mod emit;
mod encode;
mod immediate;
mod inst;
mod isel;
#[cfg(target_arch = "aarch64")]
pub(crate) mod link;
mod names;
mod neon;
mod repeated;

use super::risc;
use crate::codegen::{Selector, Target, lower};
use crate::image::{Cfi, DwarfReg, Machine, Processor};
use crate::ir::{BinaryOp, Function, Inst, Lane, Ty, UnaryOp, Value, VectorOp, Width, Writer};
use crate::machine::{Costs, Features, PReg, RegSet, Registers};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arm64;

const fn x(number: u8) -> PReg {
    PReg::int(number)
}

/// The stack pointer and the zero register share a number. The instruction decides which is meant.
const SP: PReg = x(31);
const ZR: PReg = x(31);

pub(super) const MACHINE: Machine = Machine {
    processor: Processor::Arm64,
    padding: &0xd503_201f_u32.to_le_bytes(),
    return_address: DwarfReg(30),
    entry_unwind: &[Cfi::Cfa(DwarfReg(31), 0)],
};

pub(super) const COSTS: Costs = Costs {
    has_rotate: true,
    has_byte_swap: true,
    has_bit_counts: true,
    has_unaligned_access: true,
    branch: 6,
    registers: 16,
    largest_scale: 1,
    has_vector: Arm64::has_vector,
    vector_steps: lower::vector::steps::<Arm64>,
};

/// Beside the scratch registers, `x16` is the emitter's temporary, `x18` belongs to the platform,
/// `x29` is only ever the frame pointer, and `x30` is the link register.
const REGISTERS: Registers = Registers {
    allocatable: RegSet::range(x(0), x(14))
        .union(RegSet::range(x(19), x(28)))
        .union(RegSet::range(PReg::float(0), PReg::float(29))),
    callee_saved: RegSet::range(x(19), x(28)).union(RegSet::range(PReg::float(8), PReg::float(15))),
    // A callee saves only the low halves of `v8` to `v15`.
    vector_saved: RegSet::EMPTY,
    scratch: [x(15), x(17)],
    vector_scratch: [PReg::float(30), PReg::float(31)],
};

impl Target for Arm64 {
    type Inst = risc::Shared<inst::A64>;
    type Test = inst::Test;
    type Branch = Option<inst::Condition>;
    type Emitter<'a> = risc::Emitter<'a, Arm64>;

    const STACK_POINTER: PReg = SP;
    const FRAME_POINTER: PReg = x(29);
    const CALLEE: PReg = x(14);

    fn dwarf_number(reg: PReg) -> DwarfReg {
        super::risc::dwarf::<Self>(reg)
    }

    fn register_name(reg: PReg, width: Width) -> String {
        encode::Reg(reg, width).to_string()
    }

    #[inline]
    fn lacks(func: &Function, value: Value, features: Features) -> bool {
        use BinaryOp::*;
        match func[value] {
            Inst::Binary(Rem | URem | RotateLeft | UMin | UMax | CopySign, ..) => true,
            Inst::Binary(Min | Max, ..) | Inst::Unary(UnaryOp::Abs, _) => {
                !func.ty(value).is_float()
            }
            Inst::Binary(MulHigh | UMulHigh, ..) => func.ty(value) == Ty::Word,
            Inst::Pair(..) | Inst::Unary(UnaryOp::LowSingle | UnaryOp::HighSingle, _) => true,
            Inst::Overflows(it, ..) => it.op == Mul || !it.is_signed,
            Inst::Select(..) => func.ty(value).is_vector(),
            Inst::Vector(..) => isel::vector::lacks(func, value, features),
            _ => false,
        }
    }

    fn has_vector(op: VectorOp, lane: Lane, ty: Ty, features: Features) -> bool {
        isel::vector::has(op, lane, ty, features)
    }

    fn may_expand(func: &Function, value: Value) -> bool {
        risc::may_expand(func, value)
    }

    fn expand(out: &mut Writer, value: Value) -> bool {
        risc::expand::<Arm64>(out, value)
    }

    fn alias(func: &Function, value: Value) -> Option<Value> {
        super::free_conversion_operand(func, value)
    }

    fn select(selector: &mut Selector<Self>, value: Value) {
        selector.value(value);
    }

    fn select_test(selector: &mut Selector<Self>, condition: Value) -> inst::Test {
        selector.test(condition)
    }
}
