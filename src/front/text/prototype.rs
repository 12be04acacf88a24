//! The grammar of parameters and arguments.

use super::keyword::*;
use super::scanner::{Parsed, Scanner};
use crate::front::syntax::{Name, Problem, Span, extend};
use crate::ir::{AbiType, Signature, Ty, UnaryOp};

impl<'s> Scanner<'s> {
    #[inline(always)]
    pub fn passed(&mut self, what: &str) -> Parsed<(AbiType<Span>, Span)> {
        if self.peek() == b':' {
            let span = self.name(b':', what)?.span;
            return Ok((AbiType::Aggregate(span), span));
        }
        let word = self.short_word();
        let scalar = match word.key {
            W => AbiType::Base(Ty::Word),
            L => AbiType::Base(Ty::Long),
            S => AbiType::Base(Ty::Single),
            D => AbiType::Base(Ty::Double),
            SB => AbiType::SubWord(UnaryOp::SignExtend8),
            UB => AbiType::SubWord(UnaryOp::ZeroExtend8),
            SH => AbiType::SubWord(UnaryOp::SignExtend16),
            UH => AbiType::SubWord(UnaryOp::ZeroExtend16),
            _ => return Err(self.unread(word).expected(what)),
        };
        Ok((scalar, word.span))
    }

    /// The name of the aggregate at a span.
    pub fn aggregate_at(&self, span: Span) -> Name<'s> {
        Name {
            bytes: self.text[span.range()][1..].into(),
            span,
            is_quoted: false,
        }
    }

    /// Reads up to the next element of a list whose `(` has been read, and adds its type. It is
    /// false at the end of the list.
    #[inline(always)]
    pub fn next_passed(&mut self, signature: &mut Signature<Span>, is_call: bool) -> Parsed<bool> {
        loop {
            let is_first = signature.params.is_empty() && signature.named.is_none();
            if !is_first && !self.eat(b',') && self.peek() != b')' {
                return Err(self.expected("`,` or `)`"));
            } else if self.eat(b')') {
                return Ok(false);
            } else if signature.named.is_some() && !is_call {
                return Err(self.expected("`)` after `...`"));
            }
            let (next, span) = if let Some(span) = (self.peek() == b'.')
                .then(|| self.eat_word(ELLIPSIS))
                .flatten()
            {
                (None, span)
            } else if let Some(span) = (self.peek() == b'e').then(|| self.eat_word(ENV)).flatten() {
                (Some(AbiType::Env), span)
            } else {
                self.passed("a type such as `w`, or `)`")
                    .map(|(ty, span)| (Some(ty), span))?
            };
            extend(signature, next, is_call).map_err(|rule| Problem::new(span, rule))?;
            if next.is_some() {
                return Ok(true);
            }
        }
    }
}
