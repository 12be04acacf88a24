//! Microsoft's x64 calling convention. Each argument takes one *position*, whatever its type. The
//! first four positions are registers, and the stack has a slot for every position, those four
//! included. The IL's `env` is passed in `rax`.
//!
//! A [*piece*](crate::machine::abi) is one register or one stack location of a call.

use super::regs::{R8, R9, RAX, RBP, RBX, RCX, RDI, RDX, RSI, xmm};
use crate::ir::{AbiType, Aggregate, BinaryOp, Signature, Ty, Value, Width, Writer};
use crate::machine::abi::{
    self, Aggregates, CallPlan, Content, Convention, Frames, Passing, Piece, SHADOW_SPACE,
    SaveArea, VariadicAreas,
};
use crate::machine::{Class, PReg, RegSet, Registers};

const ARGS: [PReg; 4] = [RCX, RDX, R8, R9];
const SCRATCH: [PReg; 2] = [xmm(4), xmm(5)];
const SAVED_VECTORS: RegSet = RegSet::range(xmm(6), xmm(15));

pub(in crate::arch) const CONVENTION: Convention = Convention {
    registers: Registers {
        allocatable: RegSet::range(RAX, RBX)
            .union(RegSet::range(RBP, PReg::int(15)))
            .union(RegSet::range(xmm(0), xmm(3)))
            .union(SAVED_VECTORS),
        callee_saved: RegSet::of(&[RBX, RBP, RSI, RDI])
            .union(RegSet::range(PReg::int(12), PReg::int(15)))
            .union(SAVED_VECTORS),
        vector_saved: SAVED_VECTORS,
        scratch: SCRATCH,
        vector_scratch: SCRATCH,
    },
    plan,
    arguments: [&ARGS, &xmm(0).run::<4>()],
    system: None,
    frames: Frames::Fixed,
    save_area,
    save_area_adjoins: true,
    va_start,
    va_arg: abi::next_slot,
};

/// Returns the piece for a value, placed in the register in which it would be returned. An
/// aggregate of 1, 2, 4 or 8 bytes is passed as an integer, and any other by reference, even if it
/// holds just one vector.
fn piece(param: usize, of: AbiType, aggregates: &Aggregates) -> Piece {
    let place = Passing::Reg(if of.ty().is_int() { RAX } else { xmm(0) });
    let AbiType::Aggregate(id) = of else {
        return Piece::scalar(param, of, place);
    };
    let Aggregate { size, align, .. } = *aggregates[id];
    if aggregates[id].scalars.is_some() && matches!(size, 1 | 2 | 4 | 8) {
        let ty = Ty::int(Width::within(size));
        return Piece::new(param, Content::Part { offset: 0, size }, ty, place);
    }
    let align = align.max(16);
    Piece::pointer(param, Content::Reference { size, align }, place)
}

/// Returns how many positions have been assigned, which the plan counts as integer registers.
fn positions(plan: &CallPlan) -> usize {
    plan.spent[Class::Int as usize]
}

/// Gives a piece the next position. In a variadic call a float goes in both the SSE register and
/// the integer register of its position, since the callee may look in either.
fn pass(plan: &mut CallPlan, piece: Piece, is_variadic: bool) {
    let position = positions(plan);
    plan.spent[Class::Int as usize] += 1;
    let Some(&reg) = ARGS.get(position) else {
        plan.stack_size = plan.stack_size.max(SHADOW_SPACE);
        let place = plan.next_stack(8, 8);
        return plan.args.push(Piece { place, ..piece });
    };
    if piece.ty.is_float() {
        let place = Passing::Reg(xmm(position as u8));
        plan.args.push(Piece { place, ..piece });
    }
    if !piece.ty.is_float() || is_variadic {
        let ty = Ty::int(piece.ty.width());
        let place = Passing::Reg(reg);
        plan.args.push(Piece { ty, place, ..piece });
    }
}

fn plan(signature: &Signature, aggregates: &Aggregates) -> CallPlan {
    let mut plan = CallPlan::default();
    if let Some(mut result) = signature.result.map(|it| piece(0, it, aggregates)) {
        if let Content::Reference { .. } = result.content {
            result.content = Content::ResultPointer;
            pass(&mut plan, result, false);
        }
        plan.results.push(result);
    }
    let is_variadic = signature.named.is_some();
    for (param, &of) in signature.params.iter().enumerate() {
        match of {
            AbiType::Env => plan.args.push(Piece::scalar(param, of, Passing::Reg(RAX))),
            // A vector is returned in a register, but passed by reference.
            AbiType::Base(Ty::V128) => {
                let content = Content::Reference {
                    size: 16,
                    align: 16,
                };
                let pointer = Piece::pointer(param, content, Passing::Reg(RAX));
                pass(&mut plan, pointer, is_variadic);
            }
            _ => pass(&mut plan, piece(param, of, aggregates), is_variadic),
        }
    }
    plan
}

/// Describes where a variadic function saves its argument registers. They go in their own stack
/// slots, the shadow space, so no area is added.
fn save_area(plan: &CallPlan) -> SaveArea {
    let slots = ARGS.into_iter().zip((0..).step_by(8));
    (0, slots.skip(positions(plan)).collect())
}

fn va_start(out: &mut Writer, list: Value, plan: &CallPlan, areas: VariadicAreas) {
    let next = out.binary_with(BinaryOp::Add, areas.registers, 8 * positions(plan) as u64);
    out.store(next, list, 0);
}
