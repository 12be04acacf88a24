//! COFF objects for x86-64.

mod text;
mod unwind;

pub(super) use text::print;

use gimli::write::RelocationTarget;
use object::write::{self, Object, Relocation, SectionId, SymbolId, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolScope,
    pe,
};

use super::{Reference, add_section, dwarf, refusal};
use crate::base::{Error, Id, IdVec};
use crate::image::{
    Binding, Contents, Field, Image, Layout, OutputId, OutputSection, Part, Placement, Reach,
    RelocKind, RelocTarget, Section, SectionFlags, Symbol, SymbolInfo, SymbolKind,
};

struct Writer<'a> {
    image: &'a Image,
    layout: &'a Layout<'a>,
    object: Object<'static>,
    sections: IdVec<OutputId, SectionId>,
    /// An import has none until something refers to it.
    entries: IdVec<Symbol, Option<SymbolId>>,
}

pub(super) fn write(image: &Image, layout: &Layout) -> Result<Object<'static>, Error> {
    let mut object = Object::new(BinaryFormat::Coff, Architecture::X86_64, Endianness::Little);
    let add = |it: &OutputSection| {
        add_section(
            &mut object,
            [b"", &it.info.name],
            header(&it.info),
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
    };
    writer.define_symbols();
    layout
        .parts()
        .try_for_each(|(place, part)| writer.relocate_part(place, part))?;
    writer.add_unwind_tables()?;
    writer.add_debug_tables()?;
    Ok(writer.object)
}

fn header(section: &Section) -> object::SectionFlags {
    let content = match section.contents {
        Contents::Zeros => pe::IMAGE_SCN_CNT_UNINITIALIZED_DATA,
        _ if section.has(SectionFlags::EXECUTABLE) => pe::IMAGE_SCN_CNT_CODE,
        _ => pe::IMAGE_SCN_CNT_INITIALIZED_DATA,
    };
    let numbered = [
        (SectionFlags::WRITABLE, pe::IMAGE_SCN_MEM_WRITE),
        (SectionFlags::EXECUTABLE, pe::IMAGE_SCN_MEM_EXECUTE),
        (SectionFlags::EXCLUDED, pe::IMAGE_SCN_LNK_REMOVE),
    ];
    let present = numbered.into_iter().filter(|it| section.has(it.0));
    object::SectionFlags::Coff {
        characteristics: present.fold(content | pe::IMAGE_SCN_MEM_READ, |all, it| all | it.1),
    }
}

fn relocation(RelocKind(reach, field): RelocKind) -> pe::RelocationType {
    match (reach, field) {
        (Reach::Direct, Field::Whole(_)) => pe::IMAGE_REL_AMD64_ADDR64,
        (Reach::Direct | Reach::Call, _) => pe::IMAGE_REL_AMD64_REL32,
        (Reach::ThreadOffset, _) => pe::IMAGE_REL_AMD64_SECREL,
        _ => unreachable!("no target asks for {reach:?} in {field:?}"),
    }
}

/// An undefined entry with the name and linkage of `info`.
fn entry(info: &SymbolInfo) -> write::Symbol {
    write::Symbol {
        name: info.name.to_vec(),
        value: 0,
        size: 0,
        kind: match info.kind {
            SymbolKind::Function => object::SymbolKind::Text,
            SymbolKind::Data | SymbolKind::Import => object::SymbolKind::Data,
        },
        scope: match info.binding {
            Binding::Local => SymbolScope::Compilation,
            _ => SymbolScope::Linkage,
        },
        weak: info.binding == Binding::Weak,
        section: SymbolSection::Undefined,
        flags: SymbolFlags::None,
    }
}

