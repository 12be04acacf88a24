//! Sets of a loop's assumptions, as bit masks over their indices.

use std::ops::{BitOr, BitOrAssign};

/// The assumptions that something rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::opt) struct Needs(u64);

impl Needs {
    pub const NONE: Needs = Needs(0);
    /// The assumption that the trip count is right, which is always a loop's first.
    pub(super) const COUNT: Needs = Needs(1);

    /// Returns the set of one assumption, or `None` if its index is too high for a set.
    pub(super) fn only(index: usize) -> Option<Needs> {
        1u64.checked_shl(index as u32).map(Needs)
    }

    /// Whether the two sets have an assumption in common.
    pub(super) fn meets(self, other: Needs) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn without(self, other: Needs) -> Needs {
        Needs(self.0 & !other.0)
    }

    /// Returns the indices of the assumptions, in ascending order.
    pub(super) fn members(self) -> impl Iterator<Item = usize> {
        (0..(u64::BITS - self.0.leading_zeros()) as usize).filter(move |it| self.0 >> it & 1 != 0)
    }
}

impl BitOr for Needs {
    type Output = Needs;

    fn bitor(self, other: Needs) -> Needs {
        Needs(self.0 | other.0)
    }
}

impl BitOrAssign for Needs {
    fn bitor_assign(&mut self, other: Needs) {
        *self = *self | other;
    }
}
