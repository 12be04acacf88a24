//! Windows' prologue and epilogue. Its unwinder undoes the steps of the one, and knows the other by
//! its bytes, so both have a fixed shape.
//!
//! ```text
//! incoming arguments, the first four left free
//! return address
//! saved integer registers, rbp first if it is a frame pointer
//! padding, then saved SSE registers
//! the body               <- rsp, and rbp if it is a frame pointer
//! ```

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

/// The saved SSE registers, each with its offset in the frame.
fn vectors(frame: &Frame) -> impl Iterator<Item = (PReg, i32)> + use<> {
    let first = frame.body_size.next_multiple_of(16) as i32;
    (frame.saved & RegSet::class(Class::Float))
        .iter()
        .zip((first..).step_by(16))
}

impl Emitter<'_> {
    fn step(&mut self, step: Step) {
        self.buffer.note_step(step);
        let name = |number| register_name(PReg::int(number), Width::Long);
        match step {
            _ if !self.buffer.is_text() => {}
            Step::Push(reg) => self
                .buffer
                .print(format_args!("\t.seh_pushreg %{}\n", name(reg))),
            Step::Allocate(size) => self
                .buffer
                .print(format_args!("\t.seh_stackalloc {size}\n")),
            Step::SetFrame(reg) => self
                .buffer
                .print(format_args!("\t.seh_setframe %{}, 0\n", name(reg))),
            Step::SaveVector(reg, at) => self
                .buffer
                .print(format_args!("\t.seh_savexmm %xmm{reg}, {at}\n")),
        }
    }

    pub(super) fn build_fixed_frame(&mut self) {
        let shape = self.frame;
        for (reg, _) in shape.pushes() {
            self.put(form(Code::Push_r64, "pushq"), &[long(reg)]);
            self.step(Step::Push(reg.number()));
        }
        self.probe_ahead(shape.reserved / PAGE * PAGE);
        self.grow(shape.reserved);
        self.step(Step::Allocate(shape.reserved as u32));
        if shape.frame.has_pointer() {
            self.apply(&form::MOV, Width::Long, long(RBP), long(RSP));
            self.step(Step::SetFrame(RBP.number()));
        }
        for (reg, offset) in vectors(shape.frame) {
            let to = Arg::Mem(Mem::at(RSP, offset));
            self.put(form(Code::Movaps_xmmm128_xmm, "movaps"), &[to, long(reg)]);
            self.step(Step::SaveVector(reg.number(), offset as u32));
        }
        if self.buffer.is_text() {
            self.buffer.print(format_args!("\t.seh_endprologue\n"));
        }
    }

    /// Touches each page of this many bytes below the stack pointer, in order. The system's own
    /// routine has two names, and would take the register of `env`.
    fn probe_ahead(&mut self, bytes: i32) {
        if bytes == 0 {
            return;
        }
        let (cursor, end, again) = (long(R10), long(R11), self.buffer.new_label());
        self.apply(&form::MOV, Width::Long, cursor, long(RSP));
        self.lea(R11, Mem::at(RSP, -bytes));
        self.buffer.bind(again);
        self.apply_imm(&form::SUB, Width::Long, cursor, PAGE.into());
        self.apply(&form::TEST, Width::Long, Arg::Mem(Mem::at(R10, 0)), cursor);
        self.apply(&form::CMP, Width::Long, cursor, end);
        self.jump_if(Some(Cc::NotEqual), again);
    }

    pub(super) fn remove_fixed_frame(&mut self) {
        let shape = self.frame;
        for (reg, offset) in vectors(shape.frame) {
            let from = Arg::Mem(shape.locate(FramePlace::Body(offset)));
            self.put(form(Code::Movaps_xmm_xmmm128, "movaps"), &[long(reg), from]);
        }
        match shape.frame.is_dynamic {
            true => self.lea(RSP, Mem::at(RBP, shape.reserved)),
            false => self.apply_imm(&form::ADD, Width::Long, long(RSP), shape.reserved.into()),
        }
        for (reg, _) in Vec::from_iter(shape.pushes()).into_iter().rev() {
            self.put(form(Code::Pop_r64, "popq"), &[long(reg)]);
        }
    }

    /// A jump through `r11` with REX.W set, by which the unwinder tells it from a switch's.
    pub(super) fn end_epilogue_indirectly(&mut self) {
        const REX_W: u8 = 8;
        if self.buffer.is_text() {
            // Assemblers disagree on how to ask for the bit.
            return self
                .buffer
                .print(format_args!("\t.byte 0x49, 0xff, 0xe3\n"));
        }
        let start = self.buffer.bytes().len();
        self.put(JUMP_INDIRECT, &[long(R11)]);
        self.buffer.bytes()[start] |= REX_W;
    }
}
