//! Loops. Each is known to end within a few rounds.

use super::Generator;
use super::branches::RELATIONS;
use super::memory::Region;
use super::operands::Class::{self, L, W};
use super::operands::Operand::{self, Int};

const MOST_ROUNDS: usize = 9;

/// `for (i = start; i RELATION bound; i += step)`, or the same as a `do` loop.
struct Counting {
    class: Class,
    start: i64,
    step: i64,
    relation: &'static str,
    bound: i64,
    tests_first: bool,
}

impl Counting {
    fn holds(&self, counter: i64) -> bool {
        let signed = self.relation.starts_with('s');
        let order = self
            .class
            .wrap(counter, signed)
            .cmp(&self.class.wrap(self.bound, signed));
        match self.relation.trim_start_matches(['s', 'u']) {
            "eq" => order.is_eq(),
            "ne" => order.is_ne(),
            "lt" => order.is_lt(),
            "le" => order.is_le(),
            "gt" => order.is_gt(),
            _ => order.is_ge(),
        }
    }

    fn counter(&self, round: usize) -> i64 {
        self.start
            .wrapping_add(self.step.wrapping_mul(round as i64))
    }

    /// Whether the counter wraps, in the order that the test uses, before the last round.
    fn wraps(&self, rounds: usize) -> bool {
        let signed = self.relation.starts_with('s');
        let at = |round| self.class.wrap(self.counter(round), signed);
        (1..rounds).any(|round| at(round) - at(round - 1) != self.step.into())
    }

    fn rounds(&self) -> Option<usize> {
        (usize::from(!self.tests_first)..=MOST_ROUNDS)
            .find(|&round| !self.holds(self.counter(round)))
    }
}

impl Generator {
    /// Often the counter ends at the edge of its range, or wraps around it.
    fn counting(&mut self) -> (Counting, usize) {
        let must_wrap = self.one_in(5);
        loop {
            let class = self.pick(&[W, W, W, L]);
            let step = self.pick(&[1, 1, 1, 1, -1, -1, 2, -2, 3, -3, 8, 3 << 29, -(1 << 30)]);
            let edge = self.pick(&[0, 0, i64::MIN >> (64 - class.bits())]);
            let start = match self.one_in(3) {
                true => self.rng.i64(0..2),
                false => edge.wrapping_add(self.rng.i64(-9..9)),
            };
            let bound = match self.one_in(4) {
                true => edge.wrapping_add(self.rng.i64(-2..2)),
                false => start.wrapping_add(step * self.rng.i64(0..7) + self.rng.i64(-1..2)),
            };
            let (relation, tests_first) = (self.pick(&RELATIONS), !self.one_in(4));
            let counting = Counting {
                class,
                start,
                step,
                relation,
                bound,
                tests_first,
            };
            match counting.rounds() {
                Some(rounds) if must_wrap && !counting.wraps(rounds) => {}
                Some(rounds) if rounds > 1 || self.one_in(10) => return (counting, rounds),
                _ => {}
            }
        }
    }

    pub fn counted_loop(&mut self) {
        let (counting, rounds) = self.counting();
        let Counting {
            class,
            relation,
            step,
            ..
        } = counting;
        let start = self.perhaps_hidden(class, counting.start);
        let bound = self.perhaps_hidden(class, counting.bound);
        let (counter, is_swapped) = (self.variable(class, start), self.one_in(4));
        let test = |it: &mut Generator| {
            let counter = it.read(counter);
            if !is_swapped {
                return op!(it, W, "c{relation}{class} {counter}, {bound}");
            }
            let mirrored = relation
                .replace('l', "L")
                .replace('g', "l")
                .replace('L', "g");
            op!(it, W, "c{mirrored}{class} {bound}, {counter}")
        };
        let begin = |it: &mut Generator| {
            let index = it.read(counter);
            it.body.comparisons.push((class, index, bound));
            it.offer(class, index);
            for _ in 0..it.rng.u8(..3) {
                it.subscript(&counting, rounds, index);
            }
        };
        let advance = |it: &mut Generator| {
            let next = match it.one_in(4) {
                true => op!(it, class, "sub {}, {}", it.read(counter), -step),
                false => op!(it, class, "add {}, {step}", it.read(counter)),
            };
            it.write(counter, next);
        };
        self.repeat(rounds, counting.tests_first, test, begin, advance);
        if self.rng.bool() {
            let last = self.read(counter);
            offer!(self, L, "ext{}w {last}", self.pick(&['s', 'u']));
        }
    }

