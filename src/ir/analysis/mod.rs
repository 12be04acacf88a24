//! Facts about a function that passes share.

mod callees;
mod cfg;
mod dominators;
mod escape;
mod frequency;
mod loops;
mod verify;

use std::sync::{Arc, OnceLock};

pub(crate) use callees::{CalleeKind, Callees};
pub(crate) use cfg::{Cfg, Pred};
pub(crate) use dominators::Dominators;
pub(crate) use escape::{Exposure, contained_slots, follow_addresses};
pub(crate) use frequency::{Frequencies, LOOP_TRIPS};
pub(crate) use loops::{Loop, Loops};
pub(crate) use verify::verify;

use crate::ir::{Block, Function};

/// The analyses of one function's graph, each made when first asked for.
#[derive(Clone, Default)]
pub(super) struct Analyses {
    cfg: OnceLock<Arc<Cfg>>,
    dominators: OnceLock<Arc<Dominators>>,
    loops: OnceLock<Arc<Loops>>,
}

impl Analyses {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.cfg.get().is_none()
    }

    pub fn has_reached(&self, block: Block) -> bool {
        self.cfg.get().is_some_and(|cfg| cfg.is_reachable(block))
    }
}

impl Function {
    pub fn cfg(&self) -> Arc<Cfg> {
        self.analyses
            .cfg
            .get_or_init(|| Cfg::new(self).into())
            .clone()
    }

    pub fn dominators(&self) -> Arc<Dominators> {
        let new = || Dominators::new(&self.cfg(), self.block_count()).into();
        self.analyses.dominators.get_or_init(new).clone()
    }

    pub fn loops(&self) -> Arc<Loops> {
        let new = || Loops::new(self).into();
        self.analyses.loops.get_or_init(new).clone()
    }
}
