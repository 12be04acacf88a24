//! Straight-line vectorisation, or superword-level parallelism (Larsen and Amarasinghe): does like
//! operations on neighbouring fields in the lanes of one 128-bit vector.
//!
//! ```text
//! p->x += v->x * t; p->y += v->y * t;     =>     p->{x, y} += v->{x, y} * {t, t};
//! ```
//!
//! A *pack* is a group of like instructions of one block that become one vector operation. Every
//! lane does just what one of them did, so no other byte is accessed and no other exception raised.
//!
//! | File | Step |
//! | --- | --- |
//! | `seeds` | Finds adjacent stores and long sums, which most functions lack |
//! | `graph`, `grow` | Grows packs from those, first through their operands and then through their users |
//! | `cost`, `latency` | Drops the packs that cost more than they save |
//! | `schedule` | Orders each block so that a pack's members come together, or finds that they cannot |
//! | `emit` | Writes the vector code, as `operation` spells it |
//!
//! The pass needs simplified addresses, in which neighbours share a base.

mod cost;
mod emit;
mod graph;
mod grow;
mod index;
mod latency;
mod operation;
mod schedule;
mod seeds;
mod sums;

use super::alias::Objects;
use super::{Context, Outcome};
use crate::ir::{Function, Lane, Ty, VectorOp};
use graph::Graph;
use index::Index;

/// How many times packs that cannot be ordered are dropped, before the function is left as it is.
const MOST_ATTEMPTS: usize = 6;

pub(crate) fn pack_scalars(func: &mut Function, context: &Context) -> Outcome {
    if !(context.costs.has_vector)(VectorOp::Add, Lane::Word, Ty::V128, context.features) {
        return Outcome::UNCHANGED;
    }
    let seeds = seeds::find(func);
    if seeds.stores.is_empty() && seeds.sums.is_empty() {
        return Outcome::UNCHANGED;
    }
    let Some(index) = Index::new(func) else {
        return Outcome::UNCHANGED;
    };
    let objects = Objects::new(func, context);
    let mut graph = Graph::new(&index);
    grow::grow(&mut graph, func, context, &objects, &seeds);
    for _ in 0..MOST_ATTEMPTS {
        cost::prune(&mut graph, func);
        if graph.packs().next().is_none() {
            break;
        }
        match schedule::schedule(&graph, func, &objects) {
            Ok(orders) => {
                emit::emit(&graph, func, context, &orders);
                return Outcome::LITTERED;
            }
            Err(cyclic) => cyclic.into_iter().for_each(|it| graph.dissolve(it)),
        }
    }
    Outcome::UNCHANGED
}
