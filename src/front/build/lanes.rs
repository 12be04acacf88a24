//! The builder's lanes, and the Rust arrays that make constant vectors.

use crate::ir;

/// The type of a vector's elements. A vector has 16 bytes, and each operation says how it divides
/// them into lanes. Lane 0 is at the lowest address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Lane {
    /// Sixteen 8-bit integers. As a scalar, each is a word.
    Byte,
    /// Eight 16-bit integers. As a scalar, each is a word.
    Half,
    /// Four 32-bit integers.
    Word,
    /// Two 64-bit integers.
    Long,
    /// Four 32-bit floats.
    Single,
    /// Two 64-bit floats.
    Double,
}

impl Lane {
    pub(super) fn op(self) -> ir::Lane {
        match self {
            Lane::Byte => ir::Lane::Byte,
            Lane::Half => ir::Lane::Half,
            Lane::Word => ir::Lane::Word,
            Lane::Long => ir::Lane::Long,
            Lane::Single => ir::Lane::Single,
            Lane::Double => ir::Lane::Double,
        }
    }
}

/// An array of numbers that fills a vector, such as `[u8; 16]`, `[i32; 4]` or `[f64; 2]`. It
/// converts to a constant [`Value`](super::Value), and to a [`Vector`](crate::jit::Vector).
pub trait Lanes: sealed::Lanes {}

/// The part of [`Lanes`] that only this crate may see or implement.
pub(crate) mod sealed {
    pub trait Lanes: Copy {
        const LANE: super::Lane;

        /// Returns the vector's bits, with lane 0 in the lowest.
        fn to_bits(self) -> u128;

        fn from_bits(bits: u128) -> Self;
    }
}

/// Implements [`Lanes`] for the array of each of these numbers.
macro_rules! arrays {
    ($($lane:ident $count:literal => $($number:ty),*;)*) => {$($(
        impl Lanes for [$number; $count] {}

        impl sealed::Lanes for [$number; $count] {
            const LANE: Lane = Lane::$lane;

            fn to_bits(self) -> u128 {
                let mut bytes = [0; 16];
                bytes.copy_from_slice(self.map(<$number>::to_le_bytes).as_flattened());
                u128::from_le_bytes(bytes)
            }

            fn from_bits(bits: u128) -> Self {
                let bytes = bits.to_le_bytes();
                std::array::from_fn(|at| <$number>::from_le_bytes(bytes.as_chunks().0[at]))
            }
        }
    )*)*};
}

arrays! {
    Byte 16 => i8, u8;
    Half 8 => i16, u16;
    Word 4 => i32, u32;
    Long 2 => i64, u64;
    Single 4 => f32;
    Double 2 => f64;
}
