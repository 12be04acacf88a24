//! Builds one function. Each call goes to the checker at once.

mod arithmetic;
mod control;
mod finish;
mod memory;

pub(super) use finish::Finished;

use std::fmt::{self, Debug, Display, Formatter};

use super::sites::{Origin, Sites};
use super::value::{Kind, fit};
use super::{Aggregate, Type, Value};
use crate::base::{HashMap, Id, IdVec};
use crate::front::check::function::{Checker, Fault, Label, Operand, OperandKind, Temp};
use crate::front::syntax::{Builds, Span};
use crate::front::text::keyword::operation_named;
use crate::ir::{self, AbiType, BinaryOp, Inst, Loc, Mode, SigId, Signature, Symbol, Ty};

/// Room for a small function, so that its tables seldom grow.
const USUAL_SIZE: usize = 48;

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
    /// Without passing this block, which makes a value that it uses.
    Made(ir::Block),
    /// Without assigning this variable, which it reads.
    Assigned(Temp),
    NoResult,
    NoJump,
}

impl Function {
    /// A function with no parameters yet.
    #[track_caller]
    pub fn new(name: impl Into<String>, result: Option<Type>) -> Function {
        let (mut checker, mut func) = (
            Checker::new(),
            ir::Function::new(Symbol::new(0), SigId::new(0)),
        );
        func.reserve(USUAL_SIZE, USUAL_SIZE / 6);
        checker.begin(func);
        checker.result = result.map(Type::held);
        let (globals, symbols, signatures, lines, aggregates, doubts) = Default::default();
        let mut function = Function {
            name: name.into(),
            result,
            signature: Signature::default(),
            checker,
            sites: Sites::new(USUAL_SIZE),
            globals,
            symbols,
            signatures,
            lines,
            aggregates,
            labels: 0,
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
        let temp = self.checker.declare(value.ty().held(), self.sites.here());
        let variable = Variable {
            temp,
            ty: value.ty(),
            origin: self.sites.origin(),
        };
        self.assign(variable, value);
        variable
    }

    /// A [`variable`](Self::variable) that errors call by this name.
    #[track_caller]
    pub fn named_variable(&mut self, name: &str, value: impl Into<Value>) -> Variable {
        let variable = self.variable(value);
        self.sites.set_name(name);
        variable
    }

    /// What a variable holds now.
    #[track_caller]
    pub fn get(&mut self, variable: Variable) -> Value {
        self.start();
        let (Variable { temp, ty, origin }, block) = (variable, self.checker.block());
        let Some(span) = self.own(origin, "this variable belongs to another function") else {
            return self.nothing(ty);
        };
        self.sites.copy_name(origin);
        if !self.checker.is_at_hand(temp) {
            self.doubts.push((block, Doubt::Assigned(temp), span));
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
    pub fn set(&mut self, variable: Variable, value: impl Into<Value>) {
        self.start();
        if self
            .own(variable.origin, "this variable belongs to another function")
            .is_some()
        {
            self.assign(variable, value.into());
        }
    }

    fn assign(&mut self, Variable { temp, ty, origin }: Variable, value: Value) {
        let span = self.sites.about(origin);
        let is_alike =
            value.ty().held() == ty.held() && (ty.extension().is_none() || value.ty() == ty);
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
        let id = self
            .checker
            .func
            .constant(Inst::Global(symbol, 0), Ty::Long);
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
    #[inline]
    fn start(&mut self) {
        self.sites.add();
        if !self.checker.is_in_block() {
            self.checker.open_block(self.sites.here());
        }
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
    #[inline]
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
        let number = id
            .index()
            .saturating_sub(self.checker.func.constant_count()) as u32;
        Value::new(
            Kind::Result {
                id,
                number,
                block,
                origin: self.sites.origin(),
            },
            ty,
        )
    }

    /// What a faulty call gives.
    fn nothing(&mut self, ty: Type) -> Value {
        let id = self.checker.undefined(ty.held());
        self.value(id, ty)
    }

    /// A value where a `wanted` is needed. A constant has to fit as a signed number if `is_signed`.
    #[inline]
    fn operand(&mut self, value: Value, wanted: Type, is_signed: bool) -> Operand {
        let (held, mut span) = (value.ty().held(), self.sites.here());
        let kind = match value.kind {
            Kind::Result {
                mut id,
                block,
                origin,
                ..
            } if let Some(own) = self.own(origin, "this value belongs to another function") => {
                span = own;
                if block != self.checker.block() && block != self.checker.func.entry() {
                    self.doubts
                        .push((self.checker.block(), Doubt::Made(block), span));
                }
                if self.checker.func.ty(id) != held {
                    id = self.checker.operand(
                        Operand {
                            kind: OperandKind::Value(id, true),
                            span,
                        },
                        held,
                    );
                }
                match self.checker.func.as_bits(id) {
                    Some(bits) if held == wanted.held() => OperandKind::Bits(bits),
                    _ => OperandKind::Value(id, false),
                }
            }
            Kind::Result { .. } => OperandKind::Faulty,
            Kind::Bits(bits) if value.ty() == wanted => OperandKind::Bits(bits as u64),
            Kind::Bits(bits) => fit(bits, held, wanted, is_signed)
                .map_or_else(|| self.misfit(value, wanted), OperandKind::Bits),
            Kind::Ellipsis => {
                self.break_rule("`ELLIPSIS` can only stand among the arguments of a call");
                OperandKind::Faulty
            }
        };
        Operand { kind, span }
    }

    #[cold]
    fn misfit(&mut self, value: Value, wanted: Type) -> OperandKind {
        let message = format!("the constant {value} does not fit in `{wanted}`");
        self.checker.fault(Fault::Other(self.sites.here(), message));
        OperandKind::Faulty
    }

    /// The instruction whose name is these parts. `about` is the type that chose it.
    #[inline]
    fn operate(
        &mut self,
        name: &[&str],
        mode: Mode,
        values: &[Value],
        result: Option<Type>,
        about: Type,
    ) -> Value {
        let (ty, span) = (result.map_or(Ty::Void, Type::held), self.sites.here());
        let Some(operation) =
            operation_named(name).filter(|it| result.is_none() || it.results.contains(&ty))
        else {
            self.checker.fault(Fault::Other(
                span,
                format!("this operation does not apply to `{about}`"),
            ));
            return self.nothing(result.unwrap_or(Type::Word));
        };
        let is_signed = match operation.builds {
            Builds::Binary(op) => matches!(
                op,
                BinaryOp::Div | BinaryOp::Rem | BinaryOp::Min | BinaryOp::Max | BinaryOp::MulHigh
            ),
            Builds::Compare(cond) => cond.is_signed(),
            Builds::Overflows(it) => it.is_signed,
            _ => false,
        };
        let mut operands = [Operand {
            kind: OperandKind::Faulty,
            span,
        }; 3];
        for ((operand, &value), expects) in operands.iter_mut().zip(values).zip(operation.operands)
        {
            let wanted = Some(expects.ty(ty))
                .filter(|&it| it != Ty::Void)
                .unwrap_or(Ty::Long);
            *operand = self.operand(value, Type::of(wanted), is_signed);
        }
        let id = self
            .checker
            .operate(operation, mode, &operands[..values.len()], ty, span);
        self.value(id, result.unwrap_or(Type::Word))
    }

    #[inline]
    fn compute(&mut self, name: &[&str], values: &[Value], result: Type) -> Value {
        self.operate(
            name,
            Mode::Plain,
            values,
            Some(result),
            values.first().map_or(result, |it| it.ty()),
        )
    }

    /// A sub-word with the rest of its word filled, or any other value as it is.
    fn filled(&mut self, value: Value) -> Value {
        match value.ty() {
            ty if ty.extension().is_some() => {
                self.compute(&["ext", ty.suffixes()[0]], &[value], ty)
            }
            _ => value,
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
