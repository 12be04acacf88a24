//! Statements on vectors.
//!
//! Any statement may read a vector in scope by any lanes, so those must hold no computed NaN, whose
//! open bits would spread. A result that may hold one goes through [`Generator::settle`].

mod idioms;
mod memory;
mod shuffles;

use super::operands::Class::{self, D, L, S, V, W};
use super::operands::Operand::{self, Int};
use super::{Generator, Statement};
use crate::programs::lanes::{Lane, OPERATIONS, Operation};

pub const STATEMENTS: &[Statement] = &[
    (Generator::vector_operation, 20, false),
    (Generator::vector_bits, 2, false),
    (Generator::vector_shift, 3, false),
    (Generator::scalars_to_vector, 3, false),
    (Generator::vector_to_scalar, 3, false),
    (Generator::shuffle, 6, false),
    (Generator::swizzle, 1, false),
    (Generator::vector_algebra, 2, false),
    (Generator::widening_arithmetic, 2, false),
    (Generator::multiply_add, 2, false),
    (Generator::masked_choice, 3, false),
    (Generator::lane_access, 3, false),
    (Generator::marked_vector_access, 1, false),
    (Generator::punned_slot, 2, false),
    (Generator::vector_loop, 3, true),
];

/// Returns the class of a scalar that goes into the lane or comes out of it.
fn class_of(lane: Lane) -> Class {
    match lane.0 {
        'l' => L,
        's' => S,
        'd' => D,
        _ => W,
    }
}

impl Generator {
    pub fn any_lane_type(&mut self) -> Lane {
        self.pick(&Lane::ALL)
    }

    fn lane_index(&mut self, lane: Lane) -> usize {
        if self.one_in(4) {
            0
        } else {
            self.rng.usize(..lane.count())
        }
    }

    fn lane_bits(&mut self, lane: Lane) -> u64 {
        match self.rng.u8(..8) {
            0..4 => self.pick(lane.edges()),
            4 => self
                .pick(lane.edges())
                .wrapping_add(self.pick(&[1, u64::MAX])),
            _ => self.number(class_of(lane)),
        }
    }

    fn vector_bits_for(&mut self, lane: Lane) -> u128 {
        let few = [(); 2].map(|()| self.lane_bits(lane));
        match self.rng.u8(..8) {
            0 => lane.join(|_| few[0]),
            1 => lane.join(|_| self.pick(&few)),
            2 if !lane.is_float() => self.rng.u128(..),
            _ => lane.join(|_| self.lane_bits(lane)),
        }
    }

    fn literal(&mut self, lane: Lane, bits: u128) -> Operand {
        op!(self, V, "{}", lane.literal(bits))
    }

    /// Returns a constant with the same number in every lane.
    fn uniform(&mut self, lane: Lane, number: f64) -> Operand {
        self.literal(lane, lane.join(|_| lane.number(number)))
    }

    pub fn constant_vector(&mut self, lane: Lane) -> Operand {
        match self.rng.u8(..8) {
            0 => self.uniform(lane, 0.0),
            1 => self.uniform(lane, -1.0),
            2 => op!(self, V, "splat.{lane} {}", self.constant(class_of(lane))),
            _ => {
                let bits = self.vector_bits_for(lane);
                self.literal(lane, bits)
            }
        }
    }

    /// Returns a vector with these bits that the compiler cannot see through.
    fn hide_vector(&mut self, bits: u128) -> Operand {
        let vector = self.hidden(V, bits as u64);
        self.inputs.push((bits >> 64) as u64);
        vector
    }

    pub fn hidden_vector(&mut self, lane: Lane) -> Operand {
        let bits = self.vector_bits_for(lane);
        self.hide_vector(bits)
    }

    /// Returns an operand that is to be read by these lanes. Values in scope seldom make good
    /// floats.
    fn vector(&mut self, lane: Lane) -> Operand {
        match self.rng.u8(..if lane.is_float() { 6 } else { 9 }) {
            0 => self.constant_vector(lane),
            1..4 => self.hidden_vector(lane),
            _ => self.value(V),
        }
    }

