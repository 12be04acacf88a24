//! The rewrite rules for the operations that work on a vector bit by bit or lane by lane.
//! [`lanes`](super::lanes) has those for the operations that move lanes.
//!
//! Each method returns a simpler value that equals the operation, or `None` if no rule applies. A
//! rule may make any operation, since lowering expands those that the machine lacks.

use super::Simplifier;
use crate::ir::VectorOp::{self, *};
use crate::ir::{self, Cond, Inst, Lane, Ty, Value, fold};

const ONES: u128 = u128::MAX;

impl Simplifier<'_> {
    /// Folds any operation on vectors, or applies a rule to it.
    #[inline(never)]
    pub(super) fn rewrite_vector(
        &mut self,
        op: VectorOp,
        lane: Lane,
        operands: [Value; 3],
    ) -> Option<Value> {
        let [a, b, c] = operands;
        match op {
            _ if let Some(constant) = self.fold_vector(op, lane, operands) => Some(constant),
            Splat => self.rewrite_splat(lane, a),
            Extract(index) => self.rewrite_extract(lane, index, a),
            Insert(index) => self.rewrite_insert(lane, index, a, b),
            Shuffle => self.rewrite_shuffle(a, b, c),
            Swizzle => self.rewrite_swizzle(a, b),
            BitSelect => self.rewrite_bit_select(a, b, c),
            Shift(_) => self.rewrite_vector_shift(op, lane, a, b),
            _ if op.arity() == 2 && !lane.is_float() => self.rewrite_integers(op, lane, a, b),
            _ => None,
        }
    }

    fn fold_vector(&mut self, op: VectorOp, lane: Lane, operands: [Value; 3]) -> Option<Value> {
        let func = &mut *self.func;
        let mut known = [0; 3];
        for (bits, &operand) in known.iter_mut().zip(&operands[..op.arity()]) {
            *bits = func
                .as_lanes(operand)
                .or(func.as_bits(operand).map(u128::from))?;
        }
        let result = fold::vector(op, lane, known)?;
        Some(match op.scalar_result(lane) {
            Some(ty) => func.bits(result as u64, ty),
            None => func.lanes(result, Ty::V128),
        })
    }

    /// Rewrites an operation on two vectors of integers.
    fn rewrite_integers(&mut self, op: VectorOp, lane: Lane, a: Value, b: Value) -> Option<Value> {
        Some(match (op, self.func.as_lanes(a), self.func.as_lanes(b)) {
            (Or | Xor | Add | Sub | UMax, _, Some(0)) | (And | UMin, _, Some(ONES)) => a,
            (AddSat | SubSat | UAddSat | USubSat, _, Some(0)) => a,
            (And | AndNot | Mul | UMin, _, Some(0)) | (Or | UMax, _, Some(ONES)) => b,
            (And | Or | Min | Max | UMin | UMax, ..) if a == b => a,
            (Xor | Sub | AndNot, ..) if a == b => self.func.zero(Ty::V128),
            (Sub, Some(0), _) => self.vector(Neg, lane, &[b]),
            (Mul, _, Some(factors))
                if let factor = lane.get(factors, 0)
                    && factor.is_power_of_two()
                    && factors == lane.repeat(factor) =>
            {
                let count = self.func.bits(factor.ilog2().into(), Ty::Word);
                self.vector(Shift(ir::Shift::Left), lane, &[a, count])
            }
            (Xor, _, Some(ONES)) => self.complemented(a)?,
            (And, ..) if let Some(x) = self.complemented(a) => self.vector(AndNot, lane, &[x, b]),
            (And, ..) if let Some(y) = self.complemented(b) => self.vector(AndNot, lane, &[y, a]),
            (AndNot, Some(bits), _) => {
                let mask = self.func.lanes(!bits, Ty::V128);
                self.vector(And, lane, &[b, mask])
            }
            _ => return None,
        })
    }

    /// Rewrites a shift, which uses only the low bits of its count.
    fn rewrite_vector_shift(
        &mut self,
        op: VectorOp,
        lane: Lane,
        a: Value,
        count: Value,
    ) -> Option<Value> {
        let needed = u64::from(lane.width().bits()) - 1;
        let count = match self.func.as_bits(count) {
            Some(0) => return Some(a),
            Some(bits) if bits > needed => self.func.bits(bits & needed, Ty::Word),
            _ => self.simpler_part(count, needed)?,
        };
        Some(self.vector(op, lane, &[a, count]))
    }

    fn rewrite_bit_select(&mut self, mask: Value, then: Value, otherwise: Value) -> Option<Value> {
        Some(
            match [mask, then, otherwise].map(|it| self.func.as_lanes(it)) {
                [Some(0), ..] => otherwise,
                [Some(ONES), ..] => then,
                _ if then == otherwise => then,
                [_, _, Some(0)] => self.vector(And, Lane::BITS, &[mask, then]),
                [_, Some(0), _] => self.vector(AndNot, Lane::BITS, &[mask, otherwise]),
                [_, Some(ONES), _] => self.vector(Or, Lane::BITS, &[mask, otherwise]),
                [Some(bits), ..] => self.blend(bits, then, otherwise)?,
                _ if let Some(opposite) = self.complemented(mask) => {
                    self.vector(BitSelect, Lane::BITS, &[opposite, otherwise, then])
                }
                _ => self.lanewise_extreme(mask, then, otherwise)?,
            },
        )
    }

    /// Recognises a choice by a comparison that takes the lesser or the greater of each two lanes.
    fn lanewise_extreme(&mut self, mask: Value, then: Value, otherwise: Value) -> Option<Value> {
        let Inst::Vector(Compare(cond), lane, [a, b, _]) = self.func[mask] else {
            return None;
        };
        let cond = match (then, otherwise) {
            pair if pair == (a, b) => cond,
            pair if pair == (b, a) => cond.swapped(),
            _ => return None,
        };
        let op = match cond {
            Cond::Slt | Cond::Sle => Min,
            Cond::Sgt | Cond::Sge => Max,
            Cond::Ult | Cond::Ule => UMin,
            Cond::Ugt | Cond::Uge => UMax,
            // This compares the floats again, so no call may have come in between.
            Cond::FloatLt if self.is_current(mask) => Lesser,
            _ => return None,
        };
        Some(self.vector(op, lane, &[then, otherwise]))
    }

    /// If `value` flips every bit of another vector, returns that one.
    fn complemented(&self, value: Value) -> Option<Value> {
        match self.func[value] {
            Inst::Vector(Xor, _, [a, b, _]) if self.func.as_lanes(b) == Some(ONES) => Some(a),
            _ => None,
        }
    }
}
