//! Notes how each slot is used.
//!
//! Front ends write `a[0]` as `a + extsw(0) * 4`. That is folded on the way, which shows the
//! offsets, and leaves every later stage less to do.

use super::LARGEST_SLOT;
use crate::base::IdVec;
use crate::ir::fold::{self, Rounding};
use crate::ir::{BinaryOp, Block, Function, Inst, Slot, Ty, Value};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Shape {
    #[default]
    Unused,
    /// Every access is of this type, at its start.
    Scalar(Ty),
    Mixed,
    Escaped,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub shape: Shape,
    /// How far the stores to it reach.
    pub end: u32,
}

/// An access to some bytes of a slot.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub by: Value,
    pub slot: Slot,
    pub start: u8,
    pub size: u8,
    /// `Void` for a blit.
    pub ty: Ty,
    pub is_store: bool,
}

pub(super) struct Survey {
    pub slots: IdVec<Slot, Usage>,
    pub touches: Vec<Touch>,
    /// The accesses to slots and to variables, in order.
    pub sites: Vec<(Block, Value)>,
    pub has_folded: bool,
}

impl Survey {
    /// Only the input has arithmetic on constants left in it.
    pub fn new(func: &mut Function, is_input: bool) -> Survey {
        let mut survey = Survey {
            slots: IdVec::filled(func.slots.len(), Usage::default()),
            touches: Vec::with_capacity(func.values.len() / 2),
            sites: Vec::with_capacity(func.values.len() / 2),
            has_folded: false,
        };
        for &block in &func.cfg().order {
            for at in func[block].body.positions() {
                survey.visit(func, block, func.at(at), is_input);
            }
            func.for_each_exit_operand(block, |value| survey.escape(func, value));
            for edge in func.edges(block) {
                (func[edge.args].iter()).for_each(|&arg| survey.escape(func, arg));
            }
        }
        survey
    }

    #[inline(always)]
    fn visit(&mut self, func: &mut Function, block: Block, by: Value, is_input: bool) {
        match func[by] {
            Inst::Load {
                access,
                address,
                offset,
            } if !access.is_ordered() => {
                let extent = (address, offset, access.width.bytes());
                self.touch(func, (block, by), extent, func.ty(by), false);
            }
            Inst::Store {
                access,
                value,
                address,
                offset,
            } => {
                let extent = (address, offset, access.width.bytes());
                self.touch(func, (block, by), extent, func.ty(value), true);
                self.escape(func, value);
                if access.is_ordered() {
                    self.escape(func, address);
                }
            }
            Inst::Blit { from, to, size } => {
                self.touch(func, (block, by), (from, 0, size), Ty::Void, false);
                self.touch(func, (block, by), (to, 0, size), Ty::Void, true);
            }
            Inst::Binary(op, a, b) => match binary(func, op, a, b, is_input) {
                Some(same) => (func[by], self.has_folded) = (Inst::Copy(same), true),
                None => [a, b].into_iter().for_each(|it| self.escape(func, it)),
            },
            Inst::Unary(op, a)
                if is_input
                    && let Some(bits) = func.as_bits(func.resolve(a))
                    && op.extension().is_some()
                    && let ty = func.ty(by)
                    && let Some(bits) = fold::unary(op, ty, Ty::Word, bits, Rounding::Unknown) =>
            {
                func[by] = Inst::Copy(func.bits(bits, ty));
            }
            Inst::Copy(_) => {}
            Inst::Get(_) => self.sites.push((block, by)),
            Inst::Set(_, value) => {
                self.sites.push((block, by));
                self.escape(func, value);
            }
            _ => func.for_each_operand(by, |operand| self.escape(func, operand)),
        }
    }

    #[inline(always)]
    fn escape(&mut self, func: &Function, value: Value) {
        if let Some((slot, _)) = slot_of(func, value) {
            self.slots[slot].shape = Shape::Escaped;
        }
    }

    #[inline(always)]
    fn touch(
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
        let (usage, start) = (&mut self.slots[slot], i64::from(base) + i64::from(offset));
        let end = start + i64::from(size);
        if is_store {
            usage.end = usage.end.max(u32::try_from(end).unwrap_or(0));
        }
        let is_whole = start == 0 && ty != Ty::Void && size == ty.width().bytes();
        usage.shape = match usage.shape {
            Shape::Escaped => return,
            _ if start < 0 || end > LARGEST_SLOT.into() => Shape::Escaped,
            Shape::Unused if is_whole => Shape::Scalar(ty),
            Shape::Scalar(known) if is_whole && known == ty => Shape::Scalar(ty),
            _ => Shape::Mixed,
        };
        self.sites.push(site);
        self.touches.push(Touch {
            by: site.1,
            slot,
            start: start as u8,
            size: size as u8,
            ty,
            is_store,
        });
    }
}

#[inline(always)]
pub(super) fn slot_of(func: &Function, address: Value) -> Option<(Slot, i32)> {
    match func[func.resolve(address)] {
        Inst::Slot(slot, offset) => Some((slot, offset)),
        _ => None,
    }
}

/// What an operation with a constant comes to, if that is plain.
#[inline(always)]
fn binary(func: &mut Function, op: BinaryOp, a: Value, b: Value, is_input: bool) -> Option<Value> {
    let (a, b) = (func.resolve(a), func.resolve(b));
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
