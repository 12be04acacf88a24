//! The grammar of functions.

use super::Parser;
use super::keyword::{self, *};
use super::scanner::{Parsed, Word};
use crate::base::List;
use crate::front::syntax::{
    Action, BlockDef, Expects, Jump, Label, Linkage, Log, Mention, Named, Operand, OperandKind,
    Operation, Passed, Phi, Problem, Prototype, Span, Statement, Temp,
};
use crate::ir::{AbiType, Ty, UnaryOp};

/// The `%x =w` before an instruction.
#[derive(Clone, Copy)]
struct Assignment {
    temp: Named<Temp>,
    passed: Passed,
    type_span: Span,
}

impl Parser<'_> {
    pub(super) fn function(&mut self, linkage: Linkage, log: &mut Log) -> Parsed<()> {
        self.function.clear();
        self.temps.reset();
        self.labels.reset();
        self.function.linkage = linkage;
        let has_result = self.scanner.peek() != b'$';
        let result = has_result.then(|| self.passed("a result type or a name such as `$main`"));
        let result = result.transpose()?.map(|(passed, _)| passed);
        self.function.name = self.scanner.global()?;
        self.function.prototype = self.prototype(result, false, |parser| {
            let param = parser.temp()?;
            parser.function.params.push(param);
            Ok(())
        })?;
        self.spaced().expect(b'{', "`{`")?;
        if self.spaced().peek() != b'@' {
            return Err(self.scanner.expected("a label such as `@start`"));
        }
        self.lines(log);
        Ok(())
    }

    fn lines(&mut self, log: &mut Log) {
        while !self.scanner.eat(b'}') {
            let mut start = self.scanner;
            if let Err(problem) = self.line() {
                self.function.is_damaged = true;
                if start.is_done() || self.opens_definition({ start }.word()) {
                    self.scanner = start;
                    return log.error(|| start.expected("the `}` that ends the function"));
                }
                log.error(|| problem);
                if log.is_full() {
                    return;
                }
                if let Ok(name) = start.name(b'%', "") {
                    let function = &mut self.function;
                    let temp = self.temps.intern(name, start.text, &mut function.temps);
                    function.damaged_temps.push(temp.id);
                }
                if self.scanner.eat(b'}') && self.scanner.at_line_end() {
                    return;
                }
                self.scanner.skip_line();
            }
            self.warn_of_wrapping(log);
            self.scanner.skip_newlines();
        }
    }

    #[inline(always)]
    fn line(&mut self) -> Parsed<()> {
        match self.scanner.peek() {
            b'@' => self.start_block()?,
            b'%' => {
                let temp = self.temp()?;
                self.scanner.expect(b'=', "`=` and a type, as in `=w`")?;
                let (passed, type_span) = self.passed("a type such as `w` after the `=`")?;
                self.instruction(Some(Assignment {
                    temp,
                    passed,
                    type_span,
                }))?;
            }
            _ => self.instruction(None)?,
        }
        if self.scanner.at_line_end() {
            Ok(())
        } else {
            Err(self.scanner.expected("the end of the line"))
        }
    }

    fn start_block(&mut self) -> Parsed<()> {
        let label = self.label()?;
        let (phis, statements) = (self.function.phis.len(), self.function.statements.len());
        self.function.blocks.push(BlockDef {
            label,
            phis: phis..phis,
            statements: statements..statements,
            jump: Jump::FallThrough,
            jump_span: Span::default(),
        });
        Ok(())
    }

    /// The block that the instruction named at `span` belongs to.
    #[inline(always)]
    fn open_block(&mut self, span: Span) -> Parsed<&mut BlockDef> {
        match self.function.blocks.last_mut() {
            Some(block) if matches!(block.jump, Jump::FallThrough) => Ok(block),
            block => {
                // Reopening the block makes this one error, not one for each line that follows.
                if let Some(block) = block {
                    block.jump = Jump::FallThrough;
                }
                let message = "this instruction is in no block";
                Err(Problem::new(span, message).help("a jump ends a block; a label begins one"))
            }
        }
    }

    #[inline(always)]
    fn instruction(&mut self, assignment: Option<Assignment>) -> Parsed<()> {
        let mut word = self.scanner.word();
        let volatile = word.key == VOLATILE;
        if volatile {
            word = self.scanner.word();
            if !keyword::operation(word.key).is_some_and(|it| it.builds.may_be_volatile()) {
                let scanner = self.scanner.unread(word);
                return Err(scanner.expected("a load or a store after `volatile`"));
            }
        }
        let first = self.function.operands.len();
        let action = match (keyword::operation(word.key), word.key) {
            (Some(operation), _) => {
                self.check_result(word, assignment, operation.results)?;
                self.operands(operation)?;
                Action::Operate {
                    operation,
                    volatile,
                }
            }
            (_, CALL) => self.call(assignment)?,
            (_, DBGLOC) => {
                self.check_result(word, assignment, &[])?;
                self.source_position()?
            }
            (_, PHI) => return self.phi(word, assignment),
            (_, JMP | JNZ | RET | HLT) => {
                self.check_result(word, assignment, &[])?;
                return self.jump(word);
            }
            _ => return Err(self.unknown_instruction(word)),
        };
        self.open_block(word.span)?.statements.end += 1;
        self.function.statements.push(Statement {
            action,
            span: word.span,
            result: assignment.map(|it| it.temp),
            ty: assignment.map_or(Ty::Void, |it| it.passed.ty()),
            operands: List::spanning(first..self.function.operands.len()),
        });
        Ok(())
    }

    #[cold]
    fn unknown_instruction(&mut self, word: Word) -> Problem {
        let text = self.scanner.text;
        let spelling = &text[word.span.range()];
        if spelling.is_empty() {
            return self.scanner.expected("an instruction");
        }
        let message = format!("unknown instruction {}", word.span.quote(text));
        let problem = Problem::new(word.span, message);
        match spelling {
            b"loadb" => problem.help("say how to extend it: `loadsb` or `loadub`"),
            b"loadh" => problem.help("say how to extend it: `loadsh` or `loaduh`"),
            [b'c', b'l' | b'g', b't' | b'e', b'w' | b'l'] => {
                let rest = spelling[1..].escape_ascii();
                problem.help(format!(
                    "say whether it is signed: `cs{rest}` or `cu{rest}`"
                ))
            }
            _ => problem.suggest(spelling, instruction_names().map(str::as_bytes)),
        }
    }

    #[inline(always)]
    fn check_result(&self, name: Word, given: Option<Assignment>, allowed: &[Ty]) -> Parsed<()> {
        match given.map(|it| it.passed) {
            None if allowed.is_empty() => Ok(()),
            Some(Passed::Scalar(AbiType::Base(ty))) if allowed.contains(&ty) => Ok(()),
            _ => Err(self.wrong_result(name, given, allowed)),
        }
    }

    #[cold]
    fn wrong_result(&self, name: Word, given: Option<Assignment>, allowed: &[Ty]) -> Problem {
        let text = self.scanner.text;
        let quoted = name.span.quote(text);
        match (given, allowed) {
            (None, _) => Problem::new(name.span, format!("the result of {quoted} needs a name"))
                .help(format!("write `%name ={}` before it", allowed[0])),
            (Some(given), []) => Problem::new(given.temp.span, format!("{quoted} has no result")),
            (Some(given), _) => {
                let allowed: Vec<_> = allowed.iter().map(|ty| format!("`{ty}`")).collect();
                let (allowed, found) = (allowed.join(" or "), given.type_span.quote(text));
                let message = format!("the result of {quoted} is {allowed}, not {found}");
                Problem::new(given.type_span, message)
            }
        }
    }

    #[inline(always)]
    fn operands(&mut self, operation: &Operation) -> Parsed<()> {
        for (index, &expects) in operation.operands.iter().enumerate() {
            if index > 0 && !self.scanner.eat(b',') {
                return Err(self.wrong_count(operation, "`,`"));
            }
            if expects == Expects::LITERAL && !self.scanner.at_integer() {
                return Err(self.scanner.expected("an integer constant"));
            }
            self.push_operand()?;
        }
        if self.scanner.peek() == b',' {
            return Err(self.wrong_count(operation, "the end of the line"));
        }
        Ok(())
    }

    #[cold]
    fn wrong_count(&self, operation: &Operation, what: &str) -> Problem {
        let count = [
            "no operand",
            "one operand",
            "two operands",
            "three operands",
        ];
        let (name, count) = (operation.name, count[operation.operands.len()]);
        let problem = self.scanner.expected(what);
        problem.help(format!("`{name}` takes {count}"))
    }

    fn call(&mut self, assignment: Option<Assignment>) -> Parsed<Action> {
        self.push_operand()?;
        let result = assignment.map(|it| it.passed);
        let prototype = self.prototype(result, true, Self::push_operand)?;
        Ok(Action::Call(self.function.calls.push(prototype)))
    }

    /// A list of parameters or arguments, where `element` reads what follows each type.
    fn prototype(
        &mut self,
        result: Option<Passed>,
        is_call: bool,
        mut element: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<Prototype> {
        let (mut params, mut named, mut has_env) = (List::EMPTY, None, false);
        self.scanner.expect(b'(', "`(`")?;
        while !self.scanner.eat(b')') {
            let word = { self.scanner }.word();
            let refuse = |message| Err(Problem::new(word.span, message));
            match word.key {
                _ if named.is_some() && !is_call => {
                    return Err(self.scanner.expected("`)` after `...`"));
                }
                ELLIPSIS if named.is_some() => return refuse("a call can have only one `...`"),
                ENV if has_env => return refuse("there can be only one `env`"),
                ELLIPSIS => {
                    self.scanner.word();
                    named = Some(params.len());
                }
                key => {
                    has_env |= key == ENV;
                    let passed = if key == ENV {
                        self.scanner.word();
                        Passed::Scalar(AbiType::Env)
                    } else {
                        self.passed("a type such as `w`, or `)`")?.0
                    };
                    params = self.function.passed.append(params, passed);
                    element(self)?;
                }
            }
            if is_call && has_env && named.is_some() {
                return refuse("a call cannot have both `env` and `...`");
            }
            if !self.scanner.eat(b',') && self.scanner.peek() != b')' {
                return Err(self.scanner.expected("`,` or `)`"));
            }
        }
        Ok(Prototype {
            params,
            named,
            result,
        })
    }

    #[inline(always)]
    fn passed(&mut self, what: &str) -> Parsed<(Passed, Span)> {
        if self.scanner.peek() == b':' {
            let span = self.scanner.name(b':', what)?.span;
            return Ok((Passed::Aggregate(span), span));
        }
        let word = self.scanner.word();
        let scalar = match word.key {
            W => AbiType::Base(Ty::Word),
            L => AbiType::Base(Ty::Long),
            S => AbiType::Base(Ty::Single),
            D => AbiType::Base(Ty::Double),
            SB => AbiType::SubWord(UnaryOp::SignExtend8),
            UB => AbiType::SubWord(UnaryOp::ZeroExtend8),
            SH => AbiType::SubWord(UnaryOp::SignExtend16),
            UH => AbiType::SubWord(UnaryOp::ZeroExtend16),
            _ => return Err(self.scanner.unread(word).expected(what)),
        };
        Ok((Passed::Scalar(scalar), word.span))
    }

    fn source_position(&mut self) -> Parsed<Action> {
        let line = self.coordinate()?;
        let column = self.scanner.eat(b',').then(|| self.coordinate());
        let column = column.transpose()?.unwrap_or(0);
        Ok(Action::Locate { line, column })
    }

    fn coordinate(&mut self) -> Parsed<u32> {
        let number = self.scanner.integer()?;
        if number.bits > i32::MAX as u64 {
            let message = format!("a line or column must be from 0 to {}", i32::MAX);
            return Err(Problem::new(number.span, message));
        }
        Ok(number.bits as u32)
    }

    fn phi(&mut self, word: Word, assignment: Option<Assignment>) -> Parsed<()> {
        let any = [Ty::Word, Ty::Long, Ty::Single, Ty::Double];
        let Some(Assignment { temp, passed, .. }) = assignment else {
            return Err(self.wrong_result(word, None, &any));
        };
        self.check_result(word, assignment, &any)?;
        let mut arms = List::EMPTY;
        while !self.scanner.at_line_end() && (arms.is_empty() || self.scanner.eat(b',')) {
            let arm = (self.label()?, self.operand()?);
            arms = self.function.arms.append(arms, arm);
        }
        let refuse = |message| Err(Problem::new(word.span, message));
        if self.function.blocks.len() == 1 {
            return refuse("the first block cannot have a phi");
        }
        let block = self.open_block(word.span)?;
        if !block.statements.is_empty() {
            return refuse("a phi must come before the other instructions of its block");
        }
        block.phis.end += 1;
        self.function.phis.push(Phi {
            result: temp,
            ty: passed.ty(),
            span: word.span,
            arms,
        });
        Ok(())
    }

    fn jump(&mut self, word: Word) -> Parsed<()> {
        let jump = match word.key {
            JMP => Jump::Always(self.label()?),
            JNZ => {
                let condition = self.operand()?;
                let mut target = || {
                    self.scanner.expect(b',', "`,` and a label")?;
                    self.label()
                };
                Jump::IfNonZero(condition, [target()?, target()?])
            }
            RET if self.scanner.at_line_end() || self.scanner.peek() == b'}' => Jump::Return(None),
            RET => Jump::Return(Some(self.operand()?)),
            _ => Jump::Halt,
        };
        let block = self.open_block(word.span)?;
        (block.jump, block.jump_span) = (jump, word.span);
        Ok(())
    }

    #[inline(always)]
    fn temp(&mut self) -> Parsed<Named<Temp>> {
        let name = self.scanner.name(b'%', "a temporary such as `%x`")?;
        Ok((self.temps).intern(name, self.scanner.text, &mut self.function.temps))
    }

    fn label(&mut self) -> Parsed<Named<Label>> {
        let name = self.scanner.name(b'@', "a label")?;
        Ok((self.labels).intern(name, self.scanner.text, &mut self.function.labels))
    }

    #[inline(always)]
    fn push_operand(&mut self) -> Parsed<()> {
        let operand = self.operand()?;
        self.function.operands.add(&[operand]);
        Ok(())
    }

    #[inline(always)]
    fn operand(&mut self) -> Parsed<Operand> {
        let (kind, span) = if self.scanner.peek() == b'%' {
            let temp = self.temp()?;
            (OperandKind::Temp(temp.id), temp.span)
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
        let mut mention = Mention::default();
        while self.scanner.peek() != b'$' {
            let word = self.scanner.word();
            match word.key {
                THREAD => mention.is_thread_local = true,
                EXTERN => mention.is_extern = true,
                _ => {
                    let what = "a temporary, a number or a global";
                    return Err(self.scanner.unread(word).expected(what));
                }
            }
        }
        let span = self.scanner.global()?;
        mention.is_callee = self.scanner.peek() == b'(';
        Ok((OperandKind::Global(mention), span))
    }
}
