//! Puts a loop that runs many rounds at once, one in each lane of a vector, in front of a counted one.
//!
//! The scalar loop stays. It runs the rounds that are left, and all of them if a test fails.
//!
//! ```text
//! for (i = 0; i < n; i++)            if (n >= 4 && a is not just ahead of b)
//!     a[i] = b[i] + k;         =>        for (i = 0; i < (n & -4); i += 4) a[i..i+4] = b[i..i+4] + {k, k, k, k};
//!                                    for (; i < n; i++) a[i] = b[i] + k;
//! ```
//!
//! [`body`] decides whether the loop is of the right kind, [`lanes`] gives each of its values in lanes
//! as narrow as they can be, and [`ops`] spells out what the machine lacks.

mod arithmetic;
mod body;
mod lanes;
mod masks;
mod ops;
mod range;
mod reduction;

use super::duplicate::Copies;
use super::induction::{Induction, Refusal, Scene, Shape, Sum};
use super::preheader::add_preheaders;
use super::{Context, Outcome};
use crate::ir::analysis::Frequencies;
use crate::ir::{
    BinaryOp, Block, Cond, Edge, Exit, Function, Inst, Lane, Ty, Value, VectorOp, Width,
};
use body::Body;
use lanes::Lanes;

type Verdict<T> = Result<T, Refusal>;

/// A loop of no more instructions takes two vectors at a time, where one has only four lanes.
const LARGEST_DOUBLED: usize = 12;
const MOST_TESTS: usize = 14;
/// How many times fewer instructions the vector loop must run, in tenths.
const LEAST_GAIN: usize = 15;

pub(crate) fn vectorise(func: &mut Function, context: &Context) -> Outcome {
    let has = |ty| (context.costs.has_vector)(VectorOp::Add, Lane::Byte, ty, context.features);
    let Some(widest) = [Ty::V256, Ty::V128].into_iter().find(|&it| has(it)) else {
        return Outcome::UNCHANGED;
    };
    if !add_preheaders(func) {
        return Outcome::UNCHANGED;
    }
    let remark = |func: &mut Function, header, refusal: Refusal| {
        if context.facts.wants_remarks {
            func.remarks
                .push((header, format!("not vectorised: {}", refusal.reason())));
        }
    };
    let (mut shapes, mut frequencies) = (Vec::new(), None);
    for (header, shape) in Shape::all(func) {
        let shape = shape.and_then(|shape| {
            body::screen(func, &shape)?;
            let frequencies =
                frequencies.get_or_insert_with(|| Frequencies::new(func, &func.loops()));
            let is_cold = frequencies.is_cold[shape.entry.block] || func[header].is_cold;
            if is_cold {
                Err(Refusal::Cold)
            } else {
                Ok(shape)
            }
        });
        match shape {
            Ok(shape) => shapes.push(shape),
            Err(refusal) => remark(func, header, refusal),
        }
    }
    let (scene, mut copies, mut changed) = (Scene::new(context, &shapes), Copies::new(), false);
    for shape in &shapes {
        match attempt(Induction::new(func, shape, &scene), widest, &mut copies) {
            Ok(()) => changed = true,
            Err(refusal) => remark(func, shape.header(), refusal),
        }
    }
    copies.reconcile(func);
    Outcome::rewritten(changed)
}

fn attempt(mut induction: Induction, widest: Ty, copies: &mut Copies) -> Verdict<()> {
    let body = Body::new(&mut induction)?;
    let narrowest = body
        .streams
        .iter()
        .map(|it| it.touch.access.width)
        .fold(Width::Word, Width::min);
    let lanes_of = |ty: Ty| i64::from(ty.bytes() / narrowest.bytes());
    let rounds = body.last.plus(1);
    let ty = match rounds.as_constant() {
        Some(rounds) if rounds < lanes_of(Ty::V128) => return Err(Refusal::Short),
        Some(rounds) if rounds % lanes_of(widest) != 0 && rounds < 4 * lanes_of(widest) => Ty::V128,
        _ => widest,
    };
    let mut stride = lanes_of(ty);
    let is_tiny =
        induction.shape.size <= LARGEST_DOUBLED && ty == Ty::V128 && narrowest == Width::Word;
    if is_tiny && rounds.as_constant().is_none_or(|it| it % (2 * stride) == 0) {
        stride *= 2;
    }
    let shape = induction.shape;
    let mut lanes = Lanes::new(induction, &body, ty, stride, narrowest);
    lanes
        .induction
        .prelude
        .ask((rounds, Cond::Uge, stride.into()));
    lanes.run_streams()?;
    let sums = body
        .reductions
        .iter()
        .map(|it| lanes.accumulate(it))
        .collect::<Verdict<Vec<_>>>()?;
    let work = std::mem::take(&mut lanes.code);
    if LEAST_GAIN * (work.len() + 2) > 10 * shape.size * stride as usize {
        return Err(Refusal::Cost);
    }
    let totals = body
        .reductions
        .iter()
        .zip(sums)
        .map(|(it, sum)| lanes.total(it, sum))
        .collect::<Verdict<Vec<_>>>()?;
    body.require_independence(&mut lanes.induction, stride)?;
    match lanes.induction.justify(lanes.needs) {
        Some(..=MOST_TESTS) => {
            install(lanes, &work, &totals, copies);
            Ok(())
        }
        _ => Err(Refusal::Overlap),
    }
}

