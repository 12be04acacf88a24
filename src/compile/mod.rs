//! The pipeline from a declared program to an image.

pub(crate) mod artifact;
mod parallel;
mod passes;
pub(crate) mod record;
mod worker;

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Duration;

use passes::{PIPELINE, Pass, Schedule};
use worker::{Job, Shared, Worker};

use crate::arch;
use crate::arch::amd64::Amd64;
use crate::arch::arm64::Arm64;
use crate::arch::rv64::Rv64;
use crate::base::{Cpu, Diagnostic, Error, Options, Target, in_default_float_mode};
use crate::codegen::{self, Settings};
use crate::front::syntax::Log;
use crate::front::{Program, Rules, Surroundings};
use crate::image::{Code, Format, Image, Processor, Width};
use crate::ir::Module;
use crate::machine::{Features, Platform};
use crate::opt;

/// In instructions. Functions up to this size are compiled in the order of the input.
const SMALL_FUNCTION: usize = 500;

/// What the image is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Object,
    Assembly,
    /// As for an object, but thread-locals always use the general-dynamic model.
    Memory,
}

/// One function as it stood after one pass.
#[derive(Clone, Debug)]
pub struct Dump {
    pass: &'static str,
    function: String,
    text: String,
}

impl Dump {
    /// The name of the pass.
    pub fn pass(&self) -> &str {
        self.pass
    }

    /// The name of the function, without its `$`.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// Text for people to read, or a Graphviz graph. It may change between releases.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// The names of the passes, for [`Options::dump_pass`]. They may change between releases.
pub fn passes() -> impl Iterator<Item = &'static str> {
    Pass::ALL.iter().map(|it| it.name())
}

/// What a run has made, and what the options asked to be told.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub warnings: Vec<Diagnostic>,
    pub functions: Vec<Code>,
    /// Function by function, in input order.
    pub dumps: Vec<Dump>,
    /// In the order of the passes, summed over all threads.
    pub timings: Vec<(&'static str, Duration)>,
}

pub(crate) fn rules(options: &Options, destination: Destination) -> Rules {
    let Platform {
        machine,
        convention,
        format,
        ..
    } = arch::platform(options);
    let mut limits = format.limits(machine.processor);
    if destination == Destination::Memory || options.loadable {
        limits.narrowest_address = limits.narrowest_address.max(Width::Word);
    }
    Rules {
        convention,
        format,
        limits,
        is_assembly: destination == Destination::Assembly,
    }
}

pub(crate) fn check_options(
    options: &Options,
    destination: Destination,
) -> Result<(Platform, Schedule), Error> {
    let name = options.target.name();
    if destination == Destination::Memory && options.target != Target::default() {
        return Err(Error::new(format!("the JIT cannot run code for `{name}`")));
    } else if options.loadable && arch::platform(options).format != Format::Elf {
        return Err(Error::new(format!(
            "there is no JIT to load an object for `{name}`"
        )));
    }
    let schedule = Schedule::new(options)?;
    let is_jit = destination == Destination::Memory;
    let cpu = options
        .cpu
        .unwrap_or(if is_jit { Cpu::Native } else { Cpu::Baseline });
    let features = Features::of(cpu, options.target)?;
    if is_jit && !Features::host().contains(features) {
        return Err(Error::new(format!(
            "this machine cannot run code for `{}`",
            cpu.name()
        )));
    }
    Ok((
        Platform {
            features,
            ..arch::platform(options)
        },
        schedule,
    ))
}

pub(crate) fn compile(
    program: Program,
    surroundings: &dyn Surroundings,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    let compiler = Compiler::new(&program, options.clone(), destination)?;
    let mut report = compiler.run(&program, surroundings, Request::all(&program))?;
    let (module, functions) = (
        program.declared.module,
        std::mem::take(&mut report.functions),
    );
    let image = Image {
        machine: compiler.platform.machine,
        format: compiler.platform.format,
        symbols: module.symbols,
        sections: module.sections,
        functions,
        data: module.data,
        debug: module.debug,
    };
    Ok((image, report))
}

/// What to do with which of a program's functions.
pub(crate) struct Request {
    pub functions: Range<usize>,
    pub only_reads: bool,
    /// Their code will be loaded apart from the rest.
    pub is_apart: bool,
    pub counter: Option<opt::Counter>,
}

impl Request {
    pub fn all(program: &Program) -> Request {
        Request {
            functions: 0..program.declared.heads.len(),
            only_reads: false,
            is_apart: false,
            counter: None,
        }
    }
}

/// All that is worked out once for a program. A run then costs only what its own functions do.
pub(crate) struct Compiler {
    options: Options,
    destination: Destination,
    platform: Platform,
    schedule: Schedule,
    facts: opt::Facts,
}

