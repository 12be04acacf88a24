//! The *prelude* of a loop: the invariant values and the run-time tests that may go into its
//! preheader.
//!
//! A value is created without a block, and is placed only when something asks for it. So an
//! analysis can compute freely and then give up, at no cost to the generated code.

use super::needs::Needs;
use crate::base::{HashMap, HashSet};
use crate::ir::fold::{self, Rounding};
use crate::ir::{BinaryOp, Block, Cond, Edge, Exit, Function, Inst, Ty, UnaryOp, Value, Width};

/// A loop-invariant value, as `base + constant`. The constant is kept apart, so that neighbouring
/// addresses share a base.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::opt) struct Sum {
    pub base: Option<Value>,
    pub constant: i64,
}

impl Sum {
    pub const ZERO: Sum = Sum {
        base: None,
        constant: 0,
    };

    pub fn as_constant(self) -> Option<i64> {
        self.base.is_none().then_some(self.constant)
    }

    pub fn plus(self, constant: i64) -> Sum {
        self.with_constant(self.constant.wrapping_add(constant))
    }

    /// Returns the same base with another constant.
    pub fn with_constant(self, constant: i64) -> Sum {
        Sum { constant, ..self }
    }
}

impl From<i64> for Sum {
    fn from(constant: i64) -> Sum {
        Sum::ZERO.plus(constant)
    }
}

/// A condition that must hold for the optimised loop to run.
#[derive(Clone, Copy)]
struct Test {
    condition: Value,
    /// The test is made only if one of these assumptions is needed. If there are none, it is always
    /// made.
    serves: Needs,
    /// The test often fails, so its failing edge is not marked cold.
    often_fails: bool,
}

pub(in crate::opt) struct Prelude<'a> {
    pub func: &'a mut Function,
    /// The values that have been made, so that equal instructions are one value.
    made: HashMap<(Inst, Ty), Value>,
    /// The values that have been made but are in no block yet.
    unplaced: HashSet<Value>,
    /// The copies that [`Prelude::supply_apart`] has made, by block and original.
    copies: HashMap<(Block, Value), Value>,
    tests: Vec<Test>,
}

impl<'a> Prelude<'a> {
    pub(super) fn new(func: &'a mut Function) -> Self {
        Prelude {
            func,
            made: HashMap::default(),
            unplaced: HashSet::default(),
            copies: HashMap::default(),
            tests: Vec::new(),
        }
    }

    /// Gives the values that are made next the source position of an instruction of the loop.
    pub fn move_to(&mut self, inst: Value) {
        self.func.loc = self.func.displaced(self.func.values[inst].loc);
    }

    /// Returns the value of an instruction: a constant if it folds, and otherwise a value that may
    /// not be placed yet.
    pub fn make(&mut self, inst: Inst, ty: Ty) -> Value {
        let func = &mut *self.func;
        if let Inst::Unary(UnaryOp::Truncate, long) = inst
            && let Inst::Unary(UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32, word) = func[long]
            && self.unplaced.contains(&long)
        {
            return word;
        }
        if let Some(bits) = fold::inst(func, inst, ty, Rounding::Unknown, |it| func.as_bits(it)) {
            return func.bits(bits, ty);
        }
        *self.made.entry((inst, ty)).or_insert_with(|| {
            let value = func.add(inst, ty);
            self.unplaced.insert(value);
            value
        })
    }

    /// Returns an invariant value as a sum.
    pub fn sum(&mut self, value: Value) -> Sum {
        let (base, constant) = match self.func[value] {
            Inst::Bits(bits) if !self.func.ty(value).is_float() => {
                return self.func.ty(value).width().signed(bits).into();
            }
            Inst::Global(symbol, offset) => (
                self.func.constant(Inst::Global(symbol, 0), Ty::Long),
                offset,
            ),
            Inst::Slot(slot, offset) => (self.func.slot_address(slot, 0), offset),
            _ => (value, 0),
        };
        Sum {
            base: Some(base),
            constant: constant.into(),
        }
    }

    /// Returns a sum as one value, which may not be placed yet.
    pub fn value(&mut self, sum: Sum, ty: Ty) -> Value {
        match sum.base {
            None => self.func.bits(sum.constant as u64, ty),
            Some(base) if sum.constant == 0 => base,
            Some(base) if let Some(moved) = self.func[base].displaced(sum.constant) => {
                self.func.constant(moved, ty)
            }
            Some(base) => self.with_constant(BinaryOp::Add, base, sum.constant),
        }
    }

