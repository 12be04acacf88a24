//! Takes out of each round of a loop what follows from the round before, or from the first.
//!
//! This is strength reduction, with loop versioning. Addresses become cursors, bounds checks go, a
//! load takes what the last round stored, and a load of one address is made once if the loop cannot
//! be polling it. If that rests on assumptions, they are tested first, and a cold copy of the loop
//! runs when a test fails. Under `--strict`:
//!
//! ```text
//! for (i = 1; i <= n; i++)                   if (it cannot wrap, and no store hits m->row) {
//!     m->row[k + i] += m->row[k + i - 1];        p = m->row + k; x = *p;
//!                                         =>     do { p++; *p = x = *p + x; } while (p != end);
//!                                            } else the loop as it was
//! ```

use super::duplicate::Copies;
use super::induction::{Cursors, Induction, Needs, Recurrence, Scene, Shape, Touch};
use super::preheader::add_preheaders;
use super::{Context, Outcome};
use crate::base::HashSet;
use crate::ir::{Access, BinaryOp, Block, Edge, Exit, Function, Inst, Ty, UnaryOp, Value};

// Each is in instructions saved in a round.
const FOR_CHECK: usize = 2;
const FOR_FORWARDING: usize = 4;

// A loop is worth tests and a copy if it saves this much, and one for every so many of its tests
// and of its instructions.
const LEAST_GAIN: usize = 2;
const TESTS_PER_GAIN: usize = 3;
const SIZE_PER_GAIN: usize = 8;

#[derive(Default)]
struct Plan {
    /// Loads that no round changes.
    fixed: Vec<(Value, Recurrence)>,
    /// Loads of what the round before has stored, with that value.
    forwarded: Vec<(Touch, Value)>,
    /// Blocks, with the edge that each always takes.
    decided: Vec<(Block, usize)>,
    /// The accesses that get cursors.
    streams: Vec<(Touch, Recurrence)>,
    /// The latch tests a cursor, with this for the last round.
    last: Option<Recurrence>,
    gain: usize,
}

pub(crate) fn reduce(func: &mut Function, context: &Context) -> Outcome {
    if !add_preheaders(func) {
        return Outcome::UNCHANGED;
    }
    let is_warm = |it: &Shape| !func[it.header()].is_cold && !func[it.header()].is_remainder;
    let shapes: Vec<_> = Shape::all(func)
        .into_iter()
        .filter_map(|it| it.1.ok())
        .filter(is_warm)
        .filter(|it| it.ways_out.len() > 1 || it.touches_memory(func))
        .collect();
    let (scene, mut copies, mut changed) = (Scene::new(context, &shapes), Copies::new(), false);
    for shape in &shapes {
        for may_test in [true, false] {
            let mut induction = Induction::new(func, shape, &scene);
            let (plan, needs) = Plan::new(&mut induction, may_test);
            if plan.gain == 0 {
                break;
            }
            let tests = induction.justify(needs);
            let is_worth = tests.is_some_and(|tests| {
                tests == 0
                    || plan.gain * TESTS_PER_GAIN >= tests
                        && plan.gain * SIZE_PER_GAIN >= shape.size
                        && plan.gain >= LEAST_GAIN
            });
            if is_worth {
                plan.carry_out(induction, tests != Some(0), &mut copies);
                changed = true;
                break;
            }
        }
    }
    copies.reconcile(func);
    Outcome::rewritten(changed)
}

