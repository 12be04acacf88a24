//! Finds the slots that must stay in memory because the function calls `setjmp`.
//!
//! After a `longjmp`, a slot has the value that was last stored in it. A register has the value
//! that it had when `setjmp` was called. The two differ only if the slot is stored to after that
//! call, and the program can tell only if the slot is live there. Any other slot may be promoted.
//!
//! Liveness is found for one slot at a time, byte by byte, by walking back from its loads.

use super::survey::{SlotAccess, SlotKind, Survey};
use crate::base::{HashMap, HashSet, IdVec};
use crate::ir::analysis::Callees;
use crate::ir::{Block, Function, Inst, Mode, Slot, Value, Writer};
use crate::opt::budget::Budget;
use crate::opt::{Context, Outcome};

/// How many blocks the searches may visit. Once that is spent, the remaining slots stay in memory.
const STEPS: Budget = Budget {
    each: 16,
    least: 1 << 14,
};

/// A set of a slot's first bytes.
type Bytes = u128;

/// The place of an instruction: its block, and its index there.
type Point = (Block, usize);

/// The calls that may be of `setjmp`, and what may run after them.
struct Landings<'a> {
    func: &'a Function,
    calls: Vec<Point>,
    points: IdVec<Value, Point>,
    /// For each block, the index from which its instructions may run after such a call.
    later: IdVec<Block, usize>,
    steps_left: usize,
}

/// What a second return may find in a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::opt) enum Fate {
    Unchanged,
    /// It may have been stored to, but is not read before the next store.
    Dead,
    /// It may have been stored to, and may be read.
    Changed,
}

/// Marks as escaped each slot that a second return could find changed.
///
/// A signal handler may call `longjmp` too, at any instruction. So unless the input marks what it
/// shares with handlers, the stores to those slots become volatile.
pub(super) fn keep_changed_slots(
    func: &mut Function,
    survey: &mut Survey,
    context: &Context,
) -> Outcome {
    let mut outcome = Outcome::UNCHANGED;
    let fates = Landings::new(func, context.callees).fates(survey.accesses.to_vec());
    let is_kept_copy = |it: &&SlotAccess| {
        it.is_store && fates[it.slot] == Fate::Changed && matches!(func[it.inst], Inst::Blit { .. })
    };
    let copies = HashSet::from_iter(
        survey
            .accesses
            .iter()
            .filter(is_kept_copy)
            .map(|it| it.inst),
    );
    if !copies.is_empty() && !context.facts.is_strict {
        spell_out_copies(func, &copies);
        *survey = Survey::new(func, false);
        return Outcome::CHANGED | keep_changed_slots(func, survey, context);
    }
    for it in &survey.accesses {
        if fates[it.slot] != Fate::Changed {
            continue;
        }
        survey.slots[it.slot].kind = SlotKind::Escaped;
        if let Inst::Store { access, .. } = &mut func[it.inst]
            && access.mode == Mode::Plain
            && !context.facts.is_strict
        {
            access.mode = Mode::Volatile;
            outcome = Outcome::CHANGED;
        }
    }
    outcome
}

/// Turns these blits into loads and stores, since a blit cannot be volatile.
fn spell_out_copies(func: &mut Function, copies: &HashSet<Value>) {
    let mut out = Writer::new(func);
    for block in out.func.blocks() {
        out.rewrite(block, |out, value| match out.func[value] {
            Inst::Blit { from, to, size } if copies.contains(&value) => {
                out.copy_bytes(from, to, size)
            }
            _ => out.keep(value),
        });
        out.finish(block);
    }
}

/// Returns the calls that may be of `setjmp`, and the fate of each slot that is accessed only at
/// its start. The function need not have been surveyed.
pub(in crate::opt) fn second_returns(
    func: &Function,
    callees: &Callees,
) -> (Vec<Point>, IdVec<Slot, Fate>) {
    let access = |&inst: &Value| {
        let it = func[inst].as_access()?;
        let Inst::Slot(slot, 0) = func[it.address] else {
            return None;
        };
        Some(SlotAccess {
            inst,
            slot,
            start: 0,
            size: it.size() as u8,
            ty: func.ty(it.stored.unwrap_or(inst)),
            is_store: it.stored.is_some(),
        })
    };
    let cfg = func.cfg();
    let values = cfg.order.iter().flat_map(|&it| func.body(it));
    let mut landings = Landings::new(func, callees);
    let fates = landings.fates(values.filter_map(access).collect());
    (landings.calls, fates)
}

/// Returns the bytes that an access covers, or `None` if it goes beyond those that a set can hold.
fn bytes_of(access: &SlotAccess) -> Option<Bytes> {
    let end = u32::from(access.start) + u32::from(access.size);
    let below_end = Bytes::MAX.unbounded_shr(Bytes::BITS.checked_sub(end)?);
    Some(below_end & Bytes::MAX.unbounded_shl(access.start.into()))
}

