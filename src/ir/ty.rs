//! The types of values.

use super::Width;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Ty {
    /// A 32-bit integer.
    Word,
    /// A 64-bit integer or a pointer.
    Long,
    /// A 32-bit float.
    Single,
    /// A 64-bit float.
    Double,
    /// The type of an instruction that has no result.
    Void,
    /// A 128-bit vector.
    V128,
    /// A 256-bit vector.
    V256,
}

impl Ty {
    #[inline]
    pub fn is_int(self) -> bool {
        matches!(self, Ty::Word | Ty::Long)
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Ty::Single | Ty::Double)
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        matches!(self, Ty::V128 | Ty::V256)
    }

    pub fn bytes(self) -> u32 {
        self.width().bytes()
    }

    /// Returns the type's width in memory. `Void` gives `Long`.
    #[inline]
    pub fn width(self) -> Width {
        match self {
            Ty::Word | Ty::Single => Width::Word,
            Ty::Long | Ty::Double | Ty::Void => Width::Long,
            Ty::V128 => Width::V128,
            Ty::V256 => Width::V256,
        }
    }

    /// Returns the bits of the positive quiet NaN with no payload, for a float type.
    pub fn quiet_nan(self) -> u64 {
        match self {
            Ty::Single => 0x7fc0_0000,
            _ => 0x7ff8 << 48,
        }
    }

    /// Returns the integer type that holds `width`.
    #[inline]
    pub fn int(width: Width) -> Ty {
        if width == Width::Long {
            Ty::Long
        } else {
            Ty::Word
        }
    }
}
