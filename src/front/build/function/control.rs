//! The builder's methods for blocks, terminators and calls.

use super::{Block, DeferredCheck, Function};
use crate::base::Id;
use crate::front::build::value::Kind;
use crate::front::build::{Convention, Type, Value};
use crate::front::check::function::{Call, Label, LabelRef, Operand, OperandKind};
use crate::front::syntax::{Number, extend};
use crate::ir::{Exit, SigId, Signature, Ty};

impl Function {
    /// Returns a new block. Jumps can name it at once, and it must be [entered](Self::enter)
    /// exactly once if any does.
    #[track_caller]
    pub fn block(&mut self) -> Block {
        self.sites.add();
        self.labels += 1;
        Block {
            label: Label::new(self.labels - 1),
            origin: self.sites.origin(),
        }
    }

    /// Returns a new [`block`](Self::block), which error messages call `name`.
    #[track_caller]
    pub fn named_block(&mut self, name: &str) -> Block {
        let block = self.block();
        self.sites.set_name(name);
        block
    }

    /// Makes `block` the current block. If the previous one has not ended, it falls through to
    /// `block`.
    #[track_caller]
    pub fn enter(&mut self, block: Block) {
        self.sites.add();
        if let Some(target) = self.target(block) {
            self.checker.enter(target);
            self.dominators_from = self.checker.block();
        }
    }

    /// Marks the current block as one that rarely runs.
    #[track_caller]
    pub fn mark_cold(&mut self) {
        self.start();
        self.checker.func.mark_cold(self.checker.block());
    }

    /// Ends the block with a jump to `target`.
    #[track_caller]
    pub fn jump(&mut self, target: Block) {
        self.start();
        match self.target(target) {
            Some(target) => self.checker.leave(Exit::Jump, &[target]),
            None => self.checker.halt(None),
        }
    }

    /// Ends the block with a jump to `yes` if the integer `condition` is not zero, and to `no` if
    /// it is.
    #[track_caller]
    pub fn branch(&mut self, condition: Value, yes: Block, no: Block) {
        self.start();
        let condition = self.truth(condition);
        let condition = self.checked_value(&condition, Type::Word);
        match (self.target(yes), self.target(no)) {
            (Some(yes), Some(no)) => self.checker.leave(Exit::Branch(condition), &[yes, no]),
            _ => self.checker.halt(None),
        }
    }

    /// Ends the block with a jump to the block of the case that equals the integer `value`, or to
    /// `default` if none does. No two cases may be equal.
    #[track_caller]
    pub fn switch(&mut self, value: Value, default: Block, cases: &[(i64, Block)]) {
        self.start();
        let ty = Type::of(Ty::int(value.held().width()));
        let mut checked = Vec::with_capacity(cases.len());
        for &(number, block) in cases {
            let Operand { kind, span } = self.operand(number.into(), ty, false);
            if let OperandKind::Bits(bits) = kind
                && let Some(target) = self.target(block)
            {
                checked.push((Number { bits, span }, target));
            }
        }
        let index = self.operand(value, ty, false);
        match self.target(default) {
            Some(default) => self.checker.switch(index, ty.held(), default, &checked),
            None => self.checker.halt(None),
        }
    }

    /// Ends the block with a return. There must be a value if, and only if, the function has a
    /// result. Several results need [`ret_all`](Self::ret_all).
    #[track_caller]
    pub fn ret(&mut self, value: Option<Value>) {
        self.start();
        match (value.map(Value::ty), self.result) {
            (None, Some(_)) => self.deferred.push((
                self.checker.block(),
                DeferredCheck::NoResult,
                self.sites.here(),
            )),
            (Some(_), _) if self.several.is_some() => {
                self.break_rule("the function has several results; use `ret_all`");
                return self.checker.halt(None);
            }
            (Some(given @ Type::Aggregate(_)), Some(wanted @ Type::Aggregate(_)))
                if given != wanted =>
            {
                self.break_rule(
                    "this is not the type that the function returns; \
                     use `with_type` if it is meant",
                );
            }
            _ => {}
        }
        let operand = value.map(|it| self.operand(it, self.result.unwrap_or(it.ty()), false));
        self.checker.ret(operand);
    }

    /// Ends the block with a trap, for a point that should never be reached.
    #[track_caller]
    pub fn halt(&mut self) {
        self.halt_with(0);
    }

    /// Works as [`halt`](Self::halt) does, with a code that the host can read.
    #[track_caller]
    pub fn halt_with(&mut self, code: u16) {
        self.start();
        self.checker.halt(Some(Number {
            bits: code.into(),
            span: self.sites.here(),
        }));
    }

    /// Traps with `code` if the integer `condition` is not zero, and otherwise goes on. Checks
    /// with the same code and [`debug_location`](Self::debug_location) share one `hlt`.
    #[track_caller]
    pub fn halt_if(&mut self, condition: Value, code: u16) {
        let key = (code, self.checker.func.position(self.checker.func.loc));
        let shared = self.halts.get(&key).copied();
        let failed = match shared {
            Some(block) => block,
            None => self.block(),
        };
        let passed = self.block();
        self.branch(condition, failed, passed);
        let dominators_from = self.dominators_from;
        if shared.is_none() {
            self.halts.insert(key, failed);
            self.enter(failed);
            self.halt_with(code);
        }
        self.enter(passed);
        // Nothing else can jump to `passed`, and `failed` makes no value, so this stays valid.
        self.dominators_from = dominators_from;
    }

