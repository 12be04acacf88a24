//! Recognises the compositions of vector operations that have better code than their parts.
//!
//! An operand may or may not have been lowered when its user is, so each pattern also knows the
//! form that lowering leaves.

use crate::ir::{Cond, Function, Inst, Lane, Side, Value, VectorOp};

/// A vector whose lanes are those on one side of `source`, extended to twice their width.
#[derive(Clone, Copy)]
pub(crate) struct Widened {
    pub source: Value,
    pub side: Side,
    pub is_signed: bool,
}

/// Recognises a vector that has been widened to integer lanes of `lane`.
pub(crate) fn widened(func: &Function, value: Value, lane: Lane) -> Option<Widened> {
    let Inst::Vector(op, narrow, [source, upper, _]) = func[func.resolve(value)] else {
        return None;
    };
    if narrow == lane || narrow.doubled() != lane || lane.is_float() {
        return None;
    }
    let is_sign = |upper| match func[upper] {
        Inst::Vector(VectorOp::Compare(Cond::Sgt), own, [zero, of, _]) => {
            own == narrow && of == source && func.as_lanes(zero) == Some(0)
        }
        _ => false,
    };
    let (side, is_signed) = match op {
        VectorOp::Widen(side) => (side, true),
        VectorOp::UWiden(side) => (side, false),
        VectorOp::Interleave(side) if func.as_lanes(upper) == Some(0) => (side, false),
        VectorOp::Interleave(side) if is_sign(upper) => (side, true),
        _ => return None,
    };
    Some(Widened {
        source,
        side,
        is_signed,
    })
}

/// Recognises the two factors of a widening multiplication: both widened in the same way.
pub(crate) fn widened_alike(
    func: &Function,
    factors: [Value; 2],
    lane: Lane,
) -> Option<[Widened; 2]> {
    let a = widened(func, factors[0], lane)?;
    let b = widened(func, factors[1], lane)?;
    (a.side == b.side && a.is_signed == b.is_signed).then_some([a, b])
}

/// If `value` is the complement of a vector, returns that vector.
pub(crate) fn complemented(func: &Function, value: Value) -> Option<Value> {
    match func[func.resolve(value)] {
        Inst::Vector(VectorOp::Xor, _, [a, ones, _]) if func.as_lanes(ones) == Some(u128::MAX) => {
            Some(a)
        }
        _ => None,
    }
}

/// Returns whether every byte of a vector is known to be below 16.
pub(crate) fn has_only_nibbles(func: &Function, value: Value) -> bool {
    let is_small = |it| {
        func.as_lanes(it)
            .is_some_and(|bits| bits & Lane::Byte.repeat(0xf0) == 0)
    };
    match func[func.resolve(value)] {
        Inst::Vector(VectorOp::And, _, [a, b, _]) => is_small(a) || is_small(b),
        _ => is_small(value),
    }
}
