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

/// A graph with more blocks climbs its tree by [`Shortcut`]s.
const LARGEST_CLIMBED: usize = 1024;

/// An ancestor, chosen so that any other is a logarithmic number of steps away (Myers, 1983).
#[derive(Clone, Copy)]
struct Shortcut {
    to: Block,
    /// In levels.
    length: u32,
}

type Shortcuts = IdVec<Block, Shortcut>;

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
        let none = Shortcut {
            to: cfg.order[0],
            length: 0,
        };
        tree.refine(
            cfg,
            (block_count > LARGEST_CLIMBED).then(|| IdVec::filled(block_count, none)),
        );
        tree.number(cfg);
        let is_reducible = !cfg.has_cycles
            || cfg.order.iter().all(|&block| {
                let preds = cfg.preds(block).iter().rev();
                let mut back = preds.take_while(|pred| cfg.rank(pred.block) >= cfg.rank(block));
                back.all(|pred| tree.dominates(block, pred.block))
            });
        if !is_reducible {
            while tree.refine(cfg, None) {}
            tree.number(cfg);
        }
        tree
    }

    /// Makes each block's parent the common ancestor of its predecessors, and tells if any moved.
    fn refine(&mut self, cfg: &Cfg, mut shortcuts: Option<Shortcuts>) -> bool {
        let mut changed = false;
        for &block in &cfg.order[1..] {
            // Latest first: the ancestor then climbs once, however many predecessors there are.
            let preds = cfg.preds(block).iter().rev().map(|pred| pred.block);
            let known = preds.filter(|&pred| cfg.rank(pred) == 0 || self.parent(pred).is_some());
            let parent = known.reduce(|a, b| self.common_ancestor(cfg, shortcuts.as_ref(), a, b));
            changed |= std::mem::replace(&mut self.nodes[block].parent, parent) != parent;
            if let Some((shortcuts, parent)) = shortcuts.as_mut().zip(parent) {
                let (first, second) = (shortcuts[parent], shortcuts[shortcuts[parent].to]);
                shortcuts[block] = match first.length == second.length {
                    true => Shortcut {
                        to: second.to,
                        length: 2 * first.length + 1,
                    },
                    false => Shortcut {
                        to: parent,
                        length: 1,
                    },
                };
            }
        }
        changed
    }

    fn common_ancestor(
        &self,
        cfg: &Cfg,
        shortcuts: Option<&Shortcuts>,
        mut a: Block,
        mut b: Block,
    ) -> Block {
        while a != b {
            if cfg.rank(a) < cfg.rank(b) {
                (a, b) = (b, a);
            }
            let far = shortcuts
                .map(|it| it[a].to)
                .filter(|&it| cfg.rank(it) >= cfg.rank(b));
            a = far.or(self.parent(a)).unwrap_or(cfg.order[0]);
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
