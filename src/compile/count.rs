//! Instruments a function to count its calls and its loops' iterations, so that a tiered JIT can
//! tell when it is hot.
//!
//! The counter is not atomic. Threads may lose each other's counts, but each stores one less than
//! it loaded, so some thread always stores the zero and calls the hook.

use crate::ir::{BinaryOp, Exit, Function, Inst, SigId, Ty, Writer};

/// A word at `address` that counts down. When it reaches zero, `hook` is called with `argument`.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub address: u64,
    pub hook: u64,
    pub argument: u64,
    /// The signature of the hook, which takes one long.
    pub signature: SigId,
}

/// Decrements the counter at the function's entry and at the header of each loop.
pub(super) fn insert_counts(func: &mut Function, counter: Counter) {
    let mut headers: Vec<_> = func.loops().all.iter().map(|it| it.header).collect();
    headers.push(func.entry());
    let [address, hook, argument] =
        [counter.address, counter.hook, counter.argument].map(|it| func.bits(it, Ty::Long));
    let mut out = Writer::new(func);
    out.func.loc = None;
    for block in headers {
        let rest = out.func.split_block(block, 0);
        let hot = out.func.add_block(&[]);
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
}
