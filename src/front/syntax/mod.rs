//! The IL as it is written: sources, the table of operations, and the tree of one definition.

mod log;
mod operations;
mod source;
mod tree;

pub(crate) use log::{Log, Place, Problem};
pub(crate) use operations::{Builds, Expects, OPERATIONS, Operation};
pub use source::Source;
pub(crate) use source::{Span, count_line_ends};
pub(crate) use tree::*;
