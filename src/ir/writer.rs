//! Builds a block's new body, one instruction after another.

use super::{
    Access, BinaryOp, Block, Cond, Function, Inst, Lane, Ty, UnaryOp, Value, VectorOp, Width,
};
use crate::base::{Reused, reused};

/// Collects the instructions of a body, and has shorthands for the common ones.
pub(crate) struct Writer<'a> {
    pub func: &'a mut Function,
    body: Reused<Vec<Value>>,
}

impl<'a> Writer<'a> {
    pub fn new(func: &'a mut Function) -> Writer<'a> {
        Writer {
            func,
            body: reused!(Vec<Value>),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.body.is_empty()
    }

    /// Appends an instruction that exists already.
    #[inline]
    pub fn keep(&mut self, value: Value) {
        self.body.push(value);
    }

    /// Makes what has been written the body of `block`.
    pub fn finish(&mut self, block: Block) {
        self.func.set_body(block, &self.body);
        self.body.clear();
    }

    /// Walks the body of `block`, for `visit` to keep each value or write others in its place. New
    /// values get the source position of the one being visited. The caller then calls
    /// [`Writer::finish`].
    #[inline]
    pub fn rewrite(&mut self, block: Block, mut visit: impl FnMut(&mut Self, Value)) {
        self.body.reserve(self.func[block].body.len() + 8);
        for at in self.func[block].body.positions() {
            let value = self.func.lists[at];
            self.func.loc = self.func.values[value].loc;
            visit(self, value);
        }
        self.func.loc = self.func[block].loc;
    }

    /// Appends the body of `block`, which will now run even if the source program would not come
    /// there.
    pub fn speculate(&mut self, block: Block) {
        self.rewrite(block, |out, value| {
            out.func.displace(value);
            out.keep(value);
        });
        self.func.loc = self.func.displaced(self.func.loc);
    }

    /// Appends a new instruction.
    #[inline]
    pub fn push(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.func.add(inst, ty);
        self.body.push(value);
        value
    }

    pub fn unary(&mut self, op: UnaryOp, ty: Ty, a: Value) -> Value {
        self.push(Inst::Unary(op, a), ty)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.push(Inst::Binary(op, a, b), self.func.ty(a))
    }

    /// Appends an operation whose second operand is a constant.
    pub fn binary_with(&mut self, op: BinaryOp, a: Value, bits: u64) -> Value {
        let b = self.func.bits(bits, op.second_type(self.func.ty(a)));
        self.binary(op, a, b)
    }

    /// Appends a comparison with a constant.
    pub fn compare_with(&mut self, cond: Cond, a: Value, bits: u64) -> Value {
        let b = self.func.bits(bits, self.func.ty(a));
        self.push(Inst::Compare(cond, a, b), Ty::Word)
    }

    /// Runs `write`, and returns its result with the instructions that it wrote, which the caller
    /// places.
    pub fn aside<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> (R, Vec<Value>) {
        let start = self.body.len();
        (write(self), self.body.split_off(start))
    }

    /// Adds what `write` writes to the end of `block`, at the source position of its exit.
    pub fn append<R>(&mut self, block: Block, write: impl FnOnce(&mut Self) -> R) -> R {
        self.func.loc = self.func[block].loc;
        let start = self.body.len();
        let result = write(self);
        for value in self.body.drain(start..) {
            self.func.append(block, value);
        }
        result
    }

    /// Appends a vector operation. A splat gives 128 bits, and any other vector is as large as the
    /// first operand.
    pub fn vector(&mut self, op: VectorOp, lane: Lane, operands: &[Value]) -> Value {
        let ty = match op {
            VectorOp::Splat => Ty::V128,
            _ => op.scalar_result(lane).unwrap_or(self.func.ty(operands[0])),
        };
        self.push(Inst::vector(op, lane, operands), ty)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.push(Inst::Select(condition, then, otherwise), self.func.ty(then))
    }

    /// Returns the low bits of `value` as a `ty`, with zeros above them if that is wider.
    #[inline]
    pub fn convert(&mut self, value: Value, ty: Ty) -> Value {
        UnaryOp::conversion(self.func.ty(value), ty)
            .fold(value, |value, (op, ty)| self.unary(op, ty, value))
    }

    pub fn load(&mut self, ty: Ty, address: Value, offset: i32) -> Value {
        self.push(Inst::load(Access::plain(ty.width()), address, offset), ty)
    }

    pub fn store(&mut self, value: Value, address: Value, offset: i32) {
        let access = Access::plain(self.func.ty(value).width());
        self.push(Inst::store(access, value, address, offset), Ty::Void);
    }

    /// Reads exactly `size` bytes into the low end of a `ty`. A vector must be read whole.
    pub fn load_bytes(&mut self, ty: Ty, size: u32, address: Value, offset: i32) -> Value {
        if ty.is_vector() {
            return self.load(ty, address, offset);
        }
        let width = Width::within(size);
        let done = width.bytes();
        let low = self.push(Inst::load(Access::plain(width), address, offset), ty);
        if done == size {
            return low;
        }
        let high = self.load_bytes(ty, size - done, address, offset + done as i32);
        let high = self.binary_with(BinaryOp::Shl, high, width.bits().into());
        self.binary(BinaryOp::Or, low, high)
    }

    /// Writes exactly the low `size` bytes of `value`. A vector must be written whole.
    pub fn store_bytes(&mut self, value: Value, size: u32, address: Value, offset: i32) {
        if self.func.ty(value).is_vector() {
            return self.store(value, address, offset);
        }
        let width = Width::within(size);
        let is_narrow = width < self.func.ty(value).width();
        let low = if is_narrow {
            self.convert(value, Ty::Word)
        } else {
            value
        };
        let inst = Inst::store(Access::plain(width), low, address, offset);
        self.push(inst, Ty::Void);
        let done = width.bytes();
        if done < size {
            let high = self.binary_with(BinaryOp::Shr, value, width.bits().into());
            self.store_bytes(high, size - done, address, offset + done as i32);
        }
    }

    pub fn blit(&mut self, from: Value, to: Value, size: u32) {
        self.push(Inst::Blit { from, to, size }, Ty::Void);
    }

    /// Copies with integer loads and then stores, so the spans may overlap.
    pub fn copy_bytes(&mut self, from: Value, to: Value, size: u32) {
        let load = |(at, width): (u32, Width)| {
            self.load_bytes(Ty::int(width), width.bytes(), from, at as i32)
        };
        let parts: Vec<_> = Width::tiling(size).map(load).collect();
        for (value, (at, width)) in parts.into_iter().zip(Width::tiling(size)) {
            self.store_bytes(value, width.bytes(), to, at as i32);
        }
    }

    /// Returns the address of new stack memory. The stack is only aligned to 16, so a larger
    /// alignment is had by padding the slot and rounding its address.
    pub fn slot(&mut self, size: u32, align: u32) -> Value {
        if align <= 16 {
            return self.func.add_slot(size, align);
        }
        let padded = self.func.add_slot(size + align - 16, 16);
        let beyond = self.binary_with(BinaryOp::Add, padded, u64::from(align) - 16);
        self.binary_with(BinaryOp::And, beyond, !(u64::from(align) - 1))
    }
}
