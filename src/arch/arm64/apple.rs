//! Apple's variant of AAPCS64. Named arguments on the stack are packed at their natural alignment,
//! variable arguments are always on the stack, and no register is skipped for alignment.
//!
//! A [*piece*](crate::machine::abi) is one register or one stack location of a call.

use super::aapcs::{self, ARGS, ENV, RESULT_POINTER, classify};
use crate::ir::{AbiType, Aggregate, Signature};
use crate::machine::Class;
use crate::machine::abi::{
    self, Aggregates, CallPlan, Content, Convention, Frames, Passing, Piece,
};

pub(in crate::arch) const CONVENTION: Convention = Convention {
    plan,
    system: None,
    frames: Frames::Chained,
    save_area: |_| (0, Vec::new()),
    save_area_adjoins: true,
    va_start: |out, list, _, areas| out.store(areas.stack, list, 0),
    va_arg: abi::next_slot,
    ..aapcs::CONVENTION
};

fn plan(signature: &Signature, aggregates: &Aggregates) -> CallPlan {
    let result = |plan: &mut CallPlan, of| pass(plan, 0, of, true, aggregates);
    let mut plan = CallPlan::returning(signature.result, result, |_| Passing::Reg(RESULT_POINTER));
    for (param, &of) in signature.params.iter().enumerate() {
        let is_named = signature.named.is_none_or(|named| param < named);
        pass(&mut plan, param, of, is_named, aggregates);
    }
    plan.stack_size = plan.stack_size.next_multiple_of(8);
    plan.avoids_plt = signature.params.contains(&AbiType::Env);
    plan
}

/// Adds the pieces of one parameter. `is_named` is false for a variable argument.
fn pass(plan: &mut CallPlan, param: usize, of: AbiType, is_named: bool, aggregates: &Aggregates) {
    if !is_named {
        plan.spent = [8; 2];
    }
    // A piece has this place only until `place` assigns its real one.
    let unplaced = Passing::Reg(ENV);
    let id = match of {
        AbiType::Aggregate(id) => id,
        AbiType::Env => return plan.args.push(Piece::scalar(param, of, Passing::Reg(ENV))),
        _ => return place(plan, Piece::scalar(param, of, unplaced), is_named),
    };
    let Aggregate { size, align, .. } = *aggregates[id];
    let Some(parts) = classify(&aggregates[id]) else {
        let piece = Piece::pointer(param, Content::Reference { size, align }, unplaced);
        return place(plan, piece, is_named);
    };
    let Some(&(_, member)) = parts.first() else {
        return;
    };
    let spent = &mut plan.spent[Class::of(member) as usize];
    if *spent + parts.len() > 8 {
        *spent = 8;
        let place = if is_named && !member.is_int() {
            plan.next_packed(size, member.bytes())
        } else {
            plan.next_stack(size, align.clamp(8, 16))
        };
        return plan.pass_pointer(param, Content::Copy { size, align }, place);
    }
    for (content, ty) in parts {
        place(plan, Piece::new(param, content, ty, unplaced), is_named);
    }
}

/// Adds a scalar or a vector piece, in the next register of its class or else on the stack.
fn place(plan: &mut CallPlan, mut piece: Piece, is_named: bool) {
    let class = Class::of(piece.ty);
    piece.place = match plan.next_reg(class, &ARGS[class as usize]) {
        Some(reg) => reg,
        None if !is_named => plan.next_stack(8, 8),
        None => {
            if let Content::Scalar(Some(extension)) = piece.content {
                piece.content = Content::Packed(extension);
            }
            plan.next_packed(piece.size(), piece.size())
        }
    };
    plan.args.push(piece);
}
