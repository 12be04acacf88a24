//! What one run of the compiler is asked to do.

use super::meters::Meters;
use crate::base::Profile;
use crate::front::Program;
use crate::ir::Symbol;
use crate::opt::profile::Hook;

/// Says which of a program's functions to compile, and how.
#[derive(Default)]
pub(crate) struct Request<'a> {
    pub tasks: Vec<Task>,
    /// The tasks are for the code of every function.
    pub is_whole: bool,
    /// The bodies are only read and checked, to find their errors. Those on demand are left alone.
    pub only_reads: bool,
    /// The code may be loaded far from the rest of the program.
    pub is_apart: bool,
    /// The code is a first tier, which counts in these meters and calls this hook.
    pub meters: Option<(&'a Meters, Hook)>,
    /// What a first tier has counted. It serves where the options have no profile.
    pub counted: Option<&'a Profile>,
}

#[derive(Clone, Copy)]
pub(crate) struct Task {
    /// The function's index in the program.
    pub index: usize,
    pub demand: Demand,
}

/// What is wanted of a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demand {
    Code,
    /// Its code is wanted if other code of this run still calls it after inlining.
    IfCalled,
    /// It is there only to be inlined.
    Body,
    /// The continuation of one of its loops is wanted. A body on demand is built anew, so there is
    /// none unless it still has the key that it had in the first tier.
    Continuation {
        entry: usize,
        key: u64,
    },
}

impl Request<'_> {
    pub fn all(program: &Program) -> Self {
        let indices = 0..program.declared.heads.len();
        Request {
            tasks: indices.map(Task::code).collect(),
            is_whole: true,
            ..Request::default()
        }
    }

    /// Returns the functions whose code is wanted in any case, unless that is all of them.
    pub(super) fn wanted(&self, program: &Program) -> Option<Vec<Symbol>> {
        let tasks = self.tasks.iter().filter(|it| it.demand == Demand::Code);
        (!self.is_whole).then(|| {
            tasks
                .map(|it| program.declared.heads[it.index].symbol)
                .collect()
        })
    }
}

impl Task {
    pub fn code(index: usize) -> Task {
        let demand = Demand::Code;
        Task { index, demand }
    }
}
