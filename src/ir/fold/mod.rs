//! Constant folding. [`inst`] is the one evaluator of scalars, which the reader and every pass
//! call, and [`vector()`] is that of vectors.
//!
//! A constant is given as its bits. A result of `None` means that the operation is left to run
//! time, because it traps, raises a floating-point exception, is out of range, or depends on the
//! machine or on its rounding mode.

mod vector;

use super::{BinaryOp, Cond, Function, Inst, Overflow, Ty, UnaryOp, Value};
pub(crate) use vector::vector;

/// What to do when the result of a float operation has to be rounded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// Leave the operation to run time, where the program may have set any rounding mode.
    Unknown,
    /// Round to nearest, as for a literal.
    Nearest,
}

/// Below this magnitude, the rounding error of a product or quotient may itself underflow to zero,
/// and an inexact result would then look exact.
const LEAST_CHECKED: f64 = 1e-270;

/// Returns the value of a float, unless it depends on the mode: some modes read a subnormal as
/// zero, and a NaN may signal.
fn float(ty: Ty, bits: u64) -> Option<f64> {
    let (value, is_subnormal) = if ty == Ty::Single {
        let single = f32::from_bits(bits as u32);
        (single.into(), single.is_subnormal())
    } else {
        (f64::from_bits(bits), f64::from_bits(bits).is_subnormal())
    };
    (!is_subnormal && !value.is_nan()).then_some(value)
}

/// Rounds `value` to a `ty`, if `rounding` allows that. `error` is what was lost in computing
/// `value` as a double. Rounding twice is harmless here: a double has over twice the precision of a
/// single, which is enough for the basic operations.
fn rounded(ty: Ty, value: f64, error: f64, rounding: Rounding) -> Option<u64> {
    let bits = match ty {
        Ty::Single => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    };
    let kept = float(ty, bits)?;
    let is_in_range = (LEAST_CHECKED..f64::INFINITY).contains(&kept.abs());
    let is_exact = error == 0.0 && kept == value;
    (is_exact && kept == 0.0 || is_in_range && (is_exact || rounding == Rounding::Nearest))
        .then_some(bits)
}

/// Returns the bits of a constant, or of an instruction whose operands' bits are `known`.
#[inline(always)]
pub(crate) fn inst(
    func: &Function,
    inst: Inst,
    ty: Ty,
    rounding: Rounding,
    mut known: impl FnMut(Value) -> Option<u64>,
) -> Option<u64> {
    let result = match inst {
        Inst::Bits(bits) => bits,
        Inst::Unary(op, a) => {
            let bits = known(a)?;
            unary(op, ty, func.ty(a), bits, rounding)?
        }
        Inst::Binary(op, a, b) => binary(op, ty, known(a)?, known(b)?, rounding)?,
        Inst::Compare(cond, a, b) => {
            let outcomes = Outcomes::between(func.ty(a), known(a)?, known(b)?)?;
            outcomes.decide(cond)?.into()
        }
        Inst::Overflows(it, a, b) => overflows(it, func.ty(a), known(a)?, known(b)?).into(),
        Inst::Fma(a, b, c) => fma(ty, [known(a)?, known(b)?, known(c)?])?,
        Inst::Pair(low, high) => known(low)? | known(high)? << 32,
        _ => return None,
    };
    Some(result & ty.width().mask())
}

/// Evaluates a value of the function, as [`inst`] does, for any rounding mode.
#[inline]
pub(crate) fn value(
    func: &Function,
    value: Value,
    known: impl FnMut(Value) -> Option<u64>,
) -> Option<u64> {
    inst(func, func[value], func.ty(value), Rounding::Unknown, known)
}

