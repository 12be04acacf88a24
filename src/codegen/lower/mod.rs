//! Spells operations out in simpler ones, for the machines that lack them.
//!
//! A target says which it lacks. What is written in their place is lowered again, so one
//! expansion may lean on another.

mod float;
mod fma;
mod integer;
mod term;

use std::cell::RefCell;

use super::Target;
use crate::ir::{BinaryOp, Cond, Function, Inst, Ty, UnaryOp, Value, Writer};
use crate::machine::Features;
pub(crate) use term::Term;

/// Writes something else in the place of `value`, if the target needs that, and says so.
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

/// Whether [`lower`] has to see this value.
#[inline]
pub(super) fn may_lower<T: Target>(func: &Function, value: Value, features: Features) -> bool {
    T::lacks(func, value, features)
        || T::may_expand(func, value)
        || matches!(func[value], Inst::Alloc(_))
}

/// The size of an `alloc`, as a multiple of 16. A size that no stack has is first cut to another
/// such size, which cannot wrap to zero or be taken for negative, and so runs into the guard page.
fn stack_size(out: &mut Writer, size: Value) -> Value {
    const BEYOND_ANY_STACK: u64 = 1 << 62;
    let limit = out.func.bits(BEYOND_ANY_STACK, Ty::Long);
    let is_too_large = out.compare_with(Cond::Ugt, size, BEYOND_ANY_STACK);
    let size = out.select(is_too_large, limit, size);
    let beyond = out.binary_with(BinaryOp::Add, size, 15);
    out.binary_with(BinaryOp::And, beyond, !15)
}

fn replace<T: Target>(out: &mut Writer, value: Value, features: Features) {
    let (result, mut steps) = out.aside(|out| T::spell_out(out, value));
    // The value itself takes the last step, so that its users can still fold it in.
    match steps.last_mut().filter(|last| **last == result) {
        Some(last) => (out.func[value], *last) = (out.func[result], value),
        None => out.func[value] = Inst::Copy(result),
    }
    for step in steps {
        if !lower::<T>(out, step, features) {
            out.keep(step);
        }
    }
}

/// The expansions that suit any machine.
pub(crate) fn portably(out: &mut Writer, value: Value) -> Value {
    let (inst, ty, out) = (out.func[value], out.func.ty(value), &RefCell::new(out));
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
