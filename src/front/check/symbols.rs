//! Resolves global names across files, as a linker would.
//!
//! A name may be used before the definition that makes it local. That is harmless in the first
//! file, where there is nothing else for it to mean. Later files are surveyed for their local
//! names before they are read.

use std::borrow::Cow;

use super::{Reader, Rules, survey};
use crate::base::{HashMap, HashSet, IdVec};
use crate::front::syntax::{Definition, Linkage, Log, Mention, Place, Problem, Span};
use crate::front::text::decode_global;
use crate::image::{
    self, Binding, SectionFlags, SectionId, Symbol, SymbolInfo, SymbolKind, Symbols,
};
use crate::ir::{Module, SigId};

#[derive(Default)]
pub(super) struct SymbolTable<'s> {
    pub infos: Symbols,
    pub facts: IdVec<Symbol, Facts>,
    /// The calls of symbols by name. A run of like calls is listed once.
    pub calls: Vec<(Symbol, Call, Place)>,
    shared: HashMap<Cow<'s, [u8]>, Symbol>,
    /// The local names of the file being read, unless it is the first.
    private: HashMap<Cow<'s, [u8]>, Symbol>,
    has_several_files: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Facts {
    /// The name in the definition that counts, and its index among the functions or the data.
    pub definition: Option<(Place, usize)>,
    /// The first use without `thread`, and the first with.
    uses: [Option<Place>; 2],
    last_call: Option<Call>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Call {
    pub signature: SigId,
    pub uses_result: bool,
}

fn binding(linkage: Linkage, kind: SymbolKind) -> Binding {
    if linkage.common.is_some() && kind == SymbolKind::Data {
        Binding::Common
    } else if linkage.weak.is_some() {
        Binding::Weak
    } else if linkage.export.is_some() || linkage.hidden.is_some() {
        Binding::Global
    } else {
        Binding::Local
    }
}

fn import(infos: &mut Symbols, facts: &mut IdVec<Symbol, Facts>, name: &[u8]) -> Symbol {
    facts.push(Facts::default());
    infos.push(SymbolInfo::import(name))
}

impl<'s> SymbolTable<'s> {
    pub fn begin_file(&mut self, text: &'s [u8], file: usize) {
        if file == 0 {
            return;
        }
        if !std::mem::replace(&mut self.has_several_files, true) {
            (self.shared).retain(|_, symbol| self.infos[*symbol].binding != Binding::Local);
        }
        self.private = HashMap::default();
        survey(text, |definition| {
            let (name, binding) = match definition {
                Definition::Function(def) => (def.name, binding(def.linkage, SymbolKind::Function)),
                Definition::Data(def) => (def.name, binding(def.linkage, SymbolKind::Data)),
                _ => return,
            };
            if binding == Binding::Local {
                let entry = self.private.entry(decode_global(&text[name.range()]));
                entry.or_insert_with_key(|name| import(&mut self.infos, &mut self.facts, name));
            }
        });
    }

    pub fn find(&mut self, text: &'s [u8], span: Span) -> Symbol {
        let name = decode_global(&text[span.range()]);
        if let Some(&symbol) = self.private.get(&name) {
            return symbol;
        }
        let entry = self.shared.entry(name);
        *entry.or_insert_with_key(|name| import(&mut self.infos, &mut self.facts, name))
    }

    /// Where a defined symbol is among the functions or the data.
    pub fn definition_index(&self, symbol: Symbol) -> usize {
        self.facts[symbol].definition.map_or(0, |(_, index)| index)
    }

    pub fn note_call(&mut self, symbol: Symbol, call: Call, place: Place) {
        if self.facts[symbol].last_call.replace(call) != Some(call) {
            self.calls.push((symbol, call, place));
        }
    }

    /// Hands the symbols to the module, which loses the definitions that others overrode.
    pub fn finish(mut self, module: &mut Module, rules: Rules, log: &mut Log) {
        for symbol in self.infos.ids() {
            self.check_thread_locality(symbol, log);
        }
        let counts = |symbol, kind, index| {
            self.infos[symbol].kind == kind && Some(self.definition_index(symbol)) == index
        };
        let mut indices = 0..;
        (module.functions).retain(|it| counts(it.symbol, SymbolKind::Function, indices.next()));
        let mut indices = 0..;
        (module.data).retain(|it| counts(it.symbol, SymbolKind::Data, indices.next()));
        if self.has_several_files {
            self.rename_clashes();
        }
        if rules.is_assembly {
            self.adapt_names(module, log);
        }
        module.symbols = self.infos;
    }

    /// Renames each local symbol that assembly cannot spell, and refuses any other.
    fn adapt_names(&mut self, module: &Module, log: &mut Log) {
        let sections: HashSet<_> = module.sections.iter().map(|it| &it.name).collect();
        for symbol in self.infos.ids() {
            let (
                info,
                Facts {
                    definition, uses, ..
                },
            ) = (&mut self.infos[symbol], self.facts[symbol]);
            let Some(reason) = image::unspellable(&info.name, sections.contains(&info.name)) else {
                continue;
            };
            if info.binding == Binding::Local {
                info.name = image::alias(symbol).into_bytes().into();
            } else if let Some(place) = definition.map(|it| it.0).or(uses[0]).or(uses[1]) {
                let message =
                    format!("this name {reason}, so assembly cannot spell it; an object can");
                log.file = place.file;
                log.error(|| Problem::new(place.span, message));
            }
        }
    }

    fn check_thread_locality(&mut self, symbol: Symbol, log: &mut Log) {
        let (facts, info) = (&self.facts[symbol], &mut self.infos[symbol]);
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
        log.file = misuse.file;
        log.error(|| problem.related(evidence, label));
    }

    /// Gives a suffix to each local name that is also another symbol's.
    fn rename_clashes(&mut self) {
        let is_local = |info: &SymbolInfo| info.binding == Binding::Local;
        let fixed = self.infos.iter().filter(|info| !is_local(info));
        let mut taken: HashSet<_> = fixed.map(|info| info.name.clone()).collect();
        let mut suffix = 0;
        for info in self.infos.iter_mut().filter(|info| is_local(info)) {
            let stem = info.name.clone();
            while !taken.insert(info.name.clone()) {
                suffix += 1;
                info.name = [&*stem, format!(".{suffix}").as_bytes()].concat().into();
            }
        }
    }
}

impl Reader<'_> {
    /// The symbol that an operand or an item of data names.
    pub(super) fn refer(&mut self, span: Span, mention: Mention) -> Symbol {
        let symbol = self.symbols.find(self.text, span);
        let info = &mut self.symbols.infos[symbol];
        info.is_extern |= mention.is_extern;
        info.is_addressed |= !mention.is_callee;
        let first_use = &mut self.symbols.facts[symbol].uses[usize::from(mention.is_thread_local)];
        first_use.get_or_insert(self.log.place(span));
        symbol
    }

    /// Records a definition. Between files, a weak one gives way to a common one, and both to any
    /// other.
    pub(super) fn define(
        &mut self,
        symbol: Symbol,
        name: Span,
        linkage: Linkage,
        (kind, index): (SymbolKind, usize),
        section: Option<SectionId>,
    ) {
        let binding = binding(linkage, kind);
        let info = &mut self.symbols.infos[symbol];
        let facts = &mut self.symbols.facts[symbol];
        if let Some((earlier, _)) = facts.definition {
            let is_elsewhere = earlier.file != self.log.file;
            match (info.binding, binding) {
                (Binding::Common, Binding::Common) => {}
                (_, Binding::Weak) | (Binding::Global, Binding::Common) if is_elsewhere => return,
                (Binding::Weak | Binding::Common, _) if is_elsewhere => {}
                _ => {
                    let message = format!("{} is defined twice", name.quote(self.text));
                    let problem = Problem::new(name, message);
                    return (self.log).error(|| problem.related(earlier, "first defined here"));
                }
            }
        }
        facts.definition = Some((self.log.place(name), index));
        (info.kind, info.binding, info.section) = (kind, binding, section);
        info.hidden |= linkage.hidden.is_some();
        let is_implied = |it| self.module.sections[it].has(SectionFlags::THREAD_LOCAL);
        info.thread_local = (linkage.thread.is_some() || section.is_some_and(is_implied))
            && binding != Binding::Common;
    }
}
