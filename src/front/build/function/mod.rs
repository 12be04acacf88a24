//! Builds one function. Each method passes its instruction to the [`Checker`] at once.
//!
//! Every method first records its caller as a *site*, for errors to point at. The common methods
//! then try a fast path for operands that are plainly valid, and otherwise take a general one,
//! whose name ends in `_in_full`. A check that needs the finished graph, such as dominance, is left
//! as a [`DeferredCheck`].

mod arithmetic;
mod control;
mod debug;
mod demand;
mod finish;
mod memory;
mod operate;
mod relocation;
mod results;
mod variables;
mod vector;

pub(super) use demand::OnDemand;
pub(super) use finish::Finished;
pub(super) use relocation::Relocation;

use std::cell::Cell;
use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;

use super::results::ResultList;
use super::sites::{NameId, Origin, SiteList, Sites};
use super::value::{Kind, type_name};
use super::{Aggregate, Convention, Type, Value};
use crate::base::{HashMap, HashSet, Id, IdVec};
use crate::front::check::function::{Checker, Fault, Label, Temp};
use crate::front::syntax::{Name, Span};
use crate::image::SourcePosition;
use crate::ir::{self, AbiType, AggregateId, Inst, SigId, Signature, Symbol, Ty};

/// A new function has room for this many instructions, so that a small one's tables seldom grow.
const USUAL_SIZE: usize = 48;
/// A new function has room for this many sites. An instruction takes about three.
const USUAL_SITES: usize = 120;

/// The buffers of a function with more IR values than this are not kept for the next function.
const MOST_KEPT: usize = 3000;

thread_local! {
    /// The buffers of the last function that this thread dropped, which serve the next.
    static SPARE: Cell<Option<Buffers>> = const { Cell::new(None) };
}

/// The tables of a function that grow with its size. One function after another can fill them.
pub(in crate::front) struct Buffers {
    checker: Checker,
    sites: SiteList,
    globals: IdVec<Symbol, Global>,
    symbols: HashMap<Arc<str>, Symbol>,
    deferred: Vec<(ir::Block, DeferredCheck, Span)>,
    call_types: Vec<AbiType>,
    call_operands: Vec<ir::Value>,
}

impl Buffers {
    /// Returns the buffers that this thread has kept, or else new ones.
    pub(super) fn spare() -> Buffers {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        spare.unwrap_or_else(|| Buffers {
            checker: Checker::new(),
            sites: SiteList::with_capacity(USUAL_SITES),
            globals: IdVec::default(),
            symbols: HashMap::default(),
            deferred: Vec::new(),
            call_types: Vec::new(),
            call_operands: Vec::new(),
        })
    }
}

/// A basic block, which is valid in the [`Function`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    label: Label,
    origin: Origin,
}

/// A mutable variable, which is valid in the [`Function`] that made it. The compiler inserts the
/// phis that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    temp: Temp,
    ty: Type,
    origin: Origin,
    /// The IR type that holds a `ty`.
    held: Ty,
    /// The block that first assigns it.
    block: ir::Block,
    name: Option<NameId>,
}

