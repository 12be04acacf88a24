//! The assumptions under which a value is a [recurrence](super::Recurrence), and the run-time tests
//! that justify them.
//!
//! This is loop versioning, as in predicated scalar evolution. The analysis records each fact that
//! it needs but cannot prove as an [`Assumption`]. A pass collects the ones that it relies on, and
//! [`Induction::justify`] turns them into tests in the preheader. If a test fails, the original
//! loop runs.
//!
//! # Why assumptions may depend on each other
//!
//! The test for one assumption often uses values that are right only under another, and the
//! dependence may be circular. In `for (...) s->a[i] = 0`, the load of `s->a` is invariant if no
//! store hits it. But the test for that needs the range of the stores, which is computed from
//! `s->a`.
//!
//! The argument is by induction over the instructions that the original loop would execute. Suppose
//! that all tests pass, and take the first instruction that breaks an assumption: a store that hits
//! a protected load, an addition that wraps, or a check that fails. Until then every assumption has
//! held, so the operands of that instruction are what their recurrences say. Its iteration is also
//! within the computed trip count, since every earlier test at the latch was as predicted. The
//! tests cover just those values and those iterations, so the instruction breaks nothing. That is a
//! contradiction, so there is no such first instruction.
//!
//! # Why the tests themselves are safe
//!
//! That argument assumes that the tests can be computed. But they may repeat one of the loop's
//! loads or divisions, which could fault if an assumption is false. So before such an instruction
//! goes into the preheader, [`Induction::secure_first_iteration`] adds tests that its operands are
//! right in the first iteration. Those need no trip count, and use only earlier instructions, so
//! there is no circle among them. Once they pass, the instruction does just what the original loop
//! was about to do.

use super::needs::Needs;
use super::prelude::Sum;
use super::{Assumption, ExitTest, Induction, LONGEST_STEP, MemoryAccess, Recurrence};
use crate::ir::{Cond, Ty, Value, Width};
use crate::opt::alias::overlap_at;
use crate::opt::bounds::Range;

/// Some bytes of memory, whose place and number are known in the preheader.
#[derive(Clone, Copy)]
struct Span {
    start: Sum,
    size: Sum,
}

/// Accesses that move together, as the fields of one object do. One test serves them all.
#[derive(Clone, Copy)]
struct Cluster {
    /// The address of their first byte.
    address: Recurrence,
    /// How many bytes there are from their first to their last.
    size: i64,
}

impl Cluster {
    fn of(access: &MemoryAccess) -> Option<Cluster> {
        Some(Cluster {
            address: access.address?,
            size: access.width.bytes().into(),
        })
    }

    /// Returns the cluster of both, if they have one base and one step, and are not far apart.
    fn with(self, other: Cluster) -> Option<Cluster> {
        let key = |it: Cluster| (it.address.start.base, it.address.step);
        let distance = (other.address.start.constant).checked_sub(self.address.start.constant)?;
        if key(self) != key(other) || distance.unsigned_abs() > LARGEST_CLUSTER {
            return None;
        }
        let first = distance.min(0);
        let mut address = self.address;
        address.start = address.start.plus(first);
        Some(Cluster {
            address,
            size: self.size.max(distance + other.size) - first,
        })
    }
}

/// The pairs of clusters that must not overlap.
#[derive(Default)]
pub(super) struct Separated(Vec<[Cluster; 2]>);

/// Accesses that are further apart than this many bytes may well be to different objects.
const LARGEST_CLUSTER: u64 = 1 << 12;

