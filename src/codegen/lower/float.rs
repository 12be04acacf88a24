//! Operations on floats, in terms of their bits, so that no rounding mode has a say.

use super::Term;
use crate::ir::{BinaryOp, Cond, Ty, UnaryOp};

/// The fields of a float's bits.
pub(super) struct Format {
    /// How many the fraction has.
    pub places: u64,
    pub bias: u64,
    pub sign: u64,
}

impl Format {
    pub fn of(ty: Ty) -> Format {
        match ty {
            Ty::Single => Format {
                places: 23,
                bias: 127,
                sign: 1 << 31,
            },
            _ => Format {
                places: 52,
                bias: 1023,
                sign: 1 << 63,
            },
        }
    }

    /// The bits of two to this power.
    pub fn power(&self, exponent: u64) -> u64 {
        (self.bias + exponent) << self.places
    }

    pub fn fraction(&self) -> u64 {
        (1 << self.places) - 1
    }
}

pub(super) fn copy_sign<'a, 'f>(a: Term<'a, 'f>, b: Term<'a, 'f>) -> Term<'a, 'f> {
    let sign = Format::of(a.ty()).sign;
    a.bits() & (sign - 1) | b.bits() & sign
}

/// Adds what carries into the whole part just when it should, and clears the rest.
pub(super) fn round<'a, 'f>(op: UnaryOp, x: Term<'a, 'f>) -> Term<'a, 'f> {
    let format = Format::of(x.ty());
    let raw = x.bits();
    let (magnitude, one) = (raw & (format.sign - 1), format.power(0));
    // A NaN is made quiet here. The steps below leave any number with so large an exponent alone.
    let is_nan = magnitude.is(Cond::Ugt, format.power(format.bias + 1));
    let bits = raw | is_nan.to(raw.ty()) << (format.places - 1);
    let exponent = ((magnitude >> format.places) - format.bias).with(BinaryOp::UMin, format.places);
    let dropped = bits.like(format.fraction()) >> exponent;
    let negative = || bits.with(BinaryOp::Sar, bits.size() - 1);
    // For a number below one, `reaches_one` says whether it goes away from zero.
    let (nudge, reaches_one) = match op {
        UnaryOp::Floor => (negative(), bits.is(Cond::Ugt, format.sign)),
        UnaryOp::Ceil => (negative() ^ u64::MAX, bits.is(Cond::Sgt, 0)),
        UnaryOp::RoundToEven => {
            let is_odd = (bits & (dropped + 1)).is(Cond::Ne, 0);
            (
                (dropped >> 1) + is_odd,
                magnitude.is(Cond::Ugt, one - (1 << format.places)),
            )
        }
        _ => {
            return (bits & (dropped ^ u64::MAX))
                .unless(magnitude.is(Cond::Ult, one), bits & format.sign);
        }
    };
    let small = bits & format.sign | -reaches_one.to(bits.ty()) & one;
    ((bits + (nudge & dropped)) & (dropped ^ u64::MAX)).unless(magnitude.is(Cond::Ult, one), small)
}

/// For a machine whose conversion to a signed integer gives the least one when it is out of range.
pub(super) fn saturate<'a, 'f>(op: UnaryOp, x: Term<'a, 'f>, ty: Ty) -> Term<'a, 'f> {
    let (format, size) = (Format::of(x.ty()), u64::from(ty.width().bits()));
    let (plain, limit) = match op {
        UnaryOp::SaturateToSigned => (UnaryOp::FloatToSigned, size - 1),
        _ => (UnaryOp::FloatToUnsigned, size),
    };
    let clamped = x.unary(plain, ty).unless(
        x.is(Cond::FloatGe, format.power(limit)),
        u64::MAX >> (64 - limit),
    );
    match op {
        UnaryOp::SaturateToSigned => clamped.unless(x.is(Cond::Unordered, x), 0),
        _ => clamped.like(0).unless(x.is(Cond::FloatGt, 0), clamped),
    }
}
