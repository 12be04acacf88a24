//! The pipeline from a checked module to an image.

mod parallel;
mod passes;
mod worker;

use std::ops::Range;
use std::time::Duration;

#[cfg(feature = "cli")]
pub(crate) use passes::pass_names;
use passes::{Action, PASSES, Pass};
use worker::{Job, Worker};

use crate::arch::{amd64::Amd64, arm64::Arm64, rv64::Rv64};
use crate::base::in_default_float_mode;
use crate::codegen::{self, Settings, Target as _};
use crate::image::{Image, Symbol, Width};
use crate::ir::Module;
use crate::lower::Rules;
use crate::{Error, Level, Options, Target, abi, opt};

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
    let machine = match options.target {
        Target::Amd64Sysv => Amd64::MACHINE,
        Target::Arm64 => Arm64::MACHINE,
        Target::Rv64 => Rv64::MACHINE,
    };
    let holds = |&width: &Width| machine.absolute[width as usize].is_some();
    Rules {
        narrowest_address: match destination {
            Destination::Memory => Width::Word,
            _ => Width::ALL.into_iter().find(holds).unwrap_or(Width::Long),
        },
        is_assembly: destination == Destination::Assembly,
    }
}

pub(crate) fn check_options(options: &Options, destination: Destination) -> Result<(), Error> {
    if destination == Destination::Memory && options.target != Target::Amd64Sysv {
        let name = options.target.name();
        return Err(Error::new(format!("the JIT cannot run code for `{name}`")));
    }
    passes::check_names(options)
}

pub(crate) fn compile(
    module: Module,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    check_options(options, destination)?;
    in_default_float_mode(|| match options.target {
        Target::Amd64Sysv => compile_for::<Amd64>(module, options, destination),
        Target::Arm64 => compile_for::<Arm64>(module, options, destination),
        Target::Rv64 => compile_for::<Rv64>(module, options, destination),
    })
}

fn compile_for<T: codegen::Target>(
    mut module: Module,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    let functions = std::mem::take(&mut module.functions);
    let plans = abi::plan_all::<T>(&module);
    let optimises = options.level == Level::O2;
    let context = opt::Context::new(&module, &plans, T::COSTS, options);
    let settings = Settings {
        symbols: &module.symbols,
        plans: &plans,
        callees: &context.callees,
        debug: &module.debug,
        is_text: destination == Destination::Assembly,
        is_pic: options.pic,
        has_dynamic_tls: options.pic || destination == Destination::Memory,
        keeps_frame_pointer: options.frame_pointers || context.keeps_frames,
        makes_sibling_calls: optimises
            && !context.keeps_frames
            && !options.skipped.iter().any(|name| name == "recursion"),
        tunes_layout: optimises,
        register_limit: options.register_limit,
    };

    let threads = parallel::thread_count(options, functions.iter().map(|func| func.values.len()));
    let mut times = Vec::new();
    let mut run = |jobs: &mut [Job], passes: Range<usize>, plan: Option<&opt::Plan>| {
        let worker = || Worker::<T>::new(&module, options, &context, &settings, plan);
        let work = |worker: &mut Worker<T>, job: &mut Job| worker.run(job, passes.clone());
        parallel::for_each(jobs, threads, worker, work, |worker| {
            times.push(worker.retire())
        })
    };
    let mut jobs: Vec<_> = functions.into_iter().map(Job::new).collect();
    let is_barrier =
        |pass: &Pass| matches!(pass.action, Action::Inline) && pass.is_enabled(options);
    if let Some(barrier) = PASSES
        .iter()
        .position(is_barrier)
        .filter(|_| jobs.len() > 1)
    {
        run(&mut jobs, 0..barrier, None)?;
        let (bodies, summaries) = jobs
            .iter_mut()
            .map(|job| (job.func.take(), std::mem::take(&mut job.summary)))
            .unzip();
        let plan = opt::Plan::new(bodies, summaries, &module, &context);
        run(&mut jobs, barrier..PASSES.len(), Some(&plan))?;
    } else {
        run(&mut jobs, 0..PASSES.len(), None)?;
    }

    let timings = if options.time_passes {
        passes::total_times(&times)
    } else {
        Vec::new()
    };
    let snapshots = jobs
        .iter_mut()
        .flat_map(|job| job.snapshots.drain(..))
        .collect();
    let functions = jobs.into_iter().filter_map(|job| job.code).collect();
    let image = Image {
        machine: T::MACHINE,
        symbols: module.symbols,
        sections: module.sections,
        functions,
        data: module.data,
        debug: module.debug,
    };
    Ok((image, Report { snapshots, timings }))
}