/// Applies `op` to a constant of type `from`. The result may have bits set beyond the width of
/// `ty`.
pub(crate) fn unary(op: UnaryOp, ty: Ty, from: Ty, a: u64, rounding: Rounding) -> Option<u64> {
    let sign = 1u64 << (ty.width().bits() - 1);
    let to_int =
        |range: std::ops::Range<f64>| Some(float(from, a)?.trunc()).filter(|it| range.contains(it));
    let to_float = |int: i128| {
        let value = match ty {
            Ty::Single => (int as f32).into(),
            _ => int as f64,
        };
        rounded(ty, value, (int - value as i128) as f64, rounding)
    };
    let whole = |round: fn(f64) -> f64| rounded(ty, round(float(ty, a)?), 0.0, rounding);
    Some(match op {
        UnaryOp::Neg if ty.is_float() => a ^ sign,
        UnaryOp::Neg => a.wrapping_neg(),
        UnaryOp::Abs if ty.is_float() => a & !sign,
        UnaryOp::Abs => ty.width().signed(a).unsigned_abs(),
        UnaryOp::CountLeadingZeros => (a.leading_zeros() + ty.width().bits() - 64).into(),
        UnaryOp::CountTrailingZeros => a.trailing_zeros().min(ty.width().bits()).into(),
        UnaryOp::CountOnes => a.count_ones().into(),
        UnaryOp::Floor => whole(f64::floor)?,
        UnaryOp::Ceil => whole(f64::ceil)?,
        UnaryOp::RoundToZero => whole(f64::trunc)?,
        UnaryOp::RoundToEven => whole(f64::round_ties_even)?,
        UnaryOp::SaturateToSigned => {
            (float(from, a)? as i128).clamp(-i128::from(sign), i128::from(sign) - 1) as u64
        }
        UnaryOp::SaturateToUnsigned => (float(from, a)? as u64).min(ty.width().mask()),
        UnaryOp::Truncate | UnaryOp::Cast | UnaryOp::LowSingle => a,
        UnaryOp::HighSingle => a >> 32,
        UnaryOp::ByteSwap => a.swap_bytes() >> (64 - ty.width().bits()),
        UnaryOp::Sqrt => {
            let square = float(ty, a)?;
            if square != 0.0 && square < LEAST_CHECKED && rounding == Rounding::Unknown {
                return None;
            }
            let root = square.sqrt();
            rounded(ty, root, root.mul_add(root, -square), rounding)?
        }
        UnaryOp::FloatResize => rounded(ty, float(from, a)?, 0.0, rounding)?,
        UnaryOp::FloatToSigned => to_int(-(sign as f64)..sign as f64)? as i64 as u64,
        UnaryOp::FloatToUnsigned => to_int(0.0..2.0 * sign as f64)? as u64,
        UnaryOp::SignedToFloat => to_float(from.width().signed(a).into())?,
        UnaryOp::UnsignedToFloat => to_float(a.into())?,
        _ => op
            .extension()
            .map(|(width, signed)| width.extend(a, signed))?,
    })
}

/// Applies `op` to two constants. For floats, it computes the rounding error too, to tell whether
/// the result is exact.
pub(crate) fn binary(op: BinaryOp, ty: Ty, a: u64, b: u64, rounding: Rounding) -> Option<u64> {
    if !ty.is_float() {
        return integers(op, ty, a, b);
    }
    let sign = 1 << (ty.width().bits() - 1);
    match op {
        BinaryOp::CopySign => return Some(a & !sign | b & sign),
        BinaryOp::Min | BinaryOp::Max => {
            let is_less = float(ty, a)?.total_cmp(&float(ty, b)?).is_lt();
            let takes_first = is_less == (op == BinaryOp::Min);
            return Some(if takes_first { a } else { b });
        }
        _ => {}
    }
    let a = float(ty, a)?;
    let b = float(ty, b)?;
    let (result, error) = match op {
        BinaryOp::Add | BinaryOp::Sub => {
            let b = if op == BinaryOp::Sub { -b } else { b };
            // Opposites cancel to a zero whose sign depends on the rounding mode.
            if a.to_bits() == (-b).to_bits() && rounding == Rounding::Unknown {
                return None;
            }
            // Dekker's Fast2Sum gives the exact error of the addition.
            let (large, small) = if a.abs() < b.abs() { (b, a) } else { (a, b) };
            (a + b, small - (a + b - large))
        }
        // A result that has underflowed to zero is not exact.
        _ if a != 0.0 && b != 0.0 && (a * b == 0.0 || a / b == 0.0) => return None,
        BinaryOp::Mul => (a * b, a.mul_add(b, -(a * b))),
        _ if a != 0.0 && a.abs() < LEAST_CHECKED => return None,
        _ => (a / b, (a / b).mul_add(b, -a)),
    };
    rounded(ty, result, error, rounding)
}

