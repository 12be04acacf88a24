//! Builds an ELF object's symbol table, and finds the entry that each relocation refers to.

use object::elf;
use object::write::elf::Sym;

use super::file::blank_symbol;
use super::{Reference, Writer};
use crate::image::{Binding, Part, Placement, Processor, Symbol, SymbolInfo};

/// A kind of local symbol that only marks a place. All those of one kind have the same name.
#[derive(Clone, Copy)]
pub(super) enum Label {
    /// The mapping symbol that marks the start of instructions.
    StartOfCode,
    /// The mapping symbol that marks the start of data.
    StartOfData,
    /// A place that a RISC-V relocation refers to.
    Target,
}

impl Label {
    pub const COUNT: usize = 3;

    fn name(self) -> &'static str {
        match self {
            Label::StartOfCode => "$x",
            Label::StartOfData => "$d",
            // Assemblers use this name, and other tools know to hide it.
            Label::Target => ".L0 ",
        }
    }
}

impl Writer<'_> {
    /// Adds an entry for each definition, and the mapping symbols that the machine needs.
    pub(super) fn define_symbols(&mut self) {
        for (section, info) in self.layout.sections.entries() {
            let mut was_code = false;
            for &(offset, part) in &info.parts {
                let place = Placement { section, offset };
                let is_code = matches!(part, Part::Code(_));
                // Linkers work around a processor's errata only in what is marked as code.
                if self.image.machine.processor != Processor::Amd64 && is_code != was_code {
                    let label = if is_code {
                        Label::StartOfCode
                    } else {
                        Label::StartOfData
                    };
                    self.label(label, place);
                    was_code = is_code;
                }
                self.define(part, place);
            }
        }
        for data in &self.layout.common {
            let common = Sym {
                st_shndx: elf::SHN_COMMON,
                st_value: data.align,
                st_size: data.size,
                ..blank_symbol()
            };
            let info = &self.image.symbols[data.symbol];
            self.references[data.symbol] = Some(self.add_entry(info, elf::STT_OBJECT, common));
        }
    }

    /// Adds an entry that has the name and linkage of `info`, and the place and size of `entry`.
    #[inline]
    fn add_entry(&mut self, info: &SymbolInfo, kind: elf::SymbolType, mut entry: Sym) -> Reference {
        let binding = match info.binding {
            Binding::Local => elf::STB_LOCAL,
            Binding::Global | Binding::Common => elf::STB_GLOBAL,
            Binding::Weak => elf::STB_WEAK,
        };
        entry.st_name = self.file.add_string(&info.name).0;
        let kind = if info.thread_local {
            elf::STT_TLS
        } else {
            kind
        };
        entry.st_info = binding | kind;
        if info.hidden {
            entry.st_other = elf::STV_HIDDEN.into();
        }
        match info.binding {
            Binding::Local => self.file.add_local(entry).into(),
            _ => self.file.add_global(entry).into(),
        }
    }

    /// Returns a local, unnamed entry at this place.
    fn entry_at(&self, place: Placement) -> Sym {
        Sym {
            section: Some(self.sections[place.section].number()),
            st_value: place.offset,
            ..blank_symbol()
        }
    }

    /// Adds the entry for a part, if it needs one, and notes how to refer to it.
    fn define(&mut self, part: Part, place: Placement) {
        let info = &self.image.symbols[part.symbol()];
        let kind = match part {
            Part::Literals(_) | Part::Maps(..) => return,
            Part::Code(_) => elf::STT_FUNC,
            Part::Data(_) => elf::STT_OBJECT,
        };
        // As in assembly, a local name that starts with `.L` gets no entry. A symbol that may be
        // reached through the global offset table needs one all the same.
        let is_needed = info.binding != Binding::Local || info.thread_local || info.is_far;
        self.references[part.symbol()] = Some(if !is_needed && info.name.starts_with(b".L") {
            self.point_at(Some(place))
        } else {
            let definition = Sym {
                st_size: part.size(),
                ..self.entry_at(place)
            };
            self.add_entry(info, kind, definition)
        });
    }

    /// Adds a label at a place, and returns a reference to it.
    fn label(&mut self, label: Label, place: Placement) -> Reference {
        let add_name = || self.file.add_string(label.name().as_bytes());
        let st_name = self.labels[label as usize].get_or_insert_with(add_name).0;
        let entry = Sym {
            st_name,
            ..self.entry_at(place)
        };
        self.file.add_local(entry).into()
    }

    /// Returns a reference to a place that has no name of its own.
    #[inline]
    pub(super) fn point_at(&mut self, place: Option<Placement>) -> Reference {
        let place = place.expect("code refers only to what is laid out");
        // Linkers shorten RISC-V code, which moves symbols but not a section's symbol plus an
        // offset.
        if self.image.machine.processor == Processor::Rv64 {
            return self.label(Label::Target, place);
        }
        Reference {
            symbol: self.file.section_symbol(self.sections[place.section]),
            offset: place.offset,
        }
    }

    /// Returns a reference to the start of a function's code in this object.
    pub(super) fn start_of(&mut self, function: Symbol) -> Reference {
        let start = self.starts[function];
        let start = start.unwrap_or_else(|| self.point_at(self.layout.places[function]));
        *self.starts[function].insert(start)
    }

    /// Returns a reference to a symbol, adding an undefined entry on the first use of an import.
    #[inline]
    pub(super) fn reference(&mut self, symbol: Symbol) -> Reference {
        if let Some(known) = self.references[symbol] {
            return known;
        }
        let import = self.import(&self.image.symbols[symbol]);
        *self.references[symbol].insert(import)
    }

    #[cold]
    fn import(&mut self, info: &SymbolInfo) -> Reference {
        self.add_entry(info, elf::STT_NOTYPE, blank_symbol())
    }

    /// Returns a reference to one of the system's routines, which the input may also name.
    pub(super) fn runtime(&mut self, name: &'static str) -> Reference {
        if let Some(&known) = self.routines.get(name) {
            return known;
        }
        let mut symbols = self.image.symbols.entries();
        let reference = match symbols.find(|(_, info)| *info.name == *name.as_bytes()) {
            Some((symbol, _)) => self.reference(symbol),
            None => self.import(&SymbolInfo::import(name.as_bytes())),
        };
        *self.routines.entry(name).or_insert(reference)
    }
}
