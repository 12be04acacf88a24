//! The table of passes: their names, their order, and when each of them runs.

use std::num::NonZeroU64;
use std::ops::Range;
use std::time::Duration;

use crate::base::{Error, Level, Options};
use crate::ir::Function;
use crate::opt::{self, Context, Outcome};

/// What the worker does for a pass.
#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Does nothing. The pass is only a name under which to dump the function as it stands.
    Mark,
    /// Splits parameters, arguments and results as the ABI passes them.
    SplitCalls,
    /// Runs a pass of the optimiser.
    Rewrite(fn(&mut Function, &Context) -> Outcome),
    /// Inlines calls. This is the one point where every function waits for all the others.
    Expand,
    /// Applies a profile, if there is one.
    Annotate,
    /// Adds counters, if the code is a first tier or is to write a profile.
    Instrument,
    /// Runs the baseline generator, which selects instructions, allocates registers and encodes at
    /// once.
    Generate,
    Select,
    Allocate,
    Encode,
}

macro_rules! passes {
    ($($id:ident $name:literal $action:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Pass { $($id),* }

        impl Pass {
            pub const ALL: &[Pass] = &[$($id),*];

            /// Returns the name that flags and dumps use.
            pub fn name(self) -> &'static str {
                match self { $($id => $name),* }
            }

            pub(super) fn action(self) -> Action {
                match self { $($id => $action),* }
            }
        }
    };
}

use Action::*;
use Pass::*;
use When::*;

passes! {
    Parse "parse" Mark,
    Profile "profile" Annotate,
    Count "count" Instrument,
    Cases "cases" Rewrite(opt::lower_switches),
    Variables "variables" Rewrite(opt::locate_variables),
    Safepoints "safepoints" Rewrite(opt::store_roots),
    Devirtualise "devirtualise" Rewrite(opt::profile::devirtualise),
    Tidy "tidy" Rewrite(opt::tidy),
    Calls "calls" SplitCalls,
    Promote "promote" Rewrite(opt::promote),
    Decide "decide" Rewrite(opt::decide_branches),
    Simplify "simplify" Rewrite(opt::simplify),
    Builtins "builtins" Rewrite(opt::expand_builtins),
    Noreturn "noreturn" Rewrite(opt::mark_noreturn),
    Recursion "recursion" Rewrite(opt::loop_recursion),
    Switch "switch" Rewrite(opt::recover_switches),
    Inline "inline" Expand,
    Relocate "relocate" Rewrite(opt::relocate_roots),
    Unroll "unroll" Rewrite(opt::unroll),
    Thread "thread" Rewrite(opt::thread),
    States "states" Rewrite(opt::thread_states),
    IfConvert "if-convert" Rewrite(opt::convert_branches),
    Widen "widen" Rewrite(opt::widen),
    Rotate "rotate" Rewrite(opt::rotate),
    Sqrt "sqrt" Rewrite(opt::expand_sqrt),
    Vectorise "vectorise" Rewrite(opt::vectorise),
    Reduce "reduce" Rewrite(opt::reduce),
    Retype "retype" Rewrite(opt::retype),
    Slp "slp" Rewrite(opt::pack_scalars),
    Reassociate "reassociate" Rewrite(opt::reassociate),
    Unselect "unselect" Rewrite(opt::branch_around_slow_choices),
    Hoist "hoist" Rewrite(opt::hoist),
    Keep "keep" Rewrite(opt::keep_pointers),
    Tables "tables" Rewrite(opt::replace_tables),
    Optimised "optimised" Mark,
    Baseline "baseline" Generate,
    Isel "isel" Select,
    Regalloc "regalloc" Allocate,
    Emit "emit" Encode,
}

/// When a row of the pipeline runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Always,
    /// The row runs at `-O0` only.
    AtBaseline,
    /// The row runs at `-O1` and `-O2`.
    WithSsa,
    /// The row runs at `-O1` and `-O2`, but only if that other pass does not.
    InPlaceOf(Pass),
    /// The row runs at `-O2` and cannot be skipped, since it repairs what other passes may break.
    Amending,
    /// The row runs at `-O2`, unless its pass is skipped by name.
    Optimising,
    /// As for `Optimising`, but only if some pass has [opened work](Outcome::OPENED) since this one
    /// last ran.
    Again,
    /// As for `Optimising`, but only if that pass or a later one has opened work.
    After(Pass),
}