/// A function under construction, to which instructions are appended in order. It displays as IL.
///
/// A new function is in its entry block. A jump, a branch, a return or a trap ends the current
/// block, and [`enter`](Self::enter) starts the next. Instructions between the two are unreachable,
/// which is allowed.
///
/// A function needs no module until it is [added](super::Module::function) to one, so each thread
/// can build its own.
#[derive(Clone)]
pub struct Function {
    name: String,
    /// The type that `ret` takes. Several results are returned by their address.
    result: Option<Type>,
    several: Option<results::Several>,
    signature: Signature,
    checker: Checker,
    sites: Sites,
    /// The function numbers its own symbols, types and signatures, in these four tables.
    /// Their ids are mapped to the program's when it is compiled.
    globals: IdVec<Symbol, Global>,
    symbols: HashMap<Arc<str>, Symbol>,
    types: HashMap<OwnType, AggregateId>,
    signatures: HashMap<Signature, SigId>,
    debug_sites: DebugSites,
    /// The temporaries of the variables that are described for debuggers.
    watched: HashSet<Temp>,
    /// Each use of an aggregate type, for the module to check that the type is its own.
    aggregates: Vec<(Aggregate, Span)>,
    /// How many labels have been made.
    labels: usize,
    /// The block that [`Self::halt_if`] has made for each code and position.
    halts: HashMap<(u16, Option<SourcePosition>), Block>,
    /// Every block from this one on dominates the current block.
    dominators_from: ir::Block,
    /// The checks that must wait for the finished graph, each with the block and span of its use.
    deferred: Vec<(ir::Block, DeferredCheck, Span)>,
    /// Whether calls are being made inside [`Self::leaf`].
    makes_leaf_calls: bool,
    /// Buffers for the types and the values that one call passes. The first is kept empty.
    call_types: Vec<AbiType>,
    call_operands: Vec<ir::Value>,
}

/// An aggregate type that a function's signatures name.
#[derive(Clone, PartialEq, Eq, Hash)]
enum OwnType {
    /// The type with this id in the module.
    Defined(AggregateId),
    Results(ResultList),
}

impl OwnType {
    fn name(&self) -> String {
        match self {
            OwnType::Defined(id) => type_name(*id),
            OwnType::Results(list) => list.to_string(),
        }
    }

    fn result_list(&self) -> Option<&ResultList> {
        match self {
            OwnType::Results(list) => Some(list),
            OwnType::Defined(_) => None,
        }
    }

    /// Returns the name as a definition has it.
    fn name_at(&self, span: Span) -> Name<'static> {
        Name {
            bytes: self.name().into_bytes().into(),
            span,
            is_quoted: false,
        }
    }
}

/// Where the function describes itself for debuggers, for the errors that only a module can find.
#[derive(Clone, Default)]
struct DebugSites {
    /// The first site that needs a file.
    first: Option<Span>,
    /// The site of each variable's description.
    variables: Vec<Span>,
}

/// A global that the function names, with the site that first does so.
#[derive(Clone)]
struct Global {
    name: Arc<str>,
    is_extern: bool,
    /// Whether the function takes its address as that of a thread-local.
    is_thread_local: bool,
    span: Span,
}

/// Something that may be a mistake, depending on how its block can be reached. In an unreachable
/// block it never is.
#[derive(Clone, Copy)]
enum DeferredCheck {
    /// The use is valid only if this block, which defines the value, dominates it.
    Dominates(ir::Block),
    /// The use is valid only if every path to it assigns this variable, as this block first does.
    Assigned(Temp, ir::Block),
    /// A return has no value, although the function has a result.
    NoResult,
    /// The last block has no terminator.
    NoJump,
}

impl Function {
    /// Returns a function with this name and result type, and no parameters yet.
    #[track_caller]
    pub fn new(name: impl Into<String>, result: Option<Type>) -> Function {
        Function::in_buffers(name.into(), result, Buffers::spare())
    }

    /// Does [`Self::new`], with the buffers of an earlier function.
    #[track_caller]
    fn in_buffers(name: String, result: Option<Type>, buffers: Buffers) -> Function {
        let Buffers {
            mut checker,
            sites,
            globals,
            mut symbols,
            mut deferred,
            call_types,
            call_operands,
        } = buffers;
        symbols.clear();
        deferred.clear();
        checker.abandon();
        checker.begin(Symbol::new(0), SigId::new(0), USUAL_SIZE);
        checker.result = result.map(Type::held);
        let mut function = Function {
            name,
            result,
            several: None,
            signature: Signature::default(),
            checker,
            sites: Sites::in_list(sites),
            globals: globals.emptied(),
            symbols,
            types: HashMap::default(),
            signatures: HashMap::default(),
            debug_sites: DebugSites::default(),
            watched: HashSet::default(),
            aggregates: Vec::new(),
            labels: 0,
            halts: HashMap::default(),
            dominators_from: ir::Block::new(0),
            deferred,
            makes_leaf_calls: false,
            call_types,
            call_operands,
        };
        function.signature.result = result.map(|ty| function.returned(ty));
        function
    }

