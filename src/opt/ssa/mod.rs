//! SSA construction, after Cytron and others: replaces variables with values and block parameters.
//!
//! Variables get parameters at their [`joins`]. One walk down the dominator tree then renames them
//! all together. It leaves no `Get`, no `Set`, no use of a copy, and no code in unreachable blocks.

mod joins;

use crate::base::{IdVec, List, Pool, reused};
use crate::ir::analysis::Dominators;
use crate::ir::{Access, Block, Function, Inst, SlotInfo, Value, Var};

/// Says which blocks may use the result of a `Get` or a copy, and so have to be rewritten.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Users {
    Anywhere,
    /// Only the blocks that have a `Get` or a `Set` may.
    AtSites,
}

/// Builds SSA form for all the variables of a function.
pub(super) fn construct(func: &mut Function) {
    let mut sites = Vec::new();
    for &block in &func.cfg().order {
        for &value in func.body(block) {
            if matches!(func[value], Inst::Get(_) | Inst::Set(..)) {
                sites.push((block, value));
            }
        }
    }
    construct_from(func, &sites, Users::Anywhere);
}

/// Works as [`construct`] does, for a caller that knows where the variables are mentioned.
///
/// `sites` has every `Get` and `Set`, and may have other values. Those of one block must be
/// together and in order, except that its `Set`s may come later than all its `Get`s.
pub(super) fn construct_from(func: &mut Function, sites: &[(Block, Value)], users: Users) {
    let mut joins = joins::find(func, sites);
    if !joins.in_memory.is_empty() {
        demote(func, sites, &joins.in_memory);
    }
    joins.params.sort_unstable();
    let mut vars = reused!(Pool<Var>);
    // Each block has the variables of its new parameters, and whether its body has to be rewritten.
    let mut blocks = reused!(IdVec<Block, (List, bool)>, func.block_count(), (List::EMPTY, users == Users::Anywhere));
    for group in joins.params.chunk_by(|a, b| a.0 == b.0) {
        let block = group[0].0;
        blocks[block].0 = vars.collect(group.iter().map(|&(_, var)| var));
        for &(_, var) in group {
            func.add_param(block, func.vars[var]);
        }
    }
    if users == Users::AtSites {
        sites.iter().for_each(|it| blocks[it.0].1 = true);
    }
    rename(
        func,
        &func.dominators(),
        |it| &vars[blocks[it].0],
        |it| blocks[it].1,
    );
    func.vars.clear();
    func.clear_unreachable_blocks();
}

/// Keeps these variables in memory: gives each a slot, and turns its mentions into loads and
/// stores.
#[cold]
fn demote(func: &mut Function, sites: &[(Block, Value)], vars: &[Var]) {
    let mut addresses = IdVec::filled(func.vars.len(), None);
    for &var in vars {
        let size = func.vars[var].bytes().max(8);
        let slot = func.slots.push(SlotInfo {
            is_demoted: true,
            ..SlotInfo::new(size, size.min(16))
        });
        addresses[var] = Some(func.slot_address(slot, 0));
    }
    for &(_, site) in sites {
        if let Inst::Get(var) | Inst::Set(var, _) = func[site]
            && let Some(address) = addresses[var]
        {
            let access = Access::plain(func.vars[var].width());
            func[site] = match func[site] {
                Inst::Set(_, value) => Inst::store(access, value, address, 0),
                _ => Inst::load(access, address, 0),
            };
        }
    }
}

/// Replaces each `Get` with the value that reaches it, and gives edges their new arguments.
/// `joined` gives the variables that a block's last parameters stand for.
fn rename<'a>(
    func: &mut Function,
    dominators: &Dominators,
    joined: impl Fn(Block) -> &'a [Var],
    has_users: impl Fn(Block) -> bool,
) {
    let mut current = reused!(IdVec<Var, Option<Value>>, func.vars.len(), None);
    // `undo` logs each assignment, with its block and the value before it, to be undone when the
    // walk leaves that block's subtree.
    let mut undo = reused!(Vec<(Block, Var, Option<Value>)>);
    // A variable that nothing has set reads as zero. Any value would do, but all its users must see
    // the same one.
    let read = |func: &mut Function, value: Option<Value>, var| {
        value.unwrap_or_else(|| func.zero(func.vars[var]))
    };
    for &block in &dominators.preorder {
        while let Some((_, var, earlier)) = undo.pop_if(|it| !dominators.dominates(it.0, block)) {
            current[var] = earlier;
        }
        let params = func.params(block).iter().rev();
        for (&param, &var) in params.zip(joined(block).iter().rev()) {
            undo.push((block, var, current[var].replace(param)));
        }
        if has_users(block) {
            func.set_simplified(block, false);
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
        }
        for at in func[block].edges.positions() {
            for &var in joined(func.edge(at).target) {
                let arg = read(func, current[var], var);
                func.add_arg(at, arg);
            }
        }
    }
}