    /// Adds a vector into the function's sum, which a function without vectors does not have.
    pub fn observe_vector(&mut self, vector: Operand) {
        if !std::mem::replace(&mut self.body.has_vector_sum, true) {
            self.body.slots += "\t%sumv =v splat.l 0\n";
        }
        let op = self.pick(&["add.b", "add.w", "add.l", "sub.h"]);
        emit!(self, "%sumv =v {op} %sumv, {vector}");
    }

    pub fn publish_vector_sum(&mut self) {
        if self.body.has_vector_sum {
            let cell = self.wide_cell(16);
            let total = op!(self, V, "add.w %sumv, {}", op!(self, V, "loadv {cell}"));
            emit!(self, "storev {total}, {cell}");
        }
    }

    /// Returns a vector that depends on `raw`, but not on the open bits of any NaN in its lanes.
    fn settle(&mut self, lane: Lane, raw: Operand) -> Operand {
        if !lane.is_float() {
            return raw;
        }
        // The state is compared under a mask, so this checks that a NaN is quiet and has no
        // payload.
        if self.one_in(3) {
            emit!(self, "storev {raw}, {}", self.wide_cell(16));
        }
        if self.rng.bool() {
            return op!(
                self,
                V,
                "and {raw}, {}",
                op!(self, V, "ceq.{lane} {raw}, {raw}")
            );
        }
        let (is_nan, other) = (op!(self, V, "cne.{lane} {raw}, {raw}"), self.vector(lane));
        op!(self, V, "bitselect {is_nan}, {other}, {raw}")
    }

    fn offer_settled(&mut self, lane: Lane, raw: Operand) {
        let settled = self.settle(lane, raw);
        self.offer(V, settled);
    }

    /// Returns the text of an operation that has `given` as one of its operands.
    fn instruction_on(&mut self, operation: Operation, given: Operand) -> String {
        let mut operands = vec![given.to_string()];
        for _ in 1..operation.arity {
            let other = if self.one_in(12) {
                given
            } else {
                self.vector(operation.lane)
            };
            operands.push(other.to_string());
        }
        self.rng.shuffle(&mut operands);
        format!("{operation} {}", operands.join(", "))
    }

    /// Applies an operation. If it may compute NaNs, more operations on floats often follow.
    fn apply(&mut self, operation: Operation, given: Operand) -> Operand {
        let result = op!(self, V, "{}", self.instruction_on(operation, given));
        let Some(lane) = operation.lane_of_nans() else {
            return result;
        };
        if self.one_in(3) {
            // `neg` and `abs` would pass the NaNs on, unnoticed.
            let fits = |it: &&Operation| it.lane == lane && !matches!(it.name, "neg" | "abs");
            let next = self.pick(&Vec::from_iter(OPERATIONS.iter().filter(fits)));
            return self.apply(*next, result);
        }
        self.settle(lane, result)
    }

    pub fn vector_operation(&mut self) {
        let operation = self.pick(&OPERATIONS);
        let given = self.vector(operation.lane);
        if operation.lane_of_nans().is_none() {
            offer!(self, V, "{}", self.instruction_on(operation, given));
        } else {
            let result = self.apply(operation, given);
            self.offer(V, result);
        }
    }

    fn complement(&mut self, vector: Operand) -> Operand {
        let (lane, ones) = (self.pick(&Lane::INTEGERS), self.nearly(-1.0, -2.0));
        let ones = self.uniform(lane, ones);
        let (a, b) = self.pick(&[(vector, ones), (ones, vector)]);
        op!(self, V, "xor {a}, {b}")
    }

