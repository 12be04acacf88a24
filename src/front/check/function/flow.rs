//! Labels and jumps. An edge leads to a label until the function ends, and only then learns
//! its block and its arguments.

use super::{Checker, Fault, Label, Operand, Temp, TempState};
use crate::base::{HashMap, Id, IdVec, List};
use crate::front::syntax::{Number, Span};
use crate::ir::{Block, Edge, Exit, Function, Inst, Ty, Value};

/// A label, where it is named.
pub(crate) type Target = (Label, Span);

#[derive(Clone, Default)]
pub(super) struct Flow {
    blocks: IdVec<Label, Option<Block>>,
    /// Where each block's label is.
    pub spans: IdVec<Block, Span>,
    /// Where each edge's label is.
    edge_spans: Vec<Span>,
    /// Something is missing, so a phi or a block that seems wrong may not be at fault.
    pub is_damaged: bool,
}

impl Flow {
    /// Leads each edge to the block of its label. It returns the labels that have none, or the first.
    fn resolve_edges(&self, func: &mut Function) -> Vec<Target> {
        let (entry, mut faulty) = (func.entry(), Vec::new());
        func.redirect_all(|position, label| {
            match self.blocks.get(label.index()) {
                Some(&Some(block)) if block != entry => return block,
                _ => faulty.push((Label::new(label.index()), self.edge_spans[position])),
            }
            entry
        });
        faulty
    }

    pub fn clear(&mut self) {
        self.blocks.clear();
        self.spans.clear();
        self.edge_spans.clear();
        self.is_damaged = false;
    }
}

impl Checker {
    /// Starts a block that no label names. The last one must have ended.
    #[inline(always)]
    pub fn open_block(&mut self, span: Span) {
        self.block = self.func.add_block(&[]);
        self.is_in_block = true;
        self.has_instructions = false;
        self.flow.spans.push(span);
    }

    /// Whether any block has been given a label.
    #[inline]
    pub fn is_labelled(&self) -> bool {
        !self.flow.blocks.is_empty()
    }

    /// Gives the block being filled its label.
    pub fn bind(&mut self, target: Target) {
        self.flow.spans[self.block] = target.1;
        self.define_label(target);
    }

    #[inline(always)]
    fn define_label(&mut self, (label, span): Target) {
        if self.flow.blocks.len() <= label.index() {
            self.flow.blocks.resize(2 * label.index() + 16, None);
        }
        let block = self.block;
        let first = *self.flow.blocks[label].get_or_insert(block);
        if first != block {
            self.flow.is_damaged = true;
            self.fault(Fault::DefinedTwice(span, self.flow.spans[first]));
        }
    }

    /// Starts the block of a label. The last one falls through to it, unless it has jumped.
    #[inline(always)]
    pub fn enter(&mut self, target: Target) {
        if self.is_in_block() {
            self.leave(Exit::Jump, &[target]);
        }
        self.open_block(target.1);
        self.define_label(target);
    }

    #[inline(always)]
    pub fn leave(&mut self, exit: Exit, targets: &[Target]) {
        if !std::mem::take(&mut self.is_in_block) {
            return;
        }
        let edges = targets.iter().map(|it| Edge {
            target: Block::new(it.0.index()),
            args: List::EMPTY,
        });
        for &(_, span) in targets {
            self.flow.edge_spans.push(span);
        }
        self.func.fill_block(self.block, &self.body, exit, edges);
        self.body.clear();
    }

    #[inline(always)]
    pub fn branch(&mut self, condition: Operand, targets: [Target; 2]) {
        let condition = self.operand(condition, Ty::Word);
        self.leave(Exit::Branch(condition), &targets);
    }

