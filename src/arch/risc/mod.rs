//! What load-store machines with a link register have in common: AArch64 and RISC-V.
//!
//! Such a machine implements [`Isa`], a few primitive instructions. This folder builds frames,
//! unwind rules, moves, block copies and stack probes from those, and selects memory accesses.

mod emit;
mod frame;
mod isel;

use std::fmt::Debug;

pub(super) use emit::Link;
pub(super) use isel::{expand, may_expand};

use crate::codegen::regalloc::Location;
use crate::codegen::{Arrival, Callee, CodeBuffer, Label, Opd, Settings, Target};
use crate::image::{DwarfReg, Format, RelocKind, RelocTarget};
use crate::ir::{Order, Slot, Symbol, Ty, Update, Width};
use crate::machine::abi::Note;
use crate::machine::{Class, PReg};

/// Writes the code of one function. Each machine adds methods for its own instructions.
pub(crate) struct Emitter<'a, T: Isa> {
    pub buffer: &'a mut CodeBuffer<T::Branch>,
    pub settings: &'a Settings<'a>,
    layout: frame::FrameLayout<'a>,
    /// Whether the unwind rules written so far describe a frame.
    describes_frame: bool,
}

/// What a load or store does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    /// Loads `from` and extends it to `to`.
    Load {
        from: Width,
        to: Width,
        signed: bool,
    },
    Store(Width),
}

impl Transfer {
    pub const RELOAD: Transfer = Transfer::Load {
        from: Width::Long,
        to: Width::Long,
        signed: false,
    };
    pub const SPILL: Transfer = Transfer::Store(Width::Long);
    pub const VECTOR_RELOAD: Transfer = Transfer::Load {
        from: Width::V128,
        to: Width::V128,
        signed: false,
    };
    pub const VECTOR_SPILL: Transfer = Transfer::Store(Width::V128);
    /// The load of a jump table's entry, which is a signed 32-bit distance.
    pub const TABLE_ENTRY: Transfer = Transfer::Load {
        from: Width::Word,
        to: Width::Long,
        signed: true,
    };

    /// Returns the width of the memory that is accessed.
    pub fn width(self) -> Width {
        let (Transfer::Load { from: width, .. } | Transfer::Store(width)) = self;
        width
    }
}

/// An operand that is a register, or `None` for the register that reads as zero.
pub(crate) type Source = Option<Opd>;

/// What the offset of a load or store is added to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Base {
    Reg(Opd),
    Slot(Slot),
}

/// An atomic read-modify-write. `R` is an operand before allocation, and a register after it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Atomic<R> {
    pub update: Update,
    pub width: Width,
    pub order: Order,
    /// The old value, the expected value, the operand and the address. Only a compare-and-swap has
    /// an expected value; the others repeat the operand in its place.
    pub regs: [R; 4],
}

impl Atomic<Opd> {
    /// Replaces the operands with their registers.
    pub fn allocated(self, operands: &[Location]) -> Atomic<PReg> {
        Atomic {
            update: self.update,
            width: self.width,
            order: self.order,
            regs: self.regs.map(|it| super::reg(operands[it])),
        }
    }
}

/// A machine instruction: one of the machine's own, or one that this folder emits.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shared<Own> {
    Own(Own),
    /// A load or store at any offset.
    Access {
        transfer: Transfer,
        reg: Source,
        base: Base,
        offset: i32,
    },
    /// Copies `size` bytes, at least 16. With `cursors`, two spare registers, it does so in a loop.
    Blit {
        from: Opd,
        to: Opd,
        size: u32,
        cursors: Option<[Opd; 2]>,
    },
    /// Takes `size` bytes of stack, a multiple of 16, and gives their address.
    Alloc {
        dst: Opd,
        size: Opd,
    },
    /// Reads the stack pointer.
    SaveStack(Opd),
    /// Sets the stack pointer.
    RestoreStack(Opd),
    /// Gives a thread-local's address. In some models it is a call, and `dst` is [`Isa::RESULT`].
    ThreadLocal {
        dst: Opd,
        symbol: Symbol,
    },
}

