//! The full grammar of `call`, with its prefixes, and of `syscall`. A call spells its own
//! signature, by the type before each argument.
//!
//! The *full* grammar reads the lines that the [fast path](super::usual) gives up on. It gathers a
//! call in the buffers of `self.own`, a [`BodyScratch`]: `written` is the signature with aggregates
//! still as names, and `signature` is the same with those names resolved.

use super::{Assignment, Body, BodyScratch};
use crate::front::check::function::{Call, Operand, OperandKind};
use crate::front::syntax::{Results, Span};
use crate::front::text::keyword::{CALL, TAILCC};
use crate::front::text::scanner::{Parsed, Word};
use crate::ir::{AbiType, Convention, Signature, Ty, Value};

/// What the words before `call` say.
#[derive(Clone, Copy, Default)]
pub(super) struct CallKind {
    pub convention: Convention,
    pub is_tail: bool,
    pub is_leaf: bool,
}

impl CallKind {
    pub fn of(convention: Convention) -> CallKind {
        CallKind {
            convention,
            ..CallKind::default()
        }
    }
}

impl Body<'_> {
    /// Reads a call after the keyword `leaf`, which is `word`.
    pub(super) fn leaf_call(
        &mut self,
        word: Word,
        assignment: Option<Assignment>,
    ) -> Parsed<Option<Value>> {
        let mut kind = CallKind {
            is_leaf: true,
            ..CallKind::default()
        };
        if self.scanner.eat_word(TAILCC).is_some() {
            kind.convention = Convention::Tail;
        }
        if self.scanner.eat_word(CALL).is_none() {
            return Err(self
                .scanner
                .expected("`call` or `tailcc call` after `leaf`"));
        }
        self.call(word, assignment, kind)
    }

    /// Reads a call, after the keyword `word`. Returns its value, or `None` for a tail call.
    pub(super) fn call(
        &mut self,
        word: Word,
        assignment: Option<Assignment>,
        kind: CallKind,
    ) -> Parsed<Option<Value>> {
        let CallKind {
            convention,
            is_tail,
            is_leaf,
        } = kind;
        self.own.operands.clear();
        self.own.written.clear();
        self.own.written.convention = convention;
        self.push_operand()?;
        self.scanner.expect(b'(', "`(`")?;
        while self.scanner.next_passed(&mut self.own.written, true)? {
            self.push_operand()?;
        }
        let BodyScratch {
            written, signature, ..
        } = &mut *self.own;
        let mut resolve = |ty: &AbiType<Span>| {
            ty.map(|&span| {
                let name = self.scanner.aggregate_at(span);
                self.declared
                    .type_in(self.head, &name, self.surroundings, &mut self.log)
            })
        };
        signature.result = if is_tail {
            self.declared.module.signatures[self.head.signature].result
        } else {
            assignment.map(|it| resolve(&it.passed))
        };
        signature.params.clear();
        signature.params.extend(written.params.iter().map(resolve));
        signature.named = written.named;
        signature.is_system = false;
        signature.is_leaf = is_leaf;
        signature.convention = convention;
        Ok(self.make_call(word, assignment, is_tail))
    }

    /// Reads a `syscall`, after the keyword `word`. It becomes a call whose callee is zero, and
    /// whose arguments are the number and the operands.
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

    /// Emits the call whose operands and signature are in the buffers.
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
            span: word.span,
            callee_span: operands[0].span,
            is_tail,
            result: assignment.map(|it| it.temp),
        };
        let types = signature.params.iter().map(AbiType::ty);
        let arguments = operands[1..].iter().copied().zip(types);
        let result = signature.result.map_or(Ty::Void, |it| it.ty());
        checker.call(call, operands[0], arguments, result)
    }

    #[inline(always)]
    pub(super) fn push_operand(&mut self) -> Parsed<()> {
        let operand = self.operand()?;
        self.own.operands.push(operand);
        Ok(())
    }
}
