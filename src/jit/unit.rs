//! One image in memory: a module, or a piece of an engine.

use std::ffi::c_char;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use super::address::Address;
use super::code_map::Published;
use super::deferred::Attached;
use super::imports::Imports;
use super::memory::Memory;
use super::name;
use super::startup::Startup;
use super::thread::Storage;
use super::unwind::OwnTable;
use crate::arch::host;
use crate::base::IdVec;
use crate::image::{Symbol, Symbols};

pub(super) const ENTRY_SIZE: usize = host::STUB_SIZE + size_of::<usize>();

/// The way from the code to a symbol that may be far away.
pub(super) struct Entry {
    pub symbol: Symbol,
    /// The first definition that refers to it.
    pub user: Symbol,
    /// `None` until it has been resolved.
    pub address: Option<Address>,
}

pub(super) struct Unit {
    // These come first, so that the code is forgotten before its memory is used again.
    pub deferred: Option<Attached>,
    pub _map: Published,
    pub _frames: Option<OwnTable>,
    #[cfg(feature = "gdb")]
    pub _debugged: Option<super::gdb::Object>,
    pub symbols: Symbols,
    /// Where each definition is; for a thread-local, its offset. Others are at zero.
    pub spans: IdVec<Symbol, Range<usize>>,
    /// The table at `first_entry`.
    pub entries: Vec<Entry>,
    pub first_entry: usize,
    pub storage: Option<Arc<Storage>>,
    pub startup: Startup,
    pub imports: Imports,
    pub memory: Memory,
}

impl Unit {
    pub fn address(&self, symbol: Symbol) -> Address {
        let start = self.spans[symbol].start;
        Address::of_own(&self.symbols[symbol], start, self.storage.as_ref())
    }

    /// The first time, schedules the destructors and runs the constructors. `argv` ends in null.
    ///
    /// # Safety
    /// They must be safe to run.
    pub unsafe fn start(&self, argv: &[*const c_char]) {
        // SAFETY: passed on to the caller.
        unsafe { self.startup.run(&self.imports.exits, argv) }
    }

    pub fn disassemble(&self, function: Symbol) -> String {
        if let Some(listing) = self
            .deferred
            .as_ref()
            .and_then(|it| it.0.disassemble(function))
        {
            return listing;
        }
        let code = self.memory.read(self.spans[function].clone());
        host::disassemble(code, |address| {
            Some(name(&self.symbols[self.symbol_at(address)?].name).to_string())
        })
    }

    /// What code means by an address: an entry, the target of one, or a definition.
    fn symbol_at(&self, address: usize) -> Option<Symbol> {
        if address == 0 {
            return None;
        }
        let index = address.wrapping_sub(self.first_entry) / ENTRY_SIZE;
        let leads_there =
            |it: &&Entry| matches!(it.address, Some(Address::Fixed(to)) if to == address);
        match (self.entries.get(index)).or_else(|| self.entries.iter().find(leads_there)) {
            Some(entry) => Some(entry.symbol),
            None => self.spans.ids().find(|&it| self.spans[it].start == address),
        }
    }
}

/// Runs the handlers and destructors that are still due, those of the last unit first. An owner calls
/// this before it drops the units, or any that they use.
///
/// If one traps or panics, the rest still run before that goes on. They would otherwise be left for
/// `exit`, when their code has gone.
pub(super) fn finish_all(units: &[&Unit]) {
    let mut first_failure = None;
    // A destructor may have an earlier or a later unit register one more handler.
    for unit in units.iter().rev().cycle().take(2 * units.len()) {
        while let Err(failure) = catch_unwind(AssertUnwindSafe(|| unit.imports.exits.run())) {
            first_failure.get_or_insert(failure);
        }
    }
    // A second panic while one is under way would end the process.
    if let Some(failure) = first_failure
        && !std::thread::panicking()
    {
        resume_unwind(failure);
    }
}
