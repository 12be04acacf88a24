//! The walk: gives every operand its location, one instruction after another.
//!
//! A web is in at most one register. It goes to its home when it can, but it is never sent there
//! without need: a parameter stays where it arrived until a call or a join comes, so a path that
//! leaves early touches no callee-saved register.
//!
//! The walk records a web's stores twice, after each definition and at each eviction. Which set is
//! kept, if either, is decided when both have been weighed. A brief web is only ever stored when it
//! is evicted.

mod entry;
mod inst;

use super::live::{Point, Span, reading};
use super::parallel::Sequencer;
use super::plan::Planner;
use super::web::{Shelter, Web, Webs};
use super::{Allocation, Location, Move, Source};
use crate::base::{Id, IdVec, List, Pool};
use crate::codegen::mach::{Block, Function};
use crate::machine::{PReg, RegSet, Registers};

/// What a register holds where a block starts or ends.
#[derive(Clone, Copy)]
pub(super) struct Resident {
    pub reg: PReg,
    pub web: Web,
    /// Its spill slot is out of date.
    pub is_dirty: bool,
}

/// Why a move is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Needed,
    StoreAtDefinition,
    StoreAtEviction,
}

#[derive(Clone, Copy)]
pub(super) struct Edit {
    /// The instruction that it comes before, or the edge that it is on.
    pub place: u32,
    pub step: Move,
    pub reason: Reason,
    pub frequency: f32,
}

/// What the walk leaves for [`super::spill`].
#[derive(Default)]
pub(super) struct Trace {
    pub edits: Vec<Edit>,
    pub entries: IdVec<Block, List>,
    pub exits: IdVec<Block, List>,
    pub residents: Pool<Resident>,
    pub sequencer: Sequencer,
    /// Whether an operand is read from a spill slot.
    pub reads_slots: bool,
    /// Homes and weights that a loop's plan has hidden, each with the block that ends the loop.
    shadowed: Vec<(Block, Web, Option<PReg>, f32)>,
    candidates: Vec<Web>,
}

struct Walker<'a> {
    func: &'a Function,
    registers: &'a Registers,
    webs: &'a mut Webs,
    planner: &'a mut Planner,
    trace: &'a mut Trace,
    result: &'a mut Allocation,
    occupants: [Web; PReg::COUNT],
    occupied: RegSet,
    dirty: RegSet,
    /// The current instruction, and the end and frequency of its block.
    at: usize,
    block_end: usize,
    frequency: f32,
}

pub(super) fn walk(
    func: &Function,
    registers: &Registers,
    webs: &mut Webs,
    planner: &mut Planner,
    trace: &mut Trace,
    result: &mut Allocation,
) {
    planner.gather(func, webs, 0..func.blocks.len(), std::iter::empty());
    planner.assign(webs, Span::of(0..func.insts.len()));
    trace.edits.clear();
    trace.entries.clear();
    trace.exits.clear();
    trace.residents.clear();
    trace.edits.reserve(2 * func.insts.len());
    trace.residents.reserve(16 * func.blocks.len());
    trace.shadowed.clear();
    trace.reads_slots = false;
    result.used = RegSet::EMPTY;
    result.locations.clear();
    result
        .locations
        .resize(func.operands.len(), Location::Reg(registers.scratch[0]));
    let mut walker = Walker {
        func,
        registers,
        webs,
        planner,
        trace,
        result,
        occupants: [Web::new(0); PReg::COUNT],
        occupied: RegSet::EMPTY,
        dirty: RegSet::EMPTY,
        at: 0,
        block_end: 0,
        frequency: 0.0,
    };
    func.blocks.ids().for_each(|block| walker.block(block));
    walker.occupied.iter().for_each(|reg| walker.release(reg));
}

