//! One compiled function.

use super::{Loc, Symbol};

/// A function as machine code, or as assembly text when that was asked for.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub symbol: Symbol,
    pub align: u32,
    /// Machine code; or the lines between the function's label and its `.cfi_endproc`, with
    /// `.cfi` and `.loc` directives in place, in which case the three lists below are empty.
    pub body: Vec<u8>,
    pub relocs: Vec<Reloc>,
    /// Changes to the unwind rules, each with the offset from which it holds.
    pub unwind: Vec<(u32, Cfi)>,
    /// Source positions, each with the offset from which it holds.
    pub lines: Vec<(u32, Loc)>,
    pub literals: Literals,
}

/// The constants and jump tables of one function, bound for read-only memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Literals {
    pub align: u32,
    /// Bytes; or, beside assembly text, their labels and directives.
    pub body: Vec<u8>,
    pub relocs: Vec<Reloc>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reloc {
    /// Where the field is, in the body that the relocation belongs to.
    pub offset: u32,
    pub kind: RelocKind,
    pub target: RelocTarget,
    pub addend: i64,
}

/// A relocation type, numbered as in the machine's ELF supplement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RelocKind(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RelocTarget {
    Symbol(Symbol),
    /// The start of this function's own code.
    Code,
    /// The start of this function's literals.
    Literals,
    /// The place of the relocation before this one, through a symbol of its own. In text, that
    /// place has the label `1`.
    Previous,
    /// A routine of the system that the input need not name, such as `__tls_get_addr`.
    Runtime(&'static str),
}

/// A register, numbered as in the machine's DWARF supplement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DwarfReg(pub u16);

/// A call-frame instruction. The canonical frame address (CFA) is the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cfi {
    /// The CFA is this register plus this offset.
    Cfa(DwarfReg, i32),
    /// The caller's value of this register is at this offset from the CFA.
    Saved(DwarfReg, i32),
    /// This register has the rule that it had on entry.
    Restored(DwarfReg),
}
