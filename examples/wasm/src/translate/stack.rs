//! The operand stack. It exists only while compiling, and holds the IL's values.

use qbers::build::{Comparison, Function, Type, Value};

use super::Translator;

/// An entry of the operand stack.
#[derive(Clone, Copy)]
pub struct Operand {
    pub value: Value,
    /// The operand is really the result of `eqz` on `value`. No instruction is made for that until
    /// it is needed, since a branch or a `select` can just swap its two sides.
    pub is_negated: bool,
}

impl Operand {
    /// Orders the sides for true and for false as a test of `value` needs them.
    pub fn order<T>(self, yes: T, no: T) -> (T, T) {
        if self.is_negated {
            (no, yes)
        } else {
            (yes, no)
        }
    }
}

impl Translator<'_> {
    #[inline]
    pub fn push(&mut self, value: impl Into<Value>) {
        self.stack.push(Operand {
            value: value.into(),
            is_negated: false,
        });
    }

    pub fn push_all(&mut self, values: impl IntoIterator<Item = Value>) {
        values.into_iter().for_each(|value| self.push(value));
    }

    #[inline]
    pub fn pop_condition(&mut self) -> Operand {
        self.stack.pop().expect("the operator has been validated")
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Value {
        let operand = self.pop_condition();
        if operand.is_negated {
            return self.f.compare(Comparison::Eq, operand.value, 0);
        }
        operand.value
    }

    /// Pops an unsigned integer of either width, and returns it as a long.
    pub fn pop_long(&mut self) -> Value {
        let value = self.pop();
        match (value.ty(), value.as_integer()) {
            (Type::Long, _) => value,
            (_, Some(constant)) => i64::from(constant as u32).into(),
            (_, None) => self.f.convert_unsigned(value, Type::Long),
        }
    }

    /// Pops operands, and returns them in the order in which they were pushed.
    pub fn pop_array<const N: usize>(&mut self) -> [Value; N] {
        let mut values = std::array::from_fn(|_| self.pop());
        values.reverse();
        values
    }

    /// Pops operands into `list`, in the order in which they were pushed.
    pub fn pop_list(&mut self, count: usize) {
        self.peek_list(count);
        self.stack.truncate(self.stack.len() - count);
    }

    /// Works as [`Self::pop_list`] does, but leaves the operands on the stack.
    pub fn peek_list(&mut self, count: usize) {
        self.list.clear();
        let first = self.stack.len() - count;
        for operand in &mut self.stack[first..] {
            if std::mem::take(&mut operand.is_negated) {
                operand.value = self.f.compare(Comparison::Eq, operand.value, 0);
            }
            self.list.push(operand.value);
        }
    }

    /// Translates an operator that has one operand and one result.
    #[inline]
    pub fn map(&mut self, build: impl FnOnce(&mut Function, Value) -> Value) {
        let operand = self.pop();
        let result = build(self.f, operand);
        self.push(result);
    }

    /// Translates an operator that has two operands and one result.
    #[inline]
    pub fn combine(&mut self, build: impl FnOnce(&mut Function, Value, Value) -> Value) {
        let b = self.pop();
        let a = self.pop();
        let result = build(self.f, a, b);
        self.push(result);
    }

    pub fn is_zero(&mut self) {
        let value = self.pop();
        self.stack.push(Operand {
            value,
            is_negated: true,
        });
    }

    pub fn select(&mut self) {
        let condition = self.pop_condition();
        self.combine(|f, a, b| {
            let (yes, no) = condition.order(a, b);
            f.select(condition.value, yes, no)
        });
    }
}
