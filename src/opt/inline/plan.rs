//! Chooses the calls to inline, and the functions to keep.
//!
//! The plan goes over the call graph bottom-up, so that a callee's size already counts what is
//! inlined into it. It only adds up numbers; no code is copied until the functions are expanded. On
//! the way it spreads `noreturn` from callees to callers, and finds what the module does with its
//! private data.
//!
//! A plan may lack some of the module's functions, which are too large to keep in memory. It then
//! assumes the worst about them, and each of them later chooses its own calls from the finished plan.

use super::fast_path::fast_path;
use super::heuristic::{self, Refusal, Totals};
use super::summary::{Site, Summary};
use crate::base::{HashMap, IdVec, id};
use crate::image::{Binding, Datum};
use crate::ir::analysis::{CalleeKind, Exposure};
use crate::ir::{Function, Inlining, Module, Symbol, Value, print, sweep};
use crate::opt::library::Returns;
use crate::opt::{Context, noreturn};

id! {
    /// The index of a function's body in the plan.
    Index
}

/// What has been decided for one function.
#[derive(Clone, Default)]
pub(super) struct Decision {
    /// The function's measures, with all that is inlined into it. They are `None` until it is
    /// planned.
    pub totals: Option<Totals>,
    /// Whether its calls lead to a cycle, or to code that might call it back.
    may_recur: bool,
    /// How many calls it has. Any other use, such as being exported, counts as two.
    uses: u32,
    /// Whether it has to be compiled, because not all of its uses are inlined.
    is_needed: bool,
    /// Whether facts about the whole module give its passes more to do: a callee does not return,
    /// or the address of some data that it uses never escapes.
    pub has_new_facts: bool,
    /// Its [short version](super::fast_path), which has a body of its own in the plan.
    fast_path: Option<Index>,
    /// The calls to inline, sorted, each with its callee.
    pub inlined: Vec<(Value, Index)>,
    /// Why each of the other calls is not inlined. This is filled in only for dumps.
    pub remarks: HashMap<Value, String>,
}

impl Decision {
    /// Returns the function to inline at `call`, if there is one.
    pub fn inlined_at(&self, call: Value) -> Option<Index> {
        let at = self.inlined.binary_search_by_key(&call, |it| it.0).ok()?;
        Some(self.inlined[at].1)
    }
}

pub(crate) struct Plan {
    pub(super) bodies: IdVec<Index, Function>,
    pub(super) summaries: IdVec<Index, Summary>,
    pub(super) decisions: IdVec<Index, Decision>,
    /// The index of each symbol that has a body here.
    pub(super) indices: IdVec<Symbol, Option<Index>>,
}

impl Plan {
    /// Makes the plan for a module, given the body and the summary of each function, or of just
    /// some unless `is_whole`. If only some functions are `wanted`, just those and what they use
    /// get code.
    pub fn new(
        bodies: Vec<Function>,
        summaries: Vec<Summary>,
        is_whole: bool,
        wanted: Option<&[Symbol]>,
        module: &Module,
        context: &Context,
    ) -> Plan {
        let mut plan = Plan {
            decisions: IdVec::filled(bodies.len(), Decision::default()),
            bodies: bodies.into(),
            summaries: summaries.into(),
            indices: IdVec::filled(module.symbols.len(), None),
        };
        for (index, func) in plan.bodies.entries() {
            plan.indices[func.symbol] = Some(index);
        }

        let order = plan.callees_first();
        for &index in &order {
            plan.spread_noreturn(index, context);
        }
        let roots: Vec<_> = if is_whole {
            plan.find_exposures(module, context);
            roots(module).filter_map(|it| plan.indices[it]).collect()
        } else {
            // The other functions may do anything with any function or data.
            plan.bodies.ids().collect()
        };
        plan.count_uses(&roots);
        let originals = plan.bodies.ids();
        for index in plan.add_fast_paths(order, context) {
            let mut decision = plan.decisions[index].clone();
            plan.choose(&plan.summaries[index], &mut decision, module, context);
            plan.decisions[index] = decision;
        }
        if let Some(wanted) = wanted {
            plan.find_needed(wanted.iter().filter_map(|&it| plan.indices[it]).collect());
            return plan;
        }
        let is_kept = |&index: &Index| module.symbols[plan.bodies[index].symbol].is_kept;
        let kept = originals.filter(is_kept);
        plan.find_needed(kept.chain(roots).collect());
        plan
    }

    /// Decides for a function that is not in the plan, as [`Self::new`] does for those that are.
    pub(super) fn decide(
        &self,
        func: &mut Function,
        module: &Module,
        context: &Context,
    ) -> (Summary, Decision) {
        let mut decision = Decision::default();
        if noreturn::mark(func, |it| self.returns(it, context)) {
            sweep(func);
            decision.has_new_facts = true;
        }
        let summary = Summary::new(func, context);
        self.choose(&summary, &mut decision, module, context);
        (summary, decision)
    }

