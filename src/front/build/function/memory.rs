//! The builder's methods for the stack, loads and stores, atomics and variable arguments.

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

/// Returns the row for a memory access of type `ty`, as [`rows::find`] does. An aggregate has none.
#[inline(always)]
fn access(builds: Builds, first: Ty, ty: Type) -> Option<&'static Operation> {
    match ty {
        Type::Aggregate(_) => None,
        _ => rows::find(builds, first),
    }
}

/// Returns the load that gives a `ty`.
#[inline(always)]
fn load_of(ty: Type) -> Builds {
    match ty.extension().and_then(UnaryOp::extension) {
        Some((width, true)) => Builds::LoadSigned(width),
        Some((width, false)) => Builds::LoadUnsigned(width),
        None => Builds::Load,
    }
}

impl Function {
    /// Reserves `size` bytes of the frame, aligned to 16, and returns their address. The slot
    /// exists once for the whole function, wherever this is called, and any block can use it.
    #[track_caller]
    pub fn slot(&mut self, size: u32) -> Value {
        self.aligned_slot(size, 16)
    }

    /// Works as [`slot`](Self::slot) does, with an alignment that is a power of two up to 16.
    #[track_caller]
    pub fn aligned_slot(&mut self, size: u32, align: u32) -> Value {
        self.sites.add();
        if !align.is_power_of_two() || align > 16 {
            self.break_rule("a slot's alignment must be a power of two, at most 16");
        }
        let span = self.sites.here();
        let id = self.checker.slot(size, align.clamp(4, 16), span);
        self.value_in(self.checker.func.entry(), id, Type::Long)
    }

    /// Allocates `size` bytes of stack each time that it runs, as `alloca` does, and returns their
    /// address. They are aligned to 16, and last until the function returns.
    #[track_caller]
    pub fn allocate(&mut self, size: impl Into<Value>) -> Value {
        self.start();
        let mut size = size.into();
        // A variable may hold a constant that is too large for a literal size, on a path that never
        // runs. A copy hides the constant from that check.
        if let Kind::Result { id, origin, .. } = size.kind
            && self.sites.owns(origin)
            && self.checker.func.as_bits(id).is_some_and(|it| it > GIB)
        {
            let copy = self.checker.emit(Inst::Copy(id), self.checker.func.ty(id));
            size = self.value(copy, size.ty());
        }
        self.compute(Builds::Alloc(16), Ty::Long, [size], Type::Long)
    }

    /// Returns the stack pointer, as a mark for [`stack_restore`](Self::stack_restore).
    #[track_caller]
    pub fn stack_save(&mut self) -> Value {
        self.start();
        self.compute(Builds::StackSave, Ty::Void, [], Type::Long)
    }

    /// Frees all that was [allocated](Self::allocate) since [`stack_save`](Self::stack_save)
    /// returned `mark`.
    #[track_caller]
    pub fn stack_restore(&mut self, mark: Value) {
        self.effect(Builds::StackRestore, Mode::Plain, [mark]);
    }

    /// Loads a scalar or a vector of type `ty` from `address`, and returns it.
    #[track_caller]
    #[inline]
    pub fn load(&mut self, ty: Type, address: Value) -> Value {
        self.read(Mode::Plain, ty, &address)
    }

    /// Stores a scalar or a vector at `address`, with the width of its type.
    #[track_caller]
    #[inline]
    pub fn store(&mut self, value: impl Into<Value>, address: Value) {
        self.write(Mode::Plain, &value.into(), &address);
    }

    /// Makes a [`load`](Self::load) that is never removed, merged, or reordered with another
    /// volatile access.
    #[track_caller]
    #[inline]
    pub fn volatile_load(&mut self, ty: Type, address: Value) -> Value {
        self.read(Mode::Volatile, ty, &address)
    }

    /// Makes a [`store`](Self::store) that is never removed, merged, or reordered with another
    /// volatile access.
    #[track_caller]
    #[inline]
    pub fn volatile_store(&mut self, value: impl Into<Value>, address: Value) {
        self.write(Mode::Volatile, &value.into(), &address);
    }

    /// Makes a [`load`](Self::load) that may fault on purpose. If it would, it does so after every
    /// earlier store, call and trap, and before any later one, even if its result is not used.
    #[track_caller]
    #[inline]
    pub fn trapping_load(&mut self, ty: Type, address: Value) -> Value {
        self.read(Mode::Trapping, ty, &address)
    }

    /// Makes a [`store`](Self::store) that may fault on purpose, as a
    /// [`trapping_load`](Self::trapping_load) may. If it faults, it writes nothing.
    #[track_caller]
    #[inline]
    pub fn trapping_store(&mut self, value: impl Into<Value>, address: Value) {
        self.write(Mode::Trapping, &value.into(), &address);
    }

    /// Makes a [`load`](Self::load), and promises that nothing writes that memory while this
    /// function runs.
    #[track_caller]
    #[inline]
    pub fn invariant_load(&mut self, ty: Type, address: Value) -> Value {
        self.read(Mode::Invariant, ty, &address)
    }

