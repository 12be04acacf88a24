//! The loops that the loop passes work on: innermost, with one way in and one way round, and with
//! nothing in them but arithmetic and plain accesses.

use super::Refusal;
use crate::ir::analysis::{Cfg, Loop, Loops, Pred};
use crate::ir::{Block, Exit, Function, Inst, Value};

/// In instructions. It bounds the depth of every search in a loop.
const LARGEST: usize = 500;

pub(in crate::opt) struct Shape {
    /// The header is the first and the latch the last. All other edges between them go forwards.
    pub blocks: Vec<Block>,
    /// For each, whether every round that gets so far passes it.
    pub is_always: Vec<bool>,
    pub entry: Pred,
    pub latch: Pred,
    pub ways_out: Vec<WayOut>,
    pub size: usize,
}

/// A block from which the loop can be left.
#[derive(Clone, Copy)]
pub(in crate::opt) struct WayOut {
    /// Its place in the loop.
    pub from: usize,
    /// If it branches, which of its edges stays in.
    pub staying: Option<usize>,
}

impl Shape {
    /// The header of each innermost loop, and its shape.
    pub fn all(func: &Function) -> Vec<(Block, Result<Shape, Refusal>)> {
        let cfg = &*func.cfg();
        if !cfg.has_cycles {
            return Vec::new();
        }
        let loops = &*func.loops();
        let innermost = loops.all.entries().filter(|it| it.1.height == 0);
        (innermost.map(|(this, info)| (info.header, Shape::of(func, cfg, loops, this)))).collect()
    }

    fn of(func: &Function, cfg: &Cfg, loops: &Loops, this: Loop) -> Result<Shape, Refusal> {
        let span = &loops.all[this].span;
        let blocks = &loops.order[span.start as usize..span.end as usize];
        let &[entry, latch] = cfg.preds(blocks[0]) else {
            return Err(Refusal::Tangled);
        };
        let mut size = 0;
        for &block in blocks {
            size += func.body(block).len() + 1;
            if size > LARGEST {
                return Err(Refusal::Large);
            } else if !func.body(block).iter().all(|&it| is_plain(func[it])) {
                return Err(Refusal::Effects);
            }
        }
        let (mut is_always, mut ways_out, mut furthest) = (Vec::new(), Vec::new(), span.start);
        for (from, &block) in blocks.iter().enumerate() {
            let here = loops.position(block);
            is_always.push(furthest <= here);
            for at in func[block]
                .edges
                .positions()
                .filter(|&it| it != latch.edge())
            {
                match loops.position(func.edge(at).target) {
                    to if !span.contains(&to) => {}
                    to if to <= here => return Err(Refusal::Tangled),
                    to => furthest = furthest.max(to),
                }
            }
            let stays = |edge: &crate::ir::Edge| loops.contains(this, edge.target);
            if !func.edges(block).iter().all(stays) {
                let is_branch = matches!(func[block].exit, Exit::Branch(_));
                let staying = func
                    .edges(block)
                    .iter()
                    .position(stays)
                    .filter(|_| is_branch);
                ways_out.push(WayOut { from, staying });
            }
        }
        Ok(Shape {
            blocks: blocks.to_vec(),
            is_always,
            entry,
            latch,
            ways_out,
            size,
        })
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    /// Its instructions, in order.
    pub fn values(&self, func: &Function) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|&it| func.body(it)).copied()
    }

    pub fn touches_memory(&self, func: &Function) -> bool {
        self.values(func)
            .any(|it| matches!(func[it], Inst::Load { .. } | Inst::Store { .. }))
    }

    /// Whether leaving by `way` ends the program.
    pub fn is_fatal(&self, func: &Function, way: WayOut) -> bool {
        let edges = func.edges(self.blocks[way.from]);
        way.staying
            .is_some_and(|it| func[edges[1 - it].target].exit == Exit::Trap)
    }
}

fn is_plain(inst: Inst) -> bool {
    match inst {
        Inst::Load { access, .. } | Inst::Store { access, .. } => !access.is_ordered(),
        Inst::Unary(..) | Inst::Binary(..) | Inst::Compare(..) | Inst::Select(..) => true,
        Inst::Overflows(..) | Inst::Fma(..) | Inst::Pair(..) | Inst::ThreadLocal(_) => true,
        _ => false,
    }
}
