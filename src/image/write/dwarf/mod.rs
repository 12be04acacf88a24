//! Makes the DWARF sections of an object, for any format: the unwind table, the line table, and a
//! unit whose [`entries`] describe the functions and their variables.

mod entries;

use std::convert::Infallible;

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, LineProgram, LineString, Range, RangeList,
    RelocateWriter, Relocation, RelocationTarget, Result, Sections, Writer,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian, SectionId};

use super::{FrameTable, Pointer};
use crate::base::{Error, Id, IdVec};
use crate::image::{self, Code, DebugInfo, FileId, Image, Layout, Part, Row};
use entries::{Entries, address_in};

/// Version 3 is what GNU as writes, and the newest that the backtrace library of the Hare language
/// can read.
const DEBUG_ENCODING: Encoding = Encoding {
    address_size: 8,
    format: Format::Dwarf32,
    version: 3,
};

/// One DWARF section. The symbol of a relocation is the index of a `Symbol`.
#[derive(Clone)]
pub(super) struct Table {
    pub id: SectionId,
    pub bytes: EndianVec<LittleEndian>,
    pub relocations: Vec<Relocation>,
}

impl Table {
    fn new(id: SectionId) -> Table {
        Table {
            id,
            bytes: EndianVec::new(LittleEndian),
            relocations: Vec::new(),
        }
    }
}

