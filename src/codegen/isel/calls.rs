//! Selects calls and returns.
//!
//! The ABI lowering has already split each argument and result into *pieces*, and turned the pieces
//! that go on the stack into loads and stores. Each piece that is left is a fixed register.

use super::super::{Callee, Op, Target};
use super::{Driver, Selector};
use crate::base::List;
use crate::codegen::mach::{Constant, Constraint, Role};
use crate::ir::{Inst, SigId, Ty, Value};
use crate::machine::abi::{CallPlan, Frames, Piece};

impl<'a, T: Target> Selector<'a, T> {
    /// Selects a call. `after` is the rest of its block, which starts with any results of the call
    /// beyond the first.
    pub(super) fn select_call(&mut self, call: Value, after: &[Value]) {
        let Inst::Call(signature, operands) = self.func[call] else {
            return;
        };
        let (callee, plan) = self.pass_arguments(signature, operands);
        let func = self.func;
        let further = after.iter().map_while(|&value| match func[value] {
            Inst::Result(_, index) => Some((value, usize::from(index))),
            _ => None,
        });
        for (value, index) in std::iter::once((call, 0)).chain(further) {
            if let Some(reg) = plan.results.get(index).and_then(Piece::reg)
                && self.is_wanted(value)
            {
                self.write_fixed(value, reg);
            }
        }
        if matches!(&self.driver, Driver::Backward(it) if it.out.has_roots) {
            self.pass_roots(after);
        }
        self.make_call();
        self.next.may_return_twice = self.settings.callees.may_return_twice(func, call);
        self.push(Op::Call(callee, plan.freed, call));
    }

    /// Names each root that is live across a call as a pair of operands. `after` is the rest of the
    /// call's block.
    #[cold]
    fn pass_roots(&mut self, after: &[Value]) {
        for &value in after {
            match self.func[value] {
                Inst::Call(..) => return,
                Inst::Relocated(old) if self.is_wanted(value) => {
                    self.operand(old, Role::Use, Constraint::Root);
                    self.operand(value, Role::Def, Constraint::Root);
                }
                _ => {}
            }
        }
    }

    /// Names the operands of a call that is made by a jump, and returns its instruction.
    pub(super) fn select_tail_call(&mut self, signature: SigId, operands: List) -> Op<T> {
        let (callee, plan) = self.pass_arguments(signature, operands);
        // Only the prologue makes room for more arguments than the function received.
        self.next.needs_frame |= plan.freed > self.settings.plans[self.func.signature].freed;
        Op::SiblingCall(callee, plan.freed)
    }

    /// Names the register arguments of a call as fixed operands, and returns its callee and its
    /// plan. `operands` holds the callee's address and then the arguments.
    fn pass_arguments(&mut self, signature: SigId, operands: List) -> (Callee, &'a CallPlan) {
        let plan = &self.settings.plans[signature];
        let address = self.func[operands][0];
        let args = &self.func[operands][1..];
        self.fill(args, &plan.args);
        if plan.is_system {
            return (Callee::System, plan);
        }
        if let Some((reg, bits)) = plan.preset {
            let constant = self.constant(Constant::Bits(bits, Ty::Word));
            self.read_fixed(constant, reg);
        }
        if let Inst::Global(symbol, 0) = self.func[address]
            && (!plan.avoids_plt || self.settings.is_near(symbol))
            && self.settings.can_call(symbol)
        {
            return (Callee::Symbol(symbol), plan);
        }
        self.read_fixed(address, T::CALLEE);
        (Callee::Indirect, plan)
    }

    /// Names each of `values` as a use that is fixed to the next register among `pieces`.
    fn fill(&mut self, values: &[Value], pieces: &[Piece]) {
        for (&value, reg) in values.iter().zip(pieces.iter().filter_map(Piece::reg)) {
            if !matches!(self.func[value], Inst::Undefined) {
                self.read_fixed(value, reg);
            }
        }
    }

    /// Selects a return of `values`, or a sibling call in its place. Returns the part of `body`
    /// that is left to select.
    pub(super) fn select_return<'b>(&mut self, values: &[Value], body: &'b [Value]) -> &'b [Value] {
        let results = &self.settings.plans[self.func.signature].results;
        if let Some(at) = self.sibling_call(values, results, body)
            && let Inst::Call(signature, operands) = self.func[body[at]]
            && self.can_jump_to(&self.settings.plans[signature])
        {
            let op = self.select_tail_call(signature, operands);
            self.push(op);
            return &body[..at];
        }
        self.fill(values, results);
        self.push(Op::Return);
        body
    }

    /// Returns whether a callee with this plan can return to this function's caller. On Windows the
    /// conventions ask different things of that caller: C its shadow space, and `tailcc` a frame
    /// pointer.
    fn can_jump_to(&self, callee: &CallPlan) -> bool {
        let own = &self.settings.plans[self.func.signature];
        let is_fixed = self.settings.platform.convention.frames == Frames::Fixed;
        !callee.is_system && callee.freed == 0 && (!is_fixed || own.is_tailcc == callee.is_tailcc)
    }

    /// Returns the index of the call that ends `body`, if it can become a jump: if it leaves the
    /// function's results just where they go, and the frame need not outlast it.
    fn sibling_call(&self, values: &[Value], results: &[Piece], body: &[Value]) -> Option<usize> {
        let func = self.func;
        let is_result = |value: Value| matches!(func[value], Inst::Result(..));
        let at = body.iter().rposition(|&value| !is_result(value))?;
        let Inst::Call(signature, _) = func[body[at]] else {
            return None;
        };
        let given = &self.settings.plans[signature].results;
        let is_in_place = |(&value, piece): (&Value, &Piece)| match func[value] {
            Inst::Undefined => true,
            Inst::Result(call, index) => {
                call == body[at] && given[usize::from(index)].place == piece.place
            }
            _ => value == body[at] && given[0].place == piece.place,
        };
        let Driver::Backward(backward) = &self.driver else {
            return None;
        };
        let keeps_frame = backward.frame_keepers.as_ref()?[self.block];
        (!keeps_frame && values.iter().zip(results).all(is_in_place)).then_some(at)
    }
}
