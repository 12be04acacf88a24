//! Chooses where a function's counters go, and adds the code that keeps them.
//!
//! As Knuth showed, the edges of a spanning tree need no counters, since what flows into a block
//! flows out again. The tree here has the first edge into each block, in reverse postorder. So every
//! back edge is counted, and so is every return. Each indirect call also has a vote on its callee.
//!
//! Counting is not atomic. Threads may lose each other's counts, which only blurs the profile.

use crate::base::{Record, Vote};
use crate::ir::analysis::Pred;
use crate::ir::{BinaryOp, Block, Cond, Exit, Function, Inst, Ty, Value, Writer};

/// What one counter counts.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Edge(Pred),
    /// The runs of a block that returns, or ends in a tail call.
    Exit(Block),
}

/// A call through a pointer.
#[derive(Clone, Copy)]
pub(super) struct IndirectCall {
    pub block: Block,
    pub call: Value,
    pub callee: Value,
}

/// The counters of one function. In memory they are a word for each place, and then two words for
/// each call: the address that leads its [`Vote`], and that lead.
pub(crate) struct Counters {
    pub(super) places: Vec<Place>,
    pub(super) calls: Vec<IndirectCall>,
}

impl Counters {
    pub fn new(func: &Function) -> Counters {
        let cfg = &*func.cfg();
        let mut places = Vec::new();
        let mut calls = Vec::new();
        for &block in &cfg.order {
            places.extend(cfg.preds(block).iter().skip(1).map(|&it| Place::Edge(it)));
            if matches!(func[block].exit, Exit::Return(_) | Exit::TailCall(..)) {
                places.push(Place::Exit(block));
            }
            for &call in func.body(block) {
                if let Inst::Call(_, operands) = func[call]
                    && let callee = func.resolve(func[operands][0])
                    && !func[callee].is_constant()
                {
                    calls.push(IndirectCall {
                        block,
                        call,
                        callee,
                    });
                }
            }
        }
        Counters { places, calls }
    }

    /// Returns the record of a function that has not run.
    pub fn blank(&self) -> Record {
        Record {
            counts: vec![0; self.places.len()],
            votes: vec![Vote { callee: 0, lead: 0 }; self.calls.len()],
        }
    }

    /// Returns how many counts and how many votes there are.
    pub fn shape(&self) -> (usize, usize) {
        (self.places.len(), self.calls.len())
    }

    /// Adds the code that keeps the counters, which start at `base + offset`. Returns, for each
    /// place, the block that counts it and the new count there. That block ends in a jump, or leaves
    /// the function.
    ///
    /// Code is added only at the ends of blocks, since debug events go by their index in a block.
    pub fn insert(&self, func: &mut Function, base: Value, offset: i32) -> Vec<(Block, Value)> {
        let offset_of = |word: usize| offset + 8 * word as i32;
        let mut out = Writer::new(func);
        for (index, call) in self.calls.iter().enumerate() {
            let at = offset_of(self.places.len() + 2 * index);
            out.append(call.block, |out| vote(out, call.callee, base, at));
        }
        let count = |(index, &place): (usize, &Place)| {
            let block = match place {
                Place::Exit(block) => block,
                Place::Edge(pred) if out.func[pred.block].exit == Exit::Jump => pred.block,
                Place::Edge(pred) => {
                    out.func.loc = out.func[pred.block].loc;
                    out.func.split_edge(pred.edge());
                    out.func.edge(pred.edge()).target
                }
            };
            let count = out.append(block, |out| {
                let old = out.load(Ty::Long, base, offset_of(index));
                let new = out.binary_with(BinaryOp::Add, old, 1);
                out.store(new, base, offset_of(index));
                new
            });
            (block, count)
        };
        self.places.iter().enumerate().map(count).collect()
    }
}

/// Writes one step of the majority vote whose two words are at `base + offset`.
fn vote(out: &mut Writer, callee: Value, base: Value, offset: i32) {
    let leader = out.load(Ty::Long, base, offset);
    let lead = out.load(Ty::Long, base, offset + 8);
    let is_open = out.compare_with(Cond::Eq, lead, 0);
    let leader = out.select(is_open, callee, leader);
    let agrees = out.push(Inst::Compare(Cond::Eq, leader, callee), Ty::Word);
    let [up, down] = [1, u64::MAX].map(|it| out.func.bits(it, Ty::Long));
    let step = out.select(agrees, up, down);
    let lead = out.binary(BinaryOp::Add, lead, step);
    out.store(leader, base, offset);
    out.store(lead, base, offset + 8);
}
