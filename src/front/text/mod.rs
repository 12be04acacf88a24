//! Reads IL text in two phases. This file parses a source's top-level definitions, and only
//! [skims](skim) each function's body. Later, [`body()`] reads one body at a time.
//!
//! After a syntax error the parser logs it and goes on: at the next line inside a function, and
//! at the next definition elsewhere. Nothing here recurses.

mod body;
mod debug;
pub(crate) mod keyword;
mod letters;
mod literal;
mod names;
mod prototype;
mod scanner;
mod skim;

pub(crate) use body::{BodyScratch, body};
pub(crate) use literal::decode_string;
pub(crate) use skim::has_dbgloc;

use std::ops::Range;

use crate::front::syntax::{
    DataDef, DebugTypeDef, Definition, Field, FieldKind, FunctionDef, Item, Linkage, Log,
};
use crate::front::syntax::{Mention, Name, Number, Problem, Span, TypeDef};
use crate::ir::{Convention, Inlining, Signature, Width};
use keyword::*;
use scanner::{Parsed, Scanner, Word};

/// About how many bytes of text make one IR value.
const BYTES_PER_VALUE: usize = 22;

/// Returns all the definitions of a text. One with a syntax error is logged and left out.
pub(crate) fn definitions<'s>(text: &'s [u8], log: &mut Log) -> Vec<Definition<'s>> {
    let mut parser = Parser::new(text, 0);
    let mut all = Vec::with_capacity(1);
    all.extend(std::iter::from_fn(|| Some(parser.next(log)?.0)));
    all
}

/// Calls `visit` on each definition as soon as it is read, with the offset at which it ends. The
/// definition's buffers are then reused for the next one.
pub(crate) fn each_definition<'s>(
    text: &'s [u8],
    log: &mut Log,
    mut visit: impl FnMut(&mut Definition<'s>, usize),
) {
    let mut parser = Parser::new(text, 0);
    while let Some((definition, span)) = &mut parser.next(log) {
        visit(definition, span.end);
        match definition {
            Definition::Function(def) => {
                parser.mentions = std::mem::take(&mut def.mentions);
                parser.signature = std::mem::take(&mut def.signature);
            }
            Definition::Data(def) => parser.items = std::mem::take(&mut def.items),
            _ => {}
        }
    }
}

/// The parser of top-level definitions.
pub(crate) struct Parser<'s> {
    scanner: Scanner<'s>,
    // The other fields are buffers for the next definition. `written` is a signature whose
    // aggregates are still the spans of their names.
    written: Signature<Span>,
    signature: Signature<Name<'s>>,
    mentions: Vec<(Name<'s>, Mention)>,
    items: Vec<Item<'s>>,
}

impl<'s> Parser<'s> {
    pub fn new(text: &'s [u8], start: usize) -> Self {
        Parser {
            scanner: Scanner::new(text, start),
            written: Signature::default(),
            signature: Signature::default(),
            mentions: Vec::new(),
            items: Vec::new(),
        }
    }

    /// Returns the next definition and its byte range, or `None` at the end of the text or once the
    /// log is full.
    pub fn next(&mut self, log: &mut Log) -> Option<(Definition<'s>, Range<usize>)> {
        loop {
            self.scanner.skip_newlines();
            if self.scanner.is_done() || log.is_full() {
                return None;
            }
            let start = self.scanner.offset();
            let outcome = self.definition(log);
            self.scanner.warn_of_wrapping(log);
            match outcome {
                Ok(definition) => {
                    let spelling = self.scanner.text[start..self.scanner.offset()].trim_ascii_end();
                    return Some((definition, start..start + spelling.len()));
                }
                Err(problem) => self.skip_definition(problem, log),
            }
        }
    }

    /// Logs a syntax error, and moves to the next line that begins a definition.
    fn skip_definition(&mut self, problem: Problem, log: &mut Log) {
        log.error(|| problem);
        loop {
            self.scanner.skip_line();
            self.scanner.skip_newlines();
            if self.scanner.is_done() || self.scanner.opens_definition() {
                return;
            }
        }
    }

