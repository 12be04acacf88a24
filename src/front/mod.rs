//! The ways in: IL text and typed calls. Every error in the input is found here.

pub mod build;
pub(crate) mod check;
pub mod outline;
mod program;
mod source;
pub(crate) mod syntax;
pub(crate) mod text;

pub(crate) use check::{Rules, Surroundings};
pub(crate) use program::{Program, Scratch};
pub use source::Source;
