//! The table of passes.

use std::time::Duration;

use crate::analysis::Flow;
use crate::ir::Function;
use crate::{Error, Level, Options, opt};

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Nothing: a name under which to dump the function as it stands.
    Mark,
    SplitCalls,
    Rewrite(fn(&mut Function, &mut Flow, &opt::Context) -> bool),
    /// The one point where every function waits for all the others.
    Inline,
    Select,
    Allocate,
    Emit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Always,
    /// Wherever `simplify` does not run.
    Unoptimised,
    /// At `-O2`, unless it is skipped by name.
    Optimising,
    /// Likewise, and only if the function has changed since the last pass of the same name.
    Again,
}

pub(super) struct Pass {
    pub name: &'static str,
    pub action: Action,
    pub when: When,
}

const fn pass(name: &'static str, when: When, action: Action) -> Pass {
    Pass { name, action, when }
}

use Action::*;
use When::*;

pub(super) const PASSES: &[Pass] = &[
    pass("parse", Always, Mark),
    // Front ends make many empty blocks, and each costs every later pass more than this does.
    pass("tidy", Always, Rewrite(opt::tidy)),
    pass("calls", Always, SplitCalls),
    pass("promote", Always, Rewrite(opt::promote)),
    pass("decide", Unoptimised, Rewrite(opt::decide_branches)),
    pass("simplify", Optimising, Rewrite(opt::simplify)),
    // Sizes and slot offsets have only now become constants.
    pass("builtins", Optimising, Rewrite(opt::expand_builtins)),
    pass("promote", Again, Rewrite(opt::promote)),
    pass("tidy", Again, Rewrite(opt::tidy)),
    pass("recursion", Optimising, Rewrite(opt::loop_recursion)),
    // Before inlining, so that a callee's size is what it will really cost.
    pass("switch", Optimising, Rewrite(opt::recover_switches)),
    pass("inline", Optimising, Inline),
    pass("promote", Again, Rewrite(opt::promote)),
    pass("simplify", Again, Rewrite(opt::simplify)),
    pass("builtins", Again, Rewrite(opt::expand_builtins)),
    pass("promote", Again, Rewrite(opt::promote)),
    pass("tidy", Again, Rewrite(opt::tidy)),
    pass("thread", Optimising, Rewrite(opt::thread)),
    pass("tidy", Again, Rewrite(opt::tidy)),
    // Inlining and threading bring tests of one value together.
    pass("switch", Again, Rewrite(opt::recover_switches)),
    pass("select", Optimising, Rewrite(opt::convert_branches)),
    // Its proof starts from a test at the top of the loop, which rotation takes away.
    pass("widen", Optimising, Rewrite(opt::widen)),
    pass("rotate", Optimising, Rewrite(opt::rotate)),
    pass("simplify", Again, Rewrite(opt::simplify)),
    pass("roots", Optimising, Rewrite(opt::expand_roots)),
    pass("tidy", Again, Rewrite(opt::tidy)),
    pass("hoist", Optimising, Rewrite(opt::hoist)),
    pass("sink", Optimising, Rewrite(opt::sink)),
    pass("optimised", Always, Mark),
    pass("isel", Always, Select),
    pass("regalloc", Always, Allocate),
    pass("emit", Always, Emit),
];

pub(super) type Times = [Duration; PASSES.len()];

impl Pass {
    pub fn is_enabled(&self, options: &Options) -> bool {
        let runs =
            |name| options.level == Level::O2 && !options.skipped.iter().any(|it| it == name);
        match self.when {
            Always => true,
            Unoptimised => !runs("simplify"),
            Optimising | Again => runs(self.name),
        }
    }
}

/// Whether the pass at this place has anything to do, given the last one that made a change.
pub(super) fn is_due(at: usize, last_change: usize) -> bool {
    PASSES[at].when != Again
        || PASSES[last_change..at]
            .iter()
            .all(|pass| pass.name != PASSES[at].name)
}

/// Each name once, in the order in which the passes first run.
pub(crate) fn pass_names() -> impl Iterator<Item = &'static str> {
    let is_first = |at: usize| {
        PASSES[..at]
            .iter()
            .all(|earlier| earlier.name != PASSES[at].name)
    };
    (0..PASSES.len())
        .filter(move |&at| is_first(at))
        .map(|at| PASSES[at].name)
}

pub(super) fn check_names(options: &Options) -> Result<(), Error> {
    let check = |names: &[String], what: &str, is_valid: fn(&Pass) -> bool| {
        let known = || {
            pass_names().filter(|&name| {
                PASSES
                    .iter()
                    .any(|pass| pass.name == name && is_valid(pass))
            })
        };
        match names
            .iter()
            .find(|name| !known().any(|known| known == *name))
        {
            Some(name) => Err(Error::new(format!(
                "there is no pass `{name}` to {what}; there are {}",
                known().collect::<Vec<_>>().join(", ")
            ))),
            None => Ok(()),
        }
    };
    check(&options.skipped, "skip", |pass| {
        matches!(pass.when, Optimising | Again) && pass.name != "promote"
    })?;
    check(&options.dumped, "dump", |pass| !matches!(pass.action, Emit))
}

pub(super) fn total_times(workers: &[Times]) -> Vec<(&'static str, Duration)> {
    let times: Vec<_> = workers
        .iter()
        .flat_map(|times| PASSES.iter().zip(times))
        .collect();
    let total = |name| {
        times
            .iter()
            .filter(|(pass, _)| pass.name == name)
            .map(|&(_, &time)| time)
            .sum()
    };
    pass_names().map(|name| (name, total(name))).collect()
}
