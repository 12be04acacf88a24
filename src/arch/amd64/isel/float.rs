//! Arithmetic on floats, and choices between them, which are made with masks.

use super::super::inst::{FloatOp, Predicate, Src, Transfer, UnaryOp, X64};
use super::Selector;
use crate::codegen::Virtual;
use crate::codegen::mach::{Constant, Constraint, Role, VReg};
use crate::ir::{Cond, Ty, Value};
use crate::machine::{Class, Features};

impl Selector<'_> {
    /// The role of the second source, and the destination's constraint.
    fn float_shape(&self, without_avx: Role) -> (Role, Constraint) {
        match self.settings.has(Features::V3) {
            true => (Role::Use, Constraint::Register),
            false => (without_avx, Constraint::Tied),
        }
    }

    pub(super) fn float(&mut self, op: FloatOp, value: Value, a: Value, b: Value) {
        let ty = self.func.ty(value);
        let (role, place) =
            self.float_shape(self.second_role(matches!(op, FloatOp::Add | FloatOp::Mul), b));
        let inst = X64::Float {
            op,
            ty,
            a: self.read(a),
            b: self.reg_or_mem(b, ty.width(), role),
            dst: self.operand(value, Role::Def, place),
        };
        self.emit(inst);
    }

    pub(super) fn on_registers(
        &mut self,
        op: FloatOp,
        ty: Ty,
        dst: impl Virtual,
        a: impl Virtual,
        b: impl Virtual,
    ) {
        let is_commutative = matches!(op, FloatOp::And | FloatOp::Or | FloatOp::Xor);
        let (role, place) = self.float_shape(if is_commutative {
            Role::Use
        } else {
            Role::LateUse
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

    fn step(&mut self, op: FloatOp, ty: Ty, a: impl Virtual, b: impl Virtual) -> VReg {
        let result = self.temporary(Class::Float);
        self.on_registers(op, ty, result, a, b);
        result
    }

    pub(super) fn mask_float(&mut self, op: FloatOp, value: Value, a: Value, mask: u64) {
        let ty = self.func.ty(value);
        let mask = self.constant(Constant::Bits(mask, ty));
        self.on_registers(op, ty, value, a, mask);
    }

    /// The two orders disagree only on zeros and NaNs, where `or` gives the negative zero or a NaN.
    /// That NaN may be a signalling one, and has the other operand's bits mixed in, so it is replaced.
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
        let sign = self.constant(Constant::Bits(
            1 << (self.func.ty(value).width().bits() - 1),
            self.func.ty(value),
        ));
        self.blend(value, sign, b, a);
    }

    pub(super) fn fma(&mut self, value: Value, a: Value, b: Value, c: Value) {
        let (ty, c, a) = (
            self.func.ty(value),
            self.read(c),
            self.operand(a, Role::LateUse, Constraint::Register),
        );
        let inst = X64::Fma {
            ty,
            a,
            c,
            b: self.reg_or_mem(b, ty.width(), Role::LateUse),
            dst: self.write_tied(value),
        };
        self.emit(inst);
    }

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

    pub(super) fn choose_float(
        &mut self,
        value: Value,
        condition: Value,
        then: Value,
        otherwise: Value,
    ) {
        let (ty, mask) = (self.func.ty(value), self.temporary(Class::Float));
        match self
            .comparison(condition)
            .filter(|it| self.func.ty(it.1) == ty)
        {
            Some((cond @ (Cond::FloatLt | Cond::FloatGt), a, b))
                if [(a, b), (b, a)].contains(&(then, otherwise)) =>
            {
                let is_min = (cond == Cond::FloatLt) == (then == a);
                return self.float(
                    if is_min { FloatOp::Min } else { FloatOp::Max },
                    value,
                    then,
                    otherwise,
                );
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
                self.absorb_no_loads();
                let inst = X64::Mask {
                    predicate,
                    ty,
                    a: self.read(a),
                    b: self.reg_or_mem(b, ty.width(), Role::LateUse),
                    dst: self.write_tied(mask),
                };
                self.emit(inst);
            }
            None => {
                let [flag, ones] = [(); 2].map(|()| self.temporary(Class::Int));
                self.set_from(flag, condition);
                let inst = X64::Unary {
                    op: UnaryOp::Neg,
                    width: ty.width(),
                    a: self.read(flag),
                    dst: self.write_tied(ones),
                };
                self.emit(inst);
                let src = Src::Opd(self.read(ones));
                self.transfer(Transfer::Bits(ty.width()), mask, src);
            }
        }
        self.blend(value, mask, then, otherwise);
    }
}
