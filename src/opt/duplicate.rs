//! Copies blocks within a function, as threading, rotation, unrolling and versioning do.
//!
//! A value of a copied block then has several definitions. Those that other blocks use go through
//! variables, and SSA construction works out where they meet.

use super::ssa;
use crate::base::{HashMap, Id, IdVec};
use crate::ir::{Block, Cloner, Function, Inst, Ty, UnaryOp, Value, Var};

/// The copies made so far. The function is in SSA form again once they are [reconciled](Self::reconcile).
pub(super) struct Copies {
    cloner: Cloner<'static>,
    /// Blocks that are copied together form a group, which is named by its first. Within one, each
    /// use already names the right definition.
    groups: IdVec<Block, Option<Block>>,
    /// The group of each value that has several definitions.
    origins: IdVec<Value, Option<Block>>,
    /// Each of those, with a block and the value that it has there.
    definitions: Vec<(Value, Block, Value)>,
}

impl Copies {
    pub fn new() -> Copies {
        Copies {
            cloner: Cloner::new(),
            groups: IdVec::default(),
            origins: IdVec::default(),
            definitions: Vec::new(),
        }
    }

    /// A copy of each block of a path, with edges from each to the next. Gives the first and the last.
    pub fn path(&mut self, func: &mut Function, path: &[Block]) -> (Block, Block) {
        self.cloner.restart(None);
        let mut ends: Option<(Block, Block)> = None;
        for (at, &original) in path.iter().enumerate() {
            let copy = self.cloner.header(func, original);
            self.fill(func, original, copy, original);
            if let Some((_, previous)) = ends {
                for edge in func[previous].edges.positions() {
                    if func.edge(edge).target == path[at] {
                        func.redirect(edge, copy);
                    }
                }
            }
            ends = Some((ends.map_or(copy, |it| it.0), copy));
        }
        ends.expect("a path has a block")
    }

    /// A copy of each block of a loop, in order.
    pub fn of_loop(&mut self, func: &mut Function, blocks: &[Block]) -> Vec<Block> {
        self.cloner.restart(None);
        let copies: Vec<_> = blocks
            .iter()
            .map(|&it| self.cloner.header(func, it))
            .collect();
        for (&original, &copy) in blocks.iter().zip(&copies) {
            self.cloner.rename_block(original, copy);
        }
        for (&original, &copy) in blocks.iter().zip(&copies) {
            self.fill(func, original, copy, blocks[0]);
        }
        copies
    }

    fn fill(&mut self, func: &mut Function, original: Block, copy: Block, group: Block) {
        self.cloner.fill(func, original, copy);
        self.join(func, &[original, copy], group);
        let values = |block| func.params(block).iter().chain(func.body(block));
        for (&value, &twin) in values(original).zip(values(copy)) {
            self.define(func, (value, original), (twin, copy));
        }
    }

    pub fn join(&mut self, func: &Function, blocks: &[Block], group: Block) {
        self.groups.resize(func.block_count(), None);
        blocks.iter().for_each(|&it| self.groups[it] = Some(group));
    }

    /// Says that a value, in a block that has [joined](Self::join) a group, has a twin in another.
    pub fn define(&mut self, func: &Function, (value, home): (Value, Block), twin: (Value, Block)) {
        if value.index() >= self.origins.len() {
            self.origins.resize(func.values.len(), None);
        }
        if self.origins[value].is_none() {
            self.origins[value] = self.groups[home];
            self.definitions.push((value, home, value));
        }
        self.definitions.push((value, twin.1, twin.0));
    }

    pub fn reconcile(mut self, func: &mut Function) {
        if self.definitions.is_empty() {
            return;
        }
        self.groups.resize(func.block_count(), None);
        let (mut vars, mut body) = (HashMap::<Value, Var>::default(), Vec::new());
        let mut sites = Vec::new();
        for block in func.blocks() {
            let mut is_needed = false;
            func.for_each_use(block, |it| is_needed |= self.is_foreign(it, block));
            if !is_needed {
                continue;
            }
            body.clear();
            for at in func[block].body.positions() {
                // An operand that is given twice must stay one value, as a vector's only one is.
                let (value, mut last) = (func.at(at), None);
                func.map_operands(value, |func, it| match last {
                    Some((operand, fetched)) if operand == it => fetched,
                    _ => {
                        let fetched = self.fetch(func, block, it, &mut vars, &mut body);
                        last.insert((it, fetched)).1
                    }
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
        if vars.is_empty() {
            return;
        }
        self.definitions.retain(|it| vars.contains_key(&it.0));
        self.definitions.sort_by_key(|it| it.1);
        for (value, block, twin) in self.definitions {
            let set = func.add(Inst::Set(vars[&value], twin), Ty::Void);
            func.append(block, set);
            sites.push((block, set));
        }
        ssa::construct_from(func, &sites, ssa::Users::AtSites);
    }

    #[inline]
    fn origin(&self, value: Value) -> Option<Block> {
        *self.origins.get(value.index())?
    }

    #[inline]
    fn is_foreign(&self, value: Value, block: Block) -> bool {
        self.origin(value)
            .is_some_and(|it| Some(it) != self.groups[block])
    }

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
        // A truncation costs nothing to repeat, and would otherwise be carried beside its long.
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
