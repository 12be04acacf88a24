//! Generates the body of the vector loop, by computing the scalar loop's values as vectors on
//! demand.
//!
//! A value is asked for in lanes of some width, and gives that many of its low bits. Most
//! arithmetic needs no more than that of its operands, so bytes stay in byte lanes. In wider lanes
//! a value takes several vectors, called its *parts*.
//!
//! A [`Stream`] is an access that moves by its own size in each iteration. A
//! [*recurrence*](crate::opt::induction::Recurrence) is a value that equals `start + step * n` in
//! iteration `n`.

use super::Verdict;
use super::body::Body;
use super::stream::Stream;
use crate::base::{HashMap, HashSet};
use crate::ir::{Access, Cond, Function, Inst, Lane, Mode, Ty, Value, VectorOp, Width};
use crate::opt::bounds::Range;
use crate::opt::induction::{
    Carried, Cursors, DEEPEST_SEARCH, Induction, Needs, Recurrence, Refusal, Sum,
};

/// The most vector operations to generate for one loop.
const MOST_OPERATIONS: usize = 400;

/// The vectors that hold one scalar value for all the iterations of a vector iteration, in order.
pub(super) type Parts = Vec<Value>;

/// The state of generating one vector loop. Other files of this folder add methods to it.
pub(super) struct Lanes<'a> {
    pub induction: Induction<'a>,
    pub body: &'a Body,
    /// The type of every vector.
    pub ty: Ty,
    /// The vectorisation factor: how many scalar iterations one vector iteration runs.
    pub stride: i64,
    /// The width of the narrowest access. For scalars, it is at most a word.
    pub narrowest: Width,
    /// Most accesses move downwards, so the first lane holds the latest scalar iteration.
    is_falling: bool,
    /// The assumptions that the code so far rests on.
    pub needs: Needs,
    pub cursors: Cursors,
    /// The vector parameters of the loop.
    pub carried: Vec<Carried>,
    /// The invariant vectors, to be computed in the preheader.
    pub setup: Vec<Value>,
    /// The instructions that are being written, first for the loop's body and then for the block
    /// after it.
    pub code: Vec<Value>,
    /// How many instructions lowering will add to `code`.
    pub extra_steps: usize,
    /// How many more operations may be generated.
    pub fuel: usize,
    /// The values that are in `setup`.
    pub invariants: HashSet<Value>,
    /// The vector instructions that have been generated, so that equal ones are one value.
    pub made: HashMap<Inst, Value>,
    // These three cache the results of `range`, `element_width` and `lanes`.
    pub ranges: HashMap<Value, Range>,
    pub element_widths: HashMap<Value, Width>,
    known: HashMap<(Value, Width), Parts>,
    /// How many requests for lanes are nested at present.
    depth: u32,
    /// A request that was nested too deeply to be served where it was made.
    postponed: Option<(Value, Width)>,
}

pub(super) fn halved(width: Width) -> Width {
    Width::ALL[width as usize - 1]
}

pub(super) fn doubled(width: Width) -> Option<Width> {
    Width::ALL.get(width as usize + 1).copied()
}

impl<'a> Lanes<'a> {
    pub fn new(
        induction: Induction<'a>,
        body: &'a Body,
        ty: Ty,
        stride: i64,
        narrowest: Width,
    ) -> Self {
        let falling = body.streams.iter().filter(|it| it.is_falling()).count();
        Lanes {
            cursors: Cursors::new(induction.outer.context.costs.largest_scale),
            induction,
            body,
            ty,
            stride,
            narrowest,
            is_falling: 2 * falling > body.streams.len(),
            needs: body.needs,
            carried: Vec::new(),
            setup: Vec::new(),
            code: Vec::new(),
            extra_steps: 0,
            fuel: MOST_OPERATIONS,
            invariants: HashSet::default(),
            made: HashMap::default(),
            ranges: HashMap::default(),
            element_widths: HashMap::default(),
            known: HashMap::default(),
            depth: 0,
            postponed: None,
        }
    }

    pub fn func(&self) -> &Function {
        self.induction.func()
    }

    /// Returns the select that stands for a join's parameter, or else `value` itself.
    pub fn chosen(&self, mut value: Value) -> Value {
        while let Some(&choice) = self.body.choices.get(&value) {
            value = choice;
        }
        value
    }

    /// Returns the instruction of `value`, if it is in this loop. One outside must not be looked
    /// into: its operands may belong to an earlier loop, and are not kept live past that loop's
    /// vector version.
    pub fn inner(&self, value: Value) -> Option<Inst> {
        self.induction.is_inside(value).then(|| self.func()[value])
    }

    /// Returns the recurrence of `value`, if its step is a constant, which may be zero.
    pub fn linear(&mut self, value: Value) -> Option<Recurrence> {
        let recurrence = self.induction.recurrence(self.chosen(value));
        recurrence.filter(|it| it.step.base.is_none())
    }