    /// Makes an atomic [`load`](Self::load) of an integer. `order` cannot be `Release` or `AcqRel`.
    #[track_caller]
    pub fn atomic_load(&mut self, order: Ordering, ty: Type, address: Value) -> Value {
        self.read(atomic(order), ty, &address)
    }

    /// Makes an atomic [`store`](Self::store) of an integer. `order` cannot be `Acquire` or
    /// `AcqRel`.
    #[track_caller]
    pub fn atomic_store(&mut self, order: Ordering, value: impl Into<Value>, address: Value) {
        self.write(atomic(order), &value.into(), &address);
    }

    /// Atomically updates the integer at `address`, which has the type of `value`, and returns its
    /// old value.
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

    /// Atomically stores `new` at `address` if that holds `expected`, and returns the old value
    /// either way. The integer in memory has the type of `expected` and `new`.
    #[track_caller]
    pub fn compare_and_swap(
        &mut self,
        order: Ordering,
        expected: impl Into<Value>,
        new: impl Into<Value>,
        address: Value,
    ) -> Value {
        let values = [expected.into(), new.into(), address];
        let rank = |value: &Value| (value.bits().is_none(), value.ty().width());
        let widest = std::cmp::max_by_key(values[0], values[1], rank);
        self.update(ir::Update::CompareAndSwap, order, values, widest.ty())
    }

    /// Emits a memory fence, as C11's `atomic_thread_fence` does.
    #[track_caller]
    pub fn fence(&mut self, order: Ordering) {
        self.effect(Builds::Fence, atomic(order), []);
    }

    /// Copies `size` bytes. The two ranges must either be the same or not overlap.
    #[track_caller]
    pub fn blit(&mut self, from: Value, to: Value, size: u32) {
        let values = [from, to, i64::from(size).into()];
        self.effect(Builds::Blit, Mode::Plain, values);
    }

    /// Makes this function variadic, and initialises a `va_list` for its further arguments. `list`
    /// is the address of 32 bytes that hold it.
    #[track_caller]
    pub fn va_start(&mut self, list: Value) {
        self.variadic();
        self.effect(Builds::VaStart, Mode::Plain, [list]);
    }

    /// Returns the next argument of the `va_list` at `list`, as a scalar of type `ty`.
    #[track_caller]
    pub fn va_arg(&mut self, ty: Type, list: Value) -> Value {
        self.start();
        if matches!(ty, Type::Aggregate(_) | Type::Vector) {
            self.break_rule("only a scalar can be read from a list of arguments");
            return self.nothing(ty);
        }
        let value = self.compute(Builds::VaArg, Ty::Long, [list], ty);
        self.extended(value)
    }

    /// Emits an operation that has no result, and whose first operand, if any, is a long.
    #[track_caller]
    fn effect<const N: usize>(&mut self, builds: Builds, mode: Mode, values: [Value; N]) {
        self.start();
        let first = if N == 0 { Ty::Void } else { Ty::Long };
        self.operate(rows::find(builds, first), mode, values, None, Type::Long);
    }

    /// Emits a load in any mode.
    #[track_caller]
    fn read(&mut self, mode: Mode, ty: Type, address: &Value) -> Value {
        self.start();
        let operand = (address, Ty::Long);
        let usual = match ty {
            // Only an atomic mode has rules to check.
            _ if matches!(mode, Mode::Atomic(_)) => None,
            Type::Aggregate(_) => None,
            Type::Word => self.usual_of_one(Builds::Load, mode, operand, Type::Word),
            Type::Long => self.usual_of_one(Builds::Load, mode, operand, Type::Long),
            _ => self.usual_of_one(load_of(ty), mode, operand, ty),
        };
        match usual {
            Some(value) => value,
            None => self.read_in_full(mode, ty, address),
        }
    }

    /// Emits any load, with every check.
    #[inline(never)]
    fn read_in_full(&mut self, mode: Mode, ty: Type, &address: &Value) -> Value {
        let row = access(load_of(ty), Ty::Long, ty);
        self.operate(row, mode, [address], Some(ty), ty)
    }

    /// Emits a store in any mode.
    #[track_caller]
    fn write(&mut self, mode: Mode, value: &Value, address: &Value) {
        self.start();
        let ty = value.ty();
        let builds = Builds::Store(ty.width());
        let operands = [(value, value.held()), (address, Ty::Long)];
        if matches!(mode, Mode::Atomic(_))
            || matches!(ty, Type::Aggregate(_))
            || self
                .usual_of_two(builds, mode, operands, Ty::Void)
                .is_none()
        {
            let row = access(builds, ty.held(), ty);
            self.operate(row, mode, [*value, *address], None, ty);
        }
    }

    /// Emits an atomic update of a `ty`, and returns the old value. The last of `values` is the
    /// address.
    #[track_caller]
    fn update<const N: usize>(
        &mut self,
        update: ir::Update,
        order: Ordering,
        values: [Value; N],
        ty: Type,
    ) -> Value {
        self.start();
        if ty == Type::Vector {
            self.break_rule("only integers can be atomic");
            return self.nothing(ty);
        }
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
            self.extended(old)
        } else {
            old
        }
    }
}
