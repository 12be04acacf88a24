//! The operands of real instructions, which are either encoded or printed.

use crate::image::RelocTarget;
use crate::ir::Width;
use crate::machine::PReg;

/// How the linker fills in a 32-bit field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Via {
    Distance,
    Plt,
    Got,
    /// The GOT's entry itself, in an instruction that no linker rewrites.
    GotEntry,
    ThreadOffset,
    ThreadOffsetInGot,
    TlsDescriptor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Mem {
    pub base: Option<PReg>,
    pub index: Option<PReg>,
    pub scale: u8,
    pub offset: i32,
    /// Without a base, the address is then relative to the instruction pointer.
    pub link: Option<(Via, RelocTarget)>,
}

impl Mem {
    pub const ZERO: Mem = Mem {
        base: None,
        index: None,
        scale: 1,
        offset: 0,
        link: None,
    };

    pub fn at(base: PReg, offset: i32) -> Mem {
        Mem {
            base: Some(base),
            offset,
            ..Mem::ZERO
        }
    }

    pub fn linked(via: Via, target: RelocTarget, offset: i32) -> Mem {
        Mem {
            link: Some((via, target)),
            offset,
            ..Mem::ZERO
        }
    }

    pub fn plus(self, distance: i32) -> Mem {
        Mem {
            offset: self.offset + distance,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arg {
    /// An SSE register has no widths.
    Reg(PReg, Width),
    /// All 256 bits of an AVX register.
    Wide(PReg),
    Mem(Mem),
    ThreadPointer(ThreadPointer),
    Imm(i64, iced_x86::OpKind),
    Target(Target),
}

/// A word of the thread's own segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ThreadPointer {
    /// `%fs:0`, which points to itself.
    Own,
    /// `%gs:88`, which on Windows points to a table of blocks.
    Blocks,
    /// A thread-local of the JIT's own, at this offset from `%fs`.
    Local(i32),
}

impl ThreadPointer {
    pub fn offset(self) -> i32 {
        match self {
            ThreadPointer::Own => 0,
            ThreadPointer::Blocks => 0x58,
            ThreadPointer::Local(offset) => offset,
        }
    }
}

/// Where a call or jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Function(RelocTarget),
    /// From the end of the instruction.
    Distance(i64),
}

impl Arg {
    pub fn function(target: RelocTarget) -> Arg {
        Arg::Target(Target::Function(target))
    }
}
