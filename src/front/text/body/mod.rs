//! The grammar of a function's body. Each line goes to the checker as soon as it is read.

mod call;
mod complaints;
mod instruction;
mod line;
mod operand;
mod signatures;
mod usual;

use super::keyword::COLD;
use super::names::Names;
use super::scanner::{Parsed, Scanner, Word};
use crate::front::check::function::{Call, Checker, Label, Operand, Target, Temp};
use crate::front::check::{Declarations, Head, Positions, Strictness, Surroundings};
use crate::front::source::count_line_ends;
use crate::front::syntax::{Log, Problem, Span};
use crate::image::SourcePosition;
use crate::ir::{AbiType, Function, Signature, Value, print};
use line::Windows;
use signatures::Signatures;

pub(super) const A_TEMPORARY: &str = "a temporary such as `%x`";

/// In IR values.
const MOST_KEPT: usize = 3000;

/// Buffers that serve one function after another, of one program.
pub(crate) struct BodyScratch {
    checker: Checker,
    temps: Names<Temp>,
    labels: Names<Label>,
    operands: Vec<Operand>,
    values: Vec<Value>,
    arms: Vec<(Target, Operand)>,
    params: Vec<(Temp, Span)>,
    written: Signature<Span>,
    /// Built here to be looked up, so that a known signature allocates nothing.
    signature: Signature,
    signatures: Signatures,
    /// A function has made the buffers too large to keep for another program.
    is_large: bool,
}

impl BodyScratch {
    /// Takes back a function that is done with, so that the next one can have its buffers.
    pub fn recycle(&mut self, func: Function) {
        self.is_large |= func.values.len() > MOST_KEPT;
        self.checker.func = func;
    }

    /// The function that was last recycled, if its buffers have not been taken since.
    pub fn spare(&mut self) -> Function {
        self.checker.func.take()
    }

    #[inline(always)]
    fn temp(&mut self, name: Word, text: &[u8]) -> Temp {
        let temp = self.temps.intern(name, text);
        self.checker.add_temp(temp);
        temp
    }

    /// Unless it has grown too large to keep.
    pub fn for_another_program(mut self: Box<Self>) -> Option<Box<Self>> {
        self.signatures.clear();
        (!self.is_large).then_some(self)
    }
}

impl Default for BodyScratch {
    fn default() -> BodyScratch {
        BodyScratch {
            checker: Checker::new(),
            temps: Names::new(),
            labels: Names::new(),
            operands: Vec::new(),
            values: Vec::new(),
            arms: Vec::new(),
            params: Vec::new(),
            written: Signature::default(),
            signature: Signature::default(),
            signatures: Signatures::default(),
            is_large: false,
        }
    }
}

/// The `%x =w` before an instruction.
#[derive(Clone, Copy)]
struct Assignment {
    temp: Temp,
    span: Span,
    passed: AbiType<Span>,
    type_span: Span,
}

struct Body<'a> {
    scanner: Scanner<'a>,
    windows: &'a Windows<'a>,
    head: &'a Head,
    /// The place among the head's globals of the one that was last sought.
    global: usize,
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
    own.is_large |= head.size > MOST_KEPT;
    own.temps.reset(head.size * 2 / 3);
    own.labels.reset(head.size / 4);
    let windows = Windows::new(text);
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
            windows: &windows,
            global: 0,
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
        checker.begin(self.head.symbol, self.head.signature, self.head.size);
        (checker.result, checker.is_variadic) = (
            signature.result.map(|it| it.ty()),
            signature.named.is_some(),
        );
        if let Some((_, position)) = self.line {
            self.move_to(position);
        }
        self.header().expect("it has been read once already");
        loop {
            if self.line.is_none() {
                self.usual_lines();
            }
            if self.scanner.eat(b'}') {
                break;
            }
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
        self.own.written.clear();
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
        let assigned = name.map(|name| self.own.temp(name, start.text));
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
            b'@' => {
                let target = self.label()?;
                self.start_block(target);
                if self.scanner.eat_word(COLD).is_some() {
                    let checker = &mut self.own.checker;
                    checker.func.mark_cold(checker.block());
                }
            }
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

    #[inline(always)]
    fn start_block(&mut self, target: Target) {
        let checker = &mut self.own.checker;
        match checker.is_labelled() {
            true => checker.enter(target),
            false => checker.bind(target),
        }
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
}
