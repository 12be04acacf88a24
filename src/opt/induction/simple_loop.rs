//! Finds the *simple* loops, which unrolling, vectorisation and strength reduction work on.
//!
//! A simple loop is innermost, has one entry edge and one back edge, and holds nothing but
//! arithmetic, and loads and stores that are neither volatile nor atomic.

use crate::ir::analysis::{Cfg, Loop, Loops, Pred};
use crate::ir::{Block, Edge, Exit, Function, Heat, Inst, Value};

/// The most instructions in a simple loop. This bounds the work of every search in one.
const LARGEST: usize = 500;

/// Why a loop is left alone. Only the first three make it not simple; the vectoriser finds the
/// rest.
#[derive(Clone, Copy)]
pub(in crate::opt) enum Refusal {
    Irregular,
    Large,
    Effects,
    Cold,
    Vectors,
    Mixed,
    Uncounted,
    EarlyExit,
    Short,
    Conditional,
    Stride,
    Faults,
    Shared,
    Carried,
    LiveOut,
    Operation,
    Overlap,
    Cost,
}

impl Refusal {
    /// Returns the words for a dump.
    pub fn reason(self) -> &'static str {
        match self {
            Refusal::Irregular => "it has a switch, or several entries or back edges",
            Refusal::Large => "it is too large",
            Refusal::Effects => "it has a call, a blit, or a volatile or atomic access",
            Refusal::Cold => "it is cold",
            Refusal::Vectors => "it has vectors already",
            Refusal::Mixed => "it works on both scalars and vectors",
            Refusal::Uncounted => "its trip count cannot be computed",
            Refusal::EarlyExit => "it can be left early",
            Refusal::Short => "it has too few iterations",
            Refusal::Conditional => "an access or a float operation runs only in some iterations",
            Refusal::Stride => "an access does not move from one element to the next",
            Refusal::Faults => "a trapping access follows a store",
            Refusal::Shared => "it repeats a load of one address, as it must without `--strict`",
            Refusal::Carried => "it carries a value that is no integer reduction",
            Refusal::LiveOut => "a value of its last iteration is used after it",
            Refusal::Operation => "the machine has no vector form of an operation",
            Refusal::Overlap => "its accesses overlap, or would take too many tests",
            Refusal::Cost => "vectors would be no faster",
        }
    }
}

#[derive(Clone)]
pub(in crate::opt) struct SimpleLoop {
    /// The blocks, with the header first and the latch last. All edges between them go forwards,
    /// except for the back edge.
    pub blocks: Vec<Block>,
    /// For each block, whether every iteration runs it, unless the loop is left earlier.
    pub is_always: Vec<bool>,
    /// The edge into the header from outside.
    pub entry: Pred,
    /// The back edge.
    pub latch: Pred,
    /// The exits, in the order of the blocks.
    pub exits: Vec<LoopExit>,
    /// The number of its instructions, terminators included.
    pub size: usize,
}

/// A block from which the loop can be left.
#[derive(Clone, Copy)]
pub(in crate::opt) struct LoopExit {
    /// The block's index in [`SimpleLoop::blocks`].
    pub from: usize,
    /// If the block ends in a two-way branch, which of its edges stays in the loop.
    pub staying: Option<usize>,
}

impl SimpleLoop {
    /// Returns the header of each innermost loop, with the loop or with the reason why it is not
    /// simple.
    pub fn all(func: &Function) -> Vec<(Block, Result<SimpleLoop, Refusal>)> {
        let cfg = &*func.cfg();
        if !cfg.has_cycles {
            return Vec::new();
        }
        let loops = &*func.loops();
        let innermost = loops.all.entries().filter(|it| it.1.height == 0);
        innermost
            .map(|(this, info)| (info.header, Self::of(func, cfg, loops, this)))
            .collect()
    }

    /// Returns how many iterations the loop runs each time, if a profile shows that.
    pub fn measured_trips(&self, func: &Function) -> Option<f32> {
        let leaving = |it: &LoopExit| func.share(self.blocks[it.from], 1 - it.staying?);
        let exits = self.exits.iter().filter(|it| self.is_always[it.from]);
        Some(exits.map(leaving).sum::<Option<f32>>()?.recip())
    }

