//! The one loop that runs passes, and times, dumps and verifies them.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::LocalKey;
use std::time::{Duration, Instant};

use super::Dump;
use super::passes::{Action, PIPELINE, Pass, Schedule, Times, is_due};
use crate::base::{Error, Level, Options};
use crate::codegen::{Generator, Settings, Target};
use crate::front::syntax::Log;
use crate::front::{Program, Scratch, Surroundings};
use crate::image::Code;
use crate::ir::analysis::{self};
use crate::ir::{Function, print};
use crate::machine::abi;
use crate::opt;

/// In instructions. The buffers that a larger function has needed are given back.
const HUGE_FUNCTION: usize = 16_000;

/// One function on its way through the passes.
pub(super) struct Job {
    /// Its place among the program's functions.
    index: usize,
    /// Between the runs of two workers. It is boxed, as most jobs are waiting or done.
    paused: Option<Box<(Function, opt::Summary)>>,
    pub code: Option<Code>,
    pub dumps: Vec<Dump>,
    /// The place of the last pass that changed it.
    last_change: usize,
}

impl Job {
    pub fn new(index: usize) -> Job {
        Job {
            index,
            paused: None,
            code: None,
            dumps: Vec::new(),
            last_change: 0,
        }
    }

    /// Roughly, in instructions.
    pub fn size(&self, program: &Program) -> usize {
        program.declared.heads[self.index].size
    }

    /// Gives the body to the inliner, which will fill in a new one.
    pub fn hand_over(&mut self) -> Option<(Function, opt::Summary)> {
        let (func, summary) = &mut **self.paused.as_mut()?;
        Some((func.take(), std::mem::take(summary)))
    }
}

thread_local! {
    /// The last generator that this thread used. Filling its buffers anew would be a fifth of the
    /// time that a small function takes.
    static SPARE: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
    /// Likewise, for reading.
    static SPARE_SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// An exit handler or a destructor may compile after its thread's spares are gone.
fn exchange<T>(spare: &'static LocalKey<Cell<Option<T>>>, new: Option<T>) -> Option<T> {
    spare.try_with(|it| it.replace(new)).ok().flatten()
}

/// What all threads need.
pub(super) struct Shared<'a> {
    pub program: &'a Program<'a>,
    pub surroundings: &'a dyn Surroundings,
    pub options: &'a Options,
    pub schedule: &'a Schedule,
    pub context: &'a opt::Context<'a>,
    pub settings: &'a Settings<'a>,
    /// As was asked for, or since an error in the input.
    pub only_reads: AtomicBool,
}

/// What one thread needs.
pub(super) struct Worker<'a, T: Target> {
    shared: &'a Shared<'a>,
    plan: Option<&'a opt::Plan>,
    scratch: Box<Scratch>,
    log: Log,
    /// The last function in the input that the log speaks for.
    furthest: usize,
    generator: Box<Generator<T>>,
    times: Times,
}

impl<'a, T: Target> Worker<'a, T> {
    pub fn new(shared: &'a Shared<'a>, plan: Option<&'a opt::Plan>) -> Self {
        Worker {
            shared,
            plan,
            scratch: exchange(&SPARE_SCRATCH, None).unwrap_or_default(),
            log: Log::default(),
            furthest: 0,
            generator: exchange(&SPARE, None)
                .and_then(|spare| spare.downcast().ok())
                .unwrap_or_default(),
            times: [Duration::ZERO; _],
        }
    }

    pub fn retire(self) -> (Times, Log) {
        if self.generator.is_small() {
            exchange(&SPARE, Some(self.generator));
        }
        exchange(&SPARE_SCRATCH, self.scratch.for_another_program());
        (self.times, self.log)
    }

    /// The function, if it is to be compiled.
    fn read(&mut self, index: usize) -> Option<Function> {
        let Shared {
            program,
            surroundings,
            options,
            only_reads,
            ..
        } = self.shared;
        if self.log.is_full() && index > self.furthest {
            return None;
        }
        self.furthest = self.furthest.max(index);
        let start = options.time_passes.then(Instant::now);
        let (func, log) = program.read(index, &mut self.scratch, *surroundings);
        self.times[Pass::Parse as usize] += start.map_or(Duration::ZERO, |start| start.elapsed());
        self.log.merge(log);
        if func.is_none() {
            only_reads.store(true, Ordering::Relaxed);
        }
        func.filter(|_| program.declared.is_linked(index) && !only_reads.load(Ordering::Relaxed))
    }

