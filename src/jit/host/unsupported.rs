//! Every other host, where nothing gets past [`check`].

use std::ffi::{CStr, c_char, c_int};

use super::Export;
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
    [thread_address(&[usize; 2]) -> usize]
    [environment() -> *const *const c_char]
    [become_program(Option<&'static CStr>, impl FnOnce() -> c_int) -> !]
    unsafe [at_exit(usize, usize) -> c_int]
    unsafe [at_quick_exit(usize, usize) -> c_int]
    unsafe [at_fork([usize; 3], usize) -> c_int]
    [forget_handlers(usize) -> ()]
    unsafe [set_frames_known(&[u8], bool) -> ()]
    [first_call() -> ()]
    [thread_routine() -> ()]
    [publish_code(&[u8]) -> Result<(), Error>]
    [publish_stores() -> ()]
    [thread_entry([usize; 2]) -> [usize; 2]]
    [walk_stack(&mut dyn FnMut(usize) -> bool) -> ()]
    [thread_identity() -> u64]
    [has_ended(u64) -> bool]
    [map(usize) -> Option<usize>]
    unsafe [unmap(usize, usize) -> ()]
    [open_perf_map(&mut Option<[u64; 3]>) -> std::io::Result<std::fs::File>]
}

pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub fn enter_guard(_: fn(usize) -> super::CodeKind, _: fn(super::Fault) -> !) -> bool {
    false
}

pub fn leave_guard(_: bool) {}

#[cfg(feature = "gdb")]
never_called! {
    [gdb_list() -> *mut u8]
    [notify_gdb() -> ()]
}
