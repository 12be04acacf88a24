//! The allocator's last stage: resolves edges, chooses stores and shares spill slots.
//!
//! It needs the walk's [`Trace`], in which each web still has a slot of its own, and in which a
//! web's stores are recorded twice: after its definitions and at its evictions. It adds the moves
//! that make the two ends of each edge agree, keeps the cheaper set of each web's stores, and packs
//! the slots that are ever read. It leaves the finished [`Allocation`].
//!
//! A *web* is a set of virtual registers that are allocated as one. It is *resident* while it is in
//! a register, and *dirty* if its spill slot may be stale. [`regalloc`](crate::codegen::regalloc)
//! defines the other terms.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::live::Span;
use super::walk::{Edit, Reason, Resident, Trace, source};
use super::web::{Web, Webs};
use super::{Allocation, Location, Move, Source, Spill};
use crate::base::{Id, IdVec, List};
use crate::codegen::mach::Function;
use crate::machine::{Class, RegSet, Registers};

/// The cost of a store's code size, as a frequency. It makes fewer stores win a tie.
const SIZE_COST: f32 = 0.01;

/// How the code uses one spill slot, before slots are shared.
#[derive(Clone, Copy, Default)]
struct Usage {
    is_read: bool,
    /// The cost of storing at every definition, minus the cost of storing at every eviction.
    definitions_excess: f32,
    /// The slot of the frame that stands for this one. `None` means that nothing reads it.
    shared: Option<Spill>,
}

/// Completes `result`, in which the walk has filled only `locations` and `used`.
pub(super) fn finish(
    func: &Function,
    registers: &Registers,
    webs: &mut Webs,
    trace: &mut Trace,
    result: &mut Allocation,
) {
    let in_blocks = trace.edits.len();
    for (position, edge) in func.edges.tail(0).iter().enumerate() {
        // A block with one predecessor and no parameters inherits its state, and needs no move.
        if !func.blocks[edge.to].is_continuation() {
            resolve_edge(func, webs, trace, position);
        }
    }
    let mut usage = weigh(webs, trace, result);
    result.spill_count = share_slots(webs, &mut usage);

    let rename = |location| match location {
        Location::Spill(own) => usage[own].shared.map(Location::Spill),
        reg => Some(reg),
    };
    // Gives the final form of an edit, or `None` for a store that is not needed.
    let chosen = |edit: &Edit| {
        if let Location::Spill(own) = edit.step.to {
            let rejected = if usage[own].definitions_excess <= 0.0 {
                Reason::StoreAtEviction
            } else {
                Reason::StoreAtDefinition
            };
            if edit.reason == rejected {
                return None;
            }
        }
        let from = match edit.step.from {
            Source::At(location) => Source::At(rename(location)?),
            constant => constant,
        };
        Some(Move {
            to: rename(edit.step.to)?,
            from,
            ..edit.step
        })
    };
    if trace.reads_slots {
        for location in &mut result.locations {
            *location = rename(*location).unwrap_or(*location);
        }
    }

    let before = &mut result.before;
    let on_edge = &mut result.on_edge;
    let moves = &mut result.moves;
    moves.clear();
    moves.reserve(trace.edits.len());
    before.clear();
    before.resize(func.insts.len(), List::EMPTY);
    for edit in &trace.edits[..in_blocks] {
        if let Some(step) = chosen(edit) {
            before[edit.place as usize] = moves.append(before[edit.place as usize], step);
        }
    }
    on_edge.clear();
    on_edge.resize(func.edges.len(), List::EMPTY);
    for edits in trace.edits[in_blocks..].chunk_by(|a, b| a.place == b.place) {
        let list = &mut on_edge[edits[0].place as usize];
        let edge = &func.edges[edits[0].place as usize];
        // A move between slots goes through a free integer register if there is one, because
        // processors forward an integer through memory much faster than a float.
        let ends = [trace.exits[edge.from], trace.entries[edge.to]].map(|it| &trace.residents[it]);
        let cheap = (registers.allocatable - registers.callee_saved) & RegSet::class(Class::Int);
        let free = ends
            .into_iter()
            .flatten()
            .fold(cheap, |free, it| free - it.reg);
        let [aside, carrier] = registers.scratch;
        let scratch = [aside, free.first().unwrap_or(carrier)];
        let sequencer = &mut trace.sequencer;
        sequencer.free = free - scratch[1];
        sequencer.pending.extend(edits.iter().filter_map(chosen));
        sequencer.flush([scratch, registers.vector_scratch], |step| {
            *list = moves.append(*list, step)
        });
    }
}

