//! Loops over arrays, long enough for vectors.
//!
//! The arrays lie at the two ends of a page whose neighbours are not mapped, and often overlap.

mod lanes;
mod page;
mod places;
mod succession;

use super::Generator;
use super::operands::Class::{self, D, L, S, W};
use super::operands::Operand::{self, Int};
use super::operands::Variable;
pub use page::WINDOW;
use places::{Array, Way};
pub use places::{ELEMENTS, Element};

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
    /// What the loops before it have left.
    inherited: Vec<(Class, Operand)>,
    /// The latest counter to have stopped at a known number.
    stopped: Option<(Class, Operand, i64)>,
    /// It is one of several, and avoids much of what would keep it from being vectorised.
    is_tame: bool,
}

impl Generator {
    pub fn array_loop(&mut self) {
        self.on_page(|it, page| {
            let mut sweep = it.plan_sweep(page, false);
            let left = it.sweep(&mut sweep);
            it.observe_some(&left);
        });
    }

    fn plan_sweep(&mut self, page: Operand, is_tame: bool) -> Sweep {
        const EDGES: [i64; 8] = [
            0,
            0,
            0,
            0,
            5,
            i32::MAX as i64,
            i32::MIN as i64,
            u32::MAX as i64,
        ];
        const STEPS: [i64; 8] = [1, 1, 1, 1, -1, -1, 2, 3];
        // The tame choices come first in each table.
        let (reach, most) = if is_tame { (5, 2) } else { (usize::MAX, 4) };
        let kinds: Vec<_> = (0..self.rng.usize(1..most))
            .map(|_| self.pick_early(&ELEMENTS, reach))
            .collect();
        let widest = kinds.iter().map(|it| it.2).max().unwrap();
        let fewest = if is_tame { 16 } else { 0 };
        let any = self.rng.usize(fewest..=(WINDOW / widest - 4).min(100));
        let rounds = self.pick(&[any, any, any, 8, 16, 32]);
        let class = self.pick_early(&[L, W, W], if is_tame { 2 } else { 3 });
        let (edge, step) = (
            self.pick_early(&EDGES, reach),
            self.pick_early(&STEPS, reach),
        );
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
            inherited: Vec::new(),
            stopped: None,
            is_tame,
        };
        for _ in 0..self.rng.usize(1..=most) {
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

    fn pick_early<T: Copy>(&mut self, choices: &[T], reach: usize) -> T {
        self.pick(&choices[..reach.min(choices.len())])
    }

    /// Writes the loop, and gives values of it that may be used after it.
    fn sweep(&mut self, sweep: &mut Sweep) -> Vec<(Class, Operand)> {
        let Sweep {
            class,
            start,
            step,
            rounds,
            page,
            ..
        } = *sweep;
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
        let (first, mut bound, shift) = self.ends(sweep, bound);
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
        let totals: Vec<_> = (0..self.pick(&[0, 0, 1, 1, 2]).max(sweep.is_tame.into()))
            .map(|_| self.total_of_loop(sweep))
            .collect();
        let sum_place = self.rng.usize(..WINDOW - 8) as u64;
        let sum = op!(self, L, "add {page}, {}", self.hidden(L, sum_place));
        let limit = self.hidden(L, 100);
        let [head, inside, done] = [(); 3].map(|()| self.label());
        let test = |it: &mut Generator| {
            let bound = if is_loaded {
                op!(it, class, "load{class} {bound}")
            } else {
                bound
            };
            op!(it, W, "c{relation}{class} {}, {bound}", it.read(counter))
        };
        let tests_first = rounds == 0 || self.one_in(if sweep.is_tame { 5 } else { 2 });
        self.start(head);
        if tests_first {
            emit!(self, "jnz {}, {inside}, {done}", test(self));
            self.start(inside);
        }
        let count = self.read(counter);
        let index = op!(self, class, "sub {count}, {shift}");
        let runs = self.body.runs;
        self.body.runs *= rounds.max(1) as u32;
        if self.one_in(8) {
            self.check_bounds(sweep, index, limit);
        }
        let extras = if sweep.is_tame { 2 } else { self.rng.u8(..2) };
        let mut left = Vec::from_iter((0..extras).map(|_| self.unchanging_work(sweep)));
        if is_cleared {
            let (address, element) = (self.element(sweep, cleared, index), cleared.element);
            emit!(self, "store{} 0, {address}", element.1);
        } else {
            self.round(sweep, index, &totals, sum);
        }
        for array in &sweep.arrays {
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
        let next = op!(self, class, "add {count}, {step}");
        self.write(counter, next);
        if tests_first {
            emit!(self, "jmp {head}");
            left.clear();
        } else {
            emit!(self, "jnz {}, {head}, {done}", test(self));
            left.extend(self.rng.choice(&sweep.values).filter(|_| self.one_in(8)));
        }
        self.body.runs = runs;
        self.start(done);
        let last = self.read(counter);
        left.push((class, last));
        if let Int(shift) = shift {
            sweep.stopped = Some((class, last, end + shift));
        }
        for (total, _) in totals {
            let value = self.read(total);
            self.observe(total.class, value);
            left.push((total.class, value));
        }
        left
    }

    /// One that always passes.
    fn check_bounds(&mut self, sweep: &Sweep, index: Operand, limit: Operand) {
        let (class, [passed, failed]) = (sweep.class, [(); 2].map(|()| self.label()));
        let taken = op!(self, class, "sub {index}, {}", sweep.start);
        let taken = op!(self, class, "mul {taken}, {}", sweep.step.signum());
        let most = op!(self, L, "mul {limit}, 3");
        let passes = op!(self, W, "cule{class} {taken}, {most}");
        emit!(self, "jnz {passes}, {passed}, {failed}");
        self.start(failed);
        emit!(self, "hlt");
        self.start(passed);
    }

    fn total_of_loop(&mut self, sweep: &Sweep) -> (Variable, &'static str) {
        const FOLDS: [&str; 12] = [
            "add", "add", "add", "sub", "xor", "or", "and", "min", "max", "umin", "umax", "mul",
        ];
        let class = self.pick(&[W, W, L]);
        let first = self
            .heirloom(sweep, class)
            .unwrap_or_else(|| self.operand(class));
        let reach = if sweep.is_tame { 5 } else { usize::MAX };
        let op = self.pick_early(&FOLDS, reach);
        (self.variable(class, first), op)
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
            for _ in 0..self.rng.u8(..if sweep.is_tame { 2 } else { 3 }) {
                self.lane_work(sweep);
            }
            if is_stored {
                emit!(self, "store{store} {}, {address}", self.lane(sweep, class));
            }
        }
        for &(total, op) in totals {
            let (class, before) = (total.class, self.read(total));
            let mut term = self.lane(sweep, class);
            match self.rng.u8(..8) {
                0 | 1 => term = op!(self, class, "mul {term}, {}", self.lane(sweep, class)),
                2 if class == W => {
                    let other = self.any_lane(sweep, W);
                    term = self.lane_idiom(term, other);
                }
                _ => {}
            }
            let mut after = op!(self, class, "{op} {before}, {term}");
            if self.one_in(if sweep.is_tame { 2 } else { 4 }) {
                after = self.lane_choice(sweep, class, after, before);
            }
            for _ in 0..3 {
                if let Some(further) = self.heirloom(sweep, class) {
                    after = op!(self, class, "{op} {after}, {further}");
                }
            }
            self.write(total, after);
        }
        match self.rng.u8(..24) {
            _ if sweep.is_tame => {}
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
