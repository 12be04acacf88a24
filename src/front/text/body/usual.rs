//! The reader's fast path, which takes the lines that front ends write most in one tight loop.
//!
//! A line is *usual* if it is a common instruction, spelt with one blank between its tokens. For
//! such a line this tells the checker just what the full grammar would. It reports no syntax error,
//! but gives up, and the grammar reads the line again from its start. So until it has seen a whole
//! line, it does only what the grammar can safely repeat: it numbers labels, and fetches operands
//! that are valid.
//!
//! Each function that reads a line, or the rest of one, returns the offset after it, or `None` to
//! give up. Those that are not inlined take an offset and not a cursor, so that the caller's cursor
//! can stay in registers.

use super::line::Line;
use super::signatures::Packed;
use super::{Body, BodyScratch};
use crate::front::check::function::{Call, LabelRef, Operand, OperandKind};
use crate::front::syntax::{Builds, Operation, Span};
use crate::front::text::keyword::{self, CALL, DBGLOC, HLT, JMP, JNZ, Key, PHI, RET};
use crate::front::text::scanner::Word;
use crate::image::SourcePosition;
use crate::ir::{Exit, Mode, Ty, Value};

/// The `%x =w` before an instruction.
#[derive(Clone, Copy)]
struct Destination {
    name: Word,
    ty: Ty,
}

impl<'a> Body<'a> {
    /// Reads lines for as long as they are usual, and leaves the scanner at the first that is not.
    #[inline(never)]
    pub(super) fn usual_lines(&mut self) {
        let mut start = self.scanner.offset();
        while let Some(next) = self.usual_line(start) {
            start = next;
        }
        self.scanner.resume(start);
    }

    /// Reads the line at `start`, choosing how by its first byte.
    #[inline(always)]
    fn usual_line(&mut self, start: usize) -> Option<usize> {
        let mut line = self.windows.line(start)?;
        let first = line.peek()?;
        if first == b'%' {
            let Some(name) = line.short_name() else {
                return self.usual_long_assignment(start);
            };
            let ty = line.result_type()?;
            self.usual_instruction(line, Some(Destination { name, ty }))
        } else if first > b'@' {
            self.usual_instruction(line, None)
        } else if first == b'@' {
            self.usual_label(start)
        } else {
            self.usual_spacing(start)
        }
    }

    /// Reads a line that assigns a temporary whose name has eight letters or more.
    #[inline(never)]
    fn usual_long_assignment(&mut self, start: usize) -> Option<usize> {
        let mut line = self.windows.line(start)?;
        let name = line.token(b'%')?;
        if !line.is_name(name) {
            return None;
        }
        let ty = line.result_type()?;
        self.usual_instruction(line, Some(Destination { name, ty }))
    }

    /// Passes over indentation, line ends and comments.
    #[inline(never)]
    fn usual_spacing(&mut self, start: usize) -> Option<usize> {
        self.scanner.resume(start);
        self.scanner.skip_newlines();
        let end = self.scanner.offset();
        (end > start).then_some(end)
    }

    /// Reads an instruction from its keyword on. `to` is what the line assigns.
    #[inline(always)]
    fn usual_instruction(&mut self, mut line: Line, to: Option<Destination>) -> Option<usize> {
        if !self.own.checker.is_in_block() {
            return None;
        }
        let word = line.short_token()?;
        let Some(operation) = keyword::operation(word.key) else {
            let rest = line.offset();
            return match (word.key, to) {
                (CALL, None) => self.usual_call(word.span, None),
                (CALL, Some(to)) => self.usual_call_to(word.span, to.name.key, to.name.span, to.ty),
                (JNZ, None) => self.usual_branch(rest),
                (JMP, None) => self.usual_jump(rest),
                (HLT, None) => self.usual_halt(rest),
                (RET, None) => self.usual_return(rest),
                (DBGLOC, None) => self.usual_position(word.span),
                (PHI, Some(to)) => self.usual_phi(word.span, to.name.key, to.name.span, to.ty),
                _ => None,
            };
        };
        let ty = to.map_or(Ty::Void, |it| it.ty);
        if !operation.results.contains(ty) {
            return None;
        }
        line.expect(b" ")?;
        let (value, end) = self.usual_operation(line, operation, ty)?;
        if let Some(to) = to {
            self.assign_usual(to, value);
        }
        Some(end)
    }

