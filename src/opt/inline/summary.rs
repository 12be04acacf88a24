//! Summarises one function for the inliner's plan: its size, its frame, and its calls.

use crate::base::{IdVec, reused};
use crate::ir::analysis::{Exposure, Frequencies, follow_addresses};
use crate::ir::{
    Block, Effects, Exit, Function, Heat, Inst, SigId, Slot, Symbol, Tracing, UnaryOp, Value,
};
use crate::machine::abi::CallPlan;
use crate::opt::library::Returns;
use crate::opt::promote::LARGEST_SLOT;
use crate::opt::{Context, noreturn};

/// How many live values a function is assumed to hold without spilling.
const REGISTERS: u32 = 24;
/// A block counts as cold if a profile shows that fewer of the calls than this reach it.
const SELDOM: f32 = 0.01;

/// A set of positions among a function's first 16 parameters, or a call's first 16 arguments.
#[derive(Clone, Copy, Default)]
pub(super) struct Positions(u16);

impl Positions {
    fn insert(&mut self, position: usize) {
        self.0 |= 1u16.checked_shl(position as u32).unwrap_or(0);
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    /// Returns how many positions the two sets have in common.
    pub fn shared_with(self, other: Positions) -> u32 {
        (self.0 & other.0).count_ones()
    }
}

/// A direct call.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub call: Value,
    pub callee: Symbol,
    pub signature: SigId,
    /// How often the call runs for each call of the caller.
    pub frequency: f32,
    /// How often it ran in all, if a profile has the caller.
    pub heat: Option<Heat>,
    pub is_in_loop: bool,
    /// The call's block ends in a trap, so the program is about to stop.
    pub ends_in_trap: bool,
    pub is_cold: bool,
    /// The arguments that are constants.
    pub constants: Positions,
    /// The arguments that are addresses of slots, which might be promoted once the call is gone.
    pub slots: Positions,
}

#[derive(Default)]
pub(crate) struct Summary {
    /// An estimate of the number of its machine instructions.
    pub(super) size: u32,
    /// The part of `size` that is not cold.
    pub(super) hot_size: u32,
    /// The bytes of its slots, plus an estimate of what it spills.
    pub(super) frame_size: u32,
    /// The part of `frame_size` that is in small slots whose addresses it passes to callees.
    /// Inlining those callees may let the slots be promoted.
    pub(super) lent_size: u32,
    /// Whether the function uses the stack in a way that rules out inlining it, as `alloc` and
    /// `vastart` do.
    pub(super) needs_own_frame: bool,
    /// Whether the function names `setjmp` or the like.
    pub(super) returns_twice: bool,
    /// Whether some root is live across a call.
    pub(super) has_roots: bool,
    /// Whether the function can have no stack maps, and so must take in no roots.
    pub(super) forbids_roots: bool,
    /// Whether the function makes calls that are not in `sites`: indirect calls or tail calls.
    pub(super) makes_other_calls: bool,
    /// Whether it may fault or trap. That is found only if backtraces are plain.
    pub(super) may_fault: bool,
    pub(super) has_positions: bool,
    pub(super) returns: Returns,
    pub(super) loop_count: usize,
    /// The frequency of its busiest block.
    pub(super) peak: f32,
    /// The parameters that it compares, switches on, calls or divides by. A constant for one of
    /// those lets much be folded.
    pub(super) decisive: Positions,
    /// The reachable blocks, each after its dominators. A block that returns comes last.
    pub(super) blocks: Vec<Block>,
    /// Exactly one block returns.
    pub(super) has_one_return: bool,
    pub(super) sites: Vec<Site>,
    /// The symbols that it uses other than to call them.
    pub(super) addressed: Vec<Symbol>,
    /// What it does with each of the module's private data that it names.
    pub(super) exposures: Vec<(Symbol, Exposure)>,
}

/// Returns the size of a call, with the moves of its arguments.
pub(super) fn call_size(plan: &CallPlan) -> u32 {
    2 + plan.args.len() as u32 + plan.stack_size / 4
}

/// Returns whether every call of the function lists its roots. A caller's own calls could not,
/// since only the function's entry gives the roots a value.
fn always_traces(func: &Function) -> bool {
    func.has_root_slots && func.slots.iter().any(|it| it.root == Some(Tracing::Always))
}

