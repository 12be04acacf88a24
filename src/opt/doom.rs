//! Makes the way to a call that never returns cold, and drops what would follow the call.

use super::{Context, Outcome};
use crate::ir::{Block, Exit, Function, Inst, Symbol, Value};

/// Whether a function comes back.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    #[default]
    Returns,
    /// Its name says that it does not, but it may be anything.
    Suspected,
    Doomed,
}

/// The functions of the C library that never return.
pub(super) fn is_fatal_name(name: &[u8]) -> bool {
    const NAMES: &str = "abort exit _exit _Exit quick_exit longjmp _longjmp siglongjmp \
        __longjmp_chk __assert_fail __assert_rtn __stack_chk_fail pthread_exit thrd_exit";
    NAMES.split(' ').any(|it| it.as_bytes() == name)
}

pub(crate) fn doom(func: &mut Function, context: &Context) -> Outcome {
    let fatal = &context.facts.fatal;
    let is_named = |it: &(Symbol, Fate)| func.has_constant(Inst::Global(it.0, 0));
    let changed = fatal.iter().any(is_named) && mark(func, |it| context.fate_of_import(it));
    Outcome::rewritten(changed)
}

fn fate_of_call(func: &Function, value: Value, fate: &impl Fn(Symbol) -> Fate) -> Fate {
    match func[value] {
        Inst::Call(_, operands) if let Inst::Global(callee, 0) = func[func[operands][0]] => {
            fate(callee)
        }
        _ => Fate::Returns,
    }
}

/// Tells whether anything has changed.
pub(super) fn mark(func: &mut Function, fate: impl Fn(Symbol) -> Fate) -> bool {
    let mut changed = false;
    for block in func.blocks() {
        let fates = (func.body(block).iter()).map(|&it| fate_of_call(func, it, &fate));
        let Some((at, worst)) = fates.enumerate().rev().max_by_key(|it| it.1) else {
            continue;
        };
        if worst == Fate::Doomed && func[block].exit != Exit::Trap {
            let rest = func.split_block(block, at + 1);
            func.set_exit_loc(block, func[rest].loc);
        } else if worst == Fate::Suspected && !func[block].is_cold {
            func.mark_cold(block);
        } else {
            continue;
        }
        changed = true;
    }
    changed
}

/// Of a function that has been [marked](mark).
pub(super) fn fate_of(func: &Function) -> Fate {
    let returns = |block: Block| matches!(func[block].exit, Exit::Return(_) | Exit::TailCall(..));
    let cfg = &*func.cfg();
    let mut is_warm = vec![false; cfg.order.len()];
    let mut fate = Fate::Doomed;
    for (rank, &block) in cfg.order.iter().enumerate() {
        let mut preds = cfg
            .preds(block)
            .iter()
            .map(|it| cfg.rank(it.block) as usize);
        is_warm[rank] = !func[block].is_cold && (rank == 0 || preds.any(|it| is_warm[it]));
        if is_warm[rank] && returns(block) {
            return Fate::Returns;
        } else if returns(block) {
            fate = Fate::Suspected;
        }
    }
    fate
}