impl Plan {
    fn new(induction: &mut Induction, may_test: bool) -> (Plan, Needs) {
        let (mut plan, mut all) = (Plan::default(), Needs::NONE);
        let mut accept = |induction: &Induction, needs: Needs| {
            let is_accepted =
                induction.is_testable(needs) && (may_test || !induction.needs_count(needs));
            all |= if is_accepted { needs } else { Needs::NONE };
            is_accepted
        };
        for (way, needs) in induction.checks() {
            if let Some((needs, staying)) = needs.zip(way.staying)
                && accept(induction, needs)
            {
                plan.decided
                    .push((induction.shape.blocks[way.from], staying));
            }
        }
        let mut moving = Vec::new();
        for touch in induction.touches.clone() {
            if let Some(fixed) = induction.recurrence(touch.by)
                && accept(induction, fixed.needs)
            {
                plan.fixed.push((touch.by, fixed));
            } else if let Some((stored, needs)) = feeder(induction, &touch)
                && accept(induction, needs)
            {
                plan.forwarded.push((touch, stored));
            } else if let Some(address) = touch
                .address
                .filter(|it| !it.is_fixed() && induction.is_testable(it.needs))
            {
                moving.push((touch, address));
            }
        }
        plan.gain = plan.fixed.len()
            + FOR_CHECK * plan.decided.len()
            + FOR_FORWARDING * plan.forwarded.len();

        moving.retain(|it| may_test || !induction.needs_count(it.1.needs));
        moving.sort_by_key(|it| it.1.step.as_constant().map_or(u64::MAX, i64::unsigned_abs));
        plan.last = induction.last_round().filter(|_| may_test);
        let mut cursors = plan.cursors(induction);
        let mut seen = HashSet::default();
        let mut before = usize::from(plan.last.is_some());
        for &(touch, address) in &moving {
            let is_always = induction.shape.is_always[touch.place];
            cursors.provide(&mut induction.prelude, address, is_always);
            before += address_work(induction, touch.by, &mut seen);
        }
        match before.saturating_sub(cursors.added().max(usize::from(plan.last.is_some()))) {
            0 => plan.last = None,
            gain => {
                (plan.gain, plan.streams) = (plan.gain + gain, moving);
                let needs = plan
                    .streams
                    .iter()
                    .map(|it| it.1)
                    .chain(plan.last)
                    .map(|it| it.needs);
                all = needs.fold(all, |all, it| all | it);
            }
        }
        (plan, all)
    }

    /// Where the latch keeps its test, the counters that it has serve as cursors.
    fn cursors(&self, induction: &mut Induction) -> Cursors {
        let mut cursors = Cursors::new(induction.scene.context.costs.largest_scale);
        for param in induction.func().params(induction.shape.header()).to_vec() {
            if self.last.is_none()
                && induction.func().ty(param) == Ty::Long
                && let Some(it) = induction
                    .recurrence(param)
                    .filter(|it| it.needs == Needs::NONE)
            {
                cursors.adopt(param, it);
            }
        }
        cursors
    }

    fn carry_out(self, mut induction: Induction, has_tests: bool, copies: &mut Copies) {
        let mut cursors = self.cursors(&mut induction);
        let (shape, prelude) = (induction.shape, &mut induction.prelude);
        let (header, latch) = (shape.header(), shape.latch.block);
        let entry = prelude.func.edge(shape.entry.edge());
        let mut preheader = shape.entry.block;
        if has_tests {
            let plain = copies.of_loop(prelude.func, &shape.blocks);
            plain.iter().for_each(|&it| prelude.func.mark_cold(it));
            preheader = prelude.place_tests(
                preheader,
                Edge {
                    target: plain[0],
                    ..entry
                },
            );
        }

        let mut carried = Vec::new();
        for (touch, stored) in self.forwarded {
            let ty = prelude.func.ty(stored);
            let address = touch.address.expect("it has a feeder").start;
            let (access, address) = (
                Access::plain(touch.access.width),
                prelude.value(address, Ty::Long),
            );
            let first = prelude.make(
                Inst::Load {
                    access,
                    address,
                    offset: 0,
                },
                ty,
            );
            prelude.supply(preheader, first);
            let param = prelude.func.add(Inst::Param, ty);
            prelude.func[touch.by] = match access.width == prelude.func.ty(touch.by).width() {
                true => Inst::Copy(param),
                false => Inst::Unary(UnaryOp::extend(access.width, touch.access.signed), param),
            };
            carried.push([param, first, stored]);
        }
        for (load, fixed) in self.fixed {
            let value = prelude.value(fixed.start, prelude.func.ty(load));
            prelude.supply(preheader, value);
            prelude.func[load] = Inst::Copy(value);
        }
        let mut sums = Vec::new();
        for (touch, stream) in self.streams {
            let mut own = Vec::new();
            cursors.provide(prelude, stream, shape.is_always[touch.place]);
            let parts = cursors.address(prelude, stream, &mut own);
            own.iter()
                .for_each(|&it| prelude.supply_operands(preheader, it));
            if let Inst::Load {
                address, offset, ..
            }
            | Inst::Store {
                address, offset, ..
            } = &mut prelude.func[touch.by]
            {
                (*address, *offset) = parts;
            }
            sums.push((touch.by, own));
        }
        for &block in &shape.blocks {
            let sums_for = |value| {
                sums.iter()
                    .filter(move |it| it.0 == value)
                    .flat_map(|it| it.1.iter().copied())
            };
            let body = Vec::from_iter(
                prelude
                    .func
                    .body(block)
                    .iter()
                    .flat_map(|&it| sums_for(it).chain([it])),
            );
            prelude.func.set_body(block, &body);
        }
        let rounds = self.last.map(|it| it.start.plus(1));
        let (stepped, goes_on) = cursors.close(prelude, [preheader, latch], 1, rounds);

        let func = &mut *prelude.func;
        func.set_exit(preheader, Exit::Jump, &[entry]);
        for [param, first, next] in carried.into_iter().chain(stepped) {
            func.set_params(header, &[func.params(header), &[param]].concat());
            func.add_arg(func[preheader].edges.positions().start, first);
            func.add_arg(shape.latch.edge(), next);
        }
        if let Some(goes_on) = goes_on {
            let mut edges = func.edges(latch).to_vec();
            edges.sort_by_key(|it| it.target != header);
            func.set_exit(latch, Exit::Branch(goes_on), &edges);
        }
        for (block, edge) in self.decided {
            func.decide(block, func[block].edges.positions().start + edge);
        }
    }
}

