//! A function's debug information: where its instructions come from, and what the variables of the
//! source program hold there.
//!
//! None of it is an instruction or an operand, so it cannot change the code. Each instruction has a
//! [`Loc`], which says what every variable holds just before it. That stays true wherever the
//! instruction's operands go, and however other instructions are removed. Only a pass that moves an
//! instruction to where the source program would not run it must *displace* it.

use super::{Block, Loc, Slot, Temp, Ty, Value, Var, Variable};
use crate::base::{IdVec, List, Pool};
use crate::image::{Description, Row, Scope, ScopeInfo};

/// A place has at most this many bindings, which bounds their cost for each instruction.
pub(crate) const MOST_BINDINGS: usize = 40;

#[derive(Clone, Default)]
pub(crate) struct Debug {
    pub places: IdVec<Loc, Place>,
    pub bindings: Pool<Binding>,
    pub scopes: IdVec<Scope, ScopeInfo>,
    pub variables: IdVec<Variable, (Description, Home)>,
    /// What the input does with its temporaries and scopes. The pass `variables` consumes these.
    pub events: Vec<Event>,
    /// How many of the function's values are only the copies that stand for reads.
    pub read_count: usize,
}

/// A point of the source program.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub row: Row,
    /// The variables whose values are known there, as a list in [`Debug::bindings`].
    pub bindings: List,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Binding {
    pub variable: Variable,
    pub held: Held,
}

/// What a variable holds, in the low bits. A constant need not be one of the function's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Held {
    Value(Value),
    Bits(u64),
    /// The address at an offset in a slot.
    Slot(Slot, i32),
    /// Nothing is known. The number tells such values apart while bindings are being computed.
    Unknown(u32),
}

/// What holds a variable, or its address.
#[derive(Clone, Copy)]
pub(crate) enum Home {
    /// A temporary of the input. The checker fills in its type, and its IR variable if it has one.
    Temp(Temp, Ty, Option<Var>),
    /// At `-O0`, a slot of its own.
    Slot(Slot),
    /// Whatever the bindings of each place say.
    Bound,
}

/// Something that the input does between two instructions.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub block: Block,
    /// How many instructions of the block come before it. More than all means after the terminator.
    pub index: u32,
    pub loc: Option<Loc>,
    pub kind: EventKind,
}

#[derive(Clone, Copy)]
pub(crate) enum EventKind {
    Assign(Temp, Value),
    /// A temporary is read. The value is a copy that is in no block, and that only this use names.
    Read(Temp, Value),
    /// These three serve only to print the function.
    Describe(Variable),
    BeginScope,
    EndScope,
}
