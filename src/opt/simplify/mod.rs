//! The main scalar optimisation: dominator-based value numbering, combined with constant folding,
//! algebraic rules, redundant load elimination and the deciding of branches.
//!
//! It is one walk down the dominator tree. Every instruction is rebuilt through
//! [`Simplifier::make`], as are those that the rules put in its place. So operands are always in
//! their simplest form, and nothing needs a second look.
//!
//! A later run visits only the blocks that have changed since the last one. The editor tracks
//! those.
//!
//! The pass needs SSA form, and [sweeps](sweep()) when it is done. It leaves instructions in
//! a canonical form that later passes rely on: a constant is the second operand, a constant is
//! added and never subtracted, a constant shift count is less than the width, and a branch tests a
//! comparison. It leaves the vectoriser's 256-bit operations as they are.

mod arithmetic;
mod bits;
mod bytes;
mod compare;
mod convert;
mod divide;
mod environment;
mod idioms;
mod lanes;
mod memory;
mod vector;

use super::alias::Objects;
use super::bounds::Bounds;
use super::{Context, Outcome};
use crate::base::{HashMap, Id, IdVec, Reused, reused};
use crate::ir::analysis::{Cfg, Dominators, Pred};
use crate::ir::fold::{self, Outcomes, Rounding};
use crate::ir::{
    BinaryOp, Block, Cond, Exit, Function, Inst, Lane, Ty, UnaryOp, Value, VectorOp, sweep,
};
use environment::{Environment, Environments};

/// How many rules may be nested. Some could otherwise follow a chain of any length to its start.
const DEEPEST_REWRITE: u32 = 32;

/// Where a fact holds: in the blocks that `block` dominates. A fact about floats or thread-locals
/// also holds only within one [`environment`], a part of the function in which no call comes.
#[derive(Clone, Copy)]
struct Scope {
    block: Block,
    environment: Environment,
}

struct Simplifier<'a> {
    func: &'a mut Function,
    dominators: &'a Dominators,
    context: &'a Context<'a>,
    /// The block that is being visited.
    block: Block,
    /// The visited block's new body, so far.
    body: Reused<Vec<Value>>,
    /// How many rules are nested at present.
    depth: u32,
    /// The value that computes each instruction. In a preorder walk, an entry that has gone out of
    /// scope never comes back into it, so entries here and in the next two maps are simply
    /// overwritten.
    numbered: Reused<HashMap<(Inst, Ty), (Value, Scope)>>,
    /// What branches have shown about how two values compare.
    facts: Reused<HashMap<(Value, Value), (Outcomes, Scope)>>,
    /// What branches have shown about a value's range, with the block from which that holds.
    bounds: Reused<HashMap<Value, (Bounds, Block)>>,
    /// The bits of each value that might be set.
    possible: Reused<IdVec<Value, u64>>,
    memory: memory::Memory,
    environments: Environments,
    objects: Objects<'a>,
    /// For each edge, by position, whether it has been visited and may be taken.
    is_taken: Reused<Vec<bool>>,
    /// The visited blocks that are the targets of back edges.
    headers: Reused<Vec<Block>>,
    /// The blocks whose exits have been decided, each with the position of its edge. The graph is
    /// changed only at the end, so that the analyses stay valid.
    decided: Reused<Vec<(Block, usize)>>,
    /// Whether the vectoriser may have made 256-bit vectors.
    has_wide_vectors: bool,
    is_changed: bool,
}

