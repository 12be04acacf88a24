//! Constant folding of operations on 128-bit vectors.
//!
//! Each float lane goes through the scalar folder, so a vector is left to run time if any one of
//! its lanes would be.

use super::{Outcomes, Rounding, binary, fma, integers, unary};
use crate::ir::{BinaryOp, Cond, Lane, Shift, Side, Ty, UnaryOp, VectorOp};

/// Applies `op` to constants, for any rounding mode. A scalar operand or result is in the low bits,
/// and the operands beyond those that `op` takes are ignored.
pub(crate) fn vector(op: VectorOp, lane: Lane, operands: [u128; 3]) -> Option<u128> {
    use VectorOp::*;
    let [a, b, c] = operands;
    let count = lane.count();
    let of_both = |lane: Lane, index: u8| {
        let operand = if index < lane.count() { a } else { b };
        lane.get(operand, index % lane.count())
    };
    let start = |side| if side == Side::Low { 0 } else { count / 2 };
    let signed = |vector, index| lane.width().extend(lane.get(vector, index), true);
    let word_at = |vector, index: u8| Lane::Word.get(vector, 2 * index);
    let wide = lane.doubled();
    let narrow = lane.halved();
    match op {
        And => Some(a & b),
        Or => Some(a | b),
        Xor => Some(a ^ b),
        AndNot => Some(!a & b),
        BitSelect => Some(a & b | !a & c),

        Splat => Some(lane.repeat(a as u64)),
        Extract(index) => Some(lane.get(a, index).into()),
        Insert(index) => each(lane, |it| {
            Some(if it == index {
                b as u64
            } else {
                lane.get(a, it)
            })
        }),
        Shuffle => each(lane, |it| Some(of_both(lane, lane.get(c, it) as u8))),
        Swizzle => each(lane, |it| match lane.get(b, it) {
            index @ 0..16 => Some(lane.get(a, index as u8)),
            _ => Some(0),
        }),
        Interleave(side) => each(lane, |it| {
            Some(of_both(lane, it % 2 * count + start(side) + it / 2))
        }),
        Reverse => each(lane, |it| Some(lane.get(a, count - 1 - it))),
        Signs => {
            Some((0..count).fold(0, |signs, it| signs | u128::from(signed(a, it) >> 63) << it))
        }
        Down(_) | Join | LowerHalf => None,
        NarrowEach | UNarrowEach | InterleaveEach(_) | LookupEach => None,

        Widen(side) if lane.is_float() => each(wide, |it| {
            convert(
                UnaryOp::FloatResize,
                lane,
                wide,
                lane.get(a, start(side) + it),
            )
        }),
        Widen(side) => each(wide, |it| Some(signed(a, start(side) + it))),
        UWiden(side) => each(wide, |it| Some(lane.get(a, start(side) + it))),
        WordsToDoubles(side) => each(Lane::Double, |it| {
            convert(
                UnaryOp::SignedToFloat,
                lane,
                Lane::Double,
                lane.get(a, start(side) + it),
            )
        }),
        Narrow if lane.is_float() => each(narrow, |it| {
            convert(UnaryOp::FloatResize, lane, narrow, of_both(lane, it))
        }),
        Narrow | UNarrow => each(narrow, |it| {
            let value = lane.width().signed(of_both(lane, it));
            Some(clamp(value, narrow, op == Narrow))
        }),
        Truncate => each(narrow, |it| Some(of_both(lane, it))),
        DoublesToWords => each(Lane::Word, |it| {
            convert(UnaryOp::FloatToSigned, lane, Lane::Word, of_both(lane, it))
        }),

        AddPairs => each(wide, |it| {
            Some(signed(a, 2 * it).wrapping_add(signed(a, 2 * it + 1)))
        }),
        UAddPairs => each(wide, |it| {
            Some(lane.get(a, 2 * it) + lane.get(a, 2 * it + 1))
        }),
        Dot => each(wide, |it| {
            let product = |index| signed(a, index).wrapping_mul(signed(b, index));
            Some(product(2 * it).wrapping_add(product(2 * it + 1)))
        }),
        WordProduct => each(lane, |it| {
            let factor = |vector| i64::from(word_at(vector, it) as i32);
            Some((factor(a) * factor(b)) as u64)
        }),
        UWordProduct => each(lane, |it| Some(word_at(a, it) * word_at(b, it))),
        Distances => each(Lane::Long, |it| {
            let distance = |index| lane.get(a, index).abs_diff(lane.get(b, index));
            Some((8 * it..8 * it + 8).map(distance).sum())
        }),

        Shift(direction) => each(lane, |it| {
            let by = b as u64 % u64::from(lane.width().bits());
            Some(shift(direction, lane, lane.get(a, it), by))
        }),
        ShiftAll(direction) => each(lane, |it| {
            Some(shift(direction, lane, lane.get(a, it), b as u64))
        }),

        _ => each(lane, |it| {
            let scalars = operands.map(|operand| lane.get(operand, it));
            if lane.is_float() {
                float_lane(op, lane, scalars)
            } else {
                int_lane(op, lane, scalars)
            }
        }),
    }
}

/// Makes a vector from the low bits that `compute` gives for each index.
fn each(lane: Lane, compute: impl Fn(u8) -> Option<u64>) -> Option<u128> {
    let lanes: Option<Vec<_>> = (0..lane.count()).map(compute).collect();
    Some(lane.join(lanes?))
}

