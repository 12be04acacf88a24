//! The grammar of the lists of parameters and arguments, which headers and calls share.

use super::keyword::*;
use super::scanner::{Parsed, Scanner};
use crate::front::syntax::{Problem, Span, extend};
use crate::ir::{AbiType, Signature, Ty, UnaryOp};

impl Scanner<'_> {
    /// Reads the type of a parameter, an argument or a result, and returns it with its span. An
    /// aggregate is left as the span of its name. An error says that `what` was expected.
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
            V => AbiType::Base(Ty::V128),
            _ => return Err(self.unread(word).expected(what)),
        };
        Ok((scalar, word.span))
    }

    /// Reads the type of the next element of a list whose `(` has been read, and adds it to
    /// `signature`, as well as any `...` before it. The caller then reads the name or operand. At
    /// the end of the list this reads the `)` and returns false.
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
            let (next, span) = match self.peek() {
                b'.' if let Some(span) = self.eat_word(ELLIPSIS) => (None, span),
                b'e' if let Some(span) = self.eat_word(ENV) => (Some(AbiType::Env), span),
                _ => {
                    let (ty, span) = self.passed("a type such as `w`, or `)`")?;
                    (Some(ty), span)
                }
            };
            extend(signature, next, is_call).map_err(|rule| Problem::new(span, rule))?;
            if next.is_some() {
                return Ok(true);
            }
        }
    }
}
