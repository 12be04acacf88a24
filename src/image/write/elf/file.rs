//! Assembles sections, symbols and relocations into an ELF file. The `object` crate encodes each
//! header and entry.
//!
//! That crate's general model is not used, because it would copy every name and every byte of code
//! once more, and sort the names to share their tails. That doubles the time of writing.

use std::borrow::Cow;

use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, Rel, SectionHeader, Sym};
use object::{LittleEndian, elf};

use crate::base::{Error, Id, IdVec, id};
use crate::image::write::{copy_parts, refusal, zeros};
use crate::image::{Machine, OutputSection};

id! {
    /// A section that has been added. The file's own tables come after all of those.
    SectionId
}

impl SectionId {
    /// Returns the section's index in the table of headers, whose first entry is empty.
    pub fn number(self) -> u32 {
        self.index() as u32 + 1
    }
}

/// An entry of the symbol table, by its index among the locals or the globals. The locals come
/// first in the table, so a global's final index is not known until the end.
#[derive(Clone, Copy)]
pub(super) enum SymbolId {
    Local(u32),
    Global(u32),
}

/// An offset in the string table.
#[derive(Clone, Copy)]
pub(super) struct StringId(pub u32);

/// The bytes of a section: those of a section of the layout, or the writer's own.
pub(super) enum Content<'a> {
    Parts(&'a OutputSection<'a>),
    Bytes(Vec<u8>),
}

/// An entry of a `.rela` section, whose symbol has no final index yet.
pub(super) struct Relocation {
    pub offset: u64,
    pub symbol: SymbolId,
    pub kind: elf::RelocationType,
    pub addend: i64,
}

struct Section<'a> {
    name: Cow<'a, [u8]>,
    header: SectionHeader,
    content: Content<'a>,
    relocations: Vec<Relocation>,
    /// The section's own symbol, once a relocation has needed it.
    symbol: Option<SymbolId>,
}

/// An ELF file under construction.
pub(super) struct File<'a> {
    sections: IdVec<SectionId, Section<'a>>,
    locals: Vec<Sym>,
    globals: Vec<Sym>,
    /// The string table for the symbols' names.
    strings: Vec<u8>,
}

/// Appends the concatenation of `parts` to a string table, and returns its offset.
fn add_string(table: &mut Vec<u8>, parts: &[&[u8]]) -> u32 {
    let start = table.len();
    parts.iter().for_each(|it| table.extend_from_slice(it));
    table.push(0);
    start as u32
}

/// Returns an entry of the symbol table that is local, undefined and unnamed.
pub(super) fn blank_symbol() -> Sym {
    Sym {
        section: None,
        st_name: 0,
        st_info: elf::STB_LOCAL | elf::STT_NOTYPE,
        st_other: elf::STV_DEFAULT.into(),
        st_shndx: elf::SHN_UNDEF,
        st_value: 0,
        st_size: 0,
    }
}

impl<'a> File<'a> {
    /// Returns an empty file, with room for about this many symbols.
    pub fn new(symbols: usize) -> Self {
        let mut file = File {
            sections: IdVec::default(),
            locals: Vec::with_capacity(symbols),
            globals: Vec::new(),
            strings: Vec::with_capacity(16 * symbols),
        };
        // Each table starts with an empty entry.
        file.add_string(b"");
        file.add_local(blank_symbol());
        file
    }

    /// Adds a section. `header` needs only its type, flags and alignment.
    pub fn add_section(
        &mut self,
        name: impl Into<Cow<'a, [u8]>>,
        mut header: SectionHeader,
        content: Content<'a>,
    ) -> SectionId {
        header.sh_size = match &content {
            Content::Parts(section) => section.size,
            Content::Bytes(bytes) => bytes.len() as u64,
        };
        self.sections.push(Section {
            name: name.into(),
            header,
            content,
            relocations: Vec::new(),
            symbol: None,
        })
    }

    #[inline]
    pub fn add_string(&mut self, name: &[u8]) -> StringId {
        StringId(add_string(&mut self.strings, &[name]))
    }

    #[inline]
    pub fn add_local(&mut self, symbol: Sym) -> SymbolId {
        self.locals.push(symbol);
        SymbolId::Local(self.locals.len() as u32 - 1)
    }

    pub fn add_global(&mut self, symbol: Sym) -> SymbolId {
        self.globals.push(symbol);
        SymbolId::Global(self.globals.len() as u32 - 1)
    }

    /// Returns the symbol for the start of a section, adding it on first use.
    #[inline]
    pub fn section_symbol(&mut self, section: SectionId) -> SymbolId {
        if let Some(known) = self.sections[section].symbol {
            return known;
        }
        let symbol = self.add_local(Sym {
            section: Some(section.number()),
            st_info: elf::STB_LOCAL | elf::STT_SECTION,
            ..blank_symbol()
        });
        *self.sections[section].symbol.insert(symbol)
    }

    pub fn set_relocations(&mut self, section: SectionId, relocations: Vec<Relocation>) {
        self.sections[section].relocations = relocations;
    }

