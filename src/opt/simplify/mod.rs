//! One sweep down the dominator tree that folds constants, applies algebra, numbers values,
//! forwards loads and decides branches.
//!
//! Every instruction is rebuilt through [`Simplifier::make`], as are those that the rules put in
//! its place, so operands are always in their simplest form and nothing needs a second look.

mod arithmetic;
mod bits;
mod bytes;
mod compare;
mod convert;
mod divide;
mod environment;
mod idioms;
mod memory;

use super::alias::Objects;
use super::bounds::Bounds;
use super::{Context, Outcome};
use crate::base::{HashMap, Id, IdVec};
use crate::ir::analysis::{Cfg, Dominators, Pred};
use crate::ir::fold::{self, Outcomes, Rounding};
use crate::ir::{BinaryOp, Block, Cond, Exit, Function, Inst, Ty, UnaryOp, Value};
use environment::{Environment, Environments};

/// How far one rule may lead to another. Some could follow a chain of any length to its start.
const DEEPEST_REWRITE: u32 = 32;

/// Where something is known: in what `block` dominates, and for floats and thread-locals only while
/// the environment stays the same.
#[derive(Clone, Copy)]
struct Scope {
    block: Block,
    environment: Environment,
}

struct Simplifier<'a> {
    func: &'a mut Function,
    dominators: &'a Dominators,
    context: &'a Context<'a>,
    block: Block,
    body: Vec<Value>,
    /// How many rules are waiting for what they have asked to be made.
    depth: u32,
    /// Entries of these three hold where their block dominates. In a preorder, one that has stopped
    /// holding never will again, so they are simply overwritten.
    numbered: HashMap<(Inst, Ty), (Value, Scope)>,
    facts: HashMap<(Value, Value), (Outcomes, Scope)>,
    bounds: HashMap<Value, (Bounds, Block)>,
    /// The bits of each value that might be set.
    possible: IdVec<Value, u64>,
    memory: memory::Memory,
    environments: Environments,
    objects: Objects,
    /// By position, the edges that have been seen and can be taken.
    is_taken: Vec<bool>,
    live_preds: Vec<Pred>,
    /// The blocks that close cycles.
    headers: Vec<Block>,
    /// Exits that have been decided, with the position of their edge. They change at the end.
    decided: Vec<(Block, usize)>,
}

pub(crate) fn simplify(func: &mut Function, context: &Context) -> Outcome {
    let (cfg, dominators) = (&*func.cfg(), &*func.dominators());
    let size = func
        .blocks()
        .map(|block| func[block].body.len())
        .sum::<usize>();
    let mut simplifier = Simplifier {
        dominators,
        context,
        block: func.entry(),
        body: Vec::with_capacity(32),
        depth: 0,
        numbered: HashMap::with_capacity_and_hasher(size * 2 / 3, Default::default()),
        facts: HashMap::with_capacity_and_hasher(cfg.order.len() / 2, Default::default()),
        bounds: HashMap::default(),
        possible: IdVec::filled(func.values.len() + size / 2, u64::MAX),
        memory: memory::Memory::new(func.block_count()),
        environments: Environments::new(func.block_count()),
        objects: Objects::new(func),
        is_taken: vec![false; func.edge_limit()],
        live_preds: Vec::with_capacity(8),
        headers: Vec::new(),
        decided: Vec::new(),
        func,
    };
    let mut unreached = None;
    for &block in &dominators.preorder {
        let is_cut_off = unreached.is_some_and(|it| dominators.dominates(it, block));
        if !is_cut_off && !simplifier.visit_block(cfg, block) {
            unreached = Some(block);
        }
    }
    // What a loop passes back may have turned out to be what it started from.
    for block in std::mem::take(&mut simplifier.headers) {
        simplifier.block = block;
        let preds = Vec::from_iter(
            cfg.preds(block)
                .iter()
                .copied()
                .filter(|it| simplifier.is_taken[it.edge()]),
        );
        simplifier.visit_params(&preds, true);
    }
    let decided = simplifier.decided;
    for &(block, edge) in &decided {
        func.decide(block, edge);
    }
    Outcome::rewritten(true)
}

