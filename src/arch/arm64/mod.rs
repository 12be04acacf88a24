//! AArch64 with the AAPCS64 convention.

mod aapcs;
mod emit;
mod encode;
mod immediate;
mod inst;
mod names;
mod select;

use object::elf;

use super::risc;
use crate::codegen::{Selector, Target};
use crate::image::{Cfi, DwarfReg, Machine, RelocKind};
use crate::ir::{BinaryOp, Function, Inst, Value, Writer};
use crate::mach::{Costs, PReg, RegSet, Registers};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Arm64;

const fn x(number: u8) -> PReg {
    PReg::int(number)
}

/// These two share a number. The instruction decides which is meant.
const SP: PReg = x(31);
const ZR: PReg = x(31);

impl Target for Arm64 {
    type Inst = risc::Inst<inst::Inst>;
    type Test = inst::Test;
    type Branch = Option<inst::Condition>;
    type Emitter<'a> = risc::Emitter<'a, Arm64>;

    const MACHINE: &'static Machine = &Machine {
        architecture: object::Architecture::Aarch64,
        elf_flags: 0,
        absolute: [
            None,
            Some(RelocKind(elf::R_AARCH64_ABS16.0)),
            Some(RelocKind(elf::R_AARCH64_ABS32.0)),
            Some(RelocKind(elf::R_AARCH64_ABS64.0)),
        ],
        relative: RelocKind(elf::R_AARCH64_PREL32.0),
        padding: &0xd503_201f_u32.to_le_bytes(),
        marks_code: true,
        relaxes: false,
        protection: Some((
            elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND.0,
            elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI,
        )),
        preamble: "",
        return_address: DwarfReg(30),
        entry_unwind: &[Cfi::Cfa(DwarfReg(31), 0)],
    };
    const COSTS: &'static Costs = &Costs {
        has_rotate: true,
        has_byte_swap: true,
        has_unaligned_access: true,
        branch: 6,
        registers: 16,
    };
    /// `x16` is the temporary, `x18` is the platform's, and `x29` only ever points at a frame.
    const REGISTERS: Registers = Registers {
        allocatable: RegSet::range(x(0), x(14))
            .union(RegSet::range(x(19), x(28)))
            .union(RegSet::range(PReg::float(0), PReg::float(31))),
        callee_saved: RegSet::range(x(19), x(28))
            .union(RegSet::range(PReg::float(8), PReg::float(15))),
        scratch: [x(15), x(17)],
    };
    const FRAME_POINTER: PReg = x(29);
    const CALLEE: PReg = x(14);

    fn expand(out: &mut Writer, value: Value) -> bool {
        let Inst::Binary(op @ (BinaryOp::Rem | BinaryOp::URem), a, b) = out.func[value] else {
            return risc::expand::<Arm64>(out, value);
        };
        let quotient = out.binary(
            if op == BinaryOp::Rem {
                BinaryOp::Div
            } else {
                BinaryOp::UDiv
            },
            a,
            b,
        );
        let product = out.binary(BinaryOp::Mul, quotient, b);
        out.func[value] = Inst::Binary(BinaryOp::Sub, a, product);
        out.keep(value);
        true
    }

    fn alias(func: &Function, value: Value) -> Option<Value> {
        super::alias_of_loose_words(func, value)
    }

    fn select(selector: &mut Selector<Self>, value: Value) {
        selector.value(value);
    }

    fn select_test(selector: &mut Selector<Self>, condition: Value) -> inst::Test {
        selector.test(condition)
    }
}
