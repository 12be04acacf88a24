//! The builder's methods for operations on vectors.

use super::Function;
use crate::front::build::{Comparison, Lane, Type, Value, VectorBinary, VectorUnary};
use crate::front::check::function::{Operand, OperandKind};
use crate::ir::{self, BinaryOp, Cond, Ty, VectorOp};

impl Function {
    /// Applies an operator to the lanes of two vectors, or of a vector and the count of a shift.
    /// `lane` is that of the operands.
    #[track_caller]
    pub fn vector_binary(
        &mut self,
        operator: VectorBinary,
        lane: Lane,
        a: impl Into<Value>,
        b: impl Into<Value>,
    ) -> Value {
        self.start();
        let op = operator.op();
        let mut b = b.into();
        if matches!(op, VectorOp::Shift(_)) && b.held() == Ty::Long {
            // The count is taken modulo the width, so only its low word matters.
            b = b.with_type(Type::Word);
        }
        self.vector(op, lane.op(), &[a.into(), b], &[])
    }

    /// Applies an operator to the lanes of a vector. `lane` is that of the operand.
    #[track_caller]
    pub fn vector_unary(
        &mut self,
        operator: VectorUnary,
        lane: Lane,
        vector: impl Into<Value>,
    ) -> Value {
        self.start();
        self.vector(operator.op(), lane.op(), &[vector.into()], &[])
    }

    /// Compares two vectors lane by lane. A lane of the result is all ones if the relation holds,
    /// and zero if not.
    #[track_caller]
    pub fn vector_compare(
        &mut self,
        relation: Comparison,
        lane: Lane,
        a: impl Into<Value>,
        b: impl Into<Value>,
    ) -> Value {
        self.start();
        let cond = relation.cond(lane.op().is_float());
        if matches!(cond, Cond::Ordered | Cond::Unordered) {
            self.break_rule(
                "vectors have no such relation; a NaN is a lane that is `Ne` to itself",
            );
            return self.nothing(Type::Vector);
        }
        self.vector(
            VectorOp::Compare(cond),
            lane.op(),
            &[a.into(), b.into()],
            &[],
        )
    }

    /// Returns `a * b + c` in each float lane, rounded only once.
    #[track_caller]
    pub fn vector_fma(
        &mut self,
        lane: Lane,
        a: impl Into<Value>,
        b: impl Into<Value>,
        c: impl Into<Value>,
    ) -> Value {
        self.start();
        self.vector(
            VectorOp::Fma,
            lane.op(),
            &[a.into(), b.into(), c.into()],
            &[],
        )
    }

    /// Returns the vector that has each bit of `yes` where `mask` has a one, and of `no` elsewhere.
    #[track_caller]
    pub fn bit_select(
        &mut self,
        mask: impl Into<Value>,
        yes: impl Into<Value>,
        no: impl Into<Value>,
    ) -> Value {
        self.start();
        let values = [mask.into(), yes.into(), no.into()];
        self.vector(VectorOp::BitSelect, ir::Lane::BITS, &values, &[])
    }

    /// Returns a vector with `scalar` in every lane. It is a constant if `scalar` is.
    ///
    /// A lane of bytes or halves takes the low bits of a word. A constant must fit the lane, as a
    /// signed or an unsigned number.
    #[track_caller]
    pub fn splat(&mut self, lane: Lane, scalar: impl Into<Value>) -> Value {
        self.start();
        self.vector(VectorOp::Splat, lane.op(), &[scalar.into()], &[])
    }

    /// Returns a vector of these scalars, of which there must be one for each lane. Each is taken
    /// as by [`splat`](Self::splat).
    #[track_caller]
    pub fn lanes(&mut self, lane: Lane, scalars: &[Value]) -> Value {
        self.start();
        let lane = lane.op();
        let operands = Vec::from_iter(scalars.iter().map(|&it| self.element(it, lane)));
        let id = self.checker.lanes(lane, &operands, self.sites.here());
        self.vector_result(id, lane)
    }

    /// Returns lane number `index` of a vector. A byte or a half comes out as a word, extended with
    /// zeros.
    #[track_caller]
    pub fn extract(&mut self, lane: Lane, vector: impl Into<Value>, index: u8) -> Value {
        self.start();
        self.vector(VectorOp::Extract(0), lane.op(), &[vector.into()], &[index])
    }

