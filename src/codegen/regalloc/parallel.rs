//! Sequences a parallel move: orders moves that notionally happen at once.
//!
//! A move can be made once no other move has yet to read its destination. When no move can, the
//! rest form cycles, and setting one value aside in a scratch register breaks one of them.

use super::{Location, Move, Source};
use crate::machine::{PReg, RegSet, Size};

/// Orders one parallel move at a time. Fill `pending`, and then call [`Sequencer::flush`].
#[derive(Default)]
pub(in crate::codegen) struct Sequencer {
    /// The moves to order. No two have the same destination.
    pub pending: Vec<Move>,
    /// Integer registers that hold nothing and that no move names. A cycle of integers is quicker
    /// through one of these than through a float register. A flush empties the set.
    pub free: RegSet,
    /// For each move, how many others have yet to read its destination, or `DONE` once it is made.
    readers: Vec<u32>,
}

const DONE: u32 = u32::MAX;

impl Sequencer {
    /// Empties `pending`, passing `emit` an equivalent sequence of moves, none from slot to slot.
    ///
    /// `scratch` has a pair of registers for scalars and a pair for vectors. The first of a pair
    /// breaks cycles, and the second carries a value from one slot to another.
    pub fn flush(&mut self, scratch: [[PReg; 2]; 2], mut emit: impl FnMut(Move)) {
        let Sequencer {
            pending,
            free,
            readers,
        } = self;
        let free = std::mem::take(free);
        let [aside, carrier] = [0, 1].map(|at| {
            move |step: Move| Location::Reg(scratch[usize::from(step.size != Size::Scalar)][at])
        });
        let mut emit = |step: Move| match (step.to, step.from) {
            (Location::Spill(_), Source::At(Location::Spill(_))) => {
                let to = carrier(step);
                let from = Source::At(to);
                emit(Move { to, ..step });
                emit(Move { from, ..step });
            }
            _ => emit(step),
        };
        pending.retain(|step| step.from != Source::At(step.to));
        if pending.len() <= 1 {
            return pending.drain(..).for_each(emit);
        }

        pending.sort_unstable_by_key(|step| step.to);
        // Usually the moves go to registers that none of them reads, so any order will do.
        let mut read = RegSet::EMPTY;
        let mut written = RegSet::EMPTY;
        let mut writes_slots = false;
        for step in pending.iter() {
            if let Source::At(Location::Reg(from)) = step.from {
                read |= from;
            }
            match step.to {
                Location::Reg(to) => written |= to,
                Location::Spill(_) => writes_slots = true,
            }
        }
        if !writes_slots && (read & written).is_empty() {
            return pending.drain(..).for_each(emit);
        }

        // Finds the move that overwrites the source of `step`.
        let overwriter = |step: Move| match step.from {
            Source::At(from) => pending.binary_search_by_key(&from, |other| other.to).ok(),
            Source::Constant(_) => None,
        };
        readers.clear();
        readers.resize(pending.len(), 0);
        for at in pending.iter().filter_map(|&step| overwriter(step)) {
            readers[at] += 1;
        }

        for mut at in 0..pending.len() {
            while readers[at] == 0 {
                emit(pending[at]);
                readers[at] = DONE;
                let Some(next) = overwriter(pending[at]) else {
                    break;
                };
                readers[next] -= 1;
                at = next;
            }
        }
        // Only cycles are left.
        for first in 0..pending.len() {
            if readers[first] != DONE {
                let step = pending[first];
                let alike = match step.from {
                    Source::At(Location::Reg(from)) => free & RegSet::class(from.class()),
                    _ => RegSet::EMPTY,
                };
                let to = alike.first().map_or(aside(step), Location::Reg);
                emit(Move { to, ..step });
                let mut at = first;
                while let Some(next) = overwriter(pending[at])
                    && next != first
                {
                    emit(pending[next]);
                    readers[next] = DONE;
                    at = next;
                }
                let from = Source::At(to);
                emit(Move { from, ..step });
            }
        }
        pending.clear();
    }
}
