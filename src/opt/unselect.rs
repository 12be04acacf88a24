//! Select-to-branch conversion: makes a branch of a `select` in a loop, if one of its choices takes
//! a division or a square root that nothing else needs. That work sinks into its own side.
//!
//! ```text
//! %r = sqrt %x                          jnz %c, @join(%a), @slow
//! %y = select %c, %a, %r     =>   @slow %r = sqrt %x
//!                                       jmp @join(%r)
//! ```
//!
//! A select waits for both choices, and these take about as long as a mispredicted branch. The
//! pass runs after the vectorisers, which need selects.

use super::{Context, Outcome};
use crate::base::IdVec;
use crate::ir::{BinaryOp, Block, Effects, Exit, Function, Inst, UnaryOp, Value};

/// How many instructions before a select are searched for the work of its choices.
const LONGEST_SEARCH: usize = 24;
/// How many selects of one function are tried, since each may take a walk of its block.
const MOST_SELECTS: usize = 64;

pub(crate) fn branch_around_slow_choices(func: &mut Function, _: &Context) -> Outcome {
    let mut selects = Vec::new();
    for block in func.loops().inner_blocks() {
        for (index, &value) in func.body(block).iter().enumerate() {
            if matches!(func[value], Inst::Select(..))
                && func.ty(value).is_float()
                && window(func, block, index).any(|it| is_slow(func, it))
            {
                selects.push((block, value));
            }
        }
    }
    if selects.is_empty() {
        return Outcome::UNCHANGED;
    }
    let mut uses = IdVec::filled(func.values.len(), 0u32);
    for &block in &func.cfg().order {
        func.for_each_use(block, |it| uses[it] += 1);
    }
    let mut outcome = Outcome::UNCHANGED;
    // Later selects go first, so that splitting a block leaves the earlier ones in it.
    for (block, select) in selects.into_iter().rev().take(MOST_SELECTS) {
        let index = func.body(block).iter().rposition(|&it| it == select);
        let (Some(index), Inst::Select(condition, then, otherwise)) = (index, func[select]) else {
            unreachable!("only arithmetic has left the block")
        };
        let arms = [then, otherwise].map(|it| Arm::new(func, &uses, (block, index), it));
        if arms.iter().any(|arm| !arm.work.is_empty()) {
            branch(func, (block, index), condition, arms);
            outcome = Outcome::CHANGED;
        }
    }
    outcome
}

fn is_slow(func: &Function, value: Value) -> bool {
    func.ty(value).is_float()
        && matches!(
            func[value],
            Inst::Binary(BinaryOp::Div, ..) | Inst::Unary(UnaryOp::Sqrt, _)
        )
}

/// Returns the instructions before `index`, the nearest first. It stops at a call, which may read or
/// change the floating-point environment.
fn window(func: &Function, block: Block, index: usize) -> impl Iterator<Item = Value> {
    let earlier = func.body(block)[..index].iter().rev().copied();
    (earlier.take(LONGEST_SEARCH)).take_while(|&it| !matches!(func[it], Inst::Call(..)))
}

/// One side of the branch.
struct Arm {
    choice: Value,
    /// The instructions that only the choice needs, the last first. It is empty unless one is slow.
    work: Vec<Value>,
}

impl Arm {
    fn new(func: &Function, uses: &IdVec<Value, u32>, at: (Block, usize), choice: Value) -> Arm {
        let mut work = Vec::new();
        let mut needed = vec![choice];
        for value in window(func, at.0, at.1) {
            let own_uses = needed.iter().filter(|&&it| it == value).count();
            let is_arithmetic = func.ty(value).is_float()
                && matches!(
                    func[value],
                    Inst::Unary(..) | Inst::Binary(..) | Inst::Fma(..)
                )
                && Effects::FLOAT.contains(func.effects(value));
            if is_arithmetic && own_uses > 0 && own_uses == uses[value] as usize {
                work.push(value);
                func.for_each_operand(value, |it| needed.push(it));
            }
        }
        if !work.iter().any(|&it| is_slow(func, it)) {
            work.clear();
        }
        Arm { choice, work }
    }
}

/// Replaces the select at `index` in `block` with a branch.
fn branch(func: &mut Function, (block, index): (Block, usize), condition: Value, arms: [Arm; 2]) {
    let select = func.body(block)[index];
    func.loc = func.values[select].loc;
    func[select] = Inst::Param;
    let join = func.split_block(block, index + 1);
    func.set_params(join, &[select]);
    func.retain_body(block, |_, it| {
        it != select && !arms.iter().any(|arm| arm.work.contains(&it))
    });
    let edges = arms.map(|arm| {
        let onward = func.edge_to(join, &[arm.choice]);
        if arm.work.is_empty() {
            return onward;
        }
        let side = func.add_block(&[]);
        for &value in arm.work.iter().rev() {
            func.displace(value);
            func.append(side, value);
        }
        func.set_exit(side, Exit::Jump, &[onward]);
        func.edge_to(side, &[])
    });
    func.set_exit_loc(block, func.loc);
    func.set_exit(block, Exit::Branch(condition), &edges);
}
