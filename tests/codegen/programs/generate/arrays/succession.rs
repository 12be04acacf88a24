//! Loops that follow one another, where a value of one is an end, an operand or an address of the next.

use super::super::Generator;
use super::super::operands::Class::{self, L, W};
use super::super::operands::Operand::{self, Int};
use super::{Sweep, Way};

impl Generator {
    pub fn successive_loops(&mut self) {
        self.on_page(|it, mut page| {
            let (mut left, mut stopped) = (Vec::new(), None);
            for _ in 0..it.rng.u8(2..5) {
                let is_tame = !it.one_in(8);
                let mut sweep = it.plan_sweep(page, is_tame);
                (sweep.inherited, sweep.stopped) = (left.clone(), stopped);
                left.extend(it.sweep(&mut sweep));
                (page, stopped) = (it.page_after(&sweep), sweep.stopped);
            }
            it.observe_some(&left);
        });
    }

    pub(super) fn observe_some(&mut self, values: &[(Class, Operand)]) {
        for &(class, value) in values {
            if self.rng.bool() {
                self.observe(class, value);
            }
        }
    }

    /// Half the time, a value that an earlier loop has left.
    pub(super) fn heirloom(&mut self, sweep: &Sweep, class: Class) -> Option<Operand> {
        let fitting = Vec::from_iter(sweep.inherited.iter().filter(|it| it.0 == class));
        let &(_, value) = self.rng.choice(fitting)?;
        self.rng.bool().then_some(value)
    }

    /// The counter's first value and its bound, and how far both are shifted so that one of them
    /// is a value of an earlier loop.
    pub(super) fn ends(&mut self, sweep: &Sweep, bound: i64) -> (Operand, Operand, Operand) {
        let (class, ends) = (sweep.class, [sweep.start, bound]);
        if let Some((_, value, number)) = sweep.stopped.filter(|it| it.0 == class)
            && self.rng.bool()
        {
            let shift = number - bound;
            return (Int(sweep.start + shift), value, Int(shift));
        }
        let Some(value) = self.heirloom(sweep, class) else {
            let [first, bound] = ends.map(|it| self.perhaps_hidden(class, it));
            return (first, bound, Int(0));
        };
        let anchor = self.pick(&ends);
        let [first, bound] = ends.map(|end| match end - anchor {
            0 => value,
            gap => op!(
                self,
                class,
                "add {value}, {}",
                self.perhaps_hidden(class, gap)
            ),
        });
        (first, bound, op!(self, class, "sub {value}, {anchor}"))
    }

    /// A value that each round computes anew from ones that no round changes.
    pub(super) fn unchanging_work(&mut self, sweep: &mut Sweep) -> (Class, Operand) {
        sweep.values.clone_from(&sweep.fixed);
        if self.one_in(4) {
            self.rng.shuffle(&mut sweep.values);
            self.lane_work(sweep);
        } else {
            let [a, b] = [0, 1].map(|at| sweep.fixed[at].1);
            sweep.values.push((W, self.lane_idiom(a, b)));
        }
        let value = sweep.values.pop().unwrap();
        sweep.values.clear();
        sweep.fixed.push(value);
        value
    }

    /// The page again, reckoned from where a pointer of the loop has stopped, if it has one.
    fn page_after(&mut self, sweep: &Sweep) -> Operand {
        let array = sweep.arrays[0];
        let Way::Pointer(pointer) = array.way else {
            return sweep.page;
        };
        let reached = array.first as i64 + array.step * (sweep.rounds * array.element.2) as i64;
        op!(self, L, "sub {}, {reached}", self.read(pointer))
    }
}
