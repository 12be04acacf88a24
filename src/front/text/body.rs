//! The grammar of a function's body. Each line goes to the checker as soon as it is read.

use super::keyword::{self, *};
use super::names::Names;
use super::scanner::{Parsed, Scanner, Word};
use crate::base::HashMap;
use crate::front::check::function::{
    Call, Checker, Fault, Label, Operand, OperandKind, Target, Temp,
};
use crate::front::check::{Declarations, Head, Positions, Strictness, Surroundings};
use crate::front::source::count_line_ends;
use crate::front::syntax::{Builds, Expects, Log, Operation, Problem, Span};
use crate::image::SourcePosition;
use crate::ir::{AbiType, Exit, Function, Mode, Order, SigId, Signature, Symbol, Ty, Value, print};

pub(super) const A_TEMPORARY: &str = "a temporary such as `%x`";

/// Buffers that serve one function after another, of one program.
pub(crate) struct BodyScratch {
    checker: Checker,
    temps: Names<Temp>,
    labels: Names<Label>,
    operands: Vec<Operand>,
    arms: Vec<(Target, Operand)>,
    params: Vec<(Temp, Span)>,
    written: Signature<Span>,
    /// Built here to be looked up, so that a known signature allocates nothing.
    signature: Signature,
    known: HashMap<Signature, SigId>,
    /// The most bytes that a body has had.
    longest: usize,
}

impl BodyScratch {
    /// Unless it has grown too large to keep.
    pub fn for_another_program(mut self: Box<Self>) -> Option<Box<Self>> {
        self.known.clear();
        (self.longest <= 1 << 16).then_some(self)
    }
}

impl Default for BodyScratch {
    fn default() -> BodyScratch {
        BodyScratch {
            checker: Checker::new(),
            temps: Names::new(),
            labels: Names::new(),
            operands: Vec::new(),
            arms: Vec::new(),
            params: Vec::new(),
            written: Signature::default(),
            signature: Signature::default(),
            known: HashMap::default(),
            longest: 0,
        }
    }
}

/// The `%x =w` before an instruction.
#[derive(Clone, Copy)]
pub(super) struct Assignment {
    temp: Temp,
    pub span: Span,
    pub passed: AbiType<Span>,
    pub type_span: Span,
}

pub(super) struct Body<'a> {
    pub scanner: Scanner<'a>,
    head: &'a Head,
    /// Those of the head that are still to come.
    globals: &'a [(Span, Symbol)],
    declared: &'a Declarations,
    surroundings: &'a dyn Surroundings,
    own: &'a mut BodyScratch,
    log: Log,
    /// If the IL's lines are the positions: an offset, and its position.
    line: Option<(usize, SourcePosition)>,
}

/// A temporary's type may depend on a later line. Such a function is read twice.
pub(crate) fn body(
    text: &[u8],
    head: &Head,
    declared: &Declarations,
    surroundings: &dyn Surroundings,
    own: &mut BodyScratch,
    log: &mut Log,
) -> Function {
    own.longest = own.longest.max(head.body.len());
    own.temps.reset(head.size * 2 / 3);
    own.labels.reset(head.size / 4);
    let found = loop {
        let line = match head.positions {
            Positions::Own(file, line) => Some((
                head.body.start,
                SourcePosition {
                    file,
                    line,
                    column: 0,
                },
            )),
            _ => None,
        };
        let scanner = Scanner::new(text, head.body.start);
        let mut body = Body {
            scanner,
            head,
            globals: &head.globals,
            declared,
            surroundings,
            own,
            log: log.clone(),
            line,
        };
        body.read();
        if !body.own.checker.needs_rereading() {
            break body.log;
        }
    };
    *log = found;
    let checker = &mut own.checker;
    for fault in checker.faults.drain(..) {
        let name = || {
            format!(
                "`{}`",
                print::global(&declared.module.symbols[head.symbol].name)
            )
        };
        log.error(|| {
            fault
                .describe(&name(), |span| span.quote(text))
                .in_file(head.file)
        });
    }
    for &(temp, span) in &own.params {
        let used = checker.is_used(temp).then_some(span);
        checker.notes.used_params.push(used);
    }
    let uses_result = |call: &Call| {
        call.result
            .map_or(call.is_tail && checker.result.is_some(), |it| {
                checker.is_used(it)
            })
    };
    declared.check_notes(
        head,
        &checker.notes,
        (Strictness::Lenient, uses_result),
        surroundings,
        log,
    );
    checker.func.take()
}

