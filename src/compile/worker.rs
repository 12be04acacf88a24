//! The one loop that runs passes, and times, dumps and verifies them.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Snapshot;
use super::passes::{Action, PIPELINE, Schedule, Times};
use crate::base::{Error, Options};
use crate::codegen::{Generator, Settings, Target};
use crate::image::Code;
use crate::ir::analysis::{self};
use crate::ir::{Function, Module, print};
use crate::machine::abi;
use crate::opt;

/// One function on its way through the passes.
pub(super) struct Job {
    pub func: Function,
    pub code: Option<Code>,
    pub snapshots: Vec<Snapshot>,
    pub summary: opt::Summary,
    /// The place of the last pass that changed it.
    last_change: usize,
}

impl Job {
    pub fn new(func: Function) -> Job {
        Job {
            func,
            code: None,
            snapshots: Vec::new(),
            summary: opt::Summary::default(),
            last_change: 0,
        }
    }
}

thread_local! {
    /// The last generator that this thread used. Filling its buffers anew would be a fifth of the
    /// time that a small function takes.
    static SPARE: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

/// What one thread needs.
pub(super) struct Worker<'a, T: Target> {
    module: &'a Module,
    options: &'a Options,
    schedule: &'a Schedule,
    context: &'a opt::Context<'a>,
    settings: &'a Settings<'a>,
    plan: Option<&'a opt::Plan>,
    generator: Box<Generator<T>>,
    times: Times,
}

impl<'a, T: Target> Worker<'a, T> {
    pub fn new(
        module: &'a Module,
        options: &'a Options,
        schedule: &'a Schedule,
        context: &'a opt::Context,
        settings: &'a Settings,
        plan: Option<&'a opt::Plan>,
    ) -> Self {
        Worker {
            module,
            options,
            schedule,
            context,
            settings,
            plan,
            generator: SPARE
                .take()
                .and_then(|spare| spare.downcast().ok())
                .unwrap_or_default(),
            times: [Duration::ZERO; _],
        }
    }

    pub fn retire(self) -> Times {
        if self.generator.is_small() {
            SPARE.set(Some(self.generator));
        }
        self.times
    }

    pub fn run(&mut self, job: &mut Job, passes: Range<usize>) -> Result<(), Error> {
        if self
            .plan
            .is_some_and(|plan| !plan.is_needed(job.func.symbol))
        {
            return Ok(());
        }
        for at in passes {
            if !self.schedule.is_due(at, job.last_change) {
                continue;
            }
            let (pass, start) = (PIPELINE[at].0, self.options.time_passes.then(Instant::now));
            if self.apply(pass.action(), job) {
                job.last_change = at;
            }
            self.times[pass as usize] += start.map_or(Duration::ZERO, |start| start.elapsed());
            if self.schedule.dumped.contains(&pass) {
                job.snapshots.push(Snapshot {
                    pass: pass.name(),
                    function: job.func.symbol,
                    text: self.dump(pass.action(), &job.func),
                });
            }
            if self.options.verify {
                self.verify(pass.action(), &job.func).map_err(|fault| {
                    let name = String::from_utf8_lossy(&self.module.symbols[job.func.symbol].name);
                    Error::new(format!(
                        "internal error in `${name}` after pass `{}`: {fault}",
                        pass.name()
                    ))
                })?;
            }
        }
        if job.code.is_none() {
            job.summary = opt::Summary::new(&job.func, self.context);
            job.func.forget_analyses();
        }
        Ok(())
    }

    /// Tells whether the function has changed in a way that other passes may build on.
    fn apply(&mut self, action: Action, job: &mut Job) -> bool {
        let func = &mut job.func;
        match action {
            Action::Mark => {}
            Action::SplitCalls => abi::split(
                func,
                self.context.plans,
                &self.module.signatures,
                &self.module.aggregates,
            ),
            Action::Rewrite(rewrite) => {
                let outcome = rewrite(func, self.context);
                if outcome.needs_sweep {
                    opt::sweep(func);
                }
                return outcome.opens_work;
            }
            Action::Expand => {
                return self
                    .plan
                    .is_some_and(|plan| plan.expand(func, self.context));
            }
            Action::Select => self.generator.select(func, self.settings),
            Action::Allocate => self.generator.allocate(self.settings),
            Action::Encode => {
                job.code = Some(self.generator.emit(func, self.settings));
                func.take();
            }
        }
        false
    }

    fn dump(&mut self, action: Action, func: &Function) -> String {
        let context = print::Context {
            symbols: &self.module.symbols,
            signatures: &self.module.signatures,
            aggregates: &self.module.aggregates,
        };
        match action {
            Action::Select | Action::Allocate => {
                self.generator
                    .listing(func, self.settings, matches!(action, Action::Allocate))
            }
            _ if self.options.dump_graphs => print::graph(func, context),
            _ => print::function(func, context),
        }
    }

    fn verify(&self, action: Action, func: &Function) -> Result<(), String> {
        match action {
            Action::Select | Action::Encode => Ok(()),
            Action::Allocate => self.generator.check(self.settings),
            _ => analysis::verify(func, &self.module.signatures),
        }
    }
}
