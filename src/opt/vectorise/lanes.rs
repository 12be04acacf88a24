//! Gives the values of a loop as vectors.
//!
//! A value is asked for in lanes of some width, and gives that many of its low bits. Most arithmetic
//! needs no more of its operands, so bytes stay in byte lanes. In wider lanes a value takes several
//! vectors, its *parts*.

use super::Verdict;
use super::body::{Body, Stream};
use super::range::Range;
use crate::base::{HashMap, HashSet};
use crate::ir::{Cond, Function, Inst, Lane, Ty, Value, VectorOp, Width};
use crate::opt::induction::{Cursors, DEEPEST_SEARCH, Induction, Needs, Recurrence, Refusal, Sum};

const MOST_OPERATIONS: usize = 400;

pub(super) type Parts = Vec<Value>;

pub(super) struct Lanes<'a> {
    pub induction: Induction<'a>,
    pub body: &'a Body,
    pub ty: Ty,
    /// How many rounds a trip runs.
    pub stride: i64,
    pub narrowest: Width,
    /// The first lane has the latest of a trip's rounds.
    is_falling: bool,
    pub needs: Needs,
    pub cursors: Cursors,
    /// The loop's vector parameters, each with its first and its next value.
    pub carried: Vec<[Value; 3]>,
    /// What is computed in front of the loop, and in or after it.
    pub setup: Vec<Value>,
    pub code: Vec<Value>,
    pub fuel: usize,
    pub fixed: HashSet<Value>,
    pub made: HashMap<Inst, Value>,
    pub ranges: HashMap<Value, Range>,
    pub floors: HashMap<Value, Width>,
    known: HashMap<(Value, Width), Parts>,
    /// How many requests for lanes are waiting for those of their operands.
    depth: u32,
    /// The request that was too deep to be served where it was made.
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
            cursors: Cursors::new(induction.scene.context.costs.largest_scale),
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
            fuel: MOST_OPERATIONS,
            fixed: HashSet::default(),
            made: HashMap::default(),
            ranges: HashMap::default(),
            floors: HashMap::default(),
            known: HashMap::default(),
            depth: 0,
            postponed: None,
        }
    }

    pub fn func(&self) -> &Function {
        self.induction.func()
    }

    pub fn chosen(&self, mut value: Value) -> Value {
        while let Some(&choice) = self.body.choices.get(&value) {
            value = choice;
        }
        value
    }

    /// The instruction, if it is the loop's own. The operands of any other may belong to an earlier
    /// loop, which will not keep them past its vector loop.
    pub fn inner(&self, value: Value) -> Option<Inst> {
        self.induction.is_inside(value).then(|| self.func()[value])
    }

    /// If it moves by a constant in each round, or not at all.
    pub fn linear(&mut self, value: Value) -> Option<Recurrence> {
        self.induction
            .recurrence(self.chosen(value))
            .filter(|it| it.step.base.is_none())
    }

    /// The scalar that it is in every round.
    pub fn invariant(&mut self, value: Value) -> Option<Sum> {
        let fixed = self.linear(value).filter(|it| it.is_fixed())?;
        self.needs |= fixed.needs;
        Some(fixed.start)
    }

    pub fn part_count(&self, width: Width) -> usize {
        self.stride as usize * width.bytes() as usize / self.ty.bytes() as usize
    }

    /// Makes the accesses. A load waits until it is needed, or until a store has to follow it.
    pub fn run_streams(&mut self) -> Verdict<()> {
        let mut by_size: Vec<_> = self.body.streams.iter().collect();
        by_size.sort_by_key(|it| (it.touch.access.width, it.touch.stored.is_none()));
        for stream in by_size {
            self.cursors
                .provide(&mut self.induction.prelude, stream.address, true);
        }
        for (at, stream) in self.body.streams.iter().enumerate() {
            let Some(stored) = stream.touch.stored else {
                continue;
            };
            self.induction.prelude.func.loc = self.func().values[stream.touch.by].loc;
            let parts = self.lanes(stored, stream.touch.access.width)?;
            for load in self.body.streams[..at]
                .iter()
                .filter(|it| it.touch.stored.is_none())
            {
                self.lanes(load.touch.by, load.touch.access.width)?;
            }
            let (parts, (address, offsets)) =
                (self.in_memory_order(stream, parts)?, self.places(stream));
            for (value, offset) in parts.into_iter().zip(offsets) {
                self.push(
                    Inst::VectorStore {
                        value,
                        address,
                        offset,
                    },
                    Ty::Void,
                );
            }
        }
        Ok(())
    }

    pub fn push(&mut self, inst: Inst, ty: Ty) -> Value {
        *self
            .code
            .push_mut(self.induction.prelude.func.add(inst, ty))
    }

    /// An address, and the offset from it of each part.
    fn places(&mut self, stream: &Stream) -> (Value, impl Iterator<Item = i32> + use<>) {
        let lowest = (self.stride - 1) * stream.address.step.constant.min(0);
        let address = Recurrence {
            start: stream.address.start.plus(lowest),
            ..stream.address
        };
        let (address, offset) =
            self.cursors
                .address(&mut self.induction.prelude, address, &mut self.code);
        (
            address,
            (offset..)
                .step_by(self.ty.bytes() as usize)
                .take(self.part_count(stream.touch.access.width)),
        )
    }

    fn in_memory_order(&mut self, stream: &Stream, parts: Parts) -> Verdict<Parts> {
        if stream.is_falling() == self.is_falling {
            return Ok(parts);
        }
        let lane = Lane::int(stream.touch.access.width);
        parts
            .into_iter()
            .rev()
            .map(|it| self.op(VectorOp::Reverse, lane, it, it))
            .collect()
    }

    pub fn load(&mut self, load: Value) -> Verdict<Parts> {
        let stream = self
            .body
            .streams
            .iter()
            .find(|it| it.touch.by == load)
            .ok_or(Refusal::Stride)?;
        let (address, offsets) = self.places(stream);
        let parts = offsets
            .map(|offset| self.push(Inst::VectorLoad(address, offset), self.ty))
            .collect();
        self.in_memory_order(stream, parts)
    }

    /// The low `width` bits of a value, which is at least that wide.
    ///
    /// A chain of operands may be as long as the loop. To bound the stack, a request that is too deep
    /// fails all the way out. The outermost one then serves it first, and tries again.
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

    fn new_lanes(&mut self, value: Value, width: Width) -> Verdict<Parts> {
        let ty = self.func().ty(value);
        let parts = if let Some(scalar) = self.invariant(value) {
            vec![self.splat(scalar, ty, width); self.part_count(width)]
        } else if let Some(counter) = self.linear(value) {
            self.counter(counter, ty, width)?
        } else if !ty.is_float() && width > self.home(value) {
            let (narrow, is_signed) = (
                self.lanes(value, halved(width))?,
                self.range(value).least < 0,
            );
            self.widen(&narrow, halved(width), is_signed)?
        } else {
            self.compute(value, ty, width)?
        };
        self.known.insert((value, width), parts.clone());
        Ok(parts)
    }

    fn counter(&mut self, counter: Recurrence, ty: Ty, width: Width) -> Verdict<Parts> {
        self.needs |= counter.needs;
        let (lane, step) = (Lane::int(width), counter.step.constant);
        let (start, apart) = match self.is_falling {
            true => (
                counter.start.plus(step.wrapping_mul(self.stride - 1)),
                step.wrapping_neg(),
            ),
            false => (counter.start, step),
        };
        let (start, ramp) = (self.splat(start, ty, width), self.ramp(apart, width));
        let (first, param) = (
            self.op(VectorOp::Add, lane, start, ramp)?,
            self.induction.prelude.func.add(Inst::Param, self.ty),
        );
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
        self.carried.push([param, first, next]);
        Ok(parts)
    }

    /// By way of lanes that are twice as wide.
    pub fn narrowed(&mut self, value: Value, width: Width) -> Verdict<Parts> {
        let wide = doubled(width)
            .filter(|&it| it <= self.func().ty(value).width())
            .ok_or(Refusal::Operation)?;
        let parts = match wide > self.home(value) {
            true => self.compute(value, self.func().ty(value), wide)?,
            false => self.lanes(value, wide)?,
        };
        let fits = self.range(value).fits(width, width != Width::Byte);
        self.narrow(&parts, width, fits)
    }

    pub fn each(
        &mut self,
        operands: [Parts; 2],
        mut apply: impl FnMut(&mut Self, Value, Value) -> Verdict<Value>,
    ) -> Verdict<Parts> {
        let [a, b] = operands;
        a.into_iter()
            .zip(b)
            .map(|(a, b)| apply(self, a, b))
            .collect()
    }

    pub fn both(&mut self, a: Value, b: Value, width: Width) -> Verdict<[Parts; 2]> {
        Ok([self.lanes(a, width)?, self.lanes(b, width)?])
    }

    /// A range that holds both. If one is fixed and may need wider lanes than the other and than
    /// `width`, a test in front of the loop sees to it that it does not.
    pub fn shared_range(&mut self, a: Value, b: Value, width: Width) -> Range {
        for (fixed, other) in [(a, b), (b, a)] {
            let (lanes, is_signed) = (self.home(other).max(width), self.range(other).least < 0);
            let ty = self.func().ty(fixed);
            if lanes < ty.width()
                && !self.range(fixed).fits(lanes, is_signed)
                && let Some(scalar) = self.invariant(fixed).filter(|it| it.base.is_some())
            {
                let whole = Range::whole(lanes, is_signed);
                self.induction.prelude.require(
                    (
                        scalar.plus(-whole.least as i64),
                        Cond::Ule,
                        (lanes.mask() as i64).into(),
                    ),
                    ty,
                );
                self.ranges.insert(self.chosen(fixed), whole);
            }
        }
        self.range(a).or(self.range(b))
    }
}
