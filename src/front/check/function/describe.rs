//! Records what the input tells debuggers about a function: positions, scopes and variables.
//!
//! A driver that may describe a temporary must have it *watched* from its first assignment on.
//! Each assignment and each read then leaves an [`Event`]. The IR is otherwise as it would have
//! been, so the same function serves for every level.

use super::{Checker, Fault, Temp};
use crate::front::syntax::Span;
use crate::image::{Description, Row, Scope, ScopeInfo, SourcePosition};
use crate::ir::{Block, Event, EventKind, Function, Home, Inst, Ty, Value};

/// Finding a scope's code takes a step for each scope around it, so nesting has a limit.
const DEEPEST_SCOPE: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Describing {
    /// The scopes that are open, with the innermost last.
    open: Vec<Scope>,
    /// The span of each variable's temporary.
    spans: Vec<Span>,
}

impl Describing {
    pub fn clear(&mut self) {
        self.open.clear();
        self.spans.clear();
    }
}

impl Checker {
    /// Gives the instructions that follow this position in the line table.
    pub fn move_to(&mut self, position: SourcePosition) {
        let scope = self.describing.open.last().copied();
        self.func.move_to(Row { position, scope });
    }

    pub fn begin_scope(&mut self, span: Span) {
        if self.describing.open.len() == DEEPEST_SCOPE {
            self.fault(Fault::Rule(span, "scopes can nest only 1024 deep"));
        }
        let parent = self.describing.open.last().copied();
        let scope = self
            .func
            .debug_mut()
            .scopes
            .push(ScopeInfo { parent, call: None });
        self.describing.open.push(scope);
        self.change_scope(EventKind::BeginScope);
    }

    pub fn end_scope(&mut self, span: Span) {
        if self.describing.open.pop().is_none() {
            self.fault(Fault::Rule(span, "there is no scope to end"));
        }
        self.change_scope(EventKind::EndScope);
    }

    fn change_scope(&mut self, kind: EventKind) {
        self.note(kind);
        if let Some(position) = self.func.position(self.func.loc) {
            self.move_to(position);
        }
    }

    /// Adds a variable to the current scope. `span` is where its temporary is named.
    pub fn describe(&mut self, mut description: Description, temp: Temp, span: Span) {
        description.scope = self.describing.open.last().copied();
        let home = Home::Temp(temp, Ty::Void, None);
        let variable = self.func.debug_mut().variables.push((description, home));
        self.describing.spans.push(span);
        self.note(EventKind::Describe(variable));
    }

    fn note(&mut self, kind: EventKind) {
        let index = if self.is_in_block {
            self.body.len() as u32
        } else {
            u32::MAX
        };
        self.note_at(self.block, index, kind);
    }

    fn note_at(&mut self, block: Block, index: u32, kind: EventKind) {
        let loc = self.func.loc;
        let event = Event {
            block,
            index,
            loc,
            kind,
        };
        self.func.debug_mut().events.push(event);
    }

    /// Records that a watched temporary has just been given `value`.
    #[cold]
    pub fn note_assignment(&mut self, temp: Temp, value: Value) {
        self.note(EventKind::Assign(temp, value));
    }

    /// Records that a watched temporary is read here and has `value`. Returns the operand to use.
    #[cold]
    pub fn note_read(&mut self, temp: Temp, value: Value) -> Value {
        self.note_read_at(temp, value, self.block, self.body.len())
    }

    pub(super) fn note_read_at(
        &mut self,
        temp: Temp,
        value: Value,
        block: Block,
        index: usize,
    ) -> Value {
        let copy = self.func.add(Inst::Copy(value), self.func.ty(value));
        self.func.debug_mut().read_count += 1;
        self.note_at(block, index as u32, EventKind::Read(temp, copy));
        copy
    }

    /// Tells each variable of a finished function about its temporary. Returns the faults in the
    /// descriptions.
    pub(super) fn settle_variables(&self, func: &mut Function) -> Vec<Fault> {
        let mut faults = Vec::new();
        let variables = func.debug.iter_mut().flat_map(|it| it.variables.iter_mut());
        for ((description, home), &span) in variables.zip(&self.describing.spans) {
            let Home::Temp(temp, ..) = *home else {
                continue;
            };
            let Some((ty, var)) = self.settled(temp) else {
                faults.push(Fault::About(span, "is never assigned".into()));
                continue;
            };
            *home = Home::Temp(temp, ty, var);
            let mistake = match description.ty.scalar_size() {
                _ if description.is_indirect && ty == Ty::Long => continue,
                _ if description.is_indirect => "is no long, and so cannot be an address".into(),
                Some(size) if size <= ty.bytes() => continue,
                Some(_) => format!("is too small for its variable, since its type is `{ty}`"),
                None => "cannot hold a structure or an array, but only its address".into(),
            };
            faults.push(Fault::About(span, mistake));
        }
        faults
    }
}
