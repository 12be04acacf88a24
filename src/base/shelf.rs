//! A table that threads add to at once, and whose entries never move.

use std::marker::PhantomData;
use std::ops::Index;
use std::sync::OnceLock;

use super::Id;

/// Ids follow the order of arrival, so nothing that reaches the output may depend on their order.
/// The first entry makes room for dozens, so large ones are best boxed.
#[derive(Clone, Debug)]
pub(crate) struct Shelf<I, T> {
    /// Even an empty `boxcar` is slow to move and to drop, and a small program leaves most empty.
    items: OnceLock<Box<boxcar::Vec<T>>>,
    key: PhantomData<I>,
}

impl<I: Id, T> Shelf<I, T> {
    #[inline]
    pub fn push(&self, item: impl Into<T>) -> I {
        I::new(self.items.get_or_init(Box::default).push(item.into()))
    }
}

impl<I, T> Default for Shelf<I, T> {
    fn default() -> Self {
        Shelf {
            items: OnceLock::new(),
            key: PhantomData,
        }
    }
}

impl<I: Id, T> Index<I> for Shelf<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.items.get().expect("an id comes from its shelf")[id.index()]
    }
}
