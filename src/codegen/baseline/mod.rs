//! The baseline generator, which serves `-O0`. It builds no SSA, dominators, live ranges or machine
//! function, and goes over the instructions only twice.
//!
//! 1. [`order`] finds the blocks that can run, and their loops.
//! 2. [`survey`] counts the uses of each value, and finds the *variables*: whatever has to outlive a
//!    block or a call.
//! 3. [`homes`] gives each variable one place for its whole life, and the busiest ones a register.
//! 4. The selector goes forwards through the blocks. [`walk`] gives registers to each instruction that
//!    it picks, and emits that at once.
//!
//! [`check`] proves the result right, when it is asked to.

mod check;
mod homes;
mod order;
mod survey;
mod walk;

pub(super) use check::{Name, Trace};
use homes::Homes;
pub(super) use homes::Shortfall;
use order::Order;
use survey::Survey;
pub(super) use survey::{Schedule, State};
use walk::WalkBuffers;
pub(super) use walk::{Constraints, Walk};

use super::{Frame, Settings};
use crate::ir::Function;
use crate::machine::Registers;
use crate::machine::abi::Bound;

/// A branch may become constant only once another has been decided. So many in a row are found.
const MOST_DECISIONS: usize = 8;

/// What is worked out before any code is made. Its buffers serve the next function too.
#[derive(Default)]
pub(super) struct Baseline {
    order: Order,
    survey: Survey,
    homes: Homes,
    buffers: WalkBuffers,
}

impl Baseline {
    /// How many values the last function had.
    pub fn size(&self) -> usize {
        self.survey.values.len()
    }

    /// How many blocks can run.
    pub fn block_count(&self) -> usize {
        self.order.blocks.len()
    }

    /// Does the first two steps, and tells the frame what they have found.
    pub fn analyse(
        &mut self,
        func: &mut Function,
        frame: &mut Frame,
        bound: &Bound,
        settings: &Settings,
    ) {
        for decisions in 0.. {
            self.order.find(func);
            self.survey.run(func, &self.order, settings);
            // Calls and the caller use these slots too.
            self.survey.keep_in_memory(bound.incoming);
            self.survey.keep_in_memory(bound.outgoing);
            if decisions == MOST_DECISIONS || !self.survey.decide_branches(func, &self.order) {
                break;
            }
        }
        frame.has_calls |= self.survey.has_calls;
        frame.is_dynamic |= self.survey.moves_stack;
    }

    /// Does the third step, and lays out the frame. With a `limit`, few registers are used.
    pub fn place(
        &mut self,
        (func, frame, bound): (&mut Function, &mut Frame, &Bound),
        (registers, limit): (Registers, Option<usize>),
        shortfall: Shortfall,
    ) {
        let (survey, order) = (&mut self.survey, &self.order);
        (self.homes).assign(survey, order, (registers, limit), &bound.params, shortfall);
        survey.settle(func, frame);
        frame.lay_out(func, self.homes.spill_count, self.homes.saved);
    }

    /// Follows the trace of a walk, and says what is wrong with it.
    pub fn check(
        &self,
        trace: &Trace,
        func: &Function,
        registers: Registers,
    ) -> Result<(), String> {
        trace.check(
            func,
            registers.callee_saved - self.homes.saved,
            self.homes.spill_count,
        )
    }
}
