//! The front end, which turns IL text or the builder's calls into IR. Every error in the input is
//! found here.
//!
//! [`text`] and [`build`] are the two *drivers*. Both hand what they read to [`check`], in the
//! terms of [`syntax`]. A [`Program`] holds the sources that are compiled together.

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