    /// If `value` is the same in every iteration, returns it as a value of the preheader.
    pub fn invariant(&mut self, value: Value) -> Option<Sum> {
        let recurrence = self.linear(value).filter(|it| it.is_invariant())?;
        self.needs |= recurrence.needs;
        Some(recurrence.start)
    }

    /// Returns how many vectors a value takes in lanes of `width`.
    pub fn part_count(&self, width: Width) -> usize {
        self.stride as usize * width.bytes() as usize / self.ty.bytes() as usize
    }

    /// Generates the stores, with all that they need. A load waits until its value is needed, or
    /// until a store has to come after it, unless it is trapping.
    pub fn run_streams(&mut self) -> Verdict<()> {
        let mut by_size: Vec<_> = self.body.streams.iter().collect();
        by_size.sort_by_key(|it| (it.access.width, it.access.stored.is_none()));
        for stream in by_size {
            self.cursors
                .provide(&mut self.induction.prelude, stream.address, true);
        }
        for (at, stream) in self.body.streams.iter().enumerate() {
            let Some(stored) = stream.access.stored else {
                if self.func()[stream.access.inst].is_trapping() {
                    self.induction.prelude.move_to(stream.access.inst);
                    self.lanes(stream.access.inst, stream.access.width)?;
                }
                continue;
            };
            self.induction.prelude.move_to(stream.access.inst);
            let parts = self.lanes(stored, stream.access.width)?;
            for earlier in &self.body.streams[..at] {
                if earlier.access.stored.is_none() {
                    self.lanes(earlier.access.inst, earlier.access.width)?;
                }
            }
            let parts = self.in_memory_order(stream, parts)?;
            let (address, offsets) = self.places(stream);
            for (value, offset) in parts.into_iter().zip(offsets) {
                let store = Inst::store(self.access(stream), value, address, offset);
                self.push(store, Ty::Void);
            }
        }
        Ok(())
    }

    /// Returns how the vector loop accesses a stream.
    fn access(&self, stream: &Stream) -> Access {
        let mut access = Access::plain(self.ty.width());
        if self.func()[stream.access.inst].is_trapping() {
            access.mode = Mode::Trapping;
        }
        access
    }

    /// Appends an instruction to `code`.
    pub fn push(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.induction.prelude.func.add(inst, ty);
        self.code.push(value);
        value
    }

    /// Returns the address of a stream in this vector iteration, and the offset from it of each
    /// part.
    fn places(&mut self, stream: &Stream) -> (Value, impl Iterator<Item = i32> + use<>) {
        let lowest = (self.stride - 1) * stream.address.step.constant.min(0);
        let mut address = stream.address;
        address.start = address.start.plus(lowest);
        let prelude = &mut self.induction.prelude;
        let (address, offset) = self.cursors.address(prelude, address, &mut self.code);
        let offsets = (offset..).step_by(self.ty.bytes() as usize);
        (address, offsets.take(self.part_count(stream.access.width)))
    }

    /// Reverses the lanes for a stream that moves against the loop's main direction.
    fn in_memory_order(&mut self, stream: &Stream, parts: Parts) -> Verdict<Parts> {
        if stream.is_falling() == self.is_falling {
            return Ok(parts);
        }
        if stream.access.width.is_vector() {
            return Err(Refusal::Stride);
        }
        let lane = Lane::int(stream.access.width);
        let reverse = |part| self.op(VectorOp::Reverse, lane, part, part);
        parts.into_iter().rev().map(reverse).collect()
    }

    /// Generates the vector loads for a scalar load, in lanes of its own width.
    pub fn load(&mut self, load: Value) -> Verdict<Parts> {
        let stream = self.body.streams.iter().find(|it| it.access.inst == load);
        let stream = stream.ok_or(Refusal::Stride)?;
        let (address, offsets) = self.places(stream);
        let parts = offsets
            .map(|offset| self.push(Inst::load(self.access(stream), address, offset), self.ty))
            .collect();
        self.in_memory_order(stream, parts)
    }

    /// Returns the low `width` bits of a value, which must be at least that wide, in lanes of that
    /// width.
    ///
    /// A chain of operands may be as long as the loop. To bound the stack, a request that is too
    /// deep fails all the way out. The outermost one then serves it first, and tries again.
    pub fn lanes(&mut self, value: Value, width: Width) -> Verdict<Parts> {
        if self.depth > 0 {
            return self.try_lanes(value, width);
        }
        let mut waiting = Vec::new();
        let mut request = (value, width);
        loop {
            let outcome = self.try_lanes(request.0, request.1);
            request = match self.postponed.take() {
                Some(deeper) => {
                    self.spend()?;
                    waiting.push(request);
                    deeper
                }
                None => match waiting.pop() {
                    Some(outer) if outcome.is_ok() => outer,
                    _ => return outcome,
                },
            };
        }
    }

