//! The prologue, the epilogue and their unwind rules.
//!
//! ```text
//! incoming arguments                     <- the canonical frame address
//! argument registers that must adjoin them
//! saved registers
//! the link register, if it is saved
//! the caller's frame pointer, if one is kept  <- the frame pointer
//! the body                               <- the stack pointer
//! ```
//!
//! On RISC-V the record is above the saved registers, and the frame pointer just above that.

use super::{Emitter, Isa, Transfer, dwarf};
use crate::codegen::{Frame, FramePlace};
use crate::image::Cfi;
use crate::ir::Ty;
use crate::machine::PReg;

/// A frame up to this size is made in one step, as paired saves still reach its top.
const SHORT_FRAME: i32 = 496;

/// The stack is touched at least this often as it grows, so that it cannot skip its guard page.
const PROBE_STEP: i32 = 1024;

pub(super) struct Shape<'a> {
    pub frame: &'a Frame,
    /// From the lowest address up.
    saved: Vec<PReg>,
    /// How far below the frame address the first of `saved` is, the room for them ends, and the
    /// frame pointer is.
    first_saved: i32,
    depth: i32,
    pointer: i32,
    size: i32,
}

impl<'a> Shape<'a> {
    /// With source positions, a second record lies where QBE has it and Hare's backtraces look.
    pub fn new<T: Isa>(frame: &'a Frame, has_positions: bool) -> Shape<'a> {
        let pointer = frame.has_pointer().then_some(T::FRAME_POINTER);
        let link = (frame.has_pointer() || frame.has_calls).then_some(T::LINK);
        let record = || pointer.into_iter().chain(link);
        let is_above = T::POINTS_ABOVE_RECORD && frame.has_pointer();
        let is_doubled = is_above && has_positions;
        let saved: Vec<_> = match is_above {
            true => (frame.saved.iter().chain(record()))
                .chain(record().filter(|_| is_doubled))
                .collect(),
            false => record().chain(frame.saved.iter()).collect(),
        };
        let top = frame.below_incoming.next_multiple_of(16) as i32;
        let room = |above| above + 8 * saved.len() as i32;
        let depth = (room(if is_above {
            top
        } else {
            frame.below_incoming as i32
        }) + 15)
            & !15;
        let (first_saved, pointer) = match is_above {
            true => (room(top), top + 16 * i32::from(is_doubled)),
            false => (depth, depth),
        };
        Shape {
            frame,
            saved,
            first_saved,
            depth,
            pointer,
            size: depth + frame.body_size.next_multiple_of(16) as i32,
        }
    }

    /// How far below the frame address the stack pointer is while registers are saved.
    fn first_step(&self) -> i32 {
        if self.size <= SHORT_FRAME {
            self.size
        } else {
            self.depth
        }
    }
}

impl<T: Isa> Emitter<'_, T> {
    pub(super) fn locate(&self, place: FramePlace) -> (PReg, i32) {
        let Shape {
            frame,
            pointer,
            size,
            ..
        } = self.shape;
        match place {
            FramePlace::Incoming(offset) if frame.is_dynamic => {
                (T::FRAME_POINTER, pointer + offset)
            }
            FramePlace::Body(offset) if frame.is_dynamic => {
                (T::FRAME_POINTER, pointer - size + offset)
            }
            FramePlace::Incoming(offset) => (T::STACK_POINTER, size + offset),
            FramePlace::Outgoing(offset) | FramePlace::Body(offset) => (T::STACK_POINTER, offset),
        }
    }

    /// Notes that `base` is `depth` below the frame address.
    fn track(&mut self, base: PReg, depth: i32) {
        self.buffer.unwind(Cfi::Cfa(dwarf::<T>(base), depth));
    }

    fn move_stack(&mut self, offset: i32) {
        if offset != 0 {
            T::add_offset(self, T::STACK_POINTER, T::STACK_POINTER, offset);
        }
    }

    fn transfer_saved(&mut self, transfer: Transfer) {
        let (bottom, mut at) = (self.shape.first_step() - self.shape.first_saved, 0);
        loop {
            let offset = bottom + 8 * at as i32;
            at += match self.shape.saved[at..] {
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

    fn describe_saved(&mut self, are_saved: bool) {
        for (&reg, offset) in self
            .shape
            .saved
            .iter()
            .zip((-self.shape.first_saved..).step_by(8))
        {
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
        if self.describes_frame == has_frame || self.shape.size == 0 {
            return;
        }
        match has_frame {
            true if self.shape.frame.has_pointer() => {
                self.track(T::FRAME_POINTER, self.shape.pointer)
            }
            true => self.track(T::STACK_POINTER, self.shape.size),
            false => self.track(T::STACK_POINTER, 0),
        }
        self.describe_saved(has_frame);
    }

    pub(super) fn build_frame(&mut self) {
        let Shape {
            frame,
            pointer,
            size,
            ..
        } = self.shape;
        let first = self.shape.first_step();
        if first > 0 {
            self.move_stack(-first);
            self.track(T::STACK_POINTER, first);
        }
        self.transfer_saved(Transfer::SPILL);
        self.describe_saved(true);
        if frame.has_pointer() {
            T::add_offset(self, T::FRAME_POINTER, T::STACK_POINTER, first - pointer);
            self.track(T::FRAME_POINTER, pointer);
        }
        if size - first <= PROBE_STEP {
            self.move_stack(first - size);
        } else {
            let [anchor, rest] = T::SCRATCH;
            if !frame.has_pointer() {
                T::add_offset(self, anchor, T::STACK_POINTER, 0);
                self.track(anchor, first);
            }
            T::load_bits(self, rest, (size - first) as u64, Ty::Long);
            self.descend(rest);
        }
        if size > first && !frame.has_pointer() {
            self.track(T::STACK_POINTER, size);
        }
    }

    pub(super) fn remove_frame(&mut self) {
        let Shape {
            frame,
            pointer,
            size,
            ..
        } = self.shape;
        let first = self.shape.first_step();
        if frame.is_dynamic {
            T::add_offset(self, T::STACK_POINTER, T::FRAME_POINTER, pointer - first);
        } else {
            self.move_stack(size - first);
        }
        if size > first || frame.has_pointer() {
            self.track(T::STACK_POINTER, first);
        }
        self.transfer_saved(Transfer::RELOAD);
        self.move_stack(first);
        self.describe_frame(false);
    }

    /// Moves the stack pointer down by `size`, which is lost, and touches the stack on the way.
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

    /// The outgoing arguments move down with the stack pointer.
    pub(super) fn alloc(&mut self, dst: PReg, size: PReg) {
        if dst != size {
            T::copy(self, dst, size);
        }
        self.descend(dst);
        T::add_offset(
            self,
            dst,
            T::STACK_POINTER,
            self.shape.frame.outgoing_size as i32,
        );
    }
}
