//! The calling convention (RISC-V psABI, sections 2.1 and 2.2).

use super::x;
use crate::arch::risc;
use crate::ir::{AbiType, Aggregate, Scalar, Signature, Ty, UnaryOp, Value, Width, Writer};
use crate::machine::abi::{
    self, Aggregates, CallPlan, Content, Convention, Frames, Passing, Piece, VariadicAreas,
};
use crate::machine::{Class, PReg};

/// By class.
const ARGS: [[PReg; 8]; 2] = [risc::run(Class::Int, 10), risc::run(Class::Float, 10)];
const ENV: PReg = x(30);

fn next_reg(plan: &mut CallPlan, class: Class) -> Option<Passing> {
    plan.next_reg(class, &ARGS[class as usize])
}

fn next_int(plan: &mut CallPlan) -> Passing {
    next_reg(plan, Class::Int).unwrap_or_else(|| plan.next_stack(8, 8))
}

fn pass_scalar(plan: &mut CallPlan, param: usize, of: AbiType, is_named: bool) -> Piece {
    if of == AbiType::Env {
        return Piece::scalar(param, of, Passing::Reg(ENV));
    }
    if of.ty().is_float()
        && is_named
        && let Some(place) = next_reg(plan, Class::Float)
    {
        return Piece::scalar(param, of, place);
    }
    let piece = Piece::scalar(param, of, next_int(plan));
    match (of, piece.place) {
        (AbiType::Base(Ty::Word) | AbiType::SubWord(_), Passing::Reg(_)) => piece,
        (AbiType::Base(Ty::Word), _) => Piece {
            content: Content::Scalar(Some(UnaryOp::SignExtend32)),
            ty: Ty::Long,
            ..piece
        },
        // Not a word, even for a single: the rest of the register may hold anything.
        _ => Piece {
            ty: Ty::Long,
            ..piece
        },
    }
}

/// One float, or two scalars of which one is, go in registers of their own classes if there are any.
fn flattened(plan: &mut CallPlan, param: usize, aggregate: &Aggregate) -> Option<Vec<Piece>> {
    let is_fit = |it: &&Vec<Scalar>| {
        !aggregate.has_union && it.len() <= 2 && it.iter().any(|it| it.is_float)
    };
    let piece = |&Scalar {
                     offset,
                     width,
                     is_float,
                 }: &Scalar| {
        let ty = match (is_float, width) {
            (false, _) => Ty::Long,
            (true, Width::Long) => Ty::Double,
            (true, _) => Ty::Single,
        };
        Some(Piece {
            param,
            content: Content::Part {
                offset,
                size: width.bytes(),
            },
            ty,
            place: next_reg(plan, Class::of(ty))?,
        })
    };
    aggregate
        .scalars
        .as_ref()
        .filter(is_fit)?
        .iter()
        .map(piece)
        .collect()
}

fn pass(plan: &mut CallPlan, param: usize, of: AbiType, is_named: bool, aggregates: &Aggregates) {
    let AbiType::Aggregate(id) = of else {
        let piece = pass_scalar(plan, param, of, is_named);
        return plan.args.push(piece);
    };
    let (aggregate, spent) = (&aggregates[id], plan.spent);
    if is_named && let Some(pieces) = flattened(plan, param, aggregate) {
        return plan.args.extend(pieces);
    }
    plan.spent = spent;
    let Aggregate { size, align, .. } = **aggregate;
    if size > 16 || aggregate.scalars.is_none() {
        let place = next_int(plan);
        return plan.args.push(Piece::pointer(
            param,
            Content::Reference { size, align },
            place,
        ));
    }
    if align == 16 && size > 0 {
        let spent = &mut plan.spent[Class::Int as usize];
        if !is_named {
            *spent = spent.next_multiple_of(2);
        }
        if *spent == 8 {
            plan.next_stack(0, 16);
        }
    }
    for offset in (0..size).step_by(8) {
        let (content, place) = (
            Content::Part {
                offset,
                size: 8.min(size - offset),
            },
            next_int(plan),
        );
        plan.args.push(Piece {
            param,
            content,
            ty: Ty::Long,
            place,
        });
    }
}

pub(in crate::arch) const CONVENTION: Convention = Convention {
    registers: super::REGISTERS,
    plan,
    system: Some([x(10), x(17), x(10), x(11), x(12), x(13), x(14), x(15)]),
    frames: Frames::Free,
    save_area,
    save_area_adjoins: true,
    va_start,
    va_arg: abi::next_slot,
};

fn plan(signature: &Signature, aggregates: &Aggregates) -> CallPlan {
    let result = |plan: &mut CallPlan, of| pass(plan, 0, of, true, aggregates);
    let mut plan = CallPlan::returning(signature.result, result, next_int);
    for (param, &of) in signature.params.iter().enumerate() {
        pass(
            &mut plan,
            param,
            of,
            signature.named.is_none_or(|named| param < named),
            aggregates,
        );
    }
    plan.avoids_plt = signature.params.contains(&AbiType::Env);
    plan
}

fn save_area(plan: &CallPlan) -> (u32, Vec<(PReg, i32)>) {
    let left_over = &ARGS[Class::Int as usize][plan.spent[Class::Int as usize]..];
    (
        8 * left_over.len() as u32,
        left_over.iter().copied().zip((0..).step_by(8)).collect(),
    )
}

/// A list is one pointer, which runs from the saved registers on into the stack.
fn va_start(out: &mut Writer, list: Value, plan: &CallPlan, areas: VariadicAreas) {
    let has_saved = plan.spent[Class::Int as usize] < 8;
    out.store(
        if has_saved {
            areas.registers
        } else {
            areas.stack
        },
        list,
        0,
    );
}
