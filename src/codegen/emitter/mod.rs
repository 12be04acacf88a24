//! The half of a machine's interface that makes code: an [`Emitter`] encodes or prints instructions
//! once they have registers.
//!
//! It writes into a [`CodeBuffer`], which sizes the branches and gives the finished function. The
//! other half of the interface is [`Target`], which selects the instructions.

pub(super) mod buffer;

use super::frame::FrameBase;
use super::{Frame, Settings, Target};
use crate::codegen::mach::Constant;
use crate::codegen::regalloc::{Location, Spill};
use crate::image::{Base, Binding, Row, Symbol};
use crate::ir::{Function, Slot, Value};
use crate::machine::{PReg, Size};
use buffer::{CodeBuffer, Label};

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

/// Writes one function into a [`CodeBuffer`]. A parameter called `operands` holds the locations of
/// an instruction's operands, in the order in which selection named them.
pub(crate) trait Emitter<'a, T: Target> {
    fn new(
        buffer: &'a mut CodeBuffer<T::Branch>,
        frame: &'a Frame,
        settings: &'a Settings<'a>,
    ) -> Self;
    fn buffer(&mut self) -> &mut CodeBuffer<T::Branch>;

    /// Adds the unwind rules for the function's entry, if they are not the machine's usual ones.
    fn describe_entry(&mut self);
    /// Starts a run of code that jumps may enter, with or without a frame in place.
    fn start_block(&mut self, has_frame: bool);
    /// Makes the frame. It must preserve every allocatable register, unless the frame is [made on
    /// entry](Frame::is_made_on_entry).
    fn prologue(&mut self);

    /// Marks the next instruction as one that an indirect jump or call may reach.
    fn landing_pad(&mut self, arrival: Arrival);
    /// Stores all 16 bytes of a float register.
    fn save_vector(&mut self, from: PReg, slot: Slot, offset: i32);

    fn copy(&mut self, to: PReg, from: PReg);
    /// Exchanges two integer registers. It may overwrite `aside`.
    fn exchange(&mut self, a: PReg, b: PReg, aside: PReg) {
        for (to, from) in [(aside, a), (a, b), (b, aside)] {
            self.copy(to, from);
        }
    }
    fn reload(&mut self, to: PReg, from: Spill);
    fn spill(&mut self, to: Spill, from: PReg);
    /// Moves a whole vector. At most one of the two locations is a spill slot.
    fn move_vector(&mut self, to: Location, from: Location, size: Size);
    /// Puts a scalar constant in a location. It may overwrite the second scratch register.
    fn materialize(&mut self, to: Location, constant: Constant);
    /// Puts a constant vector in a register. One of 256 bits has `bits` in both halves.
    fn load_vector(&mut self, to: PReg, bits: u128, size: Size);

    fn inst(&mut self, inst: T::Inst, operands: &[Location]);
    fn call(&mut self, callee: Callee);
    /// Returns the offset of the frame's body from the frame pointer, which the function must have.
    fn body_from_pointer(&self) -> i32;
    /// Returns the offset of the incoming arguments from the frame's body.
    fn incoming_from_body(&self) -> i32;
    /// Takes back the `bytes` of stack that a callee has just freed.
    fn reclaim(&mut self, bytes: u32);
    /// Removes the frame if there is one, and jumps to a callee that frees `freed` bytes. Of the
    /// area for this function's arguments, just that many are left.
    fn sibling_call(&mut self, callee: Callee, freed: u32, has_frame: bool);
    fn jump(&mut self, to: Label);
    /// Jumps if the test comes out as `when`.
    fn branch(&mut self, test: T::Test, operands: &[Location], when: bool, to: Label);
    /// Jumps through a table of `count` entries, or to `default` if the index is beyond it. The
    /// operands are those of [`Op::Switch`](super::Op::Switch).
    fn switch(&mut self, operands: &[Location], count: usize, default: Label);
    /// Removes the frame if there is one, frees what the convention asks, and returns.
    fn ret(&mut self, has_frame: bool);
    fn trap(&mut self);
    /// Writes any code that instructions have left for the end of the function.
    fn out_of_line(&mut self) {}

    /// Records the stack map of the call just emitted, which has the roots in the frame's slots and
    /// those in `spills`. They are counted from the frame pointer if there is one, since the stack
    /// pointer may then be anywhere.
    #[cold]
    fn map_roots(&mut self, frame: &Frame, call: Value, spills: &[Spill], settings: &Settings) {
        // Listing the same roots afresh at each call would take quadratic time.
        if frame.has_fixed_roots() && self.buffer().repeat_roots(settings.names()) {
            return;
        }
        let mut roots = frame.roots_at(call, spills);
        let mut base = Base::StackPointer;
        if frame.has_pointer() {
            base = Base::FramePointer;
            let bottom = self.body_from_pointer();
            roots.iter_mut().for_each(|it| *it += bottom);
        }
        self.buffer().note_roots(base, roots, settings.names());
    }

    /// Emits a trap, and records the code that the JIT is to report for it.
    fn trap_with(&mut self, code: u16) {
        self.buffer().note_trap(code);
        self.trap();
    }

    /// Puts a constant vector in a location. It may overwrite the second scratch register for
    /// vectors.
    #[cold]
    fn materialize_vector(&mut self, to: Location, bits: u128, size: Size, settings: &Settings) {
        if let Location::Reg(to) = to {
            return self.load_vector(to, bits, size);
        }
        let carrier = settings.registers().vector_scratch[1];
        self.load_vector(carrier, bits, size);
        self.move_vector(to, Location::Reg(carrier), size);
    }

    /// Returns how a debugger is to find the places in the frame.
    fn base_of<'f>(&self, frame: &'f Frame) -> FrameBase<'f> {
        let (base, body) = if frame.has_pointer() {
            (T::FRAME_POINTER, self.body_from_pointer())
        } else {
            (T::STACK_POINTER, 0)
        };
        FrameBase {
            frame,
            base: T::dwarf_number(base),
            body,
            incoming: body + self.incoming_from_body(),
        }
    }

    /// Starts the function's code.
    fn start_function(&mut self, func: &Function, settings: &Settings) {
        self.buffer().locate(func.first_loc, func);
        self.describe_entry();
        let info = &settings.symbols[func.symbol];
        // A linker may send a call between sections through an indirect jump.
        let is_visible = info.binding != Binding::Local || info.is_addressed || info.is_kept;
        if settings.has_landing_pads() && (is_visible || info.section.is_some()) {
            self.landing_pad(Arrival::Call);
        }
    }

    /// Ends the prologue. `row` is the source position of the first instruction after it, or else
    /// the prologue goes on until the next instruction that has one.
    fn enter(&mut self, frame: &Frame, row: Option<Row>) {
        for &(reg, slot, offset) in &frame.vector_saves {
            self.save_vector(reg, slot, offset);
        }
        // Debuggers take the second position of a function for the end of its prologue.
        self.buffer().locate_afresh(row);
    }

    /// Returns the size of a branch that has to go `distance` bytes from its own start.
    fn branch_size(branch: T::Branch, distance: i64) -> u32;
    /// Writes a branch in exactly `size` bytes, which may be more than its distance needs.
    fn write_branch(&mut self, branch: T::Branch, to: Label, distance: i64, size: u32);
    /// Writes `size` bytes of padding that may be executed.
    fn write_nops(&mut self, size: u32);
}
