//! The System V calling convention for x86-64 (psABI, sections 3.2.3 and 3.5.7), which Linux and
//! macOS use. The IL's `env` is passed in `rax`.
//!
//! A [*piece*](crate::machine::abi) is one register or one stack location of a call.

use super::regs::{R8, R9, R10, RAX, RBP, RBX, RCX, RDI, RDX, RSI, xmm};
use crate::ir::{AbiType, Aggregate, BinaryOp, Cond, Scalar, Signature, Ty, Value, Width, Writer};
use crate::machine::abi::{
    self, Aggregates, CallPlan, Content, Convention, Frames, Passing, Piece, SaveArea,
    VariadicAreas,
};
use crate::machine::{Class, PReg, RegSet, Registers};

/// Both scratch registers are SSE ones, since integer registers are scarcer.
const REGISTERS: Registers = Registers {
    allocatable: RegSet::range(RAX, RBX)
        .union(RegSet::range(RBP, PReg::int(15)))
        .union(RegSet::range(xmm(0), xmm(13))),
    callee_saved: RegSet::of(&[RBX, RBP]).union(RegSet::range(PReg::int(12), PReg::int(15))),
    vector_saved: RegSet::EMPTY,
    scratch: [xmm(14), xmm(15)],
    vector_scratch: [xmm(14), xmm(15)],
};

/// The argument registers of each class.
const ARGS: [&[PReg]; 2] = [&[RDI, RSI, RDX, RCX, R8, R9], &xmm(0).run::<8>()];
const RESULTS: [&[PReg]; 2] = [&[RAX, RDX], &[xmm(0), xmm(1)]];

// A `va_list` starts with two words, `gp_offset` and `fp_offset`, which index the save area. These
// are the offsets of its other fields, `overflow_arg_area` and `reg_save_area`.
const STACK_CURSOR: i32 = 8;
const SAVE_AREA: i32 = 16;

/// Returns the offset in the save area of a class's argument register number `index`.
fn saved_at(class: Class, index: usize) -> i32 {
    match class {
        Class::Int => 8 * index as i32,
        Class::Float => 48 + 16 * index as i32,
    }
}

/// Returns the content and type of each eightbyte that is not all padding, or `None` if the
/// aggregate is passed in memory. The two eightbytes of a vector are one part, unless another
/// member of a union changes the class of either from the psABI's SSE and SSEUP.
fn classify(aggregate: &Aggregate) -> Option<Vec<(Content, Ty)>> {
    if aggregate.size > 16 {
        return None;
    }
    let scalars = aggregate.scalars.as_ref()?;
    let has_vector = scalars.iter().any(|it| it.width.is_vector());
    if has_vector && scalars.iter().all(|it| it.is_float && it.offset < 8) {
        return Some(vec![(
            Content::Part {
                offset: 0,
                size: 16,
            },
            Ty::V128,
        )]);
    }
    let eightbyte = |offset: u32| {
        let is_here = |it: &&Scalar| it.offset / 8 == offset / 8 || it.width.is_vector();
        let members = scalars.iter().filter(is_here);
        let is_float = members.map(|it| it.is_float).reduce(|a, b| a && b)?;
        let size = (aggregate.size - offset).min(8);
        let ty = match (is_float, size > 4) {
            (true, true) => Ty::Double,
            (true, false) => Ty::Single,
            (false, true) => Ty::Long,
            (false, false) => Ty::Word,
        };
        Some((Content::Part { offset, size }, ty))
    };
    Some([0, 8].into_iter().filter_map(eightbyte).collect())
}

/// Adds a value's pieces to `plan.args`, in the next of `regs`. Returns `None` if it belongs in
/// memory or too few registers are left, and the caller must then restore `plan.spent`.
fn in_registers(
    plan: &mut CallPlan,
    regs: [&[PReg]; 2],
    param: usize,
    of: AbiType,
    aggregates: &Aggregates,
) -> Option<()> {
    let mut next = |ty| plan.next_reg(Class::of(ty), regs[Class::of(ty) as usize]);
    let AbiType::Aggregate(id) = of else {
        let place = next(of.ty())?;
        plan.args.push(Piece::scalar(param, of, place));
        return Some(());
    };
    let parts = classify(&aggregates[id])?.into_iter();
    let pieces = parts.map(|(content, ty)| Some(Piece::new(param, content, ty, next(ty)?)));
    let pieces: Vec<_> = pieces.collect::<Option<_>>()?;
    plan.args.extend(pieces);
    Some(())
}

