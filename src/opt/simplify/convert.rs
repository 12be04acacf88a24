//! Rules for extensions, truncations and the other operations on one value.

use super::Simplifier;
use crate::ir::UnaryOp::{self, *};
use crate::ir::{Access, BinaryOp, Inst, Ty, Value, Width};

impl Simplifier<'_> {
    /// The low bits of `value` as a `ty`, with zeros above them if that is wider.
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
            (
                LowSingle | HighSingle,
                Inst::Load {
                    address, offset, ..
                },
            ) if self.memory.holds(a, address, offset, 8) => {
                let offset = offset + if op == LowSingle { 0 } else { 4 };
                self.load_anew(Access::plain(Width::Word), address, offset, ty, None)
            }
            (Cast | Truncate | LowSingle | HighSingle, Inst::Undefined) => {
                self.func.constant(Inst::Undefined, ty)
            }
            (Neg | Cast | ByteSwap, Inst::Unary(inner, x)) if inner == op => x,
            (Neg, Inst::Binary(BinaryOp::Sub, x, y)) if !ty.is_float() => {
                self.binary(BinaryOp::Sub, y, x)
            }
            (Truncate, Inst::Unary(SignExtend32 | ZeroExtend32, x)) => x,
            (Truncate, Inst::Unary(inner, x)) if inner.extension().is_some() => {
                self.unary(inner, ty, x)
            }
            // Arithmetic that was done in longs only to be cut back.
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
                let part =
                    Some(self.needed_part(a, Width::Word.mask())).filter(|&part| part != a)?;
                self.unary(Truncate, ty, part)
            }
            (Abs, Inst::Unary(Neg | Abs, x)) => self.unary(Abs, ty, x),
            (Abs, _) if !ty.is_float() && self.is_non_negative(a) => a,
            (UnsignedToFloat, _) if self.is_non_negative(a) => self.unary(SignedToFloat, ty, a),
            _ => return None,
        })
    }

    pub(super) fn rewrite_pair(&mut self, low: Value, high: Value) -> Option<Value> {
        match (self.func[low], self.func[high]) {
            (Inst::Bits(low), Inst::Bits(high)) => {
                Some(self.func.bits(high << 32 | low, Ty::Double))
            }
            (Inst::Unary(LowSingle, a), Inst::Unary(HighSingle, b)) if a == b => Some(a),
            _ => None,
        }
    }

    /// A truncation that looks no deeper, so that a long chain of sums is not followed.
    fn low_word(&mut self, long: Value) -> Value {
        match self.func[long] {
            Inst::Binary(..) => self.number(Inst::Unary(Truncate, long), Ty::Word, None),
            _ => self.unary(Truncate, Ty::Word, long),
        }
    }

    fn rewrite_extension(&mut self, width: Width, signed: bool, ty: Ty, a: Value) -> Option<Value> {
        let is_whole_word = width == Width::Word;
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
            // The two agree in the bits that matter, and this one needs no mask first.
            (Inst::Unary(Truncate, long), _)
                if let Some(part) =
                    Some(self.needed_part(long, width.mask())).filter(|&it| it != long) =>
            {
                let part = self.unary(Truncate, Ty::Word, part);
                self.unary(UnaryOp::extend(width, signed), ty, part)
            }
            _ => {
                let part = Some(self.needed_part(a, width.mask())).filter(|&part| part != a)?;
                self.unary(UnaryOp::extend(width, signed), ty, part)
            }
        })
    }
}
