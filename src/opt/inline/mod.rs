//! Inlining, in three steps so that only the cheap one needs the whole module at once.
//!
//! Each function is *summarised* after its first passes. A *plan* goes over the summaries, callees
//! first, choosing calls and adding up sizes, and finds which functions are still needed. Each of
//! those is then *expanded* on its own, from bodies that no longer change.

mod expand;
mod plan;

pub(crate) use plan::Plan;

use super::Context;
use super::promote::LARGEST_SLOT;
use crate::base::IdVec;
use crate::ir::{Block, Exit, Function, Inst, SigId, Symbol, UnaryOp, Value};
use crate::machine::abi::CallPlan;

/// How many values a function is taken to hold without spilling.
const REGISTERS: u32 = 24;

/// A direct call.
#[derive(Clone, Copy)]
struct Site {
    call: Value,
    callee: Symbol,
    signature: SigId,
    is_in_loop: bool,
    /// Nothing follows it but a trap.
    is_fatal: bool,
    is_cold: bool,
    /// How many arguments are constants, or addresses of slots that might then be promoted.
    known_args: u32,
}

#[derive(Default)]
pub(crate) struct Summary {
    /// Roughly, in machine instructions.
    size: u32,
    /// Its slots, and a guess at what it spills.
    frame_size: u32,
    /// The part of that in small slots which it hands to callees. Inlining those may dissolve them.
    lent_size: u32,
    /// It cannot be part of another function's frame.
    needs_own_frame: bool,
    returns_twice: bool,
    makes_other_calls: bool,
    sites: Vec<Site>,
    /// The symbols that it uses other than to call them.
    addressed: Vec<Symbol>,
}

fn call_size(plan: &CallPlan) -> u32 {
    2 + plan.args.len() as u32 + plan.stack_size / 4
}

impl Summary {
    pub fn new(func: &Function, context: &Context) -> Summary {
        let loops = &*func.loops();
        let returns_twice = context.names_setjmp(func);
        let mut summary = Summary {
            returns_twice,
            needs_own_frame: returns_twice,
            ..Summary::default()
        };
        let mut is_lent = IdVec::filled(func.slots.len(), false);
        let mut mentions = IdVec::<Value, u32>::filled(func.values.len(), 0);
        for &block in &loops.order {
            func.for_each_use(block, |operand| mentions[operand] += 1);
            summary.size += func.edges(block).len() as u32 / 2;
            if let Exit::TailCall(..) = func[block].exit {
                (summary.needs_own_frame, summary.makes_other_calls) = (true, true);
            }
            for &value in func.body(block) {
                summary.size += match func[value] {
                    Inst::Unary(UnaryOp::Truncate | UnaryOp::ZeroExtend32, _)
                    | Inst::Result(..) => 0,
                    Inst::Call(signature, operands) => {
                        let (callee, args) = (func[operands][0], &func[operands][1..]);
                        if let Inst::Global(symbol, 0) = func[callee] {
                            mentions[callee] -= 1;
                            for &arg in args {
                                if let Inst::Slot(slot, _) = func[arg] {
                                    is_lent[slot] = func.slots[slot].size <= LARGEST_SLOT;
                                }
                            }
                            summary.sites.push(Site {
                                call: value,
                                callee: symbol,
                                signature,
                                is_in_loop: loops.innermost(block).is_some(),
                                is_fatal: func[block].exit == Exit::Trap,
                                is_cold: func[block].is_cold,
                                known_args: args
                                    .iter()
                                    .filter(|&&arg| func[arg].is_constant())
                                    .count() as u32,
                            });
                        } else {
                            summary.makes_other_calls = true;
                        }
                        call_size(&context.plans[signature])
                    }
                    inst => {
                        summary.needs_own_frame |= matches!(
                            inst,
                            Inst::Alloc(_) | Inst::VaStart(_) | Inst::StackRestore(_)
                        );
                        1
                    }
                };
            }
        }
        let mut is_used = IdVec::filled(func.slots.len(), false);
        for (value, _) in mentions.entries().filter(|&(_, &count)| count > 0) {
            match func[value] {
                Inst::Global(symbol, _) => summary.addressed.push(symbol),
                Inst::Slot(slot, _) if !std::mem::replace(&mut is_used[slot], true) => {
                    summary.frame_size += func.slots[slot].size;
                    summary.lent_size += u32::from(is_lent[slot]) * func.slots[slot].size;
                }
                _ => {}
            }
        }
        if summary.size > REGISTERS {
            summary.frame_size += 8 * pressure(func, &loops.order).saturating_sub(REGISTERS);
        }
        summary
    }
}

/// The most values that are between their definition and their last use at any point of `order`.
fn pressure(func: &Function, order: &[Block]) -> u32 {
    let mut is_live = IdVec::filled(func.values.len(), false);
    let (mut count, mut most) = (0, 0);
    for &block in order.iter().rev() {
        let mut mark = |value: Value, now: bool| {
            let now = now && !func[value].is_constant();
            count = count + u32::from(now) - u32::from(std::mem::replace(&mut is_live[value], now));
            most = most.max(count);
        };
        let args = func.edges(block).iter().flat_map(|edge| &func[edge.args]);
        args.for_each(|&arg| mark(arg, true));
        for &value in func.params(block).iter().chain(func.body(block)).rev() {
            mark(value, false);
            func.for_each_operand(value, |operand| mark(operand, true));
        }
    }
    most
}