impl Simplifier<'_> {
    /// Tells whether the block may be reached.
    fn visit_block(&mut self, cfg: &Cfg, block: Block) -> bool {
        self.block = block;
        let is_later = |pred: &Pred| cfg.rank(pred.block) >= cfg.rank(block);
        let mut preds = std::mem::take(&mut self.live_preds);
        preds.clear();
        preds.extend(
            cfg.preds(block)
                .iter()
                .filter(|pred| is_later(pred) || self.is_taken[pred.edge()]),
        );
        let is_entered =
            |pred: &Pred| !is_later(pred) || !self.dominators.dominates(block, pred.block);
        let is_reached = block == self.func.entry() || preds.iter().any(is_entered);
        if is_reached {
            let is_cyclic = preds.last().is_some_and(is_later);
            self.headers.extend(is_cyclic.then_some(block));
            self.memory.enter(if is_cyclic { &[] } else { &preds });
            self.environments
                .enter(if is_cyclic { &[] } else { &preds });
            // What only later blocks pass has yet to be simplified, and no rule may see it.
            if !self.func[block].params.is_empty() && !preds.iter().all(is_later) {
                self.visit_params(&preds, is_cyclic);
            }
            if let ([only], false) = (&preds[..], is_cyclic) {
                self.learn(*only);
            }
            for at in self.func[block].body.positions() {
                self.visit(self.func.at(at));
            }
            self.visit_exit();
            self.memory.leave(block);
            self.environments.leave(block);
            self.func.set_body(block, &self.body);
            self.body.clear();
        }
        self.live_preds = preds;
        is_reached
    }

    /// A parameter that is always passed the same value, or itself, is that value.
    fn visit_params(&mut self, preds: &[Pred], is_cyclic: bool) {
        for (index, at) in self.func[self.block].params.positions().enumerate() {
            let (func, param) = (&*self.func, self.func.at(at));
            let args = preds
                .iter()
                .map(|pred| func.resolve(func.arg(pred.edge(), index)));
            let mut others = args.filter(|&arg| arg != param);
            let Some(first) = others.next().filter(|_| func[param] == Inst::Param) else {
                continue;
            };
            if others.clone().all(|arg| arg == first) {
                self.func[param] = Inst::Copy(first);
            } else if !is_cyclic {
                self.possible[param] =
                    others.fold(self.possible(first), |all, arg| all | self.possible(arg));
            }
        }
    }

    /// Records what the branch that leads here has found.
    fn learn(&mut self, pred: Pred) {
        let from = self.func[pred.block];
        if let Exit::Branch(condition) = from.exit
            && let Inst::Compare(cond, a, b) = self.func[condition]
            && self.is_current(condition)
        {
            let holds = pred.edge() == from.edges.positions().start;
            let relation = if holds { Some(cond) } else { cond.negated() };
            // Most tests are for equality, and their failure says next to nothing of a range.
            if let (Some(relation), Some(bits)) = (
                relation.filter(|&it| it != Cond::Ne && !it.is_float()),
                self.func.as_bits(b),
            ) {
                let bounds = self
                    .found_bounds(a)
                    .unwrap_or(Bounds::whole(self.func.ty(a).width()));
                self.bounds
                    .insert(a, (bounds.limited(relation, bits), self.block));
            }
            let found = Outcomes::of(cond, holds);
            let known = self.fact(a, b).map_or(found, |earlier| earlier.and(found));
            self.facts.insert((a, b), (known, self.scope()));
        }
    }

    fn found_bounds(&self, value: Value) -> Option<Bounds> {
        let &(bounds, block) = self.bounds.get(&value)?;
        self.dominators
            .dominates(block, self.block)
            .then_some(bounds)
    }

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

    #[inline]
    fn is_in(&self, scope: Scope, needs_environment: impl FnOnce() -> bool) -> bool {
        self.dominators.dominates(scope.block, self.block)
            && (scope.environment == self.environments.current || !needs_environment())
    }

    /// Whether computing `value` again here would do just the same.
    fn is_current(&self, value: Value) -> bool {
        let key = (self.func[value], self.func.ty(value));
        !self.func.effects(value).needs_environment()
            || (self.numbered.get(&key))
                .is_some_and(|&(found, scope)| found == value && self.is_in(scope, || true))
    }

    #[inline]
    fn visit(&mut self, value: Value) {
        self.func.loc = self.func.values[value].loc;
        self.func
            .map_operands(value, |func, operand| func.resolve(operand));
        let same = match self.func[value] {
            inst @ (Inst::Unary(..)
            | Inst::Binary(..)
            | Inst::Compare(..)
            | Inst::Select(..)
            | Inst::Overflows(..)
            | Inst::Fma(..)
            | Inst::Pair(..)
            | Inst::ThreadLocal(_)) => self.build(inst, self.func.ty(value), Some(value)),
            _ => self.visit_memory(value),
        };
        if same != value {
            self.func[value] = Inst::Copy(same);
        }
    }

    fn visit_exit(&mut self) {
        let data = self.func[self.block];
        self.func.loc = data.loc;
        if let Exit::Branch(condition) = data.exit {
            let condition = self.func.resolve(condition);
            // A comparison that has just been placed could not be decided.
            let is_fresh = self.body.last() == Some(&condition)
                && matches!(self.func[condition], Inst::Compare(..));
            let condition = if is_fresh {
                condition
            } else {
                self.condition(condition)
            };
            let condition = self.overflow_test(condition).unwrap_or(condition);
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

    /// The simplest value that a pure instruction comes to.
    fn make(&mut self, inst: Inst, ty: Ty) -> Value {
        if self.depth >= DEEPEST_REWRITE {
            return self.make_as_it_is(inst, ty);
        }
        self.depth += 1;
        let value = self.build(inst, ty, None);
        self.depth -= 1;
        value
    }

    /// Applies no rule but the one that the others rely on: a constant count is less than the width.
    #[cold]
    fn make_as_it_is(&mut self, mut inst: Inst, ty: Ty) -> Value {
        if let Inst::Binary(op, _, count) = &mut inst
            && op.is_shift()
            && let Some(bits) = self.func.as_bits(*count)
        {
            *count = (self.func).bits(bits % u64::from(ty.width().bits()), Ty::Word);
        }
        self.number(self.ordered(inst, ty), ty, None)
    }

    /// If the instruction has to be computed after all, it becomes `existing` or a new value.
    fn build(&mut self, inst: Inst, ty: Ty, existing: Option<Value>) -> Value {
        let inst = self.ordered(inst, ty);
        self.rewrite(inst, ty)
            .unwrap_or_else(|| self.number(inst, ty, existing))
    }

    /// The value that computes just this instruction, found or placed.
    #[inline]
    fn number(&mut self, inst: Inst, ty: Ty, existing: Option<Value>) -> Value {
        let here = self.scope();
        let value = existing.unwrap_or(Value::new(self.func.values.len()));
        let known = self.numbered.entry((inst, ty)).or_insert((value, here));
        let (earlier, scope) = *known;
        if earlier != value
            && self.dominators.dominates(scope.block, here.block)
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

    #[inline]
    fn place(&mut self, value: Value) -> Value {
        if self.possible.len() < self.func.values.len() {
            self.possible.resize(2 * self.func.values.len(), u64::MAX);
        }
        self.possible[value] = self.derive_possible(value);
        self.body.push(value);
        value
    }

    /// Puts a number second and an address first, and otherwise the older operand first.
    #[inline(always)]
    fn ordered(&self, inst: Inst, ty: Ty) -> Inst {
        let rank = |value: Value| match self.func[value] {
            // When a constant was first named says nothing, and differs between text and the builder.
            Inst::Bits(_) => (2, None),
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
            _ => inst,
        }
    }

    #[inline]
    fn rewrite(&mut self, inst: Inst, ty: Ty) -> Option<Value> {
        match inst {
            Inst::Unary(op, a) => match self.func.as_bits(a) {
                Some(bits) => fold::unary(op, ty, self.func.ty(a), bits, Rounding::Unknown)
                    .map(|bits| self.func.bits(bits, ty)),
                None => self.rewrite_unary(op, ty, a),
            },
            Inst::Binary(op, a, b) => match (self.func.as_bits(a), self.func.as_bits(b)) {
                (Some(a), Some(b)) => fold::binary(op, ty, a, b, Rounding::Unknown)
                    .map(|bits| self.func.bits(bits, ty)),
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
            Inst::Fma(a, b, c) => {
                let bits = fold::fma(
                    ty,
                    [
                        self.func.as_bits(a)?,
                        self.func.as_bits(b)?,
                        self.func.as_bits(c)?,
                    ],
                )?;
                Some(self.func.bits(bits, ty))
            }
            Inst::Pair(low, high) => self.rewrite_pair(low, high),
            Inst::Select(condition, then, otherwise) => {
                self.rewrite_select(condition, then, otherwise)
            }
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

    /// If `value` is an operation with a constant second operand: its parts.
    #[inline]
    fn with_constant(&self, value: Value) -> Option<(BinaryOp, Value, u64)> {
        let Inst::Binary(op, a, b) = self.func[value] else {
            return None;
        };
        Some((op, a, self.func.as_bits(b)?))
    }
}
