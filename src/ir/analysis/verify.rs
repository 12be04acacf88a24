//! The verifier: checks the rules of the IR, so that a pass which breaks one is caught at once.
//!
//! Only reachable blocks are checked. A use of a copy is checked as a use of its original, since a
//! copy needs no place in a block. The verifier builds its own analyses, and trusts none that is
//! cached.

use super::{Cfg, Dominators};
use crate::base::{IdVec, List};
use crate::ir::{
    Access, BinaryOp, Block, Exit, Function, Inst, Lane, Mode, Signature, Signatures, Ty, UnaryOp,
    Value, VectorOp,
};

type Verdict = Result<(), String>;

/// Checks a function. The error names the first broken rule and where it is broken.
pub(crate) fn verify(func: &Function, signatures: &Signatures) -> Verdict {
    let blocks = reachable_blocks(func)?;
    check_lists(func, &blocks)?;
    let verifier = Verifier {
        func,
        signatures,
        originals: originals(func)?,
        places: places(func, &blocks)?,
        dominators: Dominators::new(&Cfg::new(func), func.blocks.len()),
    };
    let params = signatures[func.signature].params.iter().map(|it| it.ty());
    let are_declared = verifier.types(func.params(func.entry())).eq(params);
    demand(
        func.calls_lowered || are_declared,
        "the parameters differ from the signature's",
    )?;
    blocks
        .iter()
        .try_for_each(|&block| verifier.check_block(block))
}

/// A copy of a function's reachable code. Comparing two catches a pass that changes the function
/// and reports no change.
#[derive(Default, PartialEq)]
pub(crate) struct Snapshot {
    /// Each block, with its terminator and whether it is cold.
    blocks: Vec<(Block, Exit, bool)>,
    values: Vec<(Value, Inst, Ty)>,
    targets: Vec<Block>,
    /// Every operand, including those in lists, which instructions name only by position.
    uses: Vec<Value>,
}

impl Snapshot {
    pub fn of(func: &Function) -> Snapshot {
        let mut this = Snapshot::default();
        for block in reachable_blocks(func).unwrap_or_default() {
            this.blocks
                .push((block, func[block].exit, func[block].is_cold));
            for value in func.defined_in(block) {
                this.values.push((value, func[value], func.ty(value)));
            }
            this.targets
                .extend(func.edges(block).iter().map(|it| it.target));
            func.for_each_use(block, |it| this.uses.push(it));
        }
        this
    }
}

fn demand(holds: bool, fault: &str) -> Verdict {
    if holds { Ok(()) } else { Err(fault.into()) }
}

/// Returns the reachable blocks. Unlike [`Cfg`], this does not assume that the entry has no
/// predecessor.
fn reachable_blocks(func: &Function) -> Result<Vec<Block>, String> {
    demand(!func.blocks.is_empty(), "there is no block")?;
    let mut seen = IdVec::filled(func.blocks.len(), false);
    let mut blocks = vec![func.entry()];
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        next += 1;
        for edge in func.edges(block) {
            if edge.target == func.entry() {
                return Err(format!("{block:?} has an edge to the entry"));
            }
            if !std::mem::replace(&mut seen[edge.target], true) {
                blocks.push(edge.target);
            }
        }
    }
    Ok(blocks)
}

/// Checks that no two lists share a position, which passes rely on when they edit lists in place.
fn check_lists(func: &Function, blocks: &[Block]) -> Verdict {
    let mut taken_values = vec![false; func.lists.len()];
    let mut taken_edges = vec![false; func.edges.len()];
    let take = |taken: &mut [bool], list: List| {
        list.positions()
            .all(|position| !std::mem::replace(&mut taken[position], true))
    };
    for &block in blocks {
        let data = func[block];
        let calls = func
            .body(block)
            .iter()
            .filter_map(|&value| match func[value] {
                Inst::Call(_, list) => Some(list),
                _ => None,
            });
        let returned = if let Exit::Return(list) | Exit::TailCall(_, list) = data.exit {
            list
        } else {
            List::EMPTY
        };
        let arguments = func.edges(block).iter().map(|edge| edge.args);
        let mut lists = [data.params, data.body, returned]
            .into_iter()
            .chain(calls)
            .chain(arguments);
        if !lists.all(|list| take(&mut taken_values, list)) || !take(&mut taken_edges, data.edges) {
            return Err(format!("a list of {block:?} overlaps another"));
        }
    }
    Ok(())
}

