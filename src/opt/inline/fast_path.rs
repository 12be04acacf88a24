//! Partial inlining: makes a short version of a function, which has only the paths that a profile
//! shows to be usual.
//!
//! Until a function has done anything that others could see, it may as well start again. So in the
//! short version, an edge that leaves the usual paths before then leads to a call of the whole
//! function. That version is only ever inlined.
//!
//! ```text
//! f(x) { if (x->tag == NUMBER) return x->number; ...much more... }
//!     =>  if (x->tag == NUMBER) return x->number; return f(x);
//! ```

use crate::base::IdVec;
use crate::ir::analysis::Frequencies;
use crate::ir::{Block, Exit, Function, Heat, Inst, Ty, Writer, sweep};
use crate::opt::Context;

/// A block is off the usual paths if fewer of the calls than this reach it.
const UNUSUAL: f32 = 0.03;
/// The most of the calls that may start again.
const MOST_RESTARTS: f32 = 0.1;
/// A short version must leave out at least this many instructions, and keep at most that many.
const LEAST_SAVED: usize = 12;
const MOST_KEPT: usize = 120;

/// What may have happened by the end of a block, in the short version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Past {
    Unreached,
    NothingVisible,
    Effects,
}

/// Returns the short version of a hot function, if it is much shorter.
pub(super) fn fast_path(func: &Function, context: &Context) -> Option<Function> {
    let plan = &context.plans[func.signature];
    // With positions, a backtrace would show both the inlined call and the real one.
    if !func.feedback.heat.is_some_and(Heat::is_hot)
        || func.first_loc.is_some()
        || func.has_root_slots
        || plan.is_variadic
    {
        return None;
    }
    let frequencies = Frequencies::new(func, &func.loops());
    let is_unusual = |block: Block| frequencies.blocks[block] < UNUSUAL;
    let pasts = find_pasts(func, is_unusual);
    let mut restarts = Vec::new();
    let mut sizes = [0; 2];
    for &block in &func.cfg().order {
        sizes[usize::from(pasts[block] == Past::Unreached)] += func.body(block).len() + 1;
        if pasts[block] == Past::NothingVisible {
            let edges = func[block].edges.positions();
            restarts.extend(edges.filter(|&it| is_unusual(func.edge(it).target)));
        }
    }
    let [kept, saved] = sizes;
    let part: f32 = restarts.iter().map(|&it| frequencies.edges[it]).sum();
    if saved < LEAST_SAVED || kept > MOST_KEPT || part > MOST_RESTARTS {
        return None;
    }

    let mut short = func.compact_copy();
    let again = short.add_block(&[]);
    let callee = short.constant(Inst::Global(func.symbol, 0), Ty::Long);
    let operands = short.list(&[&[callee], func.params(func.entry())].concat());
    let mut out = Writer::new(&mut short);
    let ty = plan.results.first().map_or(Ty::Void, |it| it.ty);
    let call = out.push(Inst::Call(func.signature, operands), ty);
    let result = |index: usize| match index {
        0 => call,
        _ => out.push(Inst::Result(call, index as u8), plan.results[index].ty),
    };
    let results = Vec::from_iter((0..plan.results.len()).map(result));
    out.finish(again);
    drop(out);
    let results = short.list(&results);
    short.set_exit(again, Exit::Return(results), &[]);
    short.mark_cold(again);
    for position in restarts {
        let edge = short.edge_to(again, &[]);
        short.set_edge(position, edge);
    }
    sweep(&mut short);
    Some(short)
}

/// Finds the past of each block. An unusual block is reached only if some effect comes before it.
fn find_pasts(func: &Function, is_unusual: impl Fn(Block) -> bool) -> IdVec<Block, Past> {
    let mut pasts = IdVec::filled(func.block_count(), Past::Unreached);
    let mut work = vec![(func.entry(), Past::NothingVisible)];
    while let Some((block, mut past)) = work.pop() {
        if pasts[block] >= past {
            continue;
        }
        if (func.body(block).iter()).any(|&it| func.effects(it).is_observable()) {
            past = Past::Effects;
        }
        pasts[block] = past;
        let targets = func.edges(block).iter().map(|it| it.target);
        let targets = targets.filter(|&it| past == Past::Effects || !is_unusual(it));
        work.extend(targets.map(|it| (it, past)));
    }
    pasts
}
