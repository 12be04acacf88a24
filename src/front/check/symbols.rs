//! Resolves global names across files, as a linker would.

use std::borrow::Cow;

use super::scopes::Scopes;
use super::{Declarations, Head};
use crate::base::{HashMap, HashSet, IdVec};
use crate::front::syntax::{Definition, Linkage, Mention, Name, Place, Problem};
use crate::image::{
    Binding, Format, Names, SectionFlags, SectionId, Symbol, SymbolInfo, SymbolKind,
};

#[derive(Default)]
pub(super) struct SymbolTable {
    pub facts: IdVec<Symbol, Facts>,
    scopes: Scopes,
    /// Whether a second file has begun. Until then, the first file's local names are kept among the
    /// shared ones, so that it needs no pass to list them.
    has_several_files: bool,
    /// For each file that has bodies on demand, the names that those may use.
    admitted: HashMap<usize, HashMap<Box<[u8]>, Symbol>>,
}

/// What the checker knows about a symbol, beyond the module's [`SymbolInfo`].
#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    /// The place of the name in the definition that wins, and that definition's index among the
    /// functions or the data.
    pub definition: Option<(Place, u32)>,
    /// The first use without `thread`, and the first use with it.
    uses: [Option<Place>; 2],
}

impl SymbolTable {
    /// Makes `name` mean `symbol` in `file`, even if the symbol is local to another file.
    pub fn lend(&mut self, file: usize, name: &[u8], symbol: Symbol) {
        let name = self.scopes.name(name);
        self.scopes.meanings(name).local = Some((file as u32, symbol));
    }

    /// Returns the index of a defined symbol among the functions or the data.
    pub fn definition_index(&self, symbol: Symbol) -> usize {
        self.facts[symbol]
            .definition
            .map_or(0, |(_, index)| index as usize)
    }
}

impl Declarations {
    /// Returns the index of the file whose definition a symbol means.
    pub fn defining_file(&self, symbol: Symbol) -> Option<usize> {
        let (place, _) = self.symbols.facts[symbol].definition?;
        Some(place.file as usize)
    }

