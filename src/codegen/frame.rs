//! The stack frame, symbolic until registers have been allocated.
//!
//! From the lowest address up, its *body* holds outgoing arguments, spill slots and the function's
//! own slots. The target puts saved registers above that, and the incoming arguments lie beyond.

use super::Settings;
use crate::base::{Id, IdVec};
use crate::codegen::regalloc::Spill;
use crate::ir::{Function, Slot};
use crate::machine::abi::{Bound, Frames};
use crate::machine::{PReg, RegSet};

#[derive(Clone, Copy, Debug)]
pub(crate) enum FramePlace {
    /// From the stack pointer at the call that entered the function.
    Incoming(i32),
    /// From the stack pointer, wherever that is now.
    Outgoing(i32),
    /// From the bottom of the body.
    Body(i32),
}

#[derive(Default)]
pub(crate) struct Frame {
    /// `None` for a slot that the code never names.
    places: IdVec<Slot, Option<FramePlace>>,
    incoming: Option<Slot>,
    outgoing: Option<Slot>,
    keeps_pointer: bool,
    /// It is of the [fixed](Frames::Fixed) shape.
    pub is_fixed: bool,
    /// The bytes to leave free just below the incoming arguments.
    pub below_incoming: u32,
    /// A multiple of `stack_align`.
    pub outgoing_size: u32,
    /// What calls need the stack pointer aligned to: 16, or more for an over-aligned argument.
    pub stack_align: u32,
    /// The stack pointer moves after the prologue, so the body is found from the frame pointer.
    pub is_dynamic: bool,
    pub has_calls: bool,
    /// The code reads the stack pointer, perhaps to bound its recursion.
    pub is_observed: bool,
    /// A multiple of eight.
    pub body_size: u32,
    /// Whether the bottom of the body has to be aligned to 16.
    pub is_aligned: bool,
    pub saved: RegSet,
    pub vector_saves: Vec<(PReg, Slot, i32)>,
}

impl Frame {
    pub(super) fn reset(&mut self, func: &Function, bound: &Bound, settings: &Settings) {
        let outgoing = func.slots[bound.outgoing];
        self.places.reset(func.slots.len(), None);
        (self.incoming, self.outgoing) = (Some(bound.incoming), Some(bound.outgoing));
        let kind = settings.platform.convention.frames;
        self.keeps_pointer = settings.keeps_frame_pointer || kind == Frames::Chained;
        self.is_fixed = kind == Frames::Fixed;
        self.below_incoming = bound.below_incoming;
        self.outgoing_size = outgoing.size.next_multiple_of(outgoing.align);
        self.stack_align = outgoing.align;
        self.is_dynamic = outgoing.align > 16;
        (self.has_calls, self.is_observed) = (false, false);
        self.vector_saves.clone_from(&bound.vector_saves);
        bound.vector_saves.iter().for_each(|it| self.mention(it.1));
    }

    pub(super) fn mention(&mut self, slot: Slot) {
        self.places[slot] = Some(FramePlace::Body(0));
    }

    pub(super) fn has_slots(&self) -> bool {
        self.is_dynamic || self.is_observed || self.places.iter().any(Option::is_some)
    }

    pub(super) fn lay_out(&mut self, func: &Function, spill_count: usize, saved: RegSet) {
        let mut slots: Vec<Slot> = self
            .places
            .ids()
            .filter(|&slot| self.places[slot].is_some())
            .collect();
        // Small slots first, where short offsets reach them.
        slots.sort_by_key(|&slot| func.slots[slot].size);
        let mut size = self.outgoing_size + 8 * spill_count as u32;
        self.is_aligned = self.has_calls || self.is_dynamic;
        for slot in slots {
            self.places[slot] = Some(if Some(slot) == self.incoming {
                FramePlace::Incoming(0)
            } else if Some(slot) == self.outgoing {
                FramePlace::Outgoing(0)
            } else {
                let info = func.slots[slot];
                let offset = size.next_multiple_of(info.align);
                size = offset + info.size;
                self.is_aligned |= info.align > 8;
                FramePlace::Body(offset as i32)
            });
        }
        self.body_size = size.next_multiple_of(8);
        self.saved = saved;
    }

    pub fn has_pointer(&self) -> bool {
        self.keeps_pointer || self.is_dynamic
    }

    /// Whether the prologue can run only on entry. A large one may need a spare register.
    pub fn is_made_on_entry(&self) -> bool {
        self.is_fixed || self.body_size > 1024
    }

    pub fn slot(&self, slot: Slot, offset: i32) -> FramePlace {
        match self.places[slot].expect("selection mentions every slot that it uses") {
            FramePlace::Incoming(start) => FramePlace::Incoming(start + offset),
            FramePlace::Outgoing(start) => FramePlace::Outgoing(start + offset),
            FramePlace::Body(start) => FramePlace::Body(start + offset),
        }
    }

    pub fn spill(&self, spill: Spill) -> FramePlace {
        FramePlace::Body((self.outgoing_size + 8 * spill.index() as u32) as i32)
    }
}
