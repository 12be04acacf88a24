//! Constants, values in scope and variables.

use std::fmt;

use super::Generator;
use Class::{D, L, S, V, W};

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    W,
    L,
    S,
    D,
    V,
}

impl Class {
    pub fn bits(self) -> u32 {
        match self {
            W | S => 32,
            L | D => 64,
            V => 128,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, S | D)
    }

    /// The low bits of `number` that this class holds, extended.
    pub fn wrap(self, number: i64, signed: bool) -> i128 {
        match (self, signed) {
            (W, true) => (number as i32).into(),
            (W, false) => (number as u32).into(),
            (_, true) => number.into(),
            (_, false) => (number as u64).into(),
        }
    }
}

impl fmt::Display for Class {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(["w", "l", "s", "d", "v"][*self as usize])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Temp(u32),
    Int(i64),
    Single(f32),
    Double(f64),
    Global(&'static str),
}

impl fmt::Display for Operand {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Operand::Temp(number) => write!(out, "%t{number}"),
            Operand::Int(number) => write!(out, "{number}"),
            Operand::Single(number) if number.is_nan() => write!(out, "{}", number.to_bits()),
            Operand::Double(number) if number.is_nan() => {
                write!(out, "{}", number.to_bits() as i64)
            }
            Operand::Single(number) => write!(out, "s_{number:?}"),
            Operand::Double(number) => write!(out, "d_{number:?}"),
            Operand::Global(name) => out.write_str(name),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Label(pub u32);

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "@b{}", self.0)
    }
}

/// A temporary that is assigned again and again, or a slot as C front ends make for each local.
#[derive(Clone, Copy)]
pub struct Variable {
    pub class: Class,
    name: Operand,
    is_slot: bool,
}

const FLOATS: [f64; 14] = [
    0.0,
    1.0,
    0.5,
    2.0,
    0.1,
    3.0,
    1e-40,
    5e-324,
    3e38,
    f64::MAX,
    16777217.0,
    4294967295.0,
    f64::INFINITY,
    f64::NAN,
];

impl Generator {
    pub fn class(&mut self) -> Class {
        self.pick(&[W, W, W, L, L, L, S, D])
    }

    pub fn wants_vector(&mut self) -> bool {
        self.rng.u8(..16) < self.vector_share
    }

    pub fn class_or_vector(&mut self) -> Class {
        if self.wants_vector() { V } else { self.class() }
    }

    pub fn int_class(&mut self) -> Class {
        self.pick(&[W, L])
    }

    /// The bits of a number, most often one at some edge.
    pub fn number(&mut self, class: Class) -> u64 {
        if class.is_float() && self.one_in(24) {
            // A NaN with a payload, which is a signalling one half of the time.
            let infinity = if class == S { 0xff << 23 } else { 0x7ff << 52 };
            return self.rng.u64(..) >> (64 - class.bits()) | infinity | 1;
        } else if class.is_float() {
            let size = match self.rng.u8(..4) {
                0 | 1 => self.pick(&FLOATS),
                2 => f64::from(self.rng.u8(..)) / 4.0,
                _ => self.rng.f64() * 2_f64.powi(self.rng.i32(-8..66)),
            };
            let number = if self.one_in(3) { -size } else { size };
            return if class == S {
                (number as f32).to_bits().into()
            } else {
                number.to_bits()
            };
        }
        let power = 1_u64 << self.rng.u32(..class.bits());
        let boundary = 1_u64 << self.pick(&[7, 8, 15, 16, 31, 32, class.bits() - 1]);
        let number = match self.rng.u8(..12) {
            0 | 1 => self.rng.u64(..3),
            2 | 3 => self.rng.u64(..20),
            4 => self.rng.u64(..300),
            5 => power,
            6 => power - 1 + 2 * self.rng.u64(..2),
            7 | 8 => boundary + self.rng.u64(..3) - 1,
            9 => self.rng.u64(..) >> self.rng.u32(..64),
            _ => self.rng.u64(..),
        };
        let number = if self.one_in(5) {
            number.wrapping_neg()
        } else {
            number
        };
        match self.rng.u8(..8) {
            0 => number,
            form => class.wrap(number as i64, form < 5) as u64,
        }
    }

