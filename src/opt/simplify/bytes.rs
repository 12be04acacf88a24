//! Recognises integers that are put together byte by byte, as one load, one byte swap or both.

use super::Simplifier;
use crate::ir::{Access, BinaryOp, Inst, Ty, UnaryOp, Value, Width};

/// Where one byte of a value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Zero,
    /// The byte of this value with this index.
    Of(Value, i32),
    /// Memory, as it is now, at this base and offset.
    At(Value, i32),
}

impl Byte {
    fn moved(self, distance: i32) -> Byte {
        match self {
            Byte::Zero => self,
            Byte::Of(value, index) => Byte::Of(value, index + distance),
            Byte::At(base, offset) => Byte::At(base, offset + distance),
        }
    }
}

/// Bit 0 of each byte is set if any of its bits is.
fn occupied_bytes(mut bits: u64) -> u64 {
    bits |= bits >> 4;
    bits |= bits >> 2;
    (bits | bits >> 1) & 0x0101_0101_0101_0101
}

impl Simplifier<'_> {
    /// `a` and `b` are being joined by an operation that acts as `or` where their bits are apart.
    pub(super) fn merge_bytes(&mut self, ty: Ty, a: Value, b: Value) -> Option<Value> {
        let (x, y) = (self.possible(a), self.possible(b));
        let width = [Width::Half, Width::Word, Width::Long]
            .into_iter()
            .find(|width| x | y == width.mask())?;
        (occupied_bytes(x) & occupied_bytes(y) == 0).then_some(())?;
        let byte =
            |index: u32| self.byte(if x >> (8 * index) & 0xff != 0 { a } else { b }, index, 12);
        let (first, last) = (byte(0), width.bytes() - 1);
        let runs =
            |step: i32| (1..=last).all(|index| byte(index) == first.moved(step * index as i32));
        let is_reversed = !runs(1);
        (!is_reversed || self.context.costs.has_byte_swap && runs(-1)).then_some(())?;

        let whole = match if is_reversed { byte(last) } else { first } {
            Byte::At(base, offset) if self.context.costs.has_unaligned_access => {
                self.load(Access::plain(width), base, offset, Ty::int(width), None)
            }
            Byte::Of(value, 0) if !self.func.ty(value).is_float() => {
                self.convert(value, Ty::int(width))
            }
            _ => return None,
        };
        let whole = if is_reversed {
            let swapped = self.unary(UnaryOp::ByteSwap, Ty::int(width), whole);
            self.binary_with(
                BinaryOp::Shr,
                swapped,
                if width == Width::Half { 16 } else { 0 },
            )
        } else {
            self.binary_with(BinaryOp::And, whole, width.mask())
        };
        Some(self.convert(whole, ty))
    }

    fn byte(&self, value: Value, index: u32, depth: u8) -> Byte {
        let size = self.func.ty(value).width().bytes();
        let is_zero = |value| self.possible(value) >> (8 * index) & 0xff == 0;
        if index >= size || is_zero(value) {
            return Byte::Zero;
        }
        let (from, index) = match (self.func[value], self.with_constant(value)) {
            _ if depth == 0 => return Byte::Of(value, index as i32),
            (_, Some((BinaryOp::Shl, x, count))) if count % 8 == 0 => {
                (x, index.wrapping_sub(count as u32 / 8))
            }
            (_, Some((BinaryOp::Shr, x, count))) if count % 8 == 0 => (x, index + count as u32 / 8),
            (_, Some((BinaryOp::Sar, x, count)))
                if count % 8 == 0 && index + (count as u32 / 8) < size =>
            {
                (x, index + count as u32 / 8)
            }
            (_, Some((BinaryOp::And, x, mask))) if mask >> (8 * index) & 0xff == 0xff => (x, index),
            (Inst::Binary(op @ (BinaryOp::Or | BinaryOp::Xor | BinaryOp::Add), a, b), _)
                if (is_zero(a) || is_zero(b))
                    && (op != BinaryOp::Add || self.possible(a) & self.possible(b) == 0) =>
            {
                (if is_zero(a) { b } else { a }, index)
            }
            (Inst::Unary(UnaryOp::ByteSwap, x), _) => (x, size - 1 - index),
            (Inst::Unary(UnaryOp::Truncate, x), _) => (x, index),
            (Inst::Unary(op, x), _)
                if op
                    .extension()
                    .is_some_and(|(width, _)| index < width.bytes()) =>
            {
                (x, index)
            }
            (
                Inst::Load {
                    access,
                    address,
                    offset,
                },
                _,
            ) if index < access.width.bytes()
                && self
                    .memory
                    .holds(value, address, offset, access.width.bytes()) =>
            {
                return Byte::At(address, offset + index as i32);
            }
            _ => return Byte::Of(value, index as i32),
        };
        self.byte(from, index, depth - 1)
    }
}
