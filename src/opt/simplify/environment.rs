//! Tells apart the stretches of a function between which a call may come. Within one, the
//! floating-point mode and the thread stay the same, and nobody looks at the exception flags.

use crate::base::IdVec;
use crate::ir::Block;
use crate::ir::analysis::Pred;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Environment(u32);

pub(super) struct Environments {
    pub current: Environment,
    count: u32,
    at_exit: IdVec<Block, Environment>,
}

impl Environments {
    pub fn new(block_count: usize) -> Environments {
        Environments {
            current: Environment(0),
            count: 0,
            at_exit: IdVec::filled(block_count, Environment(0)),
        }
    }

    pub fn renew(&mut self) {
        self.count += 1;
        self.current = Environment(self.count);
    }

    /// Carries on the environment that all of `preds` end in, if there is one.
    pub fn enter(&mut self, preds: &[Pred]) {
        let mut ends = preds.iter().map(|pred| self.at_exit[pred.block]);
        match ends.next() {
            Some(first) if ends.all(|other| other == first) => self.current = first,
            _ => self.renew(),
        }
    }

    pub fn leave(&mut self, block: Block) {
        self.at_exit[block] = self.current;
    }
}
