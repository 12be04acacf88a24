//! The constants of a function. Equal ones are one value.

use super::function::ValueData;
use super::{Function, Inst, Ty, Value};
use crate::base::{HashTable, Hashed, Id, Vacancy, spread};

pub(super) type Constants = HashTable<Constant>;

#[derive(Clone, Copy)]
pub(super) struct Constant {
    key: Key,
    value: Value,
}

/// A constant instruction and its type, as two numbers that are quick to hash and compare.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    operands: u64,
    kind: u32,
}

impl Key {
    #[inline(always)]
    fn of(inst: Inst, ty: Ty) -> Key {
        let pair = |index: usize, offset: i32| u64::from(offset as u32) << 32 | index as u64;
        let (variant, operands) = match inst {
            Inst::Bits(bits) => (0, bits),
            Inst::Global(symbol, offset) => (1, pair(symbol.index(), offset)),
            Inst::Slot(slot, offset) => (2, pair(slot.index(), offset)),
            Inst::Undefined => (3, 0),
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
}

impl Hashed for Constant {
    fn hash(&self) -> u64 {
        self.key.hash()
    }
}

impl Function {
    #[inline(always)]
    fn find_constant(&self, key: Key) -> Result<Value, Vacancy> {
        let (_, known) = self.constants.find(key.hash(), move |it| it.key == key)?;
        Ok(known.value)
    }

    /// The one value for a constant instruction.
    #[inline(always)]
    pub fn constant(&mut self, inst: Inst, ty: Ty) -> Value {
        let key = Key::of(inst, ty);
        match self.find_constant(key) {
            Ok(known) => known,
            Err(vacancy) => self.add_constant(vacancy, key, inst, ty),
        }
    }

    #[inline(never)]
    fn add_constant(&mut self, vacancy: Vacancy, key: Key, inst: Inst, ty: Ty) -> Value {
        let value = self.values.push(ValueData {
            inst,
            ty,
            loc: None,
        });
        self.constants.insert(vacancy, Constant { key, value });
        value
    }

    #[inline]
    pub fn constant_count(&self) -> usize {
        self.constants.entries().len()
    }

    /// Whether this address has ever been a constant of the function.
    pub fn has_constant(&self, address: Inst) -> bool {
        self.find_constant(Key::of(address, Ty::Long)).is_ok()
    }

    /// Interns the constants again, after their instructions have been rewritten. One that is no
    /// longer of its kind has lost its meaning, and is forgotten.
    pub(super) fn rehash_constants(&mut self) {
        self.constants.retain(|constant| {
            let ValueData { inst, ty, .. } = self.values[constant.value];
            let old = std::mem::replace(&mut constant.key, Key::of(inst, ty));
            constant.key.kind == old.kind
        });
    }
}
