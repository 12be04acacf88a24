//! The terms in which the text reader and the builder talk to the checker: spans and problems,
//! definitions, and the table of operations.

mod definition;
mod log;
mod operations;

pub(crate) use definition::*;
pub(crate) use log::{Log, MOST_REPORTED, Place, Problem, Span, quote};
pub(crate) use operations::{Builds, Expects, OPERATIONS, Operation, Results};
