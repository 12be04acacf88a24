//! Builds a function anew from its own body and those of the callees that the plan chose.
//!
//! A block is cut at each such call. The first half jumps to a copy of the callee, whose returns
//! jump to the second half, and the results are that half's parameters.

use super::plan::{Index, Plan};
use crate::abi::Content;
use crate::analysis::Cfg;
use crate::base::{IdVec, List};
use crate::ir::{Block, BlockData, Edge, Exit, Function, Inst, Slot, Value, Writer};
use crate::opt::Context;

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
    /// From the body being copied to the new function.
    values: IdVec<Value, Option<Value>>,
    blocks: IdVec<Block, Block>,
    slots: IdVec<Slot, Option<Slot>>,
}

impl Plan {
    /// Fills in a function that has no blocks, and tells whether anything was inlined.
    pub fn expand(&self, func: &mut Function, context: &Context) -> bool {
        let Some(index) = self.indices[func.symbol] else {
            return false;
        };
        let body = &self.bodies[index];
        (func.calls_lowered, func.is_swept, func.first_loc) = (true, true, body.first_loc);
        func.reserve(2 * self.size(index) + 8, self.size(index) / 2 + 8);
        let entry = func.add_block(&body.param_types(body.entry()));
        let pending = vec![Pending {
            callee: index,
            entry,
            args: func.params(entry).to_vec(),
            onward: None,
        }];
        let (values, blocks, slots) = Default::default();
        let mut copier = Copier {
            plan: self,
            context,
            out: Writer::new(func),
            pending,
            values,
            blocks,
            slots,
        };
        while let Some(next) = copier.pending.pop() {
            copier.copy_body(next);
        }
        !self.entries[index].inlined.is_empty()
    }
}

impl Copier<'_> {
    fn copy_body(&mut self, pending: Pending) {
        let (callee, onward) = (pending.callee, pending.onward);
        let body = &self.plan.bodies[callee];
        let order = Cfg::new(body).order;
        self.values.reset(body.values.len(), None);
        self.blocks.reset(body.blocks.len(), pending.entry);
        self.slots.reset(body.slots.len(), None);
        for (&param, arg) in body.params(body.entry()).iter().zip(pending.args) {
            self.values[param] = Some(arg);
        }
        for &block in &order[1..] {
            self.blocks[block] = self.out.func.add_block(&body.param_types(block));
            let params = body
                .params(block)
                .iter()
                .zip(self.out.func.params(self.blocks[block]));
            params.for_each(|(&old, &new)| self.values[old] = Some(new));
        }

        for block in order {
            let mut current = self.blocks[block];
            for &value in body.body(block) {
                self.out.func.loc = body.values[value].loc;
                self.values[value] = match body[value] {
                    Inst::Call(..) if let Some(inner) = self.plan.inlined(callee, value) => {
                        current = self.cut(body, value, inner, current);
                        self.out.func.params(current).first().copied()
                    }
                    Inst::Result(call, index) if self.plan.inlined(callee, call).is_some() => {
                        Some(self.out.func.params(current)[usize::from(index)])
                    }
                    Inst::Call(signature, operands) => {
                        let operands = self.list(body, operands);
                        Some(
                            self.out
                                .push(Inst::Call(signature, operands), body.ty(value)),
                        )
                    }
                    mut inst => {
                        inst.for_each_inline_operand(|operand| {
                            *operand = self.value(body, *operand)
                        });
                        Some(self.out.push(inst, body.ty(value)))
                    }
                };
            }
            self.out.finish(current);
            self.copy_exit(body, body[block], current, onward);
        }
    }

    fn copy_exit(&mut self, body: &Function, data: BlockData, block: Block, onward: Option<Block>) {
        let mut edges = List::EMPTY;
        let exit = match (data.exit, onward) {
            (Exit::Return(values), Some(target)) => {
                let args = self.list(body, values.split_at(self.out.func.params(target).len()).0);
                edges = self.out.func.edges.append(edges, Edge { target, args });
                Exit::Jump
            }
            (Exit::Return(values), None) => Exit::Return(self.list(body, values)),
            (Exit::Branch(condition), _) => Exit::Branch(self.value(body, condition)),
            (Exit::Switch(index, table), _) => Exit::Switch(
                self.value(body, index),
                self.out.func.tables.push(body.tables[table].clone()),
            ),
            (exit @ (Exit::Jump | Exit::Trap), _) => exit,
        };
        for edge in &body.edges[data.edges] {
            let args = self.list(body, edge.args);
            let target = self.blocks[edge.target];
            edges = self.out.func.edges.append(edges, Edge { target, args });
        }
        let new = &mut self.out.func[block];
        (new.exit, new.edges, new.loc) = (exit, edges, data.loc);
    }

    /// Ends `block` with the way into `callee`, and returns the block that comes after it.
    fn cut(&mut self, body: &Function, call: Value, callee: Index, block: Block) -> Block {
        let Inst::Call(signature, operands) = body[call] else {
            return block;
        };
        let plan = &self.context.plans[signature];
        let mut args = Vec::with_capacity(plan.args.len());
        for (&arg, piece) in body[operands][1..].iter().zip(&plan.args) {
            let mut arg = self.value(body, arg);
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

    /// Definitions come before uses, so a value that is not known yet is a constant.
    #[inline]
    fn value(&mut self, body: &Function, value: Value) -> Value {
        let func = &mut *self.out.func;
        *self.values[value].get_or_insert_with(|| {
            let inst = match body[value] {
                Inst::Slot(slot, offset) => Inst::Slot(
                    *self.slots[slot].get_or_insert_with(|| func.slots.push(body.slots[slot])),
                    offset,
                ),
                inst => inst,
            };
            func.constant(inst, body.ty(value))
        })
    }

    fn list(&mut self, body: &Function, list: List) -> List {
        body[list].iter().fold(List::EMPTY, |copy, &value| {
            let value = self.value(body, value);
            self.out.func.lists.append(copy, value)
        })
    }
}
