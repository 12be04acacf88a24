//! The allocator's third stage: plans a *home* register for each web, by priority-based colouring.
//!
//! It needs the webs and their live ranges. It leaves a `home` and a `weight` in each web that
//! appears in the *scope*, which is first the whole function and later, when the walk asks, one
//! loop. Webs choose in order of weight, and each takes a register that is free throughout its live
//! range within the scope.
//!
//! A plan is only advice. Homes never clash, but a web may get none, and a home need not survive
//! calls: the walk spills and reloads around them when that is cheaper than living in memory.
//!
//! A *web* is a set of virtual registers that are allocated as one.
//! [`regalloc`](crate::codegen::regalloc) defines the other terms.

use std::ops::Range;

use super::live::{Point, Span, writing};
use super::web::{Web, Webs};
use crate::base::Id;
use crate::codegen::mach::{Constraint, Function};
use crate::machine::{PReg, RegSet, Registers, Size};

// These costs are in loads or stores that run once for each call of the function.
/// The cost of using one more callee-saved register.
const SAVING_COST: f32 = 0.4;
/// The same cost for a constant. It is higher because a constant can be rematerialised instead.
const SAVING_COST_OF_CONSTANT: f32 = 8.0;
/// The cost of spilling and reloading a value around one call.
const SURVIVING_COST: f32 = 1.5;

/// The weight of an appearance that costs nothing. It is not zero, which marks a web as unseen.
const NEGLIGIBLE: f32 = f32::MIN_POSITIVE;

/// The number of points that one entry of [`Occupancy::chunks`] summarises.
const CHUNK: usize = 32;

/// The registers that are taken at each point, as a home or by a clobber.
#[derive(Default)]
struct Occupancy {
    points: Vec<RegSet>,
    /// The union of each [`CHUNK`] entries of `points`, which speeds up queries over long spans.
    chunks: Vec<RegSet>,
}

fn union(sets: &[RegSet]) -> RegSet {
    sets.iter().fold(RegSet::EMPTY, |all, &set| all | set)
}

impl Occupancy {
    /// Returns the registers that are taken anywhere in `span`.
    #[inline]
    fn within(&self, span: Span) -> RegSet {
        let Range { start, end } = span.points();
        let first = start.div_ceil(CHUNK);
        let last = end / CHUNK;
        if first >= last {
            return union(&self.points[start..end]);
        }
        union(&self.points[start..first * CHUNK])
            | union(&self.chunks[first..last])
            | union(&self.points[last * CHUNK..end])
    }

    /// Marks `regs` as taken throughout `span`.
    #[inline]
    fn take(&mut self, span: Span, regs: RegSet) {
        let Range { start, end } = span.points();
        for set in &mut self.points[start..end] {
            *set |= regs;
        }
        let mut chunk = start / CHUNK;
        while chunk * CHUNK < end {
            self.chunks[chunk] |= regs;
            chunk += 1;
        }
    }

    /// Frees every register throughout `span`.
    fn clear(&mut self, span: Span) {
        let Range { start, end } = span.points();
        self.points[start..end].fill(RegSet::EMPTY);
        self.chunks[start / CHUNK..end.div_ceil(CHUNK)].fill(RegSet::EMPTY);
        // The chunks at the two ends may also have points outside the span.
        for chunk in [start / CHUNK, (end - 1) / CHUNK] {
            self.chunks[chunk] = union(&self.points[chunk * CHUNK..][..CHUNK]);
        }
    }
}

/// The old homes of the webs that are live into a loop and have not yet chosen new ones. Taking
/// such a register from its web costs a move on entry to the loop.
struct Claims {
    regs: RegSet,
    /// For each of `regs`, the weight of the web that claims it.
    weights: [f32; PReg::COUNT],
}

impl Claims {
    /// Returns the unclaimed registers of `free`, or else the one with the lightest claim.
    #[inline]
    fn weakest(&self, free: RegSet) -> RegSet {
        if !(free - self.regs).is_empty() {
            return free - self.regs;
        }
        let weight = |reg: &PReg| self.weights[reg.index()].to_bits();
        free.iter().min_by_key(weight).into()
    }
}

