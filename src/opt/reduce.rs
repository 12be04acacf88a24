//! Strength reduction of addresses, with bounds-check elimination and predictive commoning, by loop
//! versioning.
//!
//! Addresses become induction variables of their own, called cursors. Bounds checks are removed. A
//! load takes the value that the previous iteration stored, and a load of an invariant address
//! moves to the preheader if no other thread or signal handler may be writing there. On the
//! same terms, a store to such an address sinks to the loop's exits. If any of that rests on
//! assumptions, they are tested first, and a copy of the loop runs when a test fails.
//!
//! The pass needs rotated loops, and leaves copies and dead counters for a
//! [`sweep`](crate::ir::sweep()). If its cursors give a store the same base as another access, it
//! simplifies the function again. Under `--strict`:
//!
//! ```text
//! for (i = 1; i <= n; i++)                   if (it cannot wrap, and no store hits m->row) {
//!     m->row[k + i] += m->row[k + i - 1];        p = m->row + k; x = *p;
//!                                         =>     do { p++; *p = x = *p + x; } while (p != end);
//!                                            } else the loop as it was
//! ```
//!
//! The analysis is in [`induction`](super::induction). It describes a value as a [`Recurrence`],
//! `start + step * n` in iteration `n`. The set of assumptions under which that holds is its
//! [`Needs`]. The loop's [prelude](super::induction::Prelude) holds the invariant values and the
//! tests that may go into the preheader.

use super::duplicate::Copies;
use super::induction::{
    Carried, Cursors, Induction, LoopContext, MemoryAccess, Needs, Recurrence, SimpleLoop,
};
use super::preheader::add_preheaders;
use super::simplify::simplify;
use super::{Context, Outcome};
use crate::base::{HashMap, HashSet};
use crate::ir::{
    Access, BinaryOp, Block, Cond, Edge, Effects, Exit, Function, Inst, LoadOrStore, Mode, Ty,
    UnaryOp, Value, sweep,
};

// Each gain is in instructions saved in one iteration.
const FOR_CHECK: usize = 2;
const FOR_FORWARDING: usize = 4;

// A loop is worth versioning if it gains at least this much in all, and at least 1 for every so
// many of its tests and of its instructions.
const LEAST_GAIN: usize = 2;
const TESTS_PER_GAIN: usize = 3;
const SIZE_PER_GAIN: usize = 8;
/// About how many instructions a test takes, with the arithmetic for it.
const TEST_COST: usize = 4;
/// A loop that must run more iterations than this to repay its tests first tests that it will.
const FEW_ITERATIONS: usize = 3;

/// What is to be done to one loop.
#[derive(Default)]
struct Plan {
    /// The loads that give the same value in every iteration.
    invariant: Vec<(Value, Recurrence)>,
    /// The loads that read what the previous iteration stored, each with the stored value.
    forwarded: Vec<(MemoryAccess, Value)>,
    /// The stores to an invariant address that are made only once the loop is left.
    sunk: Vec<MemoryAccess>,
    /// The blocks whose bounds checks go, each with the index of the edge that stays in the loop.
    decided: Vec<(Block, usize)>,
    /// The accesses that get cursors, each with its address.
    streams: Vec<(MemoryAccess, Recurrence)>,
    /// The number of the last iteration, if the latch is to test a cursor in the place of its
    /// counter.
    last: Option<Recurrence>,
    gain: usize,
}

/// When the loop runs as it was.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fallback {
    Never,
    /// It does if a test fails, which is rare.
    Rarely,
    /// It also does if it has too few iterations to repay the tests.
    WhenShort,
}

