//! Generates operations on single vectors. Where what is known of the operands allows several
//! operations, it picks one that the machine has. `codegen::lower` spells out any other.
//!
//! A value's [*parts*](super::lanes) are the vectors that hold it for one vector iteration.

use super::Verdict;
use super::lanes::{Lanes, Parts};
use crate::ir::{BinaryOp, Inst, Lane, Shift, Side, Ty, Value, VectorOp, Width};
use crate::opt::bounds::Range;
use crate::opt::induction::{Refusal, Sum};

impl Lanes<'_> {
    /// Whether the machine has an instruction for this operation.
    pub(super) fn has(&self, op: VectorOp, lane: Lane) -> bool {
        let context = self.induction.outer.context;
        (context.costs.has_vector)(op, lane, self.ty, context.features)
    }

    /// Uses up one unit of fuel, which bounds the work on one loop.
    pub(super) fn spend(&mut self) -> Verdict<()> {
        self.fuel = self.fuel.checked_sub(1).ok_or(Refusal::Large)?;
        Ok(())
    }

    /// Generates one operation, or refuses the loop if the machine would do it lane by lane.
    pub(super) fn apply(&mut self, op: VectorOp, lane: Lane, operands: &[Value]) -> Verdict<Value> {
        self.spend()?;
        let lane = if op.has_suffix() { lane } else { Lane::BITS };
        let inst = Inst::vector(op, lane, operands);
        let is_invariant = operands.iter().all(|&it| self.is_invariant(it));
        if !self.has(op, lane) && !self.made.contains_key(&inst) {
            let context = self.induction.outer.context;
            let steps = (context.costs.vector_steps)(self.func(), inst, self.ty, context.features);
            let steps = steps.ok_or(Refusal::Operation)?;
            if !is_invariant {
                self.extra_steps += steps.saturating_sub(1);
            }
        }
        Ok(self.make(inst, is_invariant))
    }

    /// Generates an operation on two operands. One that takes a single operand ignores `b`.
    pub(super) fn op(&mut self, op: VectorOp, lane: Lane, a: Value, b: Value) -> Verdict<Value> {
        // An invariant goes second: x86-64 overwrites the first operand.
        if op.is_commutative() && self.is_invariant(a) {
            return self.apply(op, lane, &[b, a]);
        }
        self.apply(op, lane, &[a, b])
    }

    fn is_invariant(&self, value: Value) -> bool {
        self.func()[value].is_constant() || self.invariants.contains(&value)
    }

    /// Returns the value of an instruction, and adds it to the preheader or the loop if it is new.
    fn make(&mut self, inst: Inst, is_invariant: bool) -> Value {
        *self.made.entry(inst).or_insert_with(|| {
            let value = self.induction.prelude.func.add(inst, self.ty);
            if is_invariant {
                self.invariants.insert(value);
                self.setup.push(value);
            } else {
                self.code.push(value);
            }
            value
        })
    }

    /// Returns a vector with the low `width` bits of an invariant scalar in every lane.
    pub(super) fn splat(&mut self, mut scalar: Sum, ty: Ty, width: Width) -> Value {
        let prelude = &mut self.induction.prelude;
        if let Some(number) = scalar.as_constant() {
            return self.constant(number, width);
        } else if ty.is_float()
            && let Some(bits) = scalar.base.and_then(|it| prelude.func.as_bits(it))
        {
            return self.constant(bits as i64, width);
        }
        let lane = if ty.is_float() {
            Lane::float(width)
        } else {
            Lane::int(width)
        };
        if ty != lane.ty() {
            scalar = prelude.truncate(scalar);
        }
        let scalar = prelude.value(scalar, lane.ty());
        self.make(Inst::vector(VectorOp::Splat, lane, &[scalar]), true)
    }

    /// Returns a vector with `number` in every lane.
    pub(super) fn constant(&mut self, number: i64, width: Width) -> Value {
        let bits = Lane::int(width).repeat(number as u64);
        self.induction.prelude.func.lanes(bits, self.ty)
    }

    /// Generates an operation whose second operand has `number` in every lane.
    pub(super) fn with_constant(
        &mut self,
        op: VectorOp,
        width: Width,
        a: Value,
        number: i64,
    ) -> Verdict<Value> {
        let b = self.constant(number, width);
        self.op(op, Lane::int(width), a, b)
    }

    /// Returns a vector with zero in the first lane, and `step` more in each lane after it.
    pub(super) fn ramp(&mut self, step: i64, width: Width) -> Value {
        let lane = Lane::int(width);
        let func = &mut *self.induction.prelude.func;
        let from = |first: i64| lane.join((first..).map(|at| step.wrapping_mul(at) as u64));
        if self.ty == Ty::V128 {
            return func.lanes(from(0), self.ty);
        }
        let [low, high] = [0, lane.count()].map(|it| func.lanes(from(it.into()), Ty::V128));
        self.join(low, high)
    }

    /// Returns the 256-bit vector that has these two invariant halves.
    pub(super) fn join(&mut self, low: Value, high: Value) -> Value {
        let func = &mut *self.induction.prelude.func;
        match func.as_lanes(low) {
            Some(bits) if low == high => func.lanes(bits, Ty::V256),
            _ => self.make(Inst::vector(VectorOp::Join, Lane::BITS, &[low, high]), true),
        }
    }

    /// Returns the minimum or the maximum of two integers. Both lie in `range`, which the lanes
    /// hold.
    pub(super) fn extreme(
        &mut self,
        op: BinaryOp,
        width: Width,
        [a, b]: [Value; 2],
        range: Range,
    ) -> Verdict<Value> {
        let lane = Lane::int(width);
        let [signed, unsigned] = match op {
            BinaryOp::Min | BinaryOp::UMin => [VectorOp::Min, VectorOp::UMin],
            _ => [VectorOp::Max, VectorOp::UMax],
        };
        let is_signed = if range.least < 0 {
            matches!(op, BinaryOp::Min | BinaryOp::Max)
        } else {
            // Small positive numbers have the same order as signed and as unsigned.
            range.fits(width, true) && (self.has(signed, lane) || !self.has(unsigned, lane))
        };
        self.op(if is_signed { signed } else { unsigned }, lane, a, b)
    }

    /// Whether a shift in lanes of `width` is better than one in wider lanes.
    pub(super) fn can_shift(&self, shift: Shift, width: Width) -> bool {
        shift != Shift::RightSigned || self.has(VectorOp::Shift(shift), Lane::int(width))
    }

    /// Shifts each lane by a constant, which may shift all its bits out.
    pub(super) fn shift_by(
        &mut self,
        shift: Shift,
        width: Width,
        a: Value,
        count: u8,
    ) -> Verdict<Value> {
        let top = width.bits() as u8 - 1;
        if count == 0 {
            return Ok(a);
        } else if count > top && shift != Shift::RightSigned {
            return Ok(self.constant(0, width));
        }
        let count = self
            .induction
            .prelude
            .func
            .bits(count.min(top).into(), Ty::Word);
        self.op(VectorOp::Shift(shift), Lane::int(width), a, count)
    }

    /// Multiplies two integers that lie in `range`. A narrow range allows a cheaper instruction.
    pub(super) fn multiply(
        &mut self,
        width: Width,
        a: Value,
        b: Value,
        range: Range,
    ) -> Verdict<Value> {
        let lane = Lane::int(width);
        match width {
            _ if self.has(VectorOp::Mul, lane) => self.op(VectorOp::Mul, lane, a, b),
            Width::Long if range.fits(Width::Word, false) => {
                self.op(VectorOp::UWordProduct, lane, a, b)
            }
            Width::Long if range.fits(Width::Word, true) => {
                self.op(VectorOp::WordProduct, lane, a, b)
            }
            // Scalars multiply whole longs faster.
            Width::Long => Err(Refusal::Operation),
            Width::Word if range.fits(Width::Half, true) => {
                // With one factor's upper half cleared, the sum of two products is just one.
                let (a, b) = if self.is_invariant(a) { (b, a) } else { (a, b) };
                let low = self.with_constant(VectorOp::And, width, b, 0xffff)?;
                self.op(VectorOp::Dot, Lane::Half, a, low)
            }
            _ => self.op(VectorOp::Mul, lane, a, b),
        }
    }

    /// Makes two parts from each one, by applying `op` for its low side and then for its high side.
    pub(super) fn by_sides(
        &mut self,
        parts: &[Value],
        op: fn(Side) -> VectorOp,
        lane: Lane,
    ) -> Verdict<Parts> {
        let sides = parts
            .iter()
            .flat_map(|&it| [(it, Side::Low), (it, Side::High)]);
        sides
            .map(|(part, side)| self.apply(op(side), lane, &[part]))
            .collect()
    }

    /// Makes one part from each two, by applying `op` to them.
    pub(super) fn by_pairs(&mut self, parts: &[Value], op: VectorOp, lane: Lane) -> Verdict<Parts> {
        parts
            .chunks(2)
            .map(|pair| self.apply(op, lane, pair))
            .collect()
    }

    /// Extends lanes of width `from` to twice that width.
    pub(super) fn widen(
        &mut self,
        parts: &[Value],
        from: Width,
        is_signed: bool,
    ) -> Verdict<Parts> {
        let op = if is_signed {
            VectorOp::Widen
        } else {
            VectorOp::UWiden
        };
        self.by_sides(parts, op, Lane::int(from))
    }

    /// Truncates lanes to the width `to`, which is half their own. `fit` says that each is known to
    /// fit an unsigned byte or a signed half, so that an instruction which clamps will serve.
    pub(super) fn narrow(&mut self, parts: &[Value], to: Width, fit: bool) -> Verdict<Parts> {
        let lane = Lane::int(to).doubled();
        let op = match to {
            _ if !fit || self.has(VectorOp::Truncate, lane) => VectorOp::Truncate,
            Width::Byte => VectorOp::UNarrow,
            _ => VectorOp::Narrow,
        };
        self.by_pairs(parts, op, lane)
    }
}
