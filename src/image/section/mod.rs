//! What a section holds and allows, and what its name implies.
//!
//! Front ends write ELF's names on every system, so each format also has its nearest to those.

mod coff;
mod elf;
mod macho;

pub(crate) use elf::RECORD_SECTION;

use super::Format;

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

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct SectionFlags: u8 {
        const LOADED = 1;
        const WRITABLE = 1 << 1;
        const EXECUTABLE = 1 << 2;
        const THREAD_LOCAL = 1 << 3;
        const STRINGS = 1 << 4;
        /// The linker keeps it even if nothing refers to it.
        const RETAINED = 1 << 5;
        /// The linker leaves it out.
        const EXCLUDED = 1 << 6;
    }
}

/// The assembler's letter for each flag, in order.
const LETTERS: &[u8] = b"awxTSRe";

/// These need operands that the IL has no way to give, so the assembler drops them.
const DROPPED_LETTERS: &[u8] = b"MG";

impl SectionFlags {
    /// The error is an unknown letter.
    pub fn from_letters(letters: &[u8]) -> Result<SectionFlags, u8> {
        let flag = |letter: &u8| match LETTERS.iter().position(|known| known == letter) {
            Some(bit) => Ok(SectionFlags::from_bits_retain(1 << bit)),
            None if DROPPED_LETTERS.contains(letter) => Ok(SectionFlags::empty()),
            None => Err(*letter),
        };
        letters.iter().map(flag).collect()
    }

    pub fn letters(self) -> impl Iterator<Item = u8> {
        (self.iter()).map(|flag| LETTERS[flag.bits().ilog2() as usize])
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub name: Box<[u8]>,
    pub contents: Contents,
    pub flags: SectionFlags,
}

/// What a `section` clause means.
pub(crate) struct Clause {
    /// With the flags that its name implies.
    pub section: Section,
    /// The tools know the name, so there is nothing to guess.
    pub is_known: bool,
    pub given: SectionFlags,
}

/// What is wrong with a clause.
pub(crate) enum Fault {
    /// It completes a sentence that starts with the section.
    Name(&'static str),
    Flag(u8),
}

impl Clause {
    /// `second` is the clause's other string, or else empty.
    pub fn read(format: Format, name: &[u8], second: &[u8]) -> Result<Clause, Fault> {
        match format {
            Format::Elf => elf::read(name, second),
            Format::MachO => macho::read(name, second),
            Format::Coff => coff::read(name, second),
        }
    }

    fn new(name: &[u8], known: Option<Section>, given: SectionFlags) -> Clause {
        Clause {
            is_known: known.is_some(),
            section: known.unwrap_or_else(|| Section::new(name, Contents::Bytes, "a")),
            given,
        }
    }
}

const RESERVED: Fault = Fault::Name("is part of the object file's own structure");
const UNMATCHED: Fault = Fault::Name("has no counterpart on this target");

#[inline]
fn continues(name: &[u8], stem: &str) -> bool {
    // The first test is the cheaper, and most stems fail it.
    matches!(name.get(stem.len()), None | Some(b'.')) && name.starts_with(stem.as_bytes())
}

impl Section {
    fn new(name: &[u8], contents: Contents, letters: &str) -> Section {
        Section {
            name: name.into(),
            contents,
            flags: SectionFlags::from_letters(letters.as_bytes()).expect("they are valid"),
        }
    }

    /// Whether the name has a meaning to the tools.
    pub fn is_known(format: Format, name: &[u8]) -> bool {
        Clause::read(format, name, b"").is_ok_and(|it| it.is_known)
    }

    pub fn has(&self, flag: SectionFlags) -> bool {
        self.flags.contains(flag)
    }

    /// Whether it is where functions go anyway, or a part of that.
    pub fn is_usual_code(&self) -> bool {
        self.name.starts_with(b".text") || *self.name == *macho::CODE.as_bytes()
    }

    /// Whether it is one of the usual places for constants.
    pub fn is_constant(&self) -> bool {
        let stems = [
            ".rodata",
            ".rdata",
            macho::CONSTANTS,
            macho::LINKED_CONSTANTS,
        ];
        stems.iter().any(|it| self.name.starts_with(it.as_bytes()))
            && !self.has(SectionFlags::WRITABLE)
    }

    /// Whether the loader of this format can fill in addresses there.
    pub fn holds_addresses(&self, format: Format) -> bool {
        format != Format::MachO || !macho::is_in_text(&self.name)
    }

    /// Whether the loader of this format can honour what a definition `needs`.
    pub fn can_be(&self, needs: SectionFlags, format: Format) -> bool {
        let is_missing = |flag| needs.contains(flag) && !self.has(flag);
        match format {
            Format::Elf => true,
            _ if is_missing(SectionFlags::THREAD_LOCAL) => false,
            Format::MachO => !is_missing(SectionFlags::EXECUTABLE) || macho::is_in_text(&self.name),
            Format::Coff => true,
        }
    }
}