/// The primitives that a load-store machine supplies. A function that takes `out` emits code.
pub(crate) trait Isa:
    Target<Inst = Shared<<Self as Isa>::Own>, Branch = Option<<Self as Isa>::Condition>>
{
    /// The instructions that only this machine has.
    type Own: Copy + Debug + Send;
    /// What a branch instruction tests.
    type Condition: Copy + Send;

    /// The register in which a call leaves its return address.
    const LINK: PReg;
    /// The register that reads as zero.
    const ZERO: PReg;
    /// The allocator's scratch registers, which are both integer ones.
    const SCRATCH: [PReg; 2];
    /// The register in which a function returns an integer.
    const RESULT: PReg;
    /// A register that is never allocated. Each function below may overwrite it, even between the
    /// steps of a parallel move.
    const TEMPORARY: PReg;
    /// The DWARF number of the first float register.
    const DWARF_FLOATS: u16;

    /// Whether the frame pointer points just above the frame record, which is the saved frame
    /// pointer and return address, and not at it.
    const POINTS_ABOVE_RECORD: bool;

    /// Returns whether an instruction must quote this symbol name, although its characters are
    /// plain.
    fn needs_quotes(_name: &[u8]) -> bool {
        false
    }
    /// Returns the text that follows a name in an instruction to ask for this relocation.
    fn suffix(_: Format, _: RelocKind) -> &'static str {
        ""
    }
    /// Marks the next instruction as a target of indirect jumps or calls, if the machine can.
    fn landing_pad(_: &mut Emitter<Self>, _: Arrival) {}
    /// Leaves the note of an indirect tail call. A machine without a JIT is never asked to.
    fn leave_note(_: &mut Emitter<Self>, _: Note) {}
    /// Copies all 16 bytes of a vector register. A machine without vectors is never asked to.
    fn copy_vector(_: &mut Emitter<Self>, _to: PReg, _from: PReg) {}
    /// Puts a constant in a vector register.
    fn load_vector(_: &mut Emitter<Self>, _to: PReg, _bits: u128) {}

    /// Returns the part of `offset` that a load or store of this width can encode.
    fn near_part(offset: i32, width: Width) -> i32;
    /// Loads or stores `reg`, at an offset that the instruction can encode.
    fn access(out: &mut Emitter<Self>, transfer: Transfer, reg: PReg, base: PReg, offset: i32);
    /// Reloads or spills two registers of one class, at an offset below 504.
    fn access_pair(
        out: &mut Emitter<Self>,
        transfer: Transfer,
        regs: [PReg; 2],
        base: PReg,
        offset: i32,
    );

    /// Copies 64 bits from a register of either class to one of either class.
    fn copy(out: &mut Emitter<Self>, to: PReg, from: PReg);
    /// Loads a constant of type `ty`.
    fn load_bits(out: &mut Emitter<Self>, to: PReg, bits: u64, ty: Ty);
    /// Loads the address of a target that is at a fixed distance from the code.
    fn load_address(out: &mut Emitter<Self>, to: PReg, target: RelocTarget, offset: i32);
    /// Loads a symbol's address from the global offset table.
    fn load_from_got(out: &mut Emitter<Self>, to: PReg, symbol: Symbol);
    /// Computes the address of a thread-local in the running thread.
    fn thread_local(out: &mut Emitter<Self>, to: PReg, symbol: Symbol);
    /// Computes `from + offset`. Either register may be the stack pointer. The temporary is
    /// overwritten only if the offset needs more than 11 bits and a sign.
    fn add_offset(out: &mut Emitter<Self>, to: PReg, from: PReg, offset: i32);
    /// Subtracts a register from the stack pointer.
    fn grow_stack(out: &mut Emitter<Self>, size: PReg);

    /// Emits one of the machine's own instructions.
    fn inst(out: &mut Emitter<Self>, inst: Self::Own, operands: &[Location]);
    /// Calls `callee` if `returns` is true, and otherwise jumps to it.
    fn call(out: &mut Emitter<Self>, callee: Callee, returns: bool);
    /// Jumps to `default` unless the index is below `count`, and otherwise through a jump table.
    /// `regs` hold the index and the table's address, and the third is spare.
    fn switch(out: &mut Emitter<Self>, regs: [PReg; 3], count: usize, default: Label);
    fn ret(out: &mut Emitter<Self>);
    fn trap(out: &mut Emitter<Self>);

    /// Emits any comparison that `test` needs. Returns the condition under which the test's result
    /// equals `when`.
    fn condition(
        out: &mut Emitter<Self>,
        test: Self::Test,
        operands: &[Location],
        when: bool,
    ) -> Self::Condition;
    /// Returns the condition that `reg` is not negative, which needs no comparison.
    fn not_negative(reg: PReg) -> Self::Condition;
    /// Returns the size of a branch that has to go `distance` bytes from its own start.
    fn branch_size(branch: Self::Branch, distance: i64) -> u32;
    /// Writes a branch in the `size` bytes that were chosen for it.
    fn write_branch(
        out: &mut Emitter<Self>,
        branch: Self::Branch,
        to: Label,
        distance: i64,
        size: u32,
    );
}

/// Returns a register's DWARF number.
pub(super) fn dwarf<T: Isa>(reg: PReg) -> DwarfReg {
    let first = match reg.class() {
        Class::Int => 0,
        Class::Float => T::DWARF_FLOATS,
    };
    DwarfReg(first + u16::from(reg.number()))
}

/// Returns whether `value` fits in a signed field of this many bits.
pub(super) fn fits(value: i64, bits: u32) -> bool {
    matches!(value >> (bits - 1), 0 | -1)
}
