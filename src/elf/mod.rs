//! Relocatable ELF objects.
//!
//! Sections come in this order: those of the [`Layout`], the unwind and line tables, then
//! relocations and symbols. Section `n` of the first two groups has symbol `n` as its own.

mod dwarf;
mod file;
mod symbols;

pub(crate) use dwarf::frame_table;

use gimli::write::RelocationTarget;
use object::LittleEndian;
use object::elf::{self, RelocationType};
use object::write::elf::{Encoder, Rel, SectionHeader};

use crate::Error;
use crate::base::Id;
use crate::image::{Image, Layout, OutputId, Part, RelocKind, RelocTarget, Symbol, Width};
use dwarf::Table;
use file::File;
use symbols::{Reference, SymbolTable};

/// With `separate`, each definition that names no section gets one of its own.
pub(crate) fn write(image: &Image, separate: bool) -> Result<Vec<u8>, Error> {
    let layout = Layout::new(image, separate)?;
    let tables = dwarf::tables(image, &layout)
        .map_err(|error| Error::new(format!("cannot write DWARF: {error}")))?;
    let encoder = Encoder::new(LittleEndian, true, image.machine.elf_machine);
    let mut relocator = Relocator {
        image,
        layout: &layout,
        encoder,
        symbols: SymbolTable::new(image, &layout, tables.len(), encoder),
        entries: Vec::new(),
    };

    let mut file = File::new(image.machine, encoder);
    let mut relocations = Vec::new();
    for section in layout.sections.iter() {
        for &(offset, part) in &section.parts {
            relocator.relocate_part(offset, part)?;
        }
        let index = file.add_parts(section);
        relocations.push((index, &*section.name, relocator.take_entries()));
    }
    for table in &tables {
        relocator.relocate_table(table, &tables)?;
        let name = table.id.name().as_bytes();
        let index = file.add(&[name], table.header(), table.bytes.slice());
        relocations.push((index, name, relocator.take_entries()));
    }

    // Without this section, linkers make the stack executable.
    let no_flags = SectionHeader {
        sh_type: elf::SHT_PROGBITS,
        sh_addralign: 1,
        ..SectionHeader::default()
    };
    file.add(&[b".note.GNU-stack"], no_flags, &[]);

    let symbols = relocator.symbols;
    let symtab = symbols.add_to(&mut file);
    for (target, name, entries) in relocations.iter().filter(|it| !it.2.is_empty()) {
        let header = SectionHeader {
            sh_flags: elf::SHF_INFO_LINK,
            sh_link: symtab,
            sh_info: *target,
            ..encoder.relocation_section_header(true)
        };
        file.add(&[b".rela", name], header, entries);
    }
    file.finish()
}

/// Index zero is the null section.
fn section_index(id: OutputId) -> u32 {
    id.index() as u32 + 1
}

/// Encodes the relocations of one section after another.
struct Relocator<'a> {
    image: &'a Image,
    layout: &'a Layout<'a>,
    encoder: Encoder<LittleEndian>,
    symbols: SymbolTable<'a>,
    entries: Vec<u8>,
}

impl Relocator<'_> {
    fn relocate_part(&mut self, start: u64, part: Part) -> Result<(), Error> {
        for reloc in part.relocs(self.image.machine)?.iter() {
            let target = match reloc.target {
                RelocTarget::Symbol(symbol) => self.symbols.reference(symbol),
                RelocTarget::Code => Reference::to(self.layout.places[part.symbol()]),
                RelocTarget::Literals => Reference::to(self.layout.literals[part.symbol()]),
                RelocTarget::Previous => self.symbols.next_label(),
                RelocTarget::Runtime(name) => self.symbols.runtime(name),
            };
            let offset = start + u64::from(reloc.offset);
            self.add(offset, reloc.kind, target, reloc.addend);
        }
        Ok(())
    }

    fn relocate_table(&mut self, table: &Table, tables: &[Table]) -> Result<(), Error> {
        let machine = self.image.machine;
        for reloc in &table.relocations {
            let target = match reloc.target {
                RelocationTarget::Symbol(function) => {
                    Reference::to(self.layout.places[Symbol::new(function)])
                }
                RelocationTarget::Section(id) => {
                    let before = tables.iter().take_while(|table| table.id != id).count();
                    Reference::section((1 + self.layout.sections.len() + before) as u32)
                }
            };
            let kind = match reloc.eh_pe {
                Some(_) => machine.relative,
                None => machine.address_reloc(Width::within(reloc.size.into()))?,
            };
            self.add(reloc.offset as u64, kind, target, reloc.addend);
        }
        Ok(())
    }

    fn add(&mut self, offset: u64, kind: RelocKind, target: Reference, addend: i64) {
        let entry = Rel {
            r_offset: offset,
            r_sym: target.index,
            r_type: RelocationType(kind.0),
            r_addend: addend.wrapping_add_unsigned(target.offset),
        };
        self.encoder.relocation(&mut self.entries, true, &entry);
    }

    fn take_entries(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.entries)
    }
}
