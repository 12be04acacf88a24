//! Loops with only a few accesses in them, which read what they write. The loop passes refuse most
//! loops that hold other statements.

use super::arrays::{ELEMENTS, WINDOW};
use super::branches::RELATIONS;
use super::memory::GLOBAL_SIZE;
use super::operands::Class::{self, L, W};
use super::operands::Operand::{self, Int};
use super::operands::Variable;
use super::{Generator, Label};

impl Generator {
    /// A slot is written at a place that is unknown but the same in each round, and read at a known one.
    pub fn slot_loop(&mut self) {
        let size = self.pick(&[8, 16, 32]);
        let (slot, place) = (self.slot(size, 8), self.rng.usize(..=size - 8));
        self.fill(slot, size);
        let any = self.rng.usize(..=size - 8);
        let written = self.pick(&[place, place, any]);
        let (offset, total) = (self.hidden(L, written as u64), self.variable(L, Int(0)));
        let access = |it: &mut Generator, is_store, round| {
            let (load, store, _, class) = it.pick(&ELEMENTS[..8]);
            if is_store {
                let address = op!(it, L, "add {slot}, {offset}");
                emit!(it, "store{store} {round}, {address}");
            } else {
                let address = it.at(slot, place);
                let value = op!(it, class, "load{load} {address}");
                it.mix(total, class, value);
            }
        };
        let rounds = self.rng.usize(2..7);
        self.tight_loop(rounds, |it, round| {
            for is_store in it.pick(&[[true, false], [false, true]]) {
                match it.rng.u8(..3) {
                    0 => access(it, is_store, round),
                    1 => it.in_some_rounds(round, |it| access(it, is_store, round)),
                    _ => it.tight_loop(2, |it, _| access(it, is_store, round)),
                }
            }
        });
        let total = self.read(total);
        self.observe(L, total);
    }

    /// Each round stores where a later one loads: the next, or one about a vector away.
    pub fn feedback_loop(&mut self) {
        const MARGIN: i64 = 80;
        self.on_page(|it, page| {
            let (load, store, size, class) = it.pick(&ELEMENTS[..8]);
            let size = size as i64;
            let step = it.pick(&[size, size, size, size / 2, 2 * size]) * it.pick(&[1, 1, -1]);
            let room = WINDOW as i64 - 2 * MARGIN;
            let rounds = it.rng.i64(2..(room / step.abs().max(1)).min(70));
            let first = MARGIN + if step < 0 { room } else { 0 };
            let base = op!(it, L, "add {page}, {}", it.hidden(L, first as u64));
            let mut distances = Vec::new();
            for _ in 0..it.rng.u8(1..3) {
                let reach = step.signum() * (it.pick(&[16, 32, 32, 64]) - it.rng.i64(0..2));
                let near = step + it.rng.i64(-size..=size);
                distances.push(match it.pick(&[step, step, near, reach]) {
                    distance if it.one_in(4) => it.hidden(L, distance as u64),
                    distance => Int(distance),
                });
            }
            it.tight_loop(rounds as usize, |it, round| {
                let from = op!(it, L, "add {base}, {}", op!(it, L, "mul {round}, {step}"));
                let value = op!(it, class, "load{load} {from}");
                for distance in distances {
                    let write = |it: &mut Generator| {
                        let (op, by) = (it.pick(&["add", "xor", "sar"]), it.rng.u8(1..));
                        let (next, to) = (
                            op!(it, class, "{op} {value}, {by}"),
                            op!(it, L, "add {from}, {distance}"),
                        );
                        emit!(it, "store{store} {next}, {to}");
                    };
                    match it.one_in(5) {
                        true => it.in_some_rounds(round, write),
                        false => write(it),
                    }
                }
            });
        });
    }

