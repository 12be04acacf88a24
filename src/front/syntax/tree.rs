//! The syntax of one definition. It is flat, and names its text by spans.

use std::ops::Range;

use super::{Operation, Span};
use crate::base::{IdVec, List, Pool, id};
use crate::ir::{AbiType, Ty, Width};

pub(crate) enum Definition<'t> {
    Function(&'t FunctionDef),
    Data(DataDef),
    Type(TypeDef),
    DebugFile(Span),
}

/// Each flag is the span of its keyword.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Linkage {
    pub export: Option<Span>,
    pub thread: Option<Span>,
    pub common: Option<Span>,
    pub weak: Option<Span>,
    pub hidden: Option<Span>,
    /// The strings of the name and the flags.
    pub section: Option<(Span, Option<Span>)>,
}

/// An integer as written, wrapped to 64 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    pub bits: u64,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) struct DataDef {
    pub linkage: Linkage,
    pub name: Span,
    pub align: Option<Number>,
    pub items: Vec<(Item, Span)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Item {
    Bits(Width, u64),
    Text,
    Zeros(u64),
    /// With an offset.
    Address(Width, i64),
}

#[derive(Debug, Default)]
pub(crate) struct TypeDef {
    pub name: Span,
    pub align: Option<Number>,
    /// The size of an opaque type.
    pub size: Option<Number>,
    pub is_union: bool,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    /// The width and whether it is a float; or `None` for the aggregate that the span names.
    pub scalar: Option<(Width, bool)>,
    pub span: Span,
    pub count: Option<Number>,
    pub starts_variant: bool,
}

id! {
    /// A temporary's name, within one function.
    Temp
}

id! {
    /// A label's name, within one function.
    Label
}

/// One appearance of a name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Named<T> {
    pub id: T,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub kind: OperandKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum OperandKind {
    Temp(Temp),
    Bits(u64),
    Global(Mention),
}

/// How a global name is used.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mention {
    pub is_thread_local: bool,
    pub is_extern: bool,
    pub is_callee: bool,
}

/// The type of a parameter, argument or result.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Passed {
    Scalar(AbiType),
    Aggregate(Span),
}

impl Passed {
    /// The type of the temporary that holds it.
    #[inline]
    pub fn ty(self) -> Ty {
        match self {
            Passed::Scalar(scalar) => scalar.ty(),
            Passed::Aggregate(_) => Ty::Long,
        }
    }
}

/// The types in a function's header or in a call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Prototype {
    /// In [`FunctionDef::passed`].
    pub params: List,
    /// How many stand before the `...`.
    pub named: Option<usize>,
    pub result: Option<Passed>,
}

id! {
    /// A call, within one function.
    CallId
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Statement {
    pub action: Action,
    /// Of the instruction's name.
    pub span: Span,
    pub result: Option<Named<Temp>>,
    pub ty: Ty,
    pub operands: List,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    Operate {
        operation: &'static Operation,
        volatile: bool,
    },
    /// The operands are the callee and the arguments.
    Call(CallId),
    Locate {
        line: u32,
        column: u32,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Phi {
    pub result: Named<Temp>,
    pub ty: Ty,
    pub span: Span,
    /// In [`FunctionDef::arms`].
    pub arms: List,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Jump {
    FallThrough,
    Always(Named<Label>),
    IfNonZero(Operand, [Named<Label>; 2]),
    Return(Option<Operand>),
    Halt,
}

impl Jump {
    pub fn operand(&self) -> Option<&Operand> {
        match self {
            Jump::IfNonZero(operand, _) | Jump::Return(Some(operand)) => Some(operand),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BlockDef {
    pub label: Named<Label>,
    pub phis: Range<usize>,
    pub statements: Range<usize>,
    pub jump: Jump,
    /// Of the jump's name, or empty if it falls through.
    pub jump_span: Span,
}

/// The parser fills one of these over and over, so that its buffers are reused.
#[derive(Debug, Default)]
pub(crate) struct FunctionDef {
    pub linkage: Linkage,
    pub name: Span,
    pub prototype: Prototype,
    pub params: Vec<Named<Temp>>,
    pub blocks: Vec<BlockDef>,
    pub phis: Vec<Phi>,
    pub arms: Pool<(Named<Label>, Operand)>,
    pub statements: Vec<Statement>,
    pub operands: Pool<Operand>,
    pub calls: IdVec<CallId, Prototype>,
    pub passed: Pool<Passed>,
    /// Where each name first appears.
    pub temps: IdVec<Temp, Span>,
    pub labels: IdVec<Label, Span>,
    /// Whether a line was left out for a syntax error, so that the flow of control is unknown.
    pub is_damaged: bool,
    /// The temporaries that such lines assign. Nothing more is said about them.
    pub damaged_temps: Vec<Temp>,
}

impl FunctionDef {
    pub fn clear(&mut self) {
        self.params.clear();
        self.blocks.clear();
        self.phis.clear();
        self.arms.clear();
        self.statements.clear();
        self.operands.clear();
        self.calls.clear();
        self.passed.clear();
        self.temps.clear();
        self.labels.clear();
        self.is_damaged = false;
        self.damaged_temps.clear();
    }
}