impl Induction<'_> {
    /// Records an assumption, and returns the set that has only that one. Returns `None` if there
    /// are too many.
    pub(super) fn assume(&mut self, assumption: Assumption) -> Option<Needs> {
        let own = Needs::only(self.assumptions.len())?;
        self.assumptions.push(assumption);
        Some(own)
    }

    /// Assumes that `long` always fits a word. Recurrences that differ only by a constant share one
    /// assumption, which covers them all.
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
                *least = constant.min(*least);
                *most = constant.max(*most);
                return Needs::only(at);
            }
        }
        self.assume(Assumption::Fits {
            long,
            is_signed,
            least: constant,
            most: constant,
        })
    }

    /// Assumes that no store but `feeder` writes what `load` reads.
    pub fn assume_undisturbed(&mut self, load: Value, feeder: Option<Value>) -> Option<Needs> {
        self.assume(Assumption::Undisturbed { load, feeder })
    }

    /// Assumes that no other access touches the bytes of `store`, whose address is invariant, but
    /// the loads of just those bytes.
    pub fn assume_unobserved(&mut self, store: Value) -> Option<Needs> {
        self.assume(Assumption::Unobserved(store))
    }

    /// Adds tests after which any value that rests on `needs` is right in the first iteration.
    /// Returns `needs`, with whatever those tests rest on. They do not use the trip count, so they
    /// can come before the tests that do.
    pub(super) fn secure_first_iteration(&mut self, mut needs: Needs) -> Option<Needs> {
        let mut done = Needs::NONE;
        while let Some(at) = needs.without(done).members().next() {
            let own = Needs::only(at)?;
            done |= own;
            match self.assumptions[at] {
                Assumption::Counted | Assumption::Unobserved(_) => {}
                // The first iteration's test was added when the check was found.
                Assumption::Passes(check) => needs |= check.moving.needs | check.bound.needs,
                Assumption::Fits {
                    long,
                    is_signed,
                    least,
                    most,
                } => {
                    // The base is an extended word, so only the constant can take it out of range.
                    let [low, high] = word_range(is_signed);
                    if least < 0 {
                        let relation = (long.start.with_constant(least), Cond::Sge, low.into());
                        self.prelude.require_for(own, relation, Ty::Long);
                    }
                    if most > 0 {
                        let relation = (long.start.with_constant(most), Cond::Sle, high.into());
                        self.prelude.require_for(own, relation, Ty::Long);
                    }
                }
                Assumption::Undisturbed { load, .. } => needs |= self.require_fresh(own, load)?,
            }
        }
        Some(needs)
    }

    /// Adds tests, on behalf of the assumption `serves`, that no store hits `load` before the first
    /// iteration reaches it. Returns what the stores' addresses rest on.
    fn require_fresh(&mut self, serves: Needs, load: Value) -> Option<Needs> {
        let position = self.accesses.iter().position(|it| it.inst == load)?;
        let load = self.accesses[position];
        let mut needs = Needs::NONE;
        for at in 0..position {
            let store = self.accesses[at];
            if store.stored.is_some() && self.may_alias(&load, &store) {
                let from = self.address(load.inst)?;
                let to = self.address(store.inst)?;
                let apart = self.apart(first_span(&load, from), first_span(&store, to));
                self.prelude.require_for(serves, apart, Ty::Long);
                needs |= to.needs;
            }
        }
        Some(needs)
    }

    /// Whether tests in the preheader can justify these assumptions.
    pub fn is_testable(&self, needs: Needs) -> bool {
        self.closure(needs).is_some()
    }

    /// Whether justifying these assumptions takes the trip count.
    pub fn needs_count(&self, needs: Needs) -> bool {
        self.closure(needs).is_none_or(|it| it.meets(Needs::COUNT))
    }

    /// Returns the transitive closure: `needs`, with all that their tests rest on. Returns `None`
    /// if some of that cannot be tested.
    fn closure(&self, mut needs: Needs) -> Option<Needs> {
        let mut done = Needs::NONE;
        while let Some(at) = needs.without(done).members().next() {
            done |= Needs::only(at)?;
            needs |= match self.assumptions[at] {
                Assumption::Counted => self.last?.needs,
                Assumption::Fits { long, .. } => long.needs | Needs::COUNT,
                Assumption::Passes(check) => check.moving.needs | check.bound.needs | Needs::COUNT,
                Assumption::Undisturbed { load, feeder } => {
                    let (load, threats) = self.threats(load, feeder)?;
                    needs_to_separate(&load, &threats)?
                }
                Assumption::Unobserved(store) => {
                    let (store, others) = self.observers(store)?;
                    needs_to_separate(&store, &others)?
                }
            };
        }
        Some(needs)
    }

    /// Whether the two accesses may be to the same object.
    pub fn may_alias(&self, a: &MemoryAccess, b: &MemoryAccess) -> bool {
        let objects = &self.outer.objects;
        let [a, b] = [a, b].map(|it| objects.accessed_by(self.func(), it.inst));
        a.may_alias(b)
    }

    /// Returns a load, with the stores that only a run-time test can tell apart from it. Returns
    /// `None` if a store is sure to hit it.
    fn threats(
        &self,
        load: Value,
        feeder: Option<Value>,
    ) -> Option<(MemoryAccess, Vec<MemoryAccess>)> {
        let load = *self.accesses.iter().find(|it| it.inst == load)?;
        // A store that moves in step with the load is harmless if it hits neither this iteration's
        // element nor the next one's.
        let is_beside = |store: &MemoryAccess| {
            let (Some(to), Some(from)) = (store.address, load.address) else {
                return false;
            };
            let misses = |ahead| !overlap_at(ahead, load.width.bytes(), store.width.bytes());
            let ahead = to.start.constant.wrapping_sub(from.start.constant);
            (to.start.base, to.step, to.needs) == (from.start.base, from.step, from.needs)
                && from.step.base.is_none()
                && misses(ahead)
                && misses(ahead.wrapping_sub(from.step.constant))
        };
        let start = |it: &MemoryAccess| it.address.map(|address| address.start);
        let mut threats = Vec::new();
        for store in self.accesses.iter().filter(|it| it.stored.is_some()) {
            if Some(store.inst) == feeder || is_beside(store) || !self.may_alias(&load, store) {
                continue;
            } else if start(store) == start(&load) {
                return None;
            }
            threats.push(*store);
        }
        Some((load, threats))
    }

    /// Returns a store to an invariant address, with the accesses that only a run-time test can tell
    /// apart from it. Loads of just its bytes are left out. Returns `None` if any other access is
    /// sure to touch them.
    fn observers(&self, store: Value) -> Option<(MemoryAccess, Vec<MemoryAccess>)> {
        let store = *self.accesses.iter().find(|it| it.inst == store)?;
        let own = store.address?;
        let mut others = Vec::new();
        for other in self.accesses.iter().filter(|it| it.inst != store.inst) {
            let address = other
                .address
                .filter(|it| it.is_invariant() && it.needs == own.needs);
            match address.filter(|it| it.start.base == own.start.base) {
                Some(address) => {
                    let distance = address.start.constant.wrapping_sub(own.start.constant);
                    let is_same = (distance, other.width, other.stored) == (0, store.width, None);
                    if !is_same && overlap_at(distance, store.width.bytes(), other.width.bytes()) {
                        return None;
                    }
                }
                None if self.may_alias(&store, other) => others.push(*other),
                None => {}
            }
        }
        Some((store, others))
    }

    /// Adds the tests that justify `needs`, and returns how many tests the loop now has. Returns
    /// `None` if one is sure to fail.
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
                    for store in &threats {
                        self.require_apart(&load, store)?;
                    }
                }
                Assumption::Unobserved(store) => {
                    let (store, others) = self.observers(store)?;
                    for other in &others {
                        self.require_apart(other, &store)?;
                    }
                }
                Assumption::Passes(check) => self.require_passing(check, last),
            }
        }
        for [a, b] in std::mem::take(&mut self.separated.0) {
            let [a, b] = [self.span(a)?, self.span(b)?];
            let apart = self.apart(a, b);
            self.prelude.require(apart, Ty::Long);
        }
        self.prelude.settle(needs)
    }

    /// Adds tests that a check passes in iteration `last`, and that its index does not wrap on the
    /// way there. As it passes in the first iteration too, it then passes in all.
    fn require_passing(&mut self, check: ExitTest, last: Sum) {
        let ExitTest {
            moving: mut index,
            mut cond,
            mut bound,
            ty,
        } = check;
        if ty == Ty::Word {
            index.start = self.prelude.extend(index.start, cond.is_signed());
            bound.start = self.prelude.extend(bound.start, cond.is_signed());
            self.require_fit(index, cond.is_signed(), [index.start.constant; 2], last);
            cond = cond.signed();
        }
        let end = self.in_iteration(index, last, Ty::Long);
        self.prelude.require((end, cond, bound.start), Ty::Long);
        if ty == Ty::Long {
            let mut order = if cond.is_signed() {
                Cond::Sle
            } else {
                Cond::Ule
            };
            if index.step.constant < 0 {
                order = order.swapped();
            }
            self.prelude.require((index.start, order, end), ty);
        }
    }

    /// Adds tests that `long` fits a word up to iteration `last`, whichever of the two `constants`
    /// its start has. The base of its start is an extended word.
    fn require_fit(&mut self, long: Recurrence, is_signed: bool, constants: [i64; 2], last: Sum) {
        let step = long.step.as_constant();
        let step = step.filter(|it| it.unsigned_abs() <= LONGEST_STEP);
        // A large step times the trip count might wrap even a long.
        if step.is_none() {
            self.prelude
                .require((last, Cond::Ule, i64::from(i32::MAX).into()), Ty::Long);
        }
        let [low, high] = word_range(is_signed);
        let lower_end = (constants[0], Cond::Sge, low, -1);
        let upper_end = (constants[1], Cond::Sle, high, 1);
        for (constant, cond, end, outwards) in [lower_end, upper_end] {
            // A value that moves towards this end is tested in the last iteration, and one that
            // moves away from it in the first.
            let start = long.start.with_constant(constant);
            let moves_out = step.map(|it| it * outwards > 0);
            if moves_out != Some(true) && (start.base.is_none() || constant * outwards > 0) {
                self.prelude.require((start, cond, end.into()), Ty::Long);
            }
            if moves_out != Some(false) {
                let reached = self.in_iteration(Recurrence { start, ..long }, last, Ty::Long);
                self.prelude.require((reached, cond, end.into()), Ty::Long);
            }
        }
    }

    /// Has [`Self::justify`] test that the two accesses share no byte, in any iterations. Returns
    /// `None` if either address is not a recurrence.
    pub fn require_apart(&mut self, a: &MemoryAccess, b: &MemoryAccess) -> Option<()> {
        let [a, b] = [Cluster::of(a)?, Cluster::of(b)?];
        // Clusters of one object could interleave, and would then seem to overlap.
        if a.address.start.base != b.address.start.base {
            for pair in &mut self.separated.0 {
                let both = |a, b| Some([pair[0].with(a)?, pair[1].with(b)?]);
                if let Some(wider) = both(a, b).or_else(|| both(b, a)) {
                    *pair = wider;
                    return Some(());
                }
            }
        }
        self.separated.0.push([a, b]);
        Some(())
    }

    /// Returns the relation that holds if two spans do not overlap. They overlap just if the last
    /// byte of `a`, less the start of `b`, is below the sum of their sizes less one, as unsigned
    /// numbers.
    fn apart(&mut self, a: Span, b: Span) -> (Sum, Cond, Sum) {
        let distance = self.prelude.subtract(a.start, b.start);
        let [beyond, both] = [distance, b.size].map(|it| self.prelude.add(it, a.size).plus(-1));
        (beyond, Cond::Uge, both)
    }

    /// Returns all the bytes that a cluster covers, over all iterations.
    fn span(&mut self, Cluster { address, size }: Cluster) -> Option<Span> {
        let mut span = Span {
            start: address.start,
            size: size.into(),
        };
        if !address.is_invariant() {
            let step = address.step.as_constant()?;
            let travel = self
                .prelude
                .multiply(self.last?.start, step.abs().into(), Ty::Long);
            span.size = travel.plus(span.size.constant);
            if step < 0 {
                span.start = self.prelude.subtract(span.start, travel);
            }
        }
        Some(span)
    }
}

/// Returns the bytes that an access at `address` covers in the first iteration.
fn first_span(access: &MemoryAccess, address: Recurrence) -> Span {
    Span {
        start: address.start,
        size: i64::from(access.width.bytes()).into(),
    }
}

/// Returns the assumptions that it takes to test an access against some others.
fn needs_to_separate(access: &MemoryAccess, others: &[MemoryAccess]) -> Option<Needs> {
    others.iter().try_fold(Needs::NONE, |all, it| {
        Some(all | span_needs(access)? | span_needs(it)?)
    })
}

/// Returns the assumptions that it takes to know the span of an access.
fn span_needs(access: &MemoryAccess) -> Option<Needs> {
    let address = access.address?;
    match address.step.as_constant()?.unsigned_abs() {
        0 => Some(address.needs),
        1..=LONGEST_STEP => Some(address.needs | Needs::COUNT),
        _ => None,
    }
}

/// Returns the least and the greatest value of a word.
fn word_range(is_signed: bool) -> [i64; 2] {
    let range = Range::whole(Width::Word, is_signed);
    [range.least as i64, range.most as i64]
}
