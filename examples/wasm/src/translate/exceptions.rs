//! Exceptions, built on unwinding.
//!
//! A throw that no `try_table` of its own function encloses is a Rust panic, which qbers lets
//! through compiled frames. A call inside a `try_table` goes by way of a host function that catches
//! the panic. So all other calls pay nothing, whichever module or table they lead to.
//!
//! An exception is an array of slots, with the address of its tag and then its values.

use qbers::build::{Block, Comparison, Type, Value, Variable};
use wasmparser::{Catch, TryTable};

use super::Translator;
use crate::glue::{load_slots, store_slots};
use crate::layout::{Area, SLOT_SIZE};
use crate::trap::Trap;

/// The code that tries the clauses of a `try_table`.
#[derive(Clone, Copy)]
pub struct Handler {
    block: Block,
    exception: Variable,
}

impl<'a> Translator<'a> {
    fn tag_parameters(&self, tag: u32) -> &'a [Type] {
        &self.context.shapes[self.module.tags[tag as usize] as usize].parameters
    }

    pub fn begin_try(&mut self, table: &TryTable) {
        let handler = Handler {
            block: self.f.block(),
            exception: self.f.variable(0i64),
        };
        let body = self.f.block();
        self.f.jump(body);

        // The clauses come first, since their labels are counted from outside the new frame.
        self.f.enter(handler.block);
        self.f.mark_cold();
        let exception = self.f.get(handler.exception);
        for &clause in &table.catches {
            self.try_clause(clause, exception);
        }
        self.propagate(exception);

        self.f.enter(body);
        self.is_reachable = true;
        self.begin_block(table.ty);
        self.handler = Some(handler);
    }

    /// Branches to the clause's label if it catches the exception.
    fn try_clause(&mut self, clause: Catch, exception: Value) {
        let (tag, label) = match clause {
            Catch::One { tag, label } | Catch::OneRef { tag, label } => (Some(tag), label),
            Catch::All { label } | Catch::AllRef { label } => (None, label),
        };
        let height = self.stack.len();
        let next = self.f.block();
        if let Some(tag) = tag {
            let thrown = self.f.load(Type::Long, exception);
            let wanted = self.pointer(Area::Tag, tag);
            let matches = self.f.compare(Comparison::Eq, thrown, wanted);
            let caught = self.f.block();
            self.f.branch(matches, caught, next);
            self.f.enter(caught);
            let slots = self.offset(exception, SLOT_SIZE);
            let values = load_slots(self.f, slots, self.tag_parameters(tag));
            self.push_all(values);
        }
        if matches!(clause, Catch::OneRef { .. } | Catch::AllRef { .. }) {
            self.push(exception);
        }
        self.br(label);
        self.stack.truncate(height);
        self.f.enter(next);
    }

    pub fn throw(&mut self, tag: u32) {
        self.pop_list(self.tag_parameters(tag).len());
        let tag = self.pointer(Area::Tag, tag);
        let exception = self.ask_host("new_exception", &[tag]);
        let slots = self.offset(exception, SLOT_SIZE);
        store_slots(self.f, slots, &self.list);
        self.propagate(exception);
    }

    pub fn throw_ref(&mut self) {
        let exception = self.pop();
        self.trap_if(Comparison::Eq, exception, 0, Trap::NullException);
        self.propagate(exception);
    }

    /// Sends an exception to the innermost handler, or else out of the function.
    fn propagate(&mut self, exception: Value) {
        if let Some(handler) = self.handler {
            self.f.set(handler.exception, exception);
            self.f.jump(handler.block);
        } else {
            self.tell_host("throw", &[exception]);
            self.f.halt();
        }
        self.is_reachable = false;
    }

    /// Calls `code` with the arguments in `list`, and goes to `handler` if that throws.
    pub fn call_and_catch(&mut self, handler: Handler, type_index: u32, code: Value) {
        let shape = &self.context.shapes[type_index as usize];
        let slots = self.f.slot((shape.slots() * SLOT_SIZE) as u32);
        store_slots(self.f, slots, &self.list);
        let signature = self.pointer(Area::Signature, type_index);
        let exception = self.ask_host("try_call", &[signature, code, slots]);
        self.f.set(handler.exception, exception);
        let returned = self.f.block();
        self.f.branch(exception, handler.block, returned);
        self.f.enter(returned);
        let results = load_slots(self.f, slots, &shape.results);
        self.push_all(results);
    }
}
