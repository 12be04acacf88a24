//! The loop vectoriser: puts a vector loop, which runs one scalar iteration in each lane, in front
//! of a counted loop.
//!
//! The scalar loop stays. It runs the iterations that are left over, and all of them if a run-time
//! test fails. The pass needs rotated loops whose addresses have not been strength-reduced.
//!
//! ```text
//! for (i = 0; i < n; i++)            if (n >= 4 && a is not just ahead of b)
//!     a[i] = b[i] + k;         =>        for (i = 0; i < (n & -4); i += 4) a[i..i+4] = b[i..i+4] + {k, k, k, k};
//!                                    for (; i < n; i++) a[i] = b[i] + k;
//! ```
//!
//! [`body`] decides whether the loop is of the right kind, [`lanes`] computes each of its values in
//! lanes as narrow as they can be, and [`ops`] picks the vector operations. [`pages`] keeps the
//! faults of trapping accesses exact, and [`pairs`] widens a loop that has vectors already.
//!
//! The [*prelude*](crate::opt::induction::Prelude) holds the invariant values and the tests that
//! may go into the loop's preheader. A value's [*needs*](crate::opt::induction::Needs) are the
//! assumptions that those tests must justify for it.

mod accumulate;
mod arithmetic;
mod body;
mod fields;
mod lanes;
mod masks;
mod ops;
mod pages;
mod pairs;
mod range;
mod reduction;
mod stream;

use super::duplicate::Copies;
use super::induction::{Induction, LoopContext, Refusal, SimpleLoop, Sum};
use super::preheader::add_preheaders;
use super::{Context, Outcome};
use crate::ir::{
    BinaryOp, Block, Cond, Edge, Exit, Function, Inst, Lane, Ty, Value, VectorOp, Width,
};
use body::Body;
use lanes::Lanes;

/// A result, or the reason why the loop is not vectorised.
type Verdict<T> = Result<T, Refusal>;

/// A loop of no more instructions than this takes two vectors at a time, if one has only four
/// lanes.
const LARGEST_DOUBLED: usize = 12;
/// The most run-time tests in front of one loop.
const MOST_TESTS: usize = 14;
/// How many times fewer instructions the vector loop must run than the scalar one, in tenths.
const LEAST_GAIN: usize = 15;

pub(crate) fn vectorise(func: &mut Function, context: &Context) -> Outcome {
    let has = |ty| (context.costs.has_vector)(VectorOp::Add, Lane::Byte, ty, context.features);
    let Some(widest) = [Ty::V256, Ty::V128].into_iter().find(|&it| has(it)) else {
        return Outcome::UNCHANGED;
    };
    let Some(mut outcome) = add_preheaders(func) else {
        return Outcome::UNCHANGED;
    };
    let remark = |func: &mut Function, header, refusal: Refusal| {
        if context.facts.wants_remarks {
            func.remarks
                .push((header, format!("not vectorised: {}", refusal.reason())));
        }
    };
    let mut simple_loops = Vec::new();
    for (header, simple_loop) in SimpleLoop::all(func) {
        let simple_loop = simple_loop.and_then(|simple_loop| {
            body::screen(func, &simple_loop, widest)?;
            let frequencies = func.settled_frequencies();
            let is_cold = frequencies.is_cold[simple_loop.entry.block] || func[header].is_cold;
            if is_cold || simple_loop.is_rare(func) {
                Err(Refusal::Cold)
            } else {
                Ok(simple_loop)
            }
        });
        match simple_loop {
            Ok(simple_loop) => simple_loops.push(simple_loop),
            Err(refusal) => remark(func, header, refusal),
        }
    }
    if simple_loops.is_empty() {
        return outcome;
    }
    let outer = LoopContext::new(func, context, &simple_loops);
    let mut copies = Copies::new();
    for simple_loop in &simple_loops {
        let verdict = pages::are_needed(func, simple_loop).and_then(|is_paged| {
            if !is_paged {
                let induction = Induction::new(func, simple_loop, &outer);
                return attempt(induction, widest, false, &mut copies).map(drop);
            }
            outcome |= Outcome::CHANGED;
            let resumed = pages::open(func, simple_loop);
            let induction = Induction::new(func, &resumed, &outer);
            let verdict = attempt(induction, widest, true, &mut copies);
            match verdict {
                Ok(stride) => pages::close(func, simple_loop, resumed.entry.block, stride),
                Err(_) => func.clear_block(resumed.entry.block),
            }
            verdict.map(drop)
        });
        match verdict {
            Ok(()) => outcome |= Outcome::REWRITTEN,
            Err(refusal) => remark(func, simple_loop.header(), refusal),
        }
    }
    copies.reconcile(func);
    outcome
}

