//! Rules for comparisons and for what they choose.

use super::Simplifier;
use crate::ir::fold::Outcomes;
use crate::ir::{BinaryOp, Cond, Inst, Ty, UnaryOp, Value, Width};
use crate::opt::bounds::Bounds;

impl Simplifier<'_> {
    /// A comparison or a constant that is zero just when `value` is. The comparison is looked at
    /// afresh, as a branch may have decided it since it was made.
    pub(super) fn condition(&mut self, value: Value) -> Value {
        match self.func[value] {
            Inst::Overflows(..) => value,
            Inst::Compare(..) if !self.is_current(value) => value,
            Inst::Compare(cond, a, b) => match self.decide(cond, a, b) {
                Some(holds) => self.func.bits(holds.into(), Ty::Word),
                None => value,
            },
            _ => self.compare_with(Cond::Ne, value, 0),
        }
    }

    /// How a comparison comes out here, if that is known.
    fn decide(&self, cond: Cond, a: Value, b: Value) -> Option<bool> {
        let ty = self.func.ty(a);
        let by_fact = || self.fact(a, b)?.decide(cond);
        match (self.func.as_bits(a), self.func.as_bits(b)) {
            (Some(a), Some(b)) => Outcomes::between(ty, a, b)?.decide(cond),
            _ if ty.is_float() => by_fact(),
            (_, Some(0)) if matches!(self.func[a], Inst::Slot(_, 0)) => {
                Outcomes::of(Cond::Ugt, true).decide(cond)
            }
            _ if a == b => Outcomes::EQUAL.decide(cond),
            (_, Some(bits)) => by_fact().or_else(|| self.bounds_of(a)?.decide(cond, bits)),
            _ => by_fact(),
        }
    }

    /// `None` if nothing is known. A bounds check on `i + 1` can follow from a test of `i`.
    fn bounds_of(&self, value: Value) -> Option<Bounds> {
        let found = self
            .found_bounds(value)
            .or_else(|| match self.with_constant(value)? {
                (BinaryOp::Add, base, distance) => Some(self.found_bounds(base)?.moved(distance)),
                _ => None,
            });
        let whole = || {
            self.is_non_negative(value)
                .then(|| Bounds::whole(self.func.ty(value).width()))
        };
        Some(
            found
                .or_else(whole)?
                .limited(Cond::Ule, self.possible(value)),
        )
    }

    pub(super) fn rewrite_compare(&mut self, cond: Cond, a: Value, b: Value) -> Option<Value> {
        if let Some(holds) = self.decide(cond, a, b) {
            return Some(self.func.bits(holds.into(), Ty::Word));
        }
        if cond.is_float() {
            return None;
        }
        if let Some(bits) = self.func.as_bits(b)
            && let Some(simpler) = self.compare_to_constant(cond, a, bits)
        {
            return Some(simpler);
        }
        // Words that were extended alike compare as they did before.
        let Inst::Unary(extension @ (UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32), x) =
            self.func[a]
        else {
            return None;
        };
        let is_signed = extension == UnaryOp::SignExtend32;
        let y = match self.func[b] {
            Inst::Unary(other, y) if other == extension => y,
            Inst::Bits(bits) if Width::Word.extend(bits, is_signed) == bits => {
                self.func.bits(bits, Ty::Word)
            }
            _ => return None,
        };
        Some(self.compare(if is_signed { cond } else { cond.unsigned() }, x, y))
    }

    fn compare_to_constant(&mut self, cond: Cond, a: Value, bits: u64) -> Option<Value> {
        let is_equality = matches!(cond, Cond::Eq | Cond::Ne);
        Some(match (cond, bits, self.func[a]) {
            (Cond::Ult, 0, _) => self.func.bits(0, Ty::Word),
            (Cond::Uge, 0, _) => self.func.bits(1, Ty::Word),
            (Cond::Ugt, 0, _) => self.compare_with(Cond::Ne, a, 0),
            (Cond::Ule, 0, _) => self.compare_with(Cond::Eq, a, 0),
            _ if !is_equality => return None,
            (Cond::Ne, 0, Inst::Compare(..) | Inst::Overflows(..))
            | (Cond::Eq, 1, Inst::Compare(..)) => a,
            (_, 0 | 1, Inst::Compare(inner, x, y)) if self.is_current(a) => {
                self.compare(inner.negated()?, x, y)
            }
            (_, 0, Inst::Binary(BinaryOp::Sub | BinaryOp::Xor, x, y)) => self.compare(cond, x, y),
            // Testing bits needs no shift first.
            (_, 0, _)
                if let Some((BinaryOp::And, shifted, mask)) = self.with_constant(a)
                    && let Some((BinaryOp::Shr, x, count)) = self.with_constant(shifted)
                    && mask.leading_zeros() > 32 + count as u32 =>
            {
                let masked = self.binary_with(BinaryOp::And, x, mask << count);
                self.compare_with(cond, masked, 0)
            }
            _ => return None,
        })
    }

    pub(super) fn rewrite_select(
        &mut self,
        condition: Value,
        then: Value,
        otherwise: Value,
    ) -> Option<Value> {
        let (ty, test) = (self.func.ty(then), self.condition(condition));
        let bits = |value| self.func.as_bits(value);
        Some(match (bits(test), bits(then), bits(otherwise)) {
            (Some(0), ..) => otherwise,
            (Some(_), ..) => then,
            _ if then == otherwise || self.func[otherwise] == Inst::Undefined => then,
            _ if self.func[then] == Inst::Undefined => otherwise,
            _ if test != condition => self.make(Inst::Select(test, then, otherwise), ty),
            _ if ty.is_float() => return None,
            (_, Some(0), Some(1)) => {
                let inverse = self.compare_with(Cond::Eq, test, 0);
                self.convert(inverse, ty)
            }
            (_, _, Some(0)) if self.possible(then) == 1 => {
                let flag = self.convert(test, ty);
                self.binary(BinaryOp::And, flag, then)
            }
            (_, Some(1), _) if self.possible(otherwise) == 1 => {
                let flag = self.convert(test, ty);
                self.binary(BinaryOp::Or, flag, otherwise)
            }
            (_, Some(high), Some(low)) if high == low.wrapping_add(1) => {
                let flag = self.convert(test, ty);
                self.binary_with(BinaryOp::Add, flag, low)
            }
            _ if self.with_constant(then) == Some((BinaryOp::Add, otherwise, 1)) => {
                let flag = self.convert(test, ty);
                self.binary(BinaryOp::Add, otherwise, flag)
            }
            _ => return self.extreme(test, then, otherwise),
        })
    }
}
