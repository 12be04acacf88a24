//! Builds one function's IR, and checks each instruction as a *driver*, which is the text reader
//! or the builder, hands it over.
//!
//! The input is not in SSA form, as a temporary can be assigned again. [`temps`] turns each use of
//! one into an IR value, [`operate`] makes the operations that a row of the syntax table
//! describes, [`vector`] those on vectors, [`flow`] the blocks and terminators, and [`phis`] the
//! block parameters. Errors are collected as [`Fault`]s.

mod describe;
mod faults;
mod flow;
mod operate;
mod phis;
mod temps;
mod vector;

pub(crate) use crate::ir::Temp;
pub(crate) use faults::{Fault, suffixes};
pub(crate) use flow::LabelRef;
use temps::{Assignment, TempState};

use super::GIB;
use crate::base::{Id, IdVec, id};
use crate::front::syntax::{MOST_REPORTED, Span};
use crate::ir::{Block, Exit, Function, Inst, SigId, Symbol, Ty, UnaryOp, Value};

id! {
    /// The name of a block. A jump may use it before the block is defined.
    Label
}

/// An operand as the input has it, before the type that it must have is known.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub kind: OperandKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum OperandKind {
    Temp(Temp),
    /// An IR value, which must have the wanted type.
    Value(Value),
    /// An IR value that is truncated if it is a long and a word is wanted.
    Truncatable(Value),
    Bits(u64),
    Global(Symbol),
    ThreadLocal(Symbol),
    /// An operand whose error has already been reported.
    Faulty,
}

/// A record of a call, for the checks that need the whole module.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    /// The callee, if it is a global. [`Checker::call_values`] fills this in.
    pub callee: Option<Symbol>,
    pub signature: SigId,
    /// The span of the instruction's keyword.
    pub span: Span,
    pub callee_span: Span,
    pub is_tail: bool,
    /// The temporary that takes the result.
    pub result: Option<Temp>,
}

/// What the checks that need the whole module have to know about a function, besides its IR.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    pub calls: Vec<Call>,
    /// The total size of the fixed stack slots, in bytes.
    pub slot_size: u64,
    /// For each parameter, its span if it is used.
    pub used_params: Vec<Option<Span>>,
    /// The span of the first operand that any `ret` has.
    pub returned: Option<Span>,
    /// The span of the first root.
    pub root: Option<Span>,
}

/// The state of one function while it is read. After a fault the checker goes on, to find more, and
/// the IR that it builds is thrown away.
#[derive(Clone)]
pub(crate) struct Checker {
    pub func: Function,
    pub faults: Vec<Fault>,
    pub notes: Notes,
    /// The type of the function's result, if it has one.
    pub result: Option<Ty>,
    pub is_variadic: bool,
    /// Whether every temporary is [watched](describe), as text needs if it may describe any.
    pub is_watching: bool,
    /// The current block: the one being filled, or else the last one.
    block: Block,
    /// Whether the current block still lacks its terminator.
    is_in_block: bool,
    /// The instructions of the current block so far.
    body: Vec<Value>,
    /// Whether the current block has had any instruction but phis.
    has_instructions: bool,
    temps: IdVec<Temp, TempState>,
    /// The value that each block leaves in each temporary that it assigns, in block order.
    sets: Vec<Assignment>,
    /// The temporaries that have become IR variables, as their values cross between blocks.
    variables: Vec<Temp>,
    flow: flow::Flow,
    phis: phis::Phis,
    describing: describe::Describing,
    /// A buffer for the operands of a call, or the arguments of an edge.
    operands: Vec<Value>,
    /// Whether a guess about a temporary has proved wrong, so that the function must be read again.
    /// Only text needs guesses, as it does not declare its temporaries.
    needs_rereading: bool,
    /// Whether this is that second reading, in which every temporary's type is known.
    is_rereading: bool,
}

