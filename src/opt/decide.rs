//! Drops the dead side of each branch on a constant, for code that is not optimised. Front ends
//! rely on it: `if (0) missing();` has to link.

use super::{Context, Outcome};
use crate::base::IdVec;
use crate::ir::fold::{self, Outcomes, Rounding};
use crate::ir::{Exit, Function, Inst, Value};

pub(crate) fn decide_branches(func: &mut Function, _: &Context) -> Outcome {
    let cfg = &*func.cfg();
    if cfg.order.len() == 1 {
        return Outcome::UNCHANGED;
    }
    let mut known = IdVec::<Value, Option<u64>>::filled(func.values.len(), None);
    let mut is_taken = vec![false; func.edge_limit()];
    let mut decided = Vec::new();
    for &block in &cfg.order {
        let is_cyclic = cfg.closes_cycle(block);
        let preds = cfg.preds(block).iter().map(|pred| pred.edge());
        let live = preds.filter(|&edge| is_cyclic || is_taken[edge]);
        if block != func.entry() && live.clone().next().is_none() {
            continue;
        }
        for (index, &param) in func.params(block).iter().enumerate() {
            let args = live.clone().map(|edge| func.arg(edge, index));
            let mut passed = args.map(|arg| bits(func, &known, arg));
            known[param] =
                (passed.next().flatten()).filter(|&it| passed.all(|rest| rest == Some(it)));
        }
        for &value in func.body(block) {
            known[value] = evaluate(func, &known, value);
        }
        let edges = func[block].edges.positions();
        if let Exit::Branch(condition) = func[block].exit
            && let Some(bits) = bits(func, &known, condition)
        {
            let edge = edges.start + usize::from(bits == 0);
            is_taken[edge] = true;
            decided.push((block, edge));
        } else {
            is_taken[edges].fill(true);
        }
    }
    for &(block, edge) in &decided {
        func.decide(block, edge);
    }
    Outcome::rewritten(!decided.is_empty())
}

#[inline]
fn bits(func: &Function, known: &IdVec<Value, Option<u64>>, value: Value) -> Option<u64> {
    func.as_bits(value).or(known[value])
}

#[inline]
fn evaluate(func: &Function, known: &IdVec<Value, Option<u64>>, value: Value) -> Option<u64> {
    let (ty, of) = (func.ty(value), |it| bits(func, known, it));
    let result = match func[value] {
        Inst::Unary(op, a) => fold::unary(op, ty, func.ty(a), of(a)?, Rounding::Unknown)?,
        Inst::Binary(op, a, b) => fold::binary(op, ty, of(a)?, of(b)?, Rounding::Unknown)?,
        Inst::Compare(cond, a, b) => {
            (Outcomes::between(func.ty(a), of(a)?, of(b)?)?.decide(cond)?).into()
        }
        _ => return None,
    };
    Some(result & ty.width().mask())
}
