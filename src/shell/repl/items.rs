//! The text of top-level definitions. A session keeps it, to compile them again and to save them.

use std::collections::{BTreeMap, BTreeSet};

use qbers::outline::{self, Binding, Kind as ItemKind};

use super::tokens::{Kind, Token, tokens};

/// A global's name, unquoted and without its `$`.
pub(super) type Name = Vec<u8>;
pub(super) type Names = BTreeSet<Name>;

/// For each private name of a file that another file has too, what the session adds to it.
pub(super) type Suffixes = BTreeMap<Name, String>;

/// A place in the session's list of files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileId(pub usize);

/// Returns the session's name for one that a file writes.
pub(super) fn suffixed(written: &[u8], suffixes: &Suffixes) -> Name {
    let suffix = suffixes.get(written).map_or("", String::as_str);
    [written, suffix.as_bytes()].concat()
}

/// As the engine takes it.
pub(super) fn lossy(name: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(name)
}

/// A name as it is typed, with or without its `$`.
pub(super) fn global(text: &[u8]) -> Name {
    outline::unquote(text.strip_prefix(b"$").unwrap_or(text))
}

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub kind: ItemKind,
    /// This has its suffix, as the mentions do. A type's name keeps its `:`.
    pub name: Name,
    pub binding: Binding,
    /// This is as it was written.
    pub text: Vec<u8>,
    /// `None` if it was typed.
    pub file: Option<FileId>,
    /// The globals that the text names.
    pub mentions: Names,
    /// Data has this many bytes.
    pub size: u64,
}

impl Item {
    pub fn add_suffixes(&mut self, suffixes: &Suffixes) {
        if self.mentions.iter().any(|it| suffixes.contains_key(it)) {
            self.name = suffixed(&self.name, suffixes);
            self.mentions = (self.mentions.iter().map(|it| suffixed(it, suffixes))).collect();
        }
    }
}

fn is_opener(token: Token) -> bool {
    outline::openers().any(|word| token.is(word))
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
pub(super) fn split(text: &[u8], file: Option<FileId>) -> Vec<Item> {
    let (mut items, mut dbgfile, mut comments) = (Vec::<Item>::new(), Vec::new(), Vec::new());
    let mut start = 0;
    for part in outline::parts(text) {
        let span = std::mem::replace(&mut start, part.span.end)..part.span.end;
        if part.kind == ItemKind::DebugFile {
            comments.extend(text[span.start..part.span.start].trim_ascii_start());
            dbgfile = [&text[part.span], b"\n"].concat();
            continue;
        }
        let before = if part.kind == ItemKind::Function {
            &dbgfile[..]
        } else {
            &[]
        };
        items.push(Item {
            kind: part.kind,
            name: if part.kind == ItemKind::Type {
                [b":", &part.name[..]].concat()
            } else {
                part.name
            },
            binding: part.binding,
            text: [
                &std::mem::take(&mut comments),
                before,
                text[span].trim_ascii_start(),
                b"\n",
            ]
            .concat(),
            file,
            mentions: part.globals.into_iter().map(|it| it.0).collect(),
            size: part.size,
        });
    }
    comments.extend(text[start..].trim_ascii());
    if let Some(last) = items.last_mut().filter(|_| !comments.is_empty()) {
        last.text.extend([&comments[..], b"\n"].concat());
    }
    items
}
