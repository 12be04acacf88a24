//! Conditions, and statements that branch forwards.

use super::arithmetic::DIVISIONS;
use super::operands::Class::{self, L, V, W};
use super::operands::Operand::{self, Int};
use super::{Generator, Label};

pub const RELATIONS: [&str; 10] = [
    "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge",
];
const FLOAT_RELATIONS: [&str; 8] = ["eq", "ne", "lt", "le", "gt", "ge", "o", "uo"];

/// The operands of a comparison.
pub type Comparison = (Class, Operand, Operand);

impl Generator {
    /// New operands, or nearly those of an earlier comparison, whose outcome may imply this one's.
    fn comparands(&mut self) -> Comparison {
        let earlier = self
            .rng
            .choice(self.body.comparisons.iter().rev().take(3))
            .copied();
        let comparison = match (earlier, self.rng.u8(..10)) {
            (Some((class, a, Int(b))), 0 | 1) if !class.is_float() => {
                (class, a, Int(b.wrapping_add(self.rng.i64(-1..=1))))
            }
            (Some((class, a, b)), 2) => (class, b, a),
            (Some((L, a, b)), 3) => (W, a, b),
            (Some(same), 0..5) => same,
            (_, 5) => {
                let class = self.int_class();
                let number = self.number(class);
                let near = number.wrapping_add_signed(self.rng.i64(-1..=1));
                (class, self.hidden(class, near), Int(number as i64))
            }
            (_, 6) => (W, self.value(W), Int(0)),
            _ => {
                let class = self.class();
                (class, self.operand(class), self.operand(class))
            }
        };
        self.body.comparisons.push(comparison);
        comparison
    }

    fn compare(&mut self, (class, a, b): Comparison, result: Class) -> Operand {
        let relation = self.pick(if class.is_float() {
            &FLOAT_RELATIONS
        } else {
            &RELATIONS
        });
        op!(self, result, "c{relation}{class} {a}, {b}")
    }

    pub fn comparison_as_value(&mut self) {
        let (comparands, class) = (self.comparands(), self.int_class());
        let result = self.compare(comparands, class);
        self.offer(class, result);
    }

    /// An operand for `jnz`.
    pub fn condition(&mut self) -> Operand {
        match self.rng.u8(..16) {
            7..12 if self.wants_vector() => self.test_of_lanes(),
            0 | 1 => self.operand(W),
            2 => {
                let class = self.int_class();
                op!(
                    self,
                    class,
                    "and {}, {}",
                    self.value(class),
                    self.operand(class)
                )
            }
            3 => op!(
                self,
                W,
                "{} {}, {}",
                self.pick(&["and", "or"]),
                self.condition(),
                self.condition()
            ),
            4 => op!(
                self,
                W,
                "{} {}, {}",
                self.pick(&["ceqw", "cnew", "xor"]),
                self.condition(),
                self.rng.u8(..2)
            ),
            5 | 6 => self.short_circuit(),
            _ => {
                let (comparands, class) = (self.comparands(), self.pick(&[W, W, W, L]));
                self.compare(comparands, class)
            }
        }
    }

    /// `a && b` or `a || b`, as a phi with a constant.
    fn short_circuit(&mut self) -> Operand {
        let (first, is_or) = (self.condition(), self.rng.bool());
        let (from, rest, join) = (self.body.block, self.label(), self.label());
        match is_or {
            true => emit!(self, "jnz {first}, {join}, {rest}"),
            false => emit!(self, "jnz {first}, {rest}, {join}"),
        }
        self.start(rest);
        let second = self.scope(|it| op!(it, W, "cnew {}, 0", it.condition()));
        let last = self.body.block;
        self.start(join);
        op!(self, W, "phi {from} {}, {last} {second}", u8::from(is_or))
    }

    /// `condition ? then() : otherwise`, as a triangle or a diamond.
    pub fn choose(
        &mut self,
        condition: Operand,
        class: Class,
        then: impl FnOnce(&mut Generator) -> Operand,
        otherwise: Operand,
    ) -> Operand {
        let (yes, join) = (self.label(), self.label());
        if self.rng.bool() {
            emit!(self, "jnz {condition}, {yes}, {join}");
        } else {
            let no = self.label();
            emit!(self, "jnz {condition}, {yes}, {no}");
            self.start(no);
            emit!(self, "jmp {join}");
        }
        let from = self.body.block;
        self.start(yes);
        let value = self.scope(then);
        let last = self.body.block;
        self.start(join);
        op!(self, class, "phi {from} {otherwise}, {last} {value}")
    }

