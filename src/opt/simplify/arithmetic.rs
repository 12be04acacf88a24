//! The rewrite rules for arithmetic, logic and shifts.
//!
//! Each method returns a simpler value that equals the operation, or `None` if no rule applies.
//! `possible(x)` is the mask of the bits of `x` that may be set.

use super::Simplifier;
use crate::ir::BinaryOp::{self, *};
use crate::ir::fold::{self, Rounding};
use crate::ir::{Inst, Ty, UnaryOp, Value, Width};

impl Simplifier<'_> {
    /// Rewrites a float operation with a constant. Dividing by a power of two is exactly
    /// multiplying by its reciprocal.
    pub(super) fn rewrite_float(
        &mut self,
        op: BinaryOp,
        ty: Ty,
        a: Value,
        bits: u64,
    ) -> Option<Value> {
        if op != Div {
            return None;
        }
        let one = fold::unary(UnaryOp::SignedToFloat, ty, Ty::Word, 1, Rounding::Unknown)?;
        let is_power_of_two = |bits: u64| {
            let value = if ty == Ty::Single {
                f32::from_bits(bits as u32).is_normal()
            } else {
                f64::from_bits(bits).is_normal()
            };
            value && bits.trailing_zeros() >= one.trailing_zeros()
        };
        let reciprocal = fold::binary(Div, ty, one, bits, Rounding::Unknown)?;
        let is_exact = is_power_of_two(bits) && is_power_of_two(reciprocal);
        is_exact.then(|| self.binary_with(Mul, a, reciprocal))
    }

    /// Rewrites an integer operation whose second operand is the constant `bits`.
    pub(super) fn rewrite_with_constant(
        &mut self,
        op: BinaryOp,
        ty: Ty,
        a: Value,
        bits: u64,
    ) -> Option<Value> {
        let ones = ty.width().mask();
        Some(match (op, self.with_constant(a)) {
            _ if op.is_shift() => return self.rewrite_shift(op, ty, a, bits),
            _ if op.is_division() => return self.divide(op, ty, a, bits),
            (Add | Or | Xor, _) if bits == 0 => a,
            (Sub, _) => self.binary_with(Add, a, bits.wrapping_neg()),
            (Add, _) if let Some(moved) = self.func[a].displaced(bits as i64) => {
                self.func.constant(moved, ty)
            }
            (Add | Mul | And | Or | Xor | Min | Max | UMin | UMax, Some((inner, x, first)))
                if inner == op =>
            {
                self.binary_with(op, x, fold::integers(op, ty, first, bits)?)
            }
            // `!x + 1` is `-x`.
            (Add, Some((Xor, x, mask))) if (mask, bits) == (ones, 1) => {
                self.unary(UnaryOp::Neg, ty, x)
            }
            (Add, _)
                if let Inst::Binary(Sub, whole, x) = self.func[a]
                    && let Some(whole) = self.func.as_bits(whole) =>
            {
                let whole = self.func.bits(whole.wrapping_add(bits), ty);
                self.binary(Sub, whole, x)
            }
            (UMin, _) if self.possible(a) <= bits => a,
            (Max, _) if bits == 0 && self.is_non_negative(a) => a,
            (Mul | MulHigh | UMulHigh, _) if bits == 0 => self.func.bits(0, ty),
            (Mul, _) if bits == ones => self.unary(UnaryOp::Neg, ty, a),
            (Mul, _) if bits.is_power_of_two() => self.binary_with(Shl, a, bits.ilog2().into()),
            (Mul, Some((Shl, x, count))) => self.binary_with(Mul, x, bits << count),
            (And, _) if self.possible(a) & !bits == 0 => a,
            (And, _) if self.possible(a) & bits == 0 => self.func.bits(0, ty),
            (And, _) => {
                let part = self.simpler_part(a, bits)?;
                self.binary_with(And, part, bits)
            }
            (Or, _) if self.possible(a) & !bits == 0 => self.func.bits(bits, ty),
            // Flipping the result of a comparison negates the comparison.
            (Xor, _)
                if let (Inst::Compare(cond, x, y), 1) = (self.func[a], bits)
                    && self.is_current(a) =>
            {
                self.compare(cond.negated()?, x, y)
            }
            _ => return None,
        })
    }

    /// Rewrites a shift or a rotation by a constant.
    fn rewrite_shift(&mut self, op: BinaryOp, ty: Ty, a: Value, count: u64) -> Option<Value> {
        let size = u64::from(ty.width().bits());
        let ones = ty.width().mask();
        Some(match (op, self.with_constant(a)) {
            _ if count >= size => self.binary_with(op, a, count % size),
            _ if count == 0 => a,
            (RotateLeft, _) => self.binary_with(RotateRight, a, size - count),
            (Sar, _) if self.is_non_negative(a) => self.binary_with(Shr, a, count),
            (Shr, _) if self.possible(a) >> count == 0 => self.func.bits(0, ty),
            (Shl | Shr, Some((inner, _, first))) if inner == op && first + count >= size => {
                self.func.bits(0, ty)
            }
            (Sar, Some((Sar, x, first))) => self.binary_with(Sar, x, (first + count).min(size - 1)),
            (_, Some((inner, x, first))) if inner == op => self.binary_with(op, x, first + count),
            (Shr, Some((Shl, x, first))) if first == count => {
                self.binary_with(And, x, ones >> count)
            }
            (Shl, Some((Shr | Sar, x, first))) if first == count => {
                self.binary_with(And, x, ones << count)
            }
            (Shl, Some((Mul, x, factor))) => self.binary_with(Mul, x, factor << count),
            // Shifting up and back down by the same count is a sign extension.
            (Sar, Some((Shl, x, first)))
                if first == count && matches!(size - count, 8 | 16 | 32) =>
            {
                let word = self.convert(x, Ty::Word);
                let width = Width::within((size - count) as u32 / 8);
                self.unary(UnaryOp::extend(width, true), ty, word)
            }
            (Shl | Shr, _) => {
                let needed = if op == Shl {
                    ones >> count
                } else {
                    ones << count & ones
                };
                let part = self.simpler_part(a, needed)?;
                self.binary_with(op, part, count)
            }
            _ => return None,
        })
    }

    /// Rewrites an integer operation whose second operand is not a constant.
    pub(super) fn rewrite_binary(
        &mut self,
        op: BinaryOp,
        ty: Ty,
        a: Value,
        b: Value,
    ) -> Option<Value> {
        Some(match (op, self.func[a], self.func[b]) {
            (Sub | Xor, ..) if a == b => self.func.bits(0, ty),
            (And | Or | Min | Max | UMin | UMax, ..) if a == b => a,
            (Sub, Inst::Bits(0), _) => self.unary(UnaryOp::Neg, ty, b),
            (Sub, _, Inst::Unary(UnaryOp::Neg, y)) => self.binary(Add, a, y),
            (Add, _, Inst::Unary(UnaryOp::Neg, y)) => self.binary(Sub, a, y),
            (Add, Inst::Unary(UnaryOp::Neg, x), _) => self.binary(Sub, b, x),
            (Sub, Inst::Binary(Add, x, y), _) if x == b => y,
            (Sub, Inst::Binary(Add, x, y), _) if y == b => x,
            (Add, Inst::Binary(Sub, x, y), _) if y == b => x,
            (Add, _, Inst::Binary(Sub, x, y)) if y == a => x,
            (Sub, Inst::Slot(x, first), Inst::Slot(y, second)) if x == y => {
                self.func.bits(i64::from(first - second) as u64, ty)
            }
            (Add | Sub | Or, ..) if let Some(flag) = self.carry(b) => self.binary(op, a, flag),
            (Add | Or, ..) if let Some(flag) = self.carry(a) => self.binary(op, flag, b),
            (Or | Xor, Inst::Binary(And, w, x), Inst::Binary(And, y, z))
                if let Some(simpler) = self.factor(op, [w, x], [y, z]) =>
            {
                simpler
            }
            (Or | Xor | Add, ..) => self
                .rotation(op, ty, a, b)
                .or_else(|| self.merge_bytes(ty, a, b))?,
            (Div, ..) if self.is_non_negative(a) && self.is_non_negative(b) => {
                self.binary(UDiv, a, b)
            }
            (Rem, ..) if self.is_non_negative(a) && self.is_non_negative(b) => {
                self.binary(URem, a, b)
            }
            (Sar, ..) if self.is_non_negative(a) => self.binary(Shr, a, b),
            // A shift uses only the low bits of its count, so a mask on it may be needless.
            _ if op.is_shift() => {
                let count = self.simpler_part(b, u64::from(ty.width().bits()) - 1)?;
                self.binary(op, a, count)
            }
            _ => return None,
        })
    }

    /// Rewrites the `or` or `xor` of two conjunctions, if they share an operand, or if one has the
    /// complement of the other's. These are the majority and the choice functions of hashes.
    fn factor(&mut self, op: BinaryOp, first: [Value; 2], second: [Value; 2]) -> Option<Value> {
        let ones = self.func.ty(first[0]).width().mask();
        let orders = |[a, b]: [Value; 2]| [(a, b), (b, a)];
        for (mask, x) in orders(first) {
            for (other, y) in orders(second) {
                let is_opposite = |a, b| self.with_constant(a) == Some((Xor, b, ones));
                if mask == other && !self.func[mask].is_constant() {
                    let either = self.binary(op, x, y);
                    return Some(self.binary(And, mask, either));
                }
                let (mask, then, otherwise) = if is_opposite(other, mask) {
                    (mask, x, y)
                } else if is_opposite(mask, other) {
                    (other, y, x)
                } else {
                    continue;
                };
                let differing = self.binary(Xor, then, otherwise);
                let flipped = self.binary(And, differing, mask);
                return Some(self.binary(Xor, flipped, otherwise));
            }
        }
        None
    }

    /// Recognises `x >> n | x << (size - n)` as a rotation. `op` joins the two halves, `a` and `b`.
    fn rotation(&mut self, op: BinaryOp, ty: Ty, a: Value, b: Value) -> Option<Value> {
        let ((Inst::Binary(Shr, x, right), Inst::Binary(Shl, y, left))
        | (Inst::Binary(Shl, y, left), Inst::Binary(Shr, x, right))) = (self.func[a], self.func[b])
        else {
            return None;
        };
        let size = u64::from(ty.width().bits());
        let is_negation = |of: Value, value: Value| match self.func[value] {
            Inst::Binary(Sub, whole, it) if let Some(whole) = self.func.as_bits(whole) => {
                it == of && whole % size == 0
            }
            inst => inst == Inst::Unary(UnaryOp::Neg, of),
        };
        let is_whole = match (self.func.as_bits(right), self.func.as_bits(left)) {
            (Some(right), Some(left)) => right + left == size,
            // With a count of zero both halves are the whole value, which only `or` leaves as it
            // is.
            _ => op == Or && (is_negation(right, left) || is_negation(left, right)),
        };
        (x == y && is_whole && self.context.costs.has_rotate)
            .then(|| self.binary(RotateRight, x, right))
    }
}
