//! The builder's methods for arithmetic, comparisons and conversions.

use super::Function;
use crate::front::build::{Binary, Comparison, Overflow, Type, Unary, Value, rows};
use crate::front::syntax::Builds;
use crate::ir::{BinaryOp, Cond, Mode, Ty, UnaryOp, Width};

/// Whether a conversion takes words and longs as signed or as unsigned.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    Signed,
    Unsigned,
}

impl Function {
    /// Applies an operator to two values of one type, and returns the result. An `i32` constant
    /// that is shifted by a long is taken as a long.
    #[track_caller]
    #[inline]
    pub fn binary(&mut self, operator: Binary, a: impl Into<Value>, b: impl Into<Value>) -> Value {
        self.combine(operator.op(), &a.into(), &b.into())
    }

    /// Does [`Self::binary`], without being generic.
    #[track_caller]
    fn combine(&mut self, op: BinaryOp, a: &Value, b: &Value) -> Value {
        self.start();
        // Each common type gets its own copy of the fast path, in which it is a constant.
        let usual = match a.held() {
            Ty::Word => self.combine_usually(op, a, b, Ty::Word),
            Ty::Long => self.combine_usually(op, a, b, Ty::Long),
            Ty::V128 => None,
            ty => self.combine_usually(op, a, b, ty),
        };
        match usual {
            Some(value) => value,
            None => self.combine_in_full(op, a, b),
        }
    }

    /// Tries the fast path, in which `a` gives the operation its type.
    #[inline(always)]
    fn combine_usually(&mut self, op: BinaryOp, a: &Value, b: &Value, ty: Ty) -> Option<Value> {
        if a.bits().is_some() && b.held() != ty {
            return None;
        }
        let b_ty = if op.is_shift() { Ty::Word } else { ty };
        self.usual_of_two(Builds::Binary(op), Mode::Plain, [(a, ty), (b, b_ty)], ty)
    }

    /// Applies an operator to any operands, with every check.
    #[inline(never)]
    fn combine_in_full(&mut self, op: BinaryOp, &a: &Value, &(mut b): &Value) -> Value {
        let mut ty = a.held();
        if !op.is_shift() {
            ty = Value::common_type([a, b]);
        } else if b.held() == Ty::Long {
            if a.bits().is_some() && a.ty() == Type::Word {
                ty = Ty::Long;
            }
            // The count is taken modulo the width, so only its low word matters.
            b = b.with_type(Type::Word);
        }
        if ty == Ty::V128 {
            return self.bitwise(op, [a, b]);
        }
        let row = rows::find(Builds::Binary(op), ty);
        let result = Type::of(ty);
        self.operate(row, Mode::Plain, [a, b], Some(result), result)
    }

    /// Applies an operator to one value, and returns the result. Except for [`Unary::Abs`], a byte
    /// or a half must be [converted](Self::convert) to a word first.
    #[track_caller]
    pub fn unary(&mut self, operator: Unary, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        if value.ty().extension().is_some() && operator != Unary::Abs {
            self.break_rule("convert a sub-word to a word first, as this works on all 32 bits");
        }
        self.transform(operator.op(), value, Type::of(value.held()))
    }

    /// Returns the negation of an integer or a float.
    #[track_caller]
    pub fn negate(&mut self, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        self.transform(UnaryOp::Neg, value, Type::of(value.held()))
    }

    /// Returns `a * b + c` on floats, rounded only once.
    #[track_caller]
    pub fn fma(&mut self, a: impl Into<Value>, b: impl Into<Value>, c: impl Into<Value>) -> Value {
        self.start();
        let values = [a.into(), b.into(), c.into()];
        let ty = Value::common_type(values);
        self.compute(Builds::Fma, ty, values, Type::of(ty))
    }

    /// Compares two values of one type. Returns a word that is 1 if the relation holds, and 0 if
    /// not.
    #[track_caller]
    #[inline]
    pub fn compare(
        &mut self,
        relation: Comparison,
        a: impl Into<Value>,
        b: impl Into<Value>,
    ) -> Value {
        self.relate(relation, &a.into(), &b.into())
    }

    /// Does [`Self::compare`], without being generic.
    #[track_caller]
    fn relate(&mut self, relation: Comparison, a: &Value, b: &Value) -> Value {
        self.start();
        let usual = match a.held() {
            _ if a.bits().is_some() => None,
            Ty::Word => self.relate_usually(relation, a, b, Ty::Word),
            Ty::V128 => None,
            ty => self.relate_usually(relation, a, b, ty),
        };
        match usual {
            Some(value) => value,
            None => self.relate_in_full(relation, a, b),
        }
    }

    #[inline(always)]
    fn relate_usually(
        &mut self,
        relation: Comparison,
        a: &Value,
        b: &Value,
        ty: Ty,
    ) -> Option<Value> {
        let builds = Builds::Compare(relation.cond(ty.is_float()));
        self.usual_of_two(builds, Mode::Plain, [(a, ty), (b, ty)], Ty::Word)
    }

    /// Compares any operands, with every check.
    #[inline(never)]
    fn relate_in_full(&mut self, relation: Comparison, a: &Value, b: &Value) -> Value {
        let values = [*a, *b];
        let ty = Value::common_type(values);
        let builds = Builds::Compare(relation.cond(ty.is_float()));
        self.compute(builds, ty, values, Type::Word)
    }

