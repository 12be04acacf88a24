//! Finds the objects whose address is used for nothing but reaching them.
//!
//! The program then cannot know how far away anything else is, so no other address leads to such an
//! object, and nothing else is reached from it.

use super::Cfg;
use crate::base::IdVec;
use crate::ir::{BinaryOp, Block, Function, Inst, Slot, Value};

/// The most that is done with an address, with anything added to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exposure {
    Read,
    Written,
    Escaped,
}

pub(crate) fn contained_slots(func: &Function, cfg: &Cfg) -> IdVec<Slot, bool> {
    let mut is_contained = IdVec::filled(func.slots.len(), true);
    if !func.slots.is_empty() {
        let is_slot = |value| matches!(func[value], Inst::Slot(..));
        follow_addresses(func, cfg, is_slot, |object, exposure, _| {
            if let (Inst::Slot(slot, _), Exposure::Escaped) = (func[object], exposure) {
                is_contained[slot] = false;
            }
        });
    }
    is_contained
}

/// Notes each use of the addresses that `is_followed` picks, with its block.
#[inline]
pub(crate) fn follow_addresses(
    func: &Function,
    cfg: &Cfg,
    is_followed: impl Fn(Value) -> bool,
    mut note: impl FnMut(Value, Exposure, Block),
) {
    type Sums = IdVec<Value, Option<Value>>;
    let mut sums = Sums::filled(func.values.len(), None);
    let base = |sums: &Sums, value| sums[value].or(is_followed(value).then_some(value));
    for &block in &cfg.order {
        let mut expose = |sums: &Sums, value, exposure| {
            if let Some(object) = base(sums, value) {
                note(object, exposure, block);
            }
        };
        for &value in func.body(block) {
            match func[value] {
                // Something outside the program may write what is read like this.
                Inst::Load {
                    access, address, ..
                } if access.is_ordered() => expose(&sums, address, Exposure::Written),
                Inst::Load { address, .. } => expose(&sums, address, Exposure::Read),
                Inst::Blit { from, to, .. } => {
                    expose(&sums, from, Exposure::Read);
                    expose(&sums, to, Exposure::Written);
                }
                Inst::Store { value, address, .. } => {
                    expose(&sums, value, Exposure::Escaped);
                    expose(&sums, address, Exposure::Written);
                }
                Inst::Binary(BinaryOp::Add, a, b)
                    if base(&sums, a).is_none() || base(&sums, b).is_none() =>
                {
                    sums[value] = base(&sums, a).or(base(&sums, b));
                }
                _ => func.for_each_operand(value, |it| expose(&sums, it, Exposure::Escaped)),
            }
        }
        func.for_each_exit_operand(block, |it| expose(&sums, it, Exposure::Escaped));
        let args = func.edges(block).iter().flat_map(|edge| &func[edge.args]);
        args.for_each(|&arg| expose(&sums, arg, Exposure::Escaped));
    }
}
