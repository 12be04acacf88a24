//! Homes: one register for each web over a whole function or loop, the heaviest web choosing first.
//!
//! A plan is advice. Homes never clash, but a web may get none, and a home need not survive calls:
//! the walk saves and reloads around them when that is cheaper than living in memory.

use std::ops::Range;

use super::live::{Point, Span, writing};
use super::web::{Web, Webs};
use crate::base::Id;
use crate::codegen::mach::{Block, Constraint, Function};
use crate::machine::{PReg, RegSet, Registers};

// Each is in loads or stores, on a path that runs once for each call of the function.
/// Taking one more callee-saved register.
const SAVING_COST: f32 = 0.4;
/// The same for a constant, which could simply be made again.
const SAVING_COST_OF_CONSTANT: f32 = 8.0;
/// Storing and reloading a value around one call.
const SURVIVING_COST: f32 = 1.5;

/// Points summarised by one entry of [`Occupancy::chunks`].
const CHUNK: usize = 32;

/// The registers that are spoken for at each point.
#[derive(Default)]
struct Occupancy {
    points: Vec<RegSet>,
    chunks: Vec<RegSet>,
}

fn union(sets: &[RegSet]) -> RegSet {
    sets.iter().fold(RegSet::EMPTY, |all, &set| all | set)
}

impl Occupancy {
    #[inline]
    fn within(&self, span: Span) -> RegSet {
        let (start, end) = (span.start as usize, span.end as usize);
        let (first, last) = (start.div_ceil(CHUNK), end / CHUNK);
        if first >= last {
            return union(&self.points[start..end]);
        }
        union(&self.points[start..first * CHUNK])
            | union(&self.chunks[first..last])
            | union(&self.points[last * CHUNK..end])
    }

    #[inline]
    fn take(&mut self, span: Span, regs: RegSet) {
        let (start, end) = (span.start as usize, span.end as usize);
        self.points[start..end]
            .iter_mut()
            .for_each(|set| *set |= regs);
        self.chunks[start / CHUNK..end.div_ceil(CHUNK)]
            .iter_mut()
            .for_each(|set| *set |= regs);
    }

    fn clear(&mut self, span: Span) {
        let (start, end) = (span.start as usize, span.end as usize);
        self.points[start..end].fill(RegSet::EMPTY);
        for chunk in start / CHUNK..end.div_ceil(CHUNK) {
            self.chunks[chunk] = union(&self.points[chunk * CHUNK..][..CHUNK]);
        }
    }
}

/// How much the webs that have yet to choose would mind losing the homes that they enter a loop in.
struct Claims {
    regs: RegSet,
    weights: [f32; PReg::COUNT],
}

impl Claims {
    /// Those of `free` that nobody claims, or else the one with the weakest claim.
    #[inline]
    fn weakest(&self, free: RegSet) -> RegSet {
        if !(free - self.regs).is_empty() {
            return free - self.regs;
        }
        free.iter()
            .min_by_key(|reg| self.weights[reg.index()].to_bits())
            .into()
    }
}

#[derive(Default)]
pub(super) struct Planner {
    occupancy: Occupancy,
    /// For each instruction, how often the calls before it run.
    calls_before: Vec<f64>,
    /// The points at which an instruction other than a call needs particular registers.
    demands: Vec<(Point, RegSet)>,
    allocatable: RegSet,
    callee_saved: RegSet,
    /// Callee-saved registers that the function has to save in any case.
    paid: RegSet,
    /// The webs under the latest plan.
    pub members: Vec<Web>,
    ranking: Vec<u64>,
}

impl Planner {
    pub fn prepare(&mut self, func: &Function, registers: &Registers) {
        let chunks = (2 * func.insts.len()).div_ceil(CHUNK);
        self.occupancy.points.clear();
        self.occupancy.points.resize(chunks * CHUNK, RegSet::EMPTY);
        self.occupancy.chunks.clear();
        self.occupancy.chunks.resize(chunks, RegSet::EMPTY);
        self.allocatable = registers.allocatable;
        self.callee_saved = registers.callee_saved;
        self.paid = RegSet::EMPTY;
        self.demands.clear();
        self.calls_before.clear();
        self.calls_before.reserve(func.insts.len() + 1);
        let mut calls = 0.0;
        for block in func.blocks.iter() {
            for at in block.insts.positions() {
                self.calls_before.push(calls);
                let inst = &func.insts[at];
                if inst.is_call {
                    calls += f64::from(block.frequency);
                } else if !inst.clobbers.is_empty() {
                    self.demands.push((writing(at), inst.clobbers));
                }
            }
        }
        self.calls_before.push(calls);
    }

