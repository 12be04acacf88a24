//! If-conversion: replaces a branch around short computations with selects of their results.
//!
//! Both sides then always run, so they must have no effects, and together cost less than the branch
//! is likely to. The pass leaves blocks for `tidy` to join, and selects for `simplify` to improve.
//!
//! ```text
//!       jnz %c, @then, @join(%a)             %b = add %a, 1
//! @then %b = add %a, 1                 =>    %x = select %c, %b, %a
//!       jmp @join(%b)                        jmp @join(%x)
//! ```

use super::induction::SimpleLoop;
use super::{Context, Outcome};
use crate::base::HashSet;
use crate::ir::analysis::Cfg;
use crate::ir::{
    BinaryOp, Block, Cond, Edge, Effects, Exit, Function, Inst, UnaryOp, Value, Writer,
};

// A branch is taken to be predicted if its rarer side has less than the first share, and to be
// often mispredicted if that side has more than the second.
const PREDICTED: f32 = 0.02;
const UNPREDICTED: f32 = 0.2;
/// A loop of this many iterations fills vectors of any lanes.
const LONG_LOOP: f32 = 16.0;

pub(crate) fn convert_branches(func: &mut Function, context: &Context) -> Outcome {
    let cfg = &*func.cfg();
    let in_long_loops = blocks_of_long_loops(func);
    let mut changed = false;
    let mut out = Writer::new(func);
    for &block in cfg.order.iter().rev() {
        let func = &*out.func;
        let (Exit::Branch(condition), &[then, otherwise]) = (func[block].exit, func.edges(block))
        else {
            continue;
        };
        let arms = [then, otherwise].map(|edge| arm(func, cfg, edge));
        // The edge that leaves an arm stands for the edge that enters it.
        let past = |arm: Option<Block>, edge| arm.map_or(edge, |arm| func.edges(arm)[0]);
        let then = past(arms[0], then);
        let otherwise = past(arms[1], otherwise);
        if then.target != otherwise.target {
            continue;
        }
        let arm_values = arms.iter().flatten().flat_map(|&arm| func.body(arm));
        let work = arm_values.map(|&value| cost(func, value));
        let pairs = func[then.args].iter().zip(&func[otherwise.args]);
        let choices = pairs
            .filter(|(a, b)| a != b)
            .map(|(&a, &b)| select_cost(func, condition, a, b));
        let total: Option<u32> = work.chain(choices).sum();
        let rarer = func.share(block, 0).map(|it| it.min(1.0 - it));
        // Even a branch that is predicted would keep a loop from being vectorised.
        let rarer = rarer.filter(|&it| it >= PREDICTED || !in_long_loops.contains(&block));
        if total.is_none_or(|total| total > budget(func, condition, rarer, context)) {
            continue;
        }

        out.rewrite(block, Writer::keep);
        for arm in arms.into_iter().flatten() {
            out.speculate(arm);
            out.func.clear_block(arm);
        }
        let pairs = then.args.positions().zip(otherwise.args.positions());
        let choose = |(first, second)| match (out.func.at(first), out.func.at(second)) {
            (a, b) if a == b => a,
            (a, b) => out.select(condition, a, b),
        };
        let args: Vec<_> = pairs.map(choose).collect();
        out.finish(block);
        let args = out.func.list(&args);
        out.func.set_jump(block, then.target, args);
        changed = true;
    }
    Outcome::OPENED.only_if(changed)
}

/// Returns the blocks of the simple loops that a profile shows to be long enough for vectors.
fn blocks_of_long_loops(func: &Function) -> HashSet<Block> {
    if func.feedback.heat.is_none() {
        return HashSet::default();
    }
    let is_long =
        |it: &SimpleLoop| it.exits.len() == 1 && it.measured_trips(func) >= Some(LONG_LOOP);
    let loops = SimpleLoop::all(func).into_iter().filter_map(|it| it.1.ok());
    loops.filter(is_long).flat_map(|it| it.blocks).collect()
}

/// Returns the cost that removing a branch is worth, given the share of its `rarer` side. With no
/// profile, a test for equality mostly comes out the same way, while an ordering of data is much
/// harder to predict.
fn budget(func: &Function, condition: Value, rarer: Option<f32>, context: &Context) -> u32 {
    let guessed = match func[condition] {
        Inst::Compare(Cond::Eq | Cond::Ne, ..) => context.costs.branch,
        _ => context.costs.branch * 5 / 3,
    };
    match rarer {
        Some(rarer) if rarer < PREDICTED => 0,
        Some(rarer) if rarer > UNPREDICTED => 2 * guessed,
        _ => guessed,
    }
}

/// Returns the edge's target if it is an arm of the branch: nothing else leads there, and it ends
/// in a jump.
fn arm(func: &Function, cfg: &Cfg, edge: Edge) -> Option<Block> {
    let is_arm = edge.args.is_empty()
        && !func[edge.target].is_cold
        && func[edge.target].exit == Exit::Jump
        && cfg.preds(edge.target).len() == 1;
    is_arm.then_some(edge.target)
}

/// Returns the cost of computing a value speculatively, or `None` if that is not allowed.
fn cost(func: &Function, value: Value) -> Option<u32> {
    (func.effects(value) == Effects::NONE).then_some(match func[value] {
        // On some machine, each of these takes many instructions.
        Inst::Vector(..) => return None,
        Inst::Select(..) if func.ty(value).is_vector() => return None,
        Inst::Unary(UnaryOp::Truncate, _) => 0,
        Inst::Binary(BinaryOp::Mul | BinaryOp::MulHigh | BinaryOp::UMulHigh, ..) => 3,
        Inst::Unary(
            UnaryOp::CountLeadingZeros | UnaryOp::CountTrailingZeros | UnaryOp::CountOnes,
            _,
        )
        | Inst::Overflows(..) => 3,
        Inst::Select(..) | Inst::Unary(UnaryOp::Abs, _) => 2,
        Inst::Binary(BinaryOp::Min | BinaryOp::Max | BinaryOp::UMin | BinaryOp::UMax, ..) => 2,
        _ => 1,
    })
}

/// Returns the cost of selecting `a` or `b`, or `None` if that is not allowed. Floats are selected
/// by a mask, or as the smaller or the larger of two, so their condition must compare floats of the
/// same type. If a call has come since that comparison, the selector uses its saved result, and
/// does not compare again. Vectors keep their branch, since no machine selects them cheaply.
fn select_cost(func: &Function, condition: Value, a: Value, b: Value) -> Option<u32> {
    let is_extreme = match func[condition] {
        Inst::Compare(Cond::FloatLt | Cond::FloatGt, x, y) => [(x, y), (y, x)].contains(&(a, b)),
        _ => false,
    };
    let is_alike = matches!(func[condition], Inst::Compare(_, x, _) if func.ty(x) == func.ty(a));
    if func.ty(a).is_int() {
        Some(2)
    } else if func.ty(a).is_vector() {
        None
    } else if is_extreme {
        Some(2)
    } else {
        is_alike.then_some(5)
    }
}
