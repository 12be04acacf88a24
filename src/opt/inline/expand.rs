//! The inliner's last step: builds a function anew from its own body and those of the callees that
//! the plan chose.
//!
//! At such a call, the copy of the callee's entry block continues the caller's block. If the callee
//! has one return, the caller goes on in that block in turn, so a callee of one block adds none.
//! Otherwise its returns jump to a new block, whose parameters are the call's results.
//!
//! The originals are only read, so functions can be expanded in parallel. Nested calls are followed
//! with a stack of [`Activation`]s, and not by recursion.

use super::plan::{Decision, Index, Plan};
use super::positions::Positions;
use super::summary::Summary;
use crate::base::{Reused, reused};
use crate::ir::{Block, Cloner, Exit, Function, Inst, Module, Value, Writer};
use crate::machine::abi::Content;
use crate::opt::{Context, Outcome};

/// The most instructions to reserve room for. The plan's estimate of a function's size also counts
/// the aggregates that calls pass, so it may be far above the number of instructions.
const MOST_RESERVED: usize = 1 << 16;

/// A function's body, with what is known and what has been decided about it.
#[derive(Clone, Copy)]
struct Original<'a> {
    body: &'a Function,
    summary: &'a Summary,
    decision: &'a Decision,
}

/// A body that is being copied.
struct Activation<'a> {
    original: Original<'a>,
    /// The body's blocks that have not been finished. The first is being copied.
    blocks: &'a [Block],
    /// What is left of that block's instructions.
    rest: &'a [Value],
    /// The inlined call at which the copying was last suspended.
    call: Option<Value>,
    returns: Returning,
    positions: Positions,
}

/// What the copy of a return does.
#[derive(Clone, Copy)]
enum Returning {
    /// The copy returns, since the body is that of the function being built.
    Out,
    /// The body's only return ends the last block to be copied, so it needs no jump. The caller
    /// goes on in that block, with this many results.
    FallingThrough(usize),
    /// The copy jumps with the results to this block, where the caller goes on.
    To(Block),
}

/// The state of the expansion of one function.
struct Copier<'a> {
    plan: &'a Plan,
    context: &'a Context<'a>,
    out: Writer<'a>,
    /// The block that is being written.
    current: Block,
    /// The bodies that are being copied, with the innermost callee last.
    stack: Vec<Activation<'a>>,
    /// For each level of the stack, the map from its body's values and blocks to their copies.
    cloners: Vec<Cloner<'a>>,
    /// The arguments of the call that is being entered, or the results of the one that has been
    /// left.
    passed: Reused<Vec<Value>>,
}

impl Plan {
    /// Fills in `func`, which has no blocks yet, with its body from the plan and the callees that
    /// are inlined into it. Does nothing if the plan has no body for it.
    pub fn expand(&self, func: &mut Function, context: &Context) -> Outcome {
        match self.indices[func.symbol] {
            Some(index) => self.copy(self.original(index), func, context),
            None => Outcome::UNCHANGED,
        }
    }

    /// Inlines the plan's functions into one that is not in the plan. If that needs a copy, it is
    /// made in the buffers of `spare`, which gets the old ones.
    pub fn inline_into(
        &self,
        func: &mut Function,
        spare: &mut Function,
        module: &Module,
        context: &Context,
    ) -> Outcome {
        let (summary, decision) = &self.decide(func, module, context);
        if decision.inlined.is_empty() && decision.remarks.is_empty() {
            return (Outcome::CHANGED | Outcome::OPENED).only_if(decision.has_new_facts);
        }
        spare.reset(func.symbol, func.signature);
        std::mem::swap(func, spare);
        let original = Original {
            body: spare,
            summary,
            decision,
        };
        self.copy(original, func, context)
    }

    fn original(&self, index: Index) -> Original<'_> {
        Original {
            body: &self.bodies[index],
            summary: &self.summaries[index],
            decision: &self.decisions[index],
        }
    }

    /// Fills in `func`, which has no blocks yet, with a body and what is inlined into it.
    fn copy(&self, original: Original, func: &mut Function, context: &Context) -> Outcome {
        let Original { body, decision, .. } = original;
        // The copy inherits these properties from the bodies in the plan.
        func.calls_lowered = true;
        func.is_swept = true;
        func.first_loc = body.first_loc;
        func.feedback.clone_from(&body.feedback);
        let positions = Positions::outermost(func, body);
        let size = decision
            .totals
            .map_or(0, |it| it.size as usize)
            .min(MOST_RESERVED);
        func.reserve(size + 8, size / 3 + 8);
        let entry = func.add_block(&[]);
        let mut passed = reused!(Vec<Value>);
        for &param in body.params(body.entry()) {
            passed.push(func.add_param(entry, body.ty(param)));
        }
        let mut copier = Copier {
            plan: self,
            context,
            out: Writer::new(func),
            current: entry,
            stack: Vec::new(),
            cloners: Vec::new(),
            passed,
        };
        copier.enter(original, Returning::Out, positions);
        while let Some(top) = copier.stack.pop() {
            copier.resume(top);
        }
        let has_new_work = decision.has_new_facts || !decision.inlined.is_empty();
        Outcome::CHANGED | Outcome::OPENED.only_if(has_new_work)
    }
}

