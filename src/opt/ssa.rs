//! Replaces variables with values and block parameters (Cytron and others' SSA construction).
//!
//! A variable gets a parameter at each join in the iterated dominance frontier of its assignments,
//! if it is live there. One walk down the dominator tree then renames all variables together, and
//! leaves no copies.

use crate::base::{IdVec, List, Pool};
use crate::ir::analysis::{Cfg, Dominators};
use crate::ir::{Block, Function, Inst, Value, Var};

/// Singly linked lists of blocks, in one vector.
#[derive(Default)]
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

pub(super) fn construct(func: &mut Function) {
    let mut sites = Vec::new();
    for &block in func.cfg().order.iter().filter(|_| !func.vars.is_empty()) {
        let is_site = |&&it: &&Value| matches!(func[it], Inst::Get(_) | Inst::Set(..));
        sites.extend(
            func.body(block)
                .iter()
                .filter(is_site)
                .map(|&it| (block, it)),
        );
    }
    construct_from(func, &sites);
}

/// `sites` has every `Get` and `Set` in reverse postorder, and may have other values.
pub(super) fn construct_from(func: &mut Function, sites: &[(Block, Value)]) {
    let (cfg, dominators) = (&*func.cfg(), &*func.dominators());
    let has_joins = cfg.order.iter().any(|&block| cfg.preds(block).len() > 1);
    let mut joins = if has_joins && !sites.is_empty() {
        find_joins(func, cfg, dominators, sites)
    } else {
        Vec::new()
    };
    joins.sort_unstable();
    let mut vars = Pool::with_capacity(joins.len());
    let mut joined = IdVec::filled(func.block_count(), List::EMPTY);
    for group in joins.chunk_by(|a, b| a.0 == b.0) {
        let block = group[0].0;
        joined[block] = vars.collect(group.iter().map(|&(_, var)| var));
        for &(_, var) in group {
            func.add_param(block, func.vars[var]);
        }
    }
    rename(func, dominators, |block| &vars[joined[block]]);
    func.vars.clear();
    if cfg.order.len() < func.block_count() {
        (func.blocks().filter(|&it| !cfg.is_reachable(it))).for_each(|it| func.clear_block(it));
    }
}

/// The blocks that need a parameter, each with its variable.
fn find_joins(
    func: &Function,
    cfg: &Cfg,
    dominators: &Dominators,
    mentions: &[(Block, Value)],
) -> Vec<(Block, Var)> {
    let mut chains = Chains(Vec::with_capacity(func.block_count() * 4));
    let mut sites = IdVec::filled(func.vars.len(), Sites::default());
    let mut frontiers = IdVec::<Block, Chain>::filled(func.block_count(), None);
    for &(block, value) in mentions {
        match func[value] {
            Inst::Set(var, _) => _ = chains.push(&mut sites[var].sets, block),
            Inst::Get(var) if chains.latest(sites[var].sets) != Some(block) => {
                chains.push(&mut sites[var].gets, block);
            }
            _ => {}
        }
    }
    for &block in cfg.order.iter().filter(|&&it| cfg.preds(it).len() > 1) {
        for pred in cfg.preds(block) {
            let mut runner = Some(pred.block);
            while let Some(at) = runner.filter(|_| runner != dominators.parent(block))
                && chains.push(&mut frontiers[at], block)
            {
                runner = dominators.parent(at);
            }
        }
    }

    let mut joins = Vec::new();
    let mut marks = IdVec::filled(func.block_count(), Marks::default());
    let mut work = Vec::with_capacity(32);
    for (var, sites) in sites.entries().filter(|(_, sites)| sites.gets.is_some()) {
        if chains
            .iter(sites.sets)
            .all(|block| frontiers[block].is_none())
        {
            continue;
        }
        chains
            .iter(sites.sets)
            .for_each(|block| marks[block].sets = Some(var));
        work.extend(
            chains
                .iter(sites.gets)
                .inspect(|&block| marks[block].is_live = Some(var)),
        );
        while let Some(block) = work.pop() {
            for pred in cfg.preds(block) {
                let marks = &mut marks[pred.block];
                if marks.sets != Some(var) && marks.is_live.replace(var) != Some(var) {
                    work.push(pred.block);
                }
            }
        }
        work.extend(chains.iter(sites.sets));
        while let Some(block) = work.pop() {
            for join in chains.iter(frontiers[block]) {
                if marks[join].is_live == Some(var) && marks[join].joins.replace(var) != Some(var) {
                    joins.push((join, var));
                    work.push(join);
                }
            }
        }
    }
    joins
}

/// `joined` gives the variables behind a block's last parameters.
fn rename<'a>(func: &mut Function, dominators: &Dominators, joined: impl Fn(Block) -> &'a [Var]) {
    let mut current = IdVec::<Var, Option<Value>>::filled(func.vars.len(), None);
    let mut undo: Vec<(Block, Var, Option<Value>)> = Vec::with_capacity(2 * func.vars.len());
    let read = |func: &mut Function, value: Option<Value>, var| {
        value.unwrap_or_else(|| func.constant(Inst::Undefined, func.vars[var]))
    };
    for &block in &dominators.preorder {
        while let Some((_, var, earlier)) = undo.pop_if(|it| !dominators.dominates(it.0, block)) {
            current[var] = earlier;
        }
        for (&param, &var) in func
            .params(block)
            .iter()
            .rev()
            .zip(joined(block).iter().rev())
        {
            undo.push((block, var, current[var].replace(param)));
        }
        func.retain_body(block, |func, value| {
            match func[value] {
                Inst::Get(var) => func[value] = Inst::Copy(read(func, current[var], var)),
                Inst::Set(var, new) => {
                    undo.push((block, var, current[var].replace(func.resolve(new))))
                }
                Inst::Copy(original) => func[value] = Inst::Copy(func.resolve(original)),
                _ => {
                    func.map_operands(value, |func, it| func.resolve(it));
                    return true;
                }
            }
            false
        });
        func.map_exit_uses(block, |func, it| func.resolve(it));
        for at in func[block].edges.positions() {
            for &var in joined(func.edge(at).target) {
                let arg = read(func, current[var], var);
                func.add_arg(at, arg);
            }
        }
    }
}
