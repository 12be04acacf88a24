//! Interns the names of a function's temporaries or labels, giving ids in order of first mention.

use std::marker::PhantomData;

use super::keyword::Key;
use super::scanner::Word;
use crate::base::{HashTable, Hashed, Id, Vacancy};
use crate::front::syntax::Span;

/// A table from names to ids of type `I`. Most names fit in their [`Key`], so that comparing them
/// does not read the text.
pub(super) struct Names<I>(HashTable<Word>, PhantomData<I>);

impl Hashed for Word {
    fn hash(&self) -> u64 {
        self.key.hash()
    }
}

impl<I: Id> Names<I> {
    pub fn new() -> Self {
        Names(HashTable::default(), PhantomData)
    }

    /// Empties the table for the next function, which has about `count` names.
    pub fn reset(&mut self, count: usize) {
        self.0.reset(count);
    }

    /// Returns the id of a name, or the place for [`Self::insert`]. `text` is read only for a name
    /// of more than sixteen bytes.
    #[inline(always)]
    pub fn find(&self, word: Word, text: &[u8]) -> Result<I, Vacancy> {
        let key = word.key;
        if !key.is_exact() {
            return self.find_long(key, word.span, text);
        }
        let (index, _) = self.0.find(key.hash(), move |it| it.key == key)?;
        Ok(I::new(index))
    }

    /// Does [`Self::find`] for a name whose key is partly a hash, by comparing the text too.
    #[inline(never)]
    fn find_long(&self, key: Key, span: Span, text: &[u8]) -> Result<I, Vacancy> {
        let is_same = |it: &Word| it.key == key && text[it.span.range()] == text[span.range()];
        let (index, _) = self.0.find(key.hash(), is_same)?;
        Ok(I::new(index))
    }

    #[inline(always)]
    pub fn insert(&mut self, vacancy: Vacancy, word: Word) -> I {
        I::new(self.0.insert(vacancy, word))
    }

    /// Returns the id of a name, and adds the name if it is new.
    #[inline(always)]
    pub fn intern(&mut self, word: Word, text: &[u8]) -> I {
        match self.find(word, text) {
            Ok(id) => id,
            Err(vacancy) => self.insert(vacancy, word),
        }
    }
}
