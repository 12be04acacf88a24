//! Makes the constants of a function, and reads their values.

use super::constants::{Constant, Key};
use super::function::ValueData;
use super::{Function, Inst, Ty, Value};
use crate::base::Vacancy;

impl Function {
    /// Returns the one value for a constant instruction.
    #[inline(always)]
    pub fn constant(&mut self, inst: Inst, ty: Ty) -> Value {
        let key = Key::of(inst, ty);
        match key.find(&self.constants) {
            Ok(known) => known,
            Err(vacancy) => self.add_constant(vacancy, key, inst, ty),
        }
    }

    #[inline(never)]
    fn add_constant(&mut self, vacancy: Vacancy, key: Key, inst: Inst, ty: Ty) -> Value {
        let loc = None;
        let value = self.values.push(ValueData { inst, ty, loc });
        self.constants.insert(vacancy, Constant { key, value });
        value
    }

    #[inline]
    pub fn constant_count(&self) -> usize {
        self.constants.entries().len()
    }

    /// Whether this address has ever been a constant of the function.
    pub fn has_constant(&self, address: Inst) -> bool {
        Key::of(address, Ty::Long).find(&self.constants).is_ok()
    }

    /// Returns the constant that has as many of these low bits as the scalar type holds.
    #[inline]
    pub fn bits(&mut self, bits: u64, ty: Ty) -> Value {
        self.constant(Inst::Bits(bits & ty.width().mask()), ty)
    }

    /// Returns the bits of `value`, if it is a numeric constant.
    #[inline]
    pub fn as_bits(&self, value: Value) -> Option<u64> {
        if let Inst::Bits(bits) = self[value] {
            Some(bits)
        } else {
            None
        }
    }

    /// Returns a numeric constant's bits as a signed number of its type's width.
    #[inline]
    pub fn as_signed(&self, value: Value) -> Option<i64> {
        self.as_bits(value)
            .map(|bits| self.ty(value).width().signed(bits))
    }

    /// Returns the constant vector that has these bits, with lane 0 in the lowest.
    pub fn lanes(&mut self, bits: u128, ty: Ty) -> Value {
        let low = self.bits(bits as u64, Ty::Long);
        let high = self.bits((bits >> 64) as u64, Ty::Long);
        self.constant(Inst::Lanes(low, high), ty)
    }

    /// Returns the bits of `value`, if it is a constant vector.
    pub fn as_lanes(&self, value: Value) -> Option<u128> {
        let Inst::Lanes(low, high) = self[value] else {
            return None;
        };
        Some(u128::from(self.as_bits(high)?) << 64 | u128::from(self.as_bits(low)?))
    }

    /// Returns the constant of any type whose bits are all zero.
    pub fn zero(&mut self, ty: Ty) -> Value {
        if ty.is_vector() {
            self.lanes(0, ty)
        } else {
            self.bits(0, ty)
        }
    }
}
