//! Labels, jumps and phis. An edge leads to a label until the function ends, and only then learns
//! its block and its arguments.

use super::{Checker, Fault, Label, Operand, OperandKind, Temp};
use crate::base::{HashMap, Id, IdVec, List};
use crate::front::syntax::{Number, Span};
use crate::ir::{Block, Edge, Exit, Inst, Ty, Value};

/// A label, where it is named.
pub(crate) type Target = (Label, Span);

#[derive(Clone, Copy)]
struct Phi {
    block: Block,
    ty: Ty,
    span: Span,
}

#[derive(Clone, Copy)]
struct Arm {
    phi: usize,
    from: Target,
    operand: Operand,
}

#[derive(Clone, Default)]
pub(super) struct Flow {
    blocks: IdVec<Label, Option<Block>>,
    /// Where each block's label is.
    spans: IdVec<Block, Span>,
    /// Where each edge's label is.
    edge_spans: Vec<Span>,
    phis: Vec<Phi>,
    arms: Vec<Arm>,
    /// Something is missing, so a phi or a block that seems wrong may not be at fault.
    pub is_damaged: bool,
}

impl Flow {
    pub fn clear(&mut self) {
        self.blocks.clear();
        self.spans.clear();
        self.edge_spans.clear();
        self.phis.clear();
        self.arms.clear();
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
        self.flow.edge_spans.extend(targets.iter().map(|it| it.1));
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

    pub fn phi(&mut self, ty: Ty, span: Span, arms: &[(Target, Operand)]) -> Value {
        let block = self.block();
        if block == self.func.entry() || self.has_instructions {
            self.fault(Fault::Rule(
                span,
                match block == self.func.entry() {
                    true => "the first block cannot have a phi",
                    false => "a phi must come before the other instructions of its block",
                },
            ));
            return self.undefined(ty);
        }
        let phi = self.flow.phis.len();
        self.flow.phis.push(Phi { block, ty, span });
        (self.flow.arms).extend(
            arms.iter()
                .map(|&(from, operand)| Arm { phi, from, operand }),
        );
        self.func.add_param(block, ty)
    }

    /// Ends the function. It is whole unless there are faults, or it needs rereading.
    pub fn finish(&mut self) {
        if self.is_in_block() && !self.flow.is_damaged {
            self.fault(Fault::NoJump(self.flow.spans[self.block()]));
        }
        self.leave(Exit::Trap, &[]);
        self.func.loc = None;
        self.resolve_edges();
        let passed = self.find_arguments();
        if !self.func.vars.is_empty() {
            self.set_variables();
        }
        for (block, values) in passed {
            values
                .into_iter()
                .for_each(|value| self.func.append(block, value));
        }
    }

    /// Leads each edge to the block of its label.
    fn resolve_edges(&mut self) {
        let (entry, mut faulty) = (self.func.entry(), Vec::new());
        self.func.redirect_all(|position, label| {
            match self.flow.blocks.get(label.index()) {
                Some(&Some(block)) if block != entry => return block,
                _ => faulty.push((Label::new(label.index()), self.flow.edge_spans[position])),
            }
            entry
        });
        for target in faulty {
            if self.find(target).is_some() {
                self.fault(Fault::ToFirstBlock(target.1));
            }
        }
    }

    /// Ends each block with what it leaves in the variables.
    fn set_variables(&mut self) {
        let is_variable = |it: &(Temp, _, _)| self.temps[it.0].var.is_some();
        self.sets.retain(is_variable);
        for sets in self.sets.chunk_by(|a, b| a.1 == b.1) {
            let block = sets[0].1;
            self.body.extend_from_slice(self.func.body(block));
            for &(temp, _, value) in sets {
                if let Some(var) = self.temps[temp].var {
                    self.body
                        .push(self.func.add(Inst::Set(var, value), Ty::Void));
                }
            }
            self.func.set_body(block, &self.body);
            self.body.clear();
        }
        let is_guess = |&temp: &Temp| self.temps[temp].assignments == 0;
        self.needs_rereading |= !self.is_rereading && self.variables.iter().any(is_guess);
    }

    #[inline]
    fn find(&mut self, (label, span): Target) -> Option<Block> {
        let block = self.flow.blocks.get(label.index()).copied().flatten();
        if block.is_none() {
            self.flow.is_damaged = true;
            if !self.is_full() {
                self.fault(Fault::UndefinedLabel(span, self.flow.spans.to_vec()));
            }
        }
        block
    }

    /// Gives the edges their arguments, and returns what each block must compute for that.
    fn find_arguments(&mut self) -> Vec<(Block, Vec<Value>)> {
        if self.flow.phis.is_empty() {
            return Vec::new();
        }
        let (mut computed, mut args) = (Vec::new(), Vec::new());
        let mut arms = self.check_arms();
        arms.sort_by_key(|it| it.0);
        for of_block in arms.chunk_by(|a, b| a.0 == b.0) {
            let from = of_block[0].0;
            let mut edges: Vec<_> = self.func[from]
                .edges
                .positions()
                .map(|at| (self.func.edge(at).target, at))
                .collect();
            edges.sort_unstable();
            for arms in of_block.chunk_by(|a, b| a.1 == b.1) {
                args.clear();
                for &(_, _, operand, ty) in arms {
                    args.push(match operand.kind {
                        OperandKind::Temp(temp) => {
                            self.temps[temp].is_used = true;
                            self.fetch(temp, operand.span, ty, from)
                        }
                        _ => self.operand(operand, ty),
                    });
                }
                let first = edges.partition_point(|it| it.0 < arms[0].1);
                let leading = edges[first..].iter().take_while(|it| it.0 == arms[0].1);
                leading.for_each(|&(_, at)| self.func.set_args(at, &args));
            }
            if !self.body.is_empty() {
                computed.push((from, self.body.drain(..).collect()));
            }
        }
        computed
    }

    /// Each arm's source, its phi's block, its operand and its type.
    fn check_arms(&mut self) -> Vec<(Block, Block, Operand, Ty)> {
        let edges = |from| {
            self.func
                .edges(from)
                .iter()
                .map(move |edge| (edge.target, from))
        };
        let mut preds: Vec<_> = (self.func.blocks().flat_map(edges))
            .filter(|it| !self.func[it.0].params.is_empty())
            .collect();
        preds.sort_unstable();
        preds.dedup();
        let mut named_by = vec![usize::MAX; preds.len()];
        let (mut found, mut next) = (Vec::with_capacity(self.flow.arms.len()), 0);
        for index in 0..self.flow.phis.len() {
            let Phi {
                block: to,
                ty,
                span,
            } = self.flow.phis[index];
            let mut is_whole = !self.flow.is_damaged;
            while let Some(&arm) = self.flow.arms.get(next).filter(|it| it.phi == index) {
                next += 1;
                let Some(from) = self.find(arm.from) else {
                    is_whole = false;
                    continue;
                };
                found.push((from, to, arm.operand, ty));
                let fault = match preds.binary_search(&(to, from)) {
                    Ok(at) if std::mem::replace(&mut named_by[at], index) != index => continue,
                    Ok(_) => Fault::NamedTwice(arm.from.1),
                    Err(_) => Fault::NoEdge(arm.from.1, self.flow.spans[to]),
                };
                if std::mem::take(&mut is_whole) {
                    self.fault(fault);
                }
            }
            let mut own = (preds.partition_point(|it| it.0 < to)..preds.len())
                .take_while(|&at| preds[at].0 == to);
            if let Some(missed) = own.find(|&at| is_whole && named_by[at] != index) {
                self.fault(Fault::NoArm(
                    span,
                    self.flow.spans[preds[missed].1],
                    self.flow.spans[to],
                ));
            }
        }
        found
    }
}
