//! The page that arrays lie in: what it holds before a loop, and the check of what it holds after.

use std::fmt::Write;

use super::super::Generator;
use super::super::operands::Class::{D, L, S, W};
use super::super::operands::Operand::{self, Int};
use crate::programs::{FENCED_PAGE, PAGE_SIZE};

/// How many bytes at each end of the page are used.
pub const WINDOW: usize = 384;

impl Generator {
    pub fn noise(&mut self) -> String {
        let mut data = String::new();
        for class in [L, S, D] {
            let mut number = || f64::from(self.rng.i16(..)) / 16.0;
            let longs: Vec<u64> = match class {
                S => (0..WINDOW / 8)
                    .map(|_| {
                        [0, 32]
                            .map(|at| u64::from((number() as f32).to_bits()) << at)
                            .iter()
                            .sum()
                    })
                    .collect(),
                D => (0..WINDOW / 8).map(|_| number().to_bits()).collect(),
                _ => (0..WINDOW / 8)
                    .map(|_| {
                        if self.one_in(4) {
                            self.number(L)
                        } else {
                            self.rng.u64(..)
                        }
                    })
                    .collect(),
            };
            let items: String = longs.iter().map(|&it| format!(" {}", it as i64)).collect();
            writeln!(data, "data $noise{class} = {{ l{items} }}").unwrap();
        }
        data
    }

    /// Fills the page, has `write` use it, and observes it. Does nothing where that costs too much.
    pub fn on_page(&mut self, write: impl FnOnce(&mut Generator, Operand)) {
        if self.body.runs > 2 || self.body.own.cost > 6000 {
            return;
        }
        self.has_arrays = true;
        let page = op!(self, L, "call {FENCED_PAGE}()");
        for start in [0, PAGE_SIZE - WINDOW] {
            emit!(
                self,
                "blit $noisel, {}, {WINDOW}",
                op!(self, L, "add {page}, {start}")
            );
        }
        if self.may_fault && !self.one_in(3) {
            self.overhang(page, write);
        } else {
            write(self, page);
        }
        self.observe_windows(page);
    }

    fn observe_windows(&mut self, page: Operand) {
        let (offset, hash, [again, done]) = (
            self.variable(L, Int(0)),
            self.variable(L, Int(0)),
            [(); 2].map(|()| self.label()),
        );
        self.start(again);
        let (at, mut sum) = (self.read(offset), self.read(hash));
        for start in [0, PAGE_SIZE - WINDOW] {
            let address = op!(self, L, "add {}, {start}", op!(self, L, "add {page}, {at}"));
            sum = op!(
                self,
                L,
                "add {}, {}",
                op!(self, L, "mul {sum}, 1000003"),
                op!(self, L, "loadl {address}")
            );
        }
        let next = op!(self, L, "add {at}, 8");
        self.write(offset, next);
        self.write(hash, sum);
        emit!(
            self,
            "jnz {}, {again}, {done}",
            op!(self, W, "cultl {next}, {WINDOW}")
        );
        self.start(done);
        self.body.own.cost += 2 * WINDOW as u32;
        emit!(self, "storel {sum}, {}", self.cell());
    }
}
