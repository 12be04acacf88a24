//! Puts the reachable blocks in reverse postorder, finds their loops, and chooses their layout.
//!
//! The depth-first search takes a branch's later successor first, so structured input keeps the
//! order in which it was written. Each edge that goes backwards in this order is taken to close a
//! loop. That needs no dominators, and also covers irreducible cycles.
//!
//! The search tidies each terminator as it goes: it folds branches on literals, threads edges past
//! empty blocks, and splits edges so that only a jump passes arguments.

use crate::base::{Id, IdVec};
use crate::codegen::Label;
use crate::ir::{BinaryOp, Block, Edge, Exit, Function, Inst, Value};

/// An edge is threaded past at most this many empty blocks, which also ends a cycle of them.
const MOST_SKIPPED: usize = 8;
/// An edge is not threaded past a block that passes on more arguments than this, as they are
/// copied.
const MOST_COPIED_ARGUMENTS: usize = 4;

/// How far the search has got with a block.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Unseen,
    /// The search is among the block's successors, so an edge to it is a back edge.
    Open,
    Done,
}

#[derive(Clone, Copy, Default)]
pub(in crate::codegen) struct BlockInfo {
    progress: Progress,
    /// Whether a switch leads to the block.
    pub is_case: bool,
    /// The block's loop depth, less that of the block before it in the order.
    pub depth_change: i32,
    /// The block's index in [`Order::blocks`].
    pub position: u32,
    /// If the block is a loop header, the last block in the order that has a back edge to it.
    latch: Option<Block>,
    /// If the block is the latch of a rotated loop, the header that is laid out just after it.
    follower: Option<Block>,
}

/// An entry of the search's stack.
enum Step {
    Enter(Block),
    Leave(Block),
}

#[derive(Default)]
pub(in crate::codegen) struct Order {
    /// The reachable blocks, in reverse postorder.
    pub blocks: Vec<Block>,
    pub infos: IdVec<Block, BlockInfo>,
    /// The source and the target of each back edge.
    pub back_edges: Vec<(Block, Block)>,
    /// The order in which the blocks are emitted.
    pub layout: Vec<Block>,
    steps: Vec<Step>,
    /// A buffer for the blocks that go last in the layout.
    cold: Vec<Block>,
}

impl Order {
    /// Orders the blocks of `func`, and tidies its terminators.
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

    /// Returns the label of a reachable block in the code buffer.
    #[inline]
    pub fn label(&self, block: Block) -> Label {
        Label::new(self.infos[block].position as usize)
    }

    /// Visits a block for the first time, and queues its successors.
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

    /// Follows one edge.
    #[inline]
    fn reach(&mut self, from: Block, to: Block) {
        match self.infos[to].progress {
            Progress::Unseen => self.steps.push(Step::Enter(to)),
            Progress::Open => self.back_edges.push((from, to)),
            Progress::Done => {}
        }
    }

    /// Finds each header's latch, and takes the loop to be all the blocks from the one to the
    /// other.
    fn find_loops(&mut self) {
        for &(from, header) in &self.back_edges {
            let position = |block: Block| self.infos[block].position;
            if self.infos[header].latch.map(position) < Some(position(from)) {
                self.infos[header].latch = Some(from);
            }
        }
        for &(from, header) in &self.back_edges {
            if self.infos[header].latch == Some(from) {
                self.infos[header].depth_change += 1;
                if let Some(&after) = self.blocks.get(self.infos[from].position as usize + 1) {
                    self.infos[after].depth_change -= 1;
                }
            }
        }
    }

    /// Chooses the layout. Blocks that rarely run go last. A header that tests for the loop's exit
    /// goes after its latch, so that each iteration takes one branch and not two.
    fn lay_out(&mut self, func: &Function) {
        self.layout.clear();
        for &block in &self.blocks {
            let info = self.infos[block];
            let data = &func[block];
            if let Some(latch) = info.latch
                && func[latch].exit == Exit::Jump
                && matches!(data.exit, Exit::Branch(_))
                && let end = self.infos[latch].position
                && func
                    .edges(block)
                    .iter()
                    .any(|it| self.infos[it.target].position > end)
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

/// Simplifies a block's terminator and its edges.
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
    if let Exit::Branch(condition) = func[block].exit
        && let Inst::Compare(_, a, b) = func[condition]
    {
        if [a, b].iter().any(|&it| matches!(func[it], Inst::StackSave)) {
            check_stack_last(func, block, condition);
        } else if block != func.entry() {
            // The entry block is in no loop, so there it is not worth the time.
            compare_last(func, block, condition);
        }
    }
    if func[block].exit != Exit::Jump {
        for at in func[block].edges.positions() {
            if !func.edge(at).args.is_empty() {
                func.split_edge(at);
            }
        }
    }
}

/// Moves a branch's comparison past the `Set`s that end its block, so that the branch can fold it
/// in.
#[inline]
fn compare_last(func: &mut Function, block: Block, condition: Value) {
    let body = func[block].body.positions();
    let is_passable =
        |&at: &usize| matches!(func[func.at(at)], Inst::Set(_, new) if new != condition);
    let Some(last) = body.clone().rfind(|at| !is_passable(at)) else {
        return;
    };
    if func.at(last) == condition {
        for at in last + 1..body.end {
            func.set_at(at - 1, func.at(at));
            func.set_at(at, condition);
        }
    }
}

/// Works as [`compare_last`] does for a check of the stack's limit. The `stacksave` and the load of
/// the limit move too, so that all of them fold into one comparison.
#[cold]
fn check_stack_last(func: &mut Function, block: Block, condition: Value) {
    /// The most instructions that move: a sum, a load, the `stacksave` and the comparison.
    const LONGEST_CHECK: usize = 4;
    let mut body = func.body(block).to_vec();
    let assigned = |&it: &Value| match func[it] {
        Inst::Set(_, new) => Some(new),
        _ => None,
    };
    let assigned = Vec::from_iter(body.iter().rev().map_while(assigned));
    let end = body.len() - assigned.len();
    let can_move = |&&value: &&Value| {
        let is_part = match func[value] {
            Inst::Load { access, .. } => !access.is_ordered() && !access.is_trapping(),
            Inst::StackSave | Inst::Binary(BinaryOp::Add, ..) => true,
            _ => value == condition,
        };
        is_part && !assigned.contains(&value)
    };
    let latest = body[..end].iter().rev().take(LONGEST_CHECK);
    let count = latest.take_while(can_move).count();
    body[end - count..].rotate_left(count);
    func.set_body(block, &body);
}

/// Threads the edge at position `at` of `block` past empty blocks that only jump, or only branch on
/// what the edge passes them. Front ends make the second kind to join the sides of `&&` and `||`.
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

/// Returns whether an empty block's only parameter has no use but as `condition`. Before SSA is
/// built, another block could only get it through a variable, which this block would have to set.
fn is_only_tested(func: &Function, block: Block, condition: Value) -> bool {
    let is_constant = |edge: &Edge| func[edge.args].iter().all(|&it| func[it].is_constant());
    !func.is_swept && func.params(block) == [condition] && func.edges(block).iter().all(is_constant)
}
