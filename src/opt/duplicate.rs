//! Duplicates blocks within a function, for jump threading and for loop rotation, unrolling and
//! versioning.
//!
//! A value of a copied block then has several definitions, which breaks SSA form. To repair it,
//! each such value that is used in another block becomes a variable, and SSA construction works out
//! where its definitions meet.

use super::ssa;
use super::variables::repair_bindings;
use crate::base::{HashMap, Id, IdVec, Reused, reused};
use crate::ir::{Block, Cloner, Function, Inst, Ty, UnaryOp, Value, Var};

/// The copies made so far. The function is in SSA form again once they are
/// [reconciled](Self::reconcile).
pub(super) struct Copies {
    cloner: Cloner<'static>,
    /// Blocks that are copied together form a group, which is named by its first. Within one, each
    /// use already names the right definition.
    groups: Reused<IdVec<Block, Option<Block>>>,
    /// The group of the original definition of each value that has several.
    origins: Reused<IdVec<Value, Option<Block>>>,
    /// Every definition of those values: the original value, a block, and the value that stands for
    /// the original in that block.
    definitions: Reused<Vec<(Value, Block, Value)>>,
}

impl Copies {
    pub fn new() -> Copies {
        Copies {
            cloner: Cloner::new(),
            groups: reused!(IdVec<Block, Option<Block>>),
            origins: reused!(IdVec<Value, Option<Block>>),
            definitions: reused!(Vec<(Value, Block, Value)>),
        }
    }

    /// Copies each block of a path, with edges from each copy to the next. Returns the first and
    /// the last copy.
    pub fn path(&mut self, func: &mut Function, path: &[Block]) -> (Block, Block) {
        self.cloner.restart(None);
        let mut ends: Option<(Block, Block)> = None;
        for &original in path {
            let copy = self.cloner.empty_block(func, original);
            self.fill(func, original, copy, original);
            if let Some((_, previous)) = ends {
                for edge in func[previous].edges.positions() {
                    if func.edge(edge).target == original {
                        func.redirect(edge, copy);
                    }
                }
            }
            ends = Some((ends.map_or(copy, |it| it.0), copy));
        }
        ends.expect("a path has a block")
    }

    /// Copies the blocks of a loop, with the edges between them. Returns the copies in the same
    /// order.
    pub fn of_loop(&mut self, func: &mut Function, blocks: &[Block]) -> Vec<Block> {
        self.cloner.restart(None);
        let empty_copy = |&block| self.cloner.empty_block(func, block);
        let copies: Vec<_> = blocks.iter().map(empty_copy).collect();
        for (&original, &copy) in blocks.iter().zip(&copies) {
            self.cloner.rename_block(original, copy);
        }
        for (&original, &copy) in blocks.iter().zip(&copies) {
            self.fill(func, original, copy, blocks[0]);
        }
        copies
    }

    /// Fills in the copy of a block, and records the second definition of each of its values.
    fn fill(&mut self, func: &mut Function, original: Block, copy: Block, group: Block) {
        self.cloner.fill(func, original, copy);
        self.join(func, &[original, copy], group);
        for (value, twin) in func.defined_in(original).zip(func.defined_in(copy)) {
            self.define(func, (value, original), (twin, copy));
        }
    }

    /// Makes these blocks members of a group.
    pub fn join(&mut self, func: &Function, blocks: &[Block], group: Block) {
        self.groups.resize(func.block_count(), None);
        blocks.iter().for_each(|&it| self.groups[it] = Some(group));
    }

    /// Records that a value has a twin, which stands for it in another block. Each comes with its
    /// block, and the value's own must have [joined](Self::join) a group.
    pub fn define(
        &mut self,
        func: &Function,
        (value, block): (Value, Block),
        twin: (Value, Block),
    ) {
        if value.index() >= self.origins.len() {
            self.origins.resize(func.values.len(), None);
        }
        if self.origins[value].is_none() {
            self.origins[value] = self.groups[block];
            self.definitions.push((value, block, value));
        }
        self.definitions.push((value, twin.1, twin.0));
    }

    /// Restores SSA form. Each use outside a value's group becomes a `Get`, each definition gets a
    /// `Set`, and SSA construction does the rest.
    pub fn reconcile(mut self, func: &mut Function) {
        if self.definitions.is_empty() {
            return;
        }
        self.groups.resize(func.block_count(), None);
        let mut vars = reused!(HashMap<Value, Var>);
        let mut body = reused!(Vec<Value>);
        let mut sites = reused!(Vec<(Block, Value)>);
        for block in func.blocks() {
            let mut is_needed = false;
            func.for_each_use(block, |it| is_needed |= self.is_foreign(it, block));
            if !is_needed {
                continue;
            }
            body.clear();
            for at in func[block].body.positions() {
                let value = func.at(at);
                func.map_operands(value, |func, it| {
                    self.fetch(func, block, it, &mut vars, &mut body)
                });
                body.push(value);
            }
            func.map_exit_uses(block, |func, it| {
                self.fetch(func, block, it, &mut vars, &mut body)
            });
            func.set_body(block, &body);
            let gets = body.iter().filter(|&&it| matches!(func[it], Inst::Get(_)));
            sites.extend(gets.map(|&it| (block, it)));
        }
        if func.has_variables() {
            repair_bindings(func, &self.definitions, &vars);
        }
        if vars.is_empty() {
            return;
        }
        self.definitions.retain(|it| vars.contains_key(&it.0));
        self.definitions.sort_by_key(|it| it.1);
        for &(value, block, twin) in &self.definitions {
            let set = func.add(Inst::Set(vars[&value], twin), Ty::Void);
            func.append(block, set);
            sites.push((block, set));
        }
        ssa::construct_from(func, &sites, ssa::Users::AtSites);
    }

    /// Returns the group that defines `value`, if it has several definitions.
    #[inline]
    fn origin(&self, value: Value) -> Option<Block> {
        *self.origins.get(value.index())?
    }

    /// Whether a use of `value` in `block` may now see any of several definitions.
    #[inline]
    fn is_foreign(&self, value: Value, block: Block) -> bool {
        self.origin(value)
            .is_some_and(|it| Some(it) != self.groups[block])
    }

    /// Returns what `block` should use for `value`. If that is a `Get`, it is added to `body`.
    fn fetch(
        &self,
        func: &mut Function,
        block: Block,
        value: Value,
        vars: &mut HashMap<Value, Var>,
        body: &mut Vec<Value>,
    ) -> Value {
        if !self.is_foreign(value, block) {
            return value;
        }
        // A truncation costs nothing to repeat, and would otherwise need a parameter beside its
        // long's.
        if let Inst::Unary(UnaryOp::Truncate, long) = func[value]
            && self.origin(long) == self.origin(value)
        {
            let long = self.fetch(func, block, long, vars, body);
            return *body.push_mut(func.add(Inst::Unary(UnaryOp::Truncate, long), Ty::Word));
        }
        let ty = func.ty(value);
        let var = *vars.entry(value).or_insert_with(|| func.vars.push(ty));
        *body.push_mut(func.add(Inst::Get(var), ty))
    }
}
