//! The prologue, the epilogue and their unwind rules.
//!
//! ```text
//! incoming arguments     <- the canonical frame address
//! return address
//! rbp, if it is a frame pointer, which then points here
//! saved registers
//! padding, then the body <- rsp
//! ```

use iced_x86::Code;

use super::super::arg::{Arg, Mem};
use super::super::form::{self, form};
use super::super::inst::Cc;
use super::super::regs::{R11, RBP, RSP, dwarf};
use super::{Emitter, long};
use crate::codegen::regalloc::Spill;
use crate::codegen::{Frame, FramePlace};
use crate::image::Cfi;
use crate::ir::{Slot, Width};
use crate::machine::{Class, PReg, RegSet};

/// The stack is touched at least this often as it grows, so that it cannot skip its guard page.
pub(super) const PAGE: i32 = 4096;

/// What the unwind rules written so far describe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Described {
    NoFrame,
    Frame,
    /// An epilogue has moved the frame address, but left the saved registers' rules.
    Epilogue,
}

#[derive(Clone, Copy)]
pub(super) struct Shape<'a> {
    pub frame: &'a Frame,
    /// The bytes of the return address and the pushed registers.
    pushed: i32,
    /// The bytes below those.
    pub reserved: i32,
    described: Described,
}

impl<'a> Shape<'a> {
    pub fn new(frame: &'a Frame) -> Shape<'a> {
        let vectors = (frame.saved & RegSet::class(Class::Float)).len() as u32;
        let pushed = 8 * (1 + u32::from(frame.has_pointer()) + frame.saved.len() as u32 - vectors);
        let (body, align) = match frame.is_fixed {
            true => (frame.body_size.next_multiple_of(16) + 16 * vectors, 16),
            false => (frame.body_size, if frame.is_aligned { 16 } else { 8 }),
        };
        let total = (pushed + body).next_multiple_of(align);
        Shape {
            frame,
            pushed: pushed as i32,
            reserved: (total - pushed) as i32,
            described: Described::NoFrame,
        }
    }

    fn size(&self) -> i32 {
        self.pushed + self.reserved
    }

    pub fn locate(&self, place: FramePlace) -> Mem {
        let (base, bottom) = match (self.frame.is_dynamic, self.frame.is_fixed) {
            (false, _) => (RSP, 0),
            (true, true) => (RBP, 0),
            (true, false) => (RBP, 16 - self.size()),
        };
        match place {
            FramePlace::Incoming(offset) => Mem::at(base, bottom + self.size() + offset),
            FramePlace::Body(offset) => Mem::at(base, bottom + offset),
            FramePlace::Outgoing(offset) => Mem::at(RSP, offset),
        }
    }

    pub fn slot(&self, slot: Slot, offset: i32) -> Mem {
        self.locate(self.frame.slot(slot, offset))
    }

    pub fn spill(&self, spill: Spill) -> Mem {
        self.locate(self.frame.spill(spill))
    }

    /// The pushed registers in order, each with how far below the frame address it is.
    pub fn pushes(&self) -> impl Iterator<Item = (PReg, i32)> + use<> {
        self.frame
            .has_pointer()
            .then_some(RBP)
            .into_iter()
            .chain((self.frame.saved & RegSet::class(Class::Int)).iter())
            .zip((16..).step_by(8))
    }
}

impl Emitter<'_> {
    /// Notes that the stack pointer is `depth` below the frame address, if the rules depend on it.
    fn track(&mut self, base: PReg, depth: i32) {
        if !self.frame.frame.has_pointer() {
            self.buffer.unwind(Cfi::Cfa(dwarf(base), depth));
        }
    }

    pub(super) fn grow(&mut self, bytes: i32) {
        self.apply_imm(&form::SUB, Width::Long, long(RSP), bytes.into());
    }

    fn probe(&mut self, offset: i32) {
        self.apply(
            &form::TEST,
            Width::Long,
            Arg::Mem(Mem::at(RSP, offset)),
            long(RSP),
        );
    }

    /// Aligns the stack pointer within its page, and from there a page at a time.
    fn realign(&mut self) {
        let align = self.frame.frame.stack_align as i32;
        if align <= 16 {
            return;
        }
        let mask = -align.min(PAGE);
        self.apply_imm(&form::AND, Width::Long, long(RSP), mask.into());
        let again = self.buffer.new_label();
        self.buffer.bind(again);
        self.probe(0);
        if align > PAGE {
            self.apply_imm(&form::TEST, Width::Long, long(RSP), (align - 1).into());
            self.unless(Cc::Equal, |this| {
                this.grow(PAGE);
                this.jump_if(None, again);
            });
        }
    }

