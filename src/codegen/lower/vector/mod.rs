//! Spells out the vector operations that a machine lacks, for the input and the vectoriser alike.
//!
//! An operation is built from other vector operations where that is possible. The last resort is to
//! compute it lane by lane, in scalars.

mod arithmetic;
mod convert;
mod halves;
mod lanewise;
mod movement;
mod notation;
pub(crate) mod patterns;

use std::cell::RefCell;

use super::Term;
use crate::codegen::Target;
use crate::ir::{Cond, Function, Inst, Lane, Ty, Value, VectorOp, Writer};
use crate::machine::Features;
pub(crate) use halves::split_vectors;
pub(crate) use notation::Vector;

/// Writes simpler IR for a vector operation or a select of vectors, and returns its result.
#[cold]
pub(super) fn spell_out<T: Target>(out: &mut Writer, value: Value, features: Features) -> Value {
    in_vectors::<T>(out, value, features).unwrap_or_else(|| lanewise::lanewise(out, value))
}

/// Implements [`Costs::vector_steps`](crate::machine::Costs::vector_steps), by lowering a copy of
/// the operation.
pub(crate) fn steps<T: Target>(
    func: &Function,
    mut inst: Inst,
    ty: Ty,
    features: Features,
) -> Option<usize> {
    let mut scratch = Function::new(func.symbol, func.signature);
    inst.for_each_inline_operand(|operand| {
        let ty = func.ty(*operand);
        *operand = match (func.as_lanes(*operand), func.as_bits(*operand)) {
            (Some(bits), _) => scratch.lanes(bits, ty),
            (_, Some(bits)) => scratch.bits(bits, ty),
            _ => scratch.add(Inst::Param, ty),
        };
    });
    let value = scratch.add(inst, ty);
    count_steps::<T>(&mut Writer::new(&mut scratch), value, features)
}

fn count_steps<T: Target>(out: &mut Writer, value: Value, features: Features) -> Option<usize> {
    if !T::lacks(out.func, value, features) {
        return Some(1);
    }
    let (result, steps) = out.aside(|out| in_vectors::<T>(out, value, features));
    result?;
    steps
        .into_iter()
        .map(|step| count_steps::<T>(out, step, features))
        .sum()
}

/// Writes `value` in terms of other vector operations, and returns its result. If there is no way
/// to, it writes nothing and returns `None`.
fn in_vectors<T: Target>(out: &mut Writer, value: Value, features: Features) -> Option<Value> {
    let repertoire = |op, lane, ty| T::has_vector(op, lane, ty, features);
    expand(out, value, &repertoire, T::split_shuffle)
}

/// The type of [`Target::split_shuffle`].
type SplitShuffle = for<'a, 'f> fn([Vector<'a, 'f>; 2], [u8; 16]) -> Option<Vector<'a, 'f>>;

/// Does the work of [`in_vectors`], in one copy of the code for all machines.
fn expand(
    out: &mut Writer,
    value: Value,
    repertoire: notation::Repertoire,
    split_shuffle: SplitShuffle,
) -> Option<Value> {
    use VectorOp::*;
    let inst = out.func[value];
    let out = &RefCell::new(out);
    let scalar = |operand| {
        let original = out.borrow().func.resolve(operand);
        Term::new(out, original)
    };
    let whole = Vector::new(Term::new(out, value), Lane::Word, repertoire);
    let (op, lane, operands) = match inst {
        Inst::Vector(op, lane, operands) => (op, lane, operands),
        Inst::Select(condition, then, otherwise) => {
            let mask = whole.splat(-scalar(condition).is(Cond::Ne, 0));
            return Some(
                mask.select(whole.other(then), whole.other(otherwise))
                    .term
                    .value,
            );
        }
        _ => return None,
    };
    let whole = whole.cut(lane);
    let [a, b, c] = operands.map(|operand| whole.other(operand));
    let result = match op {
        AndNot => !a & b,
        BitSelect => arithmetic::bit_select(a, b, c),
        Neg => arithmetic::negate(a),
        Abs => arithmetic::magnitude(a),
        Compare(cond) => arithmetic::compare(cond, a, b)?,
        Min | Max | UMin | UMax | Lesser | Greater => arithmetic::extreme(op, a, b)?,
        Mul => arithmetic::multiply(a, b)?,
        MulQ15 => arithmetic::multiply_q15(a, b),
        Shift(shift) => match b.term.constant() {
            Some(count) => arithmetic::shift_by_constant(shift, a, count % a.size())?,
            None => arithmetic::shift(shift, a, b.term & (a.size() - 1))?,
        },
        CountOnes => arithmetic::count_ones(a),
        Widen(side) => convert::widen(a, side, true)?,
        UWiden(side) => convert::widen(a, side, false)?,
        Narrow | UNarrow if !lane.is_float() => convert::narrow(op, a, b),
        Truncate => convert::truncate(a, b)?,
        AddPairs | UAddPairs => convert::add_pairs(a, op == AddPairs),
        ToFloat | UToFloat => convert::to_float(a, op == ToFloat)?,
        ToInt | ToUInt if a.has(SinglesToWords) => convert::to_words(a, op == ToInt),
        Splat => movement::splat(whole, a.term),
        Extract(index) => return Some(movement::extract(a, index).value),
        Insert(index) => movement::insert(a, index, b.term),
        Swizzle => movement::swizzle(a, b)?,
        Signs if lane == Lane::Half => return Some(movement::signs(a).value),
        Shuffle => split_shuffle([a, b], c.constant()?.to_le_bytes())?,
        _ => return None,
    };
    Some(result.term.value)
}
