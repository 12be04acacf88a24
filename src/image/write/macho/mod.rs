//! Mach-O objects.
//!
//! The linker thinks in the pieces between symbols, so code and data refer to symbols alone, never
//! to a place in a section. Each section has an address within the object, which the tables use.

mod numbers;
mod tables;
mod text;

pub(super) use text::print;

use object::write::{
    self, MachOBuildVersion, Object, Relocation, SectionId, SymbolId, SymbolSection,
};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolScope, macho,
};

use super::{add_section, refusal};
use crate::base::{Error, IdVec};
use crate::image::{
    Binding, Image, Layout, OutputId, OutputSection, Part, Placement, Processor, RelocKind,
    RelocTarget, Symbol, SymbolInfo, Width,
};

/// The version of macOS. It is the first for Apple silicon.
const OLDEST_SYSTEM: u16 = 11;
/// What a thread-local's descriptor calls until the loader has seen it.
const THREAD_BOOTSTRAP: &str = "__tlv_bootstrap";

struct Writer<'a> {
    image: &'a Image,
    layout: &'a Layout<'a>,
    object: Object<'static>,
    sections: IdVec<OutputId, SectionId>,
    /// An import has none until something refers to it.
    entries: IdVec<Symbol, Option<SymbolId>>,
    /// Of each function's literals, and each thread-local's first value.
    annexes: IdVec<Symbol, Option<SymbolId>>,
}

pub(super) fn write(
    image: &Image,
    layout: &Layout,
    separate: bool,
) -> Result<Object<'static>, Error> {
    let architecture = match image.machine.processor {
        Processor::Amd64 => Architecture::X86_64,
        _ => Architecture::Aarch64,
    };
    let mut object = Object::new(BinaryFormat::MachO, architecture, Endianness::Little);
    let mut version = MachOBuildVersion::default();
    (version.platform, version.minos) = (
        macho::PLATFORM_MACOS,
        macho::Version::new(OLDEST_SYSTEM, 0, 0),
    );
    object.set_macho_build_version(version);
    if separate {
        object.set_subsections_via_symbols();
    }
    let add = |it: &OutputSection| {
        let mut words = it.info.name.split(|&byte| byte == b',');
        let names = [(); 2].map(|()| words.next().unwrap_or_default());
        add_section(
            &mut object,
            names,
            flags(numbers::header(&it.info)),
            it,
            image.machine,
        )
    };
    let mut writer = Writer {
        image,
        layout,
        sections: layout.sections.iter().map(add).collect::<Result<_, _>>()?,
        object,
        entries: IdVec::filled(image.symbols.len(), None),
        annexes: IdVec::filled(image.symbols.len(), None),
    };
    layout
        .parts()
        .for_each(|(place, part)| writer.define(place, part));
    for data in &layout.common {
        writer.add_entry(data.symbol, SymbolSection::Common, data.align);
        let entry = writer.entry(data.symbol);
        writer.object.symbol_mut(entry).size = data.size.max(1);
    }
    writer.add_tables()?;
    writer.add_thread_descriptors()?;
    layout
        .parts()
        .try_for_each(|(place, part)| writer.relocate_part(place, part))?;
    Ok(writer.object)
}

fn flags(flags: macho::SectionFlags) -> object::SectionFlags {
    object::SectionFlags::MachO {
        flags,
        reserved2: 0,
    }
}

fn local(name: Vec<u8>, section: SymbolSection, value: u64) -> write::Symbol {
    write::Symbol {
        name,
        value,
        size: 0,
        // Of this kind, `object` takes the name as it is.
        kind: object::SymbolKind::Unknown,
        scope: SymbolScope::Compilation,
        weak: false,
        section,
        flags: SymbolFlags::None,
    }
}

