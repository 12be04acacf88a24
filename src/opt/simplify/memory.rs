//! Redundant load elimination, store-to-load forwarding and dead store elimination.
//!
//! The pass carries a short list of what memory is known to hold. A join keeps what all its
//! predecessors agree on. A loop starts knowing nothing, so one that polls memory keeps its load. A
//! store is dead only if a later one in its own block overwrites it unread.
//!
//! A trapping access counts as reading all memory, since whoever catches its fault may do so. A
//! trapping load is answered only by an earlier trapping access, because a plain one may yet be
//! removed, and its fault with it.

use super::Simplifier;
use crate::base::{IdVec, List, Pool, Reused, reused};
use crate::ir::analysis::Pred;
use crate::ir::{
    Access, BinaryOp, Block, Inst, Lane, LoadOrStore, Mode, Ty, UnaryOp, Value, VectorOp, Width,
    displace,
};
use crate::opt::alias::{Extent, Object};

/// The most entries in the list. The oldest is dropped to make room.
const MOST_KNOWN: usize = 24;

/// Some bytes of memory whose content is known.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Known {
    extent: Extent,
    /// The value that has the content in its low bits.
    value: Value,
    /// The store that wrote them, for as long as nothing can have read them.
    unread: Option<Value>,
    /// Whether a trapping access has shown that reading them cannot fault.
    is_checked: bool,
}

pub(super) struct Memory {
    /// What is known at the point that is being visited.
    known: Reused<Vec<Known>>,
    /// What is known at the end of each visited block, as a list in `saved`.
    at_exit: Reused<IdVec<Block, List>>,
    saved: Reused<Pool<Known>>,
    /// The saved list that `known` still equals, if any. A block that changes nothing shares it.
    unchanged: Option<List>,
}

impl Memory {
    pub fn new(block_count: usize) -> Memory {
        Memory {
            known: reused!(Vec<Known>),
            at_exit: reused!(IdVec<Block, List>, block_count, List::EMPTY),
            saved: reused!(Pool<Known>),
            unchanged: None,
        }
    }

    /// Starts a block, with what all of `preds` agree on.
    pub fn enter(&mut self, preds: &[Pred]) {
        let first = preds
            .first()
            .map_or(List::EMPTY, |pred| self.at_exit[pred.block]);
        self.known.clear();
        self.known.extend_from_slice(&self.saved[first]);
        for pred in preds {
            let other = self.at_exit[pred.block];
            if other != first {
                self.known.retain(|known| self.saved[other].contains(known));
            }
        }
        self.unchanged = (self.known.len() == first.len()).then_some(first);
    }

    /// Saves what is known at the end of `block`. Any successor may read what it has stored.
    pub fn leave(&mut self, block: Block) {
        let read = self.known.iter().map(|&known| Known {
            unread: None,
            ..known
        });
        self.at_exit[block] = self.unchanged.unwrap_or_else(|| self.saved.collect(read));
    }

    /// Forgets all that is known.
    pub fn clear(&mut self) {
        self.known.clear();
        self.unchanged = Some(List::EMPTY);
    }

    fn remember(&mut self, known: Known) {
        if self.known.len() == MOST_KNOWN {
            self.known.remove(0);
        }
        self.known.push(known);
        self.unchanged = None;
    }

    /// Records a read, after which the stores that it may see are no longer dead.
    fn read(&mut self, extent: &Extent) {
        for known in self.known.iter_mut() {
            if known.unread.is_some() && known.extent.may_overlap(extent) {
                known.unread = None;
            }
        }
    }

