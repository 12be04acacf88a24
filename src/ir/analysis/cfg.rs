//! The control-flow graph: the reachable blocks in reverse postorder, and their predecessors.

use std::ops::Range;

use crate::base::{Id, IdVec, Reused, reused};
use crate::ir::{Block, Function};

/// An edge into a block, with the predecessor that it comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pred {
    pub block: Block,
    edge: u32,
}

impl Pred {
    /// Returns the edge of a block that ends in a jump.
    pub fn of_jump(func: &Function, block: Block) -> Pred {
        let edge = func[block].edges.positions().start as u32;
        Pred { block, edge }
    }

    /// Returns the edge's position, as [`Function::edge`] takes it.
    #[inline]
    pub fn edge(self) -> usize {
        self.edge as usize
    }
}

#[derive(Clone, Copy)]
struct Node {
    /// The block's position in reverse postorder, or [`UNREACHABLE`].
    rank: u32,
    /// Where the block's edges start in `Cfg::preds`.
    first_pred: u32,
    pred_count: u32,
}

const UNREACHABLE: u32 = u32::MAX;

pub(crate) struct Cfg {
    /// The reachable blocks in reverse postorder. Each comes before its successors, except along
    /// back edges.
    pub order: Reused<Vec<Block>>,
    pub has_cycles: bool,
    nodes: Reused<IdVec<Block, Node>>,
    preds: Reused<Vec<Pred>>,
}

impl Cfg {
    pub fn new(func: &Function) -> Cfg {
        let unseen = Node {
            rank: UNREACHABLE,
            first_pred: 0,
            pred_count: 0,
        };
        let mut nodes = reused!(IdVec<Block, Node>, func.blocks.len(), unseen);
        let mut order = reused!(Vec<Block>);
        // `stack` holds the ancestors of `block` in the search, each with its edges that are left.
        let mut stack = reused!(Vec<(Block, Range<usize>)>);
        let mut block = func.entry();
        let mut edges = func[block].edges.positions();
        loop {
            // The search takes the last edge first, so that the order follows the input.
            if let Some(edge) = edges.next_back() {
                let target = func.edges[edge].target;
                nodes[target].pred_count += 1;
                if nodes[target].pred_count == 1 {
                    stack.push((block, edges));
                    block = target;
                    edges = func[target].edges.positions();
                }
            } else {
                order.push(block);
                let Some(parent) = stack.pop() else { break };
                (block, edges) = parent;
            }
        }
        order.reverse();

        // Each block is given a run of `preds`, which the next loop fills in.
        let mut total = 0;
        for (rank, &block) in order.iter().enumerate() {
            let count = nodes[block].pred_count;
            nodes[block] = Node {
                rank: rank as u32,
                first_pred: total,
                pred_count: 0,
            };
            total += count;
        }
        let placeholder = Pred {
            block: Block::new(0),
            edge: 0,
        };
        let mut preds = reused!(Vec<Pred>, total as usize, placeholder);
        let mut has_cycles = false;
        for (&block, rank) in order.iter().zip(0..) {
            for edge in func[block].edges.positions() {
                let node = &mut nodes[func.edges[edge].target];
                preds[(node.first_pred + node.pred_count) as usize] = Pred {
                    block,
                    edge: edge as u32,
                };
                node.pred_count += 1;
                has_cycles |= node.rank <= rank;
            }
        }
        Cfg {
            order,
            has_cycles,
            nodes,
            preds,
        }
    }

    /// Returns the edges that lead to `block` from reachable blocks, sorted by their source's rank.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Pred] {
        let node = self.nodes[block];
        &self.preds[node.first_pred as usize..][..node.pred_count as usize]
    }

    /// Returns the position of a reachable block in [`Cfg::order`].
    #[inline]
    pub fn rank(&self, block: Block) -> u32 {
        self.nodes[block].rank
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.nodes[block].rank != UNREACHABLE
    }

    /// Whether `block` is the target of a back edge, which comes from itself or a later block.
    /// Every cycle has such a block.
    #[inline]
    pub fn closes_cycle(&self, block: Block) -> bool {
        self.preds(block)
            .last()
            .is_some_and(|pred| self.rank(pred.block) >= self.rank(block))
    }
}