/// Plans each simple loop that is neither cold nor the work of the vectoriser, and rewrites it
/// if the gain is worth the tests.
pub(crate) fn reduce(func: &mut Function, context: &Context) -> Outcome {
    let Some(mut outcome) = add_preheaders(func) else {
        return Outcome::UNCHANGED;
    };
    let is_warm = |it: &SimpleLoop| !func[it.header()].is_cold && !func[it.header()].is_vectorised;
    let simple_loops: Vec<_> = SimpleLoop::all(func)
        .into_iter()
        .filter_map(|it| it.1.ok())
        .filter(is_warm)
        .filter(|it| !it.is_rare(func))
        .filter(|it| it.exits.len() > 1 || it.accesses_memory(func))
        .collect();
    if simple_loops.is_empty() {
        return outcome;
    }
    let outer = LoopContext::new(func, context, &simple_loops);
    let mut copies = Copies::new();
    let mut is_worth_simplifying = false;
    for simple_loop in &simple_loops {
        // If the best plan is not worth its tests, one that needs no trip count may be.
        for may_test in [true, false] {
            let mut induction = Induction::new(func, simple_loop, &outer);
            let (plan, needs) = Plan::new(&mut induction, may_test);
            if plan.gain == 0 {
                break;
            }
            if let Some(fallback) = plan.weigh(&mut induction, needs) {
                is_worth_simplifying |= plan.unifies_bases(induction.func());
                plan.carry_out(induction, fallback, &mut copies);
                outcome |= Outcome::REWRITTEN;
                break;
            }
        }
    }
    copies.reconcile(func);
    if is_worth_simplifying {
        sweep(func);
        simplify(func, context);
    }
    outcome
}

impl Plan {
    /// Returns the best plan for a loop, and the assumptions that it needs. Without `may_test`, the
    /// plan makes no assumption whose test needs the trip count.
    fn new(induction: &mut Induction, may_test: bool) -> (Plan, Needs) {
        let mut plan = Plan::default();
        let mut all = Needs::NONE;
        // `accept` returns whether the plan may rely on these assumptions, and if so adds them to
        // `all`.
        let mut accept = |induction: &Induction, needs: Needs| {
            let is_accepted =
                induction.is_testable(needs) && (may_test || !induction.needs_count(needs));
            all |= if is_accepted { needs } else { Needs::NONE };
            is_accepted
        };
        for (exit, needs) in induction.checks() {
            if let Some((needs, staying)) = needs.zip(exit.staying)
                && accept(induction, needs)
            {
                let block = induction.simple_loop.blocks[exit.from];
                plan.decided.push((block, staying));
            }
        }
        let mut moving = Vec::new();
        for access in induction.accesses.clone() {
            if let Some(load) = induction.recurrence(access.inst)
                && accept(induction, load.needs)
            {
                plan.invariant.push((access.inst, load));
            } else if let Some((stored, needs)) = feeder(induction, &access)
                && accept(induction, needs)
            {
                plan.forwarded.push((access, stored));
            } else if let Some(needs) = plan.sinking(induction, &access)
                && accept(induction, needs)
            {
                plan.sunk.push(access);
            } else if let Some(address) = access.address
                && !address.is_invariant()
                && induction.is_testable(address.needs)
            {
                moving.push((access, address));
            }
        }
        plan.gain = plan.invariant.len()
            + plan.sunk.len()
            + FOR_CHECK * plan.decided.len()
            + FOR_FORWARDING * plan.forwarded.len();

        moving.retain(|it| may_test || !induction.needs_count(it.1.needs));
        // The shortest steps go first, since longer ones can scale their cursors.
        moving.sort_by_key(|it| it.1.step.as_constant().map_or(u64::MAX, i64::unsigned_abs));
        if may_test {
            plan.last = induction.last_iteration();
        }
        let mut cursors = plan.cursors(induction);
        let mut seen = HashSet::default();
        // `before` counts the instructions that the loop now spends on its addresses and its
        // counter.
        let mut before = usize::from(plan.last.is_some());
        for &(access, address) in &moving {
            let is_always = induction.simple_loop.is_always[access.place];
            cursors.provide(&mut induction.prelude, address, is_always);
            before += address_work(induction, access.inst, &mut seen);
        }
        let after = cursors.added().max(usize::from(plan.last.is_some()));
        if before > after {
            plan.gain += before - after;
            plan.streams = moving;
            for recurrence in plan.streams.iter().map(|it| it.1).chain(plan.last) {
                all |= recurrence.needs;
            }
        } else {
            plan.last = None;
        }
        (plan, all)
    }

