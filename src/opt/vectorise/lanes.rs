//! Gives the values of a loop as vectors.
//!
//! A value is asked for in lanes of some width, and gives that many of its low bits. Most arithmetic
//! needs no more of its operands, so bytes stay in byte lanes. In wider lanes a value takes several
//! vectors, its *parts*.

use super::Verdict;
use super::body::{Body, Stream};
use super::range::Range;
use crate::base::{HashMap, HashSet};
use crate::ir::{
    BinaryOp, Cond, Function, Inst, Lane, Shift, Side, Ty, UnaryOp, Value, VectorOp, Width,
};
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

    fn load(&mut self, load: Value) -> Verdict<Parts> {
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
    fn narrowed(&mut self, value: Value, width: Width) -> Verdict<Parts> {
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

    fn plain(&mut self, op: VectorOp, lane: Lane, a: Value, b: Value) -> Verdict<Parts> {
        let operands = self.both(a, b, lane.width())?;
        self.each(operands, |this, a, b| this.op(op, lane, a, b))
    }

    fn compute(&mut self, value: Value, ty: Ty, width: Width) -> Verdict<Parts> {
        match self.func()[value] {
            Inst::Load { access, .. } if access.width == width => self.load(value),
            Inst::Load { .. } => self.narrowed(value, width),
            Inst::Compare(..) => self.flag(value, width),
            Inst::Select(condition, then, otherwise) => {
                self.choose(condition, then, otherwise, width)
            }
            Inst::Unary(op, a) if ty.is_float() || self.func().ty(a).is_float() => {
                self.float_unary(value, op, a, width)
            }
            Inst::Unary(op, a) => self.unary(value, op, a, width),
            Inst::Binary(op, a, b) if ty.is_float() => self.float_binary(op, a, b, width),
            Inst::Binary(op, a, b) => self.binary(value, op, a, b, width),
            Inst::Param => Err(Refusal::Carried),
            _ => Err(Refusal::Operation),
        }
    }

    fn unary(&mut self, value: Value, op: UnaryOp, a: Value, width: Width) -> Verdict<Parts> {
        let lane = Lane::int(width);
        match (op, op.extension()) {
            (UnaryOp::Truncate, _) => self.lanes(a, width),
            (_, Some((from, _))) if width <= from => self.lanes(a, width),
            (_, Some((_, is_signed))) if width == Width::Long => {
                let words = self.lanes(value, Width::Word)?;
                self.widen(&words, Width::Word, is_signed)
            }
            (_, Some((from, is_signed))) => {
                let (operands, spare) =
                    (self.both(a, a, width)?, (width.bits() - from.bits()) as u8);
                self.each(operands, |this, a, _| match is_signed {
                    true => this
                        .shift_by(Shift::Left, width, a, spare)
                        .and_then(|it| this.shift_by(Shift::RightSigned, width, it, spare)),
                    false => this.with_constant(VectorOp::And, width, a, from.mask() as i64),
                })
            }
            (UnaryOp::Neg, _) => {
                let (operands, zero) = (self.both(a, a, width)?, self.constant(0, width));
                self.each(operands, |this, a, _| this.op(VectorOp::Sub, lane, zero, a))
            }
            (UnaryOp::Abs, _) if self.range(a).fits(width, true) => {
                let operands = self.both(a, a, width)?;
                self.each(operands, |this, a, _| this.magnitude(width, a))
            }
            (UnaryOp::Abs, _) => self.narrowed(value, width),
            _ => Err(Refusal::Operation),
        }
    }

    fn binary(
        &mut self,
        value: Value,
        op: BinaryOp,
        a: Value,
        b: Value,
        width: Width,
    ) -> Verdict<Parts> {
        let lane = Lane::int(width);
        match op {
            BinaryOp::Add => self.plain(VectorOp::Add, lane, a, b),
            BinaryOp::Sub => self.plain(VectorOp::Sub, lane, a, b),
            BinaryOp::And => self.plain(VectorOp::And, lane, a, b),
            BinaryOp::Or => self.plain(VectorOp::Or, lane, a, b),
            BinaryOp::Xor => self.plain(VectorOp::Xor, lane, a, b),
            BinaryOp::Mul if width == Width::Byte && !self.has(VectorOp::Mul, lane) => {
                self.narrowed(value, width)
            }
            BinaryOp::Mul => {
                let (operands, range) = (self.both(a, b, width)?, self.range(a).or(self.range(b)));
                self.each(operands, |this, a, b| this.multiply(width, a, b, range))
            }
            BinaryOp::Min | BinaryOp::Max | BinaryOp::UMin | BinaryOp::UMax => {
                let range = self.shared_range(a, b, width);
                if range.width() > width {
                    return self.narrowed(value, width);
                }
                let operands = self.both(a, b, width)?;
                self.each(operands, |this, a, b| {
                    this.extreme(op, width, [a, b], range)
                })
            }
            BinaryOp::Shl => self.shift(value, Shift::Left, [a, b], width),
            BinaryOp::Shr => self.shift(value, Shift::Right, [a, b], width),
            BinaryOp::Sar => self.shift(value, Shift::RightSigned, [a, b], width),
            BinaryOp::RotateRight if width < self.func().ty(value).width() => {
                self.narrowed(value, width)
            }
            BinaryOp::RotateRight
                if let Some(count @ 1..) = self
                    .func()
                    .as_bits(b)
                    .map(|it| it as u8 % width.bits() as u8) =>
            {
                let operands = self.both(a, a, width)?;
                self.each(operands, |this, a, _| {
                    let low = this.shift_by(Shift::Right, width, a, count)?;
                    let high = this.shift_by(Shift::Left, width, a, width.bits() as u8 - count)?;
                    this.op(VectorOp::Or, lane, low, high)
                })
            }
            _ => Err(Refusal::Operation),
        }
    }

    fn shift(
        &mut self,
        value: Value,
        shift: Shift,
        [a, b]: [Value; 2],
        width: Width,
    ) -> Verdict<Parts> {
        let (whole, range) = (self.func().ty(value).width(), self.range(a));
        let count = self
            .func()
            .as_bits(b)
            .map(|it| (it % u64::from(whole.bits())) as u8);
        // The shift that is right in lanes of `width`, if they hold all the bits that it brings in.
        let exact = match shift {
            Shift::Left => Some(shift),
            _ if range.fits(width, false) => Some(Shift::Right),
            _ => (width == whole || shift == Shift::RightSigned && range.fits(width, true))
                .then_some(shift),
        };
        match (exact, count) {
            (Some(shift), Some(count)) if self.can_shift(shift, width) => {
                let operands = self.both(a, a, width)?;
                self.each(operands, |this, a, _| this.shift_by(shift, width, a, count))
            }
            (_, Some(count))
                if shift != Shift::Left && u32::from(count) <= width.bits() && width < whole =>
            {
                let wide = doubled(width).ok_or(Refusal::Operation)?;
                let operands = self.both(a, a, wide)?;
                let parts = self.each(operands, |this, a, _| {
                    this.shift_by(Shift::Right, wide, a, count)
                })?;
                self.narrow(&parts, width, width == Width::Byte && count == 8)
            }
            (Some(shift), None)
                if let Some(count) = self.invariant(b)
                    && self.has(VectorOp::ShiftAll(shift), Lane::int(width)) =>
            {
                let count = self.induction.prelude.apply(
                    BinaryOp::And,
                    count,
                    (whole.bits() - 1).into(),
                    Ty::Word,
                );
                let count = self.induction.prelude.extend(count, false);
                let (count, operands) = (
                    self.splat(count, Ty::Long, Width::Long),
                    self.both(a, a, width)?,
                );
                self.each(operands, |this, a, _| {
                    this.op(VectorOp::ShiftAll(shift), Lane::int(width), a, count)
                })
            }
            (Some(shift), None) if self.has(VectorOp::ShiftEach(shift), Lane::int(width)) => {
                let modulus = self
                    .induction
                    .prelude
                    .func
                    .bits((whole.bits() - 1).into(), Ty::Word);
                let count = self
                    .induction
                    .imagine(Inst::Binary(BinaryOp::And, b, modulus), Ty::Word);
                let count = self
                    .induction
                    .imagine(Inst::Unary(UnaryOp::ZeroExtend32, count), Ty::Long);
                self.plain(VectorOp::ShiftEach(shift), Lane::int(width), a, count)
            }
            _ => self.narrowed(value, width),
        }
    }

    fn float_unary(&mut self, value: Value, op: UnaryOp, a: Value, width: Width) -> Verdict<Parts> {
        let (to, from) = (self.func().ty(value), self.func().ty(a));
        if width < to.width() {
            return self.narrowed(value, width);
        }
        let (is_word, sign) = (
            self.range(a).fits(Width::Word, true),
            1 << (width.bits() - 1),
        );
        let parts = self.lanes(
            a,
            if op == UnaryOp::SignedToFloat {
                Width::Word
            } else {
                from.width()
            },
        )?;
        let mut each = |op, lane| parts.iter().map(|&it| self.op(op, lane, it, it)).collect();
        match (op, from, to) {
            (UnaryOp::Cast, ..) => Ok(parts),
            (UnaryOp::Sqrt, ..) => each(VectorOp::Sqrt, Lane::float(width)),
            (UnaryOp::SignedToFloat, _, Ty::Single) if is_word => {
                each(VectorOp::ToFloat, Lane::Single)
            }
            (UnaryOp::FloatToSigned, Ty::Single, Ty::Word) => each(VectorOp::ToInt, Lane::Single),
            (UnaryOp::Neg, ..) => parts
                .iter()
                .map(|&it| self.with_constant(VectorOp::Xor, width, it, sign))
                .collect(),
            (UnaryOp::Abs, ..) => parts
                .iter()
                .map(|&it| self.with_constant(VectorOp::And, width, it, !sign))
                .collect(),
            (UnaryOp::SignedToFloat, ..) if is_word => self.by_sides(&parts, |this, it, side| {
                this.op(VectorOp::WordsToDoubles(side), Lane::Single, it, it)
            }),
            (UnaryOp::FloatResize, Ty::Single, _) => {
                self.by_sides(&parts, |this, it, side: Side| {
                    this.op(
                        VectorOp::Widen {
                            side,
                            is_signed: true,
                        },
                        Lane::Single,
                        it,
                        it,
                    )
                })
            }
            (UnaryOp::FloatResize, ..) => parts
                .chunks(2)
                .map(|it| self.op(VectorOp::Narrow, Lane::Single, it[0], it[1]))
                .collect(),
            (UnaryOp::FloatToSigned, _, Ty::Word) => parts
                .chunks(2)
                .map(|it| self.op(VectorOp::DoublesToWords, Lane::Single, it[0], it[1]))
                .collect(),
            _ => Err(Refusal::Operation),
        }
    }

    fn float_binary(&mut self, op: BinaryOp, a: Value, b: Value, width: Width) -> Verdict<Parts> {
        let lane = Lane::float(width);
        let op = match op {
            BinaryOp::Add => VectorOp::Add,
            BinaryOp::Sub => VectorOp::Sub,
            BinaryOp::Mul => VectorOp::Mul,
            BinaryOp::Div => VectorOp::Div,
            BinaryOp::Min | BinaryOp::Max => {
                let operands = self.both(a, b, width)?;
                return self.each(operands, |this, a, b| {
                    this.float_extreme(op == BinaryOp::Min, lane, a, b)
                });
            }
            _ => return Err(Refusal::Operation),
        };
        self.plain(op, lane, a, b)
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
