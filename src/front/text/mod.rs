//! Text to syntax, one definition at a time.
//!
//! After a syntax error the parser logs it and goes on: at the next line inside a function, and
//! at the next definition elsewhere. Nothing here recurses.

mod body;
pub(crate) mod keyword;
mod literal;
mod names;
mod scanner;

pub(crate) use literal::{decode_global, decode_string};

use crate::front::syntax::{
    DataDef, Definition, Field, FunctionDef, Item, Label, Linkage, Log, Number, Problem, Temp,
    TypeDef,
};
use crate::ir::Width;
use keyword::*;
use names::Names;
use scanner::{Parsed, Scanner, Word};

pub(crate) struct Parser<'s> {
    scanner: Scanner<'s>,
    function: FunctionDef,
    temps: Names<Temp>,
    labels: Names<Label>,
}

impl<'s> Parser<'s> {
    pub fn new(text: &'s [u8]) -> Self {
        Parser {
            scanner: Scanner::new(text),
            function: FunctionDef::default(),
            temps: Names::new(),
            labels: Names::new(),
        }
    }

    /// The next definition that can be made sense of.
    pub fn next(&mut self, log: &mut Log) -> Option<Definition<'_>> {
        loop {
            self.scanner.skip_newlines();
            if self.scanner.is_done() || log.is_full() {
                return None;
            }
            let outcome = self.definition(log);
            self.warn_of_wrapping(log);
            match outcome {
                Ok(Some(definition)) => return Some(definition),
                Ok(None) => return Some(Definition::Function(&self.function)),
                Err(problem) => self.skip_definition(problem, log),
            }
        }
    }

    #[inline(always)]
    fn warn_of_wrapping(&mut self, log: &mut Log) {
        if let Some(span) = self.scanner.wrapped.take() {
            log.warning(|| Problem::new(span, "this integer does not fit 64 bits, and wraps"));
        }
    }

    fn skip_definition(&mut self, problem: Problem, log: &mut Log) {
        log.error(|| problem);
        loop {
            self.scanner.skip_line();
            self.scanner.skip_newlines();
            if self.scanner.is_done() || self.opens_definition({ self.scanner }.word()) {
                return;
            }
        }
    }

    fn opens_definition(&self, word: Word) -> bool {
        let word = &self.scanner.text[word.span.range()];
        OPENERS.iter().any(|opener| opener.as_bytes() == word)
    }

    /// A function is left in `self.function`, and gives `None`.
    fn definition(&mut self, log: &mut Log) -> Parsed<Option<Definition<'static>>> {
        let first = { self.scanner }.word();
        let (linkage, word) = self.linkage()?;
        match word.key {
            FUNCTION => self.function(linkage, log).map(|()| None),
            DATA => Ok(Some(Definition::Data(self.data(linkage)?))),
            TYPE | DBGFILE if word.span != first.span => {
                let message = "only functions and data have linkage";
                Err(Problem::new(first.span, message))
            }
            TYPE => Ok(Some(Definition::Type(self.aggregate(log)?))),
            DBGFILE => Ok(Some(Definition::DebugFile(self.scanner.string()?))),
            _ => {
                let scanner = self.scanner.unread(word);
                let problem = scanner.expected("`function`, `data` or `type`");
                let openers = OPENERS.iter().map(|opener| opener.as_bytes());
                Err(problem.suggest(&scanner.text[word.span.range()], openers))
            }
        }
    }

    /// The linkage, and the word after it.
    fn linkage(&mut self) -> Parsed<(Linkage, Word)> {
        let mut linkage = Linkage::default();
        loop {
            let word = self.scanner.word();
            match word.key {
                EXPORT => linkage.export = Some(word.span),
                THREAD => linkage.thread = Some(word.span),
                COMMON => linkage.common = Some(word.span),
                WEAK => linkage.weak = Some(word.span),
                HIDDEN => linkage.hidden = Some(word.span),
                SECTION if linkage.section.is_some() => {
                    let message = "a definition can have only one `section`";
                    return Err(Problem::new(word.span, message));
                }
                SECTION => {
                    let name = self.scanner.string()?;
                    let flags = (self.scanner.peek() == b'"').then(|| self.scanner.string());
                    linkage.section = Some((name, flags.transpose()?));
                }
                _ => return Ok((linkage, word)),
            }
            self.scanner.skip_newlines();
        }
    }

    /// The scanner, past the newlines that data and types may have between their tokens.
    fn spaced(&mut self) -> &mut Scanner<'s> {
        self.scanner.skip_newlines();
        &mut self.scanner
    }

    /// `= align 8 {`, where the alignment is optional.
    fn opening(&mut self) -> Parsed<Option<Number>> {
        self.spaced().expect(b'=', "`=`")?;
        let align = self.spaced().eat_word(ALIGN);
        let align = align.map(|_| self.spaced().integer()).transpose()?;
        self.spaced().expect(b'{', "`{`")?;
        Ok(align)
    }

    /// Elements with commas between them and perhaps after them, and the closing brace.
    fn elements(&mut self, mut element: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while !self.spaced().eat(b'}') {
            element(self)?;
            if !self.spaced().eat(b',') {
                return self.scanner.expect(b'}', "`,` or `}`");
            }
        }
        Ok(())
    }

    fn data(&mut self, linkage: Linkage) -> Parsed<DataDef> {
        let mut data = DataDef {
            linkage,
            name: self.spaced().global()?,
            align: self.opening()?,
            items: Vec::new(),
        };
        self.elements(|parser| parser.items(&mut data))?;
        Ok(data)
    }

    /// A letter and the items under it.
    fn items(&mut self, data: &mut DataDef) -> Parsed<()> {
        let letter = self.scanner.word();
        let width = scalar(letter.key).map(|(width, _)| width);
        if width.is_none() && letter.key != Z {
            let what = "`b`, `h`, `w`, `l`, `s`, `d` or `z`";
            return Err(self.scanner.unread(letter).expected(what));
        }
        let first = data.items.len();
        loop {
            let scanner = self.spaced();
            let bits = |width, it: Number| (Item::Bits(width, it.bits), it.span);
            let item = match (width, scanner.peek()) {
                (None, b'0'..=b'9') => scanner
                    .integer()
                    .map(|it| (Item::Zeros(it.bits), it.span))?,
                (Some(width), b'0'..=b'9' | b'-') => bits(width, scanner.integer()?),
                (Some(width), _) if scanner.at_float() => bits(width, scanner.float()?),
                (Some(Width::Byte), b'"') => (Item::Text, scanner.string()?),
                (Some(_), b'"') => {
                    let message = "a string can only stand under the letter `b`";
                    return Err(Problem::new(scanner.string()?, message));
                }
                (Some(width), b'$') => {
                    let name = scanner.global()?;
                    let offset = scanner.eat(b'+').then(|| scanner.integer()).transpose()?;
                    let offset = offset.map_or(0, |offset| offset.bits as i64);
                    (Item::Address(width, offset), name)
                }
                _ if data.items.len() > first => return Ok(()),
                (Some(_), _) => return Err(scanner.expected("a number, a string or a global")),
                (None, _) => return Err(scanner.expected("a count of zero bytes")),
            };
            data.items.push(item);
        }
    }

    /// A type with a faulty body is still defined, so that its uses are not reported too.
    fn aggregate(&mut self, log: &mut Log) -> Parsed<TypeDef> {
        let mut def = TypeDef {
            name: self.spaced().name(b':', "a name such as `:pair`")?.span,
            ..TypeDef::default()
        };
        if let Err(problem) = self.aggregate_body(&mut def) {
            self.skip_definition(problem, log);
        }
        Ok(def)
    }

    fn aggregate_body(&mut self, def: &mut TypeDef) -> Parsed<()> {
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

    fn fields(&mut self, def: &mut TypeDef) -> Parsed<()> {
        let first = def.fields.len();
        self.elements(|parser| {
            let what = "`b`, `h`, `w`, `l`, `s`, `d` or a type's name";
            let (scalar, span) = if parser.scanner.peek() == b':' {
                (None, parser.scanner.name(b':', what)?.span)
            } else {
                let word = parser.scanner.word();
                let unknown = || parser.scanner.unread(word).expected(what);
                (Some(scalar(word.key).ok_or_else(unknown)?), word.span)
            };
            let scanner = parser.spaced();
            let count = scanner.at_integer().then(|| scanner.integer());
            def.fields.push(Field {
                scalar,
                span,
                count: count.transpose()?,
                starts_variant: def.fields.len() == first,
            });
            Ok(())
        })
    }
}

/// The width that a letter stands for in data and types, and whether it is a float.
fn scalar(letter: Key) -> Option<(Width, bool)> {
    Some(match letter {
        B => (Width::Byte, false),
        H => (Width::Half, false),
        W | S => (Width::Word, letter == S),
        L | D => (Width::Long, letter == D),
        _ => return None,
    })
}