    fn definition(&mut self, log: &mut Log) -> Parsed<Definition<'s>> {
        let first = { self.scanner }.word();
        let (linkage, tailcc, word) = self.linkage()?;
        let convention = tailcc.map_or(Convention::C, |_| Convention::Tail);
        match word.key {
            FUNCTION => self.function(linkage, convention).map(Definition::Function),
            DATA if let Some(span) = tailcc => Err(Problem::new(
                span,
                "only a function has a calling convention",
            )),
            DATA => self.data(linkage).map(Definition::Data),
            TYPE | DBGFILE | DBGTYPE if word.span != first.span => {
                let message = "only functions and data have linkage";
                Err(Problem::new(first.span, message))
            }
            TYPE => self.aggregate(log).map(Definition::Type),
            DBGTYPE => self.debug_type().map(Definition::DebugType),
            DBGFILE => self.scanner.decoded_string().map(Definition::DebugFile),
            _ => {
                let scanner = self.scanner.unread(word);
                let problem = scanner.expected("`function`, `data` or `type`");
                let openers = OPENERS.iter().map(|opener| opener.as_bytes());
                Err(problem.suggest(&scanner.text[word.span.range()], openers))
            }
        }
    }

    /// Reads any keywords of linkage, and returns them with the place of any `tailcc` among them,
    /// and the word that follows.
    fn linkage(&mut self) -> Parsed<(Linkage<'s>, Option<Span>, Word)> {
        let mut linkage = Linkage::default();
        let mut tailcc = None;
        loop {
            let word = self.scanner.word();
            let refuse = |message| Err(Problem::new(word.span, message));
            match word.key {
                EXPORT => linkage.export = Some(word.span),
                THREAD => linkage.thread = Some(word.span),
                COMMON => linkage.common = Some(word.span),
                WEAK => linkage.weak = Some(word.span),
                HIDDEN => linkage.hidden = Some(word.span),
                TAILCC => tailcc = Some(word.span),
                INLINE | NOINLINE if linkage.inlining.is_some() => {
                    return refuse("a function can have only one of `inline` and `noinline`");
                }
                INLINE => linkage.inlining = Some((Inlining::Always, word.span)),
                NOINLINE => linkage.inlining = Some((Inlining::Never, word.span)),
                SECTION if linkage.section.is_some() => {
                    return refuse("a definition can have only one `section`");
                }
                SECTION => {
                    let name = self.scanner.decoded_string()?;
                    let mut flags = None;
                    if self.scanner.peek() == b'"' {
                        flags = Some(self.scanner.decoded_string()?);
                    }
                    linkage.section = Some((name, flags));
                }
                DBGGLOBAL if linkage.described.is_some() => {
                    return refuse("a definition can have only one `dbgglobal`");
                }
                DBGGLOBAL => linkage.described = Some(self.scanner.described(true)?.into()),
                _ => return Ok((linkage, tailcc, word)),
            }
            self.scanner.skip_newlines();
        }
    }

    /// Reads a function's header, after the keyword `function`, and skims its body.
    fn function(
        &mut self,
        linkage: Linkage<'s>,
        convention: Convention,
    ) -> Parsed<FunctionDef<'s>> {
        let scanner = &mut self.scanner;
        let written = &mut self.written;
        written.clear();
        written.convention = convention;
        if scanner.peek() != b'$' {
            written.result = Some(scanner.passed("a result type or a name such as `$main`")?.0);
        }
        let name = scanner.global_name()?;
        scanner.expect(b'(', "`(`")?;
        let start = scanner.offset();
        while scanner.next_passed(written, false)? {
            scanner.name(b'%', body::A_TEMPORARY)?;
        }
        self.spaced().expect(b'{', "`{`")?;
        if self.spaced().peek() != b'@' {
            return Err(self.scanner.expected("a label such as `@start`"));
        }
        let mut mentions = std::mem::take(&mut self.mentions);
        let has_strings = skim::skim(&mut self.scanner, &mut mentions);
        let mut signature = std::mem::take(&mut self.signature);
        self.written
            .map_into(&mut signature, |&span| self.scanner.aggregate_at(span));
        let body = start..self.scanner.offset();
        Ok(FunctionDef {
            linkage,
            name,
            signature,
            mentions,
            has_strings,
            size: body.len() / BYTES_PER_VALUE,
            body,
        })
    }

    /// Skips the newlines that data and types may have between their tokens, and returns the
    /// scanner.
    fn spaced(&mut self) -> &mut Scanner<'s> {
        self.scanner.skip_newlines();
        &mut self.scanner
    }

    /// Reads `= align 8 {`, and returns the alignment, which is optional.
    fn opening(&mut self) -> Parsed<Option<Number>> {
        self.spaced().expect(b'=', "`=`")?;
        let align = self.spaced().eat_word(ALIGN);
        let align = align.map(|_| self.spaced().integer()).transpose()?;
        self.spaced().expect(b'{', "`{`")?;
        Ok(align)
    }

    /// Reads a list with `element`, up to and including the closing brace. Commas separate the
    /// elements, and one may follow the last.
    fn elements(&mut self, mut element: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while !self.spaced().eat(b'}') {
            element(self)?;
            if !self.spaced().eat(b',') {
                return self.scanner.expect(b'}', "`,` or `}`");
            }
        }
        Ok(())
    }

    /// Reads a data definition, after the keyword `data`.
    fn data(&mut self, linkage: Linkage<'s>) -> Parsed<DataDef<'s>> {
        let mut data = DataDef {
            linkage,
            name: self.spaced().global_name()?,
            align: self.opening()?,
            items: std::mem::take(&mut self.items),
            first_content: None,
        };
        data.items.clear();
        self.elements(|parser| parser.items(&mut data))?;
        Ok(data)
    }

    /// Reads a type letter and the items that follow it, as in `w 1 2 3`.
    fn items(&mut self, data: &mut DataDef<'s>) -> Parsed<()> {
        let letter = self.scanner.word();
        let width = scalar(letter.key).map(|(width, _)| width);
        if width.is_none() && letter.key != Z {
            let what = "`b`, `h`, `w`, `l`, `s`, `d` or `z`";
            let problem = self.scanner.unread(letter).expected(what);
            if letter.key == V {
                return Err(problem.help("write a vector as its lanes, as in `w 1 2 3 4`"));
            }
            return Err(problem);
        }
        for count in 0.. {
            let scanner = self.spaced();
            match (width, scanner.peek()) {
                (None, b'0'..=b'9') => data.items.push(Item::Zeros(scanner.integer()?.bits)),
                (Some(width), b'0'..=b'9' | b'-') => {
                    data.push_bits(width, scanner.integer()?);
                    while scanner.eat_repetition(letter.key) {
                        data.push_bits(width, scanner.integer()?);
                    }
                }
                (Some(width), _) if scanner.at_float() => data.push_bits(width, scanner.float()?),
                (Some(Width::Byte), b'"') => {
                    let span = scanner.string()?;
                    let token = &scanner.text[span.range()];
                    data.push_with(span, |bytes| literal::decode_string(token, bytes));
                }
                (Some(_), b'"') => {
                    let message = "a string can only stand under the letter `b`";
                    return Err(Problem::new(scanner.string()?, message));
                }
                (Some(width), b'$') => {
                    let name = scanner.global_name()?;
                    let offset = if scanner.eat(b'+') {
                        scanner.integer()?.bits
                    } else {
                        0
                    };
                    data.push_address(name, width, offset as i64);
                }
                _ if count > 0 => break,
                (Some(_), _) => return Err(scanner.expected("a number, a string or a global")),
                (None, _) => return Err(scanner.expected("a count of zero bytes")),
            }
        }
        Ok(())
    }

    /// Reads a structure for debuggers, after the keyword `dbgtype`.
    fn debug_type(&mut self) -> Parsed<DebugTypeDef<'s>> {
        let name = self.spaced().decoded_string()?;
        self.spaced().expect(b'=', "`=` and a size")?;
        let size = self.spaced().integer()?;
        self.spaced().expect(b'{', "`{`")?;
        let mut fields = Vec::new();
        self.elements(|parser| {
            fields.push((parser.scanner.described(false)?, parser.scanner.integer()?));
            Ok(())
        })?;
        Ok(DebugTypeDef { name, size, fields })
    }

    /// Reads a type definition, after the keyword `type`. A type with a faulty body is still
    /// defined, so that its uses are not reported too.
    fn aggregate(&mut self, log: &mut Log) -> Parsed<TypeDef<'s>> {
        let mut def = TypeDef {
            name: self.spaced().type_name("a name such as `:pair`")?,
            ..TypeDef::default()
        };
        if let Err(problem) = self.aggregate_body(&mut def) {
            self.skip_definition(problem, log);
        }
        Ok(def)
    }

    /// Reads a structure, a union or an opaque type, from the `=` to the closing brace.
    fn aggregate_body(&mut self, def: &mut TypeDef<'s>) -> Parsed<()> {
        def.align = self.opening()?;
        if self.spaced().at_integer() {
            let size = self.scanner.integer()?;
            if def.align.is_none() {
                let problem = Problem::new(size.span, "an opaque type needs an alignment");
                return Err(problem.help("write `align 8`, or the like, before the `{`"));
            }
            def.size = Some(size);
            return self.spaced().expect(b'}', "`}`");
        }
        def.is_union = self.scanner.peek() == b'{';
        if !def.is_union {
            return self.fields(def);
        }
        while self.spaced().eat(b'{') {
            self.fields(def)?;
        }
        self.scanner.expect(b'}', "another variant's `{`, or `}`")
    }

    /// Reads the fields of a structure or of one variant, and the closing brace.
    fn fields(&mut self, def: &mut TypeDef<'s>) -> Parsed<()> {
        let first = def.fields.len();
        self.elements(|parser| {
            let what = "`b`, `h`, `w`, `l`, `s`, `d`, `v` or a type's name";
            let kind = if parser.scanner.peek() == b':' {
                FieldKind::Aggregate(parser.scanner.type_name(what)?)
            } else {
                let word = parser.scanner.word();
                match scalar(word.key) {
                    Some((width, is_float)) => FieldKind::Scalar(width, is_float),
                    None if word.key == V => FieldKind::Scalar(Width::V128, true),
                    None => return Err(parser.scanner.unread(word).expected(what)),
                }
            };
            let count = parser.spaced().optional_integer()?;
            def.fields.push(Field {
                kind,
                count,
                starts_variant: def.fields.len() == first,
            });
            Ok(())
        })
    }
}

/// Returns the width that a letter stands for in data and types, and whether it is a float.
fn scalar(letter: Key) -> Option<(Width, bool)> {
    Some(match letter {
        B => (Width::Byte, false),
        H => (Width::Half, false),
        W | S => (Width::Word, letter == S),
        L | D => (Width::Long, letter == D),
        _ => return None,
    })
}