/// Computes one lane of an operation on floats, from the same lane of each operand.
fn float_lane(op: VectorOp, lane: Lane, [a, b, c]: [u64; 3]) -> Option<u64> {
    let ty = lane.ty();
    let of_one = |op| convert(op, lane, lane, a);
    let of_two = |op| binary(op, ty, a, b, Rounding::Unknown);
    let to_int = |op| convert(op, lane, Lane::int(lane.width()), a);
    match op {
        VectorOp::Add => of_two(BinaryOp::Add),
        VectorOp::Sub => of_two(BinaryOp::Sub),
        VectorOp::Mul => of_two(BinaryOp::Mul),
        VectorOp::Div => of_two(BinaryOp::Div),
        VectorOp::Min => of_two(BinaryOp::Min),
        VectorOp::Max => of_two(BinaryOp::Max),
        VectorOp::Neg => of_one(UnaryOp::Neg),
        VectorOp::Abs => of_one(UnaryOp::Abs),
        VectorOp::Sqrt => of_one(UnaryOp::Sqrt),
        VectorOp::Floor => of_one(UnaryOp::Floor),
        VectorOp::Ceil => of_one(UnaryOp::Ceil),
        VectorOp::RoundToZero => of_one(UnaryOp::RoundToZero),
        VectorOp::RoundToEven => of_one(UnaryOp::RoundToEven),
        VectorOp::ToInt => to_int(UnaryOp::SaturateToSigned),
        VectorOp::ToUInt => to_int(UnaryOp::SaturateToUnsigned),
        VectorOp::SinglesToWords => to_int(UnaryOp::FloatToSigned),
        VectorOp::Fma => fma(ty, [a, b, c]),
        VectorOp::Compare(cond) => compare(cond, ty, a, b),
        VectorOp::Lesser => compare(Cond::FloatLt, ty, a, b).map(|is| is & a | !is & b),
        VectorOp::Greater => compare(Cond::FloatGt, ty, a, b).map(|is| is & a | !is & b),
        _ => None,
    }
}

/// Computes one lane of an operation on integers, from the same lane of each operand.
fn int_lane(op: VectorOp, lane: Lane, [a, b, _]: [u64; 3]) -> Option<u64> {
    let signed_a = lane.width().signed(a);
    let signed_b = lane.width().signed(b);
    // Extending the sign keeps both the signed and the unsigned order.
    let of_two = |op| integers(op, Ty::Long, signed_a as u64, signed_b as u64);
    let to_float = |op| convert(op, lane, Lane::float(lane.width()), a);
    match op {
        VectorOp::Add => of_two(BinaryOp::Add),
        VectorOp::Sub => of_two(BinaryOp::Sub),
        VectorOp::Mul => of_two(BinaryOp::Mul),
        VectorOp::Min => of_two(BinaryOp::Min),
        VectorOp::Max => of_two(BinaryOp::Max),
        VectorOp::UMin => of_two(BinaryOp::UMin),
        VectorOp::UMax => of_two(BinaryOp::UMax),
        VectorOp::Neg => Some(a.wrapping_neg()),
        VectorOp::Abs => Some(signed_a.unsigned_abs()),
        VectorOp::CountOnes => Some(a.count_ones().into()),
        VectorOp::ShiftEach(direction) => Some(shift(direction, lane, a, b)),
        VectorOp::Compare(cond) => compare(cond, Ty::Long, signed_a as u64, signed_b as u64),
        VectorOp::AddSat => Some(clamp(signed_a + signed_b, lane, true)),
        VectorOp::SubSat => Some(clamp(signed_a - signed_b, lane, true)),
        VectorOp::UAddSat => Some((a + b).min(lane.width().mask())),
        VectorOp::USubSat => Some(a.saturating_sub(b)),
        VectorOp::UAverage => Some((a + b).div_ceil(2)),
        VectorOp::MulQ15 => Some(clamp((signed_a * signed_b + 0x4000) >> 15, lane, true)),
        VectorOp::ToFloat => to_float(UnaryOp::SignedToFloat),
        VectorOp::UToFloat => to_float(UnaryOp::UnsignedToFloat),
        _ => None,
    }
}

fn convert(op: UnaryOp, from: Lane, to: Lane, bits: u64) -> Option<u64> {
    unary(op, to.ty(), from.ty(), bits, Rounding::Unknown)
}

/// Returns all ones if the relation holds, and else zero.
fn compare(cond: Cond, ty: Ty, a: u64, b: u64) -> Option<u64> {
    let holds = Outcomes::between(ty, a, b)?.decide(cond)?;
    Some(if holds { u64::MAX } else { 0 })
}

/// Clamps `value` to the signed or the unsigned range of a lane that is narrower than a long.
fn clamp(value: i64, lane: Lane, is_signed: bool) -> u64 {
    let most = (lane.width().mask() >> u32::from(is_signed)) as i64;
    let least = if is_signed { !most } else { 0 };
    value.clamp(least, most) as u64
}

/// Shifts one lane. A count of the lane's width or more shifts all its bits out.
fn shift(direction: Shift, lane: Lane, bits: u64, count: u64) -> u64 {
    match direction {
        Shift::RightSigned => (lane.width().signed(bits) >> count.min(63)) as u64,
        _ if count >= 64 => 0,
        Shift::Left => bits << count,
        Shift::Right => bits >> count,
    }
}
