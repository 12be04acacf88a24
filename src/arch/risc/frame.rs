//! The prologue, the epilogue and their unwind rules.
//!
//! ```text
//! incoming arguments                     <- the frame address
//! argument registers that must adjoin them, or room for a tail call's arguments
//! saved registers
//! the link register, if it is saved
//! the caller's frame pointer, if one is kept  <- the frame pointer
//! the body                               <- the stack pointer
//! ```
//!
//! The *frame record* is the pair of the caller's frame pointer and the link register. On RISC-V it
//! is above the saved registers, and the frame pointer points just above it. The *frame address* is
//! the stack pointer on entry. DWARF's canonical frame address is the stack pointer after the
//! return, which is higher if the function frees its arguments.

use super::{Emitter, Isa, Transfer, dwarf};
use crate::codegen::{Frame, FramePlace};
use crate::image::Cfi;
use crate::ir::Ty;
use crate::machine::PReg;

/// A frame up to this size is allocated in one step, since a paired store still reaches its top.
const SHORT_FRAME: i32 = 496;

/// The stack is probed at least once in this many bytes, so that it cannot skip its guard page.
const PROBE_STEP: i32 = 1024;

/// Where the parts of a frame are. Each distance is in bytes below the frame address.
pub(super) struct FrameLayout<'a> {
    pub frame: &'a Frame,
    /// The registers that the prologue saves, from the lowest address up.
    saved: Vec<PReg>,
    /// The distance to the first of `saved`.
    first_saved: i32,
    /// The distance to the top of the body, which is a multiple of 16.
    depth: i32,
    /// The distance to where the frame pointer points.
    pointer: i32,
    /// The distance to the stack pointer after the prologue.
    size: i32,
}

impl<'a> FrameLayout<'a> {
    /// Lays out a frame. On RISC-V with source positions, a second frame record lies at the frame
    /// pointer, where QBE has its record and Hare's backtraces look for it.
    pub fn new<T: Isa>(frame: &'a Frame, has_positions: bool) -> FrameLayout<'a> {
        let pointer = frame.has_pointer().then_some(T::FRAME_POINTER);
        let link = (frame.has_pointer() || frame.has_calls).then_some(T::LINK);
        let record = || pointer.into_iter().chain(link);
        let is_above = T::POINTS_ABOVE_RECORD && frame.has_pointer();
        let is_doubled = is_above && has_positions;
        let mut saved = Vec::new();
        if is_above {
            saved.extend(frame.saved.iter().chain(record()));
        } else {
            saved.extend(record().chain(frame.saved.iter()));
        }
        if is_doubled {
            saved.extend(record());
        }
        let mut top = frame.below_incoming;
        if is_above {
            top = top.next_multiple_of(16);
        }
        let bottom = top + 8 * saved.len() as u32;
        let depth = bottom.next_multiple_of(16) as i32;
        FrameLayout {
            frame,
            saved,
            first_saved: if is_above { bottom as i32 } else { depth },
            depth,
            pointer: if is_above {
                top as i32 + 16 * i32::from(is_doubled)
            } else {
                depth
            },
            size: depth + frame.body_size.next_multiple_of(16) as i32,
        }
    }

    /// Returns the offset of the body from the frame pointer.
    pub fn body_from_pointer(&self) -> i32 {
        self.pointer - self.size
    }

    /// Returns how far below the frame address the stack pointer is while registers are saved.
    fn first_step(&self) -> i32 {
        if self.size <= SHORT_FRAME {
            self.size
        } else {
            self.depth
        }
    }
}

impl<T: Isa> Emitter<'_, T> {
    /// Returns the base register and the offset of a place in the frame.
    pub(super) fn locate(&self, place: FramePlace) -> (PReg, i32) {
        let layout = &self.layout;
        let (base, bottom) = if layout.frame.is_dynamic {
            (T::FRAME_POINTER, layout.body_from_pointer())
        } else {
            (T::STACK_POINTER, 0)
        };
        match place {
            FramePlace::Incoming(offset) => (base, bottom + layout.size + offset),
            FramePlace::Body(offset) => (base, bottom + offset),
            FramePlace::Outgoing(offset) => (T::STACK_POINTER, offset),
        }
    }

    /// Adds the unwind rule that `base` is `depth` bytes below the frame address.
    pub(super) fn track(&mut self, base: PReg, depth: i32) {
        let depth = depth + self.layout.frame.freed as i32;
        self.buffer.unwind(Cfi::Cfa(dwarf::<T>(base), depth));
    }

    pub(super) fn move_stack(&mut self, offset: i32) {
        if offset != 0 {
            T::add_offset(self, T::STACK_POINTER, T::STACK_POINTER, offset);
        }
    }

    /// Stores or loads the saved registers, in pairs where two neighbours have the same class.
    fn transfer_saved(&mut self, transfer: Transfer) {
        let bottom = self.layout.first_step() - self.layout.first_saved;
        let mut at = 0;
        loop {
            let offset = bottom + 8 * at as i32;
            at += match self.layout.saved[at..] {
                [a, b, ..] if a.class() == b.class() => {
                    T::access_pair(self, transfer, [a, b], T::STACK_POINTER, offset);
                    2
                }
                [a, ..] => {
                    T::access(self, transfer, a, T::STACK_POINTER, offset);
                    1
                }
                [] => return,
            }
        }
    }

