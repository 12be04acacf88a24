//! The dominator tree, after Cooper, Harvey and Kennedy.
//!
//! One round in reverse postorder is exact unless a cycle has two entries, which the numbered tree
//! shows at once; only then do the rounds go on to a fixed point.

use super::Cfg;
use crate::base::IdVec;
use crate::ir::Block;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: Option<Block>,
    /// The position in the preorder. The subtree takes the next `size` positions, this included.
    first: u32,
    size: u32,
}

pub(crate) struct Dominators {
    /// Each block, then all that it dominates. Siblings keep their reverse postorder, so a block
    /// still comes after its predecessors, back edges aside.
    pub preorder: Vec<Block>,
    nodes: IdVec<Block, Node>,
}

impl Dominators {
    pub fn new(cfg: &Cfg, block_count: usize) -> Dominators {
        let nodes = IdVec::filled(block_count, Node::default());
        let mut tree = Dominators {
            preorder: cfg.order.clone(),
            nodes,
        };
        tree.refine(cfg);
        tree.number(cfg);
        let is_reducible = cfg.order.iter().all(|&block| {
            let preds = cfg.preds(block).iter().rev();
            let mut back = preds.take_while(|pred| cfg.rank(pred.block) >= cfg.rank(block));
            back.all(|pred| tree.dominates(block, pred.block))
        });
        if !is_reducible {
            while tree.refine(cfg) {}
            tree.number(cfg);
        }
        tree
    }

    /// Makes each block's parent the common ancestor of its predecessors, and tells if any moved.
    fn refine(&mut self, cfg: &Cfg) -> bool {
        let mut changed = false;
        for &block in &cfg.order[1..] {
            // Latest first: the ancestor then climbs once, however many predecessors there are.
            let preds = cfg.preds(block).iter().rev().map(|pred| pred.block);
            let known = preds.filter(|&pred| cfg.rank(pred) == 0 || self.parent(pred).is_some());
            let parent = known.reduce(|a, b| self.common_ancestor(cfg, a, b));
            changed |= std::mem::replace(&mut self.nodes[block].parent, parent) != parent;
        }
        changed
    }

    fn common_ancestor(&self, cfg: &Cfg, mut a: Block, mut b: Block) -> Block {
        while a != b {
            let later = if cfg.rank(a) > cfg.rank(b) {
                &mut a
            } else {
                &mut b
            };
            *later = self.parent(*later).unwrap_or(cfg.order[0]);
        }
        a
    }

    fn number(&mut self, cfg: &Cfg) {
        cfg.order
            .iter()
            .for_each(|&block| self.nodes[block].size = 1);
        // First each block's distance from the end of its parent's subtree, then its position.
        for &block in cfg.order.iter().rev() {
            if let Some(parent) = self.parent(block) {
                self.nodes[parent].size += self.nodes[block].size;
                self.nodes[block].first = self.nodes[parent].size - 1;
            }
        }
        for &block in &cfg.order {
            if let Some(parent) = self.parent(block) {
                let Node { first, size, .. } = self.nodes[parent];
                self.nodes[block].first = first + size - self.nodes[block].first;
            }
            self.preorder[self.nodes[block].first as usize] = block;
        }
    }

    /// The immediate dominator.
    #[inline]
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent
    }

    /// Whether every path to `b` passes `a`. A block dominates itself. Both must be reachable.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.nodes[b].first.wrapping_sub(self.nodes[a].first) < self.nodes[a].size
    }
}
