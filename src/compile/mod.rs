//! The pipeline from a checked module to an image.

mod parallel;
mod passes;
mod worker;

use std::time::Duration;

use passes::PASSES;
pub(crate) use passes::pass_names;
use worker::{Job, Worker};

use crate::arch::amd64::Amd64;
use crate::codegen::{self, Settings};
use crate::image::{Image, Symbol};
use crate::ir::Module;
use crate::{Error, Level, Options, Target, opt};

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

pub(crate) fn compile(
    module: Module,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    passes::check_names(options)?;
    match options.target {
        Target::Amd64Sysv => compile_for::<Amd64>(module, options, destination),
    }
}

fn compile_for<T: codegen::Target>(
    mut module: Module,
    options: &Options,
    destination: Destination,
) -> Result<(Image, Report), Error> {
    let functions = std::mem::take(&mut module.functions);
    let plans = module
        .signatures
        .iter()
        .map(|signature| T::plan(signature, &module.aggregates))
        .collect();
    // Input with source positions wants whole backtraces.
    let keeps_frames = !module.debug.files.is_empty();
    let optimises = options.level == Level::O2;
    let context = opt::Context::new(&module.symbols, &plans);
    let settings = Settings {
        symbols: &module.symbols,
        plans: &plans,
        debug: &module.debug,
        is_text: destination == Destination::Assembly,
        is_pic: options.pic,
        has_dynamic_tls: options.pic || destination == Destination::Memory,
        keeps_frame_pointer: options.frame_pointers || keeps_frames,
        makes_sibling_calls: optimises && !keeps_frames,
        aligns_loops: optimises,
        register_limit: options.register_limit,
    };
    let worker = || Worker::<T>::new(&module, options, &context, &settings);

    let threads = parallel::thread_count(options, functions.iter().map(|func| func.values.len()));
    let mut jobs: Vec<_> = functions.into_iter().map(Job::new).collect();
    let workers = parallel::for_each(&mut jobs, threads, worker, |worker, job| {
        worker.run(job, 0..PASSES.len())
    })?;

    let timings = if options.time_passes {
        passes::total_times(workers.into_iter().map(|it| it.times))
    } else {
        Vec::new()
    };
    let snapshots = jobs
        .iter_mut()
        .flat_map(|job| job.snapshots.drain(..))
        .collect();
    let functions = jobs.into_iter().filter_map(|job| job.code).collect();
    let Module {
        symbols,
        sections,
        data,
        debug,
        ..
    } = module;
    Ok((
        Image {
            machine: T::MACHINE,
            symbols,
            sections,
            functions,
            data,
            debug,
        },
        Report { snapshots, timings },
    ))
}
