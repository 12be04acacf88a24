//! Hands the laid-out function to the target's emitter, node by node.

use super::layout::{Content, Graph, Node};
use super::{Arrival, Emitter, Frame, Generator, Label, Op, Settings, Target, buffer};
use crate::base::{Id, IdVec, List};
use crate::codegen::mach::{self, Constant};
use crate::codegen::regalloc::{Allocation, Location, Source};
use crate::image::Code;
use crate::ir;
use crate::machine::Size;

/// How often the top of a loop must run, for each call, to be worth aligning.
const HOT: f32 = 3.0;

/// The share of its runs that must come from the backward branch.
const SHARE_FROM_BELOW: f32 = 0.25;

/// How many ways a switch goes if it is an interpreter's.
const HANDLERS: std::ops::Range<usize> = 8..512;

/// In instructions and moves.
const LONGEST_TAIL: usize = 3;

/// The bytes that a processor fetches at once.
const LINE: u32 = 64;
const LONGEST_TIGHT_LOOP: u32 = 48;

struct Printer<'a, T: Target> {
    out: T::Emitter<'a>,
    source: &'a ir::Function,
    func: &'a mach::Function,
    ops: &'a [Op<T>],
    allocation: &'a Allocation,
    graph: &'a Graph,
    frame: &'a Frame,
    /// The nodes that a jump table names, sorted.
    cases: Vec<Node>,
    settings: &'a Settings<'a>,
    current: Node,
    /// It is repeating a block in the place of a jump to it.
    is_copying: bool,
    /// The last node has ended in a copy of an interpreter's dispatch.
    has_dispatched: bool,
}

pub(super) fn emit<T: Target>(
    generator: &mut Generator<T>,
    source: &ir::Function,
    settings: &Settings,
) -> Code {
    let Generator {
        func,
        ops,
        frame,
        allocator,
        graph,
        buffer,
        ..
    } = generator;
    buffer.reset(source.symbol, graph.nodes.len(), settings);
    let out = T::Emitter::new(buffer, frame, settings);
    let mut printer = Printer::<T> {
        out,
        source,
        func,
        ops,
        allocation: allocator.allocation(),
        graph,
        frame,
        cases: cases(func, ops, graph),
        settings,
        current: Node::new(0),
        is_copying: false,
        has_dispatched: false,
    };
    let tops = if settings.tunes_layout() && !func.loops.is_empty() {
        loop_tops(func, graph)
    } else {
        Vec::new()
    };
    printer
        .out
        .start_function(source.symbol, source.first_loc, settings);
    for (at, &node) in graph.order.iter().enumerate() {
        // Predictors keep only a few branches for each run of bytes, and a handler has two or more.
        if std::mem::take(&mut printer.has_dispatched) {
            printer.out.buffer().align(16, 7);
        }
        if tops.get(at) == Some(&true) {
            match printer.tight_size(node) {
                Some(size) => printer.out.buffer().align(LINE, size - 1),
                None => printer.out.buffer().align(16, 10),
            }
        }
        printer.node(node, graph.order.get(at + 1).copied());
    }
    buffer::finish::<T>(&mut printer.out, settings.names())
}

fn cases<T: Target>(func: &mach::Function, ops: &[Op<T>], graph: &Graph) -> Vec<Node> {
    let switches = (func.blocks.iter())
        .filter(|it| matches!(ops[it.insts.positions().end - 1], Op::Switch(_)));
    let targets = switches.flat_map(|block| &graph.at_edge[block.edges.positions()]);
    let mut cases: Vec<_> = targets.flatten().copied().collect();
    cases.sort_unstable();
    cases
}

/// For each place in the order, whether a hot backward branch goes there.
fn loop_tops(func: &mach::Function, graph: &Graph) -> Vec<bool> {
    let mut tops = vec![false; graph.order.len()];
    let mut places = IdVec::<Node, Option<usize>>::filled(graph.nodes.len(), None);
    for (at, &node) in graph.order.iter().enumerate() {
        places[node] = Some(at);
        for (next, frequency) in graph.successors(func, node) {
            if let Some(top) = places[next].filter(|_| {
                frequency > HOT && frequency > SHARE_FROM_BELOW * graph.nodes[next].frequency
            }) {
                tops[top] = true;
            }
        }
    }
    tops
}

