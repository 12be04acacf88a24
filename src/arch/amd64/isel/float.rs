//! Selects arithmetic on floats, and selects between them. SSE has no conditional move, so those
//! blend their operands with a mask, or branch around a move.

use super::super::inst::{FloatOp, Predicate, Src, X64};
use super::Selector;
use crate::codegen::Virtual;
use crate::codegen::mach::{Constant, Constraint, Role, VReg};
use crate::ir::{Cond, Ty, Value};
use crate::machine::{Class, Features};

impl Selector<'_> {
    /// Returns the role of an instruction's second source and the constraint on its destination.
    /// AVX forms have a destination of their own, and SSE forms overwrite their first source.
    fn float_constraints(&self, without_avx: Role) -> (Role, Constraint) {
        if self.settings.has(Features::V3) {
            (Role::Use, Constraint::Register)
        } else {
            (without_avx, Constraint::Tied)
        }
    }

    /// Selects `value = a op b`, where `b` may be read from memory.
    pub(super) fn float(&mut self, op: FloatOp, value: Value, a: Value, b: Value) {
        let ty = self.func.ty(value);
        let is_commutative = matches!(op, FloatOp::Add | FloatOp::Mul);
        let (role, place) = self.float_constraints(self.second_role(is_commutative, b));
        let inst = X64::Float {
            op,
            ty,
            a: self.read(a),
            b: self.reg_or_mem(b, ty.width(), role),
            dst: self.operand(value, Role::Def, place),
        };
        self.emit(inst);
    }

    /// Selects `dst = a op b` with both sources in registers.
    pub(super) fn on_registers(
        &mut self,
        op: FloatOp,
        ty: Ty,
        dst: impl Virtual,
        a: impl Virtual,
        b: impl Virtual,
    ) {
        let (role, place) = self.float_constraints(match op {
            FloatOp::And | FloatOp::Or | FloatOp::Xor => Role::Use,
            _ => Role::LateUse,
        });
        let inst = X64::Float {
            op,
            ty,
            a: self.read(a),
            b: Src::Opd(self.operand(b, role, Constraint::Register)),
            dst: self.operand(dst, Role::Def, place),
        };
        self.emit(inst);
    }

    /// Computes `a op b` in a new virtual register, and returns that.
    fn step(&mut self, op: FloatOp, ty: Ty, a: impl Virtual, b: impl Virtual) -> VReg {
        let result = self.temporary(Class::Float);
        self.on_registers(op, ty, result, a, b);
        result
    }

    /// Selects a bitwise operation with a constant, as negation and `abs` need.
    pub(super) fn mask_float(&mut self, op: FloatOp, value: Value, a: Value, mask: u64) {
        let ty = self.func.ty(value);
        let mask = self.constant(Constant::Bits(mask, ty));
        self.on_registers(op, ty, value, a, mask);
    }

    /// Selects the IL's `min`, in which a NaN wins and -0 is less than 0.
    ///
    /// ```text
    /// least  = minsd(a, b) | minsd(b, a)
    /// is_nan = cmpunordsd(a, b)
    /// value  = (least | is_nan) ^ (is_nan & sign and payload)
    /// ```
    ///
    /// The two orders of `minsd` disagree only on zeros and NaNs, where the `or` gives the negative
    /// zero or a NaN. That NaN has the other operand's bits mixed in, so the last line replaces it
    /// with the plain quiet one.
    pub(super) fn minimum(&mut self, value: Value, a: Value, b: Value) {
        let ty = self.func.ty(value);
        let [first, second] = [(a, b), (b, a)].map(|(a, b)| self.step(FloatOp::Min, ty, a, b));
        let least = self.step(FloatOp::Or, ty, first, second);
        let is_nan = self.temporary(Class::Float);
        let inst = X64::Mask {
            predicate: Predicate::Unordered,
            ty,
            a: self.read(a),
            b: Src::Opd(self.operand(b, Role::LateUse, Constraint::Register)),
            dst: self.write_tied(is_nan),
        };
        self.emit(inst);
        // A NaN becomes all ones, and then loses its sign and payload.
        let payload = self.constant(Constant::Bits(!ty.quiet_nan() & ty.width().mask(), ty));
        let payload = self.step(FloatOp::And, ty, is_nan, payload);
        let filled = self.step(FloatOp::Or, ty, least, is_nan);
        self.on_registers(FloatOp::Xor, ty, value, filled, payload);
    }

    pub(super) fn copy_sign(&mut self, value: Value, a: Value, b: Value) {
        let ty = self.func.ty(value);
        let sign = self.constant(Constant::Bits(1 << (ty.width().bits() - 1), ty));
        self.blend(value, sign, b, a);
    }

    pub(super) fn fma(&mut self, value: Value, a: Value, b: Value, c: Value) {
        let ty = self.func.ty(value);
        let c = self.read(c);
        let a = self.operand(a, Role::LateUse, Constraint::Register);
        let inst = X64::Fma {
            ty,
            a,
            c,
            b: self.reg_or_mem(b, ty.width(), Role::LateUse),
            dst: self.write_tied(value),
        };
        self.emit(inst);
    }

    /// Selects `value = (mask & then) | (!mask & otherwise)`, leaving out a side that is zero.
    fn blend(&mut self, value: Value, mask: VReg, then: Value, otherwise: Value) {
        let ty = self.func.ty(value);
        if self.func.as_bits(otherwise) == Some(0) {
            return self.on_registers(FloatOp::And, ty, value, mask, then);
        } else if self.func.as_bits(then) == Some(0) {
            return self.on_registers(FloatOp::AndNot, ty, value, mask, otherwise);
        }
        let [taken, left] = [(FloatOp::And, then), (FloatOp::AndNot, otherwise)]
            .map(|(op, it)| self.step(op, ty, mask, it));
        self.on_registers(FloatOp::Or, ty, value, taken, left);
    }

    /// Selects a float `select`. It is `minsd` or `maxsd` if it picks one of the two floats that it
    /// compares. It is a blend with a mask from `cmpsd` if it compares other floats of the same
    /// type. Otherwise it is a branch around a move: a mask would have to come from the flags by
    /// way of an integer register, and a loop would wait for that chain in every iteration.
    pub(super) fn choose_float(
        &mut self,
        value: Value,
        condition: Value,
        then: Value,
        otherwise: Value,
    ) {
        let ty = self.func.ty(value);
        let comparison = self.comparison(condition);
        match comparison.filter(|&(_, a, _)| self.func.ty(a) == ty) {
            Some((cond @ (Cond::FloatLt | Cond::FloatGt), a, b))
                if [(a, b), (b, a)].contains(&(then, otherwise)) =>
            {
                let is_min = (cond == Cond::FloatLt) == (then == a);
                let op = if is_min { FloatOp::Min } else { FloatOp::Max };
                self.float(op, value, then, otherwise);
            }
            Some((cond, a, b)) => {
                let (predicate, a, b) = match cond {
                    Cond::FloatEq => (Predicate::Equal, a, b),
                    Cond::FloatNe => (Predicate::NotEqual, a, b),
                    Cond::FloatLt => (Predicate::Less, a, b),
                    Cond::FloatGt => (Predicate::Less, b, a),
                    Cond::FloatLe => (Predicate::LessOrEqual, a, b),
                    Cond::FloatGe => (Predicate::LessOrEqual, b, a),
                    Cond::Ordered => (Predicate::Ordered, a, b),
                    _ => (Predicate::Unordered, a, b),
                };
                let mask = self.temporary(Class::Float);
                self.absorb_no_loads();
                let inst = X64::Mask {
                    predicate,
                    ty,
                    a: self.read(a),
                    b: self.reg_or_mem(b, ty.width(), Role::LateUse),
                    dst: self.write_tied(mask),
                };
                self.emit(inst);
                self.blend(value, mask, then, otherwise);
            }
            None => self.choose(value, condition, then, otherwise),
        }
    }
}
