//! Finds the state of a call at the header of each loop: all that the rest of the call needs.
//!
//! That is the header's parameters, the variables that are live there, and the slots. A slot that is
//! only loaded and stored whole counts as a variable, and moves by value. Any other stays where it
//! is, since its address may be known, and the rest of the call is given that address.
//!
//! Liveness is backward data flow over bit sets.

use crate::base::{Id, IdVec};
use crate::ir::{
    AbiType, Access, Block, Convention, Exit, Function, Inst, Mode, SigId, Slot, Ty, Value, Var,
    Width, Writer,
};
use crate::opt::Context;
use crate::opt::budget::Budget;

/// The most words of bit sets that the data flow may visit.
const WORDS: Budget = Budget {
    each: 64,
    least: 1 << 16,
};

/// The most values that the loops of one function may move, counting each loop's own.
const STORES: Budget = Budget {
    each: 2,
    least: 1 << 12,
};
/// Both frames have room for the aggregates that calls pass, so none may be larger than this.
const LARGEST_AGGREGATE: u32 = 4096;

/// How a function uses a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Unused,
    /// It is only loaded and stored at its start, with this width. The type is that of a store.
    Scalar(Width, Option<Ty>),
    Addressed,
}

/// A part of the state that moves by value.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Var(Var),
    Slot(Slot, Width, Ty),
}

impl Part {
    pub fn ty(self, func: &Function) -> Ty {
        match self {
            Part::Var(var) => func.vars[var],
            Part::Slot(.., ty) => ty,
        }
    }

    pub fn read(self, out: &mut Writer) -> Value {
        let inst = match self {
            Part::Var(var) => Inst::Get(var),
            Part::Slot(slot, width, _) => {
                Inst::load(Access::plain(width), out.func.slot_address(slot, 0), 0)
            }
        };
        out.push(inst, self.ty(out.func))
    }

    pub fn write(self, out: &mut Writer, value: Value) {
        let inst = match self {
            Part::Var(var) => Inst::Set(var, value),
            Part::Slot(slot, width, _) => Inst::store(
                Access::plain(width),
                value,
                out.func.slot_address(slot, 0),
                0,
            ),
        };
        out.push(inst, Ty::Void);
    }
}

pub(super) struct State {
    usages: IdVec<Slot, Usage>,
    /// The bit sets have the variables, and then the slots.
    var_count: usize,
    /// The number of words in a bit set.
    width: usize,
    /// The set of what is live at the start of each block.
    live: Vec<u64>,
    /// Every loop moves all that is live at any, so that they can share the code for it.
    pub is_uniform: bool,
}

/// Whether the rest of a call could run in another frame than its start.
fn can_move(func: &Function, context: &Context) -> bool {
    let is_large = |signature: SigId| {
        let mut types = context.signatures[signature].types();
        types.any(|it| matches!(*it, AbiType::Aggregate(id) if context.aggregates()[id].size > LARGEST_AGGREGATE))
    };
    let needs_frame = |inst: Inst| match inst {
        Inst::VaStart(_) | Inst::StackRestore(_) => true,
        Inst::Call(signature, _) => is_large(signature),
        _ => false,
    };
    // In C's convention, a tail call puts its stack arguments where the function's own were.
    let is_tailcc = context.signatures[func.signature].convention == Convention::Tail;
    let is_tied = |block: Block| match func[block].exit {
        Exit::TailCall(it, _) => is_large(it) || !is_tailcc && context.plans[it].stack_align > 0,
        _ => false,
    };
    // After a second return into the old frame, its roots would be stale.
    let strands_roots = !func.roots.is_empty() && context.callees.names_setjmp(func);
    // A debugger could not follow the source program's variables into the continuation.
    let is_described = func.has_variables();
    !is_described
        && !strands_roots
        && !is_large(func.signature)
        && !func.values.iter().any(|it| needs_frame(it.inst))
        && !func.blocks().any(is_tied)
}

impl State {
    /// Finds the state of a function that is as it was read. Returns `None` if its loops cannot
    /// move, or if it is too large.
    pub fn new(func: &Function, context: &Context) -> Option<State> {
        if !can_move(func, context) {
            return None;
        }
        let mut state = State::with_liveness(func, context)?;
        let cfg = &*func.cfg();
        let headers = cfg.order.iter().filter(|&&it| cfg.closes_cycle(it));
        let rows = Vec::from_iter(headers.map(|it| state.width * it.index()));
        let words = rows.iter().flat_map(|&it| &state.live[it..][..state.width]);
        state.is_uniform =
            words.map(|it| it.count_ones() as usize).sum::<usize>() > STORES.of(func);
        if state.is_uniform {
            // A root that is dead need not hold a reference, so it must not be made live.
            if !func.roots.is_empty() {
                return None;
            }
            for at in 0..state.width {
                let union = rows.iter().fold(0, |all, row| all | state.live[row + at]);
                rows.iter().for_each(|row| state.live[row + at] = union);
            }
        }
        Some(state)
    }

