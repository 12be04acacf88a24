//! Handles calls of `noreturn` functions, such as `abort`.
//!
//! The code after a call that is sure not to return becomes a trap, so the path to it is cold. If
//! the callee is only likely not to return, its block is just marked cold. The pass looks at
//! imports. The inliner's plan uses [`mark`] and [`returns`] to spread the same knowledge up the
//! call graph. Both leave unreachable blocks for a [`sweep`](crate::ir::sweep()).

use super::library::Returns;
use super::{Context, Outcome};
use crate::base::reused;
use crate::ir::analysis::Pred;
use crate::ir::{Exit, Function, Inst, Symbol, Value};

pub(crate) fn mark_noreturn(func: &mut Function, context: &Context) -> Outcome {
    let is_named = |it: &(Symbol, Returns)| func.has_constant(Inst::Global(it.0, 0));
    let names_any = context.facts.noreturn.iter().any(is_named);
    Outcome::REWRITTEN.only_if(names_any && mark(func, |it| context.import_returns(it)))
}

/// Marks the calls of the functions that `callee_returns` says may not return. Returns whether
/// anything has changed.
pub(super) fn mark(func: &mut Function, callee_returns: impl Fn(Symbol) -> Returns) -> bool {
    let mut changed = false;
    for block in func.blocks() {
        let returns = |&value: &Value| match func[value] {
            Inst::Call(_, operands) if let Inst::Global(callee, 0) = func[func[operands][0]] => {
                callee_returns(callee)
            }
            _ => Returns::Normally,
        };
        // Of equal maxima, `max_by_key` takes the last, which after reversing is the earliest call.
        let calls = func.body(block).iter().map(returns).enumerate().rev();
        match calls.max_by_key(|it| it.1) {
            Some((at, Returns::Never)) if func[block].exit != Exit::Trap => {
                let rest = func.split_block(block, at + 1);
                func.set_exit_loc(block, func[rest].loc);
            }
            Some((_, Returns::Unlikely)) if !func[block].is_cold => func.mark_cold(block),
            _ => continue,
        }
        changed = true;
    }
    changed
}

/// Tells whether a function returns, once its own calls have been [marked](mark). It is unlikely to
/// if every path to a return passes a cold block.
pub(super) fn returns(func: &Function) -> Returns {
    let cfg = &*func.cfg();
    let mut is_warm = reused!(Vec<bool>, cfg.order.len(), false);
    let mut returns = Returns::Never;
    for (rank, &block) in cfg.order.iter().enumerate() {
        let is_from_warm = |pred: &Pred| is_warm[cfg.rank(pred.block) as usize];
        is_warm[rank] =
            !func[block].is_cold && (rank == 0 || cfg.preds(block).iter().any(is_from_warm));
        if matches!(func[block].exit, Exit::Return(_) | Exit::TailCall(..)) {
            if is_warm[rank] {
                return Returns::Normally;
            }
            returns = Returns::Unlikely;
        }
    }
    returns
}
