//! One image in memory: a module, or a piece of an engine.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::sync::{Arc, Once};

use super::address::Address;
use super::memory::Memory;
use super::thread::Storage;
use super::{name, os};
use crate::arch::host;
use crate::base::IdVec;
use crate::image::{Symbol, Symbols};

pub(super) const ENTRY_SIZE: usize = 16;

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
    pub _frames: Option<os::Frames>,
    #[cfg(feature = "gdb")]
    pub _debugged: Option<super::gdb::Object>,
    pub symbols: Symbols,
    /// Where each definition is; for a thread-local, its initial value. Others are at zero.
    pub spans: IdVec<Symbol, Range<usize>>,
    /// The table at `first_entry`.
    pub entries: Vec<Entry>,
    pub first_entry: usize,
    pub storage: Option<Arc<Storage>>,
    /// Arrays of function pointers.
    pub constructors: Vec<Range<usize>>,
    pub destructors: Vec<Range<usize>>,
    pub started: Once,
    pub memory: Memory,
}

/// The type of `main`, and of constructors.
type Main = unsafe extern "C-unwind" fn(c_int, *const *const c_char, *const *const c_char) -> c_int;

/// The arguments of a program that has none.
pub(super) const NO_ARGUMENTS: &[*const c_char] = &[std::ptr::null()];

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
        let pointers = |array: &Range<usize>| {
            let slots = (0..array.len() / 8).map(|index| array.start + 8 * index);
            // SAFETY: the array is part of this unit's memory.
            let read = |slot| unsafe { (slot as *const usize).read_unaligned() };
            // Aligning a definition leaves zeros between it and the one before.
            slots.map(read).filter(|&it| it != 0).collect::<Vec<_>>()
        };
        self.started.call_once_force(|_| {
            for destructor in self.destructors.iter().flat_map(pointers) {
                // SAFETY: passed on to the caller; `finish` runs it before the code is freed.
                unsafe { os::at_exit(destructor, self.memory.code.start) };
            }
            for constructor in self.constructors.iter().flat_map(pointers) {
                // SAFETY: passed on to the caller.
                unsafe { call_main(constructor, argv) };
            }
        });
    }

    /// Runs the destructors that are still due. The owner calls this before it drops the unit.
    pub fn finish(&self) {
        if !self.destructors.is_empty() {
            os::finalize(self.memory.code.start);
        }
    }

    pub fn disassemble(&self, function: Symbol) -> String {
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

/// # Safety
/// The function must be safe to call as a [`Main`]. `argv` ends in null.
pub(super) unsafe fn call_main(function: usize, argv: &[*const c_char]) -> c_int {
    // SAFETY: passed on to the caller.
    unsafe {
        let function = std::mem::transmute::<usize, Main>(function);
        function(argv.len() as c_int - 1, argv.as_ptr(), os::environment())
    }
}
