//! The passes over the IR. They know nothing of any machine but its costs.
//!
//! Each returns whether it has left something to clean up, and the pipeline then [`sweep`]s. So
//! every pass but the first finds no copies, no dead values and no code in unreachable blocks.

mod bounds;
mod builtins;
mod context;
mod decide;
mod duplicate;
mod hoist;
mod inline;
mod preheader;
mod promote;
mod recursion;
mod rotate;
mod select;
mod simplify;
mod sink;
mod ssa;
mod sweep;
mod switch;
mod thread;
mod tidy;
mod widen;

pub(crate) use builtins::{expand_builtins, expand_roots, is_builtin_name};
pub(crate) use context::Context;
pub(crate) use decide::decide_branches;
pub(crate) use hoist::hoist;
pub(crate) use inline::{Plan, Summary};
pub(crate) use promote::promote;
pub(crate) use recursion::loop_recursion;
pub(crate) use rotate::rotate;
pub(crate) use select::convert_branches;
pub(crate) use simplify::simplify;
pub(crate) use sink::sink;
pub(crate) use sweep::sweep;
pub(crate) use switch::recover_switches;
pub(crate) use thread::thread;
pub(crate) use tidy::tidy;
pub(crate) use widen::widen;