impl RelocateWriter for Table {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

/// Returns the DWARF sections that are not empty. They include `.eh_frame` if `frame_addresses` is
/// given, which says how that section encodes the addresses of functions.
pub(super) fn tables(
    image: &Image,
    layout: &Layout,
    frame_addresses: Option<Pointer>,
) -> std::result::Result<Vec<Table>, Error> {
    write_tables(image, layout, frame_addresses).map_err(super::refusal)
}

/// Returns the index in `tables` of the section that a relocation refers to.
pub(super) fn position(tables: &[Table], id: SectionId) -> usize {
    let found = tables.iter().position(|table| table.id == id);
    found.expect("DWARF refers only to what it has written")
}

fn write_tables(
    image: &Image,
    layout: &Layout,
    frame_addresses: Option<Pointer>,
) -> Result<Vec<Table>> {
    // gimli clones this table for every section, so each gets its real id only at the end.
    let mut sections = Sections::new(Table::new(SectionId::EhFrame));
    if let Some(pointer) = frame_addresses {
        write_frames(image, pointer, &mut sections.eh_frame)?;
    }

    // Functions are listed in order of address, which Hare's reader relies on.
    let parts = layout.sections.iter().flat_map(|section| &section.parts);
    let located: Vec<&Code> = parts
        .filter_map(|&(_, part)| match part {
            Part::Code(code) if !code.lines.is_empty() => Some(code),
            _ => None,
        })
        .collect();
    let mut tables = Vec::new();
    if !located.is_empty() || !image.debug.globals.is_empty() {
        unit(image, &located).write(&mut sections)?;
        tables.push(address_ranges(&located)?);
    }
    let Ok(()) = sections.for_each_mut(|id, table| {
        if table.len() > 0 {
            table.id = id;
            tables.push(std::mem::replace(table, Table::new(id)));
        }
        Ok::<(), Infallible>(())
    });
    Ok(tables)
}

/// Writes `.eh_frame`, with an entry and a relocation for each function.
fn write_frames(image: &Image, pointer: Pointer, table: &mut Table) -> Result<()> {
    // This estimate of an entry's size serves only to reserve memory.
    let usual_size = |code: &Code| 32 + 3 * code.unwind.len();
    let capacity = image.functions.iter().map(usual_size).sum();
    let mut frames = FrameTable::new(image.machine, pointer, capacity);
    let add_entry = |code: &Code| Relocation {
        offset: frames.add(0, code.body.len() as u32, &code.unwind),
        size: pointer.size(),
        target: RelocationTarget::Symbol(code.symbol.index()),
        addend: 0,
        eh_pe: Some(pointer.encoding()),
    };
    table.relocations = image.functions.iter().map(add_entry).collect();
    table.bytes.write(&frames.into_bytes())
}

/// Returns the directory that relative source paths start from. It is the current one only if some
/// path needs that, so that the output does not otherwise depend on it. Mach-O always has one,
/// because ld64 ignores a unit that has none.
pub(super) fn directory(image: &Image) -> Option<Vec<u8>> {
    let is_needed = image.debug.files.iter().any(|path| !path.starts_with(b"/"));
    match std::env::current_dir() {
        Ok(path) if is_needed => Some(path.into_os_string().into_encoded_bytes()),
        _ => (image.format == image::Format::MachO).then(|| b"/".into()),
    }
}

/// Returns the compilation unit, with its line table.
fn unit(image: &Image, functions: &[&Code]) -> DwarfUnit {
    let debug = &image.debug;
    let mut dwarf = DwarfUnit::new(DEBUG_ENCODING);
    let unit = &mut dwarf.unit;
    let (program, files) = line_program(debug, functions);
    unit.line_program = program;
    let ranges = functions.iter().map(|code| Range::StartLength {
        begin: address_in(code.symbol, 0),
        length: code.body.len() as u64,
    });
    let ranges = unit.ranges.add(RangeList(ranges.collect()));

    let root = unit.get_mut(unit.root());
    let string = |text: &[u8]| AttributeValue::String(text.to_vec());
    root.set(gimli::DW_AT_producer, string(b"qbers"));
    // Every debugger can show C's types and evaluate its expressions.
    let language = AttributeValue::Language(gimli::DW_LANG_C99);
    root.set(gimli::DW_AT_language, language);
    root.set(gimli::DW_AT_name, string(debug.file_name(FileId::new(0))));
    // gdb ignores ranges that have no base.
    let base = AttributeValue::Address(Address::Constant(0));
    root.set(gimli::DW_AT_low_pc, base);
    if !functions.is_empty() {
        root.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
    }
    if let Some(directory) = directory(image) {
        root.set(gimli::DW_AT_comp_dir, string(&directory));
    }
    Entries::add_all(image, unit, files, functions);
    dwarf
}

/// Returns the line table, with one sequence for each function, and its number for each file.
fn line_program(
    debug: &DebugInfo,
    functions: &[&Code],
) -> (LineProgram, IdVec<FileId, gimli::write::FileId>) {
    let name = |file| LineString::String(debug.file_name(file).to_vec());
    let mut program = LineProgram::new(
        DEBUG_ENCODING,
        LineEncoding::default(),
        LineString::String(b".".to_vec()),
        None,
        name(FileId::new(0)),
        None,
    );
    let directory = program.default_directory();
    let add_file = |file| program.add_file(name(file), directory, None);
    let files: IdVec<FileId, _> = debug.files.ids().map(add_file).collect();
    for code in functions {
        program.begin_sequence(Some(address_in(code.symbol, 0)));
        let has_variables = code.scopes.iter().any(|it| !it.variables.is_empty());
        for (index, &(offset, Row { position, .. })) in code.lines.iter().enumerate() {
            let row = program.row();
            // A debugger must not look for the parameters until the prologue has put them in place.
            row.prologue_end = index == 1 && has_variables;
            row.address_offset = offset.into();
            row.file = files[position.file];
            row.line = position.line.into();
            row.column = position.column.into();
            // A repeated row is encoded as `DW_LNS_copy`, the one kind that Hare's backtraces see.
            program.generate_row();
            program.generate_row();
        }
        program.end_sequence(code.body.len() as u64);
    }
    (program, files)
}

/// Returns `.debug_aranges`, which gimli does not write. Hare's backtraces find a unit only by it.
fn address_ranges(functions: &[&Code]) -> Result<Table> {
    let mut table = Table::new(SectionId::DebugAranges);
    // A header, an entry for each function and an empty one take 16 bytes each.
    let length_after_this_field = 16 * (functions.len() + 2) - 4;
    table.write_udata(length_after_this_field as u64, 4)?;
    let version = 2;
    table.write_u16(version)?;
    table.write_offset(0, SectionId::DebugInfo, 4)?;
    // The address size is followed by a segment selector size of zero, and four bytes of padding.
    table.write(&[DEBUG_ENCODING.address_size, 0, 0, 0, 0, 0])?;
    for code in functions {
        table.write_address(address_in(code.symbol, 0), 8)?;
        table.write_u64(code.body.len() as u64)?;
    }
    table.write(&[0; 16])?;
    Ok(table)
}
