//! What the values of a loop are, round by round.
//!
//! A *recurrence* is a value that is `start + step * round`. Much is only one under an
//! *assumption*: that a word does not wrap, that no store hits a field which the loop reads, or that
//! a bounds check passes. A pass says which it needs, and gets tests to place in front of the loop.
//!
//! ```text
//! for (i = 0; i <= n; i++)       &s->a[k + i] is  s->a + 4 * extsw(k),  step 4,  for n + 1 rounds
//!     s->a[k + i] = 0;           if  n < INT_MAX,  k + n fits a word,  and no store hits s->a
//! ```

mod assume;
mod count;
mod cursors;
mod prelude;
mod scene;
mod shape;

pub(super) use assume::Needs;
pub(super) use cursors::Cursors;
pub(super) use prelude::{Prelude, Sum};
pub(super) use scene::Scene;
pub(super) use shape::Shape;

use super::alias::Object;
use crate::base::HashMap;
use crate::ir::{Access, BinaryOp, Effects, Function, Inst, Mode, Ty, UnaryOp, Value, Width};
use assume::Assumption;

/// A search through a loop's operands goes no deeper, so that it needs little stack.
pub(super) const DEEPEST_SEARCH: u32 = 24;

/// Why a loop is left alone.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    Tangled,
    Large,
    Effects,
    Cold,
    Uncounted,
    EarlyExit,
    Short,
    Conditional,
    Stride,
    Shared,
    Carried,
    Leftover,
    Operation,
    Overlap,
    Cost,
}

impl Refusal {
    pub fn reason(self) -> &'static str {
        match self {
            Refusal::Tangled => "it has several ways round",
            Refusal::Large => "it is too large",
            Refusal::Effects => "it has a call, a blit, or a volatile or atomic access",
            Refusal::Cold => "it is cold",
            Refusal::Uncounted => "its rounds cannot be counted",
            Refusal::EarlyExit => "it can be left early",
            Refusal::Short => "it has too few rounds",
            Refusal::Conditional => "an access or a float operation runs only in some rounds",
            Refusal::Stride => "an access does not move from one element to the next",
            Refusal::Shared => "it repeats a load of one address, as it must without `--strict`",
            Refusal::Carried => "a value that is no integer reduction passes from round to round",
            Refusal::Leftover => "a value of its last round is used after it",
            Refusal::Operation => "the machine has no vector form of an operation",
            Refusal::Overlap => "its accesses overlap, or would take too many tests",
            Refusal::Cost => "vectors would be no faster",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Recurrence {
    pub start: Sum,
    pub step: Sum,
    pub needs: Needs,
}

impl Recurrence {
    fn fixed(start: Sum, needs: Needs) -> Recurrence {
        Recurrence {
            start,
            step: Sum::ZERO,
            needs,
        }
    }

    pub fn is_fixed(self) -> bool {
        self.step == Sum::ZERO
    }
}

/// A load or a store.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub by: Value,
    /// Its block's place in the loop.
    pub place: usize,
    pub access: Access,
    pub stored: Option<Value>,
    pub address: Option<Recurrence>,
}

#[derive(Clone, Copy)]
enum Knowledge {
    /// With its block's place in the loop.
    Unseen(usize),
    Seen(Option<Recurrence>),
}

pub(super) struct Induction<'a> {
    pub prelude: Prelude<'a>,
    pub shape: &'a Shape,
    pub scene: &'a Scene<'a>,
    /// Has every value of the loop, and no other.
    inside: HashMap<Value, Knowledge>,
    assumptions: Vec<Assumption>,
    /// In order.
    pub touches: Vec<Touch>,
    /// For each way out before the latch, what is needed for it never to be taken.
    checks: Vec<Option<Needs>>,
    /// The number of the last round, from zero, unless the loop is left before its latch.
    last: Option<Recurrence>,
    /// How many searches for a recurrence are waiting for those of their operands.
    depth: u32,
}

