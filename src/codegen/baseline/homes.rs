//! Gives each variable one home for its whole life: a register if one is free, or else a spill slot.
//!
//! This is priority-based allocation without splitting. A variable's *span* is a 64-bit mask of the chunks
//! from its first access to its last, widened to the ends of any loop that it meets. A path that leaves
//! those chunks can only come back along a backward edge, so the variable is dead outside its span.
//! The heaviest variable chooses first, and takes a register whose mask has none of those bits.
//!
//! A variable that outlives a call prefers a register that callees save. Failing that, it may have a volatile
//! one that is saved around each call, if its calls are rarer than its accesses.

use super::survey::{Variable, chunk_of};
use super::{Order, Survey};
use crate::base::Id;
use crate::codegen::regalloc::{Location, Spill};
use crate::ir::{Ty, Var};
use crate::machine::{Class, PReg, RegSet, Registers};

/// How many registers of each class are nobody's home, so that the walk has them for temporaries.
const FOR_TEMPORARIES: usize = 5;
/// A variable must weigh this much to be worth saving and restoring one more register.
const WORTH_SAVING: u32 = 4;
/// A function that has a frame anyway gets this many slots for temporaries, in case the walk needs them.
const SPARE_SPILLS: usize = 2;
/// A long function costs more to generate twice, so it gets one more for so many blocks, up to a limit.
const BLOCKS_FOR_A_SPARE: usize = 16;
const MOST_SPARE_SPILLS: usize = 16;

/// No call saves more registers than this, which keeps the code linear in the input.
const MOST_CALLER_SAVES: usize = 8;

/// A home that the walk stores before each call in these chunks, and loads again afterwards.
#[derive(Clone, Copy)]
pub(super) struct CallerSave {
    pub reg: PReg,
    /// It is the variable's own, so it still holds that if the call returns a second time.
    pub spill: Spill,
    pub chunks: u64,
}

/// What a walk has turned out to need beyond what it was given. The next attempt allows for it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::codegen) struct Shortfall {
    /// How many slots temporaries take.
    pub(super) spills: usize,
    /// The registers that an instruction other than a call takes for itself.
    pub(super) clobbered: RegSet,
}

#[derive(Default)]
pub(in crate::codegen) struct Homes {
    /// The registers for temporaries: in any block, and in one that makes calls.
    pub(super) pool: RegSet,
    pub(super) pool_at_calls: RegSet,
    /// The registers that an instruction must not take: the homes, and those that are not saved.
    pub(super) protected: RegSet,
    pub(super) saved: RegSet,
    pub(super) caller_saves: Vec<CallerSave>,
    /// The slots from this one up to the count are for temporaries.
    pub(super) first_spare_spill: usize,
    pub(super) spill_count: usize,
    /// Each has the complement of a weight above the number of a variable, so the heaviest sorts first.
    ranking: Vec<u64>,
}

/// The first few registers of each class.
fn first_of_each(registers: RegSet, count: usize) -> RegSet {
    let of_class = |class| (registers & RegSet::class(class)).lowest(count);
    of_class(Class::Int) | of_class(Class::Float)
}

