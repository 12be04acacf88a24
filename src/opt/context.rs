//! What passes know of the module and the machine.

use std::sync::OnceLock;

use super::Counter;
use super::builtins::Builtin;
use super::doom::{Fate, is_fatal_name};
use crate::base::{Builtins, IdVec, Options};
use crate::image::{Binding, Data, Datum, Section, SymbolInfo, SymbolKind};
use crate::ir::analysis::{CalleeKind, Callees, Exposure};
use crate::ir::{Function, Module, Signatures, Symbol, Ty, Value, Width};
use crate::machine::abi::Plans;
use crate::machine::{Costs, Features, Platform};

pub(crate) struct Context<'a> {
    pub plans: &'a Plans,
    pub callees: &'a Callees,
    pub(super) signatures: &'a Signatures,
    pub(super) costs: &'a Costs,
    pub(super) features: Features,
    /// Backtraces must be whole, so a function that calls keeps its frame.
    pub keeps_frames: bool,
    allows_weak_tables: bool,
    pub(super) counter: Option<Counter>,
    pub(super) facts: &'a Facts,
    module: &'a Module,
    /// Known once all functions have been summarised.
    exposures: OnceLock<IdVec<Symbol, Exposure>>,
}

/// The part of that which takes a walk over all symbols.
pub(crate) struct Facts {
    callees: Callees,
    pub(super) builtins: Vec<(Symbol, Builtin)>,
    /// The imports that are named like functions that never return.
    pub(super) fatal: Vec<(Symbol, Fate)>,
    /// The place in the module of each data definition that is sure to be the one linked.
    data: IdVec<Symbol, Option<u32>>,
    /// Nothing but this module's code can find its local data. A JIT's host can.
    is_closed: bool,
    /// The input promises that no plain access races with a signal handler, a thread or a device.
    pub(super) is_strict: bool,
    /// A dump will show the remarks of passes.
    pub(super) wants_remarks: bool,
}

impl Facts {
    pub fn new(module: &Module, options: &Options, is_closed: bool) -> Facts {
        let symbols = &module.symbols;
        let returns_twice = |name: &[u8]| {
            // Windows has `_setjmpex` and `__intrinsic_setjmpex`.
            let stem = name.strip_suffix(b"ex").unwrap_or(name);
            stem.ends_with(b"setjmp") || matches!(name, b"vfork" | b"getcontext" | b"swapcontext")
        };
        let mut data = IdVec::filled(symbols.len(), None);
        for (definition, place) in module.data.iter().zip(0..) {
            if symbols[definition.symbol].is_bound_here(options.pic) {
                data[definition.symbol] = Some(place);
            }
        }
        let is_library = |info: &SymbolInfo| options.builtins == Builtins::All && !info.is_foreign;
        let fatal = (symbols.entries())
            .filter(|it| it.1.kind == SymbolKind::Import && is_fatal_name(&it.1.name))
            .map(|(symbol, info)| match is_library(info) {
                true => (symbol, Fate::Doomed),
                false => (symbol, Fate::Suspected),
            });
        let kind = |info: &SymbolInfo| match info.kind {
            SymbolKind::Function if info.is_bound_here(options.pic) => CalleeKind::Own,
            _ if Builtin::of(info, options.builtins).is_some() => CalleeKind::Builtin,
            _ => CalleeKind::Unknown,
        };
        Facts {
            callees: Callees {
                kinds: symbols.iter().map(kind).collect(),
                twice_returning: symbols
                    .ids()
                    .filter(|&it| returns_twice(&symbols[it].name))
                    .collect(),
            },
            builtins: symbols
                .entries()
                .filter_map(|(symbol, info)| Some((symbol, Builtin::of(info, options.builtins)?)))
                .collect(),
            fatal: fatal.collect(),
            data,
            is_closed,
            is_strict: options.strict,
            wants_remarks: !options.dumped.is_empty(),
        }
    }
}

impl<'a> Context<'a> {
    pub fn new(
        module: &'a Module,
        facts: &'a Facts,
        plans: &'a Plans,
        platform: &'a Platform,
        counter: Option<Counter>,
    ) -> Context<'a> {
        let keeps_frames = !module.debug.files.is_empty();
        Context {
            plans,
            callees: &facts.callees,
            signatures: &module.signatures,
            costs: &platform.costs,
            features: platform.features,
            keeps_frames,
            allows_weak_tables: (platform.format.limits(platform.machine.processor))
                .has_weak_tables,
            counter,
            facts,
            module,
            exposures: OnceLock::new(),
        }
    }

    pub(super) fn forbids_tables(&self, function: Symbol) -> bool {
        let info = &self.module.symbols[function];
        !self.allows_weak_tables && info.binding == Binding::Weak && !info.hidden
    }

    pub(super) fn fate_of_import(&self, symbol: Symbol) -> Fate {
        let found = self.facts.fatal.iter().find(|it| it.0 == symbol);
        found.map_or(Fate::Returns, |it| it.1)
    }

    fn data(&self, symbol: Symbol) -> Option<&Data> {
        Some(&self.module.data[self.facts.data[symbol]? as usize])
    }

    /// Zero if it is not known.
    pub(super) fn size(&self, symbol: Symbol) -> u64 {
        self.data(symbol).map_or(0, |it| it.size)
    }

    /// Whether it is data that only its name leads to. A section can be walked from its start.
    pub(super) fn is_private_data(&self, symbol: Symbol) -> bool {
        let info = &self.module.symbols[symbol];
        self.facts.is_closed
            && self.facts.data[symbol].is_some()
            && info.binding == Binding::Local
            && info.section.is_none()
            && !info.thread_local
    }

    pub(super) fn learn(&self, exposures: IdVec<Symbol, Exposure>) {
        _ = self.exposures.set(exposures);
    }

    /// Whether no address leads to it but those that are made from its name.
    pub(super) fn is_contained(&self, symbol: Symbol) -> bool {
        (self.exposures.get()).is_some_and(|it| it[symbol] != Exposure::Escaped)
    }

    pub(super) fn exposure(&self, symbol: Symbol) -> Exposure {
        let section = self.module.symbols[symbol]
            .section
            .map(|it| &self.module.sections[it]);
        match self.exposures.get() {
            _ if section.is_some_and(Section::is_constant) => Exposure::Read,
            Some(exposures) => exposures[symbol],
            None => Exposure::Escaped,
        }
    }

    /// What some data starts with at an offset, with zeros above it, if that is plain to see.
    pub(super) fn initial(
        &self,
        func: &mut Function,
        symbol: Symbol,
        offset: i32,
        width: Width,
    ) -> Option<Value> {
        const MOST_ITEMS: usize = 256;
        let (wanted, size) = (u64::try_from(offset).ok()?, width.bytes() as usize);
        let mut items = self.data(symbol)?.placed_items().take(MOST_ITEMS);
        let (start, item) =
            items.find(|(start, item)| start + item.size() >= wanted + size as u64)?;
        let (skipped, mut bytes) = (wanted.checked_sub(start)? as usize, [0; 8]);
        match *item {
            Datum::Bytes(ref all) => bytes[..size].copy_from_slice(&all[skipped..][..size]),
            Datum::Zeros(_) => {}
            Datum::Address { .. } => return None,
        }
        Some(func.bits(u64::from_le_bytes(bytes), Ty::int(width)))
    }
}