    /// Runs `body` at most `rounds` times, with the round's number as a long.
    pub fn tight_loop(&mut self, rounds: usize, body: impl FnOnce(&mut Generator, Operand)) {
        let (class, runs) = (self.int_class(), self.body.runs);
        let (counter, limit) = (
            self.variable(class, Int(0)),
            self.hidden(class, rounds as u64),
        );
        let [head, done] = [(); 2].map(|()| self.label());
        self.start(head);
        self.body.runs *= rounds as u32;
        let count = self.read(counter);
        let round = self.as_long(class, count);
        body(self, round);
        if self.one_in(8) {
            self.in_some_rounds(round, |it| {
                let (relation, number) = (it.pick(&RELATIONS), it.rng.u8(..4));
                let holds = op!(it, W, "c{relation}{class} {count}, {number}");
                it.leave_unless(holds, done);
            });
        }
        let next = op!(self, class, "add {count}, 1");
        self.write(counter, next);
        let goes_on = op!(self, W, "cslt{class} {next}, {limit}");
        emit!(self, "jnz {goes_on}, {head}, {done}");
        self.body.runs = runs;
        self.start(done);
    }

    /// The counter starts near its bound, and often steps over it or wraps around it. A second way
    /// out then ends the loop.
    pub fn runaway_loop(&mut self) {
        let (class, step) = (self.pick(&[W, W, W, L]), self.pick(&[1, -1, 2, -2]));
        let least_signed = i64::MIN >> (64 - class.bits());
        let (sign, least) = self.pick(&[('s', least_signed), ('s', least_signed), ('u', 0)]);
        let (direction, edge) = match step > 0 {
            true => ('l', least.wrapping_sub(1)),
            false => ('g', least),
        };
        let relation = match self.one_in(4) {
            true => "ne".into(),
            false => format!("{sign}{direction}{}", self.pick(&['t', 'e'])),
        };
        let bound = edge.wrapping_sub(step / 2 * self.rng.i64(0..2));
        let start = bound.wrapping_sub(step * self.rng.i64(1..3) + self.rng.i64(0..2));
        let [start, bound] = [start, bound].map(|it| self.hidden(class, it as u64));
        let [counter, round, total] = [(class, start), (W, Int(0)), (L, Int(0))]
            .map(|(class, first)| self.variable(class, first));
        let (base, limit) = (self.region(GLOBAL_SIZE).base, self.hidden(W, 7));
        let [head, done] = [(); 2].map(|()| self.label());
        self.start(head);
        let runs = self.body.runs;
        self.body.runs *= 8;
        let now = self.read(counter);
        let holds = op!(self, W, "c{relation}{class} {now}, {bound}");
        self.leave_unless(holds, done);
        self.mix(total, class, now);
        // Addresses that take work, so that a cursor is worth having and takes over the test.
        let count = self.read(round);
        let offset = op!(self, L, "extsw {}", op!(self, W, "mul {count}, 6"));
        emit!(
            self,
            "storeh {now}, {}",
            op!(self, L, "add {base}, {offset}")
        );
        let goes_on = op!(self, W, "csltw {count}, {limit}");
        self.leave_unless(goes_on, done);
        for (variable, value, by) in [(counter, now, step), (round, count, 1)] {
            let next = op!(self, variable.class, "add {value}, {by}");
            self.write(variable, next);
        }
        emit!(self, "jmp {head}");
        self.body.runs = runs;
        self.start(done);
        let beyond = op!(self, class, "add {now}, {step}");
        self.mix(total, class, beyond);
        let total = self.read(total);
        self.observe(L, total);
    }

    pub fn leave_unless(&mut self, condition: Operand, done: Label) {
        let on = self.label();
        emit!(self, "jnz {condition}, {on}, {done}");
        self.start(on);
    }

    pub fn in_some_rounds(&mut self, round: Operand, write: impl FnOnce(&mut Generator)) {
        let (mask, after) = (self.rng.u8(1..4), self.label());
        let condition = op!(self, W, "and {round}, {mask}");
        self.leave_unless(condition, after);
        write(self);
        self.start(after);
    }

    fn as_long(&mut self, class: Class, value: Operand) -> Operand {
        match class {
            W => op!(self, L, "extsw {value}"),
            _ => value,
        }
    }

    fn mix(&mut self, total: Variable, class: Class, value: Operand) {
        let value = self.as_long(class, value);
        let sum = op!(self, L, "add {}, {value}", self.read(total));
        self.write(total, sum);
    }
}
