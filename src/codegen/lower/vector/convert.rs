//! Expansions of the operations that change a vector's lanes, in the [notation](super::notation)
//! where operators write IR. `None` means that the machine has nothing to build one from.

use super::super::float::Format;
use super::notation::Vector;
use super::patterns::widened;
use crate::ir::{Cond, Lane, Side, VectorOp};
use VectorOp::*;

/// Returns the constant that has two to this power in each of the float lanes of `a`.
fn power_of_two<'a, 'f>(a: Vector<'a, 'f>, exponent: u64) -> Vector<'a, 'f> {
    a.like(Format::of(a.lane.ty()).power(exponent))
}

pub(super) fn widen<'a, 'f>(
    a: Vector<'a, 'f>,
    side: Side,
    is_signed: bool,
) -> Option<Vector<'a, 'f>> {
    if !a.has(Interleave(side)) {
        return None;
    }
    let zero = a.like(0);
    let upper = if is_signed {
        zero.is(Cond::Sgt, a)
    } else {
        zero
    };
    Some(a.with(Interleave(side), upper))
}

/// Expands `Narrow` or `UNarrow` on integers.
pub(super) fn narrow<'a, 'f>(op: VectorOp, a: Vector<'a, 'f>, b: Vector<'a, 'f>) -> Vector<'a, 'f> {
    let half = a.size() / 2;
    let bias = 1 << (half - 1);
    let not_negative = |it: Vector<'a, 'f>| it.sar(it.size() - 1).cut(it.lane).with(AndNot, it);
    if op == UNarrow && a.has(Narrow) {
        // The bias moves the unsigned range onto the signed one, and back.
        let biased = (not_negative(a) - bias).with(Narrow, not_negative(b) - bias);
        return biased.cut(a.lane.halved()) ^ bias;
    }
    // The lower and the upper half of each lane are gathered, and then compared at their own width.
    let [lower, upper] = [0, 1].map(|odd| a.cut(a.lane.halved()).shuffle(b, |at| 2 * at + odd));
    let is_negative = upper.sar(half - 1);
    if op == UNarrow {
        return is_negative.with(AndNot, lower | upper.is(Cond::Sgt, 0));
    }
    let fits = upper.is(Cond::Eq, lower.sar(half - 1));
    fits.select(lower, is_negative ^ (bias - 1))
}

/// Expands `Truncate` into a narrowing that clamps, of lanes that are first made to fit.
pub(super) fn truncate<'a, 'f>(a: Vector<'a, 'f>, b: Vector<'a, 'f>) -> Option<Vector<'a, 'f>> {
    let half = a.size() / 2;
    if a.has(UNarrow) {
        let mask = (1 << half) - 1;
        return Some((a & mask).with(UNarrow, b & mask));
    }
    a.has(Narrow)
        .then(|| (a << half).sar(half).with(Narrow, (b << half).sar(half)))
}

pub(super) fn add_pairs<'a, 'f>(a: Vector<'a, 'f>, is_signed: bool) -> Vector<'a, 'f> {
    let size = a.size();
    let wide = a.cut(a.lane.doubled());
    if is_signed && a.has(Dot) {
        a.with(Dot, 1)
    } else if is_signed && a.has(ByteDot) {
        a.like(1).with(ByteDot, a)
    } else if is_signed {
        (wide << size).sar(size) + wide.sar(size)
    } else if a.has(ByteDot) {
        a.with(ByteDot, 1)
    } else {
        (wide & a.lane.width().mask()) + (wide >> size)
    }
}

/// Expands `ToFloat` or `UToFloat`. Each step but the last is exact, so the result is rounded once.
pub(super) fn to_float<'a, 'f>(a: Vector<'a, 'f>, is_signed: bool) -> Option<Vector<'a, 'f>> {
    if a.lane == Lane::Word && !is_signed {
        let [high, low] = [a >> 16, a & 0xffff].map(|it| it.unary(ToFloat).cut(Lane::Single));
        return Some(high * power_of_two(high, 16) + low);
    }
    let words = widened(a.term.writer().func, a.term.value, Lane::Long)?;
    if words.is_signed {
        let source = a.other(words.source).cut(Lane::Word);
        return is_signed.then(|| source.unary(WordsToDoubles(words.side)));
    }
    // A word in the fraction of 2^52 adds itself to that. When rounding downwards, the difference
    // for a zero is negative.
    let doubles = a.cut(Lane::Double);
    let base = power_of_two(doubles, 52);
    Some(((doubles | base) - base).unary(Abs))
}

/// Expands `ToInt` or `ToUInt` on singles. The machine's own conversion must give the least word
/// for any value out of range.
pub(super) fn to_words<'a, 'f>(a: Vector<'a, 'f>, is_signed: bool) -> Vector<'a, 'f> {
    let limit = power_of_two(a, 31);
    let is_large = a.is(Cond::FloatGe, limit);
    if is_signed {
        return (a.unary(SinglesToWords) ^ is_large) & a.is(Cond::FloatEq, a);
    }
    // From 2^31 up, the excess is converted and the top bit is set.
    let excess = a.with(Greater, 0) - (is_large & limit);
    excess.unary(SinglesToWords) | is_large & a.sign() | a.is(Cond::FloatGe, power_of_two(a, 32))
}