/// Returns whether a function may fault or trap, other than in a call.
fn may_fault(func: &Function, blocks: &[Block]) -> bool {
    let is_safe = |&value: &Value| match func[value] {
        // Calls are judged by what they call.
        Inst::Call(..) => true,
        inst if let Some(it) = inst.as_access() => {
            let is_load = it.stored.is_none();
            matches!(func[it.address], Inst::Slot(..))
                || is_load && matches!(func[it.address], Inst::Global(..))
        }
        Inst::Binary(op, _, divisor) if op.is_division() && func.ty(value).is_int() => {
            func.as_signed(divisor).is_some_and(|it| it > 0)
        }
        _ => !func.effects(value).contains(Effects::TRAPS),
    };
    let is_safe = |&it: &Block| func[it].exit != Exit::Trap && func.body(it).iter().all(is_safe);
    !blocks.iter().all(is_safe)
}

impl Summary {
    pub fn new(func: &Function, context: &Context) -> Summary {
        let loops = &*func.loops();
        let frequencies = Frequencies::new(func, loops);
        let returns_twice = context.callees.names_setjmp(func);
        let mut summary = Summary {
            returns_twice,
            needs_own_frame: returns_twice || always_traces(func),
            has_roots: func.has_root_slots,
            forbids_roots: context.forbids_roots(func.symbol),
            may_fault: context.facts.has_plain_backtraces && may_fault(func, &loops.order),
            has_positions: func.first_loc.is_some(),
            loop_count: loops.all.len(),
            returns: noreturn::returns(func),
            ..Summary::default()
        };
        summary.order_blocks(func);
        let mut is_lent = reused!(IdVec<Slot, bool>, func.slots.len(), false);
        for &block in &loops.order {
            let mut size = 0;
            let is_cold = frequencies.is_cold[block] && loops.innermost(block).is_none();
            match func[block].exit {
                Exit::TailCall(..) => {
                    summary.needs_own_frame = true;
                    summary.makes_other_calls = true;
                }
                Exit::Switch(index, _) => summary.note_decisive(func, index),
                _ => {}
            }
            for &value in func.body(block) {
                size += summary.measure(func, value, context);
                let Inst::Call(signature, operands) = func[value] else {
                    continue;
                };
                let callee = func[operands][0];
                let args = &func[operands][1..];
                let Inst::Global(symbol, 0) = func[callee] else {
                    summary.makes_other_calls = true;
                    summary.note_decisive(func, callee);
                    continue;
                };
                let site = summary.sites.push_mut(Site {
                    call: value,
                    callee: symbol,
                    signature,
                    frequency: frequencies.blocks[block],
                    heat: func
                        .feedback
                        .heat
                        .map(|it| it.times(frequencies.blocks[block])),
                    is_in_loop: loops.innermost(block).is_some(),
                    ends_in_trap: func[block].exit == Exit::Trap,
                    is_cold: is_cold || func[block].is_cold,
                    constants: Positions::default(),
                    slots: Positions::default(),
                });
                for (position, &arg) in args.iter().enumerate() {
                    match func[arg] {
                        Inst::Slot(slot, _) => {
                            is_lent[slot] = func.slots[slot].size <= LARGEST_SLOT;
                            site.slots.insert(position);
                        }
                        inst if inst.is_constant() => site.constants.insert(position),
                        _ => {}
                    }
                }
            }
            size += func.edges(block).len() as u32 / 2;
            summary.size += size;
            summary.peak = summary.peak.max(frequencies.blocks[block]);
            let is_seldom = func.feedback.heat.is_some() && frequencies.blocks[block] < SELDOM;
            summary.hot_size += if is_cold || is_seldom { 0 } else { size };
        }

        let mut is_used = reused!(IdVec<Slot, bool>, func.slots.len(), false);
        let pressure = walk_uses(func, &loops.order, |constant| match constant {
            Inst::Global(symbol, _) => summary.addressed.push(symbol),
            Inst::Slot(slot, _) if !std::mem::replace(&mut is_used[slot], true) => {
                summary.frame_size += func.slots[slot].size;
                summary.lent_size += u32::from(is_lent[slot]) * func.slots[slot].size;
            }
            _ => {}
        });
        summary.frame_size += 8 * pressure.saturating_sub(REGISTERS);
        let is_private = |&symbol: &Symbol| context.is_private_data(symbol);
        if summary.addressed.iter().any(is_private) {
            let is_followed = |value| matches!(func[value], Inst::Global(it, _) if is_private(&it));
            follow_addresses(func, &func.cfg(), is_followed, |object, exposure, _| {
                if let Inst::Global(symbol, _) = func[object] {
                    summary.exposures.push((symbol, exposure));
                }
            });
        }
        summary
    }

