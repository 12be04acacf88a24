//! Induction variable widening: makes a loop's counter a long if it is sign-extended, as to index
//! an array.
//!
//! Words wrap, so this needs proof: every step must come after a test that keeps the counter far
//! enough from the end of its range. That test is the header's, so the pass runs before `rotate`.
//! It leaves the old steps dead, and the new arithmetic for `simplify`.
//!
//! ```text
//! @loop(w %i)                        @loop(l %I)
//!   jnz csltw %i, %n, ...              %i = trunc %I; jnz csltw %i, %n, ...
//!   %x = extsw %i               =>     %x = %I
//!   jmp @loop(add %i, 1)               jmp @loop(add %I, 1)
//! ```

use std::ops::RangeInclusive;

use super::induction::Counter;
use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::base::HashMap;
use crate::ir::analysis::{Cfg, Dominators, Pred};
use crate::ir::{BinaryOp, Block, Cond, Edge, Function, Inst, Ty, UnaryOp, Value, Writer};

/// A counter that is known not to wrap.
struct Bounded {
    header: Block,
    /// Its index among the header's parameters.
    index: usize,
    step: i64,
    /// Wherever this block dominates, the counter is within `range`.
    guarded: Block,
    range: RangeInclusive<i64>,
    /// The long that replaces it, once an extension has been found.
    wide: Option<Value>,
}

const WORDS: RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

impl Bounded {
    /// Whether `counter * scale + distance` fits a word while the counter is in its range.
    fn keeps_exact(&self, scale: i64, distance: i64) -> bool {
        let fits = |end: &i64| WORDS.contains(&(end * scale + distance));
        fits(self.range.start()) && fits(self.range.end())
    }
}

/// A word, written as `base * scale + distance`.
#[derive(Clone, Copy)]
struct Linear {
    base: Value,
    scale: i64,
    distance: i64,
}

impl Linear {
    fn of(func: &Function, value: Value) -> Linear {
        let parts = |value| match func[value] {
            Inst::Binary(op, base, constant) => Some((op, base, func.as_signed(constant)?)),
            _ => None,
        };
        let (product, distance) = match parts(value) {
            Some((BinaryOp::Add, product, distance)) => (product, distance),
            _ => (value, 0),
        };
        let (base, scale) = match parts(product) {
            Some((BinaryOp::Mul, base, scale)) => (base, scale),
            Some((BinaryOp::Shl, base, count @ 0..31)) => (base, 1 << count),
            _ => (product, 1),
        };
        Linear {
            base,
            scale,
            distance,
        }
    }
}

pub(crate) fn widen(func: &mut Function, _: &Context) -> Outcome {
    let Some(outcome) = add_preheaders(func) else {
        return Outcome::UNCHANGED;
    };
    let cfg = &*func.cfg();
    let dominators = &*func.dominators();
    let loops = &*func.loops();
    let headers = loops.all.iter().map(|info| info.header);
    let mut counters: HashMap<_, _> = headers
        .filter_map(|header| find_counter(func, cfg, dominators, header))
        .collect();
    if counters.is_empty() {
        return outcome;
    }

    let mut widened = Vec::new();
    let mut out = Writer::new(func);
    for &block in &cfg.order {
        let is_extension =
            |&it: &Value| matches!(out.func[it], Inst::Unary(UnaryOp::SignExtend32, _));
        if !out.func.body(block).iter().any(is_extension) {
            continue;
        }
        out.rewrite(block, |out, value| {
            if let Inst::Unary(UnaryOp::SignExtend32, word) = out.func[value]
                && let linear = Linear::of(out.func, word)
                && let Some(counter) = counters.get_mut(&linear.base)
                && (word == linear.base
                    || counter.keeps_exact(linear.scale, linear.distance)
                        && dominators.dominates(counter.guarded, block))
            {
                let wide = *counter.wide.get_or_insert_with(|| {
                    widened.push(linear.base);
                    out.func.add(Inst::Param, Ty::Long)
                });
                let product = out.binary_with(BinaryOp::Mul, wide, linear.scale as u64);
                let distance = out.func.bits(linear.distance as u64, Ty::Long);
                out.func[value] = Inst::Binary(BinaryOp::Add, product, distance);
            }
            out.keep(value);
        });
        out.finish(block);
    }
    for param in &widened {
        replace(func, cfg, *param, &counters[param]);
    }
    outcome | Outcome::OPENED.only_if(!widened.is_empty())
}

/// Returns the word counter that the header's branch bounds, if its step is a constant that cannot
/// make it wrap.
fn find_counter(
    func: &Function,
    cfg: &Cfg,
    dominators: &Dominators,
    header: Block,
) -> Option<(Value, Bounded)> {
    let latches = &cfg.preds(header)[1..];
    let guards = |edge: &Edge| {
        let dominates = |latch: &Pred| dominators.dominates(edge.target, latch.block);
        cfg.preds(edge.target).len() == 1 && latches.iter().all(dominates)
    };
    let stay = func.edges(header).iter().position(guards)?;
    let (cond, a, b) = func.relation_on_edge(header, stay)?;
    if func.ty(a) != Ty::Word {
        return None;
    }
    let counter = |cond, param, bound| {
        let counter = Counter::of(func, param, entry_of(cfg, header), latches)?;
        let step = counter.step()?;
        let bounded = Bounded {
            header,
            index: counter.index,
            step,
            guarded: func.edges(header)[stay].target,
            range: range(
                func.as_signed(counter.first),
                step,
                cond,
                func.as_signed(bound),
            )?,
            wide: None,
        };
        bounded.keeps_exact(1, step).then_some((param, bounded))
    };
    counter(cond, a, b).or_else(|| counter(cond.swapped(), b, a))
}

/// Returns the values that a counter can have while it stands in relation `cond` to `bound`.
/// `first` and `bound` are `None` if they are not constants.
fn range(
    first: Option<i64>,
    step: i64,
    cond: Cond,
    bound: Option<i64>,
) -> Option<RangeInclusive<i64>> {
    let (least, most) = WORDS.into_inner();
    let gap = i64::from(matches!(cond, Cond::Slt | Cond::Sgt));
    match cond {
        Cond::Slt | Cond::Sle if step > 0 => {
            Some(first.unwrap_or(least)..=bound.unwrap_or(most) - gap)
        }
        Cond::Sgt | Cond::Sge if step < 0 => {
            Some(bound.unwrap_or(least) + gap..=first.unwrap_or(most))
        }
        _ => None,
    }
}

/// Puts the wide counter in the place of `param`, which becomes its low word.
fn replace(func: &mut Function, cfg: &Cfg, param: Value, counter: &Bounded) {
    let Some(wide) = counter.wide else { return };
    let mut params = func.params(counter.header).to_vec();
    params[counter.index] = wide;
    func.set_params(counter.header, &params);
    func[param] = Inst::Unary(UnaryOp::Truncate, wide);
    let mut out = Writer::new(func);
    out.keep(param);
    out.rewrite(counter.header, Writer::keep);
    out.finish(counter.header);

    for (at, pred) in cfg.preds(counter.header).iter().enumerate() {
        out.rewrite(pred.block, Writer::keep);
        let arg = if at == 0 {
            let first = out.func.arg(pred.edge(), counter.index);
            out.unary(UnaryOp::SignExtend32, Ty::Long, first)
        } else {
            out.binary_with(BinaryOp::Add, wide, counter.step as u64)
        };
        out.func.set_arg(pred.edge(), counter.index, arg);
        out.finish(pred.block);
    }
}
