//! Rewrites parameters, calls and returns in terms of their plans' pieces.
//!
//! ```text
//! %r =:pair call $f(:pair %p)     %a =l loadl %p
//!                                 %b =d loadd %p+8
//!                          =>     %x, %y = call $f(%a, %b)
//!                                 storel %x, slot; stored %y, slot+8
//!                                 %r = slot
//! ```
//!
//! It runs before the optimiser, which can then keep a small aggregate in registers. In the IR an
//! aggregate is the address of its memory, and a piece is a scalar or a vector.
//!
//! A *piece* is one register or one stack location of a call.

use super::{Aggregates, Content, Piece, Plans};
use crate::base::List;
use crate::ir::{
    AbiType, BinaryOp, Block, Exit, Function, Inst, Lane, SigId, Signatures, Ty, Value, VectorOp,
    Writer,
};

/// The program's tables, which every step of the rewrite reads.
struct Splitter<'a> {
    plans: &'a Plans,
    signatures: &'a Signatures,
    aggregates: &'a Aggregates,
    reading: Reading,
}

/// How the registers that carry an aggregate are filled from its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// One load fills each piece. Slot promotion takes it apart if the aggregate need not be in
    /// memory.
    ByPiece,
    /// A piece of eight bytes is read as two halves if a field starts in its middle. This serves
    /// code that is not optimised, since a processor stalls on a load that spans two recent stores.
    ByField,
}

/// Rewrites `func` as the module describes.
pub(crate) fn split(
    func: &mut Function,
    plans: &Plans,
    signatures: &Signatures,
    aggregates: &Aggregates,
    reading: Reading,
) {
    func.calls_lowered = true;
    let splitter = Splitter {
        plans,
        signatures,
        aggregates,
        reading,
    };
    let own = func.signature;
    let is_split = |inst| matches!(inst, Inst::Call(signature, _) if !plans[signature].is_plain);
    let splits_own = !plans[own].is_plain;
    let is_tail_split = |block: Block| match func[block].exit {
        Exit::TailCall(signature, _) => !plans[signature].is_plain,
        _ => false,
    };
    if !splits_own
        && !func.blocks().any(is_tail_split)
        && !func.values.iter().any(|value| is_split(value.inst))
    {
        return;
    }
    let mut out = Writer::new(func);
    let result_pointer = if splits_own {
        splitter.params(&mut out)
    } else {
        None
    };
    for block in out.func.blocks() {
        out.rewrite(block, |out, value| match out.func[value] {
            inst @ Inst::Call(signature, operands) if is_split(inst) => {
                splitter.call(out, value, signature, operands)
            }
            _ => out.keep(value),
        });
        if let Exit::Return(values) = out.func[block].exit
            && let [value] = out.func[values]
        {
            let pieces = splitter.results(&mut out, value, result_pointer);
            out.func.set_results(block, &pieces);
        } else if let Exit::TailCall(signature, operands) = out.func[block].exit {
            let pieces = splitter.operands(&mut out, signature, operands, result_pointer);
            out.func
                .set_exit(block, Exit::TailCall(signature, pieces), &[]);
        }
        out.finish(block);
    }
}