fn label(node: Node) -> Label {
    Label::new(node.index())
}

impl<T: Target> Printer<'_, T> {
    fn node(&mut self, node: Node, next: Option<Node>) {
        self.current = node;
        self.out.buffer().bind(label(node));
        let start = |this: &mut Self, has_frame| {
            this.out.start_block(has_frame);
            if this.cases.binary_search(&node).is_ok() {
                this.landing_pad(Arrival::Switch);
            }
        };
        match self.graph.nodes[node].content {
            Content::Edge(at) => {
                let edge = &self.func.edges[at];
                start(self, self.graph.has_frame[edge.from]);
                if self.graph.has_frame[edge.to] != self.graph.has_frame[edge.from] {
                    self.out.prologue();
                }
                self.moves(self.allocation.on_edge[at]);
                self.go(self.graph.at_block[edge.to], next);
            }
            Content::Block(block) => {
                let has_frame = self.graph.has_frame[block];
                start(self, has_frame && block.index() > 0);
                if has_frame && block.index() == 0 {
                    self.out.prologue();
                }
                self.block(block, next);
            }
        }
    }

    fn landing_pad(&mut self, arrival: Arrival) {
        if self.settings.has_landing_pads() {
            self.out.landing_pad(arrival);
        }
    }

    fn block(&mut self, block: mach::Block, next: Option<Node>) {
        let targets = &self.graph.at_edge[self.func.blocks[block].edges.positions()];
        for at in self.func.blocks[block].insts.positions() {
            self.out
                .buffer()
                .locate(self.func.insts[at].loc, self.settings.debug);
            self.moves(self.allocation.before[at]);
            self.inst(at, self.graph.has_frame[block], targets, next);
        }
    }

    #[inline]
    fn inst(&mut self, at: usize, has_frame: bool, targets: &[Option<Node>], next: Option<Node>) {
        let operands = &self.allocation.locations[self.func.insts[at].operands.positions()];
        let label_of = |edge: usize| label(targets[edge].expect("every edge leads to a node"));
        if has_frame && matches!(self.ops[at], Op::Return | Op::SiblingCall(_)) {
            self.out.epilogue();
        }
        match self.ops[at] {
            Op::Target(inst) => self.out.inst(inst, operands),
            Op::Enter => {
                let first = self.func.insts.iter().find_map(|inst| inst.loc);
                self.out.enter(self.frame, first, self.settings);
            }
            Op::Keep => {}
            Op::Call(callee) => {
                self.out.call(callee);
                if self.func.insts[at].may_return_twice {
                    self.landing_pad(Arrival::SecondReturn);
                }
            }
            Op::Jump => self.go(targets[0], next),
            Op::Branch(test) => {
                // The jump that may follow is best left to the edge that is taken less.
                let frequency =
                    |edge: usize| targets[edge].map(|node| self.graph.nodes[node].frequency);
                let when =
                    targets[1] == next || (targets[0] != next && frequency(0) >= frequency(1));
                self.out
                    .branch(test, operands, when, label_of(usize::from(!when)));
                self.go(targets[usize::from(when)], next);
            }
            Op::Switch(table) => {
                self.out
                    .switch(operands, self.source.tables[table].len(), label_of(0))
            }
            Op::Return => self.out.ret(),
            Op::SiblingCall(callee) => self.out.sibling_call(callee),
            Op::Trap(code) => self.out.trap_with(code),
        }
    }

    /// A guess at the bytes of a loop of one short block. Such a loop is slower if it straddles two lines.
    fn tight_size(&self, node: Node) -> Option<u32> {
        let Content::Block(block) = self.graph.nodes[node].content else {
            return None;
        };
        let ops = &self.ops[self.func.blocks[block].insts.positions()];
        let size = 4 * ops.iter().filter(|it| !matches!(it, Op::Keep)).count() as u32 + 4;
        (size <= LONGEST_TIGHT_LOOP
            && self
                .graph
                .successors(self.func, node)
                .any(|it| it.0 == node))
        .then_some(size)
    }

    fn go(&mut self, to: Option<Node>, next: Option<Node>) {
        let Some(to) = to.filter(|_| to != next) else {
            return;
        };
        match self.dispatch(to) {
            Some((test, (node, switch))) => {
                test.into_iter()
                    .for_each(|test| self.block(test, Some(node)));
                self.block(switch, None);
                self.has_dispatched = true;
            }
            None if let Some(block) = self.short_tail(to) => {
                self.is_copying = true;
                self.block(block, next);
                self.is_copying = false;
            }
            None => self.out.jump(label(to)),
        }
    }

    /// A block that is better repeated than jumped to: a short return, or a short test in a loop.
    fn short_tail(&self, node: Node) -> Option<mach::Block> {
        let Content::Block(block) = self.graph.nodes[node].content else {
            return None;
        };
        let (info, is_warm) = (
            &self.func.blocks[block],
            self.graph.nodes[self.current].is_warm,
        );
        let size = || {
            info.insts
                .positions()
                .map(|at| 1 + self.allocation.before[at].len())
                .sum::<usize>()
        };
        let is_worth = match self.ops[info.insts.positions().end - 1] {
            Op::Branch(_) => info.innermost.is_some(),
            Op::Return => !self.graph.has_frame[block] || self.frame.saved.len() <= 1,
            _ => false,
        };
        let is_short = info.insts.len() <= LONGEST_TAIL && size() <= LONGEST_TAIL;
        (self.settings.tunes_layout() && is_warm && !self.is_copying && is_worth && is_short)
            .then_some(block)
    }

    /// If a loop starts at `node` with a short block that switches, or with a test and then such a
    /// block: those. An interpreter's handlers each end in a copy of them, which saves a jump and
    /// gives the branch predictor one indirect jump for each.
    fn dispatch(&self, node: Node) -> Option<(Option<mach::Block>, (Node, mach::Block))> {
        let short = |node: Node| match self.graph.nodes[node].content {
            Content::Block(block) => {
                let info = &self.func.blocks[block];
                (info.insts.len() <= 6).then(|| (block, self.ops[info.insts.positions().end - 1]))
            }
            Content::Edge(_) => None,
        };
        let switch = |node| match short(node)? {
            (block, Op::Switch(..)) if HANDLERS.contains(&self.func.blocks[block].edges.len()) => {
                Some((node, block))
            }
            _ => None,
        };
        let (first, exit) = short(node).filter(|_| self.settings.tunes_layout())?;
        self.func.headed_by(first)?;
        match exit {
            Op::Branch(_) if self.func.blocks[first].insts.len() <= 2 => {
                let mut successors = self.graph.successors(self.func, node);
                Some((Some(first), successors.find_map(|(next, _)| switch(next))?))
            }
            _ => Some((None, switch(node)?)),
        }
    }

    fn placed(&mut self, constant: Constant) -> Constant {
        let Constant::Table(block) = constant else {
            return constant;
        };
        let info = &self.func.blocks[block];
        let Op::Switch(table) = self.ops[info.insts.positions().end - 1] else {
            return constant;
        };
        let targets = &self.graph.at_edge[info.edges.positions()];
        let cases = self.source.tables[table]
            .iter()
            .filter_map(|&it| targets[it as usize]);
        Constant::Literal(
            self.out
                .buffer()
                .jump_table(&Vec::from_iter(cases.map(label))) as i32,
        )
    }

    #[inline]
    fn moves(&mut self, moves: List) {
        for step in &self.allocation.moves[moves] {
            match (step.to, step.from) {
                (to, Source::At(from)) if step.size != Size::Scalar => {
                    self.out.move_vector(to, from, step.size)
                }
                (Location::Reg(to), Source::At(Location::Reg(from))) => self.out.copy(to, from),
                (Location::Reg(to), Source::At(Location::Spill(from))) => self.out.reload(to, from),
                (Location::Spill(to), Source::At(Location::Reg(from))) => self.out.spill(to, from),
                (to, Source::Constant(vreg))
                    if let Some(constant) = self.func.vregs[vreg].constant =>
                {
                    let constant = self.placed(constant);
                    self.out.materialize(to, constant);
                }
                _ => unreachable!("the allocator makes no such move"),
            }
        }
    }
}
