//! The passes over the IR. They know nothing of any machine but what [`Context`] tells them.
//!
//! Each returns whether it may have changed the function.

mod promote;
mod ssa;
mod sweep;

pub(crate) use promote::promote;
pub(crate) use sweep::sweep;

use crate::abi::Plans;
use crate::image::Symbols;
use crate::ir::{Function, Inst, Symbol};

/// What passes know of the module and the machine.
pub(crate) struct Context<'a> {
    pub symbols: &'a Symbols,
    pub plans: &'a Plans,
    /// `setjmp` and its kin, as far as the module names them.
    pub twice_returning: Vec<Symbol>,
}

impl<'a> Context<'a> {
    pub fn new(symbols: &'a Symbols, plans: &'a Plans) -> Context<'a> {
        let returns_twice = |mut name: &[u8]| {
            while let [b'_', rest @ ..] = name {
                name = rest;
            }
            name.ends_with(b"setjmp") || matches!(name, b"vfork" | b"getcontext" | b"savectx")
        };
        let twice_returning = symbols
            .ids()
            .filter(|&it| returns_twice(&symbols[it].name))
            .collect();
        Context {
            symbols,
            plans,
            twice_returning,
        }
    }

    /// Whether `func` names a function that can return a second time.
    pub fn returns_twice(&self, func: &Function) -> bool {
        let is_one = |inst| matches!(inst, Inst::Global(symbol, _) if self.twice_returning.contains(&symbol));
        !self.twice_returning.is_empty() && func.values.iter().any(|value| is_one(value.inst))
    }
}
