//! The dominator tree, built as in Cooper, Harvey and Kennedy, "A Simple, Fast Dominance
//! Algorithm".
//!
//! One pass in reverse postorder is exact if the graph is reducible, which the numbered tree shows
//! at once. Only for an irreducible graph are the passes repeated to a fixed point.

use super::Cfg;
use crate::base::{IdVec, Reused, reused};
use crate::ir::Block;

#[derive(Clone, Copy, Default)]
struct Node {
    parent: Option<Block>,
    /// The block's position in the preorder. Its subtree takes `size` positions from there.
    first: u32,
    size: u32,
}

/// A graph with more blocks than this uses [`Shortcut`]s to find common ancestors.
const LARGEST_CLIMBED: usize = 1024;

/// A skew-binary jump pointer (Myers, 1983): an ancestor that is chosen so that any other ancestor
/// is a logarithmic number of steps away.
#[derive(Clone, Copy)]
struct Shortcut {
    to: Block,
    /// How many levels of the tree it skips.
    length: u32,
}

type Shortcuts = IdVec<Block, Shortcut>;

pub(crate) struct Dominators {
    /// The tree in preorder. Siblings keep their reverse postorder, so a block still comes after
    /// its predecessors, except along back edges.
    pub preorder: Reused<Vec<Block>>,
    nodes: Reused<IdVec<Block, Node>>,
}

impl Dominators {
    pub fn new(cfg: &Cfg, block_count: usize) -> Dominators {
        let nodes = reused!(IdVec<Block, Node>, block_count, Node::default());
        let mut tree = Dominators {
            preorder: reused!(Vec<Block>, cfg.order.len(), cfg.order[0]),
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

    /// Makes each block's parent the common ancestor of its predecessors. Returns whether any
    /// parent changed.
    fn refine(&mut self, cfg: &Cfg, mut shortcuts: Option<Shortcuts>) -> bool {
        let mut changed = false;
        for &block in &cfg.order[1..] {
            let parent = match cfg.preds(block) {
                [only] => Some(only.block),
                // Taking the latest predecessor first means that the tree is climbed only once.
                preds => {
                    let preds = preds.iter().rev().map(|pred| pred.block);
                    let known =
                        preds.filter(|&pred| cfg.rank(pred) == 0 || self.parent(pred).is_some());
                    known.reduce(|a, b| self.common_ancestor(cfg, shortcuts.as_ref(), a, b))
                }
            };
            changed |= std::mem::replace(&mut self.nodes[block].parent, parent) != parent;
            if let Some((shortcuts, parent)) = shortcuts.as_mut().zip(parent) {
                let first = shortcuts[parent];
                let second = shortcuts[first.to];
                shortcuts[block] = if first.length == second.length {
                    Shortcut {
                        to: second.to,
                        length: 2 * first.length + 1,
                    }
                } else {
                    Shortcut {
                        to: parent,
                        length: 1,
                    }
                };
            }
        }
        changed
    }

    /// Returns the nearest block that dominates both, in the tree as it stands.
    fn common_ancestor(
        &self,
        cfg: &Cfg,
        shortcuts: Option<&Shortcuts>,
        mut a: Block,
        mut b: Block,
    ) -> Block {
        while a != b {
            if cfg.rank(a) < cfg.rank(b) {
                std::mem::swap(&mut a, &mut b);
            }
            a = match shortcuts {
                Some(shortcuts) if cfg.rank(shortcuts[a].to) >= cfg.rank(b) => shortcuts[a].to,
                _ => self.parent(a).unwrap_or(b),
            };
        }
        a
    }

    /// Numbers the tree in preorder, so that dominance is a comparison of intervals.
    fn number(&mut self, cfg: &Cfg) {
        for &block in &cfg.order {
            self.nodes[block].size = 1;
        }
        // This loop leaves in `first` each block's distance from the end of its parent's subtree.
        // The next one turns that into a position.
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

    /// Returns the immediate dominator, which the entry block lacks.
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