    /// Returns a sum as one value, and adds the instructions that it needs to `block`.
    pub fn placed_value(&mut self, block: Block, sum: Sum, ty: Ty) -> Value {
        let value = self.value(sum, ty);
        self.supply(block, value);
        value
    }

    fn with_constant(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let ty = self.func.ty(a);
        let b = self.func.bits(constant as u64, op.second_type(ty));
        self.make(Inst::Binary(op, a, b), ty)
    }

    /// Applies any operation to a sum and a constant.
    pub fn apply(&mut self, op: BinaryOp, sum: Sum, constant: i64, ty: Ty) -> Sum {
        let value = self.value(sum, ty);
        let result = self.with_constant(op, value, constant);
        self.sum(result)
    }

    pub fn add(&mut self, a: Sum, b: Sum) -> Sum {
        let base = match (a.base, b.base) {
            (Some(a), Some(b)) => {
                Some(self.make(Inst::Binary(BinaryOp::Add, a, b), self.func.ty(a)))
            }
            (a, b) => a.or(b),
        };
        Sum {
            base,
            ..a.plus(b.constant)
        }
    }

    pub fn subtract(&mut self, a: Sum, b: Sum) -> Sum {
        let base = match (a.base, b.base) {
            (a, b) if a == b => None,
            (Some(a), Some(b)) => {
                Some(self.make(Inst::Binary(BinaryOp::Sub, a, b), self.func.ty(a)))
            }
            (None, Some(b)) => Some(self.make(Inst::Unary(UnaryOp::Neg, b), self.func.ty(b))),
            (a, None) => a,
        };
        Sum {
            base,
            constant: a.constant.wrapping_sub(b.constant),
        }
    }

    pub fn multiply(&mut self, a: Sum, b: Sum, ty: Ty) -> Sum {
        let (sum, factor) = match (a.as_constant(), b.as_constant()) {
            (Some(0), _) | (_, Some(0)) => return Sum::ZERO,
            (_, Some(factor)) => (a, factor),
            (Some(factor), _) => (b, factor),
            _ => {
                let [a, b] = [a, b].map(|it| self.value(it, ty));
                let product = self.make(Inst::Binary(BinaryOp::Mul, a, b), ty);
                return self.sum(product);
            }
        };
        let base = sum.base.map(|base| match factor {
            1 => base,
            -1 => self.make(Inst::Unary(UnaryOp::Neg, base), ty),
            2..0x4000_0000 if factor.count_ones() == 1 => {
                self.with_constant(BinaryOp::Shl, base, factor.ilog2().into())
            }
            _ => self.with_constant(BinaryOp::Mul, base, factor),
        });
        Sum {
            base,
            constant: sum.constant.wrapping_mul(factor),
        }
    }

    /// Returns the low word of a long.
    pub fn truncate(&mut self, long: Sum) -> Sum {
        let base = long
            .base
            .map(|it| self.make(Inst::Unary(UnaryOp::Truncate, it), Ty::Word));
        Sum {
            base,
            constant: (long.constant as i32).into(),
        }
    }

    /// Extends a word to a long.
    pub fn extend(&mut self, word: Sum, is_signed: bool) -> Sum {
        let word = self.value(word, Ty::Word);
        let op = UnaryOp::extend(Width::Word, is_signed);
        let long = self.make(Inst::Unary(op, word), Ty::Long);
        self.sum(long)
    }

    /// Records a test of `a cond b`, unless it is sure to pass.
    fn test(&mut self, (a, cond, b): (Sum, Cond, Sum), ty: Ty, serves: Needs, often_fails: bool) {
        let [a, b] = [a, b].map(|it| self.value(it, ty));
        let condition = self.make(Inst::Compare(cond, a, b), Ty::Word);
        if self.func.as_bits(condition) != Some(1) {
            self.tests.push(Test {
                condition,
                serves,
                often_fails,
            });
        }
    }

    /// Adds a test that should nearly always pass.
    pub fn require(&mut self, relation: (Sum, Cond, Sum), ty: Ty) {
        self.test(relation, ty, Needs::NONE, false);
    }

    /// Adds such a test, to be made only if the assumption that it `serves` comes to be needed.
    pub(super) fn require_for(&mut self, serves: Needs, relation: (Sum, Cond, Sum), ty: Ty) {
        self.test(relation, ty, serves, false);
    }

