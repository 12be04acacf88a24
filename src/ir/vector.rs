//! Operations on vectors. The input and the vectoriser share this one set.
//!
//! A vector's type gives only its size. Each operation says how it divides that into lanes, of
//! which lane 0 is at the lowest address. The input has only 128-bit vectors. The vectoriser may
//! also make 256-bit ones, which are never live across a call.

use super::{Cond, Ty, Width};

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
    pub const ALL: [Lane; 6] = [
        Lane::Byte,
        Lane::Half,
        Lane::Word,
        Lane::Long,
        Lane::Single,
        Lane::Double,
    ];

    /// The lane of an operation that has none, such as `And`. Giving all of them the same one lets
    /// value numbering find equal ones.
    pub const BITS: Lane = Lane::Byte;

    /// Returns the integer of a scalar width.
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

    pub const fn is_float(self) -> bool {
        matches!(self, Lane::Single | Lane::Double)
    }

    pub const fn width(self) -> Width {
        match self {
            Lane::Byte => Width::Byte,
            Lane::Half => Width::Half,
            Lane::Word | Lane::Single => Width::Word,
            Lane::Long | Lane::Double => Width::Long,
        }
    }

    /// Returns the type of a scalar that goes into this lane or comes out of it.
    pub const fn ty(self) -> Ty {
        match self {
            Lane::Byte | Lane::Half | Lane::Word => Ty::Word,
            Lane::Long => Ty::Long,
            Lane::Single => Ty::Single,
            Lane::Double => Ty::Double,
        }
    }

    /// Returns the suffix that names the lane in the IL.
    pub const fn letter(self) -> char {
        ['b', 'h', 'w', 'l', 's', 'd'][self as usize]
    }

    /// Returns how many of these lanes a 128-bit vector has.
    pub const fn count(self) -> u8 {
        16 >> self.width() as u8
    }

    /// Returns the lane of the same kind that is twice as wide. The widest give themselves.
    pub fn doubled(self) -> Lane {
        match self {
            Lane::Byte => Lane::Half,
            Lane::Half => Lane::Word,
            Lane::Word | Lane::Long => Lane::Long,
            Lane::Single | Lane::Double => Lane::Double,
        }
    }

    /// Returns the lane of the same kind that is half as wide. The narrowest give themselves.
    pub fn halved(self) -> Lane {
        match self {
            Lane::Byte | Lane::Half => Lane::Byte,
            Lane::Word => Lane::Half,
            Lane::Long => Lane::Word,
            Lane::Single | Lane::Double => Lane::Single,
        }
    }

    /// Returns the float that is as wide as this integer, or the reverse.
    pub fn cast(self) -> Option<Lane> {
        match self {
            Lane::Byte | Lane::Half => None,
            Lane::Word | Lane::Long => Some(Lane::float(self.width())),
            Lane::Single | Lane::Double => Some(Lane::int(self.width())),
        }
    }

    /// Returns the bits of one lane of a constant vector.
    pub fn get(self, vector: u128, index: u8) -> u64 {
        (vector >> (u32::from(index) * self.width().bits())) as u64 & self.width().mask()
    }

    /// Returns the constant vector whose lanes have the low bits of these numbers. Any lanes beyond
    /// them are zero.
    pub fn join(self, lanes: impl IntoIterator<Item = u64>) -> u128 {
        let width = self.width();
        let mut vector = 0;
        for (bits, index) in lanes.into_iter().zip(0..u32::from(self.count())) {
            vector |= u128::from(bits & width.mask()) << (index * width.bits());
        }
        vector
    }

    /// Returns the constant vector that has the low bits of `bits` in every lane.
    pub fn repeat(self, bits: u64) -> u128 {
        self.join(std::iter::repeat(bits))
    }
}

/// The direction of a shift.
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

