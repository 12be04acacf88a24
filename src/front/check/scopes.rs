//! Finds the symbol that a global name means in the file being declared.

use std::ops::Range;

use crate::base::{HashTable, Hashed, Id, id, spread};
use crate::image::Symbol;

id! {
    /// A name, which may mean different symbols in different files.
    NameId
}

/// All names lie in one buffer, so that none takes an allocation.
#[derive(Default)]
pub(super) struct Scopes {
    entries: HashTable<Entry>,
    spellings: Vec<u8>,
}

struct Entry {
    hash: u64,
    spelling: Range<usize>,
    meanings: Meanings,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Meanings {
    /// What every file means by the name, unless it has a local symbol that hides it.
    pub shared: Option<Symbol>,
    /// The last file that has such a local symbol, and that symbol.
    pub local: Option<(u32, Symbol)>,
}

impl Meanings {
    #[inline]
    pub fn local_to(self, file: usize) -> Option<Symbol> {
        match self.local {
            Some((owner, symbol)) if owner as usize == file => Some(symbol),
            _ => None,
        }
    }
}

impl Hashed for Entry {
    fn hash(&self) -> u64 {
        self.hash
    }
}

impl Scopes {
    /// Call before any name is added, with a guess at how many there will be.
    pub fn reserve(&mut self, count: usize) {
        self.entries.reset(count);
    }

    #[inline]
    pub fn name(&mut self, bytes: &[u8]) -> NameId {
        let hash = spread(std::hash::BuildHasher::hash_one(
            &rustc_hash::FxBuildHasher,
            bytes,
        ));
        let is_same = |it: &Entry| it.hash == hash && self.spellings[it.spelling.clone()] == *bytes;
        NameId::new(match self.entries.find(hash, is_same) {
            Ok((index, _)) => index,
            Err(vacancy) => {
                let start = self.spellings.len();
                self.spellings.extend_from_slice(bytes);
                let entry = Entry {
                    hash,
                    spelling: start..self.spellings.len(),
                    meanings: Meanings::default(),
                };
                self.entries.insert(vacancy, entry)
            }
        })
    }

    #[inline]
    pub fn meanings(&mut self, name: NameId) -> &mut Meanings {
        &mut self.entries.entry_mut(name.index()).meanings
    }

    /// Stops sharing the symbols that have turned out to be local.
    pub fn withdraw(&mut self, is_local: impl Fn(Symbol) -> bool) {
        for index in 0..self.entries.entries().len() {
            let meanings = self.meanings(NameId::new(index));
            meanings.shared.take_if(|&mut symbol| is_local(symbol));
        }
    }
}
