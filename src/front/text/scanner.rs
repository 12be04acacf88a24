//! Reads tokens for the grammar. There is no token type: the parser peeks at the next byte, and
//! asks for the kind of token that it expects, so no token is classified twice.
//!
//! A method that takes `what` uses it in its error, as in "expected `what`, found ...".

use super::keyword::Key;
use super::letters::{self, BLANK, IN_NAME, STARTS_NAME, is};
use super::literal;
use crate::front::syntax::{Log, Name, Number, Problem, Span};

pub(super) type Parsed<T> = Result<T, Problem>;

/// A keyword, or a name. A name's span includes its sigil, but its key does not.
#[derive(Clone, Copy)]
pub(super) struct Word {
    pub key: Key,
    pub span: Span,
}

/// A cursor in a text, which always rests at the start of a token and never on a blank. It is
/// `Copy`, so looking ahead is done with a copy.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'s> {
    pub text: &'s [u8],
    at: usize,
    /// The byte at `at`, or zero at the end of the text.
    next: u8,
    /// The latest integer that did not fit 64 bits, until [`Self::warn_of_wrapping`] reports it.
    pub wrapped: Option<Span>,
}

impl<'s> Scanner<'s> {
    pub fn new(text: &'s [u8], start: usize) -> Self {
        let mut scanner = Scanner {
            text,
            at: 0,
            next: 0,
            wrapped: None,
        };
        scanner.resume(start);
        scanner
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    /// Returns the first byte of the next token, or zero at the end.
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.next
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.at
    }

    pub fn is_done(&self) -> bool {
        self.at == self.text.len()
    }

    /// Moves to the offset `at`, and past any blanks there.
    #[inline(always)]
    pub fn resume(&mut self, mut at: usize) {
        let mut next = self.byte(at);
        while is(BLANK, next) {
            at += 1;
            next = self.byte(at);
        }
        self.at = at;
        self.next = next;
    }

    /// Takes everything up to `end` as one token, and returns its span.
    #[inline(always)]
    fn take(&mut self, end: usize) -> Span {
        let span = Span::new(self.at, end);
        self.resume(end);
        span
    }

