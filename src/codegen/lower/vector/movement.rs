//! Expansions of the operations that move lanes, in the [notation](super::notation) where operators
//! write IR. They are for a machine that can move only a half at any index, and a word or a long at
//! index 0.

use super::super::Term;
use super::notation::Vector;
use super::patterns::has_only_nibbles;
use crate::ir::{Lane, VectorOp};

/// Expands a splat of a byte or a half. `like` is a vector of the wanted type.
pub(super) fn splat<'a, 'f>(like: Vector<'a, 'f>, scalar: Term<'a, 'f>) -> Vector<'a, 'f> {
    like.holding(scalar).permute(|_| 0)
}

pub(super) fn extract<'a, 'f>(a: Vector<'a, 'f>, index: u8) -> Term<'a, 'f> {
    if a.lane != Lane::Byte {
        return a.permute(|_| index).extract(0);
    }
    let half = a.cut(Lane::Half).extract(index / 2);
    if index.is_multiple_of(2) {
        half & 0xff
    } else {
        half >> 8
    }
}

pub(super) fn insert<'a, 'f>(a: Vector<'a, 'f>, index: u8, scalar: Term<'a, 'f>) -> Vector<'a, 'f> {
    let halves = a.cut(Lane::Half);
    match a.lane {
        Lane::Byte => {
            let old = halves.extract(index / 2);
            let new = match index % 2 {
                0 => old & 0xff00 | scalar & 0xff,
                _ => old & 0xff | scalar << 8,
            };
            halves.insert(index / 2, new)
        }
        Lane::Word => halves
            .insert(2 * index, scalar)
            .insert(2 * index + 1, scalar >> 16),
        _ => {
            let count = a.lane.count();
            let (other, source) = match a.lane {
                Lane::Long => (a.holding(scalar), count),
                _ => (a.splat(scalar), count + index),
            };
            a.shuffle(other, |at| if at == index { source } else { at })
        }
    }
}

pub(super) fn swizzle<'a, 'f>(
    a: Vector<'a, 'f>,
    indices: Vector<'a, 'f>,
) -> Option<Vector<'a, 'f>> {
    if !a.has(VectorOp::Lookup) {
        return None;
    }
    if has_only_nibbles(a.term.writer().func, indices.term.value) {
        return Some(a.with(VectorOp::Lookup, indices));
    }
    // The sum has its top bit set just where the index is over 15.
    Some(a.with(VectorOp::Lookup, indices.with(VectorOp::UAddSat, 0x70)))
}

/// Expands `Signs` on halves. Narrowing with a clamp keeps each sign.
pub(super) fn signs<'a, 'f>(a: Vector<'a, 'f>) -> Term<'a, 'f> {
    let bytes = a.with(VectorOp::Narrow, 0).cut(Lane::Byte);
    bytes.to_scalar(VectorOp::Signs)
}
