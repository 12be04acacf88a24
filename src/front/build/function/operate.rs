//! Turns the builder's values into the checker's operands, and applies rows of the table of
//! operations to them.

use super::{DeferredCheck, Function};
use crate::front::build::value::{Kind, fit};
use crate::front::build::{Type, Value, rows};
use crate::front::check::function::{Fault, Operand, OperandKind};
use crate::front::syntax::{Builds, Operation};
use crate::ir::{self, Mode, Ty, UnaryOp};

impl Function {
    /// Returns the operand for a value where a `wanted` is needed. It checks that a result is this
    /// function's, and that a constant fits, as a signed number if `is_signed`.
    #[inline]
    pub(super) fn operand(&mut self, value: Value, wanted: Type, is_signed: bool) -> Operand {
        let held = value.held();
        let mut span = self.sites.here();
        let kind = match value.kind {
            Kind::Result {
                mut id,
                block,
                origin,
                ..
            } if let Some(own) = self.own(origin, "this value belongs to another function") => {
                span = own;
                if !self.plainly_dominates(block) {
                    self.deferred.push((
                        self.checker.block(),
                        DeferredCheck::Dominates(block),
                        span,
                    ));
                }
                if self.checker.func.ty(id) != held {
                    // `with_type` has changed its type.
                    let kind = OperandKind::Truncatable(id);
                    id = self.checker.operand(Operand { kind, span }, held);
                }
                match self.checker.func.as_bits(id) {
                    Some(bits) if held == wanted.held() => OperandKind::Bits(bits),
                    _ => OperandKind::Value(id),
                }
            }
            Kind::Result { .. } => OperandKind::Faulty,
            Kind::Bits(bits) if value.ty() == wanted => OperandKind::Bits(bits as u64),
            Kind::Bits(bits) => match fit(bits, held, wanted, is_signed) {
                Some(bits) => OperandKind::Bits(bits),
                None => self.misfit(value, wanted),
            },
            Kind::Lanes(bytes, _) if wanted == Type::Vector => {
                OperandKind::Value(self.checker.func.lanes(u128::from_le_bytes(bytes), held))
            }
            Kind::Lanes(..) => self.misfit(value, wanted),
            Kind::Ellipsis => {
                self.break_rule("`ELLIPSIS` can only stand among the arguments of a call");
                OperandKind::Faulty
            }
        };
        Operand { kind, span }
    }

    /// Reports a constant that does not fit its type.
    #[cold]
    fn misfit(&mut self, value: Value, wanted: Type) -> OperandKind {
        let message = format!("the constant {value} does not fit in `{wanted}`");
        self.checker.fault(Fault::Other(self.sites.here(), message));
        OperandKind::Faulty
    }

    /// Applies a row, and returns its result. If there is no row, or it cannot have that type of
    /// result, this reports that the operation does not apply to the type `about`.
    #[inline(always)]
    pub(super) fn operate<const N: usize>(
        &mut self,
        row: Option<&Operation>,
        mode: Mode,
        values: [Value; N],
        result: Option<Type>,
        about: Type,
    ) -> Value {
        let ty = result.map_or(Ty::Void, Type::held);
        let result = result.unwrap_or(Type::Word);
        match row {
            Some(operation) if operation.results.contains(ty) => {
                let operand = |at: usize| (&values[at], operation.operand_type(at, ty));
                let usual = match (mode, N) {
                    (Mode::Plain, 1) => {
                        self.usual_of_one(operation.builds, mode, operand(0), result)
                    }
                    (Mode::Plain, 2) => {
                        self.usual_of_two(operation.builds, mode, [0, 1].map(operand), ty)
                    }
                    _ => None,
                };
                if let Some(value) = usual {
                    return value;
                }
                let id = self.operate_in_full(operation, mode, &values, ty);
                self.value(id, result)
            }
            _ => self.misapplied(about, result),
        }
    }

    /// Emits a load or a unary operation by the fast path, if the table has a row for it and
    /// [`Self::usual_value`] accepts the operand as its type. Otherwise it emits nothing and
    /// returns `None`. The row must allow `mode` and `result`.
    #[inline(always)]
    pub(super) fn usual_of_one(
        &mut self,
        builds: Builds,
        mode: Mode,
        (a, a_ty): (&Value, Ty),
        result: Type,
    ) -> Option<Value> {
        let a = self.usual_first(builds, a, a_ty, result.held())?;
        let id = self.checker.apply_to_one(builds, mode, a, result.held())?;
        Some(self.value_as(id, result, result.held()))
    }

