//! Finds how each slot is used, and so whether it can be promoted.
//!
//! Front ends write `a[0]` as `a + extsw(0) * 4`. The survey folds such arithmetic into copies as
//! it goes. That shows the offsets, and leaves every later pass less to do.

use super::LARGEST_SLOT;
use crate::base::{IdVec, Reused, reused};
use crate::ir::fold;
use crate::ir::{BinaryOp, Block, Function, Inst, Slot, SlotInfo, Ty, Value};

/// How a slot is accessed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum SlotKind {
    #[default]
    Unused,
    /// Every access is of this type, at the slot's start.
    Scalar(Ty),
    /// The accesses differ in type or offset, but all are at constant offsets.
    Mixed,
    /// The slot has to stay in memory.
    Escaped,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub kind: SlotKind,
    /// The end of the furthest store to the slot, in bytes.
    pub end: u32,
    /// Its address is used for more than accesses and arithmetic, as when it is passed to a call.
    pub is_passed_on: bool,
}

/// An access to some bytes of a slot.
#[derive(Clone, Copy)]
pub(super) struct SlotAccess {
    /// The load, store or blit.
    pub inst: Value,
    pub slot: Slot,
    pub start: u8,
    pub size: u8,
    /// The type that is loaded or stored. It is `Void` for a blit.
    pub ty: Ty,
    pub is_store: bool,
}

pub(super) struct Survey {
    pub slots: Reused<IdVec<Slot, Usage>>,
    pub accesses: Reused<Vec<SlotAccess>>,
    /// The accesses to slots and to variables, in the order of the function, for SSA construction.
    pub sites: Reused<Vec<(Block, Value)>>,
    /// Some arithmetic has been folded into a copy.
    pub has_folded: bool,
}

impl Survey {
    /// Surveys a function. `is_input` says that it has not been simplified, and so may have
    /// arithmetic on constants.
    pub fn new(func: &mut Function, is_input: bool) -> Survey {
        let mut survey = Survey {
            slots: reused!(IdVec<Slot, Usage>, func.slots.len(), Usage::default()),
            accesses: reused!(Vec<SlotAccess>),
            sites: reused!(Vec<(Block, Value)>),
            has_folded: false,
        };
        for &block in &func.cfg().order {
            for at in func[block].body.positions() {
                survey.visit(func, block, func.at(at), is_input);
            }
            func.for_each_exit_operand(block, |value| survey.escape(func, value));
            for edge in func.edges(block) {
                func[edge.args]
                    .iter()
                    .for_each(|&arg| survey.escape(func, arg));
            }
        }
        survey
    }

    /// Makes each slot large enough for the stores to it.
    pub fn grow_slots(&self, func: &mut Function) {
        let mut growth = SlotInfo::MOST_GROWTH;
        for (usage, slot) in self.slots.iter().zip(func.slots.iter_mut()) {
            slot.grow_to(usage.end, &mut growth);
        }
    }

    #[inline(always)]
    fn visit(&mut self, func: &mut Function, block: Block, value: Value, is_input: bool) {
        match func[value] {
            inst if let Some(it) = inst.as_access() => {
                let ty = func.ty(it.stored.unwrap_or(value));
                let extent = (it.address, it.offset, it.size());
                self.record(func, (block, value), extent, ty, it.stored.is_some());
                if let Some(stored) = it.stored {
                    self.escape(func, stored);
                }
                if it.access.is_ordered() || ty == Ty::V256 {
                    self.leave_in_memory(func, it.address);
                }
            }
            Inst::Blit { from, to, size } => {
                self.record(func, (block, value), (from, 0, size), Ty::Void, false);
                self.record(func, (block, value), (to, 0, size), Ty::Void, true);
            }
            Inst::Binary(op, a, b) => match binary(func, op, a, b, is_input) {
                Some(same) => {
                    func[value] = Inst::Copy(same);
                    self.has_folded = true;
                }
                None => [a, b]
                    .into_iter()
                    .for_each(|it| self.leave_in_memory(func, it)),
            },
            Inst::Unary(op, _)
                if is_input
                    && op.extension().is_some()
                    && let Some(bits) =
                        fold::value(func, value, |it| func.as_bits(func.resolve(it))) =>
            {
                func[value] = Inst::Copy(func.bits(bits, func.ty(value)));
            }
            Inst::Copy(_) => {}
            Inst::Get(_) => self.sites.push((block, value)),
            Inst::Set(_, assigned) => {
                self.sites.push((block, value));
                self.escape(func, assigned);
            }
            _ => func.for_each_operand(value, |operand| self.escape(func, operand)),
        }
    }

