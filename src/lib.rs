//! A compiler back end for [QBE](https://c9x.me/compile/)'s intermediate language (IL).
//!
//! | To get | Call |
//! | --- | --- |
//! | Code to run in this process | [`jit::compile`] |
//! | An ELF, Mach-O or COFF object | [`object()`] |
//! | Assembly | [`assembly`] |
//! | Errors and warnings only | [`check`] |
//!
//! The input is IL text or a list of [`Source`]s, and [`Options`] says how to compile it. [`build`]
//! makes IL from typed Rust calls, with no text. Bad input gives an [`Error`]: the library does not
//! panic or print because of it.
//!
//! # Features
//!
//! **Depend on this crate with `default-features = false`.** The default feature is needed only to
//! build the `qbers` command.
//!
//! | Feature | Effect |
//! | --- | --- |
//! | `cli` (default) | Builds the `qbers` command, with the crates that it needs and `gdb` |
//! | `capi` | Exports the functions of the C library, for `cargo cinstall` |
//! | `gdb` | Adds `jit::Linker::gdb`. It defines two weak symbols, which any other JIT may define too |

#![deny(missing_docs)]

mod arch;
mod base;
#[cfg(feature = "capi")]
mod capi;
mod codegen;
mod compile;
mod front;
mod image;
mod ir;
pub mod jit;
mod machine;
mod opt;

pub use base::{Cpu, Diagnostic, Error, Level, Options, Profile, Severity, Target};
pub use compile::artifact::{Artifact, assembly, check, object};
pub use compile::{Dump, passes};
pub use front::{Source, build, outline};

// The examples in these pages run as documentation tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/cranelift.md")]
struct FromCranelift;