    pub(super) fn build_frame(&mut self) {
        let shape = self.frame;
        for (reg, depth) in shape.pushes() {
            self.put(form(Code::Push_r64, "pushq"), &[long(reg)]);
            if reg == RBP && shape.frame.has_pointer() {
                self.buffer.unwind(Cfi::Cfa(dwarf(RSP), depth));
                self.buffer.unwind(Cfi::Saved(dwarf(RBP), -depth));
                self.apply(&form::MOV, Width::Long, long(RBP), long(RSP));
                self.buffer.unwind(Cfi::Cfa(dwarf(RBP), depth));
            } else {
                self.track(RSP, depth);
                self.buffer.unwind(Cfi::Saved(dwarf(reg), -depth));
            }
        }
        let (paged, rest) = (shape.reserved / PAGE * PAGE, shape.reserved % PAGE);
        if paged > 0 {
            self.lea(R11, Mem::at(RSP, -paged));
            self.track(R11, shape.pushed + paged);
            let again = self.buffer.new_label();
            self.buffer.bind(again);
            self.grow(PAGE);
            self.probe(0);
            self.apply(&form::CMP, Width::Long, long(RSP), long(R11));
            self.jump_if(Some(Cc::NotEqual), again);
        }
        if rest > 0 {
            self.grow(rest);
        }
        if shape.reserved > 0 {
            self.track(RSP, shape.size());
        }
        self.realign();
        self.frame.described = Described::Frame;
    }

    pub(super) fn remove_frame(&mut self) {
        let shape = self.frame;
        if shape.frame.is_dynamic {
            self.lea(RSP, Mem::at(RBP, 16 - shape.pushed));
        } else if shape.reserved > 0 {
            self.apply_imm(&form::ADD, Width::Long, long(RSP), shape.reserved.into());
            self.track(RSP, shape.pushed);
        }
        let pushes: Vec<_> = shape.pushes().collect();
        for (reg, depth) in pushes.into_iter().rev() {
            self.put(form(Code::Pop_r64, "popq"), &[long(reg)]);
            if depth == 16 || !shape.frame.has_pointer() {
                self.buffer.unwind(Cfi::Cfa(dwarf(RSP), depth - 8));
            }
        }
        self.frame.described = Described::Epilogue;
    }

    /// Whether the unwind rules so far say that the frame is in place.
    pub(super) fn describes_frame(&self) -> bool {
        self.frame.described == Described::Frame
    }

    /// Brings the unwind rules in line with code that has a frame, or has none.
    pub(super) fn describe_frame(&mut self, has_frame: bool) {
        let shape = self.frame;
        let wanted = if has_frame {
            Described::Frame
        } else {
            Described::NoFrame
        };
        if shape.described == wanted {
            return;
        }
        let (base, depth) = match has_frame {
            true if shape.frame.has_pointer() => (RBP, 16),
            true => (RSP, shape.size()),
            false => (RSP, 8),
        };
        self.buffer.unwind(Cfi::Cfa(dwarf(base), depth));
        for (reg, depth) in shape.pushes() {
            if !has_frame {
                self.buffer.unwind(Cfi::Restored(dwarf(reg)));
            } else if shape.described == Described::NoFrame {
                self.buffer.unwind(Cfi::Saved(dwarf(reg), -depth));
            }
        }
        self.frame.described = wanted;
    }

    /// Moves the stack pointer down by a multiple of 16, a page at a time. The outgoing arguments
    /// move down with it.
    pub(super) fn alloc(&mut self, dst: PReg, size: PReg) {
        self.start_from(dst, size, Width::Long);
        let again = self.buffer.new_label();
        self.buffer.bind(again);
        self.probe(0);
        self.apply_imm(&form::CMP, Width::Long, long(dst), PAGE.into());
        self.unless(Cc::Below, |this| {
            // Windows wants a page touched before the stack pointer comes to it.
            if this.frame.frame.is_fixed {
                this.probe(-PAGE);
            }
            this.grow(PAGE);
            this.apply_imm(&form::SUB, Width::Long, long(dst), PAGE.into());
            this.jump_if(None, again);
        });
        self.apply(&form::SUB, Width::Long, long(RSP), long(dst));
        self.realign();
        self.probe(0);
        self.lea(dst, Mem::at(RSP, self.frame.frame.outgoing_size as i32));
    }
}
