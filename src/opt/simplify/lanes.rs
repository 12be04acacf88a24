//! The rewrite rules for the operations that move the lanes of vectors: splats, extracts, inserts
//! and shuffles. Each method returns a simpler value, or `None` if no rule applies.
//!
//! They leave a shuffle in a canonical form. One that needs only one vector has it as both
//! operands, and all its indices are below 16. Otherwise a constant is the second operand.

use super::Simplifier;
use crate::ir::VectorOp::{Extract, Insert, Shuffle, Splat};
use crate::ir::{Access, Inst, Lane, Ty, UnaryOp, Value};

/// For each byte of a shuffle's result, the vector that it comes from and its index there.
type Sources = [(Value, u8); 16];

impl Simplifier<'_> {
    pub(super) fn rewrite_splat(&mut self, lane: Lane, scalar: Value) -> Option<Value> {
        if let Some((vector, index)) = self.extracted(lane, scalar) {
            let size = lane.width().bytes() as u8;
            let source = |at| (vector, index * size + at as u8 % size);
            return Some(self.shuffle(std::array::from_fn(source)));
        }
        let (lane, scalar) = self.simpler_scalar(lane, scalar)?;
        Some(self.vector(Splat, lane, &[scalar]))
    }

    pub(super) fn rewrite_extract(&mut self, lane: Lane, index: u8, a: Value) -> Option<Value> {
        let width = lane.width();
        let size = width.bytes() as u8;
        let start = index * size;
        Some(match self.func[a] {
            Inst::Vector(Splat, other, [scalar, ..]) if other.width() == width => {
                self.as_loaded(scalar, Access::plain(width), lane.ty())
            }
            Inst::Vector(Insert(at), other, [_, scalar, _])
                if (at, other.width()) == (index, width) =>
            {
                self.as_loaded(scalar, Access::plain(width), lane.ty())
            }
            // Lanes are aligned, so two of them overlap only if the wider holds the other.
            Inst::Vector(Insert(at), other, [rest, ..])
                if let wider = width.max(other.width()).bytes() as u8
                    && start / wider != at * other.width().bytes() as u8 / wider =>
            {
                self.vector(Extract(index), lane, &[rest])
            }
            Inst::Vector(Shuffle, _, [x, y, indices]) => {
                let sources = self.sources(x, y, indices)?;
                let (vector, index) = whole_lane(&sources[start.into()..][..size.into()])?;
                self.vector(Extract(index), lane, &[vector])
            }
            _ => self.reload_lane(a, lane, start.into())?,
        })
    }

    pub(super) fn rewrite_insert(
        &mut self,
        lane: Lane,
        index: u8,
        a: Value,
        scalar: Value,
    ) -> Option<Value> {
        if let Some((vector, from)) = self.extracted(lane, scalar)
            && from == index
            && self.has_other_lanes(a, vector, lane, index)
        {
            return Some(vector);
        }
        let (lane, scalar) = self.simpler_scalar(lane, scalar)?;
        Some(self.vector(Insert(index), lane, &[a, scalar]))
    }

    /// Whether `a` is sure to equal `vector` in all lanes but `index`. That finds a vector that has
    /// been taken apart and put together again, as in a copy or an inlined call.
    fn has_other_lanes(&self, mut a: Value, vector: Value, lane: Lane, index: u8) -> bool {
        let mut missing = ((1u32 << lane.count()) - 1) & !(1 << index);
        while let Inst::Vector(Insert(at), other, [rest, scalar, _]) = self.func[a]
            && a != vector
            && other.width() == lane.width()
            && missing & 1 << at != 0
            && self.extracted(lane, scalar) == Some((vector, at))
        {
            missing &= !(1 << at);
            a = rest;
        }
        a == vector || missing == 0
    }

    /// If `scalar` is a lane of this width, returns its vector and its index.
    fn extracted(&self, lane: Lane, scalar: Value) -> Option<(Value, u8)> {
        match self.func[scalar] {
            Inst::Vector(Extract(index), from, [vector, ..]) if from.width() == lane.width() => {
                Some((vector, index))
            }
            _ => None,
        }
    }

    /// Strips a cast, a mask or an extension from a scalar that goes into a lane. Returns what is
    /// left, with the lane for its type.
    fn simpler_scalar(&self, lane: Lane, scalar: Value) -> Option<(Lane, Value)> {
        match self.func[scalar] {
            Inst::Unary(UnaryOp::Cast, original) => Some((lane.cast()?, original)),
            _ if lane.is_float() => None,
            _ => Some((lane, self.simpler_part(scalar, lane.width().mask())?)),
        }
    }

    pub(super) fn rewrite_shuffle(&mut self, a: Value, b: Value, indices: Value) -> Option<Value> {
        let mut sources = self.sources(a, b, indices)?;
        // Any machine can rearrange the words of one vector in one instruction. Other merged
        // shuffles may cost more than their parts.
        let merged = sources.map(|(vector, index)| match self.func[vector] {
            Inst::Vector(Shuffle, _, [x, y, inner]) if let Some(it) = self.sources(x, y, inner) => {
                it[usize::from(index)]
            }
            _ => (vector, index),
        });
        let is_of_first = |word| whole_lane(word).is_some_and(|it| it.0 == merged[0].0);
        if merged.chunks(4).all(is_of_first) {
            sources = merged;
        }
        if let Some((vector, _)) = whole_lane(&sources) {
            return Some(vector);
        }
        let operands = self.shuffle_operands(sources, a);
        (operands != [a, b, indices]).then(|| self.vector(Shuffle, Lane::BITS, &operands))
    }

    /// A swizzle by a constant is a shuffle, with zeros for the indices that are out of range.
    pub(super) fn rewrite_swizzle(&mut self, a: Value, indices: Value) -> Option<Value> {
        let indices = self.func.as_lanes(indices)?.to_le_bytes();
        let zeros = self.func.zero(Ty::V128);
        Some(self.shuffle(std::array::from_fn(|at| match indices[at] {
            index @ 0..16 => (a, index),
            _ => (zeros, at as u8),
        })))
    }

    /// Returns the choice by a constant mask as a shuffle, if it takes whole words from each side.
    pub(super) fn blend(&mut self, mask: u128, then: Value, otherwise: Value) -> Option<Value> {
        let is_whole = |index| matches!(Lane::Word.get(mask, index), 0 | 0xffff_ffff);
        let bytes = mask.to_le_bytes();
        let source = |at: usize| (if bytes[at] == 0 { otherwise } else { then }, at as u8);
        (0..4)
            .all(is_whole)
            .then(|| self.shuffle(std::array::from_fn(source)))
    }

    /// Returns the shuffle of these bytes, which come from at most two vectors.
    fn shuffle(&mut self, sources: Sources) -> Value {
        let operands = self.shuffle_operands(sources, sources[0].0);
        self.vector(Shuffle, Lane::BITS, &operands)
    }

    /// Returns the canonical operands of that shuffle. `preferred` goes first if it can.
    fn shuffle_operands(&mut self, sources: Sources, preferred: Value) -> [Value; 3] {
        let mut vectors = sources.iter().map(|it| it.0);
        let rank = |&it: &Value| (self.func[it].is_constant(), it != preferred);
        let first = vectors.clone().min_by_key(rank).unwrap_or(preferred);
        let second = vectors.find(|&it| it != first).unwrap_or(first);
        let indices =
            sources.map(|(vector, index)| if vector == first { index } else { index + 16 });
        [
            first,
            second,
            self.func.lanes(u128::from_le_bytes(indices), Ty::V128),
        ]
    }

    /// Returns where each byte comes from in the shuffle that has these operands.
    fn sources(&self, a: Value, b: Value, indices: Value) -> Option<Sources> {
        let indices = self.func.as_lanes(indices)?.to_le_bytes();
        Some(indices.map(|index| (if index < 16 { a } else { b }, index % 16)))
    }
}

/// If these bytes are one lane of some vector, in order, returns that vector and the lane's index.
fn whole_lane(bytes: &[(Value, u8)]) -> Option<(Value, u8)> {
    let (vector, start) = bytes[0];
    let size = bytes.len() as u8;
    let is_in_order = bytes
        .iter()
        .zip(start..)
        .all(|(&it, at)| it == (vector, at));
    (is_in_order && start % size == 0).then_some((vector, start / size))
}
