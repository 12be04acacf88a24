//! Compositions of vector operations that selection or simplification looks for, and near misses.

use super::super::Generator;
use super::super::operands::Class::{V, W};
use super::super::operands::Operand;
use crate::programs::lanes::{FLOAT_COMPARISONS, INTEGER_COMPARISONS, Lane, OPERATIONS};

impl Generator {
    /// A few operations on the same few operands, as algebraic rules look for.
    pub(super) fn vector_algebra(&mut self) {
        let lane = self.any_lane_type();
        let mut result = self.vector(lane);
        let number = self.pick(&[0.0, -0.0, 1.0, -1.0, 2.0, 8.0]);
        let mut terms = vec![result, self.vector(lane), self.uniform(lane, number)];
        terms.push(self.constant_vector(lane));
        let names: &[&str] = match lane.is_float() {
            true => &["add", "sub", "mul", "div", "min", "max"],
            false => &[
                "add", "sub", "mul", "min", "max", "umin", "umax", "and", "or", "xor",
            ],
        };
        let mut name = self.pick(names);
        for _ in 0..self.rng.u8(1..4) {
            let other = self.pick(&terms);
            let (a, b) = self.pick(&[(result, other), (result, other), (other, result)]);
            result = match name {
                _ if self.one_in(6) => {
                    op!(self, V, "{}.{lane} {result}", self.pick(&["neg", "abs"]))
                }
                "and" | "or" | "xor" => op!(self, V, "{name} {a}, {b}"),
                // A rule must not join two operations whose lanes differ.
                _ if !lane.is_float() && self.one_in(8) => {
                    op!(self, V, "{name}.{} {a}, {b}", self.pick(&Lane::INTEGERS))
                }
                _ => op!(self, V, "{name}.{lane} {a}, {b}"),
            };
            terms.push(result);
            if self.rng.bool() {
                name = self.pick(names);
            }
        }
        self.offer_settled(lane, result);
    }

    /// Arithmetic on widened lanes, which may then be accumulated or narrowed again.
    pub(super) fn widening_arithmetic(&mut self) {
        let lane = self.pick(&Lane::INTEGERS[..3]);
        let (wide, sign) = (lane.doubled(), self.pick(&["", "u"]));
        let (a, b) = (self.vector(lane), self.vector(lane));
        let op = self.pick(&["mul", "mul", "mul", "add", "sub"]);
        let half = |it: &mut Generator, side: &str| {
            let (other_sign, other_side) = (it.pick(&["", "u"]), it.pick(&["lo", "hi"]));
            let x = op!(it, V, "{sign}widen{side}.{lane} {a}");
            let y = match it.rng.u8(..10) {
                0 => op!(it, V, "{other_sign}widen{other_side}.{lane} {b}"),
                1 => it.vector(wide),
                _ => op!(it, V, "{sign}widen{side}.{lane} {b}"),
            };
            op!(it, V, "{op}.{wide} {x}, {y}")
        };
        let side = self.pick(&["lo", "hi"]);
        let result = match self.rng.u8(..5) {
            0 => {
                let (low, high) = (half(self, "lo"), half(self, "hi"));
                let narrow = self.pick(&["narrow", "unarrow"]);
                op!(self, V, "{narrow}.{wide} {low}, {high}")
            }
            1 => {
                let [low, high] = ["lo", "hi"].map(|it| op!(self, V, "{sign}widen{it}.{lane} {a}"));
                let narrow = self.pick(&["narrow", "unarrow"]);
                op!(self, V, "{narrow}.{wide} {low}, {high}")
            }
            2 => op!(
                self,
                V,
                "add.{wide} {}, {}",
                self.vector(wide),
                half(self, side)
            ),
            _ => half(self, side),
        };
        self.offer(V, result);
    }

