//! CFG simplification: redirects edges past empty blocks, and merges a block into its only
//! predecessor.
//!
//! It runs both before SSA construction and after it. Merging turns parameters into copies.

use super::budget::Budget;
use super::{Context, Outcome};
use crate::base::{IdVec, reused};
use crate::ir::analysis::{Cfg, Pred};
use crate::ir::{Block, Exit, Function, Inst, Value};

/// Each edge that skips a block gets a copy of that block's arguments, which could take quadratic
/// space. This is the budget for those.
const ARGUMENTS: Budget = Budget {
    each: 4,
    least: 1 << 14,
};

pub(crate) fn tidy(func: &mut Function, _: &Context) -> Outcome {
    let has_decided = !func.is_swept && decide_literals(func);
    let cfg = &*func.cfg();
    let mut scratch = reused!(Vec<Value>);
    skip_empty(func, cfg, &mut scratch);
    let left_copies = join_chains(func, &cfg.order, &mut scratch);
    // A sweep has to wait until there are no variables, and `promote` then removes the copies.
    if left_copies && func.is_swept {
        return Outcome::REWRITTEN;
    }
    // Every change that this pass makes is to the graph, and so drops the analyses.
    Outcome::CHANGED.only_if(has_decided || !func.has_analyses())
}

/// Turns branches on literals into jumps, and returns whether there were any. `do { } while (0)` is
/// no loop, and is best gone before SSA construction gives it parameters.
fn decide_literals(func: &mut Function) -> bool {
    let mut changed = false;
    for block in func.blocks() {
        if let Some(edge) = func.edge_taken(block, |it| func.as_bits(it)) {
            func.decide(block, edge);
            changed = true;
        }
    }
    changed
}

/// Redirects each edge past the empty blocks that it leads to. Successors are visited first, so one
/// step takes an edge past any number of them.
fn skip_empty(func: &mut Function, cfg: &Cfg, scratch: &mut Vec<Value>) {
    let mut is_skippable = reused!(IdVec<Block, bool>, func.block_count(), false);
    let mut budget = ARGUMENTS.of(func);
    for &block in cfg.order.iter().rev() {
        let target = match func[block].exit {
            Exit::Jump => Some(func.edges(block)[0].target),
            _ => None,
        };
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

        // A block with parameters can be skipped only if no other block uses them. That is certain
        // if it does not dominate its target, which then has a second forward edge.
        let is_shared = |target: Block| {
            let second = cfg.preds(target).get(1);
            second.is_some_and(|it| cfg.rank(it.block) < cfg.rank(target))
        };
        // A preheader stays, since the loop passes would only make it again.
        let is_branch = |pred: &Pred| func[pred.block].exit != Exit::Jump;
        let is_preheader = |target: Block| {
            func.is_swept
                && cfg.closes_cycle(target)
                && cfg.rank(target) > cfg.rank(block)
                && cfg.preds(block).iter().any(is_branch)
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

/// Turns a branch whose edges are the same into a jump, and a jump to a bare return into a return.
fn shorten_exit(func: &mut Function, block: Block, scratch: &mut Vec<Value>) {
    match *func.edges(block) {
        [then, otherwise] if func.is_same_edge(then, otherwise) => {
            func.set_exit(block, Exit::Jump, &[then])
        }
        [edge]
            if let Exit::Return(values) = func[edge.target].exit
                && func.body(edge.target).is_empty()
                && let Some(&last) = func.body(block).last()
                && matches!(func[last], Inst::Call(..) | Inst::Result(..)) =>
        {
            // Copying the return into this block pays only after a call, which can then become a
            // tail call. Elsewhere one shared epilogue is smaller.
            scratch.clear();
            scratch.extend(func[values].iter().map(|&value| func.through(edge, value)));
            if scratch.last().is_some_and(|&it| it != last) {
                return;
            }
            let values = func.list(scratch);
            func.set_exit(block, Exit::Return(values), &[]);
        }
        _ => {}
    }
}

/// Merges each block that has one predecessor into that block, if it ends in a jump. Returns
/// whether that has turned parameters into copies. `order` dates from before blocks were skipped,
/// but each reachable block still comes after some predecessor.
fn join_chains(func: &mut Function, order: &[Block], body: &mut Vec<Value>) -> bool {
    let mut arrivals = reused!(IdVec<Block, u32>, func.block_count(), 0);
    arrivals[func.entry()] = 1;
    for &block in order {
        if arrivals[block] > 0 {
            for edge in func.edges(block) {
                arrivals[edge.target] += 1;
            }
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
            let params = func[edge.target].params.positions();
            for (param, arg) in params.zip(edge.args.positions()) {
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
