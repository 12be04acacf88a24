//! Arithmetic and conversions. The IL defines nearly all of these as WebAssembly does, so what is
//! left to do is to check for the cases that trap.

use qbers::build::{Binary, Comparison, Function, Type, Unary, Value};

use super::Translator;
use crate::trap::Trap;

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    fn convert(self, f: &mut Function, value: Value, to: Type) -> Value {
        match self {
            Sign::Signed => f.convert(value, to),
            Sign::Unsigned => f.convert_unsigned(value, to),
        }
    }
}

impl Translator<'_> {
    pub fn unary(&mut self, operator: Unary) {
        self.map(|f, x| f.unary(operator, x));
    }

    pub fn binary(&mut self, operator: Binary) {
        self.combine(|f, a, b| f.binary(operator, a, b));
    }

    pub fn compare(&mut self, relation: Comparison) {
        self.combine(|f, a, b| f.compare(relation, a, b));
    }

    pub fn convert(&mut self, to: Type, sign: Sign) {
        self.map(|f, x| sign.convert(f, x, to));
    }

    /// Extends the sign of an integer's low part, which has the type `part`.
    pub fn sign_extend(&mut self, part: Type) {
        self.map(|f, x| f.convert(x.with_type(part), x.ty()));
    }

    /// Translates a division or a remainder of integers. In the IL, one that would fault may be
    /// dropped or moved, so the checks must be explicit.
    pub fn divide(&mut self, operator: Binary) {
        let [a, mut b] = self.pop_array();
        let may_be = |number| b.as_integer().is_none_or(|it| it == number);
        let (may_be_zero, may_be_minus_one) = (may_be(0), may_be(-1));
        if may_be_zero {
            self.trap_if(Comparison::Eq, b, 0, Trap::DivisionByZero);
        }
        if may_be_minus_one && operator == Binary::Div {
            let least = match a.ty() {
                Type::Word => Value::from(i32::MIN),
                _ => Value::from(i64::MIN),
            };
            // Both differences are zero only if the least integer is divided by -1.
            let from_least = self.f.binary(Binary::Xor, a, least);
            let from_minus_one = self.f.binary(Binary::Add, b, 1);
            let difference = self.f.binary(Binary::Or, from_least, from_minus_one);
            self.trap_if(Comparison::Eq, difference, 0, Trap::Overflow);
        }
        if may_be_minus_one && operator == Binary::Rem {
            // The remainder by 1 is the same as by -1, and cannot overflow.
            let is_minus_one = self.f.compare(Comparison::Eq, b, -1);
            b = self.f.select(is_minus_one, 1, b);
        }
        let result = self.f.binary(operator, a, b);
        self.push(result);
    }

    /// Converts a float to an integer, and traps if the result does not fit.
    pub fn truncate(&mut self, to: Type, sign: Sign) {
        let x = self.pop();
        let range = 2f64.powi(if to == Type::Word { 32 } else { 64 });
        let (least, end) = match sign {
            Sign::Signed => (-range / 2.0, range / 2.0),
            Sign::Unsigned => (0.0, range),
        };
        self.trap_if(Comparison::Unordered, x, x, Trap::InvalidConversion);
        let whole = self.f.unary(Unary::Trunc, x);
        self.trap_if(Comparison::Lt, whole, least, Trap::Overflow);
        self.trap_if(Comparison::Ge, whole, end, Trap::Overflow);
        let result = sign.convert(self.f, x, to);
        self.push(result);
    }

    pub fn add_wide(&mut self) {
        let [a_low, a_high, b_low, b_high] = self.pop_array();
        let low = self.f.binary(Binary::Add, a_low, b_low);
        let carry = self.f.compare(Comparison::ULt, low, a_low);
        self.push(low);
        self.push_high_half(Binary::Add, a_high, b_high, carry);
    }

    pub fn subtract_wide(&mut self) {
        let [a_low, a_high, b_low, b_high] = self.pop_array();
        let low = self.f.binary(Binary::Sub, a_low, b_low);
        let borrow = self.f.compare(Comparison::ULt, a_low, b_low);
        self.push(low);
        self.push_high_half(Binary::Sub, a_high, b_high, borrow);
    }

    fn push_high_half(&mut self, operator: Binary, a: Value, b: Value, carry: Value) {
        let carry = self.f.convert_unsigned(carry, Type::Long);
        let partial = self.f.binary(operator, a, b);
        let high = self.f.binary(operator, partial, carry);
        self.push(high);
    }

    pub fn multiply_wide(&mut self, high: Binary) {
        let [a, b] = self.pop_array();
        for operator in [Binary::Mul, high] {
            let half = self.f.binary(operator, a, b);
            self.push(half);
        }
    }
}
