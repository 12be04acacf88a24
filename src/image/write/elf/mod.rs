//! Relocatable ELF objects.

mod numbers;
mod symbols;
mod text;

pub(super) use text::print;

use gimli::write::RelocationTarget;
use object::write::{Object, Relocation, SectionId};
use object::{BinaryFormat, Endianness, FileFlags, RelocationFlags, SectionKind, elf};

use super::{Reference, add_section, dwarf, refusal};
use crate::base::{Error, HashMap, Id, IdVec};
use crate::image::{
    Contents, Image, Layout, OutputId, OutputSection, Part, Placement, RECORD_SECTION, RelocKind,
    RelocTarget, Section, SectionFlags, Symbol, Width,
};
use numbers::{PROPERTY_SECTION, property_note};

pub(super) fn write(
    image: &Image,
    layout: &Layout,
    record: Option<Vec<u8>>,
) -> Result<Object<'static>, Error> {
    let machine = image.machine;
    let (architecture, e_flags) = numbers::header(machine.processor);
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    // GNU ld honours the flag only in a file that is marked as using GNU's extensions.
    let retains = (image.sections.iter()).any(|it| it.has(SectionFlags::RETAINED));
    object.flags = FileFlags::Elf {
        os_abi: if retains {
            elf::ELFOSABI_GNU
        } else {
            elf::ELFOSABI_NONE
        },
        abi_version: 0,
        e_flags,
    };
    let add = |it: &OutputSection| {
        add_section(
            &mut object,
            [b"", &it.info.name],
            header(&it.info),
            it,
            machine,
        )
    };
    let sections = layout.sections.iter().map(add).collect::<Result<_, _>>()?;
    let mut writer = Writer {
        image,
        layout,
        object,
        sections,
        references: IdVec::filled(image.symbols.len(), None),
        anchors: IdVec::filled(image.symbols.len(), None),
        routines: HashMap::default(),
    };
    writer.define_symbols();
    layout
        .parts()
        .try_for_each(|(place, part)| writer.relocate_part(place, part))?;
    writer.add_tables()?;
    writer.add_notes();
    if let Some(record) = record {
        let id = writer
            .object
            .add_section(Vec::new(), RECORD_SECTION.into(), SectionKind::Other);
        writer.object.set_section_data(id, record, 1);
        writer.object.section_mut(id).flags = object::SectionFlags::Elf {
            sh_type: elf::SHT_PROGBITS,
            sh_flags: elf::SHF_EXCLUDE,
        };
    }
    Ok(writer.object)
}

/// The name and the content of each section of a file. Of two with one name it gives the first, as
/// the layout's come before the writer's own.
pub(crate) fn read_sections(file: &[u8]) -> Result<HashMap<&[u8], &[u8]>, object::Error> {
    use object::read::elf::{FileHeader, SectionHeader};
    let (header, order) = (
        elf::FileHeader64::<Endianness>::parse(file)?,
        Endianness::Little,
    );
    let table = header.sections(order, file)?;
    table
        .iter()
        .rev()
        .map(|it| Ok((table.section_name(order, it)?, it.data(order, file)?)))
        .collect()
}

fn header(section: &Section) -> object::SectionFlags {
    let numbered = [
        (SectionFlags::LOADED, elf::SHF_ALLOC),
        (SectionFlags::WRITABLE, elf::SHF_WRITE),
        (SectionFlags::EXECUTABLE, elf::SHF_EXECINSTR),
        (SectionFlags::THREAD_LOCAL, elf::SHF_TLS),
        (SectionFlags::STRINGS, elf::SHF_STRINGS),
        (SectionFlags::RETAINED, elf::SHF_GNU_RETAIN),
        (SectionFlags::EXCLUDED, elf::SHF_EXCLUDE),
    ];
    let present = numbered.into_iter().filter(|it| section.has(it.0));
    object::SectionFlags::Elf {
        sh_type: match section.contents {
            Contents::Bytes => elf::SHT_PROGBITS,
            Contents::Zeros => elf::SHT_NOBITS,
            Contents::Note => elf::SHT_NOTE,
            Contents::PreinitArray => elf::SHT_PREINIT_ARRAY,
            Contents::InitArray => elf::SHT_INIT_ARRAY,
            Contents::FiniArray => elf::SHT_FINI_ARRAY,
        },
        sh_flags: present.fold(elf::SectionFlags(0), |all, it| all | it.1),
    }
}

