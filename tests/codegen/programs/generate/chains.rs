//! Chains of one operator, choices of slow work, sums with carries, and the logic of hash functions.

use super::Generator;
use super::operands::Class::{D, L, S, W};

impl Generator {
    /// A loop folds early and late operands together, and carries the result round.
    pub fn chain_loop(&mut self) {
        let class = self.int_class();
        let op = self.pick(&["add", "add", "xor", "or", "and"]);
        let fixed = [(); 3].map(|()| self.operand(class));
        let total = self.variable(class, fixed[0]);
        let rounds = self.rng.usize(1..5);
        self.tight_loop(rounds, |it, round| {
            let before = it.read(total);
            let mut sum = op!(it, class, "rotr {before}, 7");
            for _ in 0..it.rng.u8(2..10) {
                let term = match it.rng.u8(..5) {
                    0 => op!(it, class, "mul {}, {round}", it.pick(&[before, sum])),
                    1 => op!(it, class, "{op} {round}, {}", it.pick(&fixed)),
                    _ => it.pick(&[round, before, fixed[1], fixed[2]]),
                };
                let operands = it.pick(&[[sum, term], [term, sum]]);
                sum = op!(
                    it,
                    class,
                    "{} {}, {}",
                    it.nearly(op, "sub"),
                    operands[0],
                    operands[1]
                );
            }
            it.write(total, sum);
        });
        let total = self.read(total);
        self.offer(class, total);
    }

    /// A loop chooses between floats that may have taken a division or a root.
    pub fn slow_choice_loop(&mut self) {
        let class = self.pick(&[S, D]);
        let first = op!(self, class, "swtof {}", self.value(W));
        let total = self.variable(class, first);
        let rounds = self.rng.usize(1..5);
        self.tight_loop(rounds, |it, round| {
            let before = it.read(total);
            let odd = op!(it, W, "or {round}, 1");
            let positive = op!(it, class, "uwtof {odd}");
            let mut shared = before;
            let choices = [(); 2].map(|()| {
                let slow = match it.rng.u8(..3) {
                    0 => op!(it, class, "sqrt {positive}"),
                    1 => op!(it, class, "div {before}, {positive}"),
                    _ => return it.pick(&[before, shared]),
                };
                shared = it.nearly(shared, slow);
                op!(
                    it,
                    class,
                    "sub {slow}, {}",
                    it.pick(&[before, first, shared])
                )
            });
            let bit = op!(it, W, "and {round}, 1");
            let less = op!(it, W, "clt{class} {shared}, {positive}");
            let condition = it.pick(&[bit, less]);
            let chosen = op!(
                it,
                class,
                "select {condition}, {}, {}",
                choices[0],
                choices[1]
            );
            it.write(total, chosen);
        });
        let total = self.read(total);
        self.offer(class, total);
    }

    /// Adds or subtracts numbers of several limbs.
    pub fn carries(&mut self) {
        let class = self.int_class();
        let op = self.pick(&["add", "add", "sub"]);
        let mut carry = op!(self, class, "and {}, 1", self.value(class));
        for _ in 0..self.rng.u8(1..4) {
            let mut limb = self.value(class);
            let mut flags = Vec::new();
            for term in [self.operand(class), carry] {
                let next = op!(self, class, "{op} {limb}, {term}");
                let relation = self.nearly("ult", "ule");
                flags.push(match (self.rng.u8(..3), op) {
                    (0, _) => op!(
                        self,
                        class,
                        "{}{op}o{class} {limb}, {term}",
                        self.nearly("u", "s")
                    ),
                    (1, "add") => op!(
                        self,
                        class,
                        "c{relation}{class} {next}, {}",
                        self.pick(&[limb, term])
                    ),
                    _ => op!(
                        self,
                        class,
                        "cugt{class} {term}, {}",
                        self.pick(&[limb, next])
                    ),
                });
                limb = next;
            }
            self.offer(class, limb);
            carry = op!(
                self,
                class,
                "{} {}, {}",
                self.pick(&["add", "or"]),
                flags[0],
                flags[1]
            );
            let counted = self.pick(&[W, class]);
            offer!(
                self,
                counted,
                "{} {}, {}",
                self.pick(&["add", "sub"]),
                self.value(counted),
                flags[0]
            );
        }
        self.offer(class, carry);
    }

    /// Joins two conjunctions that share an operand, or have it once each way round.
    pub fn bitwise_choice(&mut self) {
        let class = self.pick(&[W, L]);
        let [mask, a, b] = [(); 3].map(|()| self.value(class));
        let other = match self.rng.u8(..3) {
            0 => mask,
            _ => op!(self, class, "xor {mask}, {}", self.nearly("-1", "-2")),
        };
        let mut halves = [[mask, a], [other, b]].map(|mut pair| {
            self.rng.shuffle(&mut pair);
            op!(self, class, "and {}, {}", pair[0], pair[1])
        });
        self.rng.shuffle(&mut halves);
        offer!(
            self,
            class,
            "{} {}, {}",
            self.pick(&["or", "xor", "add"]),
            halves[0],
            halves[1]
        );
    }

    /// Compares a choice between two constants with a third.
    pub fn compared_choice(&mut self) {
        let class = self.class();
        let [a, b, c] = [(); 3].map(|()| self.constant(class));
        let chosen = op!(self, class, "select {}, {a}, {b}", self.value(W));
        let relation = if class.is_float() {
            ["eq", "ne", "lt"]
        } else {
            ["eq", "ne", "slt"]
        };
        offer!(
            self,
            W,
            "c{}{class} {chosen}, {}",
            self.pick(&relation),
            self.pick(&[a, b, c])
        );
    }
}
