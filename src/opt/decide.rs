//! Conditional constant propagation in one pass. It runs in the place of `simplify`, at `-O1` or
//! when that is skipped.
//!
//! It only turns each branch or switch on a constant into a jump, and empties the blocks that this
//! cuts off. Front ends rely on that: `if (0) missing();` has to link. It needs SSA form, and
//! leaves the dead conditions for instruction selection to skip.

use super::{Context, Outcome};
use crate::base::{HashMap, IdVec};
use crate::ir::fold;
use crate::ir::{Function, Value};

/// The values that are computed from constants alone. They are few, so a flag for each value spares
/// most searches of the map.
struct Known {
    is_known: IdVec<Value, bool>,
    bits: HashMap<Value, u64>,
}

impl Known {
    #[inline]
    fn get(&self, func: &Function, value: Value) -> Option<u64> {
        func.as_bits(value)
            .or_else(|| self.is_known[value].then(|| self.bits[&value]))
    }

    /// Records that `value` has these bits. `None` leaves it unknown.
    #[inline]
    fn set(&mut self, value: Value, bits: Option<u64>) {
        if let Some(bits) = bits {
            self.is_known[value] = true;
            self.bits.insert(value, bits);
        }
    }
}

pub(crate) fn decide_branches(func: &mut Function, _: &Context) -> Outcome {
    let cfg = &*func.cfg();
    if cfg.order.len() == 1 {
        return Outcome::UNCHANGED;
    }
    let mut known = Known {
        is_known: IdVec::filled(func.values.len(), false),
        bits: HashMap::default(),
    };
    let mut is_taken = vec![false; func.edge_limit()];
    let mut decided = Vec::new();
    for &block in &cfg.order {
        let is_cyclic = cfg.closes_cycle(block);
        // A back edge has not been visited yet, so in a cycle every edge is taken to be live.
        let preds = cfg.preds(block).iter().map(|pred| pred.edge());
        let live = preds.filter(|&edge| is_cyclic || is_taken[edge]);
        if block != func.entry() && live.clone().next().is_none() {
            continue;
        }
        for (index, &param) in func.params(block).iter().enumerate() {
            let args = live.clone().map(|edge| func.arg(edge, index));
            let mut passed = args.map(|arg| known.get(func, arg));
            let first = passed.next().flatten();
            if first.is_some() && passed.all(|other| other == first) {
                known.set(param, first);
            }
        }
        for &value in func.body(block) {
            known.set(value, fold::value(func, value, |it| known.get(func, it)));
        }
        if let Some(edge) = func.edge_taken(block, |it| known.get(func, it)) {
            is_taken[edge] = true;
            decided.push((block, edge));
        } else {
            is_taken[func[block].edges.positions()].fill(true);
        }
    }
    for &(block, edge) in &decided {
        func.decide(block, edge);
    }
    func.clear_unreachable_blocks();
    Outcome::OPENED.only_if(!decided.is_empty())
}