/// Vectorises one loop, with vectors no wider than `widest`, and returns how many iterations a
/// vector iteration runs. The graph is not changed until nothing can refuse it.
fn attempt(
    mut induction: Induction,
    widest: Ty,
    is_paged: bool,
    copies: &mut Copies,
) -> Verdict<i64> {
    let body = Body::new(&mut induction)?;
    let widths = body.streams.iter().map(|it| it.access.width);
    let narrowest = if body.is_paired {
        Width::V128
    } else {
        widths.fold(Width::Word, Width::min)
    };
    let lanes_of = |ty: Ty| i64::from(ty.bytes() / narrowest.bytes());
    let trip_count = body.last.plus(1);
    let ty = match trip_count.as_constant() {
        Some(trip_count) if trip_count < lanes_of(Ty::V128) => return Err(Refusal::Short),
        Some(trip_count)
            if trip_count % lanes_of(widest) != 0 && trip_count < 4 * lanes_of(widest) =>
        {
            Ty::V128
        }
        _ => widest,
    };
    let mut stride = lanes_of(ty);
    if stride == 1 {
        return Err(Refusal::Short);
    }
    let is_tiny =
        induction.simple_loop.size <= LARGEST_DOUBLED && ty == Ty::V128 && narrowest == Width::Word;
    if is_tiny
        && trip_count
            .as_constant()
            .is_none_or(|it| it % (2 * stride) == 0)
    {
        stride *= 2;
    }
    let simple_loop = induction.simple_loop;
    let trips = simple_loop.measured_trips(induction.func());
    if trip_count.as_constant().is_none() && trips.is_some_and(|it| it < stride as f32 / 2.0) {
        return Err(Refusal::Short);
    }
    let available = if is_paged {
        pages::iterations_within(&mut induction, &body)
    } else {
        trip_count
    };
    let mut lanes = Lanes::new(induction, &body, ty, stride, narrowest);
    let prelude = &mut lanes.induction.prelude;
    prelude.require_unlikely((available, Cond::Uge, stride.into()));
    lanes.run_streams()?;
    let sums = body.reductions.iter().map(|it| lanes.accumulate(it));
    let sums = sums.collect::<Verdict<Vec<_>>>()?;
    let work = std::mem::take(&mut lanes.code);
    if LEAST_GAIN * (work.len() + lanes.extra_steps + 2) > 10 * simple_loop.size * stride as usize {
        return Err(Refusal::Cost);
    }
    let totals = body.reductions.iter().zip(sums);
    let totals = totals.map(|(it, sum)| lanes.total(it, sum));
    let totals = totals.collect::<Verdict<Vec<_>>>()?;
    body.require_independence(&mut lanes.induction, stride)?;
    match lanes.induction.justify(lanes.needs) {
        Some(..=MOST_TESTS) => {
            install(lanes, &work, &totals, available, copies);
            Ok(stride)
        }
        _ => Err(Refusal::Overlap),
    }
}

