//! Drives instruction selection forwards, for the baseline generator. This is maximal munch over
//! expression trees.
//!
//! The baseline generator's first pass, the *survey*, has marked each value whose single user may
//! compute it, and such a value is passed over where it stands. It stays *pending* until that user
//! asks for its register, and is then selected in the middle of the user's own operands. If the
//! user folds it in, as an address or a comparison, it is never selected. Each instruction goes to
//! the [`Walk`], which gives it registers and emits it at once.
//!
//! A variable's *home* is the one register or spill slot that it has for its whole life.

use super::{Driver, Selector};
use crate::base::{Id, Pool};
use crate::codegen::baseline::{Name, Schedule, State, Walk};
use crate::codegen::mach::{Operand, VReg};
use crate::codegen::regalloc::Source;
use crate::codegen::{Settings, Target};
use crate::ir::{Exit, Function, Inst, Value, Var};
use crate::machine::RegSet;
use crate::machine::abi::Bound;

/// Generates the code of all of a function's blocks, and gives the walk back. `operands` is a
/// buffer.
pub(in crate::codegen) fn generate<'a, T: Target>(
    walk: Walk<'a, T>,
    (func, settings): (&'a Function, &'a Settings<'a>),
    bound: &Bound,
    operands: &mut Pool<Operand>,
) -> Walk<'a, T> {
    let layout = walk.layout();
    let buffer = std::mem::take(operands).emptied();
    let mut selector = Selector::new(func, settings, buffer, Driver::Forward(walk));
    for (at, &block) in layout.iter().enumerate() {
        selector.block = block;
        let next = layout.get(at + 1).copied();
        selector.walk().start_block(block, next);
        if block == func.entry() {
            selector.select_entry(bound);
        }
        selector.generate_body();
        selector.generate_exit();
    }
    *operands = selector.operands;
    match selector.driver {
        Driver::Forward(walk) => walk,
        Driver::Backward(_) => unreachable!("a selector keeps its driver"),
    }
}

/// Returns a value's virtual register, which has the value's own number.
fn own_vreg(value: Value) -> VReg {
    VReg::new(value.index())
}

