//! Reads `section` clauses for Mach-O, whose sections are named `SEGMENT,section`. The segment
//! decides what the memory allows.

use super::{Clause, Contents, Fault, RESERVED, Section, SectionFlags, UNMATCHED, continues, elf};

pub(super) const CODE: &str = "__TEXT,__text";
pub(super) const CONSTANTS: &str = "__TEXT,__const";
/// The constants that hold addresses. They are read-only once the loader has filled those in.
pub(super) const LINKED_CONSTANTS: &str = "__DATA,__const";

pub(super) const MAPS: &str = "__TEXT,__qbers_maps";

/// dyld no longer runs `__mod_term_func`. Its entries go to this plain section, and the front end
/// adds a constructor that registers them.
const DESTRUCTORS: &str = "__DATA,__qbers_dtors";

const LONGEST_NAME: usize = 16;

/// The known sections, each with its contents, the letters of its flags, and the ELF names that
/// stand for it.
const KNOWN: &[(&str, Contents, &str, &[&str])] = &[
    (CODE, Contents::Bytes, "ax", &[".text"]),
    (CONSTANTS, Contents::Bytes, "a", &[]),
    (
        LINKED_CONSTANTS,
        Contents::Bytes,
        "a",
        &[".rodata", ".data.rel.ro"],
    ),
    ("__DATA,__data", Contents::Bytes, "aw", &[".data"]),
    ("__DATA,__bss", Contents::Zeros, "aw", &[".bss"]),
    ("__DATA,__common", Contents::Zeros, "aw", &[]),
    ("__DATA,__thread_data", Contents::Bytes, "awT", &[".tdata"]),
    ("__DATA,__thread_bss", Contents::Zeros, "awT", &[".tbss"]),
    (
        "__DATA,__mod_init_func",
        Contents::InitArray,
        "aw",
        &[".init_array"],
    ),
    (DESTRUCTORS, Contents::FiniArray, "aw", &[".fini_array"]),
];

/// The sections that the linker would cut up by content. Definitions must stay whole, so they go to
/// `__const` instead.
const POOLS: [&str; 4] = ["__cstring", "__literal4", "__literal8", "__literal16"];

/// The segments and sections that belong to the format or the linker, which the input may not name.
const STRUCTURE: &str = "__LD __DWARF __LINKEDIT __PAGEZERO __eh_frame __unwind_info __thread_vars \
    __thread_ptr __thread_init __got __stubs __stub_helper __la_symbol_ptr __nl_symbol_ptr \
    __qbers_maps";

/// Returns whether a section is in the segment that is executable and never writable.
pub(super) fn is_in_text(name: &[u8]) -> bool {
    name.starts_with(b"__TEXT,")
}

/// Reads a clause. Either `name` is ELF's and `second` has flag letters, or the two together list a
/// segment, a section, and any type and attributes.
pub(super) fn read(name: &[u8], second: &[u8]) -> Result<Clause, Fault> {
    if let Some(like) = elf::known(name) {
        let stands_for = |stem: &&str| match like.contents {
            // Mach-O has no priorities, so a name with a suffix has no counterpart.
            Contents::InitArray | Contents::FiniArray => name == stem.as_bytes(),
            _ => continues(name, stem),
        };
        let entry = KNOWN.iter().find(|it| it.3.iter().any(stands_for));
        let &(own, contents, letters, _) = entry.ok_or(UNMATCHED)?;
        let given = SectionFlags::from_letters(second).map_err(Fault::Flag)?;
        let known = Section::new(own.as_bytes(), contents, letters);
        return Ok(Clause::new(name, Some(known), given));
    }
    let words = [name, second].map(|it| it.split(|byte| b",+".contains(byte)));
    let mut words =
        (words.into_iter().flatten().map(<[u8]>::trim_ascii)).filter(|it| !it.is_empty());
    let (Some(segment), Some(mut section)) = (words.next(), words.next()) else {
        return Err(Fault::Name(
            "needs a segment too, as in `section \"__DATA\" \"__table\"`",
        ));
    };
    for word in [segment, section] {
        let is_fit = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$".contains(byte);
        if word.len() > LONGEST_NAME || !word.iter().all(is_fit) || word[0].is_ascii_digit() {
            return Err(Fault::Name(
                "must have names of at most 16 letters, digits and `_.$`",
            ));
        } else if STRUCTURE.split(' ').any(|it| it.as_bytes() == word) {
            return Err(RESERVED);
        }
    }
    if POOLS.iter().any(|it| it.as_bytes() == section) {
        section = b"__const";
    }
    let name = match section {
        b"__mod_term_func" => DESTRUCTORS.into(),
        _ => [segment, section].join(&b','),
    };
    let known = KNOWN.iter().find(|it| it.0.as_bytes() == name);
    let usual = (Contents::Bytes, if is_in_text(&name) { "a" } else { "aw" });
    let (contents, letters) = known.map_or(usual, |it| (it.1, it.2));
    let mut section = Section::new(&name, contents, letters);
    let mut given = SectionFlags::empty();
    for word in words {
        match word {
            b"regular" | b"pure_instructions" | b"cstring_literals" => {}
            b"4byte_literals" | b"8byte_literals" | b"16byte_literals" => {}
            b"no_dead_strip" => given |= SectionFlags::RETAINED,
            b"zerofill" if known.is_none() && !is_in_text(&name) => {
                section.contents = Contents::Zeros
            }
            b"mod_init_funcs" if known.is_none() => section.contents = Contents::InitArray,
            b"mod_term_funcs" if known.is_none() => section.contents = Contents::FiniArray,
            b"zerofill" | b"mod_init_funcs" | b"mod_term_funcs" if contents != Contents::Bytes => {}
            b"thread_local_regular" | b"thread_local_zerofill" if letters == "awT" => {}
            _ => return Err(Fault::Name("cannot have this type or attribute")),
        }
    }
    Ok(Clause::new(&name, Some(section), given))
}