    pub fn switch(&mut self, index: Operand, ty: Ty, default: Target, cases: &[(Number, Target)]) {
        let (index, mut targets) = (self.operand(index, ty), vec![default]);
        let (mut edge_of, mut seen) = (HashMap::default(), HashMap::default());
        edge_of.insert(default.0, 0);
        let (mut keys, mut table) = (Vec::new(), Vec::new());
        for &(case, target) in cases {
            let key = *keys.push_mut(ty.width().signed(case.bits));
            if let Some(first) = seen.insert(key, case.span) {
                self.fault(Fault::RepeatedCase(case.span, key, first));
            }
            table.push(*edge_of.entry(target.0).or_insert_with(|| {
                targets.push(target);
                targets.len() as u32 - 1
            }));
        }
        let (block, table) = (self.block(), self.func.tables.push(table));
        self.func.sparse_switches.push((block, keys));
        self.leave(Exit::Switch(index, table), &targets);
    }

    pub fn ret(&mut self, operand: Option<Operand>) {
        let value = match (operand, self.result) {
            (None, None) => None,
            (None, Some(ty)) => Some(self.undefined(ty)),
            (Some(operand), Some(ty)) => {
                self.notes.returned.get_or_insert(operand.span);
                Some(self.operand(operand, ty))
            }
            (Some(operand), None) => {
                self.fault(Fault::NoResult(operand.span));
                None
            }
        };
        let values = self.func.list(value.as_slice());
        self.leave(Exit::Return(values), &[]);
    }

    pub fn halt(&mut self, code: Option<Number>) {
        if let Some(Number { bits, span }) = code {
            match u16::try_from(bits) {
                Ok(code) => self.func.set_trap_code(self.block(), code),
                Err(_) => self.fault(Fault::Rule(span, "a trap's code must be from 0 to 65535")),
            }
        }
        self.leave(Exit::Trap, &[]);
    }

    /// Ends the function. It is whole unless there are faults, or it needs rereading.
    pub fn finish(&mut self) {
        if self.is_in_block() && !self.flow.is_damaged {
            self.fault(Fault::NoJump(self.flow.spans[self.block()]));
        }
        self.leave(Exit::Trap, &[]);
        self.func.loc = None;
        for target in self.flow.resolve_edges(&mut self.func) {
            if self.find(target).is_some() {
                self.fault(Fault::ToFirstBlock(target.1));
            }
        }
        self.pass_arguments();
        set_variables(&self.sets, &self.temps, &mut self.func, &mut self.body);
        self.append_arguments();
        let is_guess = |&temp: &Temp| self.temps[temp].assignments == 0;
        self.needs_rereading |= !self.is_rereading && self.variables.iter().any(is_guess);
    }

    /// What [`Self::finish`] would make of a function with no phi and no guess, unless it would
    /// find a fault. The checker stays as it is.
    pub fn finished_copy(&self) -> Option<Function> {
        if self.is_in_block() {
            return None;
        }
        let mut func = Function::new(self.func.symbol, self.func.signature);
        func.copy_from(&self.func, self.sets.len());
        func.loc = None;
        if !self.flow.resolve_edges(&mut func).is_empty() {
            return None;
        }
        let mut body = Vec::with_capacity(func.values.len() + self.sets.len());
        set_variables(&self.sets, &self.temps, &mut func, &mut body);
        Some(func)
    }

    #[inline]
    pub(super) fn find(&mut self, (label, span): Target) -> Option<Block> {
        let block = self.flow.blocks.get(label.index()).copied().flatten();
        if block.is_none() {
            self.flow.is_damaged = true;
            if !self.is_full() {
                self.fault(Fault::UndefinedLabel(span, self.flow.spans.to_vec()));
            }
        }
        block
    }
}

/// Ends each block with what it leaves in the variables. `body` is an empty buffer.
fn set_variables(
    sets: &[(Temp, Block, Value)],
    temps: &IdVec<Temp, TempState>,
    func: &mut Function,
    body: &mut Vec<Value>,
) {
    if func.vars.is_empty() {
        return;
    }
    let of_variable = |&(temp, block, value): &(Temp, _, _)| Some((temps[temp].var?, block, value));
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
