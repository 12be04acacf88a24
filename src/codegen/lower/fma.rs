//! A fused multiply-add from integer arithmetic, with no branch and no call.
//!
//! The product of the mantissas takes 128 bits. The smaller of it and the addend is shifted to line
//! up with the larger, and whatever falls off its end leaves a one in the lowest bit, which is all
//! that rounding needs to know. The machine then rounds the sum's last few bits, in its own mode.

use super::Term;
use super::float::Format;
use crate::ir::{BinaryOp, Cond, Ty, UnaryOp};

/// The upper and the lower half.
type Wide<'a, 'f> = (Term<'a, 'f>, Term<'a, 'f>);

/// A finite float is `mantissa * 2^exponent`, where a mantissa that is not zero has its top at bit 62.
struct Parts<'a, 'f> {
    /// One or zero.
    sign: Term<'a, 'f>,
    magnitude: Term<'a, 'f>,
    mantissa: Term<'a, 'f>,
    exponent: Term<'a, 'f>,
}

fn take_apart<'a, 'f>(x: Term<'a, 'f>, format: &Format) -> Parts<'a, 'f> {
    let bits = x.to(Ty::Long);
    let magnitude = bits & (format.sign - 1);
    let field = (magnitude >> format.places).with(BinaryOp::UMax, 1);
    let mantissa = magnitude - ((field - 1) << format.places);
    let shift = mantissa.unary(UnaryOp::CountLeadingZeros, Ty::Long) - 1;
    Parts {
        sign: bits >> (x.size() - 1),
        magnitude,
        mantissa: mantissa << shift,
        exponent: field - shift - (format.bias + format.places),
    }
}

/// The bits that a shift right by this count, which is below 64, drops: at the top of a long.
fn dropped<'a, 'f>(x: Term<'a, 'f>, count: Term<'a, 'f>) -> Term<'a, 'f> {
    (x << 1) << (count ^ 63)
}

fn shift_right<'a, 'f>((high, low): Wide<'a, 'f>, count: Term<'a, 'f>) -> Wide<'a, 'f> {
    let (is_far, count) = (
        count.is(Cond::Uge, 64),
        count.with(BinaryOp::UMin, 127) & 63,
    );
    let (upper, lower) = (high.unless(is_far, 0), low.unless(is_far, high));
    let lost = dropped(lower, count) | low.like(0).unless(is_far, low);
    (
        upper >> count,
        lower >> count | dropped(upper, count) | lost.is(Cond::Ne, 0),
    )
}

/// `negates` is one or zero.
fn negate_if<'a, 'f>((high, low): Wide<'a, 'f>, negates: Term<'a, 'f>) -> Wide<'a, 'f> {
    let mask = -negates;
    (
        (high ^ mask) + (negates & low.is(Cond::Eq, 0)),
        (low ^ mask) + negates,
    )
}

/// The sign and magnitude of `x * y + z`, and the exponent of the magnitude's lowest bit.
fn exact_sum<'a, 'f>([x, y, z]: &[Parts<'a, 'f>; 3]) -> (Term<'a, 'f>, Wide<'a, 'f>, Term<'a, 'f>) {
    let product = [
        x.mantissa.with(BinaryOp::UMulHigh, y.mantissa),
        x.mantissa * y.mantissa,
        x.exponent + y.exponent,
        x.sign ^ y.sign,
    ];
    let exponent = (z.exponent - 63).unless(z.magnitude.is(Cond::Eq, 0), product[2]);
    let addend = [z.mantissa >> 1, z.mantissa.like(0), exponent, z.sign];
    let swaps = product[2].is(Cond::Slt, exponent);
    let large: [_; 4] = std::array::from_fn(|at| product[at].unless(swaps, addend[at]));
    let small: [_; 4] = std::array::from_fn(|at| addend[at].unless(swaps, product[at]));
    let (high, low) = negate_if(
        shift_right((small[0], small[1]), large[2] - small[2]),
        large[3] ^ small[3],
    );
    let low = large[1] + low;
    let high = large[0] + high + low.is(Cond::Ult, large[1]);
    let is_negative = high >> 63;
    (
        large[3] ^ is_negative,
        negate_if((high, low), is_negative),
        large[2],
    )
}

pub(super) fn fma<'a, 'f>([a, b, c]: [Term<'a, 'f>; 3]) -> Term<'a, 'f> {
    let format = Format::of(a.ty());
    let (parts, infinity) = (
        [a, b, c].map(|it| take_apart(it, &format)),
        format.power(format.bias + 1),
    );
    let (sign, (high, low), exponent) = exact_sum(&parts);

    let is_short = high.is(Cond::Eq, 0);
    let (high, low) = (high.unless(is_short, low), low.unless(is_short, 0));
    let zeros = high.unary(UnaryOp::CountLeadingZeros, Ty::Long) & 63;
    let top = high << zeros | (low >> 1) >> (zeros ^ 63) | (low << zeros).is(Cond::Ne, 0);
    let field = (exponent + 64).unless(is_short, exponent) - zeros + (63 + format.bias);
    // This keeps the mantissa, a bit for a half, and a bit for anything less.
    let normal = field.with(BinaryOp::Max, 1);
    let count = (normal - field + (61 - format.places)).with(BinaryOp::UMin, 63);
    let kept = top >> count | dropped(top, count).is(Cond::Ne, 0);

    let is_odd = |it: &Parts<'a, 'f>| (it.magnitude - 1).is(Cond::Uge, infinity - 1);
    let has_odd_factor = is_odd(&parts[0]) | is_odd(&parts[1]);
    let is_special = has_odd_factor | parts[2].magnitude.is(Cond::Uge, infinity);
    let (cancels, overflows) = (high.is(Cond::Eq, 0), field.is(Cond::Sgt, 2 * format.bias));
    let is_rare = is_special | cancels | overflows;

    // At 2^54 a double's last place is four.
    let probe = (kept & 7).unless(is_rare, 0) + (1 << 54);
    let rounded = ((probe ^ -sign) + sign)
        .unary(UnaryOp::SignedToFloat, Ty::Double)
        .bits();
    let sign = sign << (a.size() - 1);
    let usual = sign + ((normal - 1) << format.places) + ((kept >> 3) << 1) + (rounded & 3);

    // The rare cases are left to a plain product and sum, whose operands are otherwise harmless.
    let largest = infinity - 1;
    let [a, b, c] = [a, b, c].map(|it| it.to(Ty::Long));
    let pick = |if_overflows: Term<'a, 'f>, if_cancels: Term<'a, 'f>, if_special: Term<'a, 'f>| {
        let bits = a
            .like(0)
            .unless(overflows, if_overflows)
            .unless(cancels, if_cancels);
        bits.unless(is_special, if_special)
            .to(if format.places == 23 {
                Ty::Single
            } else {
                Ty::Double
            })
    };
    let factor = |it: Term<'a, 'f>| it.like(0).unless(has_odd_factor, it);
    let rare = pick(sign | largest, c ^ format.sign, factor(a))
        * pick(a.like(largest), a.like(format.power(0)), factor(b))
        + pick(a.like(0), c, c);
    usual.unless(is_rare, rare)
}
