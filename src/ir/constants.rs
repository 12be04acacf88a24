//! Interns the constants of a function, so that equal constants are one value.

use super::{Inst, Ty, Value};
use crate::base::{HashTable, Hashed, Id, Vacancy, spread};

pub(super) type Constants = HashTable<Constant>;

#[derive(Clone, Copy)]
pub(super) struct Constant {
    pub key: Key,
    pub value: Value,
}

/// A constant instruction and its type, as two numbers that are quick to hash and compare.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Key {
    operands: u64,
    kind: u32,
}

impl Key {
    #[inline(always)]
    pub fn of(inst: Inst, ty: Ty) -> Key {
        let pair = |index: usize, offset: i32| u64::from(offset as u32) << 32 | index as u64;
        let (variant, operands) = match inst {
            Inst::Bits(bits) => (0, bits),
            Inst::Global(symbol, offset) => (1, pair(symbol.index(), offset)),
            Inst::Slot(slot, offset) => (2, pair(slot.index(), offset)),
            Inst::Undefined => (3, 0),
            Inst::Lanes(low, high) => (4, pair(low.index(), high.index() as i32)),
            _ => unreachable!("only a constant is interned"),
        };
        Key {
            operands,
            kind: variant << 8 | ty as u32,
        }
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        spread(self.operands ^ u64::from(self.kind) << 20)
    }

    /// Whether the two are the same variant of [`Inst`], with the same type.
    pub fn is_same_kind(self, other: Key) -> bool {
        self.kind == other.kind
    }

    /// Returns the value that has this key, or else the place in the table for it.
    #[inline(always)]
    pub fn find(self, constants: &Constants) -> Result<Value, Vacancy> {
        let (_, known) = constants.find(self.hash(), move |it| it.key == self)?;
        Ok(known.value)
    }
}

impl Hashed for Constant {
    fn hash(&self) -> u64 {
        self.key.hash()
    }
}
