//! Loop rotation: a loop that tests at its top gets a copy of the test in front of it, which
//! leaves the original at its bottom.
//!
//! ```text
//! while (test) body      =>      if (test) do body while (test)
//! ```

use super::duplicate::Copies;
use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::ir::{Block, Exit, Function, Inst};

const LARGEST_TEST: usize = 8;

pub(crate) fn rotate(func: &mut Function, _: &Context) -> Outcome {
    if !add_preheaders(func) {
        return Outcome::UNCHANGED;
    }
    let (cfg, loops) = (&*func.cfg(), &*func.loops());
    let mut chosen = Vec::new();
    for (this, info) in loops.all.entries() {
        let leaves = |block: Block| {
            matches!(func[block].exit, Exit::Branch(_))
                && func
                    .edges(block)
                    .iter()
                    .any(|edge| !loops.contains(this, edge.target))
        };
        let body = func.body(info.header);
        if leaves(info.header)
            && !cfg.preds(info.header)[1..]
                .iter()
                .all(|latch| leaves(latch.block))
            && func
                .edges(info.header)
                .iter()
                .all(|edge| edge.target != info.header)
            && body.len() <= LARGEST_TEST
            && !body
                .iter()
                .any(|&value| matches!(func[value], Inst::Call(..)))
        {
            chosen.push(this);
        }
    }
    let mut copies = Copies::new();
    let guards: Vec<_> = chosen
        .iter()
        .map(|&it| copies.path(func, &[loops.all[it].header]).0)
        .collect();
    for (&this, &guard) in chosen.iter().zip(&guards) {
        let mut edges = func[guard].edges.positions();
        if let Some(inward) = edges.find(|&it| loops.contains(this, func.edge(it).target)) {
            func.split_edge(inward);
        }
        func.redirect(entry_of(cfg, loops.all[this].header).edge(), guard);
    }
    copies.reconcile(func);
    Outcome::opened(!chosen.is_empty())
}
