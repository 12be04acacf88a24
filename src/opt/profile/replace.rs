//! On-stack replacement: lets a loop that is running in the first tier go on in optimised code.
//!
//! The optimised code is a *continuation*: the same function, entered at the loop's header. The
//! first tier stores its [`State`] in a buffer, calls the continuation with that, and returns what
//! it returns. That call is the *handover*. The old frame stays on the stack, so slots keep their
//! addresses, and the JIT leaves it out of backtraces.
//!
//! ```text
//! buffer:  | addresses of the slots that stay | the header's parameters | what else is live |
//! ```

use super::state::State;
use crate::base::{HashMap, IdVec};
use crate::ir::{
    AbiType, BinaryOp, Block, Cloner, Convention, Exit, Function, Inst, SigId, Signature, Slot, Ty,
    Value, Writer,
};
use crate::opt::Context;
use crate::opt::budget::Budget;

/// The most values that the handovers of one function may store, all together.
const STORES: Budget = Budget {
    each: 2,
    least: 1 << 12,
};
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

/// Whether the rest of a call could run in another frame than its start.
fn can_move(func: &Function, context: &Context) -> bool {
    let needs_frame = |inst: Inst| matches!(inst, Inst::VaStart(_) | Inst::StackRestore(_));
    // In C's convention, a tail call puts its stack arguments where the function's own were.
    let reuses_arguments = |block: Block| match func[block].exit {
        Exit::TailCall(signature, _) => context.plans[signature].stack_align > 0,
        _ => false,
    };
    let is_tailcc = context.signatures[func.signature].convention == Convention::Tail;
    // After a second return into the old frame, its roots would be stale.
    let strands_roots = !func.roots.is_empty() && context.callees.names_setjmp(func);
    !func.has_variables()
        && !strands_roots
        && !func.values.iter().any(|it| needs_frame(it.inst))
        && (is_tailcc || !func.blocks().any(reuses_arguments))
}

/// Hands out the places in a buffer, one after another.
#[derive(Clone, Copy, Default)]
struct Cursor(i32);

impl Cursor {
    fn next(&mut self, ty: Ty) -> i32 {
        let offset = self.0;
        self.0 += ty.bytes().max(8) as i32;
        offset
    }
}

/// Adds the first tier's side of each replacement.
pub(super) struct Handovers {
    state: State,
    buffer: Value,
    /// The place in the buffer after the addresses of the slots.
    start: Cursor,
    /// The block that makes the call. Its parameter is the continuation's address.
    call: Block,
    stores_left: usize,
}

impl Handovers {
    /// Returns the state of a function, unless its loops cannot be replaced. The function must be
    /// as it was read.
    pub fn survey(func: &Function, context: &Context) -> Option<State> {
        can_move(func, context).then(|| State::new(func, context))?
    }

    /// Adds the block that calls a continuation, which has this signature.
    pub fn new(
        func: &mut Function,
        state: State,
        signature: SigId,
        context: &Context,
    ) -> Handovers {
        func.loc = None;
        let stores_left = STORES.of(func);
        let buffer = func.add_slot(0, 16);
        let call = func.add_block(&[Ty::Long]);
        func.feedback.handover = Some(call);
        let mut out = Writer::new(func);
        let mut start = Cursor::default();
        for slot in state.addressed_slots() {
            let address = out.func.slot_address(slot, 0);
            out.store(address, buffer, start.next(Ty::Long));
        }
        let operands = out.func.list(&[out.func.params(call)[0], buffer]);
        let ty = context.signatures[signature].result.map(|it| it.ty());
        let result = out.push(Inst::Call(signature, operands), ty.unwrap_or(Ty::Void));
        out.finish(call);
        let results = out.func.list(ty.map(|_| result).as_slice());
        out.func.set_exit(call, Exit::Return(results), &[]);
        out.func.mark_cold(call);
        Handovers {
            state,
            buffer,
            start,
            call,
            stores_left,
        }
    }

