//! Inlining, in three steps so that only the cheap one needs the whole module at once.
//!
//! 1. Each function is *summarised* after its first passes.
//! 2. A *plan* goes bottom-up over the call graph. It chooses the calls to inline by the
//!    [`heuristic`], adds up sizes, and finds which functions are still needed.
//! 3. Each needed function is *expanded* on its own, from bodies that no longer change.
//!
//! The inliner needs SSA form with lowered calls. It leaves chains of jumps and constant arguments,
//! for the passes that run again after it.

mod expand;
mod fast_path;
mod heuristic;
mod plan;
mod positions;
mod summary;

pub(crate) use plan::{Plan, may_be_needed};
pub(crate) use summary::Summary;
