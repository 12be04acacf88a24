//! Block layout: decides where the prologue goes, the order of the code, and which blocks to copy.
//!
//! It needs an allocated function and its frame, and leaves a [`Graph`] for emission. The graph has
//! a *node* for each block that has code, and for each edge that has moves or a prologue.
//!
//! Paths that need no frame get none (shrink-wrapping). Nodes are chained greedily along their
//! likeliest edges, loops are rotated so that they end in their test, and cold nodes go last.
//! Emission also asks which jumps to replace by a copy of their target (tail duplication).

use std::slice;

use super::{Frame, Op, Target};
use crate::base::{Id, IdVec, List, Pool, id};
use crate::codegen::mach::{Block, Constant, Function};
use crate::codegen::regalloc::{Allocation, Location, Move, Source};

/// An edge that takes no more than this share of its source's runs does not make its target warm.
const COLD_SHARE: f32 = 0.01;
/// The same, for an edge of a switch.
const COLD_CASE_SHARE: f32 = 1e-5;
/// A node may follow a predecessor if its unplaced predecessors together enter it no more often
/// than this share of that predecessor's edge.
const WAITING_SHARE: f32 = 0.3;
/// The rarer side of a branch goes before the join if it takes more than this share of the runs.
const SIDE_SHARE: f32 = 0.15;
/// A loop is rotated only if its latch runs more than this share of its header's runs.
const LATCH_SHARE: f32 = 0.3;

/// The top of a loop is aligned if the backward branches to it are more frequent than this, and
/// also bring more than this share of its runs.
const HOT: f32 = 3.0;
const SHARE_FROM_BELOW: f32 = 0.25;
/// The most bytes in a loop that is kept within one cache line.
const LONGEST_TIGHT_LOOP: u32 = 48;

/// The number of edges of a switch that is taken for an interpreter's dispatch.
const HANDLERS: std::ops::Range<usize> = 8..512;
/// The most instructions and moves in a block that is copied in the place of a jump.
const LONGEST_TAIL: usize = 3;

id! {
    /// A run of code with a label. Nodes are numbered in the order of their blocks.
    Node
}

/// The code that a node stands for.
#[derive(Clone, Copy)]
pub(super) enum Content {
    Block(Block),
    /// The moves and any prologue on the edge at this position in [`Function::edges`].
    Edge(usize),
}

#[derive(Clone, Copy)]
pub(super) struct NodeInfo {
    pub content: Content,
    pub frequency: f32,
    /// How often the node is entered from earlier nodes that are not yet placed.
    waiting: f32,
    /// The last node with a backward edge to this one.
    latch: Option<Node>,
    /// Whether a path from the entry reaches the node without taking a very rare edge.
    pub is_warm: bool,
    /// Whether a switch leads here.
    pub is_case: bool,
    /// Whether a hot backward branch leads here. Only [`Graph::mark_loop_tops`] sets it.
    pub is_loop_top: bool,
    /// A list in [`Graph::successors`].
    successors: List,
    is_placed: bool,
    is_switch: bool,
}

/// More copies of the prologue than this cost more than they save.
const MOST_PROLOGUES: usize = 2;

/// The blocks at the top of an interpreter's loop, which each of its handlers ends in a copy of.
pub(super) struct Dispatch {
    /// A block that tests and branches before the switch, if there is one.
    pub test: Option<Block>,
    pub switch: Block,
    pub switch_node: Node,
}

/// The layout of one function.
#[derive(Default)]
pub(super) struct Graph {
    pub nodes: IdVec<Node, NodeInfo>,
    /// The nodes, in the order in which to emit them.
    pub order: Vec<Node>,
    /// Whether each block runs after the prologue.
    pub has_frame: IdVec<Block, bool>,
    /// The first node that runs on entering each block. Empty blocks have no node of their own.
    pub at_block: IdVec<Block, Option<Node>>,
    /// The first node that runs on taking each edge.
    pub at_edge: Vec<Option<Node>>,
    /// The nodes that each node leads to, each with the frequency of its edge.
    successors: Pool<(Node, f32)>,
}

impl Graph {
    /// Lays out `func`, replacing the previous layout.
    pub fn build<T: Target>(
        &mut self,
        func: &Function,
        ops: &[Op<T>],
        allocation: &Allocation,
        frame: &Frame,
    ) {
        self.shrink_wrap(func, allocation, frame);
        self.make_nodes(func, ops, allocation);
        self.link(func);
        self.order.clear();
        for is_warm in [true, false] {
            for seed in self.nodes.ids() {
                if self.nodes[seed].is_placed || self.nodes[seed].is_warm != is_warm {
                    continue;
                }
                let mut next = Some(seed);
                while let Some(node) = next {
                    next = self.place(node);
                }
            }
        }
    }