    /// Reads and emits the operands of an operation of the table. Returns its value, and the offset
    /// after the line.
    #[inline(always)]
    fn usual_operation(
        &mut self,
        mut line: Line,
        operation: &Operation,
        ty: Ty,
    ) -> Option<(Value, usize)> {
        match operation.builds {
            Builds::Alloc(align) => return self.usual_slot(line.offset(), align),
            _ if operation.scalar_count > 2 => return None,
            _ => {}
        }
        if ty.is_float() && matches!(line.peek()?, b'0'..=b'9' | b'-') {
            // An operation on literals may have to be folded, which is left to the grammar.
            return None;
        }
        let a = self.usual_value(&mut line, operation.operand_type(0, ty))?;
        if operation.scalar_count < 2 {
            let end = line.end()?;
            let checker = &mut self.own.checker;
            let value = checker.apply_to_one(operation.builds, Mode::Plain, a, ty)?;
            return Some((value, end));
        }
        line.expect(b", ")?;
        let b = self.usual_value(&mut line, operation.operand_type(1, ty))?;
        let end = line.end()?;
        let checker = &mut self.own.checker;
        let value = checker.apply_to_two(operation.builds, Mode::Plain, a, b, ty)?;
        Some((value, end))
    }

    /// Reads the literal size of an `alloc`. Returns the slot's address, and the offset after the
    /// line.
    #[inline(never)]
    fn usual_slot(&mut self, start: usize, align: u32) -> Option<(Value, usize)> {
        let mut line = self.windows.line(start)?;
        let size = line.integer()?;
        let span = line.span_from(start);
        let end = line.end()?;
        Some((self.own.checker.fixed_alloc(size, align, span)?, end))
    }

    /// Assigns a line's value to its destination, which is most often a new temporary.
    #[inline(always)]
    fn assign_usual(&mut self, Destination { name, ty }: Destination, value: Value) {
        let BodyScratch { checker, temps, .. } = &mut *self.own;
        match temps.find(name, self.scanner.text) {
            Ok(temp) => checker.assign(temp, name.span, value, ty),
            Err(vacancy) => {
                let temp = temps.insert(vacancy, name);
                checker.assign_new(temp, name.span, value, ty);
            }
        }
    }

    /// Reads an operand, and returns its value if it is valid as a `ty`. A short temporary and an
    /// unsigned integer are read inline.
    #[inline(always)]
    fn usual_value(&mut self, line: &mut Line, ty: Ty) -> Option<Value> {
        let mut ahead = *line;
        if ahead.eat(b"%") {
            if let Some(name) = ahead.short_token()
                && !ahead.is_in_name()
            {
                *line = ahead;
                let temp = self.own.temps.find(name, &[]).ok()?;
                return self.own.checker.valid_use(temp, ty);
            }
        } else if let Some(bits) = ahead.natural() {
            *line = ahead;
            return Some(self.own.checker.bits(bits, ty));
        }
        let (value, length) = self.rarer_value(line.offset(), ty)?;
        line.skip(length as usize);
        Some(value)
    }

    /// Works as [`Self::usual_value`] does for any other operand, and also returns its length.
    #[inline(never)]
    fn rarer_value(&mut self, start: usize, ty: Ty) -> Option<(Value, u32)> {
        let mut line = self.windows.line(start)?;
        let Operand { kind, span } = self.usual_operand(&mut line)?;
        let checker = &mut self.own.checker;
        let value = match kind {
            OperandKind::Temp(temp) => checker.valid_use(temp, ty)?,
            OperandKind::Global(symbol) if ty == Ty::Long => checker.global(symbol),
            OperandKind::Bits(bits) => checker.func.bits(bits, ty),
            _ => return None,
        };
        Some((value, span.range().len() as u32))
    }

    /// Reads a temporary that has been named before, an integer or a global, and checks no type.
    #[inline(always)]
    fn usual_operand(&mut self, line: &mut Line) -> Option<Operand> {
        let start = line.offset();
        let kind = match line.peek()? {
            b'%' => {
                let name = line.token(b'%')?;
                if line.is_in_name() {
                    return None;
                }
                OperandKind::Temp(self.own.temps.find(name, self.scanner.text).ok()?)
            }
            b'$' => {
                let (span, symbol) = self.global_at(start)?;
                line.skip(span.range().len());
                OperandKind::Global(symbol)
            }
            _ => OperandKind::Bits(line.integer()?),
        };
        let span = line.span_from(start);
        Some(Operand { kind, span })
    }

    /// Reads a label, and adds it if it is new.
    #[inline(always)]
    fn usual_target(&mut self, line: &mut Line) -> Option<LabelRef> {
        let name = line.token(b'@')?;
        let label = match self.own.labels.find(name, self.scanner.text) {
            Ok(label) => label,
            Err(vacancy) if line.is_name(name) => self.own.labels.insert(vacancy, name),
            Err(_) => return None,
        };
        Some((label, name.span))
    }

    #[inline(never)]
    fn usual_label(&mut self, start: usize) -> Option<usize> {
        let mut line = self.windows.line(start)?;
        let target = self.usual_target(&mut line)?;
        let end = line.end()?;
        self.start_block(target);
        Some(end)
    }

