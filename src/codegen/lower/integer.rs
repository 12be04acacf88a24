//! Expansions of integer operations, without branches, in terms of arithmetic, logic and selects.

use super::Term;
use crate::ir::BinaryOp::{self, *};
use crate::ir::{Cond, Overflow, Ty, UnaryOp};

/// Returns a mask of alternating runs of `size` ones and `size` zeros, with ones lowest.
fn stripes(size: u64) -> u64 {
    u64::MAX / ((1 << size) + 1)
}

/// Expands a unary operation.
pub(super) fn unary<'a, 'f>(op: UnaryOp, x: Term<'a, 'f>) -> Term<'a, 'f> {
    let ty = x.ty();
    let size = x.size();
    // Gives the powers of two from `1 << from` up to half the size.
    let powers = |from: u32| (from..size.ilog2()).map(|it| 1u64 << it);
    match op {
        UnaryOp::Abs => {
            let negated = -x;
            negated.unless(negated.is(Cond::Slt, 0), x)
        }
        UnaryOp::ByteSwap => {
            powers(3).fold(x, |x, by| (x & stripes(by)) << by | (x >> by) & stripes(by))
        }
        UnaryOp::CountLeadingZeros => {
            (powers(0).fold(x, |x, by| x | x >> by) ^ u64::MAX).unary(UnaryOp::CountOnes, ty)
        }
        UnaryOp::CountTrailingZeros => ((x - 1) & (x ^ u64::MAX)).unary(UnaryOp::CountOnes, ty),
        UnaryOp::CountOnes => {
            let pairs = x - ((x >> 1) & stripes(1));
            let nibbles = (pairs & stripes(2)) + ((pairs >> 2) & stripes(2));
            let bytes = (nibbles + (nibbles >> 4)) & stripes(4);
            (bytes * (u64::MAX / 0xff)) >> (size - 8)
        }
        _ => unreachable!("every machine has {op:?}"),
    }
}

/// Expands a binary operation. The high multiplications are expanded only for words.
pub(super) fn binary<'a, 'f>(op: BinaryOp, a: Term<'a, 'f>, b: Term<'a, 'f>) -> Term<'a, 'f> {
    // The minimum and the maximum of a pair make the same comparison, which a machine may share.
    let is_signed = matches!(op, Min | Max);
    let is_less = || a.is(if is_signed { Cond::Slt } else { Cond::Ult }, b);
    match op {
        Min | UMin => b.unless(is_less(), a),
        Max | UMax => a.unless(is_less(), b),
        RotateLeft => a.with(RotateRight, -b),
        RotateRight => a >> b | a << -b,
        Rem => a - a.with(Div, b) * b,
        URem => a - a.with(UDiv, b) * b,
        MulHigh | UMulHigh => wide_product(a, b, op == MulHigh) >> 32,
        _ => unreachable!("every machine has {op:?}"),
    }
}

/// Gives the whole product of two words, as a long.
fn wide_product<'a, 'f>(a: Term<'a, 'f>, b: Term<'a, 'f>, is_signed: bool) -> Term<'a, 'f> {
    let extension = UnaryOp::extend(a.ty().width(), is_signed);
    a.unary(extension, Ty::Long) * b.unary(extension, Ty::Long)
}

/// Gives one if the operation on `a` and `b` overflows, and otherwise zero.
pub(super) fn overflows<'a, 'f>(
    Overflow { op, is_signed }: Overflow,
    a: Term<'a, 'f>,
    b: Term<'a, 'f>,
) -> Term<'a, 'f> {
    match (op, is_signed, a.ty()) {
        (Add, false, _) => (a + b).is(Cond::Ult, a),
        (Sub, false, _) => a.is(Cond::Ult, b),
        (Add, ..) => (a + b).is(Cond::Slt, a).is(Cond::Ne, b.is(Cond::Slt, 0)),
        (Sub, ..) => (a - b).is(Cond::Sgt, a).is(Cond::Ne, b.is(Cond::Slt, 0)),
        (_, false, Ty::Long) => a.with(UMulHigh, b).is(Cond::Ne, 0),
        (_, true, Ty::Long) => a.with(MulHigh, b).is(Cond::Ne, (a * b).with(Sar, 63)),
        _ => {
            let product = wide_product(a, b, is_signed);
            let extension = UnaryOp::extend(a.ty().width(), is_signed);
            product.is(Cond::Ne, product.to(Ty::Word).unary(extension, Ty::Long))
        }
    }
}
