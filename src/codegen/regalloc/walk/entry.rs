//! Decides which webs are in which registers at the start of a block.
//!
//! Any choice is correct, because the last stage adds moves to the edges until they agree with it.
//! A good choice needs few such moves on the frequent edges.
//!
//! A *web* is a set of virtual registers that are allocated as one, and its *home* is the register
//! that the plan intends for it. [`regalloc`](crate::codegen::regalloc) defines the other terms.

use super::super::live::{Span, reading};
use super::super::web::{Web, Webs};
use super::{Shadowed, Walker};
use crate::base::Id;
use crate::codegen::mach::{Block, Edge, LoopInfo};
use crate::machine::RegSet;

/// A loop with more levels of loops inside it than this gets no plan of its own, which bounds how
/// often an instruction is planned.
const TALLEST_PLANNED_LOOP: u32 = 5;

// A web stays in a register at a join if more than this share of the arrivals, by frequency, have
// it in one. The threshold depends on whether its home is free.
const SHARE_WITH_HOME: f32 = 0.45;
const SHARE_WITHOUT_HOME: f32 = 0.8;

impl Walker<'_> {
    /// Sets up the registers for the start of `block`, given the state at the end of the block
    /// before it in the order.
    pub(super) fn enter(&mut self, block: Block) {
        while let Some(outer) = self.trace.shadowed.pop_if(|it| it.loop_end <= block) {
            self.webs[outer.web].home = outer.home;
            self.webs[outer.web].weight = outer.weight;
        }
        let func = self.func;
        let info = &func.blocks[block];
        let walked = func.preds(block).filter(|edge| edge.from < block);
        let Some(hottest) = walked.max_by_key(|edge| edge.frequency.to_bits()) else {
            return;
        };
        if info.is_continuation() && hottest.from.index() + 1 == block.index() {
            for reg in self.occupied.iter() {
                if !self.is_live_here(self.occupant(reg)) {
                    self.release(reg);
                }
            }
            return;
        }
        self.release_all();
        match func.headed_by(block) {
            Some(this) if this.height <= TALLEST_PLANNED_LOOP => self.enter_loop(this, hottest),
            _ if info.is_continuation() => self.inherit(hottest),
            _ => self.join(block, hottest),
        }
        // A parameter has a new value, which its slot does not hold.
        for &param in &func.params[info.params] {
            self.dirty |= self.webs[self.webs.of(param)].reg;
        }
    }

    #[inline]
    fn is_live_here(&mut self, web: Web) -> bool {
        self.webs.advance(web, reading(self.at))
    }

    /// Takes over the state at the end of the source of `edge`, less the webs that are now dead.
    fn inherit(&mut self, edge: &Edge) {
        for at in self.trace.exits[edge.from].positions() {
            let resident = self.trace.residents[at];
            if self.is_live_here(resident.web) {
                self.occupy(resident.reg, resident.web, resident.is_dirty);
            }
        }
    }

    /// Merges the states of the predecessors that have been walked. A web stays in a register if it
    /// arrives in one often enough to pay for the reloads on the other edges.
    fn join(&mut self, block: Block, hottest: &Edge) {
        let mut candidates = std::mem::take(&mut self.trace.candidates);
        let mut total = 0.0;
        let mut maybe_dirty = RegSet::EMPTY;
        for edge in self.func.preds(block).filter(|edge| edge.from < block) {
            let frequency = edge.frequency.max(f32::MIN_POSITIVE);
            total += frequency;
            let residents = &self.trace.residents[self.trace.exits[edge.from]];
            let mut count = |webs: &mut Webs, web: Web| {
                if webs[web].tally.to_bits() == 0 {
                    candidates.push(web);
                }
                webs[web].tally += frequency;
            };
            for resident in residents {
                count(self.webs, resident.web);
                if resident.is_dirty {
                    maybe_dirty |= self.webs[resident.web].home.unwrap_or(resident.reg);
                }
            }
            for (param, arg) in self.func.bindings(edge) {
                let param = self.webs.of(param);
                if arg.is_none_or(|arg| self.webs.of(arg) != param) {
                    count(self.webs, param);
                }
            }
        }

        candidates.retain(|&web| {
            let info = &mut self.webs[web];
            let share = std::mem::take(&mut info.tally) / total;
            let is_constant = info.is_constant;
            match info.home {
                Some(home) if !self.occupied.contains(home) => {
                    if share > SHARE_WITH_HOME && self.is_live_here(web) {
                        self.occupy(home, web, maybe_dirty.contains(home) && !is_constant);
                    }
                    false
                }
                _ => share > SHARE_WITHOUT_HOME && self.is_live_here(web),
            }
        });
        // A web with no free home keeps its register from the hottest edge, or takes any that needs
        // no further saving in the prologue.
        for web in candidates.drain(..) {
            let residents = &self.trace.residents[self.trace.exits[hottest.from]];
            let held = residents.iter().find(|it| it.web == web).map(|it| it.reg);
            let unsaved = self.registers.callee_saved - self.result.used;
            let free = self.class_of(web) - unsaved - self.occupied;
            if let Some(reg) = self.spare(free.preferring(held.into())) {
                let is_dirty = held.is_none_or(|held| maybe_dirty.contains(held));
                self.occupy(reg, web, is_dirty && !self.webs[web].is_constant);
            }
        }
        self.trace.candidates = candidates;
    }

    /// Sets up the registers at a loop's header. The loop first gets a plan of its own if it makes
    /// calls, or if a web that it uses often has no home. Every live web with a home then starts
    /// there, and is clean, so that the loop can evict it without a store.
    fn enter_loop(&mut self, this: &LoopInfo, hottest: &Edge) {
        let scope = Span::of(this.insts.clone());
        let residents = &self.trace.residents[self.trace.exits[hottest.from]];
        let params = &self.func.params[self.func.blocks[hottest.to].params];
        let candidates = &mut self.trace.candidates;
        candidates.extend(residents.iter().map(|resident| resident.web));
        candidates.extend(params.iter().map(|&param| self.webs.of(param)));
        let blocks = this.blocks.start.index()..this.blocks.end.index();
        self.planner
            .gather(self.func, self.webs, blocks, candidates.drain(..));

        // `entries` estimates how often the loop is entered, and so what one reload in front of it
        // costs.
        let entries = hottest.frequency;
        let mut members = self.planner.members.iter().map(|&web| &self.webs[web]);
        let is_crowded = members.any(|it| it.home.is_none() && it.tally > entries);
        if is_crowded || self.planner.calls_in(scope) > 0.0 {
            let shadow = |&web: &Web| Shadowed {
                loop_end: this.blocks.end,
                web,
                home: self.webs[web].home,
                weight: self.webs[web].weight,
            };
            self.trace
                .shadowed
                .extend(self.planner.members.iter().map(shadow));
            self.planner.assign(self.webs, scope);
        }
        for at in 0..self.planner.members.len() {
            let web = self.planner.members[at];
            let info = &mut self.webs[web];
            let weight = if info.tally > 0.0 {
                std::mem::take(&mut info.tally)
            } else {
                info.weight
            };
            if let Some(home) = info.home
                && !self.occupied.contains(home)
                && (!info.is_constant || weight > entries)
                && self.is_live_here(web)
            {
                self.occupy(home, web, false);
            }
        }
    }
}
