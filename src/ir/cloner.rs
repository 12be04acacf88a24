//! Copies blocks, within a function or from another one.

use super::{Block, Edge, Exit, Function, Inst, Slot, Value};
use crate::base::{Id, List, Reused, reused};

/// A map from the ids of originals to the ids of their copies.
struct Renaming<I: Id> {
    copies: Reused<Vec<Option<I>>>,
    /// The originals that have a copy, so that clearing costs no more than the copying did.
    renamed: Reused<Vec<I>>,
}

impl<I: Id> Renaming<I> {
    #[inline]
    fn get(&self, original: I) -> Option<I> {
        *self.copies.get(original.index())?
    }

    #[inline(always)]
    fn set(&mut self, original: I, copy: I) -> I {
        if self.copies.len() <= original.index() {
            self.grow(original.index() + 256);
        }
        self.renamed.push(original);
        *self.copies[original.index()].insert(copy)
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        let more = length - self.copies.len();
        self.renamed.reserve(more);
        self.copies.resize(length, None);
    }

    fn clear(&mut self) {
        for original in self.renamed.drain(..) {
            self.copies[original.index()] = None;
        }
    }
}

/// Copies blocks and instructions, and makes each copy use the copies of its operands.
///
/// Within one function, a value or block that has not been copied stands for itself. From another
/// function, such a value must be a constant, and is interned anew. So definitions must be copied
/// before their uses.
pub(crate) struct Cloner<'a> {
    /// The function to copy from. `None` means the function that is being added to.
    source: Option<&'a Function>,
    values: Renaming<Value>,
    blocks: Renaming<Block>,
    slots: Renaming<Slot>,
    scratch: Reused<Vec<Value>>,
    edges: Reused<Vec<Edge>>,
}

impl<'a> Cloner<'a> {
    pub fn new() -> Self {
        Cloner {
            source: None,
            values: Renaming {
                copies: reused!(Vec<Option<Value>>),
                renamed: reused!(Vec<Value>),
            },
            blocks: Renaming {
                copies: reused!(Vec<Option<Block>>),
                renamed: reused!(Vec<Block>),
            },
            slots: Renaming {
                copies: reused!(Vec<Option<Slot>>),
                renamed: reused!(Vec<Slot>),
            },
            scratch: reused!(Vec<Value>),
            edges: reused!(Vec<Edge>),
        }
    }

    /// Forgets all copies made so far, and starts to copy from `source`.
    pub fn restart(&mut self, source: Option<&'a Function>) {
        self.source = source;
        self.values.clear();
        self.blocks.clear();
        self.slots.clear();
    }

    /// Makes later copies use `copy` wherever their originals use `original`.
    #[inline]
    pub fn rename(&mut self, original: Value, copy: Value) {
        self.values.set(original, copy);
    }

    /// Makes edges that are copied later lead to `copy` if their originals lead to `original`.
    pub fn rename_block(&mut self, original: Block, copy: Block) {
        self.blocks.set(original, copy);
    }

    /// Returns the block that stands for `original` in the copy.
    #[inline]
    pub fn block(&self, original: Block) -> Block {
        self.blocks.get(original).unwrap_or(original)
    }

    /// Returns the value that stands for `original` in the copy.
    #[inline(always)]
    pub fn value(&mut self, func: &mut Function, original: Value) -> Value {
        match (self.values.get(original), self.source) {
            (None, Some(source)) => self.constant(func, source, original),
            (copy, _) => copy.unwrap_or(original),
        }
    }

    /// Returns the copy of a value, if one has been made.
    pub fn copy_of(&self, original: Value) -> Option<Value> {
        self.values.get(original)
    }

    /// Returns the copy of another function's slot, if the copied code has named it.
    pub fn copy_of_slot(&self, original: Slot) -> Option<Slot> {
        self.slots.get(original)
    }