    /// Whether a function has to be compiled.
    pub fn is_needed(&self, symbol: Symbol) -> bool {
        self.indices[symbol].is_some_and(|index| self.decisions[index].is_needed)
    }

    /// Returns what the plan knows about whether a callee returns.
    fn returns(&self, symbol: Symbol, context: &Context) -> Returns {
        match self.indices[symbol] {
            Some(callee) if context.callees.is_own(symbol) => self.summaries[callee].returns,
            _ => Returns::Normally,
        }
    }

    /// Marks each of a function's calls whose callee is in the module and does not return.
    fn spread_noreturn(&mut self, index: Index, context: &Context) {
        let returns = |symbol| self.returns(symbol, context);
        let is_unmarked_noreturn =
            |site: &Site| !site.ends_in_trap && returns(site.callee) != Returns::Normally;
        if !self.summaries[index].sites.iter().any(is_unmarked_noreturn) {
            return;
        }
        let mut body = self.bodies[index].take();
        if noreturn::mark(&mut body, |it| self.returns(it, context)) {
            sweep(&mut body);
            self.summaries[index] = Summary::new(&body, context);
            self.decisions[index].has_new_facts = true;
        }
        self.bodies[index] = body;
    }

    /// Finds which private data is never written, or never has its address escape, and tells the
    /// context.
    fn find_exposures(&mut self, module: &Module, context: &Context) {
        let mut exposures = IdVec::filled(module.symbols.len(), Exposure::Escaped);
        for symbol in module
            .symbols
            .ids()
            .filter(|&it| context.is_private_data(it))
        {
            exposures[symbol] = Exposure::Read;
        }
        for &(symbol, exposure) in self.summaries.iter().flat_map(|it| &it.exposures) {
            exposures[symbol] = exposure.max(exposures[symbol]);
        }
        named_in_data(module).for_each(|symbol| exposures[symbol] = Exposure::Escaped);
        let is_contained = |it: &(Symbol, Exposure)| exposures[it.0] != Exposure::Escaped;
        for (decision, summary) in self.decisions.iter_mut().zip(self.summaries.iter()) {
            decision.has_new_facts |= summary.exposures.iter().any(is_contained);
        }
        context.learn(exposures);
    }

    fn count_uses(&mut self, roots: &[Index]) {
        roots.iter().for_each(|&it| self.decisions[it].uses += 2);
        for summary in self.summaries.iter() {
            let calls = summary.sites.iter().map(|site| (site.callee, 1));
            for (symbol, weight) in calls.chain(summary.addressed.iter().map(|&it| (it, 2))) {
                if let Some(index) = self.indices[symbol] {
                    self.decisions[index].uses += weight;
                }
            }
        }
    }

    /// Adds the short version of each function that has one, and returns `order` with those in it.
    /// One that makes no other call comes first, so that it can be inlined even within a cycle.
    fn add_fast_paths(&mut self, order: Vec<Index>, context: &Context) -> Vec<Index> {
        let mut leaves = Vec::new();
        let mut rest = Vec::with_capacity(order.len());
        for index in order {
            rest.push(index);
            let Some(body) = fast_path(&self.bodies[index], context) else {
                continue;
            };
            let summary = Summary::new(&body, context);
            let is_leaf = summary.sites.len() == 1;
            self.bodies.push(body);
            self.summaries.push(summary);
            let short = self.decisions.push(Decision {
                uses: 2,
                has_new_facts: true,
                ..Decision::default()
            });
            self.decisions[index].fast_path = Some(short);
            if is_leaf { &mut leaves } else { &mut rest }.push(short);
        }
        leaves.append(&mut rest);
        leaves
    }

