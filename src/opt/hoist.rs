//! Moves what a loop computes from unchanging values to the front of it.
//!
//! Each hoisted value takes a register for the whole loop, so a loop gets only as many as it has
//! room for, and one that makes calls gets only those that are slow to compute.
//!
//! An operation on floats may raise an exception, so it moves only if the loop was sure to run it,
//! and it crosses no call. A load moves if it is `invariant`, or of memory in the frame that only this
//! function can reach and that the loop does not write.

use std::cell::OnceCell;

use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::base::{HashMap, IdVec};
use crate::ir::analysis::{Exposure, Frequencies, Loop, Loops, follow_addresses};
use crate::ir::{BinaryOp, Block, Effects, Function, Inst, Mode, Slot, UnaryOp, Value};
use crate::machine::Class;
use crate::machine::abi::Content;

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

    // After a second return from `setjmp`, a slot may hold what was stored later.
    let (privates, returns_twice) = (OnceCell::new(), context.names_setjmp(func));
    let is_steady = |func: &Function, load: Value, this| match func[load] {
        Inst::Load {
            access,
            address,
            offset,
        } if !access.is_ordered() && !returns_twice => {
            let place = private_place(func, context, address, offset, access.width.bytes());
            place.is_some_and(|it| {
                privates
                    .get_or_init(|| Privates::new(func, context))
                    .is_steady(it, loops, this)
            })
        }
        _ => false,
    };

    let mut moved = Vec::new();
    for block in loops.inner_blocks() {
        let already_moved = moved.len();
        for &value in func.body(block) {
            let (inst, effects, mut place) = (func[value], func.effects(value), block);
            let is_private = loops
                .innermost(block)
                .is_some_and(|it| is_steady(func, value, it));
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
                let mut varies = is_private && !is_steady(func, value, this);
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
        if moved.len() > already_moved {
            func.retain_body(block, |_, value| homes[value] == Some(block));
        }
    }
    moved.sort_by_key(|&(place, _)| place);
    moved
        .into_iter()
        .for_each(|(place, value)| func.append(place, value));
    Outcome::REARRANGED
}

/// Memory in the frame: a slot, or an aggregate that was passed on the stack.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Private {
    Slot(Slot),
    Argument(Value),
}

/// With its size, and the offset in it that `address` has.
fn private_at(func: &Function, context: &Context, address: Value) -> Option<(Private, u32, i32)> {
    match func[address] {
        Inst::Slot(slot, offset) => Some((Private::Slot(slot), func.slots[slot].size, offset)),
        Inst::Param
            if let plan = &context.plans[func.signature]
                && plan.stack_size > 0 =>
        {
            let mut pieces = func.params(func.entry()).iter().zip(&plan.args);
            match pieces.find(|it| *it.0 == address)?.1.content {
                Content::Copy { size, .. } => Some((Private::Argument(address), size, 0)),
                _ => None,
            }
        }
        _ => None,
    }
}

/// The one that holds all of an access.
fn private_place(
    func: &Function,
    context: &Context,
    address: Value,
    offset: i32,
    size: u32,
) -> Option<Private> {
    let (private, length, start) = private_at(func, context, address)?;
    (u32::try_from(start + offset).ok()? + size <= length).then_some(private)
}

/// For each that is written, where in the order of the loops. `None` if its address escapes.
struct Privates(HashMap<Private, Option<Vec<u32>>>);

impl Privates {
    fn new(func: &Function, context: &Context) -> Privates {
        let (mut writes, loops) = (HashMap::<_, Option<Vec<u32>>>::default(), func.loops());
        let private = |address| private_at(func, context, address).map(|it| it.0);
        follow_addresses(
            func,
            &func.cfg(),
            |it| private(it).is_some(),
            |address, exposure, block| {
                let Some(private) = private(address).filter(|_| exposure != Exposure::Read) else {
                    return;
                };
                match (writes.entry(private).or_insert(Some(Vec::new())), exposure) {
                    (Some(places), Exposure::Written) => places.push(loops.position(block)),
                    (places, _) => *places = None,
                }
            },
        );
        writes
            .values_mut()
            .flatten()
            .for_each(|it| it.sort_unstable());
        Privates(writes)
    }

    fn is_steady(&self, private: Private, loops: &Loops, this: Loop) -> bool {
        let span = &loops.all[this].span;
        let misses = |places: &Vec<u32>| {
            places
                .get(places.partition_point(|&it| it < span.start))
                .is_none_or(|&it| it >= span.end)
        };
        self.0
            .get(&private)
            .is_none_or(|it| it.as_ref().is_some_and(misses))
    }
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
