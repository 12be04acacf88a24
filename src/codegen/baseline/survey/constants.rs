//! The little constant folding that front ends rely on, even with no optimiser.

use super::{Assigned, Order, Survey, ValueInfo, Variable};
use crate::base::Id;
use crate::codegen::mach::VReg;
use crate::ir::{BinaryOp, Function, Inst, Ty, Value, fold};

/// At most this many values are visited to learn whether a condition is constant.
const MOST_EVALUATED: u32 = 64;

impl Survey {
    /// Turns each branch whose condition proves constant into a jump, and returns whether there was
    /// any. Front ends rely on this: `if (0) missing();` has to link.
    pub(in crate::codegen::baseline) fn decide_branches(
        &self,
        func: &mut Function,
        order: &Order,
    ) -> bool {
        let mut has_decided = false;
        for &block in &order.blocks {
            let known = |condition| self.evaluate(func, condition, &mut { MOST_EVALUATED });
            if let Some(edge) = func.edge_taken(block, known) {
                func.decide(block, edge);
                has_decided = true;
            }
        }
        has_decided
    }

    /// Turns an unsigned division by a power of two into a shift or a mask.
    pub(super) fn divide_by_shifting(&mut self, func: &mut Function, value: Value) {
        if let Inst::Binary(op, a, b) = func[value]
            && let Some(divisor) = func.as_bits(b).filter(|it| it.is_power_of_two())
        {
            func[value] = if op == BinaryOp::UDiv {
                let count = func.bits(divisor.ilog2().into(), Ty::Word);
                Inst::Binary(BinaryOp::Shr, a, count)
            } else {
                Inst::Binary(BinaryOp::And, a, func.bits(divisor - 1, func.ty(a)))
            };
            self.values.resize(func.values.len(), ValueInfo::CONSTANT);
        }
    }

    /// Returns a value's bits if it is constant, looking through the variables that are only ever
    /// given one value. Each value that it visits uses up one unit of `fuel`.
    fn evaluate(&self, func: &Function, value: Value, fuel: &mut u32) -> Option<u64> {
        *fuel = fuel.checked_sub(1)?;
        let var = match func[value] {
            Inst::Get(var) => var,
            Inst::Param => self.values[VReg::new(value.index())].variable?,
            Inst::Load {
                access, address, ..
            } if let Inst::Slot(slot, _) = func[address]
                && access.width == func.ty(value).width() =>
            {
                self.of_slot(slot)
            }
            _ => return fold::value(func, value, |it| self.evaluate(func, it, fuel)),
        };
        match self.variables[var] {
            Variable {
                assigned: Assigned::Only(assigned),
                is_in_memory: false,
                ..
            } => self.evaluate(func, assigned, fuel),
            _ => None,
        }
    }
}

/// Folds an integer operation whose second operand is the constant `bits`, if it is one of a few
/// simple cases. Front ends write `a[0]` as `a + extsw(0) * 4`, and a slot can only be a variable
/// once that has been folded.
#[inline]
pub(super) fn fold_binary(func: &Function, op: BinaryOp, a: Value, bits: u64) -> Option<Inst> {
    let ty = func.ty(a);
    match (op, func[a], bits) {
        _ if ty.is_float() => None,
        (_, Inst::Bits(first), _) => {
            let result = fold::integers(op, ty, first, bits)?;
            Some(Inst::Bits(result & ty.width().mask()))
        }
        (BinaryOp::Add | BinaryOp::Sub, _, 0) | (BinaryOp::Mul | BinaryOp::Div, _, 1) => {
            Some(Inst::Copy(a))
        }
        (BinaryOp::Add, address, _) => address.displaced(bits as i64),
        _ => None,
    }
}
