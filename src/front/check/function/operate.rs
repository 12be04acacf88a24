//! The instructions of the table of operations.

use super::{Checker, Fault, Operand, OperandKind};
use crate::front::check::GIB;
use crate::front::syntax::{Builds, Operation, Span};
use crate::ir::fold::{self, Rounding};
use crate::ir::{Access, Inst, Mode, Order, Ty, UnaryOp, Value, Width};

impl Checker {
    /// `operands` are as many as the operation takes, and `ty` is one that its result may have.
    #[inline(always)]
    pub fn operate(
        &mut self,
        operation: &Operation,
        mode: Mode,
        operands: &[Operand],
        ty: Ty,
        span: Span,
    ) -> Value {
        self.has_instructions = true;
        if mode != Mode::Plain {
            self.check_mode(
                operation.builds,
                mode,
                span,
                operands
                    .first()
                    .map_or(ty, |_| operation.operands[0].ty(ty)),
                ty,
            );
        }
        let count = match operation.builds {
            Builds::Copy
            | Builds::Unary(_)
            | Builds::Load
            | Builds::LoadSigned(_)
            | Builds::LoadUnsigned(_) => 1,
            Builds::Binary(_) | Builds::Compare(_) | Builds::Store(_) => 2,
            _ => return self.operate_rarely(operation, mode, operands, ty, span),
        };
        let a = self.operand(operands[0], operation.operands[0].ty(ty));
        let b = if count == 2 {
            self.operand(operands[1], operation.operands[1].ty(ty))
        } else {
            a
        };
        let access = |width: Width, signed| Access {
            width,
            signed: signed && width < ty.width(),
            mode,
        };
        let load = |address, width, signed| Inst::Load {
            access: access(width, signed),
            address,
            offset: 0,
        };
        let inst = match operation.builds {
            Builds::Unary(op) => Inst::Unary(op, a),
            Builds::Binary(op) => Inst::Binary(op, a, b),
            Builds::Compare(cond) => Inst::Compare(cond, a, b),
            Builds::Load => load(a, ty.width(), false),
            Builds::LoadSigned(width) => load(a, width, true),
            Builds::LoadUnsigned(width) => load(a, width, false),
            Builds::Store(width) => Inst::Store {
                access: access(width, false),
                value: a,
                address: b,
                offset: 0,
            },
            _ => return a,
        };
        if ty.is_float()
            && operands
                .iter()
                .all(|it| matches!(it.kind, OperandKind::Bits(_)))
            && let Some(bits) = self.fold_literals(inst, ty)
        {
            return self.func.bits(bits, ty);
        }
        self.emit(inst, ty)
    }

    fn operate_rarely(
        &mut self,
        operation: &Operation,
        mode: Mode,
        operands: &[Operand],
        ty: Ty,
        span: Span,
    ) -> Value {
        if let Builds::Alloc(align) = operation.builds
            && let Some(size) = self.constant_size(operands[0], "a slot's size")
            && self.block() == self.func.entry()
        {
            return self.slot(size, align, operands[0].span);
        }
        let order = if let Mode::Atomic(order) = mode {
            order
        } else {
            Order::SeqCst
        };
        let mut operand = |at: usize| self.operand(operands[at], operation.operands[at].ty(ty));
        let inst = match operation.builds {
            Builds::Overflows(overflow) => Inst::Overflows(overflow, operand(0), operand(1)),
            Builds::Select => Inst::Select(operand(0), operand(1), operand(2)),
            Builds::Fma => Inst::Fma(operand(0), operand(1), operand(2)),
            Builds::Alloc(_) => Inst::Alloc(operand(0)),
            Builds::StackSave => Inst::StackSave,
            Builds::StackRestore => Inst::StackRestore(operand(0)),
            Builds::Fence => Inst::Fence(order),
            Builds::VaArg => Inst::VaArg(operand(0)),
            Builds::VaStart => {
                let list = operand(0);
                if !self.is_variadic {
                    self.fault(Fault::Rule(
                        span,
                        "`vastart` needs a function whose parameters end with `...`",
                    ));
                }
                Inst::VaStart(list)
            }
            Builds::Blit => match (
                operand(0),
                operand(1),
                self.constant_size(operands[2], "a `blit`'s size"),
            ) {
                (from, _, None | Some(0)) => return from,
                (from, to, Some(size)) => Inst::Blit { from, to, size },
            },
            Builds::Atomic(update, width) => {
                let expected = operand(0);
                let value = if operands.len() == 3 {
                    operand(1)
                } else {
                    expected
                };
                let address = operand(operands.len() - 1);
                if mode == Mode::Plain {
                    self.fault(Fault::Rule(
                        span,
                        "this instruction needs `atomic` before it",
                    ));
                }
                let old = self.emit(
                    Inst::Atomic {
                        update,
                        width,
                        order,
                        expected,
                        value,
                        address,
                    },
                    Ty::int(width),
                );
                match UnaryOp::conversion(Ty::int(width), ty).next() {
                    Some((op, _)) => Inst::Unary(op, old),
                    None => return old,
                }
            }
            builds => unreachable!("{builds:?} is common"),
        };
        self.emit(inst, ty)
    }

    #[cold]
    fn check_mode(&mut self, builds: Builds, mode: Mode, span: Span, first: Ty, result: Ty) {
        let is_load = matches!(
            builds,
            Builds::Load | Builds::LoadSigned(_) | Builds::LoadUnsigned(_)
        );
        let is_store = matches!(builds, Builds::Store(_));
        let rule = match mode {
            Mode::Invariant if !is_load => "expected a load after `invariant`",
            Mode::Volatile if !is_load && !is_store => {
                "expected a load or a store after `volatile`"
            }
            Mode::Atomic(_)
                if !is_load
                    && !is_store
                    && !matches!(builds, Builds::Atomic(..) | Builds::Fence) =>
            {
                "expected a load, a store or an update such as `addw` after `atomic`"
            }
            Mode::Atomic(_) if first.is_float() || result.is_float() => {
                "only integers can be atomic"
            }
            Mode::Atomic(Order::Release | Order::AcqRel) if is_load => {
                "a load cannot release: use `acquire` or `seqcst`"
            }
            Mode::Atomic(Order::Acquire | Order::AcqRel) if is_store => {
                "a store cannot acquire: use `release` or `seqcst`"
            }
            _ => return,
        };
        self.fault(Fault::Rule(span, rule));
    }

    /// An operation on constants as they were written is rounded like one. No pass may do this
    /// later, as the program may be computing under a mode of its own.
    fn fold_literals(&self, inst: Inst, ty: Ty) -> Option<u64> {
        let (func, rounding) = (&self.func, Rounding::Nearest);
        crate::base::in_default_float_mode(|| match inst {
            Inst::Unary(op, a) => fold::unary(op, ty, func.ty(a), func.as_bits(a)?, rounding),
            Inst::Binary(op, a, b) => {
                fold::binary(op, ty, func.as_bits(a)?, func.as_bits(b)?, rounding)
            }
            _ => None,
        })
    }

    fn constant_size(
        &mut self,
        Operand { kind, span }: Operand,
        what: &'static str,
    ) -> Option<u32> {
        match kind {
            OperandKind::Bits(bits @ ..=GIB) => Some(bits as u32),
            OperandKind::Bits(bits) => {
                self.fault(Fault::OutOfBounds(span, what, bits));
                Some(0)
            }
            _ => None,
        }
    }
}
