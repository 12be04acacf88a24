//! Gives each loop a block of its own to be entered from.

use crate::ir::analysis::{Cfg, Pred};
use crate::ir::{Block, Exit, Function};

/// Afterwards the first predecessor of a header is the only one outside its loop, and just jumps.
/// Tells whether there are any loops.
pub(super) fn add_preheaders(func: &mut Function) -> bool {
    if !func.cfg().has_cycles {
        return false;
    }
    let (cfg, loops) = (&*func.cfg(), &*func.loops());
    for (this, info) in loops.all.entries() {
        // Inside a cycle with several entries, an edge into the loop can come after its latches.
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
    !loops.all.is_empty()
}

/// The edge from the preheader.
pub(super) fn entry_of(cfg: &Cfg, header: Block) -> Pred {
    cfg.preds(header)[0]
}
