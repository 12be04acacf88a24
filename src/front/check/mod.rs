//! Checks definitions and lowers them to IR. Every fault of the input is found by the end of this.

mod data;
mod flow;
mod function;
mod mismatch;
mod sections;
mod symbols;
mod temps;
mod types;

#[cfg(feature = "cli")]
pub(crate) use types::MemberKind;
pub(crate) use types::Types;

use crate::base::{Diagnostic, Error, HashMap, Options, in_default_float_mode};
use crate::front::syntax::{
    Action, Definition, FunctionDef, Log, Number, Passed, Problem, Prototype, Source, Span,
};
use crate::front::text::{Parser, decode_string};
use crate::image::{FileId, SectionId, Width};
use crate::ir::{AbiType, Module, SigId, Signature};
use symbols::SymbolTable;

/// The limit on a source, a type, a frame, a `blit` and all stored data. With it, any offset or
/// index fits in 32 bits.
const GIB: u64 = 1 << 30;
const LARGEST_ALIGNMENT: u64 = 1 << 16;

/// What the target and the output cannot express.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub narrowest_address: Width,
    pub is_assembly: bool,
}

impl Default for Rules {
    fn default() -> Rules {
        Rules {
            narrowest_address: Width::Byte,
            is_assembly: false,
        }
    }
}

/// The module that the sources make up, and the warnings about it.
pub(crate) fn read(
    sources: &[Source],
    options: &Options,
    rules: Rules,
) -> Result<(Module, Vec<Diagnostic>), Error> {
    read_with(sources, options, rules, &mut Types::default())
}

/// Like [`read`], but the sources see `types`, and add their own. Aggregates keep their ids.
pub(crate) fn read_with(
    sources: &[Source],
    options: &Options,
    rules: Rules,
    types: &mut Types,
) -> Result<(Module, Vec<Diagnostic>), Error> {
    if let Some(source) = sources
        .iter()
        .find(|it| it.text().len() as u64 > Source::LARGEST)
    {
        let message = format!("{} is larger than the limit of 1 GiB", source.name());
        return Err(Error::new(message));
    }
    let mut reader = Reader {
        types: std::mem::take(types),
        rules,
        ..Reader::default()
    };
    for (file, source) in sources.iter().enumerate() {
        reader.log.file = file;
        in_default_float_mode(|| reader.read_file(source, options));
    }
    reader.warn_of_mismatches();
    reader.mark_far_threads();
    let (mut module, mut log) = (reader.module, reader.log);
    reader.symbols.finish(&mut module, rules, &mut log);
    module.aggregates = reader.types.aggregates.clone();
    *types = reader.types;
    types.publish();
    Ok((module, log.finish(sources)?))
}

#[derive(Default)]
struct Reader<'s> {
    /// Of the file being read.
    text: &'s [u8],
    rules: Rules,
    log: Log,
    module: Module,
    symbols: SymbolTable<'s>,
    types: Types,
    sections: HashMap<Vec<u8>, SectionId>,
    signatures: HashMap<Signature, SigId>,
    /// Built here to be looked up, so that a known signature allocates nothing.
    signature: Signature,
    debug_files: HashMap<Vec<u8>, FileId>,
    positions: Positions,
    totals: data::Totals,
}

/// Where source positions come from.
#[derive(Clone, Copy, Default)]
enum Positions {
    #[default]
    None,
    /// From `dbgloc`, in this file.
    Given(FileId),
    /// From the IL's own lines, which have been counted up to `offset`.
    Own {
        file: FileId,
        line: u32,
        offset: usize,
    },
}

impl<'s> Reader<'s> {
    fn read_file(&mut self, source: &'s Source, options: &Options) {
        self.text = source.text();
        self.types.begin_file();
        self.symbols.begin_file(self.text, self.log.file);
        self.positions = Positions::None;
        if options.debug_il && !has_dbgloc(self.text) {
            let file = self.debug_file(source.name().into());
            self.positions = Positions::Own {
                file,
                line: 1,
                offset: 0,
            };
        }
        let mut parser = Parser::new(self.text);
        let mut scratch = function::Scratch::default();
        while let Some(definition) = parser.next(&mut self.log) {
            match definition {
                Definition::Function(def) => function::lower(self, def, &mut scratch),
                Definition::Data(def) => self.data(&def),
                Definition::Type(def) => self.aggregate(&def),
                Definition::DebugFile(_) if matches!(self.positions, Positions::Own { .. }) => {}
                Definition::DebugFile(name) => {
                    self.positions = Positions::Given(self.debug_file(self.c_string(name)));
                }
            }
        }
    }

    fn debug_file(&mut self, name: Vec<u8>) -> FileId {
        let entry = self.debug_files.entry(name);
        *entry.or_insert_with_key(|name| self.module.debug.files.push(name[..].into()))
    }

    /// A string that an object file will end with a zero byte. Anything after one is dropped.
    fn c_string(&self, span: Span) -> Vec<u8> {
        let mut bytes = Vec::new();
        decode_string(&self.text[span.range()], &mut bytes);
        bytes.truncate(bytes.iter().take_while(|&&byte| byte != 0).count());
        bytes
    }

    /// A size or a count, or zero after an error.
    fn bounded(&mut self, number: Number, what: &str) -> u32 {
        if number.bits <= GIB {
            return number.bits as u32;
        }
        let message = match number.bits as i64 {
            ..0 => format!("{what} cannot be negative"),
            _ => format!("{what} is over the limit of 1 GiB"),
        };
        self.log.error(|| Problem::new(number.span, message));
        0
    }

    /// An `align` clause's number, or one after an error.
    fn alignment(&mut self, number: Number) -> u32 {
        if number.bits.is_power_of_two() && number.bits <= LARGEST_ALIGNMENT {
            return number.bits as u32;
        }
        let message = format!("an alignment must be a power of two, at most {LARGEST_ALIGNMENT}");
        self.log.error(|| Problem::new(number.span, message));
        1
    }

    fn intern_signature(&mut self, def: &FunctionDef, prototype: Prototype) -> SigId {
        let mut resolve = |passed| match passed {
            Passed::Scalar(scalar) => scalar,
            Passed::Aggregate(name) => (self.types.resolve(name, self.text, &mut self.log))
                .map_or(AbiType::Base(passed.ty()), AbiType::Aggregate),
        };
        let signature = &mut self.signature;
        signature.named = prototype.named;
        signature.result = prototype.result.map(&mut resolve);
        signature.params.clear();
        let params = def.passed[prototype.params].iter().copied();
        signature.params.extend(params.map(resolve));
        if let Some(&id) = self.signatures.get(signature) {
            return id;
        }
        let id = self.module.signatures.push(signature.clone());
        self.signatures.insert(signature.clone(), id);
        id
    }
}

/// Reads ahead through a file. Its faults are left for the real reading to report.
fn survey(text: &[u8], mut visit: impl FnMut(Definition)) {
    let (mut parser, mut ignored) = (Parser::new(text), Log::default());
    while let Some(definition) = parser.next(&mut ignored) {
        visit(definition);
    }
}

fn has_dbgloc(text: &[u8]) -> bool {
    let mut found = false;
    survey(text, |definition| {
        if let Definition::Function(def) = definition {
            let mut actions = def.statements.iter().map(|statement| statement.action);
            found |= actions.any(|action| matches!(action, Action::Locate { .. }));
        }
    });
    found
}
