//! Evaluates operators on constants. `None` means that the result is left to run time: it traps,
//! is a NaN whose bits are the machine's choice, or is out of range.

use crate::ir::{BinaryOp, Cond, Ty, UnaryOp};

fn float(ty: Ty, bits: u64) -> f64 {
    if ty == Ty::Single {
        f32::from_bits(bits as u32).into()
    } else {
        f64::from_bits(bits)
    }
}

/// A double holds the exact result of these operations on singles closely enough to round again.
fn float_bits(ty: Ty, value: f64) -> Option<u64> {
    (!value.is_nan()).then(|| {
        if ty == Ty::Single {
            (value as f32).to_bits().into()
        } else {
            value.to_bits()
        }
    })
}

pub(super) fn unary(op: UnaryOp, ty: Ty, from: Ty, a: u64) -> Option<u64> {
    let sign = 1u64 << (ty.width().bits() - 1);
    let to_int =
        |range: std::ops::Range<f64>| Some(float(from, a).trunc()).filter(|it| range.contains(it));
    let to_float = |int: i128| {
        if ty == Ty::Single {
            (int as f32).to_bits().into()
        } else {
            (int as f64).to_bits()
        }
    };
    Some(match op {
        UnaryOp::Neg if ty.is_float() => a ^ sign,
        UnaryOp::Neg => a.wrapping_neg(),
        UnaryOp::Abs => a & !sign,
        UnaryOp::Truncate | UnaryOp::Cast => a,
        UnaryOp::ByteSwap => a.swap_bytes() >> (64 - ty.width().bits()),
        UnaryOp::Sqrt => float_bits(ty, float(ty, a).sqrt())?,
        UnaryOp::FloatResize => float_bits(ty, float(from, a))?,
        UnaryOp::FloatToSigned => to_int(-(sign as f64)..sign as f64)? as i64 as u64,
        UnaryOp::FloatToUnsigned => to_int(0.0..2.0 * sign as f64)? as u64,
        UnaryOp::SignedToFloat => to_float(from.width().signed(a).into()),
        UnaryOp::UnsignedToFloat => to_float(a.into()),
        _ => op
            .extension()
            .map(|(width, signed)| width.extend(a, signed))?,
    })
}

pub(super) fn binary(op: BinaryOp, ty: Ty, a: u64, b: u64) -> Option<u64> {
    use BinaryOp::*;
    if ty.is_float() {
        let (a, b) = (float(ty, a), float(ty, b));
        let result = match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            _ => a / b,
        };
        return float_bits(ty, result);
    }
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
        MulHigh => ((i128::from(signed_a) * i128::from(signed_b)) >> 64) as u64,
        UMulHigh => ((u128::from(a) * u128::from(b)) >> 64) as u64,
    })
}

/// A set of the ways in which two values can stand to each other.
#[derive(Clone, Copy)]
pub(super) struct Outcomes(u8);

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
    pub fn between(ty: Ty, a: u64, b: u64) -> Outcomes {
        let pick = |is_less, less, greater| if is_less { less } else { greater };
        Outcomes(match float(ty, a).partial_cmp(&float(ty, b)) {
            _ if !ty.is_float() && a == b => EQUAL,
            _ if !ty.is_float() => {
                pick(ty.width().signed(a) < ty.width().signed(b), LESS, GREATER)
                    & pick(a < b, BELOW, ABOVE)
            }
            Some(std::cmp::Ordering::Equal) => EQUAL,
            Some(order) => pick(order.is_lt(), LESS, GREATER),
            None => UNORDERED,
        })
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