    /// Sets the place at which mistakes in the following calls are reported. Use it to point errors
    /// at your own language's source, and not at the Rust line. It does not affect debug
    /// information.
    pub fn position(&mut self, file: &str, line: u32, column: u32) {
        self.sites.move_to(file, line, column);
    }

    /// Adds a parameter after the existing ones, and returns its value, which any block can use.
    #[track_caller]
    pub fn parameter(&mut self, ty: Type) -> Value {
        self.sites.add();
        let passed = self.passed(ty);
        if let Err(rule) = crate::front::syntax::extend(&mut self.signature, Some(passed), false) {
            self.break_rule(rule);
        }
        self.checker.notes.used_params.push(Some(self.sites.here()));
        let mut id = self.checker.add_param(ty.held());
        if let Some(extension) = ty.extension() {
            let extended = Inst::Unary(extension, id);
            id = self.checker.emit_on_entry(extended, Ty::Word);
        }
        self.value_in(self.checker.func.entry(), id, ty)
    }

    /// Makes the function variadic, so that callers may pass arguments after its parameters.
    #[track_caller]
    pub fn variadic(&mut self) {
        if self.signature.convention == Convention::Tail {
            self.refuse(crate::front::syntax::NO_VARIADIC_TAILCC);
        }
        self.checker.is_variadic = true;
    }

    /// Returns the address of a function or of data, in this module or outside it. Any block can
    /// use the result.
    #[track_caller]
    pub fn global(&mut self, name: &str) -> Value {
        self.sites.add();
        let symbol = self.symbol(name);
        let id = self.checker.global(symbol);
        self.value_in(self.checker.func.entry(), id, Type::Long)
    }

    /// Returns the address of the running thread's copy of thread-local data.
    #[track_caller]
    pub fn thread_local(&mut self, name: &str) -> Value {
        self.start();
        let symbol = self.symbol(name);
        self.globals[symbol].is_thread_local = true;
        let id = self.checker.emit(Inst::ThreadLocal(symbol), Ty::Long);
        self.value(id, Type::Long)
    }

    /// Declares that a global may be defined in a shared library, as the IL's `extern` does.
    #[track_caller]
    pub fn mark_extern(&mut self, name: &str) {
        self.sites.add();
        let symbol = self.symbol(name);
        self.globals[symbol].is_extern = true;
    }

    /// Returns this function's id for a global, and adds the global if it is new.
    fn symbol(&mut self, name: &str) -> Symbol {
        if let Some(&symbol) = self.symbols.get(name) {
            return symbol;
        }
        let name = Arc::<str>::from(name);
        let symbol = self.globals.push(Global {
            name: name.clone(),
            is_extern: false,
            is_thread_local: false,
            span: self.sites.here(),
        });
        self.symbols.insert(name, symbol);
        symbol
    }

    /// Begins an instruction: records the caller's site, and opens a block if the last has ended.
    #[track_caller]
    #[inline(always)]
    fn start(&mut self) {
        self.sites.add();
        if !self.checker.is_in_block() {
            self.open_unreachable_block();
        }
    }

    /// Opens a block with no label, for instructions that follow a terminator.
    #[cold]
    fn open_unreachable_block(&mut self) {
        self.checker.open_block(self.sites.here());
        self.dominators_from = self.checker.block();
    }

    /// Returns true if `maker` is known to dominate the current block, without looking at the
    /// graph.
    #[inline(always)]
    fn plainly_dominates(&self, maker: ir::Block) -> bool {
        maker >= self.dominators_from || maker == self.checker.func.entry()
    }

    /// Records an error of your own, which is reported with the builder's when the module is
    /// compiled.
    #[cold]
    #[track_caller]
    pub fn refuse(&mut self, message: impl Into<String>) {
        self.sites.add();
        self.checker
            .fault(Fault::Other(self.sites.here(), message.into()));
    }

