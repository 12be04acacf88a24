//! Loops over arrays, long enough for vectors.
//!
//! The arrays lie at the two ends of a page whose neighbours are not mapped, and often overlap.

mod lanes;
mod page;
mod places;

use super::Generator;
use super::operands::Class::{self, D, L, S, W};
use super::operands::{Operand, Variable};
pub use page::WINDOW;
pub use places::ELEMENTS;
use places::{Array, Way};

/// A loop as it is being written.
struct Sweep {
    page: Operand,
    rounds: usize,
    class: Class,
    start: i64,
    step: i64,
    arrays: Vec<Array>,
    fixed: Vec<(Class, Operand)>,
    values: Vec<(Class, Operand)>,
}

impl Generator {
    pub fn array_loop(&mut self) {
        self.on_page(|it, page| {
            let sweep = it.plan_sweep(page);
            it.sweep(sweep);
        });
    }

    fn plan_sweep(&mut self, page: Operand) -> Sweep {
        let most = self.rng.usize(1..4);
        let kinds: Vec<_> = (0..most).map(|_| self.pick(&ELEMENTS)).collect();
        let widest = kinds.iter().map(|it| it.2).max().unwrap();
        let any = self.rng.usize(..=(WINDOW / widest - 4).min(100));
        let rounds = self.pick(&[any, any, any, 8, 16, 32]);
        let (class, edge) = (
            self.pick(&[W, W, L]),
            self.pick(&[
                0,
                0,
                0,
                0,
                5,
                i32::MAX.into(),
                i32::MIN.into(),
                u32::MAX.into(),
            ]),
        );
        let step = self.pick(&[1, 1, 1, 1, -1, -1, 2, 3]);
        // The counter starts or ends at an edge, or passes it.
        let start = edge - step * self.pick(&[0, 0, rounds as i64, rounds as i64 / 2]);
        let mut sweep = Sweep {
            page,
            rounds,
            class,
            start,
            step,
            arrays: Vec::new(),
            fixed: Vec::new(),
            values: Vec::new(),
        };
        for _ in 0..self.rng.u8(1..5) {
            let element = self.pick(&kinds);
            self.array(&mut sweep, element);
        }
        for class in [W, W, L, S, D] {
            let number = self.rng.u16(..300);
            let bits = match class {
                S => f32::from(number).to_bits().into(),
                D => f64::from(number).to_bits(),
                _ if self.one_in(3) => self.number(class),
                _ => number.into(),
            };
            sweep.fixed.push((class, self.hidden(class, bits)));
        }
        sweep
    }

    fn sweep(&mut self, mut sweep: Sweep) {
        let Sweep {
            class,
            start,
            step,
            rounds,
            page,
            ..
        } = sweep;
        let end = start + step * rounds as i64;
        let is_ordered =
            |signed| class.wrap(end, signed) - class.wrap(start, signed) == (end - start).into();
        let (sign, is_inclusive) = (self.pick(&['s', 'u']), self.one_in(3) && rounds > 0);
        let (relation, bound) = match (is_ordered(sign == 's') && !self.one_in(6), is_inclusive) {
            (false, _) => ("ne".into(), end),
            (_, false) => (format!("{sign}{}t", if step > 0 { 'l' } else { 'g' }), end),
            (_, true) => (
                format!("{sign}{}e", if step > 0 { 'l' } else { 'g' }),
                end - step,
            ),
        };
        let (first, mut bound) = (
            self.perhaps_hidden(class, start),
            self.perhaps_hidden(class, bound),
        );
        // The bound may lie in memory, even where the loop is about to clear it.
        let cleared = sweep.arrays[0];
        let is_cleared =
            self.one_in(12) && relation == "slt" && start == 0 && cleared.first + 8 < WINDOW;
        let is_loaded = is_cleared || self.one_in(5);
        if is_loaded {
            let place = if is_cleared {
                self.rng.usize(cleared.first..WINDOW - 8)
            } else {
                WINDOW + 64
            };
            let field = op!(self, L, "add {page}, {}", self.hidden(L, place as u64));
            emit!(self, "store{class} {bound}, {field}");
            bound = field;
        }
        let counter = self.variable(class, first);
        let totals: Vec<_> = (0..self.pick(&[0, 0, 1, 1, 2]))
            .map(|_| self.total_of_loop())
            .collect();
        let sum_place = self.rng.usize(..WINDOW - 8) as u64;
        let sum = op!(self, L, "add {page}, {}", self.hidden(L, sum_place));
        let limit = self.hidden(L, 100);
        let [head, inside, done] = [(); 3].map(|()| self.label());
        self.start(head);
        let bound = if is_loaded {
            op!(self, class, "load{class} {bound}")
        } else {
            bound
        };
        let index = self.read(counter);
        emit!(
            self,
            "jnz {}, {inside}, {done}",
            op!(self, W, "c{relation}{class} {index}, {bound}")
        );
        self.start(inside);
        let runs = self.body.runs;
        self.body.runs *= rounds.max(1) as u32;
        if self.one_in(8) {
            let ([passed, failed], taken) = (
                [(); 2].map(|()| self.label()),
                op!(self, class, "sub {index}, {start}"),
            );
            let taken = op!(self, class, "mul {taken}, {}", step.signum());
            emit!(
                self,
                "jnz {}, {passed}, {failed}",
                op!(
                    self,
                    W,
                    "cule{class} {taken}, {}",
                    op!(self, L, "mul {limit}, 3")
                )
            );
            self.start(failed);
            emit!(self, "hlt");
            self.start(passed);
        }
        if is_cleared {
            let (address, element) = (self.element(&sweep, cleared, index), cleared.element);
            emit!(self, "store{} 0, {address}", element.1);
        } else {
            self.round(&mut sweep, index, &totals, sum);
        }
        for array in sweep.arrays {
            if let Way::Pointer(pointer) = array.way {
                let next = op!(
                    self,
                    L,
                    "add {}, {}",
                    self.read(pointer),
                    array.step * array.element.2 as i64
                );
                self.write(pointer, next);
            }
        }
        let next = op!(self, class, "add {index}, {step}");
        self.write(counter, next);
        emit!(self, "jmp {head}");
        self.body.runs = runs;
        self.start(done);
        let observed = self.rng.bool().then_some(counter);
        for variable in totals.into_iter().map(|it| it.0).chain(observed) {
            let value = self.read(variable);
            self.observe(variable.class, value);
        }
    }

