//! Which object an address points into.
//!
//! An address is a sum, and may lead from one object to another. It is known not to if it is a
//! constant within bounds, or if the program has no way to know the distance.

use super::Context;
use crate::base::IdVec;
use crate::ir::analysis::{Exposure, contained_slots};
use crate::ir::{BinaryOp, Function, Inst, Mode, Slot, Symbol, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    Slot(Slot),
    Symbol(Symbol),
    /// Data that nothing ever writes.
    Constant(Symbol),
    Unknown,
}

impl Object {
    #[inline]
    pub fn may_be(self, other: Object) -> bool {
        match (self, other) {
            (Object::Constant(_), _) | (_, Object::Constant(_)) => false,
            (Object::Unknown, _) | (_, Object::Unknown) => true,
            _ => self == other,
        }
    }
}

pub(super) struct Objects {
    is_contained: IdVec<Slot, bool>,
}

impl Objects {
    pub fn new(func: &Function) -> Objects {
        Objects {
            is_contained: contained_slots(func, &func.cfg()),
        }
    }

    /// Whether no call and no other thread can reach it.
    pub fn is_private(&self, object: Object) -> bool {
        matches!(object, Object::Slot(slot) if self.is_contained[slot])
    }

    /// Whether a signal handler, another thread or a device may use the memory of this load or
    /// store while the function runs, although the access is not marked.
    pub fn may_race(&self, func: &Function, context: &Context, by: Value) -> bool {
        if context.facts.is_strict
            || matches!(func[by], Inst::Load { access, .. } if access.mode == Mode::Invariant)
        {
            return false;
        }
        let object = self.accessed_by(func, context, by);
        !self.is_private(object) && !matches!(object, Object::Constant(_))
    }

    /// The object that a load reads or a store writes.
    pub fn accessed_by(&self, func: &Function, context: &Context, by: Value) -> Object {
        match func[by].as_access() {
            Some((access, address, offset)) => {
                self.at(func, context, (address, offset), access.width.bytes())
            }
            None => Object::Unknown,
        }
    }

    /// Of the `size` bytes at `address + offset`.
    pub fn at(
        &self,
        func: &Function,
        context: &Context,
        (mut address, offset): (Value, i32),
        size: u32,
    ) -> Object {
        let is_within = |start: i32, length: u64| {
            u64::try_from(i64::from(start) + i64::from(offset))
                .is_ok_and(|start| start + u64::from(size) <= length)
        };
        let data = |symbol| match context.exposure(symbol) {
            Exposure::Read => Object::Constant(symbol),
            _ => Object::Symbol(symbol),
        };
        match func[address] {
            Inst::Global(symbol, start) if is_within(start, context.size(symbol)) => {
                return data(symbol);
            }
            Inst::Slot(slot, start) if is_within(start, func.slots[slot].size.into()) => {
                return Object::Slot(slot);
            }
            _ => {}
        }
        let is_index = |value| {
            !matches!(
                func[value],
                Inst::Slot(..) | Inst::Global(..) | Inst::Binary(BinaryOp::Add, ..)
            )
        };
        for _ in 0..4 {
            address = match func[address] {
                Inst::Slot(slot, _) if self.is_contained[slot] => return Object::Slot(slot),
                Inst::Global(symbol, _) if context.is_contained(symbol) => {
                    return data(symbol);
                }
                Inst::Binary(BinaryOp::Add, a, b) if is_index(b) => a,
                Inst::Binary(BinaryOp::Add, a, b) if is_index(a) => b,
                _ => break,
            };
        }
        Object::Unknown
    }
}
