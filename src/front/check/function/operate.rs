//! Checks the operations that have a row in the table, and makes their IR.

use super::{Checker, Fault, Operand, OperandKind};
use crate::base::{Id, in_default_float_mode};
use crate::front::check::GIB;
use crate::front::syntax::{Builds, Operation, Span};
use crate::ir::fold::{self, Rounding};
use crate::ir::{Access, Inst, Mode, Order, Ty, UnaryOp, Value};

impl Checker {
    /// Emits any operation of the table, and returns its value. The caller has checked that
    /// `operands` are as many as the row takes, and that the row allows a result of type `ty`.
    pub fn operate(
        &mut self,
        operation: &Operation,
        mode: Mode,
        operands: &[Operand],
        ty: Ty,
        span: Span,
    ) -> Value {
        self.has_instructions = true;
        let builds = operation.builds;
        if mode != Mode::Plain {
            self.check_mode(builds, mode, span, operation.operand_type(0, ty), ty);
        }
        if let Builds::Alloc(align) = builds
            && let Some(size) = self.constant_size(operands[0], "a slot's size")
            && let Some(slot) = self.fixed_alloc(size.into(), align, operands[0].span)
        {
            return slot;
        }
        // The size of a `blit` is a literal, and does not become an IR value.
        let count = if builds == Builds::Blit {
            2
        } else {
            operands.len()
        };
        let mut values = [Value::new(0); 3];
        for at in 0..count {
            values[at] = self.operand(operands[at], operation.operand_type(at, ty));
        }
        let is_literal = |operand: &Operand| matches!(operand.kind, OperandKind::Bits(_));
        if ty.is_float()
            && operands.iter().all(is_literal)
            && let Some(bits) = self.fold_literals(builds, values, ty)
        {
            return self.func.bits(bits, ty);
        }
        let [a, b, _] = values;
        let usual = match count {
            1 => self.apply_to_one(builds, mode, a, ty),
            2 => self.apply_to_two(builds, mode, a, b, ty),
            _ => None,
        };
        usual.unwrap_or_else(|| self.apply_rarely(builds, mode, operands, values, ty, span))
    }

    /// Emits a load, a unary operation or a copy, whose operand and mode have been checked. For any
    /// other operation it emits nothing and returns `None`, and [`Self::operate`] is needed.
    #[inline(always)]
    pub fn apply_to_one(&mut self, builds: Builds, mode: Mode, a: Value, ty: Ty) -> Option<Value> {
        let (width, signed) = match builds {
            Builds::Load => (ty.width(), false),
            Builds::LoadSigned(width) => (width, width < ty.width()),
            Builds::LoadUnsigned(width) => (width, false),
            Builds::Unary(op) => return Some(self.instruct(Inst::Unary(op, a), ty)),
            Builds::Copy => {
                self.has_instructions = true;
                return Some(a);
            }
            _ => return None,
        };
        let load = Inst::Load {
            access: Access {
                width,
                signed,
                mode,
            },
            address: a,
            offset: 0,
        };
        Some(self.instruct(load, ty))
    }

    /// Works as [`Self::apply_to_one`] does, for a binary operation, a comparison or a store.
    #[inline(always)]
    pub fn apply_to_two(
        &mut self,
        builds: Builds,
        mode: Mode,
        a: Value,
        b: Value,
        ty: Ty,
    ) -> Option<Value> {
        Some(match builds {
            Builds::Binary(op) => self.instruct(Inst::Binary(op, a, b), ty),
            Builds::Compare(cond) => self.instruct(Inst::Compare(cond, a, b), ty),
            Builds::Store(width) => {
                let store = Inst::Store {
                    access: Access {
                        mode,
                        ..Access::plain(width)
                    },
                    value: a,
                    address: b,
                    offset: 0,
                };
                self.instruct(store, ty)
            }
            _ => return None,
        })
    }

    /// Emits an instruction of the input, after which the block can have no phi.
    #[inline(always)]
    pub(super) fn instruct(&mut self, inst: Inst, ty: Ty) -> Value {
        self.has_instructions = true;
        self.emit(inst, ty)
    }

    /// Returns the fixed slot for an `alloc` of a literal size. Returns `None` if the `alloc` is
    /// not in the entry block, or is too large.
    #[inline]
    pub fn fixed_alloc(&mut self, size: u64, align: u32, span: Span) -> Option<Value> {
        if size > GIB || self.block != self.func.entry() {
            return None;
        }
        self.has_instructions = true;
        Some(self.slot(size as u32, align, span))
    }

