//! Tests that compiled code does what its IL says. `docs/testing.md` tells how to run them at length.

mod checks;
mod distances;
mod il_files;
mod large;
mod listings;
mod outputs_agree;
mod passes;
mod programs;
mod second_returns;
mod settings;
mod shapes;
mod signatures;
#[path = "../support/mod.rs"]
pub mod support;
