//! Recognises reductions: integers that a loop folds one term into in each iteration, as a sum
//! does. The operations are associative and commutative, so each lane can fold its own terms.
//!
//! A term that the loop does not compute as such, like the `-x` of `sum - x`, is added as a
//! *virtual* value: one that counts as computed in each iteration, but is in no block.

use crate::base::HashMap;
use crate::ir::{BinaryOp, Inst, Lane, UnaryOp, Value, VectorOp};
use crate::opt::bounds::Range;
use crate::opt::induction::Induction;

/// A value that each iteration updates to `param op terms[0] op terms[1] ...`.
pub(super) struct Reduction {
    /// The parameter of the loop's header that carries the running value.
    pub param: Value,
    /// The value that the latch passes to the parameter.
    pub result: Value,
    /// The value that the preheader passes to the parameter.
    pub first: Value,
    pub op: BinaryOp,
    /// The lanes that `op` applies to, if the values are vectors.
    pub lane: Option<Lane>,
    /// The values that each iteration folds in.
    pub terms: Vec<Value>,
}

/// Returns the identity element of `op`, for operands in `range`.
pub(super) fn identity(op: BinaryOp, range: Range) -> i64 {
    match op {
        BinaryOp::Min => range.most as i64,
        BinaryOp::Max => range.least as i64,
        BinaryOp::And | BinaryOp::UMin => -1,
        _ => 0,
    }
}

/// Returns the operation that applies a reduction's operator to each lane.
fn vector_op(op: BinaryOp) -> Option<VectorOp> {
    Some(match op {
        BinaryOp::Add => VectorOp::Add,
        BinaryOp::Min => VectorOp::Min,
        BinaryOp::Max => VectorOp::Max,
        BinaryOp::UMin => VectorOp::UMin,
        BinaryOp::UMax => VectorOp::UMax,
        BinaryOp::And => VectorOp::And,
        BinaryOp::Or => VectorOp::Or,
        BinaryOp::Xor => VectorOp::Xor,
        _ => return None,
    })
}

/// An attempt to read a parameter as a reduction by one operator.
struct Search<'a, 'b> {
    induction: &'a mut Induction<'b>,
    /// For each parameter of a join within the loop, the select that it amounts to.
    choices: &'a HashMap<Value, Value>,
    param: Value,
    op: BinaryOp,
    lane: Option<Lane>,
}

impl Search<'_, '_> {
    /// Returns the terms that have been folded into the parameter to give `value`, or `None` if it
    /// is made in some other way, or takes more than `depth` steps to trace back.
    fn terms(&mut self, value: Value, depth: u8) -> Option<Vec<Value>> {
        if value == self.param {
            return Some(Vec::new());
        }
        if !self.induction.is_inside(value) {
            return None;
        }
        let ty = self.induction.func().ty(value);
        let depth = depth.checked_sub(1)?;
        let (mut terms, term) = match self.induction.func()[value] {
            Inst::Param => return self.terms(*self.choices.get(&value)?, depth),
            Inst::Binary(op, a, b) if op == self.op => self.either(a, b, depth)?,
            Inst::Vector(op, lane, [a, b, _])
                if Some(op) == vector_op(self.op) && Some(lane) == self.lane =>
            {
                self.either(a, b, depth)?
            }
            _ if ty.is_vector() => return None,
            Inst::Binary(BinaryOp::Sub, a, b) if self.op == BinaryOp::Add => (
                self.terms(a, depth)?,
                self.induction.add_virtual(Inst::Unary(UnaryOp::Neg, b), ty),
            ),
            // A conditional update folds in a select, whose other side is the identity.
            Inst::Select(condition, a, b) => {
                let select = Inst::Select(
                    condition,
                    self.folded_terms(a, depth)?,
                    self.folded_terms(b, depth)?,
                );
                (Vec::new(), self.induction.add_virtual(select, ty))
            }
            _ => return None,
        };
        terms.push(term);
        Some(terms)
    }

    /// Returns the [`Self::terms`] of whichever operand has any, and the other operand.
    fn either(&mut self, a: Value, b: Value, depth: u8) -> Option<(Vec<Value>, Value)> {
        match self.terms(a, depth) {
            Some(terms) => Some((terms, b)),
            None => Some((self.terms(b, depth)?, a)),
        }
    }

    /// Folds the [`Self::terms`] of `value` into one value, which is the identity if it has none.
    fn folded_terms(&mut self, value: Value, depth: u8) -> Option<Value> {
        let terms = self.terms(value, depth)?.into_iter();
        let ty = self.induction.func().ty(value);
        let folded =
            terms.reduce(|a, b| self.induction.add_virtual(Inst::Binary(self.op, a, b), ty));
        let signed_range = Range::whole(ty.width(), true);
        let identity = identity(self.op, signed_range) as u64;
        Some(folded.unwrap_or_else(|| self.induction.prelude.func.bits(identity, ty)))
    }
}

impl Reduction {
    /// Returns the operation and its lane, if this is a reduction of vectors.
    pub fn on_vectors(&self) -> Option<(VectorOp, Lane)> {
        Some((vector_op(self.op)?, self.lane?))
    }

    /// Returns the reduction that `param`, the header's parameter number `index`, carries, if it is
    /// one. `choices` gives the select that each parameter of a join in the loop amounts to.
    pub fn of(
        induction: &mut Induction,
        choices: &HashMap<Value, Value>,
        param: Value,
        index: usize,
    ) -> Option<Reduction> {
        use BinaryOp::*;
        const LONGEST_CHAIN: u8 = 8;
        let simple_loop = induction.simple_loop;
        let [first, result] =
            [simple_loop.entry, simple_loop.latch].map(|it| induction.func().arg(it.edge(), index));
        let lane = match induction.func()[result] {
            _ if !induction.func().ty(param).is_vector() => None,
            Inst::Vector(_, lane, _) if !lane.is_float() => Some(lane),
            _ => return None,
        };
        for op in [Add, Max, Min, Or, Xor, And, UMax, UMin] {
            let mut search = Search {
                induction,
                choices,
                param,
                op,
                lane,
            };
            if let Some(terms) = search.terms(result, LONGEST_CHAIN)
                && !terms.is_empty()
            {
                return Some(Reduction {
                    param,
                    result,
                    first,
                    op,
                    lane,
                    terms,
                });
            }
        }
        None
    }
}