    /// Extends the counter, and indexes an array with it if that stays in bounds.
    fn subscript(&mut self, counting: &Counting, rounds: usize, mut index: Operand) {
        let (class, signed, shift) = (
            counting.class,
            self.rng.bool(),
            self.pick(&[0, 0, 0, 1, -1, 4]),
        );
        if shift != 0 {
            index = op!(self, class, "add {index}, {shift}");
        }
        if class == W {
            index = offer!(self, L, "ext{}w {index}", if signed { 's' } else { 'u' });
        }
        let reached = |round| class.wrap(counting.counter(round).wrapping_add(shift), signed);
        let least = (0..rounds).map(reached).min().unwrap_or(0);
        let span = (0..rounds).map(reached).max().unwrap_or(0) - least;
        let (scalar, region) = (self.scalar(), self.region(8));
        if (span + 1) * scalar.size as i128 > region.size as i128 {
            return;
        }
        let origin = (least as i64).wrapping_mul(scalar.size as i64);
        let base = op!(self, L, "sub {}, {origin}", region.base);
        let element = op!(
            self,
            L,
            "add {base}, {}",
            op!(self, L, "mul {index}, {}", scalar.size)
        );
        if self.rng.bool() {
            self.load_from(scalar, element);
        } else {
            self.store_to(scalar, element);
        }
    }

    pub fn pointer_loop(&mut self) {
        let (stride, rounds) = (self.pick(&[1, 4, 8]), self.rng.usize(..6));
        let start = self.address(stride * rounds);
        let end = op!(
            self,
            L,
            "add {start}, {}",
            self.perhaps_hidden(L, (stride * rounds) as i64)
        );
        let (cursor, relation) = (self.variable(L, start), self.pick(&["ne", "ult"]));
        let test = |it: &mut Generator| op!(it, W, "c{relation}l {}, {end}", it.read(cursor));
        let begin = |it: &mut Generator| {
            let element = it.read(cursor);
            offer!(it, L, "sub {element}, {start}");
            it.body.regions.push(Region::alias(element, stride));
            it.load();
        };
        let advance = |it: &mut Generator| {
            let next = op!(it, L, "add {}, {stride}", it.read(cursor));
            it.write(cursor, next);
        };
        self.repeat(rounds, true, test, begin, advance);
    }

    /// A loop with a few phis, which often trade values with each other.
    fn repeat(
        &mut self,
        rounds: usize,
        tests_first: bool,
        test: impl Fn(&mut Generator) -> Operand,
        begin: impl FnOnce(&mut Generator),
        advance: impl FnOnce(&mut Generator),
    ) {
        let class = self.class_or_vector();
        let firsts: Vec<_> = (0..self.rng.u8(..4)).map(|_| self.operand(class)).collect();
        let phis: Vec<_> = firsts.iter().map(|_| self.temp()).collect();
        let [head, inside, latch, done] = [(); 4].map(|()| self.label());
        let before = self.body.block;
        self.start(head);
        let phi_position = self.body.text.len();
        for &phi in &phis {
            self.offer(class, phi);
        }
        if tests_first {
            emit!(self, "jnz {}, {inside}, {done}", test(self));
            self.start(inside);
        }
        let nexts: Vec<_> = self.scope(|it| {
            it.body.runs *= rounds.max(1) as u32;
            begin(it);
            it.scope(|it| {
                it.body.exits.extend([latch, done]);
                it.statements(5);
            });
            it.start(latch);
            let next = |phi| match it.rng.u8(..3) {
                0 => it.pick(&phis),
                1 => it.operand(class),
                _ => op!(
                    it,
                    class,
                    "{} {phi}, {}",
                    it.operator(class),
                    it.operand(class)
                ),
            };
            phis.iter().map(next).collect()
        });
        advance(self);
        match tests_first {
            true => emit!(self, "jmp {head}"),
            false => emit!(self, "jnz {}, {head}, {done}", test(self)),
        }
        for ((phi, first), next) in phis.iter().zip(firsts).zip(nexts) {
            let line = format!(
                "\t{phi} ={class} phi {before} {first}, {} {next}\n",
                self.body.block
            );
            self.body.text.insert_str(phi_position, &line);
        }
        self.start(done);
        for phi in phis {
            self.offer(class, phi);
        }
    }

