//! Buffers that a thread keeps from one function to the next, so that passes need not allocate.
//!
//! Each use of [`reused!`] in the source has one spare buffer for each thread. It lends that out
//! empty, and gets it back when the loan is dropped. A large buffer is freed instead: its function
//! pays little for the allocation, and its memory should not stay in use.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

use super::{HashMap, Id, IdVec, Pool};

/// The most items in a buffer that is kept.
const LARGEST_KEPT: usize = 4096;

/// A collection whose memory can serve again.
pub(crate) trait Buffer: Default + 'static {
    /// Empties the collection, and returns roughly how many items it has room for.
    fn empty(&mut self) -> usize;
}

impl<T: 'static> Buffer for Vec<T> {
    fn empty(&mut self) -> usize {
        self.clear();
        self.capacity()
    }
}

impl<I: Id, T: 'static> Buffer for IdVec<I, T> {
    fn empty(&mut self) -> usize {
        let room = self.len();
        self.clear();
        room
    }
}

impl<T: Copy + 'static> Buffer for Pool<T> {
    fn empty(&mut self) -> usize {
        let room = self.len();
        self.clear();
        room
    }
}

impl<K: 'static, V: 'static> Buffer for HashMap<K, V> {
    fn empty(&mut self) -> usize {
        self.clear();
        // Clearing a table costs as much as its capacity, so only a much smaller one is kept.
        8 * self.capacity()
    }
}

/// A buffer that is on loan from a thread's spare.
pub(crate) struct Reused<T: Buffer> {
    buffer: T,
    spare: &'static LocalKey<Cell<T>>,
}

impl<T: Buffer> Reused<T> {
    /// Takes the spare. An exit handler may compile after its thread's spares are gone, and then
    /// gets a new buffer.
    #[inline]
    pub fn take(spare: &'static LocalKey<Cell<T>>) -> Self {
        let buffer = spare.try_with(Cell::take).unwrap_or_default();
        Reused { buffer, spare }
    }
}

impl<T: Buffer> Drop for Reused<T> {
    #[inline]
    fn drop(&mut self) {
        if self.buffer.empty() <= LARGEST_KEPT {
            _ = self
                .spare
                .try_with(|it| it.set(std::mem::take(&mut self.buffer)));
        }
    }
}

impl<T: Buffer> Deref for Reused<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.buffer
    }
}

impl<T: Buffer> DerefMut for Reused<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.buffer
    }
}

impl<'a, T: 'static> IntoIterator for &'a Reused<Vec<T>> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        self.buffer.iter()
    }
}

/// `reused!(Type)` borrows an empty buffer. `reused!(Type, len, item)` also fills it with copies of
/// `item`.
macro_rules! reused {
    ($ty:ty) => {{
        thread_local!(static SPARE: std::cell::Cell<$ty> = std::cell::Cell::default());
        $crate::base::Reused::take(&SPARE)
    }};
    ($ty:ty, $len:expr, $item:expr) => {{
        let mut buffer = $crate::base::reused!($ty);
        buffer.resize($len, $item);
        buffer
    }};
}
pub(crate) use reused;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_buffer_comes_back_empty_and_a_large_one_not_at_all() {
        let room_after = |len: usize| {
            let mut buffer = reused!(Vec<u8>);
            assert!(buffer.is_empty());
            let room = buffer.capacity();
            buffer.resize(len, 1);
            room
        };
        assert_eq!(room_after(100), 0);
        assert!(room_after(LARGEST_KEPT + 1) >= 100);
        assert_eq!(room_after(0), 0);
    }
}
