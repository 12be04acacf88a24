//! The intermediate representation: SSA over a control-flow graph with block parameters.
//!
//! It is stricter than the IL. Every operand has exactly the type its instruction asks for, so a
//! long used as a word passes through [`UnaryOp::Truncate`]. Temporaries that are not plainly in
//! SSA form start as [`Var`]iables, which `promote` removes.

pub(crate) mod analysis;
mod cloner;
mod constants;
mod debug;
mod editor;
mod effects;
mod feedback;
pub(crate) mod fold;
mod function;
mod ids;
mod inst;
mod literals;
mod mnemonics;
mod module;
mod op;
mod places;
pub(crate) mod print;
mod sweep;
mod ty;
mod types;
mod vector;
mod writer;

pub(crate) use crate::image::{Symbol, Width};
pub(crate) use cloner::Cloner;
pub(crate) use debug::{Binding, Debug, Event, EventKind, Held, Home, MOST_BINDINGS, Place};
pub(crate) use effects::Effects;
pub(crate) use feedback::{Feedback, Heat, Share, UsualCallee};
use function::BlockData;
pub(crate) use function::{Edge, Exit, Function, Inlining, SlotInfo, Tracing};
pub(crate) use ids::{Block, Loc, Slot, Table, Temp, Value, Var, Variable};
pub(crate) use inst::{Access, Inst, LoadOrStore, Mode, Order, Update, displace};
pub(crate) use module::Module;
pub(crate) use op::{BinaryOp, Cond, Overflow, UnaryOp};
pub(crate) use sweep::sweep;
pub(crate) use ty::Ty;
pub use types::Convention;
pub(crate) use types::{
    AbiType, Aggregate, AggregateId, Aggregates, Member, MemberKind, Prototype, Scalar, SigId,
    Signature, Signatures,
};
pub(crate) use vector::{Lane, Shift, Side, VectorOp};
pub(crate) use writer::Writer;
