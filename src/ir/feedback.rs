//! What a function knows from a profile.
//!
//! The edges of a branch or a switch carry *shares*, which say how its runs were divided among
//! them. A share belongs to its edge, so copying a block or redirecting an edge keeps it. A pass
//! that builds a branch out of others works out the new shares. A branch that has never run has
//! none, and is left to the [heuristics](super::analysis::Frequencies).
//!
//! None of this may decide what a program computes, since a profile can be stale or wrong.

use std::num::NonZeroU32;

use super::{Block, Symbol, Value};

/// The weight of an edge. It counts only in proportion to those of its block's other edges, and
/// only if they all have one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share(NonZeroU32);

impl Share {
    /// No edge is taken to be impossible, so that every frequency stays above zero.
    const LEAST: f32 = 1e-9;

    pub fn new(weight: f32) -> Share {
        let weight = if weight.is_nan() { 1.0 } else { weight };
        let bits = weight.clamp(Share::LEAST, 1.0 / Share::LEAST).to_bits();
        Share(NonZeroU32::new(bits).expect("the weight is positive"))
    }

    #[inline]
    pub fn weight(self) -> f32 {
        f32::from_bits(self.0.get())
    }
}

/// How often some code ran.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heat {
    /// The count, where one is that from which code is worth making larger.
    pub level: f32,
    /// The count covers whole runs. A tier's shows only how a run has begun, so code that has not
    /// run there may be the next to get hot.
    pub is_final: bool,
}

impl Heat {
    /// Below this level, code takes so little of the time that its size matters more.
    const RARE: f32 = 0.1;

    /// Returns the heat of code that runs this many times for each run of this code.
    pub fn times(self, frequency: f32) -> Heat {
        let level = self.level * frequency;
        Heat { level, ..self }
    }

    pub fn is_hot(self) -> bool {
        self.level >= 1.0
    }

    pub fn is_rare(self) -> bool {
        self.is_final && self.level < Heat::RARE
    }
}

/// An indirect call that mostly goes to one function.
#[derive(Clone, Copy)]
pub(crate) struct UsualCallee {
    pub block: Block,
    pub call: Value,
    pub callee: Symbol,
    /// The part of the calls that go there.
    pub share: f32,
}

#[derive(Clone, Default)]
pub(crate) struct Feedback {
    /// The heat of the function's entry, if the profile has the function.
    pub heat: Option<Heat>,
    /// The pass `devirtualise` consumes these.
    pub usual_callees: Vec<UsualCallee>,
    /// In a first tier, the block that passes the rest of a call to optimised code.
    pub handover: Option<Block>,
    /// The function is such a rest, so its symbol does not name it.
    pub is_continuation: bool,
}