/// Returns the original of every value, without walking any chain of copies twice.
fn originals(func: &Function) -> Result<IdVec<Value, Value>, String> {
    let mut originals: IdVec<Value, Value> = func.values.ids().collect();
    let mut chain = Vec::new();
    for mut value in func.values.ids() {
        while let Inst::Copy(next) = func[value] {
            if chain.len() > func.values.len() {
                return Err(format!("{value:?} is a copy of itself"));
            }
            chain.push(value);
            value = originals[next];
        }
        chain.drain(..).for_each(|copy| originals[copy] = value);
    }
    Ok(originals)
}

/// A block and an index in it. Parameters are at 0, and the body starts at 1.
type Place = (Block, usize);

/// Returns where each value is defined, and checks that it may be defined there.
fn places(func: &Function, blocks: &[Block]) -> Result<IdVec<Value, Option<Place>>, String> {
    let mut places = IdVec::filled(func.values.len(), None);
    for &block in blocks {
        let params = func.params(block).iter().map(|value| (value, 0));
        for (&value, index) in params.chain(func.body(block).iter().zip(1..)) {
            let fault = match func[value] {
                _ if places[value].replace((block, index)).is_some() => "is placed twice",
                inst if inst.is_constant() => "is a constant",
                Inst::Copy(_) => continue,
                Inst::Param if index > 0 => "is a parameter in a body",
                inst if index == 0 && inst != Inst::Param => "is no parameter",
                _ => continue,
            };
            return Err(format!("{value:?} in {block:?} {fault}"));
        }
    }
    Ok(places)
}

struct Verifier<'a> {
    func: &'a Function,
    signatures: &'a Signatures,
    originals: IdVec<Value, Value>,
    places: IdVec<Value, Option<Place>>,
    dominators: Dominators,
}

