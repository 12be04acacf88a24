//! Emission: hands an allocated function to the target's emitter, in the order of its layout.
//!
//! It needs the [`Allocation`], the finished [`Frame`] and the layout [`Graph`], whose *nodes* are
//! the blocks and edges that have code. It adds the allocator's moves, the prologues and epilogues,
//! and a jump wherever a node's successor does not come next.

use super::layout::{Content, Graph, Node};
use super::variables::{self, Allocated, Ranges, Step};
use super::{Arrival, Emitter, Frame, Generator, Label, Op, Settings, Target, buffer};
use crate::base::{Id, List};
use crate::codegen::mach::{self, Constant};
use crate::codegen::regalloc::{Allocation, Location, Move, Source};
use crate::image::{Code, Row};
use crate::ir;
use crate::machine::{Class, PReg, Size};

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
    settings: &'a Settings<'a>,
    current: Node,
    /// Whether a short block is being duplicated. Its own jumps are then not replaced by copies.
    is_copying: bool,
    /// Whether the previous node ended in a copy of an interpreter's dispatch.
    has_dispatched: bool,
    /// The latest switch whose table was placed, and the table's address. An interpreter's is asked
    /// for again by each handler.
    last_table: Option<(mach::Block, Constant)>,
    has_positions: bool,
    /// If the function has variables, the start of each run of code, with any step that it makes.
    steps: Option<Vec<(Label, Option<Step>)>>,
}

/// Returns the code of the generator's function, which was selected from `source`.
pub(super) fn emit<T: Target>(
    generator: &mut Generator<T>,
    source: &ir::Function,
    settings: &Settings,
) -> Code {
    let registers = source
        .debug
        .as_ref()
        .map(|_| generator.allocatable(settings));
    let Generator {
        func,
        ops,
        values,
        frame,
        allocator,
        graph,
        buffer,
        ..
    } = generator;
    if settings.tunes_layout() && !func.loops.is_empty() {
        graph.mark_loop_tops();
    }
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
        settings,
        current: Node::new(0),
        is_copying: false,
        has_dispatched: false,
        last_table: None,
        has_positions: source.first_loc.is_some(),
        steps: (source.has_variables() && !settings.is_text).then(Vec::new),
    };
    emission.out.start_function(source, settings);
    for (at, &node) in graph.order.iter().enumerate() {
        let is_aligned = graph.nodes[node].is_loop_top && !emission.is_rare(node);
        let buffer = emission.out.buffer();
        // Aligning the code after a dispatch spreads an interpreter's handlers out. A branch
        // predictor tracks only a few branches in each run of bytes, and a handler has two or more.
        if std::mem::take(&mut emission.has_dispatched) {
            buffer.align(16, 7);
        }
        if is_aligned {
            // A tight loop is slower if it straddles two cache lines.
            match graph.tight_loop_size(func, ops, node) {
                Some(size) => buffer.align(CACHE_LINE, size - 1),
                None => buffer.align(16, 10),
            }
        }
        emission.node(node, graph.order.get(at + 1).copied());
    }
    emission.mark(None);
    let mut code = buffer::finish::<T>(&mut emission.out, settings.names());
    if let (Some(debug), Some(registers)) = (&source.debug, registers) {
        let frame = &emission.out.base_of(frame);
        let ranges = emission.steps.take().map_or_else(Ranges::default, |steps| {
            let buffer = emission.out.buffer();
            let steps = steps
                .array_windows()
                .filter_map(|&[(start, step), (end, _)]| {
                    Some((buffer.offset_of(start)..buffer.offset_of(end), step?))
                });
            let allocated = Allocated {
                source,
                debug,
                values,
                func,
                ops,
                allocation: allocator.allocation(),
                registers,
                names_setjmp: settings.callees.names_setjmp(source),
                has_frame: &graph.has_frame,
                frame,
            };
            allocated.ranges(steps)
        });
        code.scopes = variables::scopes(debug, frame, ranges);
    }
    code
}