impl<'a> Induction<'a> {
    pub fn new(func: &'a mut Function, shape: &'a Shape, scene: &'a Scene<'a>) -> Induction<'a> {
        let mut inside = HashMap::with_capacity_and_hasher(2 * shape.size, Default::default());
        let mut touches = Vec::new();
        for (place, &block) in shape.blocks.iter().enumerate() {
            for &by in func.params(block).iter().chain(func.body(block)) {
                inside.insert(by, Knowledge::Unseen(place));
                let (access, stored) = match func[by] {
                    Inst::Load { access, .. } => (access, None),
                    Inst::Store { access, value, .. } => (access, Some(value)),
                    _ => continue,
                };
                touches.push(Touch {
                    by,
                    place,
                    access,
                    stored,
                    address: None,
                });
            }
        }
        func.loc = func[shape.entry.block].loc;
        let mut this = Induction {
            prelude: Prelude::new(func),
            shape,
            scene,
            inside,
            assumptions: vec![Assumption::Counted],
            touches,
            checks: Vec::new(),
            last: None,
            depth: 0,
        };
        for &way in &shape.ways_out {
            if way.from + 1 == shape.blocks.len() {
                this.last = this.count(way);
            } else {
                let check = this.check(way);
                this.checks.push(check);
            }
        }
        for at in 0..this.touches.len() {
            this.touches[at].address = this.address(this.touches[at].by);
        }
        this
    }

    pub fn func(&self) -> &Function {
        self.prelude.func
    }

    pub fn is_inside(&self, value: Value) -> bool {
        self.inside.contains_key(&value)
    }

    /// A new value that belongs to the loop, though it has no place in it.
    pub fn imagine(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.prelude.func.add(inst, ty);
        self.inside.insert(value, Knowledge::Seen(None));
        value
    }

    /// If `value` is a recurrence under assumptions that can be tested.
    pub fn recurrence(&mut self, value: Value) -> Option<Recurrence> {
        self.hoped(value).filter(|it| self.is_testable(it.needs))
    }

    pub fn last_round(&self) -> Option<Recurrence> {
        self.last.filter(|it| self.is_testable(it.needs))
    }

    /// Each way out before the latch, with what is needed for it never to be taken.
    pub fn checks(&self) -> impl Iterator<Item = (shape::WayOut, Option<Needs>)> {
        let checks = self
            .checks
            .iter()
            .map(|it| it.filter(|&it| self.is_testable(it)));
        self.shape.ways_out.iter().copied().zip(checks)
    }

    /// The value in a given round.
    pub fn in_round(&mut self, it: Recurrence, round: Sum, ty: Ty) -> Sum {
        if it.is_fixed() {
            return it.start;
        }
        let round = if ty == Ty::Word {
            self.prelude.truncate(round)
        } else {
            round
        };
        let distance = self.prelude.multiply(it.step, round, ty);
        self.prelude.add(it.start, distance)
    }

    /// What is needed for the first round to be sure to reach the block at `place`.
    pub fn reaching(&self, place: usize) -> Option<Needs> {
        self.shape.is_always[place].then_some(())?;
        let earlier = self
            .shape
            .ways_out
            .iter()
            .take_while(|it| it.from < place)
            .count();
        let checks = self.checks.get(..earlier)?;
        checks
            .iter()
            .try_fold(Needs::NONE, |all, &it| Some(all | it?))
    }

    fn hoped(&mut self, value: Value) -> Option<Recurrence> {
        let place = match self.inside.get(&value) {
            None => return Some(Recurrence::fixed(self.prelude.sum(value), Needs::NONE)),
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
            .or_else(|| self.unchanging(value, place));
        self.depth -= 1;
        if let (Some(it), Ty::Word) = (&mut found, self.func().ty(value)) {
            for sum in [&mut it.start, &mut it.step] {
                sum.constant = (sum.constant as i32).into();
            }
        }
        self.inside.insert(value, Knowledge::Seen(found));
        found
    }

    fn linear(&mut self, value: Value, place: usize) -> Option<Recurrence> {
        let ty = self.func().ty(value);
        let constant = |bits: u64| Recurrence::fixed((bits as i64).into(), Needs::NONE);
        match self.func()[value] {
            _ if ty.is_float() => None,
            Inst::Param if place == 0 => {
                let (func, shape) = (self.func(), self.shape);
                let index = func
                    .params(shape.header())
                    .iter()
                    .position(|&it| it == value)?;
                let [first, next] = [shape.entry, shape.latch].map(|it| func.arg(it.edge(), index));
                let step = self.distance(value, next, 4)?;
                Some(Recurrence {
                    start: self.prelude.sum(first),
                    step: step.start,
                    needs: step.needs,
                })
            }
            Inst::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b) => {
                let (a, b) = (self.hoped(a)?, self.hoped(b)?);
                self.combine(op, a, b, ty)
            }
            Inst::Binary(BinaryOp::Shl, a, count) => {
                let (count, a) = (
                    self.func().as_bits(count)? % u64::from(ty.width().bits()),
                    self.hoped(a)?,
                );
                self.combine(BinaryOp::Mul, a, constant(1 << count), ty)
            }
            Inst::Unary(UnaryOp::Neg, a) => {
                let a = self.hoped(a)?;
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
                let word = self.hoped(word)?;
                self.extended(word, op == UnaryOp::SignExtend32)
            }
            _ => None,
        }
    }

    /// How far `value` is beyond `param`, if no round changes that.
    fn distance(&mut self, param: Value, value: Value, depth: u8) -> Option<Recurrence> {
        if value == param {
            return Some(Recurrence::fixed(Sum::ZERO, Needs::NONE));
        }
        let Inst::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) = self.func()[value] else {
            return None;
        };
        let depth = depth.checked_sub(1)?;
        let (so_far, more) = match self.distance(param, a, depth) {
            Some(so_far) => (so_far, b),
            None if op == BinaryOp::Add => (self.distance(param, b, depth)?, a),
            None => return None,
        };
        // A search from here could come back to the parameter, which is not known yet.
        let more = self
            .is_independent(more, depth)
            .then(|| self.hoped(more))??;
        more.is_fixed().then_some(())?;
        self.combine(op, so_far, more, self.func().ty(param))
    }

    fn is_independent(&self, value: Value, depth: u8) -> bool {
        let mut holds = depth > 0 && self.func()[value] != Inst::Param;
        self.func().for_each_operand(value, |it| {
            holds = holds && self.is_independent(it, depth - 1)
        });
        holds || !self.is_inside(value)
    }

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
            _ if b.is_fixed() => (
                prelude.multiply(a.start, b.start, ty),
                prelude.multiply(a.step, b.start, ty),
            ),
            _ if a.is_fixed() => return self.combine(op, b, a, ty),
            _ => return None,
        };
        Some(Recurrence {
            start,
            step,
            needs: a.needs | b.needs,
        })
    }

    fn truncated(&mut self, long: Value) -> Option<Recurrence> {
        let long = self.hoped(long)?;
        let [start, step] = [long.start, long.step].map(|it| self.prelude.truncate(it));
        Some(Recurrence {
            start,
            step,
            ..long
        })
    }

    /// Extends the parts of a word one by one. If their sum stays within a word, it is the word.
    fn extended(&mut self, word: Recurrence, is_signed: bool) -> Option<Recurrence> {
        if word.is_fixed() {
            return Some(Recurrence::fixed(
                self.prelude.extend(word.start, is_signed),
                word.needs,
            ));
        }
        let start = match word.start.base {
            Some(_) => self
                .prelude
                .extend(
                    Sum {
                        constant: 0,
                        ..word.start
                    },
                    is_signed,
                )
                .plus(word.start.constant),
            None => self.prelude.extend(word.start, is_signed),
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

    /// An instruction whose operands no round changes.
    fn unchanging(&mut self, value: Value, place: usize) -> Option<Recurrence> {
        let (mut inst, ty) = (self.func()[value], self.func().ty(value));
        let mut needs = match self.func().effects(value) {
            _ if matches!(inst, Inst::Param | Inst::Store { .. }) => return None,
            _ if self.must_repeat(value) => return None,
            Effects::NONE | Effects::THREAD => Needs::NONE,
            _ => self.reaching(place)?,
        };
        let mut is_fixed = true;
        inst.for_each_inline_operand(|operand| {
            match is_fixed.then(|| self.hoped(*operand)).flatten() {
                Some(it) if it.is_fixed() => {
                    needs |= it.needs;
                    *operand = self.prelude.value(it.start, self.func().ty(*operand));
                }
                _ => is_fixed = false,
            }
        });
        is_fixed.then_some(())?;
        if self
            .func()
            .effects(value)
            .intersects(Effects::TRAPS | Effects::FLOAT)
        {
            needs = self.secure_first_round(needs)?;
        }
        if let Inst::Load { access, .. } = inst
            && access.mode != Mode::Invariant
            && !matches!(self.scene.object(self.func(), value), Object::Constant(_))
        {
            needs |= self.assume_undisturbed(value, None)?;
        }
        let made = self.prelude.make(inst, ty);
        Some(Recurrence::fixed(self.prelude.sum(made), needs))
    }

    fn address(&mut self, touch: Value) -> Option<Recurrence> {
        let (_, address, offset) = self.func()[touch].as_access()?;
        let base = self.hoped(address)?;
        Some(Recurrence {
            start: base.start.plus(offset.into()),
            ..base
        })
    }

    /// Whether `value` is a load that has to stay in its loop, because it may be polling.
    pub fn must_repeat(&self, value: Value) -> bool {
        let (func, context) = (self.func(), self.scene.context);
        matches!(func[value], Inst::Load { .. })
            && self.scene.objects(func).may_race(func, context, value)
    }
}
