//! The allocator's first stage: finds the live range of each virtual register.
//!
//! It needs a function in SSA form with its blocks in reverse postorder. It leaves each live range
//! as a list of sorted, disjoint spans of points. Instruction `i` reads at point `2i` and writes at
//! point `2i + 1`.
//!
//! Most registers live in one block, and one scan settles them. The others are traced backwards
//! from each use to their definition (liveness by path exploration), so the work is the size of the
//! answer. That can be quadratic, so once a budget is spent a register is taken to live from its
//! definition to its last use, and on through any cycle that holds that use.
//!
//! A constant can be rematerialised anywhere, so its live range is only the one span in which it is
//! worth holding in a register.

use crate::base::{Id, IdVec, List, Pool};
use crate::codegen::mach::{Block, Constraint, Function, LoopInfo, Operand, Role, VReg};
use crate::machine::Size;

/// The moment when an instruction reads, or the moment when it writes.
pub(super) type Point = u32;

// The budget of tracing, in edges followed: so many for each instruction, plus a fixed allowance.
const STEPS_PER_INST: usize = 64;
const LEAST_STEPS: usize = 1 << 20;

/// Returns the point at which an instruction reads its operands.
#[inline]
pub(super) fn reading(inst: usize) -> Point {
    2 * inst as Point
}

/// Returns the point at which an instruction writes its results.
#[inline]
pub(super) fn writing(inst: usize) -> Point {
    2 * inst as Point + 1
}

/// The points from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: Point,
    pub end: Point,
}

impl Span {
    #[inline]
    pub fn new(start: Point, end: Point) -> Span {
        Span { start, end }
    }

    /// Returns the points as indices.
    #[inline]
    pub fn points(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Returns the part of the span that lies in `scope`. The two must overlap.
    #[inline]
    pub fn within(self, scope: Span) -> Span {
        Span::new(self.start.max(scope.start), self.end.min(scope.end))
    }

    /// Returns all the points of a run of instructions.
    #[inline]
    pub fn of(insts: std::ops::Range<usize>) -> Span {
        Span::new(reading(insts.start), reading(insts.end))
    }

    #[inline]
    pub fn of_block(func: &Function, block: Block) -> Span {
        Span::of(func.blocks[block].insts.positions())
    }
}

/// What the scan learns about one virtual register.
#[derive(Clone, Copy, Default)]
struct Summary {
    /// The defining block, or `None` for a constant.
    block: Option<Block>,
    /// The part of the defining block in which the register is live, ignoring other blocks' uses.
    span: Span,
    /// The last use in another block, as an index into [`Liveness::far_uses`].
    far_use: Option<u32>,
    /// Whether the register is a block parameter or an edge's argument.
    is_on_edge: bool,
}

/// A use of a register outside its defining block.
#[derive(Clone, Copy)]
struct FarUse {
    block: Block,
    /// The point up to which the use keeps the register live.
    end: Point,
    /// The same register's previous such use.
    earlier: Option<u32>,
}

/// What tracing needs to know about a block.
#[derive(Clone, Copy)]
struct TracedBlock {
    span: Span,
    /// A list in [`Liveness::preds`].
    preds: List,
    /// Where the range of the register being traced ends in this block, or zero if the register is
    /// not live at the block's start.
    live_until: Point,
}

/// The live ranges of a function, and the buffers for finding them.
#[derive(Default)]
pub(super) struct Liveness {
    /// Each register's live range, as a list in `spans`.
    pub of: IdVec<VReg, List>,
    pub spans: Pool<Span>,
    summaries: IdVec<VReg, Summary>,
    far_uses: Vec<FarUse>,
    /// The instructions that have a tied definition, in order. The scan finds them for coalescing.
    pub tied: Vec<u32>,
    blocks: IdVec<Block, TracedBlock>,
    /// The blocks with a nonzero `live_until`, as a bit set, so that they can be read in order.
    entered: Vec<u64>,
    /// The source block of each edge of [`Function::preds`].
    preds: Pool<Block>,
    /// The predecessors of the blocks that tracing has entered but not yet left.
    work: Vec<List>,
    /// How many more edges tracing may follow.
    budget: usize,
}

impl Liveness {
    /// Finds the live range of every register of `func`.
    pub fn compute(&mut self, func: &Function) {
        self.scan(func);
        self.of.clear();
        self.spans.clear();
        self.of.reserve(func.vregs.len());
        self.spans.reserve(2 * func.vregs.len());
        self.entered.clear();
        self.entered.resize(func.blocks.len().div_ceil(64), 0);
        self.preds.clear();
        let source = |&edge: &u32| func.edges[edge as usize].from;
        self.preds.collect(func.preds.tail(0).iter().map(source));
        self.budget = STEPS_PER_INST * func.insts.len() + LEAST_STEPS;
        let mut cycle_ends = None;
        for vreg in func.vregs.ids() {
            let summary = self.summaries[vreg];
            let spans = match (summary.block, summary.far_use) {
                // An estimate could stretch a 256-bit vector past the end of vector code, which
                // destroys it. Such vectors die with their loop, so tracing them is cheap.
                (Some(block), Some(_))
                    if self.budget > 0 || func.vregs[vreg].size == Size::V256 =>
                {
                    self.trace(block, summary)
                }
                (Some(_), Some(_)) => {
                    let cycle_ends = cycle_ends.get_or_insert_with(|| find_cycle_ends(func));
                    self.estimate(cycle_ends, summary)
                }
                _ if summary.span.start < summary.span.end => self.spans.add(&[summary.span]),
                _ => List::EMPTY,
            };
            self.of.push(spans);
        }
    }

