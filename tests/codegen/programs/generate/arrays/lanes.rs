//! What a round computes from its elements.

use super::super::Generator;
use super::super::branches::RELATIONS;
use super::super::operands::Class::{self, D, L, S, W};
use super::super::operands::Operand::{self, Int};
use super::Sweep;

impl Generator {
    /// A value of the round, most often the latest, converted if need be.
    pub(super) fn lane(&mut self, sweep: &mut Sweep, class: Class) -> Operand {
        let reach = if self.rng.bool() {
            1
        } else {
            sweep.values.len().max(1)
        };
        let Some(&(from, value)) = sweep.values.iter().rev().nth(self.rng.usize(..reach)) else {
            return self.fixed_lane(sweep, class);
        };
        let sign = self.pick(&['s', 's', 'u']);
        match (from, class) {
            _ if from == class => value,
            (L, W) => op!(self, W, "copy {value}"),
            (W, L) => op!(self, L, "ext{sign}w {value}"),
            (W | L, _) => op!(self, class, "swtof {}", op!(self, W, "sar {value}, 4")),
            (S, D) => op!(self, D, "exts {value}"),
            (D, S) => op!(self, S, "truncd {value}"),
            _ => {
                let clamped = op!(
                    self,
                    from,
                    "max {}, {from}_-1e9",
                    op!(self, from, "min {value}, {from}_1e9")
                );
                let word = op!(self, W, "{from}tosi {clamped}");
                if class == L {
                    op!(self, L, "extsw {word}")
                } else {
                    word
                }
            }
        }
    }

    fn fixed_lane(&mut self, sweep: &Sweep, class: Class) -> Operand {
        if let Some(value) = self.heirloom(sweep, class) {
            return value;
        } else if !class.is_float() && self.rng.bool() {
            let any = self.rng.i64(-300..300);
            return Int(self.pick(&[
                any,
                any.abs(),
                0,
                1,
                127,
                128,
                255,
                256,
                32767,
                32768,
                65535,
                -128,
                -32768,
            ]));
        }
        let fitting: Vec<_> = sweep
            .fixed
            .iter()
            .filter(|it| it.0 == class)
            .map(|it| it.1)
            .collect();
        self.pick(&fitting)
    }

    pub(super) fn any_lane(&mut self, sweep: &mut Sweep, class: Class) -> Operand {
        if self.rng.bool() {
            self.fixed_lane(sweep, class)
        } else {
            self.lane(sweep, class)
        }
    }

    fn lane_condition(&mut self, sweep: &mut Sweep) -> Operand {
        let class = sweep.values.last().map_or(W, |it| it.0);
        let relation = if class.is_float() {
            self.pick(&["eq", "ne", "lt", "le", "gt", "ge"])
        } else {
            self.pick(&RELATIONS)
        };
        op!(
            self,
            W,
            "c{relation}{class} {}, {}",
            self.lane(sweep, class),
            self.any_lane(sweep, class)
        )
    }

    /// As an instruction, or as one or two branches.
    pub(super) fn lane_choice(
        &mut self,
        sweep: &mut Sweep,
        class: Class,
        then: Operand,
        otherwise: Operand,
    ) -> Operand {
        let condition = self
            .heirloom(sweep, W)
            .unwrap_or_else(|| self.lane_condition(sweep));
        if self.one_in(3) {
            return op!(self, class, "select {condition}, {then}, {otherwise}");
        }
        let (result, [second, taken, join]) = (
            self.variable(class, otherwise),
            [(); 3].map(|()| self.label()),
        );
        if self.one_in(3) {
            let (further, [yes, no]) = (
                self.lane_condition(sweep),
                self.pick(&[[second, join], [taken, second]]),
            );
            emit!(self, "jnz {condition}, {yes}, {no}");
            self.start(second);
            emit!(self, "jnz {further}, {taken}, {join}");
        } else {
            emit!(self, "jnz {condition}, {taken}, {join}");
        }
        self.start(taken);
        self.write(result, then);
        self.start(join);
        self.read(result)
    }

    /// A product, a distance or a test of a bit: what a vector loop looks into for a shorter way.
    pub(super) fn lane_idiom(&mut self, a: Operand, b: Operand) -> Operand {
        let (kind, any) = (self.rng.u8(..3), self.pick(&["sb", "ub", "sh", "uh"]));
        if kind == 0 {
            let (bit, relation) = (op!(self, W, "shr {a}, 31"), self.pick(&["eq", "ne"]));
            return op!(self, W, "c{relation}w {bit}, 0");
        }
        let [a, b] = [a, b].map(|it| {
            let usual = if kind == 1 { "sh" } else { "ub" };
            op!(
                self,
                W,
                "ext{} {it}",
                self.pick(&[usual, usual, usual, any])
            )
        });
        match kind {
            1 => op!(self, W, "mul {a}, {b}"),
            _ => op!(self, W, "abs {}", op!(self, W, "sub {a}, {b}")),
        }
    }

    pub(super) fn lane_work(&mut self, sweep: &mut Sweep) {
        let class = if self.one_in(8) {
            self.class()
        } else {
            sweep.values.last().map_or(W, |it| it.0)
        };
        let (a, b) = (self.lane(sweep, class), self.any_lane(sweep, class));
        let value = match self.rng.u8(..16) {
            0..=2 => self.lane_choice(sweep, class, a, b),
            3 if class.is_float() => op!(self, class, "sqrt {}", op!(self, class, "abs {a}")),
            3 => op!(self, class, "abs {}", op!(self, class, "sub {a}, {b}")),
            4 => op!(self, class, "neg {a}"),
            5 if class.is_float() => op!(self, class, "div {a}, {class}_3"),
            _ if class.is_float() => op!(
                self,
                class,
                "{} {a}, {b}",
                self.pick(&["add", "sub", "mul", "min", "max"])
            ),
            5 => op!(
                self,
                class,
                "ext{} {a}",
                self.pick(&["sb", "ub", "sh", "uh"])
            ),
            6 => {
                let flag = self.lane_condition(sweep);
                return sweep.values.push((W, flag));
            }
            10 if class == W => self.lane_idiom(a, b),
            7..=9 => {
                let any = Int(self.rng.i64(..));
                let count = self.pick(&[
                    any,
                    any,
                    b,
                    Int(1),
                    Int(4),
                    Int(7),
                    Int(8),
                    Int(15),
                    Int(16),
                ]);
                op!(
                    self,
                    class,
                    "{} {a}, {count}",
                    self.pick(&["shl", "shr", "sar", "shr", "sar", "rotr"])
                )
            }
            _ => op!(
                self,
                class,
                "{} {a}, {b}",
                self.pick(&[
                    "add", "add", "sub", "mul", "mul", "and", "or", "xor", "min", "max", "umin",
                    "umax"
                ])
            ),
        };
        sweep.values.push((class, value));
    }
}