    fn total_of_loop(&mut self) -> (Variable, &'static str) {
        let class = self.pick(&[W, W, L]);
        let first = self.operand(class);
        (
            self.variable(class, first),
            self.pick(&[
                "add", "add", "add", "sub", "xor", "or", "and", "min", "max", "umin", "umax", "mul",
            ]),
        )
    }

    fn round(
        &mut self,
        sweep: &mut Sweep,
        index: Operand,
        totals: &[(Variable, &str)],
        sum: Operand,
    ) {
        if self.one_in(4) {
            sweep.values.push((sweep.class, index));
        }
        for (at, array) in sweep.arrays.clone().into_iter().enumerate() {
            let ((load, store, _, class), address) =
                (array.element, self.element(sweep, array, index));
            let is_stored = self.one_in(4) || at + 1 == sweep.arrays.len() && totals.is_empty();
            if !is_stored || self.one_in(3) {
                sweep
                    .values
                    .push((class, op!(self, class, "load{load} {address}")));
            }
            for _ in 0..self.rng.u8(..3) {
                self.lane_work(sweep);
            }
            if is_stored {
                emit!(self, "store{store} {}, {address}", self.lane(sweep, class));
            }
        }
        for &(total, op) in totals {
            let (class, before) = (total.class, self.read(total));
            let mut term = self.lane(sweep, class);
            if !class.is_float() && self.one_in(4) {
                term = op!(self, class, "mul {term}, {}", self.lane(sweep, class));
            }
            let mut after = op!(self, class, "{op} {before}, {term}");
            if self.one_in(4) {
                after = self.lane_choice(sweep, class, after, before);
            }
            self.write(total, after);
        }
        match self.rng.u8(..24) {
            0 | 1 => emit!(
                self,
                "storew {}, {sum}",
                op!(
                    self,
                    W,
                    "add {}, {}",
                    op!(self, W, "loadw {sum}"),
                    self.lane(sweep, W)
                )
            ),
            2 | 3 if sweep.class == W => self.store_if_within(sweep, index),
            _ => {}
        }
    }

    /// A store whose index is in bounds only for a while, and may wrap before or after that.
    fn store_if_within(&mut self, sweep: &mut Sweep, index: Operand) {
        let (sign, [inside, after]) = (self.pick(&['s', 'u']), [(); 2].map(|()| self.label()));
        let round = self.rng.usize(..=sweep.rounds) as i64;
        let origin = W.wrap(sweep.start + sweep.step * round, sign == 's') as i64;
        let long = op!(self, L, "ext{sign}w {}", op!(self, W, "add {index}, 1"));
        emit!(
            self,
            "jnz {}, {inside}, {after}",
            op!(
                self,
                W,
                "cultw {}, 16",
                op!(self, W, "sub {index}, {}", origin - 1)
            )
        );
        self.start(inside);
        let base = op!(self, L, "sub {}, {}", sweep.page, 12 * origin);
        emit!(
            self,
            "storew {index}, {}",
            op!(self, L, "add {base}, {}", op!(self, L, "mul {long}, 12"))
        );
        self.start(after);
    }
}
