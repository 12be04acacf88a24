//! The allocator's fourth stage: one walk over the blocks in order, which places every operand.
//!
//! It needs the webs, and a prepared planner. It leaves each operand's location in the
//! [`Allocation`], and a [`Trace`] of the moves within blocks and of the registers' contents at the
//! ends of each block. Edges are not yet resolved, and spill slots not yet shared.
//!
//! The walk tracks which web each register holds. A web goes to its home when it is defined or
//! reloaded, but it is not moved there without need. So a parameter stays where it arrived until a
//! call or a join, and a path that returns early uses no callee-saved register.
//!
//! A web's stores are recorded twice, after each definition and at each eviction, and the last
//! stage keeps the cheaper set. A local web is stored only at evictions, which never costs more.
//!
//! A *web* is a set of virtual registers that are allocated as one, and its *home* is the register
//! that the plan intends for it. [`regalloc`](crate::codegen::regalloc) defines the other terms.

mod entry;
mod inst;
mod safepoint;

use super::live::{Point, Span, reading};
use super::parallel::Sequencer;
use super::plan::Planner;
use super::web::{Shelter, Web, Webs};
use super::{Allocation, Location, Move, Source};
use crate::base::{Id, IdVec, List, Pool};
use crate::codegen::mach::{Block, Function};
use crate::machine::{PReg, RegSet, Registers, Size};

/// The content of one register at the start or the end of a block.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Resident {
    pub reg: PReg,
    pub web: Web,
    /// Whether the web's spill slot may be out of date.
    pub is_dirty: bool,
}

/// Why a move was recorded. Of a web's two kinds of store, only one is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Needed,
    StoreAtDefinition,
    StoreAtEviction,
}

/// A move that the code may need.
#[derive(Clone, Copy)]
pub(super) struct Edit {
    /// The instruction that the move comes before, or the edge that it is on.
    pub place: u32,
    pub step: Move,
    pub reason: Reason,
    pub frequency: f32,
}

/// A web's home and weight outside a loop that has a plan of its own.
struct Shadowed {
    /// The first block after the loop, where these apply again.
    loop_end: Block,
    web: Web,
    home: Option<PReg>,
    weight: f32,
}

/// What the walk leaves for [`super::spill`].
#[derive(Default)]
pub(super) struct Trace {
    /// The moves within blocks, in order. The last stage appends those on edges.
    pub edits: Vec<Edit>,
    /// The `residents` at the start of each block. The list is empty for a *continuation*, which
    /// inherits the state of its only predecessor.
    pub entries: IdVec<Block, List>,
    /// The `residents` at the end of each block.
    pub exits: IdVec<Block, List>,
    pub residents: Pool<Resident>,
    pub sequencer: Sequencer,
    /// Whether any operand is read straight from a spill slot.
    pub reads_slots: bool,
    /// What the plans of the loops around the current block have replaced, the innermost last.
    shadowed: Vec<Shadowed>,
    /// A buffer for the webs that may be resident at the start of a block.
    candidates: Vec<Web>,
}

/// The state of the walk.
struct Walker<'a> {
    func: &'a Function,
    registers: &'a Registers,
    webs: &'a mut Webs,
    planner: &'a mut Planner,
    trace: &'a mut Trace,
    result: &'a mut Allocation,
    /// The web in each register. An entry is meaningful only if its register is in `occupied`.
    occupants: [Web; PReg::COUNT],
    occupied: RegSet,
    /// The occupied registers whose webs' spill slots may be out of date.
    dirty: RegSet,
    /// The current instruction.
    at: usize,
    /// The position after the current block's last instruction.
    block_end: usize,
    /// The frequency of the current block.
    frequency: f32,
}

/// Plans the whole function, and then walks it. Leaves every web's `reg` as `None`.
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
    let unplaced = Location::Reg(registers.scratch[0]);
    result.locations.resize(func.operands.len(), unplaced);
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
    walker.release_all();
}

