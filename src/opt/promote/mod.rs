//! Turns stack slots into variables, and builds SSA.
//!
//! A slot qualifies if its address is only ever loaded from, stored to or blitted, at constant
//! offsets. Most hold one scalar, and their accesses become `Get` and `Set` where they stand. The
//! others are cut into [`cells`].

mod cells;
mod survey;

use super::{Context, Outcome, ssa};
use crate::base::IdVec;
use crate::ir::{Function, Inst, Slot, SlotInfo, Var};
use survey::{Shape, Survey};

/// A slot that is used further in stays in memory.
pub(super) const LARGEST_SLOT: u32 = 192;

pub(crate) fn promote(func: &mut Function, context: &Context) -> Outcome {
    let is_first_run = !std::mem::replace(&mut func.is_swept, true);
    if !is_first_run && func.slots.is_empty() {
        return Outcome::UNCHANGED;
    }
    let mut survey = Survey::new(func, is_first_run);
    // After `longjmp`, a slot has its latest value, which a register would not.
    let (stays, mut growth) = (context.callees.names_setjmp(func), SlotInfo::MOST_GROWTH);
    for (usage, slot) in survey.slots.iter_mut().zip(func.slots.iter_mut()) {
        if stays || slot.is_demoted {
            usage.shape = Shape::Escaped;
        }
        slot.grow_to(usage.end, &mut growth);
    }
    let has = |shape| survey.slots.iter().any(|it| it.shape == shape);
    rename_scalars(func, &survey);
    if has(Shape::Mixed) {
        cells::split(func, &survey);
        ssa::construct(func);
    } else if is_first_run || !func.vars.is_empty() {
        ssa::construct_from(func, &survey.sites, ssa::Users::Anywhere);
    } else {
        return Outcome::tidied(survey.has_folded);
    }
    // With no slots left, later runs have nothing to survey.
    if !has(Shape::Escaped) && func.slots.len() == survey.slots.len() {
        func.slots.clear();
    }
    Outcome {
        needs_sweep: !is_first_run,
        opens_work: true,
    }
}

fn rename_scalars(func: &mut Function, survey: &Survey) {
    let variable = |usage: &survey::Usage| match usage.shape {
        Shape::Scalar(ty) => Some(func.vars.push(ty)),
        _ => None,
    };
    let vars: IdVec<Slot, Option<Var>> = survey.slots.iter().map(variable).collect();
    for touch in &survey.touches {
        if let Some(var) = vars[touch.slot] {
            func[touch.by] = match func[touch.by] {
                Inst::Store { value, .. } => Inst::Set(var, value),
                _ => Inst::Get(var),
            };
        }
    }
}