impl<'a> Landings<'a> {
    fn new(func: &'a Function, callees: &Callees) -> Self {
        let is_setjmp = |value: Value| match func[func.resolve(value)] {
            Inst::Global(symbol, 0) => callees.twice_returning.contains(&symbol),
            _ => false,
        };
        let mut points = IdVec::filled(func.values.len(), (func.entry(), 0));
        let mut calls = Vec::new();
        let mut indirect_calls = Vec::new();
        let mut mentions = 0;
        for &block in &func.cfg().order {
            func.for_each_use(block, |it| mentions += usize::from(is_setjmp(it)));
            for (index, &value) in func.body(block).iter().enumerate() {
                points[value] = (block, index);
                if let Inst::Call(_, operands) = func[value] {
                    let callee = func.resolve(func[operands][0]);
                    if is_setjmp(callee) {
                        calls.push((block, index));
                    } else if !func[callee].is_constant() {
                        indirect_calls.push((block, index));
                    }
                }
            }
        }
        // If the address of `setjmp` is taken, any call through a pointer may be one.
        if mentions > calls.len() {
            calls.extend(indirect_calls);
        }

        let mut later = IdVec::filled(func.block_count(), usize::MAX);
        let mut work = calls.clone();
        while let Some((block, index)) = work.pop() {
            if later[block] == usize::MAX {
                work.extend(func.edges(block).iter().map(|edge| (edge.target, 0)));
            }
            later[block] = later[block].min(index);
        }
        Landings {
            func,
            calls,
            points,
            later,
            steps_left: STEPS.of(func),
        }
    }

    /// Returns the fate of each slot. The accesses are in the order of the function.
    fn fates(&mut self, mut accesses: Vec<SlotAccess>) -> IdVec<Slot, Fate> {
        let mut fates = IdVec::filled(self.func.slots.len(), Fate::Unchanged);
        // The sort is stable, so the accesses of one block stay together and in order.
        accesses.sort_by_key(|it| it.slot);
        for of_slot in accesses.chunk_by(|a, b| a.slot == b.slot) {
            if (of_slot.iter()).any(|it| it.is_store && self.is_later(it.inst)) {
                fates[of_slot[0].slot] = match self.is_live(of_slot) {
                    Some(false) => Fate::Dead,
                    _ => Fate::Changed,
                };
            }
        }
        fates
    }

    fn is_later(&self, inst: Value) -> bool {
        let (block, index) = self.points[inst];
        index >= self.later[block]
    }

    /// Returns whether the slot that has these accesses is live after any of the calls. Returns
    /// `None` if the slot is too large, or the budget is spent.
    fn is_live(&mut self, accesses: &[SlotAccess]) -> Option<bool> {
        let func = self.func;
        let cfg = &*func.cfg();
        // Padding is copied but never written, so it would look live everywhere.
        let mut written = 0;
        for access in accesses {
            let bytes = bytes_of(access)?;
            written |= if access.is_store { bytes } else { 0 };
        }
        let points = &self.points;
        let runs = accesses.chunk_by(|a, b| points[a.inst].0 == points[b.inst].0);
        let by_block = HashMap::from_iter(runs.map(|run| (points[run[0].inst].0, run)));
        // This gives what is live at a point, from what is live at the end of its block.
        let live_at = |(block, index): Point, mut live: Bytes| {
            let accesses = by_block.get(&block).into_iter().copied().flatten().rev();
            for access in accesses.take_while(|it| points[it.inst].1 >= index) {
                let bytes = bytes_of(access).unwrap_or(0) & written;
                live = if access.is_store {
                    live & !bytes
                } else {
                    live | bytes
                };
            }
            live
        };

        let mut live_out = HashMap::<Block, Bytes>::default();
        let mut work = Vec::from_iter(by_block.keys().copied());
        work.sort_unstable();
        while let Some(block) = work.pop() {
            let live = live_at((block, 0), live_out.get(&block).copied().unwrap_or(0));
            self.steps_left = self.steps_left.checked_sub(1 + cfg.preds(block).len())?;
            for pred in cfg.preds(block) {
                let known = live_out.entry(pred.block).or_default();
                if live & !*known != 0 {
                    *known |= live;
                    work.push(pred.block);
                }
            }
        }
        self.steps_left = self.steps_left.checked_sub(self.calls.len())?;
        let at_end = |block| live_out.get(&block).copied().unwrap_or(0);
        Some(self.calls.iter().any(|&it| live_at(it, at_end(it.0)) != 0))
    }
}
