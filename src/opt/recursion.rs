//! Turns a function's calls to itself into jumps, where it returns just what they do.

use super::{Context, Outcome};
use crate::base::List;
use crate::ir::{Block, Exit, Function, Inst, Value};

pub(crate) fn loop_recursion(func: &mut Function, context: &Context) -> Outcome {
    if context.keeps_frames || !context.callees.is_own(func.symbol) {
        return Outcome::UNCHANGED;
    }
    let cfg = &*func.cfg();
    let mut calls: Vec<_> = cfg
        .order
        .iter()
        .filter_map(|&block| Some((block, final_call(func, block)?)))
        .collect();
    if !calls.is_empty() {
        let keeps_frame = context.callees.frame_keepers(func, cfg);
        calls.retain(|&(block, _)| {
            !keeps_frame[block] || matches!(func[block].exit, Exit::TailCall(..))
        });
    }
    // A call gets a frame of its own, and the one before it stays alive.
    let needs_frame = |&block: &Block| {
        let mut needs = func.body(block).iter().any(|&it| {
            matches!(
                func[it],
                Inst::Alloc(_) | Inst::VaStart(_) | Inst::StackSave
            )
        });
        func.for_each_use(block, |operand| {
            needs |= matches!(func[operand], Inst::Slot(..))
        });
        needs
    };
    if calls.is_empty()
        || context.plans[func.signature].stack_align > 0
        || cfg.order.iter().any(needs_frame)
    {
        return Outcome::UNCHANGED;
    }

    // What held for one call need not hold for all the rounds.
    for &block in &cfg.order {
        for at in 0..func.body(block).len() {
            let value = func.body(block)[at];
            func[value].forget_invariance();
        }
    }

    let (entry, types) = (func.entry(), func.param_types(func.entry()));
    let header = func.split_block(entry, 0);
    let params = func.params(entry).to_vec();
    func.set_params(header, &params);
    func.set_params(entry, &[]);
    types
        .into_iter()
        .for_each(|ty| _ = func.add_param(entry, ty));
    for (block, args) in calls {
        let block = if block == entry { header } else { block };
        let call = func
            .body(block)
            .last()
            .copied()
            .filter(|_| matches!(func[block].exit, Exit::Return(_)));
        func.retain_body(block, |_, it| Some(it) != call);
        func.set_jump(block, header, args);
    }
    let edge = func.forwarding_edge(entry, header);
    func.set_exit(entry, Exit::Jump, &[edge]);
    func.set_exit_loc(entry, None);
    Outcome::rewritten(true)
}

/// The arguments of a call to `func` itself that is the last thing the block does.
fn final_call(func: &Function, block: Block) -> Option<List> {
    let (signature, operands) = match func[block].exit {
        Exit::TailCall(signature, operands) => (signature, operands),
        Exit::Return(values) => {
            let &call = func.body(block).last()?;
            let is_result = |&value: &Value| value == call || func[value] == Inst::Undefined;
            match func[call] {
                Inst::Call(signature, operands)
                    if values.len() <= 1 && func[values].iter().all(is_result) =>
                {
                    (signature, operands)
                }
                _ => return None,
            }
        }
        _ => return None,
    };
    (signature == func.signature && func[func[operands][0]] == Inst::Global(func.symbol, 0))
        .then_some(operands.split_at(1).1)
}
