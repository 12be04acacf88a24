//! Forwards stores and loads to later loads, and removes stores that are overwritten unread.
//!
//! The pass carries a short list of what memory is known to hold. A join keeps what all its
//! predecessors agree on. A loop starts knowing nothing, so one that polls memory keeps its load.

use super::Simplifier;
use crate::base::{IdVec, List, Pool};
use crate::ir::analysis::Pred;
use crate::ir::{Access, BinaryOp, Block, Inst, Mode, Ty, UnaryOp, Value, Width, displace};
use crate::opt::alias::Object;

/// The oldest entry goes when there are more.
const MOST_KNOWN: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Extent {
    base: Value,
    offset: i32,
    size: u32,
    object: Object,
}

impl Extent {
    #[inline]
    fn covers(&self, other: &Extent) -> bool {
        let skipped = i64::from(other.offset) - i64::from(self.offset);
        self.base == other.base
            && skipped >= 0
            && skipped + i64::from(other.size) <= self.size.into()
    }

    #[inline]
    fn may_overlap(&self, other: &Extent) -> bool {
        let end = |it: &Extent| i64::from(it.offset) + i64::from(it.size);
        if self.base == other.base {
            return end(self) > other.offset.into() && end(other) > self.offset.into();
        }
        self.object.may_be(other.object)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Known {
    extent: Extent,
    /// Has the content in its low bits.
    value: Value,
    /// The store that put it there, as long as nothing can have read it.
    unread: Option<Value>,
}

pub(super) struct Memory {
    known: Vec<Known>,
    at_exit: IdVec<Block, List>,
    saved: Pool<Known>,
    /// The saved list that `known` still equals.
    unchanged: Option<List>,
}

impl Memory {
    pub fn new(block_count: usize) -> Memory {
        Memory {
            known: Vec::with_capacity(MOST_KNOWN),
            at_exit: IdVec::filled(block_count, List::EMPTY),
            saved: Pool::with_capacity(2 * block_count),
            unchanged: None,
        }
    }

    pub fn enter(&mut self, preds: &[Pred]) {
        let first = preds
            .first()
            .map_or(List::EMPTY, |pred| self.at_exit[pred.block]);
        self.known.clear();
        self.known.extend_from_slice(&self.saved[first]);
        for other in preds
            .iter()
            .map(|pred| self.at_exit[pred.block])
            .filter(|&other| other != first)
        {
            self.known.retain(|known| self.saved[other].contains(known));
        }
        self.unchanged = (self.known.len() == first.len()).then_some(first);
    }

    pub fn leave(&mut self, block: Block) {
        let read = self.known.iter().map(|&known| Known {
            unread: None,
            ..known
        });
        self.at_exit[block] = self.unchanged.unwrap_or_else(|| self.saved.collect(read));
    }

    fn remember(&mut self, known: Known) {
        if self.known.len() == MOST_KNOWN {
            self.known.remove(0);
        }
        self.known.push(known);
        self.unchanged = None;
    }

    fn read(&mut self, extent: &Extent) {
        let touched = self
            .known
            .iter_mut()
            .filter(|it| it.unread.is_some() && it.extent.may_overlap(extent));
        touched.for_each(|known| known.unread = None);
    }

    fn forget(&mut self, is_lost: impl Fn(&Extent) -> bool) {
        self.known.retain(|known| !is_lost(&known.extent));
        self.unchanged = None;
    }

    /// Whether the low `size` bytes of `value` are what memory holds at `base + offset`.
    pub fn holds(&self, value: Value, base: Value, offset: i32, size: u32) -> bool {
        let is_there = |it: &Extent| (it.base, it.offset, it.size) == (base, offset, size);
        self.known
            .iter()
            .any(|known| known.value == value && is_there(&known.extent))
    }
}

impl Simplifier<'_> {
    /// Splits a long into a simpler one and a constant that is added to it.
    fn peel(&mut self, value: Value, depth: u8) -> (Value, i64) {
        use BinaryOp::*;
        match (self.func[value], self.with_constant(value)) {
            (Inst::Global(symbol, offset), _) if offset != 0 => (
                self.func.constant(Inst::Global(symbol, 0), Ty::Long),
                offset.into(),
            ),
            (Inst::Slot(slot, offset), _) if offset != 0 => {
                (self.func.slot_address(slot, 0), offset.into())
            }
            _ if depth == 0 => (value, 0),
            (_, Some((Add, x, step))) => {
                let (x, more) = self.peel(x, depth - 1);
                (x, more.wrapping_add(step as i64))
            }
            (_, Some((op @ (Shl | Mul), x, by))) => match self.peel(x, depth - 1) {
                (_, 0) => (value, 0),
                (x, step) => (
                    self.binary_with(op, x, by),
                    step.wrapping_mul(if op == Shl { 1 << by } else { by as i64 }),
                ),
            },
            (Inst::Binary(Add, a, b), _) => {
                match (self.peel(a, depth - 1), self.peel(b, depth - 1)) {
                    ((_, 0), (_, 0)) => (value, 0),
                    ((a, first), (b, second)) => {
                        (self.binary(Add, a, b), first.wrapping_add(second))
                    }
                }
            }
            // A sum of words can be extended term by term if it cannot carry into the sign.
            (Inst::Unary(op @ (UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32), sum), _) => {
                match self.with_constant(sum) {
                    Some((Add, x, step))
                        if step >> 31 == 0
                            && (self.possible(x) & step == 0
                                || (self.possible(x) + step) >> 31 == 0) =>
                    {
                        (self.unary(op, Ty::Long, x), step as i64)
                    }
                    _ => (value, 0),
                }
            }
            _ => (value, 0),
        }
    }

    fn extent(&mut self, address: Value, offset: i32, size: u32) -> Extent {
        let (base, distance) = self.peel(address, 3);
        let (base, offset) =
            displace(offset, distance).map_or((address, offset), |offset| (base, offset));
        Extent {
            base,
            offset,
            size,
            object: self
                .objects
                .at(self.func, self.context, (base, offset), size),
        }
    }

    /// Visits an instruction that is not pure, and returns the value that stands for it.
    pub(super) fn visit_memory(&mut self, value: Value) -> Value {
        match self.func[value] {
            Inst::Load {
                access,
                address,
                offset,
            } if access.mode == Mode::Invariant => {
                let extent = self.extent(address, offset, access.width.bytes());
                self.memory.read(&extent);
                return self.number(
                    Inst::Load {
                        access,
                        address: extent.base,
                        offset: extent.offset,
                    },
                    self.func.ty(value),
                    Some(value),
                );
            }
            Inst::Load {
                access,
                address,
                offset,
            } if access.mode == Mode::Repeated => {
                let extent = self.extent(address, offset, access.width.bytes());
                self.func[value] = Inst::Load {
                    access,
                    address: extent.base,
                    offset: extent.offset,
                };
                // As at the top of the loop that it was in, shared memory may have changed.
                self.memory.read(&extent);
                self.memory.forget(|it| !self.objects.is_private(it.object));
            }
            Inst::Load {
                access,
                address,
                offset,
            } if !access.is_ordered() => {
                return self.load(access, address, offset, self.func.ty(value), Some(value));
            }
            Inst::Store {
                access,
                value: stored,
                address,
                offset,
            } if !access.is_ordered() => self.store(value, access, stored, address, offset),
            Inst::Blit { from, to, size } => {
                let (from, to) = (self.extent(from, 0, size), self.extent(to, 0, size));
                self.memory.read(&from);
                self.memory.forget(|it| it.may_overlap(&to));
            }
            _ if self.func.effects(value).is_observable() => {
                self.memory.forget(|_| true);
                if self.context.callees.changes_environment(self.func, value) {
                    self.environments.renew();
                }
            }
            _ => {}
        }
        self.place(value)
    }

    pub(super) fn load(
        &mut self,
        access: Access,
        address: Value,
        offset: i32,
        ty: Ty,
        existing: Option<Value>,
    ) -> Value {
        let extent = self.extent(address, offset, access.width.bytes());
        if let (Object::Constant(_), Inst::Global(symbol, 0)) =
            (extent.object, self.func[extent.base])
            && let Some(content) =
                self.context
                    .initial(self.func, symbol, extent.offset, access.width)
        {
            return self.as_loaded(content, access, ty);
        }
        let mut known = self.memory.known.iter().rev();
        let Some(&found) = known.find(|it| it.extent.covers(&extent)) else {
            return self.load_anew(access, extent.base, extent.offset, ty, existing);
        };
        let (mut value, skipped) = (found.value, extent.offset - found.extent.offset);
        // Taking part of a load costs as much as loading that part.
        if found.extent != extent && matches!(self.func[value], Inst::Load { .. }) {
            return self.load_anew(access, extent.base, extent.offset, ty, existing);
        }
        if self.func.ty(value) == Ty::Double && access.width == Width::Word && skipped % 4 == 0 {
            let half = [UnaryOp::LowSingle, UnaryOp::HighSingle][skipped as usize / 4];
            value = self.unary(half, Ty::Single, value);
        } else if skipped > 0 {
            value = self.convert(value, Ty::int(self.func.ty(value).width()));
            value = self.binary_with(BinaryOp::Shr, value, 8 * skipped as u64);
        }
        self.as_loaded(value, access, ty)
    }

    /// What a load gives, if memory holds the low bits of `value`.
    fn as_loaded(&mut self, value: Value, access: Access, ty: Ty) -> Value {
        if access.width == ty.width() {
            return self.convert(value, ty);
        }
        let word = self.convert(value, Ty::Word);
        self.unary(UnaryOp::extend(access.width, access.signed), ty, word)
    }

    /// A load that is really made, from an address that has been taken apart.
    pub(super) fn load_anew(
        &mut self,
        access: Access,
        address: Value,
        offset: i32,
        ty: Ty,
        existing: Option<Value>,
    ) -> Value {
        let size = access.width.bytes();
        let extent = Extent {
            base: address,
            offset,
            size,
            object: self
                .objects
                .at(self.func, self.context, (address, offset), size),
        };
        let inst = Inst::Load {
            access,
            address,
            offset,
        };
        let value = existing.unwrap_or_else(|| self.func.add(inst, ty));
        self.func[value] = inst;
        self.memory.read(&extent);
        self.memory.remember(Known {
            extent,
            value,
            unread: None,
        });
        self.place(value)
    }

    fn store(
        &mut self,
        store: Value,
        access: Access,
        mut value: Value,
        address: Value,
        offset: i32,
    ) {
        let extent = self.extent(address, offset, access.width.bytes());
        value = match self.func[value] {
            _ if access.width < self.func.ty(value).width() => {
                self.needed_part(value, access.width.mask())
            }
            Inst::Unary(UnaryOp::Cast, bits) => bits,
            _ => value,
        };
        self.func[store] = Inst::Store {
            access,
            value,
            address: extent.base,
            offset: extent.offset,
        };
        if let Some(overwritten) = self
            .memory
            .known
            .iter()
            .find(|known| known.extent == extent)
            .and_then(|it| it.unread)
        {
            self.func[overwritten] = Inst::Copy(value);
        }
        self.memory.forget(|it| it.may_overlap(&extent));
        let is_replaceable = access.mode != Mode::Repeated;
        self.memory.remember(Known {
            extent,
            value,
            unread: is_replaceable.then_some(store),
        });
        if is_replaceable {
            self.merge_constants(store);
        }
    }

    /// Makes the latest store, of a constant, take in its like just below it.
    fn merge_constants(&mut self, store: Value) -> Option<()> {
        let &[.., low, high] = &self.memory.known[..] else {
            return None;
        };
        let (size, earlier) = (high.extent.size, low.unread?);
        let is_pair = (
            low.extent.base,
            low.extent.offset + size as i32,
            low.extent.size,
        ) == (high.extent.base, high.extent.offset, size);
        (is_pair
            && size < 8
            && low.extent.offset % (2 * size as i32) == 0
            && self.context.costs.has_unaligned_access)
            .then_some(())?;
        let (half, width) = (Width::within(size), Width::within(2 * size));
        let bits = self.func.as_bits(low.value)? & half.mask()
            | (self.func.as_bits(high.value)? & half.mask()) << half.bits();
        // A longer constant would take an instruction of its own.
        i32::try_from(width.signed(bits)).ok()?;
        self.func[earlier] = Inst::Copy(low.value);
        self.memory.known.truncate(self.memory.known.len() - 2);
        let value = self.func.bits(bits, Ty::int(width));
        self.store(
            store,
            Access::plain(width),
            value,
            low.extent.base,
            low.extent.offset,
        );
        Some(())
    }
}
