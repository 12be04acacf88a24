//! Unwind tables and line tables.
//!
//! Every function has a compact entry that only points to its DWARF rules. Without one, the linker
//! would make its own from those rules, and get it wrong where there is an epilogue.

use gimli::write::{RelocationTarget, Writer as _};
use object::macho;
use object::write::{SectionId, SymbolSection};

use super::{Writer, local, numbers};
use crate::base::{Error, Id, IdVec};
use crate::image::write::dwarf::{self, Table};
use crate::image::write::{Pointer, refusal};
use crate::image::{Contents, OutputId, Processor, RelocKind, Symbol, Width};

const POINTER: RelocKind = RelocKind::address(Width::Long);

/// Where `object` puts the sections that have bytes: one after another, in the order of adding.
struct Addresses {
    sections: IdVec<OutputId, u64>,
    end: u64,
}

impl Addresses {
    fn append(&mut self, size: u64, align: u64) -> u64 {
        self.end = self.end.next_multiple_of(align) + size;
        self.end - size
    }
}

impl Writer<'_> {
    /// No section may have been added but those of the layout.
    pub(super) fn add_tables(&mut self) -> Result<(), Error> {
        let mut addresses = Addresses {
            sections: IdVec::default(),
            end: 0,
        };
        for it in self.layout.sections.iter() {
            let has_bytes = it.info.contents != Contents::Zeros;
            let start = if has_bytes {
                addresses.append(it.size, it.align)
            } else {
                0
            };
            addresses.sections.push(start);
        }
        // The unwind table comes first, while all that lies before it is known.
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

    /// A function's section, and its address.
    fn locate(&self, function: Symbol, addresses: &Addresses) -> (SectionId, i64) {
        let place = self.layout.places[function].expect("a function is laid out");
        let address = addresses.sections[place.section] + place.offset;
        (self.sections[place.section], address as i64)
    }

    fn point_at(
        &mut self,
        at: (SectionId, u64),
        (function, offset): (Symbol, i64),
        addresses: &Addresses,
    ) -> Result<(), Error> {
        let (section, address) = self.locate(function, addresses);
        let start = self.object.section_symbol(section);
        self.relocate(at, POINTER, (start, address + offset), None)
    }

    fn add_rules(&mut self, mut table: Table, addresses: &mut Addresses) -> Result<(), Error> {
        let processor = self.image.machine.processor;
        let start = addresses.append(table.bytes.len() as u64, 8) as i64;
        let functions = table.relocations.iter().filter_map(|it| match it.target {
            RelocationTarget::Symbol(function) => Some((it.offset, Symbol::new(function))),
            RelocationTarget::Section(_) => None,
        });
        let attributes =
            macho::S_ATTR_LIVE_SUPPORT | macho::S_ATTR_NO_TOC | macho::S_ATTR_STRIP_STATIC_SYMS;
        let section =
            self.add_own_section(["__TEXT", "__eh_frame"], macho::S_COALESCED | attributes);
        if processor == Processor::Amd64 {
            for (offset, function) in functions {
                let distance = self.locate(function, addresses).1 - start - offset as i64;
                (table.bytes.write_u64_at(offset, distance as u64)).map_err(refusal)?;
            }
            self.object.set_section_data(section, table.bytes.take(), 8);
        } else {
            self.object.set_section_data(section, table.bytes.take(), 8);
            let first = local("lq_frames".into(), SymbolSection::Section(section), 0);
            let first = self.object.add_symbol(first);
            for (offset, function) in functions {
                let target = (self.entry(function), -(offset as i64));
                self.relocate((section, offset as u64), POINTER, target, Some(first))?;
            }
        }

        let section = self.add_own_section(
            ["__LD", "__compact_unwind"],
            macho::S_REGULAR | macho::S_ATTR_DEBUG,
        );
        for code in &self.image.functions {
            // An address, a size and an encoding; then no personality, and no data for one.
            let words = [
                0,
                0,
                code.body.len() as u32,
                numbers::see_dwarf(processor),
                0,
                0,
                0,
                0,
            ];
            let entry = words.map(u32::to_le_bytes);
            let offset = self
                .object
                .append_section_data(section, entry.as_flattened(), 8);
            self.point_at((section, offset), (code.symbol, 0), addresses)?;
        }
        Ok(())
    }

    /// These stay in the object, so offsets between them are final.
    fn add_debug_table(&mut self, mut table: Table, addresses: &Addresses) -> Result<(), Error> {
        let name = table.id.name().replace('.', "__");
        let section =
            self.add_own_section(["__DWARF", &name], macho::S_REGULAR | macho::S_ATTR_DEBUG);
        for reloc in &table.relocations {
            (table
                .bytes
                .write_udata_at(reloc.offset, reloc.addend as u64, reloc.size))
            .map_err(refusal)?;
        }
        self.object.set_section_data(section, table.bytes.take(), 1);
        for reloc in &table.relocations {
            if let RelocationTarget::Symbol(function) = reloc.target {
                let target = (Symbol::new(function), reloc.addend);
                self.point_at((section, reloc.offset as u64), target, addresses)?;
            }
        }
        Ok(())
    }
}
