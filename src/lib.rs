//! A compiler back end for QBE's intermediate language.

mod abi;
mod analysis;
mod arch;
mod artifact;
mod asm;
mod base;
mod codegen;
mod compile;
mod elf;
mod error;
mod image;
mod ir;
pub mod jit;
mod lower;
mod mach;
mod opt;
mod options;
mod parse;
mod regalloc;
#[cfg(all(feature = "cli", target_os = "linux", target_arch = "x86_64"))]
#[doc(hidden)]
pub mod repl;
mod syntax;

pub use artifact::{Artifact, Dump, assembly, check, object};
pub use error::{Diagnostic, Error, Severity};
pub(crate) use lower::{read, read_with};
pub use options::{Level, Options, Target};
pub use syntax::Source;
