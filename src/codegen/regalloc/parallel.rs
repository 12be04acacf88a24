//! Turns moves that happen at once into moves that happen in turn.
//!
//! A move can go once nothing still has to read its destination. When none can, the rest are
//! cycles, and setting one value aside in a scratch register opens one of them.

use super::{Location, Move, Source};
use crate::machine::{PReg, Size};

#[derive(Default)]
pub(in crate::codegen) struct Sequencer {
    /// The moves to order. No two have the same destination.
    pub pending: Vec<Move>,
    /// For each move, how many others have yet to read its destination; `DONE` once it is made.
    readers: Vec<u32>,
}

const DONE: u32 = u32::MAX;

impl Sequencer {
    /// Empties `pending` into `emit`. `scratch` is for scalars and for vectors.
    pub fn flush(&mut self, scratch: [[PReg; 2]; 2], mut emit: impl FnMut(Move)) {
        let Sequencer { pending, readers } = self;
        let [aside, carrier] = [0, 1].map(|at| {
            move |step: Move| Location::Reg(scratch[usize::from(step.size != Size::Scalar)][at])
        });
        let mut emit = |step: Move| match (step.to, step.from) {
            (Location::Spill(_), Source::At(Location::Spill(_))) => {
                emit(Move {
                    to: carrier(step),
                    ..step
                });
                emit(Move {
                    from: Source::At(carrier(step)),
                    ..step
                });
            }
            _ => emit(step),
        };
        pending.retain(|step| step.from != Source::At(step.to));
        if pending.len() <= 1 {
            return pending.drain(..).for_each(emit);
        }

        pending.sort_unstable_by_key(|step| step.to);
        let overwriter = |step: Move| match step.from {
            Source::At(from) => pending.binary_search_by_key(&from, |other| other.to).ok(),
            Source::Constant(_) => None,
        };
        readers.clear();
        readers.resize(pending.len(), 0);
        pending
            .iter()
            .filter_map(|&step| overwriter(step))
            .for_each(|at| readers[at] += 1);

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
        for first in 0..pending.len() {
            if readers[first] != DONE {
                emit(Move {
                    to: aside(pending[first]),
                    ..pending[first]
                });
                let mut at = first;
                while let Some(next) = overwriter(pending[at]).filter(|&next| next != first) {
                    emit(pending[next]);
                    readers[next] = DONE;
                    at = next;
                }
                emit(Move {
                    from: Source::At(aside(pending[first])),
                    ..pending[first]
                });
            }
        }
        pending.clear();
    }
}
