//! Blocks, jumps and calls.

use super::{Block, Doubt, Function};
use crate::base::Id;
use crate::front::build::value::Kind;
use crate::front::build::{Type, Value};
use crate::front::check::function::{Call, Label, OperandKind, Target};
use crate::front::syntax::{Number, extend};
use crate::ir::{AbiType, Exit, SigId, Signature, Ty};

impl Function {
    /// A new block, to jump to and to [`enter`](Self::enter) once.
    #[track_caller]
    pub fn block(&mut self) -> Block {
        self.sites.add();
        self.labels += 1;
        Block {
            label: Label::new(self.labels - 1),
            origin: self.sites.origin(),
        }
    }

    /// A [`block`](Self::block) that errors call by this name.
    #[track_caller]
    pub fn named_block(&mut self, name: &str) -> Block {
        let block = self.block();
        self.sites.set_name(name);
        block
    }

    /// Goes on in `block`. The block before falls through to it, unless it has jumped.
    #[track_caller]
    pub fn enter(&mut self, block: Block) {
        self.sites.add();
        if let Some(target) = self.target(block) {
            self.checker.enter(target);
            self.straight_since = self.checker.block();
        }
    }

    /// Says that the current block rarely runs.
    #[track_caller]
    pub fn mark_cold(&mut self) {
        self.start();
        self.checker.func.mark_cold(self.checker.block());
    }

    /// Jumps.
    #[track_caller]
    pub fn jump(&mut self, target: Block) {
        self.start();
        match self.target(target) {
            Some(target) => self.checker.leave(Exit::Jump, &[target]),
            None => self.checker.halt(None),
        }
    }

    /// Jumps to `yes` if the integer is not zero, and else to `no`.
    #[track_caller]
    pub fn branch(&mut self, condition: Value, yes: Block, no: Block) {
        self.start();
        let condition = self.truth(condition);
        match (
            self.operand(condition, Type::Word, false),
            self.target(yes),
            self.target(no),
        ) {
            (condition, Some(yes), Some(no)) => self.checker.branch(condition, [yes, no]),
            _ => self.checker.halt(None),
        }
    }

    /// Jumps to the block of the case that the integer equals, or else to `default`.
    #[track_caller]
    pub fn switch(&mut self, value: Value, default: Block, cases: &[(i64, Block)]) {
        self.start();
        let ty = Type::of(Ty::int(value.held().width()));
        let mut case = |&(number, block): &(i64, Block)| {
            let number = self.operand(number.into(), ty, false);
            let OperandKind::Bits(bits) = number.kind else {
                return None;
            };
            Some((
                Number {
                    bits,
                    span: number.span,
                },
                self.target(block)?,
            ))
        };
        let cases: Vec<_> = cases.iter().filter_map(&mut case).collect();
        match (self.operand(value, ty, false), self.target(default)) {
            (index, Some(default)) => self.checker.switch(index, ty.held(), default, &cases),
            _ => self.checker.halt(None),
        }
    }

    /// Returns. There is a value just if the function has a result.
    #[track_caller]
    pub fn ret(&mut self, value: Option<Value>) {
        self.start();
        match (value.map(Value::ty), self.result) {
            (None, Some(_)) => {
                self.doubts
                    .push((self.checker.block(), Doubt::NoResult, self.sites.here()))
            }
            (Some(given @ Type::Aggregate(_)), Some(wanted @ Type::Aggregate(_)))
                if given != wanted =>
            {
                self.break_rule("this is not the type that the function returns; use `with_type` if it is meant");
            }
            _ => {}
        }
        let operand = value.map(|it| self.operand(it, self.result.unwrap_or(it.ty()), false));
        self.checker.ret(operand);
    }

    /// Stops the program, at a point that should never be reached.
    #[track_caller]
    pub fn halt(&mut self) {
        self.halt_with(0);
    }