impl Checker {
    /// Returns a checker with a placeholder function, which [`Self::begin`] replaces.
    pub fn new() -> Checker {
        Checker {
            func: Function::new(Symbol::new(0), SigId::new(0)),
            faults: Vec::new(),
            notes: Notes::default(),
            result: None,
            is_variadic: false,
            is_watching: false,
            block: Block::new(0),
            is_in_block: false,
            body: Vec::new(),
            has_instructions: false,
            temps: IdVec::default(),
            sets: Vec::new(),
            variables: Vec::new(),
            flow: flow::Flow::default(),
            phis: phis::Phis::default(),
            describing: describe::Describing::default(),
            operands: Vec::new(),
            needs_rereading: false,
            is_rereading: false,
        }
    }

    /// Starts a function and opens its first block. If the last reading [needs
    /// rereading](Self::needs_rereading), this starts that function again, and keeps the types of
    /// its temporaries. `size` is an estimate of the number of instructions.
    pub fn begin(&mut self, symbol: Symbol, signature: SigId, size: usize) {
        self.is_rereading = std::mem::take(&mut self.needs_rereading);
        if !self.is_rereading {
            self.temps.clear();
        }
        self.temps.iter_mut().for_each(TempState::keep_only_type);
        self.func.reset(symbol, signature);
        self.func.reserve(size, size / 4);
        self.faults.clear();
        self.notes.calls.clear();
        self.notes.used_params.clear();
        self.notes.slot_size = 0;
        self.notes.returned = None;
        self.notes.root = None;
        self.sets.clear();
        self.variables.clear();
        self.body.clear();
        self.flow.clear();
        self.phis.clear();
        self.describing.clear();
        self.open_block(Span::NOWHERE);
        if self.is_rereading {
            self.restore_roots();
        }
        self.temps.reserve(size);
        self.sets.reserve(size);
    }

    /// Gives up the function, so that [`Self::begin`] starts a new one and does not reread it.
    pub fn abandon(&mut self) {
        self.needs_rereading = false;
        self.is_variadic = false;
    }

    /// Returns whether the driver must read the function again, and ignore the faults so far.
    pub fn needs_rereading(&self) -> bool {
        self.needs_rereading
    }

    /// Returns the current block: the one being filled, or else the last one.
    #[inline]
    pub fn block(&self) -> Block {
        self.block
    }

    /// Returns whether the current block still lacks its terminator.
    #[inline]
    pub fn is_in_block(&self) -> bool {
        self.is_in_block
    }

    /// Returns whether a further fault would be dropped.
    fn is_full(&self) -> bool {
        self.faults.len() >= MOST_REPORTED
    }

    /// Records an error, unless there are too many already.
    #[cold]
    pub fn fault(&mut self, fault: Fault) {
        if !self.is_full() {
            self.faults.push(fault);
        }
    }

    /// Adds a parameter to the function.
    pub fn add_param(&mut self, ty: Ty) -> Value {
        self.func.add_param(self.func.entry(), ty)
    }

    /// Appends an instruction to the entry block, whichever block is current.
    pub fn emit_on_entry(&mut self, inst: Inst, ty: Ty) -> Value {
        if self.is_in_block && self.block == self.func.entry() {
            return self.emit(inst, ty);
        }
        let value = self.func.add(inst, ty);
        self.func.append(self.func.entry(), value);
        value
    }

    /// Returns the address of a new fixed stack slot. It is a fault if the slots total over 1 GiB.
    pub fn slot(&mut self, size: u32, align: u32, span: Span) -> Value {
        // Clamping keeps the rounding from overflowing, and leaves a huge size over the limit.
        let size = size.min(GIB as u32 + 1).next_multiple_of(align);
        // Only the slot that crosses the limit is reported.
        let was_within = self.notes.slot_size <= GIB;
        self.notes.slot_size += u64::from(size);
        if was_within && self.notes.slot_size > GIB {
            self.fault(Fault::LargeFrame(span));
        }
        self.func.add_slot(size, align)
    }

    /// Appends an instruction to the current block.
    #[inline(always)]
    pub fn emit(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.func.add(inst, ty);
        self.body.push(value);
        value
    }

    pub fn undefined(&mut self, ty: Ty) -> Value {
        self.func.constant(Inst::Undefined, ty)
    }

