//! Selects atomic read-modify-write operations.

use super::super::inst::{AluOp, X64};
use super::super::regs::RAX;
use super::Selector;
use crate::codegen::Virtual;
use crate::codegen::mach::{Constraint, Role};
use crate::ir::{Update, Value, Width};
use crate::machine::Class;

impl Selector<'_> {
    /// Selects an update whose result is `old`. If nothing needs `old`, arithmetic and logic are
    /// one locked instruction. Otherwise logic needs a `cmpxchg` loop.
    pub(super) fn atomic(
        &mut self,
        old: Value,
        update: Update,
        width: Width,
        [expected, value, address]: [Value; 3],
    ) {
        let op = match update {
            Update::Add => Some(AluOp::Add),
            Update::Sub => Some(AluOp::Sub),
            Update::And => Some(AluOp::And),
            Update::Or => Some(AluOp::Or),
            Update::Xor => Some(AluOp::Xor),
            Update::Exchange | Update::CompareAndSwap => None,
        };
        let inst = match (op, update) {
            (Some(op), _) if !self.is_wanted(old) => X64::Locked {
                op,
                width,
                address: self.address(address, 0, Role::Use),
                b: self.reg_or_imm(value),
            },
            (_, Update::Add | Update::Sub | Update::Exchange) => {
                return self.exchange(update, width, old, value, address);
            }
            _ => {
                if update == Update::CompareAndSwap {
                    self.read_fixed(expected, RAX);
                }
                let [address, value] = [address, value]
                    .map(|it| self.operand(it, Role::LateUse, Constraint::Register));
                self.clobber(RAX);
                X64::Atomic {
                    update,
                    width,
                    address,
                    value,
                    spare: op.map(|_| self.spare(Class::Int)),
                    dst: self.write_fixed(old, RAX),
                }
            }
        };
        self.emit(inst);
    }

    /// Selects `xchg` or `xadd`, which leave the old value in the register of their operand.
    pub(super) fn exchange(
        &mut self,
        update: Update,
        width: Width,
        old: impl Virtual,
        value: Value,
        address: Value,
    ) {
        let value = self.read(value);
        let address = self.operand(address, Role::LateUse, Constraint::Register);
        let inst = X64::Atomic {
            update,
            width,
            address,
            value,
            spare: None,
            dst: self.write_tied(old),
        };
        self.emit(inst);
    }
}
