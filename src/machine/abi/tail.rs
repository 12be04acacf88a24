//! The convention `tailcc`, which is derived from the target's C convention.
//!
//! The callee frees its stack arguments, so a tail call may pass more or fewer of them than its
//! function received. What stays fixed along a chain of tail calls is the *top* of the arguments,
//! which is the stack pointer after the return, and is the frame address of the unwind rules.
//!
//! Results and saved registers are as in C. Each argument is cut into the
//! [*pieces*](crate::machine::abi) that C would pass in registers, and each piece takes the next
//! register of its class, or else the next stack slot. Nothing passes by reference, since the
//! caller's frame may be gone.

use super::{Aggregates, CallPlan, Content, Convention, Piece};
use crate::ir::{AbiType, Signature};
use crate::machine::Class;

/// The alignment of the top of the arguments, and so the most that any of them can have.
const STACK_ALIGN: u32 = 16;

pub(super) fn plan(c: &Convention, signature: &Signature, aggregates: &Aggregates) -> CallPlan {
    let plan_in_c = |result, params| {
        let signature = Signature {
            result,
            params,
            ..Signature::default()
        };
        (c.plan)(&signature, aggregates)
    };
    let mut plan = plan_in_c(signature.result, Vec::new());
    for (param, &of) in signature.params.iter().enumerate() {
        let alone = plan_in_c(None, vec![of]);
        plan.avoids_plt |= alone.avoids_plt;
        let is_in_memory =
            |it: &Piece| matches!(it.content, Content::Copy { .. } | Content::Reference { .. });
        for piece in alone.args {
            let piece = match of {
                AbiType::Env => piece,
                _ if !is_in_memory(&piece) => placed(c, &mut plan, piece),
                AbiType::Aggregate(id) if aggregates[id].size == 0 => continue,
                AbiType::Aggregate(id) => {
                    let size = aggregates[id].size;
                    let align = aggregates[id].align.min(STACK_ALIGN);
                    let place = plan.next_stack(size, align);
                    Piece::pointer(param, Content::Copy { size, align }, place)
                }
                _ => placed(c, &mut plan, Piece::scalar(param, of, piece.place)),
            };
            plan.args.push(Piece { param, ..piece });
        }
    }
    plan.stack_size = plan.stack_size.next_multiple_of(STACK_ALIGN);
    plan.freed = plan.stack_size;
    plan.is_tailcc = true;
    // The unwind rules of a linker's stub would put the frame address below the arguments.
    plan.avoids_plt |= plan.freed > 0;
    plan
}

/// Returns the piece in the next register of its class, or else in the next stack slot.
fn placed(c: &Convention, plan: &mut CallPlan, piece: Piece) -> Piece {
    let class = Class::of(piece.ty);
    let reg = plan.next_reg(class, c.arguments[class as usize]);
    let place = reg.unwrap_or_else(|| plan.next_slot(piece.ty));
    Piece { place, ..piece }
}