    /// Tests an integer operation for overflow. Returns a word that is 1 if the exact result would
    /// not fit the operands' type, and 0 if it would.
    #[track_caller]
    pub fn overflows(
        &mut self,
        operator: Overflow,
        a: impl Into<Value>,
        b: impl Into<Value>,
    ) -> Value {
        self.start();
        let values = [a.into(), b.into()];
        let ty = Value::common_type(values);
        self.compute(Builds::Overflows(operator.op()), ty, values, Type::Word)
    }

    /// Returns `yes` if the integer `condition` is not zero, and `no` if it is.
    #[track_caller]
    pub fn select(
        &mut self,
        condition: Value,
        yes: impl Into<Value>,
        no: impl Into<Value>,
    ) -> Value {
        self.start();
        let values = [self.truth(condition), yes.into(), no.into()];
        let is_alike = values[1].ty() == values[2].ty();
        let ty = if is_alike {
            values[1].ty()
        } else {
            Type::of(Value::common_type([values[1], values[2]]))
        };
        self.compute(Builds::Select, Ty::Word, values, ty)
    }

    /// Returns a word that is zero just if `condition` is. A long is compared with zero, since the
    /// IL would test only its low half.
    #[inline]
    pub(super) fn truth(&mut self, condition: Value) -> Value {
        match condition.held() {
            Ty::Long => {
                let values = [condition, 0.into()];
                self.compute(Builds::Compare(Cond::Ne), Ty::Long, values, Type::Word)
            }
            _ => condition,
        }
    }

    /// Converts a number to another type, as Rust's `as` does, taking words and longs as signed.
    /// Unlike with `as`, a float that the integer type cannot hold gives an unspecified value; see
    /// [`saturate`](Self::saturate).
    #[track_caller]
    #[inline]
    pub fn convert(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.conversion(&value.into(), to, Sign::Signed)
    }

    /// Works as [`convert`](Self::convert) does, but takes words and longs as unsigned.
    #[track_caller]
    #[inline]
    pub fn convert_unsigned(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.conversion(&value.into(), to, Sign::Unsigned)
    }

    /// Converts a float to a signed word or long, clamped to that type's range. A NaN gives zero.
    #[track_caller]
    pub fn saturate(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.saturation(value.into(), to, UnaryOp::SaturateToSigned)
    }

    /// Works as [`saturate`](Self::saturate) does, but clamps to the unsigned range.
    #[track_caller]
    pub fn saturate_unsigned(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.saturation(value.into(), to, UnaryOp::SaturateToUnsigned)
    }

    /// Reinterprets a float's bits as an integer of the same width, or an integer's as a float.
    #[track_caller]
    pub fn cast(&mut self, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        let ty = match value.held() {
            Ty::Word => Type::Single,
            Ty::Single => Type::Word,
            Ty::Double => Type::Long,
            _ => Type::Double,
        };
        self.transform(UnaryOp::Cast, value, ty)
    }

    /// Emits the saturating conversion `op`, whose result must be a word or a long.
    fn saturation(&mut self, value: Value, to: Type, op: UnaryOp) -> Value {
        if to.extension().is_some() {
            self.break_rule("a float saturates only to a word or a long");
        }
        self.transform(op, value, to)
    }

    /// Emits the instructions that convert a value to the type `to`.
    #[track_caller]
    fn conversion(&mut self, value: &Value, to: Type, sign: Sign) -> Value {
        self.start();
        // An index is widened for nearly every access of an array.
        let widen = Builds::Unary(UnaryOp::extend(Width::Word, sign == Sign::Signed));
        if matches!((value.ty(), to), (Type::Word, Type::Long))
            && let Some(wide) = self.usual_of_one(widen, Mode::Plain, (value, Ty::Word), Type::Long)
        {
            return wide;
        }
        self.conversion_in_full(value, to, sign)
    }

    /// Converts any value, with every check.
    #[inline(never)]
    fn conversion_in_full(&mut self, &value: &Value, to: Type, sign: Sign) -> Value {
        let from = value.held();
        let held = to.held();
        let value = self.extended(value);
        // Once it is extended, any byte or half has the right value as a signed word.
        let is_signed = |ty: Type| ty.extension().is_some() || sign == Sign::Signed;
        let op = match (from, held) {
            (Ty::Single, Ty::Double) | (Ty::Double, Ty::Single) => UnaryOp::FloatResize,
            (Ty::Word, Ty::Long) => UnaryOp::extend(from.width(), is_signed(value.ty())),
            _ if from.is_float() == held.is_float() => {
                let same = self.compute(Builds::Copy, held, [value.with_type(Type::of(held))], to);
                return self.extended(same);
            }
            _ if from.is_float() && is_signed(to) => UnaryOp::FloatToSigned,
            _ if from.is_float() => UnaryOp::FloatToUnsigned,
            _ if is_signed(value.ty()) => UnaryOp::SignedToFloat,
            _ => UnaryOp::UnsignedToFloat,
        };
        let converted = self.transform(op, value, to);
        self.extended(converted)
    }
}
