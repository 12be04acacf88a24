//! Operators and conversions.

use super::Function;
use crate::front::build::{Binary, Comparison, Overflow, Type, Unary, Value, rows};
use crate::front::syntax::Builds;
use crate::ir::{BinaryOp, Cond, Mode, Ty, UnaryOp};

/// How a conversion takes words and longs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    Signed,
    Unsigned,
}

impl Function {
    /// Applies an operator. A constant that is shifted by a long is a long.
    #[track_caller]
    #[inline]
    pub fn binary(&mut self, operator: Binary, a: impl Into<Value>, b: impl Into<Value>) -> Value {
        self.combine(operator.op(), &a.into(), &b.into())
    }

    #[track_caller]
    fn combine(&mut self, op: BinaryOp, a: &Value, b: &Value) -> Value {
        self.start();
        // A result gives the operation its type, if the other operand is usual for that.
        let ty = a.held();
        if a.bits().is_none()
            && let Some(operation) = rows::find(Builds::Binary(op), ty)
            && let Some(id) = self.operate_usually(operation, Mode::Plain, &[a, b], ty)
        {
            return Value::new(self.result(self.checker.block(), id, ty), Type::of(ty));
        }
        self.combine_in_full(op, a, b)
    }

    #[inline(never)]
    fn combine_in_full(&mut self, op: BinaryOp, &a: &Value, &(mut b): &Value) -> Value {
        let mut ty = a.held();
        if !op.is_shift() {
            ty = Value::common_type([a, b]);
        } else if b.held() == Ty::Long {
            if a.bits().is_some() && a.ty() == Type::Word {
                ty = Ty::Long;
            }
            // The count is taken modulo the width, so its low word says it all.
            b = b.with_type(Type::Word);
        }
        let (row, result) = (rows::find(Builds::Binary(op), ty), Type::of(ty));
        self.operate(row, Mode::Plain, [a, b], Some(result), result)
    }

    /// Applies an operator to one value.
    #[track_caller]
    pub fn unary(&mut self, operator: Unary, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        if value.ty().extension().is_some() && operator != Unary::Abs {
            self.break_rule("convert a sub-word to a word first, as this works on all 32 bits");
        }
        self.transform(operator.op(), value, Type::of(value.held()))
    }

    /// The negation.
    #[track_caller]
    pub fn negate(&mut self, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        self.transform(UnaryOp::Neg, value, Type::of(value.held()))
    }

    /// `a * b + c` on floats, rounded once.
    #[track_caller]
    pub fn fma(&mut self, a: impl Into<Value>, b: impl Into<Value>, c: impl Into<Value>) -> Value {
        self.start();
        let values = [a.into(), b.into(), c.into()];
        let ty = Value::common_type(values);
        self.compute(Builds::Fma, ty, values, Type::of(ty))
    }

    /// A word that is one if the relation holds, and else zero.
    #[track_caller]
    pub fn compare(
        &mut self,
        relation: Comparison,
        a: impl Into<Value>,
        b: impl Into<Value>,
    ) -> Value {
        self.start();
        let values = [a.into(), b.into()];
        let ty = Value::common_type(values);
        let builds = Builds::Compare(relation.cond(ty.is_float()));
        self.compute(builds, ty, values, Type::Word)
    }

    /// A word that is one if the true result would not fit, and else zero.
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

    /// `yes` if the integer is not zero, and else `no`.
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

    /// The IL would test only the low half of a long.
    pub(super) fn truth(&mut self, condition: Value) -> Value {
        match condition.held() {
            Ty::Long => {
                let values = [condition, 0.into()];
                self.compute(Builds::Compare(Cond::Ne), Ty::Long, values, Type::Word)
            }
            _ => condition,
        }
    }

    /// The same number as another type, as Rust's `as` gives it, with words and longs taken as
    /// signed. A float that the integer cannot hold gives an unspecified value.
    #[track_caller]
    pub fn convert(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.conversion(value.into(), to, Sign::Signed)
    }

    /// Like [`convert`](Self::convert), with words and longs taken as unsigned.
    #[track_caller]
    pub fn convert_unsigned(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.conversion(value.into(), to, Sign::Unsigned)
    }

    /// A float as a signed word or long, clamped to its range. A NaN gives zero.
    #[track_caller]
    pub fn saturate(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.saturation(value.into(), to, UnaryOp::SaturateToSigned)
    }

    /// Like [`saturate`](Self::saturate), to the unsigned range.
    #[track_caller]
    pub fn saturate_unsigned(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.saturation(value.into(), to, UnaryOp::SaturateToUnsigned)
    }

    /// The bits of a float as an integer of its width, or the other way round.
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

    fn saturation(&mut self, value: Value, to: Type, op: UnaryOp) -> Value {
        if to.extension().is_some() {
            self.break_rule("a float saturates only to a word or a long");
        }
        self.transform(op, value, to)
    }

    fn conversion(&mut self, value: Value, to: Type, sign: Sign) -> Value {
        let (from, held) = (value.held(), to.held());
        let value = self.filled(value);
        // A word holds any sub-word as a signed number.
        let is_signed = |ty: Type| ty.extension().is_some() || sign == Sign::Signed;
        let op = match (from, held) {
            (Ty::Single, Ty::Double) | (Ty::Double, Ty::Single) => UnaryOp::FloatResize,
            (Ty::Word, Ty::Long) => UnaryOp::extend(from.width(), is_signed(value.ty())),
            _ if from.is_float() == held.is_float() => {
                let same = self.compute(Builds::Copy, held, [value.with_type(Type::of(held))], to);
                return self.filled(same);
            }
            _ if from.is_float() && is_signed(to) => UnaryOp::FloatToSigned,
            _ if from.is_float() => UnaryOp::FloatToUnsigned,
            _ if is_signed(value.ty()) => UnaryOp::SignedToFloat,
            _ => UnaryOp::UnsignedToFloat,
        };
        let converted = self.transform(op, value, to);
        self.filled(converted)
    }
}
