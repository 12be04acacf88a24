//! Reads one function's body. Each line goes to the [`Checker`] as soon as it is read.
//!
//! There are two readers. The fast path in [`usual`] takes the lines that are spelt in the usual
//! way. The full *grammar*, which starts at [`Body::line`], takes any other line, and reports every
//! syntax error.

mod call;
mod debug;
mod errors;
mod instruction;
mod line;
mod operand;
mod signatures;
mod usual;
mod vector;

use super::keyword::COLD;
use super::names::Names;
use super::scanner::{Parsed, Scanner, Word};
use crate::front::check::function::{Call, Checker, Label, LabelRef, Operand, Temp};
use crate::front::check::{Declarations, Head, Positions, Strictness, Surroundings};
use crate::front::source::count_line_ends;
use crate::front::syntax::{Log, Problem, Span};
use crate::image::SourcePosition;
use crate::ir::{AbiType, Function, Signature, Ty, Value, print};
use line::Windows;
use signatures::Signatures;

pub(super) const A_TEMPORARY: &str = "a temporary such as `%x`";

/// The buffers of a function with more IR values than this are not kept for another program.
const MOST_KEPT: usize = 3000;

/// Buffers that serve one function after another, of one program.
pub(crate) struct BodyScratch {
    checker: Checker,
    temps: Names<Temp>,
    labels: Names<Label>,
    /// The operands of the call that the grammar is reading, with the callee first, or those of an
    /// operation on vectors.
    operands: Vec<Operand>,
    /// The same for the fast path, which has their IR values already.
    values: Vec<Value>,
    arms: Vec<(LabelRef, Operand)>,
    /// The temporary of each parameter, and its span.
    params: Vec<(Temp, Span)>,
    /// The signature of the header or call being read, with aggregates as the spans of their names.
    written: Signature<Span>,
    /// A buffer in which a signature is built to be looked up, so that a known one allocates
    /// nothing.
    signature: Signature,
    signatures: Signatures,
    /// Whether a function has made the buffers too large to keep for another program.
    is_large: bool,
}

impl BodyScratch {
    /// Takes back a function that has been compiled, so that the next one can reuse its buffers.
    pub fn recycle(&mut self, func: Function) {
        self.is_large |= func.values.len() > MOST_KEPT;
        self.checker.func = func;
    }

    /// Returns the function that was just read. Between readings, it only holds buffers.
    pub fn function(&mut self) -> &mut Function {
        &mut self.checker.func
    }

    /// Returns the temporary of this name, and adds it if it is new.
    #[inline(always)]
    fn temp(&mut self, name: Word, text: &[u8]) -> Temp {
        let temp = self.temps.intern(name, text);
        self.checker.add_temp(temp);
        temp
    }

