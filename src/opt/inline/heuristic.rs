//! The inliner's cost model: whether a call is worth inlining, and whether its caller has room.
//!
//! Sizes are estimates in machine instructions, and frames are in bytes.

use std::fmt;

use super::summary::{Site, Summary, call_size};
use crate::ir::{Function, Inlining};
use crate::machine::abi::{CallPlan, Content};
use crate::opt::Context;
use crate::opt::promote::LARGEST_SLOT;

/// The largest callee to inline because this is its only call.
const LARGEST_ONLY_CALLEE: u32 = 600;
/// A caller stops growing at this size, plus twice its own.
const LARGEST_CALLER: u32 = 3000;
/// The same limit, for callees that are marked `inline`. Without one, each level of calls could
/// double the size.
const LARGEST_FORCED: u32 = 50_000;
/// How deep inlined calls may nest. A function that only forwards a call adds nothing to any size,
/// but copying it still takes time.
const DEEPEST: u32 = 16;
/// The same limit, for callees that are marked `inline`.
const DEEPEST_FORCED: u32 = 256;
// The frames of inlined callees add up, even if their calls never ran together.
const LARGEST_CALLEE_FRAME: u32 = 512;
const LARGEST_ADDED_FRAME: u32 = 2048;
/// Recursion multiplies a frame. So a function that may be recursive adds only this, plus half its
/// own frame.
const LARGEST_RECURRING_FRAME: u32 = 48;

// Each gain below is the number of instructions by which the code may grow for it.

/// What it is worth to be rid of the call itself.
struct CallGain {
    anywhere: u32,
    /// The gain that is added for a call in a loop.
    in_loop: u32,
    /// The gain that is added, in the place of `in_loop`, for a call that is expected to run twice
    /// or more for each call of its caller.
    hot: u32,
}

/// The callee makes no calls, so the caller's values can stay in any register.
const FOR_LEAF: CallGain = CallGain {
    anywhere: 20,
    in_loop: 30,
    hot: 90,
};
/// The callee makes calls, so its copy still costs the caller most of what the call did.
const FOR_OTHER: CallGain = CallGain {
    anywhere: 8,
    in_loop: 8,
    hot: 16,
};
// A call that a profile shows to be hot is worth this much for each level of its heat, up to a
// limit. That takes the place of all other gains, if it is more.
const FOR_HEAT: f32 = 20.0;
const MOST_FOR_HEAT: u32 = 220;
/// A callee that has a loop takes far longer than its call, so the call is worth no more than this.
const MOST_WITH_LOOP: u32 = 10;
/// The callee has few uses, so it may be dropped.
const FOR_FEW_USES: u32 = 4;
/// An argument is a constant.
const FOR_CONSTANT: u32 = 1;
/// The callee also tests or calls that constant.
const FOR_DECIDING: u32 = 4;
/// An argument is the address of a slot, which may then be promoted.
const FOR_SLOT: u32 = 12;
/// A part of an aggregate need no longer be packed into a register.
const FOR_PART: u32 = 8;

/// The measures of a function, with all that is inlined into it.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub size: u32,
    /// The part of `size` that is not cold.
    hot_size: u32,
    frame_size: u32,
    makes_calls: bool,
    has_roots: bool,
    /// How many levels of calls are inlined into it.
    depth: u32,
}

/// Why a call is not inlined.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    /// Something rules it out, whatever the sizes. This has the words for a dump.
    Impossible(&'static str),
    /// The callee is larger than the call is worth.
    TooLarge { size: u32, allowance: u32 },
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Impossible(reason) => out.write_str(reason),
            Refusal::TooLarge { size, allowance } => write!(
                out,
                "it would add {size} instructions, and is worth {allowance}"
            ),
        }
    }
}

/// Decides whether a call can be inlined and is worth it, and if so returns the callee's totals.
/// The callee has this `body`, `summary` and number of `uses`. It has no `totals` yet if it is in a
/// cycle of calls.
pub(super) fn judge(
    caller: &Summary,
    site: &Site,
    body: &Function,
    summary: &Summary,
    totals: Option<Totals>,
    uses: u32,
    context: &Context,
) -> Result<Totals, Refusal> {
    let refuse = |reason| Err(Refusal::Impossible(reason));
    let plan = &context.plans[site.signature];
    let is_forced = body.inlining == Inlining::Always;
    let Some(callee) = totals else {
        return refuse("it is recursive");
    };
    if body.inlining == Inlining::Never {
        return refuse("it is marked `noinline`");
    } else if !context.callees.is_own(site.callee) {
        return refuse("the linker may replace it");
    } else if caller.returns_twice && callee.has_roots {
        return refuse("it has roots, and the caller uses `setjmp`");
    } else if caller.forbids_roots && callee.has_roots {
        return refuse("the caller can have no roots");
    } else if summary.needs_own_frame || callee.frame_size > LARGEST_CALLEE_FRAME {
        return refuse("it needs a frame of its own");
    } else if callee.depth >= if is_forced { DEEPEST_FORCED } else { DEEPEST } {
        return refuse("inlined calls would nest too deeply");
    } else if context.facts.has_plain_backtraces && (callee.makes_calls || summary.may_fault) {
        return refuse("backtraces must show it");
    } else if summary.has_positions && !caller.has_positions {
        return refuse("the caller has no positions");
    } else if !plan.fits(&context.plans[body.signature]) {
        return refuse("the call's types differ from its own");
    }

    let guessed = if site.is_cold || site.ends_in_trap {
        0
    } else if caller.returns_twice && !site.is_in_loop {
        // A call costs little beside the `setjmp` that it runs under.
        0
    } else if uses == 1 {
        LARGEST_ONLY_CALLEE
    } else {
        gain(site, summary, callee, plan) + if uses <= 3 { FOR_FEW_USES } else { 0 }
    };
    let allowance = match site.heat {
        _ if is_forced => LARGEST_FORCED,
        Some(heat) if heat.is_hot() && !site.ends_in_trap => {
            guessed.max(MOST_FOR_HEAT.min((FOR_HEAT * heat.level) as u32))
        }
        // A rare call of a long loop may still gain much from its arguments.
        Some(heat) if heat.times(summary.peak).is_rare() && uses > 1 => 0,
        _ => guessed,
    };
    // Cold code costs half as much, since it takes no room in the cache.
    let growth = |size: u32| size.saturating_sub(call_size(plan));
    let size = growth(callee.hot_size).max(growth(callee.size).div_ceil(2));
    if size > allowance {
        return Err(Refusal::TooLarge { size, allowance });
    }
    Ok(callee)
}

