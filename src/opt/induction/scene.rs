//! What the analysis of a loop has to know of the function around it. Each part is found when it is
//! first asked for.

use std::cell::OnceCell;

use super::Shape;
use crate::base::{HashSet, Id, IdVec};
use crate::ir::{Block, Function, Value};
use crate::opt::Context;
use crate::opt::alias::{Object, Objects};

pub(in crate::opt) struct Scene<'a> {
    pub context: &'a Context<'a>,
    shapes: &'a [Shape],
    objects: OnceCell<Objects>,
    /// The values of those loops that are used outside them.
    outliving: OnceCell<HashSet<Value>>,
}

impl<'a> Scene<'a> {
    pub fn new(context: &'a Context<'a>, shapes: &'a [Shape]) -> Scene<'a> {
        Scene {
            context,
            shapes,
            objects: OnceCell::new(),
            outliving: OnceCell::new(),
        }
    }

    pub(super) fn objects(&self, func: &Function) -> &Objects {
        self.objects.get_or_init(|| Objects::new(func))
    }

    /// What a load or store touches.
    pub(super) fn object(&self, func: &Function, touch: Value) -> Object {
        self.objects(func).accessed_by(func, self.context, touch)
    }

    /// The values of a loop that blocks outside it use, each with its own block.
    pub fn outliving(&self, func: &Function, shape: &Shape) -> Vec<(Value, Block)> {
        let all = self.outliving.get_or_init(|| {
            let mut headers = IdVec::<Block, _>::filled(func.block_count(), None);
            let mut homes = vec![None; func.values.len()];
            for shape in self.shapes {
                for &block in &shape.blocks {
                    headers[block] = Some(shape.header());
                    defined(func, block).for_each(|it| homes[it.index()] = headers[block]);
                }
            }
            let mut all = HashSet::default();
            for block in func.blocks() {
                func.for_each_use(block, |it| {
                    if homes[it.index()].is_some_and(|home| Some(home) != headers[block]) {
                        all.insert(it);
                    }
                });
            }
            all
        });
        let values = shape
            .blocks
            .iter()
            .flat_map(|&block| defined(func, block).map(move |it| (it, block)));
        values.filter(|it| all.contains(&it.0)).collect()
    }
}

fn defined(func: &Function, block: Block) -> impl Iterator<Item = Value> {
    func.params(block).iter().chain(func.body(block)).copied()
}