/// Records the parallel move that turns the state at an edge's source into that at its target.
///
/// It borrows the webs' `reg` and `is_rebound` fields, and leaves them clear.
fn resolve_edge(func: &Function, webs: &mut Webs, trace: &mut Trace, position: usize) {
    let edge = &func.edges[position];
    let target = &func.blocks[edge.to];
    let leaving = &trace.residents[trace.exits[edge.from]];
    let arriving = &trace.residents[trace.entries[edge.to]];
    if edge.args.is_empty() && leaving == arriving {
        return;
    }
    let start = Span::of(target.insts.positions()).start;
    let end = Span::of_block(func, edge.from).end - 1;
    let mut add = |web: Web, to, from, reason| {
        let size = func.vregs[web].size;
        trace.edits.push(Edit {
            place: position as u32,
            step: Move { to, from, size },
            reason,
            frequency: edge.frequency,
        });
    };
    for resident in leaving {
        webs[resident.web].reg = Some(resident.reg);
    }

    // Pass the arguments, except those that are in their parameter's web and slot already. A web's
    // slot can differ between two points if it has private slots for a `setjmp`.
    for (param, arg) in func.bindings(edge) {
        let param = webs.of(param);
        let arg = arg.map(|arg| webs.of(arg));
        let slot = webs.spill(param, start);
        if arg == Some(param) && slot == webs.spill(param, end) || !webs.is_live(param, start) {
            continue;
        }
        webs[param].is_rebound = true;
        let Some(arg) = arg else { continue };
        let from = if webs[arg].is_constant {
            Source::Constant(arg)
        } else {
            source(webs, arg, webs[arg].reg, end)
        };
        if let Some(resident) = arriving.iter().find(|resident| resident.web == param) {
            add(param, Location::Reg(resident.reg), from, Reason::Needed);
            add(param, slot, from, Reason::StoreAtDefinition);
        } else {
            add(param, slot, from, Reason::Needed);
        }
    }
    // Bring every other web to the register in which the target expects it. Meanwhile note which of
    // the source's registers hold a web that stays resident, and which one that stays dirty.
    let mut stay_resident = RegSet::EMPTY;
    let mut stay_dirty = RegSet::EMPTY;
    for &Resident { reg, web, is_dirty } in arriving {
        stay_resident |= webs[web].reg;
        if is_dirty {
            stay_dirty |= webs[web].reg;
        }
        if !webs[web].is_rebound && webs[web].reg != Some(reg) {
            let from = source(webs, web, webs[web].reg, end);
            add(web, Location::Reg(reg), from, Reason::Needed);
        }
    }
    // Store the dirty webs that the target expects to find in their slots.
    for &Resident { reg, web, is_dirty } in leaving {
        if is_dirty
            && !stay_dirty.contains(reg)
            && !webs[web].is_rebound
            && (stay_resident.contains(reg) || webs.is_live(web, start))
        {
            let from = Source::At(Location::Reg(reg));
            add(web, webs.spill(web, end), from, Reason::StoreAtEviction);
        }
        webs[web].reg = None;
    }
    for &param in &func.params[target.params] {
        let web = webs.of(param);
        webs[web].is_rebound = false;
    }
}

/// Finds which slots are read, and which set of stores is the cheaper for each.
fn weigh(webs: &Webs, trace: &Trace, result: &Allocation) -> IdVec<Spill, Usage> {
    let mut usage = IdVec::<Spill, Usage>::filled(webs.slot_count(), Usage::default());
    for edit in &trace.edits {
        if let Source::At(Location::Spill(own)) = edit.step.from {
            usage[own].is_read = true;
        }
        if let Location::Spill(own) = edit.step.to {
            usage[own].definitions_excess += match edit.reason {
                Reason::StoreAtDefinition => edit.frequency + SIZE_COST,
                Reason::StoreAtEviction => -edit.frequency - SIZE_COST,
                Reason::Needed => 0.0,
            };
        }
    }
    if trace.reads_slots {
        for location in &result.locations {
            if let Location::Spill(own) = *location {
                usage[own].is_read = true;
            }
        }
    }
    usage
}

/// Maps each slot that is read to a slot of the frame, by a linear scan over each size of value.
/// Returns the number of eight-byte slots that the frame needs.
fn share_slots(webs: &Webs, usage: &mut IdVec<Spill, Usage>) -> usize {
    let read = usage.entries().filter(|(_, usage)| usage.is_read);
    let mut lives: Vec<_> = read
        .map(|(own, _)| (webs.slot_size(own), webs.slot_life(own), own))
        .collect();
    lives.sort_unstable();
    let mut count = 0;
    for alike in lives.chunk_by(|a, b| a.0 == b.0) {
        let mut taken_until = BinaryHeap::new();
        for &(size, (start, end), own) in alike {
            let slot = match taken_until.peek() {
                Some(&Reverse((free_from, slot))) if free_from < start => {
                    taken_until.pop();
                    slot
                }
                _ => {
                    count += size.slots();
                    Spill::new(count - size.slots())
                }
            };
            taken_until.push(Reverse((end, slot)));
            usage[own].shared = Some(slot);
        }
    }
    count
}
