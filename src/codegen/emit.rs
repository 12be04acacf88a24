//! Hands the laid-out function to the target's emitter, node by node.

use super::layout::{Content, Graph, Node};
use super::{Arrival, Emitter, Frame, Generator, Label, Op, Settings, Target, buffer};
use crate::base::{Id, IdVec, List};
use crate::codegen::mach;
use crate::codegen::regalloc::{Allocation, Location, Source};
use crate::image::{Binding, Code};
use crate::ir;

/// How often the top of a loop must run, for each call, to be worth aligning.
const HOT: f32 = 3.0;

/// The share of its runs that must come from the backward branch.
const SHARE_FROM_BELOW: f32 = 0.25;

/// How many ways a switch goes if it is an interpreter's.
const HANDLERS: std::ops::Range<usize> = 8..512;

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
    buffer.reset(source.symbol, graph.nodes.len(), settings.is_text);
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
    };
    let tops = if settings.tunes_layout() && !func.loops.is_empty() {
        loop_tops(func, graph)
    } else {
        Vec::new()
    };
    printer
        .out
        .buffer()
        .locate(source.first_loc, settings.debug);
    let info = &settings.symbols[source.symbol];
    // A linker may send a call between sections through an indirect jump.
    if info.binding != Binding::Local || info.is_addressed || info.is_kept || info.section.is_some()
    {
        printer.out.landing_pad(Arrival::Call);
    }
    for (at, &node) in graph.order.iter().enumerate() {
        if tops.get(at) == Some(&true) {
            printer.out.buffer().align(16, 10);
        }
        printer.node(node, graph.order.get(at + 1).copied());
    }
    buffer::finish::<T>(&mut printer.out)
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
        self.out.buffer().bind(label(node));
        let start = |this: &mut Self, has_frame| {
            this.out.start_block(has_frame);
            if this.cases.binary_search(&node).is_ok() {
                this.out.landing_pad(Arrival::Switch);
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
            Op::Enter => self.enter(),
            Op::Call(callee) => {
                self.out.call(callee);
                if self.func.insts[at].may_return_twice {
                    self.out.landing_pad(Arrival::SecondReturn);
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
                let cases: Vec<_> = self.source.tables[table]
                    .iter()
                    .map(|&edge| label_of(edge as usize))
                    .collect();
                self.out.switch(operands, &cases, label_of(0));
            }
            Op::Return => self.out.ret(),
            Op::SiblingCall(callee) => self.out.sibling_call(callee),
            Op::Trap(code) => {
                self.out.buffer().note_trap(code);
                self.out.trap();
            }
        }
    }

    fn enter(&mut self) {
        for &(reg, slot, offset) in &self.frame.vector_saves {
            self.out.save_vector(reg, slot, offset);
        }
        // Debuggers take the second position of a function for the end of its prologue.
        let first = self.func.insts.iter().find_map(|inst| inst.loc);
        self.out.buffer().locate_afresh(first, self.settings.debug);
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
            }
            None => self.out.jump(label(to)),
        }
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

    #[inline]
    fn moves(&mut self, moves: List) {
        for step in &self.allocation.moves[moves] {
            match (step.to, step.from) {
                (Location::Reg(to), Source::At(Location::Reg(from))) => self.out.copy(to, from),
                (Location::Reg(to), Source::At(Location::Spill(from))) => self.out.reload(to, from),
                (Location::Spill(to), Source::At(Location::Reg(from))) => self.out.spill(to, from),
                (to, Source::Constant(vreg))
                    if let Some(constant) = self.func.vregs[vreg].constant =>
                {
                    self.out.materialize(to, constant);
                }
                _ => unreachable!("the allocator makes no such move"),
            }
        }
    }
}
