//! The pipeline from a declared program to an image.

pub(crate) mod artifact;
mod parallel;
mod passes;
mod worker;

use std::ops::Range;
use std::time::Duration;

use passes::{PIPELINE, Pass, Schedule};
use worker::{Job, Shared, Worker};

use crate::arch;
use crate::arch::amd64::Amd64;
use crate::arch::arm64::Arm64;
use crate::arch::rv64::Rv64;
use crate::base::{Cpu, Diagnostic, Error, Level, Options, Target, in_default_float_mode};
use crate::codegen::{self, Settings};
use crate::front::syntax::Log;
use crate::front::{Program, Rules, Surroundings};
use crate::image::{Image, Processor, Width, write};
use crate::machine::{Features, Platform};
use crate::opt;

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

/// What the options asked to be told.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    pub warnings: Vec<Diagnostic>,
    /// Function by function, in input order.
    pub dumps: Vec<Dump>,
    /// In the order of the passes, summed over all threads.
    pub timings: Vec<(&'static str, Duration)>,
}

pub(crate) fn rules(options: &Options, destination: Destination) -> Rules {
    Rules {
        convention: arch::platform(options).convention,
        narrowest_address: match destination {
            Destination::Memory => Width::Word,
            _ => write::elf::narrowest_address(arch::platform(options).machine.processor),
        },
        is_assembly: destination == Destination::Assembly,
    }
}

pub(crate) fn check_options(
    options: &Options,
    destination: Destination,
) -> Result<Platform, Error> {
    if destination == Destination::Memory && options.target != Target::Amd64Sysv {
        let name = options.target.name();
        return Err(Error::new(format!("the JIT cannot run code for `{name}`")));
    }
    Schedule::new(options)?;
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
    Ok(Platform {
        features,
        ..arch::platform(options)
    })
}

pub(crate) fn compile(
    program: Program,
    surroundings: &dyn Surroundings,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    let platform = &check_options(options, destination)?;
    in_default_float_mode(|| match platform.machine.processor {
        Processor::Amd64 => {
            compile_for::<Amd64>(program, surroundings, platform, options, destination)
        }
        Processor::Arm64 => {
            compile_for::<Arm64>(program, surroundings, platform, options, destination)
        }
        Processor::Rv64 => {
            compile_for::<Rv64>(program, surroundings, platform, options, destination)
        }
    })
}

fn compile_for<T: codegen::Target>(
    program: Program,
    surroundings: &dyn Surroundings,
    platform: &Platform,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    let (module, plans, heads) = (
        &program.declared.module,
        &program.declared.plans,
        &program.declared.heads,
    );
    let schedule = Schedule::new(options)?;
    let optimises = options.level == Level::O2;
    let wants_backtraces = !module.debug.files.is_empty();
    let context = opt::Context::new(module, plans, &platform.costs, options, wants_backtraces);
    let settings = Settings {
        symbols: &module.symbols,
        plans,
        callees: &context.callees,
        debug: &module.debug,
        is_text: destination == Destination::Assembly,
        is_pic: options.pic,
        has_dynamic_tls: options.pic || destination == Destination::Memory,
        keeps_frame_pointer: options.frame_pointers || wants_backtraces,
        wants_backtraces,
        platform,
        makes_sibling_calls: schedule.optimises_with(Pass::Recursion) && !wants_backtraces,
        tunes_layout: optimises,
        register_limit: options.register_limit,
    };

    let threads = parallel::thread_count(options, heads.iter().map(|head| head.size));
    let shared = Shared {
        program: &program,
        surroundings,
        options,
        schedule: &schedule,
        context: &context,
        settings: &settings,
        has_failed: false.into(),
    };
    let (mut times, mut log) = (Vec::new(), Log::default());
    let mut run = |jobs: &mut [Job], passes: Range<usize>, plan: Option<&opt::Plan>| {
        let worker = || Worker::<T>::new(&shared, plan);
        let work = |worker: &mut Worker<T>, job: &mut Job| worker.run(job, passes.clone());
        parallel::for_each(jobs, threads, worker, work, |worker| {
            let (own_times, own_log) = worker.retire();
            times.push(own_times);
            log.merge(own_log);
        })?;
        program.conclude(log.clone())
    };
    let mut jobs: Vec<_> = (0..heads.len()).map(Job::new).collect();
    let barrier = PIPELINE.iter().position(|row| row.0 == Pass::Inline);
    let warnings = if let Some(barrier) =
        barrier.filter(|_| schedule.optimises_with(Pass::Inline) && jobs.len() > 1)
    {
        run(&mut jobs, 0..barrier, None)?;
        let (bodies, summaries) = jobs.iter_mut().filter_map(Job::hand_over).unzip();
        let plan = opt::Plan::new(bodies, summaries, module, &context);
        run(&mut jobs, barrier..PIPELINE.len(), Some(&plan))?
    } else {
        run(&mut jobs, 0..PIPELINE.len(), None)?
    };

    let total = |&pass: &Pass| (pass.name(), times.iter().map(|it| it[pass as usize]).sum());
    let timings = (Pass::ALL.iter().filter(|_| options.time_passes))
        .map(total)
        .collect();
    let dumps = jobs
        .iter_mut()
        .flat_map(|job| job.dumps.drain(..))
        .collect();
    let functions = jobs.into_iter().filter_map(|job| job.code).collect();
    let module = program.declared.module;
    let image = Image {
        machine: platform.machine,
        symbols: module.symbols,
        sections: module.sections,
        functions,
        data: module.data,
        debug: module.debug,
    };
    Ok((
        image,
        Report {
            warnings,
            dumps,
            timings,
        },
    ))
}
