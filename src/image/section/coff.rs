//! COFF's sections. The linker joins all those whose names agree up to a `$`, sorted by the rest.

use super::{Clause, Contents, Fault, RESERVED, Section, SectionFlags, UNMATCHED, continues, elf};

const KNOWN: &[(&str, Contents, &str)] = &[
    (".text", Contents::Bytes, "ax"),
    (".data", Contents::Bytes, "aw"),
    (".rdata", Contents::Bytes, "a"),
    (".bss", Contents::Zeros, "aw"),
    (".tls", Contents::Bytes, "awT"),
    (".CRT", Contents::Bytes, "a"),
    (".ctors", Contents::Bytes, "aw"),
    (".dtors", Contents::Bytes, "aw"),
];

/// ELF's names, and what stands for each. Both MinGW and MSVC run `.CRT$XC*`, in order.
const COUNTERPARTS: &[(&str, &str)] = &[
    (".text", ".text"),
    (".data.rel.ro", ".rdata"),
    (".data", ".data"),
    (".rodata", ".rdata"),
    (".bss", ".bss"),
    (".tdata", ".tls$"),
    (".tbss", ".tls$"),
    (".init_array", ".CRT$XCU"),
];

const STRUCTURE: [&str; 8] = [
    ".pdata", ".xdata", ".drectve", ".reloc", ".idata", ".edata", ".rsrc", ".file",
];

fn counterpart(name: &[u8]) -> Result<Vec<u8>, Fault> {
    if let Some(digits) = name.strip_prefix(b".init_array.") {
        let priority = str::from_utf8(digits)
            .ok()
            .and_then(|it| it.parse::<u16>().ok());
        return Ok(format!(".CRT$XCT{:05}", priority.ok_or(UNMATCHED)?).into());
    }
    match COUNTERPARTS.iter().find(|it| continues(name, it.0)) {
        Some(found) => Ok(found.1.into()),
        // Thread data must sort between the C library's `.tls` and `.tls$ZZZ`.
        None if continues(stem(name), ".tls") => Ok(".tls$".into()),
        None => Ok(name.into()),
    }
}

fn stem(name: &[u8]) -> &[u8] {
    name.split(|&byte| byte == b'$').next().unwrap_or(name)
}

pub(super) fn read(written: &[u8], letters: &[u8]) -> Result<Clause, Fault> {
    let name = &counterpart(written)?[..];
    let stem = stem(name);
    let known = KNOWN.iter().find(|it| continues(stem, it.0));
    let mut known = known.map(|&(_, contents, letters)| Section::new(name, contents, letters));
    if STRUCTURE.iter().any(|it| continues(stem, it)) {
        return Err(RESERVED);
    } else if name.starts_with(b"/") {
        // A header would take it for a place in the string table.
        return Err(Fault::Name("cannot start with `/` on this target"));
    } else if known.is_none() && elf::known(name).is_some() {
        return Err(UNMATCHED);
    }
    // This assembler's own letters are `d` for data, `b` for zeros and `r` for read-only.
    let mut given = SectionFlags::empty();
    for &letter in letters {
        given |= match letter {
            b'd' | b'b' if !letters.contains(&b'r') => {
                SectionFlags::LOADED | SectionFlags::WRITABLE
            }
            b'd' | b'b' | b'r' => SectionFlags::LOADED,
            _ => SectionFlags::from_letters(&[letter]).map_err(Fault::Flag)?,
        };
    }
    if given.contains(SectionFlags::EXCLUDED) && name != written {
        // All else in the counterpart would go with it.
        return Err(Fault::Name("cannot be left out on this target"));
    }
    if letters.contains(&b'b') {
        known.get_or_insert_with(|| Section::new(name, Contents::Zeros, "aw"));
    }
    Ok(Clause::new(name, known, given))
}
