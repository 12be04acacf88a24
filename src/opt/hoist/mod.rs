//! Moves what a loop computes from unchanging values to the front of it.
//!
//! Each hoisted value takes a register for the whole loop, so a loop gets only as many as it has
//! room for, and one that makes calls gets only those that are slow to compute.
//!
//! An operation on floats may raise an exception, so it moves only if the loop was sure to run it,
//! and it crosses no call. A load moves if it is `invariant`, or of memory in the frame that only this
//! function can reach and that the loop does not write.

mod privates;

use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::base::IdVec;
use crate::ir::analysis::{Frequencies, Loop, Loops};
use crate::ir::{BinaryOp, Block, Effects, Function, Inst, Mode, UnaryOp, Value};
use crate::machine::Class;
use privates::Privates;

#[derive(Clone, Copy, Default)]
struct Room {
    /// By class.
    hoisted: [usize; 2],
    /// How often its calls run.
    calls: f32,
    /// Something in it may change the floating-point environment or the thread, or look at them.
    is_unsettled: bool,
}

/// A quick value stays in a loop that makes this many calls for each of its runs.
const MOST_CALLS: f32 = 0.5;
/// How many times less often a value must run for having moved.
const LEAST_GAIN: f32 = 2.0;

/// How many loops one value may leave, which bounds the work.
const MOST_LEVELS: usize = 4;

pub(crate) fn hoist(func: &mut Function, context: &Context) -> Outcome {
    if !add_preheaders(func) {
        return Outcome::UNCHANGED;
    }
    let (cfg, loops) = (&*func.cfg(), &*func.loops());
    let frequencies = Frequencies::new(func, loops).blocks;
    let mut rooms = rooms(func, loops, &frequencies, context);
    let is_certain = certain_blocks(func, loops);
    let mut homes = loops.homes(func);

    let privates = Privates::new(func, context, loops);

    let (mut moved, mut sources) = (Vec::new(), Vec::new());
    for block in loops.inner_blocks() {
        let already_moved = moved.len();
        for &value in func.body(block) {
            let (inst, effects, mut place) = (func[value], func.effects(value), block);
            let is_private = loops
                .innermost(block)
                .is_some_and(|it| privates.is_steady(value, it));
            let effects = match inst {
                _ if is_private => Effects::NONE,
                // It may trap, so it moves on the terms of what may raise an exception.
                Inst::Load { access, .. } if access.mode == Mode::Invariant => Effects::FLOAT,
                _ => effects,
            };
            if !(Effects::FLOAT | Effects::THREAD).contains(effects) {
                continue;
            }
            let is_free = effects == Effects::NONE
                && matches!(inst, Inst::Compare(..) | Inst::Unary(UnaryOp::Truncate, _));
            let class = Class::of(func.ty(value)) as usize;
            let is_slow = func.ty(value).is_float()
                || matches!(
                    inst,
                    Inst::Binary(BinaryOp::Mul | BinaryOp::MulHigh | BinaryOp::UMulHigh, ..)
                );
            for _ in 0..MOST_LEVELS {
                let Some(this) = loops.innermost(place) else {
                    break;
                };
                let preheader = entry_of(cfg, loops.all[this].header).block;
                let mut varies = is_private && !privates.is_steady(value, this);
                func.for_each_operand(value, |it| {
                    varies |= homes[it].is_some_and(|home| loops.contains(this, home))
                });
                let room = &mut rooms[this];
                varies |= effects.needs_environment() && room.is_unsettled
                    || effects.contains(Effects::FLOAT) && !is_certain[place];
                let fits = room.hoisted[class] < context.costs.registers
                    && (is_slow || room.calls < MOST_CALLS * frequencies[place]);
                if varies
                    || !(is_free
                        || fits && frequencies[place] > LEAST_GAIN * frequencies[preheader])
                {
                    break;
                }
                room.hoisted[class] += usize::from(!is_free);
                place = preheader;
            }
            if place != block {
                homes[value] = Some(place);
                moved.push((place, value));
            }
        }
        sources.extend((moved.len() > already_moved).then_some(block));
    }
    for block in sources {
        func.retain_body(block, |_, value| homes[value] == Some(block));
    }
    moved.sort_by_key(|&(place, _)| place);
    moved
        .into_iter()
        .for_each(|(place, value)| func.append(place, value));
    Outcome::REARRANGED
}

/// Each loop's room before anything is hoisted. Its calls include those of inner loops.
fn rooms(
    func: &Function,
    loops: &Loops,
    frequencies: &IdVec<Block, f32>,
    context: &Context,
) -> IdVec<Loop, Room> {
    let mut rooms = IdVec::<Loop, Room>::filled(loops.all.len(), Room::default());
    let is_call = |&&value: &&Value| matches!(func[value], Inst::Call(..));
    for &block in &loops.order {
        if let Some(this) = loops.innermost(block) {
            let calls = func.body(block).iter().filter(is_call).count();
            rooms[this].calls += calls as f32 * frequencies[block];
            rooms[this].is_unsettled |= func.body(block).iter().any(|&value| match func[value] {
                Inst::Call(..) => context.callees.changes_environment(func, value),
                _ => func.effects(value).contains(Effects::ORDERS),
            });
        }
    }
    for (this, info) in loops.all.entries() {
        if let Some(parent) = info.parent {
            rooms[parent].calls += rooms[this].calls;
            rooms[parent].is_unsettled |= rooms[this].is_unsettled;
        }
    }
    rooms
}

/// The blocks that run whenever their innermost loop is entered: those that no earlier edge of it
/// goes around, up to its first exit, back edge or inner loop.
fn certain_blocks(func: &Function, loops: &Loops) -> IdVec<Block, bool> {
    let mut is_certain = IdVec::filled(func.block_count(), false);
    for (this, info) in loops.all.entries() {
        let mut furthest = info.span.start;
        for at in info.span.clone() {
            let block = loops.order[at as usize];
            if loops.innermost(block) != Some(this) {
                break;
            }
            is_certain[block] = furthest <= at;
            let targets = func.edges(block).iter().map(|it| loops.position(it.target));
            if targets.clone().any(|to| to <= at || to >= info.span.end) {
                break;
            }
            furthest = targets.fold(furthest, u32::max);
        }
    }
    is_certain
}
