//! Chooses the calls to inline, and the functions to keep.

use super::summary::{Site, Summary, call_size};
use crate::base::{IdVec, id};
use crate::image::{Binding, Datum};
use crate::ir::analysis::{CalleeKind, Exposure};
use crate::ir::{Function, Inlining, Module, Symbol, Value};
use crate::machine::abi::{CallPlan, Content};
use crate::opt::Context;
use crate::opt::doom::{self, Fate};
use crate::opt::promote::LARGEST_SLOT;
use crate::opt::sweep;

id! {
    /// A function's place in the module.
    Index
}

/// The largest callee to inline because this is its only call.
const LARGEST_ONLY_CALLEE: u32 = 600;
/// A caller stops growing at this size, plus its own size again.
const LARGEST_CALLER: u32 = 3000;
/// Or at this one, for callees that ask to be inlined. Without it they could double it at each level.
const LARGEST_FORCED: u32 = 50_000;
/// How deep inlined calls nest: for most callees, and for those that ask to be inlined. A function
/// that only forwards a call adds nothing to any size, but copying it still takes time.
const DEEPEST: u32 = 16;
const DEEPEST_FORCED: u32 = 256;
/// Frames add up.
const LARGEST_CALLEE_FRAME: u32 = 512;
const LARGEST_ADDED_FRAME: u32 = 2048;
/// Recursion multiplies them. A function that may be part of one adds this, and half its own frame.
const LARGEST_RECURRING_FRAME: u32 = 48;

// What inlining gains, as instructions that the callee may have beyond those of the call.
const FOR_CALL: u32 = 4;
/// A caller that is left with no calls needs no frame.
const FOR_LEAF: u32 = 20;
const FOR_FEW_USES: u32 = 4;
/// For each argument that is a constant, and more if the callee tests or calls it.
const FOR_CONSTANT: u32 = 1;
const FOR_DECIDING: u32 = 10;
/// For each slot that may be split, and each part of an aggregate that need not be packed.
const FOR_SLOT: u32 = 12;
const FOR_PART: u32 = 8;
/// In a loop, and if that is expected to run the call twice or more.
const FOR_LOOP: u32 = 30;
const FOR_HOT: u32 = 90;

#[derive(Clone, Default)]
pub(super) struct Entry {
    /// These four count what is inlined into it.
    size: u32,
    hot_size: u32,
    frame_size: u32,
    makes_calls: bool,
    /// How many levels of calls are inlined into it.
    depth: u32,
    /// Its calls lead to a cycle, or to code that might call it back.
    may_recur: bool,
    /// How many calls and other uses it has. Being exported counts as many.
    uses: u32,
    is_planned: bool,
    is_needed: bool,
    /// What is known of the module gives its passes more to do.
    pub has_news: bool,
    /// Sorted.
    pub inlined: Vec<(Value, Index)>,
}

pub(crate) struct Plan {
    pub(super) bodies: IdVec<Index, Function>,
    pub(super) entries: IdVec<Index, Entry>,
    pub(super) indices: IdVec<Symbol, Option<Index>>,
}

/// How much larger than the call a callee may be.
fn worth(site: &Site, callee: &Entry, summary: &Summary, plan: &CallPlan) -> u32 {
    let folded = FOR_CONSTANT * site.constants.len()
        + FOR_DECIDING * site.constants.shared_with(summary.decisive);
    let split = FOR_SLOT * (site.slots.len() + plan.stack_size / 16)
        + FOR_PART
            * plan
                .args
                .iter()
                .chain(&plan.results)
                .filter(|it| matches!(it.content, Content::Part { .. }))
                .count() as u32;
    let call = if callee.makes_calls {
        FOR_CALL
    } else {
        FOR_LEAF
    };
    let repeated = match site.frequency {
        2.0.. => FOR_HOT,
        _ if site.is_in_loop => FOR_LOOP,
        _ => 0,
    };
    folded + split + call + repeated + if callee.uses <= 3 { FOR_FEW_USES } else { 0 }
}

impl Plan {
    pub fn new(
        bodies: Vec<Function>,
        summaries: Vec<Summary>,
        module: &Module,
        context: &Context,
    ) -> Plan {
        let (bodies, mut summaries) = (
            IdVec::<Index, _>::from(bodies),
            IdVec::<Index, _>::from(summaries),
        );
        let mut indices = IdVec::filled(module.symbols.len(), None);
        bodies
            .entries()
            .for_each(|(index, func)| indices[func.symbol] = Some(index));
        let mut plan = Plan {
            entries: IdVec::filled(bodies.len(), Entry::default()),
            bodies,
            indices,
        };

        let order = plan.callees_first(&summaries);
        (order.iter()).for_each(|&index| plan.spread_doom(index, &mut summaries, context));
        plan.find_exposures(&summaries, module, context);

        let roots = plan.roots(module);
        let addressed = summaries
            .iter()
            .flat_map(|summary| &summary.addressed)
            .filter_map(|&symbol| plan.indices[symbol]);
        for index in addressed.chain(roots.iter().copied()) {
            plan.entries[index].uses += 2;
        }
        for index in summaries
            .iter()
            .flat_map(|summary| &summary.sites)
            .filter_map(|site| plan.indices[site.callee])
        {
            plan.entries[index].uses += 1;
        }
        for index in order {
            plan.choose(index, &summaries, context);
        }
        let kept = (plan.bodies.ids()).filter(|&it| module.symbols[plan.bodies[it].symbol].is_kept);
        plan.find_needed(kept.chain(roots).collect(), &summaries);
        plan
    }

