//! The two steps of the pipeline that concern profiles: one applies counts to a function, and the
//! other makes it count. Both take the function as it was read.

use super::Demand;
use super::worker::{Job, Shared};
use crate::image::{Data, Datum};
use crate::ir::{Function, Inst, Ty};
use crate::opt::Outcome;
use crate::opt::profile::{self, Counters, Hook};

/// A record starts with its key and its two lengths.
const RECORD_HEAD: i32 = 24;

/// Gives a function its counts, and makes it a continuation if the job is for one. Returns `None`
/// if there can be no such continuation.
pub(super) fn apply(func: &mut Function, job: &Job, shared: &Shared) -> Option<Outcome> {
    let declared = &shared.program.declared;
    let profiles = [shared.options.profile.as_ref(), shared.request.counted];
    if matches!(profiles, [None, None]) {
        return Some(Outcome::UNCHANGED);
    }
    let key = profile::key_of(func, &declared.module);
    // A tier's own counts serve for a function that the given profile has not seen run.
    (profiles.into_iter().flatten()).any(|it| profile::annotate(func, key, it, shared.context));
    if let Demand::Continuation { entry, key: first } = job.demand {
        let own = &declared.module.signatures[func.signature];
        let signature = declared.intern_signature(&profile::continuation_signature(own));
        (key == first).then(|| profile::continue_at(func, entry, signature, shared.context))??;
    }
    Some(Outcome::CHANGED)
}

/// Adds counters to a function, if it is a first tier or is to write a profile.
pub(super) fn count(func: &mut Function, job: &mut Job, shared: &Shared) -> Outcome {
    let declared = &shared.program.declared;
    if let Some((meters, hook)) = shared.request.meters {
        let function = job.index as u32;
        meters.attach(
            func,
            Hook { function, ..hook },
            shared.program,
            shared.context,
        );
    } else if let Some(&symbol) = declared.records.get(job.index) {
        let counters = Counters::new(func);
        let key = profile::key_of(func, &declared.module);
        let bytes = Vec::from_iter(counters.blank().words(key).flat_map(u64::to_le_bytes));
        job.record = Some(Box::new(Data {
            symbol,
            align: 8,
            size: bytes.len() as u64,
            items: vec![Datum::Bytes(bytes)],
        }));
        let base = func.constant(Inst::Global(symbol, 0), Ty::Long);
        counters.insert(func, base, RECORD_HEAD);
    } else {
        return Outcome::UNCHANGED;
    }
    func.loc = None;
    Outcome::CHANGED
}

/// Puts the functions' records in the place of their stand-ins. Both are in the order of the
/// functions.
pub(super) fn fill_in_records(data: &mut [Data], records: Vec<Data>) {
    let mut rest = data.iter_mut();
    for record in records {
        if let Some(stand_in) = rest.find(|it| it.symbol == record.symbol) {
            *stand_in = record;
        }
    }
}
