//! Operations on vectors. Only the vectoriser makes them, and no vector is live across a call.
//!
//! A vector's type gives only its size. Each operation says how it divides that into lanes.

use super::Width;

/// The type of a vector's elements. The integers have 8, 16, 32 and 64 bits, and the floats 32
/// and 64.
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

    /// Returns the float of a width, which should be a word or a long.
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

/// The direction of a shift. A count of a lane's width or more shifts all its bits out.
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

/// An operation on two vectors. One that needs only a single operand is given it twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum VectorOp {
    Add,
    Sub,
    Mul,
    Div,
    And,
    /// Computes `!a & b`.
    AndNot,
    Or,
    Xor,
    // The minima and maxima work as the scalar operations of the same names do.
    Min,
    Max,
    UMin,
    UMax,
    /// Computes `a < b ? a : b` on floats.
    Lesser,
    Abs,
    Sqrt,
    /// Tests `a == b`. Every comparison gives all ones in a lane where it holds, and else zero.
    Equal,
    /// Tests `a > b` on signed integers or on floats.
    Greater,
    /// Tests `a > b` on unsigned integers.
    UGreater,
    /// Tests `a >= b` on floats.
    AtLeast,
    /// Shifts by a constant.
    Shift(Shift, u8),
    /// Shifts every lane by the first long of the second operand.
    ShiftAll(Shift),
    /// Shifts each lane by the same lane of the second operand.
    ShiftEach(Shift),
    /// Multiplies the low words of longs, and gives the whole products.
    WordProduct {
        is_signed: bool,
    },
    /// Multiplies signed halves, and adds each two neighbouring products into a word.
    PairProducts,
    /// Sums the absolute differences of each eight unsigned bytes into a long.
    Distances,
    /// Converts signed words to singles.
    ToFloat,
    /// Converts singles to signed words.
    ToInt,
    /// Extends half of the lanes to twice their width, or singles to doubles. The instruction's
    /// [`Lane`] is the narrower type, as it is for every conversion between widths.
    Widen {
        side: Side,
        is_signed: bool,
    },
    /// Converts the signed words on one side of a vector to doubles.
    WordsToDoubles(Side),
    /// Joins the first operand's lanes and then the second's, each truncated to half its width.
    /// Doubles are rounded to singles.
    Narrow,
    /// Works as `Narrow` does, but each lane must already fit its new type: an unsigned byte or a
    /// signed half. A target can then use an instruction that saturates.
    Pack,
    /// Converts the first operand's doubles and then the second's to signed words.
    DoublesToWords,
    /// Takes lanes from one side of the two operands by turns.
    Interleave(Side),
    /// Reverses the order of the lanes.
    Reverse,
    /// `Down(n)` moves bytes `n..2 * n` to `0..n`. The result's other bytes are unspecified.
    Down(u8),
    /// Puts a scalar in every lane.
    Splat,
    /// Extracts the first lane as a scalar.
    First,
}