    /// Lists the blocks in the order in which the inliner copies them. A block that returns
    /// dominates no other, so it can go last.
    fn order_blocks(&mut self, func: &Function) {
        self.blocks = func.cfg().order.to_vec();
        let is_return = |&block: &Block| matches!(func[block].exit, Exit::Return(_));
        if let Some(at) = self.blocks.iter().position(is_return) {
            self.has_one_return = !self.blocks[at + 1..].iter().any(is_return);
            self.blocks[at..].rotate_left(1);
        }
    }

    /// Returns the size of an instruction, and records what it shows about the function.
    fn measure(&mut self, func: &Function, value: Value, context: &Context) -> u32 {
        use UnaryOp::*;
        match func[value] {
            // These make no code, or none once the call that they serve is gone.
            Inst::Unary(Truncate | ZeroExtend32 | LowSingle | HighSingle, _) => return 0,
            Inst::Result(..) | Inst::Pair(..) => return 0,
            // Most accesses to roots go when those are put in SSA form.
            Inst::Load { .. } if self.has_roots && func.root_access(value).is_some() => return 0,
            Inst::Call(signature, _) => return call_size(&context.plans[signature]),
            Inst::Blit { size, .. } => return 1 + size.min(256) / 8,
            Inst::Alloc(_) | Inst::VaStart(_) | Inst::StackRestore(_) => {
                self.needs_own_frame = true
            }
            Inst::Compare(_, a, b) if func[b].is_constant() => self.note_decisive(func, a),
            Inst::Compare(_, _, bound) => self.note_decisive(func, bound),
            Inst::Binary(op, _, divisor) if op.is_division() => self.note_decisive(func, divisor),
            _ => {}
        }
        1
    }

    /// Records that `value` is decisive, if it is a parameter or a conversion of one.
    fn note_decisive(&mut self, func: &Function, mut value: Value) {
        if let Inst::Unary(_, narrow) = func[value] {
            value = narrow;
        }
        let params = func.params(func.entry()).iter().take(u16::BITS as usize);
        if func[value] == Inst::Param
            && let Some(at) = params.clone().position(|&it| it == value)
        {
            self.decisive.insert(at);
        }
    }
}

/// Walks a function backwards, and calls `note_constant` once for each constant that it uses, other
/// than as the callee of a direct call. Returns an estimate of register pressure: the most values
/// that are between their definition and their last use at any point of `order`.
fn walk_uses(func: &Function, order: &[Block], mut note_constant: impl FnMut(Inst)) -> u32 {
    let mut is_used = reused!(IdVec<Value, bool>, func.values.len(), false);
    let is_used = &mut *is_used;
    let mut note_use = |is_used: &mut IdVec<Value, bool>, live: &mut u32, value: Value| {
        if std::mem::replace(&mut is_used[value], true) {
            return;
        }
        if func[value].is_constant() {
            note_constant(func[value]);
        } else {
            *live += 1;
        }
    };
    let mut live = 0;
    let mut most = 0;
    for &block in order.iter().rev() {
        func.for_each_exit_operand(block, |it| note_use(is_used, &mut live, it));
        for edge in func.edges(block) {
            func[edge.args]
                .iter()
                .for_each(|&it| note_use(is_used, &mut live, it));
        }
        for &value in func.body(block).iter().rev() {
            most = most.max(live);
            live -= u32::from(is_used[value]);
            if let Inst::Call(_, operands) = func[value]
                && let Inst::Global(_, 0) = func[func[operands][0]]
            {
                func[operands][1..]
                    .iter()
                    .for_each(|&it| note_use(is_used, &mut live, it));
            } else {
                func.for_each_operand(value, |it| note_use(is_used, &mut live, it));
            }
        }
        func.params(block)
            .iter()
            .for_each(|&it| live -= u32::from(is_used[it]));
    }
    most
}
