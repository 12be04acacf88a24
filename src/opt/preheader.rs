//! Gives each loop a block of its own to be entered from.

use crate::analysis::{Cfg, Flow, Pred};
use crate::ir::{Block, Edge, Exit, Function};

/// Afterwards the first predecessor of a header is the only one outside its loop, and just jumps.
pub(super) fn add_preheaders(func: &mut Function, flow: &mut Flow) {
    let (cfg, loops) = (flow.cfg(func), flow.loops(func));
    let block_count = func.blocks.len();
    for (this, info) in loops.all.entries() {
        // Inside a cycle with several entries, an edge into the loop can come after its latches.
        let preds = cfg.preds(info.header).iter();
        let entries = preds.filter(|pred| !loops.contains(this, pred.block));
        let mut rest = entries.clone();
        let (preheader, args) = match (rest.next(), rest.next()) {
            (Some(only), None) if func[only.block].exit == Exit::Jump => continue,
            (Some(only), None) => (
                func.add_block(&[]),
                std::mem::take(&mut func.edges[only.edge()].args),
            ),
            _ => {
                let preheader = func.add_block(&func.param_types(info.header));
                (preheader, func.lists.duplicate(func[preheader].params))
            }
        };
        func.set_exit(
            preheader,
            Exit::Jump,
            &[Edge {
                target: info.header,
                args,
            }],
        );
        entries.for_each(|pred| func.edges[pred.edge()].target = preheader);
    }
    if func.blocks.len() > block_count {
        flow.invalidate();
    }
}

/// The edge from the preheader.
pub(super) fn entry_of(cfg: &Cfg, header: Block) -> Pred {
    cfg.preds(header)[0]
}
