//! Selects overflow checks, so that one instruction gives both a result and whether it overflowed.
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

/// The search for the arithmetic goes at most this many instructions from the branch.
const REACH: usize = 16;

/// Returns the overflow test that `block` branches on, if it does, and the test's operands.
fn checked(func: &Function, block: Block) -> Option<(Overflow, Value, Value)> {
    match func[block].exit {
        Exit::Branch(condition) if let Inst::Overflows(overflow, a, b) = func[condition] => {
            Some((overflow, a, b))
        }
        _ => None,
    }
}

/// Returns whether `value` is `a op b`, in any form that the optimiser may have given it.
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

/// For each branch on an overflow test, moves the matching arithmetic to the end of the branch's
/// block. It comes from that block, if nothing later there uses it, or from a successor that has no
/// other predecessor. Its operands are those of the test, so they are available.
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
        let is_arithmetic = |&value: &Value| computes(func, value, op, a, b);
        let mut last = func.body(block).iter().rev().take(REACH).copied();
        let here = last.find(is_arithmetic).filter(is_movable);
        let in_successor = |next: Block| {
            if next == block || func.cfg().preds(next).len() != 1 {
                return None;
            }
            let mut first = func.body(next).iter().take(REACH).copied();
            Some((next, first.find(is_arithmetic)?))
        };

        let found = match here {
            Some(value) => Some((block, value)),
            None => func
                .edges(block)
                .iter()
                .find_map(|edge| in_successor(edge.target)),
        };
        if let Some((source, value)) = found {
            func.retain_body(source, |_, it| it != value);
            func[value] = Inst::Binary(op, a, b);
            func.displace(value);
            func.append(block, value);
        }
    }
}

impl Selector<'_> {
    /// Returns the overflow test of the block's terminator, if `value` is the matching arithmetic
    /// and comes just before it.
    #[inline]
    pub(super) fn checked_by_exit(&self, value: Value) -> Option<Overflow> {
        let (overflow, a, b) = checked(self.func, self.block)?;
        let is_last = self.keeps_order() && self.func.body(self.block).last() == Some(&value);
        (is_last && self.func[value] == Inst::Binary(overflow.op, a, b)).then_some(overflow)
    }

    /// Returns the test that `a op b` overflows. A terminator (`is_exit`) reads the flags of the
    /// arithmetic before it, if there is any. Otherwise the arithmetic is done here for its flags
    /// alone.
    pub(super) fn test_overflow(
        &mut self,
        overflow: Overflow,
        a: Value,
        b: Value,
        is_exit: bool,
    ) -> Test {
        match self.func.body(self.block).last() {
            // Asking for its register makes sure that the arithmetic is selected.
            Some(&last) if is_exit && self.checked_by_exit(last).is_some() => _ = last.vreg(self),
            _ => {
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
            comparison: Comparison::KeptFlags,
            a: Src::Imm(0),
            b: Src::Imm(0),
            cc,
        }
    }

    /// Selects `result = a op b` as an instruction that sets the flags, so never as `lea` or a
    /// shift.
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
        let (a, b, dst) = if let Some(alu) = op {
            let role = self.second_role(alu != AluOp::Sub, b);
            (self.read(a), self.source(b, role), self.write_tied(result))
        } else {
            self.clobber(RegSet::of(&[RAX, RDX]));
            let a = self.read_fixed(a, RAX);
            let b = self.reg_or_mem(b, width, Role::LateUse);
            (a, b, self.write_fixed(result, RAX))
        };
        self.emit(X64::KeepFlags {
            op,
            width,
            dst,
            a,
            b,
        });
    }
}