    /// Finds the blocks that run with a frame: those that need one, and all that can follow them.
    fn shrink_wrap(&mut self, func: &Function, allocation: &Allocation, frame: &Frame) {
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
                let locations = &allocation.locations[inst.operands.positions()];
                inst.needs_frame
                    || any_move(allocation.before[at])
                    || locations.iter().any(|&it| is_framed(it))
            };
            let edge_needs = |&edge: &u32| any_move(allocation.on_edge[edge as usize]);
            if !has_frame[block]
                && (func.preds[info.preds].iter().any(edge_needs)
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
        // A block whose successors all have a frame may as well have it too, which needs fewer
        // copies of the prologue. Inside a loop that could put the prologue on every iteration.
        let mut prologues = 0;
        for (block, info) in func.blocks.entries().rev() {
            let edges = func.edges(block).iter();
            let framed = edges.filter(|edge| has_frame[edge.to]).count();
            has_frame[block] |=
                framed > 0 && framed == info.edges.len() && info.innermost.is_none();
            prologues += if has_frame[block] { 0 } else { framed };
        }
        if prologues > MOST_PROLOGUES {
            has_frame.fill(true);
        }
    }

    /// Makes the nodes, and fills in `at_block` and `at_edge`.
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
                is_case: false,
                is_loop_top: false,
                successors: List::EMPTY,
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
                let is_switch = matches!(ops[info.terminator()], Op::Switch(..));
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

    /// Returns the nodes that `node` leads to, each with the frequency of its edge.
    fn successors(&self, node: Node) -> &[(Node, f32)] {
        &self.successors[self.nodes[node].successors]
    }

    /// Sets each node's `successors`, `is_warm`, `is_case`, `waiting` and `latch`.
    fn link(&mut self, func: &Function) {
        self.successors.clear();
        self.nodes[Node::new(0)].is_warm = true;
        for node in self.nodes.ids() {
            let info = self.nodes[node];
            let first = self.successors.len();
            let (edges, targets) = match info.content {
                Content::Block(block) => {
                    let edges = func.blocks[block].edges;
                    (&func.edges[edges], &self.at_edge[edges.positions()])
                }
                Content::Edge(at) => {
                    let edge = &func.edges[at];
                    (
                        slice::from_ref(edge),
                        slice::from_ref(&self.at_block[edge.to]),
                    )
                }
            };
            for (edge, &next) in edges.iter().zip(targets) {
                let Some(next) = next else { continue };
                self.successors.push((next, edge.frequency));
                let next_info = &mut self.nodes[next];
                next_info.is_case |= info.is_switch;
                let least = if info.is_switch {
                    COLD_CASE_SHARE
                } else {
                    COLD_SHARE
                };
                next_info.is_warm |= info.is_warm && edge.frequency > least * info.frequency;
                if next > node {
                    next_info.waiting += edge.frequency;
                } else {
                    next_info.latch = Some(node);
                }
            }
            self.nodes[node].successors = List::spanning(first..self.successors.len());
        }
    }

    /// Appends `node` to the order. Returns the node that should follow it, or `None` to end the
    /// chain.
    fn place(&mut self, node: Node) -> Option<Node> {
        self.order.push(node);
        let info = &mut self.nodes[node];
        info.is_placed = true;
        if info.is_switch {
            return None;
        }
        let successors = &self.successors[info.successors];
        for &(next, frequency) in successors {
            self.nodes[next].waiting -= frequency;
        }
        match *successors {
            [(header, _)] if self.nodes[header].is_placed => self.rotate_loop(header, node),
            [only] => self.follower(node, only, None),
            [first, second] if second.1 > first.1 => self.follower(node, second, Some(first)),
            [first, second] => self.follower(node, first, Some(second)),
            _ => None,
        }
    }

    /// Returns which successor should follow `node`, if either should. Each comes with the
    /// frequency of its edge.
    #[inline]
    fn follower(
        &self,
        node: Node,
        likelier: (Node, f32),
        other: Option<(Node, f32)>,
    ) -> Option<Node> {
        let info = &self.nodes[node];
        let is_open =
            |next: Node| !self.nodes[next].is_placed && self.nodes[next].is_warm == info.is_warm;
        // A join waits for its other predecessors, unless they are much rarer.
        let is_ready = |(next, frequency): (Node, f32)| {
            is_open(next) && self.nodes[next].waiting <= WAITING_SHARE * frequency
        };
        if is_ready(likelier) {
            return Some(likelier.0);
        }
        let other = other?;
        let is_worth = !is_open(likelier.0) || other.1 > SIDE_SHARE * info.frequency;
        (is_worth && is_ready(other)).then_some(other.0)
    }

