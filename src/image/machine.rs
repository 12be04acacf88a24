//! What the outputs need to know of a machine. Each target fills in one record.

use super::{Cfi, DwarfReg, RelocKind, Width};

#[derive(Debug)]
pub(crate) struct Machine {
    pub architecture: object::Architecture,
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
    /// Whether linkers shorten code, which moves symbols but not a section's symbol plus an offset.
    pub relaxes: bool,
    /// The type and value of the GNU property that says the code has its landing pads.
    pub protection: Option<(u32, u32)>,
    /// The directives that open assembly text.
    pub preamble: &'static str,
    /// The DWARF column of the return address.
    pub return_address: DwarfReg,
    /// The unwind rules at a function's first instruction.
    pub entry_unwind: &'static [Cfi],
}

impl Machine {
    /// The content of `.note.gnu.property`.
    pub fn property_note(&self) -> Option<Vec<u8>> {
        let (property, value) = self.protection?;
        let (kind, owner) = (object::elf::NT_GNU_PROPERTY_TYPE_0.0, *b"GNU\0");
        let words = [
            4,
            16,
            kind,
            u32::from_le_bytes(owner),
            property,
            4,
            value,
            0,
        ];
        Some(words.map(u32::to_le_bytes).concat())
    }

    pub fn address_reloc(&self, width: Width) -> RelocKind {
        self.absolute[width as usize].expect("reading has checked the width")
    }
}
