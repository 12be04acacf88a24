//! The counters of a tiered program, which its first tier writes and the JIT reads.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::base::{Record, Vote};
use crate::front::Program;
use crate::ir::{Exit, Function, Inst, Symbol, Ty};
use crate::opt::Context;
use crate::opt::profile::{Counters, Hook, Poll, Polls, continuation_signature, key_of};

/// A function is hot once one of its polls has seen this many instructions run, for each one that
/// the optimiser would have to compile.
const HOT: u64 = 300;
/// It must also have seen this many rounds, so that the counts are worth going by.
const FEWEST_ROUNDS: u64 = 700;
/// Whatever its size, optimising a function costs as much as this many more instructions.
const OVERHEAD: u64 = 100;

/// The meter of each function of a program, from when its first tier is compiled.
pub(crate) struct Meters {
    all: Vec<OnceLock<Meter>>,
    /// The count at which every poll first reports, if that is not to depend on the function.
    first_limit: Option<u64>,
}

/// What the first tier of one function counts.
pub(crate) struct Meter {
    pub key: u64,
    /// The counts, the votes, and then the limit of each poll.
    words: Box<[AtomicU64]>,
    /// How many counts and votes there are.
    shape: (usize, usize),
    /// What optimising it costs, in instructions to compile.
    cost: u64,
    /// The first poll is that of the function's returns, and the others are those of its loops.
    pub polls: Vec<Poll>,
    /// There is one for each poll.
    pub signals: Box<[Signal]>,
    /// The functions that it calls by name.
    pub callees: Vec<Symbol>,
    pub has_tail_calls: bool,
    /// Whether any call of the function has gone on in a continuation.
    pub has_handed_over: AtomicBool,
}

/// What the hook and the optimising thread tell each other about one poll.
#[derive(Default)]
pub(crate) struct Signal {
    pub has_reported: AtomicBool,
    /// The address of the loop's continuation, or zero.
    pub continuation: AtomicUsize,
}

impl Meters {
    pub fn new(count: usize, first_limit: Option<u64>) -> Meters {
        Meters {
            all: (0..count).map(|_| OnceLock::new()).collect(),
            first_limit,
        }
    }

    /// Returns the meter of the function at this index. It takes no lock.
    pub fn get(&self, index: usize) -> Option<&Meter> {
        self.all.get(index)?.get()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Meter)> {
        (0..self.all.len()).filter_map(|index| Some((index, self.get(index)?)))
    }

    /// Makes the meter of a function that is as it was read, and adds the code that keeps it.
    pub(super) fn attach(
        &self,
        func: &mut Function,
        hook: Hook,
        program: &Program,
        context: &Context,
    ) {
        let declared = &program.declared;
        let index = hook.function as usize;
        let counters = Counters::new(func);
        let polls = Polls::new(func, &counters, context);
        let shape = counters.shape();
        let first_limit = shape.0 + 2 * shape.1;
        let cost = OVERHEAD + declared.heads[index].size as u64;
        let limit = |poll: &Poll| (HOT * cost / poll.length.max(1)).max(FEWEST_ROUNDS);
        let limits = polls
            .all()
            .iter()
            .map(|it| self.first_limit.unwrap_or_else(|| limit(it)));
        let words = std::iter::repeat_n(0, first_limit).chain(limits);
        let mut meter = Meter {
            key: key_of(func, &declared.module),
            words: words.map(AtomicU64::new).collect(),
            shape,
            cost,
            polls: Vec::new(),
            signals: (0..polls.all().len()).map(|_| Signal::default()).collect(),
            callees: callees(func),
            has_tail_calls: (func.blocks()).any(|it| matches!(func[it].exit, Exit::TailCall(..))),
            has_handed_over: AtomicBool::new(false),
        };
        let base = func.bits(meter.words.as_ptr() as u64, Ty::Long);
        let counts = counters.insert(func, base, 0);
        let mut signature = func.signature;
        if polls.all().len() > 1 {
            let own = &declared.module.signatures[func.signature];
            signature = declared.intern_signature(&continuation_signature(own));
        }
        let limits = (base, 8 * first_limit as i32);
        meter.polls = polls.insert(func, &counts, limits, (hook, signature), context);
        assert!(
            self.all[index].set(meter).is_ok(),
            "a function has one first tier"
        );
    }
}

/// Returns the symbols that a function calls, each once.
fn callees(func: &Function) -> Vec<Symbol> {
    let calls = func.values.iter().filter_map(|it| match it.inst {
        Inst::Call(_, operands) => Some(operands),
        _ => None,
    });
    let named = calls.filter_map(
        |operands| match func[func.resolve(*func[operands].first()?)] {
            Inst::Global(symbol, 0) => Some(symbol),
            _ => None,
        },
    );
    let mut all = Vec::from_iter(named);
    all.sort_unstable();
    all.dedup();
    all
}

impl Meter {
    fn counts(&self) -> impl Iterator<Item = u64> {
        self.words[..self.shape.0].iter().map(|it| it.load(Relaxed))
    }

    /// Returns an estimate of how many of its instructions have run.
    pub fn work(&self) -> u64 {
        let polls = self.polls.iter().enumerate();
        polls
            .map(|(number, poll)| self.rounds(number) * poll.length)
            .sum()
    }

    /// Returns the work that the function has done, in proportion to the cost of optimising it.
    pub fn urgency(&self) -> u64 {
        self.work() / self.cost
    }

    /// Returns the count of each counter that a poll watches.
    fn watched(&self, poll: usize) -> impl Iterator<Item = u64> {
        (self.polls[poll].counters.iter()).map(|&it| self.words[it].load(Relaxed))
    }

    /// Returns how often the function has returned, or a loop has gone round, by its poll.
    pub fn rounds(&self, poll: usize) -> u64 {
        self.watched(poll).sum()
    }

    /// Whether a poll is that of a loop which could have a continuation, and has none yet.
    pub fn can_move(&self, poll: usize) -> bool {
        self.polls[poll].entry.is_some() && self.signals[poll].continuation.load(SeqCst) == 0
    }

    /// Makes a poll report whenever one of its counts is at least this.
    pub fn set_limit(&self, poll: usize, limit: u64) {
        self.words[self.shape.0 + 2 * self.shape.1 + poll].store(limit, Relaxed);
    }

    /// Makes a poll report again after about this many more rounds.
    pub fn postpone(&self, poll: usize, rounds: u64) {
        self.set_limit(
            poll,
            rounds.saturating_add(self.watched(poll).max().unwrap_or(0)),
        );
    }

    /// Returns the address that leads each vote, and its lead.
    pub fn leaders(&self) -> impl Iterator<Item = (usize, u64)> {
        let votes = self.words[self.shape.0..][..2 * self.shape.1].as_chunks().0;
        (votes.iter()).map(|[leader, lead]| (leader.load(Relaxed) as usize, lead.load(Relaxed)))
    }

    /// Returns the counts so far. `name` gives the digest of the name of the function at an address.
    pub fn record(&self, name: impl Fn(usize) -> u64) -> Record {
        let vote = |(leader, lead)| Vote {
            callee: name(leader),
            lead,
        };
        Record {
            counts: self.counts().collect(),
            votes: self.leaders().map(vote).collect(),
        }
    }
}
