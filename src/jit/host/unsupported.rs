//! Stands in for a host on which the JIT does not run. [`check`] fails there before anything is
//! compiled, so most of these functions are never called. `linux` documents each of them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicU32;

use super::{Export, Registers, Rule};
use crate::base::Error;

const REFUSAL: &str = "the JIT runs only on x86-64 and AArch64 Linux, with glibc";

pub fn check() -> Result<(), Error> {
    Err(Error::new(REFUSAL))
}

#[derive(Clone, Debug)]
pub enum Library {}

impl Library {
    pub unsafe fn open(_: &[u8], _: &[Library]) -> Result<Library, String> {
        Err(REFUSAL.into())
    }
}

/// Defines functions that have these signatures, and no work to do.
macro_rules! never_called {
    ($($($safety:ident)? [$name:ident($($param:ty),*) -> $result:ty])*) => {$(
        pub $($safety)? fn $name($(_: $param),*) -> $result {
            unreachable!("{REFUSAL}")
        }
    )*};
}

never_called! {
    [find_in_libraries(&[Library], &[u8]) -> Option<Export>]
    [find_behind_libraries(&[Library], &[u8]) -> Option<Export>]
    [find_in_process(&[u8]) -> Option<Export>]
    [find_in_maths(&[u8]) -> Option<Export>]
    [stay_loaded() -> ()]
    [hold_system() -> std::sync::MutexGuard<'static, ()>]
    [thread_address(&[usize; 2]) -> usize]
    [environment() -> *const *const c_char]
    [become_program(Option<&'static CStr>, impl FnOnce() -> c_int) -> !]
    unsafe [at_exit(usize, usize) -> c_int]
    unsafe [at_quick_exit(usize, usize) -> c_int]
    unsafe [at_fork([usize; 3], usize) -> c_int]
    [forget_handlers(usize) -> ()]
    unsafe [set_frames_known(&[u8], bool) -> ()]
    [first_call() -> ()]
    [call_first_word() -> ()]
    [thread_routine() -> ()]
    [thread_pointer_offset(usize) -> Option<i32>]
    [publish_code(&[u8]) -> Result<(), Error>]
    [publish_stores() -> ()]
    [thread_entry([usize; 2]) -> [usize; 2]]
    [thread_identity() -> u64]
    [has_ended(u64) -> bool]
    [is_guard_frame(usize) -> bool]
    [read_registers(&mut Registers) -> ()]
    [without_signature(usize) -> usize]
    [rule_at(usize, &mut gimli::UnwindContext<usize>) -> Rule]
    [is_in_library(usize) -> bool]
    [unloaded_libraries() -> u64]
    [is_last_thread() -> bool]
    [spawn(fn()) -> bool]
    [sleep_on(&AtomicU32, u32, std::time::Duration) -> bool]
    [wake(&AtomicU32) -> ()]
    [map(usize) -> Option<usize>]
    [reserve(usize) -> Option<usize>]
    unsafe [unmap(usize, usize) -> ()]
    [open_perf_map(&mut Option<[u64; 3]>) -> std::io::Result<std::fs::File>]
}

pub fn undisturbed<T>(work: impl FnOnce() -> T) -> Option<T> {
    Some(work())
}

pub extern "C" fn block_routine() {}

pub struct SystemFrame {
    pub address: usize,
    pub is_interrupted: bool,
}

impl SystemFrame {
    pub fn registers(&self) -> Registers {
        unreachable!("{REFUSAL}")
    }
}

pub fn walk_stack(_: &mut dyn FnMut(&SystemFrame) -> bool) {}

pub fn handle_faults(_: super::TrapHooks) {}

pub fn under_guard<T>(_: fn(), work: impl FnOnce() -> T) -> T {
    work()
}

pub unsafe fn classify(_: *const c_void, _: *const c_void) -> Option<super::Fault> {
    None
}

#[cfg(feature = "gdb")]
never_called! {
    [gdb_list() -> *mut u8]
    [notify_gdb() -> ()]
}

pub unsafe fn move_pages(_: memmap2::Mmap, _: usize) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}
