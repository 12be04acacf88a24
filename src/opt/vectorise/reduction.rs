//! Integers that a loop folds all its rounds into. Their operations can be done in any order.

use super::Verdict;
use super::lanes::{Lanes, Parts};
use super::range::Range;
use crate::base::HashMap;
use crate::ir::{BinaryOp, Inst, Lane, Ty, UnaryOp, Value, VectorOp, Width};
use crate::opt::induction::{Induction, Refusal};

pub(super) struct Reduction {
    pub param: Value,
    /// What the latch passes to it.
    pub result: Value,
    first: Value,
    op: BinaryOp,
    /// What each round folds in.
    terms: Vec<Value>,
}

/// A vector whose lanes, folded together, give a reduction of the rounds so far.
pub(super) struct Partial {
    vector: Value,
    width: Width,
    range: Range,
}

/// The number that `op` leaves anything in a range unchanged by.
fn identity(op: BinaryOp, range: Range) -> i64 {
    match op {
        BinaryOp::Min => range.most as i64,
        BinaryOp::Max => range.least as i64,
        BinaryOp::And | BinaryOp::UMin => -1,
        _ => 0,
    }
}

struct Search<'a, 'b> {
    induction: &'a mut Induction<'b>,
    choices: &'a HashMap<Value, Value>,
    param: Value,
    op: BinaryOp,
}

impl Search<'_, '_> {
    /// What has been folded into the parameter to give `value`.
    fn terms(&mut self, value: Value, depth: u8) -> Option<Vec<Value>> {
        if value == self.param {
            return Some(Vec::new());
        }
        let (ty, depth) = (self.induction.func().ty(value), depth.checked_sub(1)?);
        self.induction.is_inside(value).then_some(())?;
        let (mut terms, term) = match self.induction.func()[value] {
            Inst::Param => return self.terms(*self.choices.get(&value)?, depth),
            Inst::Binary(op, a, b) if op == self.op => match self.terms(a, depth) {
                Some(terms) => (terms, b),
                None => (self.terms(b, depth)?, a),
            },
            Inst::Binary(BinaryOp::Sub, a, b) if self.op == BinaryOp::Add => (
                self.terms(a, depth)?,
                self.induction.imagine(Inst::Unary(UnaryOp::Neg, b), ty),
            ),
            Inst::Select(condition, a, b) => {
                let (a, b) = (self.term(a, depth)?, self.term(b, depth)?);
                (
                    Vec::new(),
                    self.induction.imagine(Inst::Select(condition, a, b), ty),
                )
            }
            _ => return None,
        };
        terms.push(term);
        Some(terms)
    }

    /// Likewise, as one value.
    fn term(&mut self, value: Value, depth: u8) -> Option<Value> {
        let (terms, ty) = (
            self.terms(value, depth)?.into_iter(),
            self.induction.func().ty(value),
        );
        let folded = terms.reduce(|a, b| self.induction.imagine(Inst::Binary(self.op, a, b), ty));
        Some(folded.unwrap_or_else(|| {
            self.induction
                .prelude
                .func
                .bits(identity(self.op, Range::whole(ty.width(), true)) as u64, ty)
        }))
    }
}

impl Reduction {
    pub fn of(
        induction: &mut Induction,
        choices: &HashMap<Value, Value>,
        param: Value,
        index: usize,
    ) -> Option<Reduction> {
        use BinaryOp::*;
        const LONGEST_CHAIN: u8 = 8;
        let shape = induction.shape;
        let [first, result] =
            [shape.entry, shape.latch].map(|it| induction.func().arg(it.edge(), index));
        [Add, Max, Min, Or, Xor, And, UMax, UMin]
            .into_iter()
            .find_map(|op| {
                let terms = Search {
                    induction,
                    choices,
                    param,
                    op,
                }
                .terms(result, LONGEST_CHAIN)?;
                (!terms.is_empty()).then_some(Reduction {
                    param,
                    result,
                    first,
                    op,
                    terms,
                })
            })
    }
}

impl Lanes<'_> {
    pub(super) fn accumulate(&mut self, reduction: &Reduction) -> Verdict<Partial> {
        let (op, mut width) = (reduction.op, self.func().ty(reduction.param).width());
        let mut range = Range::whole(width, true);
        if op != BinaryOp::Add {
            let ranges = reduction
                .terms
                .iter()
                .map(|&it| self.range(it))
                .reduce(Range::or)
                .ok_or(Refusal::Carried)?;
            let floor = reduction
                .terms
                .iter()
                .map(|&it| self.floor(it))
                .fold(ranges.width(), Width::max);
            if floor < width {
                (width, range) = (floor, Range::whole(floor, ranges.least < 0));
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
        let (first, param) = (
            self.constant(identity(op, range), width),
            self.induction.prelude.func.add(Inst::Param, self.ty),
        );
        let mut partial = Partial {
            vector: parts.pop().ok_or(Refusal::Carried)?,
            width,
            range,
        };
        // The parameter comes last, so that a trip waits for only one operation of the trip before.
        for part in parts.into_iter().chain([param]) {
            partial.vector = self.fold(op, &partial, part)?;
        }
        self.carried.push([param, first, partial.vector]);
        Ok(partial)
    }

    fn fold(&mut self, op: BinaryOp, partial: &Partial, other: Value) -> Verdict<Value> {
        let op = match op {
            BinaryOp::Add => VectorOp::Add,
            BinaryOp::And => VectorOp::And,
            BinaryOp::Or => VectorOp::Or,
            BinaryOp::Xor => VectorOp::Xor,
            _ => return self.extreme(op, partial.width, [other, partial.vector], partial.range),
        };
        self.op(op, Lane::int(partial.width), other, partial.vector)
    }

    /// Vectors whose lanes add up to a term's. Machines can sum neighbours as they widen them.
    fn addends(&mut self, term: Value, width: Width) -> Verdict<Parts> {
        let term = self.chosen(term);
        let fits = |this: &mut Self, it, width, is_signed| {
            this.floor(it) <= width && this.range(it).fits(width, is_signed)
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
                (VectorOp::PairProducts, Lane::Half, a, b)
            }
            _ if fits(self, term, Width::Half, true) => {
                (VectorOp::PairProducts, Lane::Half, term, constant(self, 1))
            }
            _ => return self.lanes(term, width),
        };
        let operands = self.both(a, b, lane.width())?;
        self.each(operands, |this, a, b| this.op(op, lane, a, b))
    }

    /// The scalar that a reduction has come to.
    pub(super) fn total(&mut self, reduction: &Reduction, mut partial: Partial) -> Verdict<Value> {
        let (ty, width) = (self.func().ty(reduction.param), partial.width);
        for bytes in [16, 8, 4, 2, 1]
            .into_iter()
            .filter(|it| (width.bytes()..self.ty.bytes()).contains(it))
            .collect::<Vec<_>>()
        {
            let upper = self.op(
                VectorOp::Down(bytes as u8),
                Lane::Byte,
                partial.vector,
                partial.vector,
            )?;
            partial.vector = self.fold(reduction.op, &partial, upper)?;
        }
        let mut total = self.push(
            Inst::Vector(
                VectorOp::First,
                Lane::int(width),
                partial.vector,
                partial.vector,
            ),
            Ty::int(width),
        );
        if width < ty.width() {
            total = self.push(
                Inst::Unary(UnaryOp::extend(width, partial.range.least < 0), total),
                ty,
            );
        }
        Ok(self.push(Inst::Binary(reduction.op, total, reduction.first), ty))
    }
}
