//! The first tier's side of on-stack replacement, by which a running loop goes on in optimised code.
//!
//! That code is a [*continuation*](super::continuation). The first tier stores its [`State`] in a
//! buffer, calls the continuation with that, and returns what it returns. That call is the
//! *handover*. The old frame stays on the stack, so slots keep their addresses, and the JIT leaves
//! it out of backtraces.
//!
//! ```text
//! buffer:  | addresses of the slots that stay | what is live | the header's parameters |
//! ```

use super::state::State;
use crate::ir::{Block, Exit, Function, Inst, SigId, Ty, Value, Writer};
use crate::opt::Context;

/// Hands out the places in a buffer, one after another.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor(i32);

impl Cursor {
    pub fn next(&mut self, ty: Ty) -> i32 {
        let offset = self.0;
        self.0 += ty.bytes().max(8) as i32;
        offset
    }
}

/// Adds the handovers of one function.
pub(super) struct Handovers {
    state: State,
    buffer: Value,
    /// The place in the buffer after the addresses of the slots.
    start: Cursor,
    /// The block that makes the call. Its parameter is the continuation's address.
    call: Block,
    /// If every loop moves the same values, the block that stores them and the place after them.
    shared: Option<(Block, Cursor)>,
}

impl Handovers {
    /// Adds the block that calls a continuation, which has this signature.
    pub fn new(
        func: &mut Function,
        state: State,
        signature: SigId,
        context: &Context,
    ) -> Handovers {
        func.loc = None;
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
            shared: None,
        }
    }

    /// Adds a block that hands over at `header`, and returns it. Its parameters are those of the
    /// header, and then the continuation's address.
    pub fn add(&mut self, func: &mut Function, header: Block) -> Block {
        let (onward, mut cursor) = (self.shared).unwrap_or_else(|| self.store_parts(func, header));
        self.shared = self.state.is_uniform.then_some((onward, cursor));
        let block = func.add_block(&func.param_types(header));
        let mut out = Writer::new(func);
        for param in out.func.params(block).to_vec() {
            out.store(param, self.buffer, cursor.next(out.func.ty(param)));
        }
        pass_on(&mut out, block, onward);
        if let Inst::Slot(slot, _) = out.func[self.buffer] {
            out.func.slots[slot].size = out.func.slots[slot].size.max(cursor.0 as u32);
        }
        block
    }

    /// Adds a block that stores what is live at `header`, and goes on to the call. Returns it, and
    /// the place after those values.
    fn store_parts(&self, func: &mut Function, header: Block) -> (Block, Cursor) {
        let block = func.add_block(&[]);
        let mut out = Writer::new(func);
        let mut cursor = self.start;
        for part in self.state.parts(header) {
            let value = part.read(&mut out);
            out.store(value, self.buffer, cursor.next(out.func.ty(value)));
        }
        pass_on(&mut out, block, self.call);
        (block, cursor)
    }
}

/// Finishes a cold block that takes the continuation's address last, and passes it to `onward`.
fn pass_on(out: &mut Writer, block: Block, onward: Block) {
    out.finish(block);
    let address = out.func.add_param(block, Ty::Long);
    let address = out.func.list(&[address]);
    out.func.set_jump(block, onward, address);
    out.func.mark_cold(block);
}
