//! The optimised side of on-stack replacement. A *continuation* is a function that is entered at the
//! header of one of its loops, with the state that a [handover](super::handover) has stored.

use super::handover::Cursor;
use super::state::State;
use crate::base::{HashMap, IdVec};
use crate::ir::{
    AbiType, BinaryOp, Block, Cloner, Function, Inst, Mode, SigId, Signature, Slot, Ty, Value, Var,
    Writer,
};
use crate::opt::Context;
use crate::opt::promote::LARGEST_SLOT;

/// The most instructions to copy so that a continuation can start in an inner loop.
const MOST_PEELED: usize = 4000;

/// Returns the signature of the continuations of a function that has this one.
pub(crate) fn continuation_signature(own: &Signature) -> Signature {
    Signature {
        params: vec![AbiType::Base(Ty::Long)],
        result: own.result,
        convention: own.convention,
        ..Signature::default()
    }
}

/// Turns a function, as it was read, into its continuation at the header that has this rank in
/// reverse postorder. Returns `None` if the first tier has no handover there.
pub(crate) fn continue_at(
    func: &mut Function,
    rank: usize,
    signature: SigId,
    context: &Context,
) -> Option<()> {
    let header = *func.cfg().order.get(rank)?;
    let state = State::new(func, context)?;
    func.signature = signature;
    func.feedback.is_continuation = true;
    func.loc = None;
    if let Some(debug) = &mut func.debug {
        debug.events.clear();
    }
    let names_setjmp = context.callees.names_setjmp(func);
    if names_setjmp && !context.facts.is_strict {
        pin_stores_to_slots(func);
    }
    let is_named = slots_named_before(func, header);
    let start = peel(func, header);
    let mut addresses = take_state(func, &state, header, start);
    // A fresh slot in the place of an unused one can be promoted, but takes stack of its own. After
    // `longjmp`, the old code could use any slot.
    addresses.retain(|&it, _| is_named[it] || names_setjmp || func.slots[it].size > LARGEST_SLOT);
    func.clear_unreachable_blocks();
    use_addresses(func, &addresses);
    Some(())
}

/// Makes the entry block load the state at `header` from a buffer, and jump to `start`. Returns the
/// address of each slot that stays in the old frame.
fn take_state(
    func: &mut Function,
    state: &State,
    header: Block,
    start: Block,
) -> HashMap<Slot, Value> {
    let entry = func.entry();
    func.loc = None;
    func.set_params(entry, &[]);
    let buffer = func.add_param(entry, Ty::Long);
    let mut out = Writer::new(func);
    let mut cursor = Cursor::default();
    let mut take = |out: &mut Writer, ty| out.load(ty, buffer, cursor.next(ty));
    let slots = state.addressed_slots();
    let addresses = HashMap::from_iter(slots.map(|it| (it, take(&mut out, Ty::Long))));
    for part in state.parts(header) {
        let ty = part.ty(out.func);
        let value = take(&mut out, ty);
        part.write(&mut out, value);
    }
    let types = out.func.param_types(header);
    let args = Vec::from_iter(types.into_iter().map(|it| take(&mut out, it)));
    out.finish(entry);
    let args = out.func.list(&args);
    out.func.set_jump(entry, start, args);
    out.func.set_exit_loc(entry, None);
    addresses
}

/// Makes every use of these slots a use of their addresses.
fn use_addresses(func: &mut Function, addresses: &HashMap<Slot, Value>) {
    let replace = |func: &mut Function, added: &mut Vec<Value>, operand: Value| {
        let Inst::Slot(slot, offset) = func[func.resolve(operand)] else {
            return operand;
        };
        let Some(&address) = addresses.get(&slot) else {
            return operand;
        };
        let offset = func.bits(i64::from(offset) as u64, Ty::Long);
        *added.push_mut(func.add(Inst::Binary(BinaryOp::Add, address, offset), Ty::Long))
    };
    let mut added = Vec::new();
    let mut out = Writer::new(func);
    for block in out.func.blocks() {
        out.rewrite(block, |out, value| {
            (out.func).map_operands(value, |func, it| replace(func, &mut added, it));
            added.drain(..).chain([value]).for_each(|it| out.keep(it));
        });
        (out.func).map_exit_uses(block, |func, it| replace(func, &mut added, it));
        added.drain(..).for_each(|it| out.keep(it));
        out.finish(block);
    }
}