    /// Bitwise operations, often with a complement.
    fn vector_bits(&mut self) {
        let [a, b, c] = [(); 3].map(|()| {
            let vector = self.operand(V);
            if self.one_in(4) {
                self.complement(vector)
            } else {
                vector
            }
        });
        match self.rng.u8(..6) {
            0 | 1 => offer!(self, V, "bitselect {a}, {b}, {c}"),
            2 => offer!(self, V, "and {a}, {}", self.complement(b)),
            _ => offer!(self, V, "{} {a}, {b}", self.pick(&["and", "or", "xor"])),
        };
    }

    fn lane_shift_count(&mut self, lane: Lane) -> Operand {
        let bits = lane.bits() as i64;
        let count = match self.rng.u8(..4) {
            0 => self.pick(&[0, 1, bits / 2, bits - 1, bits, bits + 1, -1, 255, 256]),
            1 => self.rng.i64(0..4 * bits),
            _ => self.rng.i64(0..bits),
        };
        match self.rng.u8(..8) {
            0 => self.value(W),
            1 => op!(
                self,
                W,
                "and {}, {}",
                self.value(W),
                self.pick(&[7, 15, 31, 63])
            ),
            2 | 3 => self.hidden(W, count as u64),
            _ => Int(count),
        }
    }

    /// A shift, two in a row, or the two that make a rotation.
    fn vector_shift(&mut self) {
        let lane = self.pick(&Lane::INTEGERS);
        let (x, count) = (self.vector(lane), self.lane_shift_count(lane));
        let [first, second] = [(); 2].map(|()| self.pick(&["shl", "shr", "sar"]));
        match (self.rng.u8(..6), count) {
            (0, _) => {
                let shifted = op!(self, V, "{first}.{lane} {x}, {count}");
                let next = if self.rng.bool() {
                    count
                } else {
                    self.lane_shift_count(lane)
                };
                offer!(self, V, "{second}.{lane} {shifted}, {next}")
            }
            (1, Int(count)) => {
                let high = op!(self, V, "shl.{lane} {x}, {count}");
                let low = op!(self, V, "shr.{lane} {x}, {}", lane.bits() as i64 - count);
                offer!(self, V, "or {high}, {low}")
            }
            _ => offer!(self, V, "{first}.{lane} {x}, {count}"),
        };
    }

    fn scalars_to_vector(&mut self) {
        let lane = self.any_lane_type();
        let class = class_of(lane);
        let raw = match self.rng.u8(..5) {
            0 => op!(self, V, "splat.{lane} {}", self.value(class)),
            1 => {
                let few = [(); 4].map(|()| self.operand(class));
                let lanes = Vec::from_iter((0..lane.count()).map(|_| self.pick(&few).to_string()));
                op!(self, V, "lanes.{lane} {}", lanes.join(", "))
            }
            _ => {
                let mut vector = self.vector(lane);
                for _ in 0..self.pick(&[1, 1, 2, 4]) {
                    let scalar = match self.one_in(3) {
                        true => self.extraction(lane),
                        false => self.operand(class),
                    };
                    let index = self.lane_index(lane);
                    vector = op!(self, V, "insert.{lane} {vector}, {index}, {scalar}");
                }
                vector
            }
        };
        self.offer_settled(lane, raw);
    }

    fn extraction(&mut self, lane: Lane) -> Operand {
        let (vector, index) = (self.vector(lane), self.lane_index(lane));
        op!(self, class_of(lane), "extract.{lane} {vector}, {index}")
    }

    fn vector_to_scalar(&mut self) {
        let (lane, integer) = (self.any_lane_type(), self.pick(&Lane::INTEGERS));
        let (class, scalar) = match self.rng.u8(..6) {
            0 => (W, op!(self, W, "signs.{integer} {}", self.vector(integer))),
            1 => (W, self.test_of_lanes()),
            2 if lane.size() < 8 && !lane.is_float() => {
                let (narrow, sign) = (self.extraction(lane), self.pick(&['s', 'u']));
                (L, op!(self, L, "ext{sign}{lane} {narrow}"))
            }
            _ => (class_of(lane), self.extraction(lane)),
        };
        self.offer(class, scalar);
    }
}
