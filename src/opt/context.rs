//! What passes know about the module and the machine, beyond the function that they work on.

use std::sync::OnceLock;

use super::library::{Builtin, Returns, is_noreturn_name};
use crate::base::{Builtins, HashMap, IdVec, Level, Options};
use crate::image::{Binding, Data, Datum, Section, SymbolInfo, SymbolKind, addressed_functions};
use crate::ir::analysis::{CalleeKind, Callees, Exposure};
use crate::ir::{Aggregates, Function, Module, Signatures, Symbol, Ty, Value, Width};
use crate::machine::abi::Plans;
use crate::machine::{Costs, Features, Platform};

/// The read-only surroundings of every pass. All threads share one.
pub(crate) struct Context<'a> {
    /// How each signature is passed.
    pub plans: &'a Plans,
    pub callees: &'a Callees,
    pub(super) signatures: &'a Signatures,
    pub(super) costs: &'a Costs,
    pub(super) features: Features,
    /// Whether backtraces must be whole, as they must with debug information. Only inlining, which
    /// is recorded, may then remove a frame.
    pub keeps_frames: bool,
    /// Whether the object format allows a weak function to have jump tables and stack maps.
    allows_weak_tables: bool,
    pub facts: &'a Facts,
    module: &'a Module,
    /// What the whole module does with each symbol. It is known once all functions have been
    /// summarised for the inliner.
    exposures: OnceLock<IdVec<Symbol, Exposure>>,
}

/// The part of a [`Context`] that takes a walk over all symbols, and so is computed once for a
/// program.
pub(crate) struct Facts {
    callees: Callees,
    pub(super) builtins: Vec<(Symbol, Builtin)>,
    /// The imports that are named like C functions that never return.
    pub(super) noreturn: Vec<(Symbol, Returns)>,
    /// The index in the module of each data definition that the linker cannot replace.
    data: IdVec<Symbol, Option<u32>>,
    /// Whether only this module's code can find its local data. That is false in the JIT, where the
    /// host can.
    is_closed: bool,
    /// Whether the input promises that no plain access races with a signal handler, a thread or a
    /// device.
    pub(super) is_strict: bool,
    /// Whether only a `tail call` may free its caller's frame.
    pub(super) keeps_calls: bool,
    /// Whether backtraces must be whole for a reader that knows only line tables and frame pointers.
    pub has_plain_backtraces: bool,
    /// Whether the level is `-O0`.
    pub(super) is_baseline: bool,
    /// Whether a dump will show the remarks of passes.
    pub(super) wants_remarks: bool,
    /// The functions whose addresses the module takes, by the digests of their names. They are found
    /// when a profile first names one.
    addressed: OnceLock<HashMap<u64, Symbol>>,
}

impl Facts {
    pub fn new(module: &Module, options: &Options, is_closed: bool, is_text: bool) -> Facts {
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
        let mut noreturn = Vec::new();
        for (symbol, info) in symbols.entries() {
            if info.kind == SymbolKind::Import && is_noreturn_name(&info.name) {
                let is_library = options.builtins == Builtins::All && !info.is_foreign;
                noreturn.push((
                    symbol,
                    if is_library {
                        Returns::Never
                    } else {
                        Returns::Unlikely
                    },
                ));
            }
        }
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
            noreturn,
            data,
            is_closed,
            is_strict: options.strict,
            keeps_calls: options.keep_calls,
            // Assembly cannot describe inlined calls, and Hare's backtraces do not read them.
            has_plain_backtraces: !options.debug_inlining
                && (module.has_debug_file && is_closed
                    || !module.debug.files.is_empty() && is_text),
            is_baseline: options.level == Level::O0,
            wants_remarks: !options.dumped.is_empty(),
            addressed: OnceLock::new(),
        }
    }
}

