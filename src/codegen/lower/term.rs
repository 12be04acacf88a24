//! A notation for expansions, in which Rust's operators write IR: `(x >> 1) & mask` appends a shift
//! and an `and`. `>>` is the logical shift.

use std::cell::{RefCell, RefMut};
use std::ops;

use crate::ir::{BinaryOp, Cond, Inst, Ty, UnaryOp, Value, Writer};

/// An IR value, with the writer that operations on it append to.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a, 'f> {
    out: &'a RefCell<&'a mut Writer<'f>>,
    pub value: Value,
}

/// A second operand: a term, or the bits of a constant.
pub(crate) trait Operand: Copy {
    /// Returns the operand as a value of type `ty`, using the writer of `beside`.
    fn value(self, beside: Term, ty: Ty) -> Value;
}

impl Operand for u64 {
    fn value(self, beside: Term, ty: Ty) -> Value {
        beside.out.borrow_mut().func.bits(self, ty)
    }
}

impl Operand for Term<'_, '_> {
    fn value(self, _: Term, ty: Ty) -> Value {
        self.to(ty).value
    }
}

impl<'a, 'f> Term<'a, 'f> {
    pub fn new(out: &'a RefCell<&'a mut Writer<'f>>, value: Value) -> Self {
        Term { out, value }
    }

    pub fn ty(self) -> Ty {
        self.out.borrow().func.ty(self.value)
    }

    /// Returns the size of the term's type, in bits.
    pub fn size(self) -> u64 {
        self.ty().width().bits().into()
    }

    pub fn writer(self) -> RefMut<'a, &'a mut Writer<'f>> {
        self.out.borrow_mut()
    }

    /// Returns the term for another value of the function.
    pub fn other(self, value: Value) -> Self {
        Term::new(self.out, value)
    }

    /// Returns the term's bits, if it is a scalar constant.
    pub fn constant(self) -> Option<u64> {
        self.out.borrow().func.as_bits(self.value)
    }

    pub fn push(self, inst: Inst, ty: Ty) -> Self {
        Term::new(self.out, self.out.borrow_mut().push(inst, ty))
    }

    /// Returns a constant of the term's type.
    pub fn like(self, bits: u64) -> Self {
        Term::new(self.out, bits.value(self, self.ty()))
    }

    /// Returns the term's bits as a `ty`, truncated or extended with zeros.
    pub fn to(self, ty: Ty) -> Self {
        Term::new(self.out, self.out.borrow_mut().convert(self.value, ty))
    }

    /// Returns the term's bits as an integer of the same size.
    pub fn bits(self) -> Self {
        self.to(Ty::int(self.ty().width()))
    }

    pub fn unary(self, op: UnaryOp, ty: Ty) -> Self {
        self.push(Inst::Unary(op, self.value), ty)
    }

    /// Applies a binary operation, with the term as its first operand.
    pub fn with(self, op: BinaryOp, other: impl Operand) -> Self {
        let other = other.value(self, op.second_type(self.ty()));
        self.push(Inst::Binary(op, self.value, other), self.ty())
    }

    /// Compares the term with `other`, giving a word that is one or zero.
    pub fn is(self, cond: Cond, other: impl Operand) -> Self {
        let other = other.value(self, self.ty());
        self.push(Inst::Compare(cond, self.value, other), Ty::Word)
    }

    /// Selects the term itself, unless `condition` is nonzero, in which case it selects `other`.
    pub fn unless(self, condition: Self, other: impl Operand) -> Self {
        let other = other.value(self, self.ty());
        self.push(Inst::Select(condition.value, other, self.value), self.ty())
    }
}

impl ops::Neg for Term<'_, '_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg, self.ty())
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<O: Operand> ops::$trait<O> for Term<'_, '_> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.with(BinaryOp::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Shl shl Shl, Shr shr Shr,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor,
}
