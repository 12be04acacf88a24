//! Cleans up control flow: skips blocks that only jump or return, and joins a block to the only
//! one that leads to it.

use super::Context;
use crate::analysis::{Cfg, Flow};
use crate::base::IdVec;
use crate::ir::{Block, BlockData, Edge, Exit, Function, Inst, Value};

pub(crate) fn tidy(func: &mut Function, flow: &mut Flow, _: &Context) -> bool {
    let mut scratch = Vec::with_capacity(120);
    if skip_empty(func, flow.cfg(func), &mut scratch) {
        flow.invalidate();
    }
    let (joined, left_copies) = join_chains(func, flow.cfg(func), &mut scratch);
    if joined {
        flow.invalidate();
    }
    // Sweeping has to wait until there are no variables.
    left_copies && func.is_swept
}

/// Successors go first, so one step takes an edge past any number of empty blocks.
fn skip_empty(func: &mut Function, cfg: &Cfg, scratch: &mut Vec<Value>) -> bool {
    let mut changed = false;
    let mut is_skippable = IdVec::filled(func.blocks.len(), false);
    for &block in cfg.order.iter().rev() {
        let target = (func[block].exit == Exit::Jump).then(|| func.edges(block)[0].target);
        for at in func[block].edges.positions() {
            let edge = func.edges[at];
            if is_skippable[edge.target] {
                let onward = func.edges(edge.target)[0];
                scratch.clear();
                scratch.extend(func[onward.args].iter().map(|&arg| func.through(edge, arg)));
                func.edges[at] = Edge {
                    target: onward.target,
                    args: func.lists.replace(edge.args, scratch),
                };
                changed = true;
            }
        }
        changed |= shorten_exit(func, block, scratch);

        // Its parameters must have no other users, as is sure if it does not dominate its target.
        let is_shared = |target: Block| {
            cfg.preds(target)
                .get(1)
                .is_some_and(|it| cfg.rank(it.block) < cfg.rank(target))
        };
        let data = &func[block];
        is_skippable[block] = data.exit == Exit::Jump
            && data.body.is_empty()
            && !cfg.closes_cycle(block)
            && (data.params.is_empty() || data.params.len() <= 32 && target.is_some_and(is_shared));
    }
    changed
}

/// A branch whose edges are the same is a jump, and a jump to a bare return is a return.
fn shorten_exit(func: &mut Function, block: Block, scratch: &mut Vec<Value>) -> bool {
    match *func.edges(block) {
        [then, otherwise] if func.is_same_edge(then, otherwise) => {
            func.set_exit(block, Exit::Jump, &[then])
        }
        [edge]
            if let (Exit::Return(values), true) =
                (func[edge.target].exit, func[edge.target].body.is_empty())
                && func.body(block).last().is_some_and(|&last| {
                    matches!(func[last], Inst::Call(..) | Inst::Result(..))
                }) =>
        {
            // Only after a call, which can then become a jump. Elsewhere one epilogue is smaller.
            scratch.clear();
            scratch.extend(func[values].iter().map(|&value| func.through(edge, value)));
            let is_result = |value: &Value| func.body(block).last() == Some(value);
            if !scratch.last().is_none_or(is_result) {
                return false;
            }
            let values = func.lists.add(scratch);
            func.set_exit(block, Exit::Return(values), &[]);
        }
        _ => return false,
    }
    true
}

/// Tells whether it joined any blocks, and whether that turned parameters into copies.
fn join_chains(func: &mut Function, cfg: &Cfg, body: &mut Vec<Value>) -> (bool, bool) {
    let (mut joined, mut left_copies) = (false, false);
    for &block in &cfg.order {
        body.clear();
        let mut last = block;
        while let (Exit::Jump, &[edge]) = (func[last].exit, func.edges(last))
            && cfg.preds(edge.target).len() == 1
        {
            for (param, arg) in func[edge.target]
                .params
                .positions()
                .zip(edge.args.positions())
            {
                let param = func.lists[param];
                func[param] = Inst::Copy(func.resolve(func.lists[arg]));
                left_copies = true;
            }
            body.extend_from_slice(func.body(last));
            func[last] = BlockData {
                params: func[last].params,
                ..BlockData::EMPTY
            };
            last = edge.target;
        }
        if last != block {
            body.extend_from_slice(func.body(last));
            let end = std::mem::replace(&mut func[last], BlockData::EMPTY);
            func[block] = BlockData {
                params: func[block].params,
                body: func.lists.add(body),
                ..end
            };
            joined = true;
        }
    }
    (joined, left_copies)
}