    /// Records a trapping access, after which no earlier store is dead.
    fn read_all(&mut self) {
        self.known.iter_mut().for_each(|it| it.unread = None);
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
    /// Splits a long into a simpler one and a constant that is added to it, looking through at most
    /// `depth` instructions. That lets accesses to neighbouring addresses share a base.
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
                (x, step) => {
                    let factor = if op == Shl { 1 << by } else { by as i64 };
                    (self.binary_with(op, x, by), step.wrapping_mul(factor))
                }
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

    /// Describes the `size` bytes at `address + offset`, with any constant part of the address
    /// moved into the offset.
    fn extent(&mut self, address: Value, offset: i32, size: u32) -> Extent {
        let (base, distance) = self.peel(address, 3);
        let (base, offset) =
            displace(offset, distance).map_or((address, offset), |offset| (base, offset));
        self.objects.extent(self.func, base, offset, size)
    }

    /// Visits an instruction that is not pure, and returns the value that stands for it.
    pub(super) fn visit_memory(&mut self, value: Value) -> Value {
        match self.func[value] {
            inst if let Some(it) = inst.as_access()
                && !it.access.is_ordered() =>
            {
                let LoadOrStore {
                    access,
                    address,
                    offset,
                    stored,
                } = it;
                let ty = self.func.ty(value);
                match (stored, access.mode) {
                    (Some(stored), _) => self.store(value, access, stored, address, offset),
                    (None, Mode::Plain | Mode::Trapping) => {
                        return self.load(access, address, offset, ty, Some(value));
                    }
                    (None, mode) => {
                        let extent = self.extent(address, offset, it.size());
                        let load = Inst::load(access, extent.base, extent.offset);
                        self.memory.read(&extent);
                        if mode == Mode::Invariant {
                            return self.number(load, ty, Some(value));
                        }
                        // The load was repeated by a loop, so shared memory may have changed since
                        // the last iteration.
                        self.func[value] = load;
                        self.memory.forget(|it| !self.objects.is_private(it.object));
                    }
                }
            }
            Inst::Blit { from, to, size } => {
                let from = self.extent(from, 0, size);
                let to = self.extent(to, 0, size);
                self.memory.read(&from);
                self.memory.forget(|it| it.may_overlap(&to));
            }
            _ if self.func.effects(value).is_observable() => {
                self.memory.clear();
                if self.context.callees.changes_environment(self.func, value) {
                    self.environments.renew();
                }
            }
            _ => {}
        }
        self.place(value)
    }

    /// Returns the result of a plain or trapping load: constant data, a value that memory is known
    /// to hold, or else a real load, which reuses the instruction `existing` if there is one.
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
            && !access.is_trapping()
            && let Some(content) =
                self.context
                    .initial(self.func, symbol, extent.offset, access.width)
        {
            return self.as_loaded(content, access, ty);
        }
        if !access.is_trapping()
            && ty.is_int()
            && let Some(count) = self.de_bruijn(extent, access.width)
        {
            return self.convert(count, ty);
        }
        let mut known = self.memory.known.iter().rev();
        let found = known.find(|it| it.extent.covers(&extent));
        let Some(&found) = found.filter(|it| it.is_checked || !access.is_trapping()) else {
            return self.emit_load(access, extent, ty, existing);
        };
        let mut value = found.value;
        let skipped = extent.offset - found.extent.offset;
        // Taking part of a load costs as much as loading that part.
        if found.extent != extent && matches!(self.func[value], Inst::Load { .. }) {
            return self.emit_load(access, extent, ty, existing);
        }
        if self.func.ty(value) == Ty::V128 && ty != Ty::V128 {
            let size = extent.size as i32;
            if skipped % size != 0 {
                return self.emit_load(access, extent, ty, existing);
            }
            let extract = VectorOp::Extract((skipped / size) as u8);
            value = self.vector(extract, Lane::int(access.width), &[value]);
        } else if self.func.ty(value) == Ty::Double
            && access.width == Width::Word
            && skipped % 4 == 0
        {
            let half = [UnaryOp::LowSingle, UnaryOp::HighSingle][skipped as usize / 4];
            value = self.unary(half, Ty::Single, value);
        } else if skipped > 0 {
            value = self.convert(value, Ty::int(self.func.ty(value).width()));
            value = self.binary_with(BinaryOp::Shr, value, 8 * skipped as u64);
        }
        self.as_loaded(value, access, ty)
    }

    /// Returns what a load gives, if memory holds the low bits of `value`.
    pub(super) fn as_loaded(&mut self, value: Value, access: Access, ty: Ty) -> Value {
        if access.width == ty.width() {
            return self.convert(value, ty);
        }
        let word = self.convert(value, Ty::Word);
        self.unary(UnaryOp::extend(access.width, access.signed), ty, word)
    }

