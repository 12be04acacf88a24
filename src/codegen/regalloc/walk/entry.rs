//! Decides what the registers hold where a block starts. The edges are made to agree afterwards.

use super::super::live::{Span, reading};
use super::super::web::Web;
use super::Walker;
use crate::base::Id;
use crate::codegen::mach::{Block, Edge, LoopInfo};
use crate::ir::analysis::LOOP_TRIPS;
use crate::machine::RegSet;

/// Loops that hold more levels than this share the plan around them, which bounds the work.
const TALLEST_PLANNED_LOOP: u32 = 5;

/// The share of a join's arrivals that must have a web in a register, for it to stay in one: if it
/// has a home, and if it has none.
const SHARE_WITH_HOME: f32 = 0.45;
const SHARE_WITHOUT_HOME: f32 = 0.8;

impl Walker<'_> {
    pub(super) fn enter(&mut self, block: Block) {
        while let Some((_, web, home, weight)) = self.trace.shadowed.pop_if(|it| it.0 <= block) {
            (self.webs[web].home, self.webs[web].weight) = (home, weight);
        }
        let (func, info) = (self.func, &self.func.blocks[block]);
        let walked = func.preds(block).filter(|edge| edge.from < block);
        let Some(hottest) = walked.max_by(|a, b| a.frequency.total_cmp(&b.frequency)) else {
            return;
        };
        let carries_on = info.is_continuation() && hottest.from.index() + 1 == block.index();
        for reg in self.occupied.iter() {
            if !(carries_on && self.is_live_here(self.occupant(reg))) {
                self.release(reg);
            }
        }
        match func.headed_by(block) {
            _ if carries_on => {}
            Some(this) if this.height <= TALLEST_PLANNED_LOOP => self.enter_loop(this, hottest),
            _ if info.is_continuation() => self.inherit(hottest),
            _ => self.join(block, hottest),
        }
        for &param in &func.params[info.params] {
            self.dirty |= self.webs[self.webs.of(param)].reg;
        }
    }

    #[inline]
    fn is_live_here(&mut self, web: Web) -> bool {
        self.webs.advance(web, reading(self.at))
    }

    fn inherit(&mut self, edge: &Edge) {
        for at in self.trace.exits[edge.from].positions() {
            let resident = self.trace.residents[at];
            if self.is_live_here(resident.web) {
                self.occupy(resident.reg, resident.web, resident.is_dirty);
            }
        }
    }

    /// A web stays in a register if it arrives in one often enough to pay for the other edges' loads.
    fn join(&mut self, block: Block, hottest: &Edge) {
        let mut candidates = std::mem::take(&mut self.trace.candidates);
        let mut total = 0.0;
        let mut maybe_dirty = RegSet::EMPTY;
        for edge in self.func.preds(block).filter(|edge| edge.from < block) {
            let frequency = edge.frequency.max(f32::MIN_POSITIVE);
            total += frequency;
            let residents = &self.trace.residents[self.trace.exits[edge.from]];
            let params = self
                .func
                .bindings(edge)
                .map(|(param, arg)| (self.webs.of(param), arg.map(|it| self.webs.of(it))));
            let first_new = candidates.len();
            candidates.extend(residents.iter().map(|resident| resident.web));
            candidates.extend(
                params
                    .filter(|&(param, arg)| arg != Some(param))
                    .map(|(param, _)| param),
            );
            for resident in residents.iter().filter(|resident| resident.is_dirty) {
                maybe_dirty |= self.webs[resident.web].home.unwrap_or(resident.reg);
            }
            let mut kept = first_new;
            for at in first_new..candidates.len() {
                let web = candidates[at];
                candidates[kept] = web;
                kept += usize::from(self.webs[web].tally == 0.0);
                self.webs[web].tally += frequency;
            }
            candidates.truncate(kept);
        }

        candidates.retain(|&web| {
            let share = std::mem::take(&mut self.webs[web].tally) / total;
            let home = self.webs[web]
                .home
                .filter(|&home| !self.occupied.contains(home));
            let is_wanted = share
                > if home.is_some() {
                    SHARE_WITH_HOME
                } else {
                    SHARE_WITHOUT_HOME
                }
                && self.is_live_here(web);
            if let Some(home) = home.filter(|_| is_wanted) {
                self.occupy(
                    home,
                    web,
                    maybe_dirty.contains(home) && !self.webs[web].is_constant,
                );
            }
            is_wanted && home.is_none()
        });
        // The homeless keep what they have on the hottest edge, or take what is left.
        for web in candidates.drain(..) {
            let residents = &self.trace.residents[self.trace.exits[hottest.from]];
            let held = residents
                .iter()
                .find(|resident| resident.web == web)
                .map(|it| it.reg);
            let free = (self.class_of(web)
                & (self.result.used | (self.class_of(web) - self.registers.callee_saved)))
                - self.occupied;
            if let Some(reg) = self.spare(free.preferring(held.into())) {
                let is_dirty = held.is_none_or(|held| maybe_dirty.contains(held));
                self.occupy(reg, web, is_dirty && !self.webs[web].is_constant);
            }
        }
        self.trace.candidates = candidates;
    }

    /// Everything with a home starts there, with its slot up to date so that the loop can evict it
    /// for free. If a web that the loop uses has no home, or calls are made, the loop is replanned.
    fn enter_loop(&mut self, this: &LoopInfo, hottest: &Edge) {
        let scope = Span::of(this.insts.clone());
        let held = self.trace.residents[self.trace.exits[hottest.from]]
            .iter()
            .map(|it| it.web);
        let params = &self.func.params[self.func.blocks[hottest.to].params];
        self.trace
            .candidates
            .extend(held.chain(params.iter().map(|&param| self.webs.of(param))));
        let blocks = this.blocks.start.index()..this.blocks.end.index();
        self.planner.gather(
            self.func,
            self.webs,
            blocks,
            self.trace.candidates.drain(..),
        );

        let entries = self.frequency / LOOP_TRIPS;
        let members = self.planner.members.iter().map(|&web| &self.webs[web]);
        let is_crowded = members
            .clone()
            .any(|it| it.home.is_none() && it.tally > entries);
        if is_crowded || self.planner.calls_in(scope) > 0.0 {
            let saved = self.planner.members.iter().zip(members);
            self.trace
                .shadowed
                .extend(saved.map(|(&web, it)| (this.blocks.end, web, it.home, it.weight)));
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
            if let Some(home) = info.home.filter(|&home| !self.occupied.contains(home))
                && (!info.is_constant || weight > entries)
                && self.is_live_here(web)
            {
                self.occupy(home, web, false);
            }
        }
    }
}
