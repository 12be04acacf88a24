//! Cleans up control flow: skips blocks that only jump or return, and joins a block to the only
//! one that leads to it.

use super::{Context, Outcome};
use crate::base::IdVec;
use crate::ir::analysis::Cfg;
use crate::ir::{Block, Exit, Function, Inst, Value};

/// Each edge that skips a block gets a copy of that block's arguments, and many edges may skip one
/// with many. The budget has this many for each value, and this many to start with.
const ARGUMENTS: (usize, usize) = (4, 1 << 14);

pub(crate) fn tidy(func: &mut Function, _: &Context) -> Outcome {
    if !func.is_swept {
        decide_literals(func);
    }
    let (cfg, mut scratch) = (&*func.cfg(), Vec::with_capacity(120));
    skip_empty(func, cfg, &mut scratch);
    let left_copies = join_chains(func, &cfg.order, &mut scratch);
    // Sweeping has to wait until there are no variables.
    Outcome::rewritten(left_copies && func.is_swept)
}

/// `do { } while (0)` is no loop, and is best gone before it gives variables parameters.
fn decide_literals(func: &mut Function) {
    for block in func.blocks() {
        if let Some(edge) = func.edge_taken(block, |it| func.as_bits(it)) {
            func.decide(block, edge);
        }
    }
}

/// Successors go first, so one step takes an edge past any number of empty blocks.
fn skip_empty(func: &mut Function, cfg: &Cfg, scratch: &mut Vec<Value>) {
    let mut is_skippable = IdVec::filled(func.block_count(), false);
    let mut budget = ARGUMENTS.0 * func.values.len() + ARGUMENTS.1;
    for &block in cfg.order.iter().rev() {
        let target = (func[block].exit == Exit::Jump).then(|| func.edges(block)[0].target);
        for at in func[block].edges.positions() {
            let edge = func.edge(at);
            if is_skippable[edge.target]
                && let onward = func.edges(edge.target)[0]
                && let Some(rest) = budget.checked_sub(onward.args.len())
            {
                budget = rest;
                scratch.clear();
                scratch.extend(func[onward.args].iter().map(|&arg| func.through(edge, arg)));
                let skipping = func.edge_to(onward.target, scratch);
                func.set_edge(at, skipping);
            }
        }
        shorten_exit(func, block, scratch);

        // Its parameters must have no other users, as is sure if it does not dominate its target.
        let is_shared = |target: Block| {
            cfg.preds(target)
                .get(1)
                .is_some_and(|it| cfg.rank(it.block) < cfg.rank(target))
        };
        // The loop passes would only make a preheader again.
        let is_preheader = |target: Block| {
            func.is_swept
                && cfg.closes_cycle(target)
                && cfg.rank(target) > cfg.rank(block)
                && cfg
                    .preds(block)
                    .iter()
                    .any(|it| func[it.block].exit != Exit::Jump)
        };
        let data = &func[block];
        is_skippable[block] = data.exit == Exit::Jump
            && data.body.is_empty()
            && !data.is_cold
            && !cfg.closes_cycle(block)
            && !target.is_some_and(is_preheader)
            && (data.params.is_empty() || data.params.len() <= 32 && target.is_some_and(is_shared));
    }
}

/// A branch whose edges are the same is a jump, and a jump to a bare return is a return.
fn shorten_exit(func: &mut Function, block: Block, scratch: &mut Vec<Value>) {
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
                return;
            }
            let values = func.list(scratch);
            func.set_exit(block, Exit::Return(values), &[]);
        }
        _ => {}
    }
}

/// Tells whether that has turned parameters into copies. `order` dates from before blocks were
/// skipped, but still has a way to each block before the block itself.
fn join_chains(func: &mut Function, order: &[Block], body: &mut Vec<Value>) -> bool {
    let mut arrivals = IdVec::<Block, u32>::filled(func.block_count(), 0);
    arrivals[func.entry()] = 1;
    for &block in order {
        if arrivals[block] > 0 {
            func.edges(block)
                .iter()
                .for_each(|it| arrivals[it.target] += 1);
        }
    }
    let mut left_copies = false;
    for &block in order.iter().filter(|&&it| arrivals[it] > 0) {
        let mut is_joined = false;
        while let (Exit::Jump, &[edge]) = (func[block].exit, func.edges(block))
            && arrivals[edge.target] == 1
        {
            if !std::mem::replace(&mut is_joined, true) {
                body.clear();
                body.extend_from_slice(func.body(block));
            }
            for (param, arg) in func[edge.target]
                .params
                .positions()
                .zip(edge.args.positions())
            {
                let param = func.at(param);
                func[param] = Inst::Copy(func.resolve(func.at(arg)));
                left_copies = true;
            }
            body.extend_from_slice(func.body(edge.target));
            if func[edge.target].is_cold {
                func.mark_cold(block);
            }
            func.move_exit(edge.target, block);
            func.clear_block(edge.target);
        }
        if is_joined {
            func.set_body(block, body);
        }
    }
    left_copies
}
