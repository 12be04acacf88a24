//! The accesses that vectors can make.

use crate::opt::induction::{MemoryAccess, Recurrence};

/// A unit-stride access: one that moves by its own size in each iteration.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub access: MemoryAccess,
    pub address: Recurrence,
}

impl Stream {
    /// Whether it moves towards lower addresses.
    pub fn is_falling(&self) -> bool {
        self.address.step.constant < 0
    }
}
