//! Builds one function's IR, instruction by instruction, and checks each as it comes.
//!
//! Within a block, a use of a temporary takes the value last assigned. Only one whose value crosses
//! from block to block becomes a variable, with `Get` at its uses and `Set` at the ends of blocks.

mod faults;
mod flow;
mod operate;
mod phis;

pub(crate) use faults::Fault;
pub(crate) use flow::Target;

use super::GIB;
use crate::base::{Id, IdVec, List, id};
use crate::front::syntax::{MOST_REPORTED, Span};
use crate::ir::{Block, Function, Inst, SigId, Symbol, Ty, UnaryOp, Value, Var};

id! {
    /// A value that can be assigned again.
    Temp
}

id! {
    /// The name of a block, which may come before the block does.
    Label
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub kind: OperandKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum OperandKind {
    Temp(Temp),
    /// With whether a long may stand for its low word.
    Value(Value, bool),
    Bits(u64),
    Global(Symbol),
    ThreadLocal(Symbol),
    /// It has been complained of already.
    Faulty,
}

#[derive(Clone, Copy)]
struct TempState {
    /// `Void` while nothing is known.
    ty: Ty,
    /// The assignment that settled the type.
    assignment: Span,
    assignments: u8,
    is_used: bool,
    /// It has been used as the address of a slot that nothing would assign again, and so every
    /// block can use `latest`.
    is_assumed_fixed: bool,
    /// An error about it has been reported, and more would be noise.
    is_faulty: bool,
    /// The block that last assigned or fetched it, and what it then held.
    latest: Option<(Block, Value)>,
    var: Option<Var>,
    /// The place of its last assignment in [`Checker::sets`], if it has had one.
    last_set: u32,
}

const UNSEEN: TempState = TempState {
    ty: Ty::Void,
    assignment: Span::NOWHERE,
    assignments: 0,
    is_used: false,
    is_assumed_fixed: false,
    is_faulty: false,
    latest: None,
    var: None,
    last_set: u32::MAX,
};

/// A call, for the checks that need the whole module.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub callee: Option<Symbol>,
    pub signature: SigId,
    /// Of the instruction, and of the callee.
    pub spans: [Span; 2],
    pub is_tail: bool,
    /// The temporary that takes the result.
    pub result: Option<Temp>,
}

/// What those checks need besides the IR.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    pub calls: Vec<Call>,
    pub slot_size: u64,
    /// Each parameter's place, if it is used.
    pub used_params: Vec<Option<Span>>,
    /// The first operand of a `ret`.
    pub returned: Option<Span>,
}

/// After a fault it goes on to find more, and what it builds is thrown away.
#[derive(Clone)]
pub(crate) struct Checker {
    pub func: Function,
    pub faults: Vec<Fault>,
    pub notes: Notes,
    pub result: Option<Ty>,
    pub is_variadic: bool,
    /// The block being filled, or else the last one.
    block: Block,
    /// The block has not had its jump yet.
    is_in_block: bool,
    body: Vec<Value>,
    has_instructions: bool,
    temps: IdVec<Temp, TempState>,
    /// What each block leaves in each temporary that it assigns, in the order of the blocks.
    sets: Vec<(Temp, Block, Value)>,
    /// The temporaries that have become variables.
    variables: Vec<Temp>,
    flow: flow::Flow,
    phis: phis::Phis,
    operands: Vec<Value>,
    /// A guess about a temporary was wrong. Only text makes any, as it declares none.
    needs_rereading: bool,
    /// This is that second reading, so every temporary's type is known.
    is_rereading: bool,
}

impl Checker {
    pub fn new() -> Checker {
        Checker {
            func: Function::new(Symbol::new(0), SigId::new(0)),
            faults: Vec::new(),
            notes: Notes::default(),
            result: None,
            is_variadic: false,
            block: Block::new(0),
            is_in_block: false,
            body: Vec::new(),
            has_instructions: false,
            temps: IdVec::default(),
            sets: Vec::new(),
            variables: Vec::new(),
            flow: flow::Flow::default(),
            phis: phis::Phis::default(),
            operands: Vec::new(),
            needs_rereading: false,
            is_rereading: false,
        }
    }

