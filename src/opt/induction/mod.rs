//! Induction variable analysis, or scalar evolution, for the loop passes.
//!
//! A *recurrence* is a value that equals `start + step * n` in iteration `n`, counting from zero,
//! where `start` and `step` are loop-invariant. Many values are recurrences only under an
//! *assumption*: that a word does not wrap, that no store hits a field which the loop reads, or
//! that a bounds check passes. A pass says which assumptions it needs, and gets tests to place in
//! the preheader. [`assume`] argues why that is sound.
//!
//! ```text
//! for (i = 0; i <= n; i++)       &s->a[k + i] starts at s->a + 4 * extsw(k), with step 4,
//!     s->a[k + i] = 0;           if n < INT_MAX, k + n fits a word, and no store hits s->a
//! ```

mod assume;
mod counter;
mod cursors;
mod loop_context;
mod needs;
mod prelude;
mod simple_loop;
mod trip_count;

pub(super) use counter::Counter;
pub(super) use cursors::{Carried, Cursors};
pub(super) use loop_context::LoopContext;
pub(super) use needs::Needs;
pub(super) use prelude::{Prelude, Sum};
pub(super) use simple_loop::{Refusal, SimpleLoop};

use super::alias::Object;
use crate::base::HashMap;
use crate::ir::{BinaryOp, Cond, Effects, Function, Inst, Mode, Ty, UnaryOp, Value, Width};
use assume::Separated;
use simple_loop::LoopExit;

/// A search through a loop's operands goes no deeper than this, so that it needs little stack.
pub(super) const DEEPEST_SEARCH: u32 = 24;
/// The largest step that is multiplied by a trip count without a test that the product fits a long.
const LONGEST_STEP: u64 = 1 << 20;

/// A value that is `start + step * n` in iteration `n`, provided that the assumptions in `needs`
/// hold.
#[derive(Clone, Copy)]
pub(super) struct Recurrence {
    pub start: Sum,
    pub step: Sum,
    pub needs: Needs,
}

impl Recurrence {
    fn invariant(start: Sum, needs: Needs) -> Recurrence {
        Recurrence {
            start,
            step: Sum::ZERO,
            needs,
        }
    }

    pub fn is_invariant(self) -> bool {
        self.step == Sum::ZERO
    }
}

/// The condition for staying in a loop at one of its exits: `moving cond bound`, where the bound is
/// invariant and both have type `ty`.
#[derive(Clone, Copy)]
struct ExitTest {
    moving: Recurrence,
    cond: Cond,
    bound: Recurrence,
    ty: Ty,
}

/// A fact that the analysis relies on, and that only a run-time test can show.
#[derive(Clone, Copy)]
enum Assumption {
    /// The latch's counter reaches its bound without wrapping, so the trip count is right.
    Counted,
    /// A long stays within the range of a word, with any constant from `least` to `most` in its
    /// start.
    Fits {
        long: Recurrence,
        is_signed: bool,
        least: i64,
        most: i64,
    },
    /// No store but `feeder` writes what `load` reads.
    Undisturbed { load: Value, feeder: Option<Value> },
    /// Nothing else reads or writes what this store writes, but loads of just its bytes.
    Unobserved(Value),
    /// A bounds check passes in every iteration.
    Passes(ExitTest),
}

/// A load or a store in the loop.
#[derive(Clone, Copy)]
pub(super) struct MemoryAccess {
    pub inst: Value,
    /// The index of its block in [`SimpleLoop::blocks`].
    pub place: usize,
    pub width: Width,
    /// The value that a store writes. A load has `None`.
    pub stored: Option<Value>,
    /// The address, with the offset added, if that is a recurrence.
    pub address: Option<Recurrence>,
}

/// How far one of the loop's values has been analysed.
#[derive(Clone, Copy)]
enum Knowledge {
    /// The value has not been looked at. The field is the index of its block in the loop.
    Unseen(usize),
    /// The value is this recurrence, or none. A value that is still being analysed counts as none.
    Seen(Option<Recurrence>),
}

/// The analysis of one loop. Recurrences are found on demand, and remembered.
pub(super) struct Induction<'a> {
    pub prelude: Prelude<'a>,
    pub simple_loop: &'a SimpleLoop,
    pub outer: &'a LoopContext<'a>,
    /// What is known of each value of the loop. No other value has an entry.
    inside: HashMap<Value, Knowledge>,
    assumptions: Vec<Assumption>,
    separated: Separated,
    /// The loads and stores, in the order of the loop's blocks.
    pub accesses: Vec<MemoryAccess>,
    has_trapping_access: bool,
    /// For each exit before the latch, the assumption that it is never taken, if it is a bounds
    /// check.
    checks: Vec<Option<Needs>>,
    /// The number of the last iteration, counting from zero, if no earlier exit is taken.
    last: Option<Recurrence>,
    /// How many searches for a recurrence are waiting for those of their operands.
    depth: u32,
}

