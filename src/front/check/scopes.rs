//! The table from global names to symbols. A name has at most one shared symbol, which a symbol
//! that is local to the current file hides.

use std::ops::Range;

use crate::base::{HashTable, Hashed, Id, id, spread};
use crate::image::Symbol;

id! {
    /// A name, which may mean different symbols in different files.
    NameId
}

/// Interns global names. All spellings lie in one buffer, so that no name needs an allocation.
#[derive(Default)]
pub(super) struct Scopes {
    entries: HashTable<Entry>,
    spellings: Vec<u8>,
}

struct Entry {
    hash: u64,
    /// The name's bytes in [`Scopes::spellings`].
    spelling: Range<usize>,
    meanings: Meanings,
}

/// The symbols that one name can mean.
#[derive(Clone, Copy, Default)]
pub(super) struct Meanings {
    /// What every file means by the name, unless it has a local symbol that hides it.
    pub shared: Option<Symbol>,
    /// The latest file that has a local symbol of this name, and that symbol. Files are declared in
    /// order, so those of earlier files are no longer needed.
    pub local: Option<(u32, Symbol)>,
}

impl Meanings {
    /// Returns the symbol that is local to `file`, if there is one.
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
    /// Makes room for about `count` names. It must be called before any is added.
    pub fn reserve(&mut self, count: usize) {
        self.entries.reset(count);
    }

    /// Returns the id of a name, and adds the name if it is new.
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

    /// Stops sharing the symbols that `is_local` accepts, which are the first file's local ones.
    pub fn withdraw(&mut self, is_local: impl Fn(Symbol) -> bool) {
        for index in 0..self.entries.entries().len() {
            let meanings = self.meanings(NameId::new(index));
            meanings.shared.take_if(|&mut symbol| is_local(symbol));
        }
    }
}
