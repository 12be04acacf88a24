//! The operators of pure instructions.

use super::{Ty, Width};

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UnaryOp {
    Neg,
    /// The extensions take a word. The two from 32 bits give a long; the others give either.
    SignExtend8,
    ZeroExtend8,
    SignExtend16,
    ZeroExtend16,
    SignExtend32,
    ZeroExtend32,
    /// The low word of a long.
    Truncate,
    /// Converts a single to a double, or a double to a single.
    FloatResize,
    FloatToSigned,
    FloatToUnsigned,
    SignedToFloat,
    UnsignedToFloat,
    /// Reinterprets the bits of an integer as a float, or those of a float as an integer.
    Cast,
    /// Extracts the first of two singles that travel as one double.
    LowSingle,
    /// Extracts the second of them.
    HighSingle,
    /// Converts a float to a signed integer, clamped to the result's range. A NaN gives zero.
    SaturateToSigned,
    /// Converts a float to an unsigned integer, clamped to the result's range. A NaN gives zero.
    SaturateToUnsigned,
    ByteSwap,
    CountLeadingZeros,
    CountTrailingZeros,
    CountOnes,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    RoundToZero,
    RoundToEven,
}

impl UnaryOp {
    /// Returns the extension from `width`, which is less than a long.
    pub fn extend(width: Width, signed: bool) -> UnaryOp {
        match (width, signed) {
            (Width::Byte, true) => UnaryOp::SignExtend8,
            (Width::Byte, false) => UnaryOp::ZeroExtend8,
            (Width::Half, true) => UnaryOp::SignExtend16,
            (Width::Half, false) => UnaryOp::ZeroExtend16,
            (_, true) => UnaryOp::SignExtend32,
            (_, false) => UnaryOp::ZeroExtend32,
        }
    }

    /// Returns the operations, each with its result's type, that turn the low bits of a `from` into
    /// a `to`. If that is wider, the upper bits are zero.
    #[inline]
    pub fn conversion(from: Ty, to: Ty) -> impl Iterator<Item = (UnaryOp, Ty)> {
        let resize = if from.width() < to.width() {
            UnaryOp::ZeroExtend32
        } else {
            UnaryOp::Truncate
        };
        let steps = [
            (from.is_float(), UnaryOp::Cast, Ty::int(from.width())),
            (from.width() != to.width(), resize, Ty::int(to.width())),
            (to.is_float(), UnaryOp::Cast, to),
        ];
        steps
            .into_iter()
            .filter(move |step| from != to && step.0)
            .map(|(_, op, ty)| (op, ty))
    }

    /// If this is an extension, returns the width that it extends from and whether it is signed.
    #[inline]
    pub fn extension(self) -> Option<(Width, bool)> {
        Some(match self {
            UnaryOp::SignExtend8 => (Width::Byte, true),
            UnaryOp::ZeroExtend8 => (Width::Byte, false),
            UnaryOp::SignExtend16 => (Width::Half, true),
            UnaryOp::ZeroExtend16 => (Width::Half, false),
            UnaryOp::SignExtend32 => (Width::Word, true),
            UnaryOp::ZeroExtend32 => (Width::Word, false),
            _ => return None,
        })
    }
}

/// An operation on two values. Both have the result's type, except that a shift or rotation count
/// is a word, taken modulo the result's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    UDiv,
    Rem,
    URem,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    Sar,
    RotateLeft,
    RotateRight,
    /// The upper half of the signed product.
    MulHigh,
    UMulHigh,
    /// `Min` and `Max` are signed for integers. For floats, a NaN operand gives a NaN, and -0 is
    /// less than 0.
    Min,
    Max,
    UMin,
    UMax,
    CopySign,
}

/// An addition, subtraction or multiplication that is tested for overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Overflow {
    pub op: BinaryOp,
    pub is_signed: bool,
}

impl BinaryOp {
    #[inline]
    pub fn is_commutative(self) -> bool {
        use BinaryOp::*;
        matches!(
            self,
            Add | Mul | And | Or | Xor | MulHigh | UMulHigh | Min | Max | UMin | UMax
        )
    }

    #[inline]
    pub fn is_shift(self) -> bool {
        use BinaryOp::*;
        matches!(self, Shl | Shr | Sar | RotateLeft | RotateRight)
    }

    /// Returns the type of the second operand, where the result is a `ty`.
    #[inline]
    pub fn second_type(self, ty: Ty) -> Ty {
        if self.is_shift() { Ty::Word } else { ty }
    }

    /// Whether this is a division or a remainder, which can trap on integers.
    #[inline]
    pub fn is_division(self) -> bool {
        use BinaryOp::*;
        matches!(self, Div | UDiv | Rem | URem)
    }
}

/// A relation between two values of one type. With a NaN, only `FloatNe` and `Unordered` hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cond {
    Eq,
    Ne,
    Slt,
    Sle,
    Sgt,
    Sge,
    Ult,
    Ule,
    Ugt,
    Uge,
    FloatEq,
    FloatNe,
    FloatLt,
    FloatLe,
    FloatGt,
    FloatGe,
    Ordered,
    Unordered,
}

impl Cond {
    #[inline]
    pub const fn is_float(self) -> bool {
        self as u8 >= Cond::FloatEq as u8
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Cond::Slt | Cond::Sle | Cond::Sgt | Cond::Sge)
    }

    /// Returns the same relation for integers that are taken as unsigned.
    pub fn unsigned(self) -> Cond {
        match self {
            Cond::Slt => Cond::Ult,
            Cond::Sle => Cond::Ule,
            Cond::Sgt => Cond::Ugt,
            Cond::Sge => Cond::Uge,
            _ => self,
        }
    }

    /// Returns the same relation for integers that are taken as signed.
    pub fn signed(self) -> Cond {
        match self {
            Cond::Ult => Cond::Slt,
            Cond::Ule => Cond::Sle,
            Cond::Ugt => Cond::Sgt,
            Cond::Uge => Cond::Sge,
            _ => self,
        }
    }

    /// Returns the relation that holds when the operands are exchanged.
    pub fn swapped(self) -> Cond {
        use Cond::*;
        match self {
            Slt => Sgt,
            Sle => Sge,
            Sgt => Slt,
            Sge => Sle,
            Ult => Ugt,
            Ule => Uge,
            Ugt => Ult,
            Uge => Ule,
            FloatLt => FloatGt,
            FloatLe => FloatGe,
            FloatGt => FloatLt,
            FloatGe => FloatLe,
            Eq | Ne | FloatEq | FloatNe | Ordered | Unordered => self,
        }
    }

    /// Returns the relation that holds just when this one does not. A float ordering has none,
    /// because of NaNs.
    pub fn negated(self) -> Option<Cond> {
        use Cond::*;
        Some(match self {
            Eq => Ne,
            Ne => Eq,
            Slt => Sge,
            Sle => Sgt,
            Sgt => Sle,
            Sge => Slt,
            Ult => Uge,
            Ule => Ugt,
            Ugt => Ule,
            Uge => Ult,
            FloatEq => FloatNe,
            FloatNe => FloatEq,
            Ordered => Unordered,
            Unordered => Ordered,
            FloatLt | FloatLe | FloatGt | FloatGe => return None,
        })
    }
}