/// The passes in the order that they run. The test at the end of this file gives the reasons for
/// the order.
pub(super) const PIPELINE: &[(Pass, When)] = &[
    (Parse, Always),
    (Profile, WithSsa),
    (Count, Always),
    (Cases, Always),
    (Variables, Always),
    (Safepoints, Always),
    (Devirtualise, Optimising),
    (Tidy, WithSsa),
    (Calls, Always),
    (Promote, WithSsa),
    (Decide, InPlaceOf(Simplify)),
    (Simplify, Optimising),
    (Builtins, Optimising),
    (Noreturn, Optimising),
    (Promote, Again),
    (Tidy, Again),
    (Recursion, Optimising),
    (Switch, Optimising),
    (Inline, Optimising),
    (Relocate, WithSsa),
    (Promote, Again),
    (Simplify, Again),
    (Builtins, Again),
    (Promote, Again),
    (Tidy, Again),
    (Unroll, Optimising),
    (Simplify, After(Unroll)),
    (Promote, After(Unroll)),
    (Tidy, After(Unroll)),
    (Thread, Optimising),
    (Tidy, Again),
    (Switch, Again),
    (States, Optimising),
    (Retype, Optimising),
    (IfConvert, Optimising),
    (Widen, Optimising),
    (Rotate, Optimising),
    (Simplify, Again),
    (Sqrt, Optimising),
    (Tidy, Again),
    (Vectorise, Optimising),
    (Reduce, Optimising),
    (Tidy, After(Vectorise)),
    (Slp, Optimising),
    (Reassociate, Optimising),
    (Unselect, Optimising),
    (Hoist, Optimising),
    (Keep, Amending),
    (Tables, Always),
    (Optimised, Always),
    (Baseline, AtBaseline),
    (Isel, WithSsa),
    (Regalloc, WithSsa),
    (Emit, WithSsa),
];

/// The time spent in each pass.
pub(super) type Times = [Duration; Pass::ALL.len()];

/// Which passes the options run and dump.
pub(crate) struct Schedule {
    /// A bit for each row of the pipeline that may run.
    rows: u64,
    pub dumped: Vec<Pass>,
}

impl Schedule {
    pub fn new(options: &Options) -> Result<Schedule, Error> {
        let is_optional =
            |pass| PIPELINE.contains(&(pass, Optimising)) || PIPELINE.contains(&(pass, Again));
        // Every later pass needs the SSA form that `promote` builds.
        let skipped = look_up(&options.skipped, "skip", |it| {
            is_optional(it) && it != Promote
        })?;
        let has_ssa = options.level != Level::O0;
        let optimises_with = |pass| options.level == Level::O2 && !skipped.contains(&pass);
        let may_run = |&(pass, when): &(Pass, When)| match when {
            Always => true,
            AtBaseline => !has_ssa,
            WithSsa => has_ssa,
            InPlaceOf(other) => has_ssa && !optimises_with(other),
            Amending | Optimising | Again | After(_) => optimises_with(pass),
        };
        let mut rows = 0;
        for (index, row) in PIPELINE.iter().enumerate() {
            rows |= u64::from(may_run(row)) << index;
        }
        Ok(Schedule {
            rows,
            dumped: look_up(&options.dumped, "dump", |it| !matches!(it, Baseline | Emit))?,
        })
    }

    pub fn runs(&self, pass: Pass) -> bool {
        self.rows(0..PIPELINE.len())
            .any(|row| PIPELINE[row].0 == pass)
    }

    /// Returns the rows in this range that may run.
    #[inline]
    pub fn rows(&self, range: Range<usize>) -> impl Iterator<Item = usize> + use<> {
        let mut rest = self.rows & ((1 << range.end) - (1 << range.start));
        std::iter::from_fn(move || {
            let row = NonZeroU64::new(rest)?.trailing_zeros();
            rest &= rest - 1;
            Some(row as usize)
        })
    }
}

