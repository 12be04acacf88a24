//! The analyses that passes share. A function caches those of its graph until the graph changes.

mod callees;
mod cfg;
mod dominators;
mod escape;
mod frequency;
mod loops;
mod roots;
mod verify;

use std::sync::{Arc, OnceLock};

pub(crate) use callees::{CalleeKind, Callees};
pub(crate) use cfg::{Cfg, Pred};
pub(crate) use dominators::Dominators;
pub(crate) use escape::{Exposure, contained_slots, follow_addresses};
pub(crate) use frequency::Frequencies;
pub(crate) use loops::{Loop, Loops};
pub(crate) use roots::{LiveRoots, RootSet};
pub(crate) use verify::{Snapshot, verify};

use crate::ir::{Block, Function};

/// The cached analyses of one function's graph. Each is computed when it is first asked for.
#[derive(Clone, Default)]
pub(super) struct Analyses {
    cfg: OnceLock<Arc<Cfg>>,
    dominators: OnceLock<Arc<Dominators>>,
    loops: OnceLock<Arc<Loops>>,
    frequencies: OnceLock<Arc<Frequencies>>,
}

impl Analyses {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.cfg.get().is_none()
    }

    pub fn forget_frequencies(&mut self) {
        self.frequencies.take();
    }

    /// Whether a cached analysis counts `block` as reachable.
    pub fn has_reached(&self, block: Block) -> bool {
        self.cfg.get().is_some_and(|cfg| cfg.is_reachable(block))
    }
}

/// Each analysis comes as a shared handle, so that a pass can go on reading it while it edits the
/// function.
impl Function {
    /// Whether the graph is as it was when an analysis of it was last asked for.
    pub fn has_analyses(&self) -> bool {
        !self.analyses.is_empty()
    }

    pub fn cfg(&self) -> Arc<Cfg> {
        let new = || Cfg::new(self).into();
        self.analyses.cfg.get_or_init(new).clone()
    }

    pub fn dominators(&self) -> Arc<Dominators> {
        let new = || Dominators::new(&self.cfg(), self.block_count()).into();
        self.analyses.dominators.get_or_init(new).clone()
    }

    pub fn loops(&self) -> Arc<Loops> {
        let new = || Loops::new(self).into();
        self.analyses.loops.get_or_init(new).clone()
    }

    /// The estimates also depend on conditions and calls, and do not follow a change to those. So
    /// only the last passes share them, once those are settled.
    pub fn settled_frequencies(&self) -> Arc<Frequencies> {
        let new = || Frequencies::new(self, &self.loops()).into();
        self.analyses.frequencies.get_or_init(new).clone()
    }
}
