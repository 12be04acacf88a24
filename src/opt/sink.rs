//! Delays each addition of a constant until just before it is first needed.
//!
//! Loads and stores take their offsets from the value before the addition. If the addition comes
//! after them, the two values never overlap, and a pointer steps in its own register.
//!
//! ```text
//! %q = add %p, 4; %x = load %p; jmp @loop(%q)   =>   %x = load %p; %q = add %p, 4; jmp @loop(%q)
//! ```

use super::{Context, Outcome};
use crate::base::IdVec;
use crate::ir::analysis::{Cfg, Dominators, Loops};
use crate::ir::{BinaryOp, Block, Function, Inst, Value};

/// How far up the dominator tree to look for a block that serves all uses.
const MOST_STEPS: usize = 32;

#[derive(Clone, Copy)]
struct Step {
    origin: Block,
    /// The last block that comes before all uses seen so far.
    latest: Option<Block>,
}

pub(crate) fn sink(func: &mut Function, _: &Context) -> Outcome {
    let loops = &*func.loops();
    if loops.all.is_empty() {
        return Outcome::UNCHANGED;
    }
    let (cfg, dominators) = (&*func.cfg(), &*func.dominators());
    repeat_steps(func, loops);
    let (steps, values) = find_steps(func, cfg, dominators, loops);
    let arrival = |&value: &Value| {
        let step = steps[value].filter(|step| step.latest.is_some())?;
        Some((cfg.rank(destination(step, dominators, loops)), value))
    };
    let mut arrivals: Vec<_> = values.iter().filter_map(arrival).collect();
    arrivals.sort_unstable();

    let mut is_waiting = IdVec::filled(func.values.len(), false);
    let mut arrivals = &arrivals[..];
    let mut body = Vec::new();
    for (rank, &block) in cfg
        .order
        .iter()
        .enumerate()
        .filter(|it| loops.innermost(*it.1).is_some())
    {
        let count = arrivals
            .iter()
            .take_while(|it| it.0 as usize == rank)
            .count();
        let here;
        (here, arrivals) = arrivals.split_at(count);
        if here.is_empty() {
            func.retain_body(block, |_, value| steps[value].is_none());
            continue;
        }
        here.iter().for_each(|&(_, value)| is_waiting[value] = true);
        let mut need = |body: &mut Vec<Value>, value: Value| {
            if std::mem::take(&mut is_waiting[value]) {
                body.push(value);
            }
        };
        body.clear();
        for &value in func
            .body(block)
            .iter()
            .filter(|&&value| steps[value].is_none())
        {
            func.for_each_operand(value, |operand| need(&mut body, operand));
            body.push(value);
        }
        here.iter().for_each(|&(_, value)| need(&mut body, value));
        func.set_body(block, &body);
    }
    Outcome::REARRANGED
}

/// Where a loop goes on using a parameter after stepping it, as an interpreter does its program
/// counter, each block that wants the stepped value computes it anew.
fn repeat_steps(func: &mut Function, loops: &Loops) {
    let homes = loops.homes(func);
    let mut last_uses = IdVec::<Value, Option<Block>>::filled(func.values.len(), None);
    let mut users = Vec::new();
    for block in loops.inner_blocks() {
        let mut uses_far_sum = false;
        func.for_each_use(block, |operand| {
            last_uses[operand] = Some(block);
            uses_far_sum |= matches!(func[operand], Inst::Binary(BinaryOp::Add, ..))
                && homes[operand] != Some(block);
        });
        users.extend(uses_far_sum.then_some(block));
    }
    let mut repeats = Vec::new();
    for block in users {
        let mut repeat = |func: &mut Function, value: Value| {
            let Inst::Binary(BinaryOp::Add, base, distance) = func[value] else {
                return value;
            };
            let is_step = func[base] == Inst::Param
                && !func.ty(base).is_float()
                && homes[base].is_some()
                && func.as_bits(distance).is_some();
            let is_far = |home| {
                home != block
                    && loops.innermost(home) == loops.innermost(block)
                    && last_uses[base] != Some(home)
            };
            if !is_step || !homes[value].is_some_and(is_far) {
                return value;
            }
            let known = repeats
                .iter()
                .copied()
                .take(8)
                .find(|&it| func[it] == func[value]);
            known.unwrap_or_else(|| *repeats.push_mut(func.values.push(func.values[value])))
        };
        func[block]
            .body
            .positions()
            .for_each(|at| func.map_operands(func.at(at), &mut repeat));
        func.map_exit_uses(block, &mut repeat);
        if !repeats.is_empty() {
            repeats.extend_from_slice(func.body(block));
            func.set_body(block, &repeats);
            repeats.clear();
        }
    }
}

/// The additions of constants in loops, other than those that an addressing mode might join to their base.
fn find_steps(
    func: &Function,
    cfg: &Cfg,
    dominators: &Dominators,
    loops: &Loops,
) -> (IdVec<Value, Option<Step>>, Vec<Value>) {
    let mut values = Vec::new();
    let mut steps = IdVec::<Value, Option<Step>>::filled(func.values.len(), None);
    for &block in &cfg.order {
        let note_use = |steps: &mut IdVec<Value, Option<Step>>, value: Value| {
            if let Some(step) = &mut steps[value] {
                let above =
                    std::iter::successors(step.latest.or(Some(block)), |&it| dominators.parent(it));
                step.latest = above
                    .take(MOST_STEPS)
                    .find(|&it| dominators.dominates(it, block))
                    .or(Some(step.origin));
            }
        };
        for &value in loops.innermost(block).map_or(&[][..], |_| func.body(block)) {
            if let Inst::Binary(BinaryOp::Add, base, distance) = func[value]
                && func.as_bits(distance).is_some()
                && !func.ty(value).is_float()
                && matches!(
                    func[base],
                    Inst::Param | Inst::Load { .. } | Inst::Call(..) | Inst::Unary(..)
                )
            {
                values.push(value);
                steps[value] = Some(Step {
                    origin: block,
                    latest: None,
                });
            }
        }
        if !values.is_empty() {
            func.for_each_use(block, |operand| note_use(&mut steps, operand));
        }
    }
    (steps, values)
}

/// The latest block that is in the very loop where the addition is now.
fn destination(step: Step, dominators: &Dominators, loops: &Loops) -> Block {
    let mut above =
        std::iter::successors(step.latest, |&it| dominators.parent(it)).take(MOST_STEPS);
    above
        .find(|&it| loops.innermost(it) == loops.innermost(step.origin))
        .unwrap_or(step.origin)
}
