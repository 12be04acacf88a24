//! Estimates how often each block and edge runs in one call.
//!
//! A branch follows the shares that a profile has given it. Any other follows the heuristics of
//! Ball and Larus. Loops repeat, paths to `hlt` are not taken, and equalities, negative numbers,
//! calls and early returns are the less likely side of a branch.
//!
//! One walk in loop order passes each block's frequency on to its successors. A loop runs
//! [`LOOP_TRIPS`] times for each entry, whatever the odds of its exits. So that flow is still
//! conserved, a loop's exit edges are held back until the whole loop has been walked, and are then
//! scaled to add up to the frequency with which it was entered.
//!
//! With a profile, that walk also shows which part of each loop's flow goes round again. That gives
//! the loop's trip count, as in Wu and Larus's method, and a second walk uses those counts.

use super::{Loop, Loops};
use crate::base::{Id, IdVec, Reused, reused};
use crate::ir::{Block, Cond, Exit, Function, Inst, Value};

/// The trip count that a loop is assumed to have if it has not been measured.
const LOOP_TRIPS: f32 = 8.0;
/// The trip count of a loop that a profile shows never to end.
const MOST_TRIPS: f32 = 1e7;

// Each of these is the weight of one kind of edge, where an ordinary edge weighs 1.
const TO_COLD: f32 = 0.001;
const OUT_OF_LOOP: f32 = 0.5 / LOOP_TRIPS;
const INTO_LOOP: f32 = 1.5;
const TO_CALL: f32 = 0.5;
const TO_RETURN: f32 = 0.6;
const IF_NAN: f32 = 0.005;
const IF_EQUAL_OR_NEGATIVE: f32 = 0.6;

/// An edge that leaves more loops than this at once is ignored, which keeps the work linear.
const MOST_LEVELS: u8 = 16;

/// The facts about a block that the heuristics ask for.
#[derive(Clone, Copy, Default)]
struct Traits {
    /// Every path from the block ends in a trap, or passes a block that is marked cold.
    is_dead_end: bool,
    calls: bool,
    /// The block is in a loop, or some path from it reaches one.
    leads_to_loop: bool,
}

/// An exit edge of a loop that is still being walked.
struct Departure {
    target: Block,
    frequency: f32,
    /// How many loops have scaled its frequency so far.
    levels: u8,
    is_measured: bool,
}

/// A loop that is still being walked.
struct OpenLoop {
    this: Loop,
    /// The frequency with which the loop is entered.
    entries: f32,
    /// The index of its first departure. All later ones are its own too.
    first_departure: usize,
}

/// How many iterations each loop runs for each entry. It is empty if there is no profile.
type Trips = IdVec<Loop, f32>;

pub(crate) struct Frequencies {
    /// How often each block runs in one call of the function.
    pub blocks: Reused<IdVec<Block, f32>>,
    /// How often each edge is taken in one call, indexed by the edge's position.
    pub edges: Reused<Vec<f32>>,
    /// Every path to the block takes a branch towards a trap or a `cold` block. A low frequency
    /// does not prove as much, since it may be the product of many weak guesses.
    pub is_cold: Reused<IdVec<Block, bool>>,
}

impl Frequencies {
    pub fn new(func: &Function, loops: &Loops) -> Frequencies {
        let traits = find_traits(func, loops);
        let mut trips = Trips::default();
        if func.feedback.heat.is_some() && !loops.all.is_empty() {
            trips.resize(loops.all.len(), LOOP_TRIPS);
            Frequencies::walk(func, loops, &traits, &mut trips);
        }
        Frequencies::walk(func, loops, &traits, &mut trips)
    }

    /// Walks the function with these trip counts, and replaces them with those that it finds.
    fn walk(
        func: &Function,
        loops: &Loops,
        traits: &IdVec<Block, Traits>,
        trips: &mut Trips,
    ) -> Frequencies {
        let mut this = Frequencies {
            blocks: reused!(IdVec<Block, f32>, func.blocks.len(), 0.0),
            edges: reused!(Vec<f32>, func.edges.len(), 0.0),
            is_cold: reused!(IdVec<Block, bool>, func.blocks.len(), true),
        };
        this.blocks[func.entry()] = 1.0;
        this.is_cold[func.entry()] = false;
        let mut open = reused!(Vec<OpenLoop>);
        let mut departures = reused!(Vec<Departure>);
        for (&block, next) in loops.order.iter().zip(1..) {
            let mut frequency = this.blocks[block];
            if let Some(headed) = loops.headed_by(block) {
                open.push(OpenLoop {
                    this: headed,
                    entries: frequency,
                    first_departure: departures.len(),
                });
                frequency *= trips.get(headed.index()).copied().unwrap_or(LOOP_TRIPS);
            }
            this.blocks[block] = frequency.clamp(1e-6, 1e9);
            this.share_out(func, loops, traits, block);
            this.follow_edges(func, loops, traits, block, &mut departures);
            while let Some(ended) = open.pop_if(|it| loops.all[it.this].span.end == next) {
                if let Some(trips) = trips.get_mut(ended.this.index()) {
                    let own = &departures[ended.first_departure..];
                    *trips = this
                        .measured_trips(func, loops, ended.this, own)
                        .unwrap_or(*trips);
                }
                this.leave(loops, ended, &mut departures);
            }
        }
        this
    }

