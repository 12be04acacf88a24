//! Analyses a loop's exit tests: computes the trip count from the latch's test, and finds the
//! bounds checks that can be shown to pass.
//!
//! A [*recurrence*](super::Recurrence) is a value that equals `start + step * n` in iteration `n`.
//! Its [`Needs`] are the assumptions under which it does.

use super::needs::Needs;
use super::prelude::Sum;
use super::simple_loop::LoopExit;
use super::{Assumption, ExitTest, Induction, LONGEST_STEP, Recurrence};
use crate::ir::{BinaryOp, Cond, Ty};

/// A loop is counted only up to this trip count, so that no product of it and a step can wrap.
const MOST_ITERATIONS: i64 = 1 << 40;

impl Induction<'_> {
    /// Returns the test at an exit, if it compares a recurrence of a small constant step with an
    /// invariant.
    fn exit_test(&mut self, exit: LoopExit) -> Option<ExitTest> {
        let block = self.simple_loop.blocks[exit.from];
        let (mut cond, a, b) = self.func().relation_on_edge(block, exit.staying?)?;
        let ty = self.func().ty(a);
        let mut moving = self.assumed_recurrence(a)?;
        let mut bound = self.assumed_recurrence(b)?;
        if !bound.is_invariant() {
            std::mem::swap(&mut moving, &mut bound);
            cond = cond.swapped();
        }
        let step = moving.step.as_constant()?.unsigned_abs();
        let test = ExitTest {
            moving,
            cond,
            bound,
            ty,
        };
        (bound.is_invariant() && (1..=LONGEST_STEP).contains(&step)).then_some(test)
    }

    /// Returns how often the back edge is taken, which is one less than the trip count, as a long.
    /// The tests that make this right are added on behalf of [`Needs::COUNT`].
    pub(super) fn back_edge_count(&mut self, latch: LoopExit) -> Option<Recurrence> {
        let ExitTest {
            moving: counter,
            cond,
            bound,
            ty,
        } = self.exit_test(latch)?;
        let is_rising = counter.step.constant > 0;
        let stride = counter.step.constant.abs();
        let (low, high) = if is_rising {
            (counter.start, bound.start)
        } else {
            (bound.start, counter.start)
        };
        let is_inclusive = match (cond.unsigned(), is_rising) {
            (Cond::Ne, _) if stride.count_ones() == 1 => false,
            (Cond::Ult, true) | (Cond::Ugt, false) => false,
            (Cond::Ule, true) | (Cond::Uge, false) => true,
            _ => return None,
        };
        let prelude = &mut self.prelude;
        let mut distance;
        if cond == Cond::Ne {
            distance = prelude.subtract(high, low);
            // The counter must hit its bound exactly.
            if stride > 1 {
                let excess = prelude.apply(BinaryOp::And, distance, stride - 1, ty);
                prelude.require_for(Needs::COUNT, (excess, Cond::Eq, Sum::ZERO), ty);
            }
            if ty == Ty::Word {
                distance = prelude.extend(distance, false);
            }
        } else {
            let at_most = if cond.is_signed() {
                Cond::Sle
            } else {
                Cond::Ule
            };
            // The bounds must be in order. If a long starts from a small number, the limit on the
            // distance below implies that.
            let starts_small = low.base.is_none() && (0..MOST_ITERATIONS).contains(&low.constant);
            if ty == Ty::Word || !starts_small {
                prelude.require_for(Needs::COUNT, (low, at_most, high), ty);
            }
            // The counter ends at most this far beyond its bound, and must not wrap on the way.
            let slack = stride - 1 + i64::from(is_inclusive);
            let greatest = (ty.width().mask() >> u32::from(cond.is_signed())) as i64;
            let room = if is_rising {
                (high, at_most, greatest.wrapping_sub(slack).into())
            } else {
                let least = greatest.wrapping_add(1 + slack);
                (low, at_most.swapped(), least.into())
            };
            if slack > 0 {
                prelude.require_for(Needs::COUNT, room, ty);
            }
            let [low, high] = [low, high].map(|it| {
                if ty == Ty::Word {
                    prelude.extend(it, cond.is_signed())
                } else {
                    it
                }
            });
            distance = prelude.subtract(high, low);
        }
        if ty == Ty::Long {
            prelude.require_for(
                Needs::COUNT,
                (distance, Cond::Ult, MOST_ITERATIONS.into()),
                ty,
            );
        }
        if cond != Cond::Ne {
            distance = distance.plus(stride - 1 + i64::from(is_inclusive));
        }
        let last = match stride {
            1 => distance,
            _ if stride.count_ones() == 1 => {
                prelude.apply(BinaryOp::Shr, distance, stride.ilog2().into(), Ty::Long)
            }
            // The limits on the distance and the step make this reciprocal exact.
            _ => {
                let reciprocal = u64::MAX / stride as u64 + 1;
                prelude.apply(BinaryOp::UMulHigh, distance, reciprocal as i64, Ty::Long)
            }
        };
        let needs = counter.needs | bound.needs | Needs::COUNT;
        Some(Recurrence::invariant(last, needs))
    }

    /// If `exit` is a bounds check, returns the assumption that it is never taken.
    pub(super) fn assume_check_passes(&mut self, exit: LoopExit) -> Option<Needs> {
        if !self.simple_loop.is_trap(self.func(), exit) {
            return None;
        }
        let check = self.exit_test(exit)?;
        if matches!(check.cond, Cond::Eq | Cond::Ne) {
            return None;
        }
        let own = self.assume(Assumption::Passes(check))?;
        // The first iteration is tested at once, so that this comes before any load that the check
        // protects.
        let relation = (check.moving.start, check.cond, check.bound.start);
        self.prelude.require_for(own, relation, check.ty);
        Some(own)
    }
}
