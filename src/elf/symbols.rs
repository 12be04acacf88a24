//! The symbol table.

use object::LittleEndian;
use object::elf::{self, SymbolOther};
use object::write::elf::{Encoder, Sym};

use super::file::{File, Strings};
use super::section_index;
use crate::base::IdVec;
use crate::image::{Binding, Image, Layout, OutputId, Part, Place, RelocTarget, Symbol};

/// What a relocation names: an entry of the table, and a distance from it.
#[derive(Clone, Copy)]
pub(super) struct Reference {
    pub index: u32,
    pub offset: u64,
}

impl Reference {
    pub fn section(index: u32) -> Reference {
        Reference { index, offset: 0 }
    }

    pub fn to(place: Option<Place>) -> Reference {
        let place = place.expect("code refers only to what is laid out");
        Reference {
            index: section_index(place.section),
            offset: place.offset,
        }
    }
}

/// Holds every definition from the start. An import joins when something refers to it.
pub(super) struct SymbolTable<'a> {
    image: &'a Image,
    encoder: Encoder<LittleEndian>,
    entries: Vec<u8>,
    /// For each entry, its section's index if that does not fit the entry.
    wide_sections: Vec<[u8; 4]>,
    names: Strings,
    local_count: u32,
    /// The index of the first label that no relocation has used yet.
    next_label: u32,
    references: IdVec<Symbol, Option<Reference>>,
    runtime: Vec<(&'static str, Reference)>,
}

const UNDEFINED: Sym = Sym {
    section: None,
    st_name: 0,
    st_info: elf::SymbolInfo(0),
    st_other: SymbolOther(0),
    st_shndx: elf::SHN_UNDEF,
    st_value: 0,
    st_size: 0,
};

