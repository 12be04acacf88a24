//! Inlining, in three steps so that only the cheap one needs the whole module at once.
//!
//! Each function is *summarised* after its first passes. A *plan* goes over the summaries, callees
//! first, choosing calls and adding up sizes, and finds which functions are still needed. Each of
//! those is then *expanded* on its own, from bodies that no longer change.

mod expand;
mod plan;
mod summary;

pub(crate) use plan::Plan;

pub(crate) use summary::Summary;
