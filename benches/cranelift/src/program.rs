//! The function that both compilers are given: a chain of loops, each of which runs `n` times.
//!
//! Variable 0 counts down, variable `k` starts as `n + k`, and the result is the xor of the latter.

use std::fmt::Write;

use qbers::build::{Binary, Comparison, Function, Linkage, Module, Type};

#[derive(Clone, Copy)]
pub enum Op {
    Add,
    Sub,
    Mul,
    Xor,
    Shr,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Variable(usize),
    Constant(i64),
}

/// `result = left op right`, on 64-bit variables.
pub struct Step {
    pub result: usize,
    pub left: usize,
    pub op: Op,
    pub right: Operand,
}

pub struct Program {
    pub variables: usize,
    pub loops: Vec<Vec<Step>>,
    /// The same function as IL.
    pub il: String,
}

const fn step(result: usize, left: usize, op: Op, right: Operand) -> Step {
    Step {
        result,
        left,
        op,
        right,
    }
}

const COUNT_DOWN: Step = step(0, 0, Op::Sub, Operand::Constant(1));

impl Program {
    /// One loop, in ten lines of IL between the braces, not counting labels.
    pub fn small() -> Program {
        let body = vec![
            step(1, 1, Op::Mul, Operand::Constant(1000)),
            step(1, 1, Op::Add, Operand::Variable(0)),
            step(1, 1, Op::Xor, Operand::Constant(77)),
            step(1, 1, Op::Sub, Operand::Constant(5)),
            COUNT_DOWN,
        ];
        Program::new(2, vec![body])
    }

    /// 10,000 instructions: 400 loops of 25, over ten live variables.
    pub fn large() -> Program {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random_step = || {
            let result = rng.usize(1..=10);
            let other = 1 + (result + rng.usize(..9)) % 10;
            // Only a shift loses bits, and it is mixed back in, so a wrong step changes the result.
            match rng.u8(..4) {
                0 => [
                    step(11, other, Op::Shr, Operand::Constant(rng.i64(1..32))),
                    step(result, result, Op::Xor, Operand::Variable(11)),
                ],
                1 => [
                    step(
                        result,
                        result,
                        Op::Mul,
                        Operand::Constant(rng.i64(1..500) * 2 + 1),
                    ),
                    step(result, result, Op::Add, Operand::Variable(other)),
                ],
                2 => [
                    step(result, result, Op::Sub, Operand::Variable(other)),
                    step(other, other, Op::Xor, Operand::Variable(0)),
                ],
                _ => [
                    step(result, result, Op::Add, Operand::Constant(rng.i64(1..1000))),
                    step(other, other, Op::Xor, Operand::Variable(result)),
                ],
            }
        };
        let body = |_| {
            (0..11)
                .flat_map(|_| random_step())
                .chain([COUNT_DOWN])
                .collect()
        };
        Program::new(12, (0..400).map(body).collect())
    }

    /// The same function, through qbers' builder.
    pub fn build(&self) -> Module {
        let mut f = Function::new("f", Some(Type::Long));
        let n = f.parameter(Type::Long);
        let mut variables = vec![f.variable(n)];
        for number in 1..self.variables as i64 {
            let first = f.binary(Binary::Add, n, number);
            variables.push(f.variable(first));
        }
        for body in &self.loops {
            let (top, after) = (f.block(), f.block());
            f.set(variables[0], n);
            f.enter(top);
            for step in body {
                let left = f.get(variables[step.left]);
                let right = match step.right {
                    Operand::Variable(index) => f.get(variables[index]),
                    Operand::Constant(number) => number.into(),
                };
                let op = [
                    Binary::Add,
                    Binary::Sub,
                    Binary::Mul,
                    Binary::Xor,
                    Binary::Shr,
                ][step.op as usize];
                let result = f.binary(op, left, right);
                f.set(variables[step.result], result);
            }
            let counter = f.get(variables[0]);
            let more = f.compare(Comparison::Gt, counter, 0);
            f.branch(more, top, after);
            f.enter(after);
        }
        let mut result = f.get(variables[1]);
        for &variable in &variables[2..] {
            let value = f.get(variable);
            result = f.binary(Binary::Xor, result, value);
        }
        f.ret(Some(result));
        let mut module = Module::new("f");
        module.function(Linkage::exported(), &f);
        module
    }

    fn new(variables: usize, loops: Vec<Vec<Step>>) -> Program {
        let mut il = String::new();
        write_il(&mut il, variables, &loops).expect("a string takes any text");
        Program {
            variables,
            loops,
            il,
        }
    }
}

fn write_il(il: &mut String, variables: usize, loops: &[Vec<Step>]) -> std::fmt::Result {
    writeln!(il, "export function l $f(l %n) {{\n@start")?;
    for variable in 1..variables {
        writeln!(il, "\t%v{variable} =l add %n, {variable}")?;
    }
    for (index, body) in loops.iter().enumerate() {
        writeln!(il, "\t%v0 =l copy %n\n@loop{index}")?;
        for Step {
            result,
            left,
            op,
            right,
        } in body
        {
            let op = match op {
                Op::Add => "add",
                Op::Sub => "sub",
                Op::Mul => "mul",
                Op::Xor => "xor",
                Op::Shr => "shr",
            };
            match right {
                Operand::Variable(it) => writeln!(il, "\t%v{result} =l {op} %v{left}, %v{it}")?,
                Operand::Constant(it) => writeln!(il, "\t%v{result} =l {op} %v{left}, {it}")?,
            }
        }
        writeln!(il, "\t%more =w csgtl %v0, 0")?;
        writeln!(
            il,
            "\tjnz %more, @loop{index}, @after{index}\n@after{index}"
        )?;
    }
    for variable in 2..variables {
        writeln!(il, "\t%v1 =l xor %v1, %v{variable}")?;
    }
    writeln!(il, "\tret %v1\n}}")
}
