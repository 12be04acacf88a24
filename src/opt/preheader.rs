//! Gives each loop a preheader: a block outside it whose only edge is the loop's only entry.

use super::Outcome;
use crate::ir::analysis::{Cfg, Pred};
use crate::ir::{Block, Exit, Function};

/// Adds the preheaders that are missing. Afterwards each header's first predecessor is its
/// preheader. Returns `None` if the function has no loops.
pub(super) fn add_preheaders(func: &mut Function) -> Option<Outcome> {
    let cfg = &*func.cfg();
    if !cfg.has_cycles {
        return None;
    }
    let loops = &*func.loops();
    let block_count = func.block_count();
    for (this, info) in loops.all.entries() {
        // Inside an irreducible cycle, an edge into the loop can come after its latches.
        let preds = cfg.preds(info.header).iter();
        let entries = preds.filter(|pred| !loops.contains(this, pred.block));
        let mut rest = entries.clone();
        match (rest.next(), rest.next()) {
            (Some(only), None) if func[only.block].exit == Exit::Jump => {}
            (Some(only), None) => func.split_edge(only.edge()),
            _ => {
                let preheader = func.add_block(&func.param_types(info.header));
                let edge = func.forwarding_edge(preheader, info.header);
                func.set_exit(preheader, Exit::Jump, &[edge]);
                entries.for_each(|pred| func.redirect(pred.edge(), preheader));
            }
        }
    }
    let outcome = Outcome::CHANGED.only_if(func.block_count() > block_count);
    (!loops.all.is_empty()).then_some(outcome)
}

/// Returns the edge from a loop's preheader to its header.
pub(super) fn entry_of(cfg: &Cfg, header: Block) -> Pred {
    cfg.preds(header)[0]
}
