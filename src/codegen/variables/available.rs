//! Finds which locations hold which virtual registers, by a forward analysis of available values.
//!
//! A fact holds only if it does so on every path. It outlasts the value's live range, until its
//! location is overwritten.

use std::collections::BTreeSet;

use crate::base::{IdVec, List};
use crate::codegen::mach::{Block, Edge, Function, VReg};
use crate::codegen::regalloc::{Allocation, Location, Move, Source};
use crate::machine::{RegSet, Registers, Size};

/// The most facts at any point. The oldest is dropped to make room.
const MOST_FACTS: usize = 128;

#[derive(Clone, Copy)]
struct Fact {
    vreg: VReg,
    location: Location,
    /// Whether it was made by the latest instruction or list of moves.
    is_new: bool,
}

#[derive(Clone, Default)]
pub(super) struct Facts(Vec<Fact>);

impl Facts {
    pub fn holders(&self, vreg: VReg) -> impl Iterator<Item = Location> {
        let own = self.0.iter().filter(move |it| it.vreg == vreg);
        own.map(|it| it.location)
    }

    /// Returns whether a location has held `vreg` all through the latest step.
    pub fn has_kept(&self, vreg: VReg, location: Location) -> bool {
        let is_kept = |it: &Fact| (it.vreg, it.location) == (vreg, location) && !it.is_new;
        self.0.iter().any(is_kept)
    }

    fn start_step(&mut self) {
        self.0.iter_mut().for_each(|it| it.is_new = false);
    }

    fn add(&mut self, vreg: VReg, location: Location) {
        if self.0.len() == MOST_FACTS {
            self.0.remove(0);
        }
        self.0.push(Fact {
            vreg,
            location,
            is_new: true,
        });
    }
}

pub(super) struct Flow<'a> {
    func: &'a Function,
    allocation: &'a Allocation,
    registers: Registers,
    names_setjmp: bool,
    /// The virtual registers that are followed.
    is_wanted: IdVec<VReg, bool>,
    entering: IdVec<Block, Option<Facts>>,
}

impl<'a> Flow<'a> {
    /// Runs the analysis for the `wanted` registers.
    pub fn new(
        func: &'a Function,
        allocation: &'a Allocation,
        registers: Registers,
        names_setjmp: bool,
        wanted: impl Iterator<Item = VReg>,
    ) -> Flow<'a> {
        let mut flow = Flow {
            func,
            allocation,
            registers,
            names_setjmp,
            is_wanted: IdVec::filled(func.vregs.len(), false),
            entering: IdVec::filled(func.blocks.len(), None),
        };
        // A parameter is wherever its argument was.
        let args = func.edges_with_args().flat_map(|it| &func.args[it.args]);
        for vreg in wanted.chain(args.flatten().copied()) {
            flow.is_wanted[vreg] = true;
        }
        let mut work = BTreeSet::from_iter(func.blocks.ids().take(1));
        while let Some(block) = work.pop_first() {
            let mut facts = flow.entering(block);
            for at in func.blocks[block].insts.positions() {
                flow.run_moves(allocation.before[at], &mut facts);
                flow.run_inst(at, &mut facts);
            }
            for at in func.blocks[block].edges.positions() {
                let mut passed = facts.clone();
                flow.run_moves(allocation.on_edge[at], &mut passed);
                flow.bind(&func.edges[at], &mut passed);
                if flow.meet(func.edges[at].to, passed) {
                    work.insert(func.edges[at].to);
                }
            }
        }
        flow
    }

    pub fn entering(&self, block: Block) -> Facts {
        self.entering[block].clone().unwrap_or_default()
    }

    /// Keeps those facts at a block's start that an edge brings. Returns whether they changed.
    fn meet(&mut self, block: Block, passed: Facts) -> bool {
        let Some(Facts(known)) = &mut self.entering[block] else {
            self.entering[block] = Some(passed);
            return true;
        };
        let count = known.len();
        known.retain(|fact| passed.holders(fact.vreg).any(|it| it == fact.location));
        known.len() < count
    }

    /// Gives an edge's arguments to its target's parameters, whose old values are then gone.
    fn bind(&self, edge: &Edge, facts: &mut Facts) {
        let mut bound = Vec::new();
        for (param, arg) in self.func.bindings(edge) {
            let holders = arg.into_iter().flat_map(|it| facts.holders(it));
            bound.extend(holders.map(|it| (param, it)));
        }
        for (param, _) in self.func.bindings(edge) {
            facts.0.retain(|it| it.vreg != param);
        }
        bound
            .into_iter()
            .for_each(|(param, location)| facts.add(param, location));
    }

    pub fn run_moves(&self, moves: List, facts: &mut Facts) {
        facts.start_step();
        for &Move { to, from, size } in &self.allocation.moves[moves] {
            let moved = match from {
                Source::Constant(vreg) => vec![vreg],
                Source::At(from) => {
                    let there = facts.0.iter().filter(|it| it.location == from);
                    there.map(|it| it.vreg).collect()
                }
            };
            facts.0.retain(|it| it.location != to);
            for vreg in moved {
                if self.is_wanted[vreg] && self.func.vregs[vreg].size <= size {
                    facts.add(vreg, to);
                }
            }
        }
        self.clobber(self.registers.all_scratch(), facts);
    }

    pub fn run_inst(&self, at: usize, facts: &mut Facts) {
        facts.start_step();
        let inst = &self.func.insts[at];
        self.clobber(inst.clobbers | self.registers.all_scratch(), facts);
        facts
            .0
            .retain(|it| match (it.location, self.func.vregs[it.vreg].size) {
                // A second return may come after any spill slot has been reused.
                (Location::Spill(_), _) => !(inst.may_return_twice && self.names_setjmp),
                (Location::Reg(_), Size::V256) => !inst.is_call && !inst.ends_vectors,
                (Location::Reg(reg), size) if inst.is_call => {
                    self.registers.preserved(size).contains(reg)
                }
                _ => true,
            });
        for position in inst.operands.positions() {
            let operand = self.func.operands[position];
            let location = self.allocation.locations[position];
            if operand.role.is_def() {
                facts
                    .0
                    .retain(|it| it.location != location && it.vreg != operand.vreg);
                if self.is_wanted[operand.vreg] {
                    facts.add(operand.vreg, location);
                }
            }
        }
    }

    fn clobber(&self, registers: RegSet, facts: &mut Facts) {
        let is_lost =
            |it: &Fact| matches!(it.location, Location::Reg(reg) if registers.contains(reg));
        facts.0.retain(|it| !is_lost(it));
    }
}
