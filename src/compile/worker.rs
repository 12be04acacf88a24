//! The one loop that runs passes on a function, and that times, dumps and verifies them.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::LocalKey;
use std::time::{Duration, Instant};

use super::passes::{Action, PIPELINE, Pass, Schedule, Times, is_due};
use super::profile::Profiling;
use super::{Demand, Dump, Task};
use crate::base::{Error, Level, Options, panic_message};
use crate::codegen::{Generator, Settings, Target};
use crate::front::syntax::Log;
use crate::front::{Program, Scratch, Surroundings};
use crate::image::{Code, Data};
use crate::ir::analysis::{self, Snapshot};
use crate::ir::{Function, print, sweep};
use crate::machine::abi;
use crate::opt::{self, Outcome};

/// After a function of more instructions than this, the buffers that it needed are freed.
const HUGE_FUNCTION: usize = 16_000;

/// One function on its way through the passes.
pub(super) struct Job {
    /// Its index among the program's functions.
    pub index: usize,
    pub demand: Demand,
    /// Nothing can reach the function, so it is only checked.
    pub is_unused: bool,
    /// The function is read only after the inliner's plan has been made, and is no part of it.
    pub is_streamed: bool,
    /// The function while it waits for the inliner's plan. It is boxed to keep the other jobs
    /// small.
    paused: Option<Box<(Function, opt::Summary)>>,
    pub code: Option<Code>,
    /// The data in which the code counts, if it is to write a profile.
    pub record: Option<Box<Data>>,
    pub dumps: Vec<Dump>,
    /// The last row of the pipeline that [opened work](crate::opt::Outcome::OPENED) for other
    /// passes.
    last_opened: usize,
}

impl Job {
    pub fn new(&Task { index, demand }: &Task) -> Job {
        Job {
            index,
            demand,
            is_unused: false,
            // The plan has one body for each symbol, and a continuation is not that.
            is_streamed: matches!(demand, Demand::Continuation { .. }),
            record: None,
            paused: None,
            code: None,
            dumps: Vec::new(),
            last_opened: 0,
        }
    }

    /// Returns an estimate of the function's size, in instructions.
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
    /// The last buffers that this thread read a function with.
    static SPARE_SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// Swaps a thread's spare for another. An exit handler or a destructor may compile after its
/// thread's spares are gone, and then has none.
fn exchange<T>(spare: &'static LocalKey<Cell<Option<T>>>, new: Option<T>) -> Option<T> {
    spare.try_with(|it| it.replace(new)).ok().flatten()
}

/// What all the workers of a run share.
pub(super) struct Shared<'a> {
    pub program: &'a Program<'a>,
    pub surroundings: &'a dyn Surroundings,
    pub options: &'a Options,
    pub schedule: &'a Schedule,
    pub context: &'a opt::Context<'a>,
    pub settings: &'a Settings<'a>,
    pub profiling: Profiling<'a>,
    /// Functions are only read, and not compiled. That is so on request, and after any error in the
    /// input.
    pub only_reads: AtomicBool,
}

