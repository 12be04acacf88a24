//! Rules for arithmetic, logic and shifts. Each returns the simpler value, if there is one.

use super::Simplifier;
use crate::ir::BinaryOp::{self, *};
use crate::ir::fold::{self, Rounding};
use crate::ir::{Inst, Ty, UnaryOp, Value, Width};

impl Simplifier<'_> {
    /// Dividing by a power of two is multiplying by its reciprocal, exactly.
    pub(super) fn rewrite_float(
        &mut self,
        op: BinaryOp,
        ty: Ty,
        a: Value,
        bits: u64,
    ) -> Option<Value> {
        let one = fold::unary(UnaryOp::SignedToFloat, ty, Ty::Word, 1, Rounding::Unknown)?;
        let is_power_of_two = |bits: u64| {
            let value = if ty == Ty::Single {
                f32::from_bits(bits as u32).is_normal()
            } else {
                f64::from_bits(bits).is_normal()
            };
            value && bits.trailing_zeros() >= one.trailing_zeros()
        };
        let reciprocal = fold::binary(Div, ty, one, bits, Rounding::Unknown)
            .filter(|&it| op == Div && is_power_of_two(bits) && is_power_of_two(it))?;
        Some(self.binary_with(Mul, a, reciprocal))
    }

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
                let part = Some(self.needed_part(a, bits)).filter(|&part| part != a)?;
                self.binary_with(And, part, bits)
            }
            (Or, _) if self.possible(a) & !bits == 0 => self.func.bits(bits, ty),
            (Xor, _)
                if let (Inst::Compare(cond, x, y), 1) = (self.func[a], bits)
                    && self.is_current(a) =>
            {
                self.compare(cond.negated()?, x, y)
            }
            _ => return None,
        })
    }

    fn rewrite_shift(&mut self, op: BinaryOp, ty: Ty, a: Value, count: u64) -> Option<Value> {
        let (size, ones) = (u64::from(ty.width().bits()), ty.width().mask());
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
            (Sar, Some((Shl, x, first)))
                if first == count && matches!(size - count, 8 | 16 | 32) =>
            {
                let word = self.convert(x, Ty::Word);
                self.unary(
                    UnaryOp::extend(Width::within((size - count) as u32 / 8), true),
                    ty,
                    word,
                )
            }
            (Shl | Shr, _) => {
                let needed = if op == Shl {
                    ones >> count
                } else {
                    ones << count & ones
                };
                let part = Some(self.needed_part(a, needed)).filter(|&part| part != a)?;
                self.binary_with(op, part, count)
            }
            _ => return None,
        })
    }

    /// The second operand is not a constant.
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
            (Or | Xor | Add, ..) => {
                return self
                    .rotation(op, ty, a, b)
                    .or_else(|| self.merge_bytes(ty, a, b))
                    .or_else(|| (op == Add && ty == Ty::Long).then(|| self.high_product(a, b))?);
            }
            (Div, ..) if self.is_non_negative(a) && self.is_non_negative(b) => {
                self.binary(UDiv, a, b)
            }
            (Rem, ..) if self.is_non_negative(a) && self.is_non_negative(b) => {
                self.binary(URem, a, b)
            }
            (Sar, ..) if self.is_non_negative(a) => self.binary(Shr, a, b),
            _ if op.is_shift() => {
                let count = Some(self.needed_part(b, u64::from(ty.width().bits()) - 1))
                    .filter(|&it| it != b)?;
                self.binary(op, a, count)
            }
            _ => return None,
        })
    }

    /// `x >> n | x << (size - n)`.
    fn rotation(&mut self, op: BinaryOp, ty: Ty, a: Value, b: Value) -> Option<Value> {
        let ((Inst::Binary(Shr, x, right), Inst::Binary(Shl, y, left))
        | (Inst::Binary(Shl, y, left), Inst::Binary(Shr, x, right))) = (self.func[a], self.func[b])
        else {
            return None;
        };
        let size = u64::from(ty.width().bits());
        let is_negation = |of: Value, value: Value| match self.func[value] {
            Inst::Binary(Sub, whole, it) => {
                it == of
                    && self
                        .func
                        .as_bits(whole)
                        .is_some_and(|whole| whole % size == 0)
            }
            inst => inst == Inst::Unary(UnaryOp::Neg, of),
        };
        let is_whole = match (self.func.as_bits(right), self.func.as_bits(left)) {
            (Some(right), Some(left)) => right + left == size,
            // A count of zero gives the value twice, which only `or` takes as once.
            _ => op == Or && (is_negation(right, left) || is_negation(left, right)),
        };
        (x == y && is_whole && self.context.costs.has_rotate)
            .then(|| self.binary(RotateRight, x, right))
    }
}
