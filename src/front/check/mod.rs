//! Every rule of the IL. Text and the builder both drive these checkers, which make the IR.
//!
//! The definitions of all sources are declared first. That fixes all that a function needs to know
//! of the others, so their bodies can then be checked in any order, on any thread.

mod calls;
mod data;
mod destructors;
pub(crate) mod function;
mod scopes;
mod sections;
mod symbols;
mod types;

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::syntax::{Definition, FunctionDef, Log, Name, Number, Problem, Span};
use crate::base::{HashMap, IdVec};
use crate::image::{FileId, Format, Limits, SectionId, SymbolKind};
use crate::ir::{Aggregate, AggregateId, Inlining, Module, Prototype, SigId, Signature, Symbol};
use crate::machine::abi::{Convention, Plans};
pub(crate) use calls::Strictness;
use function::Fault;
use symbols::SymbolTable;
pub(crate) use types::lay_out;

/// The limit on a source, a type, a frame, a `blit` and all stored data. With it, any offset or
/// index fits in 32 bits.
pub(super) const GIB: u64 = 1 << 30;
const LARGEST_ALIGNMENT: u64 = 1 << 16;

/// What the target and the output can express.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub convention: &'static Convention,
    pub format: Format,
    pub limits: Limits,
    pub is_assembly: bool,
}

/// What a JIT has already, and the input may use.
pub(crate) trait Surroundings: Sync {
    fn aggregate(&self, _name: &[u8]) -> Option<Arc<Aggregate>> {
        None
    }

    fn function(&self, _name: &[u8]) -> Option<Prototype> {
        None
    }
}

impl Surroundings for () {}

/// Where source positions come from.
#[derive(Clone, Copy, Default)]
pub(crate) enum Positions {
    #[default]
    None,
    /// From `dbgloc`, in this file.
    Given(FileId),
    /// From the IL's own lines, of which the body starts on this one.
    Own(FileId, u32),
}

/// A function whose body has yet to be checked.
pub(crate) struct Head {
    pub symbol: Symbol,
    pub signature: SigId,
    pub inlining: Inlining,
    pub file: usize,
    pub name: Span,
    pub body: Range<usize>,
    /// Each global that the body names, in order.
    pub globals: Box<[(Span, Symbol)]>,
    pub size: usize,
    pub positions: Positions,
    /// How many types had been defined before it.
    type_count: usize,
}

/// All of the input but the bodies.
pub(crate) struct Declarations {
    pub module: Module,
    pub plans: Plans,
    pub heads: Vec<Head>,
    pub log: Log,
    rules: Rules,
    symbols: SymbolTable,
    types: types::Types,
    sections: HashMap<Box<[u8]>, SectionId>,
    signatures: Mutex<HashMap<Signature, SigId>>,
    /// A function's signature is built here to be looked up, so that a known one allocates nothing.
    signature: Signature,
    debug_files: HashMap<Vec<u8>, FileId>,
    totals: data::Totals,
    /// Where the positions of the next function come from.
    positions: Positions,
}

impl Declarations {
    pub fn new(rules: Rules) -> Declarations {
        Declarations {
            module: Module::default(),
            plans: Plans::default(),
            heads: Vec::new(),
            log: Log::default(),
            rules,
            symbols: SymbolTable::default(),
            types: types::Types::default(),
            sections: HashMap::default(),
            signatures: Mutex::default(),
            signature: Signature::default(),
            debug_files: HashMap::default(),
            totals: data::Totals::default(),
            positions: Positions::None,
        }
    }

    /// Starts a file. If its own lines are the positions, `own_lines` is its name.
    pub fn begin_file(&mut self, file: usize, own_lines: Option<&str>) {
        self.log.file = file;
        self.types.begin_file();
        self.positions = match own_lines {
            Some(name) => Positions::Own(self.debug_file(name.as_bytes()), 1),
            None => Positions::None,
        };
    }

    /// Declares the file's next definition, and takes the content of data. `line_of` gives the line
    /// of each offset in turn.
    pub fn add(
        &mut self,
        definition: &mut Definition,
        line_of: impl FnOnce(usize) -> u32,
        surroundings: &dyn Surroundings,
    ) {
        match definition {
            Definition::Data(def) => self.data(def),
            _ => self.add_copy(definition, line_of, surroundings),
        }
    }