    pub fn is_needed(&self, symbol: Symbol) -> bool {
        self.indices[symbol].is_some_and(|index| self.entries[index].is_needed)
    }

    fn spread_doom(
        &mut self,
        index: Index,
        summaries: &mut IdVec<Index, Summary>,
        context: &Context,
    ) {
        let indices = &self.indices;
        let fate = |symbol| match indices[symbol] {
            Some(callee) if context.callees.is_own(symbol) => summaries[callee].fate,
            _ => Fate::Returns,
        };
        let body = &mut self.bodies[index];
        if (summaries[index].sites.iter())
            .any(|site| !site.is_fatal && fate(site.callee) != Fate::Returns)
            && doom::mark(body, fate)
        {
            sweep(body);
            summaries[index] = Summary::new(body, context);
            self.entries[index].has_news = true;
        }
    }

    fn find_exposures(
        &mut self,
        summaries: &IdVec<Index, Summary>,
        module: &Module,
        context: &Context,
    ) {
        let first = |it| match context.is_private_data(it) {
            true => Exposure::Read,
            false => Exposure::Escaped,
        };
        let mut exposures: IdVec<Symbol, _> = module.symbols.ids().map(first).collect();
        let in_code = summaries.iter().flat_map(|it| &it.exposures).copied();
        for (symbol, exposure) in
            in_code.chain(named_in_data(module).map(|it| (it, Exposure::Escaped)))
        {
            exposures[symbol] = exposure.max(exposures[symbol]);
        }
        for (entry, summary) in self.entries.iter_mut().zip(summaries.iter()) {
            entry.has_news |= summary
                .exposures
                .iter()
                .any(|it| exposures[it.0] != Exposure::Escaped);
        }
        context.learn(exposures);
    }

    /// The functions that something other than code can reach.
    fn roots(&self, module: &Module) -> Vec<Index> {
        let is_visible = |&symbol: &Symbol| {
            let info = &module.symbols[symbol];
            info.binding != Binding::Local
                || info
                    .section
                    .is_some_and(|it| !module.sections[it].is_usual_code())
        };
        let symbols = self
            .bodies
            .iter()
            .map(|func| func.symbol)
            .filter(is_visible)
            .chain(named_in_data(module));
        symbols.filter_map(|symbol| self.indices[symbol]).collect()
    }

    fn callees_first(&self, summaries: &IdVec<Index, Summary>) -> Vec<Index> {
        let mut is_seen = IdVec::filled(summaries.len(), false);
        let (mut order, mut stack) = (Vec::with_capacity(summaries.len()), Vec::new());
        for start in summaries.ids() {
            let mut next = Some(start);
            loop {
                if let Some(index) =
                    next.filter(|&index| !std::mem::replace(&mut is_seen[index], true))
                {
                    stack.push((index, summaries[index].sites.iter()));
                }
                let Some((index, sites)) = stack.last_mut() else {
                    break;
                };
                next = sites.find_map(|site| self.indices[site.callee]);
                if next.is_none() {
                    order.push(*index);
                    stack.pop();
                }
            }
        }
        order
    }

