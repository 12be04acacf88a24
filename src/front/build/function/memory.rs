//! The stack, loads and stores.

use std::sync::atomic::Ordering;

use super::Function;
use crate::front::build::value::Kind;
use crate::front::build::{Type, Update, Value, rows};
use crate::front::check::GIB;
use crate::front::syntax::{Builds, Operation};
use crate::ir::{self, Inst, Mode, Order, Ty, UnaryOp};

fn atomic(order: Ordering) -> Mode {
    Mode::Atomic(match order {
        Ordering::Relaxed => Order::Relaxed,
        Ordering::Acquire => Order::Acquire,
        Ordering::Release => Order::Release,
        Ordering::AcqRel => Order::AcqRel,
        _ => Order::SeqCst,
    })
}

/// The row for an access to memory, of which an aggregate can have none.
#[inline(always)]
fn access(builds: Builds, first: Ty, ty: Type) -> Option<&'static Operation> {
    match ty {
        Type::Aggregate(_) => None,
        _ => rows::find(builds, first),
    }
}

impl Function {
    /// The address of a fixed part of the frame, aligned to 16. It can be asked for anywhere.
    #[track_caller]
    pub fn slot(&mut self, size: u32) -> Value {
        self.aligned_slot(size, 16)
    }

    /// A [`slot`](Self::slot) whose alignment is a power of two up to 16.
    #[track_caller]
    pub fn aligned_slot(&mut self, size: u32, align: u32) -> Value {
        self.sites.add();
        if !align.is_power_of_two() || align > 16 {
            self.break_rule("a slot's alignment must be a power of two, at most 16");
        }
        let id = self
            .checker
            .slot(size, align.clamp(4, 16), self.sites.here());
        self.value_in(self.checker.func.entry(), id, Type::Long)
    }

    /// The address of new stack, aligned to 16, which lasts until the function returns.
    #[track_caller]
    pub fn allocate(&mut self, size: impl Into<Value>) -> Value {
        self.start();
        let mut size = size.into();
        // A variable may hold a size that no literal could have, on a path that never runs.
        if let Kind::Result { id, origin, .. } = size.kind
            && self.sites.owns(origin)
            && self.checker.func.as_bits(id).is_some_and(|it| it > GIB)
        {
            let copy = self.checker.emit(Inst::Copy(id), self.checker.func.ty(id));
            size = self.value(copy, size.ty());
        }
        self.compute(Builds::Alloc(16), Ty::Long, [size], Type::Long)
    }

    /// The stack pointer.
    #[track_caller]
    pub fn stack_save(&mut self) -> Value {
        self.start();
        self.compute(Builds::StackSave, Ty::Void, [], Type::Long)
    }

    /// Frees all that was [allocated](Self::allocate) since this [`stack_save`](Self::stack_save).
    #[track_caller]
    pub fn stack_restore(&mut self, mark: Value) {
        self.effect(Builds::StackRestore, Mode::Plain, [mark]);
    }

    /// Reads a scalar from memory.
    #[track_caller]
    pub fn load(&mut self, ty: Type, address: Value) -> Value {
        self.read(Mode::Plain, ty, address)
    }

    /// Writes a scalar to memory, as wide as its type.
    #[track_caller]
    pub fn store(&mut self, value: impl Into<Value>, address: Value) {
        self.write(Mode::Plain, value.into(), address);
    }

    /// A [`load`](Self::load) that is never removed, merged or reordered with another of its kind.
    #[track_caller]
    pub fn volatile_load(&mut self, ty: Type, address: Value) -> Value {
        self.read(Mode::Volatile, ty, address)
    }

    /// A [`store`](Self::store) that is never removed, merged or reordered with another of its kind.
    #[track_caller]
    pub fn volatile_store(&mut self, value: impl Into<Value>, address: Value) {
        self.write(Mode::Volatile, value.into(), address);
    }

    /// A [`load`](Self::load) of memory that nothing writes while this function runs.
    #[track_caller]
    pub fn invariant_load(&mut self, ty: Type, address: Value) -> Value {
        self.read(Mode::Invariant, ty, address)
    }

    /// An atomic [`load`](Self::load) of an integer.
    #[track_caller]
    pub fn atomic_load(&mut self, order: Ordering, ty: Type, address: Value) -> Value {
        self.read(atomic(order), ty, address)
    }