    /// Rotates the nodes from `header` to `latch`, which has just been placed and jumps back to it.
    /// The last of them that can leave the loop moves to the end, so that an iteration takes one
    /// branch. Returns the node that should follow, if any.
    fn rotate_loop(&mut self, header: Node, latch: Node) -> Option<Node> {
        let last = self.nodes[header].latch?;
        let mut recent = self.order.iter().rev().take(32);
        let start = self.order.len() - 1 - recent.position(|&node| node == header)?;
        if self.nodes[latch].frequency <= LATCH_SHARE * self.nodes[header].frequency {
            return None;
        }
        let (at, exit) = (start..self.order.len() - 1).rev().find_map(|at| {
            let mut successors = self.successors(self.order[at]).iter().copied();
            let exit = successors.find(|&(next, _)| next > last && self.nodes[next].is_warm)?;
            (!self.nodes[self.order[at]].is_switch).then_some((at, exit))
        })?;
        let test = self.order[at];
        self.nodes[header].latch = None;
        self.order[start..].rotate_left(at + 1 - start);
        self.follower(test, exit, None)
    }

    /// Returns the block of a node, unless the node is an edge's.
    fn block_of(&self, node: Node) -> Option<Block> {
        match self.nodes[node].content {
            Content::Block(block) => Some(block),
            Content::Edge(_) => None,
        }
    }

    /// Marks the nodes that a hot backward branch goes to.
    pub fn mark_loop_tops(&mut self) {
        // No node is waiting any longer, so that field can add up the runs that come from below.
        self.nodes.iter_mut().for_each(|info| info.waiting = 0.0);
        for &node in self.order.iter().rev() {
            for &(next, frequency) in &self.successors[self.nodes[node].successors] {
                self.nodes[next].waiting += frequency;
            }
            let info = &mut self.nodes[node];
            info.is_loop_top = info.waiting > HOT.max(SHARE_FROM_BELOW * info.frequency);
        }
    }

    /// If `node` is in a short loop, returns an estimate of that loop's size in bytes.
    pub fn tight_loop_size<T: Target>(
        &self,
        func: &Function,
        ops: &[Op<T>],
        node: Node,
    ) -> Option<u32> {
        let block = match self.nodes[node].content {
            Content::Block(block) => block,
            Content::Edge(at) => func.edges[at].to,
        };
        let insts = func.loops[func.blocks[block].innermost?].insts.clone();
        let coded = ops[insts]
            .iter()
            .filter(|op| !matches!(op, Op::Keep | Op::Jump));
        let size = 4 * coded.take(LONGEST_TIGHT_LOOP as usize).count() as u32 + 4;
        (size <= LONGEST_TIGHT_LOOP).then_some(size)
    }

    /// Returns the block of `node` if it is better copied than jumped to: if it is a short return
    /// with a short epilogue, or a short test in a loop.
    pub fn short_tail<T: Target>(
        &self,
        func: &Function,
        ops: &[Op<T>],
        allocation: &Allocation,
        frame: &Frame,
        node: Node,
    ) -> Option<Block> {
        let block = self.block_of(node)?;
        let info = &func.blocks[block];
        let pays = match ops[info.terminator()] {
            Op::Branch(_) => info.innermost.is_some(),
            Op::Return => !self.has_frame[block] || frame.saved.len() <= 1,
            _ => false,
        };
        let moves = info.insts.positions().map(|at| allocation.before[at].len());
        let room = LONGEST_TAIL.checked_sub(info.insts.len())?;
        (pays && moves.sum::<usize>() <= room).then_some(block)
    }

    /// Recognises an interpreter's dispatch: a loop that starts at `node` with a short block that
    /// switches, or with a test and then such a block. Ending each handler in a copy of it saves a
    /// jump, and gives the branch predictor a separate indirect jump for each.
    pub fn dispatch<T: Target>(
        &self,
        func: &Function,
        ops: &[Op<T>],
        node: Node,
    ) -> Option<Dispatch> {
        let switch_at = |test: Option<Block>, switch_node: Node| {
            let switch = self.block_of(switch_node)?;
            let info = &func.blocks[switch];
            let is_dispatch = self.nodes[switch_node].is_switch
                && info.insts.len() <= 6
                && HANDLERS.contains(&info.edges.len());
            is_dispatch.then_some(Dispatch {
                test,
                switch,
                switch_node,
            })
        };
        let header = self.block_of(node)?;
        func.headed_by(header)?;
        let info = &func.blocks[header];
        if matches!(ops[info.terminator()], Op::Branch(_)) && info.insts.len() <= 2 {
            let mut successors = self.successors(node).iter();
            return successors.find_map(|&(next, _)| switch_at(Some(header), next));
        }
        switch_at(None, node)
    }
}
