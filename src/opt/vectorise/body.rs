//! The vectoriser's legality analysis. It reads a loop as one straight run of unit-stride accesses,
//! and classifies what the loop carries from one iteration to the next.

use super::reduction::Reduction;
use super::stream::Stream;
use super::{Verdict, fields};
use crate::base::HashMap;
use crate::ir::{BinaryOp, Block, Cond, Edge, Effects, Exit, Function, Inst, Ty, Value};
use crate::opt::induction::{Induction, Needs, Recurrence, Refusal, SimpleLoop, Sum};

/// Dependence tests whose distances differ by no more than this many bytes are made as one.
const NEARBY: u64 = 64;

/// A loop that can be vectorised, if the machine has the operations and the tests pass.
pub(super) struct Body {
    pub streams: Vec<Stream>,
    pub reductions: Vec<Reduction>,
    /// Whether the streams and reductions are of vectors, which are [paired](super::pairs). If
    /// not, they are all of scalars.
    pub is_paired: bool,
    /// The virtual value that stands for each parameter of a join within the loop, and for each
    /// load of a [field](fields).
    pub choices: HashMap<Value, Value>,
    /// The number of the last iteration, counting from zero.
    pub last: Sum,
    /// The edge by which the latch leaves the loop.
    pub exit: Edge,
    /// The loop's values that are used after it, each with its block.
    pub live_out: Vec<(Value, Block)>,
    /// The assumptions that all this rests on.
    pub needs: Needs,
}

/// Refuses most of the loops that would be refused, at little cost and with no induction analysis.
/// `widest` is the type of the machine's widest vectors.
pub(super) fn screen(func: &Function, simple_loop: &SimpleLoop, widest: Ty) -> Verdict<()> {
    let Some((latch, earlier)) = simple_loop.exits.split_last() else {
        return Err(Refusal::Uncounted);
    };
    if simple_loop.blocks[latch.from] != simple_loop.latch.block
        || !earlier.iter().all(|&it| simple_loop.is_trap(func, it))
    {
        return Err(Refusal::EarlyExit);
    }
    for (&block, &is_always) in simple_loop.blocks.iter().zip(&simple_loop.is_always) {
        let has_effects = |&value: &Value| func.effects(value) != Effects::NONE;
        if widest == Ty::V128 && func.defined_in(block).any(|it| involves_vector(func, it)) {
            return Err(Refusal::Vectors);
        } else if !is_always && func.body(block).iter().any(has_effects) {
            return Err(Refusal::Conditional);
        } else if !matches!(func[block].exit, Exit::Jump | Exit::Branch(_)) {
            return Err(Refusal::Irregular);
        }
    }
    let is_computed =
        |&it: &Value| !func.ty(it).is_float() && !matches!(func[it], Inst::Load { .. });
    let carried = &func[func.edge(simple_loop.latch.edge()).args];
    if !carried.iter().all(is_computed) {
        Err(Refusal::Carried)
    } else if !simple_loop.accesses_memory(func) {
        Err(Refusal::Cost)
    } else {
        Ok(())
    }
}

/// Whether the result or an operand of `value` is a vector.
fn involves_vector(func: &Function, value: Value) -> bool {
    match func[value] {
        Inst::Vector(..) => true,
        Inst::Store { access, .. } => access.width.is_vector(),
        _ => func.ty(value).is_vector(),
    }
}

impl Body {
    /// Analyses a loop that has passed [`screen`].
    pub fn new(induction: &mut Induction) -> Verdict<Body> {
        let simple_loop = induction.simple_loop;
        for access in &induction.accesses {
            if access.address.is_some_and(Recurrence::is_invariant)
                && induction.must_repeat(access.inst)
            {
                return Err(Refusal::Shared);
            }
        }
        let last = induction.last_iteration().ok_or(Refusal::Uncounted)?;
        let mut needs = last.needs;
        for (_, check) in induction.checks() {
            needs |= check.ok_or(Refusal::EarlyExit)?;
        }
        let mut streams = Vec::new();
        for access in induction.accesses.clone() {
            // An invariant load is made only if its value is used, which would lose a fault.
            if !induction.func()[access.inst].is_trapping()
                && let Some(invariant) = induction.recurrence(access.inst)
            {
                needs |= invariant.needs;
                continue;
            }
            let is_stream = |&address: &Recurrence| {
                let step = address.step.as_constant().map(i64::unsigned_abs);
                let is_field = step.is_some() && fields::is_field(&Stream { access, address });
                (step == Some(access.width.bytes().into()) || is_field)
                    && induction.is_testable(address.needs)
            };
            let address = access.address.filter(is_stream).ok_or(Refusal::Stride)?;
            needs |= address.needs;
            streams.push(Stream { access, address });
        }

        let mut choices = flatten(induction);
        let streams = fields::merge(induction, streams, &mut choices)?;
        let mut reductions = Vec::new();
        let params = induction.func().params(simple_loop.header()).to_vec();
        for (index, param) in params.into_iter().enumerate() {
            if let Some(counter) = induction.recurrence(param) {
                needs |= counter.needs;
            } else {
                let reduction = Reduction::of(induction, &choices, param, index);
                reductions.push(reduction.ok_or(Refusal::Carried)?);
            }
        }
        let func = induction.func();
        let mut edges = func.edges(simple_loop.latch.block).iter();
        let exit = *edges
            .find(|it| it.target != simple_loop.header())
            .ok_or(Refusal::Uncounted)?;
        // Whatever is used after the loop must be computable without running its last iteration.
        let live_out = induction.outer.live_out(func, simple_loop);
        let mut used_after = func[exit.args].to_vec();
        used_after.extend(live_out.iter().map(|it| it.0));
        for value in used_after {
            if !reductions.iter().any(|it| it.result == value) {
                needs |= induction.recurrence(value).ok_or(Refusal::LiveOut)?.needs;
            }
        }
        if streams.is_empty() {
            return Err(Refusal::Cost);
        }
        let is_paired = streams[0].access.width.is_vector();
        let of_streams = streams.iter().map(|it| it.access.width.is_vector());
        let of_reductions = reductions.iter().map(|it| it.lane.is_some());
        if of_streams.chain(of_reductions).any(|it| it != is_paired) {
            return Err(Refusal::Mixed);
        }
        Ok(Body {
            is_paired,
            streams,
            reductions,
            choices,
            last: last.start,
            exit,
            live_out,
            needs,
        })
    }