pub(in crate::arch) const CONVENTION: Convention = Convention {
    registers: REGISTERS,
    plan,
    arguments: ARGS,
    system: Some([RAX, RAX, RDI, RSI, RDX, R10, R8, R9]),
    frames: Frames::Free,
    save_area,
    save_area_adjoins: false,
    va_start,
    va_arg,
};

pub(in crate::arch) const APPLE: Convention = Convention {
    system: None,
    frames: Frames::Chained,
    ..CONVENTION
};

fn plan(signature: &Signature, aggregates: &Aggregates) -> CallPlan {
    let mut plan = CallPlan::default();
    if let Some(result) = signature.result {
        let fits = in_registers(&mut plan, RESULTS, 0, result, aggregates).is_some();
        plan = CallPlan {
            results: plan.args,
            ..CallPlan::default()
        };
        if !fits {
            let pointer = |reg| Piece::pointer(0, Content::ResultPointer, Passing::Reg(reg));
            plan.args = vec![pointer(RDI)];
            plan.results = vec![pointer(RAX)];
            plan.spent = [1, 0];
        }
    }
    for (param, &of) in signature.params.iter().enumerate() {
        let spent = plan.spent;
        if of == AbiType::Env {
            plan.args.push(Piece::scalar(param, of, Passing::Reg(RAX)));
        } else if in_registers(&mut plan, ARGS, param, of, aggregates).is_none() {
            plan.spent = spent;
            let piece = if let AbiType::Aggregate(id) = of {
                let Aggregate { size, align, .. } = *aggregates[id];
                let place = plan.next_stack(size, align);
                Piece::pointer(param, Content::Copy { size, align }, place)
            } else {
                Piece::scalar(param, of, plan.next_slot(of.ty()))
            };
            plan.args.push(piece);
        }
    }
    if signature.named.is_some() && !signature.params.contains(&AbiType::Env) {
        // `al` tells a variadic callee how many SSE registers hold arguments.
        plan.preset = Some((RAX, plan.spent[Class::Float as usize] as u64));
    }
    plan
}

fn save_area(plan: &CallPlan) -> SaveArea {
    let left_over = |class: Class| {
        let regs = ARGS[class as usize].iter().enumerate();
        regs.skip(plan.spent[class as usize])
            .map(move |(index, &reg)| (reg, saved_at(class, index)))
    };
    let regs = left_over(Class::Int).chain(left_over(Class::Float));
    (saved_at(Class::Float, 8) as u32, regs.collect())
}

fn va_start(out: &mut Writer, list: Value, plan: &CallPlan, areas: VariadicAreas) {
    for class in [Class::Int, Class::Float] {
        let next = saved_at(class, plan.spent[class as usize]);
        let offset = out.func.bits(next as u64, Ty::Word);
        out.store(offset, list, 4 * class as i32);
    }
    out.store(areas.stack, list, STACK_CURSOR);
    out.store(areas.registers, list, SAVE_AREA);
}

fn va_arg(out: &mut Writer, list: Value, ty: Ty) -> Value {
    let class = Class::of(ty);
    let field = 4 * class as i32;
    let offset = out.load_bytes(Ty::Long, Width::Word.bytes(), list, field);
    let end = saved_at(class, ARGS[class as usize].len());
    let is_saved = out.compare_with(Cond::Ult, offset, end as u64);
    let area = out.load(Ty::Long, list, SAVE_AREA);
    let saved = out.binary(BinaryOp::Add, area, offset);

    let step = saved_at(class, 1) - saved_at(class, 0);
    let next_offset = out.binary_with(BinaryOp::Add, offset, step as u64);
    let next_offset = out.select(is_saved, next_offset, offset);
    out.store_bytes(next_offset, Width::Word.bytes(), list, field);
    abi::saved_or_stacked(out, ty, is_saved, saved, (list, STACK_CURSOR))
}
