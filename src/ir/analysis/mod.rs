//! Facts about a function that passes share.

mod callees;
mod cfg;
mod dominators;
mod escape;
mod frequency;
mod loops;
mod verify;

use std::cell::OnceCell;

pub(crate) use callees::{CalleeKind, Callees};
pub(crate) use cfg::{Cfg, Pred};
pub(crate) use dominators::Dominators;
pub(crate) use escape::contained_slots;
pub(crate) use frequency::{Frequencies, LOOP_TRIPS};
pub(crate) use loops::{Loop, Loops};
pub(crate) use verify::verify;

use crate::ir::Function;

/// The analyses of one function's control flow, each made when first asked for.
/// A pass that adds, removes or redirects an edge calls [`Flow::invalidate`].
#[derive(Default)]
pub(crate) struct Flow {
    cfg: OnceCell<Cfg>,
    dominators: OnceCell<Dominators>,
    loops: OnceCell<Loops>,
}

impl Flow {
    pub fn cfg(&self, func: &Function) -> &Cfg {
        self.cfg.get_or_init(|| Cfg::new(func))
    }

    pub fn dominators(&self, func: &Function) -> &Dominators {
        self.dominators
            .get_or_init(|| Dominators::new(self.cfg(func), func.blocks.len()))
    }

    pub fn loops(&self, func: &Function) -> &Loops {
        let new = || Loops::new(self.cfg(func), self.dominators(func), func.blocks.len());
        self.loops.get_or_init(new)
    }

    pub fn invalidate(&mut self) {
        *self = Flow::default();
    }
}
