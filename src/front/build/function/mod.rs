//! Builds one function. Each call goes to the checker at once.

mod arithmetic;
mod control;
mod finish;
mod memory;
mod operate;

pub(super) use finish::Finished;

use std::cell::Cell;
use std::fmt::{self, Debug, Display, Formatter};

use super::sites::{NameId, Origin, Sites};
use super::value::Kind;
use super::{Aggregate, Type, Value};
use crate::base::{HashMap, Id, IdVec};
use crate::front::check::function::{Checker, Fault, Label, Operand, OperandKind, Temp};
use crate::front::syntax::Span;
use crate::ir::{self, AbiType, Inst, Loc, SigId, Signature, Symbol, Ty};

/// Room for a small function, so that its tables seldom grow.
const USUAL_SIZE: usize = 48;
/// An instruction takes about three calls.
const USUAL_SITES: usize = 120;

/// In IR values. The buffers of a larger function are not kept for the next.
const MOST_KEPT: usize = 3000;

thread_local! {
    /// The checker of the last function that this thread dropped. Its buffers serve the next.
    static SPARE: Cell<Option<Checker>> = const { Cell::new(None) };
}

/// A place to jump to, within the [`Function`] that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    label: Label,
    origin: Origin,
}

/// A value that can be assigned again, within the [`Function`] that made it. The compiler finds
/// the phis that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    temp: Temp,
    ty: Type,
    origin: Origin,
    held: Ty,
    /// The block that first assigns it.
    block: ir::Block,
    name: Option<NameId>,
}

/// A function whose instructions are appended in order. It displays as IL.
///
/// It begins in its first block. Instructions that follow a jump before another block is
/// [entered](Self::enter) are unreachable, which is allowed. It needs no module until it is added
/// to one, so each thread can build its own.
#[derive(Clone)]
pub struct Function {
    name: String,
    result: Option<Type>,
    signature: Signature,
    checker: Checker,
    sites: Sites,
    /// Its own tables, whose ids become the module's when it is compiled.
    globals: IdVec<Symbol, Global>,
    symbols: HashMap<Box<str>, Symbol>,
    signatures: HashMap<Signature, SigId>,
    lines: IdVec<Loc, (u32, u32, Span)>,
    aggregates: Vec<(Aggregate, Span)>,
    labels: usize,
    /// Every value that has been made since this block began is sure to reach the current block.
    straight_since: ir::Block,
    /// What only the finished graph can judge.
    doubts: Vec<(ir::Block, Doubt, Span)>,
}

#[derive(Clone)]
struct Global {
    name: Box<str>,
    is_extern: bool,
    span: Span,
}

/// A mistake, if its block can be reached in a certain way.
#[derive(Clone, Copy)]
enum Doubt {
    /// The use is valid only if this block, which defines the value, dominates it.
    Made(ir::Block),
    /// The use is valid only if every path to it assigns this variable, as this block first does.
    Assigned(Temp, ir::Block),
    NoResult,
    NoJump,
}

impl Function {
    /// A function with no parameters yet.
    #[track_caller]
    pub fn new(name: impl Into<String>, result: Option<Type>) -> Function {
        let spare = SPARE.try_with(Cell::take).ok().flatten();
        let mut checker = spare.unwrap_or_else(Checker::new);
        checker.begin(Symbol::new(0), SigId::new(0), USUAL_SIZE);
        checker.result = result.map(Type::held);
        let (globals, symbols, signatures, lines, aggregates, doubts) = Default::default();
        let mut function = Function {
            name: name.into(),
            result,
            signature: Signature::default(),
            checker,
            sites: Sites::new(USUAL_SITES),
            globals,
            symbols,
            signatures,
            lines,
            aggregates,
            labels: 0,
            straight_since: ir::Block::new(0),
            doubts,
        };
        function.signature.result = result.map(|ty| function.returned(ty));
        function
    }

    /// Has mistakes in the calls that follow reported at this place in the author's own input, and
    /// not at the Rust line.
    pub fn position(&mut self, file: &str, line: u32, column: u32) {
        self.sites.move_to(file, line, column);
    }

