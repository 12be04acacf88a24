//! Makes a first tier tell the JIT when it is hot.
//!
//! A function has one *poll* for its returns, and one for each loop. The counters of those are
//! compared with the poll's *limit*, a word that the JIT may change, and from there on the code calls
//! a hook. For a loop, the hook may answer with a continuation, to which the code then hands over.

use std::ops::Range;

use super::counters::{Counters, Place};
use super::handover::Handovers;
use super::state::State;
use crate::base::{HashMap, IdVec};
use crate::ir::{Block, Cond, Edge, Exit, Function, Inst, SigId, Ty, Value, Writer};
use crate::opt::Context;

/// The function that polls call. It takes `context`, and a long that has `function` in its high
/// half and the poll's number in its low half. It returns a continuation's address, or zero.
#[derive(Clone, Copy)]
pub(crate) struct Hook {
    pub address: u64,
    pub signature: SigId,
    pub context: u64,
    pub function: u32,
}

/// What the JIT has to know about one poll.
#[derive(Default)]
pub(crate) struct Poll {
    /// The indices of the counters that it watches.
    pub counters: Vec<usize>,
    /// An estimate of how many instructions run for each of its counts.
    pub length: u64,
    /// If the poll is that of a loop which can hand over, the rank of its header.
    pub entry: Option<usize>,
    /// The poll of the loop around its own.
    pub outer: Option<usize>,
}

impl Poll {
    fn watch(&mut self, counter: usize, length: u64) {
        self.counters.push(counter);
        self.length = self.length.max(length);
    }
}

/// Returns how many instructions run before the start and the end of each block, on average over
/// its forward edges.
fn distances(func: &Function) -> IdVec<Block, Range<u64>> {
    let cfg = &*func.cfg();
    let mut distances = IdVec::filled(func.block_count(), 0..0);
    for &block in &cfg.order {
        let earlier = cfg
            .preds(block)
            .iter()
            .take_while(|it| cfg.rank(it.block) < cfg.rank(block));
        let sum: u64 = earlier.clone().map(|it| distances[it.block].end).sum();
        let start = sum / earlier.count().max(1) as u64;
        distances[block] = start..start + 1 + func.body(block).len() as u64;
    }
    distances
}

/// The polls of one function. The first is that of its returns.
pub(crate) struct Polls {
    all: Vec<Poll>,
    /// The header of each later poll's loop.
    headers: Vec<Block>,
    state: Option<State>,
}

impl Polls {
    /// Finds the polls of a function that is as it was read.
    pub fn new(func: &Function, counters: &Counters, context: &Context) -> Polls {
        let cfg = &*func.cfg();
        let distances = distances(func);
        let mut all = vec![Poll::default()];
        let mut headers = Vec::new();
        for (index, &place) in counters.places.iter().enumerate() {
            let pred = match place {
                Place::Edge(pred) => pred,
                Place::Exit(block) => {
                    all[0].watch(index, distances[block].end);
                    continue;
                }
            };
            let target = func.edge(pred.edge()).target;
            if cfg.rank(target) > cfg.rank(pred.block) {
                continue;
            }
            // The counters of the edges into one block are together.
            if headers.last() != Some(&target) {
                headers.push(target);
                all.push(Poll {
                    entry: Some(cfg.rank(target) as usize),
                    ..Poll::default()
                });
            }
            let length = distances[pred.block]
                .end
                .saturating_sub(distances[target].start);
            all[headers.len()].watch(index, length);
        }
        if headers.len() > 1 {
            let loops = &*func.loops();
            let numbers = HashMap::from_iter(headers.iter().copied().zip(1..));
            for (poll, &header) in all[1..].iter_mut().zip(&headers) {
                let outer = match loops.headed_by(header) {
                    Some(own) => loops.all[own].parent,
                    None => loops.innermost(header),
                };
                poll.outer = outer.and_then(|it| numbers.get(&loops.all[it].header).copied());
            }
        }
        let state = (!headers.is_empty()).then(|| State::new(func, context));
        Polls {
            all,
            headers,
            state: state.flatten(),
        }
    }