/// Makes volatile each store to a constant place in a slot. A signal handler may call `longjmp` at
/// any instruction, and the old code must then find the latest values. `promote` sees to that in any
/// other function, but here it will find only pointers.
fn pin_stores_to_slots(func: &mut Function) {
    let order = func.cfg().order.to_vec();
    let mut in_slot = IdVec::from_iter(
        func.values
            .iter()
            .map(|it| matches!(it.inst, Inst::Slot(..))),
    );
    let mut holds_one = IdVec::<Var, bool>::filled(func.vars.len(), false);
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for &value in order.iter().flat_map(|&it| func.body(it)) {
            let is_in_slot = |it: Value| in_slot[func.resolve(it)];
            match func[value] {
                Inst::Get(var) => in_slot[value] = holds_one[var],
                Inst::Set(var, new) if is_in_slot(new) => {
                    has_grown |= !std::mem::replace(&mut holds_one[var], true)
                }
                Inst::Binary(BinaryOp::Add, a, b) => {
                    let is_fixed = |it: Value| func[func.resolve(it)].is_constant();
                    in_slot[value] = is_in_slot(a) && is_fixed(b) || is_fixed(a) && is_in_slot(b);
                }
                _ => {}
            }
        }
    }
    let pin = |out: &mut Writer, value: Value| {
        if let Inst::Store { access, .. } = &mut out.func[value]
            && access.mode == Mode::Plain
        {
            access.mode = Mode::Volatile;
        }
        out.keep(value);
    };
    let mut out = Writer::new(func);
    for block in order {
        out.rewrite(block, |out, value| match out.func[value] {
            Inst::Store { address, .. } if in_slot[out.func.resolve(address)] => pin(out, value),
            Inst::Blit { from, to, size }
                if in_slot[out.func.resolve(to)] && size <= LARGEST_SLOT =>
            {
                let ((), copy) = out.aside(|out| out.copy_bytes(from, to, size));
                copy.into_iter().for_each(|it| pin(out, it));
            }
            _ => out.keep(value),
        });
        out.finish(block);
    }
}

/// Returns whether each slot may have been named by the time that a call comes to `header`.
fn slots_named_before(func: &Function, header: Block) -> IdVec<Slot, bool> {
    let mut is_named = IdVec::filled(func.slots.len(), false);
    let cfg = &*func.cfg();
    let mut is_seen = IdVec::filled(func.block_count(), false);
    let mut work = vec![header];
    while let Some(block) = work.pop() {
        if std::mem::replace(&mut is_seen[block], true) {
            continue;
        }
        func.for_each_use(block, |value| {
            if let Inst::Slot(slot, _) = func[func.resolve(value)] {
                is_named[slot] = true;
            }
        });
        work.extend(cfg.preds(block).iter().map(|it| it.block));
    }
    is_named
}

/// Copies the rest of the current iteration of each loop around `header`, and returns the copy of
/// `header`. Entering the nest there would otherwise merge its loops into one, which the loop
/// passes could do little with.
fn peel(func: &mut Function, header: Block) -> Block {
    let loops = &*func.loops();
    let around = std::iter::successors(loops.innermost(header), |&it| loops.all[it].parent);
    let around = around.filter(|&it| loops.all[it].header != header);
    let blocks_of =
        |it| &loops.order[loops.all[it].span.start as usize..loops.all[it].span.end as usize];
    let nest = Vec::from_iter(around.map(blocks_of));
    let blocks = nest.iter().copied().flatten().take(MOST_PEELED + 1);
    if blocks.map(|&it| 1 + func.body(it).len()).sum::<usize>() > MOST_PEELED {
        return header;
    }
    let mut latest = IdVec::from_iter(func.blocks());
    let mut cloner = Cloner::new();
    for blocks in nest.into_iter().rev() {
        // The loop's own header is not copied, so its back edges lead into the whole loop.
        let originals = Vec::from_iter(blocks[1..].iter().map(|&it| latest[it]));
        cloner.restart(None);
        for &block in &blocks[1..] {
            let copy = cloner.empty_block(func, latest[block]);
            cloner.rename_block(std::mem::replace(&mut latest[block], copy), copy);
        }
        for original in originals {
            let copy = cloner.block(original);
            cloner.fill(func, original, copy);
            if let Some((_, cases)) = func.sparse_switches.iter().find(|it| it.0 == original) {
                func.sparse_switches.push((copy, cases.clone()));
            }
        }
    }
    latest[header]
}
