//! The file formats. Each has an object writer, and in `text` the directives that say the same.

mod asm;
mod coff;
mod dwarf;
pub(crate) mod elf;
mod frames;
mod macho;

pub(crate) use frames::{FrameTable, Pointer};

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
        Format::Elf => return elf::write(image, layout, record(layout)),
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
struct Reference<S = SymbolId> {
    symbol: S,
    offset: u64,
}

impl<S> From<S> for Reference<S> {
    fn from(symbol: S) -> Reference<S> {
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
    // The whole file will be as large again.
    let mut bytes = zeros(section.size, 2 * section.size)?;
    copy_parts(section, machine, &mut bytes);
    object.set_section_data(id, bytes, section.align);
    Ok(id)
}

/// `vec!` aborts when it is refused, so this first asks for all the memory that will be `needed`.
fn zeros(size: u64, needed: u64) -> Result<Vec<u8>, Error> {
    (Vec::<u8>::new().try_reserve_exact(needed as usize)).map_err(refusal)?;
    Ok(vec![0; size as usize])
}

/// Copies a section to the start of `out`, which is zeroed.
fn copy_parts(section: &OutputSection, machine: &Machine, out: &mut [u8]) {
    let mut end = 0;
    for &(offset, part) in &section.parts {
        let start = offset as usize;
        match (part, machine.padding) {
            (Part::Code(_), &[byte]) => out[end..start].fill(byte),
            (Part::Code(_), padding) => {
                let gap = out[end..start].iter_mut().zip(padding.iter().cycle());
                gap.for_each(|(byte, &padding)| *byte = padding);
            }
            _ => {}
        }
        part.copy_to(&mut out[start..]);
        end = start + part.size() as usize;
    }
}
