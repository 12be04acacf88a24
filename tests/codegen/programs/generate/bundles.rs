//! Straight-line code that does like work on neighbouring fields, and long sums of like terms.
//!
//! A *bundle* has a scalar for each lane. The same steps are written for every lane, with a few
//! flaws, on fields that may overlap or lie at the very end of the page.

use super::Generator;
use super::arrays::{ELEMENTS, Element};
use super::branches::RELATIONS;
use super::operands::Class::{self, D, L, S, W};
use super::operands::Operand::{self, Int};
use crate::programs::PAGE_SIZE;

type Bundle = Vec<Operand>;

/// Consecutive elements.
#[derive(Clone, Copy)]
struct Fields {
    element: Element,
    base: Operand,
    offset: usize,
}

/// What is done for each lane. A number is the index of an earlier bundle.
#[derive(Clone, Copy)]
enum Step {
    Load(Fields),
    Store(Fields, usize),
    Splat(Operand),
    Constants,
    Unrelated,
    Unary(&'static str, usize),
    Binary(&'static str, usize, usize),
    /// Adds in some lanes, and subtracts in the others.
    Butterfly(usize, usize),
    Shift(&'static str, usize, u8),
    /// Compares the first two, and chooses between the last two.
    Choice(&'static str, [usize; 4]),
    /// Converts to the other class of the same width, and back.
    RoundTrip(usize),
}

struct Lanes {
    page: Operand,
    class: Class,
    count: usize,
    bundles: Vec<Bundle>,
}

impl Generator {
    pub fn like_work(&mut self) {
        self.on_page(|it, page| {
            let class = it.pick(&[W, W, L, S, S, D]);
            let full = 128 / class.bits() as usize;
            let mut lanes = Lanes {
                page,
                class,
                count: it.pick(&[full, full, full, 2 * full, full + 1]),
                bundles: Vec::new(),
            };
            let loads = [(); 2].map(|()| Step::Load(it.fields(&lanes)));
            it.write_steps(&mut lanes, &loads);
            for _ in 0..it.rng.u8(1..4) {
                match it.rng.u8(..6) {
                    0 => it.carry_bundle(&mut lanes, true),
                    1 => it.carry_bundle(&mut lanes, false),
                    _ => it.some_steps(&mut lanes),
                }
            }
            let store = Step::Store(it.fields(&lanes), lanes.bundles.len() - 1);
            it.write_steps(&mut lanes, &[store]);
            for _ in 0..it.pick(&[0, 0, 1, 3]) {
                let leaked = it.pick(&lanes.bundles.concat());
                it.observe(class, leaked);
            }
        });
    }

    /// Each lane in turn stores to a field that another lane may load.
    pub fn shifted_update(&mut self) {
        self.on_page(|it, page| {
            let class = it.pick(&[W, W, L]);
            let count = 128 / class.bits() as usize;
            let size = class.bits() as usize / 8;
            let [from, to] = [(); 2].map(|()| size * it.rng.usize(..2 * count));
            // No store can be forwarded to a load that it overlaps only in part.
            let to = to + it.pick(&[0, 1, 2]);
            let shifts = Vec::from_iter((0..it.rng.u8(2..6)).map(|_| it.rng.u8(1..31)));
            for lane in 0..count {
                let source = it.at(page, from + lane * size);
                let mut value = op!(it, class, "load{class} {source}");
                for shift in &shifts {
                    let shifted = op!(it, class, "shr {value}, {shift}");
                    value = op!(it, class, "xor {value}, {shifted}");
                }
                let target = it.at(page, to + lane * size);
                emit!(it, "store{class} {value}, {target}");
            }
            for lane in 0..count {
                let target = it.at(page, to + lane * size);
                let stored = op!(it, class, "load{class} {target}");
                it.observe(class, stored);
            }
        });
    }

    /// The bits of a float come by several paths as an integer.
    pub fn carried_bits(&mut self) {
        self.on_page(|it, page| {
            let (float, int) = it.pick(&[(S, W), (D, L)]);
            let element = *ELEMENTS.iter().find(|it| it.3 == float).unwrap();
            let fields = it.place_fields(page, element, 1);
            let number = it.rng.i16(..);
            let bits = match float {
                S => f32::from(number).to_bits().into(),
                _ => f64::from(number).to_bits(),
            };
            let variable = it.variable(int, Int(bits as i64));
            let truth = it.rng.u64(..2);
            let (condition, after) = (it.hidden(W, truth), it.label());
            it.leave_unless(condition, after);
            it.scope(|it| {
                let address = it.at(fields.base, fields.offset);
                let loaded = op!(it, int, "load{int} {address}");
                it.write(variable, loaded);
            });
            it.start(after);
            let bits = it.read(variable);
            let value = op!(it, float, "cast {bits}");
            let is_positive = op!(it, W, "cgt{float} {value}, {float}_1");
            it.observe(W, is_positive);
            if it.one_in(4) {
                it.observe(int, bits);
            }
        });
    }

    fn fields(&mut self, lanes: &Lanes) -> Fields {
        let fitting = ELEMENTS.iter().filter(|it| it.3 == lanes.class);
        let fitting = Vec::from_iter(fitting.copied());
        let any = self.pick(&fitting);
        let element = self.pick(&[any, fitting[fitting.len() - 1]]);
        self.place_fields(lanes.page, element, lanes.count)
    }

    fn place_fields(&mut self, page: Operand, element: Element, count: usize) -> Fields {
        let extent = count * element.2;
        let near = element.2 * self.rng.usize(..12);
        let offset = self.pick(&[0, near, near, PAGE_SIZE - extent, PAGE_SIZE - extent - near]);
        if element.3.is_float() && self.body.runs <= 2 {
            let start = op!(self, L, "add {page}, {offset}");
            emit!(self, "blit $noise{}, {start}, {extent}", element.3);
        }
        let (base, offset) = if self.one_in(4) {
            (
                op!(self, L, "add {page}, {}", self.hidden(L, offset as u64)),
                0,
            )
        } else {
            (page, offset)
        };
        Fields {
            element,
            base,
            offset,
        }
    }

    fn some_steps(&mut self, lanes: &mut Lanes) {
        let mut steps = Vec::new();
        for _ in 0..self.rng.u8(1..7) {
            steps.push(self.step(lanes, lanes.bundles.len() + steps.len()));
        }
        self.write_steps(lanes, &steps);
    }

    /// Chooses a step that may use any of `known` bundles.
    fn step(&mut self, lanes: &Lanes, known: usize) -> Step {
        const RELATIONS_OF_FLOATS: [&str; 7] = ["lt", "gt", "le", "ge", "eq", "ne", "uo"];
        let is_float = lanes.class.is_float();
        let latest = known - 1;
        let [a, b, c] = [(); 3].map(|()| self.rng.usize(..known));
        match self.rng.u8(..20) {
            0 | 1 => Step::Load(self.fields(lanes)),
            2 => Step::Store(self.fields(lanes), latest),
            3 => Step::Splat(self.tame_value(lanes.class)),
            4 => Step::Constants,
            5 => Step::Unrelated,
            6 if is_float => Step::Unary(self.pick(&["neg", "abs"]), latest),
            6 => Step::Unary(
                self.pick(&["neg", "abs", "extsb", "extub", "extsh", "extuh"]),
                latest,
            ),
            7 => Step::Butterfly(latest, a),
            8 | 9 if !is_float => {
                let op = self.pick(&["shl", "shr", "sar", "rotr", "rotl"]);
                Step::Shift(op, latest, self.rng.u8(..))
            }
            10 | 11 => {
                let relation = self.pick(if is_float {
                    &RELATIONS_OF_FLOATS
                } else {
                    &RELATIONS
                });
                let arms = self.pick(&[[latest, a], [a, latest], [b, c]]);
                Step::Choice(relation, [latest, a, arms[0], arms[1]])
            }
            12 => Step::RoundTrip(latest),
            _ if is_float => Step::Binary(
                self.pick(&["add", "sub", "mul", "add", "min", "max"]),
                latest,
                a,
            ),
            _ => {
                let ops = [
                    "add", "sub", "mul", "and", "or", "xor", "min", "max", "umin", "umax",
                ];
                Step::Binary(self.pick(&ops), latest, a)
            }
        }
    }

    /// Returns a value that is unlikely to make a NaN.
    fn tame_value(&mut self, class: Class) -> Operand {
        let number = self.rng.i16(..);
        match class {
            S => self.hidden(S, f32::from(number).to_bits().into()),
            D => self.hidden(D, f64::from(number).to_bits()),
            _ => self.value(class),
        }
    }

    /// Writes steps lane by lane, or step by step. Each step gives a bundle.
    fn write_steps(&mut self, lanes: &mut Lanes, steps: &[Step]) {
        let first = lanes.bundles.len();
        let is_by_lane = self.one_in(3);
        let mut cells = Vec::new();
        for step in 0..steps.len() {
            lanes.bundles.push(Vec::new());
            cells.extend((0..lanes.count).map(|lane| (step, lane)));
        }
        if is_by_lane {
            cells.sort_by_key(|it| it.1);
        }
        // Some steps take the lanes of their second operands in another order.
        let twists = Vec::from_iter(steps.iter().map(|_| self.pick(&[0, 0, 0, 0, 1, 2, 3])));
        for (step, lane) in cells {
            let value = self.write_lane(lanes, steps[step], lane, lane ^ twists[step]);
            lanes.bundles[first + step].push(value);
            if self.one_in(120) {
                self.pick(&[Self::store, Self::library_call])(self);
            }
        }
    }

    fn write_lane(&mut self, lanes: &Lanes, step: Step, lane: usize, twisted: usize) -> Operand {
        let class = lanes.class;
        let own = |bundle: usize| lanes.bundles[bundle][lane];
        let other = |bundle: usize| {
            lanes.bundles[bundle]
                .get(twisted)
                .copied()
                .unwrap_or(own(bundle))
        };
        let field = |it: Fields, lane: usize| it.offset + lane * it.element.2;
        match step {
            Step::Load(fields) => {
                let lane = if twisted < lanes.count { twisted } else { lane };
                let address = self.at(fields.base, field(fields, lane));
                op!(self, class, "load{} {address}", fields.element.0)
            }
            Step::Store(fields, a) => {
                let address = self.at(fields.base, field(fields, lane));
                emit!(self, "store{} {}, {address}", fields.element.1, other(a));
                own(a)
            }
            Step::Splat(value) => value,
            Step::Constants if class.is_float() => {
                op!(self, class, "copy {class}_{}", self.rng.i8(..))
            }
            Step::Constants => op!(self, class, "copy {}", self.constant(class)),
            Step::Unrelated => self.tame_value(class),
            Step::Unary(op, a) => op!(self, class, "{op} {}", other(a)),
            Step::Binary(op, a, b) => {
                let op = if self.one_in(40) { "sub" } else { op };
                let mut operands = [own(a), other(b)];
                if op != "sub" && self.one_in(4) {
                    operands.reverse();
                }
                // A lane may depend on the one before it.
                let current = lanes.bundles.iter().rev().find(|it| it.len() == lane);
                if let Some(&before) = current.and_then(|it| it.last()).filter(|_| self.one_in(30))
                {
                    operands[1] = before;
                }
                op!(self, class, "{op} {}, {}", operands[0], operands[1])
            }
            Step::Butterfly(a, b) => op!(
                self,
                class,
                "{} {}, {}",
                self.pick(&["add", "sub"]),
                own(a),
                other(b)
            ),
            Step::Shift(op, a, count) => op!(self, class, "{op} {}, {count}", own(a)),
            Step::Choice(relation, [a, b, then, otherwise]) => {
                let holds = op!(self, W, "c{relation}{class} {}, {}", own(a), own(b));
                if self.one_in(30) {
                    self.observe(W, holds);
                }
                op!(
                    self,
                    class,
                    "select {holds}, {}, {}",
                    own(then),
                    own(otherwise)
                )
            }
            Step::RoundTrip(a) => match class {
                W => op!(
                    self,
                    W,
                    "stosi {}",
                    op!(self, S, "swtof {}", op!(self, W, "sar {}, 2", own(a)))
                ),
                L => op!(
                    self,
                    L,
                    "cast {}",
                    op!(self, D, "neg {}", op!(self, D, "cast {}", own(a)))
                ),
                S => op!(self, S, "swtof {}", op!(self, W, "cast {}", own(a))),
                _ => op!(self, D, "sqrt {}", op!(self, D, "abs {}", own(a))),
            },
        }
    }

    /// Works on the latest bundle in a loop, or on one side of a branch.
    fn carry_bundle(&mut self, lanes: &mut Lanes, is_loop: bool) {
        let (class, known) = (lanes.class, lanes.bundles.len());
        let variables = Vec::from_iter(
            lanes.bundles[known - 1]
                .iter()
                .map(|&it| self.variable(class, it)),
        );
        let read_all =
            |it: &mut Generator| Vec::from_iter(variables.iter().map(|&each| it.read(each)));
        let mut update = |it: &mut Generator| {
            it.scope(|it| {
                lanes.bundles.push(read_all(it));
                it.some_steps(lanes);
                for (&variable, &value) in variables
                    .iter()
                    .zip(&lanes.bundles[lanes.bundles.len() - 1])
                {
                    it.write(variable, value);
                }
                lanes.bundles.truncate(known);
            })
        };
        if is_loop {
            let rounds = self.rng.usize(1..4);
            self.tight_loop(rounds, |it, _| update(it));
        } else {
            let (condition, after) = (self.value(W), self.label());
            self.leave_unless(condition, after);
            update(self);
            self.start(after);
        }
        lanes.bundles.push(read_all(self));
    }

    /// Folds many loads, products or distances into one integer.
    pub fn long_sum(&mut self) {
        self.on_page(|it, page| {
            let class = it.int_class();
            let count = it.pick(&[8, 8, 9, 12, 16, 19]);
            let op = it.pick(&[
                "add", "add", "add", "add", "xor", "or", "and", "min", "umax",
            ]);
            let [left, right] = [(); 2].map(|()| {
                let element = ELEMENTS[it.pick(&[0, 1, 2, 3, 3, 3, 3, 4])];
                it.place_fields(page, element, count)
            });
            // Two products of the least halves overflow a word.
            if it.one_in(4) {
                for fields in [left, right] {
                    let start = it.at(fields.base, fields.offset);
                    emit!(it, "storel {}, {start}", 0x8000_8000_8000_8000_u64 as i64);
                }
                emit!(it, "call {}()", crate::programs::FENCED_PAGE);
            }
            let (kind, sign, term_class) = (
                it.rng.u8(..5),
                it.pick(&['s', 's', 'u']),
                it.pick(&[W, class]),
            );
            let mut total = it.operand(class);
            for at in 0..count {
                let [a, b] = [left, right].map(|fields| {
                    let address = it.at(fields.base, fields.offset + at * fields.element.2);
                    op!(it, term_class, "load{} {address}", fields.element.0)
                });
                let mut term = match kind {
                    0 => a,
                    1 => op!(
                        it,
                        term_class,
                        "abs {}",
                        op!(it, term_class, "sub {a}, {b}")
                    ),
                    2 => op!(
                        it,
                        term_class,
                        "mul {a}, {}",
                        Int(it.rng.i64(-40_000..40_000) / it.pick(&[2, 2, 2, 1]))
                    ),
                    _ => op!(it, term_class, "mul {a}, {b}"),
                };
                if term_class != class {
                    term = op!(it, L, "ext{sign}w {term}");
                }
                total = op!(it, class, "{op} {total}, {term}");
                if it.one_in(40) {
                    let leaked = it.pick(&[(class, total), (class, term), (term_class, a)]);
                    it.observe(leaked.0, leaked.1);
                }
            }
            it.observe(class, total);
        });
    }
}
