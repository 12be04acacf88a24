//! Where each virtual register is live, as sorted spans of points.
//!
//! Instruction `i` reads at point `2i` and writes at `2i + 1`. Most registers live in one block,
//! and one pass settles them. The others are traced back from each use to their definition, so
//! the work is the size of the answer. That can be quadratic, so past a budget a register is taken to
//! live from its definition to its last use, and on through any cycle that holds that use.

use crate::base::{Id, IdVec, List, Pool};
use crate::codegen::mach::{Block, Constraint, Function, Role, VReg};
use crate::machine::Size;

pub(super) type Point = u32;

// Tracing may follow this many edges for each instruction, and this many more.
const STEPS_PER_INST: usize = 64;
const LEAST_STEPS: usize = 1 << 20;

#[inline]
pub(super) fn reading(inst: usize) -> Point {
    2 * inst as Point
}

#[inline]
pub(super) fn writing(inst: usize) -> Point {
    2 * inst as Point + 1
}

/// From `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: Point,
    pub end: Point,
}

impl Span {
    #[inline]
    pub fn within(self, scope: Span) -> Span {
        Span {
            start: self.start.max(scope.start),
            end: self.end.min(scope.end),
        }
    }

    #[inline]
    pub fn of(insts: std::ops::Range<usize>) -> Span {
        Span {
            start: reading(insts.start),
            end: reading(insts.end),
        }
    }

    #[inline]
    pub fn of_block(func: &Function, block: Block) -> Span {
        Span::of(func.blocks[block].insts.positions())
    }
}

/// Adds a span that starts no earlier than the last of `spans`, joining the two if they touch.
#[inline]
pub(super) fn extend(spans: &mut Vec<Span>, span: Span) {
    match spans.last_mut() {
        Some(last) if last.end >= span.start => last.end = last.end.max(span.end),
        _ => spans.push(span),
    }
}

#[derive(Clone, Copy, Default)]
struct Local {
    /// The defining block, and the part of it where the register is live.
    block: Option<Block>,
    span: Span,
    /// The latest of its uses in other blocks.
    far_use: Option<u32>,
    /// It is a parameter or an argument.
    is_on_edge: bool,
}

#[derive(Clone, Copy)]
struct FarUse {
    block: Block,
    end: Point,
    earlier: Option<u32>,
}

#[derive(Default)]
pub(super) struct Liveness {
    pub of: IdVec<VReg, List>,
    pub spans: Pool<Span>,
    locals: IdVec<VReg, Local>,
    far_uses: Vec<FarUse>,
    /// For the register being traced: where it dies in each block that it enters alive, or zero.
    ends: IdVec<Block, Point>,
    /// The same blocks as a bit set, to read them off in order.
    entered: Vec<u64>,
    /// For each predecessor of each block, that block and its end.
    preds: Pool<(Block, Point)>,
    work: Vec<Block>,
    found: Vec<Span>,
    budget: usize,
}

impl Liveness {
    pub fn compute(&mut self, func: &Function) {
        self.scan(func);
        self.of.clear();
        self.spans.clear();
        self.of.reserve(func.vregs.len());
        self.spans.reserve(2 * func.vregs.len());
        self.ends.reset(func.blocks.len(), 0);
        self.entered.clear();
        self.entered.resize(func.blocks.len().div_ceil(64), 0);
        self.preds.clear();
        let sources = func.preds[List::spanning(0..func.preds.len())]
            .iter()
            .map(|&edge| func.edges[edge as usize].from);
        self.preds
            .collect(sources.map(|block| (block, Span::of_block(func, block).end)));
        self.budget = STEPS_PER_INST * func.insts.len() + LEAST_STEPS;
        let mut cycle_ends = None;
        for vreg in func.vregs.ids() {
            let local = self.locals[vreg];
            let spans = match (local.block, local.far_use) {
                // A vector must be gone when its loop is, and that is soon.
                (Some(block), Some(_))
                    if self.budget > 0 || func.vregs[vreg].size != Size::Scalar =>
                {
                    self.trace(func, block, local)
                }
                (Some(_), Some(_)) => self.estimate(
                    cycle_ends.get_or_insert_with(|| find_cycle_ends(func)),
                    local,
                ),
                _ if local.span.start < local.span.end => self.spans.add(&[local.span]),
                _ => List::EMPTY,
            };
            self.of.push(spans);
        }
    }

    /// Whether an instruction defines it, and no other block uses it.
    #[inline]
    pub fn is_brief(&self, vreg: VReg) -> bool {
        let local = &self.locals[vreg];
        local.far_use.is_none() && !local.is_on_edge
    }

