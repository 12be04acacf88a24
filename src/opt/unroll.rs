//! Replaces a loop of a few rounds with a copy of its body for each.
//!
//! The counter is then a constant in each copy, so small arrays are only accessed at constant
//! offsets, and can be promoted.

use super::alias::Objects;
use super::duplicate::Copies;
use super::induction::Shape;
use super::preheader::add_preheaders;
use super::promote::LARGEST_SLOT;
use super::{Context, Outcome};
use crate::base::HashSet;
use crate::ir::fold::Outcomes;
use crate::ir::{BinaryOp, Exit, Function, Inst, Mode, Value};

const MOST_ROUNDS: usize = 16;
const FEW_ROUNDS: usize = 4;
/// In instructions: for a loop of few rounds or over a small slot, and for any other.
const LARGEST_RESULT: usize = 160;
const LARGEST_OTHER_RESULT: usize = 48;
/// How many levels of a nest are unrolled.
const MOST_LEVELS: usize = 2;

/// What a loop's test comes to.
struct Course {
    /// The test's place in the loop, and which of its edges stays in.
    test: usize,
    staying: usize,
    /// How often it does.
    repeats: usize,
}

pub(crate) fn unroll(func: &mut Function, context: &Context) -> Outcome {
    let mut changed = false;
    for _ in 0..MOST_LEVELS {
        if find(func).is_empty() {
            break;
        }
        add_preheaders(func);
        let (mut copies, mut is_nested) = (Copies::new(), false);
        let (found, loops, objects) = (find(func), func.loops(), Objects::new(func));
        for (course, shape) in found {
            mark_repeated_accesses(func, context, &objects, &shape);
            is_nested |= loops.innermost(shape.entry.block).is_some();
            repeat(func, &shape, &course, &mut copies);
        }
        copies.reconcile(func);
        changed = true;
        if !is_nested {
            break;
        }
        super::sweep(func);
    }
    Outcome::rewritten(changed)
}

fn find(func: &Function) -> Vec<(Course, Shape)> {
    let shapes = Shape::all(func).into_iter().filter_map(|it| it.1.ok());
    shapes
        .filter_map(|it| Some((course(func, &it)?, it)))
        .filter(|(course, shape)| is_worth(func, shape, course.repeats))
        .collect()
}

/// In straight code, loads from one address become one load, and so do stores. That would be wrong
/// for a loop that polls memory or drives a device, so such accesses are marked before it is copied.
fn mark_repeated_accesses(
    func: &mut Function,
    context: &Context,
    objects: &Objects,
    shape: &Shape,
) {
    let mut varying = HashSet::<Value>::default();
    let mut fixed = Vec::new();
    let mut stored = Vec::new();
    for (&block, &is_always) in shape.blocks.iter().zip(&shape.is_always) {
        varying.extend(func.params(block));
        for &value in func.body(block) {
            let mut varies = false;
            func.for_each_operand(value, |it| varies |= varying.contains(&it));
            if varies {
                varying.insert(value);
            }
            if let Some((access, address, offset)) = func[value].as_access()
                && !varying.contains(&address)
                && objects.may_race(func, context, value)
            {
                let place = (access.width, address, offset);
                fixed.push((value, place));
                if is_always && matches!(func[value], Inst::Store { .. }) {
                    stored.push(place);
                }
            }
        }
    }
    for (value, place) in fixed {
        match &mut func[value] {
            // A load may take what the loop itself has stored.
            Inst::Load { .. } if stored.contains(&place) => {}
            Inst::Load { access, .. } | Inst::Store { access, .. } => access.mode = Mode::Repeated,
            _ => {}
        }
    }
}

/// The loop itself serves as the last round.
fn repeat(func: &mut Function, shape: &Shape, course: &Course, copies: &mut Copies) {
    let decide = |func: &mut Function, block, edge| {
        func.decide(block, func[block].edges.positions().start + edge)
    };
    let mut arrival = shape.entry.edge();
    for _ in 0..course.repeats {
        let blocks = copies.of_loop(func, &shape.blocks);
        decide(func, blocks[course.test], course.staying);
        let mut edges = func[blocks[blocks.len() - 1]].edges.positions();
        let back = edges
            .find(|&it| func.edge(it).target == blocks[0])
            .expect("the last block is the latch");
        func.redirect(std::mem::replace(&mut arrival, back), blocks[0]);
    }
    func.redirect(arrival, shape.header());
    decide(func, shape.blocks[course.test], 1 - course.staying);
}

fn course(func: &Function, shape: &Shape) -> Option<Course> {
    let plus_constant = |value: Value| match func[value] {
        Inst::Binary(BinaryOp::Add, base, it) if let Some(bits) = func.as_bits(it) => (base, bits),
        _ => (value, 0),
    };
    shape
        .ways_out
        .iter()
        .filter(|it| shape.is_always[it.from])
        .find_map(|way| {
            let Exit::Branch(condition) = func[shape.blocks[way.from]].exit else {
                return None;
            };
            let Inst::Compare(cond, tested, bound) = func[condition] else {
                return None;
            };
            let ((counter, ahead), ty) = (plus_constant(tested), func.ty(tested));
            let index = func
                .params(shape.header())
                .iter()
                .position(|&it| it == counter)?;
            let first = func.as_bits(func.arg(shape.entry.edge(), index))?;
            let (stepped, step) = plus_constant(func.arg(shape.latch.edge(), index));
            let (bound, staying) = (func.as_bits(bound)?, way.staying?);
            let leaves = |round: u64| {
                let bits = first
                    .wrapping_add(ahead)
                    .wrapping_add(step.wrapping_mul(round));
                let holds = Outcomes::between(ty, bits & ty.width().mask(), bound)
                    .and_then(|it| it.decide(cond));
                holds == Some(staying == 1)
            };
            (stepped == counter && !ty.is_float()).then_some(())?;
            Some(Course {
                test: way.from,
                staying,
                repeats: (0..=MOST_ROUNDS as u64).position(leaves)?,
            })
        })
}

fn is_worth(func: &Function, shape: &Shape, rounds: usize) -> bool {
    let indexes_small_slot = shape.values(func).any(|value| match func[value] {
        Inst::Binary(BinaryOp::Add, base, _) => {
            matches!(func[base], Inst::Slot(slot, _) if func.slots[slot].size <= LARGEST_SLOT)
        }
        _ => false,
    });
    let largest = match rounds {
        _ if func[shape.header()].is_cold => 0,
        _ if rounds <= FEW_ROUNDS || indexes_small_slot => LARGEST_RESULT,
        _ => LARGEST_OTHER_RESULT,
    };
    rounds * shape.size <= largest
}
