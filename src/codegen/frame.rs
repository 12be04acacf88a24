//! The stack frame. It stays symbolic until registers have been allocated.
//!
//! From the lowest address up, its *body* holds outgoing arguments, spill slots and the function's
//! own slots. The target puts saved registers above that, and the incoming arguments lie beyond.

use super::Settings;
use crate::base::{HashMap, Id, IdVec};
use crate::codegen::regalloc::Spill;
use crate::image::DwarfReg;
use crate::ir::analysis::{LiveRoots, RootSet};
use crate::ir::{Function, Inst, Slot, Tracing, Value};
use crate::machine::abi::{Bound, Frames};
use crate::machine::{PReg, RegSet};

/// An address in or beside the frame.
#[derive(Clone, Copy, Debug)]
pub(crate) enum FramePlace {
    /// An offset from the stack pointer as it was at the call that entered the function.
    Incoming(i32),
    /// An offset from the current stack pointer.
    Outgoing(i32),
    /// An offset from the bottom of the body.
    Body(i32),
}

/// One function's frame. Selection notes what it must hold, and [`Frame::lay_out`] sets offsets.
#[derive(Default)]
pub(crate) struct Frame {
    /// Where each of the IR's slots is. A slot that the code never names has `None`, and no room.
    places: IdVec<Slot, Option<FramePlace>>,
    /// The slot that stands for the function's own stack arguments.
    incoming: Option<Slot>,
    /// The slot that stands for the stack arguments of its calls.
    outgoing: Option<Slot>,
    /// Whether the options or the convention demand a frame pointer.
    keeps_pointer: bool,
    /// Whether the convention's frames are [fixed](Frames::Fixed).
    pub is_fixed: bool,
    /// The bytes to leave free just below the incoming arguments.
    pub below_incoming: u32,
    /// The bytes of incoming arguments that the function frees. The canonical frame address is
    /// above them.
    pub freed: u32,
    /// The bytes of outgoing arguments, which are a multiple of `stack_align`.
    pub outgoing_size: u32,
    /// The alignment of the stack pointer at calls: 16, or more for an over-aligned argument.
    pub stack_align: u32,
    /// Whether the stack pointer moves after the prologue, so that the body must be addressed from
    /// the frame pointer.
    pub is_dynamic: bool,
    pub has_calls: bool,
    /// Whether the code reads the stack pointer, perhaps to bound its recursion.
    pub is_observed: bool,
    /// The bytes of the body, which are a multiple of eight.
    pub body_size: u32,
    /// Whether the bottom of the body has to be aligned to 16.
    pub is_aligned: bool,
    /// The callee-saved registers that the prologue must save.
    pub saved: RegSet,
    /// The float registers to store whole on entry, each with its slot and its offset there.
    pub vector_saves: Vec<(PReg, Slot, i32)>,
    /// The roots that are in the function's own slots, and not in spill slots.
    pub(super) roots: Option<SlotRoots>,
}

/// Which slots hold live roots at each call.
pub(super) struct SlotRoots {
    /// The slots that every call lists.
    always: Vec<Slot>,
    live: LiveRoots,
    across: HashMap<Value, RootSet>,
}

impl SlotRoots {
    #[cold]
    fn new(func: &Function) -> SlotRoots {
        let is_always = |&slot: &Slot| func.slots[slot].root == Some(Tracing::Always);
        let live = LiveRoots::new(func);
        let mut across = HashMap::default();
        for &block in &func.cfg().order {
            live.walk_back(func, block, |value, after| {
                if let Inst::Call(..) = func[value] {
                    across.insert(value, after.clone());
                }
            });
        }
        SlotRoots {
            always: func.slots.ids().filter(is_always).collect(),
            live,
            across,
        }
    }
}

impl Frame {
    /// The most bytes that a shrink-wrapped prologue takes, apart from saved registers.
    pub const LARGEST_WRAPPED: u32 = 1024;

    /// Starts the frame of a function whose stack arguments `bound` describes.
    pub(super) fn reset(&mut self, func: &Function, bound: &Bound, settings: &Settings) {
        let outgoing = func.slots[bound.outgoing];
        self.places.reset(func.slots.len(), None);
        self.incoming = Some(bound.incoming);
        self.outgoing = Some(bound.outgoing);
        let kind = settings.platform.convention.frames;
        self.keeps_pointer = settings.keeps_frame_pointer || kind == Frames::Chained;
        self.is_fixed = kind == Frames::Fixed;
        self.below_incoming = bound.below_incoming;
        self.freed = bound.freed;
        self.outgoing_size = outgoing.size.next_multiple_of(outgoing.align);
        self.stack_align = outgoing.align;
        self.is_dynamic = outgoing.align > 16 || bound.loses_stack_pointer;
        self.has_calls = false;
        self.is_observed = false;
        self.vector_saves.clone_from(&bound.vector_saves);
        bound.vector_saves.iter().for_each(|it| self.mention(it.1));
        self.roots = func.has_root_slots.then(|| SlotRoots::new(func));
    }

