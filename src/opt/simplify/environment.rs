//! Numbers the *environments* of a function: the parts of it within which no call comes.
//!
//! Within one environment, the floating-point mode and the thread stay the same, and nothing looks
//! at the exception flags. So two equal float operations, or two addresses of a thread-local, can
//! be merged only if they are in the same one.

use crate::base::{IdVec, Reused, reused};
use crate::ir::Block;
use crate::ir::analysis::Pred;

/// The number of an environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Environment(u32);

pub(super) struct Environments {
    /// The environment at the point that is being visited.
    pub current: Environment,
    count: u32,
    at_exit: Reused<IdVec<Block, Environment>>,
}

impl Environments {
    pub fn new(block_count: usize) -> Environments {
        Environments {
            current: Environment(0),
            count: 0,
            at_exit: reused!(IdVec<Block, Environment>, block_count, Environment(0)),
        }
    }

    /// Starts a new environment, as after a call.
    pub fn renew(&mut self) {
        self.count += 1;
        self.current = Environment(self.count);
    }

    /// Starts a block. It continues the environment that all of `preds` end in, if there is one.
    pub fn enter(&mut self, preds: &[Pred]) {
        let mut ends = preds.iter().map(|pred| self.at_exit[pred.block]);
        match ends.next() {
            Some(first) if ends.all(|other| other == first) => self.current = first,
            _ => self.renew(),
        }
    }

    /// Records the environment that `block` ends in.
    pub fn leave(&mut self, block: Block) {
        self.at_exit[block] = self.current;
    }
}
