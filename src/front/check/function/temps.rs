//! Turns the uses of temporaries, which can be reassigned, into IR values.
//!
//! Each temporary caches the value that it was last given, and a use in the same block takes that
//! value directly. Only a temporary whose value crosses from one block to another becomes an IR
//! *variable*, with a `Get` at its first use in a block, and a `Set` at the end of each block that
//! assigns it. Building SSA from those is left to a later pass.
//!
//! A *root* is never cached, since any call may change it. Each use is a `Get`, and each assignment
//! is a `Set` in its place.
//!
//! Text does not declare its temporaries, so one reading has to guess three things:
//!
//! - A temporary is no root until a line says so.
//! - A temporary that is used before any assignment has the type that the use wants.
//! - A temporary that the entry block has assigned once, to a slot's address, is never assigned
//!   again. Every block can then use that address directly.
//!
//! If a guess proves wrong, or a use seems to be an error, then the function is read a second time.
//! That reading knows each temporary's type and how often it is assigned, so it never guesses.

use super::{Call, Checker, Fault, Temp};
use crate::base::{Id, IdVec};
use crate::front::syntax::Span;
use crate::ir::{Block, Function, Inst, Ty, UnaryOp, Value, Var};

const ROOT_IS_LONG: &str = "a root must be a long";

/// What the checker knows about one temporary.
#[derive(Clone, Copy)]
pub(super) struct TempState {
    /// The type, or `Void` while the temporary has been neither assigned nor used.
    ty: Ty,
    /// The span of the assignment that settled the type.
    assignment: Span,
    /// How many assignments the first reading has seen. Only none, one and more are told apart.
    assignments: u8,
    is_used: bool,
    /// Whether it is assumed to hold one slot's address for good, so that any block can use
    /// `latest`.
    is_assumed_fixed: bool,
    /// Whether an error about it has been reported, after which more would be noise.
    is_faulty: bool,
    is_root: bool,
    /// The block that last assigned or fetched it, and the value that it then held.
    latest: Option<(Block, Value)>,
    /// The variable that it has become, if its value crosses between blocks.
    var: Option<Var>,
    /// The index of its last assignment in [`Checker::sets`], or `u32::MAX` if there is none.
    last_set: u32,
}

const UNSEEN: TempState = TempState {
    ty: Ty::Void,
    assignment: Span::NOWHERE,
    assignments: 0,
    is_used: false,
    is_assumed_fixed: false,
    is_faulty: false,
    is_root: false,
    latest: None,
    var: None,
    last_set: u32::MAX,
};

impl TempState {
    pub fn is_assigned(&self) -> bool {
        self.assignments > 0
    }

    /// Prepares for a second reading: forgets the first one's IR, and any guessed type.
    pub fn keep_only_type(&mut self) {
        self.latest = None;
        self.var = None;
        self.is_assumed_fixed = false;
        self.last_set = UNSEEN.last_set;
        if !self.is_assigned() {
            self.ty = Ty::Void;
        }
    }
}

/// A temporary, a block that assigns it, and the value that it is given there.
pub(super) type Assignment = (Temp, Block, Value);

impl Checker {
    /// Adds a temporary, unless it is known. A new one must have the next id.
    #[inline(always)]
    pub fn add_temp(&mut self, temp: Temp) {
        if temp.index() >= self.temps.len() {
            self.temps.push(UNSEEN);
        }
    }

    /// Returns a new temporary of a known type. It counts as reassigned, so nothing is guessed.
    pub fn declare(&mut self, ty: Ty, assignment: Span) -> Temp {
        self.temps.push(TempState {
            ty,
            assignment,
            assignments: 2,
            ..UNSEEN
        })
    }

    /// Returns a new temporary that is a root.
    pub fn declare_root(&mut self, span: Span) -> Temp {
        let temp = self.declare(Ty::Long, span);
        self.mark_root(temp, span);
        temp
    }

