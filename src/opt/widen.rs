//! Makes a loop's counter a long where it is sign-extended, as to index an array.
//!
//! Words wrap, so this needs proof: every step must come after a test that keeps the counter far
//! enough from the end of its range.
//!
//! ```text
//! @loop(w %i)                        @loop(l %I)
//!   jnz csltw %i, %n, ...              %i = trunc %I; jnz csltw %i, %n, ...
//!   %x = extsw %i               =>     %x = %I
//!   jmp @loop(add %i, 1)               jmp @loop(add %I, 1)
//! ```

use std::ops::RangeInclusive;

use super::preheader::{add_preheaders, entry_of};
use super::{Context, Outcome};
use crate::base::HashMap;
use crate::ir::analysis::{Cfg, Dominators, Pred};
use crate::ir::{BinaryOp, Block, Cond, Exit, Function, Inst, Ty, UnaryOp, Value, Writer};

struct Counter {
    header: Block,
    index: usize,
    step: i64,
    /// Wherever this block dominates, the counter is within `range`.
    guarded: Block,
    range: RangeInclusive<i64>,
    wide: Option<Value>,
}

const WORDS: RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

impl Counter {
    /// Whether the expression never wraps while the counter is in its range.
    fn keeps_exact(&self, linear: Linear) -> bool {
        let fits = |end: &i64| WORDS.contains(&(end * linear.scale + linear.distance));
        fits(self.range.start()) && fits(self.range.end())
    }
}

/// `base * scale + distance`.
#[derive(Clone, Copy)]
struct Linear {
    base: Value,
    scale: i64,
    distance: i64,
}

impl Linear {
    fn of(func: &Function, value: Value) -> Linear {
        let parts = |value| match func[value] {
            Inst::Binary(op, base, constant) => func
                .as_signed(constant)
                .map(|constant| (op, base, constant)),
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
    if !add_preheaders(func) {
        return Outcome::UNCHANGED;
    }
    let (cfg, dominators, loops) = (&*func.cfg(), &*func.dominators(), &*func.loops());
    let headers = loops.all.iter().map(|info| info.header);
    let mut counters: HashMap<_, _> = headers
        .filter_map(|header| find_counter(func, cfg, dominators, header))
        .collect();
    if counters.is_empty() {
        return Outcome::UNCHANGED;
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
                    || counter.keeps_exact(linear) && dominators.dominates(counter.guarded, block))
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
    Outcome::opened(!widened.is_empty())
}

/// The parameter that the header's branch bounds, if it moves by one constant step.
fn find_counter(
    func: &Function,
    cfg: &Cfg,
    dominators: &Dominators,
    header: Block,
) -> Option<(Value, Counter)> {
    let Exit::Branch(condition) = func[header].exit else {
        return None;
    };
    let Inst::Compare(cond, a, b) = func[condition] else {
        return None;
    };
    let latches = &cfg.preds(header)[1..];
    let guards = |target| {
        cfg.preds(target).len() == 1
            && latches
                .iter()
                .all(|it| dominators.dominates(target, it.block))
    };
    let stay = func
        .edges(header)
        .iter()
        .position(|edge| guards(edge.target))?;
    let cond = if stay == 0 { cond } else { cond.negated()? };

    let counter = |cond, param, bound| {
        let index = func.params(header).iter().position(|&it| it == param)?;
        let arg = |pred: &Pred| func.arg(pred.edge(), index);
        let next = arg(&latches[0]);
        let stepped = Linear::of(func, next);
        let is_counter = func.ty(param) == Ty::Word
            && (stepped.base, stepped.scale) == (param, 1)
            && latches.iter().all(|latch| arg(latch) == next);
        if !is_counter {
            return None;
        }
        let first = func.as_signed(arg(&entry_of(cfg, header)));
        let counter = Counter {
            header,
            index,
            step: stepped.distance,
            guarded: func.edges(header)[stay].target,
            range: range(first, stepped.distance, cond, func.as_signed(bound))?,
            wide: None,
        };
        counter.keeps_exact(stepped).then_some((param, counter))
    };
    counter(cond, a, b).or_else(|| counter(cond.swapped(), b, a))
}

/// The values of a counter while it stands in `cond` to `bound`. An end that is `None` is unknown.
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
fn replace(func: &mut Function, cfg: &Cfg, param: Value, counter: &Counter) {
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
        let arg = match at {
            0 => out.unary(
                UnaryOp::SignExtend32,
                Ty::Long,
                out.func.arg(pred.edge(), counter.index),
            ),
            _ => out.binary_with(BinaryOp::Add, wide, counter.step as u64),
        };
        out.func.set_arg(pred.edge(), counter.index, arg);
        out.finish(pred.block);
    }
}
