//! The rewrite rules for extensions, truncations and the other operations on one value. Each
//! `rewrite` method returns a simpler value, or `None` if no rule applies.

use super::Simplifier;
use crate::ir::UnaryOp::{self, *};
use crate::ir::{Access, BinaryOp, Inst, Ty, Value, VectorOp, Width};

impl Simplifier<'_> {
    /// Returns the low bits of `value` as a `ty`, with zeros above them if that is wider.
    pub(super) fn convert(&mut self, value: Value, ty: Ty) -> Value {
        UnaryOp::conversion(self.func.ty(value), ty)
            .fold(value, |value, (op, ty)| self.unary(op, ty, value))
    }

    pub(super) fn rewrite_unary(&mut self, op: UnaryOp, ty: Ty, a: Value) -> Option<Value> {
        if let Some((width, signed)) = op.extension() {
            return self.rewrite_extension(width, signed, ty, a);
        }
        Some(match (op, self.func[a]) {
            (LowSingle, Inst::Pair(half, _)) | (HighSingle, Inst::Pair(_, half)) => half,
            // Half of a double that is still in memory can be loaded by itself.
            (LowSingle | HighSingle, inst)
                if let Some(load) = inst.as_access()
                    && self.memory.holds(a, load.address, load.offset, 8) =>
            {
                let offset = load.offset + if op == LowSingle { 0 } else { 4 };
                let extent = self.objects.extent(self.func, load.address, offset, 4);
                self.emit_load(Access::plain(Width::Word), extent, ty, None)
            }
            (Cast | Truncate | LowSingle | HighSingle, Inst::Undefined) => {
                self.func.constant(Inst::Undefined, ty)
            }
            (Neg | Cast | ByteSwap, Inst::Unary(inner, x)) if inner == op => x,
            (Cast, Inst::Vector(extract @ VectorOp::Extract(_), lane, [x, ..])) => {
                self.vector(extract, lane.cast()?, &[x])
            }
            (Neg, Inst::Binary(BinaryOp::Sub, x, y)) if !ty.is_float() => {
                self.binary(BinaryOp::Sub, y, x)
            }
            (Truncate, Inst::Unary(SignExtend32 | ZeroExtend32, x)) => x,
            (Truncate, Inst::Unary(inner, x)) if inner.extension().is_some() => {
                self.unary(inner, ty, x)
            }
            // Arithmetic on extended words, of which only the low word is used, can be done in
            // words.
            (
                Truncate,
                Inst::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), x, y),
            ) if [x, y].iter().any(|&it| {
                matches!(self.func[it], Inst::Unary(SignExtend32 | ZeroExtend32, _))
            }) =>
            {
                let [x, y] = [x, y].map(|it| self.low_word(it));
                self.binary(op, x, y)
            }
            (Truncate, _) => {
                let part = self.simpler_part(a, Width::Word.mask())?;
                self.unary(Truncate, ty, part)
            }
            (Abs, Inst::Unary(Neg | Abs, x)) => self.unary(Abs, ty, x),
            (Abs, _) if !ty.is_float() && self.is_non_negative(a) => a,
            (UnsignedToFloat, _) if self.is_non_negative(a) => self.unary(SignedToFloat, ty, a),
            _ => return None,
        })
    }

    /// Recognises the two halves of one double, put together again.
    pub(super) fn rewrite_pair(&mut self, low: Value, high: Value) -> Option<Value> {
        match (self.func[low], self.func[high]) {
            (Inst::Unary(LowSingle, a), Inst::Unary(HighSingle, b)) if a == b => Some(a),
            _ => None,
        }
    }

    /// Truncates a long without looking into an operation, so that a long chain of sums is not
    /// followed.
    fn low_word(&mut self, long: Value) -> Value {
        match self.func[long] {
            Inst::Binary(..) => self.number(Inst::Unary(Truncate, long), Ty::Word, None),
            _ => self.unary(Truncate, Ty::Word, long),
        }
    }

    /// Rewrites the extension of the low `width` bits of `a` to a `ty`.
    fn rewrite_extension(&mut self, width: Width, signed: bool, ty: Ty, a: Value) -> Option<Value> {
        let is_whole_word = width == Width::Word;
        // This is the extension that `a` has had already, if any.
        let inner = match self.func[a] {
            Inst::Unary(op, _) => op.extension(),
            Inst::Load { access, .. } if access.width < Width::Word => {
                Some((access.width, access.signed))
            }
            _ => None,
        };
        Some(match (self.func[a], inner) {
            _ if signed && self.possible(a) >> (width.bits() - 1) & 1 == 0 => {
                self.unary(UnaryOp::extend(width, false), ty, a)
            }
            _ if !signed && !is_whole_word && self.possible(a) <= width.mask() => {
                self.convert(a, ty)
            }
            (Inst::Unary(op, x), Some((from, true))) if signed && from <= width => {
                self.unary(op, ty, x)
            }
            (_, Some((from, true))) if signed && from <= width && ty == Ty::Word => a,
            (Inst::Unary(Truncate, x), _) if !signed && is_whole_word => {
                self.binary_with(BinaryOp::And, x, width.mask())
            }
            // A mask on the long is needless if it leaves the extended bits as they are.
            (Inst::Unary(Truncate, long), _)
                if let Some(part) = self.simpler_part(long, width.mask()) =>
            {
                let part = self.unary(Truncate, Ty::Word, part);
                self.unary(UnaryOp::extend(width, signed), ty, part)
            }
            _ => {
                let part = self.simpler_part(a, width.mask())?;
                self.unary(UnaryOp::extend(width, signed), ty, part)
            }
        })
    }
}