impl Verifier<'_> {
    fn types(&self, values: &[Value]) -> impl Iterator<Item = Ty> {
        values.iter().map(|&value| self.func.ty(value))
    }

    fn check_block(&self, block: Block) -> Verdict {
        let func = self.func;
        // This is the call that a `Result` may refer to here.
        let mut call = None;
        let mut latest_call = None;
        for (&value, index) in func.body(block).iter().zip(1..) {
            let inst = func[value];
            let ty = func.ty(value);
            let mut verdict = match inst {
                Inst::Copy(_) => continue,
                Inst::Result(of, _) => demand(call == Some(of), "does not follow its call"),
                Inst::Relocated(root) => match latest_call {
                    _ if !self.is_well_typed(inst, ty) => demand(false, "has the wrong types"),
                    Some(call) => self.check_use(root, (block, call)),
                    None => demand(false, "follows no call"),
                },
                _ => {
                    call = matches!(inst, Inst::Call(..)).then_some(value);
                    latest_call = call.map(|_| index).or(latest_call);
                    demand(self.is_well_typed(inst, ty), "has the wrong types")
                }
            };
            if !matches!(inst, Inst::Result(..)) {
                inst.for_each_operand(&func.lists, |operand| {
                    if verdict.is_ok() {
                        verdict = self.check_use(operand, (block, index));
                    }
                });
            }
            verdict.map_err(|fault| format!("{value:?} = {ty:?} {inst:?} in {block:?} {fault}"))?;
        }
        self.check_exit(block)
            .map_err(|fault| format!("the exit of {block:?} {fault}"))
    }

    /// Checks that `operand` has a value, and that its definition dominates the place of the use.
    fn check_use(&self, operand: Value, (block, index): Place) -> Verdict {
        let value = self.originals[operand];
        let ty = self.func.ty(value);
        let fault = match (self.func[value], self.places[value]) {
            _ if ty == Ty::Void => "has no result",
            _ if ty != self.func.ty(operand) => "has a copy of another type",
            (Inst::Bits(bits), _) if bits & !ty.width().mask() != 0 => "has too many bits",
            (Inst::Bits(_), _) if ty.is_vector() => "is a scalar constant",
            (Inst::Lanes(..), _) if !ty.is_vector() => "is a vector constant",
            (Inst::Global(..) | Inst::Slot(..), _) if ty != Ty::Long => "is no long",
            (inst, _) if inst.is_constant() => return Ok(()),
            (_, None) => "is in no reachable block",
            (_, Some((defining, at))) if defining == block && at >= index => "comes later",
            (_, Some((defining, _))) if !self.dominators.dominates(defining, block) => {
                "does not dominate it"
            }
            _ => return Ok(()),
        };
        Err(format!("uses {value:?}, which {fault}"))
    }

    fn check_exit(&self, block: Block) -> Verdict {
        let func = self.func;
        let edges = func.edges(block);
        let is_sound = match func[block].exit {
            Exit::Jump => edges.len() == 1,
            Exit::Branch(condition) => edges.len() == 2 && func.ty(condition) == Ty::Word,
            Exit::Switch(index, table) => {
                let are_edges = func.tables[table]
                    .iter()
                    .all(|&it| (it as usize) < edges.len());
                !edges.is_empty() && are_edges && func.ty(index).is_int()
            }
            Exit::Return(list) => {
                let declared = self.signatures[func.signature].result.map(|it| it.ty());
                let fits = list.is_empty() || self.types(&func[list]).eq(declared);
                edges.is_empty() && (func.calls_lowered || fits)
            }
            Exit::TailCall(signature, list) => {
                let signature = &self.signatures[signature];
                let result = signature.result.map_or(Ty::Void, |it| it.ty());
                edges.is_empty()
                    && self.call_fits(signature, list, result)
                    && signature.convention == self.signatures[func.signature].convention
            }
            Exit::Trap => edges.is_empty(),
        };
        demand(is_sound, "has the wrong edges or operands")?;
        let mut operands = Vec::new();
        func.for_each_exit_operand(block, |operand| operands.push(operand));
        for edge in edges {
            let target = edge.target;
            let params = self.types(func.params(target));
            if !self.types(&func[edge.args]).eq(params) {
                return Err(format!("does not match the parameters of {target:?}"));
            }
            operands.extend(&func[edge.args]);
        }
        operands
            .iter()
            .try_for_each(|&operand| self.check_use(operand, (block, usize::MAX)))
    }

    fn is_well_typed(&self, inst: Inst, ty: Ty) -> bool {
        use Ty::{Long, Void, Word};
        let of = |value| self.func.ty(value);
        match inst {
            Inst::Get(var) => ty == self.func.vars[var],
            Inst::Set(var, value) => ty == Void && of(value) == self.func.vars[var],
            Inst::Unary(_, a) | Inst::Binary(_, a, _) | Inst::Compare(_, a, _)
                if of(a).is_vector() =>
            {
                false
            }
            Inst::Unary(op, a) => unary_fits(op, of(a), ty),
            Inst::Binary(op, a, b) => {
                of(a) == ty && of(b) == op.second_type(ty) && binary_fits(op, ty)
            }
            Inst::Compare(cond, a, b) => {
                ty.is_int() && of(a) == of(b) && of(a).is_float() == cond.is_float()
            }
            Inst::Select(condition, a, b) => of(condition) == Word && of(a) == ty && of(b) == ty,
            Inst::Overflows(it, a, b) => {
                ty.is_int()
                    && of(a).is_int()
                    && of(a) == of(b)
                    && matches!(it.op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul)
            }
            Inst::Pair(a, b) => ty == Ty::Double && [a, b].map(of) == [Ty::Single; 2],
            Inst::Fma(a, b, c) => ty.is_float() && [a, b, c].map(of) == [ty; 3],
            Inst::Atomic {
                width,
                expected,
                value,
                address,
                ..
            } => [of(expected), of(value), ty] == [Ty::int(width); 3] && of(address) == Long,
            Inst::Vector(op, lane, operands) => self.vector_fits(op, lane, operands, ty),
            Inst::Fence(_) | Inst::EndVectors => ty == Void,
            Inst::StackRestore(address) | Inst::Keep(address) => ty == Void && of(address) == Long,
            Inst::StackSave | Inst::ThreadLocal(_) => ty == Long,
            Inst::Load { access, offset, .. } | Inst::Store { access, offset, .. }
                if offset != 0 && matches!(access.mode, Mode::Atomic(_)) =>
            {
                false
            }
            Inst::Load {
                access, address, ..
            } => of(address) == Long && access_fits(access, ty),
            Inst::Store {
                access,
                value,
                address,
                ..
            } => {
                ty == Void
                    && of(address) == Long
                    && !access.signed
                    && access_fits(access, of(value))
            }
            Inst::Blit { from, to, .. } => ty == Void && of(from) == Long && of(to) == Long,
            Inst::Alloc(a) | Inst::Relocated(a) => ty == Long && of(a) == Long,
            Inst::Call(signature, list) => self.call_fits(&self.signatures[signature], list, ty),
            Inst::VaStart(list) => ty == Void && of(list) == Long,
            Inst::VaArg(list) => ty != Void && !ty.is_vector() && of(list) == Long,
            // These fit any type. `places` and `check_block` check where they may stand.
            Inst::Bits(_) | Inst::Global(..) | Inst::Slot(..) | Inst::Undefined => true,
            Inst::Lanes(..) | Inst::Param | Inst::Copy(_) | Inst::Result(..) => true,
        }
    }

    /// Whether a vector operation exists for its lane, and has the types that it takes and gives.
    fn vector_fits(&self, op: VectorOp, lane: Lane, operands: [Value; 3], ty: Ty) -> bool {
        let func = self.func;
        let vector = match op.scalar_result(lane) {
            Some(_) => func.ty(operands[0]),
            None => ty,
        };
        let taken = match (op, ty) {
            (VectorOp::Join, Ty::V256) => Ty::V128,
            (VectorOp::LowerHalf, Ty::V128) => Ty::V256,
            (VectorOp::Join | VectorOp::LowerHalf, _) => return false,
            _ => vector,
        };
        let fits = |at| func.ty(operands[at]) == op.scalar_operand(lane, at).unwrap_or(taken);
        let has_indices = || {
            let indices = func.as_lanes(self.originals[operands[2]]);
            indices.is_some_and(|it| it.to_le_bytes().iter().all(|&index| index < 32))
        };
        vector.is_vector()
            && op.allows(lane)
            && ty == op.scalar_result(lane).unwrap_or(vector)
            && (0..op.arity()).all(fits)
            && (op != VectorOp::Shuffle || has_indices())
            && Inst::vector(op, lane, &operands) == Inst::Vector(op, lane, operands)
    }

    /// Whether a call with these operands and a result of type `ty` agrees with its signature.
    fn call_fits(&self, signature: &Signature, list: List, ty: Ty) -> bool {
        let mut types = self.types(&self.func[list]);
        types.next() == Some(Ty::Long)
            && (self.func.calls_lowered
                || types.eq(signature.params.iter().map(|it| it.ty()))
                    && ty == signature.result.map_or(Ty::Void, |it| it.ty()))
    }
}

