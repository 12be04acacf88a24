//! A function's debug information: where its instructions come from, and what the variables of the
//! source program hold there.
//!
//! None of it is an instruction or an operand, so it cannot change the code. Each instruction has a
//! [`Loc`], which says what every variable holds just before it. That stays true wherever the
//! instruction's operands go, and however other instructions are removed. Only a pass that moves an
//! instruction to where the source program would not run it must [displace](Function::displace) it.

use super::{Block, Function, Inst, Loc, Slot, Temp, Ty, UnaryOp, Value, Var, Variable};
use crate::base::{IdVec, List, Pool};
use crate::image::{Description, Row, Scope, ScopeInfo, SourcePosition};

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

impl Function {
    /// Returns the debug information, and starts it if there is none.
    pub fn debug_mut(&mut self) -> &mut Debug {
        self.debug.get_or_insert_default()
    }

    #[inline]
    pub fn has_variables(&self) -> bool {
        self.debug
            .as_ref()
            .is_some_and(|it| !it.variables.is_empty())
    }

    #[inline]
    pub fn place(&self, loc: Option<Loc>) -> Option<Place> {
        let loc = loc?;
        Some(self.debug.as_ref()?.places[loc])
    }

    #[inline]
    pub fn position(&self, loc: Option<Loc>) -> Option<SourcePosition> {
        Some(self.place(loc)?.row.position)
    }

    /// Gives this row to the instructions that are added next.
    pub fn move_to(&mut self, row: Row) {
        if self.place(self.loc).is_none_or(|it| it.row != row) {
            let bindings = List::EMPTY;
            self.loc = Some(self.debug_mut().places.push(Place { row, bindings }));
            self.first_loc = self.first_loc.or(self.loc);
        }
    }

    /// Returns a place that has the position of `loc`, but says nothing of any variable.
    #[inline]
    pub fn displaced(&mut self, loc: Option<Loc>) -> Option<Loc> {
        match self.place(loc) {
            Some(Place { row, bindings }) if !bindings.is_empty() => {
                let bindings = List::EMPTY;
                Some(self.debug_mut().places.push(Place { row, bindings }))
            }
            _ => loc,
        }
    }

    /// Notes that an instruction runs when the source program would not, or while memory differs
    /// from what that program would have there.
    #[inline]
    pub fn displace(&mut self, value: Value) {
        self.values[value].loc = self.displaced(self.values[value].loc);
    }

    /// Returns the simplest form of what a variable holds. It looks through the instructions that
    /// keep the low bits, since those may be dead while their operands are not.
    pub fn simplest(&self, held: Held) -> Held {
        let Held::Value(mut value) = held else {
            return held;
        };
        while let Inst::Copy(inner) | Inst::Unary(UnaryOp::Truncate, inner) = self[value] {
            value = inner;
        }
        match self[value] {
            Inst::Bits(bits) => Held::Bits(bits),
            Inst::Slot(slot, offset) => Held::Slot(slot, offset),
            _ => Held::Value(value),
        }
    }

    /// Replaces what each binding holds, which `map` is given in its simplest form.
    pub fn map_bindings(&mut self, mut map: impl FnMut(Held) -> Held) {
        if let Some(mut debug) = self.debug.take() {
            let all = List::spanning(0..debug.bindings.len());
            for binding in &mut debug.bindings[all] {
                binding.held = map(self.simplest(binding.held));
            }
            self.debug = Some(debug);
        }
    }

    /// Removes all the slots, which the code must no longer use.
    pub fn clear_slots(&mut self) {
        self.slots.clear();
        self.map_bindings(|held| match held {
            Held::Slot(..) => Held::Unknown(0),
            _ => held,
        });
    }
}
