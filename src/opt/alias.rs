//! Alias analysis: tells whether two memory accesses may overlap. Every pass asks here.
//!
//! An access covers an [`Extent`]: some bytes at a constant offset from a base value. Two extents
//! with one base are compared by their offsets. Otherwise they are compared by the [`Object`] that
//! each lies in.
//!
//! Memory has no types, and an address is just a sum, which may lead from one object to another. So
//! an access is known to lie in an object in only two cases: it is at a constant offset within the
//! object's bounds, or the object is [contained](crate::ir::analysis::contained_slots), so that the
//! program cannot know its distance from any other.

use super::Context;
use crate::base::{IdVec, Reused};
use crate::ir::analysis::{Exposure, contained_slots, follow_addresses};
use crate::ir::{BinaryOp, Block, Function, Inst, Mode, Slot, Symbol, Value};
use crate::machine::abi::Content;

/// A region of memory that is distinct from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Object {
    Slot(Slot),
    /// An aggregate that was passed on the stack, named by the parameter that points to it.
    Argument(Value),
    Symbol(Symbol),
    /// Data that nothing ever writes.
    Constant(Symbol),
    /// Any memory at all.
    Unknown,
}

impl Object {
    /// Whether a store to one of the two may change what an access to the other sees.
    #[inline]
    pub fn may_alias(self, other: Object) -> bool {
        match (self, other) {
            (Object::Constant(_), _) | (_, Object::Constant(_)) => false,
            (Object::Unknown, _) | (_, Object::Unknown) => true,
            _ => self == other,
        }
    }
}

/// The `size` bytes at `base + offset`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Extent {
    pub base: Value,
    pub offset: i32,
    pub size: u32,
    pub object: Object,
}

impl Extent {
    /// Whether every byte of `other` is sure to be one of these.
    #[inline]
    pub fn covers(&self, other: &Extent) -> bool {
        let skipped = i64::from(other.offset) - i64::from(self.offset);
        self.base == other.base
            && skipped >= 0
            && skipped + i64::from(other.size) <= self.size.into()
    }

    #[inline]
    pub fn may_overlap(&self, other: &Extent) -> bool {
        if self.base == other.base {
            let distance = i64::from(other.offset) - i64::from(self.offset);
            return overlap_at(distance, self.size, other.size);
        }
        self.object.may_alias(other.object)
    }
}

/// Whether two accesses of these sizes share a byte, if the second starts `distance` bytes after
/// the first.
#[inline]
pub(super) fn overlap_at(distance: i64, first_size: u32, second_size: u32) -> bool {
    distance < first_size.into() && distance > -i64::from(second_size)
}

/// An aggregate that was passed on the stack.
struct Argument {
    param: Value,
    size: u32,
    is_contained: bool,
}

/// The objects in one function's frame.
pub(super) struct Objects<'a> {
    context: &'a Context<'a>,
    is_contained: Reused<IdVec<Slot, bool>>,
    arguments: Vec<Argument>,
}

impl<'a> Objects<'a> {
    pub fn new(func: &Function, context: &'a Context<'a>) -> Self {
        let cfg = &*func.cfg();
        let mut arguments = Vec::new();
        let pieces = &context.plans[func.signature].args;
        for (&param, piece) in func.params(func.entry()).iter().zip(pieces) {
            if let Content::Copy { size, .. } = piece.content {
                arguments.push(Argument {
                    param,
                    size,
                    is_contained: true,
                });
            }
        }
        // Any beyond the first few count as unknown memory, which keeps the searches short.
        arguments.truncate(16);
        let mut objects = Objects {
            context,
            is_contained: contained_slots(func, cfg),
            arguments,
        };
        if !objects.arguments.is_empty() {
            let mut escaped = Vec::new();
            objects.for_each_frame_use(func, |object, exposure, _| {
                if let (Object::Argument(param), Exposure::Escaped) = (object, exposure) {
                    escaped.push(param);
                }
            });
            for argument in &mut objects.arguments {
                argument.is_contained = !escaped.contains(&argument.param);
            }
        }
        objects
    }

