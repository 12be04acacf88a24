//! Turns values into the checker's operands, and applies the rows of the table of operations.

use super::{Doubt, Function};
use crate::front::build::value::{Kind, fit};
use crate::front::build::{Type, Value, rows};
use crate::front::check::function::{Fault, Operand, OperandKind};
use crate::front::syntax::{Builds, Operation};
use crate::ir::{self, Mode, Ty, UnaryOp};

impl Function {
    /// A value where a `wanted` is needed. A constant has to fit as a signed number if `is_signed`.
    #[inline]
    pub(super) fn operand(&mut self, value: Value, wanted: Type, is_signed: bool) -> Operand {
        let (held, mut span) = (value.held(), self.sites.here());
        let kind = match value.kind {
            Kind::Result {
                mut id,
                block,
                origin,
                ..
            } if let Some(own) = self.own(origin, "this value belongs to another function") => {
                span = own;
                if !self.plainly_dominates(block) {
                    self.doubts
                        .push((self.checker.block(), Doubt::Made(block), span));
                }
                if self.checker.func.ty(id) != held {
                    let kind = OperandKind::Value(id, true);
                    id = self.checker.operand(Operand { kind, span }, held);
                }
                match self.checker.func.as_bits(id) {
                    Some(bits) if held == wanted.held() => OperandKind::Bits(bits),
                    _ => OperandKind::Value(id, false),
                }
            }
            Kind::Result { .. } => OperandKind::Faulty,
            Kind::Bits(bits) if value.ty() == wanted => OperandKind::Bits(bits as u64),
            Kind::Bits(bits) => match fit(bits, held, wanted, is_signed) {
                Some(bits) => OperandKind::Bits(bits),
                None => self.misfit(value, wanted),
            },
            Kind::Ellipsis => {
                self.break_rule("`ELLIPSIS` can only stand among the arguments of a call");
                OperandKind::Faulty
            }
        };
        Operand { kind, span }
    }

    #[cold]
    fn misfit(&mut self, value: Value, wanted: Type) -> OperandKind {
        let message = format!("the constant {value} does not fit in `{wanted}`");
        self.checker.fault(Fault::Other(self.sites.here(), message));
        OperandKind::Faulty
    }

    /// Applies a row, if there is one that has such a result. `about` is the type that chose it.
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
        let id = match row {
            Some(operation) if operation.results.contains(ty) => {
                match self.operate_usually(operation, mode, &values.each_ref(), ty) {
                    Some(id) => id,
                    None => self.operate_in_full(operation, mode, &values, ty),
                }
            }
            _ => return self.misapplied(about, result),
        };
        self.value(id, result)
    }

    /// A shortcut for the operations that need no more checks than [`Self::usual_value`] makes.
    #[inline(always)]
    pub(super) fn operate_usually(
        &mut self,
        operation: &Operation,
        mode: Mode,
        values: &[&Value],
        ty: Ty,
    ) -> Option<ir::Value> {
        if mode != Mode::Plain || matches!(operation.builds, Builds::Alloc(_)) {
            return None;
        }
        let a = self.usual_value(values.first()?, operation.operand_type(0, ty))?;
        if ty.is_float() && self.checker.func.as_bits(a).is_some() {
            // An operation on constants may have to be folded.
            return None;
        }
        match values {
            [_] => self.checker.apply_to_one(operation.builds, mode, a, ty),
            [_, second] => {
                let b = self.usual_value(second, operation.operand_type(1, ty))?;
                self.checker.apply_to_two(operation.builds, mode, a, b, ty)
            }
            _ => None,
        }
    }

    /// The IR of a value that is valid as a `ty` on any path: a result that plainly reaches this
    /// block, or an integer that fits however it is taken. Asking again changes nothing.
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
                // This is the size of a `blit`.
                Ty::Void => Type::Long,
                ty => Type::of(ty),
            };
            operands[at] = self.operand(value, wanted, rows::is_signed(operation.builds));
        }
        let operands = &operands[..values.len()];
        self.checker.operate(operation, mode, operands, ty, span)
    }

    #[cold]
    fn misapplied(&mut self, about: Type, result: Type) -> Value {
        let message = format!("this operation does not apply to `{about}`");
        self.checker.fault(Fault::Other(self.sites.here(), message));
        self.nothing(result)
    }

    /// Applies the operation that builds this from a first operand of the type `first`.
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

    /// Applies an operator to one value, as the type that the value has.
    pub(super) fn transform(&mut self, op: UnaryOp, value: Value, result: Type) -> Value {
        self.compute(Builds::Unary(op), value.held(), [value], result)
    }

    /// A sub-word with the rest of its word filled, or any other value as it is.
    pub(super) fn filled(&mut self, value: Value) -> Value {
        match value.ty().extension() {
            Some(extension) => self.transform(extension, value, value.ty()),
            None => value,
        }
    }
}