    /// A product or a sum of pairs that is then added. Floats must still be rounded twice.
    pub(super) fn multiply_add(&mut self) {
        let mut lane = self.any_lane_type();
        let [a, b, c] = [(); 3].map(|()| self.vector(lane));
        let term = match (lane.0, self.rng.u8(..3)) {
            ('s' | 'd', 0) => {
                let [a, c] = [a, c].map(|it| match self.rng.bool() {
                    true => op!(self, V, "neg.{lane} {it}"),
                    false => it,
                });
                let fused = op!(self, V, "fma.{lane} {a}, {b}, {c}");
                return self.offer_settled(lane, fused);
            }
            ('w', 0) => op!(self, V, "dot.h {a}, {b}"),
            ('b' | 'h', 0) => {
                let sums = op!(self, V, "{}addpairs.{lane} {a}", self.pick(&["", "u"]));
                lane = lane.doubled();
                sums
            }
            _ => op!(self, V, "mul.{lane} {a}, {b}"),
        };
        let (x, y) = self.pick(&[(term, c), (c, term)]);
        let sum = op!(
            self,
            V,
            "{}.{lane} {x}, {y}",
            self.pick(&["add", "add", "sub"])
        );
        if self.one_in(6) {
            self.offer_settled(lane, term);
        }
        self.offer_settled(lane, sum);
    }

    /// Returns two operands to compare. One is often zero, or differs from the other in one lane.
    fn vector_comparands(&mut self, lane: Lane) -> (Operand, Operand) {
        let a = self.vector(lane);
        let b = match self.rng.u8(..6) {
            0 | 1 => self.uniform(lane, 0.0),
            2 => {
                let bits = self.rng.u128(..) & 0xff << (8 * self.rng.u32(..16));
                let bits = self.pick(&[0, bits, bits]);
                op!(self, V, "xor {a}, {}", self.hide_vector(bits))
            }
            _ => self.vector(lane),
        };
        self.pick(&[(a, b), (a, b), (b, a)])
    }

    fn mask(&mut self, lane: Lane, (a, b): (Operand, Operand)) -> Operand {
        let names = if lane.is_float() {
            FLOAT_COMPARISONS
        } else {
            INTEGER_COMPARISONS
        };
        let name = self.pick(&Vec::from_iter(names.split(' ')));
        let mask = op!(self, V, "{name}.{lane} {a}, {b}");
        if self.one_in(8) {
            self.complement(mask)
        } else {
            mask
        }
    }

    /// A comparison and a use of its mask, such as `a < b ? a : b`.
    pub(super) fn masked_choice(&mut self) {
        let lane = self.pick(&[&Lane::ALL[..], &Lane::FLOATS].concat());
        let (a, b) = self.vector_comparands(lane);
        let mut mask = self.mask(lane, (a, b));
        // A shuffle keeps the bytes of a mask whole, but not its lanes.
        if self.one_in(10) {
            mask = self.shuffled(mask);
        }
        let result = match self.rng.u8(..10) {
            0 => mask,
            1 => op!(self, V, "and {mask}, {}", self.vector(lane)),
            2 => {
                let operation = self.pick(&OPERATIONS);
                self.apply(operation, mask)
            }
            3 | 4 => op!(
                self,
                V,
                "bitselect {mask}, {}, {}",
                self.vector(lane),
                self.vector(lane)
            ),
            5..8 => op!(self, V, "bitselect {mask}, {a}, {b}"),
            _ => op!(self, V, "bitselect {mask}, {b}, {a}"),
        };
        self.offer(V, result);
    }

    /// Returns whether none, any or all of a vector's lanes are set.
    pub fn test_of_lanes(&mut self) -> Operand {
        let lane = self.any_lane_type();
        let (a, b) = self.vector_comparands(lane);
        let vector = match self.rng.u8(..8) {
            0 => a,
            1..4 => {
                // This is WebAssembly's test for any bit, or for all lanes that are not zero.
                let tested = match self.rng.u8(..3) {
                    0 => a,
                    _ => op!(self, V, "{} {a}, {b}", self.pick(&["xor", "xor", "and"])),
                };
                let (name, zero) = (self.pick(&["ceq", "cne"]), self.uniform(lane, 0.0));
                op!(self, V, "{name}.{lane} {tested}, {zero}")
            }
            _ => self.mask(lane, (a, b)),
        };
        let same_size = Lane::INTEGERS[lane.size().ilog2() as usize];
        let any_size = self.pick(&Lane::INTEGERS);
        let lane = self.pick(&[same_size, same_size, any_size]);
        let signs = op!(self, W, "signs.{lane} {vector}");
        let all = (1 << lane.count()) - 1;
        let (relation, all) = (self.pick(&["ceqw", "cnew"]), self.nearly(all, all >> 1));
        match self.rng.u8(..5) {
            0 => signs,
            1 | 2 => op!(self, W, "{relation} {signs}, 0"),
            _ => op!(self, W, "{relation} {signs}, {all}"),
        }
    }
}
