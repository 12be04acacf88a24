//! The table of passes.

use std::time::Duration;

use crate::analysis::Flow;
use crate::ir::Function;
use crate::{Error, Level, Options, opt};

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// Nothing: a name for the input, so that it can be dumped.
    Read,
    SplitCalls,
    Rewrite(fn(&mut Function, &mut Flow, &opt::Context) -> bool),
    Select,
    Allocate,
    Emit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Always,
    /// At `-O2`, unless it is skipped by name.
    Optimising,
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
    pass("parse", Always, Read),
    pass("calls", Always, SplitCalls),
    pass("promote", Always, Rewrite(opt::promote)),
    pass("sweep", Always, Rewrite(opt::sweep)),
    pass("isel", Always, Select),
    pass("regalloc", Always, Allocate),
    pass("emit", Always, Emit),
];

pub(super) type Times = [Duration; PASSES.len()];

impl Pass {
    pub fn is_enabled(&self, options: &Options) -> bool {
        self.when == Always
            || options.level == Level::O2 && !options.skipped.iter().any(|name| name == self.name)
    }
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
    check(&options.skipped, "skip", |pass| pass.when != Always)?;
    check(&options.dumped, "dump", |pass| !matches!(pass.action, Emit))
}

pub(super) fn total_times(workers: impl Iterator<Item = Times>) -> Vec<(&'static str, Duration)> {
    let times: Vec<_> = workers.flat_map(|times| PASSES.iter().zip(times)).collect();
    let total = |name| {
        times
            .iter()
            .filter(|(pass, _)| pass.name == name)
            .map(|&(_, time)| time)
            .sum()
    };
    pass_names().map(|name| (name, total(name))).collect()
}
