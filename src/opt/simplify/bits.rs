//! Known-bits and demanded-bits analysis: which bits of an integer may be set, and which of its
//! operations can be skipped if only some bits are needed.

use super::Simplifier;
use crate::ir::{BinaryOp, Inst, UnaryOp, Value, VectorOp};

/// Returns the mask of all bits up to the highest set bit.
fn filled(bits: u64) -> u64 {
    u64::MAX.checked_shr(bits.leading_zeros()).unwrap_or(0)
}

/// Returns the mask of all bits from the lowest set bit up.
fn from_lowest(bits: u64) -> u64 {
    bits | bits.wrapping_neg()
}

impl Simplifier<'_> {
    /// Returns the mask of the bits of `value` that may be set. That is also an upper bound on its
    /// unsigned value.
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

    /// Computes that mask for an instruction, from the masks of its operands.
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
            Inst::Vector(VectorOp::Extract(_), lane, _) => lane.width().mask(),
            Inst::Vector(VectorOp::Signs, lane, _) => (1 << lane.count()) - 1,
            Inst::Select(_, a, b) => self.possible(a) | self.possible(b),
            Inst::Unary(UnaryOp::Truncate, a) => self.possible(a),
            Inst::Unary(op, a) if let Some((width, signed)) = op.extension() => {
                width.extend(self.possible(a), signed)
            }
            Inst::Binary(op, a, b) => {
                let x = self.possible(a);
                let y = self.possible(b);
                match (op, self.func.as_bits(b)) {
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

    /// Returns a value that agrees with `value` in the `needed` bits and takes fewer operations, if
    /// there is one.
    pub(super) fn simpler_part(&self, value: Value, needed: u64) -> Option<Value> {
        Some(self.needed_part(value, needed)).filter(|&part| part != value)
    }

    /// Strips from `value` the masks, merges and extensions that do not affect the `needed` bits.
    pub(super) fn needed_part(&self, mut value: Value, needed: u64) -> Value {
        // A long chain is followed only in part, which keeps the pass linear.
        for _ in 0..8 {
            value = match self.func[value] {
                Inst::Binary(BinaryOp::And, a, mask)
                    if let Some(mask) = self.func.as_bits(mask)
                        && needed & !mask == 0 =>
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
                        && let Some((width, _)) = op.extension()
                        && needed <= width.mask() =>
                {
                    a
                }
                _ => break,
            };
        }
        value
    }
}
