//! Makes the record.

use std::sync::Arc;

use super::format::{
    self, BINDINGS, Bytes, CONTENTS, Header, Item, KINDS, Passed, RELOCATIONS, Record, Rule,
    SCALARS, VERSION, WIDTHS,
};
use crate::base::{Error, HashMap, Id, IdVec, Options, Target};
use crate::compile::{Destination, check_options};
use crate::image::{
    Cfi, Code, Datum, Image, Layout, Placement, Reloc, RelocTarget, Symbol, private_functions,
};
use crate::ir::{AbiType, Aggregate, Module, Prototype};

fn place_in<T: PartialEq>(table: &[T], item: T) -> u8 {
    table
        .iter()
        .position(|it| *it == item)
        .expect("the table has every kind") as u8
}

pub(in crate::compile) struct Recorder {
    record: Record,
    is_filled: bool,
    prototypes: IdVec<Symbol, Option<Prototype>>,
    types: HashMap<*const Aggregate, u32>,
    checksum: crc32fast::Hasher,
}

impl Recorder {
    /// Comes before compiling, which must keep what the JIT would let a host look up.
    pub fn new(module: &mut Module, options: &Options) -> Result<Recorder, Error> {
        for symbol in private_functions(&module.symbols) {
            module.symbols[symbol].is_kept = true;
        }
        let cpu = check_options(options, Destination::Object)?
            .0
            .features
            .level();
        Ok(Recorder {
            record: Record {
                target: options.target.name().into(),
                cpu: cpu.name().into(),
                ..Record::default()
            },
            is_filled: matches!(options.target, Target::Amd64Sysv | Target::Arm64),
            prototypes: module
                .defined_as
                .iter()
                .map(|it| it.map(|it| module.prototype(it)))
                .collect(),
            types: HashMap::default(),
            checksum: crc32fast::Hasher::new(),
        })
    }

    pub fn finish(mut self, image: &Image, layout: &Layout) -> Vec<u8> {
        if self.is_filled {
            self.fill(image, layout);
        }
        let (record, mut checksum) = (
            borsh::to_vec(&self.record).unwrap_or_default(),
            crc32fast::Hasher::new(),
        );
        checksum.update(&record);
        checksum.combine(&self.checksum);
        [
            borsh::to_vec(&Header {
                version: VERSION,
                checksum: checksum.finalize(),
            })
            .unwrap_or_default(),
            record,
        ]
        .concat()
    }

    fn fill(&mut self, image: &Image, layout: &Layout) {
        let record = &mut self.record;
        record
            .homes
            .extend(layout.sections.iter().map(|it| it.info.name.to_vec()));
        record
            .files
            .extend(image.debug.files.iter().map(|it| it.to_vec()));
        record
            .sections
            .extend(image.sections.iter().map(|it| format::Section {
                name: it.name.to_vec(),
                contents: place_in(&CONTENTS, it.contents),
                flags: it.flags.letters().collect(),
            }));
        record
            .symbols
            .extend(image.symbols.iter().map(|it| format::Symbol {
                name: it.name.to_vec(),
                kind: place_in(&KINDS, it.kind),
                binding: place_in(&BINDINGS, it.binding),
                is_thread_local: it.thread_local,
                is_far: it.is_far,
                section: it.section.map(|it| it.index() as u32),
            }));
        self.record.functions = image
            .functions
            .iter()
            .map(|code| self.function(code, image, layout))
            .collect();
        for data in &image.data {
            let item = |(at, item): (u64, &Datum)| match *item {
                Datum::Bytes(ref bytes) => {
                    Item::Bytes(self.bytes(layout.places[data.symbol], at, bytes))
                }
                Datum::Zeros(count) => Item::Zeros(count),
                Datum::Address {
                    symbol,
                    offset,
                    width,
                } => Item::Address(symbol.index() as u32, offset, place_in(&WIDTHS, width)),
            };
            let items = data.placed_items().map(item).collect();
            self.record.data.push(format::Data {
                symbol: data.symbol.index() as u32,
                align: data.align as u32,
                items,
            });
        }
    }