    /// How often the calls run that something live over `span` has to survive.
    #[inline]
    pub fn calls_in(&self, span: Span) -> f32 {
        (self.calls_before[span.end as usize / 2] - self.calls_before[span.start as usize / 2])
            as f32
    }

    /// The registers that are someone's home, or clobbered, somewhere in `span`.
    pub fn reserved(&self, span: Span) -> RegSet {
        self.occupancy.within(span)
    }

    /// Makes the members those webs that `blocks` touch or that are `held`, with their weights
    /// there as their tallies.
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
            if webs[web].tally == 0.0 {
                members.push(web);
            }
            webs[web].tally += frequency.max(f32::MIN_POSITIVE);
        };
        held.for_each(|web| count(webs, web, 0.0));
        for block in blocks.map(Block::new) {
            let frequency = func.blocks[block].frequency;
            for inst in func.blocks[block].insts.positions() {
                for operand in func.operands(inst) {
                    let web = webs.of(operand.vreg);
                    match operand.place {
                        Constraint::Kept => count(webs, web, 0.0),
                        Constraint::Fixed(_) if webs[web].is_constant => {}
                        Constraint::Fixed(reg) => {
                            webs[web].wishes |= reg;
                            count(webs, web, frequency);
                        }
                        _ => count(webs, web, frequency),
                    }
                }
            }
            for edge in func.edges(block) {
                for (param, arg) in func.bindings(edge) {
                    let (param, arg) = (webs.of(param), arg.map(|arg| webs.of(arg)));
                    count(
                        webs,
                        param,
                        if arg == Some(param) {
                            0.0
                        } else {
                            edge.frequency
                        },
                    );
                    if let Some(arg) = arg.filter(|&arg| arg != param && !webs[arg].is_constant) {
                        count(webs, arg, edge.frequency);
                    }
                }
            }
        }
    }

    /// Gives the members new homes for `scope`, keeping their old ones where it can.
    pub fn assign(&mut self, webs: &mut Webs, scope: Span) {
        self.occupancy.clear(scope);
        let first = self
            .demands
            .partition_point(|&(point, _)| point < scope.start);
        for &(point, regs) in self.demands[first..]
            .iter()
            .take_while(|(point, _)| *point < scope.end)
        {
            self.occupancy.take(
                Span {
                    start: point,
                    end: point + 1,
                },
                regs,
            );
        }

        let mut ranking = std::mem::take(&mut self.ranking);
        let entry_home =
            |webs: &Webs, web: Web| webs[web].home.filter(|_| webs.is_live(web, scope.start));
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
            // Positive floats sort as their bits do. Selection numbers registers from the end.
            ranking.push(u64::from(webs[web].weight.to_bits()) << 32 | web.index() as u64);
        }
        ranking.sort_unstable();
        for web in ranking
            .drain(..)
            .rev()
            .map(|key| Web::new(key as u32 as usize))
        {
            claims.regs -= entry_home(webs, web);
            webs[web].home = self.choose(webs, web, scope, &claims);
            if let Some(home) = webs[web].home {
                self.paid |= home;
                for span in webs.spans_in(web, scope) {
                    self.occupancy.take(span.within(scope), home.into());
                }
            }
        }
        self.ranking = ranking;
    }

    fn choose(&self, webs: &Webs, web: Web, scope: Span, claims: &Claims) -> Option<PReg> {
        let info = &webs[web];
        let mut free = self.allocatable & RegSet::class(info.class);
        let mut calls = 0.0;
        for span in webs
            .spans_in(web, scope)
            .iter()
            .map(|span| span.within(scope))
        {
            free -= self.occupancy.within(span);
            calls += self.calls_in(span);
            free.first()?;
        }
        if calls > 0.0 {
            let (saving, surviving) = (SAVING_COST, SURVIVING_COST * calls);
            let worth_saving = info.weight.min(surviving)
                > if info.is_constant {
                    SAVING_COST_OF_CONSTANT
                } else {
                    saving
                };
            let safe = free & self.callee_saved;
            let safe = if worth_saving {
                safe.preferring(self.paid)
            } else {
                safe & self.paid
            };
            let safe = safe | (free & self.callee_saved & info.home.into());
            if !safe.is_empty() {
                free = safe;
            } else if info.weight > surviving {
                free -= self.callee_saved;
            } else {
                return None;
            }
        }
        let free = claims.weakest(free.preferring(info.home.into()));
        let free = free
            .preferring(free - self.callee_saved)
            .preferring(self.paid | (free - self.callee_saved));
        let partner = info.partner.map(|partner| &webs[webs.of(partner)]);
        free.preferring(info.wishes)
            .preferring(partner.map_or(RegSet::EMPTY, |it| it.home.map_or(it.wishes, RegSet::from)))
            .first()
    }
}
