//! Which bits of an integer might be set, and which of its operations those that matter need.

use super::Simplifier;
use crate::ir::{BinaryOp, Inst, UnaryOp, Value};

/// All ones up to the highest set bit.
fn filled(bits: u64) -> u64 {
    u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0)
}

/// All ones from the lowest set bit.
fn from_lowest(bits: u64) -> u64 {
    bits | bits.wrapping_neg()
}

impl Simplifier<'_> {
    /// It is also an upper bound on the unsigned value.
    #[inline]
    pub(super) fn possible(&self, value: Value) -> u64 {
        match self.func[value] {
            Inst::Bits(bits) => bits,
            inst if inst.is_constant() => self.func.ty(value).width().mask(),
            _ => self.possible[value] & self.func.ty(value).width().mask(),
        }
    }

    #[inline]
    pub(super) fn is_non_negative(&self, value: Value) -> bool {
        self.possible(value) >> (self.func.ty(value).width().bits() - 1) == 0
    }

    #[inline]
    pub(super) fn derive_possible(&self, value: Value) -> u64 {
        match self.func[value] {
            _ if self.func.ty(value).is_float() => u64::MAX,
            Inst::Compare(..) | Inst::Overflows(..) => 1,
            Inst::Unary(
                UnaryOp::CountLeadingZeros | UnaryOp::CountTrailingZeros | UnaryOp::CountOnes,
                _,
            ) => 127,
            Inst::Atomic { width, .. } => width.mask(),
            Inst::Load { access, .. } if !access.signed => access.width.mask(),
            Inst::Select(_, a, b) => self.possible(a) | self.possible(b),
            Inst::Unary(UnaryOp::Truncate, a) => self.possible(a),
            Inst::Unary(op, a) if let Some((width, signed)) = op.extension() => {
                width.extend(self.possible(a), signed)
            }
            Inst::Binary(op, a, b) => {
                let (x, y, constant) = (self.possible(a), self.possible(b), self.func.as_bits(b));
                match (op, constant) {
                    (BinaryOp::And, _) => x & y,
                    (BinaryOp::Or | BinaryOp::Xor, _) => x | y,
                    (BinaryOp::UMin, _) => (x | y) & filled(x.min(y)),
                    (BinaryOp::Max, Some(_)) if self.is_non_negative(b) => {
                        (x | y) & self.func.ty(value).width().mask() >> 1
                    }
                    (BinaryOp::Min | BinaryOp::Max | BinaryOp::UMax, _) => x | y,
                    (BinaryOp::Add, _) if x & y == 0 => x | y,
                    (BinaryOp::Add, _) => filled(x.saturating_add(y)) & from_lowest(x | y),
                    (BinaryOp::Mul, _) => {
                        filled(x.saturating_mul(y))
                            & from_lowest(from_lowest(x).wrapping_mul(from_lowest(y)))
                    }
                    (BinaryOp::Shl, Some(count)) => x << count,
                    (BinaryOp::Shr, Some(count)) => x >> count,
                    (BinaryOp::Shr | BinaryOp::UDiv, _) => filled(x),
                    (BinaryOp::URem, _) => filled(x.min(y)),
                    _ => u64::MAX,
                }
            }
            _ => u64::MAX,
        }
    }

    /// A value of the same type that agrees with `value` in the `needed` bits, and is no more work.
    pub(super) fn needed_part(&self, mut value: Value, needed: u64) -> Value {
        // A long chain is followed only in part, which keeps the pass linear.
        for _ in 0..8 {
            value = match self.func[value] {
                Inst::Binary(BinaryOp::And, a, mask)
                    if self
                        .func
                        .as_bits(mask)
                        .is_some_and(|mask| needed & !mask == 0) =>
                {
                    a
                }
                Inst::Binary(BinaryOp::Or | BinaryOp::Xor, a, b)
                    if self.possible(b) & needed == 0 =>
                {
                    a
                }
                Inst::Binary(BinaryOp::Or | BinaryOp::Xor, a, b)
                    if self.possible(a) & needed == 0 =>
                {
                    b
                }
                Inst::Unary(op, a)
                    if self.func.ty(a) == self.func.ty(value)
                        && op
                            .extension()
                            .is_some_and(|(width, _)| needed <= width.mask()) =>
                {
                    a
                }
                _ => break,
            };
        }
        value
    }
}
