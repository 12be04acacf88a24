//! The compiled module, which is all that the three outputs see: object files, assembly and the
//! JIT.
//!
//! An [`Image`] holds symbols, code and data in a form that no file format dictates. [`Layout`]
//! assigns its definitions to sections, and `write` has the formats.

mod code;
mod data;
mod format;
mod layout;
mod machine;
mod maps;
mod name;
mod section;
mod symbol;
pub(crate) mod write;

pub(crate) use code::{
    Body, Cfi, Code, DwarfReg, Field, Literals, Reach, Reloc, RelocKind, RelocTarget, Routine, Step,
};
pub(crate) use data::{Data, Datum, Width};
pub(crate) use format::{Format, Limits};
pub(crate) use layout::{Layout, OutputId, OutputSection, Part, Placement};
pub(crate) use machine::{Machine, Processor};
pub(crate) use maps::{Base, StackMaps, Word};
pub(crate) use name::{Names, is_plain, write_full_name, write_string};
pub(crate) use section::{
    Clause, Contents, Fault as SectionFault, RECORD_SECTION, Section, SectionFlags,
};
pub use symbol::Binding;
pub(crate) use symbol::{SectionId, Symbol, SymbolInfo, SymbolKind, Symbols, private_functions};

use crate::base::{IdVec, Shelf, id};

id! {
    /// A source file that debug information names.
    FileId
}

id! {
    /// An entry of [`DebugInfo::positions`].
    Loc
}

/// A place in the program that the IL was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourcePosition {
    pub file: FileId,
    pub line: u32,
    /// The column, or zero if it is not known.
    pub column: u32,
}

/// The source files and positions that the input gives with `dbgfile` and `dbgloc`.
#[derive(Clone, Debug, Default)]
pub(crate) struct DebugInfo {
    pub files: IdVec<FileId, Box<[u8]>>,
    pub positions: Shelf<Loc, SourcePosition>,
}

/// A compiled module, not yet laid out in sections.
#[derive(Debug)]
pub(crate) struct Image {
    pub machine: &'static Machine,
    pub format: Format,
    pub symbols: Symbols,
    /// The sections that the input names.
    pub sections: IdVec<SectionId, Section>,
    /// The functions, in input order. A local one that nothing needs is absent, and nothing refers
    /// to it.
    pub functions: Vec<Code>,
    /// The data definitions, in input order.
    pub data: Vec<Data>,
    pub debug: DebugInfo,
}

impl Image {
    pub fn names(&self) -> Names<'_> {
        Names {
            format: self.format,
            symbols: &self.symbols,
        }
    }
}

impl DebugInfo {
    /// Returns a file's name as DWARF can hold it: not empty, and with no NUL.
    pub fn file_name(&self, file: FileId) -> &[u8] {
        match self.files[file].split(|&byte| byte == 0).next() {
            Some(name) if !name.is_empty() => name,
            _ => b"<unknown>",
        }
    }
}