    /// Gives the instructions that follow a position in the
    /// [`debug_file`](super::Module::debug_file). Column zero is none.
    #[track_caller]
    pub fn debug_location(&mut self, line: u32, column: u32) {
        self.sites.add();
        if line.max(column) > i32::MAX as u32 {
            self.checker
                .fault(Fault::LargeCoordinate(self.sites.here()));
        }
        let func = &mut self.checker.func;
        if func
            .loc
            .is_none_or(|it| (self.lines[it].0, self.lines[it].1) != (line, column))
        {
            func.loc = Some(self.lines.push((line, column, self.sites.here())));
            func.first_loc = func.first_loc.or(func.loc);
        }
    }

    /// Adds a parameter.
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
            id = self
                .checker
                .emit_on_entry(Inst::Unary(extension, id), Ty::Word);
        }
        self.value_in(self.checker.func.entry(), id, ty)
    }

    /// Lets callers pass further arguments after the parameters.
    pub fn variadic(&mut self) {
        self.checker.is_variadic = true;
    }

    /// A new variable, of its first value's type.
    #[track_caller]
    pub fn variable(&mut self, value: impl Into<Value>) -> Variable {
        self.start();
        let value = value.into();
        let temp = self.checker.declare(value.held(), self.sites.here());
        let variable = Variable {
            temp,
            ty: value.ty(),
            held: value.held(),
            origin: self.sites.origin(),
            block: self.checker.block(),
            name: None,
        };
        self.assign(&variable, &value);
        variable
    }

    /// A [`variable`](Self::variable) that errors call by this name.
    #[track_caller]
    pub fn named_variable(&mut self, name: &str, value: impl Into<Value>) -> Variable {
        let variable = self.variable(value);
        Variable {
            name: Some(self.sites.set_name(name)),
            ..variable
        }
    }

    /// What a variable holds now.
    #[track_caller]
    pub fn get(&mut self, variable: Variable) -> Value {
        self.start();
        if self.sites.is_own(variable.origin)
            && variable.name.is_none()
            && !variable.held.is_float()
            && let Some(id) = self.checker.use_at_hand(variable.temp, variable.held)
        {
            let kind = self.result(self.checker.block(), id, variable.held);
            return Value::new(kind, variable.ty);
        }
        self.get_in_full(&variable)
    }

    #[inline(never)]
    fn get_in_full(&mut self, &variable: &Variable) -> Value {
        let Variable {
            temp, ty, origin, ..
        } = variable;
        let Some(span) = self.own(origin, "this variable belongs to another function") else {
            return self.nothing(ty);
        };
        if let Some(name) = variable.name {
            self.sites.repeat_name(name);
        }
        if variable.block != self.checker.func.entry() && !self.checker.is_at_hand(temp) {
            let doubt = Doubt::Assigned(temp, variable.block);
            self.doubts.push((self.checker.block(), doubt, span));
        }
        let mut id = (self.checker).operand(
            Operand {
                kind: OperandKind::Temp(temp),
                span,
            },
            ty.held(),
        );
        // Printed in its place, it would read back as a literal, which may be rounded early.
        if ty.held().is_float() && self.checker.func.as_bits(id).is_some() {
            id = self.checker.emit(Inst::Copy(id), ty.held());
        }
        self.value(id, ty)
    }

    /// Assigns a variable a value of its type.
    #[track_caller]
    #[inline]
    pub fn set(&mut self, variable: Variable, value: impl Into<Value>) {
        self.reassign(&variable, &value.into());
    }

    #[track_caller]
    fn reassign(&mut self, variable: &Variable, value: &Value) {
        self.start();
        if self.sites.is_own(variable.origin)
            && variable.ty.extension().is_none()
            && let Some(id) = self.usual_value(value, variable.held)
        {
            let span = self.sites.about(variable.origin);
            return self.checker.assign(variable.temp, span, id, variable.held);
        }
        let rule = "this variable belongs to another function";
        if self.own(variable.origin, rule).is_some() {
            self.assign(variable, value);
        }
    }

    #[inline(never)]
    fn assign(&mut self, variable: &Variable, &value: &Value) {
        let (Variable { temp, ty, .. }, span) = (*variable, self.sites.about(variable.origin));
        let is_alike = value.ty() == ty || value.held() == ty.held() && ty.extension().is_none();
        if !is_alike && value.bits().is_none() {
            let message = format!("is assigned as `{}`, but its type is `{ty}`", value.ty());
            return self.checker.fault(Fault::About(span, message));
        }
        let operand = self.operand(value, ty, false);
        let id = self.checker.operand(operand, ty.held());
        self.checker.assign(temp, span, id, ty.held());
    }

    /// The address of a function or of data, in this module or outside it.
    #[track_caller]
    pub fn global(&mut self, name: &str) -> Value {
        self.sites.add();
        let symbol = self.symbol(name);
        let id = self.checker.global(symbol);
        self.value_in(self.checker.func.entry(), id, Type::Long)
    }

    /// The address of this thread's copy of thread-local data.
    #[track_caller]
    pub fn thread_local(&mut self, name: &str) -> Value {
        self.start();
        let symbol = self.symbol(name);
        let id = self.checker.emit(Inst::ThreadLocal(symbol), Ty::Long);
        self.value(id, Type::Long)
    }

    /// Says that a name may be defined in a shared library, as the IL's `extern` does.
    #[track_caller]
    pub fn mark_extern(&mut self, name: &str) {
        self.sites.add();
        let symbol = self.symbol(name);
        self.globals[symbol].is_extern = true;
    }

    fn symbol(&mut self, name: &str) -> Symbol {
        self.symbols.get(name).copied().unwrap_or_else(|| {
            let symbol = self.globals.push(Global {
                name: name.into(),
                is_extern: false,
                span: self.sites.here(),
            });
            *self.symbols.entry(name.into()).or_insert(symbol)
        })
    }

    /// Begins an instruction.
    #[track_caller]
    #[inline(always)]
    fn start(&mut self) {
        self.sites.add();
        if !self.checker.is_in_block() {
            self.open_unreachable_block();
        }
    }

    #[cold]
    fn open_unreachable_block(&mut self) {
        self.checker.open_block(self.sites.here());
        self.straight_since = self.checker.block();
    }

    /// Whether it is plain that what this block makes is made on every path to the current one.
    #[inline(always)]
    fn plainly_dominates(&self, maker: ir::Block) -> bool {
        maker >= self.straight_since || maker == self.checker.func.entry()
    }

    /// Reports a mistake that the author has found, along with the builder's own.
    #[cold]
    #[track_caller]
    pub fn refuse(&mut self, message: impl Into<String>) {
        self.sites.add();
        self.checker
            .fault(Fault::Other(self.sites.here(), message.into()));
    }

    #[cold]
    fn break_rule(&mut self, rule: &'static str) {
        self.checker.fault(Fault::Rule(self.sites.here(), rule));
    }

    /// The span of a use, unless what it uses is foreign.
    #[inline(always)]
    fn own(&mut self, origin: Origin, rule: &'static str) -> Option<Span> {
        if !self.sites.owns(origin) {
            self.break_rule(rule);
            return None;
        }
        Some(self.sites.about(origin))
    }

    fn passed(&mut self, ty: Type) -> AbiType {
        if let Type::Aggregate(it) = ty {
            self.aggregates.push((it, self.sites.here()));
        }
        ty.passed()
    }

    fn returned(&mut self, ty: Type) -> AbiType {
        if ty == Type::Environment {
            self.break_rule("an environment cannot be a result");
            return Type::Long.passed();
        }
        self.passed(ty)
    }

    #[inline]
    fn value(&self, id: ir::Value, ty: Type) -> Value {
        self.value_in(self.checker.block(), id, ty)
    }

    #[inline]
    fn value_in(&self, block: ir::Block, id: ir::Value, ty: Type) -> Value {
        Value::new(self.result(block, id, self.checker.func.ty(id)), ty)
    }

    #[inline(always)]
    fn result(&self, block: ir::Block, id: ir::Value, made_as: Ty) -> Kind {
        let number = id
            .index()
            .saturating_sub(self.checker.func.constant_count());
        Kind::Result {
            id,
            number: number as u32,
            block,
            origin: self.sites.origin(),
            made_as,
        }
    }

    /// What a faulty call gives.
    fn nothing(&mut self, ty: Type) -> Value {
        let id = self.checker.undefined(ty.held());
        self.value(id, ty)
    }
}

impl Drop for Function {
    fn drop(&mut self) {
        if self.checker.func.values.len() <= MOST_KEPT {
            let mut checker = std::mem::replace(&mut self.checker, Checker::new());
            checker.abandon();
            // A thread that is ending has no spare left.
            _ = SPARE.try_with(|spare| spare.set(Some(checker)));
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
