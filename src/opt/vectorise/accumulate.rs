//! Generates the code of reductions: a vector accumulator in the loop, and a horizontal fold after
//! it.

use super::Verdict;
use super::lanes::{Lanes, Parts};
use super::reduction::{Reduction, identity};
use crate::ir::{BinaryOp, Inst, Lane, Ty, UnaryOp, Value, VectorOp, Width};
use crate::opt::bounds::Range;
use crate::opt::induction::{Carried, Refusal};

/// An accumulator: a vector whose elements, folded together, give the reduction of the iterations
/// so far.
pub(super) enum Partial {
    Scalars(Scalars),
    /// The elements are the two halves.
    Pairs(Value),
}

/// An accumulator whose elements are its lanes.
pub(super) struct Scalars {
    vector: Value,
    width: Width,
    /// The range that each lane can hold.
    range: Range,
}

impl Lanes<'_> {
    /// Adds an accumulator to the loop, and folds each iteration's terms into it.
    pub(super) fn accumulate(&mut self, reduction: &Reduction) -> Verdict<Partial> {
        if self.body.is_paired {
            return Ok(Partial::Pairs(self.accumulate_pairs(reduction)?));
        }
        let op = reduction.op;
        let mut width = self.func().ty(reduction.param).width();
        let mut range = Range::whole(width, true);
        // Only a sum can outgrow its terms. The other reductions can stay in narrow lanes.
        if op != BinaryOp::Add {
            let ranges = reduction.terms.iter().map(|&it| self.range(it));
            let of_terms = ranges.reduce(Range::or).ok_or(Refusal::Carried)?;
            let widths = reduction.terms.iter().map(|&it| self.element_width(it));
            let needed = widths.fold(of_terms.width(), Width::max);
            if needed < width {
                width = needed;
                range = Range::whole(needed, of_terms.least < 0);
            }
        }
        let mut parts = Vec::new();
        for &term in &reduction.terms {
            parts.extend(if op == BinaryOp::Add {
                self.addends(term, width)?
            } else {
                self.lanes(term, width)?
            });
        }
        let first = self.constant(identity(op, range), width);
        let param = self.induction.prelude.func.add(Inst::Param, self.ty);
        let mut partial = Scalars {
            vector: parts.pop().ok_or(Refusal::Carried)?,
            width,
            range,
        };
        // The parameter comes last, so that an iteration waits for only one operation of the one
        // before.
        for part in parts.into_iter().chain([param]) {
            partial.vector = self.fold(op, &partial, part)?;
        }
        let next = partial.vector;
        self.carried.push(Carried { param, first, next });
        Ok(Partial::Scalars(partial))
    }

    /// Folds the vector `other` into an accumulator, lane by lane.
    fn fold(&mut self, op: BinaryOp, partial: &Scalars, other: Value) -> Verdict<Value> {
        let op = match op {
            BinaryOp::Add => VectorOp::Add,
            BinaryOp::And => VectorOp::And,
            BinaryOp::Or => VectorOp::Or,
            BinaryOp::Xor => VectorOp::Xor,
            _ => return self.extreme(op, partial.width, [other, partial.vector], partial.range),
        };
        self.op(op, Lane::int(partial.width), other, partial.vector)
    }

    /// Returns vectors whose lanes add up to the sum of a term's lanes. Machines have instructions
    /// that add neighbouring lanes as they widen them, which serve here.
    fn addends(&mut self, term: Value, width: Width) -> Verdict<Parts> {
        let term = self.chosen(term);
        let fits = |this: &mut Self, it, width, is_signed| {
            this.element_width(it) <= width && this.range(it).fits(width, is_signed)
        };
        let constant = |this: &mut Self, number| this.induction.prelude.func.bits(number, Ty::Word);
        let (op, lane, a, b) = match self.inner(term) {
            Some(Inst::Unary(UnaryOp::Abs, difference))
                if let Some(Inst::Binary(BinaryOp::Sub, a, b)) = self.inner(difference)
                    && fits(self, a, Width::Byte, false)
                    && fits(self, b, Width::Byte, false) =>
            {
                (VectorOp::Distances, Lane::Byte, a, b)
            }
            _ if fits(self, term, Width::Byte, false) => {
                (VectorOp::Distances, Lane::Byte, term, constant(self, 0))
            }
            _ if width == Width::Long => return self.lanes(term, width),
            Some(Inst::Binary(BinaryOp::Mul, a, b))
                if fits(self, a, Width::Half, true) && fits(self, b, Width::Half, true) =>
            {
                (VectorOp::Dot, Lane::Half, a, b)
            }
            _ if fits(self, term, Width::Half, true) => {
                (VectorOp::Dot, Lane::Half, term, constant(self, 1))
            }
            _ => return self.lanes(term, width),
        };
        let operands = self.both(a, b, lane.width())?;
        self.each(operands, |this, a, b| this.op(op, lane, a, b))
    }

    /// Generates the scalar result of a reduction, by folding the accumulator's halves together
    /// until one lane is left.
    pub(super) fn total(&mut self, reduction: &Reduction, partial: Partial) -> Verdict<Value> {
        let mut partial = match partial {
            Partial::Scalars(scalars) => scalars,
            Partial::Pairs(both) => return self.total_of_pairs(reduction, both),
        };
        let ty = self.func().ty(reduction.param);
        let width = partial.width;
        let mut bytes = self.ty.bytes() / 2;
        while bytes >= width.bytes() {
            let vector = partial.vector;
            let upper = self.op(VectorOp::Down(bytes as u8), Lane::Byte, vector, vector)?;
            partial.vector = self.fold(reduction.op, &partial, upper)?;
            bytes /= 2;
        }
        let vector = partial.vector;
        let first_lane = Inst::vector(VectorOp::Extract(0), Lane::int(width), &[vector]);
        let mut total = self.push(first_lane, Ty::int(width));
        if width < ty.width() {
            let extension = UnaryOp::extend(width, partial.range.least < 0);
            total = self.push(Inst::Unary(extension, total), ty);
        }
        Ok(self.push(Inst::Binary(reduction.op, total, reduction.first), ty))
    }
}