    /// An atomic [`store`](Self::store) of an integer.
    #[track_caller]
    pub fn atomic_store(&mut self, order: Ordering, value: impl Into<Value>, address: Value) {
        self.write(atomic(order), value.into(), address);
    }

    /// Changes an integer of the operand's type in one step, and gives its old value.
    #[track_caller]
    pub fn atomic_update(
        &mut self,
        order: Ordering,
        update: Update,
        value: impl Into<Value>,
        address: Value,
    ) -> Value {
        let value = value.into();
        self.update(update.op(), order, [value, address], value.ty())
    }

    /// Stores `new` if memory holds `expected`, in one step, and gives the old value. The two
    /// have the type of what is in memory.
    #[track_caller]
    pub fn compare_and_swap(
        &mut self,
        order: Ordering,
        expected: impl Into<Value>,
        new: impl Into<Value>,
        address: Value,
    ) -> Value {
        let (expected, new) = (expected.into(), new.into());
        let widest =
            std::cmp::max_by_key(expected, new, |it| (it.bits().is_none(), it.ty().width()));
        self.update(
            ir::Update::CompareAndSwap,
            order,
            [expected, new, address],
            widest.ty(),
        )
    }

    /// A fence, as in C11.
    #[track_caller]
    pub fn fence(&mut self, order: Ordering) {
        self.effect(Builds::Fence, atomic(order), []);
    }

    /// Copies bytes. The two spans are the same or do not overlap.
    #[track_caller]
    pub fn blit(&mut self, from: Value, to: Value, size: u32) {
        self.effect(
            Builds::Blit,
            Mode::Plain,
            [from, to, i64::from(size).into()],
        );
    }

    /// Makes this function variadic, and starts reading its further arguments through `list`: the
    /// address of 32 bytes.
    #[track_caller]
    pub fn va_start(&mut self, list: Value) {
        self.variadic();
        self.effect(Builds::VaStart, Mode::Plain, [list]);
    }

    /// The next argument of a list.
    #[track_caller]
    pub fn va_arg(&mut self, ty: Type, list: Value) -> Value {
        self.start();
        if matches!(ty, Type::Aggregate(_)) {
            self.break_rule("only a scalar can be read from a list of arguments");
        }
        let value = self.compute(Builds::VaArg, Ty::Long, [list], ty);
        self.filled(value)
    }

    #[track_caller]
    fn effect<const N: usize>(&mut self, builds: Builds, mode: Mode, values: [Value; N]) {
        self.start();
        let first = if N == 0 { Ty::Void } else { Ty::Long };
        self.operate(rows::find(builds, first), mode, values, None, Type::Long);
    }

    #[track_caller]
    fn read(&mut self, mode: Mode, ty: Type, address: Value) -> Value {
        self.start();
        let builds = match ty.extension().and_then(UnaryOp::extension) {
            Some((width, true)) => Builds::LoadSigned(width),
            Some((width, false)) => Builds::LoadUnsigned(width),
            None => Builds::Load,
        };
        self.operate(access(builds, Ty::Long, ty), mode, [address], Some(ty), ty)
    }

    #[track_caller]
    fn write(&mut self, mode: Mode, value: Value, address: Value) {
        self.start();
        let ty = value.ty();
        let row = access(Builds::Store(ty.width()), ty.held(), ty);
        self.operate(row, mode, [value, address], None, ty);
    }

    #[track_caller]
    fn update<const N: usize>(
        &mut self,
        update: ir::Update,
        order: Ordering,
        values: [Value; N],
        ty: Type,
    ) -> Value {
        self.start();
        for &value in &values[..values.len() - 1] {
            if value.bits().is_some() && ty.extension().is_some() {
                self.operand(value, ty, false);
            } else if value.bits().is_none() && value.ty().width() != ty.width() {
                self.break_rule("the expected and the new value differ in width; use `convert`");
            }
        }
        let row = access(Builds::Atomic(update, ty.width()), ty.held(), ty);
        let old = self.operate(row, atomic(order), values, Some(ty), ty);
        if matches!(ty, Type::SignedByte | Type::SignedHalf) {
            self.filled(old)
        } else {
            old
        }
    }
}
