//! The operators of pure instructions.

use super::{Ty, Width};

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
    /// Single to double or double to single.
    FloatResize,
    FloatToSigned,
    FloatToUnsigned,
    SignedToFloat,
    UnsignedToFloat,
    /// The same bits, as a float if they were an integer and the other way round.
    Cast,
    /// The first and the second of two singles that travel as one double.
    LowSingle,
    HighSingle,
    /// Clamped to the result's range, and zero for a NaN.
    SaturateToSigned,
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
    /// The extension from `width`, which is less than a long.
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

    /// The steps, each with its result's type, that give the low bits of a `from` as a `to`, with
    /// zeros above them if that is wider.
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

    /// If this is an extension: from what width, and whether of the sign.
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

/// Both operands have the result's type, except that a shift or rotation count is a word, taken
/// modulo the result's width.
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
    /// The upper half of the product.
    MulHigh,
    UMulHigh,
    /// Of floats, a NaN wins and -0 is less than 0.
    Min,
    Max,
    UMin,
    UMax,
    CopySign,
}

/// An addition, subtraction or multiplication that may not fit.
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

    /// The type of the second operand, where the result is a `ty`.
    #[inline]
    pub fn second_type(self, ty: Ty) -> Ty {
        if self.is_shift() { Ty::Word } else { ty }
    }

    /// On integers these can trap.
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
    pub fn is_float(self) -> bool {
        self as u8 >= Cond::FloatEq as u8
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Cond::Slt | Cond::Sle | Cond::Sgt | Cond::Sge)
    }

    /// The same relation, for integers taken as unsigned.
    pub fn unsigned(self) -> Cond {
        match self {
            Cond::Slt => Cond::Ult,
            Cond::Sle => Cond::Ule,
            Cond::Sgt => Cond::Ugt,
            Cond::Sge => Cond::Uge,
            _ => self,
        }
    }

    /// The same relation, for integers taken as signed.
    pub fn signed(self) -> Cond {
        match self {
            Cond::Ult => Cond::Slt,
            Cond::Ule => Cond::Sle,
            Cond::Ugt => Cond::Sgt,
            Cond::Uge => Cond::Sge,
            _ => self,
        }
    }

    /// The same relation with its operands exchanged.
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

    /// The relation that holds just when this one does not. NaNs leave float orderings without one.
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