    /// Makes these buffers ready for another program. Returns false if they are too large to keep.
    pub fn start_another_program(&mut self) -> bool {
        self.signatures.clear();
        !self.is_large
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

impl Assignment {
    fn is_vector(self) -> bool {
        self.passed == AbiType::Base(Ty::V128)
    }
}

/// The state of one reading of one body.
struct Body<'a> {
    scanner: Scanner<'a>,
    windows: &'a Windows<'a>,
    head: &'a Head,
    /// The index in `head.globals` of the global that was last looked up.
    global: usize,
    declared: &'a Declarations,
    surroundings: &'a dyn Surroundings,
    own: &'a mut BodyScratch,
    log: Log,
    /// If the line table points into the IL itself: the offset of the last line that was given a
    /// position, and that position.
    line: Option<(usize, SourcePosition)>,
}

/// Reads and checks the body of `head`, and leaves its IR in [`BodyScratch::function`]. If a guess
/// about a temporary proves wrong, the body is read a second time.
pub(crate) fn body(
    text: &[u8],
    head: &Head,
    declared: &Declarations,
    surroundings: &dyn Surroundings,
    own: &mut BodyScratch,
    log: &mut Log,
) {
    own.is_large |= head.size > MOST_KEPT;
    own.temps.reset(head.size * 2 / 3);
    own.labels.reset(head.size / 4);
    let windows = Windows::new(text);
    let found = loop {
        let mut line = None;
        if let Positions::Own(file, first) = head.positions {
            let position = SourcePosition {
                file,
                line: first,
                column: 0,
            };
            line = Some((head.body.start, position));
        }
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
        log.error(|| {
            let name = print::global(&declared.module.symbols[head.symbol].name);
            let problem = fault.describe(&format!("`{name}`"), |span| span.quote(text));
            problem.in_file(head.file)
        });
    }
    for &(temp, span) in &own.params {
        let used = checker.is_used(temp).then_some(span);
        checker.notes.used_params.push(used);
    }
    let uses_result = |call: &Call| match call.result {
        Some(temp) => checker.is_used(temp),
        None => call.is_tail && checker.result.is_some(),
    };
    let notes = &checker.notes;
    declared.check_notes(
        head,
        notes,
        Strictness::Lenient,
        uses_result,
        surroundings,
        log,
    );
}

impl Body<'_> {
    /// Reads the function from its parameters to its closing brace.
    fn read(&mut self) {
        let signature = &self.declared.module.signatures[self.head.signature];
        let checker = &mut self.own.checker;
        checker.begin(self.head.symbol, self.head.signature, self.head.size);
        checker.result = signature.result.map(|it| it.ty());
        checker.is_variadic = signature.named.is_some();
        // Only the full grammar watches temporaries, or counts lines.
        checker.is_watching = self.head.has_strings || self.line.is_some();
        if let Some((_, position)) = self.line {
            checker.move_to(position);
        }
        self.header().expect("it has been read once already");
        loop {
            if !self.own.checker.is_watching {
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
        if self.line.is_some() {
            self.describe_temporaries();
        }
        self.own.checker.finish();
    }

    /// Reads the parameters and the opening brace.
    fn header(&mut self) -> Parsed<()> {
        self.own.params.clear();
        self.own.written.clear();
        while self.scanner.next_passed(&mut self.own.written, false)? {
            let ty = self.own.written.params[self.own.params.len()].ty();
            let (temp, span) = self.temp()?;
            let param = self.own.checker.add_param(ty);
            self.own.checker.assign(temp, span, param, ty);
            self.own.params.push((temp, span));
        }
        self.scanner.skip_newlines();
        self.scanner.eat(b'{');
        self.scanner.skip_newlines();
        Ok(())
    }

    /// Logs a syntax error in the line that begins at `start`, and moves to the end of the line.
    /// Returns whether there is more of the body to read.
    #[cold]
    fn recover(&mut self, start: Scanner, problem: Problem) -> bool {
        let name = { start }.name(b'%', "").ok();
        let assigned = name.map(|name| self.own.temp(name, start.text));
        self.own.checker.note_lost_line(assigned);
        if start.is_done() || start.opens_definition() {
            self.log
                .error(|| start.expected("the `}` that ends the function"));
            return false;
        }
        self.log.error(|| problem);
        self.scanner.skip_line();
        !self.log.is_full() && self.scanner.offset() < self.head.body.end
    }

    /// Reads a label or an instruction by the full grammar, up to the end of its line.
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
                let assignment = Assignment {
                    temp,
                    span,
                    passed,
                    type_span,
                };
                if let Some(value) = self.instruction(Some(assignment))? {
                    self.own.checker.assign(temp, span, value, passed.ty());
                }
            }
            _ => _ = self.instruction(None)?,
        }
        if self.scanner.at_line_end() {
            Ok(())
        } else {
            Err(self.scanner.expected("the end of the line"))
        }
    }

    /// Starts the block of a label. The first label names the entry block, which is already open.
    #[inline(always)]
    fn start_block(&mut self, target: LabelRef) {
        let checker = &mut self.own.checker;
        if checker.is_labelled() {
            checker.enter(target);
        } else {
            checker.bind(target);
        }
    }

    /// Makes the IL line under the scanner the current position, unless it is a label.
    fn locate_line(&mut self) {
        if let Some((offset, mut position)) = self.line
            && self.scanner.peek() != b'@'
        {
            position.line +=
                count_line_ends(&self.scanner.text[offset..self.scanner.offset()]) as u32;
            self.line = Some((self.scanner.offset(), position));
            self.own.checker.move_to(position);
        }
    }
}
