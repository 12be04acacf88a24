//! The operators that the builder applies, and the IR's operator for each.

use crate::ir::{self, BinaryOp, Cond, UnaryOp};

/// An operator on two values of one type. The count of a shift or a rotation is any integer,
/// and is taken modulo the width.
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
    /// The bits that are in both.
    And,
    /// The bits that are in either.
    Or,
    /// The bits that are in just one.
    Xor,
    /// A shift to the left.
    Shl,
    /// A shift to the right that brings in zeros.
    Shr,
    /// A shift to the right that keeps the sign.
    Sar,
    /// A rotation to the left.
    RotateLeft,
    /// A rotation to the right.
    RotateRight,
    /// The upper half of the signed product.
    MulHigh,
    /// The upper half of the unsigned product.
    UMulHigh,
    /// The lesser of signed integers, or of floats. A NaN wins, and -0 is less than 0.
    Min,
    /// The greater, likewise.
    Max,
    /// The lesser of unsigned integers.
    UMin,
    /// The greater of unsigned integers.
    UMax,
    /// The first float with the sign of the second.
    CopySign,
}

/// A relation between two values of one type.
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
    /// Neither float is a NaN.
    Ordered,
    /// Either float is a NaN.
    Unordered,
}

/// An operator on one value, whose type the result has too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unary {
    /// How many zero bits come above the highest one. Zero gives the width.
    LeadingZeros,
    /// How many zero bits come below the lowest one. Zero gives the width.
    TrailingZeros,
    /// How many bits are set.
    CountOnes,
    /// The bytes in the opposite order.
    SwapBytes,
    /// The magnitude. The least integer stays as it is.
    Abs,
    /// The square root of a float.
    Sqrt,
    /// A float rounded down.
    Floor,
    /// A float rounded up.
    Ceil,
    /// A float rounded towards zero.
    Trunc,
    /// A float rounded to the nearest integer, or the even one of two.
    Nearest,
}

/// Arithmetic whose true result may not fit.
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

/// What an atomic update does to memory with its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// Adds it.
    Add,
    /// Subtracts it.
    Sub,
    /// Keeps the bits that it has too.
    And,
    /// Sets its bits.
    Or,
    /// Flips its bits.
    Xor,
    /// Stores it.
    Exchange,
}

macro_rules! counterparts {
    ($($enum:ident => $ir:ty { $($variant:ident $counterpart:ident,)* })*) => {$(
        impl $enum {
            #[inline]
            pub(super) fn op(self) -> $ir {
                match self { $($enum::$variant => <$ir>::$counterpart),* }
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
}

impl Comparison {
    /// A relation that does not apply gives a condition that no operation has for the type.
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