    /// Serves a request from the cache or by recursion, unless it is nested too deeply.
    fn try_lanes(&mut self, value: Value, width: Width) -> Verdict<Parts> {
        let value = self.chosen(value);
        if let Some(known) = self.known.get(&(value, width)) {
            return Ok(known.clone());
        } else if self.depth >= DEEPEST_SEARCH {
            self.postponed = Some((value, width));
            return Err(Refusal::Large);
        }
        self.depth += 1;
        let parts = self.new_lanes(value, width);
        self.depth -= 1;
        parts
    }

    /// Computes the lanes of a value: as a broadcast, as a vector induction variable, by widening,
    /// or from its operands.
    fn new_lanes(&mut self, value: Value, width: Width) -> Verdict<Parts> {
        let ty = self.func().ty(value);
        let parts = if ty.is_vector() {
            vec![self.pair(value)?]
        } else if let Some(scalar) = self.invariant(value) {
            vec![self.splat(scalar, ty, width); self.part_count(width)]
        } else if let Some(counter) = self.linear(value) {
            self.counter(counter, ty, width)?
        } else if !ty.is_float() && width > self.natural_width(value) {
            let narrow = self.lanes(value, halved(width))?;
            let is_signed = self.range(value).least < 0;
            self.widen(&narrow, halved(width), is_signed)?
        } else {
            self.compute(value, ty, width)?
        };
        self.known.insert((value, width), parts.clone());
        Ok(parts)
    }

    /// Makes a vector induction variable, whose lanes hold a recurrence in consecutive iterations.
    fn counter(&mut self, counter: Recurrence, ty: Ty, width: Width) -> Verdict<Parts> {
        self.needs |= counter.needs;
        let step = counter.step.constant;
        let mut start = counter.start;
        // This is the difference between neighbouring lanes.
        let mut apart = step;
        if self.is_falling {
            start = start.plus(step.wrapping_mul(self.stride - 1));
            apart = step.wrapping_neg();
        }
        let start = self.splat(start, ty, width);
        let ramp = self.ramp(apart, width);
        let first = self.op(VectorOp::Add, Lane::int(width), start, ramp)?;
        let param = self.induction.prelude.func.add(Inst::Param, self.ty);
        let each = i64::from(self.ty.bytes() / width.bytes());
        let count = self.stride / each;
        let part = |at| {
            if at == 0 {
                Ok(param)
            } else {
                self.with_constant(VectorOp::Add, width, param, apart.wrapping_mul(at * each))
            }
        };
        let parts = (0..count).map(part).collect::<Verdict<_>>()?;
        let next =
            self.with_constant(VectorOp::Add, width, param, step.wrapping_mul(self.stride))?;
        self.carried.push(Carried { param, first, next });
        Ok(parts)
    }

    /// Computes a value in lanes of twice `width`, and narrows the result.
    pub fn narrowed(&mut self, value: Value, width: Width) -> Verdict<Parts> {
        let wide = doubled(width)
            .filter(|&it| it <= self.func().ty(value).width())
            .ok_or(Refusal::Operation)?;
        // Asking `lanes` for more than the natural width would only widen the lanes that are wanted
        // here.
        let parts = if wide > self.natural_width(value) {
            self.compute(value, self.func().ty(value), wide)?
        } else {
            self.lanes(value, wide)?
        };
        let fits = self.range(value).fits(width, width != Width::Byte);
        self.narrow(&parts, width, fits)
    }

    /// Applies an operation to each pair of corresponding parts.
    pub fn each(
        &mut self,
        operands: [Parts; 2],
        mut apply: impl FnMut(&mut Self, Value, Value) -> Verdict<Value>,
    ) -> Verdict<Parts> {
        let [a, b] = operands;
        let pairs = a.into_iter().zip(b);
        pairs.map(|(a, b)| apply(self, a, b)).collect()
    }

    /// Returns the lanes of two values.
    pub fn both(&mut self, a: Value, b: Value, width: Width) -> Verdict<[Parts; 2]> {
        Ok([self.lanes(a, width)?, self.lanes(b, width)?])
    }

    /// Returns a range that holds both values. If one is invariant, and may need wider lanes than
    /// the other and than `width`, a test in the preheader makes sure that it does not.
    pub fn shared_range(&mut self, a: Value, b: Value, width: Width) -> Range {
        for (value, other) in [(a, b), (b, a)] {
            let lanes = self.natural_width(other).max(width);
            let is_signed = self.range(other).least < 0;
            let ty = self.func().ty(value);
            if lanes < ty.width()
                && !self.range(value).fits(lanes, is_signed)
                && let Some(scalar) = self.invariant(value).filter(|it| it.base.is_some())
            {
                let whole = Range::whole(lanes, is_signed);
                let biased = scalar.plus(-whole.least as i64);
                let limit = (lanes.mask() as i64).into();
                self.induction
                    .prelude
                    .require((biased, Cond::Ule, limit), ty);
                self.ranges.insert(self.chosen(value), whole);
            }
        }
        self.range(a).or(self.range(b))
    }
}
