//! Tail recursion elimination: turns a function's calls of itself into jumps, where it returns just
//! what they return.
//!
//! The entry block is split, and its second half becomes the header of a loop that takes the
//! function's parameters. The pass needs SSA form, and gives up if the function has anything in its
//! frame.

use super::{Context, Outcome};
use crate::base::List;
use crate::ir::{Block, Exit, Function, Inst, Value};

pub(crate) fn loop_recursion(func: &mut Function, context: &Context) -> Outcome {
    if context.keeps_frames || func.feedback.is_continuation || !context.callees.is_own(func.symbol)
    {
        return Outcome::UNCHANGED;
    }
    let cfg = &*func.cfg();
    let with_call = |&block: &Block| Some((block, final_call(func, block)?));
    let mut calls: Vec<_> = cfg.order.iter().filter_map(with_call).collect();
    if !calls.is_empty() {
        // A call that might `longjmp` back into this frame has to remain a call.
        let keeps_frame = context.callees.frame_keepers(func, cfg);
        calls.retain(|&(block, _)| {
            let must_stay = keeps_frame[block] || context.facts.keeps_calls;
            !must_stay || matches!(func[block].exit, Exit::TailCall(..))
        });
    }
    // Each call would have memory of its own in the frame, while its caller's stays alive.
    let uses_stack = |&it: &Value| {
        matches!(
            func[it],
            Inst::Alloc(_) | Inst::VaStart(_) | Inst::StackSave
        )
    };
    let needs_frame = |&block: &Block| {
        let mut needs = func.body(block).iter().any(uses_stack);
        func.for_each_use(block, |operand| {
            // A root's slot has no address that a callee could know.
            needs |= matches!(func[operand], Inst::Slot(it, _) if func.slots[it].root.is_none())
        });
        needs
    };
    if calls.is_empty()
        || context.plans[func.signature].stack_align > 0
        || cfg.order.iter().any(needs_frame)
    {
        return Outcome::UNCHANGED;
    }

    // Memory that was invariant during one call need not be so over all iterations.
    for &block in &cfg.order {
        for at in 0..func.body(block).len() {
            let value = func.body(block)[at];
            func[value].forget_invariance();
        }
    }

    let entry = func.entry();
    let header = func.split_block(entry, 0);
    let params = func.params(entry).to_vec();
    func.set_params(header, &params);
    func.set_params(entry, &[]);
    for ty in func.param_types(header) {
        func.add_param(entry, ty);
    }
    for (block, args) in calls {
        let block = if block == entry { header } else { block };
        if let Exit::Return(_) = func[block].exit {
            let call = func.body(block).last().copied();
            func.retain_body(block, |_, it| Some(it) != call);
        }
        func.set_jump(block, header, args);
    }
    let edge = func.forwarding_edge(entry, header);
    func.set_exit(entry, Exit::Jump, &[edge]);
    func.set_exit_loc(entry, None);
    Outcome::REWRITTEN
}

/// If the last thing that `block` does is to call `func` itself, returns the call's arguments.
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
