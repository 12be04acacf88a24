//! The rewrite rules for comparisons and selects. Each `rewrite` method returns a simpler value, or
//! `None` if no rule applies.

use super::Simplifier;
use crate::ir::fold::Outcomes;
use crate::ir::{BinaryOp, Cond, Inst, Ty, UnaryOp, Value, Width};
use crate::opt::bounds::Bounds;

impl Simplifier<'_> {
    /// Returns a comparison or a constant that is zero just when `value` is. An existing comparison
    /// is looked at again, as a branch may have decided it since it was made.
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

    /// Returns the result of a comparison at this point, if constants, dominating branches or known
    /// bits decide it.
    fn decide(&self, cond: Cond, a: Value, b: Value) -> Option<bool> {
        let ty = self.func.ty(a);
        let by_fact = || self.fact(a, b)?.decide(cond);
        match (self.func.as_bits(a), self.func.as_bits(b)) {
            (Some(a), Some(b)) => Outcomes::between(ty, a, b)?.decide(cond),
            _ if ty.is_float() => by_fact(),
            // The address of a slot is never null.
            (_, Some(0)) if matches!(self.func[a], Inst::Slot(_, 0)) => {
                Outcomes::of(Cond::Ugt, true).decide(cond)
            }
            _ if a == b => Outcomes::EQUAL.decide(cond),
            (_, Some(bits)) => by_fact().or_else(|| self.bounds_of(a)?.decide(cond, bits)),
            _ => by_fact(),
        }
    }

    /// Returns the bounds of an integer at this point, or `None` if nothing is known. Bounds on `i`
    /// give bounds on `i + 1`, which lets a loop's test decide a bounds check.
    fn bounds_of(&self, value: Value) -> Option<Bounds> {
        let mut bounds = self.found_bounds(value);
        if bounds.is_none()
            && let Some((BinaryOp::Add, base, distance)) = self.with_constant(value)
        {
            bounds = self.found_bounds(base).map(|it| it.moved(distance));
        }
        if bounds.is_none() && self.is_non_negative(value) {
            bounds = Some(Bounds::whole(self.func.ty(value).width()));
        }
        Some(bounds?.limited(Cond::Ule, self.possible(value)))
    }

    pub(super) fn rewrite_compare(&mut self, cond: Cond, a: Value, b: Value) -> Option<Value> {
        if let Some(holds) = self.decide(cond, a, b) {
            return Some(self.func.bits(holds.into(), Ty::Word));
        }
        if let Some(flag) = self.compare_choice(cond, a, b) {
            return Some(flag);
        }
        if cond.is_float() {
            return None;
        }
        if let Some(bits) = self.func.as_bits(b)
            && let Some(simpler) = self.compare_to_constant(cond, a, bits)
        {
            return Some(simpler);
        }
        // Two words that were extended in the same way can be compared as words.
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

    /// Rewrites a comparison of a constant with a choice between two others, as a test of what
    /// makes the choice.
    fn compare_choice(&mut self, cond: Cond, a: Value, b: Value) -> Option<Value> {
        let Inst::Select(condition, then, otherwise) = self.func[a] else {
            return None;
        };
        let func = &*self.func;
        let holds = |it| Outcomes::between(func.ty(a), func.as_bits(it)?, func.as_bits(b)?);
        Some(
            match (holds(then)?.decide(cond)?, holds(otherwise)?.decide(cond)?) {
                (true, false) => self.compare_with(Cond::Ne, condition, 0),
                (false, true) => self.compare_with(Cond::Eq, condition, 0),
                (always, _) => self.func.bits(always.into(), Ty::Word),
            },
        )
    }

    /// Rewrites a comparison of the integer `a` with the constant `bits`.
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
            // A test of some bits of `x >> count` can test those bits of `x` itself.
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

    /// Rewrites a select. Many selects of integers are arithmetic on the condition, which is 0 or
    /// 1.
    pub(super) fn rewrite_select(
        &mut self,
        condition: Value,
        then: Value,
        otherwise: Value,
    ) -> Option<Value> {
        let ty = self.func.ty(then);
        let test = self.condition(condition);
        let bits = |value| self.func.as_bits(value);
        Some(match (bits(test), bits(then), bits(otherwise)) {
            (Some(0), ..) => otherwise,
            (Some(_), ..) => then,
            _ if then == otherwise || self.func[otherwise] == Inst::Undefined => then,
            _ if self.func[then] == Inst::Undefined => otherwise,
            _ if test != condition => self.make(Inst::Select(test, then, otherwise), ty),
            _ if let Inst::Compare(Cond::Eq, flag, zero) = self.func[test]
                && matches!(self.func[flag], Inst::Compare(..))
                && bits(zero) == Some(0) =>
            {
                self.make(Inst::Select(flag, otherwise, then), ty)
            }
            _ if !ty.is_int() => return None,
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
