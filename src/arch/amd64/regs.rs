//! Names for the x86-64 registers, which are numbered as instructions encode them.

use crate::image::DwarfReg;
use crate::machine::{Class, PReg};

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

/// Returns a register's DWARF number.
pub(super) const fn dwarf(reg: PReg) -> DwarfReg {
    if matches!(reg.class(), Class::Float) {
        return DwarfReg(17 + reg.number() as u16);
    }
    DwarfReg([0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15][reg.number() as usize])
}
