//! A compiler back end for QBE's intermediate language.

mod artifact;
mod asm;
mod asm;
mod base;
mod compile;
mod elf;
mod elf;
mod error;
mod image;
mod ir;
mod options;

pub use artifact::{Artifact, Dump, assembly, check, object};
pub use error::Error;
pub use options::{Level, Options, Target};
