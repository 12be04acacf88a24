//! Which section each definition goes to, and where in it. All three outputs follow this.

use std::borrow::Cow;

use super::name::is_plain;
use super::{
    Binding, Clause, Code, Data, Datum, Format, Image, Processor, Reloc, RelocKind, RelocTarget,
    Section, SectionId, Symbol,
};
use crate::base::{HashMap, Id, IdVec, id};

id! {
    /// A section of the output.
    OutputId
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub section: OutputId,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Part<'a> {
    Code(&'a Code),
    Literals(&'a Code),
    Data(&'a Data),
}

#[derive(Debug)]
pub(crate) struct OutputSection<'a> {
    pub info: Section,
    pub align: u64,
    pub size: u64,
    /// In input order, each with its offset. Offsets mean nothing beside assembly text.
    pub parts: Vec<(u64, Part<'a>)>,
}

#[derive(Debug)]
pub(crate) struct Layout<'a> {
    /// In order of first use.
    pub sections: IdVec<OutputId, OutputSection<'a>>,
    /// `None` for an import, a common symbol, or a function that was dropped.
    pub places: IdVec<Symbol, Option<Placement>>,
    /// Where the literals of each function that has any are.
    pub literals: IdVec<Symbol, Option<Placement>>,
    /// The definitions that are left for the linker to place.
    pub common: Vec<&'a Data>,
    image: &'a Image,
    /// Where each section that the input names has gone, once it has a definition.
    outputs: IdVec<SectionId, Option<OutputId>>,
    /// The sections that the input names. A definition may land in one without naming it.
    /// This is filled when such a definition first comes.
    named: HashMap<&'a [u8], SectionId>,
    defaults: HashMap<Cow<'static, [u8]>, OutputId>,
}

impl<'a> Layout<'a> {
    /// With `separate`, each definition that names no section gets one of its own, in ELF.
    pub fn new(image: &'a Image, separate: bool) -> Layout<'a> {
        let separate = separate && image.format == Format::Elf;
        let mut layout = Layout {
            sections: IdVec::default(),
            places: IdVec::filled(image.symbols.len(), None),
            literals: IdVec::filled(image.symbols.len(), None),
            common: Vec::new(),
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

    /// Section by section.
    pub fn parts(&self) -> impl Iterator<Item = (Placement, Part<'a>)> {
        self.sections.entries().flat_map(|(section, info)| {
            (info.parts.iter()).map(move |&(offset, part)| (Placement { section, offset }, part))
        })
    }

    fn add(&mut self, part: Part<'a>, separate: bool) -> Placement {
        let id = self.section_for(part, separate);
        let section = &mut self.sections[id];
        let offset = section.size.next_multiple_of(part.align());
        section.size = offset + part.size();
        section.align = section.align.max(part.align());
        section.parts.push((offset, part));
        Placement {
            section: id,
            offset,
        }
    }

    fn section_for(&mut self, part: Part, separate: bool) -> OutputId {
        let image = self.image;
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

fn default_section(image: &Image, part: Part, mut separate: bool) -> Cow<'static, [u8]> {
    let symbol = &image.symbols[part.symbol()];
    let [elf, macho, coff] = match part {
        Part::Code(_) => [".text", "__TEXT,__text", ".text"],
        Part::Literals(_) => [".rodata", "__TEXT,__const", ".rdata"],
        Part::Data(data) => match (symbol.thread_local, data.items.iter().all(Datum::is_zeros)) {
            (false, false) => [".data", "__DATA,__data", ".data"],
            // Linkers put this after all other data. Only ELF has any.
            (false, true) if symbol.is_far => {
                // For AArch64, GNU as turns a local's GOT entry into its section's, with an offset
                // that the linker ignores.
                separate =
                    image.machine.processor == Processor::Arm64 && symbol.binding == Binding::Local;
                [".lbss"; 3]
            }
            // Mach-O has no weak zeros.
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
    /// The definition that this is, or belongs to.
    pub fn symbol(self) -> Symbol {
        match self {
            Part::Code(code) | Part::Literals(code) => code.symbol,
            Part::Data(data) => data.symbol,
        }
    }

    pub fn align(self) -> u64 {
        match self {
            Part::Code(code) => code.align.into(),
            Part::Literals(code) => code.literals.align.max(1).into(),
            Part::Data(data) => data.align,
        }
    }

    pub fn size(self) -> u64 {
        match self {
            Part::Code(code) => code.body.len() as u64,
            Part::Literals(code) => code.literals.body.len() as u64,
            Part::Data(data) => data.size,
        }
    }

    /// The fields that hold addresses, with offsets from the start of the part.
    pub fn relocs(self) -> Cow<'a, [Reloc]> {
        let data = match self {
            Part::Code(code) => return Cow::from(&code.relocs),
            Part::Literals(code) => return Cow::from(&code.literals.relocs),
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
