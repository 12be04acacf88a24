//! Assumptions, and the tests that justify them.
//!
//! One may lean on others, even in a circle: a store's address may come from the very load that it
//! must not disturb. That is sound, by induction over the rounds. But a test may load or divide, so
//! what that rests on is first tested for the first round alone.

use std::ops::{BitOr, BitOrAssign};

use super::count::LONGEST_STEP;
use super::{Induction, Recurrence, Sum, Touch};
use crate::ir::{Cond, Ty, Value};

/// A set of one loop's assumptions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::opt) struct Needs(u64);

impl Needs {
    pub const NONE: Needs = Needs(0);
    pub(super) const COUNT: Needs = Needs(1);

    pub(super) fn meets(self, other: Needs) -> bool {
        self.0 & other.0 != 0
    }

    fn members(self) -> impl Iterator<Item = usize> {
        (0..(u64::BITS - self.0.leading_zeros()) as usize).filter(move |it| self.0 >> it & 1 != 0)
    }
}

impl BitOr for Needs {
    type Output = Needs;

    fn bitor(self, other: Needs) -> Needs {
        Needs(self.0 | other.0)
    }
}

impl BitOrAssign for Needs {
    fn bitor_assign(&mut self, other: Needs) {
        *self = *self | other;
    }
}

#[derive(Clone, Copy)]
pub(super) enum Assumption {
    /// The latch's counter reaches its bound without wrapping.
    Counted,
    /// A long stays within the range of a word, with any constant between `least` and `most`.
    Fits {
        long: Recurrence,
        is_signed: bool,
        least: i64,
        most: i64,
    },
    /// No store but `feeder` hits what a load reads.
    Undisturbed { load: Value, feeder: Option<Value> },
    Passes {
        index: Recurrence,
        cond: Cond,
        bound: Recurrence,
        ty: Ty,
    },
}

