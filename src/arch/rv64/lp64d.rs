//! The LP64D calling convention (RISC-V psABI, sections 2.1 and 2.2). The IL's `env` is passed in
//! `t5`. Where a function takes `is_named`, that is false for a variable argument, which never
//! takes a float register.
//!
//! A [*piece*](crate::machine::abi) is one register or one stack location of a call.

use super::x;

use crate::ir::{AbiType, Aggregate, Scalar, Signature, Ty, UnaryOp, Value, Width, Writer};
use crate::machine::abi::{
    self, Aggregates, CallPlan, Content, Convention, Frames, Passing, Piece, SaveArea,
    VariadicAreas,
};
use crate::machine::{Class, PReg};

/// The argument registers of each class.
const ARGS: [[PReg; 8]; 2] = [x(10).run(), PReg::float(10).run()];
const ENV: PReg = x(30);

fn next_reg(plan: &mut CallPlan, class: Class) -> Option<Passing> {
    plan.next_reg(class, &ARGS[class as usize])
}

/// Takes the next integer argument register, or else a stack slot.
fn next_int(plan: &mut CallPlan) -> Passing {
    next_reg(plan, Class::Int).unwrap_or_else(|| plan.next_stack(8, 8))
}

/// Assigns a scalar its place, and returns its piece. A float that gets no float register is passed
/// as an integer, and a word on the stack is sign-extended to fill its slot.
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
        // Even a single is a long here: its upper half may hold anything, and a word's may not.
        _ => Piece {
            ty: Ty::Long,
            ..piece
        },
    }
}

/// Applies the hardware floating-point convention. A struct of one or two scalars, at least one a
/// float, passes each in a register of its own class. Returns `None` if the aggregate is not such a
/// struct or the registers run out, and the caller must then restore `plan.spent`.
fn flattened(plan: &mut CallPlan, param: usize, aggregate: &Aggregate) -> Option<Vec<Piece>> {
    let scalars = aggregate.scalars.as_ref()?;
    if aggregate.has_union || scalars.len() > 2 || !scalars.iter().any(|it| it.is_float) {
        return None;
    }
    // A vector is neither a float nor an integer that fits a register.
    if scalars.iter().any(|it| it.width.is_vector()) {
        return None;
    }
    let piece = |scalar: &Scalar| {
        let ty = match (scalar.is_float, scalar.width) {
            (false, _) => Ty::Long,
            (true, Width::Long) => Ty::Double,
            (true, _) => Ty::Single,
        };
        let content = Content::Part {
            offset: scalar.offset,
            size: scalar.width.bytes(),
        };
        let place = next_reg(plan, Class::of(ty))?;
        Some(Piece::new(param, content, ty, place))
    };
    scalars.iter().map(piece).collect()
}

/// Adds the pieces of one parameter. An aggregate that is not [`flattened`] is passed as one or two
/// longs, or by reference if it is larger. A vector is passed as two longs.
fn pass(plan: &mut CallPlan, param: usize, of: AbiType, is_named: bool, aggregates: &Aggregates) {
    let id = match of {
        AbiType::Aggregate(id) => id,
        AbiType::Base(Ty::V128) => return pass_longs(plan, param, (16, 16), is_named),
        _ => {
            let piece = pass_scalar(plan, param, of, is_named);
            return plan.args.push(piece);
        }
    };
    let aggregate = &aggregates[id];
    let spent = plan.spent;
    if is_named && let Some(pieces) = flattened(plan, param, aggregate) {
        return plan.args.extend(pieces);
    }
    plan.spent = spent;
    let Aggregate { size, align, .. } = **aggregate;
    if size > 16 || aggregate.scalars.is_none() {
        let place = next_int(plan);
        return plan.pass_pointer(param, Content::Reference { size, align }, place);
    }
    pass_longs(plan, param, (size, align), is_named);
}

/// Adds the pieces of a value of up to 16 bytes, which may be split between a register and the
/// stack.
fn pass_longs(plan: &mut CallPlan, param: usize, (size, align): (u32, u32), is_named: bool) {
    // With this alignment a variable argument starts in an even register, and one that is wholly on
    // the stack is aligned there.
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
        let size = 8.min(size - offset);
        let content = Content::Part { offset, size };
        let place = next_int(plan);
        plan.args.push(Piece::new(param, content, Ty::Long, place));
    }
}

pub(in crate::arch) const CONVENTION: Convention = Convention {
    registers: super::REGISTERS,
    plan,
    arguments: [&ARGS[0], &ARGS[1]],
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
        let is_named = signature.named.is_none_or(|named| param < named);
        pass(&mut plan, param, of, is_named, aggregates);
    }
    plan.avoids_plt = signature.params.contains(&AbiType::Env);
    plan
}

fn save_area(plan: &CallPlan) -> SaveArea {
    let left_over = &ARGS[Class::Int as usize][plan.spent[Class::Int as usize]..];
    let regs = left_over.iter().copied().zip((0..).step_by(8));
    (8 * left_over.len() as u32, regs.collect())
}

/// Initialises a `va_list`. It is one pointer, which runs through the saved registers and on into
/// the stack.
fn va_start(out: &mut Writer, list: Value, plan: &CallPlan, areas: VariadicAreas) {
    let first = match plan.spent[Class::Int as usize] {
        ..8 => areas.registers,
        _ => areas.stack,
    };
    out.store(first, list, 0);
}