    /// Offers a value that may only be computed when the condition holds.
    pub fn when(
        &mut self,
        condition: Operand,
        class: Class,
        then: impl FnOnce(&mut Generator) -> Operand,
    ) {
        let otherwise = self.operand(class);
        let value = self.choose(condition, class, then, otherwise);
        self.offer(class, value);
    }

    /// A choice between values at hand: a minimum, an absolute value, a flag.
    pub fn selection(&mut self) {
        let comparands @ (mut class, mut a, mut b) = self.comparands();
        match self.rng.u8(..5) {
            0 => (a, b) = (b, a),
            3 => a = op!(self, class, "add {b}, 1"),
            1 => b = op!(self, class, "neg {a}"),
            4 if self.wants_vector() => (class, a, b) = (V, self.operand(V), self.operand(V)),
            2 => {
                class = self.int_class();
                (a, b) = (Int(self.rng.i64(-1..3)), Int(self.rng.i64(-1..3)));
            }
            _ => {}
        }
        let condition = self.compare(comparands, W);
        let value = self.choose(condition, class, |_| a, b);
        self.offer(class, value);
    }

    /// A division or load that would trap if it ran before its test.
    pub fn guarded(&mut self) {
        if self.rng.bool() {
            let (class, op) = (self.int_class(), self.pick(&DIVISIONS));
            let (least, number) = (i64::MIN >> (64 - class.bits()), self.rng.i64(-1..3));
            let dividend = if self.rng.bool() {
                self.perhaps_hidden(class, least)
            } else {
                self.value(class)
            };
            let divisor = self.perhaps_hidden(class, number);
            let is_safe = op!(self, W, "csgt{class} {divisor}, 0");
            return self.when(is_safe, class, |it| {
                op!(it, class, "{op} {dividend}, {divisor}")
            });
        }
        let scalar = self.scalar();
        let (load, class) = self.loader(scalar);
        let (mut address, is_wild) = (self.address(scalar.size), self.rng.bool());
        let is_safe = if self.rng.bool() {
            let offset = self.hidden(L, u64::from(is_wild) << 50);
            address = op!(self, L, "add {address}, {offset}");
            op!(self, W, "ceql {offset}, 0")
        } else {
            address = if is_wild { self.hidden(L, 0) } else { address };
            op!(self, W, "cnel {address}, 0")
        };
        self.when(is_safe, class, |it| op!(it, class, "{load} {address}"));
    }

    /// A conditional `break`, `continue`, return, halt or endless loop, or a block that nothing
    /// reaches.
    pub fn escape(&mut self) {
        let (away, on) = (self.label(), self.label());
        let exit = self.rng.choice(&self.body.exits).copied();
        let halts = self.one_in(4) || exit.is_none() && !self.body.may_return;
        match halts {
            true if self.rng.bool() => emit!(self, "jmp {on}"),
            true => emit!(self, "jnz {}, {away}, {on}", self.hidden(W, 0)),
            false => emit!(self, "jnz {}, {away}, {on}", self.condition()),
        }
        self.start(away);
        self.scope(|it| it.statements(1));
        match exit {
            _ if halts && self.one_in(4) => emit!(self, "jmp {away}"),
            _ if halts => emit!(self, "hlt"),
            Some(exit) => emit!(self, "jmp {exit}"),
            None => self.leave(),
        }
        self.start(on);
    }

    /// Writes the arms of a branch, which meet in phis. With `may_fall`, one may run into the next.
    fn arms(&mut self, labels: &[Label], most: u32, may_fall: bool) {
        let classes: Vec<_> = (0..self.rng.u8(..3))
            .map(|_| self.class_or_vector())
            .collect();
        let mut phis = vec![Vec::new(); classes.len()];
        let join = self.label();
        for (index, &label) in labels.iter().enumerate() {
            self.start(label);
            let values: Vec<_> = self.scope(|it| {
                it.statements(most);
                let value = |&class| {
                    if it.rng.bool() {
                        it.constant(class)
                    } else {
                        it.value(class)
                    }
                };
                classes.iter().map(value).collect()
            });
            if !(may_fall && index + 1 < labels.len() && self.one_in(5)) {
                for (phi, value) in phis.iter_mut().zip(values) {
                    phi.push(format!("{} {value}", self.body.block));
                }
                emit!(self, "jmp {join}");
            }
        }
        self.start(join);
        for (class, phi) in classes.into_iter().zip(phis) {
            let value = op!(self, class, "phi {}", phi.join(", "));
            self.offer(class, value);
        }
    }

