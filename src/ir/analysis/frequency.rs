//! Guesses at how often each block and edge runs for one call of the function.
//!
//! The guesses are Ball and Larus's: loops repeat, paths to `hlt` do not happen, and equalities,
//! negative numbers, calls and early returns are the less likely way.

use super::Loops;
use crate::base::IdVec;
use crate::ir::{Block, Cond, Exit, Function, Inst, Value};

/// How many times a loop is taken to run.
pub(crate) const LOOP_TRIPS: f32 = 8.0;

#[derive(Clone, Copy, Default)]
struct Traits {
    /// Every path from the block ends in a trap.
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
            let returns = matches!(func[block].exit, Exit::Return(_));
            traits[block] = Traits {
                is_doomed: !returns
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
        0.001
    } else if loops
        .innermost(block)
        .is_some_and(|it| !loops.contains(it, target))
    {
        0.5 / LOOP_TRIPS
    } else if loops.headed_by(target).is_some() {
        1.5
    } else if traits.calls {
        0.5
    } else if matches!(func[target].exit, Exit::Return(_)) {
        0.6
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
        (Cond::Unordered, _) => 0.005,
        (Cond::Ordered, _) => 200.0,
        (Cond::Eq | Cond::FloatEq, _) | (Cond::Slt | Cond::Sle, Some(0)) => 0.6,
        (Cond::Ne | Cond::FloatNe, _) | (Cond::Sge | Cond::Sgt, Some(0)) => 1.0 / 0.6,
        _ => 1.0,
    }
}