    /// Emits an operation that neither [`Self::apply_to_one`] nor [`Self::apply_to_two`] handles.
    /// `values` are the IR values of its operands.
    fn apply_rarely(
        &mut self,
        builds: Builds,
        mode: Mode,
        operands: &[Operand],
        values: [Value; 3],
        ty: Ty,
        span: Span,
    ) -> Value {
        let order = match mode {
            Mode::Atomic(order) => order,
            _ => Order::SeqCst,
        };
        let [a, b, c] = values;
        let inst = match builds {
            Builds::Overflows(overflow) => Inst::Overflows(overflow, a, b),
            Builds::Select => Inst::Select(a, b, c),
            Builds::Fma => Inst::Fma(a, b, c),
            Builds::Alloc(_) => Inst::Alloc(a),
            Builds::StackSave => Inst::StackSave,
            Builds::StackRestore => Inst::StackRestore(a),
            Builds::Fence => Inst::Fence(order),
            Builds::VaArg => Inst::VaArg(a),
            Builds::VaStart => {
                if !self.is_variadic {
                    let rule = "`vastart` needs a function whose parameters end with `...`";
                    self.fault(Fault::Rule(span, rule));
                }
                Inst::VaStart(a)
            }
            Builds::Blit => match self.constant_size(operands[2], "a `blit`'s size") {
                None | Some(0) => return a,
                Some(size) => Inst::Blit {
                    from: a,
                    to: b,
                    size,
                },
            },
            Builds::Atomic(update, width) => {
                let (expected, value, address) = match operands.len() {
                    3 => (a, b, c),
                    _ => (a, a, b),
                };
                if mode == Mode::Plain {
                    let rule = "this instruction needs `atomic` before it";
                    self.fault(Fault::Rule(span, rule));
                }
                let atomic = Inst::Atomic {
                    update,
                    width,
                    order,
                    expected,
                    value,
                    address,
                };
                let old = self.emit(atomic, Ty::int(width));
                match UnaryOp::conversion(Ty::int(width), ty).next() {
                    Some((op, _)) => Inst::Unary(op, old),
                    None => return old,
                }
            }
            Builds::Unary(_)
            | Builds::Binary(_)
            | Builds::Compare(_)
            | Builds::Copy
            | Builds::Load
            | Builds::LoadSigned(_)
            | Builds::LoadUnsigned(_)
            | Builds::Store(_) => unreachable!("{builds:?} is common"),
        };
        self.emit(inst, ty)
    }

    /// Reports any prefix, such as `volatile`, before an operation that does not access memory.
    pub fn refuse_mode(&mut self, mode: Mode, span: Span) {
        if mode != Mode::Plain {
            self.check_mode(Builds::Copy, mode, span, Ty::Void, Ty::Void);
        }
    }

    /// Checks that an operation allows a prefix such as `volatile` or `atomic`. `first` is the type
    /// of its first operand.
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
            Mode::Trapping if !is_load && !is_store => {
                "expected a load or a store after `trapping`"
            }
            Mode::Atomic(_)
                if !is_load
                    && !is_store
                    && !matches!(builds, Builds::Atomic(..) | Builds::Fence) =>
            {
                "expected a load, a store or an update such as `addw` after `atomic`"
            }
            Mode::Atomic(_)
                if [first, result]
                    .iter()
                    .any(|it| it.is_float() || it.is_vector()) =>
            {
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

    /// Evaluates a float operation on literals, rounding to nearest as for a literal. No later pass
    /// may fold an inexact result, since the program may run under another rounding mode.
    fn fold_literals(&self, builds: Builds, [a, b, _]: [Value; 3], ty: Ty) -> Option<u64> {
        let inst = match builds {
            Builds::Unary(op) => Inst::Unary(op, a),
            Builds::Binary(op) => Inst::Binary(op, a, b),
            _ => return None,
        };
        let known = |operand| self.func.as_bits(operand);
        in_default_float_mode(|| fold::inst(&self.func, inst, ty, Rounding::Nearest, known))
    }

    /// Returns a size that is a literal, or `None` for any other operand. A literal over the limit
    /// is a fault, whose message calls it `what`, and gives zero.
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
