//! The one loop that runs passes, and times, dumps and verifies them.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Snapshot;
use super::passes::{Action, PASSES, Pass, Times, is_due};
use crate::analysis::{self, Flow};
use crate::codegen::{Generator, Settings, Target};
use crate::image::Code;
use crate::ir::{Function, Module, print};
use crate::{Error, Options, abi, opt};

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
        context: &'a opt::Context,
        settings: &'a Settings,
        plan: Option<&'a opt::Plan>,
    ) -> Self {
        Worker {
            module,
            options,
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
        let mut flow = Flow::default();
        for at in passes {
            let pass = &PASSES[at];
            if !pass.is_enabled(self.options) || !is_due(at, job.last_change) {
                continue;
            }
            let start = self.options.time_passes.then(Instant::now);
            let changed = self.apply(pass.action, job, &mut flow);
            if changed {
                job.last_change = at;
            }
            self.times[at] += start.map_or(Duration::ZERO, |start| start.elapsed());
            if self.options.dumped.iter().any(|name| name == pass.name) {
                job.snapshots.push(Snapshot {
                    pass: pass.name,
                    function: job.func.symbol,
                    text: self.dump(pass, &job.func),
                });
            }
            if self.options.verify {
                self.verify(pass, &job.func).map_err(|fault| {
                    let name = String::from_utf8_lossy(&self.module.symbols[job.func.symbol].name);
                    Error::new(format!(
                        "internal error in `${name}` after pass `{}`: {fault}",
                        pass.name
                    ))
                })?;
            }
        }
        if job.code.is_none() {
            job.summary = opt::Summary::new(&job.func, &flow, self.context);
        }
        Ok(())
    }

    /// Tells whether the function has changed in a way that other passes may build on.
    fn apply(&mut self, action: Action, job: &mut Job, flow: &mut Flow) -> bool {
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
                let changed = rewrite(func, flow, self.context);
                if changed {
                    opt::sweep(func, flow);
                }
                return changed;
            }
            Action::Inline => {
                return self
                    .plan
                    .is_some_and(|plan| plan.expand(func, self.context));
            }
            Action::Select => self.generator.select(func, flow, self.settings),
            Action::Allocate => self.generator.allocate(self.settings),
            Action::Emit => {
                job.code = Some(self.generator.emit(func, self.settings));
                func.take();
            }
        }
        false
    }

    fn dump(&self, pass: &Pass, func: &Function) -> String {
        let context = print::Context {
            symbols: &self.module.symbols,
            signatures: &self.module.signatures,
            aggregates: &self.module.aggregates,
        };
        match pass.action {
            Action::Select | Action::Allocate => self
                .generator
                .listing(matches!(pass.action, Action::Allocate)),
            _ if self.options.dump_graphs => print::graph(func, context),
            _ => print::function(func, context),
        }
    }

    fn verify(&self, pass: &Pass, func: &Function) -> Result<(), String> {
        match pass.action {
            Action::Select | Action::Emit => Ok(()),
            Action::Allocate => self.generator.check(self.settings),
            _ => analysis::verify(func, &self.module.signatures),
        }
    }
}
