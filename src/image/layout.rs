//! Assigns each definition to a section, and to an offset in it. Objects, assembly and the JIT all
//! follow this layout.

use std::borrow::Cow;

use super::name::is_plain;
use super::{
    Binding, Clause, Code, Data, Datum, Format, Image, Processor, Reloc, RelocKind, RelocTarget,
    Section, SectionId, StackMaps, Symbol,
};
use crate::base::{HashMap, Id, IdVec, id};

id! {
    /// A section of the output.
    OutputId
}

/// Where something is in the output.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub section: OutputId,
    pub offset: u64,
}

/// A run of bytes that is placed as a unit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Part<'a> {
    Code(&'a Code),
    /// The literals of this function.
    Literals(&'a Code),
    /// The record of this function's stack maps.
    Maps(Symbol, &'a StackMaps),
    Data(&'a Data),
}

/// A section of the output, with what it holds.
#[derive(Debug)]
pub(crate) struct OutputSection<'a> {
    pub info: Section,
    pub align: u64,
    pub size: u64,
    /// The contents in input order, each with its offset. For assembly text the offsets mean
    /// nothing.
    pub parts: Vec<(u64, Part<'a>)>,
}

impl OutputSection<'_> {
    /// If this is a section of stack maps, returns the first function that it describes.
    pub fn described(&self) -> Option<Symbol> {
        match self.parts.first() {
            Some(&(_, Part::Maps(function, _))) => Some(function),
            _ => None,
        }
    }
}

/// The sections of an image, and where each definition is in them.
#[derive(Debug)]
pub(crate) struct Layout<'a> {
    /// The sections, in order of first use.
    pub sections: IdVec<OutputId, OutputSection<'a>>,
    /// Where each symbol is defined. An import, a common symbol or a dropped function has `None`.
    pub places: IdVec<Symbol, Option<Placement>>,
    /// Where each function's literals are, if it has any.
    pub literals: IdVec<Symbol, Option<Placement>>,
    /// The definitions that are left for the linker to place.
    pub common: Vec<&'a Data>,
    /// The sections of stack maps. ELF has one for each section of code, by which it is found here.
    maps: HashMap<Option<OutputId>, OutputId>,
    image: &'a Image,
    /// The output section for each section that the input names, once that has a definition.
    outputs: IdVec<SectionId, Option<OutputId>>,
    /// The input's sections by name, since a default section may be one of them. It is filled on
    /// first use.
    named: HashMap<&'a [u8], SectionId>,
    /// The default sections so far, by name.
    defaults: HashMap<Cow<'static, [u8]>, OutputId>,
}

impl<'a> Layout<'a> {
    /// Lays out an image. With `separate`, on ELF, each definition that names no section gets one
    /// of its own.
    pub fn new(image: &'a Image, separate: bool) -> Layout<'a> {
        let separate = separate && image.format == Format::Elf;
        let mut layout = Layout {
            sections: IdVec::default(),
            places: IdVec::filled(image.symbols.len(), None),
            literals: IdVec::filled(image.symbols.len(), None),
            common: Vec::new(),
            maps: HashMap::default(),
            image,
            outputs: IdVec::filled(image.sections.len(), None),
            named: HashMap::default(),
            defaults: HashMap::default(),
        };
        for code in &image.functions {
            layout.places[code.symbol] = Some(layout.add(Part::Code(code), separate));
            if !code.literals.body.is_empty() {
                layout.literals[code.symbol] = Some(layout.add(Part::Literals(code), separate));
            }
            if let Some(maps) = &code.maps {
                layout.add(Part::Maps(code.symbol, maps), separate);
            }
        }
        for data in &image.data {
            if image.symbols[data.symbol].binding == Binding::Common {
                layout.common.push(data);
            } else {
                layout.places[data.symbol] = Some(layout.add(Part::Data(data), separate));
            }
        }
        layout
    }

    /// Returns every part with its place, section by section.
    pub fn parts(&self) -> impl Iterator<Item = (Placement, Part<'a>)> {
        self.sections.entries().flat_map(|(section, info)| {
            let parts = info.parts.iter();
            parts.map(move |&(offset, part)| (Placement { section, offset }, part))
        })
    }

    /// Appends a part to its section, and returns its place.
    fn add(&mut self, part: Part<'a>, separate: bool) -> Placement {
        let section = self.section_for(part, separate);
        let output = &mut self.sections[section];
        let offset = output.size.next_multiple_of(part.align());
        output.size = offset + part.size();
        output.align = output.align.max(part.align());
        output.parts.push((offset, part));
        Placement { section, offset }
    }

    /// Returns the section that a part belongs in, adding it if it is new.
    fn section_for(&mut self, part: Part, separate: bool) -> OutputId {
        let image = self.image;
        if let Part::Maps(function, _) = part {
            let code = self.places[function].filter(|_| image.format == Format::Elf);
            let code = code.map(|it| it.section);
            if let Some(&id) = self.maps.get(&code) {
                return id;
            }
            let id = self.add_section(Section::of_maps(image.format));
            self.maps.insert(code, id);
            return id;
        }
        // Literals share a named section, so that whatever discards the function discards them.
        if let Some(id) = image.symbols[part.symbol()].section {
            return self.output_of(id);
        }
        let name = default_section(image, part, separate);
        if let Some(&id) = self.defaults.get(&*name) {
            return id;
        }
        if self.named.is_empty() {
            self.named
                .extend(image.sections.entries().map(|(id, it)| (&*it.name, id)));
        }
        let id = match self.named.get(&*name) {
            Some(&named) => self.output_of(named),
            None => {
                let implied = Clause::read(image.format, &name, b"").ok();
                self.add_section(implied.expect("every default name is known").section)
            }
        };
        self.defaults.insert(name, id);
        id
    }

    /// Returns the output section for a section of the input, adding it if it is new.
    fn output_of(&mut self, named: SectionId) -> OutputId {
        if let Some(id) = self.outputs[named] {
            return id;
        }
        let id = self.add_section(self.image.sections[named].clone());
        *self.outputs[named].insert(id)
    }

    fn add_section(&mut self, info: Section) -> OutputId {
        self.sections.push(OutputSection {
            info,
            align: 1,
            size: 0,
            parts: Vec::new(),
        })
    }
}

/// Returns the name of the section for a part whose definition names none. With `separate`, the
/// name is unique to the definition.
fn default_section(image: &Image, part: Part, mut separate: bool) -> Cow<'static, [u8]> {
    let symbol = &image.symbols[part.symbol()];
    let [elf, macho, coff] = match part {
        Part::Code(_) => [".text", "__TEXT,__text", ".text"],
        Part::Literals(_) | Part::Maps(..) => [".rodata", "__TEXT,__const", ".rdata"],
        Part::Data(data) => match (symbol.thread_local, data.items.iter().all(Datum::is_zeros)) {
            (false, false) => [".data", "__DATA,__data", ".data"],
            // Linkers put `.lbss` after all other data. Only ELF has far data.
            (false, true) if symbol.is_far => {
                // For AArch64, GNU as turns a local's GOT entry into its section's, with an offset
                // that the linker ignores.
                separate =
                    image.machine.processor == Processor::Arm64 && symbol.binding == Binding::Local;
                [".lbss"; 3]
            }
            // Mach-O cannot have a weak definition in a zero-fill section.
            (false, true) if symbol.binding == Binding::Weak => [".bss", "__DATA,__data", ".bss"],
            (false, true) => [".bss", "__DATA,__bss", ".bss"],
            (true, false) => [".tdata", "__DATA,__thread_data", ".tls$"],
            (true, true) => [".tbss", "__DATA,__thread_bss", ".tls$"],
        },
    };
    let stem = match image.format {
        Format::Elf => elf.as_bytes(),
        Format::MachO => macho.as_bytes(),
        Format::Coff => coff.as_bytes(),
    };
    if !separate {
        stem.into()
    } else if is_plain(&symbol.name) && !symbol.name.starts_with(b"rel.ro") {
        [stem, b".", &symbol.name].concat().into()
    } else {
        // Linkers make `.data.rel.ro` read-only, and assemblers disagree on unusual names.
        let number = format!(".{}", part.symbol().index());
        [stem, number.as_bytes()].concat().into()
    }
}

impl<'a> Part<'a> {
    /// Returns the symbol of the definition that the part is, or belongs to.
    pub fn symbol(self) -> Symbol {
        match self {
            Part::Code(code) | Part::Literals(code) => code.symbol,
            Part::Maps(function, _) => function,
            Part::Data(data) => data.symbol,
        }
    }

    pub fn align(self) -> u64 {
        match self {
            Part::Code(code) => code.align.into(),
            Part::Literals(code) => code.literals.align.max(1).into(),
            Part::Maps(..) => 4,
            Part::Data(data) => data.align,
        }
    }

    pub fn size(self) -> u64 {
        match self {
            Part::Code(code) => code.body.len() as u64,
            Part::Literals(code) => code.literals.body.len() as u64,
            Part::Maps(_, maps) => maps.size().into(),
            Part::Data(data) => data.size,
        }
    }

    /// Returns the part's relocations, with offsets from its start.
    pub fn relocs(self) -> Cow<'a, [Reloc]> {
        let data = match self {
            Part::Code(code) => return Cow::from(&code.relocs),
            Part::Literals(code) => return Cow::from(&code.literals.relocs),
            Part::Maps(_, maps) => return vec![Reloc::of_maps(maps)].into(),
            Part::Data(data) => data,
        };
        let mut relocs = Vec::new();
        for (at, item) in data.placed_items() {
            if let Datum::Address {
                symbol,
                offset,
                width,
            } = *item
            {
                relocs.push(Reloc {
                    // Data that is not all zeros is limited to 1 GiB.
                    offset: at as u32,
                    kind: RelocKind::address(width),
                    target: RelocTarget::Symbol(symbol),
                    addend: offset,
                });
            }
        }
        relocs.into()
    }

    /// Copies the part's bytes to the start of `out`, which is zeroed. Runs of zeros are left
    /// untouched, so that they take no memory, and so are addresses.
    pub fn copy_to(self, out: &mut [u8]) {
        let mut put = |at: usize, bytes: &[u8]| out[at..][..bytes.len()].copy_from_slice(bytes);
        match self {
            Part::Code(code) => put(0, &code.body),
            Part::Literals(code) => put(0, &code.literals.body),
            Part::Maps(_, maps) => maps.copy_to(out),
            Part::Data(data) => {
                for (offset, item) in data.placed_items() {
                    if let Datum::Bytes(bytes) = item {
                        put(offset as usize, bytes);
                    }
                }
            }
        }
    }
}
