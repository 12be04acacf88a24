//! Operators and conversions.

use super::Function;
use crate::front::build::{Binary, Comparison, Overflow, Type, Unary, Value};
use crate::ir::{Mode, Ty};

fn letter(ty: Ty) -> &'static str {
    Type::of(ty).suffixes()[0]
}

impl Function {
    /// Applies an operator. A constant that is shifted by a long is a long.
    #[track_caller]
    pub fn binary(&mut self, operator: Binary, a: impl Into<Value>, b: impl Into<Value>) -> Value {
        use Binary::*;
        self.start();
        let (a, mut b) = (a.into(), b.into());
        let mut ty = Value::common_type(&[a, b]);
        if matches!(operator, Shl | Shr | Sar | RotateLeft | RotateRight) {
            let is_long = b.ty().held() == Ty::Long;
            ty = if is_long && a.bits().is_some() && a.ty() == Type::Word {
                Ty::Long
            } else {
                a.ty().held()
            };
            // The count is taken modulo the width, so its low word says it all.
            b = if is_long { b.with_type(Type::Word) } else { b };
        }
        self.operate(
            &[operator.name()],
            Mode::Plain,
            &[a, b],
            Some(Type::of(ty)),
            Type::of(ty),
        )
    }

    /// Applies an operator to one value.
    #[track_caller]
    pub fn unary(&mut self, operator: Unary, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        if value.ty().extension().is_some() && operator != Unary::Abs {
            self.break_rule("convert a sub-word to a word first, as this works on all 32 bits");
        }
        self.compute(&[operator.name()], &[value], Type::of(value.ty().held()))
    }

    /// The negation.
    #[track_caller]
    pub fn negate(&mut self, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        self.compute(&["neg"], &[value], Type::of(value.ty().held()))
    }

    /// `a * b + c` on floats, rounded once.
    #[track_caller]
    pub fn fma(&mut self, a: impl Into<Value>, b: impl Into<Value>, c: impl Into<Value>) -> Value {
        self.start();
        let values = [a.into(), b.into(), c.into()];
        self.compute(&["fma"], &values, Type::of(Value::common_type(&values)))
    }

    /// A word that is one if the relation holds, and else zero.
    #[track_caller]
    pub fn compare(
        &mut self,
        relation: Comparison,
        a: impl Into<Value>,
        b: impl Into<Value>,
    ) -> Value {
        use Comparison::*;
        self.start();
        let values = [a.into(), b.into()];
        let ty = Value::common_type(&values);
        let start = if matches!(relation, Lt | Le | Gt | Ge) && !ty.is_float() {
            "cs"
        } else {
            "c"
        };
        self.compute(&[start, relation.name(), letter(ty)], &values, Type::Word)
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
        self.compute(
            &[operator.name(), letter(Value::common_type(&values))],
            &values,
            Type::Word,
        )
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
            Type::of(Value::common_type(&values[1..]))
        };
        self.compute(&["select"], &values, ty)
    }

    /// The IL would test only the low half of a long.
    pub(super) fn truth(&mut self, condition: Value) -> Value {
        match condition.ty().held() {
            Ty::Long => self.compute(&["cnel"], &[condition, 0.into()], Type::Word),
            _ => condition,
        }
    }

    /// The same number as another type, as Rust's `as` gives it, with words and longs taken as
    /// signed. A float that the integer cannot hold gives an unspecified value.
    #[track_caller]
    pub fn convert(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.conversion(value.into(), to, "s")
    }

    /// Like [`convert`](Self::convert), with words and longs taken as unsigned.
    #[track_caller]
    pub fn convert_unsigned(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.conversion(value.into(), to, "u")
    }

    /// A float as a signed word or long, clamped to its range. A NaN gives zero.
    #[track_caller]
    pub fn saturate(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.saturation(value.into(), to, "tosisat")
    }

    /// Like [`saturate`](Self::saturate), to the unsigned range.
    #[track_caller]
    pub fn saturate_unsigned(&mut self, value: impl Into<Value>, to: Type) -> Value {
        self.start();
        self.saturation(value.into(), to, "touisat")
    }

    /// The bits of a float as an integer of its width, or the other way round.
    #[track_caller]
    pub fn cast(&mut self, value: impl Into<Value>) -> Value {
        self.start();
        let value = value.into();
        let ty = match value.ty().held() {
            Ty::Word => Type::Single,
            Ty::Single => Type::Word,
            Ty::Double => Type::Long,
            _ => Type::Double,
        };
        self.compute(&["cast"], &[value], ty)
    }

    fn saturation(&mut self, value: Value, to: Type, name: &str) -> Value {
        if to.extension().is_some() {
            self.break_rule("a float saturates only to a word or a long");
        }
        self.compute(&[letter(value.ty().held()), name], &[value], to)
    }

    fn conversion(&mut self, value: Value, to: Type, sign: &str) -> Value {
        let (from, held, mut value) = (value.ty().held(), to.held(), self.filled(value));
        // A word holds any sub-word as a signed number.
        let sign = |ty: Type| if ty.extension().is_some() { "s" } else { sign };
        let (source_sign, result_sign) = (sign(value.ty()), sign(to));
        let name: &[&str] = match (from, held) {
            (Ty::Single, Ty::Double) => &["exts"],
            (Ty::Double, Ty::Single) => &["truncd"],
            (Ty::Word, Ty::Long) => &["ext", source_sign, "w"],
            _ if from.is_float() == held.is_float() => {
                value = value.with_type(Type::of(held));
                &["copy"]
            }
            _ if from.is_float() => &[letter(from), "to", result_sign, "i"],
            _ => &[source_sign, letter(from), "tof"],
        };
        let converted = self.compute(name, &[value], to);
        self.filled(converted)
    }
}
