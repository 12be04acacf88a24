//! Loop rotation: a loop that tests at its top gets a copy of the test in front of it, which leaves
//! the original at its bottom.
//!
//! ```text
//! while (test) body      =>      if (test) do body while (test)
//! ```
//!
//! Each iteration then takes one branch, and the body is sure to run once the loop is entered. The
//! pass leaves the copied test for `simplify`, which can often decide it.

use super::duplicate::Copies;
use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::ir::{Block, Edge, Exit, Function, Inst};

/// The most instructions that a header may have, to be copied.
const LARGEST_TEST: usize = 8;

pub(crate) fn rotate(func: &mut Function, _: &Context) -> Outcome {
    let Some(outcome) = add_preheaders(func) else {
        return Outcome::UNCHANGED;
    };
    let cfg = &*func.cfg();
    let loops = &*func.loops();
    let mut chosen = Vec::new();
    for (this, info) in loops.all.entries() {
        let header = info.header;
        let is_exit_test = |block: Block| {
            let leaves = |edge: &Edge| !loops.contains(this, edge.target);
            matches!(func[block].exit, Exit::Branch(_)) && func.edges(block).iter().any(leaves)
        };
        let latches = &cfg.preds(header)[1..];
        let is_rotated = latches.iter().all(|latch| is_exit_test(latch.block))
            || latches.iter().any(|latch| latch.block == header);
        let body = func.body(header);
        let is_cheap = body.len() <= LARGEST_TEST
            && !body.iter().any(|&it| matches!(func[it], Inst::Call(..)));
        if is_exit_test(header) && !is_rotated && is_cheap {
            chosen.push(this);
        }
    }
    let mut copies = Copies::new();
    let guards: Vec<_> = chosen
        .iter()
        .map(|&it| copies.path(func, &[loops.all[it].header]).0)
        .collect();
    for (&this, &guard) in chosen.iter().zip(&guards) {
        // The edge from the copy into the loop gets a block, which is the new preheader.
        let mut edges = func[guard].edges.positions();
        if let Some(inward) = edges.find(|&it| loops.contains(this, func.edge(it).target)) {
            func.split_edge(inward);
        }
        func.redirect(entry_of(cfg, loops.all[this].header).edge(), guard);
    }
    copies.reconcile(func);
    outcome | Outcome::OPENED.only_if(!chosen.is_empty())
}