/// An operation on vectors, whose operands are called `a`, `b` and `c` here. Where the result has
/// other lanes than the operands, the instruction's [`Lane`] is that of the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum VectorOp {
    And,
    Or,
    Xor,
    /// Takes each bit from `b` where `a` has a one, and otherwise from `c`.
    BitSelect,

    // These work lane by lane, as the scalar operations of the same names do.
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Min,
    Max,
    UMin,
    UMax,
    Sqrt,
    Floor,
    Ceil,
    RoundToZero,
    RoundToEven,
    Fma,
    CountOnes,
    /// Shifts every lane by the word `b`, taken modulo the lane's width.
    Shift(Shift),
    /// Gives all ones in a lane where the relation holds, and else zero.
    Compare(Cond),

    // These four clamp their results to the lane's signed or unsigned range.
    AddSat,
    SubSat,
    UAddSat,
    USubSat,
    /// Computes the unsigned mean, rounded up.
    UAverage,
    /// Computes `(a * b + 0x4000) >> 15` on signed halves, clamped.
    MulQ15,

    /// Extends the signed lanes on one side to twice their width, or singles to doubles.
    Widen(Side),
    UWiden(Side),
    /// Joins the signed lanes of `a` and then `b`, each clamped to a signed lane of half the width.
    /// Doubles are rounded to singles.
    Narrow,
    /// Works as `Narrow` does, but clamps the signed lanes to unsigned ones.
    UNarrow,
    /// Adds each two neighbouring signed lanes, into one of twice the width.
    AddPairs,
    UAddPairs,
    /// Multiplies signed halves, and adds each two neighbouring products into a word.
    Dot,
    /// Converts signed integers to floats of the same width.
    ToFloat,
    UToFloat,
    /// Converts floats to signed integers of the same width, clamped. A NaN gives zero.
    ToInt,
    ToUInt,

    /// Puts the scalar `a` in every lane.
    Splat,
    /// Gives one lane as a scalar. A byte or a half is extended with zeros.
    Extract(u8),
    /// Replaces one lane of `a` with the scalar `b`.
    Insert(u8),
    /// Chooses each byte from the 32 of `a` and `b`, by the same byte of `c`, which is a constant.
    Shuffle,
    /// Chooses each byte from `a`, by the same byte of `b`. An index over 15 gives zero.
    Swizzle,
    /// Gives a word with the top bit of lane `n` in bit `n`.
    Signs,

    // The IL has no name for the rest. Only the optimiser and lowering make them.
    /// Computes `!a & b`.
    AndNot,
    /// Computes `a < b ? a : b` on floats.
    Lesser,
    /// Computes `a > b ? a : b` on floats.
    Greater,
    /// Gives the upper halves of the signed products of halves.
    MulHigh,
    UMulHigh,
    /// Works as `MulQ15` does, but wraps.
    WrappingQ15,
    /// Works as `Dot` does on the unsigned bytes of `a` and the signed bytes of `b`, and clamps the
    /// sums.
    ByteDot,
    /// Works as `Swizzle` does, but gives zero only for an index over 127, and takes any other
    /// modulo 16.
    Lookup,
    /// Shifts every lane by the first long of `b`. A count of a lane's width or more shifts all its
    /// bits out.
    ShiftAll(Shift),
    /// Works as `ShiftAll` does, but shifts each lane by the same lane of `b`, which is below 64.
    ShiftEach(Shift),
    /// Multiplies the signed low words of longs, and gives the whole products.
    WordProduct,
    UWordProduct,
    /// Sums the absolute differences of each eight unsigned bytes into a long.
    Distances,
    /// Converts singles to signed words. Out of range, it gives what the scalar conversion does on
    /// this machine.
    SinglesToWords,
    /// Works as `SinglesToWords` does, on the doubles of `a` and then `b`.
    DoublesToWords,
    /// Converts the signed words on one side of a vector to doubles.
    WordsToDoubles(Side),
    /// Joins the integer lanes of `a` and then `b`, each truncated to half its width.
    Truncate,
    /// Takes lanes from one side of the two operands by turns.
    Interleave(Side),
    /// Reverses the order of the lanes.
    Reverse,
    /// `Down(n)` moves bytes `n..2 * n` to `0..n`. The result's other bytes are unspecified.
    Down(u8),

    // The rest are only for 256 bits. These four work on each 128-bit half separately.
    NarrowEach,
    UNarrowEach,
    InterleaveEach(Side),
    LookupEach,
    /// Makes a 256-bit vector whose halves are the 128-bit vectors `a` and `b`.
    Join,
    /// Gives the first half of a 256-bit vector, as a 128-bit one.
    LowerHalf,
}

impl VectorOp {
    /// Returns how many operands the operation has.
    #[inline]
    pub const fn arity(self) -> usize {
        use VectorOp::*;
        match self {
            Neg | Abs | Sqrt | Floor | Ceil | RoundToZero | RoundToEven | CountOnes => 1,
            Widen(_) | UWiden(_) | AddPairs | UAddPairs => 1,
            ToFloat | UToFloat | ToInt | ToUInt | SinglesToWords | WordsToDoubles(_) => 1,
            Splat | Extract(_) | Signs | Reverse | Down(_) | LowerHalf => 1,
            BitSelect | Fma | Shuffle => 3,
            _ => 2,
        }
    }

