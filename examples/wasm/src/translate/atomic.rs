//! Atomic operators. An atomic access of a bad address is sure to fault, as a `trapping` one is.

use std::sync::atomic::Ordering::SeqCst;

use qbers::build::Type::{self, Long, UnsignedByte, UnsignedHalf, Word};
use qbers::build::Update::{self, Add, And, Exchange, Or, Sub, Xor};
use qbers::build::{Binary, Comparison, Value};
use wasmparser::MemArg;
use wasmparser::Operator::{self, *};

use self::Access::{CompareAndSwap, Load, Modify, Store};
use super::Translator;
use super::memory::memory_index;
use crate::trap::Trap;

enum Access {
    Load,
    Store,
    Modify(Update),
    CompareAndSwap,
}

impl Translator<'_> {
    pub fn atomic_operator(&mut self, operator: &Operator) {
        // An access has one type in memory, and another on the operand stack.
        let (memarg, access, in_memory, on_stack) = match *operator {
            AtomicFence { .. } => return self.f.fence(SeqCst),
            MemoryAtomicNotify { memarg } => return self.notify(memarg),
            MemoryAtomicWait32 { memarg } | MemoryAtomicWait64 { memarg } => {
                return self.wait(memarg);
            }
            I32AtomicLoad8U { memarg } => (memarg, Load, UnsignedByte, Word),
            I64AtomicLoad8U { memarg } => (memarg, Load, UnsignedByte, Long),
            I32AtomicLoad16U { memarg } => (memarg, Load, UnsignedHalf, Word),
            I64AtomicLoad16U { memarg } => (memarg, Load, UnsignedHalf, Long),
            I32AtomicLoad { memarg } => (memarg, Load, Word, Word),
            I64AtomicLoad32U { memarg } => (memarg, Load, Word, Long),
            I64AtomicLoad { memarg } => (memarg, Load, Long, Long),
            I32AtomicStore8 { memarg } => (memarg, Store, UnsignedByte, Word),
            I64AtomicStore8 { memarg } => (memarg, Store, UnsignedByte, Long),
            I32AtomicStore16 { memarg } => (memarg, Store, UnsignedHalf, Word),
            I64AtomicStore16 { memarg } => (memarg, Store, UnsignedHalf, Long),
            I32AtomicStore { memarg } => (memarg, Store, Word, Word),
            I64AtomicStore32 { memarg } => (memarg, Store, Word, Long),
            I64AtomicStore { memarg } => (memarg, Store, Long, Long),
            I32AtomicRmw8AddU { memarg } => (memarg, Modify(Add), UnsignedByte, Word),
            I64AtomicRmw8AddU { memarg } => (memarg, Modify(Add), UnsignedByte, Long),
            I32AtomicRmw16AddU { memarg } => (memarg, Modify(Add), UnsignedHalf, Word),
            I64AtomicRmw16AddU { memarg } => (memarg, Modify(Add), UnsignedHalf, Long),
            I32AtomicRmwAdd { memarg } => (memarg, Modify(Add), Word, Word),
            I64AtomicRmw32AddU { memarg } => (memarg, Modify(Add), Word, Long),
            I64AtomicRmwAdd { memarg } => (memarg, Modify(Add), Long, Long),
            I32AtomicRmw8SubU { memarg } => (memarg, Modify(Sub), UnsignedByte, Word),
            I64AtomicRmw8SubU { memarg } => (memarg, Modify(Sub), UnsignedByte, Long),
            I32AtomicRmw16SubU { memarg } => (memarg, Modify(Sub), UnsignedHalf, Word),
            I64AtomicRmw16SubU { memarg } => (memarg, Modify(Sub), UnsignedHalf, Long),
            I32AtomicRmwSub { memarg } => (memarg, Modify(Sub), Word, Word),
            I64AtomicRmw32SubU { memarg } => (memarg, Modify(Sub), Word, Long),
            I64AtomicRmwSub { memarg } => (memarg, Modify(Sub), Long, Long),
            I32AtomicRmw8AndU { memarg } => (memarg, Modify(And), UnsignedByte, Word),
            I64AtomicRmw8AndU { memarg } => (memarg, Modify(And), UnsignedByte, Long),
            I32AtomicRmw16AndU { memarg } => (memarg, Modify(And), UnsignedHalf, Word),
            I64AtomicRmw16AndU { memarg } => (memarg, Modify(And), UnsignedHalf, Long),
            I32AtomicRmwAnd { memarg } => (memarg, Modify(And), Word, Word),
            I64AtomicRmw32AndU { memarg } => (memarg, Modify(And), Word, Long),
            I64AtomicRmwAnd { memarg } => (memarg, Modify(And), Long, Long),
            I32AtomicRmw8OrU { memarg } => (memarg, Modify(Or), UnsignedByte, Word),
            I64AtomicRmw8OrU { memarg } => (memarg, Modify(Or), UnsignedByte, Long),
            I32AtomicRmw16OrU { memarg } => (memarg, Modify(Or), UnsignedHalf, Word),
            I64AtomicRmw16OrU { memarg } => (memarg, Modify(Or), UnsignedHalf, Long),
            I32AtomicRmwOr { memarg } => (memarg, Modify(Or), Word, Word),
            I64AtomicRmw32OrU { memarg } => (memarg, Modify(Or), Word, Long),
            I64AtomicRmwOr { memarg } => (memarg, Modify(Or), Long, Long),
            I32AtomicRmw8XorU { memarg } => (memarg, Modify(Xor), UnsignedByte, Word),
            I64AtomicRmw8XorU { memarg } => (memarg, Modify(Xor), UnsignedByte, Long),
            I32AtomicRmw16XorU { memarg } => (memarg, Modify(Xor), UnsignedHalf, Word),
            I64AtomicRmw16XorU { memarg } => (memarg, Modify(Xor), UnsignedHalf, Long),
            I32AtomicRmwXor { memarg } => (memarg, Modify(Xor), Word, Word),
            I64AtomicRmw32XorU { memarg } => (memarg, Modify(Xor), Word, Long),
            I64AtomicRmwXor { memarg } => (memarg, Modify(Xor), Long, Long),
            I32AtomicRmw8XchgU { memarg } => (memarg, Modify(Exchange), UnsignedByte, Word),
            I64AtomicRmw8XchgU { memarg } => (memarg, Modify(Exchange), UnsignedByte, Long),
            I32AtomicRmw16XchgU { memarg } => (memarg, Modify(Exchange), UnsignedHalf, Word),
            I64AtomicRmw16XchgU { memarg } => (memarg, Modify(Exchange), UnsignedHalf, Long),
            I32AtomicRmwXchg { memarg } => (memarg, Modify(Exchange), Word, Word),
            I64AtomicRmw32XchgU { memarg } => (memarg, Modify(Exchange), Word, Long),
            I64AtomicRmwXchg { memarg } => (memarg, Modify(Exchange), Long, Long),
            I32AtomicRmw8CmpxchgU { memarg } => (memarg, CompareAndSwap, UnsignedByte, Word),
            I64AtomicRmw8CmpxchgU { memarg } => (memarg, CompareAndSwap, UnsignedByte, Long),
            I32AtomicRmw16CmpxchgU { memarg } => (memarg, CompareAndSwap, UnsignedHalf, Word),
            I64AtomicRmw16CmpxchgU { memarg } => (memarg, CompareAndSwap, UnsignedHalf, Long),
            I32AtomicRmwCmpxchg { memarg } => (memarg, CompareAndSwap, Word, Word),
            I64AtomicRmw32CmpxchgU { memarg } => (memarg, CompareAndSwap, Word, Long),
            I64AtomicRmwCmpxchg { memarg } => (memarg, CompareAndSwap, Long, Long),
            _ => return self.refuse(operator),
        };
        let old = match access {
            Load => self.read_atomically(memarg, in_memory),
            Store => {
                let value = self.pop_as(in_memory);
                let address = self.pop_aligned_address(memarg);
                return self.f.atomic_store(SeqCst, value, address);
            }
            Modify(update) => {
                let value = self.pop_as(in_memory);
                let address = self.pop_aligned_address(memarg);
                self.f.atomic_update(SeqCst, update, value, address)
            }
            CompareAndSwap => {
                let (new, expected) = (self.pop_as(in_memory), self.pop_as(in_memory));
                let address = self.pop_aligned_address(memarg);
                self.f.compare_and_swap(SeqCst, expected, new, address)
            }
        };
        let old = self.f.convert_unsigned(old, on_stack);
        self.push(old);
    }

    fn pop_as(&mut self, ty: Type) -> Value {
        let value = self.pop();
        self.f.convert_unsigned(value, ty)
    }

    fn pop_aligned_address(&mut self, memarg: MemArg) -> Value {
        let address = self.pop_address(memarg);
        let excess = self.f.binary(Binary::And, address, (1 << memarg.align) - 1);
        self.trap_if(Comparison::Ne, excess, 0, Trap::UnalignedAtomic);
        address
    }

    fn read_atomically(&mut self, memarg: MemArg, ty: Type) -> Value {
        let address = self.pop_aligned_address(memarg);
        self.f.atomic_load(SeqCst, ty, address)
    }

    /// The engine runs one thread, so no other is waiting. Only the address needs checking.
    fn notify(&mut self, memarg: MemArg) {
        self.pop();
        self.read_atomically(memarg, Word);
        self.push(0);
    }

    fn wait(&mut self, memarg: MemArg) {
        let [expected, timeout] = self.pop_array();
        let found = self.read_atomically(memarg, expected.ty());
        if !self.module.memories[memory_index(memarg) as usize].shared {
            return self.trap(Trap::UnsharedMemory);
        }
        let is_equal = self.f.compare(Comparison::Eq, found, expected);
        let outcome = self.ask_host("wait", &[is_equal, timeout]);
        self.push(outcome.with_type(Word));
    }
}