    /// For a vector, this writes an instruction.
    pub fn constant(&mut self, class: Class) -> Operand {
        match class {
            W | L => Operand::Int(self.number(class) as i64),
            S => Operand::Single(f32::from_bits(self.number(S) as u32)),
            D => Operand::Double(f64::from_bits(self.number(D))),
            V => {
                let lane = self.any_lane_type();
                self.constant_vector(lane)
            }
        }
    }

    /// A value with these bits that the compiler cannot see through.
    pub fn hidden(&mut self, class: Class, bits: u64) -> Operand {
        let address = op!(self, L, "add $x_inputs, {}", 8 * self.inputs.len());
        self.inputs.push(bits);
        op!(self, class, "load{class} {address}")
    }

    pub fn perhaps_hidden(&mut self, class: Class, number: i64) -> Operand {
        if self.rng.bool() {
            self.hidden(class, number as u64)
        } else {
            Operand::Int(number)
        }
    }

    /// A temporary that is assigned only once, most often a recent one. For a word it may be a
    /// long.
    pub fn value(&mut self, class: Class) -> Operand {
        let wanted = if class == W && self.one_in(6) {
            L
        } else {
            class
        };
        if self.one_in(4) {
            let fitting = self.body.variables.iter().filter(|it| it.class == wanted);
            if let Some(variable) = self.rng.choice(fitting.copied().collect::<Vec<_>>()) {
                return self.read(variable);
            }
        }
        let fitting = self.body.values.iter_mut().filter(|it| it.class == wanted);
        let mut fitting: Vec<_> = fitting.rev().collect();
        let reach = if self.rng.bool() {
            2
        } else {
            fitting.len() + 1
        };
        if let Some(value) = fitting.get_mut(self.rng.usize(..reach)) {
            value.is_used = true;
            return value.operand;
        }
        let value = if wanted == V {
            let lane = self.any_lane_type();
            self.hidden_vector(lane)
        } else {
            let bits = self.number(wanted);
            self.hidden(wanted, bits)
        };
        self.offer(wanted, value).is_used = true;
        value
    }

    /// A value or a constant.
    pub fn operand(&mut self, class: Class) -> Operand {
        if self.one_in(4) {
            self.constant(class)
        } else {
            self.value(class)
        }
    }

    pub fn unset_variable(&mut self, class: Class) -> Variable {
        let is_slot = self.rng.bool();
        let size = class.bits() as usize / 8;
        let name = if is_slot {
            self.slot(size, size)
        } else {
            self.temp()
        };
        Variable {
            class,
            name,
            is_slot,
        }
    }

    pub fn variable(&mut self, class: Class, first: Operand) -> Variable {
        let variable = self.unset_variable(class);
        self.write(variable, first);
        variable
    }

    pub fn new_variable(&mut self) {
        let class = self.class_or_vector();
        let first = self.operand(class);
        let variable = self.variable(class, first);
        self.body.variables.push(variable);
    }

    pub fn read(
        &mut self,
        Variable {
            class,
            name,
            is_slot,
        }: Variable,
    ) -> Operand {
        match is_slot {
            true => op!(self, class, "load{class} {name}"),
            false => op!(self, class, "copy {name}"),
        }
    }

    pub fn write(
        &mut self,
        Variable {
            class,
            name,
            is_slot,
        }: Variable,
        value: Operand,
    ) {
        match is_slot {
            true => emit!(self, "store{class} {value}, {name}"),
            false => emit!(self, "{name} ={class} copy {value}"),
        }
    }

    pub fn assignment(&mut self) {
        let Some(variable) = self.rng.choice(&self.body.variables).copied() else {
            return;
        };
        let Variable {
            class,
            name,
            is_slot,
        } = variable;
        let (mut value, op) = (self.operand(class), self.operator(class));
        if !is_slot && self.rng.bool() {
            return emit!(self, "{name} ={class} {op} {name}, {value}");
        }
        if self.rng.bool() {
            value = op!(self, class, "{op} {}, {value}", self.read(variable));
        }
        self.write(variable, value);
    }
}
