//! The full grammar of operands and labels.

use super::{A_TEMPORARY, Body};
use crate::front::check::function::{LabelRef, Operand, OperandKind, Temp};
use crate::front::syntax::{Problem, Span};
use crate::front::text::keyword::{EXTERN, THREAD};
use crate::front::text::scanner::Parsed;
use crate::ir::Symbol;

impl Body<'_> {
    /// Reads a temporary's name, and adds the temporary if it is new.
    #[inline(always)]
    pub(super) fn temp(&mut self) -> Parsed<(Temp, Span)> {
        let name = self.scanner.name(b'%', A_TEMPORARY)?;
        Ok((self.own.temp(name, self.scanner.text), name.span))
    }

    #[inline(always)]
    pub(super) fn label(&mut self) -> Parsed<LabelRef> {
        let name = self.scanner.name(b'@', "a label")?;
        Ok((self.own.labels.intern(name, self.scanner.text), name.span))
    }

    /// Reads a comma and a label.
    #[inline]
    pub(super) fn next_label(&mut self) -> Parsed<LabelRef> {
        self.scanner.expect(b',', "`,` and a label")?;
        self.label()
    }

    #[inline(always)]
    pub(super) fn operand(&mut self) -> Parsed<Operand> {
        let (kind, span) = if self.scanner.peek() == b'%' {
            let (temp, span) = self.temp()?;
            (OperandKind::Temp(temp), span)
        } else if self.scanner.at_integer() {
            let number = self.scanner.integer()?;
            (OperandKind::Bits(number.bits), number.span)
        } else {
            self.float_or_global()?
        };
        Ok(Operand { kind, span })
    }

    /// Returns the global whose token starts at `offset`, which skimming has already resolved. The
    /// search starts from the last one found, and goes back only when a line is read again.
    #[inline(always)]
    pub(super) fn global_at(&mut self, offset: usize) -> Option<(Span, Symbol)> {
        let globals = &self.head.globals;
        while self.global + 1 < globals.len() && globals[self.global].0.range().start < offset {
            self.global += 1;
        }
        while globals.get(self.global)?.0.range().start > offset {
            self.global = self.global.checked_sub(1)?;
        }
        let (span, symbol) = globals[self.global];
        (span.range().start == offset).then_some((span, symbol))
    }

    /// Reads a float, or a global with any `thread` and `extern` before it.
    fn float_or_global(&mut self) -> Parsed<(OperandKind, Span)> {
        if self.scanner.at_float() {
            let number = self.scanner.float()?;
            return Ok((OperandKind::Bits(number.bits), number.span));
        }
        let mut kind: fn(_) -> _ = OperandKind::Global;
        while self.scanner.peek() != b'$' {
            let word = self.scanner.word();
            match word.key {
                THREAD => kind = OperandKind::ThreadLocal,
                EXTERN => {}
                _ => {
                    let what = "a temporary, a number or a global";
                    return Err(self.scanner.unread(word).expected(what));
                }
            }
        }
        if let Some((span, symbol)) = self.global_at(self.scanner.offset()) {
            self.scanner.resume(span.range().end);
            return Ok((kind(symbol), span));
        }
        // Skimming has found every name that is well formed, unless an earlier error misled it.
        let span = self.scanner.global()?;
        Err(Problem::new(span, "expected a blank before this name"))
    }
}
