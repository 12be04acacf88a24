//! Drives selection forwards, for the baseline generator.
//!
//! An instruction that the survey has left to its user is passed over where it stands. It is selected only
//! if that user asks for its register, in the middle of gathering its own operands. If the user folds it in
//! instead, it never is. This is maximal munch over expression trees.

use super::{Driver, Selector};
use crate::base::{Id, Pool};
use crate::codegen::baseline::{Name, Schedule, State, Walk};
use crate::codegen::mach::{MachInst, Operand, VReg};
use crate::codegen::regalloc::Source;
use crate::codegen::{Settings, Target};
use crate::ir::{Exit, Function, Inst, Value, Var};
use crate::machine::RegSet;
use crate::machine::abi::Bound;

/// Generates all of a function's blocks, and gives the walk back. `operands` is scratch.
pub(in crate::codegen) fn generate<'a, T: Target>(
    walk: Walk<'a, T>,
    (func, settings): (&'a Function, &'a Settings<'a>),
    bound: &Bound,
    operands: &mut Pool<Operand>,
) -> Walk<'a, T> {
    let layout = walk.layout();
    let mut selector = Selector::new(
        func,
        settings,
        std::mem::take(operands).emptied(),
        Driver::Forward(walk),
    );
    for (at, &block) in layout.iter().enumerate() {
        selector.block = block;
        selector
            .walk()
            .start_block(block, layout.get(at + 1).copied());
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

    fn generate_body(&mut self) {
        let mut rest = self.func.body(self.block).iter();
        while let Some(value) = self.walk().next_root(&mut rest) {
            let walk = self.walk();
            let info = walk.info(value);
            match (info.schedule, info.uses) {
                (Schedule::Never, _) => {
                    if let Inst::Get(var) = self.func[value] {
                        self.note_renaming(|_| {
                            vec![(Name::Value(own_vreg(value)), Name::Variable(var))]
                        });
                    }
                }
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

    fn generate_exit(&mut self) {
        let (func, data) = (self.func, &self.func[self.block]);
        self.next.loc = data.loc;
        self.absorbs_loads = true;
        let walk = self.walk();
        let mark = walk.mark();
        (walk.current, walk.hint) = (None, RegSet::EMPTY);
        if data.exit == Exit::Jump
            && let edge = func.edges(self.block)[0]
            && !edge.args.is_empty()
        {
            self.pass_to_parameters(func.params(edge.target), &func[edge.args]);
        }
        self.select_exit(&[]);
        self.walk().forget_since(mark);
    }

    fn pass_to_parameters(&mut self, params: &[Value], args: &[Value]) {
        let is_needed = |walk: &Walk<T>, param: Value| walk.info(param).state == State::Homed;
        // Computing one argument may move another, so all are computed before any is looked for.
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

    /// The value whose register serves for `value`, past the conversions that need no instruction.
    #[inline]
    fn behind_aliases(&mut self, mut value: Value) -> Value {
        while self.walk().info(value).state == State::Pending
            && let Some(original) = T::alias(self.func, value)
        {
            value = original;
        }
        value
    }

    /// The register of a value, which is computed now if it has been waiting for this.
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
        // A parameter, or a further result of a call, is defined by an instruction that is not its own.
        if info.state == State::Pending && info.schedule != Schedule::Never {
            self.compute_aside(value);
        }
        own_vreg(value)
    }

    /// Computes a value in the middle of another instruction.
    fn compute_aside(&mut self, value: Value) {
        let current = self.walk().current;
        let outer = (
            self.next,
            self.fixed,
            self.first_operand,
            self.absorbs_loads,
        );
        (self.next, self.fixed) = (MachInst::default(), RegSet::EMPTY);
        self.first_operand = self.operands.len();
        self.compute(value, &[]);
        (
            self.next,
            self.fixed,
            self.first_operand,
            self.absorbs_loads,
        ) = outer;
        self.walk().current = current;
    }

    /// Selects the instructions of one value. `after` is the rest of its block, if it is a call.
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
                self.note_renaming(|_| vec![(Name::Value(own_vreg(value)), Name::Variable(var))]);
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

    fn set_variable(&mut self, var: Var, new: Value) {
        let Some(home) = self.walk().home(var) else {
            return;
        };
        let (new, loc) = (self.behind_aliases(new), self.next.loc);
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

    /// Ends the uses that an instruction makes, with those of all that it has folded in.
    fn release_operands(&mut self, user: Value) {
        let func = self.func;
        func.for_each_operand(user, |operand| {
            if self.walk().release(operand) {
                self.release_operands(operand);
            }
        });
    }

    #[inline]
    fn note_renaming(&mut self, pairs: impl FnOnce(&Walk<T>) -> Vec<(Name, Name)>) {
        let walk = self.walk();
        if walk.trace.is_some() {
            let pairs = pairs(walk);
            walk.trace
                .iter_mut()
                .for_each(|it| it.note_renaming(pairs.clone()));
        }
    }
}
