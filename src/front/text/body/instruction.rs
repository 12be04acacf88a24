//! The full grammar of instructions: the operations of the table, phis, terminators and `dbgloc`.

use super::call::CallKind;
use super::{Assignment, Body};
use crate::front::check::function::{Fault, Operand, OperandKind};
use crate::front::syntax::{Builds, Expects, Operation, Problem, Results};
use crate::front::text::keyword::{self, *};
use crate::front::text::scanner::{Parsed, Word};
use crate::image::SourcePosition;
use crate::ir::{Convention, Exit, Mode, Order, Ty, Value, VectorOp};

impl Body<'_> {
    /// Reads an instruction, after its `%x =w` if it has an `assignment`. Returns the value to
    /// assign.
    #[inline(always)]
    pub(super) fn instruction(&mut self, assignment: Option<Assignment>) -> Parsed<Option<Value>> {
        let word = self.scanner.word();
        match keyword::operation(word.key) {
            Some(operation)
                if operation.builds != Builds::Fence && self.own.checker.is_in_block() =>
            {
                self.operate(operation, Mode::Plain, word, assignment)
                    .map(Some)
            }
            _ => self.special(word, assignment),
        }
    }

    /// Reads the operands of an operation of the table, whose name is `word`, and emits it.
    #[inline(always)]
    fn operate(
        &mut self,
        operation: &Operation,
        mode: Mode,
        word: Word,
        assignment: Option<Assignment>,
    ) -> Parsed<Value> {
        if assignment.is_some_and(Assignment::is_vector)
            && VectorOp::named(operation.name.as_bytes()).next().is_some()
        {
            return self.vector(mode, word, assignment);
        }
        self.check_result(word, assignment, operation.results)?;
        let mut operands = [Operand {
            kind: OperandKind::Faulty,
            span: word.span,
        }; 3];
        for (index, &expects) in operation.operands().iter().enumerate() {
            if index > 0 && !self.scanner.eat(b',') {
                return Err(self.wrong_count(operation, "`,`"));
            }
            if expects == Expects::LITERAL && !self.scanner.at_integer() {
                return Err(self.scanner.expected("an integer constant"));
            }
            operands[index] = self.operand()?;
        }
        if self.scanner.peek() == b',' {
            return Err(self.wrong_count(operation, "the end of the line"));
        }
        let ty = assignment.map_or(Ty::Void, |it| it.passed.ty());
        let operands = &operands[..operation.operand_count()];
        let checker = &mut self.own.checker;
        Ok(checker.operate(operation, mode, operands, ty, word.span))
    }

    /// Reads an instruction that has a grammar of its own, a suffix, or a prefix such as
    /// `volatile`. It also reports an instruction that is unknown, or is in no block.
    fn special(&mut self, word: Word, assignment: Option<Assignment>) -> Parsed<Option<Value>> {
        // These may stand even between a terminator and the next label.
        if let DBGVAR | DBGPARAM | DBGBEGIN | DBGEND = word.key {
            self.check_result(word, assignment, Results::NONE)?;
            return self.description(word).map(|()| None);
        }
        if !self.own.checker.is_in_block()
            && !word.span.range().is_empty()
            && !matches!({ self.scanner }.unread(word), it if it.opens_definition())
        {
            // Opening a block makes this one error, not one for each line that follows.
            self.own.checker.open_block(word.span);
            let problem = Problem::new(word.span, "this instruction is in no block");
            return Err(problem.help("a jump ends a block; a label begins one"));
        }
        match word.key {
            CALL => self.call(word, assignment, CallKind::default()),
            TAILCC if self.scanner.eat_word(CALL).is_none() => {
                let problem = self.scanner.expected("`call` after `tailcc`");
                Err(problem.help("a `tail call` has the convention of its function"))
            }
            TAILCC => self.call(word, assignment, CallKind::of(Convention::Tail)),
            LEAF => self.leaf_call(word, assignment),
            PHI => self.phi(word, assignment).map(Some),
            SYSCALL => self.system_call(word, assignment),
            JMP | JNZ | RET | HLT | SWITCHW | SWITCHL | TAIL | DBGLOC | ROOT => {
                self.check_result(word, assignment, Results::NONE)?;
                self.control(word).map(|()| None)
            }
            _ => {
                let (mode, word) = match word.key {
                    VOLATILE => (Mode::Volatile, self.scanner.word()),
                    TRAPPING => (Mode::Trapping, self.scanner.word()),
                    INVARIANT => (Mode::Invariant, self.scanner.word()),
                    ATOMIC => (self.order(), self.scanner.word()),
                    // The ordering of a `fence` follows its name.
                    FENCE => (self.order(), word),
                    _ => (Mode::Plain, word),
                };
                let value = match keyword::operation(word.key) {
                    Some(operation) => self.operate(operation, mode, word, assignment),
                    None => self.vector(mode, word, assignment),
                };
                value.map(Some)
            }
        }
    }

    /// Reads a memory ordering if there is one, and returns the atomic mode. The default is
    /// `seqcst`.
    fn order(&mut self) -> Mode {
        let mut ahead = self.scanner;
        let word = &ahead.text[ahead.word().span.range()];
        for order in Order::ALL {
            if order.name().as_bytes() == word {
                self.scanner = ahead;
                return Mode::Atomic(order);
            }
        }
        Mode::Atomic(Order::SeqCst)
    }

    /// Reads a terminator, a `root` or a `dbgloc`, after its keyword.
    #[inline]
    fn control(&mut self, word: Word) -> Parsed<()> {
        match word.key {
            JMP => {
                let target = self.label()?;
                self.own.checker.leave(Exit::Jump, &[target]);
            }
            JNZ => {
                let condition = self.operand()?;
                let targets = [self.next_label()?, self.next_label()?];
                self.own.checker.branch(condition, targets);
            }
            RET => {
                let mut operand = None;
                if !self.scanner.at_line_end() && self.scanner.peek() != b'}' {
                    operand = Some(self.operand()?);
                }
                self.own.checker.ret(operand);
            }
            HLT => {
                let code = self.scanner.optional_integer()?;
                self.own.checker.halt(code);
            }
            TAIL => {
                if self.scanner.eat_word(CALL).is_none() {
                    return Err(self.scanner.expected("`call` after `tail`"));
                }
                let convention = self.declared.module.signatures[self.head.signature].convention;
                let kind = CallKind {
                    is_tail: true,
                    ..CallKind::of(convention)
                };
                self.call(word, None, kind)?;
            }
            ROOT => loop {
                let (temp, span) = self.temp()?;
                self.own.checker.mark_root(temp, span);
                if !self.scanner.eat(b',') {
                    break;
                }
            },
            DBGLOC => {
                let line = self.coordinate()?;
                let mut column = 0;
                if self.scanner.eat(b',') {
                    column = self.coordinate()?;
                }
                let file = self.head.debug_file(word.span)?;
                self.own
                    .checker
                    .move_to(SourcePosition { file, line, column });
            }
            _ => {
                let index = self.operand()?;
                let default = self.next_label()?;
                let mut cases = Vec::new();
                while self.scanner.eat(b',') {
                    cases.push((self.scanner.integer()?, self.label()?));
                }
                let ty = if word.key == SWITCHW {
                    Ty::Word
                } else {
                    Ty::Long
                };
                self.own.checker.switch(index, ty, default, &cases);
            }
        }
        Ok(())
    }

    /// Reads the arms of a phi, and returns its value.
    fn phi(&mut self, word: Word, assignment: Option<Assignment>) -> Parsed<Value> {
        self.check_result(word, assignment, Results::ANY)?;
        self.own.arms.clear();
        while !self.scanner.at_line_end() && (self.own.arms.is_empty() || self.scanner.eat(b',')) {
            let arm = (self.label()?, self.operand()?);
            self.own.arms.push(arm);
        }
        let ty = assignment.map_or(Ty::Void, |it| it.passed.ty());
        Ok(self.own.checker.phi(ty, word.span, &self.own.arms))
    }

    /// Reads the line or the column of a `dbgloc`.
    fn coordinate(&mut self) -> Parsed<u32> {
        let number = self.scanner.integer()?;
        if number.bits > i32::MAX as u64 {
            return Err(Fault::LargeCoordinate(number.span).into_problem());
        }
        Ok(number.bits as u32)
    }
}
