//! The passes over the IR. They know nothing of any machine but its costs.
//!
//! Each says whether it has left something to clean up, and the pipeline then [`sweep`]s. So
//! every pass after `promote` finds no copies and no code in unreachable blocks. The input's own dead
//! values stay until the first sweep, or until selection passes them by.

mod alias;
mod bounds;
mod builtins;
mod context;
mod count;
mod decide;
mod doom;
mod duplicate;
mod hoist;
mod if_convert;
mod induction;
mod inline;
mod keep;
mod order;
mod preheader;
mod promote;
mod recursion;
mod reduce;
mod rotate;
mod simplify;
mod sink;
mod ssa;
mod states;
mod sweep;
mod switch;
mod thread;
mod tidy;
mod unroll;
mod vectorise;
mod widen;

pub(crate) use builtins::{expand_builtins, expand_roots, is_builtin_name};
pub(crate) use context::{Context, Facts};
pub(crate) use count::{Counter, count};
pub(crate) use decide::decide_branches;
pub(crate) use doom::doom;
pub(crate) use hoist::hoist;
pub(crate) use if_convert::convert_branches;
pub(crate) use inline::{Plan, Summary};
pub(crate) use keep::keep_pointers;
pub(crate) use order::order;
pub(crate) use promote::promote;
pub(crate) use recursion::loop_recursion;
pub(crate) use reduce::reduce;
pub(crate) use rotate::rotate;
pub(crate) use simplify::simplify;
pub(crate) use sink::sink;
pub(crate) use states::thread_states;
pub(crate) use sweep::sweep;
pub(crate) use switch::{lower_switches, recover_switches, replace_tables};
pub(crate) use thread::thread;
pub(crate) use tidy::tidy;
pub(crate) use unroll::unroll;
pub(crate) use vectorise::vectorise;
pub(crate) use widen::widen;

/// What a pass has done.
#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    /// It has left copies, dead values or unreachable code.
    pub needs_sweep: bool,
    /// Passes that have run already may now find more to do.
    pub opens_work: bool,
}

impl Outcome {
    pub const UNCHANGED: Outcome = Outcome::rewritten(false);
    /// Instructions have moved, but each is what it was.
    const REARRANGED: Outcome = Outcome::UNCHANGED;

    /// It has left copies, but nothing that another pass could build on.
    const fn tidied(is_changed: bool) -> Outcome {
        Outcome {
            needs_sweep: is_changed,
            opens_work: false,
        }
    }

    /// It has left nothing but dead values, which a later sweep will take.
    const fn opened(is_changed: bool) -> Outcome {
        Outcome {
            needs_sweep: false,
            opens_work: is_changed,
        }
    }

    const fn rewritten(is_changed: bool) -> Outcome {
        Outcome {
            needs_sweep: is_changed,
            opens_work: is_changed,
        }
    }
}
