//! The prologue, the epilogue and their unwind rules.
//!
//! ```text
//! incoming arguments
//! room for a tail call's arguments  <- the frame address
//! return address
//! rbp, if it is a frame pointer, which then points here
//! saved registers
//! padding, then the body <- rsp
//! ```
//!
//! The *frame address* is just above the return address. DWARF's canonical frame address is the
//! stack pointer after the return, which is higher by the [*area*](FrameLayout::area) that the
//! function frees. [`leave`](super::leave) has the code that changes that area.
//! Windows has a prologue of its own, in `fixed_frame`, but shares [`FrameLayout`] and `alloc`.

use iced_x86::Code;

use super::super::RETURN_ADDRESS;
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

/// The stack is probed at least once in this many bytes, so that it cannot skip its guard page.
pub(super) const PAGE: i32 = 4096;

/// What the unwind rules written so far describe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Described {
    NoFrame,
    Frame,
    /// An epilogue has moved the frame address, but left the saved registers' rules.
    Epilogue,
    /// The return address has moved for a tail call, and no register is saved.
    Moved,
}

/// Where the parts of a frame are, and how much of it the unwind rules describe at present.
#[derive(Clone, Copy)]
pub(super) struct FrameLayout<'a> {
    pub frame: &'a Frame,
    /// The bytes of the return address and the pushed registers.
    pushed: i32,
    /// The bytes below those, which the prologue subtracts from the stack pointer.
    pub reserved: i32,
    pub described: Described,
}

