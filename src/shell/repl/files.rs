//! Loading files, which link as they would under `--run`, and saving the session.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use qbers::outline::{Binding, Kind as ItemKind};

use super::error::{Error, shown};
use super::items::{self, Item, Name};
use super::session::{PRELUDE, Session};
use crate::replace::{Durability, replace};

type Suffixes = BTreeMap<PathBuf, BTreeMap<Name, String>>;

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// Among exports of one name, the strongest is linked.
fn strength(item: &Item) -> u8 {
    match item.binding {
        Binding::Weak => 0,
        Binding::Common => 1,
        _ => 2,
    }
}

impl Session {
    /// Loads files together, in place of what they held before.
    pub fn load(&mut self, paths: &[PathBuf]) -> Result<(), Error> {
        let mut originals = Vec::new();
        for path in paths {
            let text = std::fs::read(path).map_err(|error| {
                Error::new(format!("cannot open '{}': {error}", path.display()))
            })?;
            let known = self
                .files
                .iter()
                .find(|it| identity(it) == identity(path))
                .cloned();
            // It is listed even if it fails now, so that `:reload` tries it again.
            originals.push((
                known.unwrap_or_else(|| self.files.push_mut(path.clone()).clone()),
                text,
            ));
        }
        let mut texts: Vec<_> = (originals.iter())
            .map(|(file, text)| {
                (
                    Some(file.clone()),
                    text.strip_prefix("\u{feff}".as_bytes())
                        .unwrap_or(text)
                        .to_vec(),
                )
            })
            .collect();
        let mut suffixes = self.suffixes(&texts);
        for (file, text) in &mut texts {
            let own = file.as_ref().and_then(|it| suffixes.remove(it));
            *text = items::rename(text, &own.unwrap_or_default());
        }
        for (other, suffixes) in suffixes {
            let whole = items::join(&self.items, |it| it.file.as_ref() == Some(&other));
            self.define(&[(Some(other), items::rename(&whole, &suffixes))])?;
        }
        let incomplete = self.drop_the_weaker(&mut texts)?;
        self.define(&texts)?;
        for (file, text) in originals {
            self.held.insert(identity(&file), text);
        }
        incomplete
            .iter()
            .for_each(|file| _ = self.held.remove(&identity(file)));
        Ok(())
    }

    /// The definitions of loaded files that these texts do not replace.
    fn other_items<'a>(
        &'a self,
        texts: &'a [(Option<PathBuf>, Vec<u8>)],
    ) -> impl Iterator<Item = &'a Item> {
        let is_other = |it: &&Item| it.file.is_some() && texts.iter().all(|text| text.0 != it.file);
        self.items.iter().filter(is_other)
    }

    /// For each file, the private names that another file also defines or imports.
    fn suffixes(&self, texts: &[(Option<PathBuf>, Vec<u8>)]) -> Suffixes {
        let new: Vec<_> = (texts
            .iter()
            .flat_map(|(file, text)| items::split(text, file.as_deref())))
        .collect();
        let all: Vec<_> = self
            .other_items(texts)
            .chain(&new)
            .filter(|it| it.kind != ItemKind::Type)
            .collect();
        let private = || all.iter().filter(|it| it.binding == Binding::Local);
        let owned: BTreeSet<_> = private().map(|it| (&it.name, &it.file)).collect();
        let mentions = all
            .iter()
            .flat_map(|item| item.mentions.iter().map(|name| (name, &item.file)));
        let mut taken: BTreeSet<_> = mentions
            .filter(|it| !owned.contains(it))
            .map(|it| it.0.clone())
            .collect();
        let mut suffixes = Suffixes::new();
        for item in private() {
            let with = |suffix: &str| [&item.name, suffix.as_bytes()].concat();
            if !taken.insert(item.name.clone())
                && let Some(file) = &item.file
                && let Some(suffix) = (1..)
                    .map(|number| format!(".{number}"))
                    .find(|it| owned.iter().all(|own| *own.0 != with(it)) && taken.insert(with(it)))
            {
                suffixes
                    .entry(file.clone())
                    .or_default()
                    .insert(item.name.clone(), suffix);
            }
        }
        suffixes
    }

    /// Blanks out each export that gives way to another file's. Returns the files that lose one.
    fn drop_the_weaker(
        &self,
        texts: &mut [(Option<PathBuf>, Vec<u8>)],
    ) -> Result<Vec<PathBuf>, Error> {
        let new: Vec<_> = (texts
            .iter()
            .flat_map(|(file, text)| items::split(text, file.as_deref())))
        .collect();
        let others: Vec<_> = self.other_items(texts).cloned().collect();
        let (mut winners, mut losers) = (BTreeMap::<&Name, &Item>::new(), Vec::new());
        for item in others
            .iter()
            .chain(&new)
            .filter(|it| it.binding != Binding::Local)
        {
            let winner = winners.entry(&item.name).or_insert(item);
            if winner.file == item.file {
                continue;
            } else if (winner.binding, item.binding) == (Binding::Global, Binding::Global) {
                let [first, second] = [*winner, item].map(|it| it.file.clone().unwrap_or_default());
                let (name, first, second) = (shown(&item.name), first.display(), second.display());
                return Err(Error::new(format!(
                    "{name} is defined twice, in {first} and {second}"
                )));
            }
            let rank = |it: &Item| {
                (
                    strength(it),
                    if it.binding == Binding::Common {
                        it.size
                    } else {
                        0
                    },
                )
            };
            losers.push(if rank(item) > rank(winner) {
                std::mem::replace(winner, item)
            } else {
                item
            });
        }
        for (file, text) in texts {
            for loser in losers.iter().filter(|it| it.file == *file) {
                let bytes = text[loser.span.clone()].iter_mut();
                bytes
                    .filter(|it| !it.is_ascii_whitespace())
                    .for_each(|byte| *byte = b' ');
            }
        }
        Ok(losers
            .into_iter()
            .filter_map(|it| it.file.clone())
            .collect())
    }

    /// Unless it `overwrites`, it refuses a file that holds anything but what the session has from it.
    pub fn save(&mut self, path: &Path, overwrites: bool) -> Result<(), Error> {
        let refusal = |cause: &dyn std::fmt::Display| {
            Error::new(format!("cannot write '{}': {cause}", path.display()))
        };
        let (file, mut text) = (identity(path), items::join(&self.items, |_| true));
        let prelude = items::split(PRELUDE.as_bytes(), None);
        let mut wanted: BTreeSet<_> = self.items.iter().flat_map(|it| &it.mentions).collect();
        for item in prelude
            .iter()
            .rev()
            .filter(|it| self.item(&it.name).is_none())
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
        self.held.insert(identity(path), text);
        Ok(())
    }
}
