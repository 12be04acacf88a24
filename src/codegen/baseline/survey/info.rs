//! What the survey learns about each value and each variable. The parent module defines epochs,
//! chunks and variables.
//!
//! A variable's *home* is the one register or spill slot that it has for its whole life.

use crate::codegen::regalloc::Location;
use crate::ir::{Ty, Value, Var, Width};
use crate::machine::PReg;

/// When an instruction is computed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::codegen) enum Schedule {
    /// It needs no code.
    Never,
    /// It is computed when its user asks for it, if it has exactly one use. Otherwise it is treated
    /// as `InPlace`.
    AtUse,
    /// It is computed where it stands, if it has a use.
    InPlace,
    /// It is computed where it stands even if it has no use, since it has a side effect.
    Always,
}

/// Where a value is during the walk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::codegen) enum State {
    /// It is a constant, which each use rematerialises.
    Constant,
    /// It has yet to be computed.
    Pending,
    /// It keeps its `location` until its last use, unless it is moved to make room.
    Temporary,
    /// Its `location` is the home of a variable.
    Homed,
}

#[derive(Clone, Copy)]
pub(in crate::codegen) struct ValueInfo {
    /// The epoch of its definition, or zero for a constant or a parameter of any block but the
    /// entry.
    pub(super) epoch: u32,
    /// The number of its uses. During the walk, a temporary counts only those still to come.
    pub uses: u32,
    /// The variable that holds it, if it is a far value or a block's parameter.
    pub(super) variable: Option<Var>,
    pub location: Location,
    pub schedule: Schedule,
    pub state: State,
    /// Its type. That of an IR constant is only in the function.
    pub ty: Ty,
    /// Whether it reads a variable that may change before the value's last use. It then needs a
    /// copy, and cannot just stand for the variable's home.
    pub(super) is_snapshot: bool,
}

impl ValueInfo {
    /// The entry of a constant, and of any value that the survey has not defined.
    pub const CONSTANT: ValueInfo = ValueInfo {
        epoch: 0,
        uses: 0,
        variable: None,
        location: Location::Reg(PReg::int(0)),
        schedule: Schedule::Never,
        state: State::Constant,
        ty: Ty::Long,
        is_snapshot: false,
    };
}

/// The values that a variable is given, as far as they matter for folding constants.
#[derive(Clone, Copy)]
pub(super) enum Assigned {
    Nothing,
    /// It is assigned one value once, or the same constant any number of times.
    Only(Value),
    /// It is assigned one constant, before any read. Each read becomes that constant, and the
    /// variable is dropped.
    Constant(Value),
    Several,
}

#[derive(Clone, Copy)]
pub(in crate::codegen::baseline) struct Variable {
    /// The type that it holds, or `Void` until it is accessed.
    pub ty: Ty,
    /// For a slot, the width of its accesses.
    pub(super) width: Width,
    pub is_read: bool,
    /// Whether it is a slot that escapes or is accessed in different ways, and so stays in memory.
    pub is_in_memory: bool,
    /// The number of its accesses, each weighted by the loops around it.
    pub weight: u32,
    /// A mask of the chunks that access it.
    pub chunks: u64,
    /// Whether it holds a single far value, and so is not live before its first chunk.
    pub is_value: bool,
    /// Its register or spill slot, once homes are assigned, unless it needs none.
    pub home: Option<Location>,
    pub(super) assigned: Assigned,
    /// The epoch of its latest write.
    pub(super) last_set: u32,
    /// For a slot, the offset at which its furthest store ends.
    pub(super) end: u32,
}

pub(super) const UNUSED: Variable = Variable {
    ty: Ty::Void,
    width: Width::Word,
    is_read: false,
    is_in_memory: false,
    weight: 0,
    chunks: 0,
    is_value: false,
    home: None,
    assigned: Assigned::Nothing,
    last_set: 0,
    end: 0,
};