    /// Takes the next byte if it is this one, and returns whether it was.
    #[inline(always)]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == punctuation;
        if found {
            self.resume(self.at + 1);
        }
        found
    }

    /// Takes the next byte, which must be this one.
    #[inline(always)]
    pub fn expect(&mut self, punctuation: u8, what: &str) -> Parsed<()> {
        if self.eat(punctuation) {
            Ok(())
        } else {
            Err(self.expected(what))
        }
    }

    /// Returns whether only a comment, or nothing, is left on this line.
    #[inline(always)]
    pub fn at_line_end(&self) -> bool {
        matches!(self.peek(), b'\n' | b'\r' | b'#') || self.is_done()
    }

    /// Moves past any newlines and comments.
    #[inline(always)]
    pub fn skip_newlines(&mut self) {
        loop {
            match self.peek() {
                b'\n' | b'\r' => self.resume(self.at + 1),
                b'#' => self.skip_line(),
                _ => return,
            }
        }
    }

    /// Moves to the end of this line.
    pub fn skip_line(&mut self) {
        let rest = &self.text[self.at..];
        // A lone CR ends a line, but may also be a stray byte in a comment. It is taken as stray if
        // no line could begin with the next byte, and a LF comes later.
        let ends_line = |&at: &usize| match rest[at..] {
            [b'\r', next, ..]
                if !next.is_ascii_alphanumeric() && !b" \t\r%@$:#{}".contains(&next) =>
            {
                next == b'\n' || !rest.contains(&b'\n')
            }
            _ => true,
        };
        let newline = memchr::memchr2_iter(b'\n', b'\r', rest).find(ends_line);
        self.resume(self.at + newline.unwrap_or(rest.len()));
    }

    /// Returns the offset at which the letters from `start` end.
    fn name_end(&self, start: usize) -> usize {
        start + letters::count(&self.text[start..])
    }

    /// Takes a token whose letters begin at `start`.
    #[inline(always)]
    fn letters(&mut self, start: usize) -> Word {
        let (key, end) = letters::scan(self.text, start);
        let span = self.take(end);
        Word { key, span }
    }

    /// Takes the next word. If there is none, the span is empty and the key matches no keyword.
    #[inline(always)]
    pub fn word(&mut self) -> Word {
        self.letters(self.at)
    }

    /// Works as [`Self::word`] does, but is faster for a single letter before a space.
    #[inline(always)]
    pub fn short_word(&mut self) -> Word {
        if is(IN_NAME, self.peek()) && self.byte(self.at + 1) == b' ' {
            let key = Key::short(self.peek().into());
            let span = Span::new(self.at, self.at + 1);
            self.resume(self.at + 2);
            return Word { key, span };
        }
        self.word()
    }

    /// Takes the next token if it is this keyword, and returns its span.
    #[inline]
    pub fn eat_word(&mut self, key: Key) -> Option<Span> {
        let mut ahead = *self;
        let word = ahead.word();
        if word.key != key {
            return None;
        }
        *self = ahead;
        Some(word.span)
    }

    /// Moves back to the start of a word that was not wanted.
    pub fn unread(&mut self, word: Word) -> &mut Self {
        self.resume(word.span.range().start);
        self
    }

    /// Takes a name that begins with `sigil`.
    #[inline(always)]
    pub fn name(&mut self, sigil: u8, what: &str) -> Parsed<Word> {
        if self.peek() == sigil && is(STARTS_NAME, self.byte(self.at + 1)) {
            Ok(self.letters(self.at + 1))
        } else {
            Err(self.bad_name(sigil, what))
        }
    }

    /// Returns the error for a failed [`Self::name`].
    #[cold]
    fn bad_name(&self, sigil: u8, what: &str) -> Problem {
        if self.peek() != sigil {
            return self.expected(what);
        }
        let span = Span::new(self.at, self.name_end(self.at + 1));
        let message = format!("{} is not a valid name", span.quote(self.text));
        Problem::new(span, message).help("a name begins with a letter, `.` or `_`")
    }

    /// Takes a `$name` or a `$"name"`, and returns its span.
    #[inline]
    pub fn global(&mut self) -> Parsed<Span> {
        if !self.text[self.at..].starts_with(b"$\"") {
            return Ok(self.name(b'$', "a global name such as `$main`")?.span);
        }
        self.quoted(self.at + 1)
    }

    /// Takes a `$name` or a `$"name"`, and returns the decoded name.
    #[inline]
    pub fn global_name(&mut self) -> Parsed<Name<'s>> {
        if let [b'$', rest @ ..] = &self.text[self.at..]
            && is(STARTS_NAME, self.byte(self.at + 1))
        {
            let name = &rest[..letters::count(rest)];
            return Ok(Name {
                bytes: name.into(),
                span: self.take(self.at + 1 + name.len()),
                is_quoted: false,
            });
        }
        self.quoted_global_name()
    }

    /// Does [`Self::global_name`] for a name in quotes, or reports that there is no name.
    #[cold]
    fn quoted_global_name(&mut self) -> Parsed<Name<'s>> {
        let span = self.global()?;
        Ok(Name {
            bytes: literal::decode_global(&self.text[span.range()]),
            span,
            is_quoted: true,
        })
    }

    /// Takes a `:name`.
    pub fn type_name(&mut self, what: &str) -> Parsed<Name<'s>> {
        let span = self.name(b':', what)?.span;
        Ok(self.aggregate_at(span))
    }

    /// Returns the name of the `:name` token at a span.
    pub fn aggregate_at(&self, span: Span) -> Name<'s> {
        Name {
            bytes: self.text[span.range()][1..].into(),
            span,
            is_quoted: false,
        }
    }

    /// Takes a string, and returns its bytes with the escapes decoded.
    pub fn decoded_string(&mut self) -> Parsed<Name<'s>> {
        let span = self.string()?;
        Ok(Name {
            bytes: literal::decoded(&self.text[span.range()]),
            span,
            is_quoted: false,
        })
    }

    /// Returns whether the next word is one that begins a definition.
    pub fn opens_definition(mut self) -> bool {
        let word = &self.text[self.word().span.range()];
        // `tailcc` also begins a call.
        if word == b"tailcc" {
            let next = &self.text[self.word().span.range()];
            return !matches!(next, b"call" | b"tail");
        }
        super::keyword::OPENERS
            .iter()
            .any(|opener| opener.as_bytes() == word)
    }

    /// Logs a warning if an integer since the last call did not fit 64 bits.
    #[inline(always)]
    pub fn warn_of_wrapping(&mut self, log: &mut Log) {
        if let Some(span) = self.wrapped.take() {
            log.warning(|| Problem::new(span, "this integer does not fit 64 bits, and wraps"));
        }
    }

    /// Takes a string, and returns its span.
    pub fn string(&mut self) -> Parsed<Span> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        self.quoted(self.at)
    }

    /// Takes a token that ends with the string whose opening quote is at the offset `quote`.
    fn quoted(&mut self, quote: usize) -> Parsed<Span> {
        let mut at = quote + 1;
        while let Some(&byte) = self.text.get(at) {
            if byte != b'"' && byte != b'\\' {
                let rest = &self.text[at..];
                at += memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
                continue;
            }
            match (byte, self.byte(at + 1), self.byte(at + 2)) {
                (b'"', ..) => return Ok(self.take(at + 1)),
                (b'\\', b'\n', _) | (b'\\', b'\r', b'\n') => {
                    let message = "a backslash cannot continue a string on the next line";
                    self.resume(at);
                    return Err(Problem::new(Span::new(at, at + 1), message));
                }
                _ => at += 2,
            }
        }
        let opening = Span::new(quote, quote + 1);
        self.resume(self.text.len());
        Err(Problem::new(opening, "this string is never closed"))
    }

    #[inline(always)]
    pub fn at_integer(&self) -> bool {
        matches!(self.peek(), b'0'..=b'9' | b'-')
    }

    /// Takes an integer if one comes next.
    pub fn optional_integer(&mut self) -> Parsed<Option<Number>> {
        if !self.at_integer() {
            return Ok(None);
        }
        self.integer().map(Some)
    }

    /// Takes a comma and a type `letter`, if they are spelt as `, w ` and a digit follows. This is a
    /// fast path for tables of numbers, in which front ends repeat the letter before each one.
    #[inline(always)]
    pub fn eat_repetition(&mut self, letter: Key) -> bool {
        let &[b',', b' ', next, b' ', digit @ b'0'..=b'9', ..] = &self.text[self.at..] else {
            return false;
        };
        if Key::short(next.into()) != letter {
            return false;
        }
        self.at += 4;
        self.next = digit;
        true
    }

    /// Takes a decimal integer, which wraps to 64 bits.
    #[inline(always)]
    pub fn integer(&mut self) -> Parsed<Number> {
        let is_negative = self.peek() == b'-';
        let start = self.at + usize::from(is_negative);
        let mut rest = &self.text[start..];
        let mut bits = 0u64;
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            bits = bits.wrapping_mul(10).wrapping_add((digit - b'0').into());
            rest = after;
        }
        let end = self.text.len() - rest.len();
        if end == start || is(STARTS_NAME, self.byte(end)) {
            return Err(self.bad_integer(start));
        }
        if is_negative {
            bits = bits.wrapping_neg();
        }
        let span = self.take(end);
        if end - start > 18 {
            self.note_if_wrapped(span);
        }
        Ok(Number { bits, span })
    }

    /// Records an integer of many digits if it does not fit 64 bits. This is not cold, since front
    /// ends often write a negative number as an unsigned one.
    fn note_if_wrapped(&mut self, span: Span) {
        let (mut digits, largest): (_, &[u8]) = match &self.text[span.range()] {
            [b'-', digits @ ..] => (digits, b"9223372036854775808"),
            digits => (digits, b"18446744073709551615"),
        };
        while let [b'0', rest @ ..] = digits {
            digits = rest;
        }
        if (digits.len(), digits) > (largest.len(), largest) {
            self.wrapped = Some(span);
        }
    }

    /// Returns the error for a malformed integer, whose digits should start at the offset `digits`.
    #[cold]
    fn bad_integer(&self, digits: usize) -> Problem {
        if !self.byte(digits).is_ascii_digit() {
            return self.expected("an integer");
        }
        let span = Span::new(self.at, self.name_end(digits));
        let problem = Problem::new(span, format!("{} is not a number", span.quote(self.text)));
        let spelling = String::from_utf8_lossy(&self.text[span.range()]);
        if spelling.parse::<f64>().is_ok() {
            problem.help("a float begins with `s_` or `d_`, as in `d_1.5`")
        } else {
            problem.help("integers are written in decimal")
        }
    }

    #[inline]
    pub fn at_float(&self) -> bool {
        matches!(self.text[self.at..], [b's' | b'd', b'_', ..])
    }

    /// Takes a float, which begins with `s_` or `d_`, and returns its bits.
    pub fn float(&mut self) -> Parsed<Number> {
        let start = self.at + 2;
        let mut end = start + usize::from(matches!(self.byte(start), b'+' | b'-'));
        let is_hex = self.byte(end + 1).eq_ignore_ascii_case(&b'x');
        let exponent = if is_hex { b'p' } else { b'e' };
        end = self.name_end(end);
        if self.byte(end - 1).eq_ignore_ascii_case(&exponent) && b"+-".contains(&self.byte(end)) {
            end = self.name_end(end + 1);
        }
        let bits = literal::float(&self.text[start..end], self.peek() == b'd');
        let span = self.take(end);
        let invalid = || Problem::new(span, format!("{} is not a float", span.quote(self.text)));
        let bits = bits.ok_or_else(invalid)?;
        Ok(Number { bits, span })
    }

    /// Returns the error that the next token is not `what`.
    #[cold]
    pub fn expected(&self, what: &str) -> Problem {
        if self.at_line_end() {
            let whole = if self.is_done() { "file" } else { "line" };
            let end = self.text[..self.at].trim_ascii_end().len();
            let message = format!("expected {what}, found the end of the {whole}");
            return Problem::new(Span::new(end, end), message);
        }
        let rest = &self.text[self.at..];
        let character = rest[..rest.len().min(4)].utf8_chunks().next();
        let character = character.and_then(|chunk| chunk.valid().chars().next());
        let end = match rest[0] {
            b'%' | b'@' | b':' | b'-' => self.name_end(self.at + 1),
            _ => self
                .name_end(self.at)
                .max(self.at + character.map_or(1, char::len_utf8)),
        };
        let span = Span::new(self.at, end);
        let found = match character {
            Some('"') => "a string".into(),
            Some('!'..='~') => span.quote(self.text),
            Some(other) => format!("the character U+{:04X}", u32::from(other)),
            None => format!("the byte {:#04x}", rest[0]),
        };
        let problem = Problem::new(span, format!("expected {what}, found {found}"));
        match self.text {
            [0xff, 0xfe, ..]
            | [0xfe, 0xff, ..]
            | [0, 1..=255, 0, 1..=255, ..]
            | [1..=255, 0, 1..=255, 0, ..] => {
                problem.help("this file looks like UTF-16; save it as UTF-8")
            }
            _ => problem,
        }
    }
}
