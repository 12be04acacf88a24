//! Tables, references and segments. Whatever takes a loop or an allocation is left to the host.

use std::mem::offset_of;

use qbers::build::{Binary, Comparison, Type, Value};

use super::Translator;
use crate::layout::{Area, il_type};
use crate::runtime::Table;
use crate::trap::Trap;

impl Translator<'_> {
    pub fn ref_func(&mut self, function: u32) {
        let reference = self.slot(Area::Function, function);
        self.push(reference);
    }

    pub fn ref_as_non_null(&mut self) {
        let reference = self.pop();
        self.trap_if(Comparison::Eq, reference, 0, Trap::NullReference);
        self.push(reference);
    }

    fn table_field(&mut self, table: Value, offset: usize) -> Value {
        let field = self.offset(table, offset);
        self.f.load(Type::Long, field)
    }

    /// Pops an index, and returns the address of that element of a table, or traps.
    pub fn pop_element(&mut self, table: u32, trap: Trap) -> Value {
        let index = self.pop_long();
        let table = self.pointer(Area::Table, table);
        let length = self.table_field(table, offset_of!(Table, length));
        self.trap_if(Comparison::UGe, index, length, trap);
        let base = self.table_field(table, offset_of!(Table, base));
        let offset = self.f.binary(Binary::Shl, index, 3);
        self.f.binary(Binary::Add, base, offset)
    }

    pub fn table_get(&mut self, table: u32) {
        let element = self.pop_element(table, Trap::TableBounds);
        let reference = self.f.load(Type::Long, element);
        self.push(reference);
    }

    pub fn table_set(&mut self, table: u32) {
        let reference = self.pop();
        let element = self.pop_element(table, Trap::TableBounds);
        self.f.store(reference, element);
    }

    /// Pushes a number of elements, in the type of the table's indices.
    fn push_table_length(&mut self, table: u32, length: Value) {
        let ty = il_type(self.module.tables[table as usize].ty.index_type());
        let length = self.f.convert(length, ty);
        self.push(length);
    }

    pub fn table_size(&mut self, table: u32) {
        let pointer = self.pointer(Area::Table, table);
        let length = self.table_field(pointer, offset_of!(Table, length));
        self.push_table_length(table, length);
    }

    pub fn table_grow(&mut self, table: u32) {
        let (count, reference) = (self.pop_long(), self.pop());
        let pointer = self.pointer(Area::Table, table);
        let old = self.ask_host("table_grow", &[pointer, reference, count]);
        self.push_table_length(table, old);
    }

    pub fn table_fill(&mut self, table: u32) {
        let (count, reference, start) = (self.pop_long(), self.pop(), self.pop_long());
        let table = self.pointer(Area::Table, table);
        self.tell_host("table_fill", &[table, start, reference, count]);
    }

    pub fn table_copy(&mut self, to: u32, from: u32) {
        self.transfer("table_copy", (Area::Table, to), (Area::Table, from));
    }

    pub fn table_init(&mut self, table: u32, segment: u32) {
        self.transfer(
            "table_init",
            (Area::Table, table),
            (Area::Elements, segment),
        );
    }

    /// Has the host copy a range, whose destination, source and length are on the stack.
    pub fn transfer(&mut self, helper: &str, to: (Area, u32), from: (Area, u32)) {
        let (count, from_start, to_start) = (self.pop_long(), self.pop_long(), self.pop_long());
        let (to, from) = (self.pointer(to.0, to.1), self.pointer(from.0, from.1));
        self.tell_host(helper, &[to, to_start, from, from_start, count]);
    }

    pub fn drop_segment(&mut self, helper: &str, area: Area, segment: u32) {
        let segment = self.pointer(area, segment);
        self.tell_host(helper, &[segment]);
    }
}
