//! The definitions of a session, and how new ones replace old ones.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use qbers::jit::{Engine, Linker, Policy};
use qbers::outline::Kind as ItemKind;
use qbers::{Diagnostic, Options, Source};

use super::catalogue::{Catalogue, ItemId, ItemIds};
use super::error::Error;
use super::garbage::Garbage;
use super::items::{self, FileId, Item, Name, Names, Suffixes, lossy};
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
    pub items: Catalogue,
    pub files: Vec<File>,
    /// This many suffixes have been tried for each private name.
    pub suffixes_tried: BTreeMap<Name, usize>,
    /// By name, with its `%`.
    pub bindings: BTreeMap<Vec<u8>, Value>,
    /// For each file, by its real path, a text of it that saving would lose nothing of.
    pub held: BTreeMap<PathBuf, Vec<u8>>,
    awaited: RefCell<Awaited>,
    pub garbage: Garbage,
}

/// A file that has been loaded, or that failed to load.
pub(super) struct File {
    pub path: PathBuf,
    pub real_path: PathBuf,
    pub suffixes: Suffixes,
}

/// Names that were used before they were defined. Each has a span of addresses that fault.
#[derive(Default)]
struct Awaited {
    /// Each span is for this name.
    spans: Vec<Name>,
    /// These names have not been found in a library since, and have these spans.
    missing: BTreeMap<Name, usize>,
}

/// IL that was typed, or that is the whole of a file.
pub(super) struct Text {
    pub file: Option<FileId>,
    pub bytes: Vec<u8>,
    pub items: Vec<Item>,
    pub suffixes: Suffixes,
}

impl Text {
    pub fn new(file: Option<FileId>, bytes: Vec<u8>) -> Text {
        Text {
            file,
            items: items::split(&bytes, file),
            bytes,
            suffixes: Suffixes::new(),
        }
    }