impl Homes {
    /// `arrivals` are the registers that hold the function's parameters.
    pub(super) fn assign(
        &mut self,
        survey: &mut Survey,
        order: &Order,
        (registers, limit): (Registers, Option<usize>),
        arrivals: &[PReg],
        shortfall: Shortfall,
    ) {
        let mut volatile = registers.allocatable - registers.callee_saved;
        let mut lasting = (registers.allocatable & registers.callee_saved) - shortfall.clobbered;
        let mut reserved = first_of_each(volatile, FOR_TEMPORARIES);
        if let Some(limit) = limit {
            // No instruction needs more than four of a class.
            reserved = first_of_each(volatile, 4);
            volatile = reserved | first_of_each(volatile - reserved, limit / 4);
            lasting = first_of_each(lasting, limit / 4);
        }
        let cheap = volatile - reserved - shortfall.clobbered;

        let mut taken = [0u64; PReg::COUNT];
        for reg in arrivals {
            taken[reg.index()] = 1;
        }
        let (ties, mut used, mut spills) = (ties(order), RegSet::EMPTY, 0);
        self.rank(survey);
        self.caller_saves.clear();
        self.pool_at_calls = volatile;
        for &key in &self.ranking {
            let variable = &mut survey.variables[Var::new(key as u32 as usize)];
            let (span, class) = (span(variable, ties), RegSet::class(Class::of(variable.ty)));
            let is_free = |reg: &PReg| taken[reg.index()] & span == 0;
            // After a call in a block that leads nowhere, only that block's own variables are alive.
            let calls = span & survey.calls | variable.chunks & survey.final_calls;
            let mut found = None;
            if calls == 0 {
                found = (cheap & class).iter().find(is_free);
            }
            if found.is_none() {
                let open = if variable.weight >= WORTH_SAVING {
                    lasting
                } else {
                    lasting & used
                };
                found = (open & class).iter().find(is_free);
            }
            if found.is_none()
                && calls != 0
                && variable.weight > WORTH_SAVING
                && self.caller_saves.len() < MOST_CALLER_SAVES
                && u64::from(variable.weight) > 2 * weigh(calls, &survey.call_weights)
                // The last registers are the least likely to carry arguments.
                && let Some(reg) = (cheap & class).iter().filter(is_free).last()
            {
                let (spill, chunks) = (Spill::new(spills), calls);
                self.caller_saves.push(CallerSave { reg, spill, chunks });
                self.pool_at_calls -= reg;
                spills += 1;
                found = Some(reg);
            }
            variable.home = Some(match found {
                Some(reg) => {
                    taken[reg.index()] |= span;
                    used |= reg;
                    Location::Reg(reg)
                }
                None => {
                    spills += 1;
                    Location::Spill(Spill::new(spills - 1))
                }
            });
        }

        self.pool = volatile - used;
        self.saved = (used | shortfall.clobbered) & registers.callee_saved;
        self.protected = used | (registers.callee_saved - self.saved);
        let spare = if spills > 0 || survey.has_calls {
            (SPARE_SPILLS + order.blocks.len() / BLOCKS_FOR_A_SPARE).min(MOST_SPARE_SPILLS)
        } else {
            0
        };
        self.first_spare_spill = spills;
        self.spill_count = spills + spare.max(shortfall.spills);
    }

    /// Sorts the variables that need a home. One that is never read needs none.
    fn rank(&mut self, survey: &Survey) {
        self.ranking.clear();
        for (var, variable) in survey.variables.entries() {
            if variable.is_read && !variable.is_in_memory && variable.ty != Ty::Void {
                self.ranking
                    .push(u64::from(!variable.weight) << 32 | var.index() as u64);
            }
        }
        self.ranking.sort_unstable();
    }
}

/// The total weight of these chunks.
fn weigh(chunks: u64, weights: &[u32]) -> u64 {
    let numbered = weights.iter().zip(0..);
    numbered
        .map(|(&weight, at)| u64::from(weight) * (chunks >> at & 1))
        .sum()
}

/// A mask with a bit for each chunk that a loop ties to the next one.
fn ties(order: &Order) -> u64 {
    let bit = |block| 1u64 << chunk_of(order.infos[block].position, order);
    let edges = order.back_edges.iter();
    edges.fold(0, |ties, &(from, to)| ties | (bit(from) - bit(to)))
}

fn span(variable: &Variable, ties: u64) -> u64 {
    let mut first = variable.chunks.trailing_zeros();
    let mut last = variable.chunks.ilog2();
    last += (ties >> last).trailing_ones();
    if !variable.is_value {
        first -= ties.unbounded_shl(64 - first).leading_ones();
    }
    u64::MAX << first & u64::MAX >> (63 - last)
}
