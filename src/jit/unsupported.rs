//! Stands in for `os` on other hosts, where nothing gets past [`check_host`].

use std::ffi::{CStr, c_char};

use crate::Error;

const REFUSAL: &str = "the JIT runs only on x86-64 Linux";

pub fn check_host() -> Result<(), Error> {
    Err(Error::new(REFUSAL))
}

#[derive(Clone, Copy, Debug)]
pub enum Library {}

impl Library {
    pub unsafe fn open(_: &[u8]) -> Result<Library, String> {
        Err(REFUSAL.into())
    }

    pub fn process() -> impl Iterator<Item = Library> {
        std::iter::empty()
    }

    pub fn find(self, _: &CStr) -> Option<usize> {
        match self {}
    }
}

pub struct Frames(pub Vec<u8>);

impl Frames {
    pub unsafe fn register(table: Vec<u8>) -> Frames {
        Frames(table)
    }
}

pub fn environment() -> *const *const c_char {
    std::ptr::null()
}

pub fn restore_signals() {}
pub unsafe fn at_exit(_: usize, _: usize) {}
pub fn finalize(_: usize) {}
pub fn at_thread_exit(_: fn()) {}
