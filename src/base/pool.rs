//! Many short lists in one allocation.
//!
//! A [`List`] is a `Copy` handle, so a pass can walk one by its positions while it changes the
//! function that owns the pool. A list shrinks in place; to grow, it moves to the pool's end.

use std::ops::{Index, IndexMut, Range};

/// A run of items in a [`Pool`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct List {
    start: u32,
    len: u32,
}

impl List {
    pub const EMPTY: List = List { start: 0, len: 0 };

    /// Returns the list whose items are at these positions of a pool.
    #[inline]
    pub fn spanning(positions: Range<usize>) -> List {
        List {
            start: positions.start as u32,
            len: positions.len() as u32,
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Returns the positions of the items in the pool.
    #[inline]
    pub fn positions(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    /// Returns the first `count` items, and the rest.
    #[inline]
    pub fn split_at(self, count: usize) -> (List, List) {
        let count = count as u32;
        (
            List { len: count, ..self },
            List {
                start: self.start + count,
                len: self.len - count,
            },
        )
    }
}

/// The storage behind [`List`]s. Index it by a list for a slice, or by a position for one item.
#[derive(Clone, Debug)]
pub(crate) struct Pool<T>(Vec<T>);

impl<T: Copy> Pool<T> {
    /// Returns this pool with no items, and keeps the allocation.
    pub fn emptied(mut self) -> Self {
        self.clear();
        self
    }

    pub fn reserve(&mut self, more: usize) {
        self.0.reserve(more);
    }

    /// Makes this pool a copy of `other`, with room for `more` further items.
    pub fn copy_from(&mut self, other: &Self, more: usize) {
        self.0.clear();
        self.0.reserve_exact(other.len() + more);
        self.0.extend_from_slice(&other.0);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        self.0.push(item);
    }

    /// Returns all the items from position `start` on.
    #[inline]
    pub fn tail(&self, start: usize) -> &[T] {
        &self.0[start..]
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len);
    }

    /// Returns a new list with these items.
    #[inline]
    pub fn add(&mut self, items: &[T]) -> List {
        let start = self.0.len();
        self.0.extend_from_slice(items);
        List::spanning(start..self.0.len())
    }

    /// Returns a new list with the iterator's items.
    #[inline(always)]
    pub fn collect(&mut self, items: impl IntoIterator<Item = T>) -> List {
        let start = self.0.len();
        self.0.extend(items);
        List::spanning(start..self.0.len())
    }

    /// Returns a new list with the same items as `list`.
    pub fn duplicate(&mut self, list: List) -> List {
        let start = self.0.len();
        self.0.extend_from_within(list.positions());
        List::spanning(start..self.0.len())
    }

    /// Returns `list` with one more item. A list that is not last in the pool is first copied to
    /// the end, so repeated appends to one list copy it at most once.
    #[inline]
    pub fn append(&mut self, list: List, item: T) -> List {
        let list = match self.0.len() {
            end if list.is_empty() => List::spanning(end..end),
            end if list.positions().end == end => list,
            _ => self.duplicate(list),
        };
        self.0.push(item);
        List {
            len: list.len + 1,
            ..list
        }
    }

    /// Returns a list of `items`, which reuses the storage of `list` if they fit there.
    #[inline]
    pub fn replace(&mut self, list: List, items: &[T]) -> List {
        if items.len() > list.len() {
            return self.add(items);
        }
        let (list, _) = list.split_at(items.len());
        self[list].copy_from_slice(items);
        list
    }

    /// Shrinks `list` to the items that `keep` accepts, given each one's index and value.
    #[inline]
    pub fn retain(&mut self, list: List, mut keep: impl FnMut(usize, T) -> bool) -> List {
        let items = &mut self[list];
        let mut kept = 0;
        for index in 0..items.len() {
            let item = items[index];
            items[kept] = item;
            kept += usize::from(keep(index, item));
        }
        list.split_at(kept).0
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Index<List> for Pool<T> {
    type Output = [T];

    #[inline]
    fn index(&self, list: List) -> &[T] {
        &self.0[list.positions()]
    }
}

impl<T> IndexMut<List> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, list: List) -> &mut [T] {
        &mut self.0[list.positions()]
    }
}

impl<T> Index<usize> for Pool<T> {
    type Output = T;

    #[inline]
    fn index(&self, position: usize) -> &T {
        &self.0[position]
    }
}

impl<T> IndexMut<usize> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut T {
        &mut self.0[position]
    }
}
