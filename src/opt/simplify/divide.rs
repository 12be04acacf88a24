//! Replaces division by a constant with multiplication by its reciprocal in fixed point (Granlund
//! and Montgomery, "Division by Invariant Integers using Multiplication").

use super::Simplifier;
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Ty, UnaryOp, Value};

/// Returns a `factor` and the smallest `shift`, from `least` up, for which `x * factor >> shift` is
/// `x / divisor` whenever `x` has at most `precision` bits. The factor has at most one bit more
/// than that.
fn reciprocal(divisor: u64, precision: u32, least: u32) -> (u128, u32) {
    let divisor = u128::from(divisor);
    let mut shift = least.max(precision);
    loop {
        let factor = (1u128 << shift).div_ceil(divisor);
        if factor * divisor - (1 << shift) <= 1 << (shift - precision) {
            return (factor, shift);
        }
        shift += 1;
    }
}

impl Simplifier<'_> {
    /// Rewrites a division or a remainder by the constant `bits`, unless it has to stay.
    pub(super) fn divide(&mut self, op: BinaryOp, ty: Ty, a: Value, bits: u64) -> Option<Value> {
        let signed = ty.width().signed(bits);
        Some(match op {
            // Dividing by 0 or -1 can trap, and an unsigned divisor with its top bit set is too
            // rare to matter.
            _ if bits == 0 || signed == -1 || signed < 0 && matches!(op, UDiv | URem) => {
                return None;
            }
            Div | Rem if signed > 0 && self.is_non_negative(a) => {
                self.binary_with(if op == Div { UDiv } else { URem }, a, bits)
            }
            UDiv if bits.is_power_of_two() => self.binary_with(Shr, a, bits.ilog2().into()),
            URem if bits.is_power_of_two() => self.binary_with(And, a, bits - 1),
            UDiv => self.unsigned_quotient(ty, a, bits),
            Div => {
                let quotient = self.signed_quotient(ty, a, signed.unsigned_abs());
                if signed < 0 {
                    self.unary(UnaryOp::Neg, ty, quotient)
                } else {
                    quotient
                }
            }
            _ => {
                let quotient = self.binary_with(if op == Rem { Div } else { UDiv }, a, bits);
                let whole = self.binary_with(Mul, quotient, bits);
                self.binary(Sub, a, whole)
            }
        })
    }

    /// Computes `a / divisor` as unsigned numbers. A dividend with few bits needs only a plain
    /// multiplication.
    fn unsigned_quotient(&mut self, ty: Ty, a: Value, divisor: u64) -> Value {
        if self.possible(a) < divisor {
            return self.func.bits(0, ty);
        }
        let precision = self.possible(a).ilog2() + 1;
        let wide = self.convert(a, Ty::Long);
        let (factor, shift) = reciprocal(divisor, precision, 0);
        let quotient = if shift < 64 && factor.ilog2() + precision < 64 {
            let product = self.binary_with(Mul, wide, factor as u64);
            self.binary_with(Shr, product, shift.into())
        } else {
            let (factor, shift) = reciprocal(divisor, precision, 64);
            let mut high = self.binary_with(UMulHigh, wide, factor as u64);
            let has_extra_bit = factor >> 64 != 0;
            if has_extra_bit {
                // The factor's 65th bit adds the dividend once more; halving first avoids overflow.
                let rest = self.binary(Sub, wide, high);
                let half = self.binary_with(Shr, rest, 1);
                high = self.binary(Add, half, high);
            }
            self.binary_with(Shr, high, u64::from(shift - 64) - u64::from(has_extra_bit))
        };
        self.convert(quotient, ty)
    }

    /// Computes `a / divisor` for a signed `a` and a positive divisor. A shift rounds down, so a
    /// negative dividend needs a correction to round towards zero.
    fn signed_quotient(&mut self, ty: Ty, a: Value, divisor: u64) -> Value {
        let size = u64::from(ty.width().bits());
        if divisor == 1 {
            return a;
        }
        let sign = self.binary_with(Sar, a, size - 1);
        if divisor.is_power_of_two() {
            let count = u64::from(divisor.ilog2());
            let rounding = self.binary_with(Shr, if count == 1 { a } else { sign }, size - count);
            let rounded = self.binary(Add, a, rounding);
            return self.binary_with(Sar, rounded, count);
        }
        let floor = if ty == Ty::Word {
            let (factor, shift) = reciprocal(divisor, 31, 0);
            let wide = self.unary(UnaryOp::SignExtend32, Ty::Long, a);
            let product = self.binary_with(Mul, wide, factor as u64);
            let floor = self.binary_with(Sar, product, shift.into());
            self.convert(floor, ty)
        } else {
            let (factor, shift) = reciprocal(divisor, 63, 64);
            let high = self.binary_with(MulHigh, a, factor as u64);
            // The signed multiplication took a factor with its top bit set as 2^64 less than it is.
            let high = if factor >> 63 != 0 {
                self.binary(Add, high, a)
            } else {
                high
            };
            self.binary_with(Sar, high, u64::from(shift - 64))
        };
        self.binary(Sub, floor, sign)
    }
}
