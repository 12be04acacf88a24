//! Numbers the temporaries or labels of a function.

use super::keyword::Key;
use super::scanner::Word;
use crate::base::{Id, IdVec};
use crate::front::syntax::Span;

const FEWEST_SLOT_BITS: u32 = 6;
const MOST_FIRST_SLOT_BITS: u32 = 16;

/// An open hash table. Most names fit in their key, and then the text is never looked at.
pub(super) struct Names<I> {
    slots: Vec<Option<I>>,
    slot_bits: u32,
    keys: IdVec<I, (Key, Span)>,
}

impl<I: Id> Names<I> {
    pub fn new() -> Self {
        Names {
            slots: Vec::new(),
            slot_bits: 0,
            keys: IdVec::default(),
        }
    }

    /// Call before each function, with a guess at how many names it has.
    pub fn reset(&mut self, count: usize) {
        self.keys.clear();
        self.keys.reserve(count.min(1 << MOST_FIRST_SLOT_BITS));
        self.rebuild(
            (3 * count)
                .next_power_of_two()
                .ilog2()
                .clamp(FEWEST_SLOT_BITS, MOST_FIRST_SLOT_BITS),
        );
    }

    #[cold]
    fn rebuild(&mut self, slot_bits: u32) {
        self.slot_bits = slot_bits;
        self.slots.clear();
        self.slots.resize(1 << slot_bits, None);
        for (id, (key, _)) in self.keys.entries() {
            let mut slot = key.hash(slot_bits);
            while self.slots[slot].is_some() {
                slot = (slot + 1) & (self.slots.len() - 1);
            }
            self.slots[slot] = Some(id);
        }
    }

    /// The id of a name.
    #[inline(always)]
    pub fn intern(&mut self, word: Word, text: &[u8]) -> I {
        let Word { key, span } = word;
        let mut slot = key.hash(self.slot_bits);
        while let Some(id) = self.slots[slot] {
            if self.keys[id].0 == key
                && (key.is_exact() || text[self.keys[id].1.range()] == text[span.range()])
            {
                return id;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        let id = self.keys.push((key, span));
        self.slots[slot] = Some(id);
        if self.keys.len() * 3 > self.slots.len() {
            self.rebuild(self.slot_bits + 2);
        }
        id
    }
}