    /// Starts a function, in its first block. It is the same one again if the last reading asked.
    /// `size` is a guess at the number of its instructions.
    pub fn begin(&mut self, symbol: Symbol, signature: SigId, size: usize) {
        self.is_rereading = std::mem::take(&mut self.needs_rereading);
        if !self.is_rereading {
            self.temps.clear();
        }
        for state in self.temps.iter_mut() {
            (state.latest, state.var) = (None, None);
            state.is_assumed_fixed = false;
            state.last_set = UNSEEN.last_set;
            state.ty = if state.assignments == 0 {
                Ty::Void
            } else {
                state.ty
            };
        }
        self.func.reset(symbol, signature);
        self.func.reserve(size, size / 4);
        self.faults.clear();
        self.notes.calls.clear();
        self.notes.used_params.clear();
        (self.notes.slot_size, self.notes.returned) = (0, None);
        self.sets.clear();
        self.variables.clear();
        self.body.clear();
        self.flow.clear();
        self.phis.clear();
        self.open_block(Span::NOWHERE);
        self.temps.reserve(size);
        self.sets.reserve(size);
    }

    /// Gives up the function, so that [`Self::begin`] starts another whatever this one asked for.
    pub fn abandon(&mut self) {
        self.needs_rereading = false;
        self.is_variadic = false;
    }

    pub fn needs_rereading(&self) -> bool {
        self.needs_rereading
    }

    /// The block being filled, or else the last one.
    #[inline]
    pub fn block(&self) -> Block {
        self.block
    }

    #[inline]
    pub fn is_in_block(&self) -> bool {
        self.is_in_block
    }

    /// Whether a further fault would be dropped.
    fn is_full(&self) -> bool {
        self.faults.len() >= MOST_REPORTED
    }

    #[cold]
    pub fn fault(&mut self, fault: Fault) {
        if !self.is_full() {
            self.faults.push(fault);
        }
    }

    #[inline(always)]
    pub fn add_temp(&mut self, temp: Temp) {
        if temp.index() >= self.temps.len() {
            self.temps.push(UNSEEN);
        }
    }

    /// A temporary whose type is known, and about which nothing is guessed.
    pub fn declare(&mut self, ty: Ty, assignment: Span) -> Temp {
        self.temps.push(TempState {
            ty,
            assignment,
            assignments: 2,
            ..UNSEEN
        })
    }

    /// Whether this block has assigned or fetched it already.
    #[inline]
    pub fn is_at_hand(&self, temp: Temp) -> bool {
        self.temps[temp]
            .latest
            .is_some_and(|it| it.0 == self.block())
    }

    /// In the order of the blocks.
    pub fn assignments(&self) -> impl Iterator<Item = (Temp, Block)> {
        self.sets.iter().map(|it| (it.0, it.1))
    }

    pub fn is_used(&self, temp: Temp) -> bool {
        self.temps[temp].is_used
    }

    /// Says that a line could not be read. Nothing is said of what it may have done.
    pub fn damage(&mut self, assigned: Option<Temp>) {
        self.flow.is_damaged = true;
        assigned
            .into_iter()
            .for_each(|it| self.temps[it].is_faulty = true);
    }

    pub fn add_param(&mut self, ty: Ty) -> Value {
        self.func.add_param(self.func.entry(), ty)
    }

    /// Computes something of a parameter, before any block but the first can need it.
    pub fn emit_on_entry(&mut self, inst: Inst, ty: Ty) -> Value {
        if self.is_in_block && self.block == self.func.entry() {
            return self.emit(inst, ty);
        }
        let value = self.func.add(inst, ty);
        self.func.append(self.func.entry(), value);
        value
    }

    pub fn slot(&mut self, size: u32, align: u32, span: Span) -> Value {
        let (size, was_within) = (
            size.min(GIB as u32 + 1).next_multiple_of(align),
            self.notes.slot_size <= GIB,
        );
        self.notes.slot_size += u64::from(size);
        if was_within && self.notes.slot_size > GIB {
            self.fault(Fault::LargeFrame(span));
        }
        self.func.add_slot(size, align)
    }

    #[inline(always)]
    pub fn emit(&mut self, inst: Inst, ty: Ty) -> Value {
        let value = self.func.add(inst, ty);
        self.body.push(value);
        value
    }

    pub fn undefined(&mut self, ty: Ty) -> Value {
        self.func.constant(Inst::Undefined, ty)
    }

