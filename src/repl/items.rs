//! The text of top-level definitions. A session keeps it, to compile them again and to save them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::tokens::{self, Kind, Token, tokens};
use crate::parse::decode_global;
use crate::parse::keyword::OPENERS;

/// A global's name, unquoted and without its `$`.
pub(super) type Name = Vec<u8>;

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
    pub exported: bool,
    pub text: Vec<u8>,
    /// `None` if it was typed.
    pub file: Option<PathBuf>,
}

impl Item {
    pub fn mentions(&self, wanted: impl Fn(&[u8]) -> bool) -> bool {
        tokens(&self.text).any(|it| it.kind == Kind::Global && wanted(&decode_global(it.text)))
    }
}

fn is_opener(token: Token) -> bool {
    OPENERS.iter().any(|word| token.is(word))
}

pub(super) fn starts_definition(text: &[u8]) -> bool {
    tokens(text).next().is_some_and(is_opener)
}

/// Whether the text is the start of a definition that more lines could finish.
pub(super) fn is_unfinished(text: &[u8]) -> bool {
    let (mut depth, mut leads_on, mut after_dbgfile) = (0, false, false);
    for token in tokens(text) {
        depth += nesting(token);
        leads_on = match token.kind {
            Kind::Unclosed => return false,
            Kind::String => !after_dbgfile,
            _ => token.is(")") || token.is("=") || is_opener(token),
        };
        after_dbgfile = token.is("dbgfile");
    }
    starts_definition(text) && (depth > 0 || leads_on)
}

fn nesting(token: Token) -> i64 {
    i64::from(token.is("{")) - i64::from(token.is("}"))
}

/// The definitions in a text, each with the `dbgfile` that is in force for it.
pub(super) fn split(text: &[u8], file: Option<&Path>) -> Vec<Item> {
    let (mut items, mut dbgfile) = (Vec::new(), Vec::new());
    let (mut start, mut depth) = (0, 0);
    let (mut kind, mut name, mut exported) = (None, None, false);
    let mut rest = tokens(text);
    while let Some(token) = rest.next() {
        depth += nesting(token);
        match (token.text, token.kind) {
            _ if depth > 0 => {}
            (b"export" | b"common" | b"weak", _) => exported = true,
            (b"function", _) => kind = Some(ItemKind::Function),
            (b"data", _) => kind = Some(ItemKind::Data),
            (b"type", _) => {
                (kind, name) = (Some(ItemKind::Type), rest.next().map(|it| it.text.into()))
            }
            (b"dbgfile", _) => {
                start = rest.next().map_or(start, Token::end);
                dbgfile = [&text[token.start.min(start)..start], b"\n"].concat();
            }
            (spelling, Kind::Global) => name = Some(decode_global(spelling).into_owned()),
            (b"}", _) => {
                let own = text[start..token.end()].trim_ascii_start();
                if let Some((kind, name)) = kind.take().zip(name.take()) {
                    let before = if kind == ItemKind::Function {
                        &dbgfile[..]
                    } else {
                        &[]
                    };
                    items.push(Item {
                        kind,
                        name,
                        exported,
                        text: [before, own, b"\n"].concat(),
                        file: file.map(Path::to_owned),
                    });
                }
                (start, exported) = (token.end(), false);
            }
            _ => {}
        }
    }
    items
}

/// The text with `.N` added to each name that has a number.
pub(super) fn rename(text: &[u8], numbers: &BTreeMap<Name, usize>) -> Vec<u8> {
    tokens::replace(text, |token| {
        let name = (token.kind == Kind::Global).then(|| decode_global(token.text))?;
        let suffix = format!(".{}", numbers.get(&*name)?);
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
