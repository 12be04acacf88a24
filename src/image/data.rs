//! The data definitions of an image, and the widths of the scalars in them.

use super::Symbol;

/// The size of a scalar or a vector in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Width {
    Byte,
    Half,
    Word,
    Long,
    V128,
    V256,
}

impl Width {
    /// The widths of scalars.
    pub const ALL: [Width; 4] = [Width::Byte, Width::Half, Width::Word, Width::Long];

    #[inline]
    pub fn bytes(self) -> u32 {
        1 << self as u32
    }

    #[inline]
    pub fn bits(self) -> u32 {
        8 << self as u32
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        self > Width::Long
    }

    /// Returns a mask of this many low bits. A vector gives all 64.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX.wrapping_shr(self.bits().wrapping_neg())
    }

    /// Returns the low part of `bits` as a signed number.
    #[inline]
    pub fn signed(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        (bits << spare) as i64 >> spare
    }

    /// Returns the low part of `bits`, extended with its sign if `signed`, and otherwise with
    /// zeros.
    #[inline]
    pub fn extend(self, bits: u64, signed: bool) -> u64 {
        if signed {
            self.signed(bits) as u64
        } else {
            bits & self.mask()
        }
    }

    /// Returns the widest scalar that fits in `bytes`, which must not be zero.
    pub fn within(bytes: u32) -> Width {
        Width::ALL[bytes.ilog2().min(3) as usize]
    }

    /// Returns the offsets and widths of scalars that exactly cover `size` bytes, the widest first.
    pub fn tiling(size: u32) -> impl Iterator<Item = (u32, Width)> {
        let tile = move |at: u32| (at < size).then(|| (at, Width::within(size - at)));
        std::iter::successors(tile(0), move |&(at, width)| tile(at + width.bytes()))
    }
}

/// One data definition.
#[derive(Clone, Debug)]
pub(crate) struct Data {
    pub symbol: Symbol,
    pub align: u64,
    pub size: u64,
    /// The contents, packed with no padding. A definition takes room in a file unless all its items
    /// are `Zeros`.
    pub items: Vec<Datum>,
}

/// One item of a data definition.
#[derive(Clone, Debug)]
pub(crate) enum Datum {
    Bytes(Vec<u8>),
    /// This many zero bytes.
    Zeros(u64),
    /// A symbol's address plus an offset, which the linker fills in.
    Address {
        symbol: Symbol,
        offset: i64,
        width: Width,
    },
}

impl Datum {
    pub fn size(&self) -> u64 {
        match self {
            Datum::Bytes(bytes) => bytes.len() as u64,
            Datum::Zeros(count) => *count,
            Datum::Address { width, .. } => width.bytes().into(),
        }
    }

    pub fn is_zeros(&self) -> bool {
        matches!(self, Datum::Zeros(_))
    }
}

impl Data {
    /// Returns each item with its offset in the definition.
    pub fn placed_items(&self) -> impl Iterator<Item = (u64, &Datum)> {
        self.items.iter().scan(0, |end, item| {
            let offset = *end;
            *end += item.size();
            Some((offset, item))
        })
    }
}
