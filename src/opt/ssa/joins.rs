//! Places the block parameters, or phis, of pruned SSA form. A variable needs one in each block of
//! the iterated dominance frontier of its assignments where it is also live.
//!
//! Frontiers, liveness and the answer itself can each be quadratic in a function's size, so each
//! has a budget. Frontiers alone give a right answer with some spare parameters, and so does
//! liveness alone. A variable for which both have run out, or which needs too many arguments, stays
//! in memory.

use crate::base::{IdVec, Reused, reused};
use crate::ir::analysis::{Cfg, Dominators};
use crate::ir::{Block, Function, Inst, Value, Var};
use crate::opt::budget::Budget;

/// The budget for each kind of search.
const STEPS: Budget = Budget {
    each: 32,
    least: 1 << 20,
};
/// The budget for arguments. The allocator may need a move for each, so this also bounds the size
/// of the code.
const ARGUMENTS: Budget = Budget {
    each: 2,
    least: 1 << 13,
};
/// A variable may pass this many arguments for each block that mentions it, whatever the budget.
const FREE_ARGUMENTS: usize = 8;

#[derive(Default)]
pub(super) struct Joins {
    /// Each block that needs a parameter, with the variable that it is for.
    pub params: Vec<(Block, Var)>,
    /// The variables that are too costly to put in SSA form.
    pub in_memory: Vec<Var>,
}

/// Singly linked lists of blocks, in one vector.
struct Chains(Reused<Vec<(Block, Chain)>>);

/// The index of a list's head, which is the block that was added last.
type Chain = Option<u32>;

impl Chains {
    /// Adds `block` to a list, unless it is the head already. Returns whether it was added.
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

/// The blocks that mention one variable.
#[derive(Clone, Copy, Default)]
struct Sites {
    /// The blocks that assign the variable.
    sets: Chain,
    /// The blocks that read the variable before they assign it.
    gets: Chain,
}

/// For one block, the last variable that it was found to assign, to need a parameter for, and to
/// have live on entry. Storing the variable saves clearing the marks between searches.
#[derive(Clone, Copy, Default)]
struct Marks {
    sets: Option<Var>,
    joins: Option<Var>,
    is_live: Option<Var>,
}

struct Search<'a> {
    cfg: &'a Cfg,
    chains: Chains,
    marks: Reused<IdVec<Block, Marks>>,
    /// The blocks that the last search found, in the order that it found them.
    found: Reused<Vec<Block>>,
}

/// Finds where each variable needs a parameter. `mentions` lists every `Get` and `Set`, with its
/// block.
pub(super) fn find(func: &Function, mentions: &[(Block, Value)]) -> Joins {
    let cfg = &*func.cfg();
    let mut joins = Joins::default();
    if mentions.is_empty() || cfg.order.iter().all(|&it| cfg.preds(it).len() <= 1) {
        return joins;
    }
    let mut search = Search {
        cfg,
        chains: Chains(reused!(Vec<(Block, Chain)>)),
        marks: reused!(IdVec<Block, Marks>, func.block_count(), Marks::default()),
        found: reused!(Vec<Block>),
    };
    let sites = search.sort(func, mentions);
    let frontiers = search.frontiers(&func.dominators(), STEPS.of(func));
    let mut for_liveness = STEPS.of(func);
    let mut for_frontiers = STEPS.of(func);
    let mut for_arguments = ARGUMENTS.of(func);
    for (var, &sites) in sites.entries().filter(|(_, sites)| sites.gets.is_some()) {
        // A variable whose assignments have no frontier needs no parameter, wherever it is live.
        if let Some(frontiers) = &frontiers
            && search
                .chains
                .iter(sites.sets)
                .all(|it| frontiers[it].is_none())
        {
            continue;
        }
        let knows_liveness = for_liveness > 0;
        if knows_liveness {
            for_liveness = for_liveness.saturating_sub(search.find_live(var, sites));
        }
        if let Some(frontiers) = &frontiers
            && for_frontiers > 0
        {
            let steps = search.find_frontier(var, sites, frontiers, knows_liveness);
            for_frontiers = for_frontiers.saturating_sub(steps);
        } else if knows_liveness {
            search.found.retain(|&it| cfg.preds(it).len() > 1);
        } else {
            joins.in_memory.push(var);
            continue;
        }
        let arguments: usize = search.found.iter().map(|&it| cfg.preds(it).len()).sum();
        let mentions = [sites.sets, sites.gets].map(|it| search.chains.iter(it).count());
        let excess = arguments.saturating_sub(FREE_ARGUMENTS * (mentions[0] + mentions[1]));
        if excess <= for_arguments {
            for_arguments -= excess;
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
    /// Sorts the mentions by variable.
    fn sort(&mut self, func: &Function, mentions: &[(Block, Value)]) -> Reused<IdVec<Var, Sites>> {
        let mut sites = reused!(IdVec<Var, Sites>, func.vars.len(), Sites::default());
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

    /// Computes each block's dominance frontier, as Cooper, Harvey and Kennedy do. Returns `None`
    /// if they exceed the budget.
    fn frontiers(
        &mut self,
        dominators: &Dominators,
        budget: usize,
    ) -> Option<Reused<IdVec<Block, Chain>>> {
        let cfg = self.cfg;
        let mut frontiers = reused!(IdVec<Block, Chain>, self.marks.len(), None);
        for &block in cfg.order.iter().filter(|&&it| cfg.preds(it).len() > 1) {
            for pred in cfg.preds(block) {
                let mut runner = Some(pred.block);
                while runner != dominators.parent(block)
                    && let Some(at) = runner
                    && self.chains.push(&mut frontiers[at], block)
                {
                    runner = dominators.parent(at);
                }
            }
            if self.chains.0.len() >= budget {
                return None;
            }
        }
        Some(frontiers)
    }

    /// Finds and marks the blocks on whose entry `var` is live. Returns the number of steps that it
    /// took.
    fn find_live(&mut self, var: Var, sites: Sites) -> usize {
        for block in self.chains.iter(sites.sets) {
            self.marks[block].sets = Some(var);
        }
        self.found.clear();
        for block in self.chains.iter(sites.gets) {
            self.marks[block].is_live = Some(var);
            self.found.push(block);
        }
        let mut done = 0;
        let mut steps = 0;
        while let Some(&block) = self.found.get(done) {
            for pred in self.cfg.preds(block) {
                let marks = &mut self.marks[pred.block];
                if marks.sets != Some(var) && marks.is_live.replace(var) != Some(var) {
                    self.found.push(pred.block);
                }
            }
            done += 1;
            steps += self.cfg.preds(block).len();
        }
        steps
    }

    /// Finds the iterated dominance frontier of the assignments of `var`, pruned by liveness if
    /// that is known. Returns the number of steps that it took.
    fn find_frontier(
        &mut self,
        var: Var,
        sites: Sites,
        frontiers: &IdVec<Block, Chain>,
        knows_liveness: bool,
    ) -> usize {
        let mut sets = self.chains.iter(sites.sets);
        let mut done = 0;
        let mut steps = 0;
        self.found.clear();
        // A parameter is an assignment too, so the blocks that are found are searched in turn.
        while let Some(block) = sets.next().or_else(|| {
            done += 1;
            self.found.get(done - 1).copied()
        }) {
            for join in self.chains.iter(frontiers[block]) {
                let marks = &mut self.marks[join];
                if (marks.is_live == Some(var) || !knows_liveness)
                    && marks.joins.replace(var) != Some(var)
                {
                    self.found.push(join);
                }
                steps += 1;
            }
        }
        steps
    }
}