    /// Adds the run-time dependence tests. The vector loop makes one access for `stride` iterations
    /// before it makes the next access. That changes nothing, unless the later access covers bytes
    /// that the earlier one will cover in one of those iterations.
    pub fn require_independence(&self, induction: &mut Induction, stride: i64) -> Verdict<()> {
        // For each two objects, this has the greatest distance between their accesses, how much less
        // the least is, and how far they move in a vector iteration.
        let mut spreads: Vec<(Sum, i64, i64)> = Vec::new();
        for (at, later) in self.streams.iter().enumerate() {
            for earlier in &self.streams[..at] {
                if earlier.access.stored.or(later.access.stored).is_none()
                    || !induction.may_alias(&earlier.access, &later.access)
                {
                    continue;
                } else if earlier.address.step != later.address.step {
                    induction
                        .require_apart(&earlier.access, &later.access)
                        .ok_or(Refusal::Overlap)?;
                    continue;
                }
                let [ahead, behind] = if later.is_falling() {
                    [earlier, later]
                } else {
                    [later, earlier]
                };
                let prelude = &mut induction.prelude;
                let distance = prelude.subtract(ahead.address.start, behind.address.start);
                let reach = stride * later.address.step.constant.abs();
                let is_near = |it: &&mut (Sum, i64, i64)| {
                    let gap = it.0.constant.wrapping_sub(distance.constant).unsigned_abs();
                    distance.base.is_some()
                        && (it.0.base, it.2) == (distance.base, reach)
                        && gap <= NEARBY
                };
                match spreads.iter_mut().find(is_near) {
                    Some((greatest, spread, _)) => {
                        let beyond = distance.constant.wrapping_sub(greatest.constant);
                        *greatest = greatest.plus(beyond.max(0));
                        *spread = (*spread + beyond.max(0)).max(-beyond);
                    }
                    None => spreads.push((distance, 0, reach)),
                }
            }
        }
        // Each distance must be zero, negative, or at least a whole vector iteration.
        for (greatest, spread, reach) in spreads {
            let relation = (greatest.plus(-1), Cond::Uge, (reach - 1 + spread).into());
            induction.prelude.require(relation, Ty::Long);
        }
        Ok(())
    }
}

/// If-converts the loop's body: describes each parameter of a join as a [virtual](super::reduction)
/// select, which is in no block, among its arguments, by the conditions under which its edges are
/// taken.
fn flatten(induction: &mut Induction) -> HashMap<Value, Value> {
    let simple_loop = induction.simple_loop;
    let mut choices = HashMap::default();
    // `reached` has the condition under which each block runs. `None` means in every iteration.
    let mut reached = vec![None; simple_loop.blocks.len()];
    for (place, &block) in simple_loop
        .blocks
        .iter()
        .enumerate()
        .take(simple_loop.blocks.len() - 1)
    {
        let is_check = simple_loop.exits.iter().any(|it| it.from == place);
        let own = if simple_loop.is_always[place] {
            None
        } else {
            reached[place]
        };
        let edges = induction.func().edges(block).to_vec();
        for (index, edge) in edges.into_iter().enumerate() {
            let Some(to) = simple_loop.blocks.iter().position(|&it| it == edge.target) else {
                continue;
            };
            let mut taken = own;
            if !is_check && let Exit::Branch(condition) = induction.func()[block].exit {
                let zero = induction.prelude.func.bits(0, Ty::Word);
                let test = Inst::Compare([Cond::Ne, Cond::Eq][index], condition, zero);
                let holds = induction.add_virtual(test, Ty::Word);
                taken = Some(own.map_or(holds, |own| {
                    induction.add_virtual(Inst::Binary(BinaryOp::And, own, holds), Ty::Word)
                }));
            }
            reached[to] = match (reached[to], taken) {
                (Some(earlier), Some(taken)) => Some(
                    induction.add_virtual(Inst::Binary(BinaryOp::Or, earlier, taken), Ty::Word),
                ),
                _ => taken,
            };
            for index in 0..edge.args.len() {
                let param = induction.func().params(edge.target)[index];
                let arg = induction.func()[edge.args][index];
                let choice = match (choices.get(&param), taken) {
                    (Some(&earlier), Some(taken)) => induction
                        .add_virtual(Inst::Select(taken, arg, earlier), induction.func().ty(arg)),
                    _ => arg,
                };
                choices.insert(param, choice);
            }
        }
    }
    choices
}