    /// A [`halt`](Self::halt) with a code that the host can read.
    #[track_caller]
    pub fn halt_with(&mut self, code: u16) {
        self.start();
        self.checker.halt(Some(Number {
            bits: code.into(),
            span: self.sites.here(),
        }));
    }

    /// A [`halt_with`](Self::halt_with) if the integer is not zero.
    #[track_caller]
    pub fn halt_if(&mut self, condition: Value, code: u16) {
        let (failed, passed) = (self.block(), self.block());
        self.branch(condition, failed, passed);
        let straight_since = self.straight_since;
        self.enter(failed);
        self.halt_with(code);
        self.enter(passed);
        // Nothing else can jump here, and the failing block makes no value.
        self.straight_since = straight_since;
    }

    /// Calls the function at an address, such as [`global`](Self::global) gives. Each argument is
    /// passed as its own type; see [`Value::with_type`] and [`Value::ELLIPSIS`].
    #[track_caller]
    pub fn call(&mut self, result: Type, callee: Value, arguments: &[Value]) -> Value {
        self.start();
        let signature = Signature {
            result: Some(self.returned(result)),
            ..self.signature_of(arguments)
        };
        let value = self
            .make_call(signature, callee, arguments, false)
            .with_type(result);
        self.filled(value)
    }

    /// Like [`call`](Self::call), for a function that returns nothing.
    #[track_caller]
    pub fn call_void(&mut self, callee: Value, arguments: &[Value]) {
        self.start();
        let signature = self.signature_of(arguments);
        self.make_call(signature, callee, arguments, false);
    }

    /// Ends the block by leaving this function's frame, and returns what the callee returns.
    #[track_caller]
    pub fn tail_call(&mut self, callee: Value, arguments: &[Value]) {
        self.start();
        let signature = Signature {
            result: self.signature.result,
            ..self.signature_of(arguments)
        };
        self.make_call(signature, callee, arguments, true);
    }

    /// Enters Linux with up to six longs, and gives the kernel's raw result.
    #[track_caller]
    pub fn system_call(&mut self, number: impl Into<Value>, arguments: &[Value]) -> Value {
        self.start();
        let operands = [&[number.into()], arguments].concat();
        self.make_call(
            Signature::system(operands.len(), true),
            0i64.into(),
            &operands,
            false,
        )
    }

    fn target(&mut self, Block { label, origin }: Block) -> Option<Target> {
        Some((
            label,
            self.own(origin, "this block belongs to another function")?,
        ))
    }

    fn signature_of(&mut self, arguments: &[Value]) -> Signature {
        let mut signature = Signature::default();
        for argument in arguments {
            let next = (argument.kind != Kind::Ellipsis).then(|| self.passed(argument.ty()));
            extend(&mut signature, next, true).unwrap_or_else(|rule| self.break_rule(rule));
        }
        signature
    }

    fn make_call(
        &mut self,
        signature: Signature,
        callee: Value,
        arguments: &[Value],
        is_tail: bool,
    ) -> Value {
        let callee = self.operand(callee, Type::Long, false);
        let mut operands = Vec::with_capacity(arguments.len());
        for &argument in arguments {
            if signature.is_system {
                operands.push(self.operand(argument, Type::Long, false));
            } else if argument.kind != Kind::Ellipsis {
                operands.push(self.operand(argument, argument.ty(), false));
            }
        }
        let (next, ty) = (
            SigId::new(self.signatures.len()),
            signature.result.map_or(Ty::Void, |it| it.ty()),
        );
        let id = self
            .signatures
            .get(&signature)
            .copied()
            .unwrap_or_else(|| *self.signatures.entry(signature.clone()).or_insert(next));
        let call = Call {
            callee: None,
            signature: id,
            spans: [self.sites.here(); 2],
            is_tail,
            result: None,
        };
        let types = signature.params.iter().map(AbiType::ty);
        match self
            .checker
            .call(call, callee, operands.into_iter().zip(types), ty)
        {
            Some(id) => self.value(id, Type::of(ty)),
            None => 0.into(),
        }
    }
}
