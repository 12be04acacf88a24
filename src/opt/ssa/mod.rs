//! Replaces variables with values and block parameters (Cytron and others' SSA construction).
//!
//! Variables get parameters at their [`joins`]. One walk down the dominator tree then renames them
//! all together, and leaves no copies.

mod joins;

use crate::base::{IdVec, List, Pool};
use crate::ir::analysis::Dominators;
use crate::ir::{Access, Block, Function, Inst, SlotInfo, Value, Var};

/// Which blocks may use what a `Get` gives, or a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Users {
    Anywhere,
    AtSites,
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
    construct_from(func, &sites, Users::Anywhere);
}

/// `sites` has every `Get` and `Set`, and may have other values. A block's `Get`s are together, as
/// are its `Set`s, and in their order.
pub(super) fn construct_from(func: &mut Function, sites: &[(Block, Value)], users: Users) {
    let mut joins = joins::find(func, sites);
    if !joins.in_memory.is_empty() {
        demote(func, sites, &joins.in_memory);
    }
    joins.params.sort_unstable();
    let mut vars = Pool::with_capacity(joins.params.len());
    let mut blocks = IdVec::filled(func.block_count(), (List::EMPTY, users == Users::Anywhere));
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

/// Gives each of these variables a slot.
#[cold]
fn demote(func: &mut Function, sites: &[(Block, Value)], vars: &[Var]) {
    let mut addresses = IdVec::filled(func.vars.len(), None);
    for &var in vars {
        let slot = func.slots.push(SlotInfo {
            is_demoted: true,
            ..SlotInfo::new(8, 8)
        });
        addresses[var] = Some(func.slot_address(slot, 0));
    }
    for &(_, site) in sites {
        if let Inst::Get(var) | Inst::Set(var, _) = func[site]
            && let Some(address) = addresses[var]
        {
            let (access, offset) = (Access::plain(func.vars[var].width()), 0);
            func[site] = match func[site] {
                Inst::Set(_, value) => Inst::Store {
                    access,
                    value,
                    address,
                    offset,
                },
                _ => Inst::Load {
                    access,
                    address,
                    offset,
                },
            };
        }
    }
}

/// `joined` gives the variables behind a block's last parameters.
fn rename<'a>(
    func: &mut Function,
    dominators: &Dominators,
    joined: impl Fn(Block) -> &'a [Var],
    has_users: impl Fn(Block) -> bool,
) {
    let mut current = IdVec::<Var, Option<Value>>::filled(func.vars.len(), None);
    let mut undo: Vec<(Block, Var, Option<Value>)> = Vec::with_capacity(2 * func.vars.len());
    // A variable that nothing has set is zero. Any value would do, but all its users must see the same.
    let read = |func: &mut Function, value: Option<Value>, var| {
        value.unwrap_or_else(|| func.bits(0, func.vars[var]))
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
        if has_users(block) {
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
