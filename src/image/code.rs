//! One compiled function.

use super::{Loc, Symbol, Width};

/// A function as machine code, or as assembly text when that was asked for.
#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub symbol: Symbol,
    pub align: u32,
    pub body: Body,
    pub relocs: Vec<Reloc>,
    /// Changes to the unwind rules, each with the offset from which it holds.
    pub unwind: Vec<(u32, Cfi)>,
    /// In the place of those on Windows: the steps of the prologue, each with where it ends.
    pub prologue: Vec<(u32, Step)>,
    /// Source positions, each with the offset from which it holds.
    pub lines: Vec<(u32, Loc)>,
    /// The offset and the code of each `hlt` that has one.
    pub traps: Vec<(u32, u16)>,
    pub literals: Literals,
}

impl Code {
    /// Code that has no frame, and nothing to say of itself.
    pub fn bare(symbol: Symbol, bytes: Vec<u8>, relocs: Vec<Reloc>) -> Code {
        let (unwind, prologue, lines, traps) = Default::default();
        let literals = Literals {
            align: 8,
            body: Body::Bytes(Vec::new()),
            relocs: Vec::new(),
        };
        Code {
            symbol,
            align: 16,
            body: Body::Bytes(bytes),
            relocs,
            unwind,
            prologue,
            lines,
            traps,
            literals,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Bytes(Vec<u8>),
    /// Lines of assembly, whose directives say what relocations, unwind rules and positions would.
    Text(Vec<u8>),
}

impl std::ops::Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let (Body::Bytes(content) | Body::Text(content)) = self;
        content
    }
}

/// The constants and jump tables of one function, bound for read-only memory.
#[derive(Clone, Debug)]
pub(crate) struct Literals {
    pub align: u32,
    pub body: Body,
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

/// What the linker is to put where. Only a writer knows the numbers of its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RelocKind(pub Reach, pub Field);

impl RelocKind {
    pub const DISTANCE: RelocKind = RelocKind(Reach::Direct, Field::Distance);

    pub const fn address(width: Width) -> RelocKind {
        RelocKind(Reach::Direct, Field::Whole(width))
    }
}

/// The quantity that a relocation stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// The target's address.
    Direct,
    /// That, or the address of a stub which jumps there.
    Call,
    /// Likewise, for a jump.
    Jump,
    /// The address of a word that holds the target's.
    Got,
    /// A thread-local's distance from the thread pointer, or on Windows from its block. In the JIT,
    /// the distance of its block's address from the start of the thread's table.
    ThreadOffset,
    /// The address of a word that holds that distance.
    ThreadOffsetInGot,
    /// The address of the words by which a thread-local is found at run time.
    ThreadDescriptor,
}

/// How that quantity goes into the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Whole(Width),
    /// As 32 bits of distance from the field itself.
    Distance,
    /// In a branch instruction.
    Branch,
    /// Split over two instructions: the first, and then an addition or a load.
    High,
    AddLow,
    LoadLow,
    /// It changes no bits, but marks an instruction that the linker may rewrite.
    Marker,
}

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
    Runtime(Routine),
}

/// A function or a variable of the system that the input need not name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Routine {
    ThreadAddress,
    /// Which of a Windows thread's blocks is this program's or library's.
    ThreadIndex,
}

impl Routine {
    pub fn name(self) -> &'static str {
        match self {
            Routine::ThreadAddress => "__tls_get_addr",
            Routine::ThreadIndex => "_tls_index",
        }
    }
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

/// What an instruction of a Win64 prologue does. Registers are numbered as they are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Push(u8),
    Allocate(u32),
    /// This register now holds the stack pointer.
    SetFrame(u8),
    /// All 16 bytes of this SSE register are at this offset from the stack pointer.
    SaveVector(u8, u32),
}