    /// Returns whether the operation exists for this lane.
    pub const fn allows(self, lane: Lane) -> bool {
        use {Lane::*, VectorOp::*};
        match self {
            And | Or | Xor | AndNot | BitSelect | Shuffle | Swizzle | Lookup | Down(_) => {
                matches!(lane, Lane::BITS)
            }
            LookupEach | Join | LowerHalf => matches!(lane, Lane::BITS),
            NarrowEach | UNarrowEach => matches!(lane, Half | Word),
            Add | Sub | Mul | Neg | Abs | Min | Max | Splat => true,
            Extract(index) | Insert(index) => index < lane.count(),
            Compare(cond) => cond.is_float() == lane.is_float(),
            Div | Sqrt | Floor | Ceil | RoundToZero | RoundToEven | Fma => lane.is_float(),
            ToInt | ToUInt | Lesser | Greater => lane.is_float(),
            UMin | UMax | Shift(_) | ShiftAll(_) | ShiftEach(_) | Signs => !lane.is_float(),
            Interleave(_) | InterleaveEach(_) | Reverse => !lane.is_float(),
            CountOnes | Distances | ByteDot => matches!(lane, Byte),
            AddSat | SubSat | UAddSat | USubSat | UAverage => matches!(lane, Byte | Half),
            AddPairs | UAddPairs => matches!(lane, Byte | Half),
            MulQ15 | WrappingQ15 | MulHigh | UMulHigh | Dot => matches!(lane, Half),
            Widen(_) => matches!(lane, Byte | Half | Word | Single),
            UWiden(_) => matches!(lane, Byte | Half | Word),
            Narrow => matches!(lane, Half | Word | Long | Double),
            UNarrow | Truncate => matches!(lane, Half | Word | Long),
            ToFloat | UToFloat => matches!(lane, Word | Long),
            WordProduct | UWordProduct => matches!(lane, Long),
            SinglesToWords => matches!(lane, Single),
            DoublesToWords => matches!(lane, Double),
            WordsToDoubles(_) => matches!(lane, Word),
        }
    }

    /// Returns the type of operand number `at`, if it is a scalar.
    pub const fn scalar_operand(self, lane: Lane, at: usize) -> Option<Ty> {
        match (self, at) {
            (VectorOp::Splat, 0) | (VectorOp::Insert(_), 1) => Some(lane.ty()),
            (VectorOp::Shift(_), 1) => Some(Ty::Word),
            _ => None,
        }
    }

    /// Returns the type of the result, if it is a scalar.
    pub const fn scalar_result(self, lane: Lane) -> Option<Ty> {
        match self {
            VectorOp::Extract(_) => Some(lane.ty()),
            VectorOp::Signs => Some(Ty::Word),
            _ => None,
        }
    }

    /// Returns whether all operands are vectors, and each lane of the result depends only on what
    /// they have in its place.
    pub fn is_lanewise(self) -> bool {
        use VectorOp::*;
        match self {
            And | Or | Xor | AndNot | BitSelect | Add | Sub | Mul | Div | Neg | Abs => true,
            Min | Max | UMin | UMax | Lesser | Greater | Compare(_) | CountOnes | Fma => true,
            Sqrt | Floor | Ceil | RoundToZero | RoundToEven => true,
            AddSat | SubSat | UAddSat | USubSat | UAverage | MulQ15 | WrappingQ15 => true,
            AddPairs | UAddPairs | Dot | ByteDot | Distances | MulHigh | UMulHigh => true,
            ToFloat | UToFloat | ToInt | ToUInt | SinglesToWords => true,
            WordProduct | UWordProduct | ShiftEach(_) => true,
            Shift(_) | ShiftAll(_) | Splat | Extract(_) | Insert(_) | Signs => false,
            Widen(_) | UWiden(_) | WordsToDoubles(_) | DoublesToWords => false,
            Narrow | UNarrow | Truncate | Shuffle | Swizzle | Lookup | Interleave(_) => false,
            NarrowEach | UNarrowEach | InterleaveEach(_) | LookupEach => false,
            Reverse | Down(_) | Join | LowerHalf => false,
        }
    }

    /// Returns whether the first two operands may be exchanged. For floats, that may change only
    /// which NaN comes out.
    pub fn is_commutative(self) -> bool {
        use VectorOp::*;
        match self {
            And | Or | Xor | Add | Mul | Min | Max | UMin | UMax => true,
            AddSat | UAddSat | UAverage | MulQ15 | Dot => true,
            MulHigh | UMulHigh | WrappingQ15 | WordProduct | UWordProduct | Distances => true,
            Compare(cond) => cond.swapped() == cond,
            _ => false,
        }
    }

    /// Returns whether the operation depends on the rounding mode, or may raise a floating-point
    /// exception.
    pub fn is_float_arithmetic(self, lane: Lane) -> bool {
        use VectorOp::*;
        match self {
            Neg | Abs | Splat | Extract(_) | Insert(_) => false,
            ToFloat | UToFloat => true,
            _ => lane.is_float(),
        }
    }
}
