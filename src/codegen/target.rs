//! The interface between code generation and a machine.
//!
//! A machine implements [`Target`], which lowers IR and selects instructions, and [`Emitter`],
//! which encodes or prints them once they have registers.

use std::fmt::Debug;

use super::{CodeBuffer, Frame, Label, Selector, Settings};
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::{Location, Spill};
use crate::image::{Binding, Loc, Symbol};
use crate::ir::{Function, Slot, Table, Value, Width, Writer};
use crate::machine::{Features, PReg, Size};

/// What a call transfers control to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    Symbol(Symbol),
    /// The address is in [`Target::CALLEE`].
    Indirect,
    /// The operating system, by the machine's system call instruction.
    System,
}

/// How control comes to a *landing pad*: the instruction, such as `endbr64` or `bti`, that marks a
/// valid target of an indirect jump or call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    Call,
    Switch,
    /// The second return from `setjmp`, which `longjmp` makes by an indirect jump.
    SecondReturn,
}

/// A machine instruction: the target's own, or one that every machine has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<T: Target> {
    Target(T::Inst),
    /// Defines the parameters, and makes no code.
    Enter,
    /// Keeps its operand alive until here, and makes no code.
    Keep,
    Call(Callee),
    // The rest are terminators.
    Jump,
    /// Takes the block's first edge if the test holds, and otherwise its second.
    Branch(T::Test),
    /// Jumps through a table. Its operands are a long index, the table's address and a spare
    /// integer register. The block's first edge is the default.
    Switch(Table),
    Return,
    /// A call that is made by a jump, after the epilogue.
    SiblingCall(Callee),
    /// Traps, with the code that the JIT reports to its host.
    Trap(u16),
}

/// A machine's instruction set, and how to select from it.
pub(crate) trait Target: Copy + Debug + 'static {
    /// An instruction, which names its operands by [`Opd`](super::Opd).
    type Inst: Copy + Debug + Send;
    /// A comparison to branch on.
    type Test: Copy + Debug + Send;
    /// A jump whose encoding depends on how far it goes.
    type Branch: Copy + Send;
    type Emitter<'a>: Emitter<'a, Self>;

    const FRAME_POINTER: PReg;
    /// The register for an indirect callee's address. No argument or epilogue may use it.
    const CALLEE: PReg;

    /// Returns a register's name in assembly, when it holds a value of this width.
    fn register_name(reg: PReg, width: Width) -> String;

    /// Returns whether the machine has no instruction for a value, so that it must be spelt out.
    fn lacks(func: &Function, value: Value, features: Features) -> bool;

    /// Writes simpler IR for a value that the machine lacks, and returns the value that replaces
    /// it.
    fn spell_out(out: &mut Writer, value: Value) -> Value {
        super::lower::portably(out, value)
    }

    /// Returns whether [`Target::expand`] might change this value. It is only a quick filter.
    fn may_expand(func: &Function, value: Value) -> bool;

    /// Rewrites a memory access into the form that selection needs. Returns true if it has written
    /// everything that takes the value's place, and false if the caller is to keep the value.
    fn expand(out: &mut Writer, value: Value) -> bool;

    /// Reorders a function so that the values which one instruction computes are adjacent.
    fn arrange(_: &mut Function) {}

    /// Returns an operand whose register already holds `value`, which then needs no instruction.
    fn alias(func: &Function, value: Value) -> Option<Value>;

    /// Selects the instructions for any value but a call. An operand is computed only if some
    /// instruction names it.
    fn select(selector: &mut Selector<Self>, value: Value);

    /// Selects a test that `condition` is not zero. It names the test's operands but ends no
    /// instruction, so that they belong to the branch that the caller then adds.
    fn select_test(selector: &mut Selector<Self>, condition: Value) -> Self::Test;
}

/// Writes one function into a [`CodeBuffer`]. A parameter called `operands` holds the locations of
/// an instruction's operands, in the order in which selection named them.
pub(crate) trait Emitter<'a, T: Target> {
    fn new(
        buffer: &'a mut CodeBuffer<T::Branch>,
        frame: &'a Frame,
        settings: &'a Settings<'a>,
    ) -> Self;
    fn buffer(&mut self) -> &mut CodeBuffer<T::Branch>;

    /// Starts a run of code that jumps may enter, with or without a frame in place.
    fn start_block(&mut self, has_frame: bool);
    /// Makes the frame. It must preserve every allocatable register, unless the frame is [made on
    /// entry](Frame::is_made_on_entry).
    fn prologue(&mut self);
    /// Restores the callee-saved registers and removes the frame, but does not return.
    fn epilogue(&mut self);

    /// Marks the next instruction as one that an indirect jump or call may reach.
    fn landing_pad(&mut self, arrival: Arrival);
    /// Stores all 16 bytes of a float register.
    fn save_vector(&mut self, from: PReg, slot: Slot, offset: i32);

    fn copy(&mut self, to: PReg, from: PReg);
    fn reload(&mut self, to: PReg, from: Spill);
    fn spill(&mut self, to: Spill, from: PReg);
    /// Moves a whole vector. At most one of the two locations is a spill slot.
    fn move_vector(&mut self, to: Location, from: Location, size: Size);
    /// Puts a constant in a location. It may overwrite the second scratch register.
    fn materialize(&mut self, to: Location, constant: Constant);

    fn inst(&mut self, inst: T::Inst, operands: &[Location]);
    fn call(&mut self, callee: Callee);
    fn sibling_call(&mut self, callee: Callee);
    fn jump(&mut self, to: Label);
    /// Jumps if the test comes out as `when`.
    fn branch(&mut self, test: T::Test, operands: &[Location], when: bool, to: Label);
    /// Jumps through a table of `count` entries, or to `default` if the index is beyond it. The
    /// operands are those of [`Op::Switch`].
    fn switch(&mut self, operands: &[Location], count: usize, default: Label);
    fn ret(&mut self);
    fn trap(&mut self);
    /// Writes any code that instructions have left for the end of the function.
    fn out_of_line(&mut self) {}

    /// Emits a trap, and records the code that the JIT is to report for it.
    fn trap_with(&mut self, code: u16) {
        self.buffer().note_trap(code);
        self.trap();
    }

    /// Starts the function's code. `loc` is the source position of its prologue.
    fn start_function(&mut self, symbol: Symbol, loc: Option<Loc>, settings: &Settings) {
        self.buffer().locate(loc, settings.debug);
        let info = &settings.symbols[symbol];
        // A linker may send a call between sections through an indirect jump.
        let is_visible = info.binding != Binding::Local || info.is_addressed || info.is_kept;
        if settings.has_landing_pads() && (is_visible || info.section.is_some()) {
            self.landing_pad(Arrival::Call);
        }
    }

    /// Ends the prologue. `loc` is the source position of the first instruction after it.
    fn enter(&mut self, frame: &Frame, loc: Option<Loc>, settings: &Settings) {
        for &(reg, slot, offset) in &frame.vector_saves {
            self.save_vector(reg, slot, offset);
        }
        // Debuggers take the second position of a function for the end of its prologue.
        self.buffer().locate_afresh(loc, settings.debug);
    }

    /// Returns the size of a branch that has to go `distance` bytes from its own start.
    fn branch_size(branch: T::Branch, distance: i64) -> u32;
    /// Writes a branch in exactly `size` bytes, which may be more than its distance needs.
    fn write_branch(&mut self, branch: T::Branch, to: Label, distance: i64, size: u32);
    /// Writes `size` bytes of padding that may be executed.
    fn write_nops(&mut self, size: u32);
}
