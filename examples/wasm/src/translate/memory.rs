//! Linear memory.
//!
//! A memory lies at the start of a reservation that covers every address that an access can form,
//! and the rest of which is inaccessible. So an access needs no bounds check: it is `trapping`, and
//! the fault is the trap.

use std::mem::offset_of;

use qbers::build::{Binary, Comparison, Type, Value};
use wasmparser::{MemArg, MemArgTarget};

use super::Translator;
use super::numeric::Sign;
use crate::layout::{Area, il_type};
use crate::runtime::{Memory, PAGE_SIZE};
use crate::trap::Trap;

pub fn memory_index(memarg: MemArg) -> u32 {
    match memarg.target {
        MemArgTarget::Memory(index) => index,
        MemArgTarget::Array(_) => unreachable!("the validator refuses accesses of arrays"),
    }
}

impl Translator<'_> {
    /// Pops an index, and returns the address that an access with this immediate reaches.
    #[inline]
    pub fn pop_address(&mut self, memarg: MemArg) -> Value {
        let memory = memory_index(memarg) as usize;
        let base = self.memory_bases[memory];
        let mut offset = memarg.offset;
        let mut index = self.pop();
        if index.ty() == Type::Long {
            // Only an index and an offset that are each below the capacity are sure to stay within
            // the reservation. If either is not, the access is out of bounds anyway.
            let capacity = Memory::capacity(&self.module.memories[memory]);
            let end = if offset < capacity { capacity } else { 0 };
            self.trap_if(Comparison::UGe, index, end as i64, Trap::MemoryBounds);
        } else if let Some(constant) = index.as_integer() {
            offset += u64::from(constant as u32);
            return self.offset(base, offset as usize);
        } else {
            index = self.f.convert_unsigned(index, Type::Long);
        }
        let address = self.f.binary(Binary::Add, base, index);
        self.offset(address, offset as usize)
    }

    /// Pops an index, and returns the value there.
    #[inline]
    pub fn read(&mut self, memarg: MemArg, ty: Type) -> Value {
        let address = self.pop_address(memarg);
        self.f.trapping_load(ty, address)
    }

    pub fn load(&mut self, memarg: MemArg, ty: Type) {
        let value = self.read(memarg, ty);
        self.push(value);
    }

    /// Loads a byte or a half as an `i32`. The load itself extends it.
    pub fn load_narrow(&mut self, memarg: MemArg, ty: Type) {
        let value = self.read(memarg, ty);
        self.push(value.with_type(Type::Word));
    }

    pub fn load_long(&mut self, memarg: MemArg, ty: Type, sign: Sign) {
        self.load_narrow(memarg, ty);
        self.convert(Type::Long, sign);
    }

    /// Stores as much of a value as `ty` holds.
    pub fn store(&mut self, memarg: MemArg, ty: Type) {
        let value = self.pop();
        let address = self.pop_address(memarg);
        self.f.trapping_store(value.with_type(ty), address);
    }

    fn memory_length(&mut self, memory: u32) -> Value {
        let memory = self.pointer(Area::Memory, memory);
        let field = self.offset(memory, offset_of!(Memory, length));
        self.f.load(Type::Long, field)
    }

    /// Pushes a number of pages, in the type of the memory's indices.
    fn push_pages(&mut self, memory: u32, pages: Value) {
        let ty = il_type(self.module.memories[memory as usize].index_type());
        let pages = self.f.convert(pages, ty);
        self.push(pages);
    }

    pub fn memory_size(&mut self, memory: u32) {
        let length = self.memory_length(memory);
        let pages = self.f.binary(Binary::Shr, length, PAGE_SIZE.ilog2() as i32);
        self.push_pages(memory, pages);
    }

    pub fn memory_grow(&mut self, memory: u32) {
        let arguments = [self.pointer(Area::Memory, memory), self.pop_long()];
        let old = self.ask_host("memory_grow", &arguments);
        self.push_pages(memory, old);
    }

    /// Pops an index, and returns the address of `count` bytes there, or traps. The check must be
    /// explicit, since a bulk operation that is partly out of bounds may write nothing.
    fn pop_range(&mut self, memory: u32, count: Value) -> Value {
        let start = self.pop_long();
        let end = self.f.binary(Binary::Add, start, count);
        if self.module.memories[memory as usize].memory64 {
            self.trap_if(Comparison::ULt, end, start, Trap::MemoryBounds);
        }
        let length = self.memory_length(memory);
        self.trap_if(Comparison::UGt, end, length, Trap::MemoryBounds);
        let base = self.memory_bases[memory as usize];
        self.f.binary(Binary::Add, base, start)
    }

    // The optimiser knows `memset` and `memmove`, and expands them for small constant sizes.

    pub fn memory_fill(&mut self, memory: u32) {
        let count = self.pop_long();
        let byte = self.pop();
        let to = self.pop_range(memory, count);
        self.tell_host("memset", &[to, byte, count]);
    }

    pub fn memory_copy(&mut self, to: u32, from: u32) {
        let count = self.pop_long();
        let from = self.pop_range(from, count);
        let to = self.pop_range(to, count);
        self.tell_host("memmove", &[to, from, count]);
    }

    pub fn memory_init(&mut self, memory: u32, segment: u32) {
        self.transfer("memory_init", (Area::Memory, memory), (Area::Data, segment));
    }
}
