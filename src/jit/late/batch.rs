//! Decides what a tiered program optimises next.
//!
//! A *batch* is one run of the optimiser. It has the hottest of the functions whose polls have
//! reported, with the callees that they may inline and those that are warm themselves. Batches are
//! small, so that the hottest code does not wait for the rest.
//!
//! A function gets new code for its later calls. A loop gets a *continuation*, into which a call
//! that is under way can move. That is worth it only if such a call may last.

use std::sync::atomic::Ordering::SeqCst;

use crate::base::HashMap;
use crate::compile::{Demand, Meter, Meters, Task};
use crate::front::Program;
use crate::image::{Symbol, SymbolKind};

/// A batch takes no more hot functions once it has this many instructions.
const LARGEST_BATCH: usize = 3000;
/// It takes no more callees once it has this many.
const LARGEST_PLAN: usize = 20_000;
/// A callee is warm if it has returned this often.
const WARM: u64 = 100;
/// A callee is left out if it is too large to be inlined: larger than this, if it is warm.
const LARGEST_WARM_BODY: usize = 1200;
/// The same, for a callee of a continuation, whose later loops have yet to run.
const LARGEST_LATER_BODY: usize = 250;
/// The same, for any other callee.
const LARGEST_COLD_BODY: usize = 40;
/// A call is long if it runs this many instructions.
const LONG_CALL: u64 = 2_000_000;
/// A continuation starts at an outer loop if that goes round within this many instructions.
const LONGEST_ROUND: u64 = 1_000_000;

/// The number of the poll for a function's returns.
pub(super) const RETURNS: usize = 0;

/// How far a function has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    First,
    Optimised,
    /// It could not be optimised, and so is not tried again.
    Failed,
}

#[derive(Default)]
pub(super) struct Batch {
    pub tasks: Vec<Task>,
    /// The function and the poll of each continuation, in the order of the tasks.
    pub loops: Vec<(usize, usize)>,
    /// The functions whose polls have been answered.
    pub hot: Vec<usize>,
    /// The place in `tasks` of each function, apart from its continuations.
    places: HashMap<usize, usize>,
    size: usize,
}

/// What a batch is chosen from.
pub(super) struct Chooser<'a> {
    pub program: &'a Program<'a>,
    pub meters: &'a Meters,
    pub stages: &'a [Stage],
    /// The function at each address that an indirect call may have.
    pub callees: &'a HashMap<usize, Symbol>,
    /// Every loop that reports gets a continuation of its own, as a test.
    pub is_forced: bool,
}

impl Chooser<'_> {
    /// Returns the next batch, unless no poll has reported.
    pub fn choose(&self) -> Option<Batch> {
        let has_reported =
            |it: &(usize, &Meter)| it.1.signals.iter().any(|it| it.has_reported.load(SeqCst));
        let mut hot = Vec::from_iter(self.meters.iter().filter(has_reported));
        hot.sort_by_cached_key(|it| std::cmp::Reverse(it.1.urgency()));
        let mut batch = Batch::default();
        for (index, meter) in hot {
            if batch.size >= LARGEST_BATCH {
                break;
            }
            let first = batch.tasks.len();
            self.answer(&mut batch, index, meter);
            self.add_callees(&mut batch, first);
        }
        (!batch.hot.is_empty()).then_some(batch)
    }

    /// Adds the tasks that a function's reports call for.
    fn answer(&self, batch: &mut Batch, index: usize, meter: &Meter) {
        batch.hot.push(index);
        let polls = 0..meter.polls.len();
        let reported =
            Vec::from_iter(polls.filter(|&it| meter.signals[it].has_reported.swap(false, SeqCst)));
        let stage = self.stages[index];
        if stage == Stage::Failed {
            return;
        }
        // If the function is optimised already, only a call that is under way can have reported.
        let returns = meter.rounds(RETURNS);
        let may_last = stage == Stage::Optimised || meter.work() >= returns * LONG_CALL;
        let loops = reported.iter().filter(|&&it| meter.can_move(it));
        let busiest = loops.max_by_key(|&&it| meter.rounds(it));
        let moving = busiest
            .filter(|_| may_last || self.is_forced)
            .map(|&it| self.outermost(meter, it));
        if let Some(poll) = moving
            && let Some(entry) = meter.polls[poll].entry
        {
            let demand = Demand::Continuation {
                entry,
                key: meter.key,
            };
            batch.tasks.push(Task { index, demand });
            batch.loops.push((index, poll));
            batch.size += self.program.declared.heads[index].size;
        }
        // A function that is in its first call may never have a second. But a chain of tail calls
        // must not leave an old frame behind at each link.
        let may_be_called = returns > 0 || reported.contains(&RETURNS) || meter.has_tail_calls;
        if stage == Stage::First && (may_be_called || moving.is_none()) {
            self.add(batch, index, Demand::Code);
        }
    }

    /// Returns the poll of the loop at which a call that is in this loop should move. Starting in
    /// an outer loop makes less code, but the call has to come round to it.
    fn outermost(&self, meter: &Meter, mut poll: usize) -> usize {
        while let Some(outer) = meter.polls[poll].outer
            && meter.can_move(outer)
            && meter.rounds(outer) * LONGEST_ROUND > meter.work()
            && !self.is_forced
        {
            poll = outer;
        }
        poll
    }

    /// Adds a task for a function, or makes the one that it has ask for code.
    fn add(&self, batch: &mut Batch, index: usize, demand: Demand) {
        match batch.places.get(&index) {
            Some(&at) if demand == Demand::Code => batch.tasks[at].demand = demand,
            Some(_) => {}
            None => {
                batch.places.insert(index, batch.tasks.len());
                batch.tasks.push(Task { index, demand });
                batch.size += self.program.declared.heads[index].size;
            }
        }
    }

    /// Adds what the tasks from `next` on call, breadth first.
    fn add_callees(&self, batch: &mut Batch, mut next: usize) {
        let declared = &self.program.declared;
        let is_own = |it: &Symbol| {
            let info = &declared.module.symbols[*it];
            info.kind == SymbolKind::Function && info.is_final()
        };
        while let Some(&task) = batch.tasks.get(next)
            && batch.size < LARGEST_PLAN + declared.heads[task.index].size
        {
            next += 1;
            let Some(meter) = self.meters.get(task.index) else {
                continue;
            };
            let usual = meter.leaders().filter(|it| it.1 >= WARM);
            let usual = usual.filter_map(|it| self.callees.get(&it.0));
            for callee in meter.callees.iter().chain(usual).copied().filter(is_own) {
                let index = declared.function_index(callee);
                // A lazy body on demand is not built for the sake of its callers.
                let Some(returns) = self.meters.get(index).map(|it| it.rounds(RETURNS)) else {
                    continue;
                };
                let is_warm = returns >= WARM;
                let is_in_continuation = matches!(task.demand, Demand::Continuation { .. });
                let largest = if is_warm {
                    LARGEST_WARM_BODY
                } else if is_in_continuation {
                    LARGEST_LATER_BODY
                } else {
                    LARGEST_COLD_BODY
                };
                let demand = match self.stages[index] {
                    Stage::Failed => continue,
                    _ if declared.heads[index].size > largest => continue,
                    // The inliner's plan does not see which calls a continuation keeps.
                    Stage::First if is_warm && is_in_continuation => Demand::Code,
                    Stage::First if is_warm => Demand::IfCalled,
                    _ => Demand::Body,
                };
                self.add(batch, index, demand);
            }
        }
    }
}
