//! The targets, one folder for each machine.

pub(crate) mod amd64;