/// `work` is the body of the vector loop, and `totals` what the reductions come to after it.
fn install(lanes: Lanes, work: &[Value], totals: &[Value], copies: &mut Copies) {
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
    let (shape, prelude) = (induction.shape, &mut induction.prelude);
    let entry = prelude.func.edge(shape.entry.edge());
    let preheader = prelude.place_tests(shape.entry.block, entry);
    let [vector_loop, after] = [(); 2].map(|()| prelude.func.add_block(&[]));
    ending.push(prelude.func.add(Inst::EndVectors, Ty::Void));
    // The scalars come first: some machines are slow to go from vectors to them.
    for &value in setup.iter().chain(work).chain(&ending) {
        prelude.supply_operands(preheader, value);
    }
    prelude.func.set_body(vector_loop, work);
    prelude.func.set_body(after, &ending);
    let rounds = body.last.plus(1);
    let done = prelude.apply(BinaryOp::And, rounds, -stride, Ty::Long);
    let is_repeated = done.as_constant() != Some(stride);
    let (stepped, goes_on) = cursors.close(
        prelude,
        [preheader, vector_loop],
        stride,
        is_repeated.then_some(done),
    );
    carried.extend(stepped);

    let func = &mut *prelude.func;
    func.set_body(preheader, &[func.body(preheader), &setup].concat());
    let [params, firsts, nexts] =
        [0, 1, 2].map(|at| Vec::from_iter(carried.iter().map(|it| it[at])));
    func.set_params(vector_loop, &params);
    let edges = [
        (vector_loop, &firsts[..]),
        (vector_loop, &nexts),
        (after, &[]),
    ]
    .map(|(to, args)| func.edge_to(to, args));
    func.set_exit(preheader, Exit::Jump, &edges[..1]);
    match goes_on {
        Some(goes_on) => func.set_exit(vector_loop, Exit::Branch(goes_on), &edges[1..]),
        None => func.set_exit(vector_loop, Exit::Jump, &edges[2..]),
    }
    func.mark_remainder(shape.header());

    let left = prelude.apply(BinaryOp::And, rounds, stride - 1, Ty::Long);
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
    match prelude.func.as_bits(has_more) {
        Some(bits) => prelude
            .func
            .set_exit(after, Exit::Jump, &[edges[usize::from(bits == 0)]]),
        None => {
            prelude.supply(after, has_more);
            prelude.func.set_exit(after, Exit::Branch(has_more), &edges);
        }
    }
}

/// The two ways on from the vector loop.
struct Ends<'a> {
    induction: Induction<'a>,
    body: &'a Body,
    totals: &'a [Value],
}

impl Ends<'_> {
    /// What a value of the scalar loop is in a round. A reduction has had all the vector loop's.
    fn value(&mut self, block: Block, value: Value, round: Sum) -> Value {
        let ty = self.induction.func().ty(value);
        if let Some(at) = self
            .body
            .reductions
            .iter()
            .position(|it| it.param == value || it.result == value)
        {
            return self.totals[at];
        }
        let recurrence = self
            .induction
            .recurrence(value)
            .expect("the body has been checked");
        let sum = self.induction.in_round(recurrence, round, ty);
        let prelude = &mut self.induction.prelude;
        let value = prelude.value(sum, ty);
        prelude.supply_apart(block, value)
    }

    /// Enters the scalar loop after `done` rounds.
    fn resume(&mut self, block: Block, done: Sum) {
        let header = self.induction.shape.header();
        let params = self.induction.func().params(header).to_vec();
        let args: Vec<_> = params
            .into_iter()
            .map(|it| self.value(block, it, done))
            .collect();
        let func = &mut *self.induction.prelude.func;
        let args = func.list(&args);
        func.set_jump(block, header, args);
    }

    /// Leaves as the scalar loop would after its last round.
    fn finish(&mut self, block: Block, copies: &mut Copies) {
        let (shape, last) = (self.induction.shape, self.body.last);
        let Edge { target, args } = self.body.exit;
        let args = self.induction.func()[args].to_vec();
        let args: Vec<_> = args
            .into_iter()
            .map(|it| self.value(block, it, last))
            .collect();
        copies.join(self.induction.func(), &shape.blocks, shape.header());
        for &(value, home) in &self.body.outliving {
            // It may come to a value of an earlier loop, which only a use in a block keeps right.
            let reached = self.value(block, value, last);
            let func = &mut *self.induction.prelude.func;
            let twin = func.add(Inst::Copy(reached), func.ty(value));
            func.append(block, twin);
            copies.define(func, (value, home), (twin, block));
        }
        let func = &mut *self.induction.prelude.func;
        let args = func.list(&args);
        func.set_jump(block, target, args);
    }
}
