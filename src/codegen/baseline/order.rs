//! Puts the blocks that can run in reverse postorder, and tidies their edges on the way.
//!
//! The search takes a block's later successor first, so structured input keeps the order that it was
//! written in. Each edge that goes backwards in that order is taken to close a loop. That needs no
//! dominators, and is also true of the edges that close an irreducible cycle.
//!
//! Afterwards no edge leads to an empty block, and only the edge of a jump has arguments.

use crate::base::{Id, IdVec};
use crate::codegen::Label;
use crate::ir::{Block, Edge, Exit, Function, Inst, Value};

/// How many empty blocks one edge is taken past. It also ends the search in a cycle of them.
const MOST_SKIPPED: usize = 8;
/// An edge is not taken past a block that passes on more arguments than this, as it would copy them.
const MOST_COPIED_ARGUMENTS: usize = 4;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Unseen,
    /// The search is among its successors, so an edge to it goes backwards.
    Open,
    Done,
}

#[derive(Clone, Copy, Default)]
pub(in crate::codegen) struct BlockInfo {
    progress: Progress,
    /// A jump table names it.
    pub is_case: bool,
    /// How many more loops hold it than hold the block before it.
    pub deepening: i32,
    /// Its place in [`Order::blocks`].
    pub position: u32,
    /// If it heads a loop, the last block that goes back to it.
    latch: Option<Block>,
    /// The header that is laid out just after it.
    follower: Option<Block>,
}

enum Step {
    Enter(Block),
    Leave(Block),
}

#[derive(Default)]
pub(in crate::codegen) struct Order {
    pub blocks: Vec<Block>,
    pub infos: IdVec<Block, BlockInfo>,
    /// Each as its source and its target.
    pub back_edges: Vec<(Block, Block)>,
    /// The order in which the blocks are emitted.
    pub layout: Vec<Block>,
    steps: Vec<Step>,
    cold: Vec<Block>,
}

impl Order {
    pub fn find(&mut self, func: &mut Function) {
        self.blocks.clear();
        self.back_edges.clear();
        self.infos.reset(func.block_count(), BlockInfo::default());
        self.steps.push(Step::Enter(func.entry()));
        while let Some(step) = self.steps.pop() {
            match step {
                Step::Enter(block) if self.infos[block].progress == Progress::Unseen => {
                    self.enter(func, block);
                }
                Step::Enter(_) => {}
                Step::Leave(block) => {
                    self.infos[block].progress = Progress::Done;
                    self.blocks.push(block);
                }
            }
        }
        self.blocks.reverse();
        for (&block, position) in self.blocks.iter().zip(0..) {
            self.infos[block].position = position;
        }
        self.find_loops();
        self.lay_out(func);
    }

    #[inline]
    pub fn label(&self, block: Block) -> Label {
        Label::new(self.infos[block].position as usize)
    }

    #[inline]
    fn enter(&mut self, func: &mut Function, block: Block) {
        self.infos[block].progress = Progress::Open;
        self.steps.push(Step::Leave(block));
        tidy_exit(func, block);
        if self.infos.len() < func.block_count() {
            self.infos.resize(func.block_count(), BlockInfo::default());
        }
        match *func.edges(block) {
            [a, b] if matches!(func[block].exit, Exit::Branch(_)) => {
                self.reach(block, a.target.min(b.target));
                self.reach(block, a.target.max(b.target));
            }
            ref edges => {
                for edge in edges {
                    self.infos[edge.target].is_case |= func[block].exit != Exit::Jump;
                    self.reach(block, edge.target);
                }
            }
        }
    }

    #[inline]
    fn reach(&mut self, from: Block, to: Block) {
        match self.infos[to].progress {
            Progress::Unseen => self.steps.push(Step::Enter(to)),
            Progress::Open => self.back_edges.push((from, to)),
            Progress::Done => {}
        }
    }

    fn find_loops(&mut self) {
        for &(from, header) in &self.back_edges {
            let position = |block: Block| self.infos[block].position;
            if self.infos[header].latch.map(position) < Some(position(from)) {
                self.infos[header].latch = Some(from);
            }
        }
        for &(from, header) in &self.back_edges {
            if self.infos[header].latch == Some(from) {
                self.infos[header].deepening += 1;
                if let Some(&after) = self.blocks.get(self.infos[from].position as usize + 1) {
                    self.infos[after].deepening -= 1;
                }
            }
        }
    }

