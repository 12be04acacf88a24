//! Has one instruction give both a result and whether it overflowed.
//!
//! Arithmetic that a branch checks is moved to just before that branch, which then reads its flags.
//!
//! ```text
//! %s = add %a, %b; %o = saddol %a, %b; jnz %o     =>     add; jo
//! ```

use super::super::inst::{AluOp, Cc, Comparison, Src, Test, X64};
use super::super::regs::{RAX, RDX};
use super::Selector;
use crate::codegen::Virtual;
use crate::codegen::mach::Role;
use crate::ir::{BinaryOp, Block, Exit, Function, Inst, Overflow, Value};
use crate::machine::{Class, RegSet};

/// How many instructions from the branch the arithmetic is looked for.
const REACH: usize = 16;

fn checked(func: &Function, block: Block) -> Option<(Overflow, Value, Value)> {
    match func[block].exit {
        Exit::Branch(condition) if let Inst::Overflows(overflow, a, b) = func[condition] => {
            Some((overflow, a, b))
        }
        _ => None,
    }
}

/// Whether `value` is `a op b`, in any form that the optimiser gives that.
fn computes(func: &Function, value: Value, op: BinaryOp, a: Value, b: Value) -> bool {
    let Inst::Binary(found, x, y) = func[value] else {
        return false;
    };
    match (op, found, func.as_signed(b), func.as_signed(y)) {
        _ if found == op => (x, y) == (a, b) || op.is_commutative() && (y, x) == (a, b),
        (BinaryOp::Sub, BinaryOp::Add, Some(less), Some(more)) => {
            x == a && less.wrapping_neg() == more
        }
        (BinaryOp::Mul, BinaryOp::Shl, Some(factor), Some(count @ 0..31)) => {
            x == a && factor == 1 << count
        }
        _ => false,
    }
}

pub(in super::super) fn pair_overflows(func: &mut Function) {
    for block in func.blocks() {
        let Some((Overflow { op, .. }, a, b)) = checked(func, block) else {
            continue;
        };
        let is_movable = |&value: &Value| {
            let mut is_used = false;
            let later = func.body(block).iter().rev().take_while(|&&it| it != value);
            later.for_each(|&it| {
                func.for_each_operand(it, |operand| is_used |= func.resolve(operand) == value)
            });
            !is_used
        };
        let is_it = |&value: &Value| computes(func, value, op, a, b);
        let here = func
            .body(block)
            .iter()
            .rev()
            .take(REACH)
            .copied()
            .find(is_it)
            .filter(is_movable);
        let after = func
            .edges(block)
            .iter()
            .map(|edge| edge.target)
            .filter(|&it| it != block && func.cfg().preds(it).len() == 1);
        let mut after = after.filter_map(|next| {
            Some((
                next,
                func.body(next).iter().take(REACH).copied().find(is_it)?,
            ))
        });
        if let Some((home, value)) = here.map(|it| (block, it)).or_else(|| after.next()) {
            func.retain_body(home, |_, it| it != value);
            func[value] = Inst::Binary(op, a, b);
            func.append(block, value);
        }
    }
}

impl Selector<'_> {
    /// What the exit asks of `value`, if that is the arithmetic just before it.
    #[inline]
    pub(super) fn checked_by_exit(&self, value: Value) -> Option<Overflow> {
        let (overflow, a, b) = checked(self.func, self.block)?;
        (self.keeps_order()
            && self.func.body(self.block).last() == Some(&value)
            && self.func[value] == Inst::Binary(overflow.op, a, b))
        .then_some(overflow)
    }

    pub(super) fn test_overflow(
        &mut self,
        overflow: Overflow,
        a: Value,
        b: Value,
        is_exit: bool,
    ) -> Test {
        match self
            .func
            .body(self.block)
            .last()
            .filter(|&&it| is_exit && self.checked_by_exit(it).is_some())
        {
            Some(&arithmetic) => _ = arithmetic.vreg(self),
            None => {
                let unused = self.temporary(Class::Int);
                self.keep_flags(overflow, unused, a, b);
            }
        }
        let cc = if overflow.is_signed {
            Cc::Overflow
        } else {
            Cc::Below
        };
        Test {
            comparison: Comparison::Kept,
            a: Src::Imm(0),
            b: Src::Imm(0),
            cc,
        }
    }

    pub(super) fn keep_flags(
        &mut self,
        Overflow { op, is_signed }: Overflow,
        result: impl Virtual,
        a: Value,
        b: Value,
    ) {
        self.absorb_no_loads();
        let width = self.func.ty(a).width();
        let op = super::alu_op(op).or(is_signed.then_some(AluOp::Mul));
        let inst = if let Some(alu) = op {
            let role = self.second_role(alu != AluOp::Sub, b);
            X64::KeepFlags {
                op,
                width,
                a: self.read(a),
                b: self.source(b, role),
                dst: self.write_tied(result),
            }
        } else {
            self.clobber(RegSet::of(&[RAX, RDX]));
            X64::KeepFlags {
                op,
                width,
                a: self.read_fixed(a, RAX),
                b: self.reg_or_mem(b, width, Role::LateUse),
                dst: self.write_fixed(result, RAX),
            }
        };
        self.emit(inst);
    }
}
