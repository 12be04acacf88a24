//! The cursor with which the fast path reads one line.
//!
//! It sees the text through a *window* of fixed size, so a bounds check compares with a constant,
//! and most are optimised away. A method returns `None` for anything that it does not expect, or
//! that runs past the window. The full grammar then reads the line.

use crate::front::syntax::Span;
use crate::front::text::keyword::Key;
use crate::front::text::letters::{self, BLANK, STARTS_NAME, is};
use crate::front::text::scanner::Word;
use crate::ir::Ty;

const WINDOW: usize = 256;

/// A text that can give a whole window at any offset, even near its end.
pub(super) struct Windows<'a> {
    text: &'a [u8],
    /// A copy of the text's last bytes, followed by zeros, for the windows that overhang its end.
    tail: [u8; 2 * WINDOW],
}

impl<'a> Windows<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut tail = [0; _];
        let last = &text[text.len().saturating_sub(WINDOW)..];
        tail[WINDOW - last.len()..WINDOW].copy_from_slice(last);
        Windows { text, tail }
    }

    /// Returns a cursor at the offset `start`.
    #[inline(always)]
    pub fn line(&self, start: usize) -> Option<Line<'_>> {
        let window = match self.text.get(start..)?.first_chunk() {
            Some(window) => window,
            None => self.padded(start)?,
        };
        Some(Line {
            window,
            start,
            at: 0,
        })
    }

    /// Returns the window at an offset that is near the end of the text.
    #[cold]
    #[inline(never)]
    fn padded(&self, start: usize) -> Option<&[u8; WINDOW]> {
        self.tail[WINDOW + start - self.text.len()..].first_chunk()
    }
}

/// A cursor in one window.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    window: &'a [u8; WINDOW],
    /// The offset of the window in the text.
    start: usize,
    /// The cursor's offset in the window.
    at: usize,
}

