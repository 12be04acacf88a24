//! What a section holds and allows, and what its name implies.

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

/// What GNU as and gcc make of a name. Each entry also covers the names that continue it after a dot.
const KNOWN: &[(&str, Contents, &str)] = &[
    (".text", Contents::Bytes, "ax"),
    (".data", Contents::Bytes, "aw"),
    (".rodata", Contents::Bytes, "a"),
    (".bss", Contents::Zeros, "aw"),
    (".tdata", Contents::Bytes, "awT"),
    (".tbss", Contents::Zeros, "awT"),
    (".preinit_array", Contents::PreinitArray, "aw"),
    (".init_array", Contents::InitArray, "aw"),
    (".fini_array", Contents::FiniArray, "aw"),
    (".ctors", Contents::Bytes, "aw"),
    (".dtors", Contents::Bytes, "aw"),
    (".init", Contents::Bytes, "ax"),
    (".fini", Contents::Bytes, "ax"),
    (".plt", Contents::Bytes, "ax"),
    (".got", Contents::Bytes, "aw"),
    (".data1", Contents::Bytes, "aw"),
    (".rodata1", Contents::Bytes, "a"),
    (".eh_frame", Contents::Bytes, "a"),
    (".interp", Contents::Bytes, "a"),
    (".noinit", Contents::Zeros, "aw"),
    (".persistent.bss", Contents::Zeros, "aw"),
    (".persistent", Contents::Bytes, "aw"),
    (".sdata", Contents::Bytes, "aw"),
    (".srodata", Contents::Bytes, "a"),
    (".sbss", Contents::Zeros, "aw"),
    (".ldata", Contents::Bytes, "aw"),
    (".lrodata", Contents::Bytes, "a"),
    (".lbss", Contents::Zeros, "aw"),
    (".gnu.linkonce.t", Contents::Bytes, "ax"),
    (".gnu.linkonce.r", Contents::Bytes, "a"),
    (".gnu.linkonce.b", Contents::Zeros, "aw"),
    (".gnu.linkonce.n", Contents::Zeros, "aw"),
    (".gnu.linkonce.td", Contents::Bytes, "awT"),
    (".gnu.linkonce.tb", Contents::Zeros, "awT"),
    (".note.GNU-stack", Contents::Bytes, ""),
    (".note", Contents::Note, ""),
    (".comment", Contents::Bytes, ""),
    (".gnu.warning", Contents::Bytes, ""),
    (".stab", Contents::Bytes, ""),
];

fn continues(name: &[u8], stem: &str) -> bool {
    matches!(name.strip_prefix(stem.as_bytes()), Some([] | [b'.', ..]))
}

impl Section {
    /// The section of a name that has a meaning to the tools.
    pub fn known(name: &[u8]) -> Option<Section> {
        let (contents, letters) = match KNOWN.iter().find(|entry| continues(name, entry.0)) {
            Some(&(_, contents, letters)) => (contents, letters),
            None if name.starts_with(b".debug") => (Contents::Bytes, ""),
            None => return None,
        };
        Some(Section {
            name: name.into(),
            contents,
            flags: SectionFlags::from_letters(letters.as_bytes()).ok()?,
        })
    }

    /// Whether an object file needs this name for its own structure.
    pub fn is_reserved(name: &[u8]) -> bool {
        let stems = [
            ".symtab",
            ".symtab_shndx",
            ".strtab",
            ".shstrtab",
            ".rela",
            ".rel",
        ];
        stems.iter().any(|stem| continues(name, stem))
    }

    pub fn has(&self, flag: SectionFlags) -> bool {
        self.flags.contains(flag)
    }
}