    /// Lets the current file's bodies on demand use some globals, which must have been declared.
    /// Each comes as those bodies spell it, and then as the program does. Nothing is known about
    /// the bodies yet, so they may take the address of any.
    pub fn admit<'n>(&mut self, names: impl Iterator<Item = (&'n Name<'n>, &'n Name<'n>)>) {
        let mut admitted = HashMap::default();
        admitted.reserve(names.size_hint().1.unwrap_or(0));
        for (spelling, name) in names {
            let symbol = self.intern(name);
            self.module.symbols[symbol].is_addressed = true;
            admitted.insert((*spelling.bytes).into(), symbol);
        }
        self.symbols.admitted.insert(self.log.file, admitted);
    }

    /// Returns the symbol that a name means in a body on demand, if it has been admitted.
    pub fn admitted(&self, head: &Head, name: &[u8]) -> Option<Symbol> {
        self.symbols.admitted.get(&head.file)?.get(name).copied()
    }

    /// Returns whether any function's body is built on demand.
    pub fn has_bodies_on_demand(&self) -> bool {
        !self.symbols.admitted.is_empty()
    }

    /// Makes room for about `count` symbols. It must be called before any is added.
    pub fn reserve_symbols(&mut self, count: usize) {
        self.symbols.scopes.reserve(count);
        self.symbols.facts.reserve(count);
        self.module.symbols.reserve(count);
        self.heads.reserve(count / 2);
    }

    /// Makes the symbols that are local to the current file. Each file but the first calls this
    /// before adding any definition, since a name may be used before the definition that makes it
    /// local.
    pub fn declare_locals(&mut self, definitions: &[Definition]) {
        if !std::mem::replace(&mut self.symbols.has_several_files, true) {
            let is_local = |symbol| self.module.symbols[symbol].binding == Binding::Local;
            self.symbols.scopes.withdraw(is_local);
        }
        let file = self.log.file;
        for definition in definitions {
            let (name, binding) = match definition {
                Definition::Function(def) => (&def.name, def.linkage.binding(SymbolKind::Function)),
                Definition::Data(def) => (&def.name, def.linkage.binding(SymbolKind::Data)),
                _ => continue,
            };
            if binding != Binding::Local {
                continue;
            }
            let key = self.key(name);
            let id = self.symbols.scopes.name(&key);
            if self.symbols.scopes.meanings(id).local_to(file).is_none() {
                let symbol = self.add_symbol(&key, name);
                self.symbols.scopes.meanings(id).local = Some((file as u32, symbol));
            }
        }
    }

    /// Returns the key under which a name is looked up. Mach-O puts `_` before every unquoted name,
    /// so there `$"_a"` is `$a`, and `$"a"` is a different symbol. The key of the latter begins
    /// with a zero byte, which no valid name contains.
    #[inline]
    fn key<'n>(&self, name: &'n Name) -> Cow<'n, [u8]> {
        match &*name.bytes {
            bytes if !name.is_quoted || self.rules.format != Format::MachO => bytes.into(),
            [b'_', rest @ ..] if !rest.is_empty() => rest.into(),
            bytes => [b"\0", bytes].concat().into(),
        }
    }

    /// Adds a symbol, which is an import until something defines it.
    fn add_symbol(&mut self, key: &[u8], name: &Name) -> Symbol {
        let is_verbatim = key.len() > name.bytes.len();
        self.symbols.facts.push(Facts::default());
        self.module.symbols.push(SymbolInfo {
            is_verbatim,
            is_foreign: is_verbatim,
            ..SymbolInfo::import(&key[usize::from(is_verbatim)..])
        })
    }

    /// Returns the symbol that a name means in the current file, and adds one if there is none.
    pub(super) fn intern(&mut self, name: &Name) -> Symbol {
        let key = &*self.key(name);
        let id = self.symbols.scopes.name(key);
        let meanings = *self.symbols.scopes.meanings(id);
        if let Some(known) = meanings.local_to(self.log.file).or(meanings.shared) {
            return known;
        }
        let symbol = self.add_symbol(key, name);
        self.symbols.scopes.meanings(id).shared = Some(symbol);
        symbol
    }

    /// Runs the checks that need every use of every name, drops the data definitions that others
    /// have overridden, and renames the local symbols whose names cannot be written as they are.
    pub(super) fn finish_names(&mut self) {
        for symbol in self.module.symbols.ids() {
            self.check_thread_locality(symbol);
        }
        let linked = Vec::from_iter((0..self.module.data.len()).map(|it| self.is_linked_data(it)));
        let mut linked = linked.into_iter();
        self.module.data.retain(|_| linked.next() == Some(true));
        let is_invalid = |info: &SymbolInfo| info.name.is_empty() || info.name.contains(&0);
        for (symbol, _) in self.module.symbols.entries().filter(|it| is_invalid(it.1)) {
            let Facts { definition, uses } = self.symbols.facts[symbol];
            if let Some(place) = uses[0].or(uses[1]).or(definition.map(|it| it.0)) {
                self.log.file = place.file as usize;
                let message = "a global name cannot be empty or hold a zero byte";
                self.log.error(|| Problem::new(place.span, message));
            }
        }
        if self.symbols.has_several_files {
            self.rename_clashes();
        }
        if self.rules.is_assembly {
            self.adapt_names();
        }
    }

    /// Renames each local symbol that assembly cannot spell, and reports any such global one.
    fn adapt_names(&mut self) {
        let sections: HashSet<_> = self.module.sections.iter().map(|it| &it.name).collect();
        for symbol in self.module.symbols.ids() {
            let Facts { definition, uses } = self.symbols.facts[symbol];
            let names = Names {
                format: self.rules.format,
                symbols: &self.module.symbols,
            };
            let info = &names.symbols[symbol];
            let Some(reason) = names.unspellable(symbol, sections.contains(&info.name)) else {
                continue;
            };
            if info.binding == Binding::Local {
                let alias = names.alias(symbol).into_bytes().into();
                let info = &mut self.module.symbols[symbol];
                info.name = alias;
                info.is_verbatim = false;
            } else if let Some(place) = definition.map(|it| it.0).or(uses[0]).or(uses[1]) {
                let message =
                    format!("this name {reason}, so assembly cannot spell it; an object can");
                self.log.file = place.file as usize;
                self.log.error(|| Problem::new(place.span, message));
            }
        }
    }

    /// Checks that every use of a symbol agrees with its definition about `thread`. An import is
    /// thread-local if any use says so.
    fn check_thread_locality(&mut self, symbol: Symbol) {
        let facts = &self.symbols.facts[symbol];
        let info = &mut self.module.symbols[symbol];
        let (evidence, label) = match (facts.definition, facts.uses) {
            (Some((place, _)), _) => (place, "defined here"),
            (None, [_, Some(place)]) => {
                info.thread_local = true;
                (place, "used with `thread` here")
            }
            (None, _) => return,
        };
        let Some(misuse) = facts.uses[usize::from(!info.thread_local)] else {
            return;
        };
        let (fault, help) = if info.thread_local {
            let help = "write `thread` before it; data cannot hold such an address";
            ("is thread-local", help)
        } else {
            ("is not thread-local", "remove the `thread` before it")
        };
        let message = format!("`${}` {fault}", info.name.escape_ascii());
        let problem = Problem::new(misuse.span, message).help(help);
        self.log.file = misuse.file as usize;
        self.log.error(|| problem.related(evidence, label));
    }

    /// Gives a suffix to each local name that is also another symbol's.
    fn rename_clashes(&mut self) {
        let is_local = |info: &SymbolInfo| info.binding == Binding::Local;
        let fixed = self.module.symbols.iter().filter(|info| !is_local(info));
        let mut taken: HashSet<_> = fixed.map(|info| info.name.clone()).collect();
        let mut suffix = 0;
        for info in self.module.symbols.iter_mut().filter(|info| is_local(info)) {
            let stem = info.name.clone();
            while !taken.insert(info.name.clone()) {
                suffix += 1;
                info.name = [&*stem, format!(".{suffix}").as_bytes()].concat().into();
                info.suffix_length = (info.name.len() - stem.len()) as u8;
            }
        }
    }

    /// Notes a use of a name by an operand or an item of data, and returns its symbol.
    #[inline]
    pub(super) fn refer(&mut self, name: &Name, mention: Mention) -> Symbol {
        let symbol = self.intern(name);
        let info = &mut self.module.symbols[symbol];
        info.is_extern |= mention.is_extern;
        info.is_addressed |= !mention.is_callee;
        let first_use = &mut self.symbols.facts[symbol].uses[usize::from(mention.is_thread_local)];
        first_use.get_or_insert(self.log.place(name.span));
        symbol
    }

    /// Records a definition, which is at `index` among the functions or the data. Across files, a
    /// weak definition gives way to a common one, and both give way to any other. A symbol is
    /// hidden if any of its definitions says so.
    pub(super) fn define(
        &mut self,
        symbol: Symbol,
        name: &Name,
        linkage: &Linkage,
        (kind, index): (SymbolKind, usize),
        section: Option<SectionId>,
    ) {
        let binding = linkage.binding(kind);
        let info = &mut self.module.symbols[symbol];
        let facts = &mut self.symbols.facts[symbol];
        info.hidden |= linkage.hidden.is_some();
        if let Some((earlier, _)) = facts.definition {
            let is_elsewhere = earlier.file as usize != self.log.file;
            match (info.binding, binding) {
                (Binding::Common, Binding::Common) => {}
                (_, Binding::Weak) | (Binding::Global, Binding::Common) if is_elsewhere => return,
                (Binding::Weak | Binding::Common, _) if is_elsewhere => {}
                _ => {
                    let message = format!("{} is defined twice", name.quote("$"));
                    let problem = Problem::new(name.span, message);
                    return self
                        .log
                        .error(|| problem.related(earlier, "first defined here"));
                }
            }
        }
        facts.definition = Some((self.log.place(name.span), index as u32));
        info.kind = kind;
        info.binding = binding;
        info.section = section;
        let is_implied = |it| self.module.sections[it].has(SectionFlags::THREAD_LOCAL);
        info.thread_local = (linkage.thread.is_some() || section.is_some_and(is_implied))
            && binding != Binding::Common;
    }
}
