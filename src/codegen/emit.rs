//! Emission: hands an allocated function to the target's emitter, in the order of its layout.
//!
//! It needs the [`Allocation`], the finished [`Frame`] and the layout [`Graph`], whose *nodes* are
//! the blocks and edges that have code. It adds the allocator's moves, the prologues and epilogues,
//! and a jump wherever a node's successor does not come next.

use super::layout::{Content, Graph, Node};
use super::{Arrival, Emitter, Frame, Generator, Label, Op, Settings, Target, buffer};
use crate::base::{Id, List};
use crate::codegen::mach::{self, Constant};
use crate::codegen::regalloc::{Allocation, Location, Source};
use crate::image::Code;
use crate::ir;
use crate::machine::Size;

/// The bytes that a processor fetches at once.
const CACHE_LINE: u32 = 64;

/// The state of emitting one function.
struct Emission<'a, T: Target> {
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
    /// Whether a short block is being duplicated. Its own jumps are then not replaced by copies.
    is_copying: bool,
    /// Whether the previous node ended in a copy of an interpreter's dispatch.
    has_dispatched: bool,
}

/// Returns the code of the generator's function, which was selected from `source`.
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
    let mut emission = Emission::<T> {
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
        graph.loop_tops(func)
    } else {
        Vec::new()
    };
    emission
        .out
        .start_function(source.symbol, source.first_loc, settings);
    for (at, &node) in graph.order.iter().enumerate() {
        let buffer = emission.out.buffer();
        // This spreads an interpreter's handlers out. A branch predictor tracks only a few branches
        // in each run of bytes, and a handler has two or more.
        if std::mem::take(&mut emission.has_dispatched) {
            buffer.align(16, 7);
        }
        if tops.get(at) == Some(&true) {
            // A tight loop is slower if it straddles two cache lines.
            match graph.tight_loop_size(func, ops, node) {
                Some(size) => buffer.align(CACHE_LINE, size - 1),
                None => buffer.align(16, 10),
            }
        }
        emission.node(node, graph.order.get(at + 1).copied());
    }
    buffer::finish::<T>(&mut emission.out, settings.names())
}

/// Returns the nodes that any switch leads to, sorted.
fn cases<T: Target>(func: &mach::Function, ops: &[Op<T>], graph: &Graph) -> Vec<Node> {
    let is_switch = |block: &&mach::BlockInfo| matches!(ops[block.terminator()], Op::Switch(_));
    let switches = func.blocks.iter().filter(is_switch);
    let targets = switches.flat_map(|block| &graph.at_edge[block.edges.positions()]);
    let mut cases: Vec<_> = targets.flatten().copied().collect();
    cases.sort_unstable();
    cases
}

fn label(node: Node) -> Label {
    Label::new(node.index())
}

impl<T: Target> Emission<'_, T> {
    /// Emits a node. Here and below, `next` is the node that the code would fall through to.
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

    /// Emits a block's instructions, each after its moves.
    fn block(&mut self, block: mach::Block, next: Option<Node>) {
        let targets = &self.graph.at_edge[self.func.blocks[block].edges.positions()];
        for at in self.func.blocks[block].insts.positions() {
            let loc = self.func.insts[at].loc;
            self.out.buffer().locate(loc, self.settings.debug);
            self.moves(self.allocation.before[at]);
            self.inst(at, self.graph.has_frame[block], targets, next);
        }
    }

    /// Emits the instruction at position `at`. `targets` are the nodes that its block's edges lead
    /// to.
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
                // If neither successor comes next, the less frequent one takes the extra jump.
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

    /// Transfers control to a node: by falling through, by a copy of its code, or by a jump.
    fn go(&mut self, to: Option<Node>, next: Option<Node>) {
        let Some(to) = to else { return };
        if Some(to) == next {
            return;
        } else if !self.settings.tunes_layout() {
            return self.out.jump(label(to));
        }
        let graph = self.graph;
        if let Some(dispatch) = graph.dispatch(self.func, self.ops, to) {
            if let Some(test) = dispatch.test {
                self.block(test, Some(dispatch.switch_node));
            }
            self.block(dispatch.switch, None);
            self.has_dispatched = true;
        } else if graph.nodes[self.current].is_warm
            && !self.is_copying
            && let Some(block) =
                graph.short_tail(self.func, self.ops, self.allocation, self.frame, to)
        {
            self.is_copying = true;
            self.block(block, next);
            self.is_copying = false;
        } else {
            self.out.jump(label(to));
        }
    }

    /// If `constant` is the address of a jump table, adds the table to the literals and returns its
    /// address there. Returns any other constant as it is.
    fn placed(&mut self, constant: Constant) -> Constant {
        let Constant::Table(block) = constant else {
            return constant;
        };
        let info = &self.func.blocks[block];
        let Op::Switch(table) = self.ops[info.terminator()] else {
            return constant;
        };
        let targets = &self.graph.at_edge[info.edges.positions()];
        let edges = self.source.tables[table].iter();
        let cases = edges.filter_map(|&edge| targets[edge as usize]);
        let labels = Vec::from_iter(cases.map(label));
        Constant::Literal(self.out.buffer().jump_table(&labels) as i32)
    }

    /// Emits a list of the allocator's moves.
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
