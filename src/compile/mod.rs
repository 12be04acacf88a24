//! The pipeline from a checked module to an image.

pub(crate) mod artifact;
mod parallel;
mod passes;
mod worker;

use std::ops::Range;
use std::time::Duration;

pub(crate) use passes::Pass;
use passes::{PIPELINE, Schedule};
use worker::{Job, Worker};

use crate::arch;
use crate::arch::amd64::Amd64;
use crate::arch::arm64::Arm64;
use crate::arch::rv64::Rv64;
use crate::base::{Error, Level, Options, Target, in_default_float_mode};
use crate::codegen::{self, Settings};
use crate::front::check::Rules;
use crate::image::{Image, Processor, Symbol, Width, write};
use crate::ir::Module;
use crate::machine::Platform;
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
pub(crate) struct Snapshot {
    pub pass: &'static str,
    pub function: Symbol,
    pub text: String,
}

/// What the options asked to be told.
#[derive(Clone, Debug, Default)]
pub(crate) struct Report {
    /// Function by function, in input order.
    pub snapshots: Vec<Snapshot>,
    /// In the order of the passes, summed over all threads.
    pub timings: Vec<(&'static str, Duration)>,
}

pub(crate) fn rules(options: &Options, destination: Destination) -> Rules {
    Rules {
        narrowest_address: match destination {
            Destination::Memory => Width::Word,
            _ => write::elf::narrowest_address(arch::platform(options).machine.processor),
        },
        is_assembly: destination == Destination::Assembly,
    }
}

pub(crate) fn check_options(options: &Options, destination: Destination) -> Result<(), Error> {
    if destination == Destination::Memory && options.target != Target::Amd64Sysv {
        let name = options.target.name();
        return Err(Error::new(format!("the JIT cannot run code for `{name}`")));
    }
    Schedule::new(options).map(drop)
}

pub(crate) fn compile(
    module: Module,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    check_options(options, destination)?;
    let platform = &arch::platform(options);
    in_default_float_mode(|| match platform.machine.processor {
        Processor::Amd64 => compile_for::<Amd64>(module, platform, options, destination),
        Processor::Arm64 => compile_for::<Arm64>(module, platform, options, destination),
        Processor::Rv64 => compile_for::<Rv64>(module, platform, options, destination),
    })
}

fn compile_for<T: codegen::Target>(
    mut module: Module,
    platform: &Platform,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    let functions = std::mem::take(&mut module.functions);
    let plans = platform.convention.plan_all(&module);
    let schedule = Schedule::new(options)?;
    let optimises = options.level == Level::O2;
    let wants_backtraces = !module.debug.files.is_empty();
    let context = opt::Context::new(&module, &plans, &platform.costs, options, wants_backtraces);
    let settings = Settings {
        symbols: &module.symbols,
        plans: &plans,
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

    let threads = parallel::thread_count(options, functions.iter().map(|func| func.values.len()));
    let mut times = Vec::new();
    let mut run = |jobs: &mut [Job], passes: Range<usize>, plan: Option<&opt::Plan>| {
        let worker = || Worker::<T>::new(&module, options, &schedule, &context, &settings, plan);
        let work = |worker: &mut Worker<T>, job: &mut Job| worker.run(job, passes.clone());
        parallel::for_each(jobs, threads, worker, work, |worker| {
            times.push(worker.retire())
        })
    };
    let mut jobs: Vec<_> = functions.into_iter().map(Job::new).collect();
    let barrier = PIPELINE.iter().position(|row| row.0 == Pass::Inline);
    if let Some(barrier) =
        barrier.filter(|_| schedule.optimises_with(Pass::Inline) && jobs.len() > 1)
    {
        run(&mut jobs, 0..barrier, None)?;
        let (bodies, summaries) = jobs
            .iter_mut()
            .map(|job| (job.func.take(), std::mem::take(&mut job.summary)))
            .unzip();
        let plan = opt::Plan::new(bodies, summaries, &module, &context);
        run(&mut jobs, barrier..PIPELINE.len(), Some(&plan))?;
    } else {
        run(&mut jobs, 0..PIPELINE.len(), None)?;
    }

    let total = |&pass: &Pass| (pass.name(), times.iter().map(|it| it[pass as usize]).sum());
    let timings = (Pass::ALL.iter().filter(|_| options.time_passes))
        .map(total)
        .collect();
    let snapshots = jobs
        .iter_mut()
        .flat_map(|job| job.snapshots.drain(..))
        .collect();
    let functions = jobs.into_iter().filter_map(|job| job.code).collect();
    let image = Image {
        machine: platform.machine,
        symbols: module.symbols,
        sections: module.sections,
        functions,
        data: module.data,
        debug: module.debug,
    };
    Ok((image, Report { snapshots, timings }))
}
