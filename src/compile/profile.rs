//! The two steps of the pipeline that concern profiles: one applies counts to a function, and the
//! other makes it count. Both take the function as it was read.

use super::request::{Demand, Request};
use crate::base::{HashSet, Profile};
use crate::front::Program;
use crate::image::{Code, Data, Datum, Width, addressed_functions};
use crate::ir::{Function, Inst, Ty};
use crate::opt::profile::{self, Counters, Hook};
use crate::opt::{Context, Outcome};

/// A record starts with its key and its two lengths.
const RECORD_HEAD: i32 = 24;

/// What those steps need of a run.
#[derive(Clone, Copy)]
pub(super) struct Profiling<'a> {
    pub program: &'a Program<'a>,
    pub request: &'a Request<'a>,
    /// The profile that the options give.
    pub given: Option<&'a Profile>,
    pub context: &'a Context<'a>,
}

impl Profiling<'_> {
    /// Whether a continuation is wanted of a body that is not the one in the first tier.
    #[inline]
    pub fn has_changed(self, func: &Function, demand: Demand) -> bool {
        let module = &self.program.declared.module;
        matches!(demand, Demand::Continuation { key, .. } if key != profile::key_of(func, module))
    }

    /// Gives a function its counts, and makes it a continuation if that is wanted. Returns `None` if
    /// there can be no such continuation.
    pub fn apply(self, func: &mut Function, demand: Demand) -> Option<Outcome> {
        let declared = &self.program.declared;
        let profiles = [self.given, self.request.counted];
        if matches!(profiles, [None, None]) {
            return Some(Outcome::UNCHANGED);
        }
        let key = profile::key_of(func, &declared.module);
        // A tier's own counts serve for a function that the given profile has not seen run.
        for profile in profiles.into_iter().flatten() {
            if profile::annotate(func, key, profile, self.context) {
                break;
            }
        }
        if let Demand::Continuation { entry, .. } = demand {
            let own = &declared.module.signatures[func.signature];
            let signature = declared.intern_signature(&profile::continuation_signature(own));
            profile::continue_at(func, entry, signature, self.context)?;
        }
        Some(Outcome::CHANGED)
    }

    /// Adds counters to the function at `index`, if it is a first tier or is to write a profile. In
    /// the second case, `record` is given the data that it counts in.
    pub fn count(
        self,
        func: &mut Function,
        index: usize,
        record: &mut Option<Box<Data>>,
    ) -> Outcome {
        let declared = &self.program.declared;
        if let Some((meters, hook)) = self.request.meters {
            let function = index as u32;
            meters.attach(func, Hook { function, ..hook }, self.program, self.context);
        } else if let Some(&symbol) =
            (declared.stand_ins.as_ref()).and_then(|it| it.records.get(index))
        {
            let counters = Counters::new(func);
            let key = profile::key_of(func, &declared.module);
            let bytes = Vec::from_iter(counters.blank().words(key).flat_map(u64::to_le_bytes));
            *record = Some(Box::new(Data {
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
}

/// Fills in the stand-ins of a program that is to write a profile, now that its `functions` have
/// code. Their `records` are in the order of the program.
pub(super) fn fill_in(program: &mut Program, functions: &[Code], records: Vec<Data>) {
    let Some(stand_ins) = &program.declared.stand_ins else {
        return;
    };
    let module = &mut program.declared.module;
    // To name a function that has been dropped would bring it back, with whatever it lacks.
    let has_code = HashSet::from_iter(functions.iter().map(|it| it.symbol));
    let mut items = Vec::new();
    for symbol in addressed_functions(&module.symbols).filter(|it| has_code.contains(it)) {
        let digest = module.symbols[symbol].digest().to_le_bytes();
        items.push(Datum::Address {
            symbol,
            offset: 0,
            width: Width::Long,
        });
        items.push(Datum::Bytes(digest.into()));
    }
    items.push(Datum::Bytes(vec![0; 16]));
    let callees = Data {
        symbol: stand_ins.callees,
        align: 8,
        size: items.iter().map(Datum::size).sum(),
        items,
    };
    let mut rest = module.data.iter_mut();
    for data in std::iter::once(callees).chain(records) {
        if let Some(stand_in) = rest.find(|it| it.symbol == data.symbol) {
            *stand_in = data;
        }
    }
}
