//! What IL text defines, for tools that edit it or take it apart. Bodies are not checked.
//!
//! ```
//! use qbers::outline::{self, Kind};
//!
//! let parts = outline::parts(b"data $a = { l $b }  # to be defined");
//! assert_eq!((parts[0].kind, parts[0].span.clone()), (Kind::Data, 0..18));
//! assert_eq!(parts[0].globals[1], (b"b".to_vec(), 14..16));
//! ```

use std::ops::Range;

use super::source::{Source, mark_length};
use super::syntax::{Definition, Item, Log, Name};
use super::text::{self, Parser, keyword};
use crate::base::in_default_float_mode;
pub use crate::image::Binding;
use crate::image::SymbolKind;

/// What a [`Part`] defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `function`
    Function,
    /// `data`
    Data,
    /// `type`
    Type,
    /// `dbgfile`
    DebugFile,
}

/// One definition.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Part {
    /// What it defines.
    pub kind: Kind,
    /// Without sigil, quotes or escapes.
    pub name: Vec<u8>,
    /// Who can see it.
    pub binding: Binding,
    /// Its bytes in the text.
    pub span: Range<usize>,
    /// Each global that it names, its own first, and the bytes that do so.
    pub globals: Vec<(Vec<u8>, Range<usize>)>,
    /// The size of data in bytes, or else zero.
    pub size: u64,
}

/// The definitions that can be made sense of, in order.
pub fn parts(text: &[u8]) -> Vec<Part> {
    let text = &text[..text.len().min(Source::LARGEST as usize)];
    let (mut parser, mut log) = (Parser::new(text, mark_length(text)), Log::default());
    in_default_float_mode(|| {
        std::iter::from_fn(|| parser.next(&mut log))
            .map(part)
            .collect()
    })
}

fn part((definition, span): (Definition, Range<usize>)) -> Part {
    let global = |it: &Name| (it.bytes.to_vec(), it.span.range());
    let (mut globals, mut size) = (Vec::new(), 0u64);
    let (kind, name, binding) = match &definition {
        Definition::Function(def) => {
            globals.extend(
                [&def.name]
                    .into_iter()
                    .chain(def.mentions.iter().map(|it| &it.0))
                    .map(global),
            );
            (
                Kind::Function,
                &def.name,
                def.linkage.binding(SymbolKind::Function),
            )
        }
        Definition::Data(def) => {
            globals.push(global(&def.name));
            for item in &def.items {
                size = size.saturating_add(match item {
                    Item::Bytes(bytes) => bytes.len() as u64,
                    Item::Zeros(count) => *count,
                    Item::Address(name, width, _) => {
                        globals.push(global(name));
                        width.bytes().into()
                    }
                });
            }
            (Kind::Data, &def.name, def.linkage.binding(SymbolKind::Data))
        }
        Definition::Type(def) => (Kind::Type, &def.name, Binding::Local),
        Definition::DebugFile(name) => (Kind::DebugFile, name, Binding::Local),
    };
    Part {
        kind,
        name: name.bytes.to_vec(),
        binding,
        span,
        globals,
        size,
    }
}

/// The words that can begin a definition.
pub fn openers() -> impl Iterator<Item = &'static str> {
    keyword::OPENERS.into_iter()
}

/// The words that can begin an instruction.
pub fn instructions() -> impl Iterator<Item = &'static str> {
    keyword::instruction_names()
}

/// What a string in quotes stands for. Any other text stands for itself.
pub fn unquote(token: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    match token {
        [b'"', .., b'"'] => text::decode_string(token, &mut bytes),
        _ => bytes.extend(token),
    }
    bytes
}