/// Adds the tests and the vector loop to the graph. `work` is the vector loop's body, and `totals`
/// are the results of the reductions after it. It may run up to `available` of the iterations.
fn install(lanes: Lanes, work: &[Value], totals: &[Value], available: Sum, copies: &mut Copies) {
    let Lanes {
        mut induction,
        body,
        stride,
        setup,
        code: mut ending,
        cursors,
        mut carried,
        ..
    } = lanes;
    let simple_loop = induction.simple_loop;
    let prelude = &mut induction.prelude;
    let entry = prelude.func.edge(simple_loop.entry.edge());
    let preheader = prelude.place_tests(simple_loop.entry.block, entry);
    let [vector_loop, after] = [(); 2].map(|()| prelude.func.add_block(&[]));
    ending.push(prelude.func.add(Inst::EndVectors, Ty::Void));
    // The scalars are computed first, as some machines are slow to switch from vectors to them.
    for &value in setup.iter().chain(work).chain(&ending) {
        prelude.supply_operands(preheader, value);
    }
    prelude.func.set_body(vector_loop, work);
    prelude.func.set_body(after, &ending);
    let trip_count = body.last.plus(1);
    let done = prelude.apply(BinaryOp::And, available, -stride, Ty::Long);
    let is_repeated = done.as_constant() != Some(stride);
    let count = is_repeated.then_some(done);
    let (stepped, goes_on) = cursors.close(prelude, [preheader, vector_loop], stride, count);
    carried.extend(stepped);

    let func = &mut *prelude.func;
    func.set_body(preheader, &[func.body(preheader), &setup].concat());
    let params: Vec<_> = carried.iter().map(|it| it.param).collect();
    let firsts: Vec<_> = carried.iter().map(|it| it.first).collect();
    let nexts: Vec<_> = carried.iter().map(|it| it.next).collect();
    func.set_params(vector_loop, &params);
    let entering = func.edge_to(vector_loop, &firsts);
    let back = func.edge_to(vector_loop, &nexts);
    let leaving = func.edge_to(after, &[]);
    func.set_exit(preheader, Exit::Jump, &[entering]);
    match goes_on {
        Some(goes_on) => func.set_exit(vector_loop, Exit::Branch(goes_on), &[back, leaving]),
        None => func.set_exit(vector_loop, Exit::Jump, &[leaving]),
    }
    if let Some(trips) = simple_loop.measured_trips(func) {
        let rounds = trips / stride as f32;
        func.set_shares(vector_loop, [rounds.max(2.0) - 1.0, 1.0]);
        simple_loop.set_trips(func, trips.min(stride as f32 / 2.0).max(2.0));
    }
    func.mark_vectorised(vector_loop);
    func.mark_vectorised(simple_loop.header());

    let left = if available == trip_count {
        prelude.apply(BinaryOp::And, trip_count, stride - 1, Ty::Long)
    } else {
        prelude.subtract(trip_count, done)
    };
    let mut ends = Ends {
        induction,
        body,
        totals,
    };
    let [resume, finish] = [(); 2].map(|()| ends.induction.prelude.func.add_block(&[]));
    ends.resume(resume, done);
    ends.finish(finish, copies);
    let prelude = &mut ends.induction.prelude;
    let [left, zero] = [left, Sum::ZERO].map(|it| prelude.value(it, Ty::Long));
    let has_more = prelude.make(Inst::Compare(Cond::Ne, left, zero), Ty::Word);
    let edges = [resume, finish].map(|it| prelude.func.edge_to(it, &[]));
    prelude.supply(after, has_more);
    let func = &mut *prelude.func;
    func.set_exit(after, Exit::Branch(has_more), &edges);
    if let Some(edge) = func.edge_taken(after, |it| func.as_bits(it)) {
        func.decide(after, edge);
    }
}

/// Builds the two ways on from the vector loop: into the scalar loop for the iterations that are
/// left, or past it.
struct Ends<'a> {
    induction: Induction<'a>,
    body: &'a Body,
    totals: &'a [Value],
}

impl Ends<'_> {
    /// Computes in `block` what a value of the scalar loop is in one iteration. For a reduction,
    /// that is the vector loop's total.
    fn value(&mut self, block: Block, value: Value, iteration: Sum) -> Value {
        let ty = self.induction.func().ty(value);
        let mut reductions = self.body.reductions.iter();
        if let Some(at) = reductions.position(|it| it.param == value || it.result == value) {
            return self.totals[at];
        }
        let recurrence = self.induction.recurrence(value);
        let recurrence = recurrence.expect("the body has been checked");
        let sum = self.induction.in_iteration(recurrence, iteration, ty);
        let prelude = &mut self.induction.prelude;
        let value = prelude.value(sum, ty);
        prelude.supply_apart(block, value)
    }

    /// Ends `block` by entering the scalar loop, as if it had run `done` iterations.
    fn resume(&mut self, block: Block, done: Sum) {
        let header = self.induction.simple_loop.header();
        let mut args = self.induction.func().params(header).to_vec();
        for arg in &mut args {
            *arg = self.value(block, *arg, done);
        }
        let func = &mut *self.induction.prelude.func;
        let args = func.list(&args);
        func.set_jump(block, header, args);
    }

    /// Ends `block` by leaving as the scalar loop would after its last iteration.
    fn finish(&mut self, block: Block, copies: &mut Copies) {
        let simple_loop = self.induction.simple_loop;
        let last = self.body.last;
        let Edge { target, args, .. } = self.body.exit;
        let mut args = self.induction.func()[args].to_vec();
        for arg in &mut args {
            *arg = self.value(block, *arg, last);
        }
        copies.join(
            self.induction.func(),
            &simple_loop.blocks,
            simple_loop.header(),
        );
        for &(value, defining_block) in &self.body.live_out {
            // The result may be a value of an earlier loop, which has two definitions too. SSA
            // repair sees it only if an instruction uses it, so it goes through a copy.
            let reached = self.value(block, value, last);
            let func = &mut *self.induction.prelude.func;
            let twin = func.add(Inst::Copy(reached), func.ty(value));
            func.append(block, twin);
            copies.define(func, (value, defining_block), (twin, block));
        }
        let func = &mut *self.induction.prelude.func;
        let args = func.list(&args);
        func.set_jump(block, target, args);
    }
}