    /// Adds a test of longs that may well fail.
    pub fn require_unlikely(&mut self, relation: (Sum, Cond, Sum)) {
        self.test(relation, Ty::Long, Needs::NONE, true);
    }

    /// Adds such a test in front of those that are always made, so that it can spare them.
    pub fn require_first(&mut self, relation: (Sum, Cond, Sum)) {
        let first = self.tests.iter().position(|it| it.serves == Needs::NONE);
        let count = self.tests.len();
        self.require_unlikely(relation);
        let added = self.tests.len() - count;
        self.tests[first.unwrap_or(count)..].rotate_right(added);
    }

    /// Drops the tests that `needs` does not call for, and returns how many are left. Returns
    /// `None` if one is sure to fail.
    pub(super) fn settle(&mut self, needs: Needs) -> Option<usize> {
        let mut seen = HashSet::default();
        self.tests.retain(|it| {
            (it.serves == Needs::NONE || it.serves.meets(needs)) && seen.insert(it.condition)
        });
        let is_open = |it: &Test| self.func.as_bits(it.condition).is_none();
        self.tests.iter().all(is_open).then_some(self.tests.len())
    }

    /// Appends to `block` all that `value` is computed from and that has not been placed.
    pub fn supply(&mut self, block: Block, value: Value) {
        for needed in self.needed_for(value, |_| false) {
            self.unplaced.remove(&needed);
            self.func.append(block, needed);
        }
    }

    /// Works as [`Prelude::supply`] does, for a block that does not dominate later users. The block
    /// gets copies of its own, and this returns the copy of `value`.
    pub fn supply_apart(&mut self, block: Block, value: Value) -> Value {
        for needed in self.needed_for(value, |it| self.copies.contains_key(&(block, it))) {
            let mut inst = self.func[needed];
            let ty = self.func.ty(needed);
            inst.for_each_inline_operand(|it| *it = self.copy_in(block, *it));
            let copy = self.func.add(inst, ty);
            self.func.append(block, copy);
            self.copies.insert((block, needed), copy);
        }
        self.copy_in(block, value)
    }

    /// Returns what stands for `value` in a block that has been supplied apart.
    fn copy_in(&self, block: Block, value: Value) -> Value {
        match self.copies.get(&(block, value)) {
            Some(&copy) if self.unplaced.contains(&value) => copy,
            _ => value,
        }
    }

    /// Returns the unplaced values that `value` is computed from, itself included, with operands
    /// first.
    fn needed_for(&self, value: Value, is_at_hand: impl Fn(Value) -> bool) -> Vec<Value> {
        let is_needed = |it: Value| self.unplaced.contains(&it) && !is_at_hand(it);
        if !is_needed(value) {
            return Vec::new();
        }
        let mut seen = HashSet::from_iter([value]);
        let mut work = vec![value];
        while let Some(user) = work.pop() {
            self.func.for_each_operand(user, |operand| {
                if is_needed(operand) && seen.insert(operand) {
                    work.push(operand);
                }
            });
        }
        // A value is made after its operands, so it has a higher number.
        work.extend(seen);
        work.sort_unstable();
        work
    }

    /// Supplies each operand of `user` in `block`.
    pub fn supply_operands(&mut self, block: Block, user: Value) {
        let mut inst = self.func[user];
        inst.for_each_inline_operand(|it| self.supply(block, *it));
    }

    /// Places the tests after `block`, each in a block of its own, to follow `failure` if they
    /// fail. Returns the block that is reached if all pass.
    pub fn place_tests(&mut self, mut block: Block, failure: Edge) -> Block {
        let mut cold = None;
        for test in std::mem::take(&mut self.tests) {
            self.supply(block, test.condition);
            let func = &mut *self.func;
            let failing = if test.often_fails {
                func.copy_edge(failure)
            } else {
                let cold = *cold.get_or_insert_with(|| {
                    let cold = func.add_block(&[]);
                    let onward = func.copy_edge(failure);
                    func.set_exit(cold, Exit::Jump, &[onward]);
                    func.mark_cold(cold);
                    cold
                });
                func.edge_to(cold, &[])
            };
            let next = func.add_block(&[]);
            let passing = func.edge_to(next, &[]);
            func.set_exit(block, Exit::Branch(test.condition), &[passing, failing]);
            block = next;
        }
        block
    }
}
