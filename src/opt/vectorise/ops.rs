//! Makes operations on single vectors, from others where the machine lacks them.

use super::Verdict;
use super::lanes::{Lanes, Parts};
use super::range::Range;
use crate::ir::{Access, BinaryOp, Inst, Lane, Shift, Side, Ty, Value, VectorOp, Width};
use crate::opt::induction::{Refusal, Sum};

impl Lanes<'_> {
    pub(super) fn has(&self, op: VectorOp, lane: Lane) -> bool {
        let context = self.induction.scene.context;
        (context.costs.has_vector)(op, lane, self.ty, context.features)
    }

    /// Bounds the work on one loop.
    pub(super) fn spend(&mut self) -> Verdict<()> {
        self.fuel = self.fuel.checked_sub(1).ok_or(Refusal::Large)?;
        Ok(())
    }

    pub(super) fn op(&mut self, op: VectorOp, lane: Lane, a: Value, b: Value) -> Verdict<Value> {
        self.spend()?;
        if !self.has(op, lane) {
            return Err(Refusal::Operation);
        }
        // Only the first operand is overwritten, and only the second can come from memory.
        let is_commutative = matches!(
            op,
            VectorOp::Add
                | VectorOp::Mul
                | VectorOp::And
                | VectorOp::Or
                | VectorOp::Xor
                | VectorOp::Equal
        );
        let (a, b) = if is_commutative && self.fixed.contains(&a) {
            (b, a)
        } else {
            (a, b)
        };
        let is_fixed = self.fixed.contains(&a) && self.fixed.contains(&b);
        Ok(self.make(Inst::Vector(op, lane, a, b), is_fixed))
    }

    fn make(&mut self, inst: Inst, is_fixed: bool) -> Value {
        *self.made.entry(inst).or_insert_with(|| {
            let value = self.induction.prelude.func.add(inst, self.ty);
            self.fixed.extend(is_fixed.then_some(value));
            *if is_fixed {
                &mut self.setup
            } else {
                &mut self.code
            }
            .push_mut(value)
        })
    }

    /// The low `width` bits of a scalar in every lane.
    pub(super) fn splat(&mut self, mut scalar: Sum, mut ty: Ty, width: Width) -> Value {
        let prelude = &mut self.induction.prelude;
        if let Some(bits) = scalar
            .base
            .filter(|_| ty.is_float())
            .and_then(|it| prelude.func.as_bits(it))
        {
            (scalar, ty) = ((bits as i64).into(), Ty::int(width));
        }
        if ty == Ty::Long && width < Width::Long {
            (scalar, ty) = (prelude.truncate(scalar), Ty::Word);
        }
        if width < Width::Word {
            let low = prelude.apply(BinaryOp::And, scalar, width.mask() as i64, ty);
            scalar = prelude.multiply(low, ((Width::Word.mask() / width.mask()) as i64).into(), ty);
        }
        if scalar == Sum::ZERO {
            ty = Ty::Word;
        }
        let scalar = prelude.value(scalar, ty);
        self.make(
            Inst::Vector(VectorOp::Splat, Lane::int(ty.width()), scalar, scalar),
            true,
        )
    }

    pub(super) fn constant(&mut self, number: i64, width: Width) -> Value {
        self.splat(number.into(), Ty::int(width), width)
    }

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

    /// Zero in the first lane, and `step` more in each one after it.
    pub(super) fn ramp(&mut self, step: i64, width: Width) -> Value {
        let (func, each) = (&mut *self.induction.prelude.func, 8 / width.bytes());
        let address = func.add_slot(self.ty.bytes(), 8);
        for offset in (0..self.ty.bytes()).step_by(8) {
            let lane = |at: u32| {
                (step.wrapping_mul((offset / width.bytes() + at).into()) as u64 & width.mask())
                    << (at * width.bits())
            };
            let value = func.bits((0..each).map(lane).sum(), Ty::Long);
            let store = Inst::Store {
                access: Access::plain(Width::Long),
                value,
                address,
                offset: offset as i32,
            };
            self.setup.push(func.add(store, Ty::Void));
        }
        self.make(Inst::VectorLoad(address, 0), true)
    }

    fn is_zero(&self, vector: Value) -> bool {
        matches!(self.func()[vector], Inst::Vector(VectorOp::Splat, _, scalar, _) if self.func().as_bits(scalar) == Some(0))
    }

    pub(super) fn blend(&mut self, mask: Value, then: Value, otherwise: Value) -> Verdict<Value> {
        let logic = |this: &mut Self, op, a, b| this.op(op, Lane::Word, a, b);
        match () {
            () if self.is_zero(otherwise) => logic(self, VectorOp::And, mask, then),
            () if self.is_zero(then) => logic(self, VectorOp::AndNot, mask, otherwise),
            () => {
                let difference = logic(self, VectorOp::Xor, then, otherwise)?;
                let taken = logic(self, VectorOp::And, difference, mask)?;
                logic(self, VectorOp::Xor, taken, otherwise)
            }
        }
    }

    pub(super) fn equal(&mut self, width: Width, a: Value, b: Value) -> Verdict<Value> {
        self.op(VectorOp::Equal, Lane::int(width), a, b)
    }

    pub(super) fn greater(
        &mut self,
        width: Width,
        mut a: Value,
        mut b: Value,
        is_signed: bool,
    ) -> Verdict<Value> {
        let lane = Lane::int(width);
        if !is_signed && self.has(VectorOp::UGreater, lane) {
            return self.op(VectorOp::UGreater, lane, a, b);
        }
        for it in [&mut a, &mut b].into_iter().filter(|_| !is_signed) {
            *it = self.with_constant(VectorOp::Xor, width, *it, 1 << (width.bits() - 1))?;
        }
        self.op(VectorOp::Greater, lane, a, b)
    }

    /// A minimum or a maximum of two that lie in `range`, which the lanes hold.
    pub(super) fn extreme(
        &mut self,
        op: BinaryOp,
        width: Width,
        [a, b]: [Value; 2],
        range: Range,
    ) -> Verdict<Value> {
        let (lane, is_least) = (
            Lane::int(width),
            matches!(op, BinaryOp::Min | BinaryOp::UMin),
        );
        let is_signed = matches!(op, BinaryOp::Min | BinaryOp::Max);
        let [as_signed, as_unsigned] = match range.least >= 0 {
            true => [range.fits(width, true), true],
            false => [is_signed, !is_signed],
        };
        let ops = if is_least {
            [VectorOp::Min, VectorOp::UMin]
        } else {
            [VectorOp::Max, VectorOp::UMax]
        };
        if let Some((op, _)) = ops
            .into_iter()
            .zip([as_signed, as_unsigned])
            .find(|it| it.1 && self.has(it.0, lane))
        {
            return self.op(op, lane, a, b);
        }
        let is_greater = self.greater(width, a, b, as_signed)?;
        if is_least {
            self.blend(is_greater, b, a)
        } else {
            self.blend(is_greater, a, b)
        }
    }

    /// The two orders disagree only on zeros and NaNs, where `or` gives the negative zero or a NaN.
    pub(super) fn float_extreme(
        &mut self,
        is_least: bool,
        lane: Lane,
        a: Value,
        b: Value,
    ) -> Verdict<Value> {
        if self.has(VectorOp::Min, lane) {
            return self.op(
                if is_least {
                    VectorOp::Min
                } else {
                    VectorOp::Max
                },
                lane,
                a,
                b,
            );
        }
        let negated = |this: &mut Self, it| match is_least {
            true => Ok(it),
            false => this.with_constant(
                VectorOp::Xor,
                lane.width(),
                it,
                1 << (lane.width().bits() - 1),
            ),
        };
        let (a, b) = (negated(self, a)?, negated(self, b)?);
        let (first, second) = (
            self.op(VectorOp::Lesser, lane, a, b)?,
            self.op(VectorOp::Lesser, lane, b, a)?,
        );
        let least = self.op(VectorOp::Or, Lane::Word, first, second)?;
        // A NaN may be a signalling one, and has the other operand's bits mixed in.
        let is_number = self.op(VectorOp::Equal, lane, least, least)?;
        let ty = match lane {
            Lane::Single => Ty::Single,
            _ => Ty::Double,
        };
        let nan = self.constant(ty.quiet_nan() as i64, lane.width());
        let least = self.blend(is_number, least, nan)?;
        negated(self, least)
    }

    pub(super) fn magnitude(&mut self, width: Width, a: Value) -> Verdict<Value> {
        let (lane, zero) = (Lane::int(width), self.constant(0, width));
        if self.has(VectorOp::Abs, lane) {
            return self.op(VectorOp::Abs, lane, a, a);
        }
        let sign = self.greater(width, zero, a, true)?;
        let complement = self.op(VectorOp::Xor, lane, a, sign)?;
        self.op(VectorOp::Sub, lane, complement, sign)
    }

    pub(super) fn can_shift(&self, shift: Shift, width: Width) -> bool {
        shift != Shift::RightSigned || self.has(VectorOp::Shift(shift, 1), Lane::int(width))
    }

    pub(super) fn shift_by(
        &mut self,
        shift: Shift,
        width: Width,
        a: Value,
        count: u8,
    ) -> Verdict<Value> {
        let (lane, top) = (Lane::int(width), width.bits() as u8 - 1);
        match shift {
            _ if count == 0 => Ok(a),
            Shift::Left | Shift::Right if count > top => Ok(self.constant(0, width)),
            Shift::Left | Shift::Right if !self.has(VectorOp::Shift(shift, count), lane) => {
                let halves = self.op(VectorOp::Shift(shift, count), Lane::Half, a, a)?;
                self.with_constant(
                    VectorOp::And,
                    width,
                    halves,
                    if shift == Shift::Left {
                        0xff << count
                    } else {
                        0xff >> count
                    },
                )
            }
            _ => self.op(VectorOp::Shift(shift, count.min(top)), lane, a, a),
        }
    }

    /// Of two that lie in `range`.
    pub(super) fn multiply(
        &mut self,
        width: Width,
        a: Value,
        b: Value,
        range: Range,
    ) -> Verdict<Value> {
        let (lane, product) = (Lane::int(width), VectorOp::WordProduct { is_signed: false });
        match width {
            _ if self.has(VectorOp::Mul, lane) => self.op(VectorOp::Mul, lane, a, b),
            Width::Long if range.fits(Width::Word, false) => self.op(product, lane, a, b),
            Width::Long if range.fits(Width::Word, true) => {
                self.op(VectorOp::WordProduct { is_signed: true }, lane, a, b)
            }
            Width::Word if range.fits(Width::Half, true) => {
                let (a, b) = if self.fixed.contains(&a) {
                    (b, a)
                } else {
                    (a, b)
                };
                let low = self.with_constant(VectorOp::And, width, b, 0xffff)?;
                self.op(VectorOp::PairProducts, Lane::Half, a, low)
            }
            Width::Word => {
                let [a_odd, b_odd] = [
                    self.shift_by(Shift::Right, Width::Long, a, 32)?,
                    self.shift_by(Shift::Right, Width::Long, b, 32)?,
                ];
                let (even, odd) = (
                    self.op(product, Lane::Long, a, b)?,
                    self.op(product, Lane::Long, a_odd, b_odd)?,
                );
                let even = self.with_constant(
                    VectorOp::And,
                    Width::Long,
                    even,
                    Width::Word.mask() as i64,
                )?;
                let odd = self.shift_by(Shift::Left, Width::Long, odd, 32)?;
                self.op(VectorOp::Or, lane, even, odd)
            }
            _ => Err(Refusal::Operation),
        }
    }

    /// Two parts for each.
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

    pub(super) fn widen(
        &mut self,
        parts: &[Value],
        from: Width,
        is_signed: bool,
    ) -> Verdict<Parts> {
        let lane = Lane::int(from);
        self.by_sides(parts, |this, part, side| {
            let op = VectorOp::Widen { side, is_signed };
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

    /// The low halves of lanes. They may be known to `fit` as [`VectorOp::Pack`] needs.
    pub(super) fn narrow(&mut self, parts: &[Value], to: Width, fit: bool) -> Verdict<Parts> {
        let lane = Lane::int(to);
        let op = if self.has(VectorOp::Narrow, lane) {
            VectorOp::Narrow
        } else {
            VectorOp::Pack
        };
        let ready = |this: &mut Self, part| match to {
            _ if fit || op == VectorOp::Narrow => Ok(part),
            Width::Byte => this.with_constant(VectorOp::And, Width::Half, part, 0xff),
            _ => this
                .shift_by(Shift::Left, Width::Word, part, 16)
                .and_then(|it| this.shift_by(Shift::RightSigned, Width::Word, it, 16)),
        };
        let pack = |pair: &[Value]| {
            let (low, high) = (ready(self, pair[0])?, ready(self, pair[1])?);
            self.op(op, lane, low, high)
        };
        parts.chunks(2).map(pack).collect()
    }
}