impl Walker<'_> {
    fn block(&mut self, block: Block) {
        let info = &self.func.blocks[block];
        let insts = info.insts.positions();
        (self.at, self.block_end, self.frequency) = (insts.start, insts.end, info.frequency);
        self.enter(block);
        let entry = if info.is_continuation() {
            List::EMPTY
        } else {
            self.snapshot()
        };
        self.trace.entries.push(entry);
        for at in insts {
            self.at = at;
            if at + 1 == self.block_end && info.edges.len() > 1 {
                self.go_home();
            }
            self.inst();
            while let Some(shelter) = self.webs.shelters.pop_if(|it| it.call == reading(at)) {
                self.shelter(shelter);
            }
        }
        let exit = self.snapshot();
        self.trace.exits.push(exit);
    }

    /// After the second return from the current call, the web's own slot may hold anything.
    fn shelter(&mut self, Shelter { web, slot, .. }: Shelter) {
        let (own, apart) = (
            self.webs.spill(web, reading(self.at)),
            Location::Spill(slot),
        );
        if let Some(reg) = self.webs[web].reg {
            return self.store(reg, self.at + 1, Reason::Needed);
        }
        let carrier = Location::Reg(self.registers.scratch[1]);
        for (before, to, from) in [(self.at, apart, own), (self.at + 1, own, apart)] {
            self.edit(before, web, (carrier, Source::At(from)), Reason::Needed);
            self.edit(before, web, (to, Source::At(carrier)), Reason::Needed);
        }
    }

    fn snapshot(&mut self) -> List {
        let resident = |reg: PReg| Resident {
            reg,
            web: self.occupants[reg.index()],
            is_dirty: self.dirty.contains(reg),
        };
        self.trace
            .residents
            .collect(self.occupied.iter().map(resident))
    }

    /// Before paths part, makes once the moves that each would make. That waits until a
    /// callee-saved register is in use, so as not to be the reason for a prologue.
    fn go_home(&mut self) {
        if (self.occupied & self.registers.callee_saved).is_empty() {
            return;
        }
        for reg in (self.occupied - self.registers.callee_saved).iter() {
            let home = RegSet::from(self.webs[self.occupant(reg)].home);
            if let Some(home) = ((home & self.registers.callee_saved) - self.occupied).first() {
                self.relocate(reg, home);
            }
        }
    }

    #[inline]
    fn occupant(&self, reg: PReg) -> Web {
        self.occupants[reg.index()]
    }

    #[inline]
    fn occupy(&mut self, reg: PReg, web: Web, is_dirty: bool) {
        self.occupants[reg.index()] = web;
        self.occupied |= reg;
        self.result.used |= reg;
        self.webs[web].reg = Some(reg);
        if is_dirty {
            self.dirty |= reg;
        }
    }

    #[inline]
    fn release(&mut self, reg: PReg) {
        let web = self.occupant(reg);
        self.webs[web].reg = None;
        self.occupied -= reg;
        self.dirty -= reg;
    }

    fn relocate(&mut self, from: PReg, to: PReg) {
        let (web, is_dirty) = (self.occupant(from), self.dirty.contains(from));
        self.fill(to, web, Source::At(Location::Reg(from)));
        self.release(from);
        self.occupy(to, web, is_dirty);
    }

    fn evict(&mut self, reg: PReg) {
        if self.dirty.contains(reg) {
            let reason = match self.webs[self.occupant(reg)].is_brief {
                true => Reason::Needed,
                false => Reason::StoreAtEviction,
            };
            self.store(reg, self.at, reason);
        }
        self.release(reg);
    }

    /// Records a move into a register, before the current instruction.
    #[inline]
    fn fill(&mut self, reg: PReg, web: Web, from: Source) {
        self.edit(self.at, web, (Location::Reg(reg), from), Reason::Needed);
    }

    /// Records a store of a register's occupant to its slot.
    #[inline]
    fn store(&mut self, reg: PReg, before: usize, reason: Reason) {
        let web = self.occupant(reg);
        let slot = self.webs.spill(web, reading(before));
        self.edit(before, web, (slot, Source::At(Location::Reg(reg))), reason);
    }

    #[inline]
    fn edit(&mut self, before: usize, web: Web, (to, from): (Location, Source), reason: Reason) {
        let edit = Edit {
            place: before as u32,
            step: Move {
                to,
                from,
                size: self.webs[web].size,
            },
            reason,
            frequency: self.frequency,
        };
        self.trace.edits.push(edit);
    }

    /// Of the free registers in `allowed`, one that the plan has no use for just yet.
    fn spare(&self, allowed: RegSet) -> Option<PReg> {
        let free = allowed - self.occupied;
        if free.first().is_none_or(|only| free == only.into()) {
            return free.first();
        }
        let soon = Span {
            start: reading(self.at),
            end: reading(self.block_end.min(self.at + 8)),
        };
        free.preferring((free - self.registers.callee_saved) | self.result.used)
            .preferring(free - self.planner.reserved(soon))
            .preferring(free - self.registers.callee_saved)
            .first()
    }

    /// The registers that can hold `web`.
    #[inline]
    fn class_of(&self, web: Web) -> RegSet {
        self.registers.allocatable & RegSet::class(self.webs[web].class)
    }
}

/// Where to get a web's value, given the register that it is in.
#[inline]
pub(super) fn source(webs: &Webs, web: Web, reg: Option<PReg>, point: Point) -> Source {
    match reg {
        Some(reg) => Source::At(Location::Reg(reg)),
        None if webs[web].is_constant => Source::Constant(web),
        None => Source::At(webs.spill(web, point)),
    }
}