    /// Loads by itself the lane that starts at byte `start` of `vector`, if that is a load whose
    /// result is still in memory. The whole load may stay or go. So it must be one that cannot
    /// fault, of memory that nothing else can write between the two.
    pub(super) fn reload_lane(&mut self, vector: Value, lane: Lane, start: i32) -> Option<Value> {
        let load = self.func[vector].as_access()?;
        self.objects
            .holding(self.func, load.address, load.offset, load.size())?;
        if !self
            .memory
            .holds(vector, load.address, load.offset, load.size())
            || self.objects.may_race(self.func, vector)
        {
            return None;
        }
        let width = lane.width();
        let extent = self.extent(load.address, load.offset + start, width.bytes());
        Some(self.emit_load(Access::plain(width), extent, lane.ty(), None))
    }

    /// Places a real load of `extent`, and remembers its result.
    pub(super) fn emit_load(
        &mut self,
        access: Access,
        extent: Extent,
        ty: Ty,
        existing: Option<Value>,
    ) -> Value {
        let inst = Inst::load(access, extent.base, extent.offset);
        let value = existing.unwrap_or_else(|| self.func.add(inst, ty));
        self.func[value] = inst;
        if access.is_trapping() {
            self.memory.read_all();
        } else {
            self.memory.read(&extent);
        }
        self.memory.remember(Known {
            extent,
            value,
            unread: None,
            is_checked: access.is_trapping(),
        });
        self.place(value)
    }

    /// Simplifies the instruction `store`, removes an earlier store that it makes dead, and
    /// remembers what it writes.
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
        self.func[store] = Inst::store(access, value, extent.base, extent.offset);
        if access.is_trapping() {
            self.memory.read_all();
        }
        let same_place = self.memory.known.iter().find(|it| it.extent == extent);
        if let Some(dead) = same_place.and_then(|it| it.unread) {
            self.remove_store(dead, store, value);
        }
        self.memory.forget(|it| it.may_overlap(&extent));
        let is_replaceable = access.mode == Mode::Plain;
        self.memory.remember(Known {
            extent,
            value,
            unread: is_replaceable.then_some(store),
            is_checked: access.is_trapping(),
        });
        if is_replaceable {
            self.merge_stores(store);
        }
    }

    /// Removes a store of this block, whose place `later` takes. `any` is a value to leave there.
    fn remove_store(&mut self, dead: Value, later: Value, any: Value) {
        // A copy that nothing uses is removed by the sweep.
        self.func[dead] = Inst::Copy(any);
        if self.func.has_variables() {
            // In between, a debugger would find the wrong value in memory.
            let between = self.body.iter().rev().take_while(|&&it| it != dead);
            between
                .chain([&later])
                .for_each(|&it| self.func.displace(it));
        }
    }

    /// Merges the latest store with the one before it, if they write the two halves of a constant or
    /// of some bytes of one value. Returns `None` if they do not.
    fn merge_stores(&mut self, store: Value) -> Option<()> {
        let &[.., first, second] = &self.memory.known[..] else {
            return None;
        };
        let earlier = first.unread?;
        let [low, high] = if first.extent.offset < second.extent.offset {
            [first, second]
        } else {
            [second, first]
        };
        let Extent {
            base, offset, size, ..
        } = low.extent;
        let is_pair = (base, offset + size as i32, size)
            == (high.extent.base, high.extent.offset, high.extent.size);
        if !is_pair || size >= 8 || !self.context.costs.has_unaligned_access {
            return None;
        }
        let half = Width::within(size);
        let width = Width::within(2 * size);
        let value = match [low, high].map(|it| self.func.as_bits(it.value)) {
            [Some(low), Some(high)] if offset % (2 * size as i32) == 0 => {
                let bits = low & half.mask() | (high & half.mask()) << half.bits();
                // A longer constant would take an instruction of its own.
                i32::try_from(width.signed(bits)).ok()?;
                self.func.bits(bits, Ty::int(width))
            }
            [None, None] => self.join_halves([low.value, high.value], half)?,
            _ => return None,
        };
        self.remove_store(earlier, store, first.value);
        let others = self.memory.known.len() - 2;
        self.memory.known.truncate(others);
        self.store(store, Access::plain(width), value, base, offset);
        Some(())
    }
}