    /// Returns the IR value of an operand as a `ty`. After a fault, that is an undefined value.
    #[inline(always)]
    pub fn operand(&mut self, operand: Operand, ty: Ty) -> Value {
        match operand.kind {
            OperandKind::Temp(temp) if self.is_watching => {
                self.watched_use(temp, operand.span, ty, (self.block, self.body.len()))
            }
            OperandKind::Temp(temp) => match self.cached_use(temp, ty) {
                Some(value) => value,
                None => self.use_in(temp, operand.span, ty, self.block),
            },
            OperandKind::Bits(bits) if ty != Ty::V128 => self.func.bits(bits, ty),
            OperandKind::Value(value) if self.func.ty(value) == ty => value,
            OperandKind::Global(symbol) if ty == Ty::Long => self.global(symbol),
            _ => self.uncommon_operand(operand, ty),
        }
    }

    /// Returns a constant, as [`Function::bits`] does, but is inlined into the readers' hot loops.
    #[inline(always)]
    pub fn bits(&mut self, bits: u64, ty: Ty) -> Value {
        self.func.constant(Inst::Bits(bits & ty.width().mask()), ty)
    }

    /// Returns the address of a global.
    #[inline(never)]
    pub fn global(&mut self, symbol: Symbol) -> Value {
        self.func.constant(Inst::Global(symbol, 0), Ty::Long)
    }

    /// Does the rest of [`Self::operand`]: thread-locals, truncations and mismatches. A symbol's
    /// address is a constant like any other, so it is converted to whatever scalar is wanted.
    #[cold]
    fn uncommon_operand(&mut self, Operand { kind, span }: Operand, ty: Ty) -> Value {
        let mut value = match kind {
            OperandKind::Bits(_) | OperandKind::Global(_) | OperandKind::ThreadLocal(_)
                if ty == Ty::V128 =>
            {
                self.fault(Fault::ConstantAsVector(span));
                return self.undefined(ty);
            }
            OperandKind::Global(symbol) => self.global(symbol),
            OperandKind::ThreadLocal(symbol) => self.emit(Inst::ThreadLocal(symbol), Ty::Long),
            OperandKind::Truncatable(value)
                if (self.func.ty(value), ty) == (Ty::Long, Ty::Word) =>
            {
                if let Some(bits) = self.func.as_bits(self.func.resolve(value)) {
                    return self.func.bits(bits, ty);
                }
                value
            }
            OperandKind::Value(value) | OperandKind::Truncatable(value) => {
                self.fault(Fault::Mismatch {
                    span,
                    wanted: ty,
                    found: self.func.ty(value),
                    assignment: None,
                });
                return self.undefined(ty);
            }
            // Only `Faulty` is left, since `operand` handles every temporary and valid literal.
            _ => return self.undefined(ty),
        };
        for (op, step_ty) in UnaryOp::conversion(Ty::Long, ty) {
            value = self.emit(Inst::Unary(op, value), step_ty);
        }
        value
    }

    /// Emits a call, and returns its value. Each argument comes with the type that it is passed as.
    /// A tail call ends the block, and returns `None`.
    pub fn call(
        &mut self,
        call: Call,
        callee: Operand,
        arguments: impl Iterator<Item = (Operand, Ty)>,
        result: Ty,
    ) -> Option<Value> {
        let mut values = std::mem::take(&mut self.operands);
        values.clear();
        values.push(self.operand(callee, Ty::Long));
        values.extend(arguments.map(|(operand, ty)| self.operand(operand, ty)));
        let value = self.call_values(call, &values, result);
        self.operands = values;
        value
    }

    /// Works as [`Self::call`] does, given `values`: the callee and then the arguments, which
    /// already have the types of the signature.
    #[inline(always)]
    pub fn call_values(&mut self, call: Call, values: &[Value], result: Ty) -> Option<Value> {
        self.has_instructions = true;
        let callee = match self.func[self.func.resolve(values[0])] {
            Inst::Global(symbol, _) => Some(symbol),
            _ => None,
        };
        self.notes.calls.push(Call { callee, ..call });
        let list = self.func.list(values);
        if call.is_tail {
            self.leave(Exit::TailCall(call.signature, list), &[]);
            return None;
        }
        Some(self.emit(Inst::Call(call.signature, list), result))
    }
}
