//! The builder's public operators, and the IR operator that each stands for.

use crate::ir::{self, BinaryOp, Cond, Shift, Side, UnaryOp, VectorOp};

/// An operator for [`Function::binary`](super::Function::binary), on two values of one type.
///
/// The count of a shift or a rotation may be any integer, and is taken modulo the width. `And`,
/// `Or` and `Xor` also take vectors, whose other operators are [`VectorBinary`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binary {
    /// The sum. Integers wrap.
    Add,
    /// The difference. Integers wrap.
    Sub,
    /// The product. Integers wrap.
    Mul,
    /// The quotient of floats, or of signed integers.
    Div,
    /// The quotient of unsigned integers.
    UDiv,
    /// The remainder of signed integers.
    Rem,
    /// The remainder of unsigned integers.
    URem,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// A shift to the left.
    Shl,
    /// A logical shift to the right, which brings in zeros.
    Shr,
    /// An arithmetic shift to the right, which keeps the sign.
    Sar,
    /// A rotation to the left.
    RotateLeft,
    /// A rotation to the right.
    RotateRight,
    /// The upper half of the signed product.
    MulHigh,
    /// The upper half of the unsigned product.
    UMulHigh,
    /// The lesser of signed integers or of floats. It is a NaN if either float is, and -0 is less
    /// than 0.
    Min,
    /// The greater of signed integers or of floats, with NaNs and zeros as for [`Min`](Self::Min).
    Max,
    /// The lesser of unsigned integers.
    UMin,
    /// The greater of unsigned integers.
    UMax,
    /// The first float with the sign of the second.
    CopySign,
}

/// A relation for [`Function::compare`](super::Function::compare), between two values of one type,
/// or for [`Function::vector_compare`](super::Function::vector_compare).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<` on floats or signed integers.
    Lt,
    /// `<=` on floats or signed integers.
    Le,
    /// `>` on floats or signed integers.
    Gt,
    /// `>=` on floats or signed integers.
    Ge,
    /// `<` on unsigned integers.
    ULt,
    /// `<=` on unsigned integers.
    ULe,
    /// `>` on unsigned integers.
    UGt,
    /// `>=` on unsigned integers.
    UGe,
    /// Neither float is a NaN. It does not apply to vectors.
    Ordered,
    /// Either float is a NaN. It does not apply to vectors.
    Unordered,
}

/// An operator for [`Function::unary`](super::Function::unary). The result has the operand's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unary {
    /// The number of zero bits above the highest set bit. Zero gives the width.
    LeadingZeros,
    /// The number of zero bits below the lowest set bit. Zero gives the width.
    TrailingZeros,
    /// The number of set bits.
    CountOnes,
    /// The bytes in the opposite order.
    SwapBytes,
    /// The absolute value. The most negative integer stays as it is.
    Abs,
    /// The square root of a float.
    Sqrt,
    /// A float rounded down.
    Floor,
    /// A float rounded up.
    Ceil,
    /// A float rounded towards zero.
    Trunc,
    /// A float rounded to the nearest integer, with ties to even.
    Nearest,
}

/// An integer operation that [`Function::overflows`](super::Function::overflows) can test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// A signed sum.
    Add,
    /// An unsigned sum.
    UAdd,
    /// A signed difference.
    Sub,
    /// An unsigned difference.
    USub,
    /// A signed product.
    Mul,
    /// An unsigned product.
    UMul,
}

/// How [`Function::atomic_update`](super::Function::atomic_update) changes a value in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// Adds the operand to the value.
    Add,
    /// Subtracts the operand from the value.
    Sub,
    /// Takes the bitwise and of the value and the operand.
    And,
    /// Takes the bitwise or of the value and the operand.
    Or,
    /// Takes the bitwise exclusive or of the value and the operand.
    Xor,
    /// Replaces the value with the operand.
    Exchange,
}

/// An operator for [`Function::vector_binary`](super::Function::vector_binary). It applies to every
/// [`Lane`](super::Lane), unless it says otherwise.
///
/// The second operand of a shift is one integer, which is taken modulo the lane's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VectorBinary {
    /// The sums. Integers wrap.
    Add,
    /// The differences. Integers wrap.
    Sub,
    /// The products. Integers wrap.
    Mul,
    /// The quotients of floats.
    Div,
    /// The lesser of signed integers or of floats, as for [`Binary::Min`].
    Min,
    /// The greater of signed integers or of floats, as for [`Binary::Max`].
    Max,
    /// The lesser of unsigned integers.
    UMin,
    /// The greater of unsigned integers.
    UMax,
    /// A shift of integers to the left.
    Shl,
    /// A logical shift of integers to the right, which brings in zeros.
    Shr,
    /// An arithmetic shift of integers to the right, which keeps the sign.
    Sar,
    /// The sums of signed bytes or halves, clamped.
    AddSat,
    /// The differences of signed bytes or halves, clamped.
    SubSat,
    /// The sums of unsigned bytes or halves, clamped.
    UAddSat,
    /// The differences of unsigned bytes or halves, clamped.
    USubSat,
    /// The means of unsigned bytes or halves, rounded up.
    UAverage,
    /// `(a * b + 0x4000) >> 15` on signed halves, clamped.
    MulQ15,
    /// The signed halves, words or longs of both operands, each clamped to a signed lane of half
    /// the width; or their doubles, rounded to singles.
    Narrow,
    /// The signed halves, words or longs of both operands, each clamped to an unsigned lane of half
    /// the width.
    UNarrow,
    /// The products of signed halves, with each two neighbours added into a word.
    Dot,
}

