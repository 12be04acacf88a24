//! Lists the definitions of IL text, for tools that edit it or take it apart. Function bodies are
//! not checked.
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
    /// A `function` definition.
    Function,
    /// A `data` definition.
    Data,
    /// A `type` definition.
    Type,
    /// A `dbgfile` directive.
    DebugFile,
    /// A `dbgtype` definition.
    DebugType,
}

/// One definition.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Part {
    /// The kind of definition.
    pub kind: Kind,
    /// The defined name, without sigil, quotes or escapes.
    pub name: Vec<u8>,
    /// The name's visibility to the linker. It is local for all but functions and data.
    pub binding: Binding,
    /// The byte range of the whole definition in the text.
    pub span: Range<usize>,
    /// Each mention of a global, with the byte range of its token. The defined name comes first.
    pub globals: Vec<(Vec<u8>, Range<usize>)>,
    /// The size in bytes of a data definition, and zero for any other kind.
    pub size: u64,
}

/// Returns the definitions of `text` in order. One with a syntax error is left out, except for a
/// type whose name could be read.
pub fn parts(text: &[u8]) -> Vec<Part> {
    let text = &text[..text.len().min(Source::LARGEST as usize)];
    let mut parser = Parser::new(text, mark_length(text));
    let mut log = Log::default();
    in_default_float_mode(|| {
        std::iter::from_fn(|| parser.next(&mut log))
            .map(part)
            .collect()
    })
}

/// Summarises a definition, given with its byte range.
fn part((definition, span): (Definition, Range<usize>)) -> Part {
    let global = |it: &Name| (it.bytes.to_vec(), it.span.range());
    let mut globals = Vec::new();
    let mut size = 0u64;
    let (kind, name, binding) = match &definition {
        Definition::Function(def) => {
            globals.push(global(&def.name));
            globals.extend(def.mentions.iter().map(|(name, _)| global(name)));
            let binding = def.linkage.binding(SymbolKind::Function);
            (Kind::Function, &def.name, binding)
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
        Definition::DebugType(def) => (Kind::DebugType, &def.name, Binding::Local),
        Definition::Import(..) => unreachable!("text does not declare its imports"),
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

/// Returns the keywords that can begin a definition.
pub fn openers() -> impl Iterator<Item = &'static str> {
    keyword::OPENERS.into_iter()
}

/// Returns the keywords that can begin an instruction.
pub fn instructions() -> impl Iterator<Item = &'static str> {
    keyword::instruction_names()
}

/// Returns the bytes that a quoted string stands for, with its escapes decoded. A token that is not
/// in quotes is returned unchanged.
pub fn unquote(token: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    match token {
        [b'"', .., b'"'] => text::decode_string(token, &mut bytes),
        _ => bytes.extend(token),
    }
    bytes
}
