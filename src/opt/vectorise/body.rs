//! Reads a loop as one straight run of accesses, and finds what passes from round to round.

use super::Verdict;
use super::reduction::Reduction;
use crate::base::HashMap;
use crate::ir::{BinaryOp, Block, Cond, Edge, Effects, Exit, Function, Inst, Ty, Value};
use crate::opt::induction::{Induction, Needs, Recurrence, Refusal, Shape, Sum, Touch};

/// An access that moves by its own size in each round.
pub(super) struct Stream {
    pub touch: Touch,
    pub address: Recurrence,
}

impl Stream {
    pub fn is_falling(&self) -> bool {
        self.address.step.constant < 0
    }
}

pub(super) struct Body {
    pub streams: Vec<Stream>,
    pub reductions: Vec<Reduction>,
    /// For each parameter where paths meet, the choice that it comes to.
    pub choices: HashMap<Value, Value>,
    /// The number of the last round.
    pub last: Sum,
    pub exit: Edge,
    pub outliving: Vec<(Value, Block)>,
    pub needs: Needs,
}

/// Refuses, cheaply, most of the loops that would be refused.
pub(super) fn screen(func: &Function, shape: &Shape) -> Verdict<()> {
    let Some((latch, earlier)) = shape.ways_out.split_last() else {
        return Err(Refusal::Uncounted);
    };
    if shape.blocks[latch.from] != shape.latch.block
        || !earlier.iter().all(|&it| shape.is_fatal(func, it))
    {
        return Err(Refusal::EarlyExit);
    }
    for (&block, &is_always) in shape.blocks.iter().zip(&shape.is_always) {
        if !is_always
            && func
                .body(block)
                .iter()
                .any(|&it| func.effects(it) != Effects::NONE)
        {
            return Err(Refusal::Conditional);
        } else if !matches!(func[block].exit, Exit::Jump | Exit::Branch(_)) {
            return Err(Refusal::Tangled);
        }
    }
    let is_computed =
        |&it: &Value| !func.ty(it).is_float() && !matches!(func[it], Inst::Load { .. });
    let carried = &func[func.edge(shape.latch.edge()).args];
    if !carried.iter().all(is_computed) {
        Err(Refusal::Carried)
    } else if !shape.touches_memory(func) {
        Err(Refusal::Cost)
    } else {
        Ok(())
    }
}

impl Body {
    pub fn new(induction: &mut Induction) -> Verdict<Body> {
        let shape = induction.shape;
        for touch in &induction.touches {
            if touch.address.is_some_and(Recurrence::is_fixed) && induction.must_repeat(touch.by) {
                return Err(Refusal::Shared);
            }
        }
        let last = induction.last_round().ok_or(Refusal::Uncounted)?;
        let mut needs = last.needs;
        for (_, check) in induction.checks() {
            needs |= check.ok_or(Refusal::EarlyExit)?;
        }
        let mut streams = Vec::new();
        for touch in induction.touches.clone() {
            if let Some(fixed) = induction.recurrence(touch.by) {
                needs |= fixed.needs;
                continue;
            }
            let is_stream = |it: &Recurrence| {
                it.step.as_constant().map(i64::unsigned_abs)
                    == Some(touch.access.width.bytes().into())
                    && induction.is_testable(it.needs)
            };
            let address = touch.address.filter(is_stream).ok_or(Refusal::Stride)?;
            needs |= address.needs;
            streams.push(Stream { touch, address });
        }

        let choices = flatten(induction);
        let mut reductions = Vec::new();
        for (index, param) in induction
            .func()
            .params(shape.header())
            .to_vec()
            .into_iter()
            .enumerate()
        {
            match induction.recurrence(param) {
                Some(counter) => needs |= counter.needs,
                None => reductions.push(
                    Reduction::of(induction, &choices, param, index).ok_or(Refusal::Carried)?,
                ),
            }
        }
        let func = induction.func();
        let exit = *func
            .edges(shape.latch.block)
            .iter()
            .find(|it| it.target != shape.header())
            .ok_or(Refusal::Uncounted)?;
        let outliving = induction.scene.outliving(func, shape);
        for value in Vec::from_iter(
            func[exit.args]
                .iter()
                .copied()
                .chain(outliving.iter().map(|it| it.0)),
        ) {
            if !reductions.iter().any(|it| it.result == value) {
                needs |= induction.recurrence(value).ok_or(Refusal::Leftover)?.needs;
            }
        }
        if streams.is_empty() {
            return Err(Refusal::Cost);
        }
        Ok(Body {
            streams,
            reductions,
            choices,
            last: last.start,
            exit,
            outliving,
            needs,
        })
    }

