//! What the Mach-O and COFF writers share. Both build the `object` crate's general model of a file,
//! which that crate then encodes.
//!
//! A format makes a [`Writer`], which adds the layout's sections. It then adds its symbols and
//! tables, and relocates the parts, in methods of its own on that type.

use object::write::{Object, Relocation, SectionId, SymbolId};
use object::{RelocationFlags, SectionFlags, SectionKind};

use super::{Reference, copy_parts, refusal, zeros};
use crate::base::{Error, IdVec};
use crate::image::{Contents, Image, Layout, OutputId, Part, Reloc, Section, Symbol};

/// An object under construction. `Own` is the state that only its format needs.
pub(super) struct Writer<'a, Own> {
    pub image: &'a Image,
    pub layout: &'a Layout<'a>,
    pub object: Object<'static>,
    pub sections: IdVec<OutputId, SectionId>,
    /// Each symbol's entry in the symbol table. An import has none until something refers to it.
    pub entries: IdVec<Symbol, Option<SymbolId>>,
    pub own: Own,
}

/// The place of a field that is to be relocated.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub section: SectionId,
    pub offset: u64,
}

impl<'a, Own> Writer<'a, Own> {
    /// Adds the layout's sections to `object`, with all their bytes. `header` gives a section's
    /// segment and name, and its flags.
    pub fn new(
        image: &'a Image,
        layout: &'a Layout<'a>,
        mut object: Object<'static>,
        own: Own,
        header: fn(&Section) -> ([&[u8]; 2], SectionFlags),
    ) -> Result<Self, Error> {
        let mut sections = IdVec::default();
        for section in layout.sections.iter() {
            let ([segment, name], flags) = header(&section.info);
            let mut add = |kind| object.add_section(segment.into(), name.into(), kind);
            let id;
            if section.info.contents == Contents::Zeros {
                id = add(SectionKind::UninitializedData);
                object.append_section_bss(id, section.size, section.align);
            } else {
                id = add(SectionKind::Data);
                // The encoded file will need as much memory again.
                let mut bytes = zeros(section.size, 2 * section.size)?;
                copy_parts(section, image.machine, &mut bytes);
                object.set_section_data(id, bytes, section.align);
            }
            object.section_mut(id).flags = flags;
            sections.push(id);
        }
        let entries = IdVec::filled(image.symbols.len(), None);
        Ok(Writer {
            image,
            layout,
            object,
            sections,
            entries,
            own,
        })
    }

    /// Calls `relocate` for each relocation of the parts that `is_wanted` picks, with its site and
    /// the part's symbol.
    pub fn relocate_parts(
        &mut self,
        is_wanted: fn(Part) -> bool,
        relocate: fn(&mut Self, Site, Symbol, &Reloc) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for (start, part) in self.layout.parts().filter(|it| is_wanted(it.1)) {
            let section = self.sections[start.section];
            for reloc in part.relocs().iter() {
                let offset = start.offset + u64::from(reloc.offset);
                relocate(self, Site { section, offset }, part.symbol(), reloc)?;
            }
        }
        Ok(())
    }

    /// Adds a relocation for `target` plus `addend`, minus the address of any symbol `less`.
    pub fn add_relocation(
        &mut self,
        site: Site,
        flags: RelocationFlags,
        target: Reference<SymbolId>,
        addend: i64,
        less: Option<SymbolId>,
    ) -> Result<(), Error> {
        let relocation = Relocation {
            offset: site.offset,
            symbol: target.symbol,
            addend: addend.wrapping_add_unsigned(target.offset),
            flags,
        };
        let added = self
            .object
            .add_relocation_with_subtractor(site.section, relocation, less);
        added.map_err(refusal)
    }
}