impl<'a> Induction<'a> {
    pub fn new(
        func: &'a mut Function,
        simple_loop: &'a SimpleLoop,
        outer: &'a LoopContext<'a>,
    ) -> Induction<'a> {
        let mut inside =
            HashMap::with_capacity_and_hasher(2 * simple_loop.size, Default::default());
        let mut accesses = Vec::new();
        for (place, &block) in simple_loop.blocks.iter().enumerate() {
            for inst in func.defined_in(block) {
                inside.insert(inst, Knowledge::Unseen(place));
                if let Some(it) = func[inst].as_access() {
                    accesses.push(MemoryAccess {
                        inst,
                        place,
                        width: it.access.width,
                        stored: it.stored,
                        address: None,
                    });
                }
            }
        }
        func.loc = func.displaced(func[simple_loop.entry.block].loc);
        let mut this = Induction {
            has_trapping_access: accesses.iter().any(|it| func[it.inst].is_trapping()),
            prelude: Prelude::new(func),
            simple_loop,
            outer,
            inside,
            assumptions: vec![Assumption::Counted],
            separated: Separated::default(),
            accesses,
            checks: Vec::new(),
            last: None,
            depth: 0,
        };
        for &exit in &simple_loop.exits {
            if exit.from + 1 == simple_loop.blocks.len() {
                this.last = this.back_edge_count(exit);
            } else {
                let check = this.assume_check_passes(exit);
                this.checks.push(check);
            }
        }
        for at in 0..this.accesses.len() {
            this.accesses[at].address = this.address(this.accesses[at].inst);
        }
        this
    }

    pub fn func(&self) -> &Function {
        self.prelude.func
    }

    pub fn is_inside(&self, value: Value) -> bool {
        self.inside.contains_key(&value)
    }

    /// Adds a *virtual* value: one that counts as computed in each iteration, but is in no block.
    /// The vectoriser uses these to describe what it wants computed in lanes.
    pub fn add_virtual(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.prelude.func.add(inst, ty);
        self.inside.insert(value, Knowledge::Seen(None));
        value
    }

    /// Returns `value` as a recurrence, if it is one under assumptions that can be tested.
    pub fn recurrence(&mut self, value: Value) -> Option<Recurrence> {
        self.assumed_recurrence(value)
            .filter(|it| self.is_testable(it.needs))
    }

    /// Returns the number of the last iteration, counting from zero, if it can be computed in the
    /// preheader.
    pub fn last_iteration(&self) -> Option<Recurrence> {
        self.last.filter(|it| self.is_testable(it.needs))
    }

    /// Returns each exit before the latch, with the testable assumptions under which it is never
    /// taken.
    pub fn checks(&self) -> impl Iterator<Item = (LoopExit, Option<Needs>)> {
        let testable = |check: &Option<Needs>| check.filter(|&it| self.is_testable(it));
        let exits = self.simple_loop.exits.iter().copied();
        exits.zip(self.checks.iter().map(testable))
    }

    /// Returns the value of a recurrence of type `ty` in the iteration whose number is the long
    /// `n`.
    pub fn in_iteration(&mut self, it: Recurrence, mut n: Sum, ty: Ty) -> Sum {
        if it.is_invariant() {
            return it.start;
        }
        if ty == Ty::Word {
            n = self.prelude.truncate(n);
        }
        let distance = self.prelude.multiply(it.step, n, ty);
        self.prelude.add(it.start, distance)
    }

    /// Returns the assumptions under which the first iteration is sure to reach the block at
    /// `place`.
    pub fn reaching(&self, place: usize) -> Option<Needs> {
        if !self.simple_loop.is_always[place] {
            return None;
        }
        let earlier = self.simple_loop.exits.partition_point(|it| it.from < place);
        let mut checks = self.checks.get(..earlier)?.iter();
        checks.try_fold(Needs::NONE, |all, &it| Some(all | it?))
    }

    /// Returns `value` as a recurrence, whether or not the assumptions that this takes can be
    /// tested.
    fn assumed_recurrence(&mut self, value: Value) -> Option<Recurrence> {
        let place = match self.inside.get(&value) {
            None => return Some(Recurrence::invariant(self.prelude.sum(value), Needs::NONE)),
            Some(&Knowledge::Seen(known)) => return known,
            Some(&Knowledge::Unseen(place)) => place,
        };
        if self.depth == DEEPEST_SEARCH {
            return None;
        }
        self.inside.insert(value, Knowledge::Seen(None));
        self.depth += 1;
        let mut found = self
            .linear(value, place)
            .or_else(|| self.invariant(value, place));
        self.depth -= 1;
        // A word's constants are kept sign-extended, so that equal words have equal sums.
        if let (Some(it), Ty::Word) = (&mut found, self.func().ty(value)) {
            for sum in [&mut it.start, &mut it.step] {
                sum.constant = (sum.constant as i32).into();
            }
        }
        self.inside.insert(value, Knowledge::Seen(found));
        found
    }

    /// Returns the recurrence of a basic induction variable, or of a linear function of
    /// recurrences.
    fn linear(&mut self, value: Value, place: usize) -> Option<Recurrence> {
        let ty = self.func().ty(value);
        let constant = |bits: u64| Recurrence::invariant((bits as i64).into(), Needs::NONE);
        match self.func()[value] {
            _ if !ty.is_int() => None,
            Inst::Param if place == 0 => self.basic(value),
            Inst::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b) => {
                let a = self.assumed_recurrence(a)?;
                let b = self.assumed_recurrence(b)?;
                self.combine(op, a, b, ty)
            }
            Inst::Binary(BinaryOp::Shl, a, count) => {
                let count = self.func().as_bits(count)? % u64::from(ty.width().bits());
                let a = self.assumed_recurrence(a)?;
                self.combine(BinaryOp::Mul, a, constant(1 << count), ty)
            }
            Inst::Unary(UnaryOp::Neg, a) => {
                let a = self.assumed_recurrence(a)?;
                self.combine(BinaryOp::Sub, constant(0), a, ty)
            }
            Inst::Unary(UnaryOp::Truncate, long) => self.truncated(long),
            Inst::Binary(BinaryOp::And, long, mask)
                if ty == Ty::Long && self.func().as_bits(mask) == Some(Width::Word.mask()) =>
            {
                let word = self.truncated(long)?;
                self.extended(word, false)
            }
            Inst::Unary(op @ (UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32), word) => {
                let word = self.assumed_recurrence(word)?;
                self.extended(word, op == UnaryOp::SignExtend32)
            }
            _ => None,
        }
    }

    /// Returns the recurrence of a parameter of the header, if its step is invariant.
    fn basic(&mut self, param: Value) -> Option<Recurrence> {
        let SimpleLoop { entry, latch, .. } = *self.simple_loop;
        let counter = Counter::of(self.func(), param, entry, &[latch])?;
        let mut step = Recurrence::invariant(counter.constant_step.into(), Needs::NONE);
        for (op, term) in counter.other_steps {
            // Analysing a term that depends on a parameter could lead back to this one.
            if !self.is_independent(term, 3) {
                return None;
            }
            let term = self
                .assumed_recurrence(term)
                .filter(|it| it.is_invariant())?;
            step = self.combine(op, step, term, self.func().ty(param))?;
        }
        Some(Recurrence {
            start: self.prelude.sum(counter.first),
            step: step.start,
            needs: step.needs,
        })
    }

    /// Whether a search of this depth shows that `value` depends on no parameter of the loop.
    fn is_independent(&self, value: Value, depth: u8) -> bool {
        let mut holds = depth > 0 && self.func()[value] != Inst::Param;
        self.func().for_each_operand(value, |it| {
            holds = holds && self.is_independent(it, depth - 1)
        });
        holds || !self.is_inside(value)
    }

    /// Adds, subtracts or multiplies two recurrences. A product is linear only if one factor is
    /// invariant.
    fn combine(
        &mut self,
        op: BinaryOp,
        a: Recurrence,
        b: Recurrence,
        ty: Ty,
    ) -> Option<Recurrence> {
        let prelude = &mut self.prelude;
        let (start, step) = match op {
            BinaryOp::Add => (prelude.add(a.start, b.start), prelude.add(a.step, b.step)),
            BinaryOp::Sub => (
                prelude.subtract(a.start, b.start),
                prelude.subtract(a.step, b.step),
            ),
            _ if b.is_invariant() => (
                prelude.multiply(a.start, b.start, ty),
                prelude.multiply(a.step, b.start, ty),
            ),
            _ if a.is_invariant() => return self.combine(op, b, a, ty),
            _ => return None,
        };
        Some(Recurrence {
            start,
            step,
            needs: a.needs | b.needs,
        })
    }

    /// Returns the recurrence of the low word of a long.
    fn truncated(&mut self, long: Value) -> Option<Recurrence> {
        let long = self.assumed_recurrence(long)?;
        let [start, step] = [long.start, long.step].map(|it| self.prelude.truncate(it));
        Some(Recurrence {
            start,
            step,
            ..long
        })
    }

    /// Returns the recurrence of an extended word. Its start and its step are extended one by one,
    /// which is right under the assumption that their sum stays within a word.
    fn extended(&mut self, word: Recurrence, is_signed: bool) -> Option<Recurrence> {
        if word.is_invariant() {
            let long = self.prelude.extend(word.start, is_signed);
            return Some(Recurrence::invariant(long, word.needs));
        }
        // The constant stays apart from the base, so that neighbouring indices share a base.
        let start = if word.start.base.is_some() {
            let base = self.prelude.extend(word.start.with_constant(0), is_signed);
            base.plus(word.start.constant)
        } else {
            self.prelude.extend(word.start, is_signed)
        };
        let long = Recurrence {
            start,
            step: self.prelude.extend(word.step, true),
            needs: word.needs,
        };
        Some(Recurrence {
            needs: long.needs | self.assume_fit(long, is_signed)?,
            ..long
        })
    }

    /// If all operands of an instruction are invariant, and it can safely run in the preheader,
    /// returns the recurrence of a copy there.
    fn invariant(&mut self, value: Value, place: usize) -> Option<Recurrence> {
        let mut inst = self.func()[value];
        let ty = self.func().ty(value);
        let effects = self.func().effects(value);
        let mut needs = match effects {
            _ if matches!(inst, Inst::Param | Inst::Store { .. }) => return None,
            _ if self.must_repeat(value) || !self.may_fault_early(value) => return None,
            Effects::NONE | Effects::THREAD => Needs::NONE,
            _ => self.reaching(place)?,
        };
        let mut is_invariant = true;
        inst.for_each_inline_operand(|operand| {
            if is_invariant
                && let Some(it) = self.assumed_recurrence(*operand)
                && it.is_invariant()
            {
                needs |= it.needs;
                *operand = self.prelude.value(it.start, self.func().ty(*operand));
            } else {
                is_invariant = false;
            }
        });
        if !is_invariant {
            return None;
        }
        // Only tests run before the assumptions are known to hold. One may need an integer that is
        // computed from floats, which could raise an exception unless its operands are right.
        let mut reads_float = false;
        self.func()
            .for_each_operand(value, |it| reads_float |= !self.func().ty(it).is_int());
        if effects.contains(Effects::TRAPS) || reads_float && ty.is_int() {
            needs = self.secure_first_iteration(needs)?;
        }
        if let Inst::Load { access, .. } = inst
            && access.mode != Mode::Invariant
            && let objects = &self.outer.objects
            && !matches!(objects.accessed_by(self.func(), value), Object::Constant(_))
        {
            needs |= self.assume_undisturbed(value, None)?;
        }
        let made = self.prelude.make(inst, ty);
        Some(Recurrence::invariant(self.prelude.sum(made), needs))
    }

    /// Returns the recurrence of the address of a load or store, with its offset added.
    fn address(&mut self, inst: Value) -> Option<Recurrence> {
        let access = self.func()[inst].as_access()?;
        let mut address = self.assumed_recurrence(access.address)?;
        address.start = address.start.plus(access.offset.into());
        Some(address)
    }

    /// Whether any fault of `value` in the first iteration may as well happen in the preheader. A
    /// trapping load must not overtake a store or anything that may fault, and nothing that may
    /// fault must overtake a trapping access.
    pub fn may_fault_early(&self, value: Value) -> bool {
        let func = self.func();
        let effects = func.effects(value);
        if !self.has_trapping_access || !effects.contains(Effects::TRAPS) {
            return true;
        }
        let is_safe = |value: Value| {
            func[value].as_access().is_some_and(|it| {
                let object = self
                    .outer
                    .objects
                    .holding(func, it.address, it.offset, it.size());
                object.is_some() && it.stored.is_none() && !it.access.is_trapping()
            })
        };
        let barrier = if effects.contains(Effects::CHECKS) {
            Effects::TRAPS
        } else {
            Effects::CHECKS
        };
        let mut earlier = self.simple_loop.values(func).take_while(|&it| it != value);
        is_safe(value) || earlier.all(|it| !func.effects(it).contains(barrier) || is_safe(it))
    }

    /// Whether another thread may be using the memory of a load or store.
    pub fn may_race(&self, access: Value) -> bool {
        self.outer.objects.may_race(self.func(), access)
    }

    /// Whether `value` is a load that has to stay in its loop, because the loop may be polling.
    pub fn must_repeat(&self, value: Value) -> bool {
        matches!(self.func()[value], Inst::Load { .. }) && self.may_race(value)
    }
}
