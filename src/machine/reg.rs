//! Physical registers, sets of them, and the description of a machine's registers that the
//! allocator works from.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub, SubAssign};

use crate::ir::Ty;

/// A register file. Vectors are in the float registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Int,
    Float,
}

impl Class {
    #[inline]
    pub fn of(ty: Ty) -> Class {
        if ty.is_float() || ty.is_vector() {
            Class::Float
        } else {
            Class::Int
        }
    }
}

/// How much of a register a value takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Size {
    /// Up to eight bytes.
    #[default]
    Scalar,
    V128,
    V256,
}

impl Size {
    #[inline]
    pub fn of(ty: Ty) -> Size {
        match ty {
            Ty::V128 => Size::V128,
            Ty::V256 => Size::V256,
            _ => Size::Scalar,
        }
    }

    /// Returns the size in units of eight bytes.
    pub fn slots(self) -> usize {
        1 << self as usize
    }
}

/// A physical register. Each class has up to 32, numbered as the machine encodes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PReg(u8);

impl PReg {
    pub const COUNT: usize = 64;

    pub const fn int(number: u8) -> PReg {
        PReg(number)
    }

    pub const fn float(number: u8) -> PReg {
        PReg(32 + number)
    }

    /// Returns `COUNT` consecutive registers, starting with this one.
    pub const fn run<const COUNT: usize>(self) -> [PReg; COUNT] {
        let mut regs = [self; COUNT];
        let mut at = 0;
        while at < COUNT {
            regs[at].0 += at as u8;
            at += 1;
        }
        regs
    }

    #[inline]
    pub const fn class(self) -> Class {
        if self.0 < 32 {
            Class::Int
        } else {
            Class::Float
        }
    }

    /// Returns the register's number within its class.
    #[inline]
    pub const fn number(self) -> u8 {
        self.0 % 32
    }

    /// Returns the register's index among those of both classes, which is below [`PReg::COUNT`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize % PReg::COUNT
    }
}

/// A set of physical registers, with a bit for each [index](PReg::index).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RegSet(u64);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);

    pub const fn of(mut regs: &[PReg]) -> RegSet {
        let mut bits = 0;
        while let [reg, rest @ ..] = regs {
            bits |= 1 << reg.0;
            regs = rest;
        }
        RegSet(bits)
    }

    /// Returns the registers from `first` to `last`, both included.
    pub const fn range(first: PReg, last: PReg) -> RegSet {
        RegSet((u64::MAX << first.0) & (u64::MAX >> (63 - last.0)))
    }

    pub const fn union(self, other: RegSet) -> RegSet {
        RegSet(self.0 | other.0)
    }

    /// Returns all the registers of a class.
    #[inline]
    pub fn class(class: Class) -> RegSet {
        RegSet(u64::from(u32::MAX) << (32 * class as u32))
    }

    #[inline]
    pub fn contains(self, reg: PReg) -> bool {
        self.0 >> reg.index() & 1 != 0
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub fn first(self) -> Option<PReg> {
        (self.0 != 0).then(|| PReg(self.0.trailing_zeros() as u8))
    }

    /// Returns the first `count` registers of the set.
    #[inline]
    pub fn lowest(self, count: usize) -> RegSet {
        let rest = (0..count).fold(self.0, |bits, _| bits & bits.wrapping_sub(1));
        RegSet(self.0 ^ rest)
    }

    /// Returns the intersection with `wanted`, or the whole set if that is empty.
    #[inline]
    pub fn preferring(self, wanted: RegSet) -> RegSet {
        if (self & wanted).is_empty() {
            self
        } else {
            self & wanted
        }
    }

    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = PReg> {
        std::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
    }
}

impl From<PReg> for RegSet {
    #[inline]
    fn from(reg: PReg) -> RegSet {
        RegSet(1 << reg.index())
    }
}

impl From<Option<PReg>> for RegSet {
    #[inline]
    fn from(reg: Option<PReg>) -> RegSet {
        reg.map_or(RegSet::EMPTY, RegSet::from)
    }
}

impl BitAnd for RegSet {
    type Output = RegSet;

    #[inline]
    fn bitand(self, other: RegSet) -> RegSet {
        RegSet(self.0 & other.0)
    }
}

impl<T: Into<RegSet>> BitOr<T> for RegSet {
    type Output = RegSet;

    #[inline]
    fn bitor(self, other: T) -> RegSet {
        self.union(other.into())
    }
}

impl<T: Into<RegSet>> Sub<T> for RegSet {
    type Output = RegSet;

    #[inline]
    fn sub(self, other: T) -> RegSet {
        RegSet(self.0 & !other.into().0)
    }
}

impl<T: Into<RegSet>> BitOrAssign<T> for RegSet {
    #[inline]
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}

impl<T: Into<RegSet>> SubAssign<T> for RegSet {
    #[inline]
    fn sub_assign(&mut self, other: T) {
        *self = *self - other;
    }
}

/// The registers of a machine, as the allocator sees them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Registers {
    /// The registers that may hold values. Other things being equal, the lowest is taken first.
    pub allocatable: RegSet,
    /// The registers of which a call preserves at least the low 64 bits.
    pub callee_saved: RegSet,
    /// Those of which it preserves 128 bits.
    pub vector_saved: RegSet,
    /// Two registers that are never allocated and can hold a value of either class for the length
    /// of a parallel move: one breaks cycles, the other carries a value from slot to slot.
    pub scratch: [PReg; 2],
    /// The two registers that do the same for vectors.
    pub vector_scratch: [PReg; 2],
}

impl Registers {
    /// Returns the registers that any instruction or move may overwrite.
    pub fn all_scratch(&self) -> RegSet {
        RegSet::of(&self.scratch) | RegSet::of(&self.vector_scratch)
    }

    /// Returns the registers in which a value of this size survives a call.
    #[inline]
    pub fn preserved(&self, size: Size) -> RegSet {
        match size {
            Size::Scalar => self.callee_saved,
            Size::V128 => self.vector_saved,
            Size::V256 => RegSet::EMPTY,
        }
    }
}
