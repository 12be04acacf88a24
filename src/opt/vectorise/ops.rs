//! Generates operations on single vectors, and builds them from others where the machine lacks
//! them.
//!
//! A value's [*parts*](super::lanes) are the vectors that hold it for one vector iteration.

use super::Verdict;
use super::lanes::{Lanes, Parts};
use crate::ir::{Access, BinaryOp, Cond, Inst, Lane, Shift, Side, Ty, Value, VectorOp, Width};
use crate::opt::bounds::Range;
use crate::opt::induction::{Refusal, Sum};

impl Lanes<'_> {
    /// Whether the machine has this operation.
    pub(super) fn has(&self, op: VectorOp, lane: Lane) -> bool {
        let context = self.induction.outer.context;
        (context.costs.has_vector)(op, lane, self.ty, context.features)
    }

    /// Uses up one unit of fuel, which bounds the work on one loop.
    pub(super) fn spend(&mut self) -> Verdict<()> {
        self.fuel = self.fuel.checked_sub(1).ok_or(Refusal::Large)?;
        Ok(())
    }

    /// Generates one operation, or refuses the loop if the machine lacks it.
    pub(super) fn op(
        &mut self,
        op: VectorOp,
        lane: Lane,
        mut a: Value,
        mut b: Value,
    ) -> Verdict<Value> {
        self.spend()?;
        if !self.has(op, lane) {
            return Err(Refusal::Operation);
        }
        // An invariant goes second: x86-64 overwrites the first operand, and can read the second
        // from memory.
        if op.is_commutative() && self.invariants.contains(&a) {
            std::mem::swap(&mut a, &mut b);
        }
        let is_invariant = self.invariants.contains(&a)
            && (self.invariants.contains(&b) || self.func()[b].is_constant());
        let lane = if op.allows(lane) { lane } else { Lane::BITS };
        Ok(self.make(Inst::vector(op, lane, &[a, b]), is_invariant))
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
    pub(super) fn splat(&mut self, mut scalar: Sum, mut ty: Ty, width: Width) -> Value {
        let prelude = &mut self.induction.prelude;
        if ty.is_float()
            && let Some(bits) = scalar.base.and_then(|it| prelude.func.as_bits(it))
        {
            scalar = (bits as i64).into();
            ty = Ty::int(width);
        }
        if ty == Ty::Long && width < Width::Long {
            scalar = prelude.truncate(scalar);
            ty = Ty::Word;
        }
        // A byte or a half is first repeated across a word, by a multiplication.
        if width < Width::Word {
            let low = prelude.apply(BinaryOp::And, scalar, width.mask() as i64, ty);
            scalar = prelude.multiply(low, ((Width::Word.mask() / width.mask()) as i64).into(), ty);
        }
        if scalar == Sum::ZERO {
            ty = Ty::Word;
        }
        let scalar = prelude.value(scalar, ty);
        let lane = if ty.is_float() {
            Lane::float(width)
        } else {
            Lane::int(ty.width())
        };
        self.make(Inst::vector(VectorOp::Splat, lane, &[scalar]), true)
    }

    /// Returns a vector with `number` in every lane.
    pub(super) fn constant(&mut self, number: i64, width: Width) -> Value {
        self.splat(number.into(), Ty::int(width), width)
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

    /// Returns a vector with zero in the first lane, and `step` more in each lane after it. It is
    /// built in a slot, a long at a time.
    pub(super) fn ramp(&mut self, step: i64, width: Width) -> Value {
        let func = &mut *self.induction.prelude.func;
        let each = 8 / width.bytes();
        let address = func.add_slot(self.ty.bytes(), 8);
        for offset in (0..self.ty.bytes()).step_by(8) {
            let lane = |at: u32| {
                (step.wrapping_mul((offset / width.bytes() + at).into()) as u64 & width.mask())
                    << (at * width.bits())
            };
            let value = func.bits((0..each).map(lane).sum(), Ty::Long);
            let store = Inst::store(Access::plain(Width::Long), value, address, offset as i32);
            self.setup.push(func.add(store, Ty::Void));
        }
        self.make(Inst::load(Access::plain(self.ty.width()), address, 0), true)
    }

    fn is_zero(&self, vector: Value) -> bool {
        match self.func()[vector] {
            Inst::Vector(VectorOp::Splat, _, [scalar, ..]) => {
                self.func().as_bits(scalar) == Some(0)
            }
            _ => false,
        }
    }

    /// Takes `then` in the lanes where `mask` has ones, and `otherwise` in the others.
    pub(super) fn blend(&mut self, mask: Value, then: Value, otherwise: Value) -> Verdict<Value> {
        if self.is_zero(otherwise) {
            return self.op(VectorOp::And, Lane::Word, mask, then);
        } else if self.is_zero(then) {
            return self.op(VectorOp::AndNot, Lane::Word, mask, otherwise);
        }
        let difference = self.op(VectorOp::Xor, Lane::Word, then, otherwise)?;
        let taken = self.op(VectorOp::And, Lane::Word, difference, mask)?;
        self.op(VectorOp::Xor, Lane::Word, taken, otherwise)
    }

    /// Returns the mask of the lanes where `a > b`.
    pub(super) fn greater(
        &mut self,
        width: Width,
        mut a: Value,
        mut b: Value,
        is_signed: bool,
    ) -> Verdict<Value> {
        let lane = Lane::int(width);
        if !is_signed && self.has(VectorOp::Compare(Cond::Ugt), lane) {
            return self.op(VectorOp::Compare(Cond::Ugt), lane, a, b);
        }
        if !is_signed {
            // Flipping the sign bits turns the unsigned order into the signed one.
            a = self.with_constant(VectorOp::Xor, width, a, 1 << (width.bits() - 1))?;
            b = self.with_constant(VectorOp::Xor, width, b, 1 << (width.bits() - 1))?;
        }
        self.op(VectorOp::Compare(Cond::Sgt), lane, a, b)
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
        let is_least = matches!(op, BinaryOp::Min | BinaryOp::UMin);
        let is_signed = matches!(op, BinaryOp::Min | BinaryOp::Max);
        // Small positive numbers have the same order as signed and as unsigned.
        let as_unsigned = range.least >= 0 || !is_signed;
        let as_signed = if range.least >= 0 {
            range.fits(width, true)
        } else {
            is_signed
        };
        let [signed, unsigned] = if is_least {
            [VectorOp::Min, VectorOp::UMin]
        } else {
            [VectorOp::Max, VectorOp::UMax]
        };
        if as_signed && self.has(signed, lane) {
            return self.op(signed, lane, a, b);
        } else if as_unsigned && self.has(unsigned, lane) {
            return self.op(unsigned, lane, a, b);
        }
        let is_greater = self.greater(width, a, b, as_signed)?;
        if is_least {
            self.blend(is_greater, b, a)
        } else {
            self.blend(is_greater, a, b)
        }
    }

    /// Returns the minimum or the maximum of two floats.
    ///
    /// Without an instruction for that, it computes `a < b ? a : b` both ways round. The two differ
    /// only for zeros and NaNs, where their `or` is the negative zero or a NaN. A maximum is the
    /// negated minimum of the negations.
    pub(super) fn float_extreme(
        &mut self,
        is_least: bool,
        lane: Lane,
        a: Value,
        b: Value,
    ) -> Verdict<Value> {
        let op = if is_least {
            VectorOp::Min
        } else {
            VectorOp::Max
        };
        if self.has(op, lane) {
            return self.op(op, lane, a, b);
        }
        let sign = 1 << (lane.width().bits() - 1);
        let negated = |this: &mut Self, it| match op {
            VectorOp::Min => Ok(it),
            _ => this.with_constant(VectorOp::Xor, lane.width(), it, sign),
        };
        let a = negated(self, a)?;
        let b = negated(self, b)?;
        let first = self.op(VectorOp::Lesser, lane, a, b)?;
        let second = self.op(VectorOp::Lesser, lane, b, a)?;
        let least = self.op(VectorOp::Or, Lane::Word, first, second)?;
        // Such a NaN may be a signalling one, and has the other operand's bits mixed in, so it is
        // replaced.
        let is_number = self.op(VectorOp::Compare(Cond::FloatEq), lane, least, least)?;
        let ty = match lane {
            Lane::Single => Ty::Single,
            _ => Ty::Double,
        };
        let nan = self.constant(ty.quiet_nan() as i64, lane.width());
        let least = self.blend(is_number, least, nan)?;
        negated(self, least)
    }

    /// Returns the absolute value of each integer lane.
    pub(super) fn magnitude(&mut self, width: Width, a: Value) -> Verdict<Value> {
        let lane = Lane::int(width);
        let zero = self.constant(0, width);
        if self.has(VectorOp::Abs, lane) {
            return self.op(VectorOp::Abs, lane, a, a);
        }
        let sign = self.greater(width, zero, a, true)?;
        let complement = self.op(VectorOp::Xor, lane, a, sign)?;
        self.op(VectorOp::Sub, lane, complement, sign)
    }

    /// Whether [`Lanes::shift_by`] can do this shift in lanes of `width`.
    pub(super) fn can_shift(&self, shift: Shift, width: Width) -> bool {
        shift != Shift::RightSigned || self.has(VectorOp::Shift(shift), Lane::int(width))
    }

    /// Shifts each lane by a constant.
    pub(super) fn shift_by(
        &mut self,
        shift: Shift,
        width: Width,
        a: Value,
        count: u8,
    ) -> Verdict<Value> {
        let lane = Lane::int(width);
        let top = width.bits() as u8 - 1;
        match shift {
            _ if count == 0 => Ok(a),
            Shift::Left | Shift::Right if count > top => Ok(self.constant(0, width)),
            Shift::Left | Shift::Right if !self.has(VectorOp::Shift(shift), lane) => {
                // Bytes are shifted as halves, and the bits that cross from a neighbour are masked
                // off.
                let halves = self.shift_by(shift, Width::Half, a, count)?;
                let mask = match shift {
                    Shift::Left => 0xff << count,
                    _ => 0xff >> count,
                };
                self.with_constant(VectorOp::And, width, halves, mask)
            }
            _ => {
                let count = self
                    .induction
                    .prelude
                    .func
                    .bits(count.min(top).into(), Ty::Word);
                self.op(VectorOp::Shift(shift), lane, a, count)
            }
        }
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
        let product = VectorOp::UWordProduct;
        match width {
            _ if self.has(VectorOp::Mul, lane) => self.op(VectorOp::Mul, lane, a, b),
            Width::Long if range.fits(Width::Word, false) => self.op(product, lane, a, b),
            Width::Long if range.fits(Width::Word, true) => {
                self.op(VectorOp::WordProduct, lane, a, b)
            }
            Width::Word if range.fits(Width::Half, true) => {
                // With one factor's upper half cleared, the sum of two products is just one.
                let (a, b) = if self.invariants.contains(&a) {
                    (b, a)
                } else {
                    (a, b)
                };
                let low = self.with_constant(VectorOp::And, width, b, 0xffff)?;
                self.op(VectorOp::Dot, Lane::Half, a, low)
            }
            Width::Word => {
                // The even and the odd words are multiplied apart, as longs.
                let a_odd = self.shift_by(Shift::Right, Width::Long, a, 32)?;
                let b_odd = self.shift_by(Shift::Right, Width::Long, b, 32)?;
                let even = self.op(product, Lane::Long, a, b)?;
                let odd = self.op(product, Lane::Long, a_odd, b_odd)?;
                let even = self.with_constant(VectorOp::And, Width::Long, even, 0xffff_ffff)?;
                let odd = self.shift_by(Shift::Left, Width::Long, odd, 32)?;
                self.op(VectorOp::Or, lane, even, odd)
            }
            _ => Err(Refusal::Operation),
        }
    }

    /// Makes two parts from each one, by calling `make` for its low side and then for its high
    /// side.
    pub(super) fn by_sides(
        &mut self,
        parts: &[Value],
        mut make: impl FnMut(&mut Self, Value, Side) -> Verdict<Value>,
    ) -> Verdict<Parts> {
        let sides = parts
            .iter()
            .flat_map(|&it| [(it, Side::Low), (it, Side::High)]);
        sides.map(|(part, side)| make(self, part, side)).collect()
    }

    /// Extends lanes of width `from` to twice that width.
    pub(super) fn widen(
        &mut self,
        parts: &[Value],
        from: Width,
        is_signed: bool,
    ) -> Verdict<Parts> {
        let lane = Lane::int(from);
        self.by_sides(parts, |this, part, side| {
            let op = if is_signed {
                VectorOp::Widen(side)
            } else {
                VectorOp::UWiden(side)
            };
            if this.has(op, lane) {
                return this.op(op, lane, part, part);
            }
            let zero = this.constant(0, from);
            let upper = if is_signed {
                this.greater(from, zero, part, true)?
            } else {
                zero
            };
            this.op(VectorOp::Interleave(side), lane, part, upper)
        })
    }

    /// Truncates lanes to the width `to`, which is half their own. `fit` says that they are known
    /// to fit as an unsigned byte or a signed half.
    pub(super) fn narrow(&mut self, parts: &[Value], to: Width, fit: bool) -> Verdict<Parts> {
        let lane = Lane::int(to).doubled();
        let op = match to {
            _ if self.has(VectorOp::Truncate, lane) => VectorOp::Truncate,
            Width::Byte => VectorOp::UNarrow,
            _ => VectorOp::Narrow,
        };
        let ready = |this: &mut Self, part| match to {
            _ if fit || op == VectorOp::Truncate => Ok(part),
            Width::Byte => this.with_constant(VectorOp::And, Width::Half, part, 0xff),
            _ => this
                .shift_by(Shift::Left, Width::Word, part, 16)
                .and_then(|it| this.shift_by(Shift::RightSigned, Width::Word, it, 16)),
        };
        let pack = |pair: &[Value]| {
            let low = ready(self, pair[0])?;
            let high = ready(self, pair[1])?;
            self.op(op, lane, low, high)
        };
        parts.chunks(2).map(pack).collect()
    }
}