fn unary_fits(op: UnaryOp, from: Ty, to: Ty) -> bool {
    use UnaryOp::*;
    match op {
        Neg | Abs => from == to,
        SignExtend8 | ZeroExtend8 | SignExtend16 | ZeroExtend16 => from == Ty::Word && to.is_int(),
        SignExtend32 | ZeroExtend32 => (from, to) == (Ty::Word, Ty::Long),
        Truncate => (from, to) == (Ty::Long, Ty::Word),
        LowSingle | HighSingle => (from, to) == (Ty::Double, Ty::Single),
        FloatResize => from.is_float() && to.is_float() && from != to,
        FloatToSigned | FloatToUnsigned | SaturateToSigned | SaturateToUnsigned => {
            from.is_float() && to.is_int()
        }
        SignedToFloat | UnsignedToFloat => from.is_int() && to.is_float(),
        Cast => to != Ty::Void && from.width() == to.width() && from.is_float() != to.is_float(),
        ByteSwap | CountLeadingZeros | CountTrailingZeros | CountOnes => from == to && to.is_int(),
        Sqrt | Floor | Ceil | RoundToZero | RoundToEven => from == to && to.is_float(),
    }
}

fn binary_fits(op: BinaryOp, ty: Ty) -> bool {
    match op {
        BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div => true,
        BinaryOp::Min | BinaryOp::Max => true,
        BinaryOp::CopySign => ty.is_float(),
        _ => ty.is_int(),
    }
}

