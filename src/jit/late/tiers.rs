//! Tiered compilation: takes the reports of the first tier, and optimises what they show to be hot.
//!
//! The first tier calls [`report`] from its polls. That may happen in a signal handler, so it only
//! sets a flag and posts a job. The background thread then optimises one [batch](super::batch) after
//! another. For a loop, `report` answers with the continuation once there is one.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::background::Job;
use super::batch::{Batch, Chooser, RETURNS, Stage};
use super::units::Tier;
use super::{Attached, Deferred};
use crate::base::{Error, HashMap, Level, Profile, Record};
use crate::compile::{Compiler, Demand, Destination, Meter, Meters, Request};
use crate::front::Program;
use crate::image::{Symbol, addressed_functions};
use crate::ir::{AbiType, Signature, Ty};
use crate::jit::link::Address;
use crate::jit::process::delay_forks;
use crate::jit::{host, lock};
use crate::opt::profile::Hook;

/// Once its function has been dealt with, a loop reports again if old code goes round it this often.
const LATER_ROUNDS: u64 = 10_000;

/// The part of a tiered program that its first tier knows.
#[repr(C)]
pub(super) struct Tiers {
    /// Compiled code calls this, through [`host::call_first_word`].
    report: extern "C" fn(&Tiers, u64) -> usize,
    meters: Meters,
    job: Arc<Job>,
    /// The program, if a thread that reports is to optimise for itself.
    forced: Option<Weak<Deferred>>,
    /// Whether the host has asked for the whole program to be optimised.
    wants_all: AtomicBool,
    /// The outcome of that.
    whole: OnceLock<Result<(), Error>>,
    /// One thread optimises at a time. This is made when the first does.
    optimiser: Mutex<Option<Optimiser>>,
}

struct Optimiser {
    compiler: Compiler,
    stages: Vec<Stage>,
    /// The function at each address that an indirect call may have.
    callees: HashMap<usize, Symbol>,
    /// Why the first batch that failed did so.
    failure: Option<Error>,
}

impl Tiers {
    pub fn new(owner: &Weak<Deferred>, function_count: usize, replace_after: Option<u64>) -> Tiers {
        let program = owner.clone();
        let work = move || program.upgrade().iter().for_each(|it| it.work());
        Tiers {
            report,
            meters: Meters::new(function_count, replace_after),
            job: Job::new(work),
            forced: replace_after.map(|_| owner.clone()),
            wants_all: AtomicBool::new(false),
            whole: OnceLock::new(),
            optimiser: Mutex::new(None),
        }
    }

    /// Returns what the first tier needs in order to count and to report.
    pub fn meters(&self, program: &Program) -> (&Meters, Hook) {
        let long = AbiType::Base(Ty::Long);
        let hook = Hook {
            address: host::call_first_word as *const () as u64,
            signature: program.declared.intern_signature(&Signature {
                params: vec![long; 2],
                result: Some(long),
                is_leaf: true,
                ..Signature::default()
            }),
            context: std::ptr::from_ref(self) as u64,
            function: 0,
        };
        (&self.meters, hook)
    }
}

/// Takes the report of a poll, as a [`Hook`] does.
extern "C" fn report(tiers: &Tiers, poll: u64) -> usize {
    let Some(meter) = tiers.meters.get((poll >> 32) as usize) else {
        return 0;
    };
    let poll = poll as u32 as usize;
    let continuation = || meter.signals[poll].continuation.load(SeqCst);
    if continuation() == 0 {
        meter.set_limit(poll, u64::MAX);
        tiers.announce(meter, poll);
    }
    let answer = continuation();
    if answer != 0 {
        // The continuation may have come just before the limit was raised.
        meter.set_limit(poll, 0);
        // A second call shows that the function needs code of its own.
        if meter.has_handed_over.swap(true, SeqCst) {
            tiers.announce(meter, RETURNS);
        }
    }
    answer
}

impl Tiers {
    /// Asks for a poll to be answered.
    fn announce(&self, meter: &Meter, poll: usize) {
        meter.signals[poll].has_reported.store(true, SeqCst);
        match &self.forced {
            None => self.job.post(),
            Some(program) => {
                host::undisturbed(|| {
                    let _forks = delay_forks();
                    program.upgrade().iter().for_each(|it| it.work());
                });
            }
        }
    }
}