impl<'a> Copier<'a> {
    /// Starts to copy a body into the current block, with the arguments in `passed`.
    fn enter(&mut self, original: Original<'a>, returns: Returning, positions: Positions) {
        let body = original.body;
        let blocks = &original.summary.blocks[..];
        if self.cloners.len() == self.stack.len() {
            self.cloners.push(Cloner::new());
        }
        let cloner = &mut self.cloners[self.stack.len()];
        cloner.restart(Some(body));
        for (&param, arg) in body.params(body.entry()).iter().zip(self.passed.drain(..)) {
            cloner.rename(param, arg);
        }
        for &block in &blocks[1..] {
            let copy = cloner.empty_block(self.out.func, block);
            cloner.rename_block(block, copy);
        }
        if body[body.entry()].is_cold {
            self.out.func.mark_cold(self.current);
        }
        let rest = body.body(body.entry());
        self.stack.push(Activation {
            original,
            blocks,
            rest,
            call: None,
            returns,
            positions,
        });
    }

    /// Goes on copying a body that has been taken off the stack, until it ends or comes to a call
    /// that is to be inlined.
    fn resume(&mut self, mut this: Activation<'a>) {
        let Original { body, decision, .. } = this.original;
        let cloner = &mut self.cloners[self.stack.len()];
        loop {
            while let Some(&value) = this.rest.split_off_first() {
                if let Inst::Call(..) = body[value] {
                    if let Some(callee) = decision.inlined_at(value) {
                        return self.call(this, value, callee);
                    } else if let Some(remark) = decision.remarks.get(&value) {
                        self.out.func.remarks.push((self.current, remark.clone()));
                    }
                }
                let copy = cloner.inst(self.out.func, value);
                // A load is `invariant` only during one call, and the caller outlasts that.
                if !matches!(this.returns, Returning::Out) {
                    self.out.func[copy].forget_invariance();
                    self.out.func.values[copy].loc = this.positions.map(body.values[value].loc);
                }
                self.out.keep(copy);
            }

            let block = this.blocks[0];
            let func = &mut *self.out.func;
            match (body[block].exit, this.returns) {
                (Exit::Return(values), Returning::FallingThrough(count)) => {
                    let results = body[values][..count].iter();
                    self.passed
                        .extend(results.map(|&it| cloner.value(func, it)));
                    this.positions.finish(func, body, cloner);
                    return self.leave();
                }
                (Exit::Return(values), Returning::To(onward)) => {
                    // The caller may ignore the result.
                    let (wanted, _) = values.split_at(func.params(onward).len());
                    let args = cloner.list(func, wanted);
                    func.set_jump(self.current, onward, args);
                }
                _ => cloner.exit(func, block, self.current),
            }
            func.set_exit_loc(self.current, this.positions.map(body[block].loc));
            self.out.finish(self.current);
            this.blocks = &this.blocks[1..];
            let Some(&next) = this.blocks.first() else {
                break;
            };
            self.current = cloner.block(next);
            this.rest = body.body(next);
        }
        this.positions.finish(self.out.func, body, cloner);
        if let Returning::To(onward) = this.returns {
            self.current = onward;
            self.passed.extend_from_slice(self.out.func.params(onward));
            self.leave();
        }
    }

    /// Suspends `caller` at `call`, and starts to copy `callee` there.
    fn call(&mut self, mut caller: Activation<'a>, call: Value, callee: Index) {
        let body = caller.original.body;
        let Inst::Call(signature, operands) = body[call] else {
            unreachable!("the plan inlines only calls")
        };
        let abi_plan = &self.context.plans[signature];
        let cloner = &mut self.cloners[self.stack.len()];
        let loc = body.values[call].loc;
        self.out.func.loc = caller.positions.map(loc);
        for (&arg, piece) in body[operands][1..].iter().zip(&abi_plan.args) {
            let mut arg = cloner.value(self.out.func, arg);
            // An aggregate that is passed on the stack is the callee's own copy.
            if let Content::Copy { size, align } = piece.content {
                let from = std::mem::replace(&mut arg, self.out.slot(size, align));
                self.out.blit(from, arg, size);
            }
            self.passed.push(arg);
        }
        let returns = if self.plan.summaries[callee].has_one_return {
            Returning::FallingThrough(abi_plan.results.len())
        } else {
            let onward = self.out.func.add_block(&[]);
            for piece in &abi_plan.results {
                self.out.func.add_param(onward, piece.ty);
            }
            Returning::To(onward)
        };
        let callee = self.plan.original(callee);
        let named = (callee.body, self.context.name(callee.body.symbol));
        let positions = (caller.positions).inlined(self.out.func, (body, cloner, loc), named);
        caller.call = Some(call);
        self.stack.push(caller);
        self.enter(callee, returns, positions);
    }

    /// Gives the results in `passed` to the call at which the top of the stack was suspended.
    fn leave(&mut self) {
        let level = self.stack.len() - 1;
        let caller = &mut self.stack[level];
        let cloner = &mut self.cloners[level];
        if let (Some(call), Some(&first)) = (caller.call, self.passed.first()) {
            cloner.rename(call, first);
        }
        // The call itself stands for its first result. `Result`s right after it give the others.
        while let Some(&value) = caller.rest.first()
            && let Inst::Result(_, piece) = caller.original.body[value]
        {
            cloner.rename(value, self.passed[usize::from(piece)]);
            caller.rest = &caller.rest[1..];
        }
        self.passed.clear();
    }
}
