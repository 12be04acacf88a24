//! Splits what is typed into words: for short calls, for colours, and to tell where an entry ends.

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

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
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

pub(super) fn in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)
}

/// The tokens that are not comments.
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
        let token;
        (token, rest) = rest.split_at(length);
        Some(Token {
            kind,
            start,
            text: token,
        })
    })
}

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

/// The text, with the tokens replaced that `replacement` has something for.
pub(super) fn replace(
    text: &[u8],
    mut replacement: impl FnMut(Token) -> Option<Vec<u8>>,
) -> Vec<u8> {
    let (mut out, mut copied) = (Vec::new(), 0);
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
