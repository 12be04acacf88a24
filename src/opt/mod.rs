//! The optimiser: the passes over the IR. They know nothing of any machine but its costs.
//!
//! Each pass returns an [`Outcome`], and the pipeline [sweeps](sweep()) if that asks for it. So
//! every pass after `promote` finds SSA form, with no copies and no code in unreachable blocks.
//! Dead values may stay until the next sweep, or until instruction selection skips them.

mod alias;
mod bounds;
mod budget;
mod builtins;
mod context;
mod decide;
mod duplicate;
mod hoist;
mod if_convert;
mod induction;
mod inline;
mod keep;
mod library;
mod noreturn;
mod preheader;
pub(crate) mod profile;
mod promote;
mod reassociate;
mod recursion;
mod reduce;
mod retype;
mod rotate;
mod safepoints;
mod simplify;
mod slp;
mod ssa;
mod states;
mod switch;
mod thread;
mod tidy;
mod unroll;
mod unselect;
mod variables;
mod vectorise;
mod widen;

pub(crate) use builtins::{expand_builtins, expand_sqrt};
pub(crate) use context::{Context, Facts};
pub(crate) use decide::decide_branches;
pub(crate) use hoist::hoist;
pub(crate) use if_convert::convert_branches;
pub(crate) use inline::{Plan, Summary, may_be_needed};
pub(crate) use keep::keep_pointers;
pub(crate) use library::is_builtin_name;
pub(crate) use noreturn::mark_noreturn;
pub(crate) use promote::promote;
pub(crate) use reassociate::reassociate;
pub(crate) use recursion::loop_recursion;
pub(crate) use reduce::reduce;
pub(crate) use retype::retype;
pub(crate) use rotate::rotate;
pub(crate) use safepoints::{relocate_roots, store_roots};
pub(crate) use simplify::simplify;
pub(crate) use slp::pack_scalars;
pub(crate) use states::thread_states;
pub(crate) use switch::{lower_switches, recover_switches, replace_tables};
pub(crate) use thread::thread;
pub(crate) use tidy::tidy;
pub(crate) use unroll::unroll;
pub(crate) use unselect::branch_around_slow_choices;
pub(crate) use variables::locate_variables;
pub(crate) use vectorise::vectorise;
pub(crate) use widen::widen;

bitflags::bitflags! {
    /// What a pass has done. When it verifies, the pipeline checks that no change goes unreported.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(crate) struct Outcome: u8 {
        /// The function has changed. Each of the others includes this.
        const CHANGED = 1;
        /// Passes that have run already may now find more to do.
        const OPENED = 1 | 1 << 1;
        /// There are copies or unreachable code, which a sweep must remove before the next pass.
        const LITTERED = 1 | 1 << 2;
        const REWRITTEN = Self::OPENED.bits() | Self::LITTERED.bits();
    }
}

impl Outcome {
    pub const UNCHANGED: Outcome = Outcome::empty();

    /// Returns this outcome if the pass has changed the function, and `UNCHANGED` if not.
    pub fn only_if(self, is_changed: bool) -> Outcome {
        if is_changed { self } else { Outcome::UNCHANGED }
    }
}