impl Line<'_> {
    /// Returns the cursor's offset in the text.
    #[inline(always)]
    pub fn offset(&self) -> usize {
        self.start + self.at
    }

    /// Returns the span from an offset of the text up to the cursor.
    #[inline(always)]
    pub fn span_from(&self, offset: usize) -> Span {
        Span::new(offset, self.offset())
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<u8> {
        self.window.get(self.at).copied()
    }

    /// Returns the next `N` bytes, if they are all in the window.
    #[inline(always)]
    fn ahead<const N: usize>(&self) -> Option<&[u8; N]> {
        if self.at > WINDOW - N {
            return None;
        }
        self.window[self.at..].first_chunk()
    }

    #[inline(always)]
    pub fn skip(&mut self, count: usize) {
        self.at += count;
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        while self.peek().is_some_and(|it| is(BLANK, it)) {
            self.at += 1;
        }
    }

    /// Takes these bytes if they come next, and returns whether they did.
    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, bytes: &[u8; N]) -> bool {
        let is_next = self.ahead() == Some(bytes);
        if is_next {
            self.at += N;
        }
        is_next
    }

    #[inline(always)]
    pub fn expect<const N: usize>(&mut self, bytes: &[u8; N]) -> Option<()> {
        if self.eat(bytes) { Some(()) } else { None }
    }

    /// Checks that nothing but a comment is left on the line, and returns the offset at which to go
    /// on. In the usual case that is past the newline and the next line's tab.
    #[inline(always)]
    pub fn end(mut self) -> Option<usize> {
        if self.eat(b"\n\t") || self.eat(b"\n") {
            return Some(self.offset());
        }
        std::hint::cold_path();
        self.skip_blanks();
        match self.peek()? {
            b'\n' | b'\r' | b'#' => Some(self.offset()),
            _ => None,
        }
    }

    /// Takes a sigil and a valid name, if the name has fewer than eight letters.
    #[inline(always)]
    pub fn short_name(&mut self) -> Option<Word> {
        let [_, bytes @ ..] = self.ahead::<9>()?;
        if !is(STARTS_NAME, bytes[0]) {
            return None;
        }
        let start = self.offset();
        let (head, length) = letters::prefix(bytes);
        if length == 8 {
            return None;
        }
        self.at += 1 + length;
        Some(Word {
            key: Key::short(head),
            span: self.span_from(start),
        })
    }

    /// Takes up to seven bytes, as far as the next [stop](before_stop). They need not be letters,
    /// so the result is good only for comparing with a word that is known to be valid.
    #[inline(always)]
    pub fn short_token(&mut self) -> Option<Word> {
        let start = self.offset();
        let (head, length) = before_stop(u64::from_le_bytes(*self.ahead()?))?;
        self.at += length;
        Some(Word {
            key: Key::short(head),
            span: self.span_from(start),
        })
    }

    /// Takes `sigil` and a token of any length, which is not validated either. [`Self::is_name`]
    /// tells whether it is a name.
    #[inline(always)]
    pub fn token(&mut self, sigil: u8) -> Option<Word> {
        let start = self.offset();
        let [first, bytes @ ..] = self.ahead::<17>()?;
        if *first != sigil {
            return None;
        }
        let bytes = u128::from_le_bytes(*bytes);
        let mut key = Key::short(bytes as u64);
        if let Some((head, length)) = before_stop(key.head) {
            key.head = head;
            self.at += 1 + length;
        } else if let Some((tail, length)) = before_stop((bytes >> 64) as u64) {
            key.tail = tail;
            self.at += 9 + length;
        } else {
            (key.tail, self.at) = letters::scan_tail(self.window, self.at + 9);
            // A name that reaches the end of the window may go on beyond it.
            self.peek()?;
        }
        let span = self.span_from(start);
        Some(Word { key, span })
    }

    /// Returns whether the token just taken stopped in the middle of a name. `$` is the only letter
    /// that is also a stop.
    #[inline(always)]
    pub fn is_in_name(&self) -> bool {
        self.peek() == Some(b'$')
    }

    /// Returns whether `token`, which has just been taken, is a whole and valid name.
    #[inline(always)]
    pub fn is_name(&self, token: Word) -> bool {
        let after_sigil = self.at + 1 - token.span.range().len();
        let rest = &self.window[after_sigil..];
        rest.first().is_some_and(|&it| is(STARTS_NAME, it))
            && after_sigil + letters::count(rest) == self.at
    }

    /// Takes the ` =w ` after the name of a result, and returns the type.
    #[inline(always)]
    pub fn result_type(&mut self) -> Option<Ty> {
        let bytes = u32::from_le_bytes(*self.ahead()?);
        if bytes & 0xff00_ffff != u32::from_le_bytes(*b" =\0 ") {
            return None;
        }
        self.at += 4;
        base_type((bytes >> 16) as u8)
    }

    /// Takes the `w ` before an argument, and returns the type.
    #[inline(always)]
    pub fn argument_type(&mut self) -> Option<Ty> {
        let &[letter, b' '] = self.ahead()? else {
            return None;
        };
        let ty = base_type(letter)?;
        self.at += 2;
        Some(ty)
    }

    /// Takes an integer that fits 64 bits, signed or unsigned.
    #[inline(always)]
    pub fn integer(&mut self) -> Option<u64> {
        if let Some(bits) = self.natural() {
            return Some(bits);
        }
        let is_negative = self.eat(b"-");
        let mut bits = self.digit()?;
        while let Some(digit) = self.digit() {
            bits = bits.checked_mul(10)?.checked_add(digit)?;
        }
        if is_negative {
            bits = 0i64.checked_sub_unsigned(bits)? as u64;
        }
        Some(bits)
    }

    /// Takes the line or the column of a `dbgloc`.
    #[inline(always)]
    pub fn coordinate(&mut self) -> Option<u32> {
        Some(i32::try_from(self.natural()?).ok()? as u32)
    }

    /// Takes an integer that has no sign, and too few digits to overflow. On failure the cursor
    /// does not move.
    #[inline(always)]
    pub fn natural(&mut self) -> Option<u64> {
        let mut ahead = *self;
        let mut bits = ahead.digit()?;
        while let Some(digit) = ahead.digit() {
            bits = bits.wrapping_mul(10).wrapping_add(digit);
        }
        if ahead.at - self.at > u64::MAX.ilog10() as usize {
            return None;
        }
        *self = ahead;
        Some(bits)
    }

    #[inline(always)]
    fn digit(&mut self) -> Option<u64> {
        let digit = u64::from(self.peek()?).wrapping_sub(b'0'.into());
        if digit > 9 {
            return None;
        }
        self.at += 1;
        Some(digit)
    }
}

/// Finds the first *stop* in eight bytes: a byte below `.`, such as a blank, a comma or a bracket.
/// Returns the bytes before it and how many they are. It tests all eight at once.
#[inline(always)]
fn before_stop(bytes: u64) -> Option<(u64, usize)> {
    const ONES: u64 = u64::MAX / 0xff;
    // A borrow can mark the bytes after a stop too, but none before it.
    let stops = bytes.wrapping_sub(ONES * u64::from(b'.')) & !bytes & (ONES * 0x80);
    if stops == 0 {
        return None;
    }
    let mask = (stops ^ (stops - 1)) >> 8;
    Some((bytes & mask, stops.trailing_zeros() as usize / 8))
}

/// Returns the type that a letter such as `w` names.
#[inline(always)]
fn base_type(letter: u8) -> Option<Ty> {
    static TYPES: [Option<Ty>; 256] = {
        let mut types = [None; 256];
        types[b'w' as usize] = Some(Ty::Word);
        types[b'l' as usize] = Some(Ty::Long);
        types[b's' as usize] = Some(Ty::Single);
        types[b'd' as usize] = Some(Ty::Double);
        types
    };
    TYPES[usize::from(letter)]
}
