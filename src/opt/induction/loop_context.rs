//! What the analysis of a loop has to know about the function around it. Each part takes a walk
//! over the function, so it is computed once for all loops.

use std::cell::OnceCell;

use super::simple_loop::SimpleLoop;
use crate::base::{HashSet, IdVec};
use crate::ir::{Block, Function, Value};
use crate::opt::Context;
use crate::opt::alias::Objects;

pub(in crate::opt) struct LoopContext<'a> {
    pub context: &'a Context<'a>,
    /// The loops that the pass works on.
    loops: &'a [SimpleLoop],
    pub(super) objects: Objects<'a>,
    /// The values of those loops that are used outside them. They are found on demand.
    live_out: OnceCell<HashSet<Value>>,
}

impl<'a> LoopContext<'a> {
    pub fn new(func: &Function, context: &'a Context<'a>, loops: &'a [SimpleLoop]) -> Self {
        LoopContext {
            context,
            loops,
            objects: Objects::new(func, context),
            live_out: OnceCell::new(),
        }
    }

    /// Returns the values of a loop that blocks outside it use, each with its defining block.
    pub fn live_out(&self, func: &Function, simple_loop: &SimpleLoop) -> Vec<(Value, Block)> {
        let all = self.live_out.get_or_init(|| self.find_live_out(func));
        let mut values = Vec::new();
        for &block in &simple_loop.blocks {
            let used = func.defined_in(block).filter(|it| all.contains(it));
            values.extend(used.map(|value| (value, block)));
        }
        values
    }

    fn find_live_out(&self, func: &Function) -> HashSet<Value> {
        // Here a loop is named by its header.
        let mut block_loops = IdVec::<Block, _>::filled(func.block_count(), None);
        let mut value_loops = IdVec::<Value, _>::filled(func.values.len(), None);
        for simple_loop in self.loops {
            let header = Some(simple_loop.header());
            for &block in &simple_loop.blocks {
                block_loops[block] = header;
                func.defined_in(block)
                    .for_each(|it| value_loops[it] = header);
            }
        }
        let mut all = HashSet::default();
        for block in func.blocks() {
            func.for_each_use(block, |it| {
                if value_loops[it].is_some() && value_loops[it] != block_loops[block] {
                    all.insert(it);
                }
            });
        }
        all
    }
}
