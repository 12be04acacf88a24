//! Load combining: recognises an integer that is put together byte by byte, and replaces it with
//! one load, one byte swap or both. It does the same for one that is stored byte by byte.

use super::Simplifier;
use crate::ir::{Access, BinaryOp, Inst, Ty, UnaryOp, Value, Width};

/// How many instructions a byte is traced through.
const DEEPEST_TRACE: u8 = 12;

/// Where one byte of a value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Zero,
    /// The byte is taken from this value, at this index.
    Of(Value, i32),
    /// The byte is what memory holds now at this base and offset.
    At(Value, i32),
}

impl Byte {
    /// Returns the source that lies `distance` bytes further on.
    fn moved(self, distance: i32) -> Byte {
        match self {
            Byte::Zero => self,
            Byte::Of(value, index) => Byte::Of(value, index + distance),
            Byte::At(base, offset) => Byte::At(base, offset + distance),
        }
    }
}

/// Returns a mask in which bit 0 of each byte is set if any bit of that byte is.
fn occupied_bytes(mut bits: u64) -> u64 {
    bits |= bits >> 4;
    bits |= bits >> 2;
    (bits | bits >> 1) & 0x0101_0101_0101_0101
}

impl Simplifier<'_> {
    /// Rewrites the `or`, `xor` or sum of `a` and `b`, if they have no byte in common and together
    /// are consecutive bytes of one source.
    pub(super) fn merge_bytes(&mut self, ty: Ty, a: Value, b: Value) -> Option<Value> {
        let x = self.possible(a);
        let y = self.possible(b);
        let width = [Width::Half, Width::Word, Width::Long]
            .into_iter()
            .find(|width| x | y == width.mask())?;
        if occupied_bytes(x) & occupied_bytes(y) != 0 {
            return None;
        }
        let byte = |index: u32| {
            let value = if x >> (8 * index) & 0xff != 0 { a } else { b };
            self.in_memory(self.byte(value, index, DEEPEST_TRACE))
        };
        let first = byte(0);
        let last = width.bytes() - 1;
        let runs =
            |step: i32| (1..=last).all(|index| byte(index) == first.moved(step * index as i32));
        let is_reversed = !runs(1);
        if is_reversed && !(self.context.costs.has_byte_swap && runs(-1)) {
            return None;
        }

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
            let count = if width == Width::Half { 16 } else { 0 };
            self.binary_with(BinaryOp::Shr, swapped, count)
        } else {
            self.binary_with(BinaryOp::And, whole, width.mask())
        };
        Some(self.convert(whole, ty))
    }

    /// Returns an integer whose low bytes are the low `half` of each of two values, if those are
    /// consecutive bytes of one source.
    pub(super) fn join_halves(&mut self, halves: [Value; 2], half: Width) -> Option<Value> {
        let size = half.bytes();
        let byte =
            |index: u32| self.byte(halves[(index / size) as usize], index % size, DEEPEST_TRACE);
        let first @ Byte::Of(source, start) = byte(0) else {
            return None;
        };
        let runs =
            |step: i32| (1..2 * size).all(|index| byte(index) == first.moved(step * index as i32));
        let ty = self.func.ty(source);
        let (source, start) = if !ty.is_int() {
            return None;
        } else if runs(1) {
            (source, start as u32)
        } else if self.context.costs.has_byte_swap && runs(-1) {
            (
                self.unary(UnaryOp::ByteSwap, ty, source),
                ty.bytes() - 1 - start as u32,
            )
        } else {
            return None;
        };
        let shifted = self.binary_with(BinaryOp::Shr, source, (8 * start).into());
        Some(self.convert(shifted, Ty::int(Width::within(2 * size))))
    }

    /// Returns where memory has a byte, if it is of a load whose result is still there.
    fn in_memory(&self, byte: Byte) -> Byte {
        if let Byte::Of(value, index) = byte
            && let Some(load) = self.func[value].as_access()
            && index < load.size() as i32
            && self
                .memory
                .holds(value, load.address, load.offset, load.size())
        {
            return Byte::At(load.address, load.offset + index);
        }
        byte
    }

    /// Traces one byte of `value` back to its source, through at most `depth` instructions.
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
                if let Some((width, _)) = op.extension()
                    && index < width.bytes() =>
            {
                (x, index)
            }
            _ => return Byte::Of(value, index as i32),
        };
        self.byte(from, index, depth - 1)
    }
}
