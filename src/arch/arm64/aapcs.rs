//! The calling convention of AArch64 Linux, AAPCS64 (sections 6.8, 6.9 and 14). The IL's `env` is
//! passed in `x9`.
//!
//! A [*piece*](crate::machine::abi) is one register or one stack location of a call.

use super::x;

use crate::ir::{AbiType, Aggregate, BinaryOp, Cond, Signature, Ty, UnaryOp, Value, Width, Writer};
use crate::machine::abi::{
    self, Aggregates, CallPlan, Content, Convention, Passing, Piece, SaveArea, VariadicAreas,
};
use crate::machine::{Class, PReg};

/// The argument registers of each class.
pub(super) const ARGS: [[PReg; 8]; 2] = [x(0).run(), PReg::float(0).run()];
pub(super) const RESULT_POINTER: PReg = x(8);
pub(super) const ENV: PReg = x(9);

// A `va_list` starts with the address of its next stack argument. These are the offsets of its
// other fields, for each class: the address where the saved registers end (`__gr_top`, `__vr_top`),
// and the negative distance from there to the next argument (`__gr_offs`, `__vr_offs`).
const TOPS: [i32; 2] = [8, 16];
const DISTANCES: [i32; 2] = [24, 28];

/// The size of a saved register of each class.
const STEPS: [i32; 2] = [8, 16];
/// The offset in the save area at which the registers of each class end.
const ENDS: [i32; 2] = [64, 192];

/// Returns the negative distance from the end of a class's saved registers to number `index`.
fn distance(class: usize, index: usize) -> i32 {
    (index as i32 - 8) * STEPS[class]
}

/// Returns the parts that an aggregate has in registers, or `None` if it is passed by reference. A
/// homogeneous aggregate, of up to four floats of one type or up to four vectors, has a part for
/// each member. Any other of up to 16 bytes is passed as longs.
pub(super) fn classify(aggregate: &Aggregate) -> Option<Vec<(Content, Ty)>> {
    let scalars = aggregate.scalars.as_ref()?;
    let is_homogeneous = |width: Width| {
        scalars.iter().all(|it| it.is_float && it.width == width)
            && !aggregate.has_empty_array
            && scalars.len() <= 4
            && scalars.len() as u32 * width.bytes() == aggregate.size
    };
    let ty = match aggregate.size {
        _ if is_homogeneous(Width::Word) => Ty::Single,
        _ if is_homogeneous(Width::Long) => Ty::Double,
        _ if is_homogeneous(Width::V128) => Ty::V128,
        ..=16 => Ty::Long,
        _ => return None,
    };
    let step = ty.width().bytes();
    let part = |offset| {
        let size = step.min(aggregate.size - offset);
        (Content::Part { offset, size }, ty)
    };
    let offsets = (0..aggregate.size).step_by(step as usize);
    Some(offsets.map(part).collect())
}

/// Takes the next argument register for a `ty`, or else a stack slot.
fn next_place(plan: &mut CallPlan, ty: Ty) -> Passing {
    let class = Class::of(ty);
    plan.next_reg(class, &ARGS[class as usize])
        .unwrap_or_else(|| plan.next_slot(ty))
}

/// Adds the pieces of one parameter. An aggregate is never split between registers and the stack.
/// Once one has gone to the stack, no later argument takes a register of its class.
fn pass(plan: &mut CallPlan, param: usize, of: AbiType, aggregates: &Aggregates) {
    let AbiType::Aggregate(id) = of else {
        let place = match of {
            AbiType::Env => Passing::Reg(ENV),
            _ => next_place(plan, of.ty()),
        };
        return plan.args.push(Piece::scalar(param, of, place));
    };
    let Aggregate { size, align, .. } = *aggregates[id];
    let Some(parts) = classify(&aggregates[id]) else {
        let place = next_place(plan, Ty::Long);
        return plan.pass_pointer(param, Content::Reference { size, align }, place);
    };
    let Some(class) = parts.first().map(|&(_, ty)| Class::of(ty)) else {
        return;
    };
    let spent = &mut plan.spent[class as usize];
    if class == Class::Int && align == 16 {
        *spent = spent.next_multiple_of(2);
    }
    if *spent + parts.len() > 8 {
        *spent = 8;
        let place = plan.next_stack(size, align.clamp(8, 16));
        return plan.pass_pointer(param, Content::Copy { size, align }, place);
    }
    for (content, ty) in parts {
        let place = next_place(plan, ty);
        plan.args.push(Piece::new(param, content, ty, place));
    }
}

pub(in crate::arch) const CONVENTION: Convention = Convention {
    registers: super::REGISTERS,
    plan,
    arguments: [&ARGS[0], &ARGS[1]],
    system: Some([x(0), x(8), x(0), x(1), x(2), x(3), x(4), x(5)]),
    frames: abi::Frames::Free,
    save_area,
    save_area_adjoins: false,
    va_start,
    va_arg,
};

fn plan(signature: &Signature, aggregates: &Aggregates) -> CallPlan {
    let result = |plan: &mut CallPlan, of| pass(plan, 0, of, aggregates);
    let mut plan = CallPlan::returning(signature.result, result, |_| Passing::Reg(RESULT_POINTER));
    for (param, &of) in signature.params.iter().enumerate() {
        pass(&mut plan, param, of, aggregates);
    }
    plan.avoids_plt = signature.params.contains(&AbiType::Env);
    plan
}

fn save_area(plan: &CallPlan) -> SaveArea {
    let left_over = |class: usize| {
        (plan.spent[class]..8)
            .map(move |index| (ARGS[class][index], ENDS[class] + distance(class, index)))
    };
    (ENDS[1] as u32, (0..2).flat_map(left_over).collect())
}

fn va_start(out: &mut Writer, list: Value, plan: &CallPlan, areas: VariadicAreas) {
    out.store(areas.stack, list, 0);
    for class in 0..2 {
        let top = out.binary_with(BinaryOp::Add, areas.registers, ENDS[class] as u64);
        out.store(top, list, TOPS[class]);
        let next = distance(class, plan.spent[class]);
        let distance = out.func.bits(next as u64, Ty::Word);
        out.store(distance, list, DISTANCES[class]);
    }
}

fn va_arg(out: &mut Writer, list: Value, ty: Ty) -> Value {
    let class = Class::of(ty) as usize;
    let distance = out.load(Ty::Word, list, DISTANCES[class]);
    let is_saved = out.compare_with(Cond::Slt, distance, 0);
    let next = out.binary_with(BinaryOp::Add, distance, STEPS[class] as u64);
    let next = out.select(is_saved, next, distance);
    out.store(next, list, DISTANCES[class]);

    let top = out.load(Ty::Long, list, TOPS[class]);
    let distance = out.unary(UnaryOp::SignExtend32, Ty::Long, distance);
    let saved = out.binary(BinaryOp::Add, top, distance);
    abi::saved_or_stacked(out, ty, is_saved, saved, (list, 0))
}
