//! Promotes stack slots to variables, and builds SSA form. This is `mem2reg` with scalar
//! replacement of aggregates.
//!
//! A slot qualifies if its address is only ever loaded from, stored to or blitted, at constant
//! offsets. Most hold one scalar or vector, and their accesses become `Get` and `Set` where they
//! stand. The others are cut into [`cells`].
//!
//! The pass needs lowered calls. It leaves no variables, whether its own or the input's. It runs
//! again whenever another pass may have stopped a slot from escaping.

mod cells;
mod lanes;
mod second_return;
mod survey;

use super::{Context, Outcome, ssa};
use crate::base::IdVec;
use crate::ir::{Function, Inst, Slot, Var};
pub(super) use second_return::{Fate, second_returns};
use survey::{SlotKind, Survey};

/// A slot that is accessed beyond this many bytes stays in memory.
pub(super) const LARGEST_SLOT: u32 = 192;

pub(crate) fn promote(func: &mut Function, context: &Context) -> Outcome {
    let is_first_run = !std::mem::replace(&mut func.is_swept, true);
    if !is_first_run && func.slots.is_empty() {
        return Outcome::UNCHANGED;
    }
    let mut survey = Survey::new(func, is_first_run);
    let mut outcome = Outcome::LITTERED.only_if(survey.has_folded);
    if context.callees.names_setjmp(func) {
        outcome |= second_return::keep_changed_slots(func, &mut survey, context);
    }
    for (usage, slot) in survey.slots.iter_mut().zip(func.slots.iter_mut()) {
        if slot.is_demoted {
            usage.kind = SlotKind::Escaped;
        }
        slot.may_be_contained = usage.kind == SlotKind::Escaped && !usage.is_passed_on;
    }
    survey.grow_slots(func);
    let has = |kind| survey.slots.iter().any(|it| it.kind == kind);
    rename_scalars(func, &survey);
    if has(SlotKind::Mixed) {
        cells::split(func, &survey);
        ssa::construct(func);
    } else if is_first_run || !func.vars.is_empty() {
        ssa::construct_from(func, &survey.sites, ssa::Users::Anywhere);
    } else {
        return outcome;
    }
    // With no slots left, later runs have nothing to survey.
    if !has(SlotKind::Escaped) && func.slots.len() == survey.slots.len() {
        func.clear_slots();
    }
    // The first run leaves no copies, and its dead values can wait for a later sweep.
    if is_first_run {
        Outcome::OPENED
    } else {
        Outcome::REWRITTEN
    }
}

/// Makes each slot large enough for the stores to it, as [`promote`] does, but promotes none.
pub(super) fn grow_slots(func: &mut Function) {
    Survey::new(func, true).grow_slots(func);
}

/// Gives each scalar slot a variable, and turns its loads and stores into `Get`s and `Set`s.
fn rename_scalars(func: &mut Function, survey: &Survey) {
    let variable = |usage: &survey::Usage| match usage.kind {
        SlotKind::Scalar(ty) => Some(func.vars.push(ty)),
        _ => None,
    };
    let vars: IdVec<Slot, Option<Var>> = survey.slots.iter().map(variable).collect();
    for access in &survey.accesses {
        if let Some(var) = vars[access.slot] {
            func[access.inst] = match func[access.inst] {
                Inst::Store { value, .. } => Inst::Set(var, value),
                _ => Inst::Get(var),
            };
        }
    }
}