fn label(node: Node) -> Label {
    Label::new(node.index())
}

impl<T: Target> Emission<'_, T> {
    /// Emits a node. Here and below, `next` is the node that the code would fall through to.
    fn node(&mut self, node: Node, next: Option<Node>) {
        self.current = node;
        self.out.buffer().bind(label(node));
        self.mark(None);
        let start = |this: &mut Self, has_frame| {
            this.out.start_block(has_frame);
            if this.graph.nodes[node].is_case {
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

    /// Notes what the code from here on does, if the function has variables.
    #[inline]
    fn mark(&mut self, step: Option<Step>) {
        if let Some(steps) = &mut self.steps {
            let here = self.out.buffer().new_label();
            self.out.buffer().bind(here);
            steps.push((here, step));
        }
    }

    /// Records the source position of the instruction at `at`, and emits the moves before it.
    #[inline(never)]
    fn locate_and_move(&mut self, at: usize) {
        self.out
            .buffer()
            .locate(self.func.insts[at].loc, self.source);
        let before = self.allocation.before[at];
        if !before.is_empty() {
            self.mark(Some(Step::Moves(at)));
            self.moves(before);
        }
        self.mark(Some(Step::Inst(at)));
    }

    fn landing_pad(&mut self, arrival: Arrival) {
        if self.settings.has_landing_pads() {
            self.out.landing_pad(arrival);
        }
    }

    /// Emits a block's instructions, each after its moves.
    fn block(&mut self, block: mach::Block, next: Option<Node>) {
        let info = &self.func.blocks[block];
        let body = info.insts.positions();
        let insts = self.func.insts[body.clone()]
            .iter()
            .zip(&self.ops[body.clone()]);
        let moves = self.allocation.before[body.clone()].iter();
        for (((inst, op), &before), at) in insts.zip(moves).zip(body) {
            if self.has_positions {
                self.locate_and_move(at);
            } else if !before.is_empty() {
                self.moves(before);
            }
            let operands = &self.allocation.locations[inst.operands.positions()];
            match *op {
                Op::Target(inst) => self.out.inst(inst, operands),
                Op::Enter => {
                    let first = self.first_row();
                    self.out.enter(self.frame, first);
                }
                Op::Keep => {}
                Op::Call(callee, freed, call) => {
                    self.out.call(callee);
                    if self.func.has_roots || self.frame.roots.is_some() {
                        self.map_roots(inst, call);
                    }
                    if inst.may_return_twice {
                        self.landing_pad(Arrival::SecondReturn);
                    }
                    if freed > 0 {
                        self.out.reclaim(freed);
                    }
                }
                _ => self.terminator(block, op, operands, next),
            }
        }
    }

    /// Records the stack map of the call just emitted.
    #[cold]
    fn map_roots(&mut self, inst: &mach::MachInst, call: ir::Value) {
        let pairs = self.func.split_roots(inst).1.positions();
        let spills = pairs
            .step_by(2)
            .map(|at| match self.allocation.locations[at] {
                Location::Spill(spill) => spill,
                Location::Reg(_) => unreachable!("a root is in a spill slot"),
            });
        let spills = Vec::from_iter(spills);
        self.out.map_roots(self.frame, call, &spills, self.settings);
    }

    /// Returns the first source position that any instruction has.
    fn first_row(&self) -> Option<Row> {
        self.source.first_loc?;
        let first = self.func.insts.iter().find_map(|inst| inst.loc);
        Some(self.source.place(first)?.row)
    }

    /// Emits the instruction that ends `block`.
    #[inline]
    fn terminator(
        &mut self,
        block: mach::Block,
        op: &Op<T>,
        operands: &[Location],
        next: Option<Node>,
    ) {
        let targets = &self.graph.at_edge[self.func.blocks[block].edges.positions()];
        let label_of = |edge: usize| label(targets[edge].expect("every edge leads to a node"));
        match *op {
            Op::Target(_) | Op::Enter | Op::Keep | Op::Call(..) => {
                unreachable!("it is no terminator")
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
            Op::Return => self.out.ret(self.graph.has_frame[block]),
            Op::SiblingCall(callee, freed) => {
                self.out
                    .sibling_call(callee, freed, self.graph.has_frame[block])
            }
            Op::Trap(code) => self.out.trap_with(code),
        }
    }

    /// Transfers control to a node: by falling through, by a copy of its code, or by a jump.
    #[inline]
    fn go(&mut self, to: Option<Node>, next: Option<Node>) {
        match to {
            Some(node) if to != next => self.jump_or_copy(node, next),
            _ => {}
        }
    }

    /// Whether a profile shows that a node is not worth padding or copies.
    fn is_rare(&self, node: Node) -> bool {
        let heat = self.source.feedback.heat;
        heat.is_some_and(|it| it.times(self.graph.nodes[node].frequency).is_rare())
    }

    /// Transfers control to a node that does not come next.
    fn jump_or_copy(&mut self, to: Node, next: Option<Node>) {
        if !self.settings.tunes_layout() || self.is_rare(self.current) {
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
        if let Some((last, address)) = self.last_table
            && last == block
        {
            return address;
        }
        let info = &self.func.blocks[block];
        let Op::Switch(table) = self.ops[info.terminator()] else {
            return constant;
        };
        let targets = &self.graph.at_edge[info.edges.positions()];
        let edges = self.source.tables[table].iter();
        let cases = edges.filter_map(|&edge| targets[edge as usize]);
        let labels = Vec::from_iter(cases.map(label));
        let address = Constant::Literal(self.out.buffer().jump_table(&labels) as i32);
        self.last_table = Some((block, address));
        address
    }

    /// If `steps` begin with the rest of a cycle of integer registers, which was broken by setting
    /// `first` aside in a float register, makes the cycle by exchanges, skips it, and returns true.
    #[cold]
    fn rotate(&mut self, aside: PReg, first: PReg, steps: &mut &[Move]) -> bool {
        let mut cycle = vec![first];
        for step in *steps {
            let last = cycle[cycle.len() - 1];
            match step.from {
                _ if step.to != Location::Reg(last) || last.class() != Class::Int => break,
                Source::At(Location::Reg(from)) if from == aside => {
                    cycle
                        .windows(2)
                        .for_each(|it| self.out.exchange(it[0], it[1], aside));
                    *steps = &steps[cycle.len()..];
                    return true;
                }
                Source::At(Location::Reg(from)) => cycle.push(from),
                _ => break,
            }
        }
        false
    }

    /// Emits a list of the allocator's moves.
    #[inline]
    fn moves(&mut self, moves: List) {
        let mut steps = &self.allocation.moves[moves];
        while let Some(step) = steps.split_off_first() {
            match (step.to, step.from) {
                (to, Source::At(from)) if step.size != Size::Scalar => {
                    self.out.move_vector(to, from, step.size)
                }
                (Location::Reg(to), Source::At(Location::Reg(from))) => {
                    if to.class() == from.class() || !self.rotate(to, from, &mut steps) {
                        self.out.copy(to, from);
                    }
                }
                (Location::Reg(to), Source::At(Location::Spill(from))) => self.out.reload(to, from),
                (Location::Spill(to), Source::At(Location::Reg(from))) => self.out.spill(to, from),
                (to, Source::Constant(vreg)) => match self.func.vregs[vreg].constant {
                    Some(Constant::Vector(id)) => {
                        let bits = self.func.vectors[id];
                        self.out
                            .materialize_vector(to, bits, step.size, self.settings);
                    }
                    Some(constant) => {
                        let constant = self.placed(constant);
                        self.out.materialize(to, constant);
                    }
                    None => unreachable!("only a constant is rematerialised"),
                },
                _ => unreachable!("the allocator makes no such move"),
            }
        }
    }
}
