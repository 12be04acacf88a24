//! Leaving a function, and moving the return address for `tailcc`.
//!
//! The return address lies just below the stack arguments, so it has to move when a tail call
//! passes more or fewer. The prologue moves it down, below the most that any tail call passes, so
//! that storing arguments never overwrites it. Each tail call then moves it up to suit its callee.
//! A copy is always made before the original is lost, so the unwind rules hold throughout.
//!
//! An *area* is the bytes between the return address and the stack pointer after the return.

use iced_x86::Code;

use super::super::RETURN_ADDRESS;
use super::super::arg::{Arg, Mem};
use super::super::form::{self, form};
use super::super::inst::Cc;
use super::super::regs::{R11, RSP, dwarf};
use super::frame::Described;
use super::{Emitter, long};
use crate::codegen::Frame;
use crate::image::Cfi;
use crate::ir::Width;

/// The return address moves down by at most this much at once. A frame that needs more is made on
/// entry, where `r11` is free.
const LONGEST_STEP: i32 = Frame::LARGEST_WRAPPED as i32;

impl Emitter<'_> {
    /// Adds a DWARF rule, except on Windows.
    fn rule(&mut self, rule: Cfi) {
        if !self.layout.frame.is_fixed {
            self.buffer.unwind(rule);
        }
    }

    /// Adds the rules that the return address is at the stack pointer, below an area of this size.
    pub(super) fn describe_return_address(&mut self, area: i32) {
        self.rule(Cfi::Cfa(dwarf(RSP), area + 8));
        self.rule(Cfi::Saved(RETURN_ADDRESS, -area - 8));
    }

    /// Copies eight bytes through the scratch register.
    pub(super) fn copy_word(&mut self, from: Mem, to: Mem) {
        self.load_bits(self.scratch(), Width::Long, Arg::Mem(from));
        self.store(Width::Long, to, long(self.scratch()));
    }

    /// Begins the prologue by moving the return address down, to make room for arguments.
    ///
    /// A long way is covered by pushing copies of it, which probes the stack. So is any way on
    /// Windows, whose unwinder must find it at the stack pointer after every instruction.
    ///
    /// ```text
    ///        lea -added(%rsp), %r11
    /// again: push (%rsp)
    ///        cmp %r11, %rsp; jne again
    /// ```
    pub(super) fn widen_arguments(&mut self) {
        let area = self.layout.area(true);
        let added = self.layout.frame.below_incoming as i32;
        let top = Mem::at(RSP, 0);
        if self.layout.frame.is_fixed || added > LONGEST_STEP {
            self.lea(R11, Mem::at(RSP, -added));
            self.rule(Cfi::Cfa(dwarf(R11), area + 8));
            let again = self.buffer.new_label();
            self.buffer.bind(again);
            self.put(form(Code::Push_rm64, "pushq"), &[Arg::Mem(top)]);
            self.apply(&form::CMP, Width::Long, long(RSP), long(R11));
            self.jump_if(Some(Cc::NotEqual), again);
        } else {
            self.grow(added);
            self.rule(Cfi::Cfa(dwarf(RSP), area + 8));
            self.copy_word(Mem::at(RSP, added), top);
        }
        self.describe_return_address(area);
    }

    /// Removes the frame if there is one, and leaves an area of `kept` bytes. A return or a jump
    /// must follow.
    #[inline]
    pub(super) fn leave(&mut self, has_frame: bool, kept: i32) {
        let beyond = self.layout.area(has_frame) - kept;
        if has_frame && self.layout.frame.is_fixed {
            return self.remove_fixed_frame(beyond);
        } else if has_frame {
            self.remove_frame();
        }
        if beyond > 0 {
            self.narrow_arguments(beyond, kept);
        }
    }

    /// Moves the return address and the stack pointer up by `distance`, to an area of `kept` bytes.
    fn narrow_arguments(&mut self, distance: i32, kept: i32) {
        self.copy_word(Mem::at(RSP, 0), Mem::at(RSP, distance));
        self.apply_imm(&form::ADD, Width::Long, long(RSP), distance.into());
        self.describe_return_address(kept);
        // The registers' old places may now be beyond the red zone.
        for (reg, _) in self.layout.pushes() {
            self.rule(Cfi::Restored(dwarf(reg)));
        }
        self.layout.described = Described::Moved;
    }
}
