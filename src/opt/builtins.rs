//! Expands calls to a few C functions in line, when the input does not define them.

use super::{Context, Outcome};
use crate::base::Builtins;
use crate::image::{SymbolInfo, SymbolKind};
use crate::ir::{
    AbiType, BinaryOp, Block, Cond, Exit, Function, Inst, Ty, UnaryOp, Value, Width, Writer,
};

/// The most bytes to copy, to move and to set without a call.
const LONGEST_COPY: u64 = 128;
const LONGEST_MOVE: u64 = 32;
const LONGEST_SET: u64 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Builtin {
    Copy,
    Move,
    Set,
    Sqrt(Ty),
    Abs(Ty),
}

impl Builtin {
    pub fn of(symbol: &SymbolInfo, allowed: Builtins) -> Option<Builtin> {
        Some(match &*symbol.name {
            _ if symbol.kind != SymbolKind::Import || symbol.is_foreign => {
                return None;
            }
            _ if allowed == Builtins::None => return None,
            b"memcpy" => Builtin::Copy,
            b"memmove" => Builtin::Move,
            b"memset" => Builtin::Set,
            _ if allowed == Builtins::Memory => return None,
            b"sqrt" => Builtin::Sqrt(Ty::Double),
            b"sqrtf" => Builtin::Sqrt(Ty::Single),
            b"abs" => Builtin::Abs(Ty::Word),
            b"labs" | b"llabs" => Builtin::Abs(Ty::Long),
            b"fabs" => Builtin::Abs(Ty::Double),
            b"fabsf" => Builtin::Abs(Ty::Single),
            _ => return None,
        })
    }
}

/// Whether the optimiser would make anything of this import.
pub(crate) fn is_builtin_name(symbol: &SymbolInfo, options: &crate::base::Options) -> bool {
    Builtin::of(symbol, options.builtins).is_some()
        || options.builtins == Builtins::All
            && symbol.kind == SymbolKind::Import
            && !symbol.is_foreign
            && super::doom::is_fatal_name(&symbol.name)
}

/// The builtin that `value` calls, if the call has the types of the C function.
#[inline]
fn called(func: &Function, context: &Context, value: Value) -> Option<(Builtin, [Value; 3])> {
    let Inst::Call(signature, operands) = func[value] else {
        return None;
    };
    let (&callee, args) = func[operands].split_first()?;
    let &(_, builtin) = context
        .facts
        .builtins
        .iter()
        .find(|it| func[callee] == Inst::Global(it.0, 0))?;
    let (params, result): (&[Ty], _) = match &builtin {
        Builtin::Copy | Builtin::Move => (&[Ty::Long; 3], Ty::Long),
        Builtin::Set => (&[Ty::Long, Ty::Word, Ty::Long], Ty::Long),
        Builtin::Sqrt(ty) | Builtin::Abs(ty) => (std::slice::from_ref(ty), *ty),
    };
    let written = &context.signatures[signature];
    let is_plain = written
        .params
        .iter()
        .copied()
        .eq(params.iter().map(|&ty| AbiType::Base(ty)))
        && written.result.is_none_or(|it| it == AbiType::Base(result))
        && args
            .iter()
            .map(|&arg| func.ty(arg))
            .zip(params)
            .all(|(given, &ty)| given == ty || ty == Ty::Word);
    is_plain.then(|| (builtin, std::array::from_fn(|at| args[at % args.len()])))
}

fn names_any(func: &Function, context: &Context, is_wanted: impl Fn(Builtin) -> bool) -> bool {
    (context.facts.builtins.iter())
        .any(|it| is_wanted(it.1) && func.has_constant(Inst::Global(it.0, 0)))
}

pub(crate) fn expand_builtins(func: &mut Function, context: &Context) -> Outcome {
    if !names_any(func, context, |it| !matches!(it, Builtin::Sqrt(_))) {
        return Outcome::UNCHANGED;
    }
    let mut changed = false;
    let mut out = Writer::new(func);
    for block in out.func.blocks() {
        if !out
            .func
            .body(block)
            .iter()
            .any(|&value| called(out.func, context, value).is_some())
        {
            continue;
        }
        out.rewrite(block, |out, value| {
            match called(out.func, context, value)
                .and_then(|(builtin, args)| expand(out, builtin, args))
            {
                Some(result) => {
                    let ty = Some(out.func.ty(value)).filter(|&it| it != Ty::Void);
                    let result = ty.map_or(result, |ty| out.convert(result, ty));
                    out.func[value] = Inst::Copy(result);
                    changed = true;
                }
                None => out.keep(value),
            }
        });
        out.finish(block);
    }
    Outcome::rewritten(changed)
}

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
            Width::tiling(size as u32)
                .for_each(|(at, width)| out.store_bytes(pattern, width.bytes(), first, at as i32));
        }
        _ => return None,
    }
    Some(first)
}

/// A root is computed in line. Only if that gives a NaN is the call made, so that it sets `errno`.
pub(crate) fn expand_roots(func: &mut Function, context: &Context) -> Outcome {
    let block_count = func.block_count();
    let has_roots = names_any(func, context, |it| matches!(it, Builtin::Sqrt(_)));
    for block in func.blocks().filter(|_| has_roots) {
        let (mut rest, mut index) = (block, 0);
        for at in func[block].body.positions() {
            if let Some((Builtin::Sqrt(ty), [operand, ..])) = called(func, context, func.at(at))
                && func.ty(func.at(at)) == ty
            {
                (rest, index) = (guard_root(func, rest, index, operand), 0);
            } else {
                index += 1;
            }
        }
    }
    Outcome::rewritten(func.block_count() > block_count)
}

/// Returns the block of what came after the call.
fn guard_root(func: &mut Function, block: Block, index: usize, operand: Value) -> Block {
    let (result, ty) = (func.body(block)[index], func.ty(operand));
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
    [root, is_nan]
        .into_iter()
        .for_each(|value| func.append(block, value));
    let edges = [func.edge_to(slow, &[]), func.edge_to(join, &[root])];
    func.set_exit(block, Exit::Branch(is_nan), &edges);
    join
}
