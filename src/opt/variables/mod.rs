//! Finds what holds each variable of the source program, for debuggers.
//!
//! The checker has listed each assignment and each read of a temporary, as *events*. At `-O0`,
//! [`memory`] gives each described temporary a slot. At other levels [`bindings`] notes, for each
//! instruction, which values the variables have there, and changes no code. [`repair`] keeps those
//! notes true when blocks are duplicated.

mod bindings;
mod memory;
mod repair;
mod tracker;

pub(super) use repair::repair_bindings;

use super::{Context, Outcome};
use crate::base::IdVec;
use crate::ir::{EventKind, Function, Inst, Value};

pub(crate) fn locate_variables(func: &mut Function, context: &Context) -> Outcome {
    let Some(debug) = func.debug.as_mut().filter(|it| !it.events.is_empty()) else {
        return Outcome::UNCHANGED;
    };
    let mut events = std::mem::take(&mut debug.events);
    events.retain(|it| matches!(it.kind, EventKind::Assign(..) | EventKind::Read(..)));
    // The reads that a phi makes are listed last, though they happen in its predecessors.
    events.sort_by_key(|it| (it.block, it.index));
    if context.facts.is_baseline {
        memory::keep_in_memory(func, &events, context);
    }
    // Without the copies that stand for reads, the code is just what it would have been undescribed.
    let mut is_read = IdVec::filled(func.values.len(), false);
    for event in &events {
        if let EventKind::Read(_, copy) = event.kind {
            is_read[copy] = true;
        }
    }
    let original = |func: &mut Function, value: Value| match func[value] {
        Inst::Copy(inner) if is_read[value] => inner,
        _ => value,
    };
    // A copy comes after its operand, so this leaves no chain of them.
    for copy in func.values.ids().filter(|&it| is_read[it]) {
        if let Inst::Copy(inner) = func[copy] {
            func[copy] = Inst::Copy(original(func, inner));
        }
    }
    for block in func.blocks() {
        for at in func[block].body.positions() {
            func.map_operands(func.at(at), original);
        }
        func.map_exit_uses(block, original);
    }
    if !context.facts.is_baseline {
        bindings::bind(func, &events, context.callees);
    }
    Outcome::CHANGED
}
