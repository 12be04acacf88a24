//! A compiler back end for QBE's intermediate language.

mod abi;
mod analysis;
mod arch;
mod asm;
mod base;
mod codegen;
mod compile;
mod elf;
mod error;
mod image;
mod ir;
mod mach;
mod opt;
mod options;
mod regalloc;

pub use error::Error;
pub use options::{Level, Options, Target};
