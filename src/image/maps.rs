//! Stack maps, which say where a function's roots are during each of its calls, and the *record*
//! that holds them in an object file.
//!
//! A record is a run of 32-bit little-endian words. Users' run times read it, so any change makes a
//! new version. `docs/runtimes.md` describes it for them.
//!
//! | Words | Meaning |
//! | --- | --- |
//! | 1 | The version in the low half, and the [`Base`] in the high half |
//! | 1 | The record's size in bytes |
//! | 1 | The distance from this word to the first call's return address |
//! | 1 | The number of calls |
//! | 2 for each call | Its return address less the first's, and the offset of its list in the record |
//! | The rest | The lists. Each is a count, and then that many offsets from the base |

const VERSION: u32 = 1;
const HEADER_WORDS: usize = 4;

/// The register from which a function's roots are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    StackPointer,
    FramePointer,
}

/// The stack maps of one function.
#[derive(Clone, Debug)]
pub(crate) struct StackMaps {
    pub base: Base,
    /// The calls that have live roots, in order, of which there is at least one. Each has the
    /// offset of its return address in the code, and the start of its list in `lists`.
    pub calls: Vec<(u32, u32)>,
    /// The lists of roots, one after another. Each is a count, and then the offsets from `base`.
    pub lists: Vec<i32>,
}

/// One word of a record.
pub(crate) enum Word {
    Number(u32),
    /// The distance from this word to the first call's return address.
    Distance,
    /// The return address of the call with this index, less that of the first.
    Return(usize),
}

impl StackMaps {
    /// The offset in a record of the distance to the code.
    pub const DISTANCE_OFFSET: u32 = 8;

    pub fn new(base: Base) -> StackMaps {
        StackMaps {
            base,
            calls: Vec::new(),
            lists: Vec::new(),
        }
    }

    /// Adds a list of roots, and returns its start.
    pub fn add_list(&mut self, roots: &[i32]) -> u32 {
        let start = self.lists.len() as u32;
        self.lists.push(roots.len() as i32);
        self.lists.extend_from_slice(roots);
        start
    }

    /// Returns the list that has this start, if it lies within `lists`.
    pub fn list(&self, start: u32) -> Option<&[i32]> {
        let (&count, rest) = self.lists.get(start as usize..)?.split_first()?;
        rest.get(..usize::try_from(count).ok()?)
    }

    /// Returns the roots of the call that returns to this offset in the code.
    pub fn roots_at(&self, offset: u32) -> &[i32] {
        let found = self.calls.binary_search_by_key(&offset, |it| it.0).ok();
        found
            .and_then(|index| self.list(self.calls[index].1))
            .unwrap_or_default()
    }

    /// Returns the bytes of the record.
    pub fn size(&self) -> u32 {
        self.lists_offset() + 4 * self.lists.len() as u32
    }

    fn lists_offset(&self) -> u32 {
        4 * (HEADER_WORDS + 2 * self.calls.len()) as u32
    }

    /// Returns the words of the record.
    pub fn words(&self) -> impl Iterator<Item = Word> {
        let header: [_; HEADER_WORDS] = [
            Word::Number(VERSION | (self.base as u32) << 16),
            Word::Number(self.size()),
            Word::Distance,
            Word::Number(self.calls.len() as u32),
        ];
        let calls = self.calls.iter().enumerate().flat_map(|(index, call)| {
            let list = self.lists_offset() + 4 * call.1;
            [Word::Return(index), Word::Number(list)]
        });
        let lists = self.lists.iter().map(|&it| Word::Number(it as u32));
        header.into_iter().chain(calls).chain(lists)
    }

    /// Writes the record to the start of `out`, all but the distance to the code.
    pub fn copy_to(&self, out: &mut [u8]) {
        for (word, bytes) in self.words().zip(out.as_chunks_mut().0) {
            *bytes = u32::to_le_bytes(match word {
                Word::Number(number) => number,
                Word::Distance => 0,
                Word::Return(index) => self.calls[index].0 - self.calls[0].0,
            });
        }
    }
}
