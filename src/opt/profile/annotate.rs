//! Gives a function what a profile knows of it: its heat, the shares of its edges, and the usual
//! callees of its indirect calls.
//!
//! The edges that have no counter are a tree. One walk in postorder derives each from the counts of
//! the block that it leads to. A call that had not returned when the counts were taken, or that was
//! left by `longjmp`, makes the sums a little wrong, so no difference may go below zero.

use super::counters::{Counters, Place};
use crate::base::{IdVec, Profile, Record};
use crate::ir::{Block, Function, Heat, UsualCallee};
use crate::opt::Context;

/// Code is hot if it ran this often for each count of the whole profile.
const HOT_PART: f32 = 2e-4;
/// However small the profile, hot code ran at least this often.
const LEAST_HOT: f32 = 32.0;
/// Each edge of a branch that has run is given this many more runs, since no count shows that an
/// edge is impossible.
const DOUBT: f32 = 0.05;
/// The same, for the counts of a program that has only begun to run.
const EARLY_DOUBT: f32 = 0.5;
/// A call tests for a callee that leads the others by this part of its runs, if it has this heat.
const LEAST_LEAD: f32 = 0.4;
const LEAST_CALL_HEAT: f32 = 0.1;

/// Annotates a function that has this key. Returns whether the profile shows that it has run.
pub(crate) fn annotate(
    func: &mut Function,
    key: u64,
    profile: &Profile,
    context: &Context,
) -> bool {
    let Some(record) = profile.record(key) else {
        return false;
    };
    let counters = Counters::new(func);
    if counters.shape() != (record.counts.len(), record.votes.len()) {
        return false;
    }
    let (blocks, edges) = derive(func, &counters, record);
    let hot = LEAST_HOT.max(HOT_PART * profile.total() as f32);
    let calls = blocks[func.entry()];
    func.feedback.heat = Some(Heat {
        level: calls as f32 / hot,
        is_final: !profile.is_partial(),
    });
    let doubt = if profile.is_partial() {
        EARLY_DOUBT
    } else {
        DOUBT
    };
    for block in func.blocks() {
        if blocks[block] > 0 && func.edges(block).len() > 1 {
            let counts = &edges[func[block].edges.positions()];
            let share = |&count: &u64| (count as f32 + doubt) / blocks[block] as f32;
            func.set_shares(block, counts.iter().map(share));
        }
    }
    for (call, vote) in counters.calls.iter().zip(&record.votes) {
        let runs = blocks[call.block] as f32;
        if runs >= LEAST_CALL_HEAT * hot
            && vote.lead as f32 >= LEAST_LEAD * runs
            && let Some(callee) = context.addressed_function(vote.callee)
        {
            func.feedback.usual_callees.push(UsualCallee {
                block: call.block,
                call: call.call,
                callee,
                share: (0.5 + 0.5 * vote.lead as f32 / runs).min(1.0 - doubt / runs),
            });
        }
    }
    calls > 0
}

/// Returns how often each block ran, and how often the edge at each position was taken.
fn derive(func: &Function, counters: &Counters, record: &Record) -> (IdVec<Block, u64>, Vec<u64>) {
    let mut blocks = IdVec::filled(func.block_count(), 0);
    let mut edges = vec![0; func.edge_limit()];
    for (&place, &count) in counters.places.iter().zip(&record.counts) {
        match place {
            Place::Edge(pred) => edges[pred.edge()] = count,
            Place::Exit(block) => blocks[block] = count,
        }
    }
    let cfg = &*func.cfg();
    for &block in cfg.order.iter().rev() {
        let leaving = edges[func[block].edges.positions()].iter();
        blocks[block] = leaving.fold(blocks[block], |sum: u64, &it| sum.saturating_add(it));
        let Some((first, others)) = cfg.preds(block).split_first() else {
            continue;
        };
        let mut rest = blocks[block];
        // A loop that has yet to be left was entered all the same.
        let mut must_be_taken = rest > 0;
        for pred in others {
            rest = rest.saturating_sub(edges[pred.edge()]);
            must_be_taken &= edges[pred.edge()] == 0 || cfg.rank(pred.block) >= cfg.rank(block);
        }
        edges[first.edge()] = rest.max(must_be_taken.into());
    }
    (blocks, edges)
}
