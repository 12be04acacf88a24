//! The file formats. Each has an object writer, and in `text` the directives that say the same.

mod asm;
mod coff;
mod dwarf;
pub(crate) mod elf;
mod macho;

pub(crate) use dwarf::frame_table;

use object::write::{Object, SectionId, SymbolId};

use super::{Contents, Format, Image, Layout, Machine, OutputSection, Part};
use crate::base::Error;

/// With `separate`, the linker may drop each definition by itself. Only ELF takes a `record`.
pub(crate) fn object(
    image: &Image,
    separate: bool,
    record: impl FnOnce(&Layout) -> Option<Vec<u8>>,
) -> Result<Vec<u8>, Error> {
    let layout = &Layout::new(image, separate);
    let object = match image.format {
        Format::Elf => elf::write(image, layout, record(layout))?,
        Format::MachO => macho::write(image, layout, separate)?,
        Format::Coff => coff::write(image, layout)?,
    };
    object.write().map_err(refusal)
}

pub(crate) fn assembly(image: &Image, separate: bool) -> Vec<u8> {
    let (layout, mut out) = (&Layout::new(image, separate), asm::Printer::new(image));
    match image.format {
        Format::Elf => elf::print(&mut out, layout),
        Format::MachO => macho::print(&mut out, layout, separate),
        Format::Coff => coff::print(&mut out, layout),
    }
    out.finish()
}

/// What a relocation names: an entry of the symbol table, and a distance from it.
#[derive(Clone, Copy)]
struct Reference {
    symbol: SymbolId,
    offset: u64,
}

impl From<SymbolId> for Reference {
    fn from(symbol: SymbolId) -> Reference {
        Reference { symbol, offset: 0 }
    }
}

fn refusal(error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot write the object: {error}"))
}

/// Adds a section with all of its bytes.
fn add_section(
    object: &mut Object,
    [segment, name]: [&[u8]; 2],
    flags: object::SectionFlags,
    section: &OutputSection,
    machine: &Machine,
) -> Result<SectionId, Error> {
    let is_blank = section.info.contents == Contents::Zeros;
    let kind = match is_blank {
        true => object::SectionKind::UninitializedData,
        false => object::SectionKind::Data,
    };
    let id = object.add_section(segment.into(), name.into(), kind);
    object.section_mut(id).flags = flags;
    if is_blank {
        object.append_section_bss(id, section.size, section.align);
        return Ok(id);
    }
    // `vec!` aborts when it is refused, so ask first. The whole file will be as large again.
    (Vec::<u8>::new().try_reserve_exact(2 * section.size as usize)).map_err(refusal)?;
    let (mut bytes, mut end) = (vec![0; section.size as usize], 0);
    for &(offset, part) in &section.parts {
        let start = offset as usize;
        if let Part::Code(_) = part {
            let gap = bytes[end..start].iter_mut();
            (gap.zip(machine.padding.iter().cycle())).for_each(|(byte, &padding)| *byte = padding);
        }
        part.copy_to(&mut bytes[start..]);
        end = start + part.size() as usize;
    }
    object.set_section_data(id, bytes, section.align);
    Ok(id)
}
