//! Profiles: counts what a function does, and gives those counts back to a later compilation.
//!
//! All of this but `devirtualise` works on a function just as it was read. That form is the same at
//! every level and for every target, so any build can use the counts of any other. In it, values
//! cross between blocks only as variables, as arguments or in slots.
//!
//! | File | Job |
//! | --- | --- |
//! | `key` | Names a function by its contents, so that counts are never taken for another's |
//! | `counters` | Chooses the edges to count, and adds the code that counts them |
//! | `annotate` | Derives every edge's share from those counts |
//! | `devirtualise` | Makes an indirect call test for its usual callee |
//! | `polls` | Makes a first tier report that it is hot |
//! | `state`, `handover`, `continuation` | On-stack replacement: moves a running loop into optimised code |

mod annotate;
mod continuation;
mod counters;
mod devirtualise;
mod handover;
mod key;
mod polls;
mod state;

pub(crate) use annotate::annotate;
pub(crate) use continuation::{continuation_signature, continue_at};
pub(crate) use counters::Counters;
pub(crate) use devirtualise::devirtualise;
pub(crate) use key::key_of;
pub(crate) use polls::{Hook, Poll, Polls};