    /// Adds the unwind rules that the saved registers are in the frame, or that they are restored.
    fn describe_saved(&mut self, are_saved: bool) {
        let first = self.layout.first_saved + self.layout.frame.freed as i32;
        let offsets = (-first..).step_by(8);
        for (&reg, offset) in self.layout.saved.iter().zip(offsets) {
            let reg = dwarf::<T>(reg);
            self.buffer.unwind(if are_saved {
                Cfi::Saved(reg, offset)
            } else {
                Cfi::Restored(reg)
            });
        }
        self.describes_frame = are_saved;
    }

    /// Brings the unwind rules in line with code that has a frame, or has none.
    pub(super) fn describe_frame(&mut self, has_frame: bool) {
        if self.describes_frame == has_frame || self.layout.size == 0 {
            return;
        }
        if !has_frame {
            self.track(T::STACK_POINTER, 0);
        } else if self.layout.frame.has_pointer() {
            self.track(T::FRAME_POINTER, self.layout.pointer);
        } else {
            self.track(T::STACK_POINTER, self.layout.size);
        }
        self.describe_saved(has_frame);
    }

    /// Emits the prologue. A short frame needs no second subtraction, and a long one is probed.
    ///
    /// ```text
    /// sp -= first_step
    /// store the saved registers
    /// fp = the frame record      if there is a frame pointer
    /// sp -= size - first_step
    /// ```
    pub(super) fn build_frame(&mut self) {
        let frame = self.layout.frame;
        let pointer = self.layout.pointer;
        let size = self.layout.size;
        let first = self.layout.first_step();
        if first > 0 {
            self.lower_stack(first, Some(0));
            self.track(T::STACK_POINTER, first);
        }
        self.transfer_saved(Transfer::SPILL);
        self.describe_saved(true);
        if frame.has_pointer() {
            T::add_offset(self, T::FRAME_POINTER, T::STACK_POINTER, first - pointer);
            self.track(T::FRAME_POINTER, pointer);
        }
        self.lower_stack(size - first, (!frame.has_pointer()).then_some(first));
        if size > first && !frame.has_pointer() {
            self.track(T::STACK_POINTER, size);
        }
    }

    /// Moves the stack pointer down in the prologue, and probes the stack if it goes far. If the
    /// unwind rules are based on the stack pointer, `depth` is its distance to the frame address.
    fn lower_stack(&mut self, bytes: i32, depth: Option<i32>) {
        if bytes <= PROBE_STEP {
            return self.move_stack(-bytes);
        }
        // The stack pointer moves in a loop, so the unwind rules need another base meanwhile.
        let [anchor, rest] = T::SCRATCH;
        if let Some(depth) = depth {
            T::add_offset(self, anchor, T::STACK_POINTER, 0);
            self.track(anchor, depth);
        }
        T::load_bits(self, rest, bytes as u64, Ty::Long);
        self.descend(rest);
    }

    /// Removes the frame if there is one, and frees all but `kept` bytes of the arguments that are
    /// the function's to free. `jump` then emits the return or the tail call.
    pub(super) fn leave(&mut self, has_frame: bool, kept: u32, jump: impl FnOnce(&mut Self)) {
        let beyond = self.layout.frame.freed as i32 - kept as i32;
        if has_frame {
            self.reload_saved();
            self.move_stack(self.layout.first_step() + beyond);
            self.describe_frame(false);
        } else {
            self.move_stack(beyond);
        }
        if beyond == 0 {
            return jump(self);
        }
        self.track(T::STACK_POINTER, -beyond);
        jump(self);
        self.track(T::STACK_POINTER, 0);
    }

    /// Undoes the prologue's steps in reverse, all but the first.
    fn reload_saved(&mut self) {
        let frame = self.layout.frame;
        let pointer = self.layout.pointer;
        let size = self.layout.size;
        let first = self.layout.first_step();
        if frame.is_dynamic {
            T::add_offset(self, T::STACK_POINTER, T::FRAME_POINTER, pointer - first);
        } else {
            self.move_stack(size - first);
        }
        if size > first || frame.has_pointer() {
            self.track(T::STACK_POINTER, first);
        }
        self.transfer_saved(Transfer::RELOAD);
    }

    /// Moves the stack pointer down by the register `size`, which is overwritten, and probes the
    /// stack on the way.
    ///
    /// ```text
    ///        jump check
    /// step:  sp -= PROBE_STEP; load from sp
    /// check: size -= PROBE_STEP; if size >= 0, jump step
    ///        size += PROBE_STEP; sp -= size; load from sp
    /// ```
    fn descend(&mut self, size: PReg) {
        let probe =
            |this: &mut Self| T::access(this, Transfer::RELOAD, T::TEMPORARY, T::STACK_POINTER, 0);
        let [step, check] = [(); 2].map(|()| self.buffer.new_label());
        self.buffer.branch(None, check);
        self.buffer.bind(step);
        self.move_stack(-PROBE_STEP);
        probe(self);
        self.buffer.bind(check);
        T::add_offset(self, size, size, -PROBE_STEP);
        self.buffer.branch(Some(T::not_negative(size)), step);
        T::add_offset(self, size, size, PROBE_STEP);
        T::grow_stack(self, size);
        probe(self);
    }

    /// Takes `size` bytes of stack and puts their address in `dst`. The area for outgoing arguments
    /// moves down with the stack pointer, so the new memory is above it.
    pub(super) fn alloc(&mut self, dst: PReg, size: PReg) {
        if dst != size {
            T::copy(self, dst, size);
        }
        self.descend(dst);
        let outgoing_size = self.layout.frame.outgoing_size as i32;
        T::add_offset(self, dst, T::STACK_POINTER, outgoing_size);
    }
}