    /// Interns a constant of another function. A slot's address gets a new slot.
    fn constant(&mut self, func: &mut Function, source: &Function, original: Value) -> Value {
        let mut constant = source[original];
        if let Some(bits) = source.as_lanes(original) {
            let copy = func.lanes(bits, source.ty(original));
            return self.values.set(original, copy);
        } else if let Inst::Slot(slot, _) = &mut constant {
            let known = self.slots.get(*slot);
            func.has_root_slots |= source.slots[*slot].root.is_some();
            *slot = known
                .unwrap_or_else(|| self.slots.set(*slot, func.slots.push(source.slots[*slot])));
        }
        self.values
            .set(original, func.constant(constant, source.ty(original)))
    }

    /// Returns a new list of the values that stand for those in `list`.
    #[inline(always)]
    pub fn list(&mut self, func: &mut Function, list: List) -> List {
        if list.is_empty() {
            List::EMPTY
        } else {
            self.full_list(func, list)
        }
    }

    fn full_list(&mut self, func: &mut Function, list: List) -> List {
        self.scratch.clear();
        for at in list.positions() {
            let copy = self.value(func, self.source.unwrap_or(func).at(at));
            self.scratch.push(copy);
        }
        func.list(&self.scratch)
    }

    /// Adds an empty block with the same parameters as `original`. Copied edges do not lead there
    /// until it is [renamed](Self::rename_block).
    pub fn empty_block(&mut self, func: &mut Function, original: Block) -> Block {
        let copy = func.add_block(&[]);
        func.blocks[copy].is_cold = self.source.unwrap_or(func)[original].is_cold;
        for at in self.source.unwrap_or(func)[original].params.positions() {
            let source = self.source.unwrap_or(func);
            let param = source.at(at);
            let ty = source.ty(param);
            self.values.set(param, func.add_param(copy, ty));
        }
        copy
    }

    /// Copies an instruction. The caller places the copy in a block.
    #[inline(always)]
    pub fn inst(&mut self, func: &mut Function, original: Value) -> Value {
        let mut data = self.source.unwrap_or(func).values[original];
        match &mut data.inst {
            Inst::Call(_, operands) => *operands = self.list(func, *operands),
            inst => inst.for_each_inline_operand(|it| *it = self.value(func, *it)),
        }
        self.values.set(original, func.values.push(data))
    }

    /// Gives `copy` the terminator and the edges of `original`.
    pub fn exit(&mut self, func: &mut Function, original: Block, copy: Block) {
        let data = self.source.unwrap_or(func)[original];
        let exit = match data.exit {
            Exit::Branch(condition) => Exit::Branch(self.value(func, condition)),
            Exit::Switch(index, table) => {
                let table = self
                    .source
                    .map_or(table, |it| func.tables.push(it.tables[table].clone()));
                Exit::Switch(self.value(func, index), table)
            }
            Exit::Return(values) => Exit::Return(self.list(func, values)),
            Exit::TailCall(signature, operands) => {
                Exit::TailCall(signature, self.list(func, operands))
            }
            Exit::Jump | Exit::Trap => data.exit,
        };
        self.edges.clear();
        for at in data.edges.positions() {
            let edge = self.source.unwrap_or(func).edge(at);
            let edge = Edge {
                target: self.block(edge.target),
                args: self.list(func, edge.args),
                share: edge.share,
            };
            self.edges.push(edge);
        }
        func.set_exit(copy, exit, &self.edges);
        func.set_exit_loc(copy, data.loc);
        func.set_trap_code(copy, data.trap_code);
    }

    /// Gives `copy` the body, the terminator and the edges of `original`.
    pub fn fill(&mut self, func: &mut Function, original: Block, copy: Block) {
        let body = self.source.unwrap_or(func)[original].body.positions();
        let mut copies = reused!(Vec<Value>);
        copies.extend(body.map(|at| self.inst(func, self.source.unwrap_or(func).at(at))));
        func.set_body(copy, &copies);
        self.exit(func, original, copy);
    }
}