impl<'a> SymbolTable<'a> {
    pub fn new(
        image: &'a Image,
        layout: &Layout,
        table_count: usize,
        encoder: Encoder<LittleEndian>,
    ) -> SymbolTable<'a> {
        let mut table = SymbolTable {
            image,
            encoder,
            entries: Vec::new(),
            wide_sections: Vec::new(),
            names: Strings::new(),
            local_count: 0,
            next_label: 0,
            references: IdVec::filled(image.symbols.len(), None),
            runtime: Vec::new(),
        };
        table.push(UNDEFINED);
        for index in 1..=layout.sections.len() + table_count {
            table.push(Sym {
                section: Some(index as u32),
                st_info: elf::STB_LOCAL | elf::STT_SECTION,
                ..UNDEFINED
            });
        }
        if image.machine.marks_code {
            table.mark_code(layout);
        }
        table.label_relocations(layout);
        table.define_all(layout, true);
        table.local_count = table.len();
        table.define_all(layout, false);
        for data in &layout.common {
            let entry = Sym {
                st_shndx: elf::SHN_COMMON,
                st_value: data.align,
                st_size: data.size,
                ..UNDEFINED
            };
            table.declare(data.symbol, elf::STT_OBJECT, entry);
        }
        table
    }

    fn len(&self) -> u32 {
        self.wide_sections.len() as u32
    }

    fn label(&mut self, st_name: u32, section: OutputId, offset: u64) {
        self.push(Sym {
            section: Some(section_index(section)),
            st_name,
            st_value: offset,
            ..UNDEFINED
        });
    }

    /// Linkers work around a processor's faults only in what is marked as code.
    fn mark_code(&mut self, layout: &Layout) {
        let names = [b"$d", b"$x"].map(|name| self.names.add(&[name]));
        for (id, section) in layout.sections.entries() {
            let mut was_code = false;
            for &(offset, part) in &section.parts {
                let is_code = matches!(part, Part::Code(_));
                if std::mem::replace(&mut was_code, is_code) != is_code {
                    self.label(names[usize::from(is_code)], id, offset);
                }
            }
        }
    }

    /// Adds a symbol for each [`RelocTarget::Previous`], in the order of the layout.
    fn label_relocations(&mut self, layout: &Layout) {
        self.next_label = self.len();
        let mut name = None;
        for (id, section) in layout.sections.entries() {
            for &(start, part) in &section.parts {
                let Part::Code(code) = part else { continue };
                for pair in code
                    .relocs
                    .windows(2)
                    .filter(|it| it[1].target == RelocTarget::Previous)
                {
                    // Assemblers use this name, and other tools know to hide it.
                    let name = *name.get_or_insert_with(|| self.names.add(&[b".L0 "]));
                    self.label(name, id, start + u64::from(pair[0].offset));
                }
            }
        }
    }

    pub fn next_label(&mut self) -> Reference {
        self.next_label += 1;
        Reference {
            index: self.next_label - 1,
            offset: 0,
        }
    }

    fn define_all(&mut self, layout: &Layout, locals: bool) {
        for (id, section) in layout.sections.entries() {
            for &(offset, part) in &section.parts {
                let symbol = &self.image.symbols[part.symbol()];
                let kind = match part {
                    _ if locals != (symbol.binding == Binding::Local) => continue,
                    Part::Literals(_) => continue,
                    Part::Code(_) => elf::STT_FUNC,
                    Part::Data(_) if section.attributes.has(elf::SHF_TLS) => elf::STT_TLS,
                    Part::Data(_) => elf::STT_OBJECT,
                };
                // As in assembly, `.L` marks a name that is not worth keeping.
                if locals && kind != elf::STT_TLS && symbol.name.starts_with(b".L") {
                    self.references[part.symbol()] =
                        Some(Reference::to(layout.places[part.symbol()]));
                    continue;
                }
                let entry = Sym {
                    section: Some(section_index(id)),
                    st_value: offset,
                    st_size: part.size(),
                    ..UNDEFINED
                };
                self.declare(part.symbol(), kind, entry);
            }
        }
    }

    pub fn reference(&mut self, symbol: Symbol) -> Reference {
        match self.references[symbol] {
            Some(known) => known,
            None if self.image.symbols[symbol].thread_local => {
                self.declare(symbol, elf::STT_TLS, UNDEFINED)
            }
            None => self.declare(symbol, elf::STT_NOTYPE, UNDEFINED),
        }
    }

    pub fn runtime(&mut self, name: &'static str) -> Reference {
        if let Some(known) = self.runtime.iter().find(|known| known.0 == name) {
            return known.1;
        }
        let mut symbols = self.image.symbols.entries();
        let reference = match symbols.find(|(_, info)| *info.name == *name.as_bytes()) {
            Some((symbol, _)) => self.reference(symbol),
            None => {
                let st_name = self.names.add(&[name.as_bytes()]);
                let st_info = elf::STB_GLOBAL | elf::STT_NOTYPE;
                self.push(Sym {
                    st_name,
                    st_info,
                    ..UNDEFINED
                })
            }
        };
        self.runtime.push((name, reference));
        reference
    }

    /// Adds `entry`, with the name and linkage of `symbol`.
    fn declare(&mut self, symbol: Symbol, kind: elf::SymbolType, mut entry: Sym) -> Reference {
        let info = &self.image.symbols[symbol];
        entry.st_name = self.names.add(&[&info.name]);
        entry.st_info = match info.binding {
            Binding::Local => elf::STB_LOCAL,
            Binding::Global | Binding::Common => elf::STB_GLOBAL,
            Binding::Weak => elf::STB_WEAK,
        } | kind;
        if info.hidden {
            entry.st_other = entry.st_other.with_visibility(elf::STV_HIDDEN);
        }
        let reference = self.push(entry);
        self.references[symbol] = Some(reference);
        reference
    }

    fn push(&mut self, entry: Sym) -> Reference {
        let index = self.len();
        let wide = self.encoder.symbol(&mut self.entries, &entry);
        self.wide_sections.push(wide.unwrap_or(0).to_le_bytes());
        Reference { index, offset: 0 }
    }

    /// Adds the table's sections, and returns the index of `.symtab`.
    pub fn add_to<'f>(&'f self, file: &mut File<'f>) -> u32 {
        let encoder = self.encoder;
        let names = file.add(
            &[b".strtab"],
            encoder.strtab_section_header(),
            self.names.bytes(),
        );
        let header = encoder.symtab_section_header(names, self.local_count);
        let symtab = file.add(&[b".symtab"], header, &self.entries);
        if self.wide_sections.iter().any(|&index| index != [0; 4]) {
            let header = encoder.symtab_shndx_section_header(symtab);
            file.add(
                &[b".symtab_shndx"],
                header,
                self.wide_sections.as_flattened(),
            );
        }
        symtab
    }
}
