//! Operations on vectors. Only the vectoriser makes them, and no call comes between them.
//!
//! A vector's type gives only its size. Each operation says how it cuts that into lanes.

use super::Width;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lane {
    Byte,
    Half,
    Word,
    Long,
    Single,
    Double,
}

impl Lane {
    pub fn int(width: Width) -> Lane {
        [Lane::Byte, Lane::Half, Lane::Word, Lane::Long][width as usize]
    }

    pub fn float(width: Width) -> Lane {
        if width == Width::Long {
            Lane::Double
        } else {
            Lane::Single
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Lane::Single | Lane::Double)
    }

    pub fn width(self) -> Width {
        match self {
            Lane::Byte => Width::Byte,
            Lane::Half => Width::Half,
            Lane::Word | Lane::Single => Width::Word,
            Lane::Long | Lane::Double => Width::Long,
        }
    }
}

/// A count of a lane's width or more shifts all its bits out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shift {
    Left,
    Right,
    RightSigned,
}

/// The first or the second half of a vector's lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Low,
    High,
}

/// One that has a single operand is given it twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum VectorOp {
    Add,
    Sub,
    Mul,
    Div,
    And,
    /// It complements the first operand.
    AndNot,
    Or,
    Xor,
    /// As for scalars.
    Min,
    Max,
    UMin,
    UMax,
    /// Of floats, `a < b ? a : b`.
    Lesser,
    Abs,
    Sqrt,
    /// These give all ones or all zeros.
    Equal,
    Greater,
    UGreater,
    AtLeast,
    Shift(Shift, u8),
    /// By the first long of the second operand.
    ShiftAll(Shift),
    /// By each lane of the second operand.
    ShiftEach(Shift),
    /// The whole product of the low words of longs.
    WordProduct {
        is_signed: bool,
    },
    /// For each two halves that make a word, the sum of their signed products.
    PairProducts,
    /// For each eight bytes that make a long, the sum of their unsigned distances.
    Distances,
    /// Between signed words and singles.
    ToFloat,
    ToInt,
    /// These have the narrower of their two lanes. A single widens to a double.
    Widen {
        side: Side,
        is_signed: bool,
    },
    WordsToDoubles(Side),
    /// The first operand's lanes and then the second's, each cut to its low half, or rounded.
    Narrow,
    /// Likewise, where they fit a byte as unsigned, or a half as signed.
    Pack,
    DoublesToWords,
    /// Lanes from the two operands by turns.
    Interleave(Side),
    Reverse,
    /// The second of the first two runs of this many bytes, in the place of the first.
    Down(u8),
    /// A scalar in every lane.
    Splat,
    /// The first lane as a scalar.
    First,
}
