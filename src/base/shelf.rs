//! A table that threads add to at once, and whose entries never move.

use std::marker::PhantomData;
use std::ops::Index;
use std::sync::OnceLock;

use super::Id;

/// A small program has no more entries than this.
const FIRST: usize = 4;

/// Ids follow the order of arrival, so nothing that reaches the output may depend on their order.
/// Room is made for dozens of entries at a time, so large ones are best boxed.
#[derive(Clone, Debug)]
pub(crate) struct Shelf<I, T> {
    first: [OnceLock<T>; FIRST],
    /// Making and dropping these took a twentieth of the time to compile a small function.
    rest: OnceLock<Box<boxcar::Vec<T>>>,
    key: PhantomData<I>,
}

impl<I: Id, T> Shelf<I, T> {
    #[inline]
    pub fn push(&self, item: impl Into<T>) -> I {
        let mut item = item.into();
        if self.rest.get().is_none() {
            for (index, place) in self.first.iter().enumerate() {
                match place.set(item) {
                    Ok(()) => return I::new(index),
                    Err(refused) => item = refused,
                }
            }
        }
        I::new(FIRST + self.rest.get_or_init(Box::default).push(item))
    }
}

impl<I, T> Default for Shelf<I, T> {
    fn default() -> Self {
        Shelf {
            first: Default::default(),
            rest: OnceLock::new(),
            key: PhantomData,
        }
    }
}

impl<I: Id, T> Index<I> for Shelf<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        let item = match id.index().checked_sub(FIRST) {
            None => self.first[id.index()].get(),
            Some(index) => self.rest.get().and_then(|rest| rest.get(index)),
        };
        item.expect("an id comes from its shelf")
    }
}
