//! Saves a session as one file of IL.

use std::collections::BTreeSet;
use std::path::Path;

use super::error::Error;
use super::files::real_path;
use super::items::{self, Suffixes};
use super::session::{PRELUDE, Session};
use crate::replace::{Durability, replace};

/// Spells out an item's suffixes, since one file cannot have a private name twice.
fn with_suffixes(text: &[u8], suffixes: &Suffixes) -> Vec<u8> {
    let mut spelled = Vec::new();
    let mut copied = 0;
    for (name, span) in qbers::outline::parts(text)
        .into_iter()
        .flat_map(|it| it.globals)
    {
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
    /// Unless it `overwrites`, it refuses a file that holds anything but what the session has from it.
    pub fn save(&mut self, path: &Path, overwrites: bool) -> Result<(), Error> {
        let refusal = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot write '{}': {cause}", path.display()))
        };
        let file = real_path(path);
        let texts = self
            .items
            .iter()
            .map(|(_, it)| with_suffixes(&it.text, self.suffixes(it.file)));
        let mut text = texts.collect::<Vec<_>>().join(&b'\n');
        let prelude = items::split(PRELUDE.as_bytes(), None);
        let mut wanted: BTreeSet<_> = self.items.iter().flat_map(|it| &it.1.mentions).collect();
        for item in prelude
            .iter()
            .rev()
            .filter(|it| self.items.get(&it.name).is_none())
        {
            if wanted.contains(&item.name) {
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
                return Err(refusal(
                    &"it holds text that this session does not; `:save!` overwrites it",
                ));
            }
        }
        replace(&file, &text, Durability::Synced).map_err(|error| refusal(&error))?;
        self.held.insert(real_path(path), text);
        Ok(())
    }
}