impl Induction<'_> {
    pub(super) fn assume(&mut self, assumption: Assumption) -> Option<Needs> {
        let own = Needs(1u64.checked_shl(self.assumptions.len() as u32)?);
        self.assumptions.push(assumption);
        Some(own)
    }

    pub(super) fn assume_fit(&mut self, long: Recurrence, is_signed: bool) -> Option<Needs> {
        let constant = long.start.constant;
        for (at, known) in self.assumptions.iter_mut().enumerate() {
            if let Assumption::Fits {
                long: other,
                is_signed: sign,
                least,
                most,
            } = known
                && (other.start.base, other.step, other.needs, *sign)
                    == (long.start.base, long.step, long.needs, is_signed)
            {
                (*least, *most) = (constant.min(*least), constant.max(*most));
                return Some(Needs(1 << at));
            }
        }
        self.assume(Assumption::Fits {
            long,
            is_signed,
            least: constant,
            most: constant,
        })
    }

    pub fn assume_undisturbed(&mut self, load: Value, feeder: Option<Value>) -> Option<Needs> {
        self.assume(Assumption::Undisturbed { load, feeder })
    }

    /// Adds tests after which whatever rests on `needs` is right in the first round, and gives all
    /// that they need. They do not depend on the count, so they can come before its tests.
    pub(super) fn secure_first_round(&mut self, mut needs: Needs) -> Option<Needs> {
        let mut done = Needs::NONE;
        while let Some(at) = Needs(needs.0 & !done.0).members().next() {
            let own = Needs(1 << at);
            done |= own;
            match self.assumptions[at] {
                Assumption::Counted => {}
                Assumption::Passes { index, bound, .. } => needs |= index.needs | bound.needs,
                Assumption::Fits {
                    long,
                    is_signed,
                    least,
                    most,
                } => {
                    let [low, high] = word_range(is_signed);
                    for (constant, cond, end, may_leave) in [
                        (least, Cond::Sge, low, least < 0),
                        (most, Cond::Sle, high, most > 0),
                    ] {
                        if may_leave {
                            self.prelude.require_for(
                                own,
                                (
                                    Sum {
                                        constant,
                                        ..long.start
                                    },
                                    cond,
                                    end.into(),
                                ),
                                Ty::Long,
                            );
                        }
                    }
                }
                Assumption::Undisturbed { load, .. } => needs |= self.require_fresh(own, load)?,
            }
        }
        Some(needs)
    }

    /// Adds tests that no store hits a load before the first round comes to it.
    fn require_fresh(&mut self, serves: Needs, load: Value) -> Option<Needs> {
        let position = self.touches.iter().position(|it| it.by == load)?;
        let (load, mut needs) = (self.touches[position], Needs::NONE);
        for at in 0..position {
            let store = self.touches[at];
            if store.stored.is_some() && self.may_overlap(&load, &store) {
                let (from, to) = (self.address(load.by)?, self.address(store.by)?);
                let size = |it: Touch| i64::from(it.access.width.bytes()).into();
                let apart = self.apart((from.start, size(load)), (to.start, size(store)));
                self.prelude.require_for(serves, apart, Ty::Long);
                needs |= to.needs;
            }
        }
        Some(needs)
    }

    pub fn is_testable(&self, needs: Needs) -> bool {
        self.closure(needs).is_some()
    }

    pub fn needs_count(&self, needs: Needs) -> bool {
        self.closure(needs).is_none_or(|it| it.meets(Needs::COUNT))
    }

    /// With all that they lean on, unless some of that cannot be tested.
    fn closure(&self, mut needs: Needs) -> Option<Needs> {
        let mut done = Needs::NONE;
        while let Some(at) = Needs(needs.0 & !done.0).members().next() {
            done.0 |= 1 << at;
            needs |= match self.assumptions[at] {
                Assumption::Counted => self.last?.needs,
                Assumption::Fits { long, .. } => long.needs | Needs::COUNT,
                Assumption::Passes { index, bound, .. } => index.needs | bound.needs | Needs::COUNT,
                Assumption::Undisturbed { load, feeder } => {
                    let (load, threats) = self.threats(load, feeder)?;
                    threats.iter().try_fold(Needs::NONE, |all, it| {
                        Some(all | span_needs(&load)? | span_needs(it)?)
                    })?
                }
            };
        }
        Some(needs)
    }

    pub fn may_overlap(&self, a: &Touch, b: &Touch) -> bool {
        let [a, b] = [a, b].map(|it| self.scene.object(self.func(), it.by));
        a.may_be(b)
    }

    /// A load, and the stores that only a test can tell from it. `None` if one is sure to hit it.
    fn threats(&self, load: Value, feeder: Option<Value>) -> Option<(Touch, Vec<Touch>)> {
        let load = *self.touches.iter().find(|it| it.by == load)?;
        // One that moves in step with the load hits neither this round's element nor the next.
        let is_beside = |store: &Touch| {
            store.address.zip(load.address).is_some_and(|(to, from)| {
                let misses = |ahead: i64| {
                    ahead >= load.access.width.bytes().into()
                        || ahead <= -i64::from(store.access.width.bytes())
                };
                let ahead = to.start.constant.wrapping_sub(from.start.constant);
                (to.start.base, to.step, to.needs) == (from.start.base, from.step, from.needs)
                    && from
                        .step
                        .as_constant()
                        .is_some_and(|step| misses(ahead) && misses(ahead.wrapping_sub(step)))
            })
        };
        let stores = self
            .touches
            .iter()
            .filter(|it| it.stored.is_some() && Some(it.by) != feeder);
        let threats = stores.filter(|it| !is_beside(it) && self.may_overlap(&load, it));
        let threats = Vec::from_iter(threats.copied());
        let start = |it: &Touch| it.address.map(|address| address.start);
        if threats.iter().any(|it| start(it) == start(&load)) {
            return None;
        }
        Some((load, threats))
    }

    /// Adds the tests for `needs`, and counts all that there are. `None` if one is sure to fail.
    pub fn justify(&mut self, needs: Needs) -> Option<usize> {
        let needs = self.closure(needs)?;
        let last = self.last.map_or(Sum::ZERO, |it| it.start);
        for at in needs.members() {
            match self.assumptions[at] {
                Assumption::Counted => {}
                Assumption::Fits {
                    long,
                    is_signed,
                    least,
                    most,
                } => self.require_fit(long, is_signed, [least, most], last),
                Assumption::Undisturbed { load, feeder } => {
                    let (load, threats) = self.threats(load, feeder)?;
                    threats
                        .iter()
                        .try_for_each(|it| self.require_apart(&load, it))?;
                }
                Assumption::Passes {
                    mut index,
                    mut cond,
                    mut bound,
                    ty,
                } => {
                    let is_rising = index.step.constant > 0;
                    if ty == Ty::Word {
                        [index.start, bound.start] = [index, bound]
                            .map(|it| self.prelude.extend(it.start, cond.is_signed()));
                        self.require_fit(index, cond.is_signed(), [index.start.constant; 2], last);
                        cond = cond.signed();
                    }
                    let end = self.in_round(index, last, Ty::Long);
                    self.prelude.require((end, cond, bound.start), Ty::Long);
                    if ty == Ty::Long {
                        let at_most = if cond.is_signed() {
                            Cond::Sle
                        } else {
                            Cond::Ule
                        };
                        self.prelude.require(
                            (
                                index.start,
                                if is_rising {
                                    at_most
                                } else {
                                    at_most.swapped()
                                },
                                end,
                            ),
                            ty,
                        );
                    }
                }
            }
        }
        self.prelude.settle(needs)
    }

    /// The base of the long's start is an extended word.
    fn require_fit(&mut self, long: Recurrence, is_signed: bool, constants: [i64; 2], last: Sum) {
        let step = long
            .step
            .as_constant()
            .filter(|it| it.unsigned_abs() <= LONGEST_STEP);
        if step.is_none() {
            self.prelude
                .require((last, Cond::Ule, i64::from(i32::MAX).into()), Ty::Long);
        }
        for ((constant, end), (cond, outwards)) in constants
            .into_iter()
            .zip(word_range(is_signed))
            .zip([(Cond::Sge, -1), (Cond::Sle, 1)])
        {
            let start = Sum {
                constant,
                ..long.start
            };
            let moves_out = step.map(|it| it * outwards > 0);
            if moves_out != Some(true) && (start.base.is_none() || constant * outwards > 0) {
                self.prelude.require((start, cond, end.into()), Ty::Long);
            }
            if moves_out != Some(false) {
                let reached = self.in_round(Recurrence { start, ..long }, last, Ty::Long);
                self.prelude.require((reached, cond, end.into()), Ty::Long);
            }
        }
    }

    /// Adds a test that the two never touch the same byte, in any rounds. It needs both addresses.
    pub fn require_apart(&mut self, a: &Touch, b: &Touch) -> Option<()> {
        let (a, b) = (self.span(a)?, self.span(b)?);
        let apart = self.apart(a, b);
        self.prelude.require(apart, Ty::Long);
        Some(())
    }

    /// Two spans overlap if the last byte of one is less than both sizes beyond the other's first.
    fn apart(&mut self, (a, a_size): (Sum, Sum), (b, b_size): (Sum, Sum)) -> (Sum, Cond, Sum) {
        let distance = self.prelude.subtract(a, b);
        let [beyond, both] = [distance, b_size].map(|it| self.prelude.add(it, a_size).plus(-1));
        (beyond, Cond::Uge, both)
    }

    /// The lowest address that it touches, and how many bytes from there.
    fn span(&mut self, touch: &Touch) -> Option<(Sum, Sum)> {
        let (address, size) = (touch.address?, i64::from(touch.access.width.bytes()));
        if address.is_fixed() {
            return Some((address.start, size.into()));
        }
        let step = address.step.as_constant()?;
        let travel = self
            .prelude
            .multiply(self.last?.start, step.abs().into(), Ty::Long);
        let lowest = if step < 0 {
            self.prelude.subtract(address.start, travel)
        } else {
            address.start
        };
        Some((lowest, travel.plus(size)))
    }
}

/// What is needed to know all that an access touches.
fn span_needs(touch: &Touch) -> Option<Needs> {
    let address = touch.address?;
    match address.step.as_constant()?.unsigned_abs() {
        0 => Some(address.needs),
        1..=LONGEST_STEP => Some(address.needs | Needs::COUNT),
        _ => None,
    }
}

fn word_range(is_signed: bool) -> [i64; 2] {
    match is_signed {
        true => [i32::MIN.into(), i32::MAX.into()],
        false => [0, u32::MAX.into()],
    }
}