    /// Returns the functions in a postorder of the call graph.
    fn callees_first(&self) -> Vec<Index> {
        let mut is_seen = IdVec::filled(self.summaries.len(), false);
        let mut order = Vec::with_capacity(self.summaries.len());
        let mut stack = Vec::new();
        for start in self.summaries.ids() {
            let mut next = Some(start);
            loop {
                if let Some(index) = next
                    && !std::mem::replace(&mut is_seen[index], true)
                {
                    stack.push((index, self.summaries[index].sites.iter()));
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

    /// Whether a call may lead back to its caller. A callee that has not been planned is in a
    /// cycle.
    fn may_recur(&self, site: &Site, context: &Context) -> bool {
        match self.indices[site.callee] {
            _ if site.ends_in_trap => false,
            Some(callee) if context.callees.is_own(site.callee) => {
                self.decisions[callee].totals.is_none() || self.decisions[callee].may_recur
            }
            _ => context.callees.kinds[site.callee] != CalleeKind::Builtin,
        }
    }

    /// Chooses the calls to inline into one function.
    fn choose(
        &self,
        summary: &Summary,
        decision: &mut Decision,
        module: &Module,
        context: &Context,
    ) {
        let mut refuse = |site: &Site, refusal: Refusal| {
            if context.facts.wants_remarks {
                let name = print::global(&module.symbols[site.callee].name);
                decision
                    .remarks
                    .insert(site.call, format!("{name} not inlined: {refusal}"));
            }
        };
        let mut candidates = Vec::new();
        for site in &summary.sites {
            let Some(callee) = self.indices[site.callee] else {
                continue;
            };
            let judge = |callee: Index| {
                let Decision { totals, uses, .. } = self.decisions[callee];
                let (body, own) = (&self.bodies[callee], &self.summaries[callee]);
                let totals = heuristic::judge(summary, site, body, own, totals, uses, context)?;
                Ok((site, callee, totals))
            };
            let Decision {
                uses, fast_path, ..
            } = self.decisions[callee];
            let short = fast_path
                .filter(|_| !site.is_cold)
                .and_then(|it| judge(it).ok());
            // The whole of a function that has no other use takes no more room here than apart.
            let is_moved = uses == 1 || self.bodies[callee].inlining == Inlining::Always;
            let verdict = match (judge(callee), short) {
                (Ok(whole), _) if is_moved => Ok(whole),
                (_, Some(short)) => Ok(short),
                (whole, None) => whole,
            };
            match verdict {
                Ok(candidate) => candidates.push(candidate),
                Err(refusal) => refuse(site, refusal),
            }
        }
        // If the caller's budget runs out, it does so on large callees that seldom run.
        let price =
            |(site, _, totals): &(&Site, Index, Totals)| totals.size as f32 / site.frequency;
        candidates.sort_by(|a, b| price(a).total_cmp(&price(b)));

        let may_recur =
            summary.makes_other_calls || summary.sites.iter().any(|it| self.may_recur(it, context));
        let mut caller = heuristic::Caller::new(summary, may_recur);
        for (site, callee, totals) in candidates {
            match caller.absorb(site, totals, self.bodies[callee].inlining, context) {
                Ok(()) => decision.inlined.push((site.call, callee)),
                Err(refusal) => refuse(site, refusal),
            }
        }
        decision.inlined.sort_unstable();
        // A call that ends the program costs the caller's frame nothing.
        let is_left = |site: &Site| {
            (context.facts.has_plain_backtraces || !site.ends_in_trap)
                && decision.inlined_at(site.call).is_none()
        };
        decision.totals = Some(caller.finish(summary.sites.iter().any(is_left)));
        decision.may_recur = may_recur;
    }

    /// Marks the functions that are still used, starting from the `roots`.
    fn find_needed(&mut self, roots: Vec<Index>) {
        let mut is_seen = IdVec::filled(self.summaries.len(), false);
        // Each function comes with whether it is used on its own. One that is only inlined still
        // needs what it uses.
        let mut work: Vec<_> = roots.into_iter().map(|index| (index, true)).collect();
        while let Some((index, is_needed)) = work.pop() {
            let decision = &mut self.decisions[index];
            decision.is_needed |= is_needed;
            if !std::mem::replace(&mut is_seen[index], true) {
                let summary = &self.summaries[index];
                for site in &summary.sites {
                    match decision.inlined_at(site.call) {
                        Some(callee) => work.push((callee, false)),
                        None => work.extend(self.indices[site.callee].map(|it| (it, true))),
                    }
                }
                let addressed = summary.addressed.iter().filter_map(|&it| self.indices[it]);
                work.extend(addressed.map(|it| (it, true)));
            }
        }
    }
}

/// Returns the symbols that something other than this module's code can reach.
fn roots(module: &Module) -> impl Iterator<Item = Symbol> {
    let is_visible = |&symbol: &Symbol| {
        let info = &module.symbols[symbol];
        let section = info.section.map(|it| &module.sections[it]);
        info.binding != Binding::Local || section.is_some_and(|it| !it.is_usual_code())
    };
    module
        .symbols
        .ids()
        .filter(is_visible)
        .chain(named_in_data(module))
}

/// Marks the symbols that the plan might find to be needed, before any body has been read.
/// `named_by` gives the symbols that a function names.
pub(crate) fn may_be_needed<Names: Iterator<Item = Symbol>>(
    module: &Module,
    named_by: impl Fn(Symbol) -> Names,
) -> IdVec<Symbol, bool> {
    let mut is_reached = IdVec::filled(module.symbols.len(), false);
    let kept = module
        .symbols
        .ids()
        .filter(|&it| module.symbols[it].is_kept);
    let mut work: Vec<_> = roots(module).chain(kept).collect();
    while let Some(symbol) = work.pop() {
        if !std::mem::replace(&mut is_reached[symbol], true) {
            work.extend(named_by(symbol).filter(|&it| !is_reached[it]));
        }
    }
    is_reached
}

/// Returns the symbols whose addresses are stored in data.
fn named_in_data(module: &Module) -> impl Iterator<Item = Symbol> {
    let items = module.data.iter().flat_map(|data| &data.items);
    items.filter_map(|item| match *item {
        Datum::Address { symbol, .. } => Some(symbol),
        _ => None,
    })
}
