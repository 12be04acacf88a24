//! Loops over arrays, long enough for vectors.
//!
//! The arrays lie at the two ends of a page whose neighbours are not mapped, and often overlap.

use std::fmt::Write;

use super::super::{FENCED_PAGE, PAGE_SIZE};
use super::Generator;
use super::branches::RELATIONS;
use super::operands::Class::{self, D, L, S, W};
use super::operands::Operand::{self, Int};
use super::operands::Variable;

/// How many bytes at each end of the page are used.
const WINDOW: usize = 384;

/// The names of its load and its store, its size and its class.
type Element = (&'static str, char, usize, Class);

const ELEMENTS: [Element; 10] = [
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
struct Array {
    element: Element,
    /// Where the first round's element is in the page, and how many elements further the next is.
    first: usize,
    step: i64,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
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

    pub fn array_loop(&mut self) {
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
        self.sweep(sweep);
        self.observe_windows(page);
    }

    fn array(&mut self, sweep: &mut Sweep, element: Element) {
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

    fn element(&mut self, sweep: &Sweep, array: Array, mut index: Operand) -> Operand {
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

    /// A value of the round, most often the latest, converted if need be.
    fn lane(&mut self, sweep: &mut Sweep, class: Class) -> Operand {
        let reach = if self.rng.bool() {
            1
        } else {
            sweep.values.len().max(1)
        };
        let Some(&(from, value)) = sweep.values.iter().rev().nth(self.rng.usize(..reach)) else {
            return self.fixed_lane(sweep, class);
        };
        let sign = self.pick(&['s', 's', 'u']);
        match (from, class) {
            _ if from == class => value,
            (L, W) => op!(self, W, "copy {value}"),
            (W, L) => op!(self, L, "ext{sign}w {value}"),
            (W | L, _) => op!(self, class, "swtof {}", op!(self, W, "sar {value}, 4")),
            (S, D) => op!(self, D, "exts {value}"),
            (D, S) => op!(self, S, "truncd {value}"),
            _ => {
                let clamped = op!(
                    self,
                    from,
                    "max {}, {from}_-1e9",
                    op!(self, from, "min {value}, {from}_1e9")
                );
                let word = op!(self, W, "{from}tosi {clamped}");
                if class == L {
                    op!(self, L, "extsw {word}")
                } else {
                    word
                }
            }
        }
    }

    fn fixed_lane(&mut self, sweep: &Sweep, class: Class) -> Operand {
        if !class.is_float() && self.rng.bool() {
            let any = self.rng.i64(-300..300);
            return Int(self.pick(&[
                any,
                any.abs(),
                0,
                1,
                127,
                128,
                255,
                256,
                32767,
                32768,
                65535,
                -128,
                -32768,
            ]));
        }
        let fitting: Vec<_> = sweep
            .fixed
            .iter()
            .filter(|it| it.0 == class)
            .map(|it| it.1)
            .collect();
        self.pick(&fitting)
    }

    fn any_lane(&mut self, sweep: &mut Sweep, class: Class) -> Operand {
        if self.rng.bool() {
            self.fixed_lane(sweep, class)
        } else {
            self.lane(sweep, class)
        }
    }

    fn lane_condition(&mut self, sweep: &mut Sweep) -> Operand {
        let class = sweep.values.last().map_or(W, |it| it.0);
        let relation = if class.is_float() {
            self.pick(&["eq", "ne", "lt", "le", "gt", "ge"])
        } else {
            self.pick(&RELATIONS)
        };
        op!(
            self,
            W,
            "c{relation}{class} {}, {}",
            self.lane(sweep, class),
            self.any_lane(sweep, class)
        )
    }

    /// As an instruction, or as one or two branches.
    fn lane_choice(
        &mut self,
        sweep: &mut Sweep,
        class: Class,
        then: Operand,
        otherwise: Operand,
    ) -> Operand {
        let condition = self.lane_condition(sweep);
        if self.one_in(3) {
            return op!(self, class, "select {condition}, {then}, {otherwise}");
        }
        let (result, [second, taken, join]) = (
            self.variable(class, otherwise),
            [(); 3].map(|()| self.label()),
        );
        if self.one_in(3) {
            let (further, [yes, no]) = (
                self.lane_condition(sweep),
                self.pick(&[[second, join], [taken, second]]),
            );
            emit!(self, "jnz {condition}, {yes}, {no}");
            self.start(second);
            emit!(self, "jnz {further}, {taken}, {join}");
        } else {
            emit!(self, "jnz {condition}, {taken}, {join}");
        }
        self.start(taken);
        self.write(result, then);
        self.start(join);
        self.read(result)
    }

    fn lane_work(&mut self, sweep: &mut Sweep) {
        let class = if self.one_in(8) {
            self.class()
        } else {
            sweep.values.last().map_or(W, |it| it.0)
        };
        let (a, b) = (self.lane(sweep, class), self.any_lane(sweep, class));
        let value = match self.rng.u8(..16) {
            0..=2 => self.lane_choice(sweep, class, a, b),
            3 if class.is_float() => op!(self, class, "sqrt {}", op!(self, class, "abs {a}")),
            3 => op!(self, class, "abs {}", op!(self, class, "sub {a}, {b}")),
            4 => op!(self, class, "neg {a}"),
            5 if class.is_float() => op!(self, class, "div {a}, {class}_3"),
            _ if class.is_float() => op!(
                self,
                class,
                "{} {a}, {b}",
                self.pick(&["add", "sub", "mul", "min", "max"])
            ),
            5 => op!(
                self,
                class,
                "ext{} {a}",
                self.pick(&["sb", "ub", "sh", "uh"])
            ),
            6 => {
                return {
                    let flag = self.lane_condition(sweep);
                    sweep.values.push((W, flag))
                };
            }
            7..=9 => {
                let any = Int(self.rng.i64(..));
                let count = self.pick(&[
                    any,
                    any,
                    b,
                    Int(1),
                    Int(4),
                    Int(7),
                    Int(8),
                    Int(15),
                    Int(16),
                ]);
                op!(
                    self,
                    class,
                    "{} {a}, {count}",
                    self.pick(&["shl", "shr", "sar", "shr", "sar", "rotr"])
                )
            }
            _ => op!(
                self,
                class,
                "{} {a}, {b}",
                self.pick(&[
                    "add", "add", "sub", "mul", "mul", "and", "or", "xor", "min", "max", "umin",
                    "umax"
                ])
            ),
        };
        sweep.values.push((class, value));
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