struct Writer<'a> {
    image: &'a Image,
    layout: &'a Layout<'a>,
    object: Object<'static>,
    sections: IdVec<OutputId, SectionId>,
    /// An import has none until something refers to it.
    references: IdVec<Symbol, Option<Reference>>,
    /// The start of each function's own code, whatever becomes of its name.
    anchors: IdVec<Symbol, Option<Reference>>,
    routines: HashMap<&'static str, Reference>,
}

impl Writer<'_> {
    fn relocate_part(&mut self, start: Placement, part: Part) -> Result<(), Error> {
        let (mut previous, mut literals) = (start, None);
        for reloc in part.relocs().iter() {
            let target = match reloc.target {
                RelocTarget::Symbol(symbol) => self.reference(symbol),
                RelocTarget::Code => self.anchor(part.symbol()),
                RelocTarget::Literals => *literals
                    .get_or_insert_with(|| self.point_at(self.layout.literals[part.symbol()])),
                RelocTarget::Previous => self.point_at(Some(previous)),
                RelocTarget::Runtime(routine) => self.runtime(routine.name()),
            };
            previous.offset = start.offset + u64::from(reloc.offset);
            let section = self.sections[start.section];
            self.relocate(section, previous.offset, reloc.kind, target, reloc.addend)?;
        }
        Ok(())
    }

    fn add_tables(&mut self) -> Result<(), Error> {
        let mut tables = dwarf::tables(self.image, self.layout, Some(gimli::DW_EH_PE_sdata4))?;
        let mut ids = Vec::new();
        for table in &mut tables {
            let (kind, align) = match table.id {
                gimli::SectionId::EhFrame => (SectionKind::ReadOnlyData, 8),
                _ => (SectionKind::Debug, 1),
            };
            let id = (self.object).add_section(Vec::new(), table.id.name().into(), kind);
            self.object.set_section_data(id, table.bytes.take(), align);
            ids.push((table.id, id));
        }
        for (table, &(_, section)) in tables.iter().zip(&ids) {
            for reloc in &table.relocations {
                let target = match reloc.target {
                    RelocationTarget::Symbol(function) => self.anchor(Symbol::new(function)),
                    RelocationTarget::Section(wanted) => {
                        let found = ids.iter().find(|it| it.0 == wanted);
                        let id = found.expect("DWARF refers only to what it has written").1;
                        self.object.section_symbol(id).into()
                    }
                };
                let kind = match reloc.eh_pe {
                    Some(_) => RelocKind::DISTANCE,
                    None => RelocKind::address(Width::within(reloc.size.into())),
                };
                self.relocate(section, reloc.offset as u64, kind, target, reloc.addend)?;
            }
        }
        Ok(())
    }

    fn add_notes(&mut self) {
        let object = &mut self.object;
        if let Some(note) = property_note(self.image) {
            let id = object.add_section(Vec::new(), PROPERTY_SECTION.into(), SectionKind::Note);
            object.set_section_data(id, note, 8);
            object.section_mut(id).flags = object::SectionFlags::Elf {
                sh_type: elf::SHT_NOTE,
                sh_flags: elf::SHF_ALLOC,
            };
        }
        // Without this section, linkers make the stack executable.
        object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    }

    fn relocate(
        &mut self,
        section: SectionId,
        offset: u64,
        kind: RelocKind,
        target: Reference,
        addend: i64,
    ) -> Result<(), Error> {
        let relocation = Relocation {
            offset,
            symbol: target.symbol,
            addend: addend.wrapping_add_unsigned(target.offset),
            flags: RelocationFlags::Elf {
                r_type: numbers::relocation(self.image.machine.processor, kind)
                    .expect("the machine has it"),
            },
        };
        self.object
            .add_relocation(section, relocation)
            .map_err(refusal)
    }
}
