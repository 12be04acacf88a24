//! Lowering before selection: rewrites the operations that a machine lacks in terms of simpler IR.
//!
//! A target says which operations it lacks. What is written in their place is lowered again, so one
//! expansion may use an operation that needs another.

mod float;
mod fma;
mod integer;
mod term;
pub(crate) mod vector;

use std::cell::RefCell;

use super::Target;
use crate::ir::{BinaryOp, Cond, Function, Inst, Ty, UnaryOp, Value, Writer};
use crate::machine::Features;
pub(crate) use term::Term;
pub(super) use vector::split_vectors;

/// Lowers one value. Returns true if it has written everything that takes the value's place, and
/// false if the caller is to keep the value.
#[inline]
pub(super) fn lower<T: Target>(out: &mut Writer, value: Value, features: Features) -> bool {
    if !T::lacks(out.func, value, features) {
        if let Inst::Alloc(size) = out.func[value] {
            out.func[value] = Inst::Alloc(stack_size(out, size));
            return false;
        }
        return T::expand(out, value);
    }
    replace::<T>(out, value, features);
    true
}

/// Returns whether [`lower`] might change this value. It is only a quick filter.
#[inline(always)]
pub(super) fn may_lower<T: Target>(func: &Function, value: Value, features: Features) -> bool {
    T::lacks(func, value, features)
        || T::may_expand(func, value)
        || matches!(func[value], Inst::Alloc(_))
}

/// Writes the rounding of an `alloc`'s size up to a multiple of 16. A size that no stack could hold
/// is first clamped, so that it cannot wrap to zero or be taken for negative, and still runs into
/// the guard page.
fn stack_size(out: &mut Writer, size: Value) -> Value {
    const BEYOND_ANY_STACK: u64 = 1 << 62;
    let limit = out.func.bits(BEYOND_ANY_STACK, Ty::Long);
    let is_too_large = out.compare_with(Cond::Ugt, size, BEYOND_ANY_STACK);
    let size = out.select(is_too_large, limit, size);
    let beyond = out.binary_with(BinaryOp::Add, size, 15);
    out.binary_with(BinaryOp::And, beyond, !15)
}

/// Writes the target's expansion of `value`, and lowers each step of that in turn.
fn replace<T: Target>(out: &mut Writer, value: Value, features: Features) {
    let (result, mut steps) = out.aside(|out| match out.func[value] {
        Inst::Vector(..) => vector::spell_out::<T>(out, value, features),
        _ if out.func.ty(value).is_vector() => vector::spell_out::<T>(out, value, features),
        _ => T::spell_out(out, value),
    });
    // The value itself takes the last step, so that its users can still fold it in.
    match steps.last_mut().filter(|last| **last == result) {
        Some(last) => {
            out.func[value] = out.func[result];
            *last = value;
        }
        None => out.func[value] = Inst::Copy(result),
    }
    for step in steps {
        if !lower::<T>(out, step, features) {
            out.keep(step);
        }
    }
}

/// Writes an expansion of `value` that suits any machine, and returns its result.
pub(crate) fn portably(out: &mut Writer, value: Value) -> Value {
    let inst = out.func[value];
    let ty = out.func.ty(value);
    let out = &RefCell::new(out);
    let term = |value| Term::new(out, value);
    let result = match inst {
        Inst::Unary(op @ (UnaryOp::SaturateToSigned | UnaryOp::SaturateToUnsigned), a) => {
            float::saturate(op, term(a), ty)
        }
        Inst::Unary(UnaryOp::LowSingle, a) => term(a),
        Inst::Unary(UnaryOp::HighSingle, a) => term(a).bits() >> 32,
        Inst::Pair(low, high) => term(high).to(Ty::Long) << 32 | term(low),
        Inst::Unary(op, a) if ty.is_float() => float::round(op, term(a)),
        Inst::Unary(op, a) => integer::unary(op, term(a)),
        Inst::Binary(BinaryOp::CopySign, a, b) => float::copy_sign(term(a), term(b)),
        Inst::Binary(op, a, b) => integer::binary(op, term(a), term(b)),
        Inst::Overflows(overflow, a, b) => integer::overflows(overflow, term(a), term(b)),
        Inst::Fma(a, b, c) => fma::fma([a, b, c].map(term)),
        _ => unreachable!("{inst:?} has no portable expansion"),
    };
    result.to(ty).value
}