    /// Adds the next temporary and assigns it, faster than [`Self::add_temp`] and [`Self::assign`].
    #[inline(always)]
    pub fn assign_new(&mut self, temp: Temp, span: Span, value: Value, ty: Ty) {
        debug_assert!(temp.index() == self.temps.len() && !self.is_rereading);
        let (block, last_set) = (self.block, self.sets.len() as u32);
        self.sets.push((temp, block, value));
        self.temps.push(TempState {
            ty,
            assignment: span,
            assignments: 1,
            latest: Some((block, value)),
            last_set,
            ..UNSEEN
        });
    }

    #[inline(always)]
    pub fn assign(&mut self, temp: Temp, span: Span, mut value: Value, ty: Ty) {
        let mut state = &mut self.temps[temp];
        if state.ty == Ty::Void {
            (state.ty, state.assignment) = (ty, span);
        } else if state.ty != ty || state.assignments == 0 || state.is_assumed_fixed {
            value = self.reassign(temp, span, value, ty);
            state = &mut self.temps[temp];
        }
        state.assignments = state
            .assignments
            .saturating_add((!self.is_rereading).into());
        state.latest = Some((self.block, value));
        match self.sets.get_mut(state.last_set as usize) {
            // The first block keeps them all. If a variable that it gives a slot were printed with
            // one assignment, it would read back as the slot itself.
            Some((_, block, left)) if *block == self.block && *block != self.func.entry() => {
                *left = value
            }
            _ => {
                state.last_set = self.sets.len() as u32;
                self.sets.push((temp, self.block, value));
            }
        }
    }

    /// A temporary that is assigned both words and longs is a word.
    #[cold]
    fn reassign(&mut self, temp: Temp, span: Span, value: Value, ty: Ty) -> Value {
        let state = &mut self.temps[temp];
        self.needs_rereading |= std::mem::take(&mut state.is_assumed_fixed) && !self.is_rereading;
        match (state.ty, ty) {
            _ if state.assignments == 0 || (state.ty, ty) == (Ty::Long, Ty::Word) => {
                self.needs_rereading |= state.ty != ty && !self.is_rereading;
                (state.ty, state.assignment) = (ty, span);
            }
            _ if state.ty == ty => {}
            (Ty::Word, Ty::Long) => {
                return self.emit(Inst::Unary(UnaryOp::Truncate, value), Ty::Word);
            }
            _ if state.is_faulty => {}
            (earlier, _) => {
                let first = state.assignment;
                state.is_faulty = self.is_rereading;
                self.needs_rereading |= !self.is_rereading;
                self.fault(Fault::OtherType {
                    span,
                    ty,
                    earlier,
                    first,
                });
            }
        }
        value
    }

    #[inline(always)]
    pub fn operand(&mut self, operand: Operand, ty: Ty) -> Value {
        match operand.kind {
            OperandKind::Temp(temp) => match self.use_at_hand(temp, ty) {
                Some(value) => value,
                None => self.fetch(temp, operand.span, ty, self.block),
            },
            OperandKind::Bits(bits) => self.func.bits(bits, ty),
            OperandKind::Value(value, _) if self.func.ty(value) == ty => value,
            OperandKind::Global(symbol) if ty == Ty::Long => self.global(symbol),
            _ => self.uncommon_operand(operand, ty),
        }
    }

    /// Notes a use of a temporary, and gives its value if that takes no instruction.
    #[inline(always)]
    pub fn use_at_hand(&mut self, temp: Temp, ty: Ty) -> Option<Value> {
        let state = &mut self.temps[temp];
        state.is_used = true;
        let (block, value) = state.latest?;
        if state.ty == ty && (block == self.block || state.is_assumed_fixed) {
            return Some(value);
        }
        None
    }

    /// The value of a temporary as a `ty`, unless that might be a fault.
    #[inline(always)]
    pub fn valid_use(&mut self, temp: Temp, ty: Ty) -> Option<Value> {
        match self.use_at_hand(temp, ty) {
            Some(value) => Some(value),
            None => self.fetch_valid(temp, ty),
        }
    }

    #[inline(never)]
    fn fetch_valid(&mut self, temp: Temp, ty: Ty) -> Option<Value> {
        let state = &self.temps[temp];
        let has_type = state.ty == ty || (state.ty, ty) == (Ty::Long, Ty::Word);
        if state.latest.is_none() || !has_type {
            return None;
        }
        Some(self.fetch(temp, Span::NOWHERE, ty, self.block))
    }

