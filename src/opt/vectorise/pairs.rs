//! Revectorisation: runs two iterations of a loop over 128-bit vectors at once, one in each half of
//! a 256-bit vector.
//!
//! The vectoriser treats such a loop as it does any other, with elements of 16 bytes. An operation
//! that works lane by lane stays as it is. One that moves lanes must keep them within their half,
//! which is just what most of AVX2's shuffles do.

use super::Verdict;
use super::lanes::Lanes;
use super::reduction::Reduction;
use crate::ir::{BinaryOp, Inst, Lane, Shift, Side, Ty, Value, VectorOp, Width};
use crate::opt::induction::{Carried, Refusal};

/// `Lookup` gives zero for an index that has this bit.
const NO_BYTE: u8 = 0x80;

impl Lanes<'_> {
    /// Returns the vector that holds a 128-bit value of the loop for both iterations.
    pub(super) fn pair(&mut self, value: Value) -> Verdict<Value> {
        if let Some(invariant) = self.invariant(value) {
            let vector = self.induction.prelude.value(invariant, Ty::V128);
            return Ok(self.join(vector, vector));
        }
        match self.func()[value] {
            Inst::Load { .. } => Ok(self.load(value)?[0]),
            Inst::Vector(op, lane, operands) => self.pair_operation(op, lane, operands),
            Inst::Param => Err(Refusal::Carried),
            _ => Err(Refusal::Operation),
        }
    }

    /// Works as [`Self::pair`] does, but computes each value only once.
    fn operand(&mut self, value: Value) -> Verdict<Value> {
        Ok(self.lanes(value, Width::V128)?[0])
    }

    fn pair_operation(&mut self, op: VectorOp, lane: Lane, operands: [Value; 3]) -> Verdict<Value> {
        use VectorOp::*;
        let [a, b, c] = operands;
        let op = match op {
            Shift(shift) => {
                let count = self.func().as_bits(b).ok_or(Refusal::Operation)?;
                let count = count % u64::from(lane.width().bits());
                let a = self.operand(a)?;
                return self.shift_by(shift, lane.width(), a, count as u8);
            }
            Widen(side) | UWiden(side) if !lane.is_float() => {
                return self.widen_each(a, lane, side, op == Widen(side));
            }
            Shuffle => return self.shuffle_each(a, b, c),
            Swizzle => {
                let [table, indices] = [self.operand(a)?, self.operand(b)?];
                let bias = NO_BYTE - 16;
                let indices = self.with_constant(UAddSat, Width::Byte, indices, bias.into())?;
                return self.op(LookupEach, Lane::BITS, table, indices);
            }
            Interleave(side) => InterleaveEach(side),
            Narrow if matches!(lane, Lane::Half | Lane::Word) => NarrowEach,
            UNarrow if matches!(lane, Lane::Half | Lane::Word) => UNarrowEach,
            _ if op.is_lanewise() => op,
            _ => return Err(Refusal::Operation),
        };
        let mut paired = operands;
        for operand in &mut paired[..op.arity()] {
            *operand = self.operand(*operand)?;
        }
        self.apply(op, lane, &paired[..op.arity()])
    }

    /// Extends the lanes on one side of each half, by interleaving them with zeros or their signs.
    fn widen_each(&mut self, a: Value, lane: Lane, side: Side, is_signed: bool) -> Verdict<Value> {
        let a = self.operand(a)?;
        let upper = if is_signed {
            let top = lane.width().bits() as u8 - 1;
            self.shift_by(Shift::RightSigned, lane.width(), a, top)?
        } else {
            self.constant(0, Width::Byte)
        };
        self.op(VectorOp::InterleaveEach(side), lane, a, upper)
    }

    /// Shuffles each half, by looking up the bytes that come from each operand.
    fn shuffle_each(&mut self, a: Value, b: Value, indices: Value) -> Verdict<Value> {
        let indices = self.func().as_lanes(indices).ok_or(Refusal::Operation)?;
        let mut result = None;
        for (source, start) in [(a, 0), (b, 16)] {
            let own = |index: u8| match index.wrapping_sub(start) {
                within @ 0..16 => within,
                _ => NO_BYTE,
            };
            let own = indices.to_le_bytes().map(own);
            if own == [NO_BYTE; 16] {
                continue;
            }
            let source = self.operand(source)?;
            let func = &mut *self.induction.prelude.func;
            let own = func.lanes(u128::from_le_bytes(own), self.ty);
            let found = self.op(VectorOp::LookupEach, Lane::BITS, source, own)?;
            result = Some(match result {
                Some(earlier) => self.op(VectorOp::Or, Lane::BITS, earlier, found)?,
                None => found,
            });
        }
        result.ok_or(Refusal::Operation)
    }

    /// Adds an accumulator for a reduction of vectors, and returns its value after an iteration.
    pub(super) fn accumulate_pairs(&mut self, reduction: &Reduction) -> Verdict<Value> {
        let (op, lane) = reduction.on_vectors().ok_or(Refusal::Carried)?;
        // The other operations may fold the first value in twice.
        let upper = match reduction.op {
            BinaryOp::Add | BinaryOp::Xor => self.induction.prelude.func.zero(Ty::V128),
            _ => reduction.first,
        };
        let first = self.join(reduction.first, upper);
        let param = self.induction.prelude.func.add(Inst::Param, self.ty);
        let mut next = param;
        for &term in &reduction.terms {
            let term = self.operand(term)?;
            next = self.op(op, lane, next, term)?;
        }
        self.carried.push(Carried { param, first, next });
        Ok(next)
    }

    /// Returns the result of a reduction of vectors, by folding its accumulator's halves together.
    pub(super) fn total_of_pairs(&mut self, reduction: &Reduction, both: Value) -> Verdict<Value> {
        let (op, lane) = reduction.on_vectors().ok_or(Refusal::Carried)?;
        let upper = self.op(VectorOp::Down(16), Lane::BITS, both, both)?;
        let total = self.op(op, lane, both, upper)?;
        let lower = Inst::vector(VectorOp::LowerHalf, Lane::BITS, &[total]);
        Ok(self.push(lower, Ty::V128))
    }
}
