//! Calls of WebAssembly functions and of the host's helpers.
//!
//! Every WebAssembly function has the `tailcc` convention, so any of them can tail call any other.

use std::mem::offset_of;

use qbers::build::{Comparison, Convention, Type, Value};

use super::Translator;
use crate::glue;
use crate::layout::Area;
use crate::runtime::Callee;
use crate::trap::Trap;

/// Whether a call returns to its caller.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    Inner,
    Tail,
}

impl Translator<'_> {
    pub fn call_function(&mut self, function: u32, position: Position) {
        let code = if self.module.defined_functions().contains(&function) {
            self.f.global(&self.context.names[function as usize])
        } else {
            let callee = self.slot(Area::Function, function);
            self.callee_field(callee, offset_of!(Callee, code))
        };
        self.call(self.module.functions[function as usize], code, position);
    }

    pub fn call_indirect(&mut self, type_index: u32, table: u32, position: Position) {
        let element = self.pop_element(table, Trap::UndefinedElement);
        let callee = self.f.load(Type::Long, element);
        self.trap_if(Comparison::Eq, callee, 0, Trap::UninitializedElement);
        let found = self.callee_field(callee, offset_of!(Callee, signature));
        let wanted = self.pointer(Area::Signature, type_index);
        self.trap_if(Comparison::Ne, found, wanted, Trap::SignatureMismatch);
        let code = self.callee_field(callee, offset_of!(Callee, code));
        self.call(type_index, code, position);
    }

    pub fn call_ref(&mut self, type_index: u32, position: Position) {
        let callee = self.pop();
        self.trap_if(Comparison::Eq, callee, 0, Trap::NullFunction);
        let code = self.callee_field(callee, offset_of!(Callee, code));
        self.call(type_index, code, position);
    }

    fn callee_field(&mut self, callee: Value, offset: usize) -> Value {
        let field = self.offset(callee, offset);
        self.f.invariant_load(Type::Long, field)
    }

    /// Calls the function at `code`, whose arguments are on the stack.
    fn call(&mut self, type_index: u32, code: Value, position: Position) {
        let shape = &self.context.shapes[type_index as usize];
        self.pop_list(shape.parameters.len());
        if position == Position::Tail {
            self.f.tail_call(code, &self.list);
            self.is_reachable = false;
        } else if let Some(handler) = self.handler {
            self.call_and_catch(handler, type_index, code);
        } else {
            let results = self
                .f
                .call_with(Convention::Tail, &shape.results, code, &self.list);
            self.push_all(results);
        }
    }

    /// Traps unless the host has room on the stack.
    ///
    /// Compiled code needs no such check for itself, since its fault on the stack's guard page is a
    /// trap. An overflow in the host would end the process.
    pub fn check_stack(&mut self) {
        let limit = self.pointer(Area::StackLimit, 0);
        glue::check_stack(self.f, limit);
    }

    /// Calls a helper that returns a long.
    pub fn ask_host(&mut self, helper: &str, arguments: &[Value]) -> Value {
        self.check_stack();
        let helper = self.f.global(helper);
        self.f.call(Type::Long, helper, arguments)
    }

    /// Calls a helper that has no result of interest.
    pub fn tell_host(&mut self, helper: &str, arguments: &[Value]) {
        self.check_stack();
        let helper = self.f.global(helper);
        self.f.call_void(helper, arguments);
    }
}
