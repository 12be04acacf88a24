//! The file formats.

pub(crate) mod asm;
pub(crate) mod elf;