    pub fn run(&mut self, job: &mut Job, passes: Range<usize>) -> Result<(), Error> {
        let func = match self.plan {
            Some(plan) => job
                .paused
                .take()
                .map(|it| it.0)
                .filter(|it| plan.is_needed(it.symbol)),
            None => self.read(job.index),
        };
        let Some(mut func) = func else { return Ok(()) };
        for at in self.shared.schedule.rows(passes) {
            if !is_due(at, job.last_change) {
                continue;
            }
            let (pass, start) = (
                PIPELINE[at].0,
                self.shared.options.time_passes.then(Instant::now),
            );
            let outcome = self.apply(pass.action(), &mut func, &mut job.code);
            if outcome.map_err(|fault| self.internal_error(&func, pass, &fault))? {
                job.last_change = at;
            }
            self.times[pass as usize] += start.map_or(Duration::ZERO, |start| start.elapsed());
            if self.shared.schedule.dumped.contains(&pass) {
                job.dumps.push(Dump {
                    pass: pass.name(),
                    function: String::from_utf8_lossy(
                        &self.shared.program.declared.module.symbols[func.symbol].name,
                    )
                    .into(),
                    text: self.dump(pass.action(), &func),
                });
            }
            if self.shared.options.verify {
                let verdict = self.verify(pass.action(), &func);
                verdict.map_err(|fault| self.internal_error(&func, pass, &fault))?;
            }
        }
        if job.code.is_none() {
            let summary = opt::Summary::new(&func, self.shared.context);
            func.shrink();
            job.paused = Some(Box::new((func, summary)));
        } else {
            self.scratch.recycle(func);
        }
        if job.size(self.shared.program) > HUGE_FUNCTION {
            (*self.generator, *self.scratch) = Default::default();
        }
        Ok(())
    }

    #[cold]
    fn internal_error(&self, func: &Function, pass: Pass, fault: &str) -> Error {
        let symbols = &self.shared.program.declared.module.symbols;
        let (name, pass) = (
            String::from_utf8_lossy(&symbols[func.symbol].name),
            pass.name(),
        );
        Error::new(format!(
            "internal error in `${name}` after pass `{pass}`: {fault}"
        ))
    }

    /// Tells whether the function has changed in a way that other passes may build on. An error is a
    /// fault that the pass has found in its own work.
    fn apply(
        &mut self,
        action: Action,
        func: &mut Function,
        code: &mut Option<Code>,
    ) -> Result<bool, String> {
        let module = &self.shared.program.declared.module;
        match action {
            Action::Mark => {}
            Action::SplitCalls => abi::split(
                func,
                self.shared.context.plans,
                &module.signatures,
                &module.aggregates,
                match self.shared.options.level {
                    Level::O0 => abi::Reading::ByField,
                    _ => abi::Reading::ByPiece,
                },
            ),
            Action::Rewrite(rewrite) => {
                let outcome = rewrite(func, self.shared.context);
                if outcome.needs_sweep {
                    opt::sweep(func);
                }
                return Ok(outcome.opens_work);
            }
            Action::Expand => {
                return Ok((self.plan).is_some_and(|plan| plan.expand(func, self.shared.context)));
            }
            Action::Generate => {
                let is_checked = self.shared.options.verify;
                *code = Some(
                    self.generator
                        .baseline(func, self.shared.settings, is_checked)?,
                );
            }
            Action::Select => self.generator.select(func, self.shared.settings),
            Action::Allocate => self.generator.allocate(self.shared.settings),
            Action::Encode => {
                *code = Some(self.generator.emit(func, self.shared.settings));
            }
        }
        Ok(false)
    }

    fn dump(&mut self, action: Action, func: &Function) -> String {
        let module = &self.shared.program.declared.module;
        let context = print::Context {
            symbol: &|it| (&module.symbols[it].name, false),
            signatures: &module.signatures,
            aggregate: &|it| module.aggregates[it].name.to_string(),
            position: None,
        };
        match action {
            Action::Select | Action::Allocate => self.generator.listing(
                func,
                self.shared.settings,
                matches!(action, Action::Allocate),
            ),
            _ if self.shared.options.dump_graphs => print::graph(func, context),
            _ => print::function(func, context),
        }
    }

    fn verify(&self, action: Action, func: &Function) -> Result<(), String> {
        match action {
            Action::Generate | Action::Select | Action::Encode => Ok(()),
            Action::Allocate => self.generator.check(self.shared.settings),
            _ => analysis::verify(func, &self.shared.program.declared.module.signatures),
        }
    }
}