impl<'a> FrameLayout<'a> {
    pub fn new(frame: &'a Frame) -> FrameLayout<'a> {
        let vectors = (frame.saved & RegSet::class(Class::Float)).len() as u32;
        let pushed = 8 * (1 + u32::from(frame.has_pointer()) + frame.saved.len() as u32 - vectors);
        let mut body = frame.body_size;
        if frame.is_fixed {
            body = body.next_multiple_of(16) + 16 * vectors;
        }
        let is_aligned = frame.is_fixed || frame.is_aligned;
        let align = if is_aligned { 16 } else { 8 };
        let total = (pushed + body).next_multiple_of(align);
        FrameLayout {
            frame,
            pushed: pushed as i32,
            reserved: (total - pushed) as i32,
            described: Described::NoFrame,
        }
    }

    /// Returns the distance from the stack pointer after the prologue to the frame address.
    pub fn size(&self) -> i32 {
        self.pushed + self.reserved
    }

    /// Returns the bytes above the return address that the function has to free, in code that has
    /// a frame or has none.
    pub fn area(&self, has_frame: bool) -> i32 {
        let added = if has_frame {
            self.frame.below_incoming
        } else {
            0
        };
        (self.frame.freed + added) as i32
    }

    /// Returns the rule that `base` is `depth` bytes below the frame address.
    fn based_on(&self, base: PReg, depth: i32) -> Cfi {
        Cfi::Cfa(dwarf(base), depth + self.area(true))
    }

    /// Returns the rule that `reg` is saved `depth` bytes below the frame address.
    fn saved_at(&self, reg: PReg, depth: i32) -> Cfi {
        Cfi::Saved(dwarf(reg), -depth - self.area(true))
    }

    /// Returns the offset of the body from `rbp`, if that is a frame pointer.
    pub fn body_from_pointer(&self) -> i32 {
        if self.frame.is_fixed {
            0
        } else {
            16 - self.size()
        }
    }

    /// Returns the offset of the incoming arguments from the body.
    pub fn incoming_from_body(&self) -> i32 {
        self.size() + self.frame.below_incoming as i32
    }

    /// Returns the address of a place in the frame. If the stack pointer moves after the prologue,
    /// all but the outgoing arguments are found from `rbp`.
    pub fn locate(&self, place: FramePlace) -> Mem {
        let (base, bottom) = if self.frame.is_dynamic {
            (RBP, self.body_from_pointer())
        } else {
            (RSP, 0)
        };
        let incoming = bottom + self.incoming_from_body();
        match place {
            FramePlace::Incoming(offset) => Mem::at(base, incoming + offset),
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

    /// Returns the pushed registers in order, each with its distance below the frame address.
    pub fn pushes(&self) -> impl Iterator<Item = (PReg, i32)> + use<> {
        let pointer = self.frame.has_pointer().then_some(RBP);
        let saved = self.frame.saved & RegSet::class(Class::Int);
        let regs = pointer.into_iter().chain(saved.iter());
        regs.zip((16..).step_by(8))
    }
}

impl Emitter<'_> {
    /// Adds the unwind rule that `base` is `depth` bytes below the frame address, unless the rules
    /// are based on a frame pointer.
    fn track(&mut self, base: PReg, depth: i32) {
        if !self.layout.frame.has_pointer() {
            self.buffer.unwind(self.layout.based_on(base, depth));
        }
    }

    /// Moves the stack pointer down.
    pub(super) fn grow(&mut self, bytes: i32) {
        self.apply_imm(&form::SUB, Width::Long, long(RSP), bytes.into());
    }

    /// Reads the stack at `offset`, which faults on a guard page.
    fn probe(&mut self, offset: i32) {
        let address = Arg::Mem(Mem::at(RSP, offset));
        self.apply(&form::TEST, Width::Long, address, long(RSP));
    }

    /// Aligns the stack pointer for arguments that need more than 16 bytes. An alignment above a
    /// page is reached one probed page at a time.
    ///
    /// ```text
    ///        and $-min(align, 4096), %rsp
    /// again: probe
    ///        test $align-1, %rsp     from here on, only if align > 4096
    ///        je done
    ///        sub $4096, %rsp
    ///        jmp again
    /// ```
    fn realign(&mut self) {
        let align = self.layout.frame.stack_align as i32;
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

    /// Emits the prologue.
    ///
    /// ```text
    ///        push %rbp; mov %rsp, %rbp     if there is a frame pointer
    ///        push each saved register
    ///        lea -paged(%rsp), %r11        these three lines, if the frame has whole pages
    /// again: sub $4096, %rsp; probe
    ///        cmp %r11, %rsp; jne again
    ///        sub $rest, %rsp
    /// ```
    pub(super) fn build_frame(&mut self) {
        let layout = self.layout;
        for (reg, depth) in layout.pushes() {
            self.put(form(Code::Push_r64, "pushq"), &[long(reg)]);
            if reg == RBP && layout.frame.has_pointer() {
                self.buffer.unwind(layout.based_on(RSP, depth));
                self.buffer.unwind(layout.saved_at(RBP, depth));
                self.apply(&form::MOV, Width::Long, long(RBP), long(RSP));
                self.buffer.unwind(layout.based_on(RBP, depth));
            } else {
                self.track(RSP, depth);
                self.buffer.unwind(layout.saved_at(reg, depth));
            }
        }
        let rest = layout.reserved % PAGE;
        let paged = layout.reserved - rest;
        if paged > 0 {
            self.lea(R11, Mem::at(RSP, -paged));
            self.track(R11, layout.pushed + paged);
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
        if layout.reserved > 0 {
            self.track(RSP, layout.size());
        }
        self.realign();
        self.layout.described = Described::Frame;
    }

    /// Emits the epilogue, which frees the frame and pops the saved registers.
    pub(super) fn remove_frame(&mut self) {
        let layout = self.layout;
        if layout.frame.is_dynamic {
            self.lea(RSP, Mem::at(RBP, 16 - layout.pushed));
        } else if layout.reserved > 0 {
            self.apply_imm(&form::ADD, Width::Long, long(RSP), layout.reserved.into());
            self.track(RSP, layout.pushed);
        }
        let pushes: Vec<_> = layout.pushes().collect();
        for (reg, depth) in pushes.into_iter().rev() {
            self.put(form(Code::Pop_r64, "popq"), &[long(reg)]);
            if depth == 16 || !layout.frame.has_pointer() {
                self.buffer.unwind(layout.based_on(RSP, depth - 8));
            }
        }
        self.layout.described = Described::Epilogue;
    }

    /// Returns whether the unwind rules so far say that the frame is in place.
    pub(super) fn describes_frame(&self) -> bool {
        self.layout.described == Described::Frame
    }

    /// Brings the unwind rules in line with code that has a frame, or has none.
    pub(super) fn describe_frame(&mut self, has_frame: bool) {
        let layout = self.layout;
        let (wanted, base, depth) = match (has_frame, layout.frame.has_pointer()) {
            (true, true) => (Described::Frame, RBP, 16),
            (true, false) => (Described::Frame, RSP, layout.size()),
            (false, _) => (Described::NoFrame, RSP, 8),
        };
        if layout.described == wanted {
            return;
        }
        let area = layout.area(has_frame);
        self.buffer.unwind(Cfi::Cfa(dwarf(base), depth + area));
        if layout.area(true) > 0 {
            self.buffer.unwind(Cfi::Saved(RETURN_ADDRESS, -8 - area));
        }
        for (reg, depth) in layout.pushes() {
            if !has_frame {
                self.buffer.unwind(Cfi::Restored(dwarf(reg)));
            } else if layout.described != Described::Epilogue {
                self.buffer.unwind(layout.saved_at(reg, depth));
            }
        }
        self.layout.described = wanted;
    }

    /// Takes `size` bytes of stack, a multiple of 16, and puts their address in `dst`. The area for
    /// outgoing arguments moves down with the stack pointer, so the new memory is above it.
    ///
    /// ```text
    ///        mov size, dst
    /// again: probe
    ///        cmp $4096, dst; jb last
    ///        sub $4096, %rsp; sub $4096, dst; jmp again
    /// last:  sub dst, %rsp; probe
    ///        lea outgoing_size(%rsp), dst
    /// ```
    pub(super) fn alloc(&mut self, dst: PReg, size: PReg) {
        self.start_from(dst, size, Width::Long);
        let again = self.buffer.new_label();
        self.buffer.bind(again);
        self.probe(0);
        self.apply_imm(&form::CMP, Width::Long, long(dst), PAGE.into());
        self.unless(Cc::Below, |this| {
            // Windows requires a page to be probed before the stack pointer reaches it.
            if this.layout.frame.is_fixed {
                this.probe(-PAGE);
            }
            this.grow(PAGE);
            this.apply_imm(&form::SUB, Width::Long, long(dst), PAGE.into());
            this.jump_if(None, again);
        });
        self.apply(&form::SUB, Width::Long, long(RSP), long(dst));
        self.realign();
        self.probe(0);
        self.lea(dst, Mem::at(RSP, self.layout.frame.outgoing_size as i32));
    }
}
