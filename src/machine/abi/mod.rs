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
pub(crate) use plan::{CallPlan, Content, Passing, Piece, Plans};
pub(crate) use split::{Reading, split};

pub(crate) use crate::ir::Aggregates;
use crate::ir::{AbiType, BinaryOp, Signature, Ty, Value, Writer};
use crate::machine::{PReg, Registers};

/// The size of an area, and the offset there of each register that it keeps.
pub(crate) type SaveArea = (u32, Vec<(PReg, i32)>);

/// What an ABI asks of every frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Frames {
    /// Any shape will do that DWARF can describe.
    Free,
    /// Likewise, but frame pointers always form a chain.
    Chained,
    /// Windows': one prologue of a fixed shape on entry, and [`SHADOW_SPACE`] for each callee.
    Fixed,
}

/// The bytes at the bottom of a [fixed](Frames::Fixed) frame that a callee may overwrite.
pub(crate) const SHADOW_SPACE: u32 = 32;

/// An ABI. It assigns places, and moves nothing.
pub(crate) struct Convention {
    pub registers: Registers,
    pub plan: fn(&Signature, &Aggregates) -> CallPlan,
    /// The kernel's registers: for the result, for the call's number, and for its arguments.
    pub system: Option<[PReg; 8]>,
    pub frames: Frames,
    /// Where a variadic function keeps the argument registers that its parameters leave over.
    pub save_area: fn(&CallPlan) -> SaveArea,
    /// Whether that area ends where the arguments on the stack begin.
    pub save_area_adjoins: bool,
    /// These two take the address of a list.
    pub va_start: fn(&mut Writer, Value, &CallPlan, VariadicAreas),
    pub va_arg: fn(&mut Writer, Value, Ty) -> Value,
}

impl Convention {
    pub fn plan_for(&self, signature: &Signature, aggregates: &Aggregates) -> CallPlan {
        let is_itself = |(piece, of): (&Piece, &AbiType)| {
            piece.content == Content::Scalar(None) && piece.ty == of.ty()
        };
        let plan = match self.system.filter(|_| signature.is_system) {
            Some(regs) => system_plan(signature, regs),
            None => (self.plan)(signature, aggregates),
        };
        let is_plain = plan.args.len() == signature.params.len()
            && plan.results.len() == usize::from(signature.result.is_some())
            && plan.args.iter().zip(&signature.params).all(is_itself)
            && plan.results.iter().zip(&signature.result).all(is_itself);
        CallPlan {
            is_plain,
            is_variadic: signature.named.is_some(),
            ..plan
        }
    }
}

fn system_plan(signature: &Signature, regs: [PReg; 8]) -> CallPlan {
    let piece = |(index, (&ty, &reg))| Piece::scalar(index, ty, Passing::Reg(reg));
    CallPlan {
        args: (signature.params.iter().zip(&regs[1..]))
            .enumerate()
            .map(piece)
            .collect(),
        results: (signature.result.iter().zip(&regs))
            .enumerate()
            .map(piece)
            .collect(),
        is_system: true,
        ..CallPlan::default()
    }
}

/// The `va_arg` of a list that is one pointer, to slots of eight bytes.
pub(crate) fn next_slot(out: &mut Writer, list: Value, ty: Ty) -> Value {
    let cursor = out.load(Ty::Long, list, 0);
    let next = out.binary_with(BinaryOp::Add, cursor, 8);
    out.store(next, list, 0);
    out.load(ty, cursor, 0)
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
