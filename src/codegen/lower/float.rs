//! Expansions of float operations. They work on the bits, so the rounding mode cannot affect them.
//!
//! Operators on a [`Term`] write IR. `a.unless(c, b)` selects `b` if `c` holds and otherwise `a`,
//! `a.is(cond, b)` compares, and `a.like(bits)` is a constant of the type of `a`.

use super::Term;
use crate::ir::{BinaryOp, Cond, Ty, UnaryOp};

/// The layout of an IEEE 754 binary format.
pub(super) struct Format {
    /// The number of bits in the fraction.
    pub places: u64,
    /// What the exponent field holds for an exponent of zero.
    pub bias: u64,
    /// The mask of the sign bit.
    pub sign: u64,
}

impl Format {
    pub fn of(ty: Ty) -> Format {
        let (places, bias, sign) = match ty {
            Ty::Single => (23, 127, 1 << 31),
            _ => (52, 1023, 1 << 63),
        };
        Format { places, bias, sign }
    }

    /// Returns the bits of two to this power. One more than `bias` gives infinity.
    pub fn power(&self, exponent: u64) -> u64 {
        (self.bias + exponent) << self.places
    }

    /// Returns the mask of the fraction.
    pub fn fraction(&self) -> u64 {
        (1 << self.places) - 1
    }
}

/// Gives the bits of `a` with the sign of `b`.
pub(super) fn copy_sign<'a, 'f>(a: Term<'a, 'f>, b: Term<'a, 'f>) -> Term<'a, 'f> {
    let sign = Format::of(a.ty()).sign;
    a.bits() & (sign - 1) | b.bits() & sign
}

/// Gives the bits of `x` rounded to an integer in the direction of `op`. It adds a `nudge` that
/// carries into the whole part just when the result is further from zero, and then clears the bits
/// below the binary point.
pub(super) fn round<'a, 'f>(op: UnaryOp, x: Term<'a, 'f>) -> Term<'a, 'f> {
    let format = Format::of(x.ty());
    let raw = x.bits();
    let magnitude = raw & (format.sign - 1);
    let one = format.power(0);
    // A NaN is made quiet here. The steps below leave any number with so large an exponent alone.
    let is_nan = magnitude.is(Cond::Ugt, format.power(format.bias + 1));
    let bits = raw | is_nan.to(raw.ty()) << (format.places - 1);
    let exponent = ((magnitude >> format.places) - format.bias).with(BinaryOp::UMin, format.places);
    // `dropped` is the mask of the bits below the binary point.
    let dropped = bits.like(format.fraction()) >> exponent;
    let negative = || bits.with(BinaryOp::Sar, bits.size() - 1);
    // For a number below one, `reaches_one` says whether it goes away from zero.
    let (nudge, reaches_one) = match op {
        UnaryOp::Floor => (negative(), bits.is(Cond::Ugt, format.sign)),
        UnaryOp::Ceil => (negative() ^ u64::MAX, bits.is(Cond::Sgt, 0)),
        UnaryOp::RoundToEven => {
            let is_odd = (bits & (dropped + 1)).is(Cond::Ne, 0);
            let nudge = (dropped >> 1) + is_odd;
            let half = one - (1 << format.places);
            (nudge, magnitude.is(Cond::Ugt, half))
        }
        _ => {
            // Rounding towards zero needs no nudge.
            return (bits & (dropped ^ u64::MAX))
                .unless(magnitude.is(Cond::Ult, one), bits & format.sign);
        }
    };
    let small = bits & format.sign | -reaches_one.to(bits.ty()) & one;
    ((bits + (nudge & dropped)) & (dropped ^ u64::MAX)).unless(magnitude.is(Cond::Ult, one), small)
}

/// Converts `x` to the integer type `ty`, clamping it to the type's range and giving zero for a
/// NaN. The machine's signed conversion must give the least integer for a value below the range.
pub(super) fn saturate<'a, 'f>(op: UnaryOp, x: Term<'a, 'f>, ty: Ty) -> Term<'a, 'f> {
    let format = Format::of(x.ty());
    let size = u64::from(ty.width().bits());
    let (plain, limit) = match op {
        UnaryOp::SaturateToSigned => (UnaryOp::FloatToSigned, size - 1),
        _ => (UnaryOp::FloatToUnsigned, size),
    };
    let converted = x.unary(plain, ty);
    let is_too_large = x.is(Cond::FloatGe, format.power(limit));
    let clamped = converted.unless(is_too_large, u64::MAX >> (64 - limit));
    match op {
        UnaryOp::SaturateToSigned => clamped.unless(x.is(Cond::Unordered, x), 0),
        _ => clamped.like(0).unless(x.is(Cond::FloatGt, 0), clamped),
    }
}
