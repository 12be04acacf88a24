//! The definitions of a session, and how new ones replace old ones.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use qbers::jit::{Engine, Linker, Policy};
use qbers::outline::Kind as ItemKind;
use qbers::{Diagnostic, Options, Source};

use super::error::Error;
use super::items::{self, Item, Name, Names, lossy};
use super::value::Value;

/// The start of a vast span of addresses at which every access faults, and is reported exactly.
const FORBIDDEN: usize = 0xffff_c000_0000_0000;

pub(super) const PRELUDE: &str = include_str!("../../../runtime/prelude.ssa");

/// What messages call typed text.
pub(super) const INPUT: &str = "<input>";

/// How far an access can be from an undefined name and still be blamed on it.
const REACH: usize = 1 << 24;

pub(super) struct Session {
    pub engine: Engine,
    pub options: Options,
    linker: Linker,
    /// The latest definition of each global, and every definition of a type, oldest first.
    pub items: Vec<Item>,
    pub files: Vec<PathBuf>,
    /// By name, with its `%`.
    pub bindings: BTreeMap<Vec<u8>, Value>,
    /// For each file, by its real path, a text of it that saving would lose nothing of.
    pub held: BTreeMap<PathBuf, Vec<u8>>,
    /// Names that were used before they were defined. Each has a span of addresses that fault.
    awaited: RefCell<Vec<Name>>,
}

impl Session {
    pub fn new(linker: Linker, options: Options) -> Result<Session, Error> {
        let engine = Engine::new(linker.clone(), options.clone());
        // SAFETY: the prelude has no constructors and replaces nothing.
        unsafe { engine.add(&[Source::new("prelude.ssa", PRELUDE)]) }?;
        Ok(Session {
            engine,
            options,
            linker,
            items: Vec::new(),
            files: Vec::new(),
            bindings: BTreeMap::new(),
            held: BTreeMap::new(),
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

    /// Adds definitions that were typed, or that are the whole of some files.
    pub fn define(&mut self, texts: &[(Option<PathBuf>, Vec<u8>)]) -> Result<(), Error> {
        let new: Vec<_> = (texts
            .iter()
            .flat_map(|(file, text)| items::split(text, file.as_deref())))
        .collect();
        let defined: BTreeSet<&[u8]> = new.iter().map(|it| &*it.name).collect();
        let is_replaced = |it: &Item| {
            it.kind != ItemKind::Type
                && (defined.contains(&*it.name)
                    || it.file.is_some() && texts.iter().any(|text| text.0 == it.file))
        };
        let may_change = |name: &[u8]| {
            self.item(name).is_some_and(|it| it.kind == ItemKind::Data)
                || !(self.items.iter()).any(|it| !is_replaced(it) && it.mentions.contains(name))
        };
        let before = self.addresses(&defined);
        let sources = texts.iter().map(|(file, text)| {
            Source::new(
                file.as_ref()
                    .map_or(INPUT.into(), |it| it.to_string_lossy()),
                text,
            )
        });
        for warning in self.add(&sources.collect::<Vec<_>>(), &may_change)? {
            super::tell(&warning);
        }

        for gone in self.items.extract_if(.., |it| is_replaced(it)) {
            if !defined.contains(&*gone.name) {
                self.engine.remove(&lossy(&gone.name))?;
            }
        }
        let mut moved = Names::new();
        for ((name, before), after) in defined.iter().zip(before).zip(self.addresses(&defined)) {
            moved.extend((before != after).then(|| name.to_vec()));
        }
        let older = self.items.len();
        self.keep(new);
        self.update_users(older, &moved)
    }

    fn addresses(&self, names: &BTreeSet<&[u8]>) -> Vec<Option<usize>> {
        names
            .iter()
            .map(|name| Some(self.engine.address(&lossy(name)).ok()?.addr()))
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
        // SAFETY: the user asked for this library, and the guard catches its faults.
        self.linker = unsafe { self.linker.clone().library(path) }?;
        self.engine.set_linker(self.linker.clone());
        let missing = self.undefined();
        // The other names keep their addresses. Linking again notes those that are still missing.
        for name in self.awaited.get_mut() {
            if missing.contains(name) {
                name.clear();
            }
        }
        self.update_users(self.items.len(), &missing)
    }

    /// Compiles again those of the first `older` items that name something that has `moved`.
    /// That resets data, which stays in its place unless each thread has a copy.
    fn update_users(&self, older: usize, moved: &Names) -> Result<(), Error> {
        let users = |items: &[Item], kind, names: &Names| -> Names {
            let is_user = |it: &&Item| it.kind == kind && !it.mentions.is_disjoint(names);
            let users = items.iter().filter(is_user);
            users.map(|it| it.name.clone()).collect()
        };
        let mut stale = users(&self.items[..older], ItemKind::Function, moved);
        stale.extend(users(&self.items[..older], ItemKind::Data, moved));
        if stale.is_empty() {
            return Ok(());
        }
        let names = stale.iter().map(|it| &it[..]).collect();
        let before = self.addresses(&names);
        self.recompile(|it| stale.contains(&it.name))?;
        let places = stale.iter().zip(before).zip(self.addresses(&names));
        let moved: Names = places
            .filter(|it| it.0.1 != it.1)
            .map(|it| it.0.0.clone())
            .collect();
        let is_user = |it: &Item| it.kind == ItemKind::Function && !it.mentions.is_disjoint(&moved);
        if moved.is_empty() {
            Ok(())
        } else {
            self.recompile(is_user)
        }
    }

    pub fn recompile(&self, wanted: impl Fn(&Item) -> bool) -> Result<(), Error> {
        let source = Source::new(INPUT, items::join(&self.items, wanted));
        self.add(&[source], &|_| true).map(drop)
    }

    fn add(
        &self,
        sources: &[Source],
        may_change: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Vec<Diagnostic>, Error> {
        // SAFETY: the user asked for this code to run, and the guard catches its faults.
        Ok(unsafe { self.engine.add_with(sources, &Forgiving(self, may_change)) }?)
    }
}

/// With the names whose users will be compiled again.
struct Forgiving<'a>(&'a Session, &'a dyn Fn(&[u8]) -> bool);

impl Policy for Forgiving<'_> {
    fn stand_in(&self, name: &[u8]) -> Option<*const u8> {
        Some(self.0.stand_in(name) as *const u8)
    }

    fn may_move(&self, name: &[u8]) -> bool {
        self.1(name)
    }

    fn ignores_linkage(&self) -> bool {
        true
    }
}