    /// Records a fault at the current site, with `rule` as its message.
    #[cold]
    fn break_rule(&mut self, rule: &'static str) {
        self.checker.fault(Fault::Rule(self.sites.here(), rule));
    }

    /// Returns the span of a use of something that was made at `origin`. If another function made
    /// it, this records `rule` as a fault and returns `None`.
    #[inline(always)]
    fn own(&mut self, origin: Origin, rule: &'static str) -> Option<Span> {
        if !self.sites.owns(origin) {
            self.break_rule(rule);
            return None;
        }
        Some(self.sites.about(origin))
    }

    /// Returns how a parameter or an argument is passed, and notes the use of an aggregate type.
    fn passed(&mut self, ty: Type) -> AbiType {
        let Type::Aggregate(it) = ty else {
            return ty.passed();
        };
        self.aggregates.push((it, self.sites.here()));
        AbiType::Aggregate(self.own_type(OwnType::Defined(it.id)))
    }

    /// Returns this function's id for a type, and adds the type if it is new.
    fn own_type(&mut self, ty: OwnType) -> AggregateId {
        let next = AggregateId::new(self.types.len());
        *self.types.entry(ty).or_insert(next)
    }

    /// Works as [`Self::passed`] does, for the type of a result.
    fn returned(&mut self, ty: Type) -> AbiType {
        if ty == Type::Environment {
            self.break_rule("an environment cannot be a result");
            return Type::Long.passed();
        }
        self.passed(ty)
    }

    /// Wraps an IR value that the current block computes.
    #[inline]
    fn value(&self, id: ir::Value, ty: Type) -> Value {
        self.value_in(self.checker.block(), id, ty)
    }

    /// Works as [`Self::value`] does, for an IR value whose type is known to be `held`, which holds
    /// a `ty`.
    #[inline(always)]
    fn value_as(&self, id: ir::Value, ty: Type, held: Ty) -> Value {
        Value::held_as(self.result(self.checker.block(), id, held), ty, held)
    }

    /// Wraps an IR value that `block` computes.
    #[inline]
    fn value_in(&self, block: ir::Block, id: ir::Value, ty: Type) -> Value {
        Value::new(self.result(block, id, self.checker.func.ty(id)), ty)
    }

    /// Describes a result of the current site, which `block` computes with the IR type `made_as`.
    #[inline(always)]
    fn result(&self, block: ir::Block, id: ir::Value, made_as: Ty) -> Kind {
        let constants = self.checker.func.constant_count();
        let number = id.index().saturating_sub(constants);
        Kind::Result {
            id,
            number: number as u32,
            block,
            origin: self.sites.origin(),
            made_as,
        }
    }

    /// Gives up the function's buffers. It must not be used afterwards.
    pub(super) fn take_buffers(&mut self) -> Buffers {
        Buffers {
            checker: std::mem::replace(&mut self.checker, Checker::new()),
            sites: self.sites.take_list(),
            globals: std::mem::take(&mut self.globals),
            symbols: std::mem::take(&mut self.symbols),
            deferred: std::mem::take(&mut self.deferred),
            call_types: std::mem::take(&mut self.call_types),
            call_operands: std::mem::take(&mut self.call_operands),
        }
    }

    /// Returns an undefined value, to stand for the result of a faulty call.
    fn nothing(&mut self, ty: Type) -> Value {
        let id = self.checker.undefined(ty.held());
        self.value(id, ty)
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        // A function that has no sites has given up its buffers already.
        if self.sites.len() > 0 && self.checker.func.values.len() <= MOST_KEPT {
            let buffers = self.take_buffers();
            // `try_with` fails only if the thread is ending, and then there is no next function.
            _ = SPARE.try_with(|spare| spare.set(Some(buffers)));
        }
    }
}

impl Display for Function {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(self.finish().print().trim_end())
    }
}

impl Debug for Function {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("Function")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
