//! Call lowering, written once for every machine.
//!
//! A [`Convention`] only says where each piece of a signature goes. Two shared steps then move the
//! values, for parameters, arguments and results alike. [`split`] runs first of all passes and turns
//! aggregates into their pieces, so that the optimiser sees through them. [`bind`] runs last and
//! turns the pieces that go on the stack into loads and stores, leaving only registers to selection.

mod bind;
mod plan;
mod split;

pub(crate) use bind::{Bound, VariadicAreas, bind};
pub(crate) use plan::{CallPlan, Content, Piece, Place, Plans};
pub(crate) use split::split;

use crate::base::IdVec;
use crate::ir::{AbiType, Aggregate, AggregateId, BinaryOp, Module, Signature, Ty, Value, Writer};
use crate::mach::PReg;

pub(crate) type Aggregates = IdVec<AggregateId, Aggregate>;

pub(crate) fn plan_all<C: Convention>(module: &Module) -> Plans {
    let is_itself = |(piece, of): (&Piece, &AbiType)| {
        piece.content == Content::Scalar(None) && piece.ty == of.ty()
    };
    let plan = |signature: &Signature| {
        let plan = C::plan(signature, &module.aggregates);
        let is_plain = plan.args.len() == signature.params.len()
            && plan.results.len() == usize::from(signature.result.is_some())
            && plan.args.iter().zip(&signature.params).all(is_itself)
            && plan.results.iter().zip(&signature.result).all(is_itself);
        CallPlan {
            is_plain,
            is_variadic: signature.named.is_some(),
            ..plan
        }
    };
    module.signatures.iter().map(plan).collect()
}

pub(crate) trait Convention {
    /// Whether the [save area](Self::save_area) ends where the arguments on the stack begin.
    const SAVE_AREA_ADJOINS: bool = false;

    fn plan(signature: &Signature, aggregates: &Aggregates) -> CallPlan;

    /// The size of the area where a variadic function keeps the argument registers that its
    /// parameters leave over, and each register's offset there.
    fn save_area(plan: &CallPlan) -> (u32, Vec<(PReg, i32)>);

    fn va_start(out: &mut Writer, list: Value, plan: &CallPlan, areas: VariadicAreas);

    fn va_arg(out: &mut Writer, list: Value, ty: Ty) -> Value;
}

/// The end of a `va_arg`: loads from `saved` if the argument `is_saved`, and else from the stack,
/// moving on the cursor that is at an offset in `list`.
pub(crate) fn saved_or_stacked(
    out: &mut Writer,
    ty: Ty,
    is_saved: Value,
    saved: Value,
    (list, offset): (Value, i32),
) -> Value {
    let cursor = out.load(Ty::Long, list, offset);
    let address = out.select(is_saved, saved, cursor);
    let next = out.binary_with(BinaryOp::Add, cursor, 8);
    let next = out.select(is_saved, cursor, next);
    out.store(next, list, offset);
    out.load(ty, address, 0)
}