impl<'a> Context<'a> {
    pub fn new(
        module: &'a Module,
        facts: &'a Facts,
        plans: &'a Plans,
        platform: &'a Platform,
    ) -> Context<'a> {
        let limits = platform.format.limits(platform.machine.processor);
        Context {
            plans,
            callees: &facts.callees,
            signatures: &module.signatures,
            costs: &platform.costs,
            features: platform.features,
            keeps_frames: !module.debug.files.is_empty(),
            allows_weak_tables: limits.has_weak_tables,
            facts,
            module,
            exposures: OnceLock::new(),
        }
    }

    pub(super) fn aggregates(&self) -> &Aggregates {
        &self.module.aggregates
    }

    pub(super) fn name(&self, symbol: Symbol) -> &[u8] {
        &self.module.symbols[symbol].name
    }

    /// Returns the function whose name has this digest, if the module takes its address.
    pub(super) fn addressed_function(&self, name: u64) -> Option<Symbol> {
        let symbols = &self.module.symbols;
        let named = |it: Symbol| (symbols[it].digest(), it);
        let all = || addressed_functions(symbols).map(named).collect();
        self.facts.addressed.get_or_init(all).get(&name).copied()
    }

    /// Whether `function` must do without stack maps. They would describe whichever definition the
    /// linker chose.
    pub(super) fn forbids_roots(&self, function: Symbol) -> bool {
        !self.allows_weak_tables && self.module.symbols[function].binding == Binding::Weak
    }

    /// Whether `function` must do without jump tables. Some formats allow none to point into a
    /// function that the loader could replace.
    pub(super) fn forbids_tables(&self, function: Symbol) -> bool {
        let info = &self.module.symbols[function];
        !self.allows_weak_tables && info.binding == Binding::Weak && !info.hidden
    }

    /// Returns what an import's name says about whether it returns.
    pub(super) fn import_returns(&self, symbol: Symbol) -> Returns {
        let found = self.facts.noreturn.iter().find(|it| it.0 == symbol);
        found.map_or(Returns::Normally, |it| it.1)
    }

    fn data(&self, symbol: Symbol) -> Option<&Data> {
        Some(&self.module.data[self.facts.data[symbol]? as usize])
    }

    /// Returns the size of some data in bytes, or zero if it is not known.
    pub(super) fn size(&self, symbol: Symbol) -> u64 {
        self.data(symbol).map_or(0, |it| it.size)
    }

    /// Whether `symbol` is data that only this module's code can name. Data in a named section is
    /// not, since a program can walk the section from its start.
    pub(super) fn is_private_data(&self, symbol: Symbol) -> bool {
        let info = &self.module.symbols[symbol];
        self.facts.is_closed
            && self.facts.data[symbol].is_some()
            && info.binding == Binding::Local
            && info.section.is_none()
            && !info.thread_local
    }

    /// Records what the whole module does with each symbol.
    pub(super) fn learn(&self, exposures: IdVec<Symbol, Exposure>) {
        _ = self.exposures.set(exposures);
    }

    /// Whether the address of `symbol` is known not to escape anywhere in the module.
    pub(super) fn is_contained(&self, symbol: Symbol) -> bool {
        self.exposures
            .get()
            .is_some_and(|it| it[symbol] != Exposure::Escaped)
    }

    /// Returns the most that the program may do with some data.
    pub(super) fn exposure(&self, symbol: Symbol) -> Exposure {
        let section = self.module.symbols[symbol].section;
        let section = section.map(|it| &self.module.sections[it]);
        match self.exposures.get() {
            _ if section.is_some_and(Section::is_constant) => Exposure::Read,
            Some(exposures) => exposures[symbol],
            None => Exposure::Escaped,
        }
    }

    /// Returns the initial content of some data at an offset, zero-extended. It gives up on an
    /// address, on bytes that span two items, and on items far from the start.
    pub(super) fn initial(
        &self,
        func: &mut Function,
        symbol: Symbol,
        offset: i32,
        width: Width,
    ) -> Option<Value> {
        const MOST_ITEMS: usize = 256;
        let wanted = u64::try_from(offset).ok()?;
        let size = width.bytes() as usize;
        let mut items = self.data(symbol)?.placed_items().take(MOST_ITEMS);
        let (start, item) =
            items.find(|(start, item)| start + item.size() >= wanted + size as u64)?;
        let skipped = wanted.checked_sub(start)? as usize;
        let mut bytes = [0; 16];
        match *item {
            Datum::Bytes(ref all) => bytes[..size].copy_from_slice(&all[skipped..][..size]),
            Datum::Zeros(_) => {}
            Datum::Address { .. } => return None,
        }
        let bits = u128::from_le_bytes(bytes);
        Some(if width.is_vector() {
            func.lanes(bits, Ty::V128)
        } else {
            func.bits(bits as u64, Ty::int(width))
        })
    }
}