/// Returns what inlining a call gains.
fn gain(site: &Site, summary: &Summary, callee: Totals, plan: &CallPlan) -> u32 {
    let pieces = plan.args.iter().chain(&plan.results);
    let parts = pieces.filter(|it| matches!(it.content, Content::Part { .. }));
    let gains = if callee.makes_calls {
        FOR_OTHER
    } else {
        FOR_LEAF
    };
    let mut call = gains.anywhere;
    let is_hot = site.frequency >= 2.0;
    if is_hot {
        call += gains.hot;
    } else if site.is_in_loop {
        call += gains.in_loop;
    }
    // A leaf with just one loop, called from another, is often a short inner loop of that one.
    let is_inner_loop = is_hot && !callee.makes_calls && summary.loop_count == 1;
    if summary.loop_count > 0 && !is_inner_loop {
        call = call.min(MOST_WITH_LOOP);
    }
    call + FOR_CONSTANT * site.constants.len()
        + FOR_DECIDING * site.constants.shared_with(summary.decisive)
        + FOR_SLOT * (site.slots.len() + plan.stack_size / 16)
        + FOR_PART * parts.count() as u32
}

/// A function that calls are being inlined into.
pub(super) struct Caller<'a> {
    summary: &'a Summary,
    totals: Totals,
    largest_frame: u32,
}

impl<'a> Caller<'a> {
    pub fn new(summary: &'a Summary, may_recur: bool) -> Self {
        let mut added = LARGEST_ADDED_FRAME;
        if may_recur {
            added = added.min(LARGEST_RECURRING_FRAME + summary.frame_size / 2);
        }
        let totals = Totals {
            size: summary.size,
            hot_size: summary.hot_size,
            frame_size: summary.frame_size,
            makes_calls: summary.makes_other_calls,
            has_roots: summary.has_roots,
            depth: 0,
        };
        Caller {
            summary,
            totals,
            largest_frame: summary.frame_size + added,
        }
    }

    /// Adds a callee to the totals, if there is room for its code and its frame.
    pub fn absorb(
        &mut self,
        site: &Site,
        callee: Totals,
        inlining: Inlining,
        context: &Context,
    ) -> Result<(), Refusal> {
        let totals = &mut self.totals;
        let plan = &context.plans[site.signature];
        // Calls share one area for their stack arguments, but each inlined call copies them to
        // slots of its own, unless those are then promoted.
        let is_promoted = !callee.makes_calls && plan.stack_size <= LARGEST_SLOT;
        let frame_size = callee.frame_size + if is_promoted { 0 } else { plan.stack_size };
        let growth = callee.size.saturating_sub(call_size(plan));
        let largest = match inlining {
            Inlining::Always => LARGEST_FORCED,
            _ => LARGEST_CALLER,
        };
        if growth > 0 && totals.size + growth > largest + 2 * self.summary.size {
            return Err(Refusal::Impossible("the caller has grown too large"));
        } else if totals.frame_size + frame_size > self.largest_frame {
            return Err(Refusal::Impossible("the caller's frame would be too large"));
        }
        // Even a call that shrinks counts, so that chains and trees of such calls stay bounded.
        totals.size += growth.max(1);
        if !site.is_cold {
            totals.hot_size += callee.hot_size.saturating_sub(call_size(plan));
        }
        totals.frame_size += frame_size;
        totals.makes_calls |= callee.makes_calls;
        totals.has_roots |= callee.has_roots;
        totals.depth = totals.depth.max(callee.depth + 1);
        Ok(())
    }

    /// Returns the final totals. `has_calls_left` says that some of the function's direct calls
    /// remain.
    pub fn finish(mut self, has_calls_left: bool) -> Totals {
        self.totals.makes_calls |= has_calls_left;
        if !self.totals.makes_calls {
            self.totals.frame_size -= self.summary.lent_size;
        }
        self.totals
    }
}
