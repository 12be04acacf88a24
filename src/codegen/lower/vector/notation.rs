//! The notation for expansions of vector operations. As with a [`Term`], Rust's operators write IR,
//! and `>>` is the logical shift. A number stands for a vector that has it in every lane.

use std::ops;

use super::super::Term;
use crate::ir::{Cond, Inst, Lane, Shift, Ty, Value, VectorOp, fold};

/// Says whether the machine selects an operation on this lane and type as it is.
pub(super) type Repertoire<'a> = &'a dyn Fn(VectorOp, Lane, Ty) -> bool;

/// A vector, with the lanes that operations on it work in.
#[derive(Clone, Copy)]
pub(crate) struct Vector<'a, 'f> {
    pub term: Term<'a, 'f>,
    pub lane: Lane,
    repertoire: Repertoire<'a>,
}

/// A further operand: a vector, or the bits for every lane of a constant.
pub(crate) trait Operand: Copy {
    fn value(self, beside: Vector) -> Value;
}

impl Operand for u64 {
    fn value(self, beside: Vector) -> Value {
        beside.like(self).term.value
    }
}

impl Operand for Vector<'_, '_> {
    fn value(self, _: Vector) -> Value {
        self.term.value
    }
}

impl<'a, 'f> Vector<'a, 'f> {
    pub(super) fn new(term: Term<'a, 'f>, lane: Lane, repertoire: Repertoire<'a>) -> Self {
        Vector {
            term,
            lane,
            repertoire,
        }
    }

    /// Returns another vector of the function, in the same lanes.
    pub fn other(self, value: Value) -> Self {
        let value = self.term.writer().func.resolve(value);
        let term = self.term.other(value);
        Vector { term, ..self }
    }

    /// Returns the same bits, divided into other lanes.
    pub fn cut(self, lane: Lane) -> Self {
        Vector { lane, ..self }
    }

    /// Returns the size of a lane, in bits.
    pub fn size(self) -> u64 {
        self.lane.width().bits().into()
    }

    /// Returns the mask of a lane's top bit.
    pub fn sign(self) -> u64 {
        1 << (self.size() - 1)
    }

    /// Returns whether the machine has this operation for these lanes.
    pub fn has(self, op: VectorOp) -> bool {
        op.allows(self.lane) && (self.repertoire)(op, self.lane, self.term.ty())
    }

    pub fn constant(self) -> Option<u128> {
        self.term.writer().func.as_lanes(self.term.value)
    }

    /// Returns the constant vector that has these bits.
    pub fn literal(self, bits: u128) -> Self {
        let ty = self.term.ty();
        let value = self.term.writer().func.lanes(bits, ty);
        self.other(value)
    }

    /// Returns the constant that has `bits` in every lane.
    pub fn like(self, bits: u64) -> Self {
        self.literal(self.lane.repeat(bits))
    }

    /// Writes an operation that gives a vector, unless it can be folded.
    fn apply(self, op: VectorOp, operands: &[Value]) -> Self {
        let lane = if op.allows(self.lane) {
            self.lane
        } else {
            Lane::BITS
        };
        let known = |at: usize| {
            let func = &*self.term.writer().func;
            match operands.get(at) {
                Some(&it) => func.as_lanes(it).or(func.as_bits(it).map(u128::from)),
                None => Some(0),
            }
        };
        // A 256-bit constant has equal halves, which not every operation preserves.
        let is_foldable = self.term.ty() == Ty::V128
            || matches!(op, VectorOp::Xor | VectorOp::And | VectorOp::Shift(_));
        if is_foldable
            && let [Some(a), Some(b), Some(c)] = [0, 1, 2].map(known)
            && let Some(bits) = fold::vector(op, lane, [a, b, c])
        {
            return self.literal(bits);
        }
        let inst = Inst::vector(op, lane, operands);
        self.other(self.term.push(inst, self.term.ty()).value)
    }

    pub fn unary(self, op: VectorOp) -> Self {
        self.apply(op, &[self.term.value])
    }

    /// Applies a binary operation, with this vector as its first operand.
    pub fn with(self, op: VectorOp, other: impl Operand) -> Self {
        self.apply(op, &[self.term.value, other.value(self)])
    }

    /// Returns the mask of the lanes in which this vector stands in that relation to `other`.
    pub fn is(self, cond: Cond, other: impl Operand) -> Self {
        self.with(VectorOp::Compare(cond), other)
    }

    /// Shifts by a constant, which is less than the size of a lane.
    pub fn shifted(self, shift: Shift, count: u64) -> Self {
        if count == 0 {
            return self;
        }
        let count = self.term.writer().func.bits(count, Ty::Word);
        self.apply(VectorOp::Shift(shift), &[self.term.value, count])
    }

    /// Shifts right, and fills with the sign.
    pub fn sar(self, count: u64) -> Self {
        self.shifted(Shift::RightSigned, count)
    }

    /// Takes the bits of `then` where this mask has ones, and those of `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        let operands = [self, then, otherwise].map(|it| it.term.value);
        then.apply(VectorOp::BitSelect, &operands)
    }

    /// Chooses each lane from those of this vector and then `other`. `source` gives the number of
    /// the lane to take for each lane of the result.
    pub fn shuffle(self, other: Self, source: impl Fn(u8) -> u8) -> Self {
        let size = self.lane.width().bytes() as u8;
        let indices = (0..16).map(|at| source(at / size) * size + at % size);
        if indices.clone().eq(0..16) {
            return self;
        }
        let indices = self.literal(Lane::Byte.join(indices.map(u64::from)));
        self.apply(
            VectorOp::Shuffle,
            &[self, other, indices].map(|it| it.term.value),
        )
    }

    /// Works as [`Self::shuffle`] does, on this vector alone.
    pub fn permute(self, source: impl Fn(u8) -> u8) -> Self {
        self.shuffle(self, source)
    }

    /// Writes an operation that gives a scalar.
    pub fn to_scalar(self, op: VectorOp) -> Term<'a, 'f> {
        let value = self.term.writer().vector(op, self.lane, &[self.term.value]);
        self.term.other(value)
    }

    pub fn extract(self, index: u8) -> Term<'a, 'f> {
        self.to_scalar(VectorOp::Extract(index))
    }

    pub fn insert(self, index: u8, scalar: Term) -> Self {
        self.apply(VectorOp::Insert(index), &[self.term.value, scalar.value])
    }

    /// Returns a vector like this one, with `scalar` in every lane.
    pub fn splat(self, scalar: Term) -> Self {
        self.apply(VectorOp::Splat, &[scalar.value])
    }

    /// Returns a vector with an integer in its lowest bits, and zeros above.
    pub fn holding(self, scalar: Term) -> Self {
        let zero = self.like(0).cut(Lane::int(scalar.ty().width()));
        zero.insert(0, scalar).cut(self.lane)
    }
}

impl ops::Not for Vector<'_, '_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u64::MAX
    }
}

impl ops::Shl<u64> for Vector<'_, '_> {
    type Output = Self;

    fn shl(self, count: u64) -> Self {
        self.shifted(Shift::Left, count)
    }
}

impl ops::Shr<u64> for Vector<'_, '_> {
    type Output = Self;

    fn shr(self, count: u64) -> Self {
        self.shifted(Shift::Right, count)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<O: Operand> ops::$trait<O> for Vector<'_, '_> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.with(VectorOp::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
}
