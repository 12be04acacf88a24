//! Finishes what the walk began: edge moves, the choice of stores, and spill slots.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::live::{Point, Span};
use super::walk::{Edit, Reason, Trace, source};
use super::web::{Web, Webs};
use super::{Allocation, Location, Move, Source, Spill};
use crate::base::{Id, IdVec, List};
use crate::codegen::mach::Function;
use crate::machine::{Class, RegSet, Registers};

/// What a store costs by its size alone, in runs for each call of the function.
const SIZE_COST: f32 = 0.01;

/// What is known of one web's spill slot.
#[derive(Clone, Copy, Default)]
struct Usage {
    is_read: bool,
    /// What storing at every definition would cost, less what storing at every eviction would.
    definitions_excess: f32,
    shared: Option<Spill>,
}

pub(super) fn finish(
    func: &Function,
    registers: &Registers,
    webs: &mut Webs,
    trace: &mut Trace,
    result: &mut Allocation,
) {
    let in_blocks = trace.edits.len();
    for edge in 0..func.edges.len() {
        reconcile(func, webs, trace, edge);
    }
    let mut usage = weigh(webs, trace, result);
    result.spill_count = share_slots(webs, &mut usage);

    let rename = |location| match location {
        Location::Spill(own) => usage[own].shared.map(Location::Spill),
        reg => Some(reg),
    };
    let chosen = |edit: &Edit| {
        if let Location::Spill(own) = edit.step.to {
            let rejected = if usage[own].definitions_excess <= 0.0 {
                Reason::StoreAtEviction
            } else {
                Reason::StoreAtDefinition
            };
            (edit.reason != rejected).then_some(())?;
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
        result
            .locations
            .iter_mut()
            .for_each(|it| *it = rename(*it).unwrap_or(*it));
    }

    let Allocation {
        before,
        on_edge,
        moves,
        ..
    } = result;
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
        // Processors forward an integer through memory much faster than a float.
        let ends = [trace.exits[edge.from], trace.entries[edge.to]].map(|it| &trace.residents[it]);
        let cheap = (registers.allocatable - registers.callee_saved) & RegSet::class(Class::Int);
        let free = (ends.into_iter().flatten()).fold(cheap, |free, it| free - it.reg);
        let [aside, carrier] = registers.scratch;
        let scratch = [
            [aside, free.first().unwrap_or(carrier)],
            registers.vector_scratch,
        ];
        trace
            .sequencer
            .pending
            .extend(edits.iter().filter_map(chosen));
        trace
            .sequencer
            .flush(scratch, |step| *list = moves.append(*list, step));
    }
}

/// Records the parallel move that turns the state at an edge's source into that at its target.
fn reconcile(func: &Function, webs: &mut Webs, trace: &mut Trace, position: usize) {
    let edge = &func.edges[position];
    let target = &func.blocks[edge.to];
    if target.is_continuation() {
        return;
    }
    let leaving = &trace.residents[trace.exits[edge.from]];
    let arriving = &trace.residents[trace.entries[edge.to]];
    let start = Span::of_block(func, edge.to).start;
    let end = Span::of_block(func, edge.from).end - 1;
    let mut add = |web: Web, to, from, reason| {
        trace.edits.push(Edit {
            place: position as u32,
            step: Move {
                to,
                from,
                size: func.vregs[web].size,
            },
            reason,
            frequency: edge.frequency,
        });
    };
    leaving
        .iter()
        .for_each(|resident| webs[resident.web].reg = Some(resident.reg));
    let arrival = |web: Web| arriving.iter().find(|resident| resident.web == web);

    for (param, arg) in func.bindings(edge) {
        let (param, arg) = (webs.of(param), arg.map(|arg| webs.of(arg)));
        let slot = webs.spill(param, start);
        if arg == Some(param) && slot == webs.spill(param, end) || !webs.is_live(param, start) {
            continue;
        }
        webs[param].is_rebound = true;
        let Some(arg) = arg else { continue };
        let from = source(
            webs,
            arg,
            webs[arg].reg.filter(|_| !webs[arg].is_constant),
            end,
        );
        if let Some(resident) = arrival(param) {
            add(param, Location::Reg(resident.reg), from, Reason::Needed);
            add(param, slot, from, Reason::StoreAtDefinition);
        } else {
            add(param, slot, from, Reason::Needed);
        }
    }
    for resident in arriving {
        let info = &webs[resident.web];
        if !info.is_rebound && info.reg != Some(resident.reg) {
            let from = source(webs, resident.web, info.reg, end);
            add(
                resident.web,
                Location::Reg(resident.reg),
                from,
                Reason::Needed,
            );
        }
    }
    for resident in leaving {
        let web = resident.web;
        let is_expected_in_slot =
            || arrival(web).map_or_else(|| webs.is_live(web, start), |it| !it.is_dirty);
        if resident.is_dirty && !webs[web].is_rebound && is_expected_in_slot() {
            let from = Source::At(Location::Reg(resident.reg));
            add(web, webs.spill(web, end), from, Reason::StoreAtEviction);
        }
        webs[web].reg = None;
    }
    for &param in &func.params[target.params] {
        let web = webs.of(param);
        webs[web].is_rebound = false;
    }
}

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
    for location in result.locations.iter().filter(|_| trace.reads_slots) {
        if let Location::Spill(own) = *location {
            usage[own].is_read = true;
        }
    }
    usage
}

/// Gives each web whose slot is read a real one, and returns how many that takes.
fn share_slots(webs: &Webs, usage: &mut IdVec<Spill, Usage>) -> usize {
    let read = usage.entries().filter(|(_, usage)| usage.is_read);
    let life = |own| {
        webs.slot_life(own)
            .map_or((0, Point::MAX), |it| (it.start, it.end))
    };
    let mut lives: Vec<_> = read
        .map(|(own, _)| (webs.slot_size(own), life(own), own))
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
