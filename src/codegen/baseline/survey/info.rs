//! What the survey learns of each value and each variable.

use crate::codegen::regalloc::Location;
use crate::ir::{Ty, Value, Var, Width};
use crate::machine::{Class, PReg};

/// When an instruction is computed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::codegen) enum Schedule {
    /// It needs no code.
    Never,
    /// When its user asks for it, if it has just one. Otherwise it is as the next.
    AtUse,
    /// Where it stands, if it has a use.
    InPlace,
    Always,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::codegen) enum State {
    Constant,
    /// It has yet to be computed.
    Pending,
    /// It has its location until its last use.
    Temporary,
    /// Its location is the home of a variable.
    Homed,
}

#[derive(Clone, Copy)]
pub(in crate::codegen) struct ValueInfo {
    /// That of its definition, or zero for a constant or a block's parameter.
    pub(super) epoch: u32,
    /// During the walk, those that are still to come.
    pub uses: u32,
    /// The variable that it is itself.
    pub(super) variable: Option<Var>,
    pub location: Location,
    pub schedule: Schedule,
    pub state: State,
    pub class: Class,
    /// It reads a variable that may change before the value's last use, and so needs a copy.
    pub(super) is_snapshot: bool,
}

impl ValueInfo {
    pub const CONSTANT: ValueInfo = ValueInfo {
        epoch: 0,
        uses: 0,
        variable: None,
        location: Location::Reg(PReg::int(0)),
        schedule: Schedule::Never,
        state: State::Constant,
        class: Class::Int,
        is_snapshot: false,
    };
}

/// What a variable is given.
#[derive(Clone, Copy)]
pub(super) enum Assigned {
    Nothing,
    /// One value, or else one constant however many times.
    Only(Value),
    /// One constant, before any read. The reads become that constant, and the variable goes.
    Constant(Value),
    Several,
}

#[derive(Clone, Copy)]
pub(in crate::codegen::baseline) struct Variable {
    /// `Void` until it is accessed.
    pub ty: Ty,
    /// That of each access to a slot.
    pub(super) width: Width,
    pub is_read: bool,
    /// It is a slot that is accessed in some other way too, and so is no variable after all.
    pub is_in_memory: bool,
    /// Its accesses, each weighted by the loops around it.
    pub weight: u32,
    /// The blocks are cut into 64 *chunks* in their order. These are the chunks that access it.
    pub chunks: u64,
    /// It is a value, so it is not alive before the first of those.
    pub is_value: bool,
    pub home: Option<Location>,
    pub(super) assigned: Assigned,
    /// The epoch of its latest `Set`.
    pub(super) last_set: u32,
    /// How far the stores to a slot reach.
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
