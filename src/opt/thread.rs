//! Jump threading: an edge that decides the branch at its target gets a copy of that block, which
//! goes straight on.
//!
//! ```text
//! @a     jmp @join(0)                 @a     jmp @no
//! @b     jmp @join(%c)          =>    @b     jnz %c, @yes, @no
//! @join(%x) jnz %x, @yes, @no
//! ```
//!
//! The pass needs branches to test comparisons, as `simplify` leaves them. It leaves short blocks
//! for `tidy` to skip.

use super::duplicate::Copies;
use super::{Context, Outcome};
use crate::ir::analysis::{Frequencies, Pred};
use crate::ir::fold::Outcomes;
use crate::ir::{Cond, Exit, Function, Inst, Value};

/// The most instructions to copy for one edge, the comparison included.
const LARGEST_BLOCK: usize = 4;
/// The most arguments that the copies of one block may pass on, all together.
const MOST_ARGUMENTS: usize = 1 << 14;
/// What is left of an edge's share may be only an error of rounding, so it is at least this.
const LEAST_SHARE_LEFT: f32 = 1e-5;

/// An edge that is to have a copy of its target to itself.
#[derive(Clone, Copy)]
struct Request {
    /// The edge's position.
    edge: usize,
    /// Which of its own edges the copy is known to take, if that is known.
    taken: Option<usize>,
}

pub(crate) fn thread(func: &mut Function, _: &Context) -> Outcome {
    let cfg = &*func.cfg();
    let mut requests = Vec::new();
    for &block in &cfg.order {
        let data = &func[block];
        // Going past a loop's header would give the loop a second entry.
        if let Exit::Branch(condition) = data.exit
            && let Inst::Compare(cond, a, b) = func[condition]
            && data.body.len() <= LARGEST_BLOCK
            && data.params.len() <= 16
            && cfg.preds(block).len() > 1
            && !cfg.closes_cycle(block)
            && let passed = func.edges(block).iter().map(|edge| edge.args.len())
            && passed.sum::<usize>() * cfg.preds(block).len() <= MOST_ARGUMENTS
        {
            let preds = cfg.preds(block).iter();
            requests.extend(preds.filter_map(|&pred| request(func, pred, cond, a, b)));
        }
    }
    if func.feedback.heat.is_some() && !requests.is_empty() {
        withdraw_shares(func, &requests);
    }
    let mut copies = Copies::new();
    let copy = |request: &Request| {
        let (block, _) = copies.path(func, &[func.edge(request.edge).target]);
        if let Some(taken) = request.taken {
            func.decide(block, func[block].edges.positions().start + taken);
        }
        block
    };
    let blocks: Vec<_> = requests.iter().map(copy).collect();
    for (request, block) in requests.iter().zip(blocks) {
        func.redirect(request.edge, block);
    }
    copies.reconcile(func);
    Outcome::REWRITTEN.only_if(!requests.is_empty())
}

/// Takes the runs that will bypass each block out of the shares of its edges. The requests for one
/// block are together.
fn withdraw_shares(func: &mut Function, requests: &[Request]) {
    let frequencies = Frequencies::new(func, &func.loops());
    let target = |it: &Request| func.edge(it.edge).target;
    let mut updates = Vec::new();
    for alike in requests.chunk_by(|a, b| target(a) == target(b)) {
        let block = target(&alike[0]);
        if func.shares(block).is_none() {
            continue;
        }
        let before = &frequencies.edges[func[block].edges.positions()];
        let mut left = [before[0], before[1]];
        for request in alike {
            if let Some(taken) = request.taken {
                left[taken] -= frequencies.edges[request.edge];
            }
        }
        let total = left[0].max(0.0) + left[1].max(0.0);
        if total > 0.0 {
            updates.push((block, left.map(|it| (it / total).max(LEAST_SHARE_LEFT))));
        }
    }
    for (block, shares) in updates {
        func.set_shares(block, shares);
    }
}

/// Returns a request for the edge `pred`, whose target branches on `a cond b`, if that edge would
/// gain from a copy.
fn request(func: &Function, pred: Pred, cond: Cond, a: Value, b: Value) -> Option<Request> {
    let edge = func.edge(pred.edge());
    let from = &func[pred.block];
    let [x, y] = [a, b].map(|it| func.through(edge, it));
    let known = match (func[x], func[y], from.exit) {
        (Inst::Bits(x), Inst::Bits(y), _) => Outcomes::between(func.ty(a), x, y)?,
        // The address of a slot is never null.
        (Inst::Slot(..), Inst::Bits(0), _) => Outcomes::of(Cond::Ugt, true),
        (.., Exit::Branch(earlier))
            if let Inst::Compare(found, p, q) = func[earlier]
                && (p, q) == (x, y)
// A call in between may have made the machine read subnormal floats as zero.
                && !found.is_float() =>
        {
            Outcomes::of(found, pred.edge() == from.edges.positions().start)
        }
        // A copy can branch on the comparison itself, which is then never made into a number.
        (Inst::Compare(..), Inst::Bits(0), _) if x != a && func[edge.target].body.len() == 1 => {
            return Some(Request {
                edge: pred.edge(),
                taken: None,
            });
        }
        _ => return None,
    };
    Some(Request {
        edge: pred.edge(),
        taken: Some(usize::from(!known.decide(cond)?)),
    })
}
