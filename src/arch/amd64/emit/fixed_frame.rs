//! The prologue and epilogue on Windows. The system's unwinder undoes the recorded steps of a
//! prologue, and recognises an epilogue by its bytes, so both have a fixed form.
//!
//! ```text
//! incoming arguments, the first four left free
//! return address
//! saved integer registers, rbp first if it is a frame pointer
//! padding, then saved SSE registers
//! the body               <- rsp, and rbp if it is a frame pointer
//! ```

use std::fmt::Arguments;

use iced_x86::Code;

use super::super::arg::{Arg, Mem};
use super::super::form::{self, form};
use super::super::inst::Cc;
use super::super::print::register_name;
use super::super::regs::{R10, R11, RBP, RSP};
use super::frame::PAGE;
use super::{Emitter, JUMP_INDIRECT, long};
use crate::codegen::{Frame, FramePlace};
use crate::image::Step;
use crate::ir::Width;
use crate::machine::{Class, PReg, RegSet};

/// Returns the saved SSE registers, each with its offset from the bottom of the frame.
fn vectors(frame: &Frame) -> impl Iterator<Item = (PReg, i32)> + use<> {
    let first = frame.body_size.next_multiple_of(16) as i32;
    let saved = frame.saved & RegSet::class(Class::Float);
    saved.iter().zip((first..).step_by(16))
}

impl Emitter<'_> {
    /// Records the prologue instruction just emitted in the unwind data, or prints its directive.
    fn step(&mut self, step: Step) {
        self.buffer.note_step(step);
        let name = |number| register_name(PReg::int(number), Width::Long);
        if !self.buffer.is_text() {
            return;
        }
        let mut print = |text: Arguments| self.buffer.print(format_args!("\t.seh_{text}\n"));
        match step {
            Step::Push(reg) => print(format_args!("pushreg %{}", name(reg))),
            Step::Allocate(size) => print(format_args!("stackalloc {size}")),
            Step::SetFrame(reg) => print(format_args!("setframe %{}, 0", name(reg))),
            Step::SaveVector(reg, at) => print(format_args!("savexmm %xmm{reg}, {at}")),
        }
    }

    /// Emits the prologue.
    ///
    /// ```text
    /// push each saved integer register
    /// probe the pages of a large frame
    /// sub $reserved, %rsp
    /// mov %rsp, %rbp              if there is a frame pointer
    /// movaps each saved SSE register into the frame
    /// ```
    pub(super) fn build_fixed_frame(&mut self) {
        let layout = self.layout;
        for (reg, _) in layout.pushes() {
            self.put(form(Code::Push_r64, "pushq"), &[long(reg)]);
            self.step(Step::Push(reg.number()));
        }
        self.probe_ahead(layout.reserved / PAGE * PAGE);
        self.grow(layout.reserved);
        self.step(Step::Allocate(layout.reserved as u32));
        if layout.frame.has_pointer() {
            self.apply(&form::MOV, Width::Long, long(RBP), long(RSP));
            self.step(Step::SetFrame(RBP.number()));
        }
        for (reg, offset) in vectors(layout.frame) {
            let to = Arg::Mem(Mem::at(RSP, offset));
            self.put(form(Code::Movaps_xmmm128_xmm, "movaps"), &[to, long(reg)]);
            self.step(Step::SaveVector(reg.number(), offset as u32));
        }
        if self.buffer.is_text() {
            self.buffer.print(format_args!("\t.seh_endprologue\n"));
        }
    }

    /// Reads each page of the `bytes` below the stack pointer, from the top down. The system's own
    /// routine is not called, since toolchains name it differently and it takes its argument in
    /// `rax`, which holds `env`.
    ///
    /// ```text
    ///        mov %rsp, %r10
    ///        lea -bytes(%rsp), %r11
    /// again: sub $4096, %r10
    ///        test %r10, (%r10)
    ///        cmp %r11, %r10
    ///        jne again
    /// ```
    fn probe_ahead(&mut self, bytes: i32) {
        if bytes == 0 {
            return;
        }
        let [cursor, end] = [R10, R11].map(long);
        let again = self.buffer.new_label();
        self.apply(&form::MOV, Width::Long, cursor, long(RSP));
        self.lea(R11, Mem::at(RSP, -bytes));
        self.buffer.bind(again);
        self.apply_imm(&form::SUB, Width::Long, cursor, PAGE.into());
        self.apply(&form::TEST, Width::Long, Arg::Mem(Mem::at(R10, 0)), cursor);
        self.apply(&form::CMP, Width::Long, cursor, end);
        self.jump_if(Some(Cc::NotEqual), again);
    }

    /// Emits the epilogue, which reloads the SSE registers, frees the frame and pops the rest. It
    /// also frees `beyond` bytes of arguments.
    pub(super) fn remove_fixed_frame(&mut self, beyond: i32) {
        let layout = self.layout;
        for (reg, offset) in vectors(layout.frame) {
            let from = Arg::Mem(layout.locate(FramePlace::Body(offset)));
            self.put(form(Code::Movaps_xmm_xmmm128, "movaps"), &[long(reg), from]);
        }
        let mut pushes = Vec::from_iter(layout.pushes());
        if beyond > 0 {
            self.raise_frame_record(beyond);
            pushes.truncate(layout.frame.has_pointer().into());
        }
        let freed = layout.size() + beyond - 8 * (1 + pushes.len() as i32);
        if layout.frame.is_dynamic {
            self.lea(RSP, Mem::at(RBP, freed));
        } else {
            self.apply_imm(&form::ADD, Width::Long, long(RSP), freed.into());
        }
        for (reg, _) in pushes.into_iter().rev() {
            self.put(form(Code::Pop_r64, "popq"), &[long(reg)]);
        }
    }

    /// Copies the return address and any saved frame pointer up by `distance`, and reloads the
    /// other pushed registers. Nothing may come between an epilogue's pops and its jump, so this is
    /// done first, and leaves the frame whole for the unwinder.
    fn raise_frame_record(&mut self, distance: i32) {
        let layout = self.layout;
        let at = |depth| layout.locate(FramePlace::Body(layout.size() - depth));
        self.copy_word(at(8), at(8 - distance));
        for (reg, depth) in layout.pushes() {
            if reg == RBP && layout.frame.has_pointer() {
                self.copy_word(at(depth), at(depth - distance));
            } else {
                self.load_bits(reg, Width::Long, Arg::Mem(at(depth)));
            }
        }
    }

    /// Emits `jmp *%r11` with REX.W set. That bit tells the unwinder that the jump is a tail call
    /// which ends an epilogue, and not the jump of a switch.
    pub(super) fn end_epilogue_indirectly(&mut self) {
        const REX_W: u8 = 8;
        if self.buffer.is_text() {
            // Assemblers disagree on how to ask for the bit.
            self.buffer
                .print(format_args!("\t.byte 0x49, 0xff, 0xe3\n"));
            return;
        }
        let start = self.buffer.bytes().len();
        self.put(JUMP_INDIRECT, &[long(R11)]);
        self.buffer.bytes()[start] |= REX_W;
    }
}
