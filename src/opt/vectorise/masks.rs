//! Vectorises comparisons and selects. A condition becomes a *mask*, with all ones in the lanes
//! where it holds and all zeros elsewhere.

use super::Verdict;
use super::lanes::{Lanes, Parts, doubled, halved};
use crate::ir::{BinaryOp, Cond, Inst, Lane, Ty, Value, VectorOp, Width};
use crate::opt::induction::Refusal;

/// How many levels of `and` and `or` are taken apart. Deeper ones are computed as numbers.
const DEEPEST_CONDITION: u32 = 8;

struct Mask {
    parts: Parts,
    /// The mask has ones where the condition does not hold. That saves negating it.
    is_inverted: bool,
}

impl Mask {
    fn inverted_if(self, is_inverted: bool) -> Mask {
        Mask {
            is_inverted: self.is_inverted != is_inverted,
            ..self
        }
    }
}

impl Lanes<'_> {
    /// Returns a condition as one or zero in each lane.
    pub(super) fn flag(&mut self, condition: Value, width: Width) -> Verdict<Parts> {
        let mask = self.mask(condition, width)?;
        let one = self.constant(1, width);
        let op = if mask.is_inverted {
            VectorOp::AndNot
        } else {
            VectorOp::And
        };
        let with_one = |part| self.op(op, Lane::int(width), part, one);
        mask.parts.into_iter().map(with_one).collect()
    }

    /// Returns the lanes of a select.
    pub(super) fn choose(
        &mut self,
        condition: Value,
        then: Value,
        otherwise: Value,
        width: Width,
    ) -> Verdict<Parts> {
        let lane = Lane::float(width);
        if let Inst::Compare(cond @ (Cond::FloatLt | Cond::FloatGt), a, b) = self.func()[condition]
            && [(a, b), (b, a)].contains(&(then, otherwise))
        {
            let is_lesser = (cond == Cond::FloatLt) == (then == a);
            let op = if is_lesser {
                VectorOp::Lesser
            } else {
                VectorOp::Greater
            };
            let operands = self.both(then, otherwise, width)?;
            return self.each(operands, |this, a, b| this.op(op, lane, a, b));
        }
        let mask = self.mask(condition, width)?;
        let [then, otherwise] = if mask.is_inverted {
            self.both(otherwise, then, width)?
        } else {
            self.both(then, otherwise, width)?
        };
        (0..then.len())
            .map(|at| {
                self.apply(
                    VectorOp::BitSelect,
                    Lane::BITS,
                    &[mask.parts[at], then[at], otherwise[at]],
                )
            })
            .collect()
    }

    /// Returns the mask of the lanes where `condition` is not zero.
    fn mask(&mut self, condition: Value, width: Width) -> Verdict<Mask> {
        self.mask_within(condition, width, DEEPEST_CONDITION)
    }

    /// Does the work of `mask`, taking apart at most `depth` levels of logic on flags.
    fn mask_within(&mut self, condition: Value, width: Width, depth: u32) -> Verdict<Mask> {
        let condition = self.chosen(condition);
        let is_flag = |this: &mut Self, value| {
            let range = this.range(value);
            range.least >= 0 && range.most <= 1
        };
        match self.inner(condition) {
            Some(Inst::Compare(cond @ (Cond::Eq | Cond::Ne), flag, zero))
                if self.func().as_bits(zero) == Some(0) && depth > 0 && is_flag(self, flag) =>
            {
                let mask = self.mask_within(flag, width, depth - 1)?;
                Ok(mask.inverted_if(cond == Cond::Eq))
            }
            Some(Inst::Compare(cond, a, b)) => self.compare(cond, a, b, width),
            Some(Inst::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b))
                if depth > 0
                    && self.invariant(condition).is_none()
                    && is_flag(self, a)
                    && is_flag(self, b) =>
            {
                self.spend()?;
                // A disjunction is the negation of the conjunction of the negations.
                let is_or = op == BinaryOp::Or;
                let a = self.mask_within(a, width, depth - 1)?.inverted_if(is_or);
                let b = self.mask_within(b, width, depth - 1)?.inverted_if(is_or);
                let (op, is_inverted, operands) = match (a.is_inverted, b.is_inverted) {
                    (false, false) => (VectorOp::And, false, [a.parts, b.parts]),
                    (true, false) => (VectorOp::AndNot, false, [a.parts, b.parts]),
                    (false, true) => (VectorOp::AndNot, false, [b.parts, a.parts]),
                    (true, true) => (VectorOp::Or, true, [a.parts, b.parts]),
                };
                let parts = self.each(operands, |this, a, b| this.op(op, Lane::Word, a, b))?;
                Ok(Mask { parts, is_inverted }.inverted_if(is_or))
            }
            _ => {
                let ty = self.func().ty(condition);
                let zero = self.induction.prelude.func.bits(0, ty);
                self.compare(Cond::Ne, condition, zero, width)
            }
        }
    }

    /// Compares in the lanes that suit the operands, and resizes the mask to `width`.
    fn compare(&mut self, cond: Cond, a: Value, b: Value, width: Width) -> Verdict<Mask> {
        let ty = self.func().ty(a);
        let (mut mask, mut own) = if ty.is_float() {
            (self.compare_floats(cond, a, b, ty)?, ty.width())
        } else {
            self.compare_ints(cond, a, b)?
        };
        while own < width
            && let Some(wider) = doubled(own)
        {
            mask.parts = self.widen(&mask.parts, own, true)?;
            own = wider;
        }
        while own > width {
            own = halved(own);
            mask.parts = self.narrow(&mask.parts, own, own != Width::Byte)?;
        }
        Ok(mask)
    }

    fn compare_floats(&mut self, cond: Cond, a: Value, b: Value, ty: Ty) -> Verdict<Mask> {
        let op = match cond {
            Cond::Ordered | Cond::Unordered => return Err(Refusal::Operation),
            Cond::FloatNe => VectorOp::Compare(Cond::FloatEq),
            _ => VectorOp::Compare(cond),
        };
        let operands = self.both(a, b, ty.width())?;
        let parts = self.each(operands, |this, a, b| {
            this.op(op, Lane::float(ty.width()), a, b)
        })?;
        Ok(Mask {
            parts,
            is_inverted: cond == Cond::FloatNe,
        })
    }

    /// Compares integers in the narrowest lanes that can tell them apart. Returns the mask and the
    /// width of those lanes.
    fn compare_ints(&mut self, cond: Cond, a: Value, b: Value) -> Verdict<(Mask, Width)> {
        let whole = self.func().ty(a).width();
        let element = self.element_width(a).max(self.element_width(b)).min(whole);
        let range = self.shared_range(a, b, element);
        let own = self.range(a);
        // A range test, `x - low <= constant`, can stay in narrow lanes if whatever wraps below
        // zero there is still above the constant.
        let holds_wrapped = |width: Width| {
            let mask = i128::from(width.mask());
            let fits = |limit: i128| {
                limit >= 0 && own.most.max(limit) <= mask && own.least + mask >= limit
            };
            !cond.is_signed() && self.func().as_signed(b).is_some_and(|it| fits(it.into()))
        };
        let (width, is_signed) = match range.width().max(element) {
            exact if exact > element && holds_wrapped(element) => (element, false),
            exact if range.least >= 0 => (exact, range.fits(exact, true)),
            exact => (exact, cond.is_signed()),
        };
        let (a, b) = if matches!(cond.unsigned(), Cond::Ult | Cond::Uge) {
            (b, a)
        } else {
            (a, b)
        };
        let operands = self.both(a, b, width)?;
        let op = VectorOp::Compare(match cond {
            Cond::Eq | Cond::Ne => Cond::Eq,
            _ if is_signed => Cond::Sgt,
            _ => Cond::Ugt,
        });
        let parts = self.each(operands, |this, a, b| this.op(op, Lane::int(width), a, b))?;
        let is_inverted = matches!(cond.unsigned(), Cond::Ne | Cond::Ule | Cond::Uge);
        Ok((Mask { parts, is_inverted }, width))
    }
}