pub(crate) fn simplify(func: &mut Function, context: &Context) -> Outcome {
    let cfg = &*func.cfg();
    let dominators = &*func.dominators();
    let mut simplifier = Simplifier {
        dominators,
        context,
        block: func.entry(),
        body: reused!(Vec<Value>),
        depth: 0,
        numbered: reused!(HashMap<(Inst, Ty), (Value, Scope)>),
        facts: reused!(HashMap<(Value, Value), (Outcomes, Scope)>),
        bounds: reused!(HashMap<Value, (Bounds, Block)>),
        possible: reused!(IdVec<Value, u64>, func.values.len() + 16, u64::MAX),
        memory: memory::Memory::new(func.block_count()),
        environments: Environments::new(func.block_count()),
        objects: Objects::new(func, context),
        is_taken: reused!(Vec<bool>, func.edge_limit(), false),
        headers: reused!(Vec<Block>),
        decided: reused!(Vec<(Block, usize)>),
        has_wide_vectors: func.blocks().any(|it| func[it].is_vectorised),
        is_changed: false,
        func,
    };
    // Growing the table step by step would cost a large function more than its lookups.
    simplifier
        .numbered
        .reserve(simplifier.func.values.len() / 4);
    let mut preds = reused!(Vec<Pred>);
    let mut unreached = None;
    for &block in &dominators.preorder {
        let is_cut_off = unreached.is_some_and(|it| dominators.dominates(it, block));
        if !is_cut_off && !simplifier.visit_block(cfg, block, &mut preds) {
            unreached = Some(block);
        }
    }
    // What a loop passes back to a parameter may have turned out to be its first value.
    for at in 0..simplifier.headers.len() {
        let block = simplifier.headers[at];
        simplifier.block = block;
        preds.clear();
        preds.extend_from_slice(cfg.preds(block));
        preds.retain(|it| simplifier.is_taken[it.edge()]);
        simplifier.visit_params(&preds, true);
    }
    let Simplifier {
        decided,
        is_changed,
        ..
    } = simplifier;
    for &(block, edge) in &decided {
        func.decide(block, edge);
    }
    let has_swept = sweep(func);
    Outcome::OPENED.only_if(is_changed || has_swept || !decided.is_empty())
}

