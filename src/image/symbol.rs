//! Global names, and what the linker is told about them.

use crate::base::{IdVec, id};

id! {
    /// A global name. Unexported names of different input files are different symbols.
    Symbol
}

id! {
    /// A section that the input names.
    SectionId
}

pub(crate) type Symbols = IdVec<Symbol, SymbolInfo>;

#[derive(Clone, Debug)]
pub(crate) struct SymbolInfo {
    /// Unquoted, and unique in the module: a local name that clashes has been given a suffix.
    pub name: Box<[u8]>,
    /// The format's usual prefix is not to be put before the name.
    pub is_verbatim: bool,
    pub kind: SymbolKind,
    pub binding: Binding,
    /// Visible to the static linker, but not outside the executable or shared library.
    pub hidden: bool,
    /// Defined as `thread` data, or imported through a `thread` operand.
    pub thread_local: bool,
    /// Some operand says `extern`, so code reaches it as it would from a shared library.
    pub is_extern: bool,
    /// It may lie beyond the reach of an instruction's own offset.
    pub is_far: bool,
    /// It is used other than by calling it.
    pub is_addressed: bool,
    /// The JIT may put another definition in its place, even while the code runs.
    pub is_replaceable: bool,
    /// The JIT may be asked for it, even if it is local and nothing uses it.
    pub is_kept: bool,
    /// It is an import that something other than the C library supplies.
    pub is_foreign: bool,
    /// `None` leaves the choice to the output.
    pub section: Option<SectionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SymbolKind {
    /// Not defined in this module.
    Import,
    Function,
    Data,
}

/// Who can see a definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Only its own file.
    Local,
    /// Everything that it is linked with.
    Global,
    /// Likewise, but it gives way to another definition.
    Weak,
    /// Zeroed data that the linker merges with others of its name.
    Common,
}

impl SymbolInfo {
    pub fn import(name: &[u8]) -> SymbolInfo {
        SymbolInfo {
            name: name.into(),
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

    /// Whether references are sure to mean the definition in this module.
    pub fn is_final(&self) -> bool {
        self.kind != SymbolKind::Import
            && !self.is_replaceable
            && matches!(self.binding, Binding::Local | Binding::Global)
    }

    /// Likewise, given whether the code may be in a shared library, whose exports can be replaced.
    pub fn is_bound_here(&self, is_pic: bool) -> bool {
        let is_private = self.binding == Binding::Local || self.hidden;
        self.is_final() && (is_private || !is_pic && !self.is_extern)
    }
}

/// All the functions, if none is exported. The JIT then exports them.
pub(crate) fn private_functions(symbols: &Symbols) -> Vec<Symbol> {
    let functions = symbols
        .entries()
        .filter(|it| it.1.kind == SymbolKind::Function);
    let private =
        functions.map(|(symbol, info)| (info.binding == Binding::Local).then_some(symbol));
    private.collect::<Option<_>>().unwrap_or_default()
}