/// Applies `op` to two integers. The result may have bits set beyond the width of `ty`.
pub(crate) fn integers(op: BinaryOp, ty: Ty, a: u64, b: u64) -> Option<u64> {
    use BinaryOp::*;
    let width = ty.width();
    let signed_a = width.signed(a);
    let signed_b = width.signed(b);
    let count = b as u32 % width.bits();
    Some(match op {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Div | Rem if signed_b == -1 && a == 1 << (width.bits() - 1) => return None,
        Div => signed_a.checked_div(signed_b)? as u64,
        Rem => signed_a.checked_rem(signed_b)? as u64,
        UDiv => a.checked_div(b)?,
        URem => a.checked_rem(b)?,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        Shr => a >> count,
        Sar => (signed_a >> count) as u64,
        RotateRight => a >> count | a << ((width.bits() - count) % width.bits()),
        RotateLeft => a << count | a >> ((width.bits() - count) % width.bits()),
        MulHigh => ((i128::from(signed_a) * i128::from(signed_b)) >> width.bits()) as u64,
        UMulHigh => ((u128::from(a) * u128::from(b)) >> width.bits()) as u64,
        Min => signed_a.min(signed_b) as u64,
        Max => signed_a.max(signed_b) as u64,
        UMin => a.min(b),
        UMax => a.max(b),
        CopySign => return None,
    })
}

/// Whether the true result of the operation does not fit a `ty`.
pub(crate) fn overflows(Overflow { op, is_signed }: Overflow, ty: Ty, a: u64, b: u64) -> bool {
    let whole = |bits: u64| {
        if is_signed {
            i128::from(ty.width().signed(bits))
        } else {
            (bits & ty.width().mask()).into()
        }
    };
    let result = match op {
        BinaryOp::Add => Some(whole(a) + whole(b)),
        BinaryOp::Sub => Some(whole(a) - whole(b)),
        _ => whole(a).checked_mul(whole(b)),
    };
    result.is_none_or(|it| whole(it as u64) != it)
}

/// Computes `a * b + c`, but only if both the product and the sum are exact.
fn fma(ty: Ty, [a, b, c]: [u64; 3]) -> Option<u64> {
    let product = binary(BinaryOp::Mul, ty, a, b, Rounding::Unknown)?;
    binary(BinaryOp::Add, ty, product, c, Rounding::Unknown)
}

/// A set of the possible results of comparing two values: equal, unordered, or ordered in one of
/// several ways. It can hold partial knowledge, such as what a branch has shown.
#[derive(Clone, Copy)]
pub(crate) struct Outcomes(u8);

const EQUAL: u8 = 1;
// Unequal integers have both a signed and an unsigned order, which makes four cases. Each of these
// sets has two of them.
const LESS: u8 = 0b0_0110;
const GREATER: u8 = 0b1_1000;
const BELOW: u8 = 0b0_1010;
const ABOVE: u8 = 0b1_0100;
const UNORDERED: u8 = 0b10_0000;

impl Outcomes {
    pub const EQUAL: Outcomes = Outcomes(EQUAL);

    /// Returns the outcomes in which `cond` evaluates to `holds`.
    pub fn of(cond: Cond, holds: bool) -> Outcomes {
        use Cond::*;
        let all = EQUAL | LESS | GREATER | if cond.is_float() { UNORDERED } else { 0 };
        let ways = match cond {
            Eq | FloatEq => EQUAL,
            Ne | FloatNe => all & !EQUAL,
            Slt | FloatLt => LESS,
            Sle | FloatLe => LESS | EQUAL,
            Sgt | FloatGt => GREATER,
            Sge | FloatGe => GREATER | EQUAL,
            Ult => BELOW,
            Ule => BELOW | EQUAL,
            Ugt => ABOVE,
            Uge => ABOVE | EQUAL,
            Ordered => all & !UNORDERED,
            Unordered => UNORDERED,
        };
        Outcomes(if holds { ways } else { all & !ways })
    }

    /// Returns the outcome of comparing two constants.
    pub fn between(ty: Ty, a: u64, b: u64) -> Option<Outcomes> {
        let pick = |is_less, less, greater| if is_less { less } else { greater };
        Some(Outcomes(if ty.is_float() {
            match float(ty, a)?.partial_cmp(&float(ty, b)?)? {
                std::cmp::Ordering::Equal => EQUAL,
                order => pick(order.is_lt(), LESS, GREATER),
            }
        } else if a == b {
            EQUAL
        } else {
            pick(ty.width().signed(a) < ty.width().signed(b), LESS, GREATER)
                & pick(a < b, BELOW, ABOVE)
        }))
    }

    /// Returns the intersection: what is left if both are known.
    pub fn and(self, other: Outcomes) -> Outcomes {
        Outcomes(self.0 & other.0)
    }

    /// Returns the truth of `cond`, if it is the same in all of these outcomes.
    pub fn decide(self, cond: Cond) -> Option<bool> {
        [true, false]
            .into_iter()
            .find(|&holds| self.0 & Outcomes::of(cond, !holds).0 == 0)
    }
}
