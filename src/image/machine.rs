//! What the outputs need to know of a machine. Each target fills in one record.

use super::{Cfi, DwarfReg, RelocKind, Width};
use crate::Error;

#[derive(Debug)]
pub(crate) struct Machine {
    /// The ELF header's `e_machine`.
    pub elf_machine: object::elf::Machine,
    /// The ELF header's `e_flags`.
    pub elf_flags: u32,
    /// The relocation for an address in data, by [`Width`], where there is one.
    pub absolute: [Option<RelocKind>; 4],
    /// The relocation for a 32-bit distance from the field to its target.
    pub relative: RelocKind,
    /// An instruction that pads code between functions.
    pub padding: &'static [u8],
    /// Whether the symbols `$x` and `$d` tell the code in a section from its data.
    pub marks_code: bool,
    /// The directives that open assembly text.
    pub preamble: &'static str,
    /// The DWARF column of the return address.
    pub return_address: DwarfReg,
    /// The unwind rules at a function's first instruction.
    pub entry_unwind: &'static [Cfi],
}

impl Machine {
    /// The relocation for an address of this width in data.
    pub fn address_reloc(&self, width: Width) -> Result<RelocKind, Error> {
        self.absolute[width as usize].ok_or_else(|| {
            let bits = width.bits();
            Error::new(format!(
                "this target cannot hold an address in {bits} bits of data"
            ))
        })
    }
}
