//! Finds natural loops and their nesting. An irreducible cycle, with several entries, is not a
//! loop.
//!
//! Headers are visited from the inside out, and each loop's blocks are found by walking backwards
//! from its latches. A union-find forest lets that walk step over inner loops, as in Havlak's
//! algorithm.

use std::ops::Range;

use super::Cfg;
use crate::base::{IdVec, Reused, id, reused};
use crate::ir::{Block, Function, Value};

id! {
/// A natural loop. Inner loops have lower ids than the loops around them.
    Loop
}

#[derive(Clone, Debug)]
pub(crate) struct LoopInfo {
    pub header: Block,
    pub parent: Option<Loop>,
    /// The positions of its blocks in [`Loops::order`]. The header is the first.
    pub span: Range<u32>,
    /// How many levels of loops are nested in it. An innermost loop has zero.
    pub height: u32,
}

pub(crate) struct Loops {
    pub all: Reused<IdVec<Loop, LoopInfo>>,
    /// A reverse postorder in which the blocks of each loop stand together.
    pub order: Reused<Vec<Block>>,
    innermost: Reused<IdVec<Block, Option<Loop>>>,
    position: Reused<IdVec<Block, u32>>,
}

impl Loops {
    pub fn new(func: &Function) -> Loops {
        let cfg = &*func.cfg();
        let block_count = func.block_count();
        let mut loops = Loops {
            all: reused!(IdVec<Loop, LoopInfo>),
            order: reused!(Vec<Block>),
            innermost: reused!(IdVec<Block, Option<Loop>>, block_count, None),
            position: reused!(IdVec<Block, u32>, block_count, u32::MAX),
        };
        loops.order.extend_from_slice(&cfg.order);
        if !cfg.has_cycles {
            for (&block, at) in cfg.order.iter().zip(0..) {
                loops.position[block] = at;
            }
            return loops;
        }
        let dominators = &*func.dominators();
        let mut outermost = reused!(IdVec<Loop, Loop>);
        let mut work = reused!(Vec<Block>);
        for &header in cfg.order.iter().rev().filter(|&&it| cfg.closes_cycle(it)) {
            let preds = cfg.preds(header).iter().map(|pred| pred.block);
            work.extend(preds.filter(|&pred| dominators.dominates(header, pred)));
            if !work.is_empty() {
                loops.discover(cfg, header, &mut work, &mut outermost);
            }
        }
        loops.arrange(cfg);
        loops
    }

    /// Adds the loop of `header` by walking back from the latches in `work`. `outermost` is the
    /// union-find forest, which leads from a loop to the outermost one found around it so far. The
    /// new loop's span is left as `0..size`, for `arrange` to move.
    fn discover(
        &mut self,
        cfg: &Cfg,
        header: Block,
        work: &mut Vec<Block>,
        outermost: &mut IdVec<Loop, Loop>,
    ) {
        let this = self.all.push(LoopInfo {
            header,
            parent: None,
            span: 0..1,
            height: 0,
        });
        outermost.push(this);
        self.innermost[header] = Some(this);
        while let Some(mut block) = work.pop() {
            if let Some(found) = self.innermost[block] {
                let mut inner = found;
                while outermost[inner] != inner {
                    outermost[inner] = outermost[outermost[inner]];
                    inner = outermost[inner];
                }
                if inner == this {
                    continue;
                }
                outermost[inner] = this;
                self.all[inner].parent = Some(this);
                self.all[this].span.end += self.all[inner].span.end;
                self.all[this].height = self.all[this].height.max(self.all[inner].height + 1);
                block = self.all[inner].header;
            } else {
                self.innermost[block] = Some(this);
                self.all[this].span.end += 1;
            }
            work.extend(cfg.preds(block).iter().map(|pred| pred.block));
        }
    }

    /// Fills in `order`. When a loop's header comes up, the loop reserves a run of positions within
    /// the enclosing loop's run.
    fn arrange(&mut self, cfg: &Cfg) {
        let mut next_outside = 0;
        let mut next_inside = reused!(IdVec<Loop, u32>, self.all.len(), 0);
        for &block in &cfg.order {
            if let Some(this) = self.headed_by(block) {
                let LoopInfo { parent, span, .. } = &mut self.all[this];
                let next = parent.map_or(&mut next_outside, |parent| &mut next_inside[parent]);
                *span = *next..*next + span.end;
                *next = span.end;
                next_inside[this] = span.start;
            }
            let next = self.innermost[block].map_or(&mut next_outside, |it| &mut next_inside[it]);
            self.order[*next as usize] = block;
            self.position[block] = *next;
            *next += 1;
        }
    }

    /// Returns the innermost loop that contains `block`.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.innermost[block]
    }

    /// Returns the loop whose header is `block`.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost[block].filter(|&it| self.all[it].header == block)
    }

    /// Returns the position of a reachable block in [`Loops::order`].
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.position[block]
    }

    /// Returns the blocks that are in any loop, in order.
    pub fn inner_blocks(&self) -> impl Iterator<Item = Block> {
        let blocks = self.order.iter().copied();
        blocks.filter(|&block| self.innermost(block).is_some())
    }

    /// Returns the defining block of each value that is defined in a loop.
    pub fn defining_blocks(&self, func: &Function) -> Reused<IdVec<Value, Option<Block>>> {
        let mut blocks = reused!(IdVec<Value, Option<Block>>, func.values.len(), None);
        for block in self.inner_blocks() {
            func.defined_in(block)
                .for_each(|value| blocks[value] = Some(block));
        }
        blocks
    }

    /// Whether an edge from `block` to `target` leaves the innermost loop of `block`.
    #[inline]
    pub fn is_exit(&self, block: Block, target: Block) -> bool {
        self.innermost(block)
            .is_some_and(|it| !self.contains(it, target))
    }

    #[inline]
    pub fn contains(&self, this: Loop, block: Block) -> bool {
        self.all[this].span.contains(&self.position[block])
    }
}
