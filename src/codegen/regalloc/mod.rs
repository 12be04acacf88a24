//! Register allocation: a global plan, which one walk over the code carries out and repairs.
//!
//! The input is a machine [`Function`] in SSA form, whose instructions are known only by their
//! operands and clobbers. The output is an [`Allocation`]: a location for each operand, and the
//! moves to insert before instructions and on edges. The function itself is not changed.
//!
//! # Stages
//!
//! | File | Job | Known algorithm |
//! | --- | --- | --- |
//! | `live` | Finds live ranges | SSA liveness by path exploration from each use |
//! | `web` | Joins registers into webs | Aggressive coalescing, with union-find |
//! | `plan` | Gives webs homes | Priority-based colouring (Chow and Hennessy), again for loops |
//! | `walk` | Places every operand | Second-chance binpacking (Traub, Holloway and Smith) |
//! | `spill` | Resolves edges, picks stores, shares slots | Linear scan, for the slots |
//!
//! `parallel` orders parallel moves for the last two, and `check` verifies a result. The plan sees
//! how often each web is used in the whole function but cannot split a live range. The walk can
//! split anywhere but sees only a few instructions ahead. Each makes up for the other, and neither
//! backtracks, so the time is close to linear.
//!
//! # Vocabulary
//!
//! - A *point* is half an instruction: the moment when it reads, or the moment when it writes.
//! - A *span* is an interval of points. A *live range* is the sorted, disjoint spans in which a
//!   value may still be needed.
//! - A *web* is a set of virtual registers, its *members*, whose live ranges are disjoint and that
//!   are best kept in one place. Every stage after `web` allocates webs.
//! - A *local* web never leaves the block that defines it. Most webs are local.
//! - A web's *home* is the register that the plan intends for it. It may have none.
//! - A web's *weight* is the sum of the frequencies of its definitions and uses. Frequencies, and
//!   so all costs, are estimated runs for each call of the function.
//! - A web is *resident* while the walk has it in a register. To *evict* it is to free that
//!   register. It is *dirty* if its spill slot may not hold its current value.
//! - A constant has no definition and no spill slot. It is *rematerialised* where it is needed.
//!
//! # Invariants
//!
//! 1. Live ranges are never too short. They may be too long, which only costs registers.
//! 2. The members of a web are never live at once, so a web has one current value at any point.
//! 3. During the walk a register holds at most one web, and a web is in at most one register.
//! 4. A live web that is not a constant has its current value in its register if it is resident,
//!    and in its spill slot if it is not resident or not dirty.
//! 5. Scratch registers hold nothing from one instruction to the next.
//!
//! # Why the result is right
//!
//! By 2 and 4, a use that reads its web's register or slot reads the right value. So it is enough
//! that 4 holds along every path.
//!
//! Within a block the walk preserves 4. A definition makes its web resident and dirty. Before any
//! register is overwritten, by a move, a definition or a clobber, its live occupant is moved
//! elsewhere or evicted, and evicting a dirty web stores it. A call counts as overwriting a
//! callee-saved register if that holds a vector which is wider than the part that is saved.
//!
//! At the top of a block the walk may assume any state at all. `spill` compares that state with the
//! one at the end of each predecessor, and puts on the edge a parallel move that establishes 4,
//! block parameters included. A block with one predecessor and no parameters inherits that
//! predecessor's state, and needs no move. Neither homes nor frequencies appear in this argument,
//! so a bad plan gives slow code but never wrong code.
//!
//! `spill` then deletes stores in three ways. A slot that is never read needs none. Otherwise the
//! walk has recorded two sets for a web that is not local, and either alone is enough: the stores
//! at evictions give 4 as argued above, and the stores after every definition keep the slot current
//! wherever the web is live. Last, two webs share a slot only if one's live range ends before the
//! other's starts, and a slot is written only where its web is live.
//!
//! A call that returns twice, such as `setjmp`, adds paths that the graph does not show.
//! `web/second_return.rs` makes the argument for those. A call with roots writes their spill slots,
//! and `web/roots.rs` says why nothing else is there.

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
    /// A spill slot: eight bytes of the frame. A vector also takes the slots that follow.
    Spill
}

/// Where a value is at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Location {
    Reg(PReg),
    Spill(Spill),
}

/// Where a move takes its value from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    At(Location),
    /// Rematerialises the constant that this virtual register stands for.
    Constant(VReg),
}

/// A copy of 64 bits, or of a whole vector. In a finished allocation it never goes from one spill
/// slot to another, and it changes class only to or from a scratch register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub to: Location,
    pub from: Source,
    pub size: Size,
}

/// The result of allocating one function.
#[derive(Debug, Default)]
pub(crate) struct Allocation {
    /// The location of each operand, by its position in [`Function::operands`].
    pub locations: Vec<Location>,
    /// For each instruction, the moves to make before it, in order.
    pub before: Vec<List>,
    /// For each edge of [`Function::edges`], the moves to make on that edge alone, in order.
    pub on_edge: Vec<List>,
    /// The storage of the lists in `before` and `on_edge`.
    pub moves: Pool<Move>,
    /// The number of eight-byte spill slots that the frame needs.
    pub spill_count: usize,
    /// The registers that the code writes. The prologue must save the callee-saved ones.
    pub used: RegSet,
}

/// The register allocator. It keeps its buffers from one function to the next.
#[derive(Default)]
pub(crate) struct Allocator {
    liveness: live::Liveness,
    webs: web::Webs,
    planner: plan::Planner,
    trace: walk::Trace,
    result: Allocation,
}

impl Allocator {
    /// Allocates `func`, replacing the previous result.
    pub fn run(&mut self, func: &Function, registers: &Registers) {
        let webs = &mut self.webs;
        let result = &mut self.result;
        self.liveness.compute(func);
        webs.build(func, &mut self.liveness);
        self.planner.prepare(func, registers);
        walk::walk(
            func,
            registers,
            webs,
            &mut self.planner,
            &mut self.trace,
            result,
        );
        spill::finish(func, registers, webs, &mut self.trace, result);
    }

    /// Returns the result of the latest run.
    pub fn allocation(&self) -> &Allocation {
        &self.result
    }
}
