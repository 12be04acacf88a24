//! Keeps spilled values intact for the second return from a call such as `setjmp`.
//!
//! A second return can come from any later point. It restores the callee-saved registers, but spill
//! slots hold whatever was last written to them. So a virtual register that is live across such a
//! call needs a slot that no other value is written to, even after its live range ends.
//!
//! If the register is a web by itself, it is enough that its slot is never shared. If it is
//! coalesced, the other members would overwrite the web's slot, so it gets a *private* slot as
//! well, which is never shared. A web uses its private slots in the cheaper of two ways:
//!
//! - The member is always spilled to its private slot. That costs a copy on each edge that passes a
//!   value between it and another member.
//! - The member is spilled to the web's slot, and is *sheltered* in the private one only during
//!   each such call. That costs a copy before the call and another after it.
//!
//! A *web* is a set of virtual registers that are allocated as one, and those are its *members*.
//! [`regalloc`](crate::codegen::regalloc) defines the other terms.

use std::ops::Range;

use super::super::Spill;
use super::super::live::{Point, Span, reading};
use super::{Web, Webs};
use crate::base::Id;
use crate::codegen::mach::{BlockInfo, Function};
use crate::machine::Size;

/// The cost of the code size of the copies to a shelter and back, as a frequency.
const SHELTER_SIZE: f64 = 0.002;

/// One span of the live range of a member that has a private slot.
#[derive(Clone, Copy)]
struct PrivateSpan {
    web: Web,
    span: Span,
    slot: Spill,
}

/// A private slot that holds a web during one call.
#[derive(Clone, Copy)]
pub(in crate::codegen::regalloc) struct Shelter {
    call: Point,
    pub web: Web,
    pub slot: Spill,
}

/// The calls of a function that may return twice, and the private slots that they need.
#[derive(Default)]
pub(in crate::codegen::regalloc) struct SecondReturns {
    /// The point at which each such call reads, in order.
    calls: Vec<Point>,
    /// For each call, and for the end, the cost of sheltering a web at all the calls before it.
    shelter_costs: Vec<f64>,
    /// The spans in which webs use private slots, sorted by web and point once coalescing is over.
    private: Vec<PrivateSpan>,
    /// The last call's shelters come first, so that the walk can pop them.
    shelters: Vec<Shelter>,
    /// The size of each private slot. They are numbered after the slots of the registers.
    pub(super) sizes: Vec<Size>,
}

/// Returns how often a block that calls an import is likely to run. If it is on only one of many
/// paths through its loop, it is mostly a slow path, and rarer than its guessed frequency says. So
/// an interpreter shelters its state in such handlers, and the others copy nothing.
fn likely_frequency(func: &Function, block: &BlockInfo) -> f32 {
    let header = block.innermost.map(|it| func.loops[it].blocks.start);
    let share = header.map_or(1.0, |it| block.frequency / func.blocks[it].frequency);
    block.frequency * share.min(1.0)
}

impl SecondReturns {
    /// Finds the calls of `func` that may return twice, and forgets the previous function.
    pub(super) fn reset(&mut self, func: &Function) {
        self.calls.clear();
        self.shelter_costs.clear();
        self.shelters.clear();
        self.private.clear();
        self.sizes.clear();
        let mut cost = 0.0;
        for block in func.blocks.iter() {
            let insts = block.insts.positions();
            for (at, inst) in insts.clone().zip(&func.insts[insts]) {
                if inst.may_return_twice {
                    self.calls.push(reading(at));
                    self.shelter_costs.push(cost);
                    cost += 2.0 * f64::from(likely_frequency(func, block)) + SHELTER_SIZE;
                }
            }
        }
        self.shelter_costs.push(cost);
    }

    /// Returns the indices of the `calls` that `span` is live across.
    fn crossed(&self, span: Span) -> Range<usize> {
        let first = self.calls.partition_point(|&call| call < span.start);
        first..first + self.calls[first..].partition_point(|&call| call + 1 < span.end)
    }

    /// Returns the private slot of the member of `web` that is live at `point`, if it has one.
    pub(super) fn private_slot(&self, web: Web, point: Point) -> Option<Spill> {
        let is_before = |it: &PrivateSpan| (it.web, it.span.end) <= (web, point);
        let next = self.private.get(self.private.partition_point(is_before))?;
        (next.web == web && next.span.start <= point).then_some(next.slot)
    }

    /// Removes and returns a shelter of the call at this point. Calls must be asked for in order.
    #[inline]
    pub fn take_shelter(&mut self, call: Point) -> Option<Shelter> {
        self.shelters.pop_if(|shelter| shelter.call == call)
    }
}

impl Webs {
    /// Returns whether `web` is a single register that is live across a call that may return twice.
    #[inline]
    pub(super) fn needs_private_slot(&self, web: Web) -> bool {
        let mut calls = &self.second_returns.calls[..];
        if calls.is_empty() || self[web].is_joined {
            return false;
        }
        self.spans(web).iter().any(|span| {
            if calls.first().is_some_and(|&call| call < span.start) {
                calls = &calls[calls.partition_point(|&call| call < span.start)..];
            }
            calls.first().is_some_and(|&call| call + 1 < span.end)
        })
    }

    /// Notes that `web` is about to be coalesced, and gives it a private slot if it needs one.
    #[inline]
    pub(super) fn note_join(&mut self, web: Web) {
        if self.needs_private_slot(web) {
            let slot = Spill::new(self.slot_count());
            let returns = &mut self.second_returns;
            returns.sizes.push(self.infos[web].size);
            for &span in &self.spans[self.infos[web].spans] {
                returns.private.push(PrivateSpan { web, span, slot });
            }
        }
        self[web].is_joined = true;
    }

    /// Decides, once coalescing is over, how each web uses its private slots.
    pub(super) fn settle_private_slots(&mut self, func: &Function) {
        let private = &mut self.second_returns.private;
        if private.is_empty() {
            return;
        }
        for part in private.iter_mut() {
            part.web = self.leaders[part.web];
            self.infos[part.web].has_private_slots = true;
        }
        private.sort_unstable_by_key(|part| (part.web, part.span.start));

        // Sum, in each web's tally, the cost of the copies on edges that sheltering would save.
        for edge in func.edges_with_args() {
            let end = Span::of_block(func, edge.from).end - 1;
            let start = Span::of_block(func, edge.to).start;
            for (param, arg) in func.bindings(edge) {
                let web = self.of(param);
                if arg.is_some_and(|arg| self.of(arg) == web)
                    && self.spill(web, end) != self.spill(web, start)
                {
                    self[web].tally += edge.frequency + SHELTER_SIZE as f32 / 2.0;
                }
            }
        }
        let returns = &mut self.second_returns;
        for parts in returns.private.chunk_by(|a, b| a.web == b.web) {
            let info = &mut self.infos[parts[0].web];
            let costs = &returns.shelter_costs;
            let calls = parts.iter().map(|part| returns.crossed(part.span));
            let cost: f64 = calls.map(|it| costs[it.end] - costs[it.start]).sum();
            let saving = f64::from(std::mem::take(&mut info.tally));
            // The limit on shelters keeps the code's size from growing quadratically.
            if cost < saving && returns.shelters.len() < func.insts.len() {
                info.has_private_slots = false;
                for &PrivateSpan { web, span, slot } in parts {
                    for &call in &returns.calls[returns.crossed(span)] {
                        returns.shelters.push(Shelter { call, web, slot });
                    }
                }
            }
        }
        returns
            .shelters
            .sort_by_key(|it| std::cmp::Reverse(it.call));
    }
}
