//! What passes know of the module and the machine.

use super::Counter;
use super::builtins::Builtin;
use crate::base::{IdVec, Options};
use crate::image::{SymbolInfo, SymbolKind};
use crate::ir::analysis::{CalleeKind, Callees};
use crate::ir::{Function, Inst, Module, Signatures, Symbol};
use crate::machine::Costs;
use crate::machine::abi::Plans;

pub(crate) struct Context<'a> {
    pub plans: &'a Plans,
    pub callees: &'a Callees,
    pub(super) signatures: &'a Signatures,
    pub(super) costs: &'a Costs,
    /// Backtraces must be whole, so a function that calls keeps its frame.
    pub keeps_frames: bool,
    pub(super) counter: Option<Counter>,
    pub(super) facts: &'a Facts,
}

/// The part of that which takes a walk over all symbols.
pub(crate) struct Facts {
    callees: Callees,
    /// `setjmp` and its kin, as far as the module names them.
    twice_returning: Vec<Symbol>,
    pub(super) builtins: Vec<(Symbol, Builtin)>,
    /// The size of each data definition that is sure to be the one linked. Zero for other symbols.
    pub(super) sizes: IdVec<Symbol, u64>,
}

impl Facts {
    pub fn new(module: &Module, options: &Options) -> Facts {
        let symbols = &module.symbols;
        let returns_twice = |name: &[u8]| {
            name.ends_with(b"setjmp") || matches!(name, b"vfork" | b"getcontext" | b"swapcontext")
        };
        let mut sizes = IdVec::filled(symbols.len(), 0);
        for data in &module.data {
            if symbols[data.symbol].is_bound_here(options.pic) {
                sizes[data.symbol] = data.size;
            }
        }
        let kind = |info: &SymbolInfo| match info.kind {
            SymbolKind::Function if info.is_bound_here(options.pic) => CalleeKind::Own,
            _ if Builtin::of(info, options.builtins).is_some() => CalleeKind::Builtin,
            _ => CalleeKind::Unknown,
        };
        Facts {
            callees: Callees(symbols.iter().map(kind).collect()),
            twice_returning: symbols
                .ids()
                .filter(|&it| returns_twice(&symbols[it].name))
                .collect(),
            builtins: symbols
                .entries()
                .filter_map(|(symbol, info)| Some((symbol, Builtin::of(info, options.builtins)?)))
                .collect(),
            sizes,
        }
    }
}

impl<'a> Context<'a> {
    pub fn new(
        module: &'a Module,
        facts: &'a Facts,
        plans: &'a Plans,
        costs: &'a Costs,
        counter: Option<Counter>,
    ) -> Context<'a> {
        let keeps_frames = !module.debug.files.is_empty();
        Context {
            plans,
            callees: &facts.callees,
            signatures: &module.signatures,
            costs,
            keeps_frames,
            counter,
            facts,
        }
    }

    /// Whether `func` names a function that is known to return a second time.
    pub fn names_setjmp(&self, func: &Function) -> bool {
        self.facts
            .twice_returning
            .iter()
            .any(|&symbol| func.has_constant(Inst::Global(symbol, 0)))
    }
}
