//! Where a loop's arrays lie, and how a round reaches their elements.

use super::super::Generator;
use super::super::operands::Class::{self, D, L, S, W};
use super::super::operands::{Operand, Variable};
use super::{Sweep, WINDOW};
use crate::programs::PAGE_SIZE;

/// The names of its load and its store, its size and its class.
pub type Element = (&'static str, char, usize, Class);

pub const ELEMENTS: [Element; 10] = [
    ("ub", 'b', 1, W),
    ("sb", 'b', 1, W),
    ("uh", 'h', 2, W),
    ("sh", 'h', 2, W),
    ("w", 'w', 4, W),
    ("uw", 'w', 4, L),
    ("sw", 'w', 4, L),
    ("l", 'l', 8, L),
    ("s", 's', 4, S),
    ("d", 'd', 8, D),
];

#[derive(Clone, Copy)]
pub struct Array {
    pub element: Element,
    /// Where the first round's element is in the page, and how many elements further the next is.
    pub first: usize,
    pub step: i64,
    pub way: Way,
}

#[derive(Clone, Copy)]
pub enum Way {
    /// The counter, plus a bias, is extended and scaled.
    Index {
        base: Operand,
        bias: Operand,
        is_signed: bool,
    },
    /// Likewise, from a pointer that is loaded in each round.
    Field {
        field: Operand,
        is_signed: bool,
    },
    Pointer(Variable),
}

impl Generator {
    pub(super) fn array(&mut self, sweep: &mut Sweep, element: Element) {
        let size = element.2;
        let sign = sweep.step.signum() * self.pick(&[1, 1, 1, 1, 1, -1]);
        let step = if sweep.step.abs() > 1 && sweep.rounds * 3 * size < WINDOW {
            sweep.step
        } else {
            sign
        };
        let extent = (sweep.rounds.max(1) - 1) * step.unsigned_abs() as usize * size + size;
        let lowest_of = |it: &Array| {
            it.first - (sweep.rounds.max(1) - 1) * it.element.2 * (-it.step).max(0) as usize
        };
        let room = WINDOW - extent;
        let any = self.rng.usize(..=room);
        let (mut window, mut offset) = (
            self.pick(&[0, PAGE_SIZE - WINDOW]),
            self.pick(&[0, room, any, any - any % size]),
        );
        let neighbour = sweep.arrays.last().copied().filter(|_| self.one_in(3));
        if let Some(other) = &neighbour {
            window = if other.first < WINDOW {
                0
            } else {
                PAGE_SIZE - WINDOW
            };
            let any = self.rng.i64(-40..40);
            let apart = self.pick(&[0, size as i64, -(size as i64), any, any * size as i64]);
            offset = ((lowest_of(other) - window) as i64 + apart).clamp(0, room as i64) as usize;
        }
        if element.3.is_float() {
            emit!(
                self,
                "blit $noise{}, {}, {extent}",
                element.3,
                op!(self, L, "add {}, {}", sweep.page, window + offset)
            );
        }
        let first = window + offset + if step < 0 { extent - size } else { 0 };
        let (is_signed, bias) = (self.rng.bool(), self.pick(&[0, 0, 0, 1, -1, 100]));
        let index = |round: usize| {
            sweep
                .class
                .wrap((sweep.start + sweep.step * round as i64) + bias, is_signed)
        };
        let is_steady = index(sweep.rounds.max(1) - 1) - index(0)
            == (sweep.step * (sweep.rounds.max(1) as i64 - 1)).into();
        let origin = (first as i64)
            .wrapping_sub((index(0) as i64).wrapping_mul(step / sweep.step * size as i64));
        let at = |this: &mut Generator, offset| {
            op!(
                this,
                L,
                "add {}, {}",
                sweep.page,
                this.perhaps_hidden(L, offset)
            )
        };
        let way = match self.rng.u8(..8) {
            _ if !is_steady || step % sweep.step != 0 || self.one_in(5) => {
                let first = at(self, first as i64);
                Way::Pointer(self.variable(L, first))
            }
            0 if bias == 0 => {
                let (field, base) = (
                    op!(
                        self,
                        L,
                        "add {}, {}",
                        sweep.page,
                        WINDOW + 8 * sweep.arrays.len()
                    ),
                    at(self, origin),
                );
                emit!(self, "storel {base}, {field}");
                Way::Field { field, is_signed }
            }
            _ => Way::Index {
                base: at(self, origin),
                bias: self.perhaps_hidden(sweep.class, bias),
                is_signed,
            },
        };
        sweep.arrays.push(Array {
            element,
            first,
            step,
            way,
        });
    }

    pub(super) fn element(&mut self, sweep: &Sweep, array: Array, mut index: Operand) -> Operand {
        let (base, is_signed) = match array.way {
            Way::Pointer(pointer) => return self.read(pointer),
            Way::Field { field, is_signed } => (op!(self, L, "loadl {field}"), is_signed),
            Way::Index {
                base,
                bias,
                is_signed,
            } => {
                index = op!(self, sweep.class, "add {index}, {bias}");
                (base, is_signed)
            }
        };
        if sweep.class == W {
            index = op!(self, L, "ext{}w {index}", if is_signed { 's' } else { 'u' });
        }
        op!(
            self,
            L,
            "add {base}, {}",
            op!(
                self,
                L,
                "mul {index}, {}",
                array.step / sweep.step * array.element.2 as i64
            )
        )
    }
}
