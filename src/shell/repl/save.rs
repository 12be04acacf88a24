//! Saves a session as one file of IL.

use std::collections::BTreeSet;
use std::path::Path;

use super::error::Error;
use super::files::real_path;
use super::items::{self, Item, Suffixes};
use super::session::{PRELUDE, Session};
use crate::replace::{Durability, replace};

/// Returns an item's text with its suffixes written out, since one file cannot define a name twice.
fn with_suffixes(text: &[u8], suffixes: &Suffixes) -> Vec<u8> {
    let mut spelled = Vec::new();
    let mut copied = 0;
    let parts = qbers::outline::parts(text);
    for (name, span) in parts.into_iter().flat_map(|part| part.globals) {
        if let Some(suffix) = suffixes.get(&name) {
            let end = span.end - usize::from(text[span].ends_with(b"\""));
            spelled.extend(&text[copied..end]);
            spelled.extend(suffix.as_bytes());
            copied = end;
        }
    }
    [&spelled, &text[copied..]].concat()
}

impl Session {
    /// Writes every item to a file, with those parts of the [`PRELUDE`] that they use. Unless
    /// `overwrites` is set, it refuses a file that holds anything but what the session loaded from
    /// it or saved to it.
    pub fn save(&mut self, path: &Path, overwrites: bool) -> Result<(), Error> {
        let refusal = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot write '{}': {cause}", path.display()))
        };
        let file = real_path(path);
        let text_of = |(_, item): (_, &Item)| with_suffixes(&item.text, self.suffixes(item.file));
        let mut text = Vec::from_iter(self.items.iter().map(text_of)).join(&b'\n');
        let prelude = items::split(PRELUDE.as_bytes(), None);
        let mut wanted: BTreeSet<_> = self.items.iter().flat_map(|it| &it.1.mentions).collect();
        // The prelude defines each name before its users, so going backwards finds all that is
        // needed.
        for item in prelude.iter().rev() {
            if wanted.contains(&item.name) && self.items.get(&item.name).is_none() {
                wanted.extend(&item.mentions);
                text.extend([b"\n", &item.text[..]].concat());
            }
        }
        if file.exists() && !file.is_file() {
            return std::fs::write(path, text).map_err(|error| refusal(&error));
        }
        if file.exists() && !overwrites {
            let old = std::fs::read(&file).map_err(|error| refusal(&error))?;
            if !old.is_empty() && self.held.get(&file) != Some(&old) {
                let cause = "it holds text that this session does not; `:save!` overwrites it";
                return Err(refusal(&cause));
            }
        }
        replace(&file, &text, Durability::Synced).map_err(|error| refusal(&error))?;
        self.held.insert(real_path(path), text);
        Ok(())
    }
}
