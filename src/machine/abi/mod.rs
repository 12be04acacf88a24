//! Call lowering, written once for every machine.
//!
//! A *piece* is one register or one stack location of a call. A [`Convention`] only says where each
//! piece of a signature goes, in a [`CallPlan`]. Two shared steps then move the values, for
//! parameters, arguments and results alike. [`split()`] runs before the optimiser and turns
//! aggregates into their pieces, so that the optimiser sees through them. [`bind()`] runs after it
//! and turns the stack pieces into loads and stores, which leaves only registers to selection.

mod bind;
mod plan;
mod split;
mod tail;

pub(crate) use bind::{Bound, VariadicAreas, bind};
pub(crate) use plan::{CallPlan, Content, Passing, Piece, Plans};
pub(crate) use split::{Reading, split};
pub(crate) use tail::Note;

pub(crate) use crate::ir::Aggregates;
use crate::ir::{self, AbiType, BinaryOp, Signature, Ty, Value, Writer};
use crate::machine::{PReg, Registers};

/// The size of a variadic function's register save area, and each register that is saved there with
/// its offset.
pub(crate) type SaveArea = (u32, Vec<(PReg, i32)>);

/// What an ABI asks of every frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Frames {
    /// A frame may have any layout that DWARF can describe.
    Free,
    /// As `Free`, but every frame has a frame pointer, so that they form a chain.
    Chained,
    /// Windows requires one prologue of a fixed form on entry, and [`SHADOW_SPACE`] for callees.
    Fixed,
}

/// The bytes at the bottom of a [fixed](Frames::Fixed) frame that a callee may overwrite.
pub(crate) const SHADOW_SPACE: u32 = 32;

/// An ABI. It assigns places to values, and leaves moving them to the shared steps.
pub(crate) struct Convention {
    pub registers: Registers,
    /// Assigns places to a signature's pieces. Call it through [`Convention::plan_for`].
    pub plan: fn(&Signature, &Aggregates) -> CallPlan,
    /// The argument registers of each class, from which `tailcc` is planned.
    pub arguments: [&'static [PReg]; 2],
    /// The registers of a system call: its result, its number, and then its six arguments. `None`
    /// if the target has no `syscall`.
    pub system: Option<[PReg; 8]>,
    pub frames: Frames,
    /// Says where a variadic function saves the argument registers that no named parameter takes.
    pub save_area: fn(&CallPlan) -> SaveArea,
    /// Whether the register save area ends exactly where the stack arguments begin.
    pub save_area_adjoins: bool,
    /// Writes the IR that initialises the `va_list` at the given address.
    pub va_start: fn(&mut Writer, Value, &CallPlan, VariadicAreas),
    /// Writes the IR that takes the next argument from the `va_list` at the given address.
    pub va_arg: fn(&mut Writer, Value, Ty) -> Value,
}

impl Convention {
    /// Returns the complete plan for a signature, which may be that of a system call.
    pub fn plan_for(&self, signature: &Signature, aggregates: &Aggregates) -> CallPlan {
        let is_itself = |(piece, of): (&Piece, &AbiType)| {
            piece.content == Content::Scalar(None) && piece.ty == of.ty()
        };
        let plan = match self.system {
            Some(regs) if signature.is_system => system_plan(signature, regs),
            _ if signature.convention == ir::Convention::Tail => {
                tail::plan(self, signature, aggregates)
            }
            _ => (self.plan)(signature, aggregates),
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
    let args = signature.params.iter().zip(&regs[1..]);
    let results = signature.result.iter().zip(&regs);
    CallPlan {
        args: args.enumerate().map(piece).collect(),
        results: results.enumerate().map(piece).collect(),
        is_system: true,
        ..CallPlan::default()
    }
}

/// Implements `va_arg` where a `va_list` is one pointer into an array of eight-byte slots.
pub(crate) fn next_slot(out: &mut Writer, list: Value, ty: Ty) -> Value {
    let cursor = out.load(Ty::Long, list, 0);
    let next = out.binary_with(BinaryOp::Add, cursor, 8);
    out.store(next, list, 0);
    out.load(ty, cursor, 0)
}

/// Finishes a `va_arg` without a branch, and returns the argument. If `is_saved` is true it is
/// loaded from the address `saved`. Otherwise it is loaded through the pointer to the next stack
/// argument, which is at `offset` in `list`, and that pointer advances.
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
