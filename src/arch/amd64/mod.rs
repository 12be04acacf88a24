//! x86-64 with the System V ABI.

mod arg;
mod emit;
mod encode;
mod expand;
mod form;
mod inst;
pub(crate) mod link;
mod print;
mod regs;
mod select;
mod sysv;

use object::elf;

use crate::codegen::{Selector, Target};
use crate::image::{Cfi, DwarfReg, Machine, RelocKind};
use crate::ir::{Function, Value, Writer};
use crate::mach::{Costs, PReg, Registers};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Amd64;

const RETURN_ADDRESS: DwarfReg = DwarfReg(16);

impl Target for Amd64 {
    type Inst = inst::Inst;
    type Test = inst::Test;
    /// The condition, if there is one.
    type Branch = Option<inst::Cc>;
    type Emitter<'a> = emit::Emitter<'a>;

    const MACHINE: &'static Machine = &Machine {
        architecture: object::Architecture::X86_64,
        elf_flags: 0,
        absolute: [
            Some(RelocKind(elf::R_X86_64_8.0)),
            Some(RelocKind(elf::R_X86_64_16.0)),
            Some(RelocKind(elf::R_X86_64_32.0)),
            Some(RelocKind(elf::R_X86_64_64.0)),
        ],
        relative: RelocKind(elf::R_X86_64_PC32.0),
        padding: &[0x90],
        marks_code: false,
        relaxes: false,
        protection: Some((
            elf::GNU_PROPERTY_X86_FEATURE_1_AND.0,
            elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK,
        )),
        preamble: "",
        return_address: RETURN_ADDRESS,
        entry_unwind: &[
            Cfi::Cfa(regs::dwarf(regs::RSP), 8),
            Cfi::Saved(RETURN_ADDRESS, -8),
        ],
    };
    const COSTS: &'static Costs = &Costs {
        has_rotate: true,
        has_byte_swap: true,
        has_unaligned_access: true,
        branch: 6,
        registers: 8,
    };
    const REGISTERS: Registers = regs::REGISTERS;
    const FRAME_POINTER: PReg = regs::RBP;
    const CALLEE: PReg = regs::R11;

    fn expand(out: &mut Writer, value: Value) -> bool {
        expand::expand(out, value)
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