impl<'a, T: Target> Selector<'a, T> {
    #[inline]
    fn walk(&mut self) -> &mut Walk<'a, T> {
        match &mut self.driver {
            Driver::Forward(walk) => walk,
            Driver::Backward(_) => unreachable!("a selector keeps its driver"),
        }
    }

    /// Selects the root of each expression tree in the current block.
    fn generate_body(&mut self) {
        let mut rest = self.func.body(self.block).iter();
        while let Some(value) = self.walk().next_root(&mut rest) {
            let walk = self.walk();
            let info = walk.info(value);
            match (info.schedule, info.uses) {
                (Schedule::Never, _) => self.note_get(value),
                (Schedule::AtUse | Schedule::InPlace, 0) => self.release_operands(value),
                (_, uses) => {
                    self.compute(value, rest.as_slice());
                    if uses == 0 {
                        self.walk().free(own_vreg(value));
                    }
                }
            }
        }
    }

    /// Selects the current block's terminator, after the moves of any arguments that it passes.
    fn generate_exit(&mut self) {
        let func = self.func;
        let data = &func[self.block];
        self.next.loc = data.loc;
        self.absorbs_loads = true;
        let walk = self.walk();
        let mark = walk.mark();
        walk.current = None;
        walk.hint = RegSet::EMPTY;
        if data.exit == Exit::Jump {
            // No target has a say in a jump, so it need not pass through the selector.
            let edge = func.edges(self.block)[0];
            if !edge.args.is_empty() {
                self.pass_to_parameters(func.params(edge.target), &func[edge.args]);
            }
            let loc = self.next.loc;
            self.walk().jump(edge.target, loc);
        } else {
            self.select_exit(&[]);
        }
        self.walk().forget_since(mark);
    }

    /// Copies a jump's arguments to the homes of its target's parameters, in parallel. A parameter
    /// that is never used has no home.
    fn pass_to_parameters(&mut self, params: &[Value], args: &[Value]) {
        let is_needed = |walk: &Walk<T>, param: Value| walk.info(param).state == State::Homed;
        // Computing one argument may spill another, so all are computed before any move is planned.
        for (&param, &arg) in params.iter().zip(args) {
            if is_needed(self.walk(), param) {
                self.forward_vreg(arg);
            }
        }
        let mut pairs = Vec::new();
        for (&param, &arg) in params.iter().zip(args) {
            if is_needed(self.walk(), param) {
                let from = self.forward_vreg(arg);
                let walk = self.walk();
                walk.add_move(walk.info(param).location, from);
                if walk.trace.is_some() {
                    pairs.push((Name::Value(own_vreg(param)), walk.name(from)));
                }
            }
        }
        self.walk().move_in_parallel();
        self.note_renaming(|_| pairs);
    }

    /// Returns the value whose register can serve for `value`, by looking past the pending
    /// conversions that need no instruction.
    #[inline]
    fn behind_aliases(&mut self, mut value: Value) -> Value {
        while self.walk().info(value).state == State::Pending
            && let Some(original) = T::alias(self.func, value)
        {
            value = original;
        }
        value
    }

    /// Returns the virtual register of an operand, and first computes the operand if it is pending.
    #[inline]
    pub(super) fn forward_vreg(&mut self, value: Value) -> VReg {
        let walk = self.walk();
        if walk.info(value).state != State::Pending || walk.is_current(value) {
            return own_vreg(value);
        }
        self.compute_operand(value)
    }

    #[inline(never)]
    fn compute_operand(&mut self, value: Value) -> VReg {
        let value = self.behind_aliases(value);
        let info = self.walk().info(value);
        // A parameter, or a further result of a call, is pending until another instruction defines
        // it.
        if info.state == State::Pending && info.schedule != Schedule::Never {
            self.compute_aside(value);
        }
        own_vreg(value)
    }

    /// Computes a value while another instruction's operands are being gathered, and then restores
    /// the state of that instruction.
    fn compute_aside(&mut self, value: Value) {
        let current = self.walk().current;
        let next = std::mem::take(&mut self.next);
        let fixed = std::mem::take(&mut self.fixed);
        let first_operand = std::mem::replace(&mut self.first_operand, self.operands.len());
        let absorbs_loads = self.absorbs_loads;
        self.compute(value, &[]);
        self.next = next;
        self.fixed = fixed;
        self.first_operand = first_operand;
        self.absorbs_loads = absorbs_loads;
        self.walk().current = current;
    }

    /// Selects and emits the instructions of one value, and releases its operands. `after` is the
    /// rest of the block, in which a call finds its further results.
    fn compute(&mut self, value: Value, after: &[Value]) {
        let data = &self.func.values[value];
        self.next.loc = data.loc;
        self.absorbs_loads = true;
        let walk = self.walk();
        let mark = walk.mark();
        walk.current = Some(own_vreg(value));
        match data.inst {
            Inst::Set(var, new) => self.set_variable(var, new),
            Inst::Get(var) => {
                let walk = self.walk();
                let home = walk.home(var).expect("a variable that is read has a home");
                walk.locate(data.loc);
                walk.define_as_copy(own_vreg(value), Source::At(home));
                self.note_get(value);
            }
            Inst::Call(..) => self.select_call(value, after),
            _ if let Some(original) = T::alias(self.func, value) => {
                let original = self.forward_vreg(original);
                self.walk().define_as_alias(own_vreg(value), original);
                self.note_renaming(|walk| {
                    vec![(Name::Value(own_vreg(value)), walk.name(original))]
                });
            }
            _ => T::select(self, value),
        }
        self.walk().forget_since(mark);
        self.release_operands(value);
    }

    /// Computes `new` straight into a variable's home if it is pending, and otherwise copies it
    /// there. A variable that is never read has no home, and needs no code.
    fn set_variable(&mut self, var: Var, new: Value) {
        let Some(home) = self.walk().home(var) else {
            return;
        };
        let new = self.behind_aliases(new);
        let loc = self.next.loc;
        let walk = self.walk();
        if walk.info(new).state == State::Pending {
            walk.send_home(own_vreg(new), home);
            self.compute(new, &[]);
        } else {
            walk.locate(loc);
            walk.copy_to(home, own_vreg(new));
        }
        self.note_renaming(|walk| vec![(Name::Variable(var), walk.name(own_vreg(new)))]);
    }

    /// Ends the uses that an instruction makes, and those of every value that it has folded in.
    fn release_operands(&mut self, user: Value) {
        let func = self.func;
        func.for_each_operand(
            user,
            #[inline(always)]
            |operand| {
                if self.walk().release(operand) {
                    self.release_operands(operand);
                }
            },
        );
    }

    /// Tells the checker that `value` reads a variable, if it is a `Get`.
    #[inline]
    fn note_get(&mut self, value: Value) {
        if let Inst::Get(var) = self.func[value] {
            self.note_renaming(|_| vec![(Name::Value(own_vreg(value)), Name::Variable(var))]);
        }
    }

    /// Tells the checker that the first name of each pair takes the value of the second. `pairs`
    /// runs only if there is a trace.
    #[inline]
    fn note_renaming(&mut self, pairs: impl FnOnce(&Walk<T>) -> Vec<(Name, Name)>) {
        let walk = self.walk();
        if walk.trace.is_some() {
            let pairs = pairs(walk);
            if let Some(trace) = &mut walk.trace {
                trace.note_renaming(pairs);
            }
        }
    }
}
