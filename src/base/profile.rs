//! Profiles, and the file that holds one.
//!
//! The file is a row of little-endian words of 64 bits. `runtime/profile.ssa` writes the same.
//!
//! ```text
//! header:  "qbersprf", version, number of writes, digest of all the records' words
//! record:  key, number of counts, number of votes, the counts, the votes
//! vote:    digest of the callee's name, lead
//! ```
//!
//! There is one record for each function, in the order of their keys. What the counts stand for is
//! up to `opt::profile`. The number of writes is zero if the counts are only those of a first tier.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Error;

const MAGIC: &[u8; 8] = b"qbersprf";
const VERSION: u64 = 1;

/// Counts of what a program did when it ran, for [`Options::profile_use`](crate::Options::profile_use).
///
/// It comes from the file of [`Options::profile_generate`](crate::Options::profile_generate), or
/// from [`Module::profile`](crate::jit::Module::profile). Clones share the counts.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Profile {
    records: Arc<BTreeMap<u64, Record>>,
    /// The sum of all counts.
    total: u64,
    /// The counts are a first tier's, which end wherever code has been optimised.
    is_partial: bool,
}

/// The counts of one function.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Record {
    pub counts: Vec<u64>,
    /// There is one for each indirect call.
    pub votes: Vec<Vote>,
}

/// The state of Boyer and Moore's majority vote among the callees of one call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Vote {
    /// The digest of the leading callee's name, or zero if it has none.
    pub callee: u64,
    /// By how many calls it leads all the others together.
    pub lead: u64,
}

/// A hash of words that is part of the file's format, and so must never change.
#[derive(Clone, Copy, Default)]
pub(crate) struct Digest(pub u64);

impl Digest {
    #[inline]
    pub fn add(&mut self, word: u64) {
        let product = (self.0 ^ word)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = product ^ product >> 32;
    }

    pub fn of(words: impl IntoIterator<Item = u64>) -> u64 {
        let mut digest = Digest::default();
        words.into_iter().for_each(|it| digest.add(it));
        digest.0
    }

    pub fn of_name(name: &[u8]) -> u64 {
        Digest::of(name.iter().map(|&it| it.into()))
    }
}

impl Record {
    /// Returns the record's words in a file.
    pub fn words(&self, key: u64) -> impl Iterator<Item = u64> {
        let head = [key, self.counts.len() as u64, self.votes.len() as u64];
        let votes = self.votes.iter().flat_map(|it| [it.callee, it.lead]);
        head.into_iter().chain(self.counts.clone()).chain(votes)
    }

    /// Takes a record and its key off the front of `words`.
    fn take(words: &mut &[u64]) -> Option<(u64, Record)> {
        let &[key, counts, votes] = words.split_off(..3)?.first_chunk()?;
        let counts = words.split_off(..usize::try_from(counts).ok()?)?.to_vec();
        let votes = words.split_off(..usize::try_from(votes).ok()?.checked_mul(2)?)?;
        let vote = |&[callee, lead]: &[u64; 2]| Vote { callee, lead };
        let votes = votes.as_chunks().0.iter().map(vote).collect();
        Some((key, Record { counts, votes }))
    }
}

impl Profile {
    fn new(records: BTreeMap<u64, Record>) -> Profile {
        let counts = records.values().flat_map(|it| &it.counts);
        Profile {
            total: counts.fold(0, |sum, &it| it.saturating_add(sum)),
            records: Arc::new(records),
            is_partial: false,
        }
    }

    /// Returns a profile of what a first tier has counted.
    pub(crate) fn partial(records: BTreeMap<u64, Record>) -> Profile {
        Profile {
            is_partial: true,
            ..Profile::new(records)
        }
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// Reads the contents of a profile's file.
    ///
    /// # Errors
    /// If the bytes are no profile, are damaged, or are of a later version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Profile, Error> {
        let Some(rest) = bytes.strip_prefix(MAGIC) else {
            return Err(Error::new(match bytes {
                [] => "the profile is empty",
                _ => "the file is not a profile of qbers",
            }));
        };
        let damaged = || Error::new("the profile is damaged");
        let (words, ragged) = rest.as_chunks();
        let words = Vec::from_iter(words.iter().map(|&it| u64::from_le_bytes(it)));
        let (&[version, writes, digest], mut words) =
            words.split_first_chunk().ok_or_else(damaged)?;
        if version != VERSION {
            return Err(Error::new(format!(
                "the profile is of version {version}, and this qbers reads only version {VERSION}"
            )));
        } else if !ragged.is_empty()
            || digest != Digest::of(words.iter().copied()) && !cfg!(fuzzing)
        {
            return Err(damaged());
        }
        let mut records = BTreeMap::new();
        while !words.is_empty() {
            let (key, record) = Record::take(&mut words).ok_or_else(damaged)?;
            records.insert(key, record);
        }
        Ok(Profile {
            is_partial: writes == 0,
            ..Profile::new(records)
        })
    }

    /// Returns the contents of a file that holds this profile. Instrumented code can add to it.
    pub fn to_bytes(&self) -> Vec<u8> {
        let words = || self.records.iter().flat_map(|(&key, it)| it.words(key));
        let header = [
            u64::from_le_bytes(*MAGIC),
            VERSION,
            u64::from(!self.is_partial),
            Digest::of(words()),
        ];
        let all = header.into_iter().chain(words());
        all.flat_map(u64::to_le_bytes).collect()
    }

    /// Returns the record of the function that has this key.
    pub(crate) fn record(&self, key: u64) -> Option<&Record> {
        self.records.get(&key)
    }

    pub(crate) fn total(&self) -> u64 {
        self.total
    }
}

impl std::fmt::Debug for Profile {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Profile")
            .field("functions", &self.records.len())
            .finish_non_exhaustive()
    }
}