    pub fn globals(&self) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(|it| it.kind != ItemKind::Type)
    }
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
            items: Catalogue::default(),
            files: Vec::new(),
            suffixes_tried: BTreeMap::new(),
            bindings: BTreeMap::new(),
            held: BTreeMap::new(),
            awaited: RefCell::default(),
            garbage: Garbage::default(),
        })
    }

    /// The names that definitions use, and that are still missing.
    pub fn undefined(&self) -> Names {
        let mut names = Names::from_iter(self.awaited.borrow().missing.keys().cloned());
        names.retain(|it| self.items.get(it).is_none() && self.items.users(it).next().is_some());
        names
    }

    fn stand_in(&self, name: &[u8]) -> usize {
        let Awaited { spans, missing } = &mut *self.awaited.borrow_mut();
        let index = *missing.entry(name.into()).or_insert_with(|| {
            spans.push(name.into());
            spans.len() - 1
        });
        FORBIDDEN + (2 * index + 1) * REACH
    }

    /// The undefined name that a faulting address stands in for.
    pub fn awaited_at(&self, address: usize) -> Option<Name> {
        let index = address.checked_sub(FORBIDDEN)? / (2 * REACH);
        self.awaited.borrow().spans.get(index).cloned()
    }

    /// Returns what has been added to the names in an item's text.
    pub fn suffixes(&self, file: Option<FileId>) -> &Suffixes {
        static NONE: Suffixes = Suffixes::new();
        file.map_or(&NONE, |it| &self.files[it.0].suffixes)
    }

    pub fn source_name(&self, file: Option<FileId>) -> String {
        file.map_or(INPUT.into(), |it| {
            self.files[it.0].path.to_string_lossy().into()
        })
    }

    pub fn define_typed(&mut self, entry: &[u8]) -> Result<(), Error> {
        let text = Text::new(None, entry.to_vec());
        let names = text.globals().map(|it| it.name.clone()).collect();
        self.define(vec![text], &names).map(drop)
    }

    /// Adds texts as one piece, in the place of what their files held before. The definitions of the
    /// names in `replacing` replace the last, and the engine links the rest by their linkage.
    ///
    /// Returns the files of which a definition has given way to another file's.
    pub fn define(&mut self, texts: Vec<Text>, replacing: &Names) -> Result<Vec<FileId>, Error> {
        texts
            .iter()
            .for_each(|it| self.garbage.note_text(&it.bytes));
        let defined: Names = (texts.iter().flat_map(Text::globals))
            .map(|it| it.name.clone())
            .collect();
        let files = texts.iter().filter_map(|it| it.file);
        let outdated: ItemIds = files.flat_map(|it| self.items.of_file(it)).collect();
        let is_replaced =
            |id: ItemId| outdated.contains(&id) || defined.contains(&self.items[id].name);
        let may_move = |name: &[u8]| {
            self.items
                .get(name)
                .is_some_and(|it| it.kind == ItemKind::Data)
                || self.items.users(name).all(is_replaced)
        };
        let before = self.addresses(&defined);
        let sources: Vec<_> = (texts.iter())
            .map(|it| Source::new(self.source_name(it.file), &it.bytes))
            .collect();
        let policy = Forgiving {
            session: self,
            suffixes: texts.iter().map(|it| &it.suffixes).collect(),
            replacing,
            may_move: &may_move,
        };
        for warning in policy.add(&sources)? {
            super::tell(&warning);
        }
        drop(sources);

        for id in outdated {
            if let Some(gone) = self.items.remove(id)
                && !defined.contains(&gone.name)
            {
                self.forget(&gone.name)?;
            }
        }
        let first_new = self.items.next_id();
        let incomplete = self.keep(texts);
        let moved = self.moved(&defined, &before);
        self.update_users(&moved, first_new)?;
        // A piece that has only types is garbage from the start.
        self.garbage
            .note_replaced(before.iter().flatten().count().max(1));
        if self.garbage.is_due(self.items.len()) {
            // SAFETY: no code is running or suspended. The engine keeps what has moved, since the session
            // takes the address of every definition.
            unsafe { self.engine.collect() };
        }
        Ok(incomplete)
    }

    /// Frees a name. Whatever points to its definition keeps that.
    pub fn forget(&mut self, name: &[u8]) -> Result<(), Error> {
        self.engine.remove(&lossy(name))?;
        self.garbage.keep_for_good();
        if let Some(id) = self.items.id_of(name) {
            self.items.remove(id);
        }
        Ok(())
    }

    /// Lists the items that the engine has linked. Returns the files that have lost any.
    fn keep(&mut self, texts: Vec<Text>) -> Vec<FileId> {
        // Loading a file again would otherwise repeat its types.
        let is_known = |it: &Item| {
            self.items
                .get(&it.name)
                .is_some_and(|old| old.text == it.text)
        };
        let has_new_types = (texts.iter().flat_map(|it| &it.items))
            .any(|it| it.kind == ItemKind::Type && !is_known(it));
        let first_new = self.items.next_id();
        let mut incomplete = Vec::new();
        for text in texts {
            let source = self.source_name(text.file);
            if let Some(file) = text.file {
                self.files[file.0].suffixes = text.suffixes;
            }
            for item in text.items {
                if item.kind == ItemKind::Type {
                    if has_new_types {
                        self.items.add(item);
                    }
                    continue;
                }
                let linked = self.engine.definition(&lossy(&item.name));
                if !linked.is_ok_and(|it| it.source() == Some(&source)) {
                    incomplete.extend(item.file);
                    continue;
                }
                if let Some(id) = self.items.id_of(&item.name) {
                    let old = &self.items[id];
                    // One text may have `common` data twice, and then it has the greater size.
                    if id >= first_new && old.size >= item.size {
                        continue;
                    }
                    if item.file.is_some() && old.file != item.file {
                        incomplete.extend(old.file);
                    }
                }
                self.items.add(item);
            }
        }
        incomplete
    }

    fn addresses(&self, names: &Names) -> Vec<Option<usize>> {
        names
            .iter()
            .map(|name| Some(self.engine.address(&lossy(name)).ok()?.addr()))
            .collect()
    }

    /// Returns those of the names that no longer have the [addresses](Self::addresses) that they had.
    fn moved(&self, names: &Names, before: &[Option<usize>]) -> Names {
        let after = self.addresses(names);
        let changes = names.iter().zip(before.iter().zip(&after));
        let moved = changes.filter(|(_, (before, after))| before != after);
        moved.map(|(name, _)| name.clone()).collect()
    }

    /// Loads a shared library, in which whatever was missing may be found.
    pub fn load_library(&mut self, path: &str) -> Result<(), Error> {
        // SAFETY: the user asked for this library, and the guard catches its faults.
        self.linker = unsafe { self.linker.clone().library(path) }?;
        self.engine.set_linker(self.linker.clone());
        self.garbage.keep_for_good();
        let undefined = self.undefined();
        // Linking again notes those that are still missing.
        let missing = &mut self.awaited.get_mut().missing;
        missing.retain(|name, _| !undefined.contains(name));
        self.update_users(&undefined, self.items.next_id())
    }

    fn users(&self, names: &Names) -> ItemIds {
        names.iter().flat_map(|it| self.items.users(it)).collect()
    }

    /// Compiles again the items before `first_new` that name something that has `moved`.
    fn update_users(&self, moved: &Names, first_new: ItemId) -> Result<(), Error> {
        let mut stale = self.users(moved);
        stale.retain(|&it| it < first_new);
        self.refresh(&stale)
    }

    /// Compiles items again. That resets data, which stays in its place unless each thread has a
    /// copy. The functions that use such data follow it.
    pub fn refresh(&self, stale: &ItemIds) -> Result<(), Error> {
        let names = stale
            .iter()
            .map(|&it| self.items[it].name.clone())
            .collect();
        let before = self.addresses(&names);
        self.recompile(stale)?;
        let moved = self.moved(&names, &before);
        let mut users = self.users(&moved);
        users.retain(|it| self.items[*it].kind == ItemKind::Function && !stale.contains(it));
        self.recompile(&users)
    }

    pub fn recompile(&self, wanted: &ItemIds) -> Result<(), Error> {
        // A file with suffixes needs a source of its own. All else can share one.
        let mut groups = BTreeMap::<Option<FileId>, ItemIds>::new();
        for &id in wanted {
            let mut file = self.items[id].file;
            if self.suffixes(file).is_empty() {
                file = None;
            }
            groups.entry(file).or_default().insert(id);
        }
        if groups.is_empty() {
            return Ok(());
        }
        let sources: Vec<_> = (groups.values())
            .map(|it| Source::new(INPUT, self.items.join(it)))
            .collect();
        let policy = Forgiving {
            session: self,
            suffixes: groups.keys().map(|&it| self.suffixes(it)).collect(),
            replacing: &wanted
                .iter()
                .map(|&it| self.items[it].name.clone())
                .collect(),
            may_move: &|_| true,
        };
        policy.add(&sources).map(drop)
    }
}

/// How the engine is to take one piece of the session's.
struct Forgiving<'a> {
    session: &'a Session,
    /// Each source has these.
    suffixes: Vec<&'a Suffixes>,
    /// The definitions of these names replace the last, whatever their linkage.
    replacing: &'a Names,
    /// It allows the names whose users will be compiled again.
    may_move: &'a dyn Fn(&[u8]) -> bool,
}

impl Forgiving<'_> {
    fn add(&self, sources: &[Source]) -> Result<Vec<Diagnostic>, Error> {
        // SAFETY: the user asked for this code to run, and the guard catches its faults.
        Ok(unsafe { self.session.engine.add_with(sources, self) }?)
    }
}

impl Policy for Forgiving<'_> {
    fn stand_in(&self, name: &[u8]) -> Option<*const u8> {
        Some(self.session.stand_in(name) as *const u8)
    }

    fn may_move(&self, name: &[u8]) -> bool {
        (self.may_move)(name)
    }

    fn name_for(&self, source: usize, written: &[u8]) -> Option<Vec<u8>> {
        let name = items::suffixed(written, self.suffixes[source]);
        (name != written || self.replacing.contains(&name)).then_some(name)
    }
}
