//! Statements that only compute. Idioms come with near misses, which must not be taken for them.

use super::Generator;
use super::operands::Class::{self, D, L, S, V, W};
use super::operands::Operand::{self, Int};

const SHIFTS: [&str; 3] = ["shl", "shr", "sar"];
pub const DIVISIONS: [&str; 4] = ["div", "rem", "udiv", "urem"];

impl Generator {
    /// An operator that takes any two operands of the class.
    pub fn operator(&mut self, class: Class) -> &'static str {
        match class {
            W | L => self.pick(&["add", "add", "sub", "mul", "and", "or", "xor"]),
            S | D => self.pick(&["add", "sub", "mul", "div"]),
            V => self.pick(&[
                "add.b", "add.w", "sub.h", "sub.l", "mul.h", "mul.w", "or", "xor",
            ]),
        }
    }

    fn shift_count(&mut self, class: Class) -> Operand {
        let bits = i64::from(class.bits());
        match self.rng.u8(..8) {
            0 => self.constant(W),
            1 => self.value(W),
            2 => op!(
                self,
                W,
                "and {}, {}",
                self.value(W),
                self.pick(&[7, 15, 31, 63])
            ),
            3 => Int(self.pick(&[0, 8, 16, 24, 32, bits - 1, bits - 8, bits])),
            4 => Int(self.rng.i64(1..4)),
            _ => Int(self.rng.i64(0..bits)),
        }
    }

    pub fn arithmetic(&mut self) {
        let class = self.int_class();
        let x = self.operand(class);
        match self.rng.u8(..12) {
            0 => offer!(self, class, "{} {x}", self.pick(&["neg", "copy"])),
            1..4 => offer!(
                self,
                class,
                "{} {x}, {}",
                self.pick(&SHIFTS),
                self.shift_count(class)
            ),
            4 => offer!(self, class, "mul {x}, {}", self.constant(class)),
            _ => offer!(
                self,
                class,
                "{} {x}, {}",
                self.operator(class),
                self.operand(class)
            ),
        };
    }

    pub fn float_arithmetic(&mut self) {
        let class = self.pick(&[S, D]);
        let x = self.operand(class);
        match self.rng.u8(..8) {
            0 => offer!(self, class, "neg {x}"),
            _ => offer!(
                self,
                class,
                "{} {x}, {}",
                self.operator(class),
                self.operand(class)
            ),
        };
    }

    pub fn division(&mut self) {
        let (class, op) = (self.int_class(), self.pick(&DIVISIONS));
        let mut dividend = self.operand(class);
        let divisor = match self.constant(class) {
            Int(number) if class.wrap(number, true) != 0 && !self.one_in(3) => Int(number),
            _ if self.one_in(4) => op!(self, class, "shl 1, {}", self.value(W)),
            _ => op!(self, class, "or {}, 1", self.value(class)),
        };
        // A reciprocal that is slightly off shows only beside the largest multiples.
        if let Int(number) = divisor
            && self.rng.bool()
        {
            let is_signed = !op.starts_with('u');
            let size = class.wrap(number, is_signed).abs();
            let most = (1 << (class.bits() - u32::from(is_signed))) - 1;
            let near = (most / size * size) as i64;
            let near = near.wrapping_sub(self.rng.i64(0..2));
            let sign = if is_signed { self.pick(&[1, -1]) } else { 1 };
            dividend = self.hidden(class, near.wrapping_mul(sign) as u64);
        }
        // The least integer divided by -1 would trap.
        if !op.starts_with('u') && !matches!(divisor, Int(it) if class.wrap(it, true) != -1) {
            dividend = op!(self, class, "or {dividend}, 1");
        }
        offer!(self, class, "{op} {dividend}, {divisor}");
        if self.one_in(4) {
            let other = DIVISIONS[DIVISIONS.iter().position(|&it| it == op).unwrap() ^ 1];
            offer!(self, class, "{other} {dividend}, {divisor}");
        }
    }

    pub fn conversion(&mut self) {
        let (int, float) = (self.int_class(), self.pick(&[S, D]));
        let sign = self.pick(&['s', 'u']);
        let twin = if float == S { W } else { L };
        match self.rng.u8(..8) {
            0 => _ = offer!(self, D, "exts {}", self.operand(S)),
            1 => _ = offer!(self, S, "truncd {}", self.operand(D)),
            2 => _ = offer!(self, float, "cast {}", self.operand(twin)),
            3 => {
                // A computed NaN has no certain bits.
                let x = self.operand(float);
                let is_number = op!(self, W, "co{float} {x}, {x}");
                self.when(is_number, twin, |it| op!(it, twin, "cast {x}"));
            }
            4 | 5 => _ = offer!(self, float, "{sign}{int}tof {}", self.operand(int)),
            _ => self.float_to_integer(float, sign, int),
        }
    }

    fn float_to_integer(&mut self, float: Class, sign: char, int: Class) {
        let limit = 2_f64.powi(int.bits() as i32 - i32::from(sign == 's'));
        let least = if sign == 's' { -limit } else { -0.75 };
        let x = match self.one_in(3) {
            true => op!(self, float, "u{int}tof {}", self.operand(int)),
            false => self.operand(float),
        };
        let above = op!(self, W, "cge{float} {x}, {float}_{least}");
        let below = op!(self, W, "clt{float} {x}, {float}_{limit:?}");
        let fits = op!(self, W, "and {above}, {below}");
        self.when(fits, int, |it| op!(it, int, "{float}to{sign}i {x}"));
    }

    /// A few operations on the same few operands, as algebraic rules look for.
    pub fn algebra(&mut self) {
        let class = self.class();
        let mut result = self.value(class);
        let mut terms = vec![result, self.operand(class), self.constant(class)];
        terms.push(match class {
            W | L => Int(self.rng.i64(-1..3)),
            S => Operand::Single(self.pick(&[0.0, -0.0, 1.0, -1.0, 2.0])),
            D => Operand::Double(self.pick(&[0.0, -0.0, 1.0, -1.0, 2.0])),
            V => unreachable!("vectors have their own algebra"),
        });
        let mut op = self.operator(class);
        for _ in 0..self.rng.u8(1..4) {
            let other = self.pick(&terms);
            result = match self.rng.u8(..8) {
                0 => op!(self, class, "neg {result}"),
                1 | 2 => op!(self, class, "{op} {other}, {result}"),
                _ => op!(self, class, "{op} {result}, {other}"),
            };
            terms.push(result);
            if self.rng.bool() {
                op = self.operator(class);
            }
        }
        self.offer(class, result);
    }

    /// Masks, shifts and extensions in a row, some of which change nothing.
    pub fn bit_chain(&mut self) {
        let mut class = self.int_class();
        let mut x = self.value(class);
        let mut count = self.shift_count(class);
        for _ in 0..self.rng.u8(2..6) {
            let sign = self.pick(&['s', 'u']);
            if class == L && self.one_in(5) {
                class = W;
            }
            x = match self.rng.u8(..9) {
                0 | 1 => {
                    class = self.int_class();
                    op!(self, class, "ext{sign}{} {x}", self.pick(&['b', 'h']))
                }
                2 => {
                    class = L;
                    op!(self, L, "ext{sign}w {x}")
                }
                3 | 4 => {
                    let ones = self.pick(&[1, 7, 8, 9, 15, 16, 31, 32, 33]);
                    let mask = ((1_i64 << ones) - 1) << self.pick(&[0, 0, 0, 1, 8]);
                    op!(self, class, "and {x}, {mask}")
                }
                5..8 => op!(self, class, "{} {x}, {count}", self.pick(&SHIFTS)),
                _ => op!(
                    self,
                    class,
                    "{} {x}, {}",
                    self.operator(class),
                    self.constant(class)
                ),
            };
            if self.rng.bool() {
                count = self.shift_count(class);
            }
        }
        self.offer(class, x);
    }

    /// `right`, except now and then.
    pub fn nearly<T>(&mut self, right: T, wrong: T) -> T {
        if self.one_in(16) { wrong } else { right }
    }

    pub fn rotation(&mut self) {
        let class = self.int_class();
        let (x, count) = (self.value(class), self.shift_count(class));
        let bits = i64::from(class.bits());
        let whole = self.nearly(bits, 96 - bits);
        let rest = match count {
            Int(count) => Int(whole.wrapping_sub(count)),
            _ if self.rng.bool() => op!(self, W, "sub {whole}, {count}"),
            _ => op!(
                self,
                W,
                "and {}, {}",
                op!(self, W, "neg {count}"),
                whole - 1
            ),
        };
        let (left, right) = self.pick(&[(count, rest), (rest, count)]);
        let high = op!(self, class, "shl {x}, {left}");
        let low = op!(self, class, "{} {x}, {right}", self.nearly("shr", "sar"));
        offer!(
            self,
            class,
            "{} {high}, {low}",
            self.pick(&["or", "or", "xor", "add"])
        );
    }

    pub fn byte_swap(&mut self) {
        let class = self.int_class();
        let x = self.value(class);
        let size = self.pick(&[2, 4, class.bits() / 8, class.bits() / 8]);
        let masks_first = self.rng.bool();
        let mut result = Int(0);
        for byte in 0..size {
            let (from, to) = (8 * byte, 8 * (size - 1 - byte));
            let shift = if from < to {
                "shl"
            } else {
                self.nearly("shr", "sar")
            };
            let (distance, mask) = (from.abs_diff(to), self.nearly(255_i64, 127));
            let piece = if masks_first {
                let masked = op!(self, class, "and {x}, {}", mask << from);
                op!(self, class, "{shift} {masked}, {distance}")
            } else {
                let moved = op!(self, class, "{shift} {x}, {distance}");
                op!(self, class, "and {moved}, {}", mask << to)
            };
            result = op!(self, class, "or {result}, {piece}");
        }
        self.offer(class, result);
    }

    /// An earlier computation or load once more: common, invariant, or changed by a store.
    pub fn repetition(&mut self) {
        let earlier = self.body.values.iter();
        let earlier = earlier.filter_map(|it| Some((it.class, it.instruction.as_ref()?)));
        if let Some((class, instruction)) = self.rng.choice(earlier.collect::<Vec<_>>()) {
            self.define_and_offer(class, instruction.clone());
        }
    }

    /// More values than there are registers, all live across other statements.
    pub fn pressure(&mut self) {
        let class = self.class_or_vector();
        let x = self.value(class);
        let (ops, difference) = match class {
            V => (["add.w", "xor"], "sub.w"),
            _ => (["add", "mul"], "sub"),
        };
        let mut held = Vec::new();
        for _ in 0..self.rng.u8(4..if class == V { 36 } else { 20 }) {
            let op = self.pick(&ops);
            held.push(op!(self, class, "{op} {x}, {}", self.constant(class)));
        }
        let first = self.body.values.len();
        for &value in &held {
            self.offer(class, value).is_used = true;
        }
        self.statements(4);
        self.rng.shuffle(&mut held);
        let mut result = self.body.values[first].operand;
        for value in held {
            result = op!(self, class, "{difference} {value}, {result}");
        }
        self.offer(class, result);
    }
}