    /// Returns the assumptions under which `store` can wait until the loop is left. Every iteration
    /// must make it, to one address, before anything that could leave the loop. Any load of its
    /// bytes must be forwarded.
    fn sinking(&self, induction: &mut Induction, store: &MemoryAccess) -> Option<Needs> {
        let address = store
            .address
            .filter(|it| it.is_invariant() && store.stored.is_some())?;
        let simple_loop = induction.simple_loop;
        let func = induction.func();
        let is_decided = |from: usize| {
            self.decided
                .iter()
                .any(|it| it.0 == simple_loop.blocks[from])
        };
        let may_trap = |value: Value| match func[value].as_access() {
            Some(it) => it.access.is_trapping(),
            None => func.effects(value).contains(Effects::TRAPS),
        };
        let is_seen = |load: &MemoryAccess| {
            load.stored.is_none()
                && load
                    .address
                    .is_some_and(|it| it.is_invariant() && it.start == address.start)
                && !self.forwarded.iter().any(|it| it.0.inst == load.inst)
        };
        let is_possible = !induction.may_race(store.inst)
            && simple_loop.is_always[store.place]
            && !simple_loop.exits.is_empty()
            && (simple_loop.exits.iter())
                .all(|it| is_decided(it.from) || it.from >= store.place && it.staying.is_some())
            && !simple_loop.values(func).any(may_trap)
            && !induction.accesses.iter().any(is_seen);
        Some(address.needs | is_possible.then(|| induction.assume_unobserved(store.inst))??)
    }

    /// Whether the cursors will give one base to two accesses that had different ones, of which one
    /// is a store. Then `simplify` may find loads and stores to remove, and `slp` ones to pack.
    fn unifies_bases(&self, func: &Function) -> bool {
        let old_base = |it: &MemoryAccess| func[it.inst].as_access().map(|it| it.address);
        let mut stores = self.streams.iter().filter(|it| it.0.stored.is_some());
        stores.any(|(store, to)| {
            self.streams.iter().any(|(other, at)| {
                (at.start.base, at.step) == (to.start.base, to.step)
                    && old_base(other) != old_base(store)
            })
        })
    }

    /// Adds the tests for `needs`. Returns `None` if the plan is not worth them.
    fn weigh(&self, induction: &mut Induction, needs: Needs) -> Option<Fallback> {
        let tests = induction.justify(needs)?;
        if tests == 0 {
            return Some(Fallback::Never);
        }
        let is_worth = self.gain * TESTS_PER_GAIN >= tests
            && self.gain * SIZE_PER_GAIN >= induction.simple_loop.size
            && self.gain >= LEAST_GAIN;
        if !is_worth {
            return None;
        }
        let repaying = (tests * TEST_COST).div_ceil(self.gain);
        let trips = induction.simple_loop.measured_trips(induction.func());
        if trips.is_some_and(|it| it < repaying as f32) {
            return None;
        }
        let last = induction
            .last_iteration()
            .filter(|_| induction.needs_count(needs));
        match last.map(|it| (it.start, it.start.as_constant())) {
            Some((_, Some(last))) if last < repaying as i64 => None,
            Some((last, None)) if repaying > FEW_ITERATIONS => {
                let relation = (last, Cond::Uge, (repaying as i64 - 1).into());
                induction.prelude.require_first(relation);
                Some(Fallback::WhenShort)
            }
            _ => Some(Fallback::Rarely),
        }
    }