    /// Adds a block that hands over at `header`, and returns it. Its parameters are those of the
    /// header, and then the continuation's address. Returns `None` if the budget is spent.
    pub fn add(&mut self, func: &mut Function, header: Block) -> Option<Block> {
        let stores = self.state.parts(header).count() + func.params(header).len();
        self.stores_left = self.stores_left.checked_sub(stores)?;
        let block = func.add_block(&func.param_types(header));
        let mut out = Writer::new(func);
        let mut cursor = self.start;
        for param in out.func.params(block).to_vec() {
            out.store(param, self.buffer, cursor.next(out.func.ty(param)));
        }
        for part in self.state.parts(header) {
            let value = part.read(&mut out);
            out.store(value, self.buffer, cursor.next(out.func.ty(value)));
        }
        out.finish(block);
        drop(out);
        if let Inst::Slot(slot, _) = func[self.buffer] {
            func.slots[slot].size = func.slots[slot].size.max(cursor.0 as u32);
        }
        let target = func.add_param(block, Ty::Long);
        let target = func.list(&[target]);
        func.set_jump(block, self.call, target);
        func.mark_cold(block);
        Some(block)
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
    let state = Handovers::survey(func, context)?;
    func.signature = signature;
    func.feedback.is_continuation = true;
    func.loc = None;
    if let Some(debug) = &mut func.debug {
        debug.events.clear();
    }
    let is_in_use = slots_in_use(func, header, context);
    let start = peel(func, header);

    let entry = func.entry();
    func.set_params(entry, &[]);
    let buffer = func.add_param(entry, Ty::Long);
    let mut out = Writer::new(func);
    let mut cursor = Cursor::default();
    let mut take = |out: &mut Writer, ty| out.load(ty, buffer, cursor.next(ty));
    let slots = state.addressed_slots();
    let mut addresses = HashMap::from_iter(slots.map(|it| (it, take(&mut out, Ty::Long))));
    addresses.retain(|&slot, _| is_in_use[slot]);
    let types = out.func.param_types(header);
    let args = Vec::from_iter(types.into_iter().map(|it| take(&mut out, it)));
    for part in state.parts(header) {
        let ty = part.ty(out.func);
        let value = take(&mut out, ty);
        part.write(&mut out, value);
    }
    out.finish(entry);
    let args = out.func.list(&args);
    out.func.set_jump(entry, start, args);
    out.func.set_exit_loc(entry, None);
    out.func.clear_unreachable_blocks();

    // The slots that stay are now reached through their addresses.
    let mut added = Vec::new();
    let replace = |func: &mut Function, added: &mut Vec<Value>, operand: Value| match func
        [func.resolve(operand)]
    {
        Inst::Slot(slot, 0) if let Some(&address) = addresses.get(&slot) => address,
        Inst::Slot(slot, offset) if let Some(&address) = addresses.get(&slot) => {
            let offset = func.bits(i64::from(offset) as u64, Ty::Long);
            *added.push_mut(func.add(Inst::Binary(BinaryOp::Add, address, offset), Ty::Long))
        }
        _ => operand,
    };
    for block in out.func.blocks() {
        out.rewrite(block, |out, value| {
            (out.func).map_operands(value, |func, it| replace(func, &mut added, it));
            added.drain(..).chain([value]).for_each(|it| out.keep(it));
        });
        (out.func).map_exit_uses(block, |func, it| replace(func, &mut added, it));
        added.drain(..).for_each(|it| out.keep(it));
        out.finish(block);
    }
    Some(())
}

/// Returns whether each slot may have been named by the time that a call comes to `header`. The
/// continuation has its own in the place of any other, so that it can be promoted.
fn slots_in_use(func: &Function, header: Block, context: &Context) -> IdVec<Slot, bool> {
    // `longjmp` may lead back to the old code from anywhere.
    let mut is_in_use = IdVec::filled(func.slots.len(), context.callees.names_setjmp(func));
    let cfg = &*func.cfg();
    let mut is_seen = IdVec::filled(func.block_count(), false);
    let mut work = vec![header];
    while let Some(block) = work.pop() {
        if std::mem::replace(&mut is_seen[block], true) {
            continue;
        }
        func.for_each_use(block, |value| {
            if let Inst::Slot(slot, _) = func[func.resolve(value)] {
                is_in_use[slot] = true;
            }
        });
        work.extend(cfg.preds(block).iter().map(|it| it.block));
    }
    is_in_use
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