    /// What a temporary holds at this point of `block`, or at its end if it is over.
    #[inline]
    fn fetch(&mut self, temp: Temp, span: Span, ty: Ty, block: Block) -> Value {
        let (state, is_entry) = (&mut self.temps[temp], block == self.func.entry());
        let value = match state.latest {
            Some((latest, value)) if latest == block => value,
            Some((latest, value))
                if latest == self.func.entry()
                    && state.assignments == 1
                    && matches!(self.func[value], Inst::Slot(..)) =>
            {
                state.is_assumed_fixed = true;
                value
            }
            None if state.assignments == 0 && self.is_rereading
                || is_entry && state.assignments < 2 =>
            {
                return self.misuse(temp, span, ty);
            }
            _ => {
                // It is assigned further down, most likely with the type that is wanted here.
                state.ty = if state.ty == Ty::Void { ty } else { state.ty };
                let held = state.ty;
                let var = *state.var.get_or_insert_with(|| {
                    self.variables.push(temp);
                    self.func.vars.push(held)
                });
                let value = self.emit(Inst::Get(var), held);
                self.temps[temp].latest = Some((block, value));
                value
            }
        };
        match (self.temps[temp].ty, ty) {
            (held, _) if held == ty => value,
            (Ty::Long, Ty::Word) => self.emit(Inst::Unary(UnaryOp::Truncate, value), ty),
            _ => self.misuse(temp, span, ty),
        }
    }

    #[cold]
    fn misuse(&mut self, temp: Temp, span: Span, wanted: Ty) -> Value {
        let state = self.temps[temp];
        self.needs_rereading |= !self.is_rereading;
        if self.is_rereading && !std::mem::replace(&mut self.temps[temp].is_faulty, true) {
            let (found, assignment) = (state.ty, Some(state.assignment));
            let assigned = self.temps.iter().filter(|it| it.assignments > 0);
            let fault = match state.latest {
                _ if self.is_full() => return self.undefined(wanted),
                _ if state.assignments == 0 => {
                    Fault::NeverAssigned(span, assigned.map(|it| it.assignment).collect())
                }
                None => Fault::NotYetAssigned(span, state.assignment),
                Some(_) => Fault::Mismatch {
                    span,
                    wanted,
                    found,
                    assignment,
                },
            };
            self.fault(fault);
        }
        self.undefined(wanted)
    }

    /// [`Function::bits`], inlined.
    #[inline(always)]
    pub fn bits(&mut self, bits: u64, ty: Ty) -> Value {
        self.func.constant(Inst::Bits(bits & ty.width().mask()), ty)
    }

    #[inline(never)]
    pub fn global(&mut self, symbol: Symbol) -> Value {
        self.func.constant(Inst::Global(symbol, 0), Ty::Long)
    }

    /// A symbol's address is bits like any other constant, so it can stand for any type.
    #[cold]
    fn uncommon_operand(&mut self, Operand { kind, span }: Operand, ty: Ty) -> Value {
        let mut value = match kind {
            OperandKind::Global(symbol) => self.global(symbol),
            OperandKind::ThreadLocal(symbol) => self.emit(Inst::ThreadLocal(symbol), Ty::Long),
            OperandKind::Value(value, true)
                if (self.func.ty(value), ty) == (Ty::Long, Ty::Word) =>
            {
                if let Some(bits) = self.func.as_bits(value) {
                    return self.func.bits(bits, ty);
                }
                value
            }
            OperandKind::Value(value, _) => {
                self.fault(Fault::Mismatch {
                    span,
                    wanted: ty,
                    found: self.func.ty(value),
                    assignment: None,
                });
                return self.undefined(ty);
            }
            _ => return self.undefined(ty),
        };
        for (op, ty) in UnaryOp::conversion(Ty::Long, ty) {
            value = self.emit(Inst::Unary(op, value), ty);
        }
        value
    }

    /// Each argument comes with the type that it is passed as.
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

    /// `values` are the callee and the arguments, and have the types of the signature.
    #[inline(always)]
    pub fn call_values(&mut self, call: Call, values: &[Value], result: Ty) -> Option<Value> {
        self.has_instructions = true;
        let callee = match self.func[values[0]] {
            Inst::Global(symbol, _) => Some(symbol),
            _ => None,
        };
        self.notes.calls.push(Call { callee, ..call });
        let list: List = self.func.list(values);
        if call.is_tail {
            self.leave(crate::ir::Exit::TailCall(call.signature, list), &[]);
            return None;
        }
        Some(self.emit(Inst::Call(call.signature, list), result))
    }
}