/// An operator for [`Function::vector_unary`](super::Function::vector_unary). It applies to every
/// [`Lane`](super::Lane), unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VectorUnary {
    /// The negations.
    Neg,
    /// The absolute values. The most negative integer stays as it is.
    Abs,
    /// The number of set bits in each byte.
    CountOnes,
    /// The square roots of floats.
    Sqrt,
    /// Floats rounded down.
    Floor,
    /// Floats rounded up.
    Ceil,
    /// Floats rounded towards zero.
    Trunc,
    /// Floats rounded to the nearest integer, with ties to even.
    Nearest,
    /// The first half of the signed bytes, halves or words, or of the singles, at twice the width.
    WidenLow,
    /// The second half, widened as by [`WidenLow`](Self::WidenLow).
    WidenHigh,
    /// The first half of the unsigned bytes, halves or words, at twice the width.
    UWidenLow,
    /// The second half, widened as by [`UWidenLow`](Self::UWidenLow).
    UWidenHigh,
    /// The sum of each two neighbouring signed bytes or halves, at twice the width.
    AddPairs,
    /// The sum of each two neighbouring unsigned bytes or halves, at twice the width.
    UAddPairs,
    /// Signed words or longs, as floats of the same width.
    ToFloat,
    /// Unsigned words or longs, as floats of the same width.
    UToFloat,
    /// Floats as signed integers of the same width, rounded towards zero and clamped. A NaN gives
    /// zero.
    ToInt,
    /// Floats as unsigned integers, converted as by [`ToInt`](Self::ToInt).
    ToUInt,
}

/// Gives each enum an `op` method, from pairs of its own variant and the IR's.
macro_rules! counterparts {
    ($($enum:ident => $ir:ty { $($variant:ident $counterpart:ident $(($detail:expr))?,)* })*) => {$(
        impl $enum {
            #[inline]
            pub(super) fn op(self) -> $ir {
                match self { $($enum::$variant => <$ir>::$counterpart $(($detail))?),* }
            }
        }
    )*};
}

counterparts! {
    Binary => BinaryOp {
        Add Add, Sub Sub, Mul Mul, Div Div, UDiv UDiv, Rem Rem, URem URem,
        And And, Or Or, Xor Xor, Shl Shl, Shr Shr, Sar Sar,
        RotateLeft RotateLeft, RotateRight RotateRight, MulHigh MulHigh, UMulHigh UMulHigh,
        Min Min, Max Max, UMin UMin, UMax UMax, CopySign CopySign,
    }
    Unary => UnaryOp {
        LeadingZeros CountLeadingZeros, TrailingZeros CountTrailingZeros, CountOnes CountOnes,
        SwapBytes ByteSwap, Abs Abs, Sqrt Sqrt, Floor Floor, Ceil Ceil,
        Trunc RoundToZero, Nearest RoundToEven,
    }
    Update => ir::Update { Add Add, Sub Sub, And And, Or Or, Xor Xor, Exchange Exchange, }
    VectorBinary => VectorOp {
        Add Add, Sub Sub, Mul Mul, Div Div, Min Min, Max Max, UMin UMin, UMax UMax,
        Shl Shift(Shift::Left), Shr Shift(Shift::Right), Sar Shift(Shift::RightSigned),
        AddSat AddSat, SubSat SubSat, UAddSat UAddSat, USubSat USubSat, UAverage UAverage,
        MulQ15 MulQ15, Narrow Narrow, UNarrow UNarrow, Dot Dot,
    }
    VectorUnary => VectorOp {
        Neg Neg, Abs Abs, CountOnes CountOnes, Sqrt Sqrt, Floor Floor, Ceil Ceil,
        Trunc RoundToZero, Nearest RoundToEven,
        WidenLow Widen(Side::Low), WidenHigh Widen(Side::High),
        UWidenLow UWiden(Side::Low), UWidenHigh UWiden(Side::High),
        AddPairs AddPairs, UAddPairs UAddPairs,
        ToFloat ToFloat, UToFloat UToFloat, ToInt ToInt, ToUInt ToUInt,
    }
}

impl Comparison {
    /// Returns the IR's condition for floats or for integers. If the relation does not apply to
    /// that class, no row of the table has the condition, and the caller reports that.
    #[inline]
    pub(super) fn cond(self, is_float: bool) -> Cond {
        let (of_integers, of_floats) = match self {
            Comparison::Eq => (Cond::Eq, Cond::FloatEq),
            Comparison::Ne => (Cond::Ne, Cond::FloatNe),
            Comparison::Lt => (Cond::Slt, Cond::FloatLt),
            Comparison::Le => (Cond::Sle, Cond::FloatLe),
            Comparison::Gt => (Cond::Sgt, Cond::FloatGt),
            Comparison::Ge => (Cond::Sge, Cond::FloatGe),
            Comparison::ULt => (Cond::Ult, Cond::Ult),
            Comparison::ULe => (Cond::Ule, Cond::Ule),
            Comparison::UGt => (Cond::Ugt, Cond::Ugt),
            Comparison::UGe => (Cond::Uge, Cond::Uge),
            Comparison::Ordered => (Cond::Ordered, Cond::Ordered),
            Comparison::Unordered => (Cond::Unordered, Cond::Unordered),
        };
        if is_float { of_floats } else { of_integers }
    }
}

impl Overflow {
    pub(super) fn op(self) -> ir::Overflow {
        let (op, is_signed) = match self {
            Overflow::Add => (BinaryOp::Add, true),
            Overflow::UAdd => (BinaryOp::Add, false),
            Overflow::Sub => (BinaryOp::Sub, true),
            Overflow::USub => (BinaryOp::Sub, false),
            Overflow::Mul => (BinaryOp::Mul, true),
            Overflow::UMul => (BinaryOp::Mul, false),
        };
        ir::Overflow { op, is_signed }
    }
}
