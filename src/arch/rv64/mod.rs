//! The RISC-V target: RV64GC with the LP64D convention.
//!
//! `isel` turns IR into the machine instructions of `inst`. After register allocation, `emit`
//! expands those into real instructions, and `encode` and `compress` give their bits or their text.
//! Frames, moves and memory accesses come from `risc`.
//!
//! A word is always held sign-extended in its register. The convention requires that, the word
//! instructions preserve it, and comparisons, which have no word forms, rely on it.

mod atomic;
mod compress;
mod emit;
mod encode;
mod inst;
mod isel;
pub(super) mod lp64d;

use super::risc;
use crate::codegen::{Selector, Target};
use crate::image::{Cfi, DwarfReg, Machine, Processor};
use crate::ir::{BinaryOp, Function, Inst, Ty, UnaryOp, Value, Width, Writer};
use crate::machine::{Costs, Features, PReg, RegSet, Registers};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rv64;

const fn x(number: u8) -> PReg {
    PReg::int(number)
}

const ZERO: PReg = x(0);
const RA: PReg = x(1);
const SP: PReg = x(2);
const TP: PReg = x(4);
/// The emitter's temporary is `t1`, which the assembler's `tail` sequence overwrites too.
const TEMPORARY: PReg = x(6);

pub(super) const MACHINE: Machine = Machine {
    processor: Processor::Rv64,
    padding: &[0x01, 0x00],
    return_address: DwarfReg(1),
    entry_unwind: &[Cfi::Cfa(DwarfReg(2), 0)],
};

pub(super) const COSTS: Costs = Costs {
    has_rotate: false,
    has_byte_swap: false,
    has_bit_counts: false,
    has_unaligned_access: false,
    branch: 0,
    registers: 16,
    largest_scale: 0,
    has_vector: Rv64::has_vector,
    vector_steps: |_, _, _, _| None,
};

const REGISTERS: Registers = Registers {
    allocatable: RegSet::range(x(8), PReg::float(31)),
    callee_saved: RegSet::of(&[x(8), x(9), PReg::float(8), PReg::float(9)])
        .union(RegSet::range(x(18), x(27)))
        .union(RegSet::range(PReg::float(18), PReg::float(27))),
    vector_saved: RegSet::EMPTY,
    scratch: [x(5), x(7)],
    vector_scratch: [x(5), x(7)],
};

impl Target for Rv64 {
    type Inst = risc::Shared<inst::Rv>;
    type Test = inst::Test;
    type Branch = Option<inst::Condition>;
    type Emitter<'a> = risc::Emitter<'a, Rv64>;

    const STACK_POINTER: PReg = SP;
    const FRAME_POINTER: PReg = x(8);
    const CALLEE: PReg = x(28);
    const HAS_VECTORS: bool = false;

    fn dwarf_number(reg: PReg) -> DwarfReg {
        super::risc::dwarf::<Self>(reg)
    }

    fn register_name(reg: PReg, _: Width) -> String {
        encode::name(reg).into()
    }

    #[inline]
    fn lacks(func: &Function, value: Value, _: Features) -> bool {
        use {BinaryOp::*, UnaryOp::*};
        match func[value] {
            Inst::Unary(ByteSwap | CountLeadingZeros | CountTrailingZeros | CountOnes, _) => true,
            Inst::Pair(..) | Inst::Unary(LowSingle | HighSingle, _) => true,
            Inst::Unary(Floor | Ceil | RoundToZero | RoundToEven, _) => true,
            Inst::Binary(RotateLeft | RotateRight | UMin | UMax, ..) | Inst::Overflows(..) => true,
            Inst::Binary(Min | Max, ..) | Inst::Unary(Abs, _) => !func.ty(value).is_float(),
            Inst::Binary(MulHigh | UMulHigh, ..) => func.ty(value) == Ty::Word,
            _ => false,
        }
    }

    fn may_expand(func: &Function, value: Value) -> bool {
        risc::may_expand(func, value)
    }

    fn expand(out: &mut Writer, value: Value) -> bool {
        risc::expand::<Rv64>(out, value)
    }

    fn alias(func: &Function, value: Value) -> Option<Value> {
        isel::alias(func, value)
    }

    fn select(selector: &mut Selector<Self>, value: Value) {
        selector.value(value);
    }

    fn select_test(selector: &mut Selector<Self>, condition: Value) -> inst::Test {
        selector.test(condition)
    }
}
