//! An append-only table that threads can share, and whose entries never move.

use std::marker::PhantomData;
use std::ops::Index;
use std::sync::OnceLock;

use super::Id;

/// How many entries are stored inline. A small program has no more than this.
const FIRST: usize = 4;

/// An append-only vector indexed by ids. Ids follow the order in which threads push, so nothing
/// that reaches the output may depend on their order. The overflow is allocated dozens of entries
/// at a time, so large entries are best boxed.
#[derive(Clone, Debug)]
pub(crate) struct Shelf<I, T> {
    first: [OnceLock<T>; FIRST],
    /// The entries after the first few. They are allocated on demand, because making and dropping a
    /// `boxcar::Vec` takes a twentieth of the time to compile a small function.
    rest: OnceLock<Box<boxcar::Vec<T>>>,
    key: PhantomData<I>,
}

impl<I: Id, T> Shelf<I, T> {
    /// Appends an item, and returns its id.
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