    pub fn conditional(&mut self) {
        let labels = [self.label(), self.label()];
        let condition = self.condition();
        if self.one_in(4) {
            self.arithmetic();
        }
        let (yes, no) = if self.rng.bool() { (0, 1) } else { (1, 0) };
        emit!(self, "jnz {condition}, {}, {}", labels[yes], labels[no]);
        let most = self.pick(&[1, 3, 5]);
        self.arms(&labels, most, true);
    }

    /// A variable that is set under a condition, and later read under the same one.
    pub fn set_on_one_path(&mut self) {
        let (class, condition) = (self.class_or_vector(), self.condition());
        let (variable, set, on) = (self.unset_variable(class), self.label(), self.label());
        emit!(self, "jnz {condition}, {set}, {on}");
        self.start(set);
        let value = self.scope(|it| it.operand(class));
        self.write(variable, value);
        self.start(on);
        self.statements(2);
        self.when(condition, class, |it| it.read(variable));
    }

    pub fn switch(&mut self) {
        let class = self.pick(&[W, W, L]);
        let mut key = if self.rng.bool() {
            self.rng.i64(-4..4)
        } else {
            (self.number(class) as i64).wrapping_sub(4)
        };
        let labels: Vec<_> = (0..self.rng.u8(2..7)).map(|_| self.label()).collect();
        let (first, mut cases) = (key, Vec::new());
        for _ in 0..self.rng.u8(2..12) {
            cases.push((key, self.pick(&labels[1..])));
            key = key.wrapping_add(self.pick(&[0, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3, 200]));
        }
        let subject = match self.rng.u8(..4) {
            0 => self.value(class),
            1 => {
                let near = self
                    .pick(&cases)
                    .0
                    .wrapping_add(self.pick(&[0, 0, 1, -1, 1 << 32]));
                self.hidden(class, near as u64)
            }
            _ => {
                let spread = op!(
                    self,
                    class,
                    "and {}, {}",
                    self.value(class),
                    self.pick(&[7, 15])
                );
                op!(
                    self,
                    class,
                    "add {spread}, {}",
                    first.wrapping_sub(self.rng.i64(0..2))
                )
            }
        };
        if self.one_in(3) {
            cases.dedup_by_key(|case| case.0);
            self.rng.shuffle(&mut cases);
            let cases: String = cases
                .iter()
                .map(|(key, label)| format!(", {key} {label}"))
                .collect();
            emit!(self, "switch{class} {subject}, {}{cases}", labels[0]);
            return self.arms(&labels, 1, true);
        }
        let is_signed = self.one_in(4);
        cases.sort_by_key(|case| class.wrap(case.0, is_signed));
        let less = if is_signed { "slt" } else { "ult" };
        let less = self.nearly(less, "sle");
        let less = if self.one_in(4) { None } else { Some(less) };
        self.search((class, subject), &cases, less, labels[0]);
        self.arms(&labels, 1, true);
    }

    /// A binary search by the relation `less`, or without one a chain of equalities.
    fn search(
        &mut self,
        subject: (Class, Operand),
        cases: &[(i64, Label)],
        less: Option<&str>,
        default: Label,
    ) {
        if cases.is_empty() {
            return emit!(self, "jmp {default}");
        }
        let (class, x) = subject;
        let middle = if less.is_some() { cases.len() / 2 } else { 0 };
        let ((key, target), unequal) = (cases[middle], self.label());
        let (test, yes, no) = self.pick(&[("eq", target, unequal), ("ne", unequal, target)]);
        let outcome = op!(self, W, "c{test}{class} {x}, {key}");
        emit!(self, "jnz {outcome}, {yes}, {no}");
        self.start(unequal);
        if self.one_in(40) {
            self.observe(class, x);
        }
        if let Some(relation) = less {
            let (below, above) = (self.label(), self.label());
            emit!(
                self,
                "jnz {}, {below}, {above}",
                op!(self, W, "c{relation}{class} {x}, {key}")
            );
            self.start(below);
            // A gap between cases may be a range with a target of its own.
            let gap = if self.one_in(6) { target } else { default };
            self.search(subject, &cases[..middle], less, gap);
            self.start(above);
        }
        self.search(subject, &cases[middle + 1..], less, default);
    }
}
