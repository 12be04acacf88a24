//! What the analysis of a loop has to know of the function around it. Each part is found when it is
//! first asked for.

use std::cell::OnceCell;

use super::Shape;
use crate::base::{HashMap, HashSet, Id, IdVec};
use crate::ir::{Block, Function, Inst, Value};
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
        match func[touch] {
            Inst::Load {
                access,
                address,
                offset,
            }
            | Inst::Store {
                access,
                address,
                offset,
                ..
            } => self
                .objects(func)
                .at(func, self.context, (address, offset), access.width.bytes()),
            _ => Object::Unknown,
        }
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

    /// The values that a loop stores, leaves behind, or tests other than as bounds of its counters;
    /// and all that those are computed from.
    pub(super) fn samples(&self, func: &Function, shape: &Shape) -> HashSet<Value> {
        let mut moving = HashSet::from_iter(func.params(shape.header()).iter().copied());
        let mut work = Vec::from_iter(self.outliving(func, shape).into_iter().map(|it| it.0));
        let mut sources = HashMap::<Value, Vec<Value>>::default();
        for (place, &block) in shape.blocks.iter().enumerate() {
            for &value in func.body(block) {
                match func[value] {
                    Inst::Store { value, .. } => work.push(value),
                    Inst::Load { .. } => {}
                    _ => func.for_each_operand(value, |it| {
                        sources.entry(value).or_default().push(it);
                        moving.extend(moving.contains(&it).then_some(value));
                    }),
                }
            }
            let is_bound = shape.ways_out.iter().any(|&way| {
                way.from == place && (block == shape.latch.block || shape.is_fatal(func, way))
            });
            func.for_each_exit_operand(block, |it| {
                work.extend((!is_bound || !moving.contains(&it)).then_some(it))
            });
            for edge in func.edges(block) {
                if !shape.blocks.contains(&edge.target) {
                    work.extend(&func[edge.args]);
                }
                for (&param, &arg) in func.params(edge.target).iter().zip(&func[edge.args]) {
                    sources.entry(param).or_default().push(arg);
                }
            }
        }
        let mut samples = HashSet::default();
        while let Some(value) = work.pop() {
            if samples.insert(value) {
                work.extend(sources.get(&value).into_iter().flatten());
            }
        }
        samples
    }
}

fn defined(func: &Function, block: Block) -> impl Iterator<Item = Value> {
    func.params(block).iter().chain(func.body(block)).copied()
}
