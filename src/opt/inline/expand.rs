//! The inliner's last step: builds a function anew from its own body and those of the callees that
//! the plan chose.
//!
//! A block is cut at each such call. The first half jumps to a copy of the callee, whose returns
//! jump to the second half, and the call's results are that half's parameters. The originals are
//! only read, so functions can be expanded in parallel.

use super::plan::{Index, Plan};
use crate::base::List;
use crate::ir::{Block, Cloner, Exit, Function, Inst, Value, Writer};
use crate::machine::abi::Content;
use crate::opt::{Context, Outcome};

/// The most instructions to reserve room for. A size also counts the aggregates that calls pass, so
/// it may be far above the real number.
const MOST_RESERVED: usize = 1 << 16;

/// A body that has yet to be copied.
struct Pending {
    callee: Index,
    /// An empty block to start in.
    entry: Block,
    args: Vec<Value>,
    /// The block that its returns jump to. It is `None` for the function that is being built.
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
    /// Fills in a function that has no blocks yet.
    pub fn expand(&self, func: &mut Function, context: &Context) -> Outcome {
        let Some(index) = self.indices[func.symbol] else {
            return Outcome::UNCHANGED;
        };
        let body = &self.bodies[index];
        let decision = &self.decisions[index];
        func.calls_lowered = true;
        func.is_swept = true;
        func.first_loc = body.first_loc;
        let size = decision
            .totals
            .map_or(0, |it| it.size as usize)
            .min(MOST_RESERVED);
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
        Outcome::CHANGED
            | Outcome::OPENED.only_if(decision.has_news || !decision.inlined.is_empty())
    }
}

impl Copier<'_> {
    /// Copies one body. The calls in it that are to be inlined are queued, so nesting takes no
    /// stack.
    fn copy_body(&mut self, pending: Pending) {
        let callee = pending.callee;
        let body = &self.plan.bodies[callee];
        let decision = &self.plan.decisions[callee];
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
            let copy = self.cloner.empty_block(self.out.func, block);
            self.cloner.rename_block(block, copy);
        }

        for &block in order {
            let mut current = self.cloner.block(block);
            for &value in body.body(block) {
                self.out.func.loc = body.values[value].loc;
                // This is which of an inlined call's results the value is.
                let index = match body[value] {
                    Inst::Call(..) if let Some(inner) = decision.inlined_at(value) => {
                        current = self.cut(body, value, inner, current);
                        0
                    }
                    Inst::Result(call, index) if decision.inlined_at(call).is_some() => index,
                    _ => {
                        let copy = self.cloner.inst(self.out.func, value);
                        if pending.onward.is_some() {
                            self.out.func[copy].forget_invariance();
                        }
                        if let Some(remark) = decision.remarks.get(&value) {
                            self.out.func.remarks.push((current, remark.clone()));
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
                // The caller may ignore the result.
                let (wanted, _) = values.split_at(func.params(onward).len());
                let args = self.cloner.list(func, wanted);
                func.set_jump(current, onward, args);
                func.set_exit_loc(current, body[block].loc);
            } else {
                self.cloner.exit(func, block, current);
            }
        }
    }

    /// Ends `block` with a jump to a new copy of `callee`, and returns the block that the copy
    /// returns to.
    fn cut(&mut self, body: &Function, call: Value, callee: Index, block: Block) -> Block {
        let Inst::Call(signature, operands) = body[call] else {
            return block;
        };
        let plan = &self.context.plans[signature];
        let mut args = Vec::with_capacity(plan.args.len());
        for (&arg, piece) in body[operands][1..].iter().zip(&plan.args) {
            let mut arg = self.cloner.value(self.out.func, arg);
            // An aggregate that is passed on the stack is the callee's own copy.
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
