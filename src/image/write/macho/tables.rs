//! Adds the unwind tables and line tables to a Mach-O object.
//!
//! Every function has a compact entry that only points to its DWARF rules. Without one, the linker
//! would make its own from those rules, and get it wrong where there is an epilogue.

use gimli::write::{RelocationTarget, Writer as _};
use object::macho;
use object::write::{SectionId, SymbolSection};

use super::{POINTER, Site, Writer, local, numbers};
use crate::base::{Error, Id, IdVec};
use crate::image::write::dwarf::{self, Table};
use crate::image::write::{Pointer, refusal};
use crate::image::{Contents, OutputId, Processor, Symbol, SymbolKind};

/// The addresses that `object` will give the sections that have bytes: it puts them one after
/// another, in the order in which they were added.
#[derive(Default)]
struct Addresses {
    sections: IdVec<OutputId, u64>,
    end: u64,
}

impl Addresses {
    /// Returns the address of a further section.
    fn append(&mut self, size: u64, align: u64) -> u64 {
        self.end = self.end.next_multiple_of(align) + size;
        self.end - size
    }
}

impl Writer<'_> {
    /// Adds all the tables. No section may have been added yet but those of the layout, since this
    /// predicts the sections' addresses.
    pub(super) fn add_tables(&mut self) -> Result<(), Error> {
        let mut addresses = Addresses::default();
        for section in self.layout.sections.iter() {
            let start = match section.info.contents {
                Contents::Zeros => 0,
                _ => addresses.append(section.size, section.align),
            };
            addresses.sections.push(start);
        }
        // The unwind table goes first, so that its address depends only on those sections.
        let mut tables = dwarf::tables(self.image, self.layout, Some(Pointer::Far))?;
        tables.sort_by_key(|it| it.id != gimli::SectionId::EhFrame);
        for table in tables {
            match table.id {
                gimli::SectionId::EhFrame => self.add_rules(table, &mut addresses)?,
                _ => self.add_debug_table(table, &addresses)?,
            }
        }
        Ok(())
    }

    /// Returns a function's section, and its address within the object.
    fn locate(&self, function: Symbol, addresses: &Addresses) -> (SectionId, i64) {
        let place = self.layout.places[function].expect("a function is laid out");
        let address = addresses.sections[place.section] + place.offset;
        (self.sections[place.section], address as i64)
    }

    /// Relocates the pointer at `site` to `offset` in a function, by way of the function's section.
    fn point_at(
        &mut self,
        site: Site,
        function: Symbol,
        offset: i64,
        addresses: &Addresses,
    ) -> Result<(), Error> {
        let (section, address) = self.locate(function, addresses);
        let start = self.object.section_symbol(section);
        self.relocate(site, POINTER, start, address + offset, None)
    }

    /// Adds `__eh_frame` and `__compact_unwind`. On x86-64 the former holds finished distances to
    /// the functions, and on AArch64 each is a relocated difference of symbols.
    fn add_rules(&mut self, mut table: Table, addresses: &mut Addresses) -> Result<(), Error> {
        let processor = self.image.machine.processor;
        let start = addresses.append(table.bytes.len() as u64, 8) as i64;
        let functions = table.relocations.iter().filter_map(|it| match it.target {
            RelocationTarget::Symbol(function) => Some((it.offset, Symbol::new(function))),
            RelocationTarget::Section(_) => None,
        });
        let attributes =
            macho::S_ATTR_LIVE_SUPPORT | macho::S_ATTR_NO_TOC | macho::S_ATTR_STRIP_STATIC_SYMS;
        let section = self.add_own_section("__TEXT", "__eh_frame", macho::S_COALESCED | attributes);
        if processor == Processor::Amd64 {
            for (offset, function) in functions {
                let distance = self.locate(function, addresses).1 - start - offset as i64;
                table
                    .bytes
                    .write_u64_at(offset, distance as u64)
                    .map_err(refusal)?;
            }
            self.object.set_section_data(section, table.bytes.take(), 8);
        } else {
            self.object.set_section_data(section, table.bytes.take(), 8);
            let first = local("lq_frames".into(), SymbolSection::Section(section), 0);
            let first = self.object.add_symbol(first);
            for (offset, function) in functions {
                let offset = offset as u64;
                let site = Site { section, offset };
                let target = self.entry(function);
                self.relocate(site, POINTER, target, -(offset as i64), Some(first))?;
            }
        }

        let section = self.add_own_section(
            "__LD",
            "__compact_unwind",
            macho::S_REGULAR | macho::S_ATTR_DEBUG,
        );
        for code in &self.image.functions {
            // An entry has an address, a size and an encoding, and then null pointers for a
            // personality routine and its data.
            let mut entry = [0; 32];
            entry[8..12].copy_from_slice(&(code.body.len() as u32).to_le_bytes());
            entry[12..16].copy_from_slice(&numbers::see_dwarf(processor).to_le_bytes());
            let offset = self.object.append_section_data(section, &entry, 8);
            self.point_at(Site { section, offset }, code.symbol, 0, addresses)?;
        }
        Ok(())
    }

    /// Adds one debug section. The linker leaves these in the object, so an offset from one to
    /// another is final, and needs no relocation.
    fn add_debug_table(&mut self, mut table: Table, addresses: &Addresses) -> Result<(), Error> {
        let name = table.id.name().replace('.', "__");
        let section =
            self.add_own_section("__DWARF", &name, macho::S_REGULAR | macho::S_ATTR_DEBUG);
        for reloc in &table.relocations {
            let bytes = &mut table.bytes;
            let written = bytes.write_udata_at(reloc.offset, reloc.addend as u64, reloc.size);
            written.map_err(refusal)?;
        }
        self.object.set_section_data(section, table.bytes.take(), 1);
        for reloc in &table.relocations {
            if let RelocationTarget::Symbol(index) = reloc.target {
                let symbol = Symbol::new(index);
                let offset = reloc.offset as u64;
                let site = Site { section, offset };
                if self.image.symbols[symbol].kind == SymbolKind::Data {
                    let target = self.entry(symbol);
                    self.relocate(site, POINTER, target, reloc.addend, None)?;
                } else {
                    self.point_at(site, symbol, reloc.addend, addresses)?;
                }
            }
        }
        Ok(())
    }
}