impl Writer<'_> {
    fn define_symbols(&mut self) {
        let symbols = &self.image.symbols;
        for (place, part) in self
            .layout
            .parts()
            .filter(|it| !matches!(it.1, Part::Literals(_)))
        {
            self.entries[part.symbol()] = Some(self.object.add_symbol(write::Symbol {
                section: SymbolSection::Section(self.sections[place.section]),
                value: place.offset,
                ..entry(&symbols[part.symbol()])
            }));
        }
        // A common's entry has no room for its alignment.
        let mut directives = Vec::new();
        for data in &self.layout.common {
            let info = &symbols[data.symbol];
            let common = self
                .object
                .add_common_symbol(entry(info), data.size.max(1), data.align);
            self.entries[data.symbol] = Some(common);
            let power = format!("\",{}", data.align.ilog2());
            directives.extend([b" -aligncomm:\"", &*info.name, power.as_bytes()].concat());
        }
        if !directives.is_empty() {
            self.add_own_section(".drectve", SectionKind::Linker, directives, 1);
        }
    }

    fn add_own_section(
        &mut self,
        name: &str,
        kind: SectionKind,
        bytes: Vec<u8>,
        align: u64,
    ) -> SectionId {
        let id = self.object.add_section(Vec::new(), name.into(), kind);
        self.object.set_section_data(id, bytes, align);
        id
    }

    fn point_at(&mut self, place: Option<Placement>) -> Reference {
        let place = place.expect("code refers only to what is laid out");
        Reference {
            symbol: self.object.section_symbol(self.sections[place.section]),
            offset: place.offset,
        }
    }

    fn reference(&mut self, owner: Symbol, target: RelocTarget) -> Reference {
        match target {
            RelocTarget::Symbol(symbol) => {
                let import = || self.object.add_symbol(entry(&self.image.symbols[symbol]));
                (*self.entries[symbol].get_or_insert_with(import)).into()
            }
            RelocTarget::Runtime(routine) => {
                let name = routine.name().as_bytes();
                let known = self.object.symbol_id(name);
                known
                    .unwrap_or_else(|| self.object.add_symbol(entry(&SymbolInfo::import(name))))
                    .into()
            }
            RelocTarget::Literals => self.point_at(self.layout.literals[owner]),
            RelocTarget::Code | RelocTarget::Previous => self.point_at(self.layout.places[owner]),
        }
    }

    fn relocate_part(&mut self, start: Placement, part: Part) -> Result<(), Error> {
        for reloc in part.relocs().iter() {
            let at = (
                self.sections[start.section],
                start.offset + u64::from(reloc.offset),
            );
            let target = self.reference(part.symbol(), reloc.target);
            self.relocate(at, relocation(reloc.kind), target, reloc.addend)?;
        }
        Ok(())
    }

    /// A function with no prologue needs no entry.
    fn add_unwind_tables(&mut self) -> Result<(), Error> {
        let mut made = None;
        for (place, part) in self.layout.parts() {
            let Part::Code(code) = part else { continue };
            if code.prologue.is_empty() {
                continue;
            }
            let [index, infos] = *made.get_or_insert_with(|| {
                [".pdata", ".xdata"]
                    .map(|it| self.add_own_section(it, SectionKind::ReadOnlyData, Vec::new(), 4))
            });
            let info = Reference {
                symbol: self.object.section_symbol(infos),
                offset: self
                    .object
                    .append_section_data(infos, &unwind::info(&code.prologue), 4),
            };
            let start = self.point_at(Some(place));
            for (target, addend) in [(start, 0), (start, code.body.len() as i64), (info, 0)] {
                let offset = self.object.append_section_data(index, &[0; 4], 4);
                self.relocate(
                    (index, offset),
                    pe::IMAGE_REL_AMD64_ADDR32NB,
                    target,
                    addend,
                )?;
            }
        }
        Ok(())
    }

    fn add_debug_tables(&mut self) -> Result<(), Error> {
        let mut tables = dwarf::tables(self.image, self.layout, None)?;
        let add = |it: &mut dwarf::Table| {
            (
                it.id,
                self.add_own_section(it.id.name(), SectionKind::Debug, it.bytes.take(), 1),
            )
        };
        let ids: Vec<_> = tables.iter_mut().map(add).collect();
        for (table, &(_, section)) in tables.iter().zip(&ids) {
            for reloc in &table.relocations {
                let (kind, target) = match reloc.target {
                    RelocationTarget::Symbol(function) => (
                        pe::IMAGE_REL_AMD64_ADDR64,
                        self.point_at(self.layout.places[Symbol::new(function)]),
                    ),
                    RelocationTarget::Section(wanted) => {
                        let found = ids.iter().find(|it| it.0 == wanted);
                        let id = found.expect("DWARF refers only to what it has written").1;
                        (
                            pe::IMAGE_REL_AMD64_SECREL,
                            self.object.section_symbol(id).into(),
                        )
                    }
                };
                self.relocate((section, reloc.offset as u64), kind, target, reloc.addend)?;
            }
        }
        Ok(())
    }

    fn relocate(
        &mut self,
        (section, offset): (SectionId, u64),
        typ: pe::RelocationType,
        target: Reference,
        addend: i64,
    ) -> Result<(), Error> {
        let relocation = Relocation {
            offset,
            symbol: target.symbol,
            addend: addend.wrapping_add_unsigned(target.offset),
            flags: RelocationFlags::Coff { typ },
        };
        self.object
            .add_relocation(section, relocation)
            .map_err(refusal)
    }
}
