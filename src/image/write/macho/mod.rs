//! Writes Mach-O objects.
//!
//! The linker divides sections at their symbols and may move the pieces, so code and data refer
//! only to symbols, never to a place in a section. Each section also has an address within the
//! object, which the unwind and debug tables use.

mod numbers;
mod tables;
mod text;

pub(super) use text::print;

use object::write::{self, MachOBuildVersion, Object, SectionId, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolScope, macho,
};

use super::general::{self, Site};
use super::refusal;
use crate::base::{Error, IdVec};
use crate::image::{
    Binding, Image, Layout, Part, Placement, Processor, Reloc, RelocKind, RelocTarget, Section,
    Symbol, Width,
};

/// The version of macOS that objects require. It is the first that runs on Apple silicon.
const OLDEST_SYSTEM: u16 = 11;
/// The function that a thread-local's descriptor names until the loader replaces it.
const THREAD_BOOTSTRAP: &str = "__tlv_bootstrap";
const POINTER: RelocKind = RelocKind::address(Width::Long);
const WORD: RelocKind = RelocKind::address(Width::Word);

/// The entry of each symbol's annex: a function's literals, or a thread-local's initial value.
type Annexes = IdVec<Symbol, Option<SymbolId>>;
type Writer<'a> = general::Writer<'a, Annexes>;

/// Returns the object file for an image. With `separate`, the linker may drop unused definitions.
pub(super) fn write(image: &Image, layout: &Layout, separate: bool) -> Result<Vec<u8>, Error> {
    let architecture = match image.machine.processor {
        Processor::Amd64 => Architecture::X86_64,
        _ => Architecture::Aarch64,
    };
    let mut object = Object::new(BinaryFormat::MachO, architecture, Endianness::Little);
    let mut version = MachOBuildVersion::default();
    version.platform = macho::PLATFORM_MACOS;
    version.minos = macho::Version::new(OLDEST_SYSTEM, 0, 0);
    object.set_macho_build_version(version);
    if separate {
        object.set_subsections_via_symbols();
    }
    let annexes = Annexes::filled(image.symbols.len(), None);
    let mut writer = Writer::new(image, layout, object, annexes, header)?;
    for (place, part) in layout.parts() {
        if !matches!(part, Part::Maps(..)) {
            writer.define(place, part);
        }
    }
    for data in &layout.common {
        let entry = writer.add_entry(data.symbol, SymbolSection::Common, data.align);
        writer.object.symbol_mut(entry).size = data.size.max(1);
    }
    writer.add_tables()?;
    writer.add_thread_descriptors()?;
    writer.relocate_parts(|it| !matches!(it, Part::Maps(..)), Writer::relocate_field)?;
    writer.link_maps()?;
    writer.object.write().map_err(refusal)
}

/// Returns a section's segment, its name within that, and its flags.
fn header(section: &Section) -> ([&[u8]; 2], object::SectionFlags) {
    let mut words = section.name.split(|&byte| byte == b',');
    let names = [(); 2].map(|()| words.next().unwrap_or_default());
    (names, flags(numbers::header(section)))
}

fn flags(flags: macho::SectionFlags) -> object::SectionFlags {
    object::SectionFlags::MachO {
        flags,
        reserved2: 0,
    }
}

/// Returns a local entry of the symbol table.
fn local(name: Vec<u8>, section: SymbolSection, value: u64) -> write::Symbol {
    write::Symbol {
        name,
        value,
        size: 0,
        // For a symbol of this kind, `object` adds no prefix to the name.
        kind: object::SymbolKind::Unknown,
        scope: SymbolScope::Compilation,
        weak: false,
        section,
        flags: SymbolFlags::None,
    }
}