impl Compiler {
    pub fn new(
        program: &Program,
        options: Options,
        destination: Destination,
    ) -> Result<Compiler, Error> {
        let (platform, schedule) = check_options(&options, destination)?;
        Ok(Compiler {
            facts: opt::Facts::new(
                &program.declared.module,
                &options,
                destination != Destination::Memory && !options.loadable,
            ),
            options,
            destination,
            platform,
            schedule,
        })
    }

    pub fn run(
        &self,
        program: &Program,
        surroundings: &dyn Surroundings,
        request: Request,
    ) -> Result<Report, Error> {
        in_default_float_mode(|| match self.platform.machine.processor {
            Processor::Amd64 => self.run_for::<Amd64>(program, surroundings, request),
            Processor::Arm64 => self.run_for::<Arm64>(program, surroundings, request),
            Processor::Rv64 => self.run_for::<Rv64>(program, surroundings, request),
        })
    }

    fn settings<'a>(
        &'a self,
        module: &'a Module,
        context: &opt::Context<'a>,
        is_apart: bool,
    ) -> Settings<'a> {
        let (options, wants_backtraces) = (&self.options, context.keeps_frames);
        Settings {
            symbols: &module.symbols,
            plans: context.plans,
            callees: context.callees,
            debug: &module.debug,
            is_text: self.destination == Destination::Assembly,
            is_pic: options.pic,
            has_dynamic_tls: options.pic
                || options.loadable
                || self.destination == Destination::Memory,
            thread_table: options.thread_table,
            is_apart,
            keeps_frame_pointer: options.frame_pointers || wants_backtraces,
            wants_backtraces,
            platform: &self.platform,
            makes_sibling_calls: self.schedule.runs(Pass::Recursion) && !wants_backtraces,
            level: options.level,
            register_limit: options.register_limit,
        }
    }

    fn run_for<T: codegen::Target>(
        &self,
        program: &Program,
        surroundings: &dyn Surroundings,
        request: Request,
    ) -> Result<Report, Error> {
        let (
            declared,
            Compiler {
                options, schedule, ..
            },
        ) = (&program.declared, self);
        let context = &opt::Context::new(
            &declared.module,
            &self.facts,
            &declared.plans,
            &self.platform,
            request.counter,
        );
        let settings = &self.settings(&declared.module, context, request.is_apart);
        let shared = Shared {
            program,
            surroundings,
            options,
            schedule,
            context,
            settings,
            only_reads: request.only_reads.into(),
        };

        let threads = parallel::thread_count(
            options,
            declared.heads[request.functions.clone()]
                .iter()
                .map(|head| head.size),
        );
        let (mut times, mut log) = ([Duration::ZERO; Pass::ALL.len()], Log::default());
        let mut run = |jobs: &mut [Job], passes: Range<usize>, plan: Option<&opt::Plan>| {
            let worker = || Worker::<T>::new(&shared, plan);
            let work = |worker: &mut Worker<T>, job: &mut Job| worker.run(job, passes.clone());
            // The largest go first: no thread then waits for one, and their memory serves again.
            let mut jobs = Vec::from_iter(jobs);
            jobs.sort_by_key(|job| std::cmp::Reverse(job.size(program).max(SMALL_FUNCTION)));
            parallel::for_each(jobs.into_iter(), threads, worker, work, |worker| {
                let (own_times, own_log) = worker.retire();
                times
                    .iter_mut()
                    .zip(own_times)
                    .for_each(|(sum, own)| *sum += own);
                log.merge(own_log);
            })
        };
        let mut jobs: Vec<_> = request.functions.map(Job::new).collect();
        let barrier = PIPELINE.iter().position(|row| row.0 == Pass::Inline);
        let barrier = barrier.filter(|_| schedule.runs(Pass::Inline) && jobs.len() > 1);
        run(&mut jobs, 0..barrier.unwrap_or(PIPELINE.len()), None)?;
        if let Some(barrier) = barrier.filter(|_| !shared.only_reads.load(Ordering::Relaxed)) {
            let (bodies, summaries) = jobs.iter_mut().filter_map(Job::hand_over).unzip();
            let plan = opt::Plan::new(bodies, summaries, &declared.module, context);
            run(&mut jobs, barrier..PIPELINE.len(), Some(&plan))?;
        }

        let total = |&pass: &Pass| (pass.name(), times[pass as usize]);
        Ok(Report {
            warnings: program.conclude(log)?,
            timings: Pass::ALL
                .iter()
                .filter(|_| options.time_passes)
                .map(total)
                .collect(),
            dumps: jobs
                .iter_mut()
                .flat_map(|job| job.dumps.drain(..))
                .collect(),
            functions: jobs.into_iter().filter_map(|job| job.code).collect(),
        })
    }
}