    /// Notes that the code names `slot`, so that it will be given room.
    pub(super) fn mention(&mut self, slot: Slot) {
        self.places[slot] = Some(FramePlace::Body(0));
    }

    /// Returns whether the code uses any stack memory of its own, apart from spill slots.
    pub(super) fn has_slots(&self) -> bool {
        self.is_dynamic || self.is_observed || self.places.iter().any(Option::is_some)
    }

    /// Gives each slot its offset and the body its size, now that the spills and the registers to
    /// save are known.
    pub(super) fn lay_out(&mut self, func: &Function, spill_count: usize, saved: RegSet) {
        let is_mentioned = |slot: &Slot| self.places[*slot].is_some();
        let mut slots: Vec<Slot> = self.places.ids().filter(is_mentioned).collect();
        // Small slots go first, where short offsets reach them.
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

    /// Returns whether the function has a frame pointer.
    pub fn has_pointer(&self) -> bool {
        self.keeps_pointer || self.is_dynamic
    }

    /// Returns whether the prologue must be at the function's entry, and so cannot be
    /// shrink-wrapped. A large frame's prologue may need a spare register, which only the entry is
    /// sure to have.
    pub fn is_made_on_entry(&self) -> bool {
        self.is_fixed || self.body_size + self.below_incoming > Frame::LARGEST_WRAPPED
    }

    /// Returns the address of the byte at `offset` in a slot.
    pub fn slot(&self, slot: Slot, offset: i32) -> FramePlace {
        match self.places[slot].expect("selection mentions every slot that it uses") {
            FramePlace::Incoming(start) => FramePlace::Incoming(start + offset),
            FramePlace::Outgoing(start) => FramePlace::Outgoing(start + offset),
            FramePlace::Body(start) => FramePlace::Body(start + offset),
        }
    }

    /// Returns whether every call has the same roots. None is then in a spill slot.
    pub(super) fn has_fixed_roots(&self) -> bool {
        let roots = self.roots.as_ref();
        roots.is_some_and(|it| !it.always.is_empty() && it.live.is_empty())
    }

    /// Returns the offset in the body of each root of a call: those in slots, and then `spills`.
    pub(super) fn roots_at(&self, call: Value, spills: &[Spill]) -> Vec<i32> {
        let mut places = Vec::new();
        if let Some(SlotRoots {
            always,
            live,
            across,
        }) = &self.roots
        {
            let slots = across
                .get(&call)
                .into_iter()
                .flat_map(|it| live.members(it));
            // A slot has no place if all its accesses turned out to be unreachable.
            places.extend(slots.chain(always.clone()).filter_map(|it| self.places[it]));
        }
        places.extend(spills.iter().map(|&it| self.spill(it)));
        let in_body = |place| match place {
            FramePlace::Body(offset) => offset,
            _ => unreachable!("a root is no argument"),
        };
        places.into_iter().map(in_body).collect()
    }

    /// Returns the address of a spill slot.
    pub fn spill(&self, spill: Spill) -> FramePlace {
        FramePlace::Body((self.outgoing_size + 8 * spill.index() as u32) as i32)
    }
}

/// Finds the places of a finished frame as a debugger does.
pub(crate) struct FrameBase<'a> {
    pub frame: &'a Frame,
    /// The register that the offsets are from.
    pub base: DwarfReg,
    /// The offsets of the frame's body, and of the incoming arguments.
    pub body: i32,
    pub incoming: i32,
}

impl FrameBase<'_> {
    pub(super) fn offset(&self, place: FramePlace) -> Option<i32> {
        match place {
            FramePlace::Body(offset) => Some(self.body + offset),
            FramePlace::Incoming(offset) => Some(self.incoming + offset),
            FramePlace::Outgoing(_) => None,
        }
    }

    /// Returns the offset of a byte of a slot, unless the slot has been optimised away.
    pub(super) fn slot(&self, slot: Slot, offset: i32) -> Option<i32> {
        self.offset((*self.frame.places.get(slot.index())?)?)?
            .checked_add(offset)
    }
}
