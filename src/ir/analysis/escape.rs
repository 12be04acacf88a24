//! Escape analysis: finds the objects whose address is used only to load from them and store to
//! them.
//!
//! Such an object is called *contained*. The program cannot learn its distance from any other
//! object. So no other address leads into it, and no address that is computed from its own leads
//! out of it.

use super::Cfg;
use crate::base::{IdVec, Reused, reused};
use crate::ir::{BinaryOp, Block, Function, Inst, Slot, Value};

/// The most that the program does with an address, or with a sum that includes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exposure {
    Read,
    Written,
    Escaped,
}

/// Returns whether each slot is contained.
pub(crate) fn contained_slots(func: &Function, cfg: &Cfg) -> Reused<IdVec<Slot, bool>> {
    let mut is_contained = reused!(IdVec<Slot, bool>);
    is_contained.extend(func.slots.iter().map(|it| it.may_be_contained));
    if is_contained.contains(&true) {
        let is_slot = |value| matches!(func[value], Inst::Slot(..));
        follow_addresses(func, cfg, is_slot, |object, exposure, _| {
            if let (Inst::Slot(slot, _), Exposure::Escaped) = (func[object], exposure) {
                is_contained[slot] = false;
            }
        });
    }
    is_contained
}

/// Calls `note` for each use of an address that `is_followed` picks, or of a sum that includes one.
/// It passes the address that was picked, the kind of use, and the block of the use.
#[inline]
pub(crate) fn follow_addresses(
    func: &Function,
    cfg: &Cfg,
    is_followed: impl Fn(Value) -> bool,
    mut note: impl FnMut(Value, Exposure, Block),
) {
    // For each sum, this holds the followed address that it includes.
    type Sums = IdVec<Value, Option<Value>>;
    let mut sums = reused!(Sums, func.values.len(), None);
    let base = |sums: &Sums, value| sums[value].or(is_followed(value).then_some(value));
    for &block in &cfg.order {
        let mut expose = |sums: &Sums, value, exposure| {
            if let Some(object) = base(sums, value) {
                note(object, exposure, block);
            }
        };
        for &value in func.body(block) {
            match func[value] {
                // Something outside the program may write memory that is read by a volatile or
                // atomic load.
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
