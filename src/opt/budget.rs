//! Limits on work that could grow faster than its function does.

use crate::ir::Function;

/// An amount that grows with the function.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// The amount for each value and block.
    pub each: usize,
    /// The amount that any function has.
    pub least: usize,
}

impl Budget {
    pub fn of(self, func: &Function) -> usize {
        self.least + self.each * (func.value_count() + func.block_count())
    }
}