    /// Moves the blocks that rarely run to the end, and the test at the top of a loop to its bottom,
    /// so that each iteration takes one branch and not two.
    fn lay_out(&mut self, func: &Function) {
        self.layout.clear();
        for &block in &self.blocks {
            let info = self.infos[block];
            let data = &func[block];
            if let Some(latch) = info.latch
                && func[latch].exit == Exit::Jump
                && matches!(data.exit, Exit::Branch(_))
                && let end = self.infos[latch].position
                && (func.edges(block).iter()).any(|it| self.infos[it.target].position > end)
            {
                self.infos[latch].follower = Some(block);
                continue;
            }
            if (data.is_cold || data.exit == Exit::Trap) && block != func.entry() {
                self.cold.push(block);
            } else {
                self.layout.push(block);
            }
            self.layout.extend(info.follower);
        }
        self.layout.append(&mut self.cold);
    }
}

#[inline]
fn tidy_exit(func: &mut Function, block: Block) {
    if let Some(edge) = func.edge_taken(block, |it| func.as_bits(it)) {
        func.decide(block, edge);
    }
    for at in func[block].edges.positions() {
        if func[func.edge(at).target].body.is_empty() {
            skip_empty_blocks(func, block, at);
        }
    }
    // The first block is in no loop, and the survey looks for its `Set`s at the very end.
    if let Exit::Branch(condition) = func[block].exit
        && block != func.entry()
    {
        compare_last(func, block, condition);
    }
    if func[block].exit != Exit::Jump {
        for at in func[block].edges.positions() {
            if !func.edge(at).args.is_empty() {
                func.split_edge(at);
            }
        }
    }
}

/// Moves a branch's comparison past the `Set`s that end its block, so that the branch can fold it in.
#[inline]
fn compare_last(func: &mut Function, block: Block, condition: Value) {
    let body = func[block].body.positions();
    let is_passable =
        |&at: &usize| matches!(func[func.at(at)], Inst::Set(_, new) if new != condition);
    let Some(last) = body.clone().rfind(|at| !is_passable(at)) else {
        return;
    };
    if func.at(last) == condition && matches!(func[condition], Inst::Compare(..)) {
        for at in last + 1..body.end {
            func.set_at(at - 1, func.at(at));
            func.set_at(at, condition);
        }
    }
}

/// Takes the edge at this position past blocks that only jump, or only branch on what it passes them.
/// The second kind is where front ends join the two sides of `&&` and `||`.
fn skip_empty_blocks(func: &mut Function, block: Block, at: usize) {
    for _ in 0..MOST_SKIPPED {
        let edge = func.edge(at);
        let data = &func[edge.target];
        if !data.body.is_empty() || data.is_cold {
            return;
        }
        let is_short = |it: &Edge| it.args.len() <= MOST_COPIED_ARGUMENTS;
        let onward = match (data.exit, func.edges(edge.target)) {
            (Exit::Jump, &[onward]) if data.params.is_empty() && is_short(&onward) => onward,
            (Exit::Branch(condition), &[yes, no])
                if is_only_tested(func, edge.target, condition)
                    && is_short(&yes)
                    && is_short(&no) =>
            {
                let passed = func.arg(at, 0);
                match func.as_bits(passed) {
                    Some(0) => no,
                    Some(_) => yes,
                    None if func[block].exit == Exit::Jump => {
                        let edges = [yes, no].map(|it| func.copy_edge(it));
                        func.set_exit(block, Exit::Branch(passed), &edges);
                        return;
                    }
                    None => return,
                }
            }
            _ => return,
        };
        let onward = func.copy_edge(onward);
        func.set_edge(at, onward);
    }
}

/// Whether an empty block's one parameter has no use but as this condition. Until SSA is built, other
/// blocks can only have it through a variable, which the block would have to set.
fn is_only_tested(func: &Function, block: Block, condition: Value) -> bool {
    let is_constant = |edge: &Edge| func[edge.args].iter().all(|&it| func[it].is_constant());
    !func.is_swept && func.params(block) == [condition] && func.edges(block).iter().all(is_constant)
}