impl Walker<'_> {
    /// Allocates one block, and records its first and last states.
    fn block(&mut self, block: Block) {
        let info = &self.func.blocks[block];
        let insts = info.insts.positions();
        self.at = insts.start;
        self.block_end = insts.end;
        self.frequency = info.frequency;
        self.enter(block);
        let entry = if info.is_continuation() {
            List::EMPTY
        } else {
            self.snapshot()
        };
        self.trace.entries.push(entry);
        for (at, inst) in insts.clone().zip(&self.func.insts[insts]) {
            self.at = at;
            if at + 1 == self.block_end && info.edges.len() > 1 {
                self.go_home();
            }
            if inst.clobbers.is_empty() && self.try_simple_inst(inst) {
                continue;
            }
            if self.func.has_roots && inst.is_call {
                self.safepoint(inst);
            } else {
                self.inst(inst);
            }
            while let Some(shelter) = self.webs.second_returns.take_shelter(reading(at)) {
                self.shelter(shelter);
            }
        }
        let exit = self.snapshot();
        self.trace.exits.push(exit);
    }

    /// Restores a web's spill slot after a call such as `setjmp`. By the time that the call returns
    /// again, another member of the web may have overwritten the slot. The value comes from the
    /// web's register if it has one, and otherwise from a private copy that is made before the
    /// call.
    fn shelter(&mut self, Shelter { web, slot, .. }: Shelter) {
        if let Some(reg) = self.webs[web].reg {
            return self.store(reg, self.at + 1, Reason::Needed);
        }
        let own = self.webs.spill(web, reading(self.at));
        let apart = Location::Spill(slot);
        self.copy_slot(self.at, web, apart, own);
        self.copy_slot(self.at + 1, web, own, apart);
    }

    /// Records a move of `web` from one spill slot to another, before the instruction `before`.
    fn copy_slot(&mut self, before: usize, web: Web, to: Location, from: Location) {
        let carrier = Location::Reg(match self.webs[web].size {
            Size::Scalar => self.registers.scratch[1],
            _ => self.registers.vector_scratch[1],
        });
        self.edit(before, web, carrier, Source::At(from), Reason::Needed);
        self.edit(before, web, to, Source::At(carrier), Reason::Needed);
    }

    /// Records what the registers hold now, as a list in [`Trace::residents`].
    fn snapshot(&mut self) -> List {
        let start = self.trace.residents.len();
        for reg in self.occupied.iter() {
            let web = self.occupant(reg);
            let is_dirty = self.dirty.contains(reg);
            self.trace.residents.push(Resident { reg, web, is_dirty });
        }
        List::spanning(start..self.trace.residents.len())
    }

    /// Moves webs to their callee-saved homes before a branch, so that each successor need not. It
    /// does nothing until some callee-saved register is occupied, so that it never forces a
    /// prologue.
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

    /// Notes that `web` is now in `reg`, which was free.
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

    /// Frees `reg` without saving its content.
    #[inline]
    fn release(&mut self, reg: PReg) {
        let web = self.occupant(reg);
        self.webs[web].reg = None;
        self.occupied -= reg;
        self.dirty -= reg;
    }

    /// Frees every register without saving its content.
    #[inline]
    fn release_all(&mut self) {
        for reg in std::mem::take(&mut self.occupied).iter() {
            self.webs[self.occupants[reg.index()]].reg = None;
        }
        self.dirty = RegSet::EMPTY;
    }

    /// Moves the web in `from` to the free register `to`.
    fn relocate(&mut self, from: PReg, to: PReg) {
        let web = self.occupant(from);
        let is_dirty = self.dirty.contains(from);
        self.fill(to, web, Source::At(Location::Reg(from)));
        self.release(from);
        self.occupy(to, web, is_dirty);
    }

    /// Frees `reg`, first storing its web if that is dirty.
    fn evict(&mut self, reg: PReg) {
        self.clean(reg);
        self.release(reg);
    }

    /// Stores the web in `reg` if it is dirty.
    #[inline]
    fn clean(&mut self, reg: PReg) {
        if self.dirty.contains(reg) {
            let reason = if self.webs[self.occupant(reg)].is_local {
                Reason::Needed
            } else {
                Reason::StoreAtEviction
            };
            self.store(reg, self.at, reason);
            self.dirty -= reg;
        }
    }

    /// Records a move into a register, before the current instruction.
    #[inline]
    fn fill(&mut self, reg: PReg, web: Web, from: Source) {
        self.edit(self.at, web, Location::Reg(reg), from, Reason::Needed);
    }

    /// Records a store of the web in `reg` to its slot, before the instruction `before`.
    #[inline]
    fn store(&mut self, reg: PReg, before: usize, reason: Reason) {
        let web = self.occupant(reg);
        let slot = self.webs.spill(web, reading(before));
        self.edit(before, web, slot, Source::At(Location::Reg(reg)), reason);
    }

    /// Records a move of `web`, before the instruction `before`.
    #[inline]
    fn edit(&mut self, before: usize, web: Web, to: Location, from: Source, reason: Reason) {
        let size = self.webs[web].size;
        self.trace.edits.push(Edit {
            place: before as u32,
            step: Move { to, from, size },
            reason,
            frequency: self.frequency,
        });
    }

    /// Returns a free register of `allowed`, if there is one. It prefers one that needs no further
    /// saving in the prologue, then one that the plan does not need in the next few instructions,
    /// and then a caller-saved one.
    fn spare(&self, allowed: RegSet) -> Option<PReg> {
        let free = allowed - self.occupied;
        if free.first().is_none_or(|only| free == only.into()) {
            return free.first();
        }
        let soon = Span::of(self.at..self.block_end.min(self.at + 8));
        free.preferring((free - self.registers.callee_saved) | self.result.used)
            .preferring(free - self.planner.reserved(soon))
            .preferring(free - self.registers.callee_saved)
            .first()
    }

    /// Returns the allocatable registers of the class of `web`.
    #[inline]
    fn class_of(&self, web: Web) -> RegSet {
        self.registers.allocatable & RegSet::class(self.webs[web].class)
    }
}

/// Returns where to read a web at `point`, given the register that it is in, if any.
#[inline]
pub(super) fn source(webs: &Webs, web: Web, reg: Option<PReg>, point: Point) -> Source {
    match reg {
        Some(reg) => Source::At(Location::Reg(reg)),
        None if webs[web].is_constant => Source::Constant(web),
        None => Source::At(webs.spill(web, point)),
    }
}