    /// Returns the file's bytes. In order, they are the file header, the sections that were added,
    /// their relocations, the symbol table, the string tables and the section headers.
    pub fn write(mut self, header: &FileHeader, machine: &Machine) -> Result<Vec<u8>, Error> {
        let encoder = Encoder::new(LittleEndian, true, header.e_machine);
        let (mut headers, names) = self.headers(encoder);
        if self.strings.len().max(names.len()) > u32::MAX as usize {
            return Err(refusal("its names take over 4 GiB"));
        }
        let mut end = encoder.file_header_size();
        for header in &mut headers {
            header.sh_offset = end;
            if header.sh_type != elf::SHT_NOBITS {
                header.sh_offset = end.next_multiple_of(header.sh_addralign);
                end = header.sh_offset + header.sh_size;
            }
        }
        let layout = FileHeaderLayout {
            e_shoff: end.next_multiple_of(encoder.address_size()),
            section_num: headers.len() as u32 + 1,
            shstrtab_index: headers.len() as u32,
            ..FileHeaderLayout::default()
        };
        let size = layout.e_shoff + u64::from(layout.section_num) * encoder.section_header_size();

        // Runs of zeros are never written to, so they take no memory.
        let mut out = zeros(size, size)?;
        let mut start = Vec::new();
        encoder
            .file_header(&mut start, header, &layout)
            .map_err(refusal)?;
        out[..start.len()].copy_from_slice(&start);
        let (added, tables) = headers.split_at(self.sections.len());
        for (section, header) in self.sections.iter().zip(added) {
            if header.sh_type != elf::SHT_NOBITS {
                let place = &mut out[header.sh_offset as usize..];
                match &section.content {
                    Content::Parts(section) => copy_parts(section, machine, place),
                    Content::Bytes(bytes) => place[..bytes.len()].copy_from_slice(bytes),
                }
            }
        }

        // The entries of these tables fill multiples of their alignment, so none leaves a gap.
        out.truncate(tables[0].sh_offset as usize);
        self.write_relocations(encoder, &mut out);
        self.write_symbols(encoder, &mut out);
        out.append(&mut self.strings);
        out.extend(names);
        out.resize(layout.e_shoff as usize, 0);
        encoder.null_section_header(&mut out, &layout);
        for header in &headers {
            encoder.section_header(&mut out, header);
        }
        debug_assert_eq!(out.len() as u64, size);
        Ok(out)
    }

    /// Returns whether a section's number may not fit in a symbol's entry, so that the file needs
    /// `.symtab_shndx`.
    fn has_extended_numbers(&self) -> bool {
        self.sections.len() >= elf::SHN_LORESERVE.into()
    }

    /// Returns the header of each section but the empty first one, with no offsets yet, and the
    /// string table of their names.
    fn headers(&self, encoder: Encoder<LittleEndian>) -> (Vec<SectionHeader>, Vec<u8>) {
        let mut headers = Vec::new();
        let mut names = vec![0];
        let mut add = |name: &[&[u8]], sh_size, header| {
            let sh_name = add_string(&mut names, name);
            headers.push(SectionHeader {
                sh_name,
                sh_size,
                ..header
            });
        };
        for section in self.sections.iter() {
            let header = section.header.clone();
            add(&[&section.name], header.sh_size, header);
        }
        let is_relocated = |(_, section): &(SectionId, &Section)| !section.relocations.is_empty();
        let relocated = || self.sections.entries().filter(is_relocated);
        let symtab = (1 + self.sections.len() + relocated().count()) as u32;
        for (id, section) in relocated() {
            let header = SectionHeader {
                sh_link: symtab,
                sh_info: id.number(),
                ..encoder.relocation_section_header(true)
            };
            let size = section.relocations.len() as u64 * header.sh_entsize;
            add(&[b".rela", &section.name], size, header);
        }
        let symbols = (self.locals.len() + self.globals.len()) as u64;
        let strtab = symtab + 1 + u32::from(self.has_extended_numbers());
        let header = encoder.symtab_section_header(strtab, self.locals.len() as u32);
        add(&[b".symtab"], symbols * header.sh_entsize, header);
        if self.has_extended_numbers() {
            let header = encoder.symtab_shndx_section_header(symtab);
            add(&[b".symtab_shndx"], symbols * header.sh_entsize, header);
        }
        let strings = encoder.strtab_section_header();
        add(&[b".strtab"], self.strings.len() as u64, strings.clone());
        headers.push(SectionHeader {
            sh_name: add_string(&mut names, &[b".shstrtab"]),
            sh_size: names.len() as u64,
            ..strings
        });
        (headers, names)
    }

    /// Appends the content of every `.rela` section.
    fn write_relocations(&self, encoder: Encoder<LittleEndian>, out: &mut Vec<u8>) {
        for section in self.sections.iter() {
            for relocation in &section.relocations {
                let entry = Rel {
                    r_offset: relocation.offset,
                    r_sym: match relocation.symbol {
                        SymbolId::Local(index) => index,
                        SymbolId::Global(index) => self.locals.len() as u32 + index,
                    },
                    r_type: relocation.kind,
                    r_addend: relocation.addend,
                };
                encoder.relocation(out, true, &entry);
            }
        }
    }

    /// Appends the symbol table, and then any table of extended section numbers.
    fn write_symbols(&self, encoder: Encoder<LittleEndian>, out: &mut Vec<u8>) {
        let mut extended = Vec::new();
        for symbol in self.locals.iter().chain(&self.globals) {
            let number = encoder.symbol(out, symbol);
            if self.has_extended_numbers() {
                extended.extend(number.unwrap_or(0).to_le_bytes());
            }
        }
        out.append(&mut extended);
    }
}
