//! Checks the operations on vectors, and makes their IR. Operands come in the IL's order, with the
//! indices of lanes among them as literals.

use super::{Checker, Fault, Operand, OperandKind};
use crate::base::Id;
use crate::front::syntax::Span;
use crate::ir::{Inst, Lane, Ty, Value, VectorOp};

/// How many bytes a vector has, and so how many indices a `shuffle` takes.
const BYTES: u8 = Lane::Byte.count();

impl Checker {
    /// Emits an operation that the IL has a name for, and returns its value. Any index in `op`
    /// itself is ignored.
    pub fn vector(
        &mut self,
        mut op: VectorOp,
        lane: Lane,
        operands: &[Operand],
        span: Span,
    ) -> Value {
        self.has_instructions = true;
        let ty = op.scalar_result(lane).unwrap_or(Ty::V128);
        if !op.with_index(0).allows(lane) {
            self.fault(Fault::LacksLane(span, op, lane));
            return self.undefined(ty);
        }
        let count = match op {
            VectorOp::Shuffle => 2 + usize::from(BYTES),
            _ => op.arity() + usize::from(op.index().is_some()),
        };
        if operands.len() != count {
            self.miscount(op.name().unwrap_or_default(), count, operands, span);
            return self.undefined(ty);
        }
        let mut values = [Value::new(0); 3];
        let mut next = 0;
        for (at, value) in values[..op.arity()].iter_mut().enumerate() {
            if op == VectorOp::Shuffle && at == 2 {
                let indices = operands[next..].iter().map(|&it| self.index(it, 2 * BYTES));
                let bits = Lane::Byte.join(indices.map(u64::from));
                *value = self.func.lanes(bits, Ty::V128);
                break;
            }
            let wanted = op.scalar_operand(lane, at).unwrap_or(Ty::V128);
            *value = self.operand(operands[next], wanted);
            next += 1;
            if op.index().is_some() && at == 0 {
                op = op.with_index(self.index(operands[next], lane.count()));
                next += 1;
            }
        }
        if op == VectorOp::Splat
            && let Some(bits) = self.literal(values[0])
        {
            return self.func.lanes(lane.repeat(bits), ty);
        }
        self.instruct(Inst::vector(op, lane, &values), ty)
    }

    /// Makes a vector from a scalar for each lane. The constants among them make a literal, into
    /// which the others are inserted.
    pub fn lanes(&mut self, lane: Lane, operands: &[Operand], span: Span) -> Value {
        self.has_instructions = true;
        let count = usize::from(lane.count());
        if operands.len() != count {
            self.miscount(&format!("lanes.{}", lane.letter()), count, operands, span);
            return self.undefined(Ty::V128);
        }
        let mut scalars = [Value::new(0); BYTES as usize];
        for (scalar, &operand) in scalars.iter_mut().zip(operands) {
            *scalar = self.operand(operand, lane.ty());
        }
        let scalars = &scalars[..count];
        let bits = lane.join(scalars.iter().map(|&it| self.literal(it).unwrap_or(0)));
        let mut vector = self.func.lanes(bits, Ty::V128);
        for (index, &scalar) in (0..).zip(scalars) {
            if self.literal(scalar).is_none() {
                let insert = Inst::vector(VectorOp::Insert(index), lane, &[vector, scalar]);
                vector = self.emit(insert, Ty::V128);
            }
        }
        vector
    }

    /// Returns the bits of a constant scalar. It looks through the copies that the builder makes,
    /// since the printed IL would read back without them.
    fn literal(&self, scalar: Value) -> Option<u64> {
        self.func.as_bits(self.func.resolve(scalar))
    }

    /// Returns an index, which must be a literal below `limit`. After a fault it is zero.
    fn index(&mut self, Operand { kind, span }: Operand, limit: u8) -> u8 {
        let message = match kind {
            OperandKind::Bits(bits) if bits < limit.into() => return bits as u8,
            OperandKind::Bits(_) => format!("this index must be from 0 to {}", limit - 1),
            _ => format!("this index must be a constant, from 0 to {}", limit - 1),
        };
        self.fault(Fault::Other(span, message));
        0
    }

    /// Reports that the operation `name` lacks its `count` operands, at the first extra one if
    /// there is any.
    #[cold]
    fn miscount(&mut self, name: &str, count: usize, operands: &[Operand], span: Span) {
        let wanted = match (name, count) {
            ("shuffle", _) => format!("two vectors and {BYTES} indices, which is {count} operands"),
            (_, 1) => "1 operand".into(),
            _ => format!("{count} operands"),
        };
        let message = format!("`{name}` takes {wanted}, not {}", operands.len());
        let span = operands.get(count).map_or(span, |it| it.span);
        self.fault(Fault::Other(span, message));
    }
}
