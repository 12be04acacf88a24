//! Where a symbol is in this process.

use std::ffi::CString;
use std::sync::Arc;

use super::os::Library;
use super::thread::{self, Storage};
use crate::arch::host;
use crate::image::SymbolInfo;

#[derive(Clone)]
pub(super) enum Address {
    Fixed(usize),
    /// At this offset in each thread's copy.
    Thread(Arc<Storage>, usize),
}

impl Address {
    /// Of the definition that was loaded at `start`. For a thread-local, that is its initial value
    /// in the template of `storage`.
    pub fn of_own(symbol: &SymbolInfo, start: usize, storage: Option<&Arc<Storage>>) -> Address {
        match storage.map(|it| (it, &**it)) {
            Some((storage, Storage::Module { template, .. })) if symbol.thread_local => {
                Address::Thread(storage.clone(), start.wrapping_sub(*template))
            }
            _ => Address::Fixed(start),
        }
    }

    /// From the first library that defines the symbol.
    pub fn in_libraries(
        mut libraries: impl Iterator<Item = Library>,
        symbol: &SymbolInfo,
    ) -> Option<Address> {
        let name = CString::new(&*symbol.name).ok()?;
        let (library, address) = libraries.find_map(|it| Some((it, it.find(&name)?)))?;
        Some(match symbol.thread_local {
            true => Address::Thread(Arc::new(Storage::Library(library, name)), 0),
            false => Address::Fixed(address),
        })
    }

    /// Of the routine through which generated code finds a thread-local.
    pub fn of_routine(symbol: &SymbolInfo) -> Option<Address> {
        let locate = Address::Fixed(thread::locate as *const () as usize);
        (*symbol.name == *host::THREAD_HELPER).then_some(locate)
    }

    pub fn for_this_thread(&self) -> *mut u8 {
        match self {
            Address::Fixed(address) => *address as _,
            Address::Thread(storage, offset) => (storage.address() + offset) as _,
        }
    }
}