    /// Returns the cursors that the loop has before any are added. If the latch keeps its test, the
    /// loop's own counters stay, and so can serve.
    fn cursors(&self, induction: &mut Induction) -> Cursors {
        let mut cursors = Cursors::new(induction.outer.context.costs.largest_scale);
        for param in induction
            .func()
            .params(induction.simple_loop.header())
            .to_vec()
        {
            if self.last.is_none()
                && induction.func().ty(param) == Ty::Long
                && let Some(it) = induction.recurrence(param)
                && it.needs == Needs::NONE
            {
                cursors.adopt(param, it);
            }
        }
        cursors
    }

    /// Rewrites the loop. If there are tests, a copy of the original is made first, for when they
    /// fail.
    fn carry_out(self, mut induction: Induction, fallback: Fallback, copies: &mut Copies) {
        let mut cursors = self.cursors(&mut induction);
        let simple_loop = induction.simple_loop;
        let prelude = &mut induction.prelude;
        let header = simple_loop.header();
        let latch = simple_loop.latch.block;
        let entry = prelude.func.edge(simple_loop.entry.edge());
        let mut preheader = simple_loop.entry.block;
        if fallback != Fallback::Never {
            let plain = copies.of_loop(prelude.func, &simple_loop.blocks);
            if fallback == Fallback::Rarely {
                plain.iter().for_each(|&it| prelude.func.mark_cold(it));
            }
            let target = plain[0];
            preheader = prelude.place_tests(preheader, Edge { target, ..entry });
        }

        // A forwarded load becomes a parameter. The preheader makes the first iteration's load.
        let mut carried = Vec::new();
        for (load, next) in self.forwarded {
            let ty = prelude.func.ty(next);
            let address = load.address.expect("it has a feeder").start;
            let address = prelude.value(address, Ty::Long);
            let mut access = Access::plain(load.width);
            if prelude.func[load.inst].is_trapping() {
                access.mode = Mode::Trapping;
            }
            let first = prelude.make(Inst::load(access, address, 0), ty);
            prelude.supply(preheader, first);
            let param = prelude.func.add(Inst::Param, ty);
            prelude.func[load.inst] = match prelude.func[load.inst] {
                Inst::Load { access, .. } if load.width < prelude.func.ty(load.inst).width() => {
                    Inst::Unary(UnaryOp::extend(load.width, access.signed), param)
                }
                _ => Inst::Copy(param),
            };
            carried.push(Carried { param, first, next });
        }
        for (load, recurrence) in self.invariant {
            let value = prelude.placed_value(preheader, recurrence.start, prelude.func.ty(load));
            prelude.func[load] = Inst::Copy(value);
        }
        // For each access, this has the instructions that compute its new address.
        let mut address_code = HashMap::<Value, Vec<Value>>::default();
        for (access, stream) in self.streams {
            let code = address_code.entry(access.inst).or_default();
            cursors.provide(prelude, stream, simple_loop.is_always[access.place]);
            let (address, offset) = cursors.address(prelude, stream, code);
            code.iter()
                .for_each(|&it| prelude.supply_operands(preheader, it));
            if let Some(old) = prelude.func[access.inst].as_access() {
                prelude.func[access.inst] = LoadOrStore {
                    address,
                    offset,
                    ..old
                }
                .inst();
            }
        }
        for &block in &simple_loop.blocks {
            let mut body = Vec::new();
            for &value in prelude.func.body(block) {
                body.extend(address_code.remove(&value).unwrap_or_default());
                body.push(value);
            }
            prelude.func.set_body(block, &body);
        }
        let trip_count = self.last.map(|it| it.start.plus(1));
        let (stepped, goes_on) = cursors.close(prelude, [preheader, latch], 1, trip_count);

        let func = &mut *prelude.func;
        func.set_exit(preheader, Exit::Jump, &[entry]);
        for Carried { param, first, next } in carried.into_iter().chain(stepped) {
            func.set_params(header, &[func.params(header), &[param]].concat());
            func.add_arg(func[preheader].edges.positions().start, first);
            func.add_arg(simple_loop.latch.edge(), next);
        }
        if let Some(goes_on) = goes_on {
            let mut edges = func.edges(latch).to_vec();
            edges.sort_by_key(|it| it.target != header);
            func.set_exit(latch, Exit::Branch(goes_on), &edges);
        }
        for (block, edge) in self.decided {
            func.decide(block, func[block].edges.positions().start + edge);
        }
        if !self.sunk.is_empty() {
            sink(func, simple_loop, &self.sunk, copies);
        }
    }
}

