//! Guesses at how often each block and edge runs for one call of the function.
//!
//! The guesses are Ball and Larus's: loops repeat, paths to `hlt` do not happen, and equalities,
//! negative numbers, calls and early returns are the less likely way.

use super::Loops;
use crate::base::IdVec;
use crate::ir::{Block, Cond, Exit, Function, Inst, Value};

/// How many times a loop is taken to run.
pub(crate) const LOOP_TRIPS: f32 = 8.0;

// Each is the odds of an edge, against an ordinary one.
const TO_DOOM: f32 = 0.001;
const OUT_OF_LOOP: f32 = 0.5 / LOOP_TRIPS;
const INTO_LOOP: f32 = 1.5;
const TO_CALL: f32 = 0.5;
const TO_RETURN: f32 = 0.6;
const IF_NAN: f32 = 0.005;
const IF_EQUAL_OR_NEGATIVE: f32 = 0.6;

#[derive(Clone, Copy, Default)]
struct Traits {
    /// Every path from the block ends in a trap, or passes a block that is marked cold.
    is_doomed: bool,
    calls: bool,
}

pub(crate) struct Frequencies {
    pub blocks: IdVec<Block, f32>,
    /// By position in [`Function::edges`].
    pub edges: Vec<f32>,
}

impl Frequencies {
    pub fn new(func: &Function, loops: &Loops) -> Frequencies {
        let mut traits = IdVec::filled(func.blocks.len(), Traits::default());
        for &block in loops.order.iter().rev() {
            let returns = matches!(func[block].exit, Exit::Return(_) | Exit::TailCall(..));
            traits[block] = Traits {
                is_doomed: func[block].is_cold
                    || !returns
                        && func
                            .edges(block)
                            .iter()
                            .all(|edge| traits[edge.target].is_doomed),
                calls: func
                    .body(block)
                    .iter()
                    .any(|&value| matches!(func[value], Inst::Call(..))),
            };
        }

        let mut blocks = IdVec::filled(func.blocks.len(), 0.0f32);
        let mut edges = vec![0.0; func.edges.len()];
        blocks[func.entry()] = 1.0;
        for &block in &loops.order {
            // A loop with many exits seems to let out more than came in, hence the upper bounds.
            let bound = |around: Option<_>| around.map_or(1.0, |it| blocks[loops.all[it].header]);
            let frequency = match loops.headed_by(block) {
                Some(this) => blocks[block].min(bound(loops.all[this].parent)) * LOOP_TRIPS,
                None => blocks[block].min(bound(loops.innermost(block))),
            };
            blocks[block] = frequency.clamp(1e-6, 1e9);

            let shares = &mut edges[func[block].edges.positions()];
            if let [only] = shares {
                *only = 1.0;
            } else {
                for (share, edge) in shares.iter_mut().zip(func.edges(block)) {
                    *share = appeal(func, loops, block, edge.target, traits[edge.target]);
                }
                if let Exit::Branch(condition) = func[block].exit {
                    shares[0] *= odds(func, condition);
                }
            }
            let scale = blocks[block] / shares.iter().sum::<f32>();
            for (share, edge) in shares.iter_mut().zip(func.edges(block)) {
                *share *= scale;
                if loops.position(edge.target) > loops.position(block) {
                    blocks[edge.target] += *share;
                }
            }
        }
        Frequencies { blocks, edges }
    }
}

/// The weight of the edge from `block` to `target`, beside the block's other edges.
fn appeal(func: &Function, loops: &Loops, block: Block, target: Block, traits: Traits) -> f32 {
    if traits.is_doomed {
        TO_DOOM
    } else if loops
        .innermost(block)
        .is_some_and(|it| !loops.contains(it, target))
    {
        OUT_OF_LOOP
    } else if loops.headed_by(target).is_some() {
        INTO_LOOP
    } else if traits.calls {
        TO_CALL
    } else if matches!(func[target].exit, Exit::Return(_)) {
        TO_RETURN
    } else {
        1.0
    }
}

/// How much likelier a condition is to hold than not.
fn odds(func: &Function, condition: Value) -> f32 {
    let Inst::Compare(cond, _, right) = func[condition] else {
        return 1.0;
    };
    match (cond, func.as_signed(right)) {
        (Cond::Unordered, _) => IF_NAN,
        (Cond::Ordered, _) => 1.0 / IF_NAN,
        (Cond::Eq | Cond::FloatEq, _) | (Cond::Slt | Cond::Sle, Some(0)) => IF_EQUAL_OR_NEGATIVE,
        (Cond::Ne | Cond::FloatNe, _) | (Cond::Sge | Cond::Sgt, Some(0)) => {
            1.0 / IF_EQUAL_OR_NEGATIVE
        }
        _ => 1.0,
    }
}
