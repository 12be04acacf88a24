//! Decides what goes where in the finished function.
//!
//! The graph laid out has a node for each block that does something and for each edge that has
//! moves or a prologue on it. Paths that need no frame get none (shrink-wrapping). Nodes are strung
//! along their likeliest edges, loops are turned so that they end in their test, and paths that
//! should not happen go last.

use super::{Frame, Op, Target};
use crate::base::{Id, IdVec, List, id};
use crate::codegen::mach::{Block, Constant, Function};
use crate::codegen::regalloc::{Allocation, Location, Move, Source};

// Each is a share of a node's runs.
/// Below this, what a node leads to is cold.
const COLD_SHARE: f32 = 0.01;
/// A node can come next while no more than this is still to arrive from elsewhere.
const WAITING_SHARE: f32 = 0.3;
/// The other side of a branch goes before the join if it has this much.
const SIDE_SHARE: f32 = 0.15;
/// A latch goes above its header if it brings this much.
const LATCH_SHARE: f32 = 0.3;

id! {
    /// Nodes are numbered in the order of their blocks.
    Node
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    Block(Block),
    /// By its position in [`Function::edges`].
    Edge(usize),
}

#[derive(Clone, Copy)]
pub(super) struct NodeInfo {
    pub content: Content,
    pub frequency: f32,
    /// How often it is entered from earlier nodes that are not yet placed.
    waiting: f32,
    /// The last node that goes back to it.
    latch: Option<Node>,
    pub is_warm: bool,
    is_placed: bool,
    is_switch: bool,
}

/// More copies of the prologue than this cost more than they save.
const MOST_PROLOGUES: usize = 2;

#[derive(Default)]
pub(super) struct Graph {
    pub nodes: IdVec<Node, NodeInfo>,
    pub order: Vec<Node>,
    pub has_frame: IdVec<Block, bool>,
    /// The first node that does anything on entering a block, and on taking an edge.
    pub at_block: IdVec<Block, Option<Node>>,
    pub at_edge: Vec<Option<Node>>,
}

impl Graph {
    pub fn build<T: Target>(
        &mut self,
        func: &Function,
        ops: &[Op<T>],
        allocation: &Allocation,
        frame: &Frame,
    ) {
        self.wrap(func, allocation, frame);
        self.make_nodes(func, ops, allocation);
        self.weigh(func);
        self.order.clear();
        for is_warm in [true, false] {
            for seed in self.nodes.ids() {
                let mut next = Some(seed)
                    .filter(|&it| !self.nodes[it].is_placed && self.nodes[it].is_warm == is_warm);
                while let Some(node) = next {
                    next = self.place(func, node);
                }
            }
        }
    }

    /// Finds the blocks that run with a frame: those that need one, and all that can follow them.
    fn wrap(&mut self, func: &Function, allocation: &Allocation, frame: &Frame) {
        let is_framed = |location| match location {
            Location::Reg(reg) => frame.saved.contains(reg),
            Location::Spill(_) => true,
        };
        let needs_frame = |step: &Move| {
            is_framed(step.to)
                || match step.from {
                    Source::At(location) => is_framed(location),
                    Source::Constant(vreg) => {
                        matches!(func.vregs[vreg].constant, Some(Constant::Slot(..)))
                    }
                }
        };
        let any_move = |moves: List| allocation.moves[moves].iter().any(needs_frame);
        let has_frame = &mut self.has_frame;
        has_frame.reset(func.blocks.len(), false);
        let mut work = Vec::new();
        for (block, info) in func.blocks.entries() {
            let inst_needs = |at: usize| {
                let inst = &func.insts[at];
                inst.needs_frame
                    || any_move(allocation.before[at])
                    || allocation.locations[inst.operands.positions()]
                        .iter()
                        .any(|&it| is_framed(it))
            };
            if !has_frame[block]
                && (func.preds[info.preds]
                    .iter()
                    .any(|&edge| any_move(allocation.on_edge[edge as usize]))
                    || info.insts.positions().any(inst_needs))
            {
                if block.index() == 0 || frame.is_made_on_entry() {
                    return has_frame.fill(true);
                }
                work.push(block);
            }
            while let Some(block) = work.pop() {
                if !std::mem::replace(&mut has_frame[block], true) {
                    work.extend(func.edges(block).iter().map(|edge| edge.to));
                }
            }
        }
        // Waiting gains nothing where every way on has a frame, except inside a loop.
        let mut prologues = 0;
        for (block, info) in func.blocks.entries().rev() {
            let framed = func
                .edges(block)
                .iter()
                .filter(|edge| has_frame[edge.to])
                .count();
            has_frame[block] |=
                framed > 0 && framed == info.edges.len() && info.innermost.is_none();
            prologues += if has_frame[block] { 0 } else { framed };
        }
        if prologues > MOST_PROLOGUES {
            has_frame.fill(true);
        }
    }