impl Body<'_> {
    fn read(&mut self) {
        let (signature, checker) = (
            &self.declared.module.signatures[self.head.signature],
            &mut self.own.checker,
        );
        let mut func = Function::new(self.head.symbol, self.head.signature);
        func.reserve(self.head.size, self.head.size / 4);
        checker.begin(func);
        checker.reserve(self.head.size);
        (checker.result, checker.is_variadic) = (
            signature.result.map(|it| it.ty()),
            signature.named.is_some(),
        );
        if let Some((_, position)) = self.line {
            self.move_to(position);
        }
        self.header().expect("it has been read once already");
        while !self.scanner.eat(b'}') {
            let start = self.scanner;
            if let Err(problem) = self.line()
                && !self.recover(start, problem)
            {
                break;
            }
            self.scanner.warn_of_wrapping(&mut self.log);
            self.scanner.skip_newlines();
        }
        self.own.checker.finish();
    }

    fn header(&mut self) -> Parsed<()> {
        self.own.params.clear();
        self.own.written.params.clear();
        self.own.written.named = None;
        while self.scanner.next_passed(&mut self.own.written, false)? {
            let (ty, (temp, span)) = (
                self.own.written.params[self.own.params.len()].ty(),
                self.temp()?,
            );
            let param = self.own.checker.add_param(ty);
            self.own.checker.assign(temp, span, param, ty);
            self.own.params.push((temp, span));
        }
        self.scanner.skip_newlines();
        self.scanner.eat(b'{');
        self.scanner.skip_newlines();
        Ok(())
    }

    /// Moves past a line that could not be read, and tells whether the body goes on.
    #[cold]
    fn recover(&mut self, start: Scanner, problem: Problem) -> bool {
        let name = { start }.name(b'%', "").ok();
        let assigned = name.map(|name| self.own.temps.intern(name, start.text));
        assigned
            .into_iter()
            .for_each(|it| self.own.checker.add_temp(it));
        self.own.checker.damage(assigned);
        if start.is_done() || start.opens_definition() {
            self.log
                .error(|| start.expected("the `}` that ends the function"));
            return false;
        }
        self.log.error(|| problem);
        self.scanner.skip_line();
        !self.log.is_full() && self.scanner.offset() < self.head.body.end
    }

    #[inline(always)]
    fn line(&mut self) -> Parsed<()> {
        if self.line.is_some() {
            self.locate_line();
        }
        match self.scanner.peek() {
            b'@' => self.start_block()?,
            b'%' => {
                let (temp, span) = self.temp()?;
                self.scanner.expect(b'=', "`=` and a type, as in `=w`")?;
                let (passed, type_span) =
                    self.scanner.passed("a type such as `w` after the `=`")?;
                let value = self.instruction(Some(Assignment {
                    temp,
                    span,
                    passed,
                    type_span,
                }))?;
                value
                    .into_iter()
                    .for_each(|it| self.own.checker.assign(temp, span, it, passed.ty()));
            }
            _ => _ = self.instruction(None)?,
        }
        if self.scanner.at_line_end() {
            Ok(())
        } else {
            Err(self.scanner.expected("the end of the line"))
        }
    }

    #[inline]
    fn start_block(&mut self) -> Parsed<()> {
        let (target, checker) = (self.label()?, &mut self.own.checker);
        match checker.is_labelled() {
            true => checker.enter(target),
            false => checker.bind(target),
        }
        if self.scanner.peek() == b'c' && self.scanner.eat_word(COLD).is_some() {
            checker.func.mark_cold(checker.block());
        }
        Ok(())
    }

    #[inline(always)]
    fn instruction(&mut self, assignment: Option<Assignment>) -> Parsed<Option<Value>> {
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

    #[inline(always)]
    fn operate(
        &mut self,
        operation: &Operation,
        mode: Mode,
        word: Word,
        assignment: Option<Assignment>,
    ) -> Parsed<Value> {
        self.check_result(word, assignment, operation.results)?;
        let mut operands = [Operand {
            kind: OperandKind::Faulty,
            span: word.span,
        }; 3];
        for (index, &expects) in operation.operands.iter().enumerate() {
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
        Ok((self.own.checker).operate(
            operation,
            mode,
            &operands[..operation.operands.len()],
            ty,
            word.span,
        ))
    }

    /// An instruction that has a grammar of its own, or a word before it.
    fn special(&mut self, word: Word, assignment: Option<Assignment>) -> Parsed<Option<Value>> {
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
            CALL => self.call(word, assignment, false),
            PHI => self.phi(word, assignment).map(Some),
            SYSCALL => self.system_call(word, assignment),
            JMP | JNZ | RET | HLT | SWITCHW | SWITCHL | TAIL | DBGLOC => {
                self.check_result(word, assignment, &[])?;
                self.control(word).map(|()| None)
            }
            _ => {
                let (mode, word) = match word.key {
                    VOLATILE => (Mode::Volatile, self.scanner.word()),
                    INVARIANT => (Mode::Invariant, self.scanner.word()),
                    ATOMIC => (self.order(), self.scanner.word()),
                    _ => (self.order(), word),
                };
                let operation =
                    keyword::operation(word.key).ok_or_else(|| self.unknown_instruction(word))?;
                self.operate(operation, mode, word, assignment).map(Some)
            }
        }
    }

    fn order(&mut self) -> Mode {
        let mut ahead = self.scanner;
        let word = &ahead.text[ahead.word().span.range()];
        let order = Order::ALL
            .into_iter()
            .find(|it| it.name().as_bytes() == word);
        Mode::Atomic(
            order
                .inspect(|_| self.scanner = ahead)
                .unwrap_or(Order::SeqCst),
        )
    }

    #[inline]
    fn control(&mut self, word: Word) -> Parsed<()> {
        match word.key {
            JMP => {
                let target = self.label()?;
                self.own.checker.leave(Exit::Jump, &[target]);
            }
            JNZ => {
                let (condition, targets) =
                    (self.operand()?, [self.next_label()?, self.next_label()?]);
                self.own.checker.branch(condition, targets);
            }
            RET => {
                let has_operand = !self.scanner.at_line_end() && self.scanner.peek() != b'}';
                let operand = has_operand.then(|| self.operand()).transpose()?;
                self.own.checker.ret(operand);
            }
            HLT => {
                let code = self
                    .scanner
                    .at_integer()
                    .then(|| self.scanner.integer())
                    .transpose()?;
                self.own.checker.halt(code);
            }
            TAIL => {
                self.scanner
                    .eat_word(CALL)
                    .ok_or_else(|| self.scanner.expected("`call` after `tail`"))?;
                self.call(word, None, true)?;
            }
            DBGLOC => {
                let line = self.coordinate()?;
                let column = self
                    .scanner
                    .eat(b',')
                    .then(|| self.coordinate())
                    .transpose()?
                    .unwrap_or(0);
                self.move_to(SourcePosition {
                    file: self.head.debug_file(word.span)?,
                    line,
                    column,
                });
            }
            _ => {
                let (index, default, mut cases) = (self.operand()?, self.next_label()?, Vec::new());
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

    fn call(
        &mut self,
        word: Word,
        assignment: Option<Assignment>,
        is_tail: bool,
    ) -> Parsed<Option<Value>> {
        self.own.operands.clear();
        self.own.written.params.clear();
        self.own.written.named = None;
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

    fn system_call(&mut self, word: Word, assignment: Option<Assignment>) -> Parsed<Option<Value>> {
        if assignment.is_some() {
            self.check_result(word, assignment, &[Ty::Long])?;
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
            known,
            ..
        } = &mut *self.own;
        let id = known.get(signature).copied().unwrap_or_else(|| {
            *known
                .entry(signature.clone())
                .or_insert(self.declared.intern_signature(signature))
        });
        let call = Call {
            callee: None,
            signature: id,
            spans: [word.span, operands[0].span],
            is_tail,
            result: assignment.map(|it| it.temp),
        };
        checker.call(
            call,
            operands,
            signature.params.iter().map(AbiType::ty),
            signature.result.map_or(Ty::Void, |it| it.ty()),
        )
    }

    fn phi(&mut self, word: Word, assignment: Option<Assignment>) -> Parsed<Value> {
        self.check_result(
            word,
            assignment,
            &[Ty::Word, Ty::Long, Ty::Single, Ty::Double],
        )?;
        self.own.arms.clear();
        while !self.scanner.at_line_end() && (self.own.arms.is_empty() || self.scanner.eat(b',')) {
            let arm = (self.label()?, self.operand()?);
            self.own.arms.push(arm);
        }
        let ty = assignment.map_or(Ty::Void, |it| it.passed.ty());
        Ok(self.own.checker.phi(ty, word.span, &self.own.arms))
    }

    fn coordinate(&mut self) -> Parsed<u32> {
        let number = self.scanner.integer()?;
        if number.bits > i32::MAX as u64 {
            return Err(Fault::LargeCoordinate(number.span).describe("", |_| String::new()));
        }
        Ok(number.bits as u32)
    }

    fn locate_line(&mut self) {
        if let Some((offset, mut position)) = self.line.filter(|_| self.scanner.peek() != b'@') {
            position.line +=
                count_line_ends(&self.scanner.text[offset..self.scanner.offset()]) as u32;
            self.line = Some((self.scanner.offset(), position));
            self.move_to(position);
        }
    }

    fn move_to(&mut self, position: SourcePosition) {
        let (func, positions) = (
            &mut self.own.checker.func,
            &self.declared.module.debug.positions,
        );
        if func.loc.is_none_or(|loc| positions[loc] != position) {
            func.loc = Some(positions.push(position));
            func.first_loc = func.first_loc.or(func.loc);
        }
    }

    #[inline(always)]
    fn temp(&mut self) -> Parsed<(Temp, Span)> {
        let name = self.scanner.name(b'%', A_TEMPORARY)?;
        let temp = self.own.temps.intern(name, self.scanner.text);
        self.own.checker.add_temp(temp);
        Ok((temp, name.span))
    }

    #[inline(always)]
    fn label(&mut self) -> Parsed<Target> {
        let name = self.scanner.name(b'@', "a label")?;
        Ok((self.own.labels.intern(name, self.scanner.text), name.span))
    }

    #[inline]
    fn next_label(&mut self) -> Parsed<Target> {
        self.scanner.expect(b',', "`,` and a label")?;
        self.label()
    }

    #[inline(always)]
    fn push_operand(&mut self) -> Parsed<()> {
        self.operand()
            .map(|operand| self.own.operands.push(operand))
    }

    #[inline(always)]
    fn operand(&mut self) -> Parsed<Operand> {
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
                    return Err(self
                        .scanner
                        .unread(word)
                        .expected("a temporary, a number or a global"));
                }
            }
        }
        let at = self.scanner.offset();
        while let Some(&(span, symbol)) = self.globals.first().filter(|it| it.0.range().start <= at)
        {
            self.globals = &self.globals[1..];
            if span.range().start == at {
                self.scanner.resume(span.range().end);
                return Ok((kind(symbol), span));
            }
        }
        // Skimming has found every name that is well formed, unless an earlier error misled it.
        Err(Problem::new(
            self.scanner.global()?,
            "expected a blank before this name",
        ))
    }
}
