//! Recognises basic induction variables, or *counters*. Every loop pass asks here.

use crate::ir::analysis::Pred;
use crate::ir::{BinaryOp, Function, Inst, Value};

/// An integer parameter of a loop's header, to which every back edge passes the parameter itself
/// plus some terms.
pub(in crate::opt) struct Counter {
    /// Its index among the header's parameters.
    pub index: usize,
    /// Its value in the first iteration.
    pub first: Value,
    /// The sum of the constant terms.
    pub(super) constant_step: i64,
    /// The other terms, each with the `Add` or `Sub` that applies it. They are not known to be
    /// invariant.
    pub(super) other_steps: Vec<(BinaryOp, Value)>,
}

impl Counter {
    /// Returns the counter that `param` is, if it is one in the loop that has this entry edge and
    /// these back edges.
    pub fn of(func: &Function, param: Value, entry: Pred, latches: &[Pred]) -> Option<Counter> {
        const MOST_TERMS: u8 = 4;
        let params = func.params(func.edge(entry.edge()).target);
        let index = params.iter().position(|&it| it == param)?;
        let arg = |pred: &Pred| func.arg(pred.edge(), index);
        let next = arg(latches.first()?);
        if !func.ty(param).is_int() || latches.iter().any(|it| arg(it) != next) {
            return None;
        }
        let mut counter = Counter {
            index,
            first: arg(&entry),
            constant_step: 0,
            other_steps: Vec::new(),
        };
        counter
            .add_terms(func, param, next, MOST_TERMS)
            .then_some(counter)
    }

    /// Returns what each iteration adds, if that is a constant.
    pub fn step(&self) -> Option<i64> {
        self.other_steps.is_empty().then_some(self.constant_step)
    }

    /// If `value` is `param` plus at most `depth` terms, records them and returns true.
    fn add_terms(&mut self, func: &Function, param: Value, value: Value, depth: u8) -> bool {
        let (op, term) = match func[value] {
            _ if value == param || depth == 0 => return value == param,
            Inst::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b)
                if self.add_terms(func, param, a, depth - 1) =>
            {
                (op, b)
            }
            Inst::Binary(op @ BinaryOp::Add, a, b) if self.add_terms(func, param, b, depth - 1) => {
                (op, a)
            }
            _ => return false,
        };
        match (op, func.as_signed(term)) {
            (BinaryOp::Add, Some(it)) => self.constant_step = self.constant_step.wrapping_add(it),
            (_, Some(it)) => self.constant_step = self.constant_step.wrapping_sub(it),
            (_, None) => self.other_steps.push((op, term)),
        }
        true
    }
}