impl Writer<'_> {
    fn define(&mut self, place: Placement, part: Part) {
        let (symbol, section) = (
            part.symbol(),
            SymbolSection::Section(self.sections[place.section]),
        );
        if matches!(part, Part::Literals(_)) || self.image.symbols[symbol].thread_local {
            let name = self.image.names().annex(symbol).to_string().into();
            self.annexes[symbol] = Some(self.object.add_symbol(local(name, section, place.offset)));
        } else {
            self.add_entry(symbol, section, place.offset);
        }
    }

    fn add_entry(&mut self, symbol: Symbol, section: SymbolSection, value: u64) -> SymbolId {
        let SymbolInfo {
            binding, hidden, ..
        } = self.image.symbols[symbol];
        let entry = write::Symbol {
            scope: match binding {
                Binding::Local => SymbolScope::Compilation,
                _ if hidden => SymbolScope::Linkage,
                _ => SymbolScope::Dynamic,
            },
            weak: binding == Binding::Weak,
            ..local(self.image.names().linked(symbol).into(), section, value)
        };
        *self.entries[symbol].insert(self.object.add_symbol(entry))
    }

    fn entry(&mut self, symbol: Symbol) -> SymbolId {
        self.entries[symbol].unwrap_or_else(|| self.add_entry(symbol, SymbolSection::Undefined, 0))
    }

    fn annex(&self, symbol: Symbol) -> SymbolId {
        self.annexes[symbol].expect("code refers only to what is laid out")
    }

    fn add_own_section(
        &mut self,
        [segment, name]: [&str; 2],
        header: macho::SectionFlags,
    ) -> SectionId {
        let id = self
            .object
            .add_section(segment.into(), name.into(), SectionKind::Data);
        self.object.section_mut(id).flags = flags(header);
        id
    }

    /// A thread-local's name is that of three words: a function, a key and its first value.
    fn add_thread_descriptors(&mut self) -> Result<(), Error> {
        let (image, mut made) = (self.image, None);
        for data in image
            .data
            .iter()
            .filter(|it| image.symbols[it.symbol].thread_local)
        {
            let (section, bootstrap) = *made.get_or_insert_with(|| {
                let header = macho::S_THREAD_LOCAL_VARIABLES.into();
                let import = local(THREAD_BOOTSTRAP.into(), SymbolSection::Undefined, 0);
                (
                    self.add_own_section(["__DATA", "__thread_vars"], header),
                    self.object.add_symbol(import),
                )
            });
            let start = self.object.append_section_data(section, &[0; 24], 8);
            self.add_entry(data.symbol, SymbolSection::Section(section), start);
            for (offset, target) in [(start, bootstrap), (start + 16, self.annex(data.symbol))] {
                self.relocate(
                    (section, offset),
                    RelocKind::address(Width::Long),
                    (target, 0),
                    None,
                )?;
            }
        }
        Ok(())
    }

    fn relocate_part(&mut self, start: Placement, part: Part) -> Result<(), Error> {
        let owner = part.symbol();
        for reloc in part.relocs().iter() {
            let at = (
                self.sections[start.section],
                start.offset + u64::from(reloc.offset),
            );
            let target = match reloc.target {
                RelocTarget::Symbol(symbol) => self.entry(symbol),
                RelocTarget::Literals => self.annex(owner),
                // An entry of a jump table, which only a difference of symbols can give.
                _ => {
                    let case = (self.entry(owner), reloc.addend - i64::from(reloc.offset));
                    self.relocate(
                        at,
                        RelocKind::address(Width::Word),
                        case,
                        Some(self.annex(owner)),
                    )?;
                    continue;
                }
            };
            self.relocate(at, reloc.kind, (target, reloc.addend), None)?;
        }
        Ok(())
    }

    fn relocate(
        &mut self,
        (section, offset): (SectionId, u64),
        kind: RelocKind,
        (symbol, addend): (SymbolId, i64),
        less: Option<SymbolId>,
    ) -> Result<(), Error> {
        let flags = numbers::relocation(self.image.machine.processor, kind);
        let relocation = Relocation {
            offset,
            symbol,
            addend,
            flags,
        };
        (self
            .object
            .add_relocation_with_subtractor(section, relocation, less))
        .map_err(refusal)
    }
}
