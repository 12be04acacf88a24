//! Splits IL into *items*: the texts of its top-level definitions. A session keeps them, to compile
//! them again and to save them. This file also tells when a typed definition is complete.

use std::collections::{BTreeMap, BTreeSet};

use qbers::outline::{self, Binding, Kind as ItemKind};

use super::tokens::{Kind, Token, tokens};

/// A global's name, unquoted and without its `$`.
pub(super) type Name = Vec<u8>;
pub(super) type Names = BTreeSet<Name>;

/// The suffix that the session adds to each private name of a file that another file has too.
pub(super) type Suffixes = BTreeMap<Name, String>;

/// An index in the session's list of files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileId(pub usize);

/// Returns the session's name for one that a file writes.
pub(super) fn suffixed(written: &[u8], suffixes: &Suffixes) -> Name {
    let suffix = suffixes.get(written).map_or("", String::as_str);
    [written, suffix.as_bytes()].concat()
}

/// Returns a name in the form that the engine's lookups take.
pub(super) fn lossy(name: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(name)
}

/// Returns the name that was typed as `text`, with or without its `$`.
pub(super) fn global(text: &[u8]) -> Name {
    outline::unquote(text.strip_prefix(b"$").unwrap_or(text))
}

/// One function, data or type.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub kind: ItemKind,
    /// The name, with its suffix if it has one. A type's name keeps its `:` or its quotes.
    pub name: Name,
    pub binding: Binding,
    /// The text as it was written, with the comments before it and no suffixes.
    pub text: Vec<u8>,
    /// The file that the item came from, or `None` if it was typed.
    pub file: Option<FileId>,
    /// The globals that the text names, with their suffixes.
    pub mentions: Names,
    /// The size of data in bytes, or else zero.
    pub size: u64,
}

impl Item {
    /// Adds suffixes to the item's name and mentions. Its text does not change.
    pub fn add_suffixes(&mut self, suffixes: &Suffixes) {
        if self.mentions.iter().any(|it| suffixes.contains_key(it)) {
            self.name = suffixed(&self.name, suffixes);
            let mentions = self.mentions.iter().map(|name| suffixed(name, suffixes));
            self.mentions = mentions.collect();
        }
    }
}

/// Returns whether a token is a word that can begin a definition.
fn is_opener(token: Token) -> bool {
    outline::openers().any(|word| token.is(word))
}

pub(super) fn starts_definition(text: &[u8]) -> bool {
    let mut tokens = tokens(text);
    // `tailcc` also begins a call.
    tokens.next().is_some_and(is_opener) && !tokens.next().is_some_and(|it| it.is("call"))
}

/// How far a definition has got, as its lines arrive.
#[derive(Default)]
pub(super) struct Progress {
    /// How many braces are open.
    depth: i64,
    /// Whether the last token is one that cannot end a definition.
    leads_on: bool,
    /// Whether the last token was `dbgfile`, which a string completes.
    after_dbgfile: bool,
    /// Whether a `dbgglobal` waits for its data.
    awaits_data: bool,
    /// Whether a string was left unclosed, which no further line can mend.
    is_broken: bool,
    pub has_function: bool,
}

impl Progress {
    pub fn add_line(&mut self, line: &[u8]) {
        for token in tokens(line) {
            self.depth += i64::from(token.is("{")) - i64::from(token.is("}"));
            self.leads_on = match token.kind {
                Kind::String => !self.after_dbgfile,
                _ => token.is(")") || token.is("=") || is_opener(token),
            };
            self.after_dbgfile = token.is("dbgfile");
            self.awaits_data = token.is("dbgglobal") || self.awaits_data && !token.is("{");
            self.is_broken |= token.kind == Kind::Unclosed;
            self.has_function |= token.is("function");
        }
    }

    /// Returns whether the definition is incomplete, and more lines could finish it.
    pub fn is_unfinished(&self) -> bool {
        !self.is_broken && (self.depth > 0 || self.leads_on || self.awaits_data)
    }
}

/// Returns the definitions in a text. A function's item starts with the `dbgfile` that is in force
/// for it, and every comment is kept in some item.
pub(super) fn split(text: &[u8], file: Option<FileId>) -> Vec<Item> {
    let mut items = Vec::<Item>::new();
    let mut dbgfile = Vec::new();
    let mut comments = Vec::new();
    let mut start = 0;
    for part in outline::parts(text) {
        let span = std::mem::replace(&mut start, part.span.end)..part.span.end;
        if part.kind == ItemKind::DebugFile {
            comments.extend(text[span.start..part.span.start].trim_ascii_start());
            dbgfile = [&text[part.span], b"\n"].concat();
            continue;
        }
        let mut whole = std::mem::take(&mut comments);
        let mut name = part.name;
        match part.kind {
            ItemKind::Data
                if text[part.span.clone()]
                    .windows(9)
                    .any(|it| it == b"dbgglobal") =>
            {
                whole.extend(&dbgfile)
            }
            ItemKind::Function => whole.extend(&dbgfile),
            ItemKind::Type => name.insert(0, b':'),
            ItemKind::DebugType => name = [b"\"", &name[..], b"\""].concat(),
            _ => {}
        }
        items.push(Item {
            // A structure for debuggers is kept and repeated just as a type is.
            kind: match part.kind {
                ItemKind::DebugType => ItemKind::Type,
                kind => kind,
            },
            name,
            binding: part.binding,
            text: [&whole, text[span].trim_ascii_start(), b"\n"].concat(),
            file,
            mentions: part.globals.into_iter().map(|it| it.0).collect(),
            size: part.size,
        });
    }
    comments.extend(text[start..].trim_ascii());
    if let Some(last) = items.last_mut()
        && !comments.is_empty()
    {
        last.text.extend([&comments[..], b"\n"].concat());
    }
    items
}
