//! Chooses the induction variables from which a loop's addresses are computed.
//!
//! Such a variable is called a *cursor*. It is a parameter of the loop's header that moves by a
//! fixed step. Where the machine's addressing modes add and scale an index at no cost, accesses
//! that move in step share one cursor.
//!
//! ```text
//! a[i] = b[i] + c[2 * i]     =>     *p = *(b - a + p) + *(c - 2 * a + 2 * p);  p += 4
//! ```
//!
//! A conservative collector must find a pointer into each array. So a new cursor is either the
//! exact address of an access that every iteration makes, or an index that starts from zero. The
//! other addresses are sums that name their own arrays, and [`keep`](crate::opt::keep) keeps those
//! alive.
//!
//! The [*prelude*](crate::opt::induction::Prelude) holds the invariant values and the tests that
//! may go into the loop's preheader.

use super::prelude::{Prelude, Sum};
use super::{LONGEST_STEP, Recurrence};
use crate::ir::{BinaryOp, Block, Cond, Inst, Ty, Value, displace};

#[derive(Clone, Copy)]
struct Cursor {
    param: Value,
    start: Sum,
    /// How far it moves in each iteration of the original loop.
    step: Sum,
    /// The loop has this variable already.
    is_old: bool,
}

/// A new parameter of a loop's header.
#[derive(Clone, Copy)]
pub(in crate::opt) struct Carried {
    pub param: Value,
    /// The value that the preheader passes.
    pub first: Value,
    /// The value that the latch passes.
    pub next: Value,
}

pub(in crate::opt) struct Cursors {
    all: Vec<Cursor>,
    /// The largest factor by which an addressing mode scales an index, or zero if there are no such
    /// modes.
    largest_scale: i64,
}

impl Cursors {
    pub fn new(largest_scale: i64) -> Cursors {
        Cursors {
            all: Vec::new(),
            largest_scale,
        }
    }

    /// Offers one of the loop's own induction variables as a cursor.
    pub fn adopt(&mut self, param: Value, Recurrence { start, step, .. }: Recurrence) {
        self.all.push(Cursor {
            param,
            start,
            step,
            is_old: true,
        });
    }

    /// Returns how many new parameters the cursors need.
    pub fn added(&self) -> usize {
        self.all.iter().filter(|it| !it.is_old).count()
    }

    /// Returns the scale at which an addressing mode turns the cursor's step into `step`.
    fn scale(&self, cursor: &Cursor, step: Sum) -> Option<i64> {
        let is_multiple = |&scale: &i64| match (cursor.step.as_constant(), step.as_constant()) {
            (Some(own), Some(step)) => own.checked_mul(scale) == Some(step),
            _ => scale == 1 && cursor.step == step,
        };
        let mut scales = [1, 2, 4, 8].into_iter();
        scales.find(|it| *it <= self.largest_scale && is_multiple(it))
    }

    /// Returns the cursor that serves an address, and the factor by which the address scales it.
    /// With `may_add`, a cursor also serves if the machine needs an instruction to add it to a
    /// base.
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

    /// Makes sure that a cursor serves this moving address. `is_always` says that every iteration
    /// accesses it.
    pub fn provide(&mut self, prelude: &mut Prelude, address: Recurrence, is_always: bool) {
        if self.find(address, !is_always).is_none() {
            let start = if is_always { address.start } else { Sum::ZERO };
            self.add(prelude, start, address.step);
        }
    }

    /// Returns a value and an offset that add up to an address, which must have been
    /// [provided](Self::provide) for. The instructions that compute the value are added to `body`.
    pub fn address(
        &self,
        prelude: &mut Prelude,
        address: Recurrence,
        body: &mut Vec<Value>,
    ) -> (Value, i32) {
        let (cursor, scale) = self.find(address, true).expect("it has been provided for");
        let scaled = prelude.multiply(cursor.start, scale.into(), Ty::Long);
        let rest = prelude.subtract(address.start, scaled);
        let (base, offset) = match displace(0, rest.constant) {
            Some(offset) => (rest.base, offset),
            None => (Some(prelude.value(rest, Ty::Long)), 0),
        };
        let func = &mut *prelude.func;
        let mut value = cursor.param;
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

    /// Advances the new cursors by `stride` iterations at the end of `latch`, and returns them.
    ///
    /// Given a `trip_count`, it also returns a new condition for the latch, which is true while
    /// iterations are left. That is linear function test replacement: it compares a cursor with its
    /// final value, so the old counter may become dead.
    pub fn close(
        mut self,
        prelude: &mut Prelude,
        [preheader, latch]: [Block; 2],
        stride: i64,
        mut trip_count: Option<Sum>,
    ) -> (Vec<Carried>, Option<Value>) {
        self.all.retain(|it| !it.is_old);
        let can_count =
            |it: &Cursor| it.step.base.is_none() && it.step.constant.unsigned_abs() <= LONGEST_STEP;
        if trip_count.is_some() && !self.all.iter().any(can_count) {
            self.add(prelude, Sum::ZERO, 1.into());
        }
        let mut carried = Vec::new();
        let mut goes_on = None;
        for cursor in &self.all {
            let param = cursor.param;
            let step = prelude.multiply(cursor.step, stride.into(), Ty::Long);
            let first = prelude.placed_value(preheader, cursor.start, Ty::Long);
            let step = prelude.placed_value(preheader, step, Ty::Long);
            let next = prelude
                .func
                .add(Inst::Binary(BinaryOp::Add, param, step), Ty::Long);
            prelude.func.append(latch, next);
            carried.push(Carried { param, first, next });
            if can_count(cursor)
                && let Some(trip_count) = trip_count.take()
            {
                let travel = prelude.multiply(trip_count, cursor.step, Ty::Long);
                let end = prelude.add(cursor.start, travel);
                let end = prelude.placed_value(preheader, end, Ty::Long);
                goes_on = Some(
                    prelude
                        .func
                        .add(Inst::Compare(Cond::Ne, next, end), Ty::Word),
                );
            }
        }
        if let Some(goes_on) = goes_on {
            prelude.func.append(latch, goes_on);
        }
        (carried, goes_on)
    }
}