/// If each round stores what `load` reads in the next: that value.
fn feeder(induction: &mut Induction, load: &Touch) -> Option<(Value, Needs)> {
    let from = load.address.filter(|_| load.stored.is_none())?;
    let (step, width) = (from.step.as_constant()?, load.access.width);
    let ty = induction.func().ty(load.by);
    let later = induction.touches.iter().skip_while(|it| it.by != load.by);
    let (store, stored, to) = later
        .filter_map(|it| Some((*it, it.stored?, it.address?)))
        .find(|(store, stored, to)| {
            (to.start, to.step, store.access.width) == (from.start.plus(step), from.step, width)
                && induction.func().ty(*stored) == if width == ty.width() { ty } else { Ty::Word }
        })?;
    (induction.shape.is_always[store.place]
        && (step == 0 || step.unsigned_abs() >= width.bytes().into()))
    .then_some(())?;
    let needs = from.needs | to.needs | induction.reaching(load.place)?;
    Some((
        stored,
        needs | induction.assume_undisturbed(load.by, Some(store.by))?,
    ))
}

/// The instructions that go into an address, beyond what an addressing mode does.
fn address_work(induction: &mut Induction, touch: Value, seen: &mut HashSet<Value>) -> usize {
    let (Inst::Load { address, .. } | Inst::Store { address, .. }) = induction.func()[touch] else {
        return 0;
    };
    let largest_scale = induction.scene.context.costs.largest_scale;
    let func = induction.func();
    let unscaled = |value| match func[value] {
        Inst::Binary(BinaryOp::Shl, index, count)
            if func
                .as_bits(count)
                .is_some_and(|it| it < 4 && largest_scale > 0) =>
        {
            index
        }
        _ => value,
    };
    let mut work = match func[address] {
        Inst::Binary(BinaryOp::Add, a, b) if largest_scale > 0 => vec![unscaled(a), unscaled(b)],
        _ => vec![address],
    };
    let mut total = 0;
    while let Some(value) = work.pop() {
        if seen.insert(value) && induction.recurrence(value).is_some_and(|it| !it.is_fixed()) {
            total += match induction.func()[value] {
                Inst::Param | Inst::Unary(UnaryOp::Truncate | UnaryOp::ZeroExtend32, _) => 0,
                Inst::Binary(BinaryOp::Mul, ..) => 2,
                _ => 1,
            };
            induction.func().for_each_operand(value, |it| work.push(it));
        }
    }
    total
}