    fn choose(&mut self, index: Index, summaries: &IdVec<Index, Summary>, context: &Context) {
        let summary = &summaries[index];
        let may_recur = summary.makes_other_calls
            || summary
                .sites
                .iter()
                .any(|site| match self.indices[site.callee] {
                    _ if site.is_fatal => false,
                    Some(callee) if context.callees.is_own(site.callee) => {
                        !self.entries[callee].is_planned || self.entries[callee].may_recur
                    }
                    _ => context.callees.kinds[site.callee] == CalleeKind::Unknown,
                });
        let largest_frame = summary.frame_size
            + match may_recur {
                true => LARGEST_ADDED_FRAME.min(LARGEST_RECURRING_FRAME + summary.frame_size / 2),
                false => LARGEST_ADDED_FRAME,
            };
        let mut entry = Entry {
            may_recur,
            size: summary.size,
            hot_size: summary.hot_size,
            frame_size: summary.frame_size,
            is_planned: true,
            ..self.entries[index].clone()
        };
        let candidates = summary.sites.iter().filter(|_| !summary.returns_twice);
        let mut candidates: Vec<_> = candidates
            .filter_map(|site| Some((site, self.candidate(site, summaries, context)?)))
            .collect();
        // If the budget runs out, it does so on large callees that seldom run.
        let price =
            |&(site, callee): &(&Site, Index)| self.entries[callee].size as f32 / site.frequency;
        candidates.sort_by(|a, b| price(a).total_cmp(&price(b)));
        for (site, callee) in candidates {
            let Entry {
                size,
                hot_size,
                frame_size,
                makes_calls,
                depth,
                ..
            } = self.entries[callee];
            // Calls share one area for their arguments, but inlined ones each copy to their own.
            let plan = &context.plans[site.signature];
            let is_dissolved = !makes_calls && plan.stack_size <= LARGEST_SLOT;
            let frame_size = frame_size + if is_dissolved { 0 } else { plan.stack_size };
            let growth = size.saturating_sub(call_size(plan));
            let largest = if self.bodies[callee].inlining == Inlining::Always {
                LARGEST_FORCED
            } else {
                LARGEST_CALLER
            };
            if (growth == 0 || entry.size + growth <= largest + 2 * summary.size)
                && entry.frame_size + frame_size <= largest_frame
            {
                // Even a call that shrinks counts, so that chains and trees of them stay bounded.
                entry.size += growth.max(1);
                if !site.is_cold {
                    entry.hot_size += hot_size.saturating_sub(call_size(plan));
                }
                entry.frame_size += frame_size;
                entry.makes_calls |= makes_calls;
                entry.depth = entry.depth.max(depth + 1);
                entry.inlined.push((site.call, callee));
            }
        }
        entry.inlined.sort_unstable();
        // A call that ends the program costs the caller's frame nothing.
        let is_left = |site: &Site| {
            (context.keeps_frames || !site.is_fatal)
                && entry
                    .inlined
                    .binary_search_by_key(&site.call, |it| it.0)
                    .is_err()
        };
        entry.makes_calls |= summary.makes_other_calls || summary.sites.iter().any(is_left);
        if !entry.makes_calls {
            entry.frame_size -= summary.lent_size;
        }
        self.entries[index] = entry;
    }

    /// The callee, if it can be inlined at `site` and is worth it. One that is not planned yet is
    /// part of a cycle of calls.
    fn candidate(
        &self,
        site: &Site,
        summaries: &IdVec<Index, Summary>,
        context: &Context,
    ) -> Option<Index> {
        let index = self.indices[site.callee].filter(|_| context.callees.is_own(site.callee))?;
        let (callee, plan) = (&self.entries[index], &context.plans[site.signature]);
        let inlining = self.bodies[index].inlining;
        let deepest = match inlining {
            Inlining::Always => DEEPEST_FORCED,
            _ => DEEPEST,
        };
        let is_possible = callee.is_planned
            && callee.depth < deepest
            && !summaries[index].needs_own_frame
            && inlining != Inlining::Never
            && callee.frame_size <= LARGEST_CALLEE_FRAME
            && !(context.keeps_frames && callee.makes_calls)
            && plan.fits(&context.plans[self.bodies[index].signature]);
        let allowance = match site {
            _ if inlining == Inlining::Always => LARGEST_FORCED,
            Site { is_fatal: true, .. } | Site { is_cold: true, .. } => 0,
            _ if callee.uses == 1 => LARGEST_ONLY_CALLEE,
            _ => worth(site, callee, &summaries[index], plan),
        };
        let is_worth = callee.hot_size <= call_size(plan) + allowance
            && callee.size <= call_size(plan) + 2 * allowance;
        (is_possible && is_worth).then_some(index)
    }

    fn find_needed(&mut self, roots: Vec<Index>, summaries: &IdVec<Index, Summary>) {
        let mut is_seen = IdVec::filled(summaries.len(), false);
        // Each with whether it is used as a function of its own.
        let mut work: Vec<_> = roots.into_iter().map(|index| (index, true)).collect();
        while let Some((index, is_needed)) = work.pop() {
            self.entries[index].is_needed |= is_needed;
            if !std::mem::replace(&mut is_seen[index], true) {
                let summary = &summaries[index];
                let calls = summary
                    .sites
                    .iter()
                    .map(|site| (site.callee, self.inlined(index, site.call).is_none()));
                let uses = calls.chain(summary.addressed.iter().map(|&symbol| (symbol, true)));
                work.extend(
                    uses.filter_map(|(symbol, is_needed)| Some((self.indices[symbol]?, is_needed))),
                );
            }
        }
    }

    pub(super) fn size(&self, index: Index) -> usize {
        self.entries[index].size as usize
    }

    pub(super) fn inlined(&self, caller: Index, call: Value) -> Option<Index> {
        let inlined = &self.entries[caller].inlined;
        inlined
            .binary_search_by_key(&call, |&(call, _)| call)
            .ok()
            .map(|at| inlined[at].1)
    }
}

fn named_in_data(module: &Module) -> impl Iterator<Item = Symbol> {
    let items = module.data.iter().flat_map(|data| &data.items);
    items.filter_map(|item| match *item {
        Datum::Address { symbol, .. } => Some(symbol),
        _ => None,
    })
}
