//! What debuggers and backtraces are told: source positions, scopes, variables and their types.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::Arc;

use super::string::quoted;
use super::symbol::Symbol;
use crate::base::{IdVec, id};

id! {
    /// A source file that debug information names.
    FileId
}

id! {
    /// A lexical block or an inlined call within one function. It comes after its parent.
    Scope
}

id! {
    /// A structure that a `dbgtype` defines.
    StructId
}

/// A name in the source language. It has no zero byte.
pub(crate) type SourceName = Arc<[u8]>;

/// A register, numbered as in the machine's DWARF supplement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DwarfReg(pub u16);

/// A place in the program that the IL was made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourcePosition {
    pub file: FileId,
    pub line: u32,
    /// The column, or zero if it is not known.
    pub column: u32,
}

/// What the line table says about some code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub position: SourcePosition,
    /// The innermost scope. Here and elsewhere, `None` is the function itself.
    pub scope: Option<Scope>,
}

#[derive(Clone, Debug)]
pub(crate) struct ScopeInfo {
    pub parent: Option<Scope>,
    /// The callee's name and the position of the call, unless the scope is a lexical block.
    pub call: Option<(SourceName, SourcePosition)>,
}

/// A type that has no parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    /// An integer of this many bytes.
    Signed(u8),
    Unsigned(u8),
    Float(u8),
    Vector,
}

impl Primitive {
    /// Every primitive, with its name in the IL.
    pub const ALL: [(Primitive, &str); 11] = [
        (Primitive::Signed(1), "sb"),
        (Primitive::Unsigned(1), "ub"),
        (Primitive::Signed(2), "sh"),
        (Primitive::Unsigned(2), "uh"),
        (Primitive::Signed(4), "sw"),
        (Primitive::Unsigned(4), "uw"),
        (Primitive::Signed(8), "sl"),
        (Primitive::Unsigned(8), "ul"),
        (Primitive::Float(4), "s"),
        (Primitive::Float(8), "d"),
        (Primitive::Vector, "v"),
    ];

    pub fn size(self) -> u32 {
        match self {
            Primitive::Signed(size) | Primitive::Unsigned(size) | Primitive::Float(size) => {
                size.into()
            }
            Primitive::Vector => 16,
        }
    }
}

/// What is left of a type without its pointers and arrays.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Core {
    Primitive(Primitive),
    /// A structure, until the checker has resolved its name.
    Named(SourceName),
    Struct(StructId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Wrapper {
    Pointer,
    Array(u32),
}

/// A type of the source language. It is flat, so that nothing has to recurse through it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceType {
    /// The pointers and arrays around the core, from the outermost in.
    pub wrappers: Vec<Wrapper>,
    pub core: Core,
}

impl SourceType {
    pub fn primitive(primitive: Primitive) -> SourceType {
        SourceType {
            wrappers: Vec::new(),
            core: Core::Primitive(primitive),
        }
    }

    /// Returns the size of a type that a register can hold, or `None` for an array or a structure.
    pub fn scalar_size(&self) -> Option<u32> {
        match (self.wrappers.first(), &self.core) {
            (Some(Wrapper::Pointer), _) => Some(8),
            (None, Core::Primitive(primitive)) => Some(primitive.size()),
            _ => None,
        }
    }
}

/// Spells a type as the IL does.
impl Display for SourceType {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        for wrapper in &self.wrappers {
            match wrapper {
                Wrapper::Pointer => write!(out, "*")?,
                Wrapper::Array(count) => write!(out, "[{count}]")?,
            }
        }
        match &self.core {
            Core::Primitive(primitive) => {
                let found = Primitive::ALL.iter().find(|it| it.0 == *primitive);
                out.write_str(found.map_or("?", |it| it.1))
            }
            Core::Named(name) => out.write_str(&quoted(name)),
            Core::Struct(id) => write!(out, "{id:?}"),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Struct {
    pub name: SourceName,
    pub size: u32,
    /// The name, the type and the offset of each field. Fields may overlap, as a union's do.
    pub fields: Vec<(SourceName, SourceType, u32)>,
}

/// A variable or a parameter of the source program.
#[derive(Clone, Debug)]
pub(crate) struct Description {
    pub name: SourceName,
    pub ty: SourceType,
    pub is_parameter: bool,
    pub scope: Option<Scope>,
    /// Whether its [`Storage`] has the variable's address, and not its value.
    pub is_indirect: bool,
}

/// Where a value is at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Register(DwarfReg),
    /// The value is in memory, at this offset from a register.
    Memory(DwarfReg, i32),
    /// The value is a register plus this offset.
    Sum(DwarfReg, i32),
    Constant(u64),
}

#[derive(Clone, Debug)]
pub(crate) enum Locations {
    /// One place serves for the whole function.
    Fixed(Storage),
    /// These ranges of the code are in order. Elsewhere the variable is optimised out.
    Listed(Vec<(Range<u32>, Storage)>),
}

/// The scopes and the variables of one compiled function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scopes {
    pub all: IdVec<Scope, ScopeInfo>,
    pub variables: Vec<(Description, Locations)>,
}

/// The debug information that belongs to no one function.
#[derive(Clone, Debug, Default)]
pub(crate) struct DebugInfo {
    pub files: IdVec<FileId, Box<[u8]>>,
    pub structs: IdVec<StructId, Arc<Struct>>,
    /// The data that holds variables, each with its name and type.
    pub globals: Vec<(Symbol, SourceName, SourceType)>,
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
