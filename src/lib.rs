//! A compiler back end for QBE's intermediate language.

mod base;
mod compile;
mod error;
mod image;
mod ir;
mod options;

pub use error::Error;
pub use options::{Level, Options, Target};
