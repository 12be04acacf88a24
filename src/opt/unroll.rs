//! Full unrolling: replaces a loop of a small, constant trip count with a copy of its body for each
//! iteration.
//!
//! The counter is then a constant in each copy. So small arrays are accessed only at constant
//! offsets, and can be promoted. The pass leaves that to `simplify` and `promote`.

use super::alias::Objects;
use super::duplicate::Copies;
use super::induction::{Counter, SimpleLoop};
use super::preheader::add_preheaders;
use super::promote::LARGEST_SLOT;
use super::simplify::simplify;
use super::{Context, Outcome};
use crate::base::{HashMap, HashSet};
use crate::ir::fold::Outcomes;
use crate::ir::{BinaryOp, Function, Heat, Inst, Mode, UnaryOp, Value, sweep};

const MOST_ITERATIONS: usize = 32;
const FEW_ITERATIONS: usize = 4;
/// The most instructions in the copies of a loop that has few iterations, or that indexes a small
/// slot.
const LARGEST_RESULT: usize = 160;
/// The most instructions in the copies of any other loop.
const LARGEST_OTHER_RESULT: usize = 48;
// These are the same two limits for a loop that rewards its copies.
const LARGEST_REWARDING_RESULT: usize = 500;
const LARGEST_OTHER_REWARDING_RESULT: usize = 300;
/// A loop that a profile shows to be hot may be this many times as large.
const HOT_FACTOR: usize = 3;
/// The limit for a loop that a profile shows to be rare.
const LARGEST_RARE_RESULT: usize = 24;
/// How many levels of a loop nest are unrolled.
const MOST_LEVELS: usize = 3;

/// An exit that is taken after a known number of iterations.
struct CountedExit {
    /// The index of its block in the loop.
    test: usize,
    /// Which of that block's edges stays in the loop.
    staying: usize,
    /// How often that edge is taken.
    repeats: usize,
    /// The parameter that it tests, and what each iteration adds to that.
    counter: (Value, i64),
}

pub(crate) fn unroll(func: &mut Function, context: &Context) -> Outcome {
    let mut outcome = Outcome::UNCHANGED;
    for _ in 0..MOST_LEVELS {
        let mut found = find(func);
        if found.is_empty() {
            break;
        }
        outcome = Outcome::REWRITTEN;
        // Adding preheaders changes the edges that the loops were found with.
        if add_preheaders(func) != Some(Outcome::UNCHANGED) {
            found = find(func);
        }
        let loops = func.loops();
        let objects = Objects::new(func, context);
        let mut copies = Copies::new();
        let mut is_nested = false;
        for (exit, simple_loop) in found {
            mark_repeated_accesses(func, &objects, &simple_loop);
            is_nested |= loops.innermost(simple_loop.entry.block).is_some();
            repeat(func, &simple_loop, &exit, &mut copies);
        }
        copies.reconcile(func);
        if !is_nested {
            break;
        }
        // The loop around the copies is judged by what is left of them.
        sweep(func);
        simplify(func, context);
    }
    outcome
}

/// Returns the innermost loops that are worth unrolling.
fn find(func: &Function) -> Vec<(CountedExit, SimpleLoop)> {
    let simple_loops = SimpleLoop::all(func).into_iter().filter_map(|it| it.1.ok());
    simple_loops
        .filter_map(|it| Some((counted_exit(func, &it)?, it)))
        .filter(|(exit, simple_loop)| is_worth(func, simple_loop, exit))
        .collect()
}

/// Marks the accesses to one address in every iteration as [`Mode::Repeated`]. In straight-line
/// code they would merge into one, which would be wrong for a loop that polls memory or drives a
/// device.
fn mark_repeated_accesses(func: &mut Function, objects: &Objects, simple_loop: &SimpleLoop) {
    let mut varying = HashSet::<Value>::default();
    let mut fixed = Vec::new();
    let mut stored = Vec::new();
    for (&block, &is_always) in simple_loop.blocks.iter().zip(&simple_loop.is_always) {
        varying.extend(func.params(block));
        for &value in func.body(block) {
            let mut varies = false;
            func.for_each_operand(value, |it| varies |= varying.contains(&it));
            if varies {
                varying.insert(value);
            }
            if let Some(it) = func[value].as_access()
                && !varying.contains(&it.address)
                && objects.may_race(func, value)
            {
                let place = (it.access.width, it.address, it.offset);
                fixed.push((value, place));
                if is_always && it.stored.is_some() {
                    stored.push(place);
                }
            }
        }
    }
    for (value, place) in fixed {
        match &mut func[value] {
            // A load may take what the loop itself has stored.
            Inst::Load { .. } if stored.contains(&place) => {}
            // No mode is both trapping and repeated, but a volatile load keeps both promises. A
            // trapping store is never removed anyway.
            Inst::Load { access, .. } if access.is_trapping() => access.mode = Mode::Volatile,
            Inst::Store { access, .. } if access.is_trapping() => {}
            Inst::Load { access, .. } | Inst::Store { access, .. } => access.mode = Mode::Repeated,
            _ => {}
        }
    }
}

/// Puts a chain of copies in front of the loop, which itself serves as the last iteration.
fn repeat(func: &mut Function, simple_loop: &SimpleLoop, exit: &CountedExit, copies: &mut Copies) {
    let decide = |func: &mut Function, block, edge| {
        func.decide(block, func[block].edges.positions().start + edge)
    };
    let mut arrival = simple_loop.entry.edge();
    for _ in 0..exit.repeats {
        let blocks = copies.of_loop(func, &simple_loop.blocks);
        decide(func, blocks[exit.test], exit.staying);
        let mut edges = func[blocks[blocks.len() - 1]].edges.positions();
        let back = edges
            .find(|&it| func.edge(it).target == blocks[0])
            .expect("the last block is the latch");
        func.redirect(std::mem::replace(&mut arrival, back), blocks[0]);
    }
    func.redirect(arrival, simple_loop.header());
    decide(func, simple_loop.blocks[exit.test], 1 - exit.staying);
}

