//! The definitions of a session, and how new ones replace old ones.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::items::{self, Item, ItemKind, Name, Names};
use super::value::Value;
use crate::arch::host::FORBIDDEN;
use crate::jit::pieces::Rules;
use crate::jit::{Engine, Linker};
use crate::{Error, Options, Source};

const PRELUDE: &str = include_str!("../../runtime/prelude.ssa");

/// What messages call typed text.
pub(super) const INPUT: &str = "<input>";

/// How far an access can be from an undefined name and still be blamed on it.
const REACH: usize = 1 << 24;

pub(super) struct Session {
    pub engine: Engine,
    /// The latest definition of each global, and every definition of a type, oldest first.
    pub items: Vec<Item>,
    pub files: Vec<PathBuf>,
    /// By name, with its `%`.
    pub bindings: BTreeMap<Vec<u8>, Value>,
    /// How many string literals have been given a name.
    pub strings: usize,
    /// Names that were used before they were defined. Each has a span of addresses that fault.
    awaited: RefCell<Vec<Name>>,
}

impl Session {
    pub fn new(linker: Linker, options: Options) -> Result<Session, Error> {
        let engine = Engine::new(linker, options);
        // SAFETY: the prelude has no constructors and replaces nothing.
        unsafe { engine.add(&[Source::new("prelude.ssa", PRELUDE)]) }?;
        Ok(Session {
            engine,
            items: Vec::new(),
            files: Vec::new(),
            bindings: BTreeMap::new(),
            strings: 0,
            awaited: RefCell::default(),
        })
    }

    pub fn item(&self, name: &[u8]) -> Option<&Item> {
        self.items.iter().rfind(|item| item.name == name)
    }

    /// The names that definitions use, and that are still missing.
    pub fn undefined(&self) -> Names {
        let is_used = |name: &Name| self.items.iter().any(|it| it.mentions.contains(name));
        let mut names = Names::from_iter(self.awaited.borrow().clone());
        names.retain(|name| self.item(name).is_none() && is_used(name));
        names
    }

    fn stand_in(&self, name: &[u8]) -> usize {
        let awaited = &mut *self.awaited.borrow_mut();
        let index = awaited.iter().position(|it| it == name).unwrap_or_else(|| {
            awaited.push(name.into());
            awaited.len() - 1
        });
        FORBIDDEN + (2 * index + 1) * REACH
    }

    /// The undefined name that a faulting address stands in for.
    pub fn awaited_at(&self, address: usize) -> Option<Name> {
        self.awaited
            .borrow()
            .get(address.checked_sub(FORBIDDEN)? / (2 * REACH))
            .cloned()
    }

    /// IL that holds the definition of `name`.
    pub fn text_of(&self, name: &[u8]) -> Vec<u8> {
        match self.item(name) {
            Some(_) => items::join(&self.items, |item| item.name == name),
            None => PRELUDE.into(),
        }
    }

    /// Loads a file, in place of what it held before.
    pub fn load(&mut self, path: &Path) -> Result<(), Error> {
        let text = std::fs::read(path)
            .map_err(|error| Error::new(format!("cannot open '{}': {error}", path.display())))?;
        let identity = path.canonicalize().ok();
        let known = self
            .files
            .iter()
            .find(|it| it.canonicalize().ok() == identity);
        let file = known.cloned().unwrap_or_else(|| {
            // Even if it fails now, so that `:reload` tries it again.
            self.files.push(path.to_owned());
            path.to_owned()
        });
        let text = self.keep_apart(Source::new("", text).text(), &file)?;
        self.define(&text, Some(&file))
    }

    /// Where two files define one name and one of them does not export it, gives that one a suffix.
    fn keep_apart(&mut self, text: &[u8], file: &Path) -> Result<Vec<u8>, Error> {
        let mut suffixes = self.suffixes(&items::split(text, None), file);
        let own = suffixes.remove(file).unwrap_or_default();
        for (other, suffixes) in suffixes {
            let whole = items::join(&self.items, |it| it.file.as_ref() == Some(&other));
            self.define(&items::rename(&whole, &suffixes), Some(&other))?;
        }
        Ok(items::rename(text, &own))
    }

    /// For each file, the names that must give way when `file` defines `new`.
    fn suffixes(&self, new: &[Item], file: &Path) -> BTreeMap<PathBuf, BTreeMap<Name, String>> {
        let is_foreign = |it: &&Item| it.file.as_deref().is_some_and(|it| it != file);
        let foreign = self.items.iter().filter(is_foreign);
        let taken: BTreeSet<_> = foreign.clone().chain(new).map(|it| &it.name).collect();
        let foreign: BTreeMap<_, _> = foreign.map(|it| (&it.name, it)).collect();
        let mut suffixes = BTreeMap::<_, BTreeMap<_, _>>::new();
        for item in new.iter().filter(|it| it.kind != ItemKind::Type) {
            let owner = match foreign.get(&item.name) {
                Some(_) if !item.exported => file.to_owned(),
                Some(Item {
                    exported: false,
                    file: Some(other),
                    ..
                }) => other.clone(),
                _ => continue,
            };
            let is_free = |it: &String| !taken.contains(&[&item.name, it.as_bytes()].concat());
            let suffix = (1..).map(|number| format!(".{number}")).find(is_free);
            let renamed = suffix.map(|suffix| (item.name.clone(), suffix));
            suffixes.entry(owner).or_default().extend(renamed);
        }
        suffixes
    }

