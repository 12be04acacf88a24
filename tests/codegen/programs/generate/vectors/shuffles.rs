//! Statements that rearrange the bytes of vectors.

use super::super::Generator;
use super::super::operands::Class::V;
use super::super::operands::Operand;
use super::class_of;
use crate::programs::lanes::{Lane, Pattern, USUAL_SHUFFLES, listed, pattern};

impl Generator {
    fn shuffle_pattern(&mut self) -> Pattern {
        let lane = self.pick(&Lane::INTEGERS);
        let count = lane.count();
        let (moved, from) = (self.rng.usize(..count), self.rng.usize(..2 * count));
        let (rng, side) = (&mut self.rng, moved % 2);
        let mut indices = match rng.u8(..16) {
            0 | 1 => pattern(lane, |_| rng.usize(..count)),
            2 => pattern(lane, |_| rng.usize(..2 * count)),
            3 => pattern(lane, |n| n + count * rng.usize(..2)),
            4 => pattern(lane, |n| if n == moved { from } else { n }),
            // The low words come from one operand, and the high ones from the other.
            5 => pattern(Lane('w'), |n| n / 2 * 4 + rng.usize(..4)),
            // The halves are permuted on one side, or on each side apart.
            6 => pattern(Lane('h'), |n| match n / 4 == side || from % 4 == 0 {
                true => n / 4 * 4 + rng.usize(..4),
                false => n,
            }),
            _ => {
                let family = rng.choice(USUAL_SHUFFLES.iter()).unwrap();
                *rng.choice(family).unwrap()
            }
        };
        if self.one_in(4) {
            indices = indices.map(|index| index ^ 16);
        }
        if self.one_in(12) {
            indices[self.rng.usize(..16)] = self.rng.u8(..32);
        }
        indices
    }

    pub(super) fn shuffled(&mut self, vector: Operand) -> Operand {
        let other = match self.rng.u8(..8) {
            0 | 1 => vector,
            2 | 3 => self.uniform(Lane('b'), 0.0),
            _ => self.vector(Lane('b')),
        };
        let (a, b) = self.pick(&[(vector, other), (vector, other), (other, vector)]);
        op!(
            self,
            V,
            "shuffle {a}, {b}, {}",
            listed(self.shuffle_pattern())
        )
    }

    /// Returns a vector in which a misplaced byte is likely to show.
    fn varied_vector(&mut self) -> Operand {
        let bits = self.rng.u128(..);
        if self.rng.bool() {
            self.hide_vector(bits)
        } else {
            self.operand(V)
        }
    }

    /// A shuffle, a shuffle of a shuffle, or one lane of either.
    pub(super) fn shuffle(&mut self) {
        let mut vector = self.varied_vector();
        for _ in 0..self.pick(&[1, 1, 1, 2]) {
            vector = self.shuffled(vector);
        }
        if self.one_in(8) {
            let lane = self.any_lane_type();
            offer!(
                self,
                class_of(lane),
                "extract.{lane} {vector}, {}",
                self.lane_index(lane)
            );
        } else {
            self.offer(V, vector);
        }
    }

    pub(super) fn swizzle(&mut self) {
        let mut indices = self.shuffle_pattern();
        if self.rng.bool() {
            indices = indices.map(|index| index % 16);
        }
        for _ in 0..self.pick(&[0, 1, 6]) {
            indices[self.rng.usize(..16)] =
                self.pick(&[16, 17, 0x70, 0x7f, 0x80, 0x8f, 0x90, 0xff]);
        }
        let bits = u128::from_le_bytes(indices);
        let indices = match self.rng.u8(..6) {
            0 | 1 => self.literal(Lane('b'), bits),
            2 => {
                let mask = self.pick(&[15.0, 15.0, 31.0, 143.0]);
                op!(
                    self,
                    V,
                    "and {}, {}",
                    self.value(V),
                    self.uniform(Lane('b'), mask)
                )
            }
            _ => self.hide_vector(bits),
        };
        offer!(self, V, "swizzle {}, {indices}", self.varied_vector());
    }
}