    /// Calls `note` for each use of the address of a slot or an argument, with the block of the
    /// use.
    pub fn for_each_frame_use(
        &self,
        func: &Function,
        mut note: impl FnMut(Object, Exposure, Block),
    ) {
        let is_followed = |it| matches!(func[it], Inst::Slot(..)) || self.argument(it).is_some();
        follow_addresses(
            func,
            &func.cfg(),
            is_followed,
            |address, exposure, block| match func[address] {
                Inst::Slot(slot, _) => note(Object::Slot(slot), exposure, block),
                _ => note(Object::Argument(address), exposure, block),
            },
        );
    }

    #[inline]
    fn argument(&self, param: Value) -> Option<&Argument> {
        self.arguments.iter().find(|it| it.param == param)
    }

    /// Whether no call and no other thread can reach the object.
    pub fn is_private(&self, object: Object) -> bool {
        match object {
            Object::Slot(slot) => self.is_contained[slot],
            Object::Argument(param) => self.argument(param).is_some_and(|it| it.is_contained),
            _ => false,
        }
    }

    /// Whether a signal handler, another thread or a device may use the memory of this load or
    /// store while the function runs, although the access is not marked as volatile or atomic.
    pub fn may_race(&self, func: &Function, inst: Value) -> bool {
        if self.context.facts.is_strict
            || matches!(func[inst], Inst::Load { access, .. } if access.mode == Mode::Invariant)
        {
            return false;
        }
        let object = self.accessed_by(func, inst);
        !self.is_private(object) && !matches!(object, Object::Constant(_))
    }

    /// Returns the object that a load reads or a store writes.
    pub fn accessed_by(&self, func: &Function, inst: Value) -> Object {
        match func[inst].as_access() {
            Some(it) => self.extent(func, it.address, it.offset, it.size()).object,
            None => Object::Unknown,
        }
    }

    /// Describes the `size` bytes at `base + offset`.
    #[inline]
    pub fn extent(&self, func: &Function, base: Value, offset: i32, size: u32) -> Extent {
        let object = match self.holding(func, base, offset, size) {
            Some(object) => object,
            None => self.indexed(func, base),
        };
        Extent {
            base,
            offset,
            size,
            object,
        }
    }

    /// Returns the object whose bounds are sure to hold these bytes. An access to them cannot
    /// fault.
    pub fn holding(&self, func: &Function, base: Value, offset: i32, size: u32) -> Option<Object> {
        let (object, start, length) = match func[base] {
            Inst::Global(symbol, start) => (self.data(symbol), start, self.context.size(symbol)),
            Inst::Slot(slot, start) => (Object::Slot(slot), start, func.slots[slot].size.into()),
            _ => (Object::Argument(base), 0, self.argument(base)?.size.into()),
        };
        let start = u64::try_from(i64::from(start) + i64::from(offset)).ok()?;
        (start + u64::from(size) <= length).then_some(object)
    }

    /// Returns the contained object whose address is a summand of `address`, if a short search
    /// finds one.
    fn indexed(&self, func: &Function, mut address: Value) -> Object {
        let is_index = |value| {
            !matches!(
                func[value],
                Inst::Slot(..) | Inst::Global(..) | Inst::Binary(BinaryOp::Add, ..)
            )
        };
        for _ in 0..4 {
            address = match func[address] {
                Inst::Slot(slot, _) if self.is_contained[slot] => return Object::Slot(slot),
                Inst::Global(symbol, _) if self.context.is_contained(symbol) => {
                    return self.data(symbol);
                }
                Inst::Binary(BinaryOp::Add, a, b) if is_index(b) => a,
                Inst::Binary(BinaryOp::Add, a, b) if is_index(a) => b,
                _ => break,
            };
        }
        Object::Unknown
    }

    fn data(&self, symbol: Symbol) -> Object {
        match self.context.exposure(symbol) {
            Exposure::Read => Object::Constant(symbol),
            _ => Object::Symbol(symbol),
        }
    }
}
