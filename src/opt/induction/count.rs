//! Reads a loop's tests: how many rounds its latch allows, and which checks always pass.

use super::assume::Assumption;
use super::shape::WayOut;
use super::{Induction, Needs, Recurrence, Sum};
use crate::ir::{BinaryOp, Cond, Exit, Inst, Ty};

/// A loop is only counted within these, so that no product of a step and a round can wrap.
pub(super) const LONGEST_STEP: u64 = 1 << 20;
const MOST_ROUNDS: i64 = 1 << 40;

/// The loop goes on while the first stands in this relation to the second, which is fixed.
type Staying = (Recurrence, Cond, Recurrence, Ty);

impl Induction<'_> {
    fn staying(&mut self, way: WayOut) -> Option<Staying> {
        let Exit::Branch(condition) = self.func()[self.shape.blocks[way.from]].exit else {
            return None;
        };
        let Inst::Compare(cond, a, b) = self.func()[condition] else {
            return None;
        };
        let cond = if way.staying? == 0 {
            cond
        } else {
            cond.negated()?
        };
        let (ty, a, b) = (self.func().ty(a), self.hoped(a)?, self.hoped(b)?);
        let (moving, cond, bound) = if b.is_fixed() {
            (a, cond, b)
        } else {
            (b, cond.swapped(), a)
        };
        let step = moving.step.as_constant()?.unsigned_abs();
        (bound.is_fixed() && (1..=LONGEST_STEP).contains(&step))
            .then_some((moving, cond, bound, ty))
    }

    /// The number of the last round: how often the latch goes back.
    pub(super) fn count(&mut self, latch: WayOut) -> Option<Recurrence> {
        let (counter, cond, bound, ty) = self.staying(latch)?;
        let (is_rising, stride) = (counter.step.constant > 0, counter.step.constant.abs());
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
            // The limit on a long's distance settles its order, if that starts from a small number.
            if ty == Ty::Word
                || !low
                    .as_constant()
                    .is_some_and(|it| (0..MOST_ROUNDS).contains(&it))
            {
                prelude.require_for(Needs::COUNT, (low, at_most, high), ty);
            }
            // The counter ends up this far beyond its bound at most, and must not wrap on the way.
            let slack = stride - 1 + i64::from(is_inclusive);
            let greatest = (ty.width().mask() >> u32::from(cond.is_signed())) as i64;
            let room = match is_rising {
                true => (high, at_most, greatest.wrapping_sub(slack).into()),
                false => (
                    low,
                    at_most.swapped(),
                    greatest.wrapping_add(1 + slack).into(),
                ),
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
            prelude.require_for(Needs::COUNT, (distance, Cond::Ult, MOST_ROUNDS.into()), ty);
        }
        if cond != Cond::Ne {
            distance = distance.plus(stride - 1 + i64::from(is_inclusive));
        }
        let last = match stride {
            1 => distance,
            _ if stride.count_ones() == 1 => {
                prelude.apply(BinaryOp::Shr, distance, stride.ilog2().into(), Ty::Long)
            }
            // The limits make this reciprocal exact.
            _ => prelude.apply(
                BinaryOp::UMulHigh,
                distance,
                (u64::MAX / stride as u64 + 1) as i64,
                Ty::Long,
            ),
        };
        Some(Recurrence::fixed(
            last,
            counter.needs | bound.needs | Needs::COUNT,
        ))
    }

    /// A bounds check passes in every round if it does in the first and the last.
    pub(super) fn check(&mut self, way: WayOut) -> Option<Needs> {
        self.shape.is_fatal(self.func(), way).then_some(())?;
        let (index, cond, bound, ty) = self
            .staying(way)
            .filter(|it| !matches!(it.1, Cond::Eq | Cond::Ne))?;
        let own = self.assume(Assumption::Passes {
            index,
            cond,
            bound,
            ty,
        })?;
        // This one comes before any load that the check protects.
        self.prelude
            .require_for(own, (index.start, cond, bound.start), ty);
        Some(own)
    }
}
