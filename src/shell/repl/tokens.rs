//! A forgiving tokeniser for what the user types. It serves short calls, colouring, and telling
//! where an entry ends. Unlike the library's own, it accepts any bytes.
//!
//! An *entry* is one definition, instruction, call or command. A *short call* is written without
//! types, as in `sq(3)`.

/// What a token is. A sigil decides the first four.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Global,
    Temporary,
    Label,
    Type,
    Word,
    Number,
    String,
    /// A string or quoted name that runs to the end of the text.
    Unclosed,
    Comment,
    Punctuation,
}

/// A token, with its sigil or quotes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// The token's offset in the whole text.
    pub start: usize,
    pub text: &'a [u8],
}

impl Token<'_> {
    pub fn end(self) -> usize {
        self.start + self.text.len()
    }

    pub fn is(self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_any(self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn as_str(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(self.text)
    }
}

/// Returns whether a byte can be part of a name.
pub(super) fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)
}

/// Returns the tokens of a text, without its comments.
pub(super) fn tokens(text: &[u8]) -> impl Iterator<Item = Token<'_>> {
    tokens_and_comments(text).filter(|token| token.kind != Kind::Comment)
}

pub(super) fn tokens_and_comments(text: &[u8]) -> impl Iterator<Item = Token<'_>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let start = text.len() - rest.len();
        let run = |keep: fn(u8) -> bool| 1 + rest[1..].iter().take_while(|&&it| keep(it)).count();
        let in_number = |byte| in_name(byte) || b"+-".contains(&byte);
        let (kind, length) = match rest {
            [] => return None,
            [b'#', ..] => (Kind::Comment, run(|byte| !matches!(byte, b'\n' | b'\r'))),
            [b'"', ..] => quoted(rest, 1, Kind::String),
            [b'$', b'"', ..] => quoted(rest, 2, Kind::Global),
            [b'$', ..] => (Kind::Global, run(in_name)),
            [b'%', ..] => (Kind::Temporary, run(in_name)),
            [b'@', ..] => (Kind::Label, run(in_name)),
            [b':', ..] => (Kind::Type, run(in_name)),
            [b'0'..=b'9' | b'-', ..] => (Kind::Number, run(in_number)),
            // `d_1` is a number, but `d_sum` may be a function's name.
            [b's' | b'd', b'_', ..] if rest.get(run(in_name)) != Some(&b'(') => {
                (Kind::Number, run(in_number))
            }
            [first, ..] if in_name(*first) => (Kind::Word, run(in_name)),
            _ => (Kind::Punctuation, run(|byte| !byte.is_ascii())),
        };
        let text = &rest[..length];
        rest = &rest[length..];
        Some(Token { kind, start, text })
    })
}

/// Returns the kind and the length of a quoted token whose contents start at `at`.
fn quoted(text: &[u8], mut at: usize, kind: Kind) -> (Kind, usize) {
    loop {
        match text.get(at) {
            None => return (Kind::Unclosed, text.len()),
            Some(b'"') => return (kind, at + 1),
            Some(b'\\') => at += 2,
            Some(_) => at += 1,
        }
    }
}

/// Returns a copy of the text in which each token is replaced by what `replacement` gives, if
/// anything.
pub(super) fn replace(
    text: &[u8],
    mut replacement: impl FnMut(Token) -> Option<Vec<u8>>,
) -> Vec<u8> {
    let mut out = Vec::new();
    let mut copied = 0;
    for token in tokens_and_comments(text) {
        if let Some(new) = replacement(token) {
            out.extend(&text[copied..token.start]);
            out.extend(new);
            copied = token.end();
        }
    }
    out.extend(&text[copied..]);
    out
}

/// Parses a decimal integer, or a hexadecimal one after `0x`.
pub(super) fn integer(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None if text.starts_with('-') => text.parse().ok().map(i64::cast_unsigned),
        None => text.parse().ok(),
    }
}

/// Returns a float without any `s_` or `d_` before it.
pub(super) fn bare_float(text: &str) -> &str {
    text.split_once('_').map_or(text, |(_, bare)| bare)
}