    /// Returns a cursor on an instruction's first operand, given the offset at which its keyword
    /// ends.
    #[inline(always)]
    fn operands_after(&self, word_end: usize) -> Option<Line<'a>> {
        let mut line = self.windows.line(word_end)?;
        line.expect(b" ")?;
        Some(line)
    }

    #[inline(never)]
    fn usual_jump(&mut self, start: usize) -> Option<usize> {
        let mut line = self.operands_after(start)?;
        let target = self.usual_target(&mut line)?;
        let end = line.end()?;
        self.own.checker.leave(Exit::Jump, &[target]);
        Some(end)
    }

    #[inline(never)]
    fn usual_branch(&mut self, start: usize) -> Option<usize> {
        let mut line = self.operands_after(start)?;
        let condition = self.usual_value(&mut line, Ty::Word)?;
        line.expect(b", ")?;
        let yes = self.usual_target(&mut line)?;
        line.expect(b", ")?;
        let no = self.usual_target(&mut line)?;
        let end = line.end()?;
        self.own.checker.leave(Exit::Branch(condition), &[yes, no]);
        Some(end)
    }

    #[inline(never)]
    fn usual_return(&mut self, start: usize) -> Option<usize> {
        let mut line = self.windows.line(start)?;
        let mut operand = None;
        if line.eat(b" ") {
            operand = Some(self.usual_operand(&mut line)?);
        }
        let end = line.end()?;
        self.own.checker.ret(operand);
        Some(end)
    }

    #[inline(never)]
    fn usual_halt(&mut self, start: usize) -> Option<usize> {
        let end = self.windows.line(start)?.end()?;
        self.own.checker.halt(None);
        Some(end)
    }

    /// Reads a `dbgloc`, whose keyword is at `word`.
    #[inline(never)]
    fn usual_position(&mut self, word: Span) -> Option<usize> {
        let mut line = self.operands_after(word.range().end)?;
        let mut position = SourcePosition {
            file: self.head.debug_file(word).ok()?,
            line: line.coordinate()?,
            column: 0,
        };
        if line.eat(b", ") {
            position.column = line.coordinate()?;
        }
        let end = line.end()?;
        self.own.checker.move_to(position);
        Some(end)
    }

    /// Reads a phi, whose keyword is at `word`. The other arguments are its [`Destination`].
    #[inline(never)]
    fn usual_phi(&mut self, word: Span, key: Key, span: Span, ty: Ty) -> Option<usize> {
        let to = Destination {
            name: Word { key, span },
            ty,
        };
        let mut line = self.operands_after(word.range().end)?;
        self.own.arms.clear();
        while self.own.arms.is_empty() || line.eat(b", ") {
            let label = self.usual_target(&mut line)?;
            line.expect(b" ")?;
            let operand = self.usual_operand(&mut line)?;
            self.own.arms.push((label, operand));
        }
        let end = line.end()?;
        let value = self.own.checker.phi(to.ty, word, &self.own.arms);
        self.assign_usual(to, value);
        Some(end)
    }

    /// Reads a call that has a result. It takes the [`Destination`] in parts, or else every line
    /// would have to build one in memory.
    #[inline(never)]
    fn usual_call_to(&mut self, word: Span, key: Key, span: Span, ty: Ty) -> Option<usize> {
        let name = Word { key, span };
        self.usual_call(word, Some(Destination { name, ty }))
    }

    /// Reads a call whose arguments and result are all of base types. Its keyword is at `word`.
    #[inline(never)]
    fn usual_call(&mut self, word: Span, to: Option<Destination>) -> Option<usize> {
        let mut line = self.operands_after(word.range().end)?;
        let start = line.offset();
        let callee = self.usual_value(&mut line, Ty::Long)?;
        let callee_span = line.span_from(start);
        self.own.values.clear();
        self.own.values.push(callee);
        let result = to.map_or(Ty::Void, |it| it.ty);
        let mut signature = Packed::new(result);
        line.expect(b"(")?;
        let mut has_more = !line.eat(b")");
        while has_more {
            if let Some(ty) = line.argument_type() {
                signature = signature.with_argument(ty)?;
                let value = self.usual_value(&mut line, ty)?;
                self.own.values.push(value);
            } else {
                line.expect(b"...")?;
                signature = signature.with_ellipsis()?;
            }
            has_more = line.eat(b", ");
            if !has_more {
                line.expect(b")")?;
            }
        }
        let end = line.end()?;

        let own = &mut *self.own;
        let call = Call {
            callee: None,
            signature: own.signatures.of_packed(signature, self.declared),
            span: word,
            callee_span,
            is_tail: false,
            result: to.map(|it| own.temp(it.name, self.scanner.text)),
        };
        let value = own.checker.call_values(call, &own.values, result);
        if let (Some(to), Some(temp), Some(value)) = (to, call.result, value) {
            own.checker.assign(temp, to.name.span, value, to.ty);
        }
        Some(end)
    }
}