    /// Works as [`Self::usual_of_one`] does, for a binary operation, a comparison or a store.
    #[inline(always)]
    pub(super) fn usual_of_two(
        &mut self,
        builds: Builds,
        mode: Mode,
        [(a, a_ty), (b, b_ty)]: [(&Value, Ty); 2],
        result: Ty,
    ) -> Option<Value> {
        let a = self.usual_first(builds, a, a_ty, result)?;
        let b = self.usual_value(b, b_ty)?;
        let id = self.checker.apply_to_two(builds, mode, a, b, result)?;
        Some(self.value_as(id, Type::of(result), result))
    }

    /// Returns the IR value of an operation's first operand, if the fast path can go on with it.
    #[inline(always)]
    fn usual_first(&mut self, builds: Builds, a: &Value, ty: Ty, result: Ty) -> Option<ir::Value> {
        rows::find(builds, ty)?;
        let a = self.usual_value(a, ty)?;
        // An operation on constants may have to be folded.
        let may_fold = result.is_float() && self.checker.func.as_bits(a).is_some();
        (!may_fold).then_some(a)
    }

    /// Returns the IR value for an operand where a `wanted` is needed, by either path. A byte or a
    /// half is wanted only of a value that has that type.
    #[inline(always)]
    pub(super) fn checked_value(&mut self, value: &Value, wanted: Type) -> ir::Value {
        match self.usual_value(value, wanted.held()) {
            Some(id) => id,
            None => self.checked_value_in_full(value, wanted),
        }
    }

    #[inline(never)]
    pub(super) fn checked_value_in_full(&mut self, &value: &Value, wanted: Type) -> ir::Value {
        let operand = self.operand(value, wanted, false);
        self.checker.operand(operand, wanted.held())
    }

    /// Returns the IR value for an operand that needs no further check as a `ty`, or else `None`.
    /// That is a result of this type whose block is known to dominate the current one, a constant
    /// of this type, or an integer constant that fits a signed word. It records no fault, so the
    /// general path can start afresh.
    #[inline(always)]
    pub(super) fn usual_value(&mut self, value: &Value, ty: Ty) -> Option<ir::Value> {
        let is_integer = |ty| matches!(ty, Ty::Word | Ty::Long);
        match value.kind {
            Kind::Result {
                id,
                block,
                origin,
                made_as,
                ..
            } => {
                let is_made = self.plainly_dominates(block);
                let has_type = made_as == ty && value.held() == ty;
                (has_type && is_made && self.sites.is_own(origin)).then_some(id)
            }
            Kind::Bits(bits)
                if value.held() == ty
                    || is_integer(value.held())
                        && is_integer(ty)
                        && i32::try_from(bits).is_ok() =>
            {
                Some(self.checker.bits(bits as u64, ty))
            }
            _ => None,
        }
    }

    /// Emits any operation of the table, with every check.
    #[inline(never)]
    fn operate_in_full(
        &mut self,
        operation: &Operation,
        mode: Mode,
        values: &[Value],
        ty: Ty,
    ) -> ir::Value {
        let span = self.sites.here();
        let mut operands = [Operand {
            kind: OperandKind::Faulty,
            span,
        }; 3];
        for (at, &value) in values.iter().enumerate() {
            let wanted = match operation.operand_type(at, ty) {
                // The only operand with no type is the size of a `blit`.
                Ty::Void => Type::Long,
                ty => Type::of(ty),
            };
            operands[at] = self.operand(value, wanted, rows::is_signed(operation.builds));
        }
        let operands = &operands[..values.len()];
        self.checker.operate(operation, mode, operands, ty, span)
    }

    /// Reports that an operation does not apply to `about`, and returns an undefined `result`.
    #[cold]
    pub(super) fn misapplied(&mut self, about: Type, result: Type) -> Value {
        let mut message = format!("this operation does not apply to `{about}`");
        if about == Type::Vector {
            message += "; operations on lanes have their own methods, such as `vector_binary`";
        }
        self.checker.fault(Fault::Other(self.sites.here(), message));
        self.nothing(result)
    }

    /// Applies the row that has this `builds` and whose first operand has the type `first`.
    #[inline(never)]
    pub(super) fn compute<const N: usize>(
        &mut self,
        builds: Builds,
        first: Ty,
        values: [Value; N],
        result: Type,
    ) -> Value {
        let about = values.first().map_or(result, |it| it.ty());
        let row = rows::find(builds, first);
        self.operate(row, Mode::Plain, values, Some(result), about)
    }

    /// Applies a unary operator to a value, taken as its own type.
    pub(super) fn transform(&mut self, op: UnaryOp, value: Value, result: Type) -> Value {
        self.compute(Builds::Unary(op), value.held(), [value], result)
    }

    /// Returns a byte or a half extended to fill its word, and any other value unchanged.
    #[inline]
    pub(super) fn extended(&mut self, value: Value) -> Value {
        match value.ty().extension() {
            Some(extension) => self.transform(extension, value, value.ty()),
            None => value,
        }
    }
}
