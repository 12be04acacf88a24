//! Global names, and what the linker is told about them.

use crate::base::{Digest, IdVec, id};

id! {
    /// A global name. Unexported names of different input files are different symbols.
    Symbol
}

id! {
    /// A section that the input names.
    SectionId
}

/// A module's symbol table.
pub(crate) type Symbols = IdVec<Symbol, SymbolInfo>;

/// A symbol's name and linkage.
#[derive(Clone, Debug)]
pub(crate) struct SymbolInfo {
    /// The name, unquoted. It is unique in the module: a local name that clashes has a suffix.
    pub name: Box<[u8]>,
    /// How many bytes that suffix has.
    pub suffix_length: u8,
    /// Whether the linker's name is exactly `name`, without the format's usual prefix.
    pub is_verbatim: bool,
    pub kind: SymbolKind,
    pub binding: Binding,
    /// Whether it is visible to the static linker, but not outside the executable or shared
    /// library.
    pub hidden: bool,
    /// Whether it is defined as `thread` data, or imported through a `thread` operand.
    pub thread_local: bool,
    /// Whether some operand says `extern`, so that code reaches it as it would from a shared
    /// library.
    pub is_extern: bool,
    /// Whether it may lie too far away for an instruction's own offset to reach.
    pub is_far: bool,
    /// Whether it is used other than by calling it.
    pub is_addressed: bool,
    /// Whether the JIT may put another definition in its place, even while the code runs.
    pub is_replaceable: bool,
    /// Whether it must be kept even if it is local and unused, because the JIT may be asked for it.
    pub is_kept: bool,
    /// Whether it is an import that something other than the C library supplies.
    pub is_foreign: bool,
    /// The section that the input names for it. `None` means the format's default.
    pub section: Option<SectionId>,
}

/// What a symbol is defined as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SymbolKind {
    /// The symbol is not defined in this module.
    Import,
    Function,
    Data,
}

/// The linkage of a definition: what else can refer to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Only its own file can refer to it.
    Local,
    /// Everything that it is linked with can refer to it.
    Global,
    /// The definition is global, but another definition of the same name takes precedence.
    Weak,
    /// The definition is zeroed global data, which the linker merges with other definitions of its
    /// name.
    Common,
}

impl SymbolInfo {
    /// Returns an undefined global symbol with no other properties.
    pub fn import(name: &[u8]) -> SymbolInfo {
        SymbolInfo {
            name: name.into(),
            suffix_length: 0,
            is_verbatim: false,
            kind: SymbolKind::Import,
            binding: Binding::Global,
            hidden: false,
            thread_local: false,
            is_extern: false,
            is_far: false,
            is_addressed: false,
            is_replaceable: false,
            is_kept: false,
            is_foreign: false,
            section: None,
        }
    }

    /// Returns the digest by which a profile knows the name. It leaves out the suffix, which depends
    /// on the rest of the module.
    pub fn digest(&self) -> u64 {
        Digest::of_name(&self.name[..self.name.len() - usize::from(self.suffix_length)])
    }

    /// Returns whether the symbol belongs to the code that writes a profile, and not to the input.
    pub fn is_internal(&self) -> bool {
        self.binding == Binding::Local && self.name.starts_with(b"qbers.profile.")
    }

    /// Returns whether neither the static linker nor the JIT can replace this module's definition.
    pub fn is_final(&self) -> bool {
        self.kind != SymbolKind::Import
            && !self.is_replaceable
            && matches!(self.binding, Binding::Local | Binding::Global)
    }

    /// Returns whether references are sure to mean this module's definition, even after dynamic
    /// linking. `is_pic` says that the code may be in a shared library, whose exports can be
    /// overridden.
    pub fn is_bound_here(&self, is_pic: bool) -> bool {
        let is_private = self.binding == Binding::Local || self.hidden;
        self.is_final() && (is_private || !is_pic && !self.is_extern)
    }
}

/// Returns all the functions if none is exported, and otherwise none. The JIT lets its host look
/// these up, as if they were exported.
pub(crate) fn private_functions(symbols: &Symbols) -> Vec<Symbol> {
    let is_function = |(_, info): &(Symbol, &SymbolInfo)| {
        info.kind == SymbolKind::Function && !info.is_internal()
    };
    let functions = symbols.entries().filter(is_function);
    let private =
        functions.map(|(symbol, info)| (info.binding == Binding::Local).then_some(symbol));
    private.collect::<Option<_>>().unwrap_or_default()
}

/// Returns the input's functions whose addresses it takes. A profile names no other callee.
pub(crate) fn addressed_functions(symbols: &Symbols) -> impl Iterator<Item = Symbol> {
    symbols.ids().filter(|&it| {
        let info = &symbols[it];
        info.kind == SymbolKind::Function && info.is_addressed && !info.is_internal()
    })
}
