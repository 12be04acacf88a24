//! A compiler back end for QBE's intermediate language.

mod artifact;
mod asm;
mod analysis;
mod base;
mod compile;
mod elf;
mod error;
mod image;
mod ir;
mod mach;
mod options;
mod regalloc;

pub use artifact::{Artifact, Dump, assembly, check, object};
pub use error::Error;
pub use options::{Level, Options, Target};
