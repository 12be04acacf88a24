//! The parameters that carry a loop's addresses from one trip to the next.
//!
//! Where the machine adds and scales an index for nothing, accesses that move in step share one.
//!
//! ```text
//! a[i] = b[i] + c[2 * i]     =>     *p = *(b - a + p) + *(c - 2 * a + 2 * p);  p += 4
//! ```
//!
//! A conservative collector must find a pointer into each array. So a new cursor is either the very
//! address of an access that every round makes, or an index that starts from zero. The other addresses
//! are sums that name their own arrays, and [`keep`](crate::opt::keep) holds on to those.

use super::{Prelude, Recurrence, Sum};
use crate::ir::{BinaryOp, Block, Cond, Inst, Ty, Value, displace};

#[derive(Clone, Copy)]
struct Cursor {
    param: Value,
    start: Sum,
    /// For each round.
    step: Sum,
    /// The loop has it already.
    is_old: bool,
}

pub(in crate::opt) struct Cursors {
    all: Vec<Cursor>,
    largest_scale: i64,
}

impl Cursors {
    pub fn new(largest_scale: i64) -> Cursors {
        Cursors {
            all: Vec::new(),
            largest_scale,
        }
    }

    pub fn adopt(&mut self, param: Value, Recurrence { start, step, .. }: Recurrence) {
        self.all.push(Cursor {
            param,
            start,
            step,
            is_old: true,
        });
    }

    /// How many parameters it adds.
    pub fn added(&self) -> usize {
        self.all.iter().filter(|it| !it.is_old).count()
    }

    fn scale(&self, cursor: &Cursor, step: Sum) -> Option<i64> {
        let is_multiple = |&scale: &i64| match (cursor.step.as_constant(), step.as_constant()) {
            (Some(own), Some(step)) => own.checked_mul(scale) == Some(step),
            _ => scale == 1 && cursor.step == step,
        };
        [1, 2, 4, 8]
            .into_iter()
            .filter(|&it| it <= self.largest_scale)
            .find(is_multiple)
    }

    /// The cursor that serves an address, and the factor by which the address scales it. With
    /// `may_add`, a cursor also serves if the machine needs an instruction to add it to a base.
    fn find(&self, address: Recurrence, may_add: bool) -> Option<(Cursor, i64)> {
        let in_step = || self.all.iter().filter(|it| it.step == address.step);
        if let Some(&own) = in_step().find(|it| it.start.base == address.start.base) {
            return Some((own, 1));
        }
        let scaled = |it: &Cursor| Some((*it, self.scale(it, address.step)?));
        match self.all.iter().find_map(scaled) {
            None if may_add => in_step().next().map(|&it| (it, 1)),
            found => found,
        }
    }

    /// Makes sure that a cursor serves this moving address. `is_always` says that every round accesses it.
    pub fn provide(&mut self, prelude: &mut Prelude, address: Recurrence, is_always: bool) {
        if self.find(address, !is_always).is_none() {
            let start = if is_always { address.start } else { Sum::ZERO };
            self.add(prelude, start, address.step);
        }
    }

    /// A value and an offset that make up an address which has been [provided](Self::provide) for.
    /// The instructions for it go to `body`.
    pub fn address(
        &self,
        prelude: &mut Prelude,
        address: Recurrence,
        body: &mut Vec<Value>,
    ) -> (Value, i32) {
        let split = |sum: Sum, prelude: &mut Prelude| match displace(0, sum.constant) {
            Some(offset) => (sum.base, offset),
            None => (Some(prelude.value(sum, Ty::Long)), 0),
        };
        let (cursor, scale) = self.find(address, true).expect("it has been provided for");
        let scaled = prelude.multiply(cursor.start, scale.into(), Ty::Long);
        let (base, offset) = split(prelude.subtract(address.start, scaled), prelude);
        let (func, mut value) = (&mut *prelude.func, cursor.param);
        if scale > 1 {
            let count = func.bits(scale.ilog2().into(), Ty::Word);
            value = *body.push_mut(func.add(Inst::Binary(BinaryOp::Shl, value, count), Ty::Long));
        }
        if let Some(base) = base {
            value = *body.push_mut(func.add(Inst::Binary(BinaryOp::Add, base, value), Ty::Long));
        }
        (value, offset)
    }

    fn add(&mut self, prelude: &mut Prelude, start: Sum, step: Sum) {
        let param = prelude.func.add(Inst::Param, Ty::Long);
        self.all.push(Cursor {
            param,
            start,
            step,
            is_old: false,
        });
    }

    /// Steps the new cursors by `stride` rounds at the end of `latch`. Gives each with its first and
    /// its next value; and, for a number of `rounds`, whether any are left.
    pub fn close(
        mut self,
        prelude: &mut Prelude,
        [preheader, latch]: [Block; 2],
        stride: i64,
        rounds: Option<Sum>,
    ) -> (Vec<[Value; 3]>, Option<Value>) {
        self.all.retain(|it| !it.is_old);
        let counts = |it: &Cursor| {
            it.step
                .as_constant()
                .is_some_and(|it| it.unsigned_abs() <= super::count::LONGEST_STEP)
        };
        if rounds.is_some() && !self.all.iter().any(counts) {
            self.add(prelude, Sum::ZERO, 1.into());
        }
        let (mut carried, mut goes_on) = (Vec::new(), None);
        let supplied = |prelude: &mut Prelude, sum| {
            let value = prelude.value(sum, Ty::Long);
            prelude.supply(preheader, value);
            value
        };
        for cursor in &self.all {
            let step = prelude.multiply(cursor.step, stride.into(), Ty::Long);
            let [first, step] = [cursor.start, step].map(|it| supplied(prelude, it));
            let next = prelude
                .func
                .add(Inst::Binary(BinaryOp::Add, cursor.param, step), Ty::Long);
            prelude.func.append(latch, next);
            carried.push([cursor.param, first, next]);
            if let Some(rounds) = rounds.filter(|_| goes_on.is_none() && counts(cursor)) {
                let travel = prelude.multiply(rounds, cursor.step, Ty::Long);
                let end = prelude.add(cursor.start, travel);
                let end = supplied(prelude, end);
                goes_on = Some(
                    prelude
                        .func
                        .add(Inst::Compare(Cond::Ne, next, end), Ty::Word),
                );
            }
        }
        goes_on.inspect(|&it| prelude.func.append(latch, it));
        (carried, goes_on)
    }
}