/// Makes plans. Call [`Planner::prepare`] once for a function, and then [`Planner::gather`] and
/// [`Planner::assign`] for each scope.
#[derive(Default)]
pub(super) struct Planner {
    occupancy: Occupancy,
    /// For each instruction, and for the end, the total frequency of the calls before it.
    calls_before: Vec<f64>,
    /// The clobbers of the instructions that are not calls, in order of their points.
    clobbers: Vec<(Point, RegSet)>,
    allocatable: RegSet,
    callee_saved: RegSet,
    /// For each [`Size`], the registers in which a value of that size survives a call.
    preserved: [RegSet; 3],
    /// The registers that are homes already. A callee-saved one costs nothing more to use again.
    paid: RegSet,
    /// The webs that the latest [`Planner::gather`] found.
    pub members: Vec<Web>,
    /// The members' sort keys: the weight in the upper half, and the web in the lower.
    ranking: Vec<u64>,
}

impl Planner {
    /// Finds the calls and clobbers of `func`, and forgets the previous function.
    pub fn prepare(&mut self, func: &Function, registers: &Registers) {
        let chunks = (2 * func.insts.len()).div_ceil(CHUNK);
        // Planning clears its scope, so what the last function left does no harm.
        self.occupancy.points.resize(chunks * CHUNK, RegSet::EMPTY);
        self.occupancy.chunks.resize(chunks, RegSet::EMPTY);
        self.allocatable = registers.allocatable;
        self.callee_saved = registers.callee_saved;
        self.preserved = [Size::Scalar, Size::V128, Size::V256].map(|it| registers.preserved(it));
        self.paid = RegSet::EMPTY;
        self.clobbers.clear();
        self.calls_before.resize(func.insts.len() + 1, 0.0);
        let mut calls = 0.0;
        for block in func.blocks.iter() {
            let insts = block.insts.positions();
            let pairs = func.insts[insts.clone()]
                .iter()
                .zip(&mut self.calls_before[insts.clone()]);
            for (at, (inst, calls_before)) in insts.zip(pairs) {
                *calls_before = calls;
                if inst.is_call {
                    calls += f64::from(block.frequency);
                } else if !inst.clobbers.is_empty() {
                    self.clobbers.push((writing(at), inst.clobbers));
                }
            }
        }
        self.calls_before[func.insts.len()] = calls;
    }

    /// Returns the total frequency of the calls that a value which is live over `span` must
    /// survive.
    #[inline]
    pub fn calls_in(&self, span: Span) -> f32 {
        let Range { start, end } = span.points();
        (self.calls_before[end / 2] - self.calls_before[start / 2]) as f32
    }

    /// Returns the registers that are a home, or are clobbered, somewhere in `span`.
    pub fn reserved(&self, span: Span) -> RegSet {
        self.occupancy.within(span)
    }

    /// Sets `members` to the webs that appear in `blocks` or in `held`. Leaves each one's weight in
    /// those blocks in its `tally`, which is then never zero.
    pub fn gather(
        &mut self,
        func: &Function,
        webs: &mut Webs,
        blocks: Range<usize>,
        held: impl Iterator<Item = Web>,
    ) {
        let members = &mut self.members;
        members.clear();
        let mut count = |webs: &mut Webs, web: Web, frequency: f32| {
            let tally = &mut webs[web].tally;
            if tally.to_bits() == 0 {
                members.push(web);
            }
            *tally += frequency;
        };
        held.for_each(|web| count(webs, web, NEGLIGIBLE));
        for block in &(*func.blocks)[blocks] {
            let runs = block.frequency.max(NEGLIGIBLE);
            for operand in &func.operands[block.operands] {
                let web = webs.of(operand.vreg);
                let frequency = match operand.place {
                    Constraint::KeepAlive | Constraint::Root => NEGLIGIBLE,
                    Constraint::Fixed(_) if webs[web].is_constant => continue,
                    Constraint::Fixed(reg) => {
                        webs[web].hints |= reg;
                        runs
                    }
                    _ => runs,
                };
                count(webs, web, frequency);
            }
            for edge in func.edges[block.edges]
                .iter()
                .filter(|edge| !edge.args.is_empty())
            {
                let frequency = edge.frequency.max(NEGLIGIBLE);
                for (param, arg) in func.bindings(edge) {
                    let param = webs.of(param);
                    let arg = arg.map(|arg| webs.of(arg));
                    if arg == Some(param) {
                        count(webs, param, NEGLIGIBLE);
                        continue;
                    }
                    count(webs, param, frequency);
                    if let Some(arg) = arg
                        && !webs[arg].is_constant
                    {
                        count(webs, arg, frequency);
                    }
                }
            }
        }
    }