    /// Returns whether a register is a constant, or appears only in one block's instructions.
    #[inline]
    pub fn is_local(&self, vreg: VReg) -> bool {
        let summary = &self.summaries[vreg];
        summary.far_use.is_none() && !summary.is_on_edge
    }

    /// Fills in `summaries`, `far_uses`, `tied` and `blocks`, in one pass over the operands.
    fn scan(&mut self, func: &Function) {
        self.summaries.reset(func.vregs.len(), Summary::default());
        self.far_uses.clear();
        self.tied.clear();
        self.blocks.clear();
        for (block, info) in func.blocks.entries() {
            let whole = Span::of(info.insts.positions());
            self.blocks.push(TracedBlock {
                span: whole,
                preds: info.preds,
                live_until: 0,
            });
            // Whatever outlives a check is taken to be live in the check's own trap too. A hole
            // there would be of no use, and would cost each such register a span for each check.
            if info.edges.is_empty() && is_failure_of_previous(func, block) {
                self.blocks[Block::new(block.index() - 1)].span.end = whole.end;
            }
            let defined = |start, end| Summary {
                block: Some(block),
                span: Span { start, end },
                far_use: None,
                is_on_edge: false,
            };
            for &param in &func.params[info.params] {
                self.summaries[param] = defined(whole.start, whole.start);
                self.summaries[param].is_on_edge = true;
            }
            let insts = info.insts.positions();
            for (inst, details) in insts.clone().zip(&func.insts[insts]) {
                let next = reading(inst + 1);
                for &Operand { vreg, role, place } in &func.operands[details.operands] {
                    let is_fixed = matches!(place, Constraint::Fixed(_) | Constraint::Root);
                    let summary = &mut self.summaries[vreg];
                    if role.is_def() {
                        let start = match role {
                            Role::EarlyDef => reading(inst),
                            // A fixed result starts after the clobbers, so that a clobbered
                            // register can be planned for it. So does a root, which thus crosses
                            // no call.
                            _ if is_fixed => next,
                            _ => writing(inst),
                        };
                        *summary = defined(start, next);
                        if place == Constraint::Tied && self.tied.last() != Some(&(inst as u32)) {
                            self.tied.push(inst as u32);
                        }
                        continue;
                    }
                    let end = if role == Role::Use {
                        writing(inst)
                    } else {
                        next
                    };
                    if summary.block.is_some() || func.vregs[vreg].constant.is_none() {
                        self.add_use(vreg, block, end);
                    } else if !is_fixed {
                        // A constant that a loop uses is worth holding throughout the loop.
                        let span = match info.innermost.map(|it| &func.loops[it]) {
                            Some(innermost) if can_hold(func, innermost, vreg) => {
                                Span::of(innermost.insts.clone())
                            }
                            _ => Span::new(reading(inst), end),
                        };
                        self.cover(vreg, span);
                    }
                }
            }
            for edge in func.edges(block) {
                for &arg in func.args[edge.args].iter().flatten() {
                    if func.vregs[arg].constant.is_none() {
                        self.add_use(arg, block, whole.end);
                        self.summaries[arg].is_on_edge = true;
                    }
                }
            }
        }
    }

    /// Records a use in `block` that keeps `vreg` live up to `end`.
    #[inline]
    fn add_use(&mut self, vreg: VReg, block: Block, end: Point) {
        let summary = &mut self.summaries[vreg];
        if summary.block == Some(block) {
            summary.span.end = summary.span.end.max(end);
        } else {
            let earlier = summary.far_use.replace(self.far_uses.len() as u32);
            self.far_uses.push(FarUse {
                block,
                end,
                earlier,
            });
        }
    }

