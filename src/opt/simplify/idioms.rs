//! Idiom recognition: finds minimums, maximums, absolute values, counts of zeros and overflow tests
//! that plain IL has to spell out.

use super::Simplifier;
use crate::ir::BinaryOp::*;
use crate::ir::analysis::Exposure;
use crate::ir::{
    BinaryOp, Cond, Function, Inst, Overflow, Ty, UnaryOp, Value, Width, displace, fold,
};
use crate::opt::alias::Extent;

impl Simplifier<'_> {
    /// Recognises a select that is a minimum, a maximum or an absolute value.
    pub(super) fn extreme(&mut self, test: Value, then: Value, otherwise: Value) -> Option<Value> {
        let Inst::Compare(cond, a, b) = self.func[test] else {
            return None;
        };
        let (if_less, if_greater) = match cond {
            Cond::Slt | Cond::Sle | Cond::Ult | Cond::Ule => (then, otherwise),
            Cond::Sgt | Cond::Sge | Cond::Ugt | Cond::Uge => (otherwise, then),
            _ => return None,
        };
        let (least, greatest) = if cond.is_signed() {
            (Min, Max)
        } else {
            (UMin, UMax)
        };
        Some(match (if_less, if_greater) {
            pair if pair == (a, b) => self.binary(least, a, b),
            pair if pair == (b, a) => self.binary(greatest, a, b),
            _ if cond.is_signed()
                && self.func.as_bits(b) == Some(0)
                && if_greater == a
                && self.func[if_less] == Inst::Unary(UnaryOp::Neg, a) =>
            {
                self.unary(UnaryOp::Abs, self.func.ty(a), a)
            }
            _ => return None,
        })
    }

    /// If `flag` is the carry of an unsigned sum or difference, returns it as a comparison. That
    /// shares the sum, where a test for overflow would compute it again.
    pub(super) fn carry(&mut self, flag: Value) -> Option<Value> {
        let word = match self.func[flag] {
            Inst::Unary(UnaryOp::ZeroExtend32, word) => word,
            _ => flag,
        };
        let Inst::Overflows(
            Overflow {
                op,
                is_signed: false,
            },
            a,
            b,
        ) = self.func[word]
        else {
            return None;
        };
        let lesser = match op {
            Add => self.binary(Add, a, b),
            Sub => a,
            _ => return None,
        };
        let carry = self.compare(Cond::Ult, lesser, b);
        Some(self.convert(carry, self.func.ty(flag)))
    }

    /// Recognises a load that counts trailing zeros by de Bruijn multiplication, which is
    /// `table[(x & -x) * magic >> shift]`. Returns the count.
    pub(super) fn de_bruijn(&mut self, extent: Extent, width: Width) -> Option<Value> {
        let func = &*self.func;
        let Inst::Binary(Add, table, mut index) = func[extent.base] else {
            return None;
        };
        let Inst::Global(table, 0) = func[table] else {
            return None;
        };
        if !self.context.costs.has_bit_counts || self.context.exposure(table) != Exposure::Read {
            return None;
        }
        if width > Width::Byte {
            index = self
                .with_constant(index)
                .filter(|it| (it.0, it.2) == (Shl, width as u64))?
                .1;
        }
        if let Inst::Unary(UnaryOp::ZeroExtend32, word) = func[index] {
            index = word;
        }
        let (Shr, product, shift) = self.with_constant(index)? else {
            return None;
        };
        let (Mul, lowest, magic) = self.with_constant(product)? else {
            return None;
        };
        let x = match func[lowest] {
            Inst::Binary(And, x, negated) if func[negated] == Inst::Unary(UnaryOp::Neg, x) => x,
            _ => return None,
        };
        let ty = func.ty(x);
        let size = u64::from(ty.width().bits());
        // A zero has the index zero, so that entry must be zero, as the masked count is.
        for count in 0..=size {
            let index = (magic.unbounded_shl(count as u32) & ty.width().mask()) >> shift;
            let offset = displace(
                extent.offset,
                i64::try_from(index)
                    .ok()?
                    .checked_mul(width.bytes().into())?,
            )?;
            let entry = self.context.initial(self.func, table, offset, width)?;
            if self.func.as_bits(entry) != Some(count % size) {
                return None;
            }
        }
        let count = self.unary(UnaryOp::CountTrailingZeros, ty, x);
        Some(self.binary_with(And, count, size - 1))
    }

    /// Returns whether an operation overflows, if the known bits of its operands decide that.
    pub(super) fn decide_overflow(&self, overflow: Overflow, a: Value, b: Value) -> Option<bool> {
        let ty = self.func.ty(a);
        let is_monotonic = overflow.op != Sub
            && (!overflow.is_signed || self.is_non_negative(a) && self.is_non_negative(b));
        let never = self.func.as_bits(b) == Some(0)
            || is_monotonic && !fold::overflows(overflow, ty, self.possible(a), self.possible(b));
        never.then_some(false)
    }

    /// If a branch's condition spells out a test for overflow, returns that test as one
    /// instruction.
    pub(super) fn overflow_test(&mut self, condition: Value) -> Option<Value> {
        let func = &*self.func;
        let Inst::Compare(cond, left, right) = func[condition] else {
            return None;
        };
        let narrow = |value| match func[value] {
            Inst::Unary(UnaryOp::SignExtend32, word) => Some(word),
            _ => None,
        };
        let (op, is_signed, a, b) = match (cond, func[left], func[right]) {
            // An unsigned sum has overflowed if `a > a + b`.
            (Cond::Ugt, _, Inst::Binary(Add, a, b)) if left == a || left == b => (Add, false, a, b),
            (Cond::Slt, Inst::Binary(And, x, y), Inst::Bits(0)) => {
                let (op, a, b) = sign_test(func, x, y).or_else(|| sign_test(func, y, x))?;
                (op, true, a, b)
            }
            // Words are combined as longs, and the result differs from its own low word, extended.
            (
                Cond::Ne,
                Inst::Binary(op @ (Add | Sub | Mul), a, b),
                Inst::Unary(UnaryOp::SignExtend32, low),
            ) => {
                let [a, b] = [narrow(a)?, narrow(b)?];
                let is_own = func[low] == Inst::Binary(op, a, b)
                    || op != Sub && func[low] == Inst::Binary(op, b, a);
                is_own.then_some((op, true, a, b))?
            }
            _ => return None,
        };
        Some(self.make(Inst::Overflows(Overflow { op, is_signed }, a, b), Ty::Word))
    }
}

/// Recognises the two operands of the `and` in a signed overflow test, and returns the operation
/// with its operands. With `s` for its result, the test is `((s ^ a) & (s ^ b)) < 0` for a sum, and
/// `((s ^ a) & (a ^ b)) < 0` for a difference.
fn sign_test(func: &Function, first: Value, second: Value) -> Option<(BinaryOp, Value, Value)> {
    let is_xor =
        |value, a, b| [Inst::Binary(Xor, a, b), Inst::Binary(Xor, b, a)].contains(&func[value]);
    let Inst::Binary(Xor, x, y) = func[first] else {
        return None;
    };
    [(x, y), (y, x)]
        .into_iter()
        .find_map(|(result, a)| match func[result] {
            Inst::Binary(Add, x, b) if x == a && is_xor(second, result, b) => Some((Add, a, b)),
            Inst::Binary(Add, b, x) if x == a && is_xor(second, result, b) => Some((Add, a, b)),
            Inst::Binary(Sub, x, b) if x == a && is_xor(second, a, b) => Some((Sub, a, b)),
            _ => None,
        })
}
