//! The instructions that QBE lacks, and the plain IL that stands for some of them.

use super::Generator;
use super::operands::Class::{D, L, S, W};
use super::operands::Operand::{self, Int};
use crate::shapes::SCALARS;

impl Generator {
    pub fn further_arithmetic(&mut self) {
        let (int, float) = (self.int_class(), self.pick(&[S, D]));
        match self.rng.u8(..10) {
            0 | 1 => offer!(
                self,
                int,
                "{} {}",
                self.pick(&["clz", "ctz", "popcnt", "bswap", "abs"]),
                self.operand(int)
            ),
            2 => offer!(
                self,
                int,
                "{} {}, {}",
                self.pick(&["rotl", "rotr"]),
                self.operand(int),
                self.operand(W)
            ),
            3 | 4 => offer!(
                self,
                int,
                "{} {}, {}",
                self.pick(&["mulh", "umulh", "min", "max", "umin", "umax"]),
                self.operand(int),
                self.operand(int)
            ),
            5 => offer!(
                self,
                float,
                "{} {}",
                self.pick(&["abs", "sqrt", "floor", "ceil", "trunc", "nearest"]),
                self.operand(float)
            ),
            6 => offer!(
                self,
                float,
                "{} {}, {}",
                self.pick(&["min", "max"]),
                self.operand(float),
                self.operand(float)
            ),
            7 => offer!(
                self,
                float,
                "copysign {}, {}",
                self.operand(float),
                op!(self, float, "swtof {}", self.operand(W))
            ),
            8 => offer!(
                self,
                float,
                "fma {}, {}, {}",
                self.operand(float),
                self.operand(float),
                self.operand(float)
            ),
            _ => offer!(
                self,
                int,
                "{float}to{}isat {}",
                self.pick(&['s', 'u']),
                self.operand(float)
            ),
        };
    }

    /// Rounds a float that is at a tie, or converts one that is at the end of an integer's range.
    pub fn borderline_float(&mut self) {
        let (float, int, is_tie) = (self.pick(&[S, D]), self.int_class(), self.rng.bool());
        let size = match is_tie {
            true => self.pick(&[0.5, 0.5, 1.5, 2.5]),
            false => 2_f64.powi(int.bits() as i32 - self.rng.i32(0..2)),
        };
        let number = size * self.pick(&[1.0, 1.0, -1.0]);
        let bits = match float {
            S => (number as f32).to_bits().into(),
            _ => number.to_bits(),
        };
        let nudge = self.pick(&[0, 0, 1, -1]);
        let value = self.hidden(float, bits.wrapping_add_signed(nudge));
        match is_tie {
            true => offer!(
                self,
                float,
                "{} {value}",
                self.pick(&["floor", "ceil", "nearest", "nearest"])
            ),
            false => offer!(self, int, "{float}to{}isat {value}", self.pick(&['s', 'u'])),
        };
    }

    pub fn plain_select(&mut self) {
        let (class, condition) = (self.class_or_vector(), self.condition());
        offer!(
            self,
            class,
            "select {condition}, {}, {}",
            self.operand(class),
            self.operand(class)
        );
    }

    /// The arithmetic comes before its predicate, after it, or after the branch.
    pub fn checked_arithmetic(&mut self) {
        let (class, op, sign) = (
            self.int_class(),
            self.pick(&["add", "sub", "mul"]),
            self.pick(&['s', 'u']),
        );
        let (a, b, place) = (self.operand(class), self.operand(class), self.rng.u8(..4));
        let (x, y) = self.nearly((a, b), (b, a));
        if place == 0 {
            offer!(self, class, "{op} {x}, {y}");
        }
        let result = self.pick(&[W, W, L]);
        let overflows = op!(self, result, "{sign}{op}o{class} {a}, {b}");
        if place == 1 {
            offer!(self, class, "{op} {x}, {y}");
        }
        if self.one_in(4) {
            self.offer(result, overflows);
        }
        if self.one_in(6) {
            self.store();
        }
        let (failed, fits, join) = (self.label(), self.label(), self.label());
        emit!(self, "jnz {overflows}, {failed}, {fits}");
        self.start(failed);
        if self.rng.bool() {
            self.body.text.insert_str(self.body.text.len() - 1, " cold");
        }
        let fallback = self.constant(class);
        emit!(self, "jmp {join}");
        self.start(fits);
        let late = if place == 2 {
            op!(self, class, "{op} {x}, {y}")
        } else {
            a
        };
        self.start(join);
        let value = op!(self, class, "phi {failed} {fallback}, {fits} {late}");
        self.offer(class, value);
    }

