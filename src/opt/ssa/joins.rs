//! Finds the blocks where a variable needs a parameter: those in the iterated dominance frontier of
//! its assignments, where it is live.
//!
//! Frontiers, liveness and the answer itself can each be quadratic in a function's size, so each has
//! a budget. Either of the first two gives a right answer alone, with spare parameters. A variable
//! for which that is too dear as well stays in memory.

use crate::base::IdVec;
use crate::ir::analysis::{Cfg, Dominators};
use crate::ir::{Block, Function, Inst, Value, Var};

// Each budget has this much for each value and block, and this much to start with.
const STEPS: (usize, usize) = (32, 1 << 20);
/// The allocator may need a move for each argument, so this one also bounds the size of the code.
const ARGUMENTS: (usize, usize) = (2, 1 << 13);
/// A variable may pass this many arguments for each block that mentions it, whatever the budget.
const FREE_ARGUMENTS: usize = 8;

#[derive(Default)]
pub(super) struct Joins {
    pub params: Vec<(Block, Var)>,
    pub in_memory: Vec<Var>,
}

/// Singly linked lists of blocks, in one vector.
struct Chains(Vec<(Block, Chain)>);

type Chain = Option<u32>;

impl Chains {
    /// Adds `block` unless it is the latest already.
    #[inline]
    fn push(&mut self, chain: &mut Chain, block: Block) -> bool {
        let is_new = self.latest(*chain) != Some(block);
        if is_new {
            let rest = chain.replace(self.0.len() as u32);
            self.0.push((block, rest));
        }
        is_new
    }

    #[inline]
    fn latest(&self, chain: Chain) -> Option<Block> {
        chain.map(|at| self.0[at as usize].0)
    }

    fn iter(&self, chain: Chain) -> impl Iterator<Item = Block> {
        let link = |at: Chain| at.map(|at| self.0[at as usize]);
        std::iter::successors(link(chain), move |&(_, rest)| link(rest)).map(|(block, _)| block)
    }
}

#[derive(Clone, Copy, Default)]
struct Sites {
    sets: Chain,
    /// Blocks that read the variable before they set it.
    gets: Chain,
}

/// The last variable for which each was true of a block.
#[derive(Clone, Copy, Default)]
struct Marks {
    sets: Option<Var>,
    joins: Option<Var>,
    is_live: Option<Var>,
}

struct Search<'a> {
    cfg: &'a Cfg,
    chains: Chains,
    marks: IdVec<Block, Marks>,
    /// What the last search has found, in the order that it did.
    found: Vec<Block>,
}

pub(super) fn find(func: &Function, mentions: &[(Block, Value)]) -> Joins {
    let budget = |(each, least)| each * (func.values.len() + func.block_count()) + least;
    let (cfg, mut joins) = (&*func.cfg(), Joins::default());
    if mentions.is_empty() || cfg.order.iter().all(|&it| cfg.preds(it).len() <= 1) {
        return joins;
    }
    let mut search = Search {
        cfg,
        chains: Chains(Vec::with_capacity(func.block_count() * 4)),
        marks: IdVec::filled(func.block_count(), Marks::default()),
        found: Vec::with_capacity(32),
    };
    let sites = search.sort(func, mentions);
    let frontiers = search.frontiers(&func.dominators(), budget(STEPS));
    let (mut for_liveness, mut for_frontiers, mut for_arguments) =
        (budget(STEPS), budget(STEPS), budget(ARGUMENTS));
    for (var, &sites) in sites.entries().filter(|(_, sites)| sites.gets.is_some()) {
        if frontiers
            .as_ref()
            .is_some_and(|of| search.chains.iter(sites.sets).all(|it| of[it].is_none()))
        {
            continue;
        }
        // A vector has no slot to go to, and never leaves its loop.
        let is_forced = func.vars[var].is_vector();
        let knows_liveness = for_liveness > 0 || is_forced;
        if knows_liveness {
            for_liveness = for_liveness.saturating_sub(search.find_live(var, sites));
        }
        match frontiers.as_ref().filter(|_| for_frontiers > 0) {
            Some(frontiers) => {
                let steps = search.find_frontier(var, sites, frontiers, knows_liveness);
                for_frontiers = for_frontiers.saturating_sub(steps);
            }
            None if knows_liveness => search.found.retain(|&it| cfg.preds(it).len() > 1),
            None => {
                joins.in_memory.push(var);
                continue;
            }
        }
        let arguments: usize = search.found.iter().map(|&it| cfg.preds(it).len()).sum();
        let mentions = [sites.sets, sites.gets].map(|it| search.chains.iter(it).count());
        let excess = arguments.saturating_sub(FREE_ARGUMENTS * (mentions[0] + mentions[1]));
        if excess <= for_arguments || is_forced {
            for_arguments = for_arguments.saturating_sub(excess);
            joins
                .params
                .extend(search.found.iter().map(|&it| (it, var)));
        } else {
            joins.in_memory.push(var);
        }
    }
    joins
}

