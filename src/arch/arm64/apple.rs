//! Apple's variant of AAPCS64. Named arguments are packed on the stack, variable ones are all
//! there, and no register is skipped for alignment.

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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Argument {
    Named,
    Variable,
}

fn plan(signature: &Signature, aggregates: &Aggregates) -> CallPlan {
    let result = |plan: &mut CallPlan, of| pass(plan, (0, of, Argument::Named), aggregates);
    let mut plan = CallPlan::returning(signature.result, result, |_| Passing::Reg(RESULT_POINTER));
    for (param, &of) in signature.params.iter().enumerate() {
        let kind = match signature.named {
            Some(named) if param >= named => Argument::Variable,
            _ => Argument::Named,
        };
        pass(&mut plan, (param, of, kind), aggregates);
    }
    plan.stack_size = plan.stack_size.next_multiple_of(8);
    plan.avoids_plt = signature.params.contains(&AbiType::Env);
    plan
}

fn pass(
    plan: &mut CallPlan,
    (param, of, kind): (usize, AbiType, Argument),
    aggregates: &Aggregates,
) {
    if kind == Argument::Variable {
        plan.spent = [8; 2];
    }
    let unplaced = Passing::Reg(ENV);
    let id = match of {
        AbiType::Aggregate(id) => id,
        AbiType::Env => return plan.args.push(Piece::scalar(param, of, Passing::Reg(ENV))),
        _ => return place(plan, Piece::scalar(param, of, unplaced), kind),
    };
    let Aggregate { size, align, .. } = *aggregates[id];
    let Some(parts) = classify(&aggregates[id]) else {
        return place(
            plan,
            Piece::pointer(param, Content::Reference { size, align }, unplaced),
            kind,
        );
    };
    let Some(&(_, member)) = parts.first() else {
        return;
    };
    let spent = &mut plan.spent[Class::of(member) as usize];
    if *spent + parts.len() > 8 {
        *spent = 8;
        let place = match kind {
            Argument::Named if member.is_float() => plan.next_packed(size, member.bytes()),
            _ => plan.next_stack(size, align.clamp(8, 16)),
        };
        return plan
            .args
            .push(Piece::pointer(param, Content::Copy { size, align }, place));
    }
    for (content, ty) in parts {
        place(
            plan,
            Piece {
                param,
                content,
                ty,
                place: unplaced,
            },
            kind,
        );
    }
}

/// Gives a scalar the next register, or else stack.
fn place(plan: &mut CallPlan, mut piece: Piece, kind: Argument) {
    let class = Class::of(piece.ty);
    piece.place = match plan.next_reg(class, &ARGS[class as usize]) {
        Some(reg) => reg,
        None if kind == Argument::Variable => plan.next_stack(8, 8),
        None => {
            if let Content::Scalar(Some(extension)) = piece.content {
                piece.content = Content::Packed(extension);
            }
            plan.next_packed(piece.size(), piece.size())
        }
    };
    plan.args.push(piece);
}
