//! The registers.

use crate::image::DwarfReg;
use crate::machine::{PReg, RegSet, Registers};

pub(super) const RAX: PReg = PReg::int(0);
pub(super) const RCX: PReg = PReg::int(1);
pub(super) const RDX: PReg = PReg::int(2);
pub(super) const RBX: PReg = PReg::int(3);
pub(super) const RSP: PReg = PReg::int(4);
pub(super) const RBP: PReg = PReg::int(5);
pub(super) const RSI: PReg = PReg::int(6);
pub(super) const RDI: PReg = PReg::int(7);
pub(super) const R8: PReg = PReg::int(8);
pub(super) const R9: PReg = PReg::int(9);
pub(super) const R10: PReg = PReg::int(10);
pub(super) const R11: PReg = PReg::int(11);

pub(super) const fn xmm(number: u8) -> PReg {
    PReg::float(number)
}

/// Both scratch registers are SSE ones, which are less scarce.
pub(super) const REGISTERS: Registers = Registers {
    allocatable: RegSet::range(RAX, RBX)
        .union(RegSet::range(RBP, PReg::int(15)))
        .union(RegSet::range(xmm(0), xmm(13))),
    callee_saved: RegSet::of(&[RBX, RBP]).union(RegSet::range(PReg::int(12), PReg::int(15))),
    scratch: [xmm(14), xmm(15)],
    vector_scratch: [xmm(14), xmm(15)],
};

/// The DWARF number of an integer register.
pub(super) const fn dwarf(reg: PReg) -> DwarfReg {
    DwarfReg([0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15][reg.number() as usize])
}