impl Search<'_> {
    fn sort(&mut self, func: &Function, mentions: &[(Block, Value)]) -> IdVec<Var, Sites> {
        let mut sites = IdVec::filled(func.vars.len(), Sites::default());
        for &(block, value) in mentions {
            match func[value] {
                Inst::Set(var, _) => _ = self.chains.push(&mut sites[var].sets, block),
                Inst::Get(var) if self.chains.latest(sites[var].sets) != Some(block) => {
                    self.chains.push(&mut sites[var].gets, block);
                }
                _ => {}
            }
        }
        sites
    }

    fn frontiers(&mut self, dominators: &Dominators, budget: usize) -> Option<IdVec<Block, Chain>> {
        let (cfg, mut frontiers) = (self.cfg, IdVec::filled(self.marks.len(), None));
        for &block in cfg.order.iter().filter(|&&it| cfg.preds(it).len() > 1) {
            for pred in cfg.preds(block) {
                let mut runner = Some(pred.block);
                while let Some(at) = runner.filter(|_| runner != dominators.parent(block))
                    && self.chains.push(&mut frontiers[at], block)
                {
                    runner = dominators.parent(at);
                }
            }
            (self.chains.0.len() < budget).then_some(())?;
        }
        Some(frontiers)
    }

    /// Finds and marks the blocks that `var` enters alive. Returns the steps taken.
    fn find_live(&mut self, var: Var, sites: Sites) -> usize {
        let Search {
            cfg,
            chains,
            marks,
            found,
        } = self;
        chains
            .iter(sites.sets)
            .for_each(|it| marks[it].sets = Some(var));
        found.clear();
        found.extend(
            chains
                .iter(sites.gets)
                .inspect(|&it| marks[it].is_live = Some(var)),
        );
        let (mut done, mut steps) = (0, 0);
        while let Some(&block) = found.get(done) {
            for pred in cfg.preds(block) {
                let marks = &mut marks[pred.block];
                if marks.sets != Some(var) && marks.is_live.replace(var) != Some(var) {
                    found.push(pred.block);
                }
            }
            (done, steps) = (done + 1, steps + cfg.preds(block).len());
        }
        steps
    }

    /// Finds the iterated frontier of its assignments. Returns the steps taken.
    fn find_frontier(
        &mut self,
        var: Var,
        sites: Sites,
        frontiers: &IdVec<Block, Chain>,
        knows_liveness: bool,
    ) -> usize {
        let Search {
            chains,
            marks,
            found,
            ..
        } = self;
        let (mut sets, mut done, mut steps) = (chains.iter(sites.sets), 0, 0);
        found.clear();
        while let Some(block) = sets
            .next()
            .or_else(|| found.get(done).copied().inspect(|_| done += 1))
        {
            for join in chains.iter(frontiers[block]) {
                let marks = &mut marks[join];
                if (marks.is_live == Some(var) || !knows_liveness)
                    && marks.joins.replace(var) != Some(var)
                {
                    found.push(join);
                }
                steps += 1;
            }
        }
        steps
    }
}
