//! Expansions of arithmetic and comparisons on vectors, in the [notation](super::notation) where
//! operators write IR. `None` means that the machine has nothing to build the operation from.

use super::super::Term;
use super::notation::Vector;
use super::patterns::{complemented, widened, widened_alike};
use crate::ir::{Cond, Lane, Shift, Side, VectorOp};
use VectorOp::*;

pub(super) fn bit_select<'a, 'f>(
    mask: Vector<'a, 'f>,
    then: Vector<'a, 'f>,
    otherwise: Vector<'a, 'f>,
) -> Vector<'a, 'f> {
    let opposite = complemented(mask.term.writer().func, mask.term.value);
    if let Some(opposite) = opposite {
        mask.other(opposite).select(otherwise, then)
    } else if otherwise.constant() == Some(0) {
        mask & then
    } else if then.constant() == Some(0) {
        mask.with(AndNot, otherwise)
    } else {
        then & mask | mask.with(AndNot, otherwise)
    }
}

pub(super) fn negate<'a, 'f>(a: Vector<'a, 'f>) -> Vector<'a, 'f> {
    if a.lane.is_float() {
        a ^ a.sign()
    } else {
        a.like(0) - a
    }
}

pub(super) fn magnitude<'a, 'f>(a: Vector<'a, 'f>) -> Vector<'a, 'f> {
    if a.lane.is_float() {
        a & !a.sign()
    } else if a.has(UMin) {
        negate(a).with(UMin, a)
    } else if a.has(Max) {
        negate(a).with(Max, a)
    } else {
        let sign = a.sar(a.size() - 1);
        (a ^ sign) - sign
    }
}

/// Builds a comparison from the few that every machine has: equality, and one order for each kind
/// of lane.
pub(super) fn compare<'a, 'f>(
    cond: Cond,
    a: Vector<'a, 'f>,
    b: Vector<'a, 'f>,
) -> Option<Vector<'a, 'f>> {
    use Cond::*;
    Some(match cond {
        _ if a.has(Compare(cond.swapped())) => b.is(cond.swapped(), a),
        Slt | Ult => b.is(cond.swapped(), a),
        Uge if a.has(UMax) => a.with(UMax, b).is(Eq, a),
        Ule if a.has(UMin) => a.with(UMin, b).is(Eq, a),
        Ne | FloatNe | Sle | Sge | Ule | Uge => !a.is(cond.negated()?, b),
        // Flipping the sign bits turns the unsigned order into the signed one.
        Ugt => (a ^ a.sign()).is(Sgt, b ^ a.sign()),
        Eq if a.lane == Lane::Long => {
            let words = a.cut(Lane::Word).is(Eq, b);
            words & words.permute(|at| at ^ 1)
        }
        // This is the sign of `b - a`, corrected where that overflows (Hacker's Delight, 2-12).
        Sgt if a.lane == Lane::Long => {
            let difference = b - a;
            (difference ^ (a ^ b) & (difference ^ b)).sar(63)
        }
        _ => return None,
    })
}

/// Expands a minimum or a maximum of any kind.
pub(super) fn extreme<'a, 'f>(
    op: VectorOp,
    a: Vector<'a, 'f>,
    b: Vector<'a, 'f>,
) -> Option<Vector<'a, 'f>> {
    Some(match op {
        Lesser => a.is(Cond::FloatLt, b).select(a, b),
        Greater => a.is(Cond::FloatGt, b).select(a, b),
        _ if a.lane.is_float() => return float_extreme(op, a, b),
        UMin if a.has(USubSat) => a - a.with(USubSat, b),
        UMax if a.has(USubSat) => a.with(USubSat, b) + b,
        Min => a.is(Cond::Sgt, b).select(b, a),
        Max => a.is(Cond::Sgt, b).select(a, b),
        UMin => a.is(Cond::Ugt, b).select(b, a),
        _ => a.is(Cond::Ugt, b).select(a, b),
    })
}

/// Expands `Min` or `Max` on floats, by choosing with a comparison both ways round. Among numbers
/// the two choices differ only for zeros, of which `or` gives the negative and `and` the positive.
fn float_extreme<'a, 'f>(
    op: VectorOp,
    a: Vector<'a, 'f>,
    b: Vector<'a, 'f>,
) -> Option<Vector<'a, 'f>> {
    if !a.has(Compare(Cond::Unordered)) {
        return None;
    }
    let number = match op {
        Min => a.with(Lesser, b) | b.with(Lesser, a),
        _ => a.with(Greater, b) & b.with(Greater, a),
    };
    // A lane with a NaN becomes all ones, and then loses its sign and payload.
    let is_nan = a.is(Cond::Unordered, b);
    Some((number | is_nan) ^ is_nan & !a.lane.ty().quiet_nan())
}

pub(super) fn multiply<'a, 'f>(a: Vector<'a, 'f>, b: Vector<'a, 'f>) -> Option<Vector<'a, 'f>> {
    let factors = [a.term.value, b.term.value];
    let narrow = widened_alike(a.term.writer().func, factors, a.lane);
    Some(match (a.lane, narrow) {
        (Lane::Word, Some([x, y])) if a.cut(Lane::Half).has(Interleave(x.side)) => {
            let [low, other] = [x, y].map(|it| a.other(it.source).cut(Lane::Half));
            let high = if x.is_signed { MulHigh } else { UMulHigh };
            (low * other).with(Interleave(x.side), low.with(high, other))
        }
        (Lane::Long, Some([x, _])) if x.is_signed && a.has(WordProduct) => a.with(WordProduct, b),
        // The even and the odd lanes are multiplied apart, in lanes of twice the width.
        (Lane::Byte, _) => {
            let a = a.cut(Lane::Half);
            (a * b) & 0xff | ((a >> 8) * (b.cut(Lane::Half) & 0xff00))
        }
        (Lane::Word, _) => {
            let [a, b] = [a, b].map(|it| it.cut(Lane::Long));
            let odd = (a >> 32).with(UWordProduct, b >> 32);
            a.with(UWordProduct, b) & 0xffff_ffff | odd << 32
        }
        (Lane::Long, _) => multiply_longs(a, b),
        _ => return None,
    })
}