    pub fn all(&self) -> &[Poll] {
        &self.all
    }

    /// Adds the polls to a function whose counters are in place. `counts` has the block and the new
    /// count of each. The limits are words from `base + offset` on, and continuations have this
    /// `signature`.
    pub fn insert(
        mut self,
        func: &mut Function,
        counts: &[(Block, Value)],
        (base, offset): (Value, i32),
        (hook, signature): (Hook, SigId),
        context: &Context,
    ) -> Vec<Poll> {
        let mut handovers = (self.state).map(|it| Handovers::new(func, it, signature, context));
        let limit = |number: usize| (base, offset + 8 * number as i32);
        for &counter in &self.all[0].counters {
            poll_return(func, counts[counter], limit(0), hook);
        }
        for ((poll, &header), number) in self.all[1..].iter_mut().zip(&self.headers).zip(1..) {
            func.loc = func[counts[poll.counters[0]].0].loc;
            let handover = handovers.as_mut().map(|it| it.add(func, header));
            poll.entry = poll.entry.filter(|_| handover.is_some());
            let slow = report_loop(func, header, handover, hook, number);
            for &counter in &poll.counters {
                let (block, count) = counts[counter];
                let back = func.edges(block)[0];
                let away = func.copy_edge(Edge {
                    target: slow,
                    ..back
                });
                let is_due = is_due(func, block, count, limit(number));
                func.set_exit(block, Exit::Branch(is_due), &[away, back]);
            }
        }
        self.all
    }
}

/// Adds to `block` the comparison of a count with the limit at this address and offset.
fn is_due(func: &mut Function, block: Block, count: Value, limit: (Value, i32)) -> Value {
    Writer::new(func).append(block, |out| {
        let limit = out.load(Ty::Long, limit.0, limit.1);
        out.push(Inst::Compare(Cond::Uge, count, limit), Ty::Word)
    })
}

/// Adds a cold block that calls the hook for the poll of this number. Its parameters have these
/// types. Returns the block, and the hook's answer.
fn report(func: &mut Function, types: &[Ty], hook: Hook, number: usize) -> (Block, Value) {
    let block = func.add_block(types);
    func.mark_cold(block);
    let poll = u64::from(hook.function) << 32 | number as u64;
    let [address, context, poll] =
        [hook.address, hook.context, poll].map(|it| func.bits(it, Ty::Long));
    let operands = func.list(&[address, context, poll]);
    let answer = func.add(Inst::Call(hook.signature, operands), Ty::Long);
    func.append(block, answer);
    (block, answer)
}

/// Polls just before a block leaves the function.
fn poll_return(
    func: &mut Function,
    (block, count): (Block, Value),
    limit: (Value, i32),
    hook: Hook,
) {
    let is_due = is_due(func, block, count, limit);
    let exit = func.split_block(block, func.body(block).len());
    let (slow, _) = report(func, &[], hook, 0);
    let onward = func.edge_to(exit, &[]);
    func.set_exit(slow, Exit::Jump, &[onward]);
    let away = func.edge_to(slow, &[]);
    func.set_exit(block, Exit::Branch(is_due), &[away, onward]);
}

/// Adds the block that calls the hook for a loop, and then goes on to its header or hands over.
fn report_loop(
    func: &mut Function,
    header: Block,
    handover: Option<Block>,
    hook: Hook,
    number: usize,
) -> Block {
    let types = func.param_types(header);
    let (block, answer) = report(func, &types, hook, number);
    let args = func.params(block).to_vec();
    let back = func.edge_to(header, &args);
    let Some(handover) = handover else {
        func.set_exit(block, Exit::Jump, &[back]);
        return block;
    };
    let away = func.edge_to(handover, &[&args[..], &[answer]].concat());
    let has_answer = Writer::new(func).append(block, |out| out.compare_with(Cond::Ne, answer, 0));
    func.set_exit(block, Exit::Branch(has_answer), &[away, back]);
    block
}
