//! Translates each scalar operation into vector operations.
//!
//! Every method here returns the low `width` bits of a scalar value, in lanes of that width. If an
//! operation cannot be done in such narrow lanes, it is done in wider ones and then narrowed.

use super::Verdict;
use super::lanes::{Lanes, Parts, doubled};
use crate::ir::{BinaryOp, Inst, Lane, Shift, Ty, UnaryOp, Value, VectorOp, Width};
use crate::opt::induction::Refusal;

impl Lanes<'_> {
    /// Applies one vector operation to the lanes of two scalar values.
    fn plain(&mut self, op: VectorOp, lane: Lane, a: Value, b: Value) -> Verdict<Parts> {
        let operands = self.both(a, b, lane.width())?;
        self.each(operands, |this, a, b| this.op(op, lane, a, b))
    }

    /// Computes an instruction of type `ty` from the lanes of its operands.
    pub fn compute(&mut self, value: Value, ty: Ty, width: Width) -> Verdict<Parts> {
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

    /// Computes `value`, which is the integer operation `op a`.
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
                let operands = self.both(a, a, width)?;
                let spare = (width.bits() - from.bits()) as u8;
                self.each(operands, |this, a, _| {
                    if !is_signed {
                        return this.with_constant(VectorOp::And, width, a, from.mask() as i64);
                    }
                    let high = this.shift_by(Shift::Left, width, a, spare)?;
                    this.shift_by(Shift::RightSigned, width, high, spare)
                })
            }
            (UnaryOp::Neg, _) => self.plain(VectorOp::Neg, lane, a, a),
            (UnaryOp::Abs, _) if self.range(a).fits(width, true) => {
                self.plain(VectorOp::Abs, lane, a, a)
            }
            (UnaryOp::Abs, _) => self.narrowed(value, width),
            _ => Err(Refusal::Operation),
        }
    }

    /// Computes `value`, which is the integer operation `a op b`.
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
            BinaryOp::Mul => {
                let operands = self.both(a, b, width)?;
                let range = self.range(a).or(self.range(b));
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
                if let Some(bits) = self.func().as_bits(b)
                    && let count @ 1.. = bits as u8 % width.bits() as u8 =>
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

    /// Computes `value`, which is `a` shifted by `b`.
    fn shift(
        &mut self,
        value: Value,
        shift: Shift,
        [a, b]: [Value; 2],
        width: Width,
    ) -> Verdict<Parts> {
        let whole = self.func().ty(value).width();
        let range = self.range(a);
        let count = self.func().as_bits(b);
        let count = count.map(|it| (it % u64::from(whole.bits())) as u8);
        // `exact` is the shift that is correct in lanes of `width`, if they hold all the bits that
        // it brings in.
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
            // A right shift brings in bits from above the lanes, so it is done in wider ones.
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
            // A vector shift does not take its count modulo the width, as a scalar one does.
            (Some(shift), None)
                if let Some(count) = self.invariant(b)
                    && self.has(VectorOp::ShiftAll(shift), Lane::int(width)) =>
            {
                let prelude = &mut self.induction.prelude;
                let count =
                    prelude.apply(BinaryOp::And, count, (whole.bits() - 1).into(), Ty::Word);
                let count = prelude.extend(count, false);
                let count = self.splat(count, Ty::Long, Width::Long);
                let operands = self.both(a, a, width)?;
                self.each(operands, |this, a, _| {
                    this.op(VectorOp::ShiftAll(shift), Lane::int(width), a, count)
                })
            }
            (Some(shift), None) if self.has(VectorOp::ShiftEach(shift), Lane::int(width)) => {
                let induction = &mut self.induction;
                let mask = u64::from(whole.bits() - 1);
                let mask = induction.prelude.func.bits(mask, Ty::Word);
                let count = induction.add_virtual(Inst::Binary(BinaryOp::And, b, mask), Ty::Word);
                let count = Inst::Unary(UnaryOp::ZeroExtend32, count);
                let count = induction.add_virtual(count, Ty::Long);
                self.plain(VectorOp::ShiftEach(shift), Lane::int(width), a, count)
            }
            _ => self.narrowed(value, width),
        }
    }

    /// Computes `value`, which is `op a`, where the operand or the result is a float.
    fn float_unary(&mut self, value: Value, op: UnaryOp, a: Value, width: Width) -> Verdict<Parts> {
        let to = self.func().ty(value);
        let from = self.func().ty(a);
        if width < to.width() {
            return self.narrowed(value, width);
        }
        let is_word = self.range(a).fits(Width::Word, true);
        let parts = match op {
            UnaryOp::SignedToFloat => self.lanes(a, Width::Word)?,
            _ => self.lanes(a, from.width())?,
        };
        let mut each = |op, lane| parts.iter().map(|&it| self.op(op, lane, it, it)).collect();
        match (op, from, to) {
            (UnaryOp::Cast, ..) => Ok(parts),
            (UnaryOp::Sqrt, ..) => each(VectorOp::Sqrt, Lane::float(width)),
            (UnaryOp::SignedToFloat, _, Ty::Single) if is_word => {
                each(VectorOp::ToFloat, Lane::Word)
            }
            (UnaryOp::FloatToSigned, Ty::Single, Ty::Word) => {
                each(VectorOp::SinglesToWords, Lane::Single)
            }
            (UnaryOp::Neg, ..) => each(VectorOp::Neg, Lane::float(width)),
            (UnaryOp::Abs, ..) => each(VectorOp::Abs, Lane::float(width)),
            (UnaryOp::SignedToFloat, ..) if is_word => {
                self.by_sides(&parts, VectorOp::WordsToDoubles, Lane::Word)
            }
            (UnaryOp::FloatResize, Ty::Single, _) => {
                self.by_sides(&parts, VectorOp::Widen, Lane::Single)
            }
            (UnaryOp::FloatResize, ..) => self.by_pairs(&parts, VectorOp::Narrow, Lane::Double),
            (UnaryOp::FloatToSigned, _, Ty::Word) => {
                self.by_pairs(&parts, VectorOp::DoublesToWords, Lane::Double)
            }
            _ => Err(Refusal::Operation),
        }
    }

    /// Computes the float operation `a op b`.
    fn float_binary(&mut self, op: BinaryOp, a: Value, b: Value, width: Width) -> Verdict<Parts> {
        let lane = Lane::float(width);
        let op = match op {
            BinaryOp::Add => VectorOp::Add,
            BinaryOp::Sub => VectorOp::Sub,
            BinaryOp::Mul => VectorOp::Mul,
            BinaryOp::Div => VectorOp::Div,
            BinaryOp::Min => VectorOp::Min,
            BinaryOp::Max => VectorOp::Max,
            _ => return Err(Refusal::Operation),
        };
        self.plain(op, lane, a, b)
    }
}
