//! Calls, and the signatures that they spell.

use super::{Assignment, Body, BodyScratch};
use crate::front::check::function::{Call, Operand, OperandKind};
use crate::front::syntax::{Results, Span};
use crate::front::text::scanner::{Parsed, Word};
use crate::ir::{AbiType, Signature, Ty, Value};

impl Body<'_> {
    pub(super) fn call(
        &mut self,
        word: Word,
        assignment: Option<Assignment>,
        is_tail: bool,
    ) -> Parsed<Option<Value>> {
        self.own.operands.clear();
        self.own.written.clear();
        self.push_operand()?;
        self.scanner.expect(b'(', "`(`")?;
        while self.scanner.next_passed(&mut self.own.written, true)? {
            self.push_operand()?;
        }
        let BodyScratch {
            written, signature, ..
        } = &mut *self.own;
        let mut resolve = |ty: &AbiType<Span>| {
            ty.map(|&it| {
                (self.declared).type_in(
                    self.head,
                    &self.scanner.aggregate_at(it),
                    self.surroundings,
                    &mut self.log,
                )
            })
        };
        signature.result = match is_tail {
            true => self.declared.module.signatures[self.head.signature].result,
            false => assignment.map(|it| resolve(&it.passed)),
        };
        signature.params.clear();
        signature.params.extend(written.params.iter().map(resolve));
        (signature.named, signature.is_system) = (written.named, false);
        Ok(self.make_call(word, assignment, is_tail))
    }

    pub(super) fn system_call(
        &mut self,
        word: Word,
        assignment: Option<Assignment>,
    ) -> Parsed<Option<Value>> {
        if assignment.is_some() {
            self.check_result(word, assignment, Results::LONG)?;
        }
        self.own.operands = vec![Operand {
            kind: OperandKind::Bits(0),
            span: word.span,
        }];
        while self.own.operands.len() == 1 || self.scanner.eat(b',') {
            self.push_operand()?;
        }
        self.own.signature = Signature::system(self.own.operands.len() - 1, assignment.is_some());
        Ok(self.make_call(word, assignment, false))
    }

    fn make_call(
        &mut self,
        word: Word,
        assignment: Option<Assignment>,
        is_tail: bool,
    ) -> Option<Value> {
        let BodyScratch {
            checker,
            operands,
            signature,
            signatures,
            ..
        } = &mut *self.own;
        let call = Call {
            callee: None,
            signature: signatures.of(signature, self.declared),
            spans: [word.span, operands[0].span],
            is_tail,
            result: assignment.map(|it| it.temp),
        };
        let types = signature.params.iter().map(AbiType::ty);
        checker.call(
            call,
            operands[0],
            operands[1..].iter().copied().zip(types),
            signature.result.map_or(Ty::Void, |it| it.ty()),
        )
    }

    #[inline(always)]
    fn push_operand(&mut self) -> Parsed<()> {
        self.operand()
            .map(|operand| self.own.operands.push(operand))
    }
}
