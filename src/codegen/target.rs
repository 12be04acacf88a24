//! The seam: all that a machine has to supply.

use std::fmt::Debug;

use super::{CodeBuffer, Frame, Label, Selector, Settings};
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::{Location, Spill};
use crate::image::{Binding, Loc, Symbol};
use crate::ir::{Function, Slot, Table, Value, Width, Writer};
use crate::machine::{Features, PReg, Size};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Callee {
    Symbol(Symbol),
    /// The address is in [`Target::CALLEE`].
    Indirect,
    System,
}

/// How control comes to a landing pad.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Arrival {
    Call,
    Switch,
    /// `longjmp` returns by an indirect jump.
    SecondReturn,
}

/// A machine instruction: the target's own, or one that every machine has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Op<T: Target> {
    Target(T::Inst),
    /// Defines the parameters, and makes no code.
    Enter,
    /// Only uses its operand, and makes no code.
    Keep,
    Call(Callee),
    // The exits.
    Jump,
    Branch(T::Test),
    /// Its operands are a long index, the table's address and a spare integer register.
    Switch(Table),
    Return,
    SiblingCall(Callee),
    /// With its code.
    Trap(u16),
}

pub(crate) trait Target: Copy + Debug + 'static {
    /// It names its operands by [`Opd`](super::Opd).
    type Inst: Copy + Debug + Send;
    /// A comparison to branch on.
    type Test: Copy + Debug + Send;
    /// A jump whose encoding depends on how far it goes.
    type Branch: Copy + Send;
    type Emitter<'a>: Emitter<'a, Self>;

    const FRAME_POINTER: PReg;
    /// A register that no argument takes and no epilogue touches.
    const CALLEE: PReg;

    /// As assembly spells it.
    fn register_name(reg: PReg, width: Width) -> String;

    /// Whether a value has no instruction, and has to be spelt out.
    fn lacks(func: &Function, value: Value, features: Features) -> bool;

    /// Writes simpler IR for such a value, and returns what stands for it.
    fn spell_out(out: &mut Writer, value: Value) -> Value {
        super::lower::portably(out, value)
    }

    /// Whether [`Target::expand`] has to see this value.
    fn may_expand(func: &Function, value: Value) -> bool;

    /// Writes an access to memory in the form that selection wants, and says so.
    fn expand(out: &mut Writer, value: Value) -> bool;

    /// Brings together the values that one instruction computes.
    fn arrange(_: &mut Function) {}

    /// An operand whose register already holds `value`, which then needs no instruction.
    fn alias(func: &Function, value: Value) -> Option<Value>;

    /// Selects anything but a call. The operands that it does not ask for are not computed.
    fn select(selector: &mut Selector<Self>, value: Value);

    /// A test that `condition` is not zero, with its operands left for the next instruction.
    fn select_test(selector: &mut Selector<Self>, condition: Value) -> Self::Test;
}

/// Writes one function into a [`CodeBuffer`]. `operands` are an instruction's locations.
pub(crate) trait Emitter<'a, T: Target> {
    fn new(
        buffer: &'a mut CodeBuffer<T::Branch>,
        frame: &'a Frame,
        settings: &'a Settings<'a>,
    ) -> Self;
    fn buffer(&mut self) -> &mut CodeBuffer<T::Branch>;

    /// Starts a run of code that jumps may enter, with or without a frame in place.
    fn start_block(&mut self, has_frame: bool);
    /// Preserves every allocatable register, unless the frame is [made on entry](Frame::is_made_on_entry).
    fn prologue(&mut self);
    fn epilogue(&mut self);

    /// Marks the next instruction as one that an indirect jump or call may reach.
    fn landing_pad(&mut self, arrival: Arrival);
    /// Stores all 16 bytes of a float register.
    fn save_vector(&mut self, from: PReg, slot: Slot, offset: i32);

    fn copy(&mut self, to: PReg, from: PReg);
    fn reload(&mut self, to: PReg, from: Spill);
    fn spill(&mut self, to: Spill, from: PReg);
    /// At most one of the two is a spill slot.
    fn move_vector(&mut self, to: Location, from: Location, size: Size);
    /// It may use the second scratch register.
    fn materialize(&mut self, to: Location, constant: Constant);

    fn inst(&mut self, inst: T::Inst, operands: &[Location]);
    fn call(&mut self, callee: Callee);
    fn sibling_call(&mut self, callee: Callee);
    fn jump(&mut self, to: Label);
    /// Jumps if the test comes out as `when`.
    fn branch(&mut self, test: T::Test, operands: &[Location], when: bool, to: Label);
    fn switch(&mut self, operands: &[Location], count: usize, default: Label);
    fn ret(&mut self);
    fn trap(&mut self);
    /// Writes any code that instructions have left for the end of the function.
    fn out_of_line(&mut self) {}

    /// A trap that tells the host this code.
    fn trap_with(&mut self, code: u16) {
        self.buffer().note_trap(code);
        self.trap();
    }

    /// Starts the function's code, whose prologue has the position `loc`.
    fn start_function(&mut self, symbol: Symbol, loc: Option<Loc>, settings: &Settings) {
        self.buffer().locate(loc, settings.debug);
        let info = &settings.symbols[symbol];
        // A linker may send a call between sections through an indirect jump.
        let is_visible = info.binding != Binding::Local || info.is_addressed || info.is_kept;
        if settings.has_landing_pads() && (is_visible || info.section.is_some()) {
            self.landing_pad(Arrival::Call);
        }
    }

    /// Ends the prologue. `loc` is the position of the first instruction after it.
    fn enter(&mut self, frame: &Frame, loc: Option<Loc>, settings: &Settings) {
        for &(reg, slot, offset) in &frame.vector_saves {
            self.save_vector(reg, slot, offset);
        }
        // Debuggers take the second position of a function for the end of its prologue.
        self.buffer().locate_afresh(loc, settings.debug);
    }

    /// The size of a branch that has to go `distance` bytes from its own start.
    fn branch_size(branch: T::Branch, distance: i64) -> u32;
    fn write_branch(&mut self, branch: T::Branch, to: Label, distance: i64, size: u32);
    fn write_nops(&mut self, size: u32);
}