impl Deferred {
    /// Does the next piece of work, and posts the job again if there was any. If that work fails,
    /// the first tier goes on running. The caller must be delaying `fork`.
    fn work(&self) {
        let Some(tiers) = &self.tiers else { return };
        if tiers.wants_all.load(SeqCst) {
            _ = self.optimise_all(tiers);
        }
        _ = self.with_optimiser(tiers, |optimiser| {
            let chooser = Chooser {
                program: &self.program,
                meters: &tiers.meters,
                stages: &optimiser.stages,
                callees: &optimiser.callees,
                is_forced: tiers.forced.is_some(),
            };
            if let Some(batch) = chooser.choose() {
                // The job is posted first, so that even a panic strands no other report.
                if tiers.forced.is_none() {
                    tiers.job.post();
                }
                self.optimise_batch(tiers, optimiser, &batch);
            } else if self.is_finished(tiers, optimiser) {
                tiers.job.retire();
            }
            Ok(())
        });
    }

    /// Whether no report could lead to more code. Nothing shows whether a call is still in some
    /// loop's old code, so each loop that can move has to have its continuation.
    fn is_finished(&self, tiers: &Tiers, optimiser: &Optimiser) -> bool {
        let is_done = |(index, stage): (usize, &Stage)| match (stage, tiers.meters.get(index)) {
            (Stage::First, _) => !self.program.declared.is_linked(index),
            (Stage::Optimised, Some(meter)) => !(0..meter.polls.len()).any(|it| meter.can_move(it)),
            _ => true,
        };
        optimiser.stages.iter().enumerate().all(is_done)
    }

    /// Waits until no other thread is optimising, and runs `work`.
    fn with_optimiser<T>(
        &self,
        tiers: &Tiers,
        work: impl FnOnce(&mut Optimiser) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut optimiser = lock(&tiers.optimiser);
        if let Some(optimiser) = &mut *optimiser {
            return work(optimiser);
        }
        let options = self.options.clone().level(Level::O2).threads(1);
        work(optimiser.insert(Optimiser {
            compiler: Compiler::new(&self.program, options, Destination::Memory)?,
            stages: vec![Stage::First; self.program.declared.heads.len()],
            callees: self.callees(),
            failure: None,
        }))
    }

    /// Returns the function at each address that an indirect call may have.
    fn callees(&self) -> HashMap<usize, Symbol> {
        let linked = lock(&self.linked);
        let functions = addressed_functions(&self.program.declared.module.symbols);
        let placed = |it: Symbol| match linked.as_ref()?.units.addresses[it] {
            Some(Address::Fixed(address)) => Some((address, it)),
            _ => None,
        };
        functions.filter_map(placed).collect()
    }

