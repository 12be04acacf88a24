//! The targets, one folder for each machine.

pub(crate) mod amd64;

/// The machine that the JIT links for.
pub(crate) use amd64::link as host;
