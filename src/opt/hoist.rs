//! Loop-invariant code motion: moves what a loop computes from invariant values to its preheader.
//!
//! Each hoisted value takes a register for the whole loop. So a loop gets only as many as it has
//! registers for, and a loop that makes calls gets only values that are slow to compute.
//!
//! An operation on floats may raise an exception, so it moves only if the loop was sure to run it,
//! and it crosses no call. A load moves if it is marked `invariant`, or if it reads private memory
//! in the frame that the loop does not write. An `invariant` load may fault, so it does not move
//! above a trapping access, which may be what guards it.
//!
//! The pass works best on rotated loops. It adds preheaders, and changes no instruction.

use std::cell::OnceCell;

use super::alias::{Object, Objects};
use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::base::{HashMap, IdVec};
use crate::ir::analysis::{Exposure, Loop, Loops};
use crate::ir::{BinaryOp, Block, Effects, Function, Inst, Mode, Ty, UnaryOp, Value, VectorOp};
use crate::machine::Class;

/// What limits the hoisting out of one loop.
#[derive(Clone, Copy, Default)]
struct Room {
    /// How many values have been hoisted, for each register class.
    hoisted: [usize; 2],
    /// The total frequency of its calls, with those of inner loops.
    calls: f32,
    /// Something in it may change or inspect the floating-point environment or the thread.
    is_unsettled: bool,
    /// The part of it that has been visited has a trapping access.
    is_checked: bool,
}

/// A value that is quick to compute stays in a loop that makes this many calls for each time that
/// it computes the value.
const MOST_CALLS: f32 = 0.5;
/// A value moves only if it then runs this many times less often.
const LEAST_GAIN: f32 = 2.0;

/// How many loops one value may leave, which bounds the work.
const MOST_LEVELS: usize = 4;

pub(crate) fn hoist(func: &mut Function, context: &Context) -> Outcome {
    let Some(outcome) = add_preheaders(func) else {
        return Outcome::UNCHANGED;
    };
    let cfg = &*func.cfg();
    let loops = &*func.loops();
    let frequencies = &func.settled_frequencies().blocks;
    let mut rooms = rooms(func, loops, frequencies, context);
    let is_certain = certain_blocks(func, loops);
    let mut defining_blocks = loops.defining_blocks(func);
    let frame = Frame {
        func,
        context,
        loops,
        writes: OnceCell::new(),
    };

    let mut moved = Vec::new();
    let mut sources = Vec::new();
    for block in loops.inner_blocks() {
        let already_moved = moved.len();
        for &value in func.body(block) {
            let inst = func[value];
            let is_private = loops
                .innermost(block)
                .is_some_and(|it| frame.is_invariant(value, it));
            let effects = match inst {
                _ if is_private => Effects::NONE,
                // Such a load may fault, so it moves on the same terms as a float operation.
                Inst::Load { access, .. } if access.mode == Mode::Invariant => Effects::FLOAT,
                _ => func.effects(value),
            };
            if effects.contains(Effects::CHECKS)
                && let Some(this) = loops.innermost(block)
            {
                rooms[this].is_checked = true;
            }
            // A 256-bit vector must not move past its `EndVectors`, even if it is only loaded.
            if !(Effects::FLOAT | Effects::THREAD).contains(effects) || func.ty(value) == Ty::V256 {
                continue;
            }
            // Comparisons and truncations need no register, as they are folded into their users.
            // They move so that their users can.
            let is_free = effects == Effects::NONE
                && matches!(inst, Inst::Compare(..) | Inst::Unary(UnaryOp::Truncate, _));
            let class = Class::of(func.ty(value)) as usize;
            let is_slow = match inst {
                Inst::Binary(BinaryOp::Mul | BinaryOp::MulHigh | BinaryOp::UMulHigh, ..) => true,
                Inst::Vector(op, lane, _) => op == VectorOp::Mul || op.is_float_arithmetic(lane),
                _ => func.ty(value).is_float(),
            };
            let mut place = block;
            for _ in 0..MOST_LEVELS {
                let Some(this) = loops.innermost(place) else {
                    break;
                };
                let preheader = entry_of(cfg, loops.all[this].header).block;
                let mut varies = is_private && !frame.is_invariant(value, this);
                func.for_each_operand(value, |operand| {
                    varies |= defining_blocks[operand].is_some_and(|it| loops.contains(this, it))
                });
                let room = &mut rooms[this];
                varies |= effects.needs_environment() && room.is_unsettled
                    || effects.contains(Effects::FLOAT) && !is_certain[place];
                varies |= room.is_checked && !is_private && matches!(inst, Inst::Load { .. });
                let fits = room.hoisted[class] < context.costs.registers
                    && (is_slow || room.calls < MOST_CALLS * frequencies[place]);
                let gains = frequencies[place] > LEAST_GAIN * frequencies[preheader];
                if varies || !(is_free || fits && gains) {
                    break;
                }
                room.hoisted[class] += usize::from(!is_free);
                place = preheader;
            }
            if place != block {
                defining_blocks[value] = Some(place);
                moved.push((place, value));
            }
        }
        if moved.len() > already_moved {
            sources.push(block);
        }
    }
    for block in sources {
        func.retain_body(block, |_, value| defining_blocks[value] == Some(block));
    }
    moved.sort_by_key(|&(place, _)| place);
    for &(place, value) in &moved {
        func.displace(value);
        func.append(place, value);
    }
    outcome | Outcome::CHANGED.only_if(!moved.is_empty())
}

/// Tells which loads from the frame are invariant in a loop.
struct Frame<'a> {
    func: &'a Function,
    context: &'a Context<'a>,
    loops: &'a Loops,
    /// The objects of the frame, and where each is written, as sorted positions in
    /// [`Loops::order`]. They are found when the first load needs them.
    writes: OnceCell<(Objects<'a>, HashMap<Object, Vec<u32>>)>,
}

impl Frame<'_> {
    /// Whether `value` is a load, within the bounds of a private object, that nothing in the loop
    /// writes.
    fn is_invariant(&self, value: Value, this: Loop) -> bool {
        let func = self.func;
        let Some(load) = func[value].as_access() else {
            return false;
        };
        let may_be_frame = match func[load.address] {
            Inst::Param => self.context.plans[func.signature].stack_size > 0,
            address => matches!(address, Inst::Slot(..)),
        };
        // After a second return from `setjmp`, a slot may hold what was stored after the loop.
        if !may_be_frame
            || load.stored.is_some()
            || load.access.is_ordered()
            || self.context.callees.names_setjmp(func)
        {
            return false;
        }
        let (objects, writes) = self.writes.get_or_init(|| {
            let objects = Objects::new(func, self.context);
            let mut writes = HashMap::<Object, Vec<u32>>::default();
            objects.for_each_frame_use(func, |object, exposure, block| {
                if exposure == Exposure::Written {
                    writes
                        .entry(object)
                        .or_default()
                        .push(self.loops.position(block));
                }
            });
            writes.values_mut().for_each(|it| it.sort_unstable());
            (objects, writes)
        });
        let Some(object) = objects.holding(func, load.address, load.offset, load.size()) else {
            return false;
        };
        let span = &self.loops.all[this].span;
        let written = writes.get(&object).map_or(&[][..], Vec::as_slice);
        let next_write = written.get(written.partition_point(|&it| it < span.start));
        objects.is_private(object) && next_write.is_none_or(|&it| it >= span.end)
    }
}

/// Returns each loop's room before anything is hoisted.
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

/// Marks the blocks that run whenever their innermost loop is entered. They are the blocks that no
/// earlier edge of the loop jumps over, up to its first exit, back edge or inner loop.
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