const _: () = assert!(PIPELINE.len() < u64::BITS as usize);

/// Whether a row has anything to do. `last_opened` is the last row that reported
/// [`Outcome::OPENED`], which means that earlier passes may now find more to do.
#[inline]
pub(super) fn is_due(row: usize, last_opened: usize) -> bool {
    last_opened >= EARLIEST_CAUSES[row]
}

/// For each row, the earliest row whose changes give it something to do.
const EARLIEST_CAUSES: [usize; PIPELINE.len()] = {
    let mut causes = [0; _];
    let mut latest = [0; Pass::ALL.len()];
    let mut row = 0;
    while row < PIPELINE.len() {
        let (pass, when) = PIPELINE[row];
        causes[row] = match when {
            // A pass's own changes are no reason to run it again.
            Again => latest[pass as usize] + 1,
            After(other) => latest[other as usize],
            _ => 0,
        };
        latest[pass as usize] = row;
        row += 1;
    }
    causes
};

/// Returns the passes that have these names. The error for an unknown name lists those that
/// `is_valid` allows.
fn look_up(
    names: &[String],
    verb: &str,
    is_valid: impl Fn(Pass) -> bool,
) -> Result<Vec<Pass>, Error> {
    let known = || Pass::ALL.iter().copied().filter(|&it| is_valid(it));
    let find = |name: &String| {
        known().find(|it| it.name() == name).ok_or_else(|| {
            let known = Vec::from_iter(known().map(Pass::name)).join(", ");
            Error::new(format!(
                "there is no pass `{name}` to {verb}; there are {known}"
            ))
        })
    };
    names.iter().map(find).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first run of one pass comes before the last run of the other, for the reason given.
    #[rustfmt::skip]
    const ORDER: &[(Pass, Pass, &str)] = &[
        (Count, Cases, "counts must mean the same at every level, and in every release"),
        (Profile, Count, "counters would change the function's key"),
        (Variables, Devirtualise, "events are placed by their indices in the input's blocks"),
        (Devirtualise, Calls, "a lowered call may have several results"),
        (Cases, Variables, "only a lowered switch can be decided"),
        (Variables, Safepoints, "events are placed by their indices in the input's blocks"),
        (Tidy, Calls, "front ends make many empty blocks, and each costs every later pass"),
        (Calls, Promote, "an aggregate is only a slot once it has been split"),
        (Simplify, Builtins, "sizes have to be constants"),
        (Builtins, Promote, "an expanded copy no longer lets its slots escape"),
        (Switch, Inline, "a callee's size must be what it will really cost"),
        (Inline, Relocate, "a caller's roots are live across the calls of an inlined callee"),
        (Inline, Switch, "inlining brings tests of one value together"),
        (Thread, Switch, "threading brings tests of one value together"),
        (Thread, IfConvert, "a select hides the edges that decide a branch"),
        (Widen, Rotate, "its proof starts from a test at the top of the loop"),
        (Rotate, Hoist, "only a rotated loop is sure to run its body"),
        (Inline, Unroll, "a constant argument may be what bounds the loop"),
        (Unroll, Promote, "an array splits once its indices are constants"),
        (States, IfConvert, "a select hides the constants that are the next states"),
        (Rotate, Vectorise, "the trip count is computed from the latch's test"),
        (Vectorise, Reduce, "a cursor hides which object it points into"),
        (Retype, IfConvert, "only a choice of floats can become a minimum"),
        (Reduce, Slp, "neighbours show only once they share a base"),
        (Slp, Reassociate, "lanes look alike as they were written"),
        (Slp, Unselect, "a select can go in lanes, and a branch cannot"),
        (Reduce, Hoist, "what is computed from an invariant load can follow it out"),
        (Hoist, Keep, "a hoisted sum may hide the pointer that is in it"),
    ];

    #[test]
    fn the_pipeline_keeps_its_order() {
        for &(earlier, later, reason) in ORDER {
            let first = PIPELINE.iter().position(|it| it.0 == earlier);
            let last = PIPELINE.iter().rposition(|it| it.0 == later);
            assert!(
                first.is_some() && first < last,
                "{earlier:?} before {later:?}: {reason}"
            );
        }
    }
}