    /// Widens a constant's single span to include `span`.
    fn cover(&mut self, vreg: VReg, span: Span) {
        let known = &mut self.summaries[vreg].span;
        if known.end == 0 || span.start < known.start {
            known.start = span.start;
        }
        known.end = known.end.max(span.end);
    }

    /// Returns a live range of one span, which includes every span that tracing would find.
    fn estimate(&mut self, cycle_ends: &IdVec<Block, Point>, summary: Summary) -> List {
        let far_use = |at: Option<u32>| at.map(|at| self.far_uses[at as usize]);
        let uses = std::iter::successors(far_use(summary.far_use), |it| far_use(it.earlier));
        let end = uses
            .map(|it| it.end.max(cycle_ends[it.block]))
            .fold(0, Point::max);
        self.spans.add(&[Span::new(summary.span.start, end)])
    }

    /// Returns the exact live range of a register that outlives `origin`, its defining block.
    fn trace(&mut self, origin: Block, summary: Summary) -> List {
        let blocks = &mut *self.blocks;
        let entered = &mut *self.entered;
        let work = &mut self.work;
        let mut last = origin;
        let mut next = summary.far_use;
        while let Some(at) = next {
            let FarUse {
                block,
                end,
                earlier,
            } = self.far_uses[at as usize];
            let info = &mut blocks[block.index()];
            if info.live_until == 0 {
                entered[block.index() / 64] |= 1 << (block.index() % 64);
                work.push(info.preds);
            }
            info.live_until = info.live_until.max(end);
            last = last.max(block);
            next = earlier;
        }
        let mut steps = 0;
        while let Some(preds) = work.pop() {
            steps += preds.len();
            for &pred in self.preds[preds].iter().filter(|&&pred| pred != origin) {
                let info = &mut blocks[pred.index()];
                if std::mem::replace(&mut info.live_until, info.span.end) == 0 {
                    entered[pred.index() / 64] |= 1 << (pred.index() % 64);
                    last = last.max(pred);
                    work.push(info.preds);
                }
            }
        }
        self.budget = self.budget.saturating_sub(steps);

        // The definition dominates every block that was entered, so its span comes first.
        let first = self.spans.len();
        let mut open = Span::new(summary.span.start, blocks[origin.index()].span.end);
        let words = origin.index() / 64..last.index() / 64 + 1;
        for (word, bits) in words.clone().zip(&mut entered[words]) {
            let mut bits = std::mem::take(bits);
            while bits != 0 {
                let info = &mut blocks[word * 64 + bits.trailing_zeros() as usize];
                if open.end < info.span.start {
                    self.spans.push(open);
                    open.start = info.span.start;
                }
                open.end = std::mem::take(&mut info.live_until);
                bits &= bits - 1;
            }
        }
        self.spans.push(open);
        List::spanning(first..self.spans.len())
    }
}

/// Returns whether a block has nothing but a terminator with no operands, such as a trap, and only
/// the block before it leads to it.
fn is_failure_of_previous(func: &Function, block: Block) -> bool {
    let info = &func.blocks[block];
    let is_bare = info.insts.len() == 1 && info.operands.is_empty() && info.params.is_empty();
    is_bare
        && info.preds.len() == 1
        && func
            .preds(block)
            .all(|it| it.from.index() + 1 == block.index())
}

/// Returns whether a constant may stay in a register throughout a loop. One of 256 bits may do so
/// only if all of the loop is vector code.
#[inline]
fn can_hold(func: &Function, around: &LoopInfo, constant: VReg) -> bool {
    let mut insts = around.insts.clone().map(|at| &func.insts[at]);
    func.vregs[constant].size != Size::V256
        || around.height == 0 && !insts.any(|it| it.ends_vectors)
}

/// Returns, for each block, the end of the last block that could lead back to it. A block that no
/// backward edge spans has zero.
fn find_cycle_ends(func: &Function) -> IdVec<Block, Point> {
    let mut ends = IdVec::filled(func.blocks.len(), 0);
    // The first and last blocks of the current run of overlapping backward edges.
    let mut stretch: Option<(Block, Block)> = None;
    for block in func.blocks.ids() {
        let sources = func.preds(block).map(|edge| edge.from);
        if let Some(from) = sources.filter(|&from| from >= block).max() {
            stretch = Some(stretch.map_or((block, from), |(first, last)| (first, last.max(from))));
        }
        if let Some((first, last)) = stretch.take_if(|(_, last)| *last == block) {
            (*ends)[first.index()..=last.index()].fill(Span::of_block(func, last).end);
        }
    }
    ends
}