    /// A vector loop makes one access for `stride` rounds before it makes the next. That changes
    /// nothing unless the later access touches what the earlier one will in one of those rounds.
    pub fn require_independence(&self, induction: &mut Induction, stride: i64) -> Verdict<()> {
        for (at, later) in self.streams.iter().enumerate() {
            for earlier in &self.streams[..at] {
                if earlier.touch.stored.or(later.touch.stored).is_none()
                    || !induction.may_overlap(&earlier.touch, &later.touch)
                {
                    continue;
                } else if earlier.address.step != later.address.step {
                    induction
                        .require_apart(&earlier.touch, &later.touch)
                        .ok_or(Refusal::Overlap)?;
                    continue;
                }
                let [ahead, behind] = if later.is_falling() {
                    [earlier, later]
                } else {
                    [later, earlier]
                };
                let distance = induction
                    .prelude
                    .subtract(ahead.address.start, behind.address.start);
                let reach = stride * later.address.step.constant.abs();
                induction
                    .prelude
                    .require((distance.plus(-1), Cond::Uge, (reach - 1).into()), Ty::Long);
            }
        }
        Ok(())
    }
}

/// Makes each parameter of a join a choice by the conditions under which its edges are taken.
fn flatten(induction: &mut Induction) -> HashMap<Value, Value> {
    let (shape, mut choices) = (induction.shape, HashMap::default());
    // For each block, when it is reached. Nothing is always.
    let mut reached = vec![None; shape.blocks.len()];
    for (place, &block) in shape.blocks.iter().enumerate().take(shape.blocks.len() - 1) {
        let is_check = shape.ways_out.iter().any(|it| it.from == place);
        let own = reached[place].filter(|_| !shape.is_always[place]);
        for (index, edge) in induction
            .func()
            .edges(block)
            .to_vec()
            .into_iter()
            .enumerate()
        {
            let Some(to) = shape.blocks.iter().position(|&it| it == edge.target) else {
                continue;
            };
            let mut taken = own;
            if let (Exit::Branch(condition), false) = (induction.func()[block].exit, is_check) {
                let zero = induction.prelude.func.bits(0, Ty::Word);
                let holds = induction.imagine(
                    Inst::Compare([Cond::Ne, Cond::Eq][index], condition, zero),
                    Ty::Word,
                );
                taken = Some(own.map_or(holds, |own| {
                    induction.imagine(Inst::Binary(BinaryOp::And, own, holds), Ty::Word)
                }));
            }
            reached[to] = match (reached[to], taken) {
                (Some(earlier), Some(taken)) => {
                    Some(induction.imagine(Inst::Binary(BinaryOp::Or, earlier, taken), Ty::Word))
                }
                _ => taken,
            };
            let func = induction.func();
            let bindings = Vec::from_iter(
                func.params(edge.target)
                    .iter()
                    .copied()
                    .zip(func[edge.args].iter().copied()),
            );
            for (param, arg) in bindings {
                let choice = match (choices.get(&param), taken) {
                    (Some(&earlier), Some(taken)) => induction
                        .imagine(Inst::Select(taken, arg, earlier), induction.func().ty(arg)),
                    _ => arg,
                };
                choices.insert(param, choice);
            }
        }
    }
    choices
}