    /// Returns the counts of some functions, each with its key.
    fn records<'a>(
        &self,
        meters: impl Iterator<Item = &'a Meter>,
        callees: &HashMap<usize, Symbol>,
    ) -> BTreeMap<u64, Record> {
        let symbols = &self.program.declared.module.symbols;
        let name = |address| (callees.get(&address)).map_or(0, |&it| symbols[it].digest());
        // Private functions of several sources may share a key. The busiest then stands for all.
        let mut meters = Vec::from_iter(meters);
        meters.sort_by_cached_key(|it| it.work());
        meters.iter().map(|it| (it.key, it.record(name))).collect()
    }

    /// Optimises a batch, and sets the polls of its hot functions going again.
    fn optimise_batch(&self, tiers: &Tiers, optimiser: &mut Optimiser, batch: &Batch) {
        let request = Request {
            tasks: batch.tasks.clone(),
            ..Request::default()
        };
        let continuations = match self.optimise(tiers, optimiser, request) {
            Ok(continuations) => continuations,
            Err(error) => {
                for task in batch.tasks.iter().filter(|it| it.demand != Demand::Body) {
                    optimiser.stages[task.index] = Stage::Failed;
                }
                optimiser.failure.get_or_insert(error);
                return;
            }
        };
        for (&(index, poll), code) in batch.loops.iter().zip(continuations) {
            match (tiers.meters.get(index), code) {
                (Some(meter), Some(code)) => meter.signals[poll].continuation.store(code, SeqCst),
                // The body has changed, so no loop of it can move.
                _ => optimiser.stages[index] = Stage::Failed,
            }
        }
        for meter in batch.hot.iter().filter_map(|&it| tiers.meters.get(it)) {
            for (poll, signal) in meter.signals.iter().enumerate() {
                if signal.continuation.load(SeqCst) != 0 {
                    meter.set_limit(poll, 0);
                } else if meter.polls[poll].entry.is_some() && tiers.forced.is_none() {
                    signal.has_reported.store(false, SeqCst);
                    meter.postpone(poll, LATER_ROUNDS);
                }
            }
        }
    }

    /// Compiles at `-O2` with the counts so far, and installs the code. Returns the address of each
    /// continuation, if there can be one.
    fn optimise(
        &self,
        tiers: &Tiers,
        optimiser: &mut Optimiser,
        request: Request,
    ) -> Result<Vec<Option<usize>>, Error> {
        if request.tasks.is_empty() {
            return Ok(Vec::new());
        }
        let meters = (request.tasks.iter()).filter_map(|it| tiers.meters.get(it.index));
        let counted = Profile::partial(self.records(meters, &optimiser.callees));
        let request = Request {
            is_apart: true,
            counted: Some(&counted),
            ..request
        };
        let report = (optimiser.compiler).run(&self.program, &self.imported, request)?;
        let declared = &self.program.declared;
        let compiled = Vec::from_iter(
            report
                .functions
                .iter()
                .map(|it| declared.function_index(it.symbol)),
        );
        let exist = Vec::from_iter(report.continuations.iter().map(Option::is_some));
        let continuations = report.continuations.into_iter().flatten().collect();
        let addresses = self.install([report.functions, continuations], Tier::Optimised)?;
        for index in compiled {
            optimiser.stages[index] = Stage::Optimised;
        }
        let mut addresses = addresses.into_iter();
        Ok(exist
            .into_iter()
            .map(|it| it.then(|| addresses.next())?)
            .collect())
    }

    /// Optimises the whole program, or waits for the thread that is doing so. The caller must be
    /// delaying `fork`.
    fn optimise_all(&self, tiers: &Tiers) -> Result<(), Error> {
        let all = |it: &mut Optimiser| self.optimise(tiers, it, Request::all(&self.program));
        let outcome = tiers
            .whole
            .get_or_init(|| self.with_optimiser(tiers, all).map(drop));
        outcome.clone()?;
        self.with_optimiser(tiers, |it| it.failure.clone().map_or(Ok(()), Err))
    }
}

/// Returns what the programs that are tiered have counted.
pub(in crate::jit) fn profile<'a>(programs: impl IntoIterator<Item = &'a Attached>) -> Profile {
    let mut records = BTreeMap::new();
    for Attached { deferred, .. } in programs {
        if let Some(tiers) = &deferred.tiers {
            let _forks = delay_forks();
            let meters = tiers.meters.iter().map(|it| it.1);
            records.append(&mut deferred.records(meters, &deferred.callees()));
        }
    }
    Profile::partial(records)
}

/// A handle to code that is being optimised in the background. The work goes on if it is dropped.
pub struct Optimising(Vec<Weak<Deferred>>);

impl Optimising {
    /// Asks the background thread to optimise each of the programs that is tiered.
    pub(in crate::jit) fn start<'a>(
        programs: impl IntoIterator<Item = &'a Attached>,
    ) -> Optimising {
        let mut tiered = Vec::new();
        for Attached { deferred, .. } in programs {
            if let Some(tiers) = &deferred.tiers {
                tiers.wants_all.store(true, SeqCst);
                tiers.job.post();
                tiered.push(Arc::downgrade(deferred));
            }
        }
        Optimising(tiered)
    }

    /// Waits until new calls run the optimised code.
    ///
    /// # Errors
    /// If that code cannot be made, or if some function could not be optimised when it got hot.
    pub fn wait(self) -> Result<(), Error> {
        for deferred in self.0.iter().filter_map(Weak::upgrade) {
            let _forks = delay_forks();
            (deferred.tiers.iter()).try_for_each(|it| deferred.optimise_all(it))?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Optimising {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Optimising").finish_non_exhaustive()
    }
}