    /// Records a use of `value` other than as an address. If it points into a slot, that slot
    /// escapes.
    #[inline(always)]
    fn escape(&mut self, func: &Function, value: Value) {
        if let Some((slot, _)) = slot_of(func, value) {
            self.slots[slot].kind = SlotKind::Escaped;
            self.slots[slot].is_passed_on = true;
        }
    }

    /// Records that `value` is indexed, or accessed in a way that needs memory. If it points into a
    /// slot, that slot cannot be promoted.
    #[inline(always)]
    fn leave_in_memory(&mut self, func: &Function, value: Value) {
        if let Some((slot, _)) = slot_of(func, value) {
            self.slots[slot].kind = SlotKind::Escaped;
        }
    }

    /// Records an access of `size` bytes at `address + offset`, if that is in a slot.
    #[inline(always)]
    fn record(
        &mut self,
        func: &Function,
        site: (Block, Value),
        (address, offset, size): (Value, i32, u32),
        ty: Ty,
        is_store: bool,
    ) {
        let Some((slot, base)) = slot_of(func, address) else {
            return;
        };
        let usage = &mut self.slots[slot];
        let start = i64::from(base) + i64::from(offset);
        let end = start + i64::from(size);
        if is_store {
            usage.end = usage.end.max(u32::try_from(end).unwrap_or(0));
        }
        let is_whole = start == 0 && ty != Ty::Void && size == ty.width().bytes();
        usage.kind = match usage.kind {
            SlotKind::Escaped => return,
            _ if start < 0 || end > LARGEST_SLOT.into() => SlotKind::Escaped,
            SlotKind::Unused if is_whole => SlotKind::Scalar(ty),
            SlotKind::Scalar(known) if is_whole && known == ty => SlotKind::Scalar(ty),
            _ => SlotKind::Mixed,
        };
        self.sites.push(site);
        self.accesses.push(SlotAccess {
            inst: site.1,
            slot,
            start: start as u8,
            size: size as u8,
            ty,
            is_store,
        });
    }
}

/// Returns the slot and the offset that `address` stands for, if it is constant.
#[inline(always)]
pub(super) fn slot_of(func: &Function, address: Value) -> Option<(Slot, i32)> {
    match func[func.resolve(address)] {
        Inst::Slot(slot, offset) => Some((slot, offset)),
        _ => None,
    }
}

/// Returns a value that equals `a op b`, if the operation only moves a slot's address or, in the
/// input, is trivial.
#[inline(always)]
fn binary(func: &mut Function, op: BinaryOp, a: Value, b: Value, is_input: bool) -> Option<Value> {
    let [a, b] = [func.resolve(a), func.resolve(b)];
    let ty = func.ty(a);
    match (op, func[a], func[b]) {
        (BinaryOp::Add, slot @ Inst::Slot(..), Inst::Bits(distance))
        | (BinaryOp::Add, Inst::Bits(distance), slot @ Inst::Slot(..)) => {
            Some(func.constant(slot.displaced(distance as i64)?, ty))
        }
        _ if !is_input || ty.is_float() => None,
        (_, Inst::Bits(a), Inst::Bits(b)) => Some(func.bits(fold::integers(op, ty, a, b)?, ty)),
        (BinaryOp::Add | BinaryOp::Sub, _, Inst::Bits(0)) | (BinaryOp::Mul, _, Inst::Bits(1)) => {
            Some(a)
        }
        _ => None,
    }
}
