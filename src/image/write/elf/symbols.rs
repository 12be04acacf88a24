//! The symbol table.

use object::write::{self, SymbolSection};
use object::{SymbolFlags, SymbolKind, SymbolScope, elf};

use super::{Reference, Writer};
use crate::image::{Binding, Part, Placement, Processor, Symbol, SymbolInfo};

/// An undefined entry with the name and linkage of `info`.
fn entry(info: &SymbolInfo, kind: elf::SymbolType) -> write::Symbol {
    let (scope, binding) = match info.binding {
        Binding::Local => (SymbolScope::Compilation, elf::STB_LOCAL),
        Binding::Global | Binding::Common => (SymbolScope::Dynamic, elf::STB_GLOBAL),
        Binding::Weak => (SymbolScope::Dynamic, elf::STB_WEAK),
    };
    let visibility = if info.hidden {
        elf::STV_HIDDEN
    } else {
        elf::STV_DEFAULT
    };
    write::Symbol {
        name: info.name.to_vec(),
        value: 0,
        size: 0,
        kind: SymbolKind::Unknown,
        scope,
        weak: info.binding == Binding::Weak,
        section: SymbolSection::Undefined,
        flags: SymbolFlags::Elf {
            st_info: binding
                | if info.thread_local {
                    elf::STT_TLS
                } else {
                    kind
                },
            st_other: visibility.into(),
        },
    }
}

impl Writer<'_> {
    pub(super) fn define_symbols(&mut self) {
        for (section, info) in self.layout.sections.entries() {
            let mut was_code = false;
            for &(offset, part) in &info.parts {
                let (place, is_code) =
                    (Placement { section, offset }, matches!(part, Part::Code(_)));
                // Linkers work around a processor's faults only in what is marked as code.
                if self.image.machine.processor != Processor::Amd64
                    && std::mem::replace(&mut was_code, is_code) != is_code
                {
                    self.label(if is_code { "$x" } else { "$d" }, place);
                }
                self.define(part, place);
            }
        }
        for data in &self.layout.common {
            let common = write::Symbol {
                section: SymbolSection::Common,
                value: data.align,
                size: data.size,
                ..entry(&self.image.symbols[data.symbol], elf::STT_OBJECT)
            };
            self.references[data.symbol] = Some(self.object.add_symbol(common).into());
        }
    }

    fn define(&mut self, part: Part, place: Placement) {
        let info = &self.image.symbols[part.symbol()];
        let kind = match part {
            Part::Literals(_) => return,
            Part::Code(_) => elf::STT_FUNC,
            Part::Data(_) => elf::STT_OBJECT,
        };
        // As in assembly, `.L` marks a name that is not worth keeping. The GOT needs an entry's own.
        let is_needed = info.binding != Binding::Local || info.thread_local || info.is_far;
        self.references[part.symbol()] = Some(if !is_needed && info.name.starts_with(b".L") {
            self.point_at(Some(place))
        } else {
            let definition = write::Symbol {
                section: SymbolSection::Section(self.sections[place.section]),
                value: place.offset,
                size: part.size(),
                ..entry(info, kind)
            };
            self.object.add_symbol(definition).into()
        });
    }

    fn label(&mut self, name: &str, place: Placement) -> Reference {
        let label = write::Symbol {
            name: name.into(),
            value: place.offset,
            size: 0,
            kind: SymbolKind::Label,
            scope: SymbolScope::Compilation,
            weak: false,
            section: SymbolSection::Section(self.sections[place.section]),
            flags: SymbolFlags::None,
        };
        self.object.add_symbol(label).into()
    }

    pub(super) fn point_at(&mut self, place: Option<Placement>) -> Reference {
        let place = place.expect("code refers only to what is laid out");
        // Linkers shorten RISC-V code, which moves symbols but not a section's symbol plus an offset.
        if self.image.machine.processor == Processor::Rv64 {
            // Assemblers use this name, and other tools know to hide it.
            return self.label(".L0 ", place);
        }
        Reference {
            symbol: self.object.section_symbol(self.sections[place.section]),
            offset: place.offset,
        }
    }

    pub(super) fn anchor(&mut self, function: Symbol) -> Reference {
        let anchor = self.anchors[function];
        let anchor = anchor.unwrap_or_else(|| self.point_at(self.layout.places[function]));
        *self.anchors[function].insert(anchor)
    }

    pub(super) fn reference(&mut self, symbol: Symbol) -> Reference {
        let import = || entry(&self.image.symbols[symbol], elf::STT_NOTYPE);
        *self.references[symbol].get_or_insert_with(|| self.object.add_symbol(import()).into())
    }

    pub(super) fn runtime(&mut self, name: &'static str) -> Reference {
        if let Some(&known) = self.routines.get(name) {
            return known;
        }
        let mut symbols = self.image.symbols.entries();
        let reference = match symbols.find(|(_, info)| *info.name == *name.as_bytes()) {
            Some((symbol, _)) => self.reference(symbol),
            None => {
                let import = entry(&SymbolInfo::import(name.as_bytes()), elf::STT_NOTYPE);
                self.object.add_symbol(import).into()
            }
        };
        *self.routines.entry(name).or_insert(reference)
    }
}
