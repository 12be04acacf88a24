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
use crate::ir::{BinaryOp, Inst, Ty, UnaryOp, Value, Writer};
use crate::machine::Features;
pub(crate) use term::Term;

/// Writes something else in the place of `value`, if the target needs that, and says so.
#[inline]
pub(super) fn lower<T: Target>(out: &mut Writer, value: Value, features: Features) -> bool {
    if !T::lacks(out.func, value, features) {
        return T::expand(out, value);
    }
    replace::<T>(out, value, features);
    true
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