    /// Likewise, and leaves the definition as it is.
    pub fn add_copy(
        &mut self,
        definition: &Definition,
        line_of: impl FnOnce(usize) -> u32,
        surroundings: &dyn Surroundings,
    ) {
        match definition {
            Definition::Function(def) => {
                if let Positions::Own(_, line) = &mut self.positions {
                    *line = line_of(def.body.start);
                }
                self.function(def, surroundings);
            }
            Definition::Data(def) => self.data(&mut def.clone()),
            Definition::Type(def) => self.aggregate(def, surroundings),
            Definition::DebugFile(_) if matches!(self.positions, Positions::Own(..)) => {}
            Definition::DebugFile(name) => {
                self.positions = Positions::Given(self.debug_file(c_string(name)))
            }
        }
    }

    /// Ends the last file.
    pub fn finish(&mut self) {
        self.mark_far_threads();
        self.finish_names();
        self.module.defined_as = IdVec::filled(self.module.symbols.len(), None);
        for index in 0..self.heads.len() {
            if self.is_linked(index) {
                self.module.defined_as[self.heads[index].symbol] =
                    Some(self.heads[index].signature);
            }
        }
    }

    /// The place of the function that a symbol means.
    pub fn function_index(&self, symbol: Symbol) -> usize {
        self.symbols.definition_index(symbol)
    }

    /// Whether the function at this place is the definition that its name means.
    pub fn is_linked(&self, index: usize) -> bool {
        let symbol = self.heads[index].symbol;
        self.module.symbols[symbol].kind == SymbolKind::Function
            && self.symbols.definition_index(symbol) == index
    }

    /// Likewise for data, until the declarations are finished.
    fn is_linked_data(&self, index: usize) -> bool {
        let symbol = self.module.data[index].symbol;
        self.module.symbols[symbol].kind == SymbolKind::Data
            && self.symbols.definition_index(symbol) == index
    }

    fn function(&mut self, def: &FunctionDef, surroundings: &dyn Surroundings) {
        if let Some(span) = def.linkage.thread {
            (self.log).error(|| Problem::new(span, "only data can be thread-local"));
        }
        let section = self.section(&def.linkage, SymbolKind::Function);
        let symbol = self.intern(&def.name);
        self.define(
            symbol,
            &def.name,
            &def.linkage,
            (SymbolKind::Function, self.heads.len()),
            section,
        );
        let globals = (def.mentions.iter())
            .map(|(name, mention)| (name.span, self.refer(name, *mention)))
            .collect();
        let type_count = self.types.count;
        let mut log = std::mem::take(&mut self.log);
        let mut signature = std::mem::take(&mut self.signature);
        def.signature.map_into(&mut signature, |name| {
            self.resolve_type(name, (log.file, type_count), surroundings, &mut log)
        });
        self.log = log;
        self.signature = signature;
        self.heads.push(Head {
            symbol,
            signature: self.intern_signature(&self.signature),
            inlining: def.linkage.inlining.map(|it| it.0).unwrap_or_default(),
            file: self.log.file,
            name: def.name.span,
            globals,
            body: def.body.clone(),
            size: def.size,
            positions: self.positions,
            type_count,
        });
    }

    /// The type that a name means in a function's body. After an error, an empty one.
    pub fn type_in(
        &self,
        head: &Head,
        name: &Name,
        surroundings: &dyn Surroundings,
        log: &mut Log,
    ) -> AggregateId {
        self.resolve_type(name, (head.file, head.type_count), surroundings, log)
    }

    pub fn intern_signature(&self, signature: &Signature) -> SigId {
        let mut known = self
            .signatures
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = known.get(signature) {
            return id;
        }
        self.plans.push(
            self.rules
                .convention
                .plan_for(signature, &self.module.aggregates),
        );
        *known
            .entry(signature.clone())
            .or_insert(self.module.signatures.push(signature.clone()))
    }

    fn debug_file(&mut self, name: &[u8]) -> FileId {
        if let Some(&known) = self.debug_files.get(name) {
            return known;
        }
        let file = self.module.debug.files.push(name.into());
        self.debug_files.insert(name.into(), file);
        file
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
}

impl Head {
    /// The file of a `dbgloc`.
    pub fn debug_file(&self, span: Span) -> Result<FileId, Problem> {
        match self.positions {
            Positions::Given(file) => Ok(file),
            _ => Err(Problem::new(
                span,
                "`dbgloc` needs a `dbgfile` before the function",
            )),
        }
    }
}

/// A string that an object file will end with a zero byte. Anything after one is dropped.
fn c_string<'n>(name: &'n Name) -> &'n [u8] {
    &name.bytes[..memchr::memchr(0, &name.bytes).unwrap_or(name.bytes.len())]
}

/// For a fault that names nothing.
pub(super) fn plainly(fault: Fault) -> Problem {
    fault.describe("", |_| String::new())
}
