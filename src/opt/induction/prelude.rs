//! Code that may come to stand in front of a loop: values, and tests of them.
//!
//! Nothing is placed until it is asked for, so an analysis can compute freely and then give up.

use super::Needs;
use crate::base::{HashMap, HashSet};
use crate::ir::fold::{self, Outcomes, Rounding};
use crate::ir::{BinaryOp, Block, Cond, Edge, Exit, Function, Inst, Ty, UnaryOp, Value};

/// A value that no round changes. Its constant is kept apart, so that neighbours share a base.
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
        Sum {
            constant: self.constant.wrapping_add(constant),
            ..self
        }
    }
}

impl From<i64> for Sum {
    fn from(constant: i64) -> Sum {
        Sum::ZERO.plus(constant)
    }
}

#[derive(Clone, Copy)]
struct Test {
    condition: Value,
    /// It is made if any of these is needed, and always if there are none.
    serves: Needs,
    /// Failing is no surprise.
    is_even: bool,
}

pub(in crate::opt) struct Prelude<'a> {
    pub func: &'a mut Function,
    made: HashMap<(Inst, Ty), Value>,
    unplaced: HashSet<Value>,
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

    pub fn make(&mut self, inst: Inst, ty: Ty) -> Value {
        let func = &mut *self.func;
        let folded = match inst {
            Inst::Unary(UnaryOp::Truncate, long)
                if let Inst::Unary(UnaryOp::SignExtend32 | UnaryOp::ZeroExtend32, word) =
                    func[long]
                    && self.unplaced.contains(&long) =>
            {
                return word;
            }
            Inst::Unary(op, a) => func
                .as_bits(a)
                .and_then(|bits| fold::unary(op, ty, func.ty(a), bits, Rounding::Unknown)),
            Inst::Binary(op, a, b) => (func.as_bits(a).zip(func.as_bits(b)))
                .and_then(|(a, b)| fold::binary(op, ty, a, b, Rounding::Unknown)),
            Inst::Compare(cond, a, b) => (func.as_bits(a).zip(func.as_bits(b)))
                .and_then(|(x, y)| Some(Outcomes::between(func.ty(a), x, y)?.decide(cond)?.into())),
            _ => None,
        };
        if let Some(bits) = folded {
            return func.bits(bits, ty);
        }
        *self.made.entry((inst, ty)).or_insert_with(|| {
            let value = func.add(inst, ty);
            self.unplaced.insert(value);
            value
        })
    }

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

    fn with_constant(&mut self, op: BinaryOp, a: Value, constant: i64) -> Value {
        let ty = self.func.ty(a);
        let b = self.func.bits(constant as u64, op.second_type(ty));
        self.make(Inst::Binary(op, a, b), ty)
    }

    /// Any operation with a constant.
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

    /// The low word of a long.
    pub fn truncate(&mut self, long: Sum) -> Sum {
        let base = long
            .base
            .map(|it| self.make(Inst::Unary(UnaryOp::Truncate, it), Ty::Word));
        Sum {
            base,
            constant: (long.constant as i32).into(),
        }
    }

    /// A word as a long.
    pub fn extend(&mut self, word: Sum, is_signed: bool) -> Sum {
        let (word, op) = (
            self.value(word, Ty::Word),
            UnaryOp::extend(crate::ir::Width::Word, is_signed),
        );
        let long = self.make(Inst::Unary(op, word), Ty::Long);
        self.sum(long)
    }

    fn test(&mut self, (a, cond, b): (Sum, Cond, Sum), ty: Ty, serves: Needs, is_even: bool) {
        let [a, b] = [a, b].map(|it| self.value(it, ty));
        let condition = self.make(Inst::Compare(cond, a, b), Ty::Word);
        if self.func.as_bits(condition) != Some(1) {
            self.tests.push(Test {
                condition,
                serves,
                is_even,
            });
        }
    }

    /// Adds a test that should all but always pass.
    pub fn require(&mut self, relation: (Sum, Cond, Sum), ty: Ty) {
        self.test(relation, ty, Needs::NONE, false);
    }

    /// Likewise, if the assumption that it `serves` comes to be needed.
    pub(super) fn require_for(&mut self, serves: Needs, relation: (Sum, Cond, Sum), ty: Ty) {
        self.test(relation, ty, serves, false);
    }

    /// Adds a test of longs that may well fail.
    pub fn ask(&mut self, relation: (Sum, Cond, Sum)) {
        self.test(relation, Ty::Long, Needs::NONE, true);
    }

    /// Keeps the tests that serve `needs`, and counts them. `None` if one is sure to fail.
    pub(super) fn settle(&mut self, needs: Needs) -> Option<usize> {
        let mut seen = HashSet::default();
        self.tests.retain(|it| {
            (it.serves == Needs::NONE || it.serves.meets(needs)) && seen.insert(it.condition)
        });
        let is_open = |it: &Test| self.func.as_bits(it.condition).is_none();
        self.tests.iter().all(is_open).then_some(self.tests.len())
    }

    /// Adds to `block` whatever `value` needs that has not been placed.
    pub fn supply(&mut self, block: Block, value: Value) {
        for needed in self.needed_for(value, |_| false) {
            self.unplaced.remove(&needed);
            self.func.append(block, needed);
        }
    }

    /// Likewise for a block that does not dominate later ones, which gets copies of its own.
    pub fn supply_apart(&mut self, block: Block, value: Value) -> Value {
        for needed in self.needed_for(value, |it| self.copies.contains_key(&(block, it))) {
            let (mut inst, ty) = (self.func[needed], self.func.ty(needed));
            inst.for_each_inline_operand(|it| *it = self.copy_in(block, *it));
            let copy = self.func.add(inst, ty);
            self.func.append(block, copy);
            self.copies.insert((block, needed), copy);
        }
        self.copy_in(block, value)
    }

    fn copy_in(&self, block: Block, value: Value) -> Value {
        match self.copies.get(&(block, value)) {
            Some(&copy) if self.unplaced.contains(&value) => copy,
            _ => value,
        }
    }

    /// The unplaced values that `value` is computed from, itself included, with operands first.
    fn needed_for(&self, value: Value, is_at_hand: impl Fn(Value) -> bool) -> Vec<Value> {
        let is_needed = |it: Value| self.unplaced.contains(&it) && !is_at_hand(it);
        if !is_needed(value) {
            return Vec::new();
        }
        let (mut seen, mut work) = (HashSet::from_iter([value]), vec![value]);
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

    pub fn supply_operands(&mut self, block: Block, user: Value) {
        let mut inst = self.func[user];
        inst.for_each_inline_operand(|it| self.supply(block, *it));
    }

    /// Places the tests at the end of `block`, and gives the block that follows them all.
    pub fn place_tests(&mut self, mut block: Block, failure: Edge) -> Block {
        let mut surprise = None;
        for test in std::mem::take(&mut self.tests) {
            self.supply(block, test.condition);
            let func = &mut *self.func;
            let failing = if test.is_even {
                func.copy_edge(failure)
            } else {
                let cold = *surprise.get_or_insert_with(|| {
                    let (cold, onward) = (func.add_block(&[]), func.copy_edge(failure));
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
