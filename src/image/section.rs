//! The assembler's rules for a section's type and flags.

use object::elf::{self, SectionFlags};

/// What a section holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    Bytes,
    /// Takes no room in a file.
    Zeros,
    Note,
    PreinitArray,
    InitArray,
    FiniArray,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub contents: Contents,
    pub flags: SectionFlags,
}

const LETTERS: [(u8, SectionFlags); 7] = [
    (b'a', elf::SHF_ALLOC),
    (b'w', elf::SHF_WRITE),
    (b'x', elf::SHF_EXECINSTR),
    (b'T', elf::SHF_TLS),
    (b'S', elf::SHF_STRINGS),
    (b'R', elf::SHF_GNU_RETAIN),
    (b'e', elf::SHF_EXCLUDE),
];

/// These need operands that the IL has no way to give, so the assembler drops them.
const DROPPED_LETTERS: &[u8] = b"MG";

/// Each entry also covers the names that continue it after a dot.
const KNOWN: [(&[u8], Contents, &[u8]); 12] = [
    (b".text", Contents::Bytes, b"ax"),
    (b".data", Contents::Bytes, b"aw"),
    (b".rodata", Contents::Bytes, b"a"),
    (b".bss", Contents::Zeros, b"aw"),
    (b".tdata", Contents::Bytes, b"awT"),
    (b".tbss", Contents::Zeros, b"awT"),
    (b".preinit_array", Contents::PreinitArray, b"aw"),
    (b".init_array", Contents::InitArray, b"aw"),
    (b".fini_array", Contents::FiniArray, b"aw"),
    (b".init", Contents::Bytes, b"ax"),
    (b".fini", Contents::Bytes, b"ax"),
    (b".note", Contents::Note, b""),
];

fn known(name: &[u8]) -> Option<(Contents, &'static [u8])> {
    let covers = |stem| matches!(name.strip_prefix(stem), Some([] | [b'.', ..]));
    let entry = KNOWN.iter().find(|entry| covers(entry.0))?;
    Some((entry.1, entry.2))
}

/// Whether an output may have a section of this name without the input asking for it.
pub(crate) fn is_implied_section(name: &[u8]) -> bool {
    known(name).is_some() || name == b".eh_frame" || name.starts_with(b".debug_")
}

impl Attributes {
    /// What a section's name implies, plus its flag letters. The error is an unknown letter.
    pub fn new(name: &[u8], letters: &[u8]) -> Result<Attributes, u8> {
        let (contents, implied) = known(name).unwrap_or((Contents::Bytes, b""));
        let mut flags = SectionFlags(0);
        for letter in implied.iter().chain(letters) {
            match LETTERS.iter().find(|known| known.0 == *letter) {
                Some(&(_, flag)) => flags |= flag,
                None if DROPPED_LETTERS.contains(letter) => {}
                None => return Err(*letter),
            }
        }
        Ok(Attributes { contents, flags })
    }

    /// Whether the section has this `SHF_` flag.
    pub fn has(self, flag: SectionFlags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    pub fn letters(self) -> impl Iterator<Item = u8> {
        let present = LETTERS.into_iter().filter(move |&(_, flag)| self.has(flag));
        present.map(|(letter, _)| letter)
    }
}
