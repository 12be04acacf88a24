//! Reads `section` clauses for ELF, which give a name and the assembler's flag letters.

use super::{Clause, Contents, Fault, RESERVED, Section, SectionFlags, continues};

/// The names that GNU as and gcc know, each with its contents and the letters of its flags. An
/// entry also covers the names that continue it after a dot.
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

/// The section that holds what the JIT's loader needs. Linkers leave it out.
pub(crate) const RECORD_SECTION: &str = ".qbers.record";

pub(super) const MAPS: &str = "qbers_maps";

/// The sections that the writer makes itself, which the input may not name.
const STRUCTURE: [&str; 8] = [
    RECORD_SECTION,
    MAPS,
    ".symtab",
    ".symtab_shndx",
    ".strtab",
    ".shstrtab",
    ".rela",
    ".rel",
];

/// Returns the section that a name implies, if the tools know the name.
pub(super) fn known(name: &[u8]) -> Option<Section> {
    let (contents, letters) = match KNOWN.iter().find(|entry| continues(name, entry.0)) {
        Some(&(_, contents, letters)) => (contents, letters),
        None if name.starts_with(b".debug") => (Contents::Bytes, ""),
        None => return None,
    };
    Some(Section::new(name, contents, letters))
}

/// Reads a clause, given its name and its flag letters.
pub(super) fn read(name: &[u8], letters: &[u8]) -> Result<Clause, Fault> {
    if STRUCTURE.iter().any(|stem| continues(name, stem)) {
        return Err(RESERVED);
    }
    let given = SectionFlags::from_letters(letters).map_err(Fault::Flag)?;
    Ok(Clause::new(name, known(name), given))
}