    /// Returns the trip count of a loop that has just been walked, unless the odds of all its
    /// exits are guessed.
    fn measured_trips(
        &self,
        func: &Function,
        loops: &Loops,
        this: Loop,
        departures: &[Departure],
    ) -> Option<f32> {
        if !departures.is_empty() && !departures.iter().any(|it| it.is_measured) {
            return None;
        }
        let cfg = func.cfg();
        let preds = cfg.preds(loops.all[this].header).iter();
        let latches = preds.filter(|it| loops.contains(this, it.block));
        let staying: f32 = latches.map(|it| self.edges[it.edge()]).sum();
        let leaving: f32 = departures.iter().map(|it| it.frequency).sum();
        Some((1.0 + staying / leaving.max(f32::MIN_POSITIVE)).min(MOST_TRIPS))
    }

    /// Divides a block's frequency among its edges.
    #[inline]
    fn share_out(
        &mut self,
        func: &Function,
        loops: &Loops,
        traits: &IdVec<Block, Traits>,
        block: Block,
    ) {
        let frequency = self.blocks[block];
        let shares = &mut self.edges[func[block].edges.positions()];
        if let [only] = shares {
            *only = frequency;
            return;
        }
        if func.feedback.heat.is_some()
            && let Some(measured) = func.shares(block)
        {
            (shares.iter_mut().zip(measured)).for_each(|(share, it)| *share = frequency * it);
            return;
        }
        let guards_loop = traits[block].leads_to_loop && loops.innermost(block).is_none();
        for (share, edge) in shares.iter_mut().zip(func.edges(block)) {
            *share = appeal(func, loops, block, edge.target, traits[edge.target]);
            // Each of a series of early returns takes a smaller share of what is left. Otherwise
            // the frequency of the loop after them would fall exponentially with their number.
            if guards_loop && !traits[edge.target].leads_to_loop {
                *share *= frequency;
            }
        }
        if let Exit::Branch(condition) = func[block].exit {
            shares[0] *= odds(func, condition);
        }
        let scale = frequency / shares.iter().sum::<f32>();
        shares.iter_mut().for_each(|share| *share *= scale);
    }

    /// Adds the frequency of each of a block's edges to its target, or holds it back if the edge
    /// leaves a loop.
    #[inline]
    fn follow_edges(
        &mut self,
        func: &Function,
        loops: &Loops,
        traits: &IdVec<Block, Traits>,
        block: Block,
        departures: &mut Vec<Departure>,
    ) {
        for at in func[block].edges.positions() {
            let target = func.edge(at).target;
            let frequency = self.edges[at];
            let turns_off = traits[target].is_dead_end && !traits[block].is_dead_end;
            self.is_cold[target] &= self.is_cold[block] || turns_off;
            let leaves = loops.is_exit(block, target);
            if leaves && !turns_off {
                departures.push(Departure {
                    target,
                    frequency,
                    levels: 0,
                    is_measured: func.edge(at).share.is_some(),
                });
            } else if loops.position(target) > loops.position(block) {
                self.blocks[target] += frequency;
            }
        }
    }

    /// Scales the exits of a loop that has been walked, and passes on those that do not also leave
    /// the enclosing loop.
    fn leave(&mut self, loops: &Loops, ended: OpenLoop, departures: &mut Vec<Departure>) {
        let info = &loops.all[ended.this];
        let own = ended.first_departure..;
        let total: f32 = departures[own.clone()].iter().map(|it| it.frequency).sum();
        let has_arrived = |it: &mut Departure| {
            it.frequency = it.frequency / total.max(f32::MIN_POSITIVE) * ended.entries;
            it.levels += 1;
            it.levels == MOST_LEVELS
                || info
                    .parent
                    .is_none_or(|outer| loops.contains(outer, it.target))
        };
        for arrival in departures.extract_if(own, has_arrived) {
            if loops.position(arrival.target) >= info.span.end && arrival.levels < MOST_LEVELS {
                self.blocks[arrival.target] += arrival.frequency;
            }
        }
    }
}

fn find_traits(func: &Function, loops: &Loops) -> Reused<IdVec<Block, Traits>> {
    let mut traits = reused!(IdVec<Block, Traits>, func.blocks.len(), Traits::default());
    for &block in loops.order.iter().rev() {
        let returns = matches!(func[block].exit, Exit::Return(_) | Exit::TailCall(..));
        let mut is_dead_end = !returns;
        let mut leads_to_loop = loops.innermost(block).is_some();
        for edge in func.edges(block) {
            is_dead_end &= traits[edge.target].is_dead_end;
            leads_to_loop |= traits[edge.target].leads_to_loop;
        }
        let is_call = |&value: &Value| matches!(func[value], Inst::Call(..));
        traits[block] = Traits {
            is_dead_end: is_dead_end || func[block].is_cold,
            calls: func.body(block).iter().any(is_call),
            leads_to_loop,
        };
    }
    traits
}

/// Returns the weight of the edge from `block` to `target`, whose `traits` are given.
fn appeal(func: &Function, loops: &Loops, block: Block, target: Block, traits: Traits) -> f32 {
    if traits.is_dead_end {
        TO_COLD
    } else if loops.is_exit(block, target) {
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

/// Returns how many times likelier a condition is to be true than false.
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
