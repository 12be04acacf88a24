//! Finds each temporary's type, and whether it needs a variable.
//!
//! Within a block, a use simply takes the value last assigned. That also serves a temporary that
//! only the entry block assigns. Any other whose value crosses from block to block needs `Get` and
//! `Set`.

use super::Reader;
use super::flow::{Flow, take_arguments};
use crate::base::{Id, IdVec};
use crate::front::syntax::{FunctionDef, Named, Operand, OperandKind, Problem, Span, Temp};
use crate::ir::{Block, Ty, Value, Var};

#[derive(Clone, Copy)]
pub(super) struct TempState {
    /// `Void` until it is assigned.
    pub ty: Ty,
    /// The assignment that settled the type.
    pub assignment: Span,
    /// An error about it has been reported, and more would be noise.
    pub is_faulty: bool,
    pub is_used: bool,
    is_assigned_after_entry: bool,
    /// Whether any block uses it before assigning it.
    is_carried: bool,
    is_carried_into_entry: bool,
    is_reassigned: bool,
    /// The block that last assigned it or, in lowering, fetched it.
    pub block: Option<Block>,
    /// In lowering, what it then held.
    pub value: Option<Value>,
    pub var: Option<Var>,
}

pub(super) type Temps = IdVec<Temp, TempState>;

impl TempState {
    fn unseen() -> TempState {
        TempState {
            ty: Ty::Void,
            assignment: Span::default(),
            is_faulty: false,
            is_used: false,
            is_assigned_after_entry: false,
            is_carried: false,
            is_carried_into_entry: false,
            is_reassigned: false,
            block: None,
            value: None,
            var: None,
        }
    }

    #[inline]
    pub fn needs_variable(&self) -> bool {
        if self.is_carried_into_entry {
            // With one assignment this is a sure mistake, which lowering reports on finding no value.
            return self.is_reassigned;
        }
        self.is_carried & self.is_assigned_after_entry
    }
}

pub(super) fn analyse(temps: &mut Temps, reader: &mut Reader, def: &FunctionDef, flow: &Flow) {
    temps.reset(def.temps.len(), TempState::unseen());
    for &temp in &def.damaged_temps {
        temps[temp].is_faulty = true;
    }
    let mut walk = Walk {
        temps,
        reader,
        block: Block::new(0),
    };
    for (&param, passed) in def.params.iter().zip(&def.passed[def.prototype.params]) {
        walk.assign(param, passed.ty());
    }
    let mut arguments = &flow.arguments[..];
    for (index, block) in def.blocks.iter().enumerate() {
        walk.block = Block::new(index);
        for phi in &def.phis[block.phis.clone()] {
            walk.assign(phi.result, phi.ty);
        }
        for statement in &def.statements[block.statements.clone()] {
            for operand in &def.operands[statement.operands] {
                walk.read(operand);
            }
            if let Some(result) = statement.result {
                walk.assign(result, statement.ty);
            }
        }
        if let Some(operand) = block.jump.operand() {
            walk.read(operand);
        }
        for argument in take_arguments(&mut arguments, walk.block) {
            walk.read(&argument.operand);
        }
    }
}

struct Walk<'a, 's> {
    temps: &'a mut Temps,
    reader: &'a mut Reader<'s>,
    block: Block,
}

impl Walk<'_, '_> {
    #[inline(always)]
    fn read(&mut self, operand: &Operand) {
        if let OperandKind::Temp(temp) = operand.kind {
            let state = &mut self.temps[temp];
            let is_carried = state.block != Some(self.block);
            state.is_used = true;
            state.is_carried |= is_carried;
            state.is_carried_into_entry |= is_carried & (self.block.index() == 0);
        }
    }

    #[inline(always)]
    fn assign(&mut self, temp: Named<Temp>, ty: Ty) {
        let state = &mut self.temps[temp.id];
        state.is_reassigned = state.block.replace(self.block).is_some();
        state.is_assigned_after_entry |= self.block.index() != 0;
        if state.ty == Ty::Void {
            (state.ty, state.assignment) = (ty, temp.span);
        } else if state.ty != ty {
            self.assign_other_type(temp, ty);
        }
    }

    /// A temporary that is assigned both words and longs is a word.
    #[cold]
    fn assign_other_type(&mut self, temp: Named<Temp>, ty: Ty) {
        let state = &mut self.temps[temp.id];
        match (state.ty, ty) {
            (Ty::Word, Ty::Long) => {}
            (Ty::Long, Ty::Word) => (state.ty, state.assignment) = (ty, temp.span),
            _ if state.is_faulty => {}
            (earlier, _) => {
                state.is_faulty = true;
                let name = temp.span.quote(self.reader.text);
                let message = format!("{name} is assigned as `{ty}`, but its type is `{earlier}`");
                let first = self.reader.log.place(state.assignment);
                let problem = Problem::new(temp.span, message).related(first, "assigned here");
                self.reader.log.error(|| problem);
            }
        }
    }
}