    /// Makes a temporary a root. If it may already have been read past a call, the function must be
    /// read again.
    pub fn mark_root(&mut self, temp: Temp, span: Span) {
        self.notes.root.get_or_insert(span);
        let state = self.temps[temp];
        if state.is_root {
            return;
        } else if state.is_assigned() && state.ty != Ty::Long {
            return self.fault(Fault::Rule(span, ROOT_IS_LONG));
        }
        let precedes_assignment = |call: &Call| {
            call.result == Some(temp) || call.span.range().end <= state.assignment.range().start
        };
        let held = state.latest.filter(|&(block, _)| {
            (block == self.block && state.assignments == 1 && state.var.is_none())
                && self.notes.calls.last().is_none_or(precedes_assignment)
        });
        self.temps[temp] = TempState {
            ty: Ty::Long,
            assignment: span,
            assignments: 2,
            is_used: state.is_used,
            is_root: true,
            ..UNSEEN
        };
        self.add_root_variable(temp);
        match held {
            Some((_, value)) => self.assign_declared(temp, value),
            None => self.needs_rereading |= state.latest.is_some() || state.is_used,
        }
    }

    /// Gives a variable to each root that the first reading found. They go in the order of their
    /// `root` lines, since a description may name a temporary early, and must not change the code.
    pub(super) fn restore_roots(&mut self) {
        let mut roots = Vec::from_iter(self.temps.ids().filter(|&it| self.temps[it].is_root));
        roots.sort_by_key(|&it| self.temps[it].assignment.range().start);
        roots.into_iter().for_each(|it| self.add_root_variable(it));
    }

    fn add_root_variable(&mut self, temp: Temp) {
        let var = self.func.vars.push(Ty::Long);
        self.func.roots.push(var);
        self.temps[temp].var = Some(var);
    }

    /// Returns whether the current block has already assigned or fetched a temporary.
    #[inline]
    pub fn is_cached(&self, temp: Temp) -> bool {
        self.temps[temp].latest.is_some_and(|it| it.0 == self.block)
    }

    /// Returns each temporary with each block that assigns it, in block order.
    pub fn assignments(&self) -> impl Iterator<Item = (Temp, Block)> {
        self.sets.iter().map(|&(temp, block, _)| (temp, block))
    }

    pub fn is_used(&self, temp: Temp) -> bool {
        self.temps[temp].is_used
    }

    /// Notes that a line had a syntax error, so as to suppress the errors that its loss would
    /// cause. `assigned` is the temporary that the line began with.
    pub fn note_lost_line(&mut self, assigned: Option<Temp>) {
        self.flow.is_damaged = true;
        if let Some(temp) = assigned {
            self.temps[temp].is_faulty = true;
        }
    }

