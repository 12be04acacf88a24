//! Locals, globals, and the other slots of the instance's state.

use qbers::build::{Binary, Type, Value};

use super::Translator;
use crate::layout::{Area, il_type};

impl Translator<'_> {
    #[inline]
    pub fn local_get(&mut self, local: u32) {
        let value = self.f.get(self.locals[local as usize]);
        self.push(value);
    }

    #[inline]
    pub fn local_set(&mut self, local: u32) {
        let value = self.pop();
        self.f.set(self.locals[local as usize], value);
    }

    #[inline]
    pub fn local_tee(&mut self, local: u32) {
        let value = self.pop();
        self.f.set(self.locals[local as usize], value);
        self.push(value);
    }

    /// Adds a constant to an address.
    #[inline]
    pub fn offset(&mut self, address: Value, bytes: usize) -> Value {
        if bytes == 0 {
            return address;
        }
        self.f.binary(Binary::Add, address, bytes as i64)
    }

    /// Returns the address of a slot of the state.
    pub fn slot(&mut self, area: Area, index: u32) -> Value {
        self.offset(self.state, self.context.layout.offset(area, index))
    }

    /// Returns the address that a slot holds. It does not change once the instance has been made.
    pub fn pointer(&mut self, area: Area, index: u32) -> Value {
        let slot = self.slot(area, index);
        self.f.invariant_load(Type::Long, slot)
    }

    fn global_address(&mut self, global: u32) -> Value {
        if self.module.globals[global as usize].is_imported() {
            self.pointer(Area::Global, global)
        } else {
            self.slot(Area::Global, global)
        }
    }

    pub fn global_get(&mut self, global: u32) {
        let ty = self.module.globals[global as usize].ty;
        let address = self.global_address(global);
        let value = if ty.mutable {
            self.f.load(il_type(ty.content_type), address)
        } else {
            self.f.invariant_load(il_type(ty.content_type), address)
        };
        self.push(value);
    }

    pub fn global_set(&mut self, global: u32) {
        let value = self.pop();
        let address = self.global_address(global);
        self.f.store(value, address);
    }
}