/// Whether a load or store may move a value of type `ty`. Only integers can be wider than the
/// memory.
fn access_fits(access: Access, ty: Ty) -> bool {
    let is_narrow = access.width < ty.width();
    if is_narrow {
        ty.is_int()
    } else {
        ty != Ty::Void && access.width == ty.width() && !access.signed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Id;
    use crate::ir::{BlockData, Cond, Edge, SigId, Symbol, Width};

    /// The entry branches to a side block and to a join. The side negates a constant, and passes
    /// the result on to the join's parameter.
    struct Sample {
        func: Function,
        side: Block,
        join: Block,
        negation: Value,
    }

    fn sample() -> Sample {
        let mut func = Function::new(Symbol::new(0), SigId::new(0));
        let [entry, side, join] = [(); 3].map(|()| func.blocks.push(BlockData::EMPTY));
        let one = func.bits(1, Ty::Word);
        let negation = func.add(Inst::Unary(UnaryOp::Neg, one), Ty::Word);
        let param = func.add(Inst::Param, Ty::Word);
        func.blocks[join].params = func.lists.add(&[param]);
        func.set_body(side, &[negation]);
        let mut edge = |target, args: &[Value]| Edge::new(target, func.lists.add(args));
        let branch = [edge(side, &[]), edge(join, &[one])];
        let jump = edge(join, &[negation]);
        func.set_exit(entry, Exit::Branch(one), &branch);
        func.set_exit(side, Exit::Jump, &[jump]);
        Sample {
            func,
            side,
            join,
            negation,
        }
    }

    fn verdict(change: fn(&mut Sample)) -> Verdict {
        let mut sample = sample();
        change(&mut sample);
        let signatures = Signatures::default();
        signatures.push(Signature::default());
        verify(&sample.func, &signatures)
    }

    #[test]
    fn a_snapshot_sees_a_change_to_any_field_of_an_instruction() {
        let Sample {
            mut func, negation, ..
        } = sample();
        let one = func.bits(1, Ty::Word);
        let mut with = |inst| {
            func[negation] = inst;
            Snapshot::of(&func)
        };
        let compare = |cond| Inst::Compare(cond, one, one);
        assert!(with(compare(Cond::Eq)) == with(compare(Cond::Eq)));
        assert!(with(compare(Cond::Eq)) != with(compare(Cond::Ne)));
        let store = |offset| Inst::store(Access::plain(Width::Word), one, one, offset);
        assert!(with(store(0)) != with(store(4)));
    }

    #[test]
    fn each_broken_rule_is_named() {
        assert_eq!(verdict(|_| ()), Ok(()));
        let is_named = |fault, change| assert!(verdict(change).unwrap_err().contains(fault));
        is_named("placed twice", |it| {
            it.func.set_body(it.join, &[it.negation])
        });
        is_named("no reachable block", |it| it.func.set_body(it.side, &[]));
        is_named("overlaps", |it| {
            it.func.blocks[it.join].body = it.func[it.side].body
        });
        is_named("wrong edges", |it| {
            it.func.blocks[it.side].exit = Exit::Trap
        });
        is_named("parameters of", |it| {
            it.func.blocks[it.join].params = List::EMPTY
        });
        is_named("copy of itself", |it| {
            it.func[it.negation] = Inst::Copy(it.negation)
        });
        is_named("a constant", |it| it.func[it.negation] = Inst::Bits(2));
        is_named("its call", |it| {
            it.func[it.negation] = Inst::Result(it.negation, 1)
        });
        is_named("wrong types", |it| {
            it.func[it.negation] = Inst::Alloc(it.negation)
        });
        is_named("comes later", |it| {
            it.func[it.negation] = Inst::Unary(UnaryOp::Neg, it.negation)
        });
        is_named("to the entry", |it| it.func.edges[2].target = Block::new(0));
        is_named("not dominate", |it| {
            let late = it
                .func
                .add(Inst::Unary(UnaryOp::Neg, it.negation), Ty::Word);
            it.func.set_body(it.join, &[late]);
        });
    }
}