/// Moves stores from a loop to a new block on each edge that leaves it.
fn sink(
    func: &mut Function,
    simple_loop: &SimpleLoop,
    stores: &[MemoryAccess],
    copies: &mut Copies,
) {
    for &block in &simple_loop.blocks {
        // Memory now lags behind the source program throughout the loop.
        func.retain_body(block, |func, value| {
            func.displace(value);
            !stores.iter().any(|it| it.inst == value)
        });
        let loc = func.displaced(func[block].loc);
        func.set_exit_loc(block, loc);
        for edge in func[block].edges.positions() {
            if simple_loop.blocks.contains(&func.edge(edge).target) {
                continue;
            }
            func.split_edge(edge);
            let leaving = func.edge(edge).target;
            for store in stores {
                let copy = func.values.push(func.values[store.inst]);
                func.append(leaving, copy);
            }
            copies.join(func, &[leaving], simple_loop.header());
        }
    }
}

/// Looks for a store that, in each iteration, writes what `load` reads in the next. Returns the
/// stored value, and the assumptions under which the load gives it.
fn feeder(induction: &mut Induction, load: &MemoryAccess) -> Option<(Value, Needs)> {
    if load.stored.is_some() {
        return None;
    }
    let from = load.address?;
    let step = from.step.as_constant()?;
    let mut ty = induction.func().ty(load.inst);
    // A narrow load is forwarded from a stored word, which `carry_out` extends.
    if load.width != ty.width() {
        ty = Ty::Word;
    }
    let later = induction
        .accesses
        .iter()
        .skip_while(|it| it.inst != load.inst);
    let (store, stored, to) = later
        .filter_map(|it| Some((*it, it.stored?, it.address?)))
        .find(|(store, stored, to)| {
            (to.start, to.step, store.width) == (from.start.plus(step), from.step, load.width)
                && induction.func().ty(*stored) == ty
        })?;
    let elements_overlap = step != 0 && step.unsigned_abs() < load.width.bytes().into();
    if elements_overlap || !induction.simple_loop.is_always[store.place] {
        return None;
    }
    // Only a trapping store shows that a trapping load of its bytes would not have faulted.
    let [load_traps, store_traps] =
        [load, &store].map(|it| induction.func()[it.inst].is_trapping());
    if load_traps && !store_traps || !induction.may_fault_early(load.inst) {
        return None;
    }
    let mut needs = from.needs | to.needs | induction.reaching(load.place)?;
    needs |= induction.assume_undisturbed(load.inst, Some(store.inst))?;
    Some((stored, needs))
}

/// Counts the instructions that compute the address of a load or store in each iteration, beyond
/// what an addressing mode does. Values in `seen` have been counted for another access.
fn address_work(induction: &mut Induction, inst: Value, seen: &mut HashSet<Value>) -> usize {
    let Some(LoadOrStore { address, .. }) = induction.func()[inst].as_access() else {
        return 0;
    };
    let largest_scale = induction.outer.context.costs.largest_scale;
    let func = induction.func();
    // An addressing mode can scale its index by up to 8, so such a shift is free.
    let unscaled = |value| match func[value] {
        Inst::Binary(BinaryOp::Shl, index, count) if matches!(func.as_bits(count), Some(..4)) => {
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
        if seen.insert(value)
            && induction
                .recurrence(value)
                .is_some_and(|it| !it.is_invariant())
        {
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