    /// Adds definitions that were typed, or that are the whole of a file.
    pub fn define(&mut self, text: &[u8], file: Option<&Path>) -> Result<(), Error> {
        let new = items::split(text, file);
        let defined: BTreeSet<&[u8]> = new.iter().map(|it| &*it.name).collect();
        let is_replaced = |it: &Item| {
            it.kind != ItemKind::Type
                && (defined.contains(&*it.name) || file.is_some() && it.file.as_deref() == file)
        };
        let is_unused = |name: &[u8]| {
            !(self.items.iter()).any(|it| !is_replaced(it) && it.mentions.contains(name))
        };
        let before = self.addresses(&defined);
        let name = file.map_or(INPUT.into(), Path::to_string_lossy);
        for warning in self.add(Source::new(name, text), &is_unused)? {
            super::tell(&warning);
        }

        for gone in self.items.extract_if(.., |it| is_replaced(it)) {
            if !defined.contains(&*gone.name) {
                self.engine.pieces().remove(&gone.name)?;
            }
        }
        let (mut fresh, mut moved) = (Names::new(), Names::new());
        for ((name, before), after) in defined.iter().zip(before).zip(self.addresses(&defined)) {
            moved.extend((before != after).then(|| name.to_vec()));
            fresh.extend(before.is_none().then(|| name.to_vec()));
        }
        let older = self.items.len();
        self.keep(new);
        self.update_users(older, &fresh, &moved)
    }

    fn addresses(&self, names: &BTreeSet<&[u8]>) -> Vec<Option<usize>> {
        let pieces = self.engine.pieces();
        names
            .iter()
            .map(|name| pieces.address_of(name).ok())
            .collect()
    }

    fn keep(&mut self, mut new: Vec<Item>) {
        // Loading a file again would otherwise repeat its types.
        let is_type = |it: &Item| it.kind == ItemKind::Type;
        let is_known = |it: &Item| self.item(&it.name).is_some_and(|old| old.text == it.text);
        if new.iter().all(|it| !is_type(it) || is_known(it)) {
            new.retain(|it| !is_type(it));
        }
        self.items.extend(new);
    }

    /// Loads a shared library, in which whatever was missing may be found.
    pub fn load_library(&mut self, path: &str) -> Result<(), Error> {
        let linker = self.engine.pieces().imports.linker.clone();
        // SAFETY: the user asked for this library, and the guard catches its faults.
        self.engine.pieces().imports.linker = unsafe { linker.library(path) }?;
        let missing = self.undefined();
        // The other names keep their addresses. Linking again notes those that are still missing.
        for name in self.awaited.get_mut() {
            if missing.contains(name) {
                name.clear();
            }
        }
        self.update_users(self.items.len(), &missing, &missing)
    }

    /// Compiles again those of the first `older` items that name something that has `moved`.
    /// That resets data, so it is done to data only if it was waiting for something `fresh`.
    fn update_users(&self, older: usize, fresh: &Names, moved: &Names) -> Result<(), Error> {
        let users = |items: &[Item], kind, names: &Names| -> Names {
            let is_user = |it: &&Item| it.kind == kind && !it.mentions.is_disjoint(names);
            let users = items.iter().filter(is_user);
            users.map(|it| it.name.clone()).collect()
        };
        let mut stale = users(&self.items[..older], ItemKind::Function, moved);
        let mut reset = users(&self.items[..older], ItemKind::Data, fresh);
        while !reset.is_empty() {
            stale.extend(users(&self.items, ItemKind::Function, &reset));
            stale.extend(reset.iter().cloned());
            reset = &users(&self.items, ItemKind::Data, &reset) - &stale;
        }
        if stale.is_empty() {
            return Ok(());
        }
        self.recompile(|it| stale.contains(&it.name))
    }

    pub fn recompile(&self, wanted: impl Fn(&Item) -> bool) -> Result<(), Error> {
        let source = Source::new(INPUT, items::join(&self.items, wanted));
        self.add(source, &|_| false).map(drop)
    }

    fn add(
        &self,
        source: Source,
        may_change: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Vec<crate::Diagnostic>, Error> {
        let rules = Rules {
            stand_in: &|name| Some(self.stand_in(name)),
            may_change,
        };
        // SAFETY: the user asked for this code to run, and the guard catches its faults.
        unsafe { self.engine.add_with(&[source], rules) }
    }
}
