//! A hash set that numbers its entries in order of arrival, and is emptied in constant time.
//!
//! It uses open addressing with linear probing. A slot holds an entry's index plus a base. Emptying
//! the table raises the base above every slot, so a table that serves one function after another
//! never has to be cleared. The reader looks up three names a line, where a general hash map
//! would take twice as many instructions.

const FEWEST_SLOTS: usize = 64;
/// The table has at least this many slots for each entry, which keeps collisions rare.
const SLOTS_PER_ENTRY: usize = 4;
/// [`HashTable::reset`] reserves room for no more entries than this, whatever it is told.
const MOST_EXPECTED: usize = 1 << 14;

/// An entry of a [`HashTable`].
pub(crate) trait Hashed {
    /// Returns the entry's hash. The table uses the top bits, which [`spread`] fills well.
    fn hash(&self) -> u64;
}

/// Hashes an integer by Fibonacci hashing, so that the result's top bits depend on every input bit.
#[inline(always)]
pub(crate) const fn spread(bits: u64) -> u64 {
    bits.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The empty slot where a failed search ended. It is valid until the table next changes.
pub(crate) struct Vacancy(usize);

#[derive(Clone, Debug)]
pub(crate) struct HashTable<T> {
    entries: Vec<T>,
    /// Each slot holds `base` plus the index of an entry, and is empty if that is no valid index.
    /// Only the first `2^(64 - shift)` slots are in use.
    slots: Vec<u32>,
    /// A hash is shifted right by this much to give a slot.
    shift: u32,
    /// Every slot that was filled before the table was last emptied holds less than this.
    base: u32,
    /// The table grows when it has more entries than this.
    limit: usize,
}

impl<T: Hashed> HashTable<T> {
    /// Removes every entry, and makes room for about `expected` new ones.
    pub fn reset(&mut self, expected: usize) {
        let expected = expected.min(MOST_EXPECTED);
        self.vacate(expected);
        self.entries.clear();
        self.entries.reserve(expected);
    }

    /// Makes this table a copy of `other`, and reuses its own buffers.
    pub fn copy_from(&mut self, other: &Self)
    where
        T: Copy,
    {
        self.entries.clone_from(&other.entries);
        self.slots.clear();
        let in_use = &other.slots[..other.limit * SLOTS_PER_ENTRY];
        self.slots.extend_from_slice(in_use);
        self.shift = other.shift;
        self.base = other.base;
        self.limit = other.limit;
    }

    /// Keeps the entries that `keep` accepts. It may change them, and their hashes too.
    pub fn retain(&mut self, keep: impl FnMut(&mut T) -> bool) {
        self.vacate(self.entries.len());
        self.entries.retain_mut(keep);
        self.place_all();
    }

    /// Returns the entries in order of arrival.
    pub fn entries(&self) -> &[T] {
        &self.entries
    }

    /// Returns the entry at `index`. The caller must not change its hash.
    pub fn entry_mut(&mut self, index: usize) -> &mut T {
        &mut self.entries[index]
    }

    /// Returns the index of the entry that has this hash and satisfies `is_wanted`, and the entry
    /// itself. If there is none, returns the slot for [`Self::insert`].
    #[inline(always)]
    pub fn find(&self, hash: u64, is_wanted: impl Fn(&T) -> bool) -> Result<(usize, &T), Vacancy> {
        let slot = (hash >> self.shift) as usize;
        match self.occupant(slot) {
            None => Err(Vacancy(slot)),
            Some(found) if is_wanted(found.1) => Ok(found),
            Some(_) => {
                let slot = self.probe(slot, is_wanted);
                self.occupant(slot).ok_or(Vacancy(slot))
            }
        }
    }

    /// Returns the entry in a slot with its index, or `None` if the slot is empty.
    #[inline(always)]
    fn occupant(&self, slot: usize) -> Option<(usize, &T)> {
        let index = self.slots.get(slot)?.wrapping_sub(self.base) as usize;
        Some((index, self.entries.get(index)?))
    }

    /// Returns the next slot that is empty or has the wanted entry. If this loop were inlined, it
    /// would take registers from the first probe, which nearly always decides.
    #[cold]
    #[inline(never)]
    fn probe(&self, mut slot: usize, is_wanted: impl Fn(&T) -> bool) -> usize {
        loop {
            slot = (slot + 1) & (u64::MAX >> self.shift) as usize;
            if self.occupant(slot).is_none_or(|it| is_wanted(it.1)) {
                return slot;
            }
        }
    }

    /// Adds an entry that was not found, and returns its index.
    #[inline(always)]
    pub fn insert(&mut self, Vacancy(slot): Vacancy, entry: T) -> usize {
        let index = self.entries.len();
        self.entries.push(entry);
        if index < self.limit {
            self.slots[slot] = self.base + index as u32;
        } else {
            self.grow();
        }
        index
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) {
        self.vacate(2 * self.entries.len());
        self.place_all();
    }

    /// Gives every entry a slot. All the slots must be empty.
    fn place_all(&mut self) {
        for index in 0..self.entries.len() {
            if let Err(Vacancy(slot)) = self.find(self.entries[index].hash(), |_| false) {
                self.slots[slot] = self.base + index as u32;
            }
        }
    }

    /// Makes every slot empty, and sizes the table for `count` entries.
    fn vacate(&mut self, count: usize) {
        let size = (count * SLOTS_PER_ENTRY)
            .next_power_of_two()
            .max(FEWEST_SLOTS);
        self.base += self.entries.len() as u32;
        if size > self.slots.len() || self.base > u32::MAX / 2 {
            self.slots = vec![0; size];
            self.base = 1;
        }
        self.shift = u64::BITS - size.ilog2();
        self.limit = size / SLOTS_PER_ENTRY;
    }
}

impl<T> Default for HashTable<T> {
    fn default() -> Self {
        HashTable {
            entries: Vec::new(),
            slots: Vec::new(),
            shift: u64::BITS - 1,
            base: 1,
            limit: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its hash is poor, so that entries collide and their probes wrap past the last slot.
    struct Number(u64);

    impl Hashed for Number {
        fn hash(&self) -> u64 {
            !spread(self.0 % 7)
        }
    }

    #[test]
    fn entries_survive_growth_and_none_survives_a_reset() {
        let mut table = HashTable::<Number>::default();
        for (pass, count) in [300, 5, 40, 700, 3].into_iter().enumerate() {
            for number in 0..count {
                let found = table.find(Number(number).hash(), |it| it.0 == number);
                let vacancy = found.err().expect("it has not been added since the reset");
                assert_eq!(table.insert(vacancy, Number(number)), number as usize);
            }
            for number in 0..count {
                let found = table.find(Number(number).hash(), |it| it.0 == number);
                assert_eq!(found.ok().map(|it| it.0), Some(number as usize));
            }
            if pass == 2 {
                // This is where the base stands after two billion entries.
                table.base = u32::MAX / 2;
            }
            table.reset(10);
        }
    }
}
