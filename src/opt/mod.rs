//! The passes over the IR. They know nothing of any machine but its [`Costs`].
//!
//! Each returns whether it has left something to clean up, and the pipeline then [`sweep`]s. So
//! every pass but the first finds no copies, no dead values and no code in unreachable blocks.

mod bounds;
mod builtins;
mod duplicate;
mod fold;
mod hoist;
mod inline;
mod preheader;
mod promote;
mod recursion;
mod rotate;
mod select;
mod simplify;
mod sink;
mod ssa;
mod sweep;
mod switch;
mod thread;
mod tidy;
mod widen;

pub(crate) use builtins::{expand_builtins, expand_roots};
pub(crate) use hoist::hoist;
pub(crate) use inline::{Plan, Summary};
pub(crate) use promote::promote;
pub(crate) use recursion::loop_recursion;
pub(crate) use rotate::rotate;
pub(crate) use select::convert_branches;
pub(crate) use simplify::simplify;
pub(crate) use sink::sink;
pub(crate) use sweep::sweep;
pub(crate) use switch::recover_switches;
pub(crate) use thread::thread;
pub(crate) use tidy::tidy;
pub(crate) use widen::widen;

use crate::abi::Plans;
use crate::base::IdVec;
use crate::image::Symbols;
use crate::ir::{Function, Inst, Module, SigId, Signature, Symbol};
use crate::mach::Costs;

/// What passes know of the module and the machine.
pub(crate) struct Context<'a> {
    pub plans: &'a Plans,
    symbols: &'a Symbols,
    signatures: &'a IdVec<SigId, Signature>,
    costs: &'a Costs,
    /// Input with source positions wants whole backtraces, so a function that calls keeps its frame.
    pub keeps_frames: bool,
    /// `setjmp` and its kin, as far as the module names them.
    twice_returning: Vec<Symbol>,
    builtins: Vec<(Symbol, builtins::Builtin)>,
}

impl<'a> Context<'a> {
    pub fn new(
        module: &'a Module,
        plans: &'a Plans,
        costs: &'a Costs,
        expands_builtins: bool,
    ) -> Context<'a> {
        let symbols = &module.symbols;
        let returns_twice = |name: &[u8]| {
            name.ends_with(b"setjmp") || matches!(name, b"vfork" | b"getcontext" | b"swapcontext")
        };
        let builtins = symbols.entries().filter(|_| expands_builtins);
        Context {
            plans,
            symbols,
            signatures: &module.signatures,
            costs,
            keeps_frames: !module.debug.files.is_empty(),
            twice_returning: symbols
                .ids()
                .filter(|&it| returns_twice(&symbols[it].name))
                .collect(),
            builtins: builtins
                .filter_map(|(symbol, info)| Some((symbol, builtins::Builtin::of(info)?)))
                .collect(),
        }
    }

    /// Whether `func` names a function that can return a second time.
    pub fn returns_twice(&self, func: &Function) -> bool {
        self.twice_returning
            .iter()
            .any(|&symbol| func.has_constant(Inst::Global(symbol, 0)))
    }
}
