//! Finds the slots whose address is used for nothing but reaching them.

use super::Cfg;
use crate::base::IdVec;
use crate::ir::{BinaryOp, Function, Inst, Slot, Value};

/// Tells for each slot whether its address, with anything added, is only ever accessed. The program
/// then cannot know how far away anything else is, so nothing else is reached from it.
pub(crate) fn contained_slots(func: &Function, cfg: &Cfg) -> IdVec<Slot, bool> {
    let mut is_contained = IdVec::filled(func.slots.len(), true);
    if func.slots.is_empty() {
        return is_contained;
    }
    let mut sums = IdVec::<Value, Option<Slot>>::filled(func.values.len(), None);
    let base = |sums: &IdVec<Value, Option<Slot>>, value| match func[value] {
        Inst::Slot(slot, _) => Some(slot),
        _ => sums[value],
    };
    for &block in &cfg.order {
        let mut leak = |sums: &_, value| {
            if let Some(slot) = base(sums, value) {
                is_contained[slot] = false;
            }
        };
        for &value in func.body(block) {
            match func[value] {
                Inst::Load { .. } | Inst::Blit { .. } => {}
                Inst::Store { value, .. } => leak(&sums, value),
                Inst::Binary(BinaryOp::Add, a, b)
                    if base(&sums, a).is_none() || base(&sums, b).is_none() =>
                {
                    sums[value] = base(&sums, a).or(base(&sums, b));
                }
                inst => inst.for_each_operand(&func.lists, |operand| leak(&sums, operand)),
            }
        }
        func.for_each_exit_operand(block, |value| leak(&sums, value));
        let args = func.edges(block).iter().flat_map(|edge| &func[edge.args]);
        args.for_each(|&arg| leak(&sums, arg));
    }
    is_contained
}
