//! Where a symbol is in this process.

use std::sync::Arc;

use super::host;
use super::host::Export;
use super::thread::Storage;
use crate::image::{Routine, SymbolInfo};

#[derive(Clone)]
pub(super) enum Address {
    Fixed(usize),
    /// At this offset in each thread's copy.
    Thread(Arc<Storage>, usize),
}

impl From<Export> for Address {
    fn from(export: Export) -> Address {
        match export {
            Export::Fixed(address) => Address::Fixed(address),
            Export::Thread(descriptor) => {
                Address::Thread(Arc::new(Storage::Library(descriptor)), 0)
            }
        }
    }
}

impl Address {
    /// Of the definition that was loaded at `start`, or for a thread-local at that offset.
    pub fn of_own(symbol: &SymbolInfo, start: usize, storage: Option<&Arc<Storage>>) -> Address {
        match storage.filter(|_| symbol.thread_local) {
            Some(storage) => Address::Thread(storage.clone(), start),
            None => Address::Fixed(start),
        }
    }

    /// Of the routine through which generated code finds a thread-local.
    pub fn of_routine(symbol: &SymbolInfo) -> Option<Address> {
        let locate = Address::Fixed(host::thread_routine as *const () as usize);
        (*symbol.name == *Routine::ThreadAddress.name().as_bytes()).then_some(locate)
    }

    pub fn for_this_thread(&self) -> *mut u8 {
        match self {
            Address::Fixed(address) => *address as _,
            Address::Thread(storage, offset) => (storage.address() + offset) as _,
        }
    }
}
