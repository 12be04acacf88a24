//! The operators that the builder applies. Each knows its name in the IL.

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

macro_rules! spellings {
    ($($enum:ident { $($variant:ident $name:literal)* })*) => {$(
        impl $enum {
            pub(super) fn name(self) -> &'static str {
                match self { $($enum::$variant => $name),* }
            }
        }
    )*};
}

spellings! {
    Binary {
        Add "add" Sub "sub" Mul "mul" Div "div" UDiv "udiv" Rem "rem" URem "urem"
        And "and" Or "or" Xor "xor" Shl "shl" Shr "shr" Sar "sar"
        RotateLeft "rotl" RotateRight "rotr" MulHigh "mulh" UMulHigh "umulh"
        Min "min" Max "max" UMin "umin" UMax "umax" CopySign "copysign"
    }
    Comparison {
        Eq "eq" Ne "ne" Lt "lt" Le "le" Gt "gt" Ge "ge"
        ULt "ult" ULe "ule" UGt "ugt" UGe "uge" Ordered "o" Unordered "uo"
    }
    Unary {
        LeadingZeros "clz" TrailingZeros "ctz" CountOnes "popcnt" SwapBytes "bswap" Abs "abs"
        Sqrt "sqrt" Floor "floor" Ceil "ceil" Trunc "trunc" Nearest "nearest"
    }
    Overflow { Add "saddo" UAdd "uaddo" Sub "ssubo" USub "usubo" Mul "smulo" UMul "umulo" }
    Update { Add "add" Sub "sub" And "and" Or "or" Xor "xor" Exchange "xchg" }
}
