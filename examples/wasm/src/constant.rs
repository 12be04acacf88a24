//! Constant expressions, which give the initial values of globals, tables and segments. They are
//! interpreted, since each runs only once.

use anyhow::{Result, bail};
use wasmparser::{ConstExpr, Operator};

use crate::layout::Slot;

/// An expression, as its steps in postfix order.
pub struct Expression(Vec<Step>);

enum Step {
    Bits(Slot),
    Global(u32),
    Function(u32),
    Apply(fn(u64, u64) -> u64),
}

/// What an expression can ask of its instance.
pub trait Scope {
    fn global(&self, index: u32) -> Slot;
    fn function_reference(&self, index: u32) -> Slot;
}

impl Expression {
    pub fn decode(expression: &ConstExpr) -> Result<Expression> {
        let mut steps = Vec::new();
        for operator in expression.get_operators_reader() {
            steps.push(match operator? {
                Operator::I32Const { value } => Step::Bits((value as u32).into()),
                Operator::I64Const { value } => Step::Bits((value as u64).into()),
                Operator::F32Const { value } => Step::Bits(value.bits().into()),
                Operator::F64Const { value } => Step::Bits(value.bits().into()),
                Operator::V128Const { value } => Step::Bits(value.into()),
                Operator::RefNull { .. } => Step::Bits(0),
                Operator::RefFunc { function_index } => Step::Function(function_index),
                Operator::GlobalGet { global_index } => Step::Global(global_index),
                Operator::I32Add => Step::Apply(|a, b| word(a.wrapping_add(b))),
                Operator::I32Sub => Step::Apply(|a, b| word(a.wrapping_sub(b))),
                Operator::I32Mul => Step::Apply(|a, b| word(a.wrapping_mul(b))),
                Operator::I64Add => Step::Apply(u64::wrapping_add),
                Operator::I64Sub => Step::Apply(u64::wrapping_sub),
                Operator::I64Mul => Step::Apply(u64::wrapping_mul),
                Operator::End => break,
                other => bail!("{other:?} is not supported"),
            });
        }
        Ok(Expression(steps))
    }

    /// Returns the expression for a reference to this function.
    pub fn function(index: u32) -> Expression {
        Expression(vec![Step::Function(index)])
    }

    pub fn evaluate(&self, scope: &impl Scope) -> Slot {
        let mut stack: Vec<Slot> = Vec::new();
        for step in &self.0 {
            let value = match *step {
                Step::Bits(bits) => bits,
                Step::Global(index) => scope.global(index),
                Step::Function(index) => scope.function_reference(index),
                Step::Apply(operator) => {
                    let operands = stack.split_off(stack.len() - 2);
                    operator(operands[0] as u64, operands[1] as u64).into()
                }
            };
            stack.push(value);
        }
        stack[0]
    }
}

fn word(bits: u64) -> u64 {
    (bits as u32).into()
}