    fn scan(&mut self, func: &Function) {
        self.locals.reset(func.vregs.len(), Local::default());
        self.far_uses.clear();
        for (block, info) in func.blocks.entries() {
            let whole = Span::of_block(func, block);
            let defined = |start, end| Local {
                block: Some(block),
                span: Span { start, end },
                far_use: None,
                is_on_edge: false,
            };
            for &param in &func.params[info.params] {
                self.locals[param] = defined(whole.start, whole.start);
                self.locals[param].is_on_edge = true;
            }
            for inst in info.insts.positions() {
                let (read, write, next) = (reading(inst), writing(inst), reading(inst + 1));
                for operand in func.operands(inst) {
                    let is_fixed = matches!(operand.place, Constraint::Fixed(_));
                    let end = match operand.role {
                        Role::Use => write,
                        Role::LateUse => next,
                        Role::Def | Role::EarlyDef => {
                            // A fixed result starts after the clobbers, so that its home can be there.
                            let start = if operand.role == Role::Def {
                                write + Point::from(is_fixed)
                            } else {
                                read
                            };
                            self.locals[operand.vreg] = defined(start, next);
                            continue;
                        }
                    };
                    if func.vregs[operand.vreg].constant.is_none() {
                        self.add_use(operand.vreg, block, end);
                    } else if !is_fixed {
                        // A constant that a loop uses is worth holding all the way round.
                        let around = info
                            .innermost
                            .map(|it| Span::of(func.loops[it].insts.clone()));
                        self.cover(operand.vreg, around.unwrap_or(Span { start: read, end }));
                    }
                }
            }
            for edge in func.edges(block) {
                for &arg in func.args[edge.args].iter().flatten() {
                    if func.vregs[arg].constant.is_none() {
                        self.add_use(arg, block, whole.end);
                        self.locals[arg].is_on_edge = true;
                    }
                }
            }
        }
    }

    #[inline]
    fn add_use(&mut self, vreg: VReg, block: Block, end: Point) {
        let local = &mut self.locals[vreg];
        if local.block == Some(block) {
            local.span.end = local.span.end.max(end);
        } else {
            let earlier = local.far_use.replace(self.far_uses.len() as u32);
            self.far_uses.push(FarUse {
                block,
                end,
                earlier,
            });
        }
    }

    fn cover(&mut self, vreg: VReg, span: Span) {
        let known = &mut self.locals[vreg].span;
        let start = if known.end == 0 {
            span.start
        } else {
            known.start.min(span.start)
        };
        *known = Span {
            start,
            end: known.end.max(span.end),
        };
    }

    /// One span that holds all of those which tracing would find.
    fn estimate(&mut self, cycle_ends: &IdVec<Block, Point>, local: Local) -> List {
        let far_use = |at: Option<u32>| at.map(|at| self.far_uses[at as usize]);
        let uses = std::iter::successors(far_use(local.far_use), |it| far_use(it.earlier));
        let end = uses
            .map(|it| it.end.max(cycle_ends[it.block]))
            .fold(0, Point::max);
        self.spans.add(&[Span { end, ..local.span }])
    }

    /// The spans of a register that outlives `origin`, the block that defines it.
    fn trace(&mut self, func: &Function, origin: Block, local: Local) -> List {
        let Liveness {
            ends,
            entered,
            work,
            found,
            ..
        } = self;
        let mut last = origin;
        let mut enter = |block: Block, end: Point, work: &mut Vec<Block>| {
            let known = &mut ends[block];
            if *known == 0 {
                entered[block.index() / 64] |= 1 << (block.index() % 64);
                last = last.max(block);
                work.push(block);
            }
            *known = end.max(*known);
        };
        let mut next = local.far_use;
        while let Some(far_use) = next.map(|at| self.far_uses[at as usize]) {
            enter(far_use.block, far_use.end, work);
            next = far_use.earlier;
        }
        while let Some(block) = work.pop() {
            self.budget = self.budget.saturating_sub(func.blocks[block].preds.len());
            for &(pred, end) in &self.preds[func.blocks[block].preds] {
                if pred != origin {
                    enter(pred, end, work);
                }
            }
        }

        // The definition dominates them all, so it comes first.
        found.clear();
        found.push(Span {
            start: local.span.start,
            end: Span::of_block(func, origin).end,
        });
        let words = origin.index() / 64..=last.index() / 64;
        for (word, bits) in words.clone().zip(&mut entered[words]) {
            let mut bits = std::mem::take(bits);
            while bits != 0 {
                let block = Block::new(word * 64 + bits.trailing_zeros() as usize);
                let end = std::mem::take(&mut ends[block]);
                extend(
                    found,
                    Span {
                        start: Span::of_block(func, block).start,
                        end,
                    },
                );
                bits &= bits - 1;
            }
        }
        self.spans.add(found)
    }
}

/// For each block, the end of the last one that can lead back to it, or zero.
fn find_cycle_ends(func: &Function) -> IdVec<Block, Point> {
    let mut ends = IdVec::filled(func.blocks.len(), 0);
    // The stretch so far in which the backward edges overlap.
    let mut stretch: Option<(Block, Block)> = None;
    for block in func.blocks.ids() {
        if let Some(from) = func
            .preds(block)
            .map(|it| it.from)
            .filter(|&it| it >= block)
            .max()
        {
            stretch = Some(stretch.map_or((block, from), |(first, last)| (first, last.max(from))));
        }
        if let Some((first, last)) = stretch.take_if(|it| it.1 == block) {
            (*ends)[first.index()..=last.index()].fill(Span::of_block(func, last).end);
        }
    }
    ends
}
