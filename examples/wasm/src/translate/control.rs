//! Structured control flow.
//!
//! The values that a branch carries go through variables, for which qbers makes the phis. A label
//! gets its block and its variables from the first branch to it, so one with no branch is free.

use qbers::build::{Block, Value, Variable};
use wasmparser::{BlockType, BrTable, Operator};

use super::Translator;
use super::exceptions::Handler;
use super::stack::Operand;

/// An open `block`, `loop`, `if` or `try_table`, or the body of the function.
pub struct Frame {
    kind: Kind,
    /// The height of the operand stack, without the frame's parameters.
    height: usize,
    /// How many values a branch to this frame carries.
    arity: usize,
    /// Where such a branch goes, once there is one.
    label: Option<Block>,
    /// The variables in which it leaves the values.
    variables: Vec<Variable>,
    /// The handler that is in force outside the frame.
    outer_handler: Option<Handler>,
}

enum Kind {
    Block,
    Loop,
    /// The first arm of an `if`, with the block and the parameters of the second.
    Then(Block, Vec<Value>),
}

impl Translator<'_> {
    /// Returns the numbers of a frame's parameters and results.
    fn arities(&self, ty: BlockType) -> (usize, usize) {
        match ty {
            BlockType::Empty => (0, 0),
            BlockType::Type(_) => (0, 1),
            BlockType::FuncType(index) => {
                let ty = &self.module.types[index as usize];
                (ty.params().len(), ty.results().len())
            }
        }
    }

    fn open(&mut self, kind: Kind, parameters: usize, arity: usize) {
        self.frames.push(Frame {
            kind,
            height: self.stack.len() - parameters,
            arity,
            label: None,
            variables: Vec::new(),
            outer_handler: self.handler,
        });
    }

    pub fn begin_body(&mut self, results: usize) {
        self.open(Kind::Block, 0, results);
    }

    pub fn begin_block(&mut self, ty: BlockType) {
        let (parameters, results) = self.arities(ty);
        self.open(Kind::Block, parameters, results);
    }

    pub fn begin_loop(&mut self, ty: BlockType) {
        let (parameters, _) = self.arities(ty);
        self.open(Kind::Loop, parameters, parameters);
        let header = self.prepare_branch(0);
        self.arrive(header);
    }

    pub fn begin_if(&mut self, ty: BlockType) {
        let (parameters, results) = self.arities(ty);
        let condition = self.pop_condition();
        self.peek_list(parameters);
        let (then, otherwise) = (self.f.block(), self.f.block());
        self.branch(condition, then, otherwise);
        self.f.enter(then);
        let kind = Kind::Then(otherwise, self.list.clone());
        self.open(kind, parameters, results);
    }

    /// Starts the second arm of an `if`. It does nothing in any other kind of frame.
    pub fn begin_else(&mut self) {
        let Kind::Then(otherwise, ref mut parameters) = self.frame(0).kind else {
            return;
        };
        let parameters = std::mem::take(parameters);
        self.frame(0).kind = Kind::Block;
        if self.is_reachable {
            self.br(0);
        }
        self.resume_at(otherwise);
        self.push_all(parameters);
    }

    pub fn end(&mut self) {
        // A missing `else` is an empty one.
        self.begin_else();
        let frame = self.frame(0);
        if let (Kind::Block, Some(label)) = (&frame.kind, frame.label) {
            if self.is_reachable {
                self.prepare_branch(0);
            }
            self.arrive(label);
        }
        self.handler = self.frame(0).outer_handler;
        if self.frames.len() == 1 && self.is_reachable {
            self.ret();
        }
        self.frames.pop();
    }

    /// Passes over an operator that cannot be reached, and watches for the end of such code.
    pub fn skip(&mut self, operator: &Operator) {
        match operator {
            Operator::Block { .. }
            | Operator::Loop { .. }
            | Operator::If { .. }
            | Operator::TryTable { .. } => self.skipped_frames += 1,
            Operator::Else if self.skipped_frames == 0 => self.begin_else(),
            Operator::End if self.skipped_frames == 0 => self.end(),
            Operator::End => self.skipped_frames -= 1,
            _ => {}
        }
    }

    fn frame(&mut self, depth: u32) -> &mut Frame {
        let index = self.frames.len() - 1 - depth as usize;
        &mut self.frames[index]
    }

    /// Goes on in `block`, with the operand stack as the innermost frame found it.
    fn resume_at(&mut self, block: Block) {
        self.f.enter(block);
        self.is_reachable = true;
        let height = self.frame(0).height;
        self.stack.truncate(height);
    }

    /// Goes on at the innermost frame's label, with the values that branches carry there.
    fn arrive(&mut self, label: Block) {
        self.resume_at(label);
        for index in 0..self.frame(0).arity {
            let variable = self.frame(0).variables[index];
            let value = self.f.get(variable);
            self.push(value);
        }
    }

    /// Copies the values that a branch carries into the target's variables, and returns its label.
    ///
    /// That does no harm if the branch is then not taken: the variables are read only at the label,
    /// and every other way there sets them again.
    pub fn prepare_branch(&mut self, depth: u32) -> Block {
        let index = self.frames.len() - 1 - depth as usize;
        let arity = self.frames[index].arity;
        if arity > 0 {
            self.peek_list(arity);
            let variables = &mut self.frames[index].variables;
            for (at, &value) in self.list.iter().enumerate() {
                match variables.get(at) {
                    Some(&variable) => self.f.set(variable, value),
                    None => variables.push(self.f.variable(value)),
                }
            }
        }
        let label = &mut self.frames[index].label;
        *label.get_or_insert_with(|| self.f.block())
    }

    fn branch(&mut self, condition: Operand, yes: Block, no: Block) {
        let (yes, no) = condition.order(yes, no);
        self.f.branch(condition.value, yes, no);
    }

    pub fn br(&mut self, depth: u32) {
        let target = self.prepare_branch(depth);
        self.f.jump(target);
        self.is_reachable = false;
    }

    pub fn br_if(&mut self, depth: u32) {
        let condition = self.pop_condition();
        let target = self.prepare_branch(depth);
        let next = self.f.block();
        self.branch(condition, target, next);
        self.f.enter(next);
    }

    pub fn br_on_null(&mut self, depth: u32) {
        let reference = self.pop();
        self.push(reference);
        self.is_zero();
        self.br_if(depth);
        self.push(reference);
    }

    pub fn br_on_non_null(&mut self, depth: u32) {
        let reference = self.pop();
        // One copy is carried by the branch, and the other is its condition.
        self.push(reference);
        self.push(reference);
        self.br_if(depth);
        self.pop();
    }

    pub fn br_table(&mut self, table: &BrTable) {
        let index = self.pop();
        let mut cases = Vec::with_capacity(table.len() as usize);
        for (number, depth) in (0..).zip(table.targets()) {
            let depth = depth.expect("the operator has been validated");
            if depth != table.default() {
                cases.push((number, self.prepare_branch(depth)));
            }
        }
        let default = self.prepare_branch(table.default());
        self.f.switch(index, default, &cases);
        self.is_reachable = false;
    }

    pub fn ret(&mut self) {
        self.pop_list(self.frames[0].arity);
        self.f.ret_all(&self.list);
        self.is_reachable = false;
    }
}
