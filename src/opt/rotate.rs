//! Loop rotation: a loop that tests at its top gets a copy of the test in front of it, which
//! leaves the original at its bottom.
//!
//! ```text
//! while (test) body      =>      if (test) do body while (test)
//! ```

use super::duplicate::{Request, duplicate};
use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::ir::{Block, Exit, Function, Inst};

const LARGEST_TEST: usize = 8;

pub(crate) fn rotate(func: &mut Function, _: &Context) -> Outcome {
    if !add_preheaders(func) {
        return Outcome::UNCHANGED;
    }
    let (cfg, loops) = (&*func.cfg(), &*func.loops());
    let mut requests = Vec::new();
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
            requests.push(Request {
                edge: entry_of(cfg, info.header).edge(),
                taken: None,
            });
        }
    }
    Outcome::opened(duplicate(func, &requests))
}
