//! Rewrites the operations that x86-64 has no instruction for as simpler IR, before selection.

use crate::codegen::lower;
use crate::ir::{BinaryOp, Cond, Function, Inst, Ty, UnaryOp, Value, Writer};
use crate::machine::Features;

/// Returns whether `value` has no instruction at this CPU level, so that [`spell_out`] is needed.
#[inline]
pub(super) fn lacks(func: &Function, value: Value, features: Features) -> bool {
    use {BinaryOp::*, UnaryOp::*};
    match func[value] {
        Inst::Unary(
            UnsignedToFloat | FloatToUnsigned | SaturateToSigned | SaturateToUnsigned,
            _,
        ) => true,
        Inst::Unary(CountOnes | Floor | Ceil | RoundToZero | RoundToEven, _) => {
            !features.contains(Features::V2)
        }
        Inst::Unary(Abs, _) | Inst::Binary(Min, ..) => !func.ty(value).is_float(),
        Inst::Binary(Max | UMin | UMax, ..) => true,
        Inst::Binary(MulHigh | UMulHigh, ..) => func.ty(value) == Ty::Word,
        Inst::Fma(..) => !features.contains(Features::V3),
        Inst::Select(..) => func.ty(value).is_vector(),
        Inst::Vector(..) => super::vector::lacks(func, value, features),
        _ => false,
    }
}

/// Writes simpler IR for a value that the machine [`lacks`], and returns its result.
pub(super) fn spell_out(out: &mut Writer, value: Value) -> Value {
    let ty = out.func.ty(value);
    match out.func[value] {
        Inst::Unary(UnaryOp::UnsignedToFloat, a) if out.func.ty(a) == Ty::Word => {
            let wide = out.convert(a, Ty::Long);
            out.unary(UnaryOp::SignedToFloat, ty, wide)
        }
        Inst::Unary(UnaryOp::UnsignedToFloat, a) => unsigned_long_to_float(out, ty, a),
        Inst::Unary(UnaryOp::FloatToUnsigned, a) if ty == Ty::Word => {
            let wide = out.unary(UnaryOp::FloatToSigned, Ty::Long, a);
            out.convert(wide, ty)
        }
        Inst::Unary(UnaryOp::FloatToUnsigned, a) => float_to_unsigned_long(out, a),
        Inst::Binary(BinaryOp::Max, a, b) if ty.is_float() => {
            let [a, b] = [a, b].map(|it| out.unary(UnaryOp::Neg, ty, it));
            let least = out.binary(BinaryOp::Min, a, b);
            out.unary(UnaryOp::Neg, ty, least)
        }
        _ => lower::portably(out, value),
    }
}

/// Returns whether [`expand`] might change this value.
#[inline]
pub(super) fn may_expand(func: &Function, value: Value) -> bool {
    match func[value] {
        Inst::Blit { .. } => true,
        // The baseline generator, whose functions are never swept, cannot spare the time.
        Inst::Binary(BinaryOp::Mul, _, factor) => func.is_swept && is_scaled_factor(func, factor),
        _ => false,
    }
}

/// Whether multiplying by `factor` takes one `lea`, and a shift that an address can do.
fn is_scaled_factor(func: &Function, factor: Value) -> bool {
    matches!(
        func.as_signed(factor),
        Some(6 | 10 | 12 | 18 | 20 | 24 | 36 | 40 | 72)
    ) && func.ty(factor).is_int()
}

/// Turns a blit that is shorter than an SSE register into loads and stores, and takes the power of
/// two out of some factors, so that an address or a sum can fold it in. Returns whether it has
/// written all that takes the value's place.
#[inline]
pub(super) fn expand(out: &mut Writer, value: Value) -> bool {
    match out.func[value] {
        Inst::Blit { from, to, size } if size < 16 => {
            out.copy_bytes(from, to, size);
            return true;
        }
        Inst::Binary(BinaryOp::Mul, a, factor) if is_scaled_factor(out.func, factor) => {
            let factor = out.func.as_bits(factor).unwrap_or_default();
            let odd = out.binary_with(BinaryOp::Mul, a, factor >> factor.trailing_zeros());
            let count = out.func.bits(factor.trailing_zeros().into(), Ty::Word);
            out.func[value] = Inst::Binary(BinaryOp::Shl, odd, count);
        }
        _ => {}
    }
    false
}

/// Converts an unsigned long with the signed instruction. From 2^63 up, it converts half the number
/// and doubles the result. The bit that halving drops is ORed into the lowest bit, so that it still
/// decides the rounding. Both conversions are exact whenever the true one is, and the select is a
/// branch, so the usual case waits for just one of them.
fn unsigned_long_to_float(out: &mut Writer, ty: Ty, a: Value) -> Value {
    let small = out.unary(UnaryOp::SignedToFloat, ty, a);
    let half = out.binary_with(BinaryOp::Shr, a, 1);
    let lost = out.binary_with(BinaryOp::And, a, 1);
    let half = out.binary(BinaryOp::Or, half, lost);
    let half = out.unary(UnaryOp::SignedToFloat, ty, half);
    let large = out.binary(BinaryOp::Add, half, half);
    let is_large = out.compare_with(Cond::Slt, a, 0);
    out.select(is_large, large, small)
}

/// Converts to an unsigned long with the signed instruction. From 2^63 up, it converts the excess
/// over 2^63 and sets the top bit. No step raises an exception that the conversion itself would
/// not.
fn float_to_unsigned_long(out: &mut Writer, a: Value) -> Value {
    let ty = out.func.ty(a);
    let limit = if ty == Ty::Single {
        2f32.powi(63).to_bits().into()
    } else {
        2f64.powi(63).to_bits()
    };
    let bits = out.convert(a, Ty::int(ty.width()));
    let is_large = out.compare_with(Cond::Sge, bits, limit);
    let is_large = out.convert(is_large, Ty::Long);
    let bias = out.binary_with(BinaryOp::Mul, is_large, limit);
    let bias = out.convert(bias, ty);
    let excess = out.binary(BinaryOp::Sub, a, bias);
    let low = out.unary(UnaryOp::FloatToSigned, Ty::Long, excess);
    let top = out.binary_with(BinaryOp::Shl, is_large, 63);
    out.binary(BinaryOp::Xor, low, top)
}
