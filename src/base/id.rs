//! Typed 32-bit ids, and the vectors they index.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::ops::{Deref, DerefMut, Index, IndexMut};

/// A dense index with a type of its own. Declare one with [`id!`].
pub(crate) trait Id: Copy + 'static {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Every id has this bit set, so that it is never zero. Setting the bit takes one instruction,
/// whereas adding one to the index would also need a test for overflow.
pub(crate) const ID_MARK: NonZeroU32 = NonZeroU32::new(1 << 31).unwrap();

/// Declares an id type. An `Option` of that type is still four bytes.
macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(std::num::NonZeroU32);

        impl $crate::base::Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self($crate::base::ID_MARK | index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                (self.0.get() & !$crate::base::ID_MARK.get()) as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(out, "{}{}", stringify!($name), $crate::base::Id::index(*self))
            }
        }
    };
}
pub(crate) use id;

/// A vector that only ids of type `I` index. It derefs to a slice for iteration.
#[derive(Clone, Debug)]
pub(crate) struct IdVec<I, T> {
    items: Vec<T>,
    key: PhantomData<I>,
}

impl<I: Id, T> IdVec<I, T> {
    pub fn with_capacity(capacity: usize) -> Self {
        Vec::with_capacity(capacity).into()
    }

    pub fn filled(len: usize, item: T) -> Self
    where
        T: Clone,
    {
        vec![item; len].into()
    }

    /// Replaces the contents with `len` copies of `item`, and keeps the allocation.
    pub fn reset(&mut self, len: usize, item: T)
    where
        T: Clone,
    {
        self.items.clear();
        self.items.resize(len, item);
    }

    pub fn resize(&mut self, len: usize, item: T)
    where
        T: Clone,
    {
        self.items.resize(len, item);
    }

    pub fn reserve(&mut self, more: usize) {
        self.items.reserve(more);
    }

    /// Returns this vector with no items, and keeps the allocation.
    pub fn emptied(mut self) -> Self {
        self.clear();
        self
    }

    /// Makes this vector a copy of `other`, with room for `more` further items.
    pub fn copy_from(&mut self, other: &Self, more: usize)
    where
        T: Copy,
    {
        self.items.clear();
        self.items.reserve_exact(other.len() + more);
        self.items.extend_from_slice(other);
    }

    pub fn clear(&mut self) {
        self.items.clear();
    }

    /// Appends an item, and returns its id.
    #[inline(always)]
    pub fn push(&mut self, item: T) -> I {
        let id = I::new(self.items.len());
        self.items.push(item);
        id
    }

    pub fn extend(&mut self, items: impl Iterator<Item = T>) {
        self.items.extend(items);
    }

    /// Returns the ids that are in use now. The iterator does not borrow the vector.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = I> + ExactSizeIterator + use<I, T> {
        (0..self.items.len()).map(I::new)
    }

    /// Returns each item with its id.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (I, &T)> {
        self.ids().zip(&self.items)
    }
}

impl<I, T> Default for IdVec<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for IdVec<I, T> {
    fn from(items: Vec<T>) -> Self {
        Self {
            items,
            key: PhantomData,
        }
    }
}

impl<I, T> FromIterator<T> for IdVec<I, T> {
    fn from_iter<It: IntoIterator<Item = T>>(items: It) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<I, T> Deref for IdVec<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<I, T> DerefMut for IdVec<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}

impl<I: Id, T> Index<I> for IdVec<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.items[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for IdVec<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.items[id.index()]
    }
}
