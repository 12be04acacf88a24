//! Finds where the roots that lie in slots are live, by backward data flow over bit sets.
//!
//! A root is live at a point if some path from there loads its slot before storing it. Only the
//! roots that are traced [while live](Tracing::WhileLive) are followed.

use std::collections::BTreeSet;

use crate::base::IdVec;
use crate::ir::{Block, Function, Slot, Tracing, Value};

/// A set of one function's roots.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct RootSet(Box<[u64]>);

impl RootSet {
    pub fn len(&self) -> usize {
        self.0.iter().map(|it| it.count_ones() as usize).sum()
    }

    fn set(&mut self, number: usize, is_member: bool) {
        let word = &mut self.0[number / 64];
        *word = *word & !(1 << (number % 64)) | u64::from(is_member) << (number % 64);
    }

    pub fn add_all(&mut self, other: &RootSet) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own |= other;
        }
    }
}

/// The liveness of one function's roots.
pub(crate) struct LiveRoots {
    /// The slots that are followed. A root's number in a [`RootSet`] is its index here.
    slots: Vec<Slot>,
    numbers: IdVec<Slot, Option<usize>>,
    /// The roots that are live at the start of each block.
    entering: IdVec<Block, RootSet>,
}

impl LiveRoots {
    pub fn new(func: &Function) -> LiveRoots {
        let mut slots = Vec::new();
        let mut numbers = IdVec::filled(func.slots.len(), None);
        for (slot, info) in func.slots.entries() {
            if info.root == Some(Tracing::WhileLive) {
                numbers[slot] = Some(slots.len());
                slots.push(slot);
            }
        }
        let nothing = RootSet(vec![0; slots.len().div_ceil(64)].into());
        let mut live = LiveRoots {
            slots,
            numbers,
            entering: IdVec::filled(func.block_count(), nothing),
        };
        // Taking the latest block first sees most successors before their predecessors.
        let cfg = &*func.cfg();
        let mut ranks = BTreeSet::from_iter(0..cfg.order.len());
        while let Some(rank) = ranks.pop_last() {
            let block = cfg.order[rank];
            let entering = live.walk_back(func, block, |_, _| {});
            if entering != live.entering[block] {
                live.entering[block] = entering;
                ranks.extend(
                    cfg.preds(block)
                        .iter()
                        .map(|it| cfg.rank(it.block) as usize),
                );
            }
        }
        live
    }

    /// Returns whether no root is followed.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn empty_set(&self) -> RootSet {
        RootSet(vec![0; self.slots.len().div_ceil(64)].into())
    }

    /// Visits a block's instructions from last to first, each with the roots that are live after
    /// it. Returns those that are live at the block's start.
    pub fn walk_back(
        &self,
        func: &Function,
        block: Block,
        mut visit: impl FnMut(Value, &RootSet),
    ) -> RootSet {
        let mut live = self.empty_set();
        for edge in func.edges(block) {
            live.add_all(&self.entering[edge.target]);
        }
        for &value in func.body(block).iter().rev() {
            visit(value, &live);
            if let Some((slot, stored)) = func.root_access(value)
                && let Some(number) = self.numbers[slot]
            {
                live.set(number, stored.is_none());
            }
        }
        live
    }

    /// Returns whether `set` has the root in `slot`, which must be one that is followed.
    pub fn contains(&self, set: &RootSet, slot: Slot) -> bool {
        self.numbers[slot].is_some_and(|number| set.0[number / 64] >> (number % 64) & 1 != 0)
    }

    /// Returns the slots of the roots in `set`, in order.
    pub fn members(&self, set: &RootSet) -> impl Iterator<Item = Slot> {
        set.0.iter().enumerate().flat_map(move |(index, &word)| {
            let rests = std::iter::successors(Some(word), |it| Some(it & it.wrapping_sub(1)));
            let rests = rests.take_while(|&it| it != 0);
            rests.map(move |it| self.slots[64 * index + it.trailing_zeros() as usize])
        })
    }
}
