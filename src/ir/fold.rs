//! Evaluates operators on constants. `None` means that the result is left to run time: it traps,
//! raises an exception, is out of range, or depends on the machine or on its mode.

use super::{BinaryOp, Cond, Function, Inst, Overflow, Ty, UnaryOp, Value};

/// What to do with a float that is not exact.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// Leave it to run time, where the program may have set any mode.
    Unknown,
    /// Round it as a literal is.
    Nearest,
}

/// Below this size, the error of a product or quotient may itself underflow, and so seem to be none.
const LEAST_CHECKED: f64 = 1e-270;

/// A float that every mode reads alike: some take a subnormal for zero, and a NaN may signal.
fn float(ty: Ty, bits: u64) -> Option<f64> {
    let (value, is_subnormal) = if ty == Ty::Single {
        let single = f32::from_bits(bits as u32);
        (single.into(), single.is_subnormal())
    } else {
        (f64::from_bits(bits), f64::from_bits(bits).is_subnormal())
    };
    (!is_subnormal && !value.is_nan()).then_some(value)
}

/// `value` as a `ty`, where `error` is what computing it as a double has lost. A double holds the
/// result of these operations on singles closely enough to round again.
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

/// The bits of a constant, or of an operation whose operands' bits are `known`.
#[inline]
pub(crate) fn value(
    func: &Function,
    value: Value,
    mut known: impl FnMut(Value) -> Option<u64>,
) -> Option<u64> {
    let ty = func.ty(value);
    let result = match func[value] {
        Inst::Bits(bits) => bits,
        Inst::Unary(op, a) => unary(op, ty, func.ty(a), known(a)?, Rounding::Unknown)?,
        Inst::Binary(op, a, b) => binary(op, ty, known(a)?, known(b)?, Rounding::Unknown)?,
        Inst::Compare(cond, a, b) => {
            let outcomes = Outcomes::between(func.ty(a), known(a)?, known(b)?)?;
            outcomes.decide(cond)?.into()
        }
        _ => return None,
    };
    Some(result & ty.width().mask())
}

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
            let (square, root) = float(ty, a).map(|it| (it, it.sqrt()))?;
            (square == 0.0 || square >= LEAST_CHECKED || rounding == Rounding::Nearest)
                .then_some(())?;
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

pub(crate) fn binary(op: BinaryOp, ty: Ty, a: u64, b: u64, rounding: Rounding) -> Option<u64> {
    if !ty.is_float() {
        return integers(op, ty, a, b);
    }
    let sign = 1 << (ty.width().bits() - 1);
    match op {
        BinaryOp::CopySign => return Some(a & !sign | b & sign),
        BinaryOp::Min | BinaryOp::Max => {
            let is_less = float(ty, a)?.total_cmp(&float(ty, b)?).is_lt();
            return Some(if is_less == (op == BinaryOp::Min) {
                a
            } else {
                b
            });
        }
        _ => {}
    }
    let (a, b) = (float(ty, a)?, float(ty, b)?);
    let (result, error) = match op {
        BinaryOp::Add | BinaryOp::Sub => {
            let b = if op == BinaryOp::Sub { -b } else { b };
            // Opposites cancel to a zero whose sign the mode chooses.
            if a.to_bits() == (-b).to_bits() && rounding == Rounding::Unknown {
                return None;
            }
            let (large, small) = if a.abs() < b.abs() { (b, a) } else { (a, b) };
            (a + b, small - (a + b - large))
        }
        // What has underflowed to zero is not exact.
        _ if a != 0.0 && b != 0.0 && (a * b == 0.0 || a / b == 0.0) => return None,
        BinaryOp::Mul => (a * b, a.mul_add(b, -(a * b))),
        _ if a != 0.0 && a.abs() < LEAST_CHECKED => return None,
        _ => (a / b, (a / b).mul_add(b, -a)),
    };
    rounded(ty, result, error, rounding)
}

pub(crate) fn integers(op: BinaryOp, ty: Ty, a: u64, b: u64) -> Option<u64> {
    use BinaryOp::*;
    let width = ty.width();
    let (signed_a, signed_b, count) = (width.signed(a), width.signed(b), b as u32 % width.bits());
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

/// Only where the product is exact, and so is the sum.
pub(crate) fn fma(ty: Ty, [a, b, c]: [u64; 3]) -> Option<u64> {
    let product = binary(BinaryOp::Mul, ty, a, b, Rounding::Unknown)?;
    binary(BinaryOp::Add, ty, product, c, Rounding::Unknown)
}

/// A set of the ways in which two values can stand to each other.
#[derive(Clone, Copy)]
pub(crate) struct Outcomes(u8);

const EQUAL: u8 = 1;
// Unequal integers have a signed and an unsigned order, which makes four ways.
const LESS: u8 = 0b0_0110;
const GREATER: u8 = 0b1_1000;
const BELOW: u8 = 0b0_1010;
const ABOVE: u8 = 0b1_0100;
const UNORDERED: u8 = 0b10_0000;

impl Outcomes {
    pub const EQUAL: Outcomes = Outcomes(EQUAL);

    /// Those in which `cond` comes out as `holds`.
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

    /// The one in which two constants stand.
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

    pub fn and(self, other: Outcomes) -> Outcomes {
        Outcomes(self.0 & other.0)
    }

    /// How `cond` comes out, if it is the same in all of these.
    pub fn decide(self, cond: Cond) -> Option<bool> {
        [true, false]
            .into_iter()
            .find(|&holds| self.0 & Outcomes::of(cond, !holds).0 == 0)
    }
}