impl Writer<'_> {
    /// Adds the entry for a part. A thread-local's bytes are only its annex, since its own name is
    /// that of its descriptor.
    fn define(&mut self, place: Placement, part: Part) {
        let symbol = part.symbol();
        let section = SymbolSection::Section(self.sections[place.section]);
        if matches!(part, Part::Literals(_)) || self.image.symbols[symbol].thread_local {
            let name = self.image.names().annex(symbol).to_string().into();
            self.own[symbol] = Some(self.object.add_symbol(local(name, section, place.offset)));
        } else {
            self.add_entry(symbol, section, place.offset);
        }
    }

    /// Adds and returns the entry for a symbol, with its name and linkage.
    fn add_entry(&mut self, symbol: Symbol, section: SymbolSection, value: u64) -> SymbolId {
        let info = &self.image.symbols[symbol];
        let entry = write::Symbol {
            scope: match info.binding {
                Binding::Local => SymbolScope::Compilation,
                _ if info.hidden => SymbolScope::Linkage,
                _ => SymbolScope::Dynamic,
            },
            weak: info.binding == Binding::Weak,
            ..local(self.image.names().linked(symbol).into(), section, value)
        };
        *self.entries[symbol].insert(self.object.add_symbol(entry))
    }

    /// Returns a symbol's entry, adding an undefined one if it has none.
    fn entry(&mut self, symbol: Symbol) -> SymbolId {
        self.entries[symbol].unwrap_or_else(|| self.add_entry(symbol, SymbolSection::Undefined, 0))
    }

    /// Returns the entry of a symbol's annex.
    fn annex(&self, symbol: Symbol) -> SymbolId {
        self.own[symbol].expect("code refers only to what is laid out")
    }

    /// Adds an empty section that is not in the layout.
    fn add_own_section(
        &mut self,
        segment: &str,
        name: &str,
        bits: macho::SectionFlags,
    ) -> SectionId {
        let kind = SectionKind::Data;
        let id = self.object.add_section(segment.into(), name.into(), kind);
        self.object.section_mut(id).flags = flags(bits);
        id
    }

    /// Defines each thread-local's name as a descriptor of three words: the function that finds it,
    /// a key that the loader fills in, and the address of its initial value.
    fn add_thread_descriptors(&mut self) -> Result<(), Error> {
        let image = self.image;
        let mut made = None;
        let thread_locals = image
            .data
            .iter()
            .filter(|data| image.symbols[data.symbol].thread_local);
        for data in thread_locals {
            let (section, bootstrap) = *made.get_or_insert_with(|| {
                let bits = macho::S_THREAD_LOCAL_VARIABLES.into();
                let section = self.add_own_section("__DATA", "__thread_vars", bits);
                let import = local(THREAD_BOOTSTRAP.into(), SymbolSection::Undefined, 0);
                (section, self.object.add_symbol(import))
            });
            let start = self.object.append_section_data(section, &[0; 24], 8);
            self.add_entry(data.symbol, SymbolSection::Section(section), start);
            for (offset, target) in [(start, bootstrap), (start + 16, self.annex(data.symbol))] {
                self.relocate(Site { section, offset }, POINTER, target, 0, None)?;
            }
        }
        Ok(())
    }

    /// Gives each record of stack maps an entry, so that the linker can drop it by itself, and
    /// relocates its distance to the code as a difference of symbols.
    fn link_maps(&mut self) -> Result<(), Error> {
        for (place, part) in self.layout.parts() {
            let Part::Maps(function, maps) = part else {
                continue;
            };
            let section = self.sections[place.section];
            let name = self.image.names().maps_label(function).into();
            let record = local(name, SymbolSection::Section(section), place.offset);
            let record = self.object.add_symbol(record);
            let reloc = Reloc::of_maps(maps);
            let offset = place.offset + u64::from(reloc.offset);
            let addend = reloc.addend - i64::from(reloc.offset);
            let code = self.entry(function);
            self.relocate(Site { section, offset }, WORD, code, addend, Some(record))?;
        }
        Ok(())
    }

    /// Adds the relocation for one field in the definition of `owner`.
    fn relocate_field(&mut self, site: Site, owner: Symbol, reloc: &Reloc) -> Result<(), Error> {
        let target = match reloc.target {
            RelocTarget::Symbol(symbol) => self.entry(symbol),
            RelocTarget::Literals => self.annex(owner),
            // This is an entry of a jump table, which only a difference of symbols can express.
            _ => {
                let code = self.entry(owner);
                let addend = reloc.addend - i64::from(reloc.offset);
                return self.relocate(site, WORD, code, addend, Some(self.annex(owner)));
            }
        };
        self.relocate(site, reloc.kind, target, reloc.addend, None)
    }

    /// Adds a relocation for `target` plus `addend`, minus the address of any symbol `less`.
    fn relocate(
        &mut self,
        site: Site,
        kind: RelocKind,
        target: SymbolId,
        addend: i64,
        less: Option<SymbolId>,
    ) -> Result<(), Error> {
        let flags = numbers::relocation(self.image.machine.processor, kind);
        self.add_relocation(site, flags, target.into(), addend, less)
    }
}