    fn make_nodes<T: Target>(&mut self, func: &Function, ops: &[Op<T>], allocation: &Allocation) {
        let Graph {
            nodes,
            has_frame,
            at_block,
            at_edge,
            ..
        } = self;
        nodes.clear();
        nodes.reserve(func.blocks.len() + func.edges.len());
        at_block.reset(func.blocks.len(), None);
        at_edge.clear();
        at_edge.resize(func.edges.len(), None);
        let mut add = |content, frequency, is_switch| {
            Some(nodes.push(NodeInfo {
                content,
                frequency,
                waiting: 0.0,
                latch: None,
                is_warm: false,
                is_placed: false,
                is_switch,
            }))
        };
        for (block, info) in func.blocks.entries() {
            let first = info.insts.positions().start;
            let is_empty = matches!(ops[first], Op::Jump) && allocation.before[first].is_empty();
            // A cycle of empty blocks must keep one of them.
            if !is_empty
                || matches!(func.edges(block), [edge] if edge.to <= block && at_block[edge.to].is_none())
            {
                let is_switch = matches!(ops[info.insts.positions().end - 1], Op::Switch(..));
                at_block[block] = add(Content::Block(block), info.frequency, is_switch);
            }
            for at in info.edges.positions() {
                let edge = &func.edges[at];
                if !allocation.on_edge[at].is_empty() || has_frame[edge.to] != has_frame[block] {
                    at_edge[at] = add(Content::Edge(at), edge.frequency, false);
                }
            }
        }
        for (block, info) in func.blocks.entries().rev() {
            let at = info.edges.positions().start;
            at_block[block] =
                at_block[block].or_else(|| at_edge[at].or(at_block[func.edges[at].to]));
        }
        for (at, node) in at_edge.iter_mut().enumerate() {
            *node = node.or(at_block[func.edges[at].to]);
        }
    }

    /// Where `node` leads, and how often.
    pub fn successors(&self, func: &Function, node: Node) -> impl Iterator<Item = (Node, f32)> {
        let content = self.nodes[node].content;
        let edges = match content {
            Content::Block(block) => func.blocks[block].edges.positions(),
            Content::Edge(at) => at..at + 1,
        };
        edges.filter_map(move |at| {
            let edge = &func.edges[at];
            let next = if let Content::Block(_) = content {
                self.at_edge[at]
            } else {
                self.at_block[edge.to]
            };
            Some((next?, edge.frequency))
        })
    }

    fn weigh(&mut self, func: &Function) {
        let mut successors = Vec::new();
        self.nodes[Node::new(0)].is_warm = true;
        for node in self.nodes.ids() {
            let info = self.nodes[node];
            successors.extend(self.successors(func, node));
            for (next, frequency) in successors.drain(..) {
                let next_info = &mut self.nodes[next];
                next_info.is_warm |=
                    info.is_warm && (info.is_switch || frequency > COLD_SHARE * info.frequency);
                if next > node {
                    next_info.waiting += frequency;
                } else {
                    next_info.latch = Some(node);
                }
            }
        }
    }

    /// Places `node`, and returns the one that should follow it.
    fn place(&mut self, func: &Function, node: Node) -> Option<Node> {
        self.nodes[node].is_placed = true;
        self.order.push(node);
        if self.nodes[node].is_switch {
            return None;
        }
        let mut pair = [None; 2];
        pair.iter_mut()
            .zip(self.successors(func, node))
            .for_each(|(slot, next)| *slot = Some(next));
        for (next, frequency) in pair.into_iter().flatten() {
            self.nodes[next].waiting -= frequency;
        }
        match pair {
            [Some((header, _)), None] if self.nodes[header].is_placed => {
                self.turn_loop(func, header, node)
            }
            _ => self.follower(node, pair),
        }
    }

    fn follower(&self, node: Node, mut pair: [Option<(Node, f32)>; 2]) -> Option<Node> {
        if let [Some(first), Some(second)] = pair
            && second.1 > first.1
        {
            pair.reverse();
        }
        let info = &self.nodes[node];
        let mut open = pair.into_iter().flatten().filter(|&(next, _)| {
            !self.nodes[next].is_placed && self.nodes[next].is_warm == info.is_warm
        });
        // A join waits for its other predecessors, unless they are much rarer.
        let is_ready = |&(next, frequency): &(Node, f32)| {
            self.nodes[next].waiting <= WAITING_SHARE * frequency
        };
        let likelier = open.next()?;
        let other = open
            .next()
            .filter(|other| other.1 > SIDE_SHARE * info.frequency);
        Some(likelier)
            .filter(is_ready)
            .or(other.filter(is_ready))
            .map(|(next, _)| next)
    }

    /// The nodes since `header` end in a jump back to it. If one of them can leave the loop, makes
    /// that one the last, so that going round takes one branch, and returns where it leaves to.
    fn turn_loop(&mut self, func: &Function, header: Node, latch: Node) -> Option<Node> {
        let last = self.nodes[header].latch?;
        let length = self
            .order
            .iter()
            .rev()
            .take(32)
            .position(|&node| node == header)?
            + 1;
        let start = self.order.len() - length;
        (self.nodes[latch].frequency > LATCH_SHARE * self.nodes[header].frequency).then_some(())?;
        let (at, exit) = (start..self.order.len() - 1).rev().find_map(|at| {
            let mut successors = self.successors(func, self.order[at]);
            let exit = successors.find(|&(next, _)| next > last && self.nodes[next].is_warm)?;
            (!self.nodes[self.order[at]].is_switch).then_some((at, exit))
        })?;
        let test = self.order[at];
        self.nodes[header].latch = None;
        self.order[start..].rotate_left(at + 1 - start);
        self.follower(test, [Some(exit), None])
    }
}