    /// Adds the next temporary and assigns it, faster than [`Self::add_temp`] and [`Self::assign`].
    #[inline(always)]
    pub fn assign_new(&mut self, temp: Temp, span: Span, value: Value, ty: Ty) {
        debug_assert!(temp.index() == self.temps.len() && !self.is_rereading);
        let last_set = self.sets.len() as u32;
        let block = self.block;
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

    /// Assigns a value of type `ty` to a temporary, and checks that against its other assignments.
    #[inline(always)]
    pub fn assign(&mut self, temp: Temp, span: Span, mut value: Value, ty: Ty) {
        let state = &mut self.temps[temp];
        if state.ty == Ty::Void {
            state.ty = ty;
            state.assignment = span;
        } else if state.ty != ty || state.assignments == 0 || state.is_assumed_fixed {
            value = self.reconcile(temp, span, value, ty);
        }
        let count = &mut self.temps[temp].assignments;
        *count = count.saturating_add((!self.is_rereading).into());
        if self.is_watching {
            self.note_assignment(temp, value);
        }
        self.assign_declared(temp, value);
    }

    /// Assigns a value that is known to have the temporary's type, with no check.
    #[inline(always)]
    pub fn assign_declared(&mut self, temp: Temp, value: Value) {
        let state = &mut self.temps[temp];
        state.latest = Some((self.block, value));
        match self.sets.get_mut(state.last_set as usize) {
            // Only a block's last assignment matters, but the entry block keeps them all. If a
            // variable that it sets to a slot's address were printed with a single assignment, it
            // would read back as that slot, and so give different code.
            Some((_, block, left)) if *block == self.block && *block != self.func.entry() => {
                *left = value
            }
            _ if state.is_root => self.assign_root(temp, value),
            _ => {
                state.last_set = self.sets.len() as u32;
                self.sets.push((temp, self.block, value));
            }
        }
    }

    #[cold]
    fn assign_root(&mut self, temp: Temp, value: Value) {
        let state = &mut self.temps[temp];
        state.latest = None;
        if let Some(var) = state.var {
            self.emit(Inst::Set(var, value), Ty::Void);
        }
    }

    /// Handles an assignment that meets a guess or an assignment of another type, and returns the
    /// value to assign. A temporary that is assigned both words and longs is a word.
    #[cold]
    fn reconcile(&mut self, temp: Temp, span: Span, value: Value, ty: Ty) -> Value {
        let state = &mut self.temps[temp];
        self.needs_rereading |= std::mem::take(&mut state.is_assumed_fixed) && !self.is_rereading;
        match (state.ty, ty) {
            _ if state.is_root => {
                self.fault(Fault::Rule(span, ROOT_IS_LONG));
                return self.undefined(Ty::Long);
            }
            _ if state.assignments == 0 || (state.ty, ty) == (Ty::Long, Ty::Word) => {
                self.needs_rereading |= state.ty != ty && !self.is_rereading;
                state.ty = ty;
                state.assignment = span;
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

    /// Notes a use of a temporary. Returns its value as a `ty`, or `None` if getting that needs an
    /// instruction or may be a fault.
    #[inline(always)]
    pub fn cached_use(&mut self, temp: Temp, ty: Ty) -> Option<Value> {
        let state = &mut self.temps[temp];
        state.is_used = true;
        let (block, value) = state.latest?;
        if state.ty == ty && (block == self.block || state.is_assumed_fixed) {
            return Some(value);
        }
        None
    }

    /// Notes a use of a temporary. Returns its value as a `ty`, or `None` if that may be a fault.
    #[inline(always)]
    pub fn valid_use(&mut self, temp: Temp, ty: Ty) -> Option<Value> {
        match self.cached_use(temp, ty) {
            Some(value) => Some(value),
            None => self.fetch_valid(temp, ty),
        }
    }

    /// Does the part of [`Self::valid_use`] that is not inlined.
    #[inline(never)]
    fn fetch_valid(&mut self, temp: Temp, ty: Ty) -> Option<Value> {
        let state = &self.temps[temp];
        let has_type = state.ty == ty || (state.ty, ty) == (Ty::Long, Ty::Word);
        if state.latest.is_none() && !state.is_root || !has_type {
            return None;
        }
        Some(self.use_in(temp, Span::NOWHERE, ty, self.block))
    }

    /// Notes a use of a temporary, and returns its value as a `ty` at this point of `block`, or at
    /// the end of `block` if that has ended. Any instruction that this needs goes to `self.body`.
    #[inline]
    pub(super) fn use_in(&mut self, temp: Temp, span: Span, ty: Ty, block: Block) -> Value {
        let entry = self.func.entry();
        let state = &mut self.temps[temp];
        state.is_used = true;
        let value = match state.latest {
            Some((latest, value)) if latest == block => value,
            Some((latest, value))
                if latest == entry
                    && state.assignments == 1
                    && matches!(self.func[self.func.resolve(value)], Inst::Slot(..)) =>
            {
                state.is_assumed_fixed = true;
                value
            }
            None if state.assignments == 0 && self.is_rereading
                || block == entry && state.assignments < 2 =>
            {
                return self.misuse(temp, span, ty);
            }
            _ => {
                if state.ty == Ty::Void {
                    // Its assignment comes later, most likely with the type that is wanted here.
                    state.ty = ty;
                }
                self.fetch(temp, block)
            }
        };
        match (self.temps[temp].ty, ty) {
            (held, _) if held == ty => value,
            (Ty::Long, Ty::Word) => self.emit(Inst::Unary(UnaryOp::Truncate, value), ty),
            _ => self.misuse(temp, span, ty),
        }
    }

    /// Works as [`Self::use_in`] does, and records the read, which is at this index of a block.
    #[cold]
    pub(super) fn watched_use(
        &mut self,
        temp: Temp,
        span: Span,
        ty: Ty,
        (block, index): (Block, usize),
    ) -> Value {
        let held = match self.temps[temp].ty {
            Ty::Long if ty == Ty::Word => Ty::Long,
            _ => ty,
        };
        let value = self.use_in(temp, span, held, block);
        let value = self.note_read_at(temp, value, block, index);
        if held == ty {
            return value;
        }
        self.emit(Inst::Unary(UnaryOp::Truncate, value), ty)
    }

    /// Returns a temporary's type and its variable, unless it is never assigned.
    pub(super) fn settled(&self, temp: Temp) -> Option<(Ty, Option<Var>)> {
        let state = &self.temps[temp];
        state.is_assigned().then_some((state.ty, state.var))
    }

    /// Returns each temporary that is assigned, with its type and a span that names it.
    pub fn assigned_temps(&self) -> impl Iterator<Item = (Temp, Ty, Span)> {
        let assigned = self.temps.entries().filter(|it| it.1.is_assigned());
        assigned.map(|(temp, state)| (temp, state.ty, state.assignment))
    }

    /// Returns the value that the last line has assigned to a temporary.
    pub fn just_assigned(&self, temp: Temp) -> Option<Value> {
        match (self.temps[temp].latest, self.body.last()) {
            (Some((_, value)), _) => Some(value),
            (None, Some(&last)) if let Inst::Set(_, value) = self.func[last] => Some(value),
            _ => None,
        }
    }

    /// Returns the value of a [declared](Self::declare) temporary in the current block.
    #[inline(always)]
    pub fn use_declared(&mut self, temp: Temp) -> Value {
        match self.temps[temp].latest {
            Some((block, value)) if block == self.block => value,
            _ => self.fetch(temp, self.block),
        }
    }

    /// Makes a temporary a variable unless it is one, and reads that for the rest of `block`.
    #[inline(always)]
    fn fetch(&mut self, temp: Temp, block: Block) -> Value {
        let state = &mut self.temps[temp];
        let held = state.ty;
        let var = *state.var.get_or_insert_with(|| {
            self.variables.push(temp);
            self.func.vars.push(held)
        });
        let value = self.emit(Inst::Get(var), held);
        let state = &mut self.temps[temp];
        if !state.is_root {
            state.latest = Some((block, value));
        }
        value
    }

    /// Handles a use of a temporary that has no value or has another type, and returns an undefined
    /// value. A first reading only asks for a second, which knows enough to report the error.
    #[cold]
    fn misuse(&mut self, temp: Temp, span: Span, wanted: Ty) -> Value {
        let state = self.temps[temp];
        self.needs_rereading |= !self.is_rereading;
        if self.is_rereading && !std::mem::replace(&mut self.temps[temp].is_faulty, true) {
            let assigned = self.temps.iter().filter(|it| it.is_assigned());
            let fault = match state.latest {
                _ if self.is_full() => return self.undefined(wanted),
                _ if !state.is_assigned() => {
                    Fault::NeverAssigned(span, assigned.map(|it| it.assignment).collect())
                }
                None if !state.is_root => Fault::NotYetAssigned(span, state.assignment),
                _ => Fault::Mismatch {
                    span,
                    wanted,
                    found: state.ty,
                    assignment: Some(state.assignment),
                },
            };
            self.fault(fault);
        }
        self.undefined(wanted)
    }
}

/// Appends to each block a `Set` for each of its assignments to a temporary that has become a
/// variable. `body` is an empty buffer.
pub(super) fn set_variables(
    sets: &[Assignment],
    temps: &IdVec<Temp, TempState>,
    func: &mut Function,
    body: &mut Vec<Value>,
) {
    if func.vars.is_empty() {
        return;
    }
    let of_variable = |&(temp, block, value): &Assignment| {
        let state = &temps[temp];
        Some((state.var.filter(|_| !state.is_root)?, block, value))
    };
    let mut sets = sets.iter().filter_map(of_variable);
    let mut next = sets.next();
    while let Some((_, block, _)) = next {
        body.extend_from_slice(func.body(block));
        while let Some((var, owner, value)) = next
            && owner == block
        {
            body.push(func.add(Inst::Set(var, value), Ty::Void));
            next = sets.next();
        }
        func.set_body(block, body);
        body.clear();
    }
}
