//! Builds a function anew from its own body and those of the callees that the plan chose.
//!
//! A block is cut at each such call. The first half jumps to a copy of the callee, whose returns
//! jump to the second half, and the results are that half's parameters.

use super::plan::{Index, Plan};
use crate::base::List;
use crate::ir::{Block, Cloner, Exit, Function, Inst, Value, Writer};
use crate::machine::abi::Content;
use crate::opt::Context;

/// A size also counts the aggregates that calls pass, so it may be far above the instructions' number.
const MOST_RESERVED: usize = 1 << 16;

/// A body that has yet to be copied.
struct Pending {
    callee: Index,
    /// An empty block to start in.
    entry: Block,
    args: Vec<Value>,
    /// Where its returns go, unless it is the function being built.
    onward: Option<Block>,
}

struct Copier<'a> {
    plan: &'a Plan,
    context: &'a Context<'a>,
    out: Writer<'a>,
    pending: Vec<Pending>,
    cloner: Cloner<'a>,
}

impl Plan {
    /// Fills in a function that has no blocks, and tells whether other passes have more to do.
    pub fn expand(&self, func: &mut Function, context: &Context) -> bool {
        let Some(index) = self.indices[func.symbol] else {
            return false;
        };
        let body = &self.bodies[index];
        (func.calls_lowered, func.is_swept, func.first_loc) = (true, true, body.first_loc);
        let size = self.size(index).min(MOST_RESERVED);
        func.reserve(2 * size + 8, size / 2 + 8);
        let entry = func.add_block(&body.param_types(body.entry()));
        let pending = vec![Pending {
            callee: index,
            entry,
            args: func.params(entry).to_vec(),
            onward: None,
        }];
        let mut copier = Copier {
            plan: self,
            context,
            out: Writer::new(func),
            pending,
            cloner: Cloner::new(),
        };
        while let Some(next) = copier.pending.pop() {
            copier.copy_body(next);
        }
        self.entries[index].has_news || !self.entries[index].inlined.is_empty()
    }
}

impl Copier<'_> {
    fn copy_body(&mut self, pending: Pending) {
        let (callee, body) = (pending.callee, &self.plan.bodies[pending.callee]);
        let order = &body.cfg().order;
        if body[body.entry()].is_cold {
            self.out.func.mark_cold(pending.entry);
        }
        self.cloner.restart(Some(body));
        self.cloner.rename_block(body.entry(), pending.entry);
        for (&param, arg) in body.params(body.entry()).iter().zip(pending.args) {
            self.cloner.rename(param, arg);
        }
        for &block in &order[1..] {
            let copy = self.cloner.header(self.out.func, block);
            self.cloner.rename_block(block, copy);
        }

        for &block in order {
            let mut current = self.cloner.block(block);
            for &value in body.body(block) {
                self.out.func.loc = body.values[value].loc;
                let index = match body[value] {
                    Inst::Call(..) if let Some(inner) = self.plan.inlined(callee, value) => {
                        current = self.cut(body, value, inner, current);
                        0
                    }
                    Inst::Result(call, index) if self.plan.inlined(callee, call).is_some() => index,
                    _ => {
                        let copy = self.cloner.inst(self.out.func, value);
                        // The promise holds only while the callee runs.
                        if pending.onward.is_some() {
                            self.out.func[copy].forget_invariance();
                        }
                        self.out.keep(copy);
                        continue;
                    }
                };
                if let Some(&result) = self.out.func.params(current).get(usize::from(index)) {
                    self.cloner.rename(value, result);
                }
            }
            self.out.finish(current);
            let func = &mut *self.out.func;
            if let (Exit::Return(values), Some(onward)) = (body[block].exit, pending.onward) {
                let args = self
                    .cloner
                    .list(func, values.split_at(func.params(onward).len()).0);
                func.set_jump(current, onward, args);
                func.set_exit_loc(current, body[block].loc);
            } else {
                self.cloner.exit(func, block, current);
            }
        }
    }

    /// Ends `block` with the way into `callee`, and returns the block that comes after it.
    fn cut(&mut self, body: &Function, call: Value, callee: Index, block: Block) -> Block {
        let Inst::Call(signature, operands) = body[call] else {
            return block;
        };
        let plan = &self.context.plans[signature];
        let mut args = Vec::with_capacity(plan.args.len());
        for (&arg, piece) in body[operands][1..].iter().zip(&plan.args) {
            let mut arg = self.cloner.value(self.out.func, arg);
            if let Content::Copy { size, align } = piece.content {
                let from = std::mem::replace(&mut arg, self.out.slot(size, align));
                self.out.blit(from, arg, size);
            }
            args.push(arg);
        }
        self.out.finish(block);
        let func = &mut *self.out.func;
        let entry = func.add_block(&[]);
        let results: Vec<_> = plan.results.iter().map(|piece| piece.ty).collect();
        let onward = func.add_block(&results);
        func.set_jump(block, entry, List::EMPTY);
        self.pending.push(Pending {
            callee,
            entry,
            args,
            onward: Some(onward),
        });
        onward
    }
}
