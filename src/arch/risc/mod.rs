//! What load-store machines with a link register have in common.
//!
//! Such a machine implements [`Isa`], a few primitive instructions. Frames, moves, block copies
//! and stack probes are written here in terms of those.

mod emit;
mod frame;
mod isel;

use std::fmt::Debug;

pub(super) use emit::{Emitter, Link};
pub(super) use isel::{expand, may_expand};

use crate::codegen::regalloc::Location;
use crate::codegen::{Arrival, Callee, Label, Opd, Target};
use crate::image::{DwarfReg, Format, RelocKind, RelocTarget};
use crate::ir::{Order, Slot, Symbol, Ty, Update, Width};
use crate::machine::{Class, PReg};

/// What a load or store does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    /// Fills a register of width `to`.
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

    pub fn width(self) -> Width {
        let (Transfer::Load { from: width, .. } | Transfer::Store(width)) = self;
        width
    }
}

/// An operand that is a register, or `None` for the register that reads as zero.
pub(crate) type Source = Option<Opd>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Base {
    Reg(Opd),
    Slot(Slot),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Atomic<R> {
    pub update: Update,
    pub width: Width,
    pub order: Order,
    /// For the old value, the expected one, the operand and the address.
    pub regs: [R; 4],
}

impl Atomic<Opd> {
    pub fn allocated(self, operands: &[Location]) -> Atomic<PReg> {
        let Atomic {
            update,
            width,
            order,
            regs,
        } = self;
        Atomic {
            update,
            width,
            order,
            regs: regs.map(|it| super::reg(operands[it])),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shared<Own> {
    Own(Own),
    Access {
        transfer: Transfer,
        reg: Source,
        base: Base,
        offset: i32,
    },
    /// At least 16 bytes. With two spare registers, in a loop.
    Blit {
        from: Opd,
        to: Opd,
        size: u32,
        cursors: Option<[Opd; 2]>,
    },
    /// The size is a multiple of 16.
    Alloc {
        dst: Opd,
        size: Opd,
    },
    SaveStack(Opd),
    RestoreStack(Opd),
    /// In some models, a call that returns in [`Isa::RESULT`].
    ThreadLocal {
        dst: Opd,
        symbol: Symbol,
    },
}

/// A machine's own instructions. Both scratch registers are integer ones.
pub(crate) trait Isa:
    Target<Inst = Shared<<Self as Isa>::Own>, Branch = Option<<Self as Isa>::Condition>>
{
    type Own: Copy + Debug + Send;
    /// What a branch instruction tests.
    type Condition: Copy + Send;

    const STACK_POINTER: PReg;
    const LINK: PReg;
    const ZERO: PReg;
    const SCRATCH: [PReg; 2];
    const RESULT: PReg;
    /// Never allocated. Each function below may use it, even between the steps of a parallel move.
    const TEMPORARY: PReg;
    /// The DWARF number of the first float register.
    const DWARF_FLOATS: u16;

    /// Whether the frame pointer points just above its record, not at it.
    const POINTS_ABOVE_RECORD: bool;

    /// Whether an instruction must quote this plain name.
    fn needs_quotes(_name: &[u8]) -> bool {
        false
    }
    /// What follows a name in an instruction, to ask the assembler for a relocation.
    fn suffix(_: Format, _: RelocKind) -> &'static str {
        ""
    }
    fn landing_pad(_: &mut Emitter<Self>, _: Arrival) {}
    /// These two move all 16 bytes of a float register, on a machine that has that many.
    fn copy_vector(_: &mut Emitter<Self>, _to: PReg, _from: PReg) {}
    fn access_vector(_: &mut Emitter<Self>, _is_store: bool, _: PReg, _address: (PReg, i32)) {}

    /// The share of an offset that a load or store of this width can hold.
    fn near_part(offset: i32, width: Width) -> i32;
    fn access(out: &mut Emitter<Self>, transfer: Transfer, reg: PReg, base: PReg, offset: i32);
    /// Reloads or spills two registers of one class, at an offset below 504.
    fn access_pair(
        out: &mut Emitter<Self>,
        transfer: Transfer,
        regs: [PReg; 2],
        base: PReg,
        offset: i32,
    );

    /// All 64 bits, from either class to either.
    fn copy(out: &mut Emitter<Self>, to: PReg, from: PReg);
    fn load_bits(out: &mut Emitter<Self>, to: PReg, bits: u64, ty: Ty);
    /// The address of what is at a fixed distance from the code.
    fn load_address(out: &mut Emitter<Self>, to: PReg, target: RelocTarget, offset: i32);
    fn load_from_got(out: &mut Emitter<Self>, to: PReg, symbol: Symbol);
    fn thread_local(out: &mut Emitter<Self>, to: PReg, symbol: Symbol);
    /// Either register may be the stack pointer. Only an offset beyond 11 bits uses the temporary.
    fn add_offset(out: &mut Emitter<Self>, to: PReg, from: PReg, offset: i32);
    /// Subtracts a register from the stack pointer.
    fn grow_stack(out: &mut Emitter<Self>, size: PReg);

    fn inst(out: &mut Emitter<Self>, inst: Self::Own, operands: &[Location]);
    /// A call, or without `returns` a jump.
    fn call(out: &mut Emitter<Self>, callee: Callee, returns: bool);
    /// `regs` are an index, a table's address and a spare. Jumps to `default` unless the index is
    /// below `count`, and else through the table.
    fn switch(out: &mut Emitter<Self>, regs: [PReg; 3], count: usize, default: Label);
    fn ret(out: &mut Emitter<Self>);
    fn trap(out: &mut Emitter<Self>);

    /// Gets ready to branch if the test comes out as `when`.
    fn condition(
        out: &mut Emitter<Self>,
        test: Self::Test,
        operands: &[Location],
        when: bool,
    ) -> Self::Condition;
    /// That a register is not negative.
    fn not_negative(reg: PReg) -> Self::Condition;
    fn branch_size(branch: Self::Branch, distance: i64) -> u32;
    fn write_branch(
        out: &mut Emitter<Self>,
        branch: Self::Branch,
        to: Label,
        distance: i64,
        size: u32,
    );
}

fn dwarf<T: Isa>(reg: PReg) -> DwarfReg {
    let first = if reg.class() == Class::Int {
        0
    } else {
        T::DWARF_FLOATS
    };
    DwarfReg(first + u16::from(reg.number()))
}

/// `COUNT` registers of a class, from the number `first` up.
pub(super) const fn run<const COUNT: usize>(class: Class, first: u8) -> [PReg; COUNT] {
    let mut regs = [PReg::int(0); COUNT];
    let mut at = 0;
    while at < COUNT {
        regs[at] = match class {
            Class::Int => PReg::int(first + at as u8),
            Class::Float => PReg::float(first + at as u8),
        };
        at += 1;
    }
    regs
}

/// Whether `value` is a signed number of this many bits.
pub(super) fn fits(value: i64, bits: u32) -> bool {
    matches!(value >> (bits - 1), 0 | -1)
}
