//! Strip-mining by pages, which lets a loop with trapping accesses and stores be vectorised.
//!
//! A fault must leave memory as the scalar loop would. So the vector loop runs only for as long as
//! each trapping access stays within one page. It can then fault only in its first iteration, where
//! the scalar loop would have, and it has stored nothing by then if no trapping access follows a
//! store. The scalar loop takes a few iterations across the end of the page, and an outer loop
//! starts again from there.
//!
//! ```text
//! outer:  count = min(n - i, the elements left in each array's page);
//!         run as many whole vectors as count allows;
//!         for (budget = 4; i < n; i++) { a[i] = b[i] + k; if (--budget == 0) goto outer; }
//! ```

use super::Verdict;
use super::body::Body;
use crate::base::Id;
use crate::ir::analysis::Pred;
use crate::ir::{BinaryOp, Block, Cond, Exit, Function, Inst, Ty};
use crate::opt::induction::{Induction, Refusal, SimpleLoop, Sum};

/// This divides the page size of every target.
const PAGE_SIZE: i64 = 4096;

/// Returns whether a loop has to be strip-mined, or refuses it if even that would not do.
pub(super) fn are_needed(func: &Function, simple_loop: &SimpleLoop) -> Verdict<bool> {
    let mut has_stored = false;
    let mut has_trapping_access = false;
    for it in simple_loop
        .values(func)
        .filter_map(|it| func[it].as_access())
    {
        if it.access.is_trapping() && has_stored {
            return Err(Refusal::Faults);
        }
        has_trapping_access |= it.access.is_trapping();
        has_stored |= it.stored.is_some();
    }
    Ok(has_trapping_access && has_stored)
}

/// Makes the header of the outer loop, to which nothing leads yet. Returns the loop as if it were
/// entered from there, so that its analysis holds from whichever iteration it is resumed at.
pub(super) fn open(func: &mut Function, simple_loop: &SimpleLoop) -> SimpleLoop {
    let outer = func.add_block(&func.param_types(simple_loop.header()));
    let loc = func.displaced(func[simple_loop.entry.block].loc);
    func.set_exit_loc(outer, loc);
    let edge = func.forwarding_edge(outer, simple_loop.header());
    func.set_exit(outer, Exit::Jump, &[edge]);
    SimpleLoop {
        entry: Pred::of_jump(func, outer),
        ..simple_loop.clone()
    }
}

/// Returns how many iterations can run before the loop ends or a trapping access leaves its page.
pub(super) fn iterations_within(induction: &mut Induction, body: &Body) -> Sum {
    let prelude = &mut induction.prelude;
    let mut count = prelude.value(body.last.plus(1), Ty::Long);
    let mut seen = Vec::new();
    for stream in &body.streams {
        let place = (stream.address.start, stream.address.step);
        if !prelude.func[stream.access.inst].is_trapping() || seen.contains(&place) {
            continue;
        }
        seen.push(place);
        let size = stream.access.width.bytes();
        // The low bits of this count the bytes of the page that lie beyond the first to be passed.
        let beyond = if stream.is_falling() {
            stream.address.start.plus(i64::from(size) - 1)
        } else {
            prelude.apply(BinaryOp::Xor, stream.address.start, -1, Ty::Long)
        };
        let bytes = prelude.apply(BinaryOp::And, beyond, PAGE_SIZE - 1, Ty::Long);
        let room = prelude.apply(BinaryOp::Shr, bytes.plus(1), size.ilog2().into(), Ty::Long);
        let room = prelude.value(room, Ty::Long);
        count = prelude.make(Inst::Binary(BinaryOp::UMin, count, room), Ty::Long);
    }
    prelude.sum(count)
}

/// Leads the scalar loop back to `outer` after `stride` iterations, which is enough to leave a page
/// that has no room for a vector iteration. The vectoriser has added the blocks from `outer` on.
pub(super) fn close(func: &mut Function, simple_loop: &SimpleLoop, outer: Block, stride: i64) {
    let header = simple_loop.header();
    func.redirect(simple_loop.entry.edge(), outer);
    for block in (outer.index()..func.block_count()).map(Block::new) {
        // After a failed test, such as that for overlap, the budget wraps and so never runs out.
        let budget = if func[block].is_cold { 0 } else { stride };
        let budget = func.bits(budget as u64, Ty::Long);
        for at in func[block].edges.positions() {
            if func.edge(at).target == header {
                func.add_arg(at, budget);
            }
        }
    }

    let budget = func.add_param(header, Ty::Long);
    let [minus_one, zero] = [u64::MAX, 0].map(|it| func.bits(it, Ty::Long));
    let rest = func.add(Inst::Binary(BinaryOp::Add, budget, minus_one), Ty::Long);
    let goes_on = func.add(Inst::Compare(Cond::Ne, rest, zero), Ty::Word);
    let args = func[func.edge(simple_loop.latch.edge()).args].to_vec();
    let inner = func.edge_to(header, &[&args[..], &[rest]].concat());
    let afresh = func.edge_to(outer, &args);
    let latch = func.add_block(&[]);
    func.set_body(latch, &[rest, goes_on]);
    func.set_exit(latch, Exit::Branch(goes_on), &[inner, afresh]);
    let onward = func.edge_to(latch, &[]);
    func.set_edge(simple_loop.latch.edge(), onward);
}
