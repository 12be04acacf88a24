//! The ways in: IL text and typed calls. Every error in the input is found here.

pub mod build;
pub(crate) mod check;
pub(crate) mod syntax;
pub(crate) mod text;

pub use syntax::Source;
