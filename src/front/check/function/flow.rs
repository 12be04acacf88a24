//! Blocks, labels and terminators, and the steps that end a function.
//!
//! A jump may name a label before its block exists. So until the function ends, the `target` of
//! each edge holds the number of a label, and the edge has no arguments.

use super::temps::set_variables;
use super::{Checker, Fault, Label, Operand, Temp};
use crate::base::{HashMap, Id, IdVec, List};
use crate::front::syntax::{Number, Span};
use crate::ir::{Block, Edge, Exit, Function, Ty};

/// A label, with the span at which it is named.
pub(crate) type LabelRef = (Label, Span);

/// What is known of the labels of one function.
#[derive(Clone, Default)]
pub(super) struct Flow {
    /// The block of each label that has been defined.
    blocks: IdVec<Label, Option<Block>>,
    /// The span of each block's label.
    pub spans: IdVec<Block, Span>,
    /// The span of the label that each edge names, by the edge's position.
    edge_spans: Vec<Span>,
    /// Whether an earlier error may have lost a label or a terminator. Errors about the shape of
    /// the graph are then not reported, as they may be spurious.
    pub is_damaged: bool,
}

impl Flow {
    /// Points each edge at the block of its label. Returns the labels that are undefined or name
    /// the entry block, and points those edges at the entry block.
    fn resolve_edges(&self, func: &mut Function) -> Vec<LabelRef> {
        let entry = func.entry();
        let mut faulty = Vec::new();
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
    /// Starts a block that has no label. The previous block must have ended.
    #[inline(always)]
    pub fn open_block(&mut self, span: Span) {
        self.block = self.func.add_block(&[]);
        self.is_in_block = true;
        self.has_instructions = false;
        self.flow.spans.push(span);
    }

    /// Returns whether any block has been given a label.
    #[inline]
    pub fn is_labelled(&self) -> bool {
        !self.flow.blocks.is_empty()
    }

    /// Gives the current block a label. Text uses this for the entry block, which is already open.
    pub fn bind(&mut self, target: LabelRef) {
        self.flow.spans[self.block] = target.1;
        self.define_label(target);
    }

    /// Makes a label mean the current block. It is a fault if the label already means another.
    #[inline(always)]
    fn define_label(&mut self, (label, span): LabelRef) {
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

    /// Starts the block of a label. If the current block has no terminator, it falls through.
    #[inline(always)]
    pub fn enter(&mut self, target: LabelRef) {
        if self.is_in_block() {
            self.leave(Exit::Jump, &[target]);
        }
        self.open_block(target.1);
        self.define_label(target);
    }

    /// Ends the current block with a terminator whose edges lead to `targets`. It does nothing if
    /// the block has already ended.
    #[inline(always)]
    pub fn leave(&mut self, exit: Exit, targets: &[LabelRef]) {
        if !std::mem::take(&mut self.is_in_block) {
            return;
        }
        let edges = targets
            .iter()
            .map(|it| Edge::new(Block::new(it.0.index()), List::EMPTY));
        for &(_, span) in targets {
            self.flow.edge_spans.push(span);
        }
        self.func.fill_block(self.block, &self.body, exit, edges);
        self.body.clear();
    }

    /// Ends the block with a branch, to the first target if the word is not zero.
    #[inline(always)]
    pub fn branch(&mut self, condition: Operand, targets: [LabelRef; 2]) {
        let condition = self.operand(condition, Ty::Word);
        self.leave(Exit::Branch(condition), &targets);
    }

    /// Ends the block with a sparse switch on a `ty`. It has one edge for each distinct label, and
    /// the default's comes first.
    pub fn switch(
        &mut self,
        index: Operand,
        ty: Ty,
        default: LabelRef,
        cases: &[(Number, LabelRef)],
    ) {
        let index = self.operand(index, ty);
        let mut targets = vec![default];
        let mut edge_of = HashMap::from_iter([(default.0, 0)]);
        let mut seen = HashMap::default();
        let mut keys = Vec::new();
        let mut table = Vec::new();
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
        let table = self.func.tables.push(table);
        self.func.sparse_switches.push((self.block, keys));
        self.leave(Exit::Switch(index, table), &targets);
    }

    /// Ends the block with a return. Without an operand, any result is undefined.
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

    /// Ends the block with a trap, which may have a code for the host to read.
    pub fn halt(&mut self, code: Option<Number>) {
        if let Some(Number { bits, span }) = code {
            match u16::try_from(bits) {
                Ok(code) => self.func.set_trap_code(self.block(), code),
                Err(_) => self.fault(Fault::Rule(span, "a trap's code must be from 0 to 65535")),
            }
        }
        self.leave(Exit::Trap, &[]);
    }

    /// Ends the function. Its IR is then complete, unless it has faults or needs rereading.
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
        let is_unassigned = |&temp: &Temp| !self.temps[temp].is_assigned();
        self.needs_rereading |= !self.is_rereading && self.variables.iter().any(is_unassigned);
        if self.func.has_variables() {
            let mut func = self.func.take();
            for fault in self.settle_variables(&mut func) {
                self.fault(fault);
            }
            self.func = func;
        }
    }

    /// Returns the IR that [`Self::finish`] would make, and leaves the checker unchanged. Returns
    /// `None` if the last block has no terminator, or a label or a description is bad. The function must have no phis
    /// and only declared temporaries, as the builder's do.
    pub fn finished_copy(&self) -> Option<Function> {
        if self.is_in_block() {
            return None;
        }
        let mut func = Function::new(self.func.symbol, self.func.signature);
        func.copy_from(&self.func, self.sets.len());
        func.loc = None;
        if !self.flow.resolve_edges(&mut func).is_empty()
            || !self.settle_variables(&mut func).is_empty()
        {
            return None;
        }
        let mut body = Vec::with_capacity(func.values.len() + self.sets.len());
        set_variables(&self.sets, &self.temps, &mut func, &mut body);
        Some(func)
    }

    /// Returns the block of a label. An undefined label is a fault, and gives `None`.
    #[inline]
    pub(super) fn find(&mut self, (label, span): LabelRef) -> Option<Block> {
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
