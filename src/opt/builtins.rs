//! Expands calls of a few C library functions in line.
//!
//! [`expand_builtins`] replaces `memcpy`, `memmove` and `memset` of a small constant size, and the
//! absolute values. It needs `simplify` to have made the sizes constants, and leaves copies.
//! [`expand_sqrt`] handles `sqrt`. It adds a branch, so it runs after the passes that a branch
//! would hinder.

use super::library::Builtin;
use super::safepoints::cancel_relocations;
use super::{Context, Outcome};
use crate::ir::{
    AbiType, BinaryOp, Block, Cond, Exit, Function, Inst, Symbol, Ty, UnaryOp, Value, Width, Writer,
};

// These are the most bytes that are copied, moved and set without a call.
const LONGEST_COPY: u64 = 128;
const LONGEST_MOVE: u64 = 32;
const LONGEST_SET: u64 = 64;

/// If `value` calls a builtin with the types of the C function, returns the builtin and its
/// arguments. A single argument is repeated to fill the array.
#[inline]
fn called(func: &Function, context: &Context, value: Value) -> Option<(Builtin, [Value; 3])> {
    let Inst::Call(signature, operands) = func[value] else {
        return None;
    };
    let (&callee, args) = func[operands].split_first()?;
    let is_callee = |it: &&(Symbol, Builtin)| func[callee] == Inst::Global(it.0, 0);
    let &(_, builtin) = context.facts.builtins.iter().find(is_callee)?;
    let (params, result): (&[Ty], _) = match &builtin {
        Builtin::Copy | Builtin::Move => (&[Ty::Long; 3], Ty::Long),
        Builtin::Set => (&[Ty::Long, Ty::Word, Ty::Long], Ty::Long),
        Builtin::Sqrt(ty) | Builtin::Abs(ty) => (std::slice::from_ref(ty), *ty),
    };
    let written = &context.signatures[signature];
    let declared = params.iter().map(|&ty| AbiType::Base(ty));
    let is_declared_so = written.params.iter().copied().eq(declared)
        && written.result.is_none_or(|it| it == AbiType::Base(result));
    // Some conventions pass a word extended to a long, and a float in an integer register.
    let is_passed_so = |(&arg, &ty)| func.ty(arg) == ty || ty == Ty::Word;
    if !is_declared_so || !args.iter().zip(params).all(is_passed_so) {
        return None;
    }
    Some((builtin, std::array::from_fn(|at| args[at % args.len()])))
}

/// Whether the function names any builtin that `is_wanted` picks. This is far cheaper than a walk.
fn names_any(func: &Function, context: &Context, is_wanted: impl Fn(Builtin) -> bool) -> bool {
    let mut builtins = context.facts.builtins.iter();
    builtins.any(|&(symbol, it)| is_wanted(it) && func.has_constant(Inst::Global(symbol, 0)))
}

pub(crate) fn expand_builtins(func: &mut Function, context: &Context) -> Outcome {
    if !names_any(func, context, |it| !matches!(it, Builtin::Sqrt(_))) {
        return Outcome::UNCHANGED;
    }
    let mut changed = false;
    let mut out = Writer::new(func);
    for block in out.func.blocks() {
        let is_builtin = |&value: &Value| called(out.func, context, value).is_some();
        if !out.func.body(block).iter().any(is_builtin) {
            continue;
        }
        let mut index = 0;
        out.rewrite(block, |out, value| {
            if let Some((builtin, args)) = called(out.func, context, value)
                && let Some(mut result) = expand(out, builtin, args)
            {
                cancel_relocations(out.func, block, index);
                if out.func.ty(value) != Ty::Void {
                    result = out.convert(result, out.func.ty(value));
                }
                out.func[value] = Inst::Copy(result);
                changed = true;
            } else {
                out.keep(value);
            }
            index += 1;
        });
        out.finish(block);
    }
    Outcome::REWRITTEN.only_if(changed)
}

/// Writes the code for a builtin and returns its result, unless it has to remain a call.
fn expand(out: &mut Writer, builtin: Builtin, [first, second, third]: [Value; 3]) -> Option<Value> {
    match (builtin, out.func.as_bits(third)) {
        (Builtin::Abs(ty), _) => {
            let operand = out.convert(first, ty);
            return Some(out.unary(UnaryOp::Abs, ty, operand));
        }
        (Builtin::Copy, Some(size @ (1 | 2 | 4 | 8)))
        | (Builtin::Move, Some(size @ ..=LONGEST_MOVE)) => {
            out.copy_bytes(second, first, size as u32)
        }
        (Builtin::Copy, Some(size @ ..=LONGEST_COPY)) => out.blit(second, first, size as u32),
        (Builtin::Set, Some(size @ ..=LONGEST_SET)) => {
            let byte = out.convert(second, Ty::Word);
            let byte = out.unary(UnaryOp::ZeroExtend8, Ty::Long, byte);
            let pattern = out.binary_with(BinaryOp::Mul, byte, u64::MAX / 0xff);
            for (at, width) in Width::tiling(size as u32) {
                out.store_bytes(pattern, width.bytes(), first, at as i32);
            }
        }
        _ => return None,
    }
    Some(first)
}

/// Computes each square root in line. The call is made only if that gives a NaN, so that it sets
/// `errno`.
pub(crate) fn expand_sqrt(func: &mut Function, context: &Context) -> Outcome {
    if !names_any(func, context, |it| matches!(it, Builtin::Sqrt(_))) {
        return Outcome::UNCHANGED;
    }
    let block_count = func.block_count();
    for block in func.blocks() {
        // Each root splits the block. The instruction at `at` is now at `index` in `rest`.
        let mut rest = block;
        let mut index = 0;
        for at in func[block].body.positions() {
            if let Some((Builtin::Sqrt(ty), [operand, ..])) = called(func, context, func.at(at))
                && func.ty(func.at(at)) == ty
            {
                rest = guard_sqrt(func, rest, index, operand);
                index = 0;
            } else {
                index += 1;
            }
        }
    }
    Outcome::REWRITTEN.only_if(func.block_count() > block_count)
}

/// Replaces the call at `index` in `block` with a root and a branch around the call. Returns the
/// block of the code that came after it.
fn guard_sqrt(func: &mut Function, block: Block, index: usize, operand: Value) -> Block {
    cancel_relocations(func, block, index);
    let result = func.body(block)[index];
    let ty = func.ty(operand);
    let call = func.values.push(func.values[result]);
    func.loc = func.values[call].loc;
    func[result] = Inst::Param;
    let join = func.split_block(block, index + 1);
    func.set_params(join, &[result]);
    func.retain_body(block, |_, it| it != result);
    let slow = func.add_block(&[]);
    func.append(slow, call);
    let onward = func.edge_to(join, &[call]);
    func.set_exit(slow, Exit::Jump, &[onward]);

    let root = func.add(Inst::Unary(UnaryOp::Sqrt, operand), ty);
    let is_nan = func.add(Inst::Compare(Cond::Unordered, root, root), Ty::Word);
    func.set_exit_loc(block, func.loc);
    func.append(block, root);
    func.append(block, is_nan);
    let edges = [func.edge_to(slow, &[]), func.edge_to(join, &[root])];
    func.set_exit(block, Exit::Branch(is_nan), &edges);
    join
}
