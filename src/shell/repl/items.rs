//! The text of top-level definitions. A session keeps it, to compile them again and to save them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::tokens::{self, Kind, Token, tokens};
use crate::front::text::decode_global;
use crate::front::text::keyword::OPENERS;
use crate::image::Binding;

/// A global's name, unquoted and without its `$`.
pub(super) type Name = Vec<u8>;
pub(super) type Names = BTreeSet<Name>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ItemKind {
    Function,
    Data,
    Type,
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub kind: ItemKind,
    /// A type's name keeps its `:`.
    pub name: Name,
    pub binding: Binding,
    /// Where it was in the text.
    pub span: Range<usize>,
    pub text: Vec<u8>,
    /// `None` if it was typed.
    pub file: Option<PathBuf>,
    /// The globals that the text names.
    pub mentions: Names,
}

fn is_opener(token: Token) -> bool {
    token.is_any(&OPENERS)
}

pub(super) fn starts_definition(text: &[u8]) -> bool {
    tokens(text).next().is_some_and(is_opener)
}

/// How far a definition has got, as its lines arrive.
#[derive(Default)]
pub(super) struct Progress {
    depth: i64,
    /// The last token cannot end a definition.
    leads_on: bool,
    after_dbgfile: bool,
    is_broken: bool,
    pub has_function: bool,
}

impl Progress {
    pub fn add_line(&mut self, line: &[u8]) {
        for token in tokens(line) {
            self.depth += nesting(token);
            self.leads_on = match token.kind {
                Kind::String => !self.after_dbgfile,
                _ => token.is(")") || token.is("=") || is_opener(token),
            };
            self.after_dbgfile = token.is("dbgfile");
            self.is_broken |= token.kind == Kind::Unclosed;
            self.has_function |= token.is("function");
        }
    }

    /// Whether more lines could finish it.
    pub fn is_unfinished(&self) -> bool {
        !self.is_broken && (self.depth > 0 || self.leads_on)
    }
}

fn nesting(token: Token) -> i64 {
    i64::from(token.is("{")) - i64::from(token.is("}"))
}

/// The definitions in a text, each with the `dbgfile` that is in force for it.
pub(super) fn split(text: &[u8], file: Option<&Path>) -> Vec<Item> {
    let (mut items, mut dbgfile, mut comments) = (Vec::<Item>::new(), Vec::new(), Vec::new());
    let (mut start, mut depth) = (0, 0);
    let (mut kind, mut name, mut binding) = (None, None, Binding::Local);
    let mut rest = tokens(text);
    while let Some(token) = rest.next() {
        depth += nesting(token);
        match (token.text, token.kind) {
            _ if depth > 0 => {}
            (b"export" | b"hidden", _) if binding == Binding::Local => binding = Binding::Global,
            (b"weak", _) if binding != Binding::Common => binding = Binding::Weak,
            (b"common", _) => binding = Binding::Common,
            (b"function", _) => kind = Some(ItemKind::Function),
            (b"data", _) => kind = Some(ItemKind::Data),
            (b"type", _) => {
                (kind, name) = (Some(ItemKind::Type), rest.next().map(|it| it.text.into()))
            }
            (b"dbgfile", _) => {
                let end = rest.next().map_or(token.end(), Token::end);
                comments.extend(text[start..token.start].trim_ascii_start());
                (start, dbgfile) = (end, [&text[token.start..end], b"\n"].concat());
            }
            (spelling, Kind::Global) => name = Some(decode_global(spelling).into_owned()),
            (b"}", _) => {
                let own = text[start..token.end()].trim_ascii_start();
                if let Some((kind, name)) = kind.take().zip(name.take()) {
                    let is_function = kind == ItemKind::Function;
                    let before = if is_function { &dbgfile[..] } else { &[] };
                    let globals = tokens(own).filter(|it| it.kind == Kind::Global);
                    items.push(Item {
                        kind,
                        name,
                        binding,
                        span: start..token.end(),
                        text: [&std::mem::take(&mut comments), before, own, b"\n"].concat(),
                        file: file.map(Path::to_owned),
                        mentions: globals.map(|it| decode_global(it.text).into()).collect(),
                    });
                }
                (start, binding) = (token.end(), Binding::Local);
            }
            _ => {}
        }
    }
    comments.extend(text[start..].trim_ascii());
    if let Some(last) = items.last_mut().filter(|_| !comments.is_empty()) {
        last.text.extend([&comments[..], b"\n"].concat());
    }
    items
}

/// The text with a suffix added to each name that has one.
pub(super) fn rename(text: &[u8], suffixes: &BTreeMap<Name, String>) -> Vec<u8> {
    tokens::replace(text, |token| {
        let name = (token.kind == Kind::Global).then(|| decode_global(token.text))?;
        let suffix = suffixes.get(&*name)?;
        let (stem, quote) = token
            .text
            .split_at(token.text.len() - usize::from(token.text.ends_with(b"\"")));
        Some([stem, suffix.as_bytes(), quote].concat())
    })
}

/// These definitions, in order and among all the types, as one file.
pub(super) fn join(items: &[Item], wanted: impl Fn(&Item) -> bool) -> Vec<u8> {
    let items = items
        .iter()
        .filter(|it| it.kind == ItemKind::Type || wanted(it));
    items
        .map(|it| &it.text[..])
        .collect::<Vec<_>>()
        .join(&b'\n')
}