/// One thread's state while it compiles functions.
pub(super) struct Worker<'a, T: Target> {
    shared: &'a Shared<'a>,
    /// The inliner's plan, in the phase after it has been made.
    plan: Option<&'a opt::Plan>,
    scratch: Box<Scratch>,
    /// The last function that was expanded, whose buffers serve the next.
    spare: Option<Function>,
    log: Log,
    /// The highest index of a function that this worker has read.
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
            spare: None,
            log: Log::default(),
            furthest: 0,
            generator: exchange(&SPARE, None)
                .and_then(|spare| spare.downcast().ok())
                .unwrap_or_default(),
            times: [Duration::ZERO; _],
        }
    }

    /// Keeps the buffers for this thread's next worker, and returns what this one has gathered.
    pub fn retire(self) -> (Times, Log) {
        if self.generator.is_small() {
            exchange(&SPARE, Some(self.generator));
        }
        exchange(&SPARE_SCRATCH, self.scratch.for_another_program());
        (self.times, self.log)
    }

    /// Reads and checks a function. Returns it if it is to be compiled.
    fn read(&mut self, index: usize) -> Option<Function> {
        let Shared {
            program,
            surroundings,
            options,
            only_reads,
            ..
        } = self.shared;
        // A full log keeps the earliest errors, so a later function could add nothing to it.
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
        if !program.declared.is_linked(index) || only_reads.load(Ordering::Relaxed) {
            return None;
        }
        func
    }

    /// Takes a function through these rows of the pipeline. If they end before it has code, it is
    /// summarised and paused. A streamed function takes all the rows, in the phase that ends them.
    pub fn run(&mut self, job: &mut Job, mut rows: Range<usize>) -> Result<(), Error> {
        if job.is_streamed {
            if rows.end < PIPELINE.len() || job.demand == Demand::Body {
                return Ok(());
            }
            rows.start = 0;
        }
        let plan = self.plan.filter(|_| !job.is_streamed);
        let func = match (plan, job.paused.take()) {
            (None, _) => self.read(job.index),
            (Some(plan), Some(paused))
                if plan.is_needed(paused.0.symbol) && job.demand != Demand::Body =>
            {
                let Function {
                    symbol, signature, ..
                } = paused.0;
                let mut func = self.spare.take().unwrap_or(paused.0);
                func.reset(symbol, signature);
                Some(func)
            }
            _ => None,
        };
        let Some(mut func) = func else { return Ok(()) };
        if job.is_unused || self.shared.profiling.has_changed(&func, job.demand) {
            self.scratch.recycle(func);
            return Ok(());
        }
        let mut pass = Pass::Parse;
        let result = panic::catch_unwind(AssertUnwindSafe(|| {
            self.shared.schedule.rows(rows).try_for_each(|row| {
                pass = PIPELINE[row].0;
                self.run_row(row, job, &mut func)
            })
        }));
        match result {
            Ok(Ok(())) => {}
            Ok(Err(fault)) => return Err(Error::new(self.internal_error(&func, pass, &fault))),
            // A panic is a fault in the compiler, so it goes on, now with the names that help to
            // find it.
            Err(cause) => panic!(
                "{}",
                self.internal_error(&func, pass, panic_message(&*cause))
            ),
        }
        if job.code.is_none() {
            let summary = opt::Summary::new(&func, self.shared.context);
            job.paused = Some(Box::new((func.compact_copy(), summary)));
        }
        match plan {
            Some(_) => self.spare = Some(func),
            None => self.scratch.recycle(func),
        }
        if job.size(self.shared.program) > HUGE_FUNCTION {
            *self.generator = Generator::default();
            *self.scratch = Scratch::default();
            self.spare = None;
        }
        Ok(())
    }

    /// Runs one row of the pipeline, if it is due. An error describes a fault in the pass.
    fn run_row(&mut self, row: usize, job: &mut Job, func: &mut Function) -> Result<(), String> {
        if !is_due(row, job.last_opened) {
            return Ok(());
        }
        let options = self.shared.options;
        let pass = PIPELINE[row].0;
        let before = options.verify.then(|| Snapshot::of(func));
        let start = options.time_passes.then(Instant::now);
        let outcome = self.apply(pass.action(), func, job)?;
        if outcome.contains(Outcome::OPENED) {
            job.last_opened = row;
        }
        if let Some(start) = start {
            self.times[pass as usize] += start.elapsed();
        }
        if self.shared.schedule.dumped.contains(&pass) {
            job.dumps.push(Dump {
                pass: pass.name(),
                function: self.name_of(func),
                text: self.dump(pass.action(), func),
            });
        }
        match before {
            // The first row checks what the reader made.
            Some(_) if row == 0 || outcome != Outcome::UNCHANGED => {
                self.verify(pass.action(), func)
            }
            Some(before) if before != Snapshot::of(func) => {
                Err("it changed the function, and reported no change".into())
            }
            _ => Ok(()),
        }
    }

    fn name_of(&self, func: &Function) -> String {
        let symbols = &self.shared.program.declared.module.symbols;
        String::from_utf8_lossy(&symbols[func.symbol].name).into()
    }

    #[cold]
    fn internal_error(&self, func: &Function, pass: Pass, fault: &str) -> String {
        let name = self.name_of(func);
        format!(
            "internal error in `${name}` in pass `{}`: {fault}",
            pass.name()
        )
    }

    /// Does the work of one pass. An error is a fault that the pass has found in its own work.
    fn apply(
        &mut self,
        action: Action,
        func: &mut Function,
        job: &mut Job,
    ) -> Result<Outcome, String> {
        let Shared {
            program,
            options,
            context,
            settings,
            ..
        } = *self.shared;
        let module = &program.declared.module;
        match (action, self.plan) {
            (Action::Rewrite(rewrite), _) => {
                // What a pass adds must not take the position at which the last one stopped.
                func.loc = None;
                let outcome = rewrite(func, context);
                if outcome.contains(Outcome::LITTERED) {
                    sweep(func);
                }
                return Ok(outcome);
            }
            (Action::Expand, Some(plan)) if !job.is_streamed => {
                return Ok(plan.expand(func, context));
            }
            (Action::Expand, Some(plan)) => {
                let spare = Function::new(func.symbol, func.signature);
                let spare = self.spare.get_or_insert(spare);
                return Ok(plan.inline_into(func, spare, module, context));
            }
            (Action::Annotate, _) => {
                let outcome = self.shared.profiling.apply(func, job.demand);
                return outcome.ok_or_else(|| "the first tier has no handover at this loop".into());
            }
            (Action::Instrument, _) => {
                return Ok(self
                    .shared
                    .profiling
                    .count(func, job.index, &mut job.record));
            }
            (Action::Mark | Action::Expand, _) => return Ok(Outcome::UNCHANGED),
            (Action::SplitCalls, _) => {
                let reading = match options.level {
                    Level::O0 => abi::Reading::ByField,
                    _ => abi::Reading::ByPiece,
                };
                abi::split(
                    func,
                    context.plans,
                    &module.signatures,
                    &module.aggregates,
                    reading,
                )
            }
            (Action::Generate, _) => {
                job.code = Some(self.generator.baseline(func, settings, options.verify)?)
            }
            (Action::Select, _) => self.generator.select(func, settings),
            (Action::Allocate, _) => self.generator.allocate(settings),
            (Action::Encode, _) => job.code = Some(self.generator.emit(func, settings)),
        }
        Ok(Outcome::CHANGED)
    }

    /// Prints the function as it stands after `action`.
    fn dump(&mut self, action: Action, func: &Function) -> String {
        let module = &self.shared.program.declared.module;
        let context = print::Context {
            symbol: &|it| (&module.symbols[it].name, false),
            signatures: &module.signatures,
            aggregate: &|it| module.aggregates[it].name.to_string(),
            is_il: false,
        };
        match action {
            Action::Select => self.generator.listing(func, self.shared.settings, false),
            Action::Allocate => self.generator.listing(func, self.shared.settings, true),
            _ if self.shared.options.dump_graphs => print::graph(func, context),
            _ => print::function(func, context),
        }
    }

    /// Runs the check that suits the function's form after `action`. The baseline generator checks
    /// itself.
    fn verify(&self, action: Action, func: &Function) -> Result<(), String> {
        match action {
            Action::Generate | Action::Select | Action::Encode => Ok(()),
            Action::Allocate => self.generator.check(self.shared.settings),
            _ => analysis::verify(func, &self.shared.program.declared.module.signatures),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Id;
    use crate::compile::{Compiler, Destination, Meters, Request, rules};
    use crate::front::Source;
    use crate::ir::SigId;
    use crate::opt::profile::Hook;

    #[test]
    #[should_panic(expected = "internal error in `$victim` in pass `calls`: ")]
    fn a_panic_names_its_pass_and_its_function() {
        let sources = [Source::new("test", "function $victim() {\n@start\nret\n}")];
        let options = Options::new().level(Level::O1).verify(false);
        let rules = rules(&options, Destination::Object);
        let program = Program::declare(&sources, &options, rules, &()).unwrap();
        let compiler = Compiler::new(&program, options, Destination::Object).unwrap();
        // The hook's signature does not exist, which the code generator cannot survive.
        let meters = &Meters::new(1, None);
        let mut request = Request::all(&program);
        let hook = Hook {
            address: 8,
            signature: SigId::new(1000),
            context: 0,
            function: 0,
        };
        request.meters = Some((meters, hook));
        _ = compiler.run(&program, &(), request);
    }
}