    /// Calls the function at the address `callee`, and returns its result, of type `result`.
    /// [`global`](Self::global) gives the address of a named function. Each argument is passed as
    /// its own type; see [`Value::with_type`] and [`Value::ELLIPSIS`].
    #[track_caller]
    pub fn call(&mut self, result: Type, callee: Value, arguments: &[Value]) -> Value {
        let value = self.plain_call(Convention::C, Some(result), callee, arguments);
        value.expect("a call with a result gives a value")
    }

    /// Works as [`call`](Self::call) does, for a function that returns nothing.
    #[track_caller]
    pub fn call_void(&mut self, callee: Value, arguments: &[Value]) {
        self.plain_call(Convention::C, None, callee, arguments);
    }

    /// Runs `build`, and makes each call that it adds a *leaf call*: a promise that no garbage
    /// collector runs during it, so that [roots](Self::root) may stay in registers.
    pub fn leaf<R>(&mut self, build: impl FnOnce(&mut Function) -> R) -> R {
        let outer = std::mem::replace(&mut self.makes_leaf_calls, true);
        let result = build(self);
        self.makes_leaf_calls = outer;
        result
    }

    /// Emits a call that has at most one result, and returns that.
    #[track_caller]
    #[inline(always)]
    pub(super) fn plain_call(
        &mut self,
        convention: Convention,
        result: Option<Type>,
        callee: Value,
        arguments: &[Value],
    ) -> Option<Value> {
        self.start();
        let signature = Signature {
            result: result.map(|ty| self.returned(ty)),
            ..self.signature_of(convention, arguments)
        };
        let value = self.make_call(signature, callee, arguments, false);
        Some(self.extended(value.with_type(result?)))
    }

    /// Ends the block with a tail call, which frees this function's frame first. The callee must
    /// have this function's [`Convention`] and results, and what it returns is returned.
    #[track_caller]
    pub fn tail_call(&mut self, callee: Value, arguments: &[Value]) {
        self.start();
        let signature = Signature {
            result: self.signature.result,
            is_leaf: false,
            ..self.signature_of(self.signature.convention, arguments)
        };
        self.make_call(signature, callee, arguments, true);
    }

    /// Makes a Linux system call with up to six longs, and returns the kernel's raw result, which
    /// is a negated error number on failure.
    #[track_caller]
    pub fn system_call(&mut self, number: impl Into<Value>, arguments: &[Value]) -> Value {
        self.start();
        let operands = [&[number.into()], arguments].concat();
        let signature = Signature::system(operands.len(), true);
        self.make_call(signature, 0i64.into(), &operands, false)
    }

    /// Returns a block as the checker takes it. A block of another function is a fault, and gives
    /// `None`.
    #[inline(always)]
    fn target(&mut self, Block { label, origin }: Block) -> Option<LabelRef> {
        let span = self.own(origin, "this block belongs to another function")?;
        Some((label, span))
    }

    /// Returns the signature that passes each argument as its own type, and has no result.
    pub(super) fn signature_of(
        &mut self,
        convention: Convention,
        arguments: &[Value],
    ) -> Signature {
        let mut signature = Signature {
            convention,
            is_leaf: self.makes_leaf_calls,
            params: std::mem::take(&mut self.call_types),
            ..Signature::default()
        };
        for argument in arguments {
            let next = match argument.kind {
                Kind::Ellipsis => None,
                _ => Some(self.passed(argument.ty())),
            };
            extend(&mut signature, next, true).unwrap_or_else(|rule| self.break_rule(rule));
        }
        signature
    }

    /// Emits a call, and returns its result, which is meaningless if the call has none.
    pub(super) fn make_call(
        &mut self,
        signature: Signature,
        callee: Value,
        arguments: &[Value],
        is_tail: bool,
    ) -> Value {
        let mut operands = std::mem::take(&mut self.call_operands);
        operands.clear();
        operands.push(self.checked_value(&callee, Type::Long));
        for argument in arguments {
            if signature.is_system {
                operands.push(self.checked_value_in_full(argument, Type::Long));
            } else if !matches!(argument.kind, Kind::Ellipsis) {
                operands.push(self.checked_value(argument, argument.ty()));
            }
        }
        let ty = signature.result.map_or(Ty::Void, |it| it.ty());
        let next = SigId::new(self.signatures.len());
        let id = match self.signatures.get(&signature) {
            Some(&id) => id,
            None => *self.signatures.entry(signature.clone()).or_insert(next),
        };
        let call = Call {
            callee: None,
            signature: id,
            span: self.sites.here(),
            callee_span: self.sites.here(),
            is_tail,
            result: None,
        };
        let result = self.checker.call_values(call, &operands, ty);
        self.call_operands = operands;
        self.call_types = signature.params;
        self.call_types.clear();
        match result {
            Some(id) => self.value(id, Type::of(ty)),
            None => 0.into(),
        }
    }
}