impl Splitter<'_> {
    /// Gives the entry block a parameter for each piece, and rebuilds the original parameters from
    /// them. Returns the hidden result pointer, if there is one.
    fn params(&self, out: &mut Writer) -> Option<Value> {
        let entry = out.func.entry();
        let own = out.func.signature;
        let receive = |&piece: &Piece| (piece, out.func.add(Inst::Param, piece.ty));
        let mut received: Vec<_> = self.plans[own].args.iter().map(receive).collect();
        let written = out.func[entry].params;
        out.func
            .set_params(entry, &Vec::from_iter(received.iter().map(|it| it.1)));
        let result_pointer = received
            .extract_if(.., |(piece, _)| piece.content == Content::ResultPointer)
            .next();
        let mut rest = &received[..];
        let written = written.positions().zip(&self.signatures[own].params);
        for (index, (at, &of)) in written.enumerate() {
            let count = rest.iter().take_while(|it| it.0.param == index).count();
            let whole = self.assemble(out, of, &rest[..count]);
            let param = out.func.at(at);
            out.func[param] = Inst::Copy(whole);
            rest = &rest[count..];
        }
        result_pointer.map(|(_, value)| value)
    }

    /// Returns a call's new operands: the callee, and a value for each piece. `result_memory` is
    /// the address to pass if the result is returned in memory.
    fn operands(
        &self,
        out: &mut Writer,
        signature: SigId,
        operands: List,
        result_memory: Option<Value>,
    ) -> List {
        let mut pieces = vec![out.func[operands][0]];
        for piece in &self.plans[signature].args {
            pieces.push(match (piece.content, result_memory) {
                (Content::ResultPointer, Some(memory)) => memory,
                _ => {
                    let of = self.signatures[signature].params[piece.param];
                    self.extract(out, out.func[operands][1 + piece.param], of, piece)
                }
            });
        }
        out.func.list(&pieces)
    }

    /// Replaces the call `value` with one that passes and returns pieces.
    fn call(&self, out: &mut Writer, value: Value, signature: SigId, operands: List) {
        let plan = &self.plans[signature];
        let result = self.signatures[signature].result;
        let is_pointer = |piece: &Piece| piece.content == Content::ResultPointer;
        let result_memory = match result {
            Some(of) if plan.args.iter().any(is_pointer) => Some(self.assemble(out, of, &[])),
            _ => None,
        };
        let operands = self.operands(out, signature, operands, result_memory);
        let ty = plan.results.first().map_or(Ty::Void, |it| it.ty);
        let call = out.push(Inst::Call(signature, operands), ty);
        let receive = |(index, &piece): (usize, &Piece)| match index {
            0 => (piece, call),
            _ => (piece, out.push(Inst::Result(call, index as u8), piece.ty)),
        };
        let received: Vec<_> = plan.results.iter().enumerate().map(receive).collect();
        if let Some(of) = result {
            let whole = result_memory.unwrap_or_else(|| self.assemble(out, of, &received));
            out.func[value] = Inst::Copy(whole);
        }
    }

    /// Returns the pieces with which the function returns `value`. If the result goes in memory, it
    /// is first copied to `result_pointer`.
    fn results(&self, out: &mut Writer, value: Value, result_pointer: Option<Value>) -> Vec<Value> {
        let own = out.func.signature;
        let is_defined = out.func[value] != Inst::Undefined;
        if is_defined
            && let Some(to) = result_pointer
            && let Some(AbiType::Aggregate(id)) = self.signatures[own].result
        {
            out.blit(value, to, self.aggregates[id].size);
        }
        let piece_of = |piece: &Piece| match (result_pointer, self.signatures[own].result) {
            (Some(pointer), _) => pointer,
            (None, Some(of)) if is_defined => self.extract(out, value, of, piece),
            _ => out.func.constant(Inst::Undefined, piece.ty),
        };
        self.plans[own].results.iter().map(piece_of).collect()
    }

    /// Returns the scalar, the vector or the address of the aggregate, that the `received` pieces
    /// make up. With no pieces it returns a new slot for the aggregate.
    fn assemble(&self, out: &mut Writer, of: AbiType, received: &[(Piece, Value)]) -> Value {
        let is_part = |(piece, _): &(Piece, Value)| matches!(piece.content, Content::Part { .. });
        match of {
            AbiType::Aggregate(id) if received.first().is_none_or(is_part) => {
                // The size is rounded up, so that one store can write each part.
                let aggregate = &self.aggregates[id];
                let memory = out.slot(aggregate.size.next_multiple_of(8), aggregate.align);
                for &(piece, value) in received {
                    if let Content::Part { offset, size } = piece.content {
                        out.store_bytes(value, size.next_power_of_two(), memory, offset as i32);
                    }
                }
                memory
            }
            // `tailcc` aligns no argument to more than 16, so the callee moves such a one.
            AbiType::Aggregate(id)
                if let Content::Copy { size, align } = received[0].0.content
                    && align < self.aggregates[id].align =>
            {
                let memory = out.slot(size, self.aggregates[id].align);
                out.blit(received[0].1, memory, size);
                memory
            }
            AbiType::Base(Ty::V128) => assemble_vector(out, received),
            _ => out.convert(received[0].1, of.ty()),
        }
    }

    /// Returns one piece of `value`, which is an argument or a result of type `of`.
    fn extract(&self, out: &mut Writer, value: Value, of: AbiType, piece: &Piece) -> Value {
        match piece.content {
            _ if of == AbiType::Base(Ty::V128) => piece_of_vector(out, value, piece),
            Content::Scalar(Some(extension)) | Content::Packed(extension) => {
                out.unary(extension, piece.ty, value)
            }
            Content::Part { offset, size: 8 } if self.has_two_fields(of, offset) => {
                let is_float = piece.ty.is_float();
                let half = if is_float { Ty::Single } else { Ty::Word };
                let [low, high] = [offset, offset + 4].map(|it| out.load(half, value, it as i32));
                if is_float {
                    return out.push(Inst::Pair(low, high), piece.ty);
                }
                let [low, high] = [low, high].map(|it| out.convert(it, Ty::Long));
                let high = out.binary_with(BinaryOp::Shl, high, 32);
                out.binary(BinaryOp::Or, low, high)
            }
            Content::Part { offset, size } => out.load_bytes(piece.ty, size, value, offset as i32),
            Content::Reference { size, align } => {
                let to = out.slot(size, align);
                out.blit(value, to, size);
                to
            }
            Content::Scalar(None) | Content::Copy { .. } | Content::ResultPointer => {
                out.convert(value, piece.ty)
            }
        }
    }

    /// Returns whether the eight bytes at `offset` of an aggregate are to be read as two halves.
    fn has_two_fields(&self, of: AbiType, offset: u32) -> bool {
        let (Reading::ByField, AbiType::Aggregate(id)) = (self.reading, of) else {
            return false;
        };
        let mut scalars = self.aggregates[id].scalars.iter().flatten();
        scalars.any(|it| it.offset == offset + 4)
    }
}

/// Returns the vector that the `received` pieces make up.
fn assemble_vector(out: &mut Writer, received: &[(Piece, Value)]) -> Value {
    let (first, value) = received[0];
    match first.content {
        Content::Reference { .. } => out.load(Ty::V128, value, 0),
        Content::Part { .. } => {
            let mut vector = out.func.zero(Ty::V128);
            for (&(_, long), lane) in received.iter().zip(0..) {
                vector = out.vector(VectorOp::Insert(lane), Lane::Long, &[vector, long]);
            }
            vector
        }
        _ => value,
    }
}

/// Returns one piece of a vector, which is an argument or a result.
fn piece_of_vector(out: &mut Writer, vector: Value, piece: &Piece) -> Value {
    match piece.content {
        Content::Reference { size, align } => {
            let copy = out.slot(size, align);
            out.store(vector, copy, 0);
            copy
        }
        Content::Part { offset, size } => {
            let lane = (offset / size) as u8;
            out.vector(VectorOp::Extract(lane), Lane::Long, &[vector])
        }
        _ => vector,
    }
}
