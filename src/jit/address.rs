//! Where a symbol is in this process.

use std::sync::Arc;

use super::host;
use super::host::Export;
use super::thread::Storage;
use crate::base::Error;
use crate::image::{Routine, SymbolInfo};

#[derive(Clone)]
pub(super) enum Address {
    Fixed(usize),
    /// At this offset in each thread's copy.
    Thread(Arc<Storage>, usize),
}

impl Address {
    pub fn of_export(export: Export) -> Result<Address, Error> {
        Ok(match export {
            Export::Fixed(address) => Address::Fixed(address),
            Export::Thread(descriptor) => Address::Thread(Storage::of_library(descriptor)?, 0),
        })
    }

    /// Of the definition that was loaded at `start`, or for a thread-local at that offset.
    pub fn of_own(symbol: &SymbolInfo, start: usize, storage: Option<&Arc<Storage>>) -> Address {
        match storage {
            Some(storage) if symbol.thread_local => Address::Thread(storage.clone(), start),
            _ => Address::Fixed(start),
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
            Address::Thread(storage, offset) => (storage.block() + offset) as _,
        }
    }
}