impl Simplifier<'_> {
    /// Simplifies a block, if it can be reached, and returns whether it can. `preds` is a buffer.
    fn visit_block(&mut self, cfg: &Cfg, block: Block, preds: &mut Vec<Pred>) -> bool {
        self.block = block;
        let is_later = |pred: &Pred| cfg.rank(pred.block) >= cfg.rank(block);
        let preds = match cfg.preds(block) {
            [only] if !self.is_taken[only.edge()] => return false,
            all @ ([] | [_]) => all,
            all => {
                preds.clear();
                preds.extend(
                    all.iter()
                        .filter(|it| is_later(it) || self.is_taken[it.edge()]),
                );
                // A back edge from a block that this one dominates is no way to reach it first.
                if preds
                    .iter()
                    .all(|it| is_later(it) && self.dominators.dominates(block, it.block))
                {
                    return false;
                }
                preds
            }
        };
        let is_cyclic = preds.last().is_some_and(is_later);
        if is_cyclic {
            self.headers.push(block);
        }
        // The ends of later blocks are not known yet, so a cycle starts with no knowledge.
        let known_preds = if is_cyclic { &[] } else { preds };
        self.environments.enter(known_preds);
        // An argument that only later blocks pass has yet to be simplified, so no rule may see it.
        if !self.func[block].params.is_empty() && !preds.iter().all(is_later) {
            self.visit_params(preds, is_cyclic);
        }
        if let [only] = known_preds {
            self.learn(*only);
        }
        let is_skipped = self.can_skip(block);
        if is_skipped {
            self.skip_body();
        } else {
            self.memory.enter(known_preds);
            for at in self.func[block].body.positions() {
                self.visit(self.func.at(at));
            }
        }
        self.visit_exit();
        self.memory.leave(block);
        self.environments.leave(block);
        if is_skipped {
            for value in self.body.drain(..) {
                self.func.append(block, value);
            }
        } else {
            self.func.set_body(block, &self.body);
            self.body.clear();
        }
        self.func.set_simplified(block, true);
        true
    }

    /// Whether a block's body can be left as it is: it has been simplified before, and neither it
    /// nor any of its operands has changed since. A block that leads to a changed one is visited
    /// too, so that its values are at hand there.
    fn can_skip(&self, block: Block) -> bool {
        let func = &*self.func;
        if !func[block].is_simplified
            || func
                .edges(block)
                .iter()
                .any(|it| !func[it.target].is_simplified)
        {
            return false;
        }
        let mut is_stale = false;
        for &value in func.body(block) {
            func.for_each_operand(value, |it| is_stale |= matches!(func[it], Inst::Copy(_)));
            // Rules rely on shift counts being in range. Checking that here means that a wrong
            // `is_simplified` can only cost speed.
            if let Some((op, _, count)) = self.with_constant(value) {
                is_stale |= op.is_shift() && count >= func.ty(value).width().bits().into();
            }
        }
        !is_stale
    }

    /// Passes over the current block's body, and finds only its known bits and its calls.
    fn skip_body(&mut self) {
        self.memory.clear();
        for &value in self.func.body(self.block) {
            let possible = self.derive_possible(value);
            self.possible[value] = possible;
            if self.context.callees.changes_environment(self.func, value) {
                self.environments.renew();
            }
        }
    }

    /// Replaces each parameter that is always passed one value, or itself, with that value. For the
    /// others, it merges the known bits of their arguments.
    fn visit_params(&mut self, preds: &[Pred], is_cyclic: bool) {
        for (index, at) in self.func[self.block].params.positions().enumerate() {
            let func = &*self.func;
            let param = func.at(at);
            if func[param] != Inst::Param {
                continue;
            }
            let args = preds
                .iter()
                .map(|pred| func.resolve(func.arg(pred.edge(), index)));
            let mut others = args.filter(|&arg| arg != param);
            let Some(first) = others.next() else {
                continue;
            };
            if others.clone().all(|arg| arg == first) {
                self.func[param] = Inst::Copy(first);
                self.is_changed = true;
            } else if !is_cyclic {
                self.possible[param] =
                    others.fold(self.possible(first), |all, arg| all | self.possible(arg));
            }
        }
    }

    /// Records what the branch at `pred`, the block's only predecessor, has shown.
    fn learn(&mut self, pred: Pred) {
        let from = self.func[pred.block];
        if let Exit::Branch(condition) = from.exit
            && let Inst::Compare(cond, a, b) = self.func[condition]
            && self.is_current(condition)
        {
            let holds = pred.edge() == from.edges.positions().start;
            let relation = if holds { Some(cond) } else { cond.negated() };
            // Most tests are for equality, and their failure says next to nothing about a range.
            if let Some(relation) = relation
                && relation != Cond::Ne
                && !relation.is_float()
                && let Some(bits) = self.func.as_bits(b)
            {
                let whole = Bounds::whole(self.func.ty(a).width());
                let bounds = self
                    .found_bounds(a)
                    .unwrap_or(whole)
                    .limited(relation, bits);
                self.bounds.insert(a, (bounds, self.block));
            }
            let found = Outcomes::of(cond, holds);
            let known = self.fact(a, b).map_or(found, |earlier| earlier.and(found));
            let scope = self.scope();
            self.facts.insert((a, b), (known, scope));
        }
    }

    /// Returns the bounds that dominating branches have put on `value`.
    fn found_bounds(&self, value: Value) -> Option<Bounds> {
        let &(bounds, block) = self.bounds.get(&value)?;
        self.dominators
            .dominates(block, self.block)
            .then_some(bounds)
    }

    /// Returns what dominating branches have shown about how `a` compares with `b`.
    fn fact(&self, a: Value, b: Value) -> Option<Outcomes> {
        let &(outcomes, scope) = self.facts.get(&(a, b))?;
        self.is_in(scope, || self.func.ty(a).is_float())
            .then_some(outcomes)
    }

    fn scope(&self) -> Scope {
        Scope {
            block: self.block,
            environment: self.environments.current,
        }
    }

    /// Whether a fact of this scope holds at the current point.
    #[inline]
    fn is_in(&self, scope: Scope, needs_environment: impl FnOnce() -> bool) -> bool {
        self.dominators.dominates(scope.block, self.block)
            && (scope.environment == self.environments.current || !needs_environment())
    }

    /// Whether computing `value` again here would do just the same. A float operation might not,
    /// after a call.
    fn is_current(&self, value: Value) -> bool {
        let key = (self.func[value], self.func.ty(value));
        if !self.func.effects(value).needs_environment() {
            return true;
        }
        let found = self.numbered.get(&key);
        found.is_some_and(|&(found, scope)| found == value && self.is_in(scope, || true))
    }

    /// Simplifies one instruction. It is either placed in the new body, or becomes a copy.
    #[inline]
    fn visit(&mut self, value: Value) {
        self.func.loc = self.func.values[value].loc;
        self.func
            .map_operands(value, |func, operand| func.resolve(operand));
        let original = self.func[value];
        let same = match original {
            // The rules are for 128 bits. Any access that is passed over here must be forgotten.
            _ if self.has_wide_vectors && self.involves_wide_vector(value) => {
                self.memory.clear();
                self.place(value)
            }
            inst @ (Inst::Unary(..)
            | Inst::Binary(..)
            | Inst::Compare(..)
            | Inst::Select(..)
            | Inst::Overflows(..)
            | Inst::Fma(..)
            | Inst::Pair(..)
            | Inst::Vector(..)
            | Inst::ThreadLocal(_)) => self.build(inst, self.func.ty(value), Some(value)),
            _ => self.visit_memory(value),
        };
        if same != value {
            self.func[value] = Inst::Copy(same);
        }
        self.is_changed = self.is_changed || self.func[value] != original;
    }

    fn involves_wide_vector(&self, value: Value) -> bool {
        let mut is_wide = self.func.ty(value) == Ty::V256;
        self.func
            .for_each_operand(value, |it| is_wide |= self.func.ty(it) == Ty::V256);
        is_wide
    }

    /// Simplifies the block's terminator, and marks the edges that it may take.
    fn visit_exit(&mut self) {
        let data = self.func[self.block];
        self.func.loc = data.loc;
        if let Exit::Branch(original) = data.exit {
            let mut condition = self.func.resolve(original);
            // A comparison that has just been placed could not be decided, so it needs no second
            // look.
            let is_fresh = self.body.last() == Some(&condition)
                && matches!(self.func[condition], Inst::Compare(..));
            if !is_fresh {
                condition = self.condition(condition);
            }
            let condition = self.overflow_test(condition).unwrap_or(condition);
            self.is_changed |= condition != original;
            self.func.map_exit_operands(self.block, |_, _| condition);
        }
        let func = &*self.func;
        match func.edge_taken(self.block, |it| func.as_bits(func.resolve(it))) {
            Some(edge) => {
                self.is_taken[edge] = true;
                self.decided.push((self.block, edge));
            }
            None => self.is_taken[data.edges.positions()].fill(true),
        }
    }

    /// Returns the simplest value that equals a pure instruction, and places whatever that needs.
    fn make(&mut self, inst: Inst, ty: Ty) -> Value {
        if self.depth >= DEEPEST_REWRITE {
            return self.make_as_it_is(inst, ty);
        }
        self.depth += 1;
        let value = self.build(inst, ty, None);
        self.depth -= 1;
        value
    }

    /// Works as `make` does, but applies only the rule that the others rely on: a constant count is
    /// less than the width.
    #[cold]
    fn make_as_it_is(&mut self, mut inst: Inst, ty: Ty) -> Value {
        if let Inst::Binary(op, _, count) = &mut inst
            && op.is_shift()
            && let Some(bits) = self.func.as_bits(*count)
        {
            *count = self
                .func
                .bits(bits % u64::from(ty.width().bits()), Ty::Word);
        }
        self.number(self.ordered(inst, ty), ty, None)
    }

    /// Does the work of `make`. If no rule applies and no earlier value equals the instruction, it
    /// is stored in `existing`, or else in a new value.
    fn build(&mut self, inst: Inst, ty: Ty, existing: Option<Value>) -> Value {
        let inst = self.ordered(inst, ty);
        self.rewrite(inst, ty)
            .unwrap_or_else(|| self.number(inst, ty, existing))
    }

    /// Value numbering: returns an earlier value that computes just this instruction, or else
    /// places one.
    #[inline]
    fn number(&mut self, inst: Inst, ty: Ty, existing: Option<Value>) -> Value {
        let here = self.scope();
        let value = existing.unwrap_or(Value::new(self.func.values.len()));
        let known = self.numbered.entry((inst, ty)).or_insert((value, here));
        let (earlier, scope) = *known;
        if earlier != value
            && self.dominators.dominates(scope.block, here.block)
            // Comparing again is cheaper than keeping the result as a number.
            && (scope.block == here.block || !matches!(inst, Inst::Compare(cond, ..) if !cond.is_float()))
            && (scope.environment == here.environment
                || !self.func.effects(earlier).needs_environment())
        {
            return earlier;
        }
        *known = (value, here);
        match existing {
            Some(_) => self.func[value] = inst,
            None => _ = self.func.add(inst, ty),
        }
        self.place(value)
    }

    /// Appends an instruction to the new body, and computes its known bits.
    #[inline]
    fn place(&mut self, value: Value) -> Value {
        if self.possible.len() < self.func.values.len() {
            self.possible.resize(self.func.values.len() + 64, u64::MAX);
        }
        let possible = self.derive_possible(value);
        self.possible[value] = possible;
        self.body.push(value);
        value
    }

    /// Puts commutative operands in canonical order: a number goes second and an address first, and
    /// otherwise the older operand goes first.
    #[inline(always)]
    fn ordered(&self, inst: Inst, ty: Ty) -> Inst {
        let rank = |value: Value| match self.func[value] {
            // Constants are not ranked by age, which differs between text and the builder.
            Inst::Bits(_) | Inst::Lanes(..) => (2, None),
            inst if inst.is_constant() => (0, None),
            _ => (1, Some(value)),
        };
        match inst {
            Inst::Binary(op, a, b)
                if op.is_commutative() && !ty.is_float() && rank(a) > rank(b) =>
            {
                Inst::Binary(op, b, a)
            }
            Inst::Overflows(it, a, b) if it.op.is_commutative() && rank(a) > rank(b) => {
                Inst::Overflows(it, b, a)
            }
            Inst::Compare(cond, a, b) if rank(a) > rank(b) => Inst::Compare(cond.swapped(), b, a),
            Inst::Vector(VectorOp::Compare(cond), lane, [a, b, c]) if rank(a) > rank(b) => {
                Inst::Vector(VectorOp::Compare(cond.swapped()), lane, [b, a, c])
            }
            Inst::Vector(op, lane, [a, b, c])
                if op.is_commutative() && !lane.is_float() && rank(a) > rank(b) =>
            {
                Inst::Vector(op, lane, [b, a, c])
            }
            _ => inst,
        }
    }

    /// Folds an instruction or applies a rule to it. Returns `None` if it is as simple as it can
    /// be.
    #[inline]
    fn rewrite(&mut self, inst: Inst, ty: Ty) -> Option<Value> {
        let func = &*self.func;
        if let Some(bits) = fold::inst(func, inst, ty, Rounding::Unknown, |it| func.as_bits(it)) {
            return Some(self.func.bits(bits, ty));
        }
        match inst {
            Inst::Unary(op, a) => self.rewrite_unary(op, ty, a),
            Inst::Binary(op, a, b) => match (self.func.as_bits(a), self.func.as_bits(b)) {
                (Some(_), Some(_)) => None,
                (_, Some(bits)) if ty.is_float() => self.rewrite_float(op, ty, a, bits),
                _ if ty.is_float() => None,
                (_, Some(bits)) => self.rewrite_with_constant(op, ty, a, bits),
                _ => self.rewrite_binary(op, ty, a, b),
            },
            Inst::Compare(..) | Inst::Overflows(..) if ty == Ty::Long => {
                let word = self.make(inst, Ty::Word);
                Some(self.unary(UnaryOp::ZeroExtend32, ty, word))
            }
            Inst::Compare(cond, a, b) => self.rewrite_compare(cond, a, b),
            Inst::Overflows(overflow, a, b) => self
                .decide_overflow(overflow, a, b)
                .map(|it| self.func.bits(it.into(), ty)),
            Inst::Pair(low, high) => self.rewrite_pair(low, high),
            Inst::Select(condition, then, otherwise) => {
                self.rewrite_select(condition, then, otherwise)
            }
            Inst::Vector(op, lane, operands) => self.rewrite_vector(op, lane, operands),
            _ => None,
        }
    }

    fn unary(&mut self, op: UnaryOp, ty: Ty, a: Value) -> Value {
        self.make(Inst::Unary(op, a), ty)
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.make(Inst::Binary(op, a, b), self.func.ty(a))
    }

    fn binary_with(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.func.bits(bits, op.second_type(self.func.ty(a)));
        self.binary(op, a, b)
    }

    fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Value {
        self.make(Inst::Compare(cond, a, b), Ty::Word)
    }

    fn compare_with(&mut self, cond: Cond, a: Value, bits: u64) -> Value {
        let b = self.func.bits(bits, self.func.ty(a));
        self.compare(cond, a, b)
    }

    fn vector(&mut self, op: VectorOp, lane: Lane, operands: &[Value]) -> Value {
        let ty = op.scalar_result(lane).unwrap_or(Ty::V128);
        self.make(Inst::vector(op, lane, operands), ty)
    }

    /// If `value` is an operation with a constant second operand, returns its operator, its first
    /// operand and that constant.
    #[inline]
    fn with_constant(&self, value: Value) -> Option<(BinaryOp, Value, u64)> {
        let Inst::Binary(op, a, b) = self.func[value] else {
            return None;
        };
        Some((op, a, self.func.as_bits(b)?))
    }
}
