//! Gives each variable one *home* for its whole life: a register if one is free, or else a spill
//! slot.
//!
//! This is priority-based colouring without splitting. The blocks, in reverse postorder, are cut
//! into at most 64 *chunks*, so a live range is a 64-bit mask. The variable with the greatest
//! weight chooses first, and takes a register whose mask of taken chunks does not meet its range.
//!
//! A range runs from the first chunk that accesses the variable to the last, and is widened to the
//! ends of any loops that overlap those. That is safe because only a back edge leads to an earlier
//! chunk, and no back edge crosses either end of the widened range. So no path from one access to
//! another leaves the range. A variable that stands for a single value is not widened at its start,
//! since its definition dominates its uses.
//!
//! A variable that outlives a call prefers a register that calls preserve whole. Failing that, it
//! may take a caller-saved one that is saved around each call, if its calls are rarer than its
//! accesses.

use super::survey::{Variable, chunk_of};
use super::{Order, Survey};
use crate::base::Id;
use crate::codegen::regalloc::{Location, Spill};
use crate::ir::{Ty, Var};
use crate::machine::{Class, PReg, RegSet, Registers, Size};

/// This many caller-saved registers of each class are never homes, so the walk has them for
/// temporaries.
const FOR_TEMPORARIES: usize = 5;
/// A variable must weigh this much for the prologue to save one more register for it.
const WORTH_SAVING: u32 = 4;
/// A function that needs a frame anyway gets this many spill slots for temporaries, in case the
/// walk needs them.
const SPARE_SPILLS: usize = 2;
/// A long function costs more to generate twice, so it gets one more spare slot for every so many
/// blocks, up to the limit below.
const BLOCKS_FOR_A_SPARE: usize = 16;
const MOST_SPARE_SPILLS: usize = 16;

/// At most this many homes are saved around calls, which keeps the code's size linear in the input.
const MOST_CALLER_SAVES: usize = 8;

/// A caller-saved home that the walk spills before each call in `chunks`, and reloads afterwards.
#[derive(Clone, Copy)]
pub(super) struct CallerSave {
    pub reg: PReg,
    /// No other variable shares this slot, so it still has the value if the call returns twice.
    pub spill: Spill,
    pub size: Size,
    pub chunks: u64,
}

/// What a walk turned out to need. If that was more than it had, the next attempt allows for it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::codegen) struct Shortfall {
    /// How many spill slots temporaries need.
    pub(super) spills: usize,
    /// The registers that instructions other than calls clobber or fix operands to, which therefore
    /// cannot be homes.
    pub(super) clobbered: RegSet,
}

/// The plan of a function's registers and spill slots. Each home itself is in its [`Variable`].
#[derive(Default)]
pub(in crate::codegen) struct Homes {
    /// The registers for temporaries in a block that makes no call.
    pub(super) pool: RegSet,
    /// The registers for temporaries in a block that makes calls. They include the caller-saved
    /// homes that are never saved, since no such variable is live in that block.
    pub(super) pool_at_calls: RegSet,
    /// The registers that an instruction must not clobber: the homes, and the callee-saved
    /// registers that the prologue does not save.
    pub(super) protected: RegSet,
    /// The callee-saved registers that the prologue saves.
    pub(super) saved: RegSet,
    pub(super) caller_saves: Vec<CallerSave>,
    /// The spill slots from this one up to `spill_count` are for temporaries.
    pub(super) first_spare_spill: usize,
    pub(super) spill_count: usize,
    /// The variables, heaviest first. Each key has the complement of a weight in its high half, and
    /// the variable's id in its low half.
    ranking: Vec<u64>,
}

/// Returns the lowest `count` registers of each class.
fn first_of_each(registers: RegSet, count: usize) -> RegSet {
    let of_class = |class| (registers & RegSet::class(class)).lowest(count);
    of_class(Class::Int) | of_class(Class::Float)
}

