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

/// How an indirect tail call tells the JIT's signal handler what its callee would have freed. If
/// the callee's address is bad, there are no unwind rules to say so.
///
/// The call leaves the sum of that address and the note in a register. What an earlier call left
/// there is no note for this address, since it lacks the signature in its low bits.
pub(crate) struct Note(pub u64);

impl Note {
    const SIGNATURE: u64 = 0x2b_5d39_c6a7;
    /// The bytes freed are a multiple of 16, so at this shift they do not overlap the signature.
    const SHIFT: u32 = 34;

    pub fn new(freed: u32) -> Note {
        Note(u64::from(freed) << Note::SHIFT | Note::SIGNATURE)
    }

    /// Returns the bytes freed, or zero if this is no note.
    #[allow(dead_code, reason = "a host with no JIT reads no note")]
    pub fn freed(self) -> u32 {
        let freed = (self.0 >> Note::SHIFT) as u32 & !(STACK_ALIGN - 1);
        if Note::new(freed).0 == self.0 {
            freed
        } else {
            0
        }
    }
}
