//! Trapping accesses, and the faults that end some programs early.

use super::Generator;
use super::arrays::{ELEMENTS, WINDOW};
use super::operands::Class::{L, V, W};
use super::operands::Operand;
use crate::programs::PAGE_SIZE;

impl Generator {
    /// Marks the program's share of plain loads and stores as trapping.
    pub fn perhaps_trapping(&mut self, line: &str) -> String {
        let assignment = line.split_inclusive(' ').take(2).map(str::len).sum();
        let (head, rest) = line.split_at(if line.starts_with('%') { assignment } else { 0 });
        let is_access = rest.starts_with("load") || rest.starts_with("store");
        if is_access && self.rng.u8(..16) < self.trapping_share {
            return format!("{head}trapping {rest}");
        }
        line.to_owned()
    }

    /// Has `write` use the page from an address that is a little off, so that it may fault.
    pub fn overhang(&mut self, page: Operand, write: impl FnOnce(&mut Generator, Operand)) {
        for start in [WINDOW, PAGE_SIZE - 2 * WINDOW] {
            let beside = op!(self, L, "add {page}, {start}");
            emit!(self, "blit $noisel, {beside}, {WINDOW}");
        }
        let any = self.rng.i64(1..200);
        let shift = self.pick(&[1, 8, any, any, any & !7]) * self.pick(&[1, 1, -1]);
        let shifted = op!(self, L, "add {page}, {}", self.perhaps_hidden(L, shift));
        let share = self.pick(&[16, 16, 13]);
        let share = std::mem::replace(&mut self.trapping_share, share);
        write(self, shifted);
        self.trapping_share = share;
    }

    /// Accesses near an end of the page, in the shapes that tempt a compiler to narrow, drop, merge
    /// or delay one. They lie among plain stores, and perhaps in a loop.
    pub fn brink(&mut self) {
        self.on_page(|it, page| {
            let edge = it.pick(&[0, PAGE_SIZE - 24]);
            let base = op!(it, L, "add {page}, {}", it.perhaps_hidden(L, edge as i64));
            let cell = it.cell();
            let rounds = it.pick(&[1, 1, 2, 3, 20]);
            let bound = it.perhaps_hidden(W, rounds);
            let counter = it.variable(W, Operand::Int(0));
            let [again, done] = [(); 2].map(|()| it.label());
            it.start(again);
            let count = it.read(counter);
            for _ in 0..it.rng.u8(1..6) {
                it.brink_step(base, cell, count);
            }
            let next = op!(it, W, "add {count}, 1");
            it.write(counter, next);
            let goes_on = op!(it, W, "cultw {next}, {bound}");
            emit!(it, "jnz {goes_on}, {again}, {done}");
            it.start(done);
        });
    }

    fn brink_step(&mut self, base: Operand, cell: Operand, count: Operand) {
        let (load, store, size, class) = self.pick(&ELEMENTS[..8]);
        let any = self.rng.usize(..=24 - size);
        let at = op!(self, L, "add {base}, {}", self.pick(&[0, 24 - size, any]));
        let loaded = |it: &mut Generator| op!(it, class, "load{load} {at}");
        let plain_store = |it: &mut Generator, value: Operand| {
            let share = std::mem::take(&mut it.trapping_share);
            emit!(it, "storew {value}, {cell}");
            it.trapping_share = share;
        };
        match self.rng.u8(..10) {
            0 => drop(loaded(self)),
            1 => {
                let part = op!(self, class, "and {}, 255", loaded(self));
                plain_store(self, part);
            }
            2 => {
                let bit = op!(self, class, "and {}, 1", loaded(self));
                let is_clear = op!(self, W, "ceq{class} {bit}, 0");
                plain_store(self, is_clear);
            }
            3 | 4 => {
                let old = loaded(self);
                if self.rng.bool() {
                    plain_store(self, count);
                }
                let new = op!(self, W, "add {old}, {count}");
                let new = op!(self, L, "extuw {new}");
                emit!(self, "store{store} {new}, {at}");
            }
            5 => {
                let number = Operand::Int(self.rng.i64(..100));
                plain_store(self, number);
                loaded(self);
                plain_store(self, count);
            }
            6 => {
                for offset in [0, 1] {
                    let byte = op!(self, L, "add {at}, {offset}");
                    emit!(self, "storeb {}, {byte}", self.rng.u8(..100));
                }
            }
            7 if self.vector_share > 0 => {
                let at = op!(self, L, "add {base}, {}", self.rng.u8(..=8));
                let vector = op!(self, V, "loadv {at}");
                let how = self.pick(&["widenlo.b", "uwidenhi.h", "neg.w"]);
                let lane = op!(self, W, "extract.w {}, 1", op!(self, V, "{how} {vector}"));
                plain_store(self, lane);
            }
            8 if self.vector_share > 0 => {
                let at = op!(self, L, "add {base}, {}", self.rng.u8(..=8));
                emit!(self, "storev {}, {at}", op!(self, V, "splat.b {count}"));
            }
            _ => plain_store(self, count),
        }
    }
}