    /// Gives the members new homes for `scope`, keeping their old ones where it can. Moves each
    /// member's `tally` to its `weight`.
    pub fn assign(&mut self, webs: &mut Webs, scope: Span) {
        self.occupancy.clear(scope);
        let first = self.clobbers.partition_point(|it| it.0 < scope.start);
        let clobbers = self.clobbers[first..].iter();
        for &(point, regs) in clobbers.take_while(|it| it.0 < scope.end) {
            self.occupancy.take(Span::new(point, point + 1), regs);
        }

        let entry_home = |webs: &Webs, web: Web| match webs[web].home {
            Some(home) if webs.is_live(web, scope.start) => Some(home),
            _ => None,
        };
        let mut claims = Claims {
            regs: RegSet::EMPTY,
            weights: [0.0; PReg::COUNT],
        };
        for &web in &self.members {
            webs[web].weight = std::mem::take(&mut webs[web].tally);
            if let Some(home) = entry_home(webs, web) {
                claims.regs |= home;
                claims.weights[home.index()] = webs[web].weight;
            }
            // Positive floats sort as their bits do. Selection numbers registers backwards, so
            // among equal weights the web that comes earlier in the code usually chooses first.
            let weight = u64::from(webs[web].weight.to_bits());
            self.ranking.push(weight << 32 | web.index() as u64);
        }
        self.ranking.sort_unstable();
        while let Some(key) = self.ranking.pop() {
            let web = Web::new(key as u32 as usize);
            if !claims.regs.is_empty() {
                claims.regs -= entry_home(webs, web);
            }
            let spans = webs.spans_in(web, scope);
            let home = self.choose(webs, web, spans, scope, &claims);
            if let Some(home) = home {
                self.paid |= home;
                for span in spans {
                    self.occupancy.take(span.within(scope), home.into());
                }
            }
            webs[web].home = home;
        }
    }

    /// Returns the best home for `web`, whose `spans` overlap `scope`. Returns `None` if no
    /// register is free, or if the
    /// web is cheaper in memory than in a register that calls clobber.
    fn choose(
        &self,
        webs: &Webs,
        web: Web,
        spans: &[Span],
        scope: Span,
        claims: &Claims,
    ) -> Option<PReg> {
        let info = &webs[web];
        let mut free = self.allocatable & RegSet::class(info.class);
        let mut calls = 0.0;
        for span in spans {
            let span = span.within(scope);
            free -= self.occupancy.within(span);
            calls += self.calls_in(span);
            if free.is_empty() {
                return None;
            }
        }
        if calls > 0.0 {
            let surviving = SURVIVING_COST * calls;
            let saving = if info.is_constant {
                SAVING_COST_OF_CONSTANT
            } else {
                SAVING_COST
            };
            let preserved = free & self.preserved[info.size as usize];
            let safe = if info.weight.min(surviving) > saving {
                preserved.preferring(self.paid)
            } else {
                preserved & self.paid
            };
            let safe = safe | (preserved & info.home.into());
            if !safe.is_empty() {
                free = safe;
            } else if info.weight > surviving {
                free -= self.callee_saved;
            } else {
                return None;
            }
        }
        // Each preference narrows the choice if it can, so the earlier ones count for more.
        let free = claims.weakest(free.preferring(info.home.into()));
        let free = free
            .preferring(free - self.callee_saved)
            .preferring(self.paid | (free - self.callee_saved));
        let partner = info.partner.map(|partner| &webs[webs.of(partner)]);
        free.preferring(info.hints)
            .preferring(partner.map_or(RegSet::EMPTY, |it| it.home.map_or(it.hints, RegSet::from)))
            .first()
    }
}