    fn bytes(&mut self, place: Option<Placement>, offset: u64, bytes: &[u8]) -> Bytes {
        let place = place.expect("what has bytes is laid out");
        self.checksum.update(bytes);
        Bytes {
            home: place.section.index() as u32,
            offset: (place.offset + offset) as u32,
            size: bytes.len() as u32,
        }
    }

    fn function(&mut self, code: &Code, image: &Image, layout: &Layout) -> format::Function {
        let (symbol, prototype) = (
            code.symbol,
            self.prototypes[code.symbol].take().unwrap_or_default(),
        );
        let rule = |&(at, rule): &(u32, Cfi)| match rule {
            Cfi::Cfa(reg, offset) => (at, Rule::Frame(reg.0 as u8, offset)),
            Cfi::Saved(reg, offset) => (at, Rule::Saved(reg.0 as u8, offset)),
            Cfi::Restored(reg) => (at, Rule::Restored(reg.0 as u8)),
        };
        let lines = code
            .lines
            .iter()
            .map(|&(at, loc)| (at, image.debug.positions[loc]));
        format::Function {
            symbol: symbol.index() as u32,
            params: prototype.params.iter().map(|it| self.passed(it)).collect(),
            is_variadic: prototype.named.is_some(),
            result: prototype.result.as_ref().map(|it| self.passed(it)),
            code: (
                self.bytes(layout.places[symbol], 0, &code.body),
                relocations(&code.relocs),
            ),
            literals: layout.literals[symbol].map(|it| {
                (
                    self.bytes(Some(it), 0, &code.literals.body),
                    relocations(&code.literals.relocs),
                )
            }),
            unwind: code.unwind.iter().map(rule).collect(),
            traps: code.traps.clone(),
            lines: lines
                .map(|(at, it)| [at, it.file.index() as u32, it.line, it.column])
                .collect(),
        }
    }

    fn passed(&mut self, ty: &AbiType<Arc<Aggregate>>) -> Passed {
        let mut work = vec![ty.clone()];
        while let Some(top) = work.pop() {
            let (None, AbiType::Aggregate(it)) = (self.known(&top), &top) else {
                continue;
            };
            let members = it
                .members
                .iter()
                .map(|member| Some((member.offset, member.count, self.known(&member.kind.ty())?)));
            let Some(members) = members.collect() else {
                let inner: Vec<_> = it.members.iter().map(|member| member.kind.ty()).collect();
                work.push(top);
                work.extend(inner);
                continue;
            };
            self.types
                .insert(Arc::as_ptr(it), self.record.types.len() as u32);
            let is_opaque = it.members.is_empty() && it.scalars.is_none();
            self.record.types.push(format::Type {
                name: it.name.to_string(),
                size: it.size,
                align: it.align,
                is_opaque,
                has_union: it.has_union,
                members,
            });
        }
        self.known(ty).expect("it has just been recorded")
    }

    fn known(&self, ty: &AbiType<Arc<Aggregate>>) -> Option<Passed> {
        match ty {
            AbiType::Aggregate(it) => self
                .types
                .get(&Arc::as_ptr(it))
                .copied()
                .map(Passed::Aggregate),
            _ => Some(Passed::Scalar(place_in(&SCALARS, ty.map(|_| ())))),
        }
    }
}

fn relocations(relocs: &[Reloc]) -> Vec<format::Relocation> {
    let relocation = |it: &Reloc| format::Relocation {
        offset: it.offset,
        kind: place_in(&RELOCATIONS, it.kind),
        target: match it.target {
            RelocTarget::Symbol(symbol) => format::Target::Symbol(symbol.index() as u32),
            RelocTarget::Code | RelocTarget::Previous => format::Target::Code,
            RelocTarget::Literals => format::Target::Literals,
            RelocTarget::Runtime(_) => format::Target::ThreadHelper,
        },
        addend: it.addend as i32,
    };
    relocs.iter().map(relocation).collect()
}
