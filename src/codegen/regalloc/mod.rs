//! Register allocation: a global plan, carried out and repaired by one walk.
//!
//! 1. `live` finds where each virtual register is live.
//! 2. `web` joins those that a move would connect and that never overlap. A *web* is the unit of
//!    everything after.
//! 3. `plan` gives webs a *home* register for their whole life, heaviest first, while they last.
//!    A loop that this leaves badly served gets a plan of its own.
//! 4. `walk` goes through the blocks in order, knowing what each register holds. It follows the
//!    plan where it can, and splits a web wherever a call, a fixed operand or pressure demands.
//! 5. `spill` reconciles the two ends of each edge, picks the cheaper place for each web's stores,
//!    and shares the spill slots.
//!
//! Most webs are *brief*: they never leave one block, and are stored only if they are evicted.

mod check;
mod live;
mod parallel;
mod plan;
mod spill;
mod walk;
mod web;

pub(crate) use check::check;
pub(super) use parallel::Sequencer;

use crate::base::{List, Pool, id};
use crate::codegen::mach::{Function, VReg};
use crate::machine::{PReg, RegSet, Registers, Size};

id! {
    /// Eight bytes of the frame. A vector takes those that follow too.
    Spill
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Location {
    Reg(PReg),
    Spill(Spill),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    At(Location),
    /// The constant of this virtual register.
    Constant(VReg),
}

/// Copies 64 bits, or a whole vector. It never goes from one spill slot to another, and it changes class only to
/// or from a scratch register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub to: Location,
    pub from: Source,
    pub size: Size,
}

#[derive(Debug, Default)]
pub(crate) struct Allocation {
    /// By position in [`Function::operands`].
    pub locations: Vec<Location>,
    /// For each instruction, the moves to make before it, in order.
    pub before: Vec<List>,
    /// By position in [`Function::edges`], the moves to make on that edge alone, in order.
    pub on_edge: Vec<List>,
    /// Holds the two above.
    pub moves: Pool<Move>,
    pub spill_count: usize,
    /// Every register that is written.
    pub used: RegSet,
}

/// Keeps its buffers from one function to the next.
#[derive(Default)]
pub(crate) struct Allocator {
    liveness: live::Liveness,
    webs: web::Webs,
    planner: plan::Planner,
    trace: walk::Trace,
    result: Allocation,
}

impl Allocator {
    pub fn run(&mut self, func: &Function, registers: &Registers) {
        let Allocator {
            liveness,
            webs,
            planner,
            trace,
            result,
        } = self;
        liveness.compute(func);
        webs.build(func, liveness);
        planner.prepare(func, registers);
        walk::walk(func, registers, webs, planner, trace, result);
        spill::finish(func, registers, webs, trace, result);
    }

    /// The result of the latest run.
    pub fn allocation(&self) -> &Allocation {
        &self.result
    }
}
