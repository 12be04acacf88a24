//! Expands a fused multiply-add into integer arithmetic, with no branch and no call.
//!
//! The product of the mantissas takes 128 bits. The smaller of the product and the addend is
//! shifted right to line up with the larger. If any ones are shifted out, the lowest bit is set (a
//! sticky bit), which is all that rounding needs to know. A conversion from integer to float then
//! rounds the sum's last few bits, so the result follows the machine's current rounding mode.

use super::Term;
use super::float::Format;
use crate::ir::{BinaryOp, Cond, Ty, UnaryOp};

/// A 128-bit integer, as its upper and lower halves.
type Wide<'a, 'f> = (Term<'a, 'f>, Term<'a, 'f>);

/// A float taken apart into longs. A finite one is `mantissa * 2^exponent`, and a nonzero mantissa
/// has its highest one at bit 62.
struct Parts<'a, 'f> {
    /// One if the float is negative, and otherwise zero.
    sign: Term<'a, 'f>,
    /// The float's bits without the sign.
    magnitude: Term<'a, 'f>,
    mantissa: Term<'a, 'f>,
    exponent: Term<'a, 'f>,
}

/// Splits a float into its parts, normalising it if it is subnormal.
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

/// Gives the bits that shifting `x` right by `count` drops, at the top of a long. `count` is below
/// 64.
fn dropped<'a, 'f>(x: Term<'a, 'f>, count: Term<'a, 'f>) -> Term<'a, 'f> {
    (x << 1) << (count ^ 63)
}

/// Shifts right by any count, and sets the lowest bit if any ones are shifted out.
fn shift_right<'a, 'f>((high, low): Wide<'a, 'f>, count: Term<'a, 'f>) -> Wide<'a, 'f> {
    let is_far = count.is(Cond::Uge, 64);
    let count = count.with(BinaryOp::UMin, 127) & 63;
    let upper = high.unless(is_far, 0);
    let lower = low.unless(is_far, high);
    let lost = dropped(lower, count) | low.like(0).unless(is_far, low);
    (
        upper >> count,
        lower >> count | dropped(upper, count) | lost.is(Cond::Ne, 0),
    )
}

/// Negates a number if `negates` is one, and leaves it alone if that is zero.
fn negate_if<'a, 'f>((high, low): Wide<'a, 'f>, negates: Term<'a, 'f>) -> Wide<'a, 'f> {
    let mask = -negates;
    let high = (high ^ mask) + (negates & low.is(Cond::Eq, 0));
    (high, (low ^ mask) + negates)
}

/// Gives the sign and magnitude of `x * y + z`, and the exponent of the magnitude's lowest bit.
fn exact_sum<'a, 'f>([x, y, z]: &[Parts<'a, 'f>; 3]) -> (Term<'a, 'f>, Wide<'a, 'f>, Term<'a, 'f>) {
    // Each array below holds a magnitude's upper and lower halves, its exponent and its sign.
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
    let aligned = shift_right((small[0], small[1]), large[2] - small[2]);
    let (high, low) = negate_if(aligned, large[3] ^ small[3]);
    let low = large[1] + low;
    let high = large[0] + high + low.is(Cond::Ult, large[1]);
    let is_negative = high >> 63;
    let sign = large[3] ^ is_negative;
    (sign, negate_if((high, low), is_negative), large[2])
}

/// Gives the bits of `a * b + c`, rounded once.
pub(super) fn fma<'a, 'f>([a, b, c]: [Term<'a, 'f>; 3]) -> Term<'a, 'f> {
    let format = Format::of(a.ty());
    let parts = [a, b, c].map(|operand| take_apart(operand, &format));
    let infinity = format.power(format.bias + 1);
    let (sign, (high, low), exponent) = exact_sum(&parts);

    // Normalise the sum into `top`, with a sticky bit, and find its biased exponent `field`.
    let is_short = high.is(Cond::Eq, 0);
    let high = high.unless(is_short, low);
    let low = low.unless(is_short, 0);
    let zeros = high.unary(UnaryOp::CountLeadingZeros, Ty::Long) & 63;
    let top = high << zeros | (low >> 1) >> (zeros ^ 63) | (low << zeros).is(Cond::Ne, 0);
    let field = (exponent + 64).unless(is_short, exponent) - zeros + (63 + format.bias);
    // `kept` has the result's mantissa, and below it a bit for a half and a sticky bit.
    let normal = field.with(BinaryOp::Max, 1);
    let count = (normal - field + (61 - format.places)).with(BinaryOp::UMin, 63);
    let kept = top >> count | dropped(top, count).is(Cond::Ne, 0);

    // An "odd" factor is zero, infinite or a NaN.
    let is_odd = |it: &Parts<'a, 'f>| (it.magnitude - 1).is(Cond::Uge, infinity - 1);
    let has_odd_factor = is_odd(&parts[0]) | is_odd(&parts[1]);
    let is_special = has_odd_factor | parts[2].magnitude.is(Cond::Uge, infinity);
    let cancels = high.is(Cond::Eq, 0);
    let overflows = field.is(Cond::Sgt, 2 * format.bias);
    let is_rare = is_special | cancels | overflows;

    // At 2^54 a double's last place is four, so converting `probe` rounds off its two lowest bits.
    let probe = (kept & 7).unless(is_rare, 0) + (1 << 54);
    let rounded = ((probe ^ -sign) + sign)
        .unary(UnaryOp::SignedToFloat, Ty::Double)
        .bits();
    let sign = sign << (a.size() - 1);
    let usual = sign + ((normal - 1) << format.places) + ((kept >> 3) << 1) + (rounded & 3);

    // The rare cases are left to a plain product and sum, which also raise their exceptions. In the
    // usual case the operands of those are harmless constants.
    let largest = infinity - 1;
    let ty = a.ty();
    let [a, b, c] = [a, b, c].map(|it| it.to(Ty::Long));
    let pick = |if_overflows: Term<'a, 'f>, if_cancels: Term<'a, 'f>, if_special: Term<'a, 'f>| {
        let bits = a.like(0).unless(overflows, if_overflows);
        let bits = bits.unless(cancels, if_cancels);
        bits.unless(is_special, if_special).to(ty)
    };
    let factor = |it: Term<'a, 'f>| it.like(0).unless(has_odd_factor, it);
    let rare = pick(sign | largest, c ^ format.sign, factor(a))
        * pick(a.like(largest), a.like(format.power(0)), factor(b))
        + pick(a.like(0), c, c);
    usual.unless(is_rare, rare)
}