    /// Returns a vector with lane number `index` replaced by `scalar`, which is taken as by
    /// [`splat`](Self::splat).
    #[track_caller]
    pub fn insert(
        &mut self,
        lane: Lane,
        vector: impl Into<Value>,
        index: u8,
        scalar: impl Into<Value>,
    ) -> Value {
        self.start();
        let values = [vector.into(), scalar.into()];
        self.vector(VectorOp::Insert(0), lane.op(), &values, &[index])
    }

    /// Returns the bytes that `indices` choose. Those of `a` are numbered from 0 to 15, and those
    /// of `b` from 16 to 31.
    #[track_caller]
    pub fn shuffle(
        &mut self,
        a: impl Into<Value>,
        b: impl Into<Value>,
        indices: [u8; 16],
    ) -> Value {
        self.start();
        self.vector(
            VectorOp::Shuffle,
            ir::Lane::BITS,
            &[a.into(), b.into()],
            &indices,
        )
    }

    /// Returns the bytes of `vector` that the bytes of `indices` choose at run time. An index over
    /// 15 gives zero.
    #[track_caller]
    pub fn swizzle(&mut self, vector: impl Into<Value>, indices: impl Into<Value>) -> Value {
        self.start();
        self.vector(
            VectorOp::Swizzle,
            ir::Lane::BITS,
            &[vector.into(), indices.into()],
            &[],
        )
    }

    /// Returns a word whose bit `n` is the top bit of the integer in lane `n`.
    #[track_caller]
    pub fn signs(&mut self, lane: Lane, vector: impl Into<Value>) -> Value {
        self.start();
        self.vector(VectorOp::Signs, lane.op(), &[vector.into()], &[])
    }

    /// Does [`Self::binary`] on vectors, which have only the operators that need no lanes.
    pub(super) fn bitwise(&mut self, op: BinaryOp, values: [Value; 2]) -> Value {
        let op = match op {
            BinaryOp::And => VectorOp::And,
            BinaryOp::Or => VectorOp::Or,
            BinaryOp::Xor => VectorOp::Xor,
            _ => return self.misapplied(Type::Vector, Type::Vector),
        };
        self.vector(op, ir::Lane::BITS, &values, &[])
    }

    /// Emits an operation. `indices` are those of its lane, or of a shuffle's bytes.
    fn vector(&mut self, op: VectorOp, lane: ir::Lane, values: &[Value], indices: &[u8]) -> Value {
        let span = self.sites.here();
        let mut operands = Vec::with_capacity(values.len() + indices.len());
        for (at, &value) in values.iter().enumerate() {
            operands.push(match op.scalar_operand(lane, at) {
                None => self.operand(value, Type::Vector, false),
                Some(ty) if matches!(op, VectorOp::Shift(_)) => {
                    self.operand(value, Type::of(ty), false)
                }
                Some(_) => self.element(value, lane),
            });
        }
        let literal = |&index: &u8| Operand {
            kind: OperandKind::Bits(index.into()),
            span,
        };
        // The IL has the index of `insert` before its scalar.
        let at = if op.index().is_some() {
            1
        } else {
            values.len()
        };
        operands.splice(at..at, indices.iter().map(literal));
        let id = self.checker.vector(op, lane, &operands, span);
        self.vector_result(id, lane)
    }

    /// Returns the operand for a scalar that goes into a lane.
    fn element(&mut self, scalar: Value, lane: ir::Lane) -> Operand {
        let is_negative = scalar.bits().is_some_and(i64::is_negative);
        let wanted = match lane {
            ir::Lane::Byte if is_negative => Type::SignedByte,
            ir::Lane::Byte => Type::UnsignedByte,
            ir::Lane::Half if is_negative => Type::SignedHalf,
            ir::Lane::Half => Type::UnsignedHalf,
            _ => Type::of(lane.ty()),
        };
        self.operand(scalar, wanted, false)
    }

    /// Wraps the result of an operation. A literal becomes a constant, which any block can use.
    fn vector_result(&self, id: ir::Value, lane: ir::Lane) -> Value {
        match self.checker.func.as_lanes(id) {
            Some(bits) => Value::vector(bits, lane),
            None => self.value(id, Type::of(self.checker.func.ty(id))),
        }
    }
}
