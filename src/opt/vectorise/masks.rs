//! Conditions, as lanes of all ones or all zeros, and the choices that they make.

use super::Verdict;
use super::lanes::{Lanes, Parts, doubled, halved};
use crate::ir::{BinaryOp, Cond, Inst, Lane, Ty, Value, VectorOp, Width};
use crate::opt::induction::Refusal;

/// How many levels of `and` and `or` are taken apart. Deeper ones are computed as numbers.
const DEEPEST_CONDITION: u32 = 8;

struct Mask {
    parts: Parts,
    /// It has ones where the condition does not hold.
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
    /// A condition as one or zero.
    pub(super) fn flag(&mut self, condition: Value, width: Width) -> Verdict<Parts> {
        let (mask, one) = (self.mask(condition, width)?, self.constant(1, width));
        let op = if mask.is_inverted {
            VectorOp::AndNot
        } else {
            VectorOp::And
        };
        mask.parts
            .iter()
            .map(|&it| self.op(op, Lane::int(width), it, one))
            .collect()
    }

    pub(super) fn choose(
        &mut self,
        condition: Value,
        then: Value,
        otherwise: Value,
        width: Width,
    ) -> Verdict<Parts> {
        let lane = Lane::float(width);
        if let Inst::Compare(cond @ (Cond::FloatLt | Cond::FloatGt), a, b) = self.func()[condition]
            && (then, otherwise)
                == if cond == Cond::FloatLt {
                    (a, b)
                } else {
                    (b, a)
                }
            && self.has(VectorOp::Lesser, lane)
        {
            let operands = self.both(then, otherwise, width)?;
            return self.each(operands, |this, a, b| this.op(VectorOp::Lesser, lane, a, b));
        }
        let mask = self.mask(condition, width)?;
        let [then, otherwise] = match mask.is_inverted {
            true => self.both(otherwise, then, width)?,
            false => self.both(then, otherwise, width)?,
        };
        (0..then.len())
            .map(|at| self.blend(mask.parts[at], then[at], otherwise[at]))
            .collect()
    }

    /// Where `condition` is not zero.
    fn mask(&mut self, condition: Value, width: Width) -> Verdict<Mask> {
        self.mask_within(condition, width, DEEPEST_CONDITION)
    }

    fn mask_within(&mut self, condition: Value, width: Width, depth: u32) -> Verdict<Mask> {
        let condition = self.chosen(condition);
        let is_flag = |this: &mut Self, it| this.range(it).is_flag();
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

    fn compare(&mut self, cond: Cond, a: Value, b: Value, width: Width) -> Verdict<Mask> {
        let ty = self.func().ty(a);
        let (mut mask, mut own) = if ty.is_float() {
            (self.compare_floats(cond, a, b, ty)?, ty.width())
        } else {
            self.compare_ints(cond, a, b)?
        };
        while own != width {
            (mask.parts, own) = match doubled(own).filter(|_| own < width) {
                Some(wider) => (self.widen(&mask.parts, own, true)?, wider),
                None => (
                    self.narrow(&mask.parts, halved(own), halved(own) != Width::Byte)?,
                    halved(own),
                ),
            };
        }
        Ok(mask)
    }

    fn compare_floats(&mut self, cond: Cond, a: Value, b: Value, ty: Ty) -> Verdict<Mask> {
        let (op, a, b) = match cond {
            Cond::FloatEq | Cond::FloatNe => (VectorOp::Equal, a, b),
            Cond::FloatGt => (VectorOp::Greater, a, b),
            Cond::FloatLt => (VectorOp::Greater, b, a),
            Cond::FloatGe => (VectorOp::AtLeast, a, b),
            Cond::FloatLe => (VectorOp::AtLeast, b, a),
            _ => return Err(Refusal::Operation),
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

    /// Gives the width of its lanes too: the narrowest that tell the two apart.
    fn compare_ints(&mut self, cond: Cond, a: Value, b: Value) -> Verdict<(Mask, Width)> {
        let whole = self.func().ty(a).width();
        let floor = self.floor(a).max(self.floor(b)).min(whole);
        let (range, own) = (self.shared_range(a, b, floor), self.range(a));
        // A range test: what has wrapped below zero in such lanes is still above the constant.
        let holds_wrapped = |width: Width| {
            let limit = self
                .func()
                .as_signed(b)
                .map(i128::from)
                .filter(|&it| it >= 0 && !cond.is_signed());
            limit.is_some_and(|it| {
                own.most.max(it) <= width.mask().into()
                    && own.least + i128::from(width.mask()) >= it
            })
        };
        let (width, is_signed) = match range.width().max(floor) {
            exact if exact > floor && holds_wrapped(floor) => (floor, false),
            exact if range.least >= 0 => (exact, range.fits(exact, true)),
            exact => (exact, cond.is_signed()),
        };
        let (a, b) = if matches!(cond.unsigned(), Cond::Ult | Cond::Uge) {
            (b, a)
        } else {
            (a, b)
        };
        let operands = self.both(a, b, width)?;
        let parts = self.each(operands, |this, a, b| match cond {
            Cond::Eq | Cond::Ne => this.equal(width, a, b),
            _ => this.greater(width, a, b, is_signed),
        })?;
        let is_inverted = matches!(cond.unsigned(), Cond::Ne | Cond::Ule | Cond::Uge);
        Ok((Mask { parts, is_inverted }, width))
    }
}