    /// Whether a profile shows that the loop has run, but too little to be worth more code. One that
    /// has not run may be the hot one for another input, where vectors could make it many times
    /// faster.
    pub fn is_rare(&self, func: &Function) -> bool {
        let has_run = |it: &LoopExit| func.shares(self.blocks[it.from]).is_some();
        self.exits.iter().any(has_run) && func.heat(self.header()).is_some_and(Heat::is_rare)
    }

    /// Gives the loop's exits the shares that make it run this many iterations each time.
    pub fn set_trips(&self, func: &mut Function, trips: f32) {
        for exit in &self.exits {
            let mut weights = [1.0; 2];
            if let Some(staying) = exit.staying {
                weights[staying] = trips * self.exits.len() as f32 - 1.0;
                func.set_shares(self.blocks[exit.from], weights);
            }
        }
    }

    fn of(func: &Function, cfg: &Cfg, loops: &Loops, this: Loop) -> Result<SimpleLoop, Refusal> {
        let span = &loops.all[this].span;
        let blocks = &loops.order[span.start as usize..span.end as usize];
        let &[entry, latch] = cfg.preds(blocks[0]) else {
            return Err(Refusal::Irregular);
        };
        let mut size = 0;
        for &block in blocks {
            size += func.body(block).len() + 1;
            if size > LARGEST {
                return Err(Refusal::Large);
            } else if !func.body(block).iter().all(|&it| is_plain(func[it])) {
                return Err(Refusal::Effects);
            }
        }
        let mut is_always = Vec::new();
        let mut exits = Vec::new();
        // A block always runs if no earlier edge leads beyond it.
        let mut furthest = span.start;
        for (from, &block) in blocks.iter().enumerate() {
            let here = loops.position(block);
            is_always.push(furthest <= here);
            for at in func[block].edges.positions() {
                match loops.position(func.edge(at).target) {
                    to if at == latch.edge() || !span.contains(&to) => {}
                    to if to <= here => return Err(Refusal::Irregular),
                    to => furthest = furthest.max(to),
                }
            }
            let stays = |edge: &Edge| loops.contains(this, edge.target);
            if !func.edges(block).iter().all(stays) {
                let staying = match func[block].exit {
                    Exit::Branch(_) => func.edges(block).iter().position(stays),
                    _ => None,
                };
                exits.push(LoopExit { from, staying });
            }
        }
        Ok(SimpleLoop {
            blocks: blocks.to_vec(),
            is_always,
            entry,
            latch,
            exits,
            size,
        })
    }

    pub fn header(&self) -> Block {
        self.blocks[0]
    }

    /// Returns its instructions, in order.
    pub fn values(&self, func: &Function) -> impl Iterator<Item = Value> {
        self.blocks.iter().flat_map(|&it| func.body(it)).copied()
    }

    pub fn accesses_memory(&self, func: &Function) -> bool {
        self.values(func).any(|it| func[it].as_access().is_some())
    }

    /// Whether `exit` leads straight to a block that ends in a trap, as a failed bounds check does.
    pub fn is_trap(&self, func: &Function, exit: LoopExit) -> bool {
        let edges = func.edges(self.blocks[exit.from]);
        exit.staying
            .is_some_and(|it| func[edges[1 - it].target].exit == Exit::Trap)
    }
}

/// Whether a simple loop may hold this instruction.
fn is_plain(inst: Inst) -> bool {
    match inst {
        Inst::Load { access, .. } | Inst::Store { access, .. } => !access.is_ordered(),
        Inst::Unary(..) | Inst::Binary(..) | Inst::Compare(..) | Inst::Select(..) => true,
        Inst::Overflows(..) | Inst::Fma(..) | Inst::Pair(..) | Inst::ThreadLocal(_) => true,
        Inst::Vector(..) | Inst::StackSave => true,
        _ => false,
    }
}