    /// A switch in a loop, whose arms mostly set the next state to a constant or leave it.
    pub fn state_machine(&mut self) {
        let (class, first) = (self.int_class(), self.pick(&[0, 0, -2, 100]));
        let arms: Vec<_> = (0..self.rng.u8(4..7)).map(|_| self.label()).collect();
        let states = first..=first + arms.len() as i64;
        let start = self.rng.i64(states.clone());
        let start = self.perhaps_hidden(class, start);
        let (state, fuel) = (
            self.variable(class, start),
            self.variable(W, Int(MOST_ROUNDS as i64)),
        );
        let [head, latch, done] = [(); 3].map(|()| self.label());
        self.start(head);
        let cases: String = (states.clone().zip(&arms))
            .map(|(key, arm)| format!(", {key} {arm}"))
            .collect();
        emit!(
            self,
            "switch{class} {}, {}{cases}",
            self.read(state),
            self.pick(&[latch, arms[0]])
        );
        for arm in arms {
            self.start(arm);
            self.scope(|it| {
                it.body.runs *= 2;
                it.body.exits.extend([latch, done]);
                it.assignment();
                it.statements(1);
            });
            let next = self.rng.i64(states.clone());
            let next = if self.one_in(6) {
                self.hidden(class, next as u64)
            } else {
                Int(next)
            };
            if self.one_in(3) {
                let (changing, condition) =
                    (self.label(), op!(self, W, "and {}, 1", self.read(fuel)));
                emit!(self, "jnz {condition}, {changing}, {latch}");
                self.start(changing);
            }
            self.write(state, next);
            emit!(self, "jmp {latch}");
        }
        self.start(latch);
        let left = op!(self, W, "sub {}, 1", self.read(fuel));
        self.write(fuel, left);
        emit!(self, "jnz {left}, {head}, {done}");
        self.start(done);
        let last = self.read(state);
        self.observe(class, last);
    }

    /// Blocks that jump to each other at random until their fuel runs out: irreducible loops.
    pub fn tangle(&mut self) {
        let labels: Vec<_> = (0..self.rng.u8(2..5)).map(|_| self.label()).collect();
        let (fuel, done) = (self.variable(W, Int(MOST_ROUNDS as i64)), self.label());
        emit!(
            self,
            "jnz {}, {}, {}",
            self.condition(),
            labels[0],
            labels[1]
        );
        for &label in &labels {
            self.start(label);
            let condition = self.scope(|it| {
                it.body.runs *= 4;
                it.body.exits.push(done);
                it.assignment();
                it.statements(2);
                it.condition()
            });
            let (left, on) = (op!(self, W, "sub {}, 1", self.read(fuel)), self.label());
            self.write(fuel, left);
            emit!(self, "jnz {left}, {on}, {done}");
            self.start(on);
            emit!(
                self,
                "jnz {condition}, {}, {}",
                self.pick(&labels),
                self.pick(&labels)
            );
        }
        self.start(done);
    }
}
