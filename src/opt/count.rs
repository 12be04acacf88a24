//! Makes a function count its calls and the rounds of its loops, for a JIT that waits for it to be hot.
//!
//! Threads may lose each other's counts, but each stores one less than it loaded, so one of them
//! stores the zero.

use super::{Context, Outcome};
use crate::ir::{BinaryOp, Exit, Function, Inst, SigId, Ty, Writer};

/// A word at `address` that counts down. At zero, `hook` is called with `argument`.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub address: u64,
    pub hook: u64,
    pub argument: u64,
    /// Of a function that takes a long.
    pub signature: SigId,
}

pub(crate) fn count(func: &mut Function, context: &Context) -> Outcome {
    let Some(counter) = context.counter else {
        return Outcome::UNCHANGED;
    };
    let headers: Vec<_> = func
        .loops()
        .all
        .iter()
        .map(|it| it.header)
        .chain([func.entry()])
        .collect();
    let [address, hook, argument] =
        [counter.address, counter.hook, counter.argument].map(|it| func.bits(it, Ty::Long));
    let mut out = Writer::new(func);
    out.func.loc = None;
    for block in headers {
        let (rest, hot) = (out.func.split_block(block, 0), out.func.add_block(&[]));
        let left = out.load(Ty::Word, address, 0);
        let left = out.binary_with(BinaryOp::Sub, left, 1);
        out.store(left, address, 0);
        out.finish(block);
        let edges = [rest, hot].map(|it| out.func.edge_to(it, &[]));
        out.func.set_exit(block, Exit::Branch(left), &edges);

        let operands = out.func.list(&[hook, argument]);
        out.push(Inst::Call(counter.signature, operands), Ty::Void);
        out.finish(hot);
        out.func.set_exit(hot, Exit::Jump, &edges[..1]);
        out.func.mark_cold(hot);
    }
    Outcome::REARRANGED
}
