//! The builder's public operators, and the IR operator that each stands for.

use crate::ir::{self, BinaryOp, Cond, UnaryOp};

/// An operator for [`Function::binary`](super::Function::binary), on two values of one type.
///
/// The count of a shift or a rotation may be any integer, and is taken modulo the width.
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

/// A relation for [`Function::compare`](super::Function::compare), between two values of one type.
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

/// Gives each enum an `op` method, from pairs of its own variant and the IR's.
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