/// Multiplies longs by the schoolbook method, leaving out the upper words that are known to be
/// zero.
fn multiply_longs<'a, 'f>(a: Vector<'a, 'f>, b: Vector<'a, 'f>) -> Vector<'a, 'f> {
    let is_word = |it: Vector| {
        let extended = widened(it.term.writer().func, it.term.value, Lane::Long);
        extended.is_some_and(|it| !it.is_signed)
            || it
                .constant()
                .is_some_and(|bits| bits & Lane::Long.repeat(!0 << 32) == 0)
    };
    let low = a.with(UWordProduct, b);
    let crossed = [(a, b), (b, a)].into_iter().filter(|it| !is_word(it.0));
    let products = crossed.map(|(a, b)| (a >> 32).with(UWordProduct, b));
    match products.reduce(|sum, product| sum + product) {
        Some(high) => low + (high << 32),
        None => low,
    }
}

pub(super) fn multiply_q15<'a, 'f>(a: Vector<'a, 'f>, b: Vector<'a, 'f>) -> Vector<'a, 'f> {
    if a.has(WrappingQ15) {
        // Only the square of the least half overflows, and no other product gives the least half.
        let product = a.with(WrappingQ15, b);
        return product ^ product.is(Cond::Eq, a.sign());
    }
    let low = a * b;
    let high = a.with(MulHigh, b);
    let [first, second] = [Side::Low, Side::High].map(|side| {
        let products = low.with(Interleave(side), high).cut(Lane::Word);
        (products + 0x4000).sar(15)
    });
    first.with(Narrow, second)
}

/// Expands a shift by a constant, which is less than the size of a lane.
pub(super) fn shift_by_constant<'a, 'f>(
    shift: Shift,
    a: Vector<'a, 'f>,
    count: u64,
) -> Option<Vector<'a, 'f>> {
    let is_sign = count == a.size() - 1;
    Some(match shift {
        _ if count == 0 => a,
        _ if a.has(VectorOp::Shift(shift)) => a.shifted(shift, count),
        Shift::Left if count == 1 => a + a,
        Shift::RightSigned if is_sign && a.has(Compare(Cond::Sgt)) => a.like(0).is(Cond::Sgt, a),
        Shift::RightSigned if is_sign => a.cut(Lane::Word).sar(31).permute(|at| at | 1).cut(a.lane),
        // Flipping the sign bit where it has landed, and subtracting it, extends it.
        Shift::RightSigned => (a >> count ^ a.sign() >> count) - (a.sign() >> count),
        // Bytes are shifted as halves, and the bits that cross from a neighbour are masked off.
        _ if a.lane == Lane::Byte => {
            a.like(0xff).shifted(shift, count) & a.cut(Lane::Half).shifted(shift, count)
        }
        _ => return None,
    })
}

/// Expands a shift by a word that is not a constant, and is less than the size of a lane.
pub(super) fn shift<'a, 'f>(
    shift: Shift,
    a: Vector<'a, 'f>,
    count: Term<'a, 'f>,
) -> Option<Vector<'a, 'f>> {
    let halves = a.cut(Lane::Half);
    Some(match shift {
        _ if a.has(ShiftAll(shift)) => a.with(ShiftAll(shift), a.holding(count)),
        _ if a.has(ShiftEach(shift)) => a.with(ShiftEach(shift), a.splat(count.to(a.lane.ty()))),
        Shift::RightSigned if a.lane == Lane::Long => {
            let count = a.holding(count);
            let [bits, sign] =
                [a, a.like(a.sign())].map(|it| it.with(ShiftAll(Shift::Right), count));
            (bits ^ sign) - sign
        }
        _ if a.lane != Lane::Byte => return None,
        // Each byte is put in the top of a half, and shifted down from there.
        Shift::RightSigned => {
            let count = a.holding(count + 8);
            let [low, high] = [Side::Low, Side::High].map(|side| {
                a.with(Interleave(side), a)
                    .cut(Lane::Half)
                    .with(ShiftAll(shift), count)
            });
            low.with(Narrow, high)
        }
        Shift::Left => {
            a.splat(count.like(0xff) << count) & halves.with(ShiftAll(shift), a.holding(count))
        }
        Shift::Right => {
            a.splat(count.like(0xff) >> count) & halves.with(ShiftAll(shift), a.holding(count))
        }
    })
}

/// Counts the ones of each byte: by looking each nibble up in a table, or else by adding ever wider
/// fields.
pub(super) fn count_ones<'a, 'f>(a: Vector<'a, 'f>) -> Vector<'a, 'f> {
    // Each mask below also clears what a shift of halves brings in from the neighbouring byte.
    let down = |it: Vector<'a, 'f>, count| (it.cut(Lane::Half) >> count).cut(Lane::Byte);
    if a.has(Lookup) {
        let table = a.literal(Lane::Byte.join((0..16u64).map(|it| it.count_ones().into())));
        return table.with(Lookup, a & 0x0f) + table.with(Lookup, down(a, 4) & 0x0f);
    }
    let pairs = a - (down(a, 1) & 0x55);
    let nibbles = (pairs & 0x33) + (down(pairs, 2) & 0x33);
    (nibbles + down(nibbles, 4)) & 0x0f
}