    fn with_liveness(func: &Function, context: &Context) -> Option<State> {
        let width = (func.vars.len() + func.slots.len()).div_ceil(64);
        let cost = width * func.edge_limit().max(func.block_count());
        let mut budget = WORDS.of(func).checked_sub(cost)?;
        let mut state = State {
            usages: survey(func, context),
            var_count: func.vars.len(),
            width,
            live: vec![0; width * func.block_count()],
            is_uniform: false,
        };
        // What a block reads before it writes it is live there, whatever follows.
        let mut written = vec![0; state.live.len()];
        let order = &func.cfg().order;
        for &block in order {
            for &value in func.body(block) {
                let Some((bit, is_write)) = state.access(func, value) else {
                    continue;
                };
                let (word, mask) = (width * block.index() + bit / 64, 1 << (bit % 64));
                if is_write {
                    written[word] |= mask;
                } else {
                    state.live[word] |= mask & !written[word];
                }
            }
        }
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            budget = budget.checked_sub(cost)?;
            for &block in order.iter().rev() {
                for edge in func.edges(block) {
                    let [own, next] = [block, edge.target].map(|it| width * it.index());
                    for at in 0..width {
                        let new = state.live[next + at] & !written[own + at];
                        has_grown |= new & !state.live[own + at] != 0;
                        state.live[own + at] |= new;
                    }
                }
            }
        }
        Some(state)
    }

    /// If an instruction reads or writes a variable or a slot, returns its bit and which it does.
    fn access(&self, func: &Function, value: Value) -> Option<(usize, bool)> {
        match func[value] {
            Inst::Get(var) => Some((var.index(), false)),
            Inst::Set(var, _) => Some((var.index(), true)),
            inst => {
                let it = inst.as_access()?;
                let Inst::Slot(slot, _) = func[func.resolve(it.address)] else {
                    return None;
                };
                Some((self.var_count + slot.index(), it.stored.is_some()))
            }
        }
    }

    /// Returns the slots that stay where they are.
    pub fn addressed_slots(&self) -> impl Iterator<Item = Slot> {
        (self.usages.ids()).filter(|&it| self.usages[it] == Usage::Addressed)
    }

    /// Returns what has to move at the start of a block, apart from its parameters.
    pub fn parts(&self, block: Block) -> impl Iterator<Item = Part> {
        let words = self.live[self.width * block.index()..][..self.width].iter();
        let bits = words.enumerate().flat_map(|(index, &word)| {
            let rests = std::iter::successors(Some(word), |it| Some(it & it.wrapping_sub(1)));
            let rests = rests.take_while(|&it| it != 0);
            rests.map(move |it| 64 * index + it.trailing_zeros() as usize)
        });
        bits.filter_map(|bit| match bit.checked_sub(self.var_count).map(Slot::new) {
            None => Some(Part::Var(Var::new(bit))),
            Some(slot) => match self.usages[slot] {
                Usage::Scalar(width, Some(ty)) => Some(Part::Slot(slot, width, ty)),
                // A slot that is never stored to has no value to move.
                _ => None,
            },
        })
    }
}

/// Finds how each slot is used.
fn survey(func: &Function, context: &Context) -> IdVec<Slot, Usage> {
    // `longjmp` may come back into the old code, which looks for every slot in its own frame.
    let keeps_all = context.callees.names_setjmp(func);
    let mut usages = IdVec::filled(func.slots.len(), Usage::Unused);
    let expose = |usages: &mut IdVec<Slot, Usage>, value: Value| {
        if let Inst::Slot(slot, _) = func[func.resolve(value)] {
            usages[slot] = Usage::Addressed;
        }
    };
    for &block in &func.cfg().order {
        for &value in func.body(block) {
            match func[value].as_access() {
                Some(it)
                    if let Inst::Slot(slot, 0) = func[func.resolve(it.address)]
                        && it.offset == 0
                        && it.access.mode == Mode::Plain
                        && !keeps_all =>
                {
                    let stored = it.stored.map(|it| func.ty(it));
                    usages[slot] = match usages[slot] {
                        Usage::Unused => Usage::Scalar(it.access.width, stored),
                        Usage::Scalar(width, ty) if width == it.access.width => {
                            Usage::Scalar(width, ty.or(stored))
                        }
                        _ => Usage::Addressed,
                    };
                    it.stored.into_iter().for_each(|it| expose(&mut usages, it));
                }
                _ if matches!(func[value], Inst::Copy(_)) => {}
                _ => func.for_each_operand(value, |it| expose(&mut usages, it)),
            }
        }
        func.for_each_exit_operand(block, |it| expose(&mut usages, it));
        let args = func.edges(block).iter().flat_map(|it| &func[it.args]);
        args.for_each(|&it| expose(&mut usages, it));
    }
    usages
}