/// Finds an exit that compares a counter with a constant, and runs the counter to see when it is
/// taken.
fn counted_exit(func: &Function, simple_loop: &SimpleLoop) -> Option<CountedExit> {
    let mut exits = simple_loop
        .exits
        .iter()
        .filter(|it| simple_loop.is_always[it.from]);
    exits.find_map(|exit| {
        let staying = exit.staying?;
        let (cond, tested, bound) =
            func.relation_on_edge(simple_loop.blocks[exit.from], staying)?;
        let bound = func.as_bits(bound)?;
        let (param, ahead) = match func[tested] {
            Inst::Binary(BinaryOp::Add, param, ahead) => (param, func.as_signed(ahead)?),
            _ => (tested, 0),
        };
        let counter = Counter::of(func, param, simple_loop.entry, &[simple_loop.latch])?;
        let first = func.as_signed(counter.first)?.wrapping_add(ahead);
        let step = counter.step()?;
        let ty = func.ty(param);
        let leaves = |iteration: i64| {
            let bits = first.wrapping_add(step.wrapping_mul(iteration)) as u64 & ty.width().mask();
            Outcomes::between(ty, bits, bound).and_then(|it| it.decide(cond)) == Some(false)
        };
        let repeats = (0..=MOST_ITERATIONS as i64).position(leaves)?;
        Some(CountedExit {
            test: exit.from,
            staying,
            repeats,
            counter: (param, step),
        })
    })
}

/// Whether this many copies of a loop are small enough.
fn is_worth(func: &Function, simple_loop: &SimpleLoop, exit: &CountedExit) -> bool {
    let CountedExit {
        repeats: trip_count,
        counter,
        ..
    } = *exit;
    let indexes_small_slot = simple_loop.values(func).any(|value| match func[value] {
        Inst::Binary(BinaryOp::Add, base, _) => {
            matches!(func[base], Inst::Slot(slot, _) if func.slots[slot].size <= LARGEST_SLOT)
        }
        _ => false,
    });
    let size = trip_count * simple_loop.size;
    let is_apt = trip_count <= FEW_ITERATIONS || indexes_small_slot;
    let (largest, if_rewarding) = if is_apt {
        (LARGEST_RESULT, LARGEST_REWARDING_RESULT)
    } else {
        (LARGEST_OTHER_RESULT, LARGEST_OTHER_REWARDING_RESULT)
    };
    if simple_loop.is_rare(func) {
        return size <= LARGEST_RARE_RESULT;
    }
    let is_hot = func.heat(simple_loop.header()).is_some_and(Heat::is_hot);
    let size = if is_hot { size / HOT_FACTOR } else { size };
    !func[simple_loop.header()].is_cold
        && (size <= largest || size <= if_rewarding && rewards_copies(func, simple_loop, counter))
}

/// Whether many copies of a loop are worth their size. They are if its moving addresses become
/// constant offsets, unless vectors would serve it better: it has one exit, it carries no float, and
/// each of its accesses moves on by its own size, or is a load that stays in place.
fn rewards_copies(func: &Function, simple_loop: &SimpleLoop, counter: (Value, i64)) -> bool {
    let steps = steps(func, simple_loop, counter);
    let mut has_moving_address = false;
    let mut is_streaming = true;
    for access in simple_loop
        .values(func)
        .filter_map(|it| func[it].as_access())
    {
        let step = step_of(&steps, access.address).map(i64::unsigned_abs);
        has_moving_address |= step.is_some_and(|it| it > 0);
        is_streaming &=
            step == Some(access.size().into()) || step == Some(0) && access.stored.is_none();
    }
    let params = func.params(simple_loop.header());
    let carries_float = params.iter().any(|&it| func.ty(it).is_float());
    has_moving_address && (!is_streaming || carries_float || simple_loop.exits.len() > 1)
}

/// What each iteration adds to each value of a loop, if that is a known constant.
type Steps = HashMap<Value, Option<i64>>;

/// A value from outside the loop does not move.
fn step_of(steps: &Steps, value: Value) -> Option<i64> {
    steps.get(&value).copied().unwrap_or(Some(0))
}

/// Estimates the steps. It ignores wrapping and stores, since it serves only a heuristic.
fn steps(func: &Function, simple_loop: &SimpleLoop, counter: (Value, i64)) -> Steps {
    let mut steps = Steps::default();
    for &param in func.params(simple_loop.header()) {
        let counter = Counter::of(func, param, simple_loop.entry, &[simple_loop.latch]);
        steps.insert(param, counter.and_then(|it| it.step()));
    }
    steps.insert(counter.0, Some(counter.1));
    for value in simple_loop.values(func) {
        let step = |it: Value| step_of(&steps, it);
        let own = match func[value] {
            Inst::Unary(UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32, a) => step(a),
            Inst::Binary(op, a, b) => match (op, step(a), step(b), func.as_signed(b)) {
                (_, Some(0), Some(0), _) => Some(0),
                (BinaryOp::Add, Some(a), Some(b), _) => a.checked_add(b),
                (BinaryOp::Sub, Some(a), Some(b), _) => a.checked_sub(b),
                (BinaryOp::Mul, Some(a), _, Some(factor)) => a.checked_mul(factor),
                (BinaryOp::Shl, Some(a), _, Some(count @ 0..32)) => a.checked_mul(1 << count),
                _ => None,
            },
            Inst::Load { address, .. } => step(address).filter(|&it| it == 0),
            _ => None,
        };
        steps.insert(value, own);
    }
    steps
}