impl Homes {
    /// Gives a home to each variable that needs one. `arrivals` are the registers in which the
    /// parameters arrive, which cannot be homes in the entry block.
    pub(super) fn assign(
        &mut self,
        survey: &mut Survey,
        order: &Order,
        registers: Registers,
        limit: Option<usize>,
        arrivals: &[PReg],
        shortfall: Shortfall,
    ) {
        let mut caller_saved = registers.allocatable - registers.callee_saved;
        let mut callee_saved =
            (registers.allocatable & registers.callee_saved) - shortfall.clobbered;
        let mut reserved = first_of_each(caller_saved, FOR_TEMPORARIES);
        if let Some(limit) = limit {
            // No instruction needs more than four of a class.
            reserved = first_of_each(caller_saved, 4);
            caller_saved = reserved | first_of_each(caller_saved - reserved, limit / 4);
            callee_saved = first_of_each(callee_saved, limit / 4);
        }
        let cheap = caller_saved - reserved - shortfall.clobbered;

        // For each register, the chunks in which it is already a home.
        let mut taken = [0u64; PReg::COUNT];
        for reg in arrivals {
            taken[reg.index()] = 1;
        }
        let ties = ties(order);
        let mut used = RegSet::EMPTY;
        let mut spills = 0;
        self.rank(survey);
        self.caller_saves.clear();
        self.pool_at_calls = caller_saved;
        for &key in &self.ranking {
            let variable = &mut survey.variables[Var::new(key as u32 as usize)];
            let range = live_range(variable, ties);
            let class = RegSet::class(Class::of(variable.ty));
            let size = Size::of(variable.ty);
            let is_free = |reg: &PReg| taken[reg.index()] & range == 0;
            // A call in a block with no successor matters only to the variables that its chunk
            // accesses, since no other is live there.
            let calls = range & survey.calls | variable.chunks & survey.final_calls;
            let mut found = None;
            if calls == 0 {
                found = (cheap & class).iter().find(is_free);
            }
            if found.is_none() {
                let mut open = if variable.weight >= WORTH_SAVING {
                    callee_saved
                } else {
                    callee_saved & used
                };
                if size != Size::Scalar && calls != 0 {
                    open = open & registers.preserved(size);
                }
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
                let spill = Spill::new(spills);
                self.caller_saves.push(CallerSave {
                    reg,
                    spill,
                    size,
                    chunks: calls,
                });
                self.pool_at_calls -= reg;
                spills += size.slots();
                found = Some(reg);
            }
            variable.home = Some(match found {
                Some(reg) => {
                    taken[reg.index()] |= range;
                    used |= reg;
                    Location::Reg(reg)
                }
                None => {
                    let spill = Spill::new(spills);
                    spills += size.slots();
                    Location::Spill(spill)
                }
            });
        }

        self.pool = caller_saved - used;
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

    /// Fills `ranking` with the variables that need a home. One that is never read needs none.
    fn rank(&mut self, survey: &Survey) {
        self.ranking.clear();
        for (var, variable) in survey.variables.entries() {
            if variable.is_read && !variable.is_in_memory && variable.ty != Ty::Void {
                let key = u64::from(!variable.weight) << 32 | var.index() as u64;
                self.ranking.push(key);
            }
        }
        self.ranking.sort_unstable();
    }
}

/// Returns the sum of the weights of these chunks.
fn weigh(mut chunks: u64, weights: &[u32]) -> u64 {
    let mut sum = 0;
    while chunks != 0 {
        sum += u64::from(weights[chunks.trailing_zeros() as usize]);
        chunks &= chunks - 1;
    }
    sum
}

/// Returns a mask with bit `n` set if a back edge spans both chunk `n` and the next.
fn ties(order: &Order) -> u64 {
    let bit = |block| 1u64 << chunk_of(order.infos[block].position, order);
    let edges = order.back_edges.iter();
    edges.fold(0, |ties, &(from, to)| ties | (bit(from) - bit(to)))
}

/// Returns the chunks in which a variable may be live.
fn live_range(variable: &Variable, ties: u64) -> u64 {
    let mut first = variable.chunks.trailing_zeros();
    let mut last = variable.chunks.ilog2();
    last += (ties >> last).trailing_ones();
    if !variable.is_value {
        first -= ties.unbounded_shl(64 - first).leading_ones();
    }
    u64::MAX << first & u64::MAX >> (63 - last)
}