    pub fn spelt_overflow(&mut self) {
        let class = self.int_class();
        let (a, b, op) = (
            self.value(class),
            self.value(class),
            self.pick(&["add", "sub"]),
        );
        let result = offer!(self, class, "{op} {a}, {b}");
        let condition = match self.rng.u8(..3) {
            0 => op!(
                self,
                W,
                "c{}{class} {result}, {}",
                self.nearly("ult", "ule"),
                self.pick(&[a, b])
            ),
            1 => {
                let (first, second) = (
                    op!(self, class, "xor {result}, {a}"),
                    op!(self, class, "xor {}, {b}", self.pick(&[result, a])),
                );
                op!(
                    self,
                    W,
                    "cslt{class} {}, 0",
                    op!(self, class, "and {first}, {second}")
                )
            }
            _ => {
                let [a, b] = [a, b].map(|it| op!(self, L, "ext{}w {it}", self.nearly('s', 'u')));
                let wide = op!(self, L, "{} {a}, {b}", self.pick(&["add", "sub", "mul"]));
                op!(self, W, "cnel {wide}, {}", op!(self, L, "extsw {wide}"))
            }
        };
        self.when(condition, class, |it| it.operand(class));
    }

    pub fn spelt_high_product(&mut self) {
        let high = |it: &mut Self, x: Operand| {
            op!(it, L, "shr {x}, {}", if it.one_in(60) { 31 } else { 32 })
        };
        let low = |it: &mut Self, x: Operand| {
            if it.one_in(60) {
                x
            } else {
                op!(it, L, "and {x}, 4294967295")
            }
        };
        let sum = |it: &mut Self, terms: &[Operand]| {
            terms
                .iter()
                .fold(Int(0), |sum, term| op!(it, L, "add {sum}, {term}"))
        };
        let [(xl, xh), (yl, yh)] =
            [self.value(L), self.value(L)].map(|it| (low(self, it), high(self, it)));
        let [ll, lh, hl, hh] =
            [(xl, yl), (xl, yh), (xh, yl), (xh, yh)].map(|(a, b)| op!(self, L, "mul {a}, {b}"));
        let carry = high(self, ll);
        let pieces = if self.rng.bool() {
            let first = sum(self, &[hl, carry]);
            let rest = low(self, first);
            vec![first, sum(self, &[lh, rest])]
        } else {
            let terms = [carry, low(self, hl), low(self, lh)];
            vec![hl, lh, sum(self, &terms)]
        };
        let mut terms = Vec::from_iter(pieces.into_iter().map(|it| high(self, it)).chain([hh]));
        self.rng.shuffle(&mut terms);
        let product = sum(self, &terms);
        self.offer(L, product);
    }

    pub fn atomic(&mut self) {
        let (scalar, order) = (
            self.pick(&SCALARS[..4]),
            self.pick(&["relaxed", "acquire", "release", "acqrel", "seqcst"]),
        );
        let (letter, class) = (scalar.letter, if scalar.size == 8 { L } else { W });
        let fitting = self
            .body
            .regions
            .iter()
            .filter(|it| it.align >= scalar.size && it.size >= scalar.size);
        let region = self
            .rng
            .choice(fitting.copied().collect::<Vec<_>>())
            .expect("there are globals");
        let offset = self.rng.usize(..region.size / scalar.size) * scalar.size;
        let (address, value, result) = (
            self.at(region.base, offset),
            self.operand(class),
            self.int_class(),
        );
        match self.rng.u8(..8) {
            0 => emit!(self, "fence {order}"),
            1 => emit!(
                self,
                "atomic {} store{letter} {value}, {address}",
                self.pick(&["relaxed", "release", "seqcst"])
            ),
            2 => {
                let (load, class) = self.loader(scalar);
                offer!(
                    self,
                    class,
                    "atomic {} {load} {address}",
                    self.pick(&["relaxed", "acquire", "seqcst"])
                );
            }
            3 | 4 => {
                let (load, _) = if scalar.size == 8 {
                    ("loadl".into(), L)
                } else {
                    self.loader(scalar)
                };
                let expected = if self.rng.bool() {
                    op!(self, class, "{load} {address}")
                } else {
                    self.operand(class)
                };
                let old = op!(
                    self,
                    result,
                    "atomic {order} cas{letter} {expected}, {value}, {address}"
                );
                self.offer(result, old);
            }
            _ => {
                let old = op!(
                    self,
                    result,
                    "atomic {order} {}{letter} {value}, {address}",
                    self.pick(&["add", "sub", "and", "or", "xor", "xchg"])
                );
                if self.rng.bool() {
                    self.offer(result, old);
                }
            }
        }
    }

    /// Stack that is given back at once, and a load of an input that nothing writes.
    pub fn scratch_stack(&mut self) {
        let (mark, size) = (op!(self, L, "stacksave"), self.hidden(L, 24));
        let scratch = op!(self, L, "alloc16 {size}");
        emit!(self, "storel {}, {scratch}", self.operand(L));
        let held = op!(self, L, "loadl {scratch}");
        emit!(self, "stackrestore {mark}");
        self.offer(L, held);
        offer!(
            self,
            L,
            "invariant loadl {}",
            op!(
                self,
                L,
                "add $x_inputs, {}",
                8 * self.rng.usize(..self.inputs.len())
            )
        );
    }
}
