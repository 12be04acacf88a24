//! Functions: their values, blocks and edges.

use std::ops::{Index, IndexMut};

use super::{Inst, Loc, SigId, Symbol, Ty, Value};
use crate::base::{HashMap, Id, IdVec, List, Pool, id};

id! {
    /// A basic block. The first is the entry, and no edge leads to it.
    Block
}

id! {
    /// Stack memory of a fixed size.
    Slot
}

id! {
    /// A value that can be assigned more than once, through `Get` and `Set`.
    Var
}

id! {
    /// The jump table of a switch.
    Table
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotInfo {
    pub size: u32,
    pub align: u32,
}

/// A way out of a block, with a value for each parameter of its target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub target: Block,
    pub args: List,
}

/// How a block ends. Two of its edges may have the same target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Jump,
    /// Takes the first edge if the word is not zero, else the second.
    Branch(Value),
    /// Takes the edge that the table gives for an unsigned index, or the first if it gives none.
    Switch(Value, Table),
    /// Until calls are lowered, one value or none; afterwards one for each piece of the plan.
    Return(List),
    Trap,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockData {
    pub params: List,
    pub body: List,
    pub exit: Exit,
    pub edges: List,
    /// The source position of the exit.
    pub loc: Option<Loc>,
}

impl BlockData {
    pub const EMPTY: BlockData = BlockData {
        params: List::EMPTY,
        body: List::EMPTY,
        exit: Exit::Trap,
        edges: List::EMPTY,
        loc: None,
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueData {
    pub inst: Inst,
    pub ty: Ty,
    /// `None` carries on the position of the code before it.
    pub loc: Option<Loc>,
}

/// Index it by a [`Value`] for the instruction, by a [`Block`] for its data, or by a [`List`] for
/// the values in it.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub symbol: Symbol,
    pub signature: SigId,
    /// Whether parameters, calls and returns have been split into their plans' pieces.
    pub calls_lowered: bool,
    /// Whether the input's copies and dead code have been removed.
    pub is_swept: bool,
    pub values: IdVec<Value, ValueData>,
    pub blocks: IdVec<Block, BlockData>,
    /// Holds parameters, bodies and arguments. No two lists overlap.
    pub lists: Pool<Value>,
    pub edges: Pool<Edge>,
    pub slots: IdVec<Slot, SlotInfo>,
    pub vars: IdVec<Var, Ty>,
    /// For each index of a switch, which of its block's edges to take.
    pub tables: IdVec<Table, Vec<u32>>,
    /// The position that new values are given.
    pub loc: Option<Loc>,
    /// The position of the prologue.
    pub first_loc: Option<Loc>,
    constants: HashMap<(Inst, Ty), Value>,
}

impl Function {
    /// A function with no blocks yet.
    pub fn new(symbol: Symbol, signature: SigId) -> Function {
        Function {
            symbol,
            signature,
            calls_lowered: false,
            is_swept: false,
            values: IdVec::default(),
            blocks: IdVec::default(),
            lists: Pool::default(),
            edges: Pool::default(),
            slots: IdVec::default(),
            vars: IdVec::default(),
            tables: IdVec::default(),
            loc: None,
            first_loc: None,
            constants: HashMap::default(),
        }
    }

    /// Moves the function out, and leaves one of the same name with no blocks.
    pub fn take(&mut self) -> Function {
        std::mem::replace(self, Function::new(self.symbol, self.signature))
    }

    /// Makes room in an empty function for about this many instructions and blocks.
    pub fn reserve(&mut self, insts: usize, blocks: usize) {
        self.values = IdVec::with_capacity(insts + insts / 3 + 8);
        self.lists = Pool::with_capacity(2 * insts + 16);
        self.blocks = IdVec::with_capacity(blocks);
        self.edges = Pool::with_capacity(blocks + blocks / 2);
        self.constants.reserve(insts / 8 + 6);
    }

    #[inline]
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Ty {
        self.values[value].ty
    }

    /// A new value, which the caller places in a block.
    #[inline]
    pub fn add(&mut self, inst: Inst, ty: Ty) -> Value {
        self.values.push(ValueData {
            inst,
            ty,
            loc: self.loc,
        })
    }

    /// The one value for a constant instruction.
    pub fn constant(&mut self, inst: Inst, ty: Ty) -> Value {
        let values = &mut self.values;
        let new = || {
            values.push(ValueData {
                inst,
                ty,
                loc: None,
            })
        };
        *self.constants.entry((inst, ty)).or_insert_with(new)
    }

    /// Whether this address has ever been a constant of the function.
    pub fn has_constant(&self, address: Inst) -> bool {
        self.constants.contains_key(&(address, Ty::Long))
    }

    /// The constant made of as many low bits as the type holds.
    #[inline]
    pub fn bits(&mut self, bits: u64, ty: Ty) -> Value {
        self.constant(Inst::Bits(bits & ty.width().mask()), ty)
    }

    #[inline]
    pub fn as_bits(&self, value: Value) -> Option<u64> {
        if let Inst::Bits(bits) = self[value] {
            Some(bits)
        } else {
            None
        }
    }

    /// A constant's bits as a signed number of its type's width.
    #[inline]
    pub fn as_signed(&self, value: Value) -> Option<i64> {
        self.as_bits(value)
            .map(|bits| self.ty(value).width().signed(bits))
    }

    /// The address of a new slot.
    pub fn add_slot(&mut self, size: u32, align: u32) -> Value {
        let slot = self.slots.push(SlotInfo { size, align });
        self.slot_address(slot, 0)
    }

    pub fn slot_address(&mut self, slot: Slot, offset: i32) -> Value {
        self.constant(Inst::Slot(slot, offset), Ty::Long)
    }

    /// The value behind any chain of copies.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Inst::Copy(original) = self[value] {
            value = original;
        }
        value
    }

    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        &self[self[block].params]
    }

    #[inline]
    pub fn body(&self, block: Block) -> &[Value] {
        &self[self[block].body]
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.edges[self[block].edges]
    }

    pub fn set_body(&mut self, block: Block, body: &[Value]) {
        self.blocks[block].body = self.lists.replace(self.blocks[block].body, body);
    }

    pub fn set_exit(&mut self, block: Block, exit: Exit, edges: &[Edge]) {
        self.blocks[block].exit = exit;
        self.blocks[block].edges = self.edges.replace(self.blocks[block].edges, edges);
    }

    pub fn set_jump(&mut self, block: Block, target: Block, args: List) {
        self.set_exit(block, Exit::Jump, &[Edge { target, args }]);
    }

    /// A new block with parameters of these types. It traps until it is given an exit.
    pub fn add_block(&mut self, params: &[Ty]) -> Block {
        let mut list = List::EMPTY;
        for &ty in params {
            let param = self.add(Inst::Param, ty);
            list = self.lists.append(list, param);
        }
        self.blocks.push(BlockData {
            params: list,
            loc: self.loc,
            ..BlockData::EMPTY
        })
    }

    pub fn param_types(&self, block: Block) -> Vec<Ty> {
        self.params(block)
            .iter()
            .map(|&param| self.ty(param))
            .collect()
    }

    pub fn edge_to(&mut self, target: Block, args: &[Value]) -> Edge {
        Edge {
            target,
            args: self.lists.add(args),
        }
    }

    /// Whether two edges do the same.
    pub fn is_same_edge(&self, a: Edge, b: Edge) -> bool {
        a.target == b.target && self[a.args] == self[b.args]
    }

    /// What `value` stands for on `edge`: its argument, if it is a parameter of the target.
    pub fn through(&self, edge: Edge, value: Value) -> Value {
        let params = if self[value] == Inst::Param {
            self.params(edge.target)
        } else {
            &[]
        };
        params
            .iter()
            .position(|&param| param == value)
            .map_or(value, |at| self[edge.args][at])
    }

    /// Adds a value to the end of a block's body.
    pub fn append(&mut self, block: Block, value: Value) {
        self.blocks[block].body = self.lists.append(self.blocks[block].body, value);
    }

    /// Replaces what a block's exit tests or returns, and the arguments on its edges.
    pub fn map_exit_operands(
        &mut self,
        block: Block,
        mut map: impl FnMut(&mut Function, Value) -> Value,
    ) {
        let mut returned = List::EMPTY;
        match self[block].exit {
            Exit::Branch(condition) => self[block].exit = Exit::Branch(map(self, condition)),
            Exit::Switch(index, table) => self[block].exit = Exit::Switch(map(self, index), table),
            Exit::Return(values) => returned = values,
            Exit::Jump | Exit::Trap => {}
        }
        returned
            .positions()
            .for_each(|at| self.lists[at] = map(self, self.lists[at]));
        for edge in self[block].edges.positions() {
            self.edges[edge]
                .args
                .positions()
                .for_each(|at| self.lists[at] = map(self, self.lists[at]));
        }
    }

    /// Replaces the operands of an instruction.
    #[inline]
    pub fn map_operands(
        &mut self,
        value: Value,
        mut map: impl FnMut(&mut Function, Value) -> Value,
    ) {
        match self[value] {
            Inst::Call(_, list) => list
                .positions()
                .for_each(|at| self.lists[at] = map(self, self.lists[at])),
            mut inst => {
                inst.for_each_inline_operand(|operand| *operand = map(self, *operand));
                self[value] = inst;
            }
        }
    }

    /// Drops the parameters of `block` that are not `kept`, and their arguments on the edges at
    /// these positions.
    pub fn retain_params(
        &mut self,
        block: Block,
        edges: impl Iterator<Item = usize>,
        kept: &[bool],
    ) {
        self.blocks[block].params = self
            .lists
            .retain(self.blocks[block].params, |at, _| kept[at]);
        for edge in edges {
            self.edges[edge].args = self.lists.retain(self.edges[edge].args, |at, _| kept[at]);
        }
    }

    /// Visits every operand in a block, those of its exit and edges included.
    #[inline]
    pub fn for_each_use(&self, block: Block, mut visit: impl FnMut(Value)) {
        self.body(block)
            .iter()
            .for_each(|&value| self[value].for_each_operand(&self.lists, &mut visit));
        self.for_each_exit_operand(block, &mut visit);
        self.edges(block)
            .iter()
            .flat_map(|edge| &self[edge.args])
            .for_each(|&arg| visit(arg));
    }

    /// Visits what a block's exit tests or returns, but not the arguments on its edges.
    #[inline]
    pub fn for_each_exit_operand(&self, block: Block, mut visit: impl FnMut(Value)) {
        match self[block].exit {
            Exit::Branch(value) | Exit::Switch(value, _) => visit(value),
            Exit::Return(list) => self[list].iter().for_each(|&value| visit(value)),
            Exit::Jump | Exit::Trap => {}
        }
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.values[value].inst
    }
}

impl IndexMut<Value> for Function {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.values[value].inst
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    #[inline]
    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Function {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block]
    }
}

impl Index<List> for Function {
    type Output = [Value];

    #[inline]
    fn index(&self, list: List) -> &[Value] {
        &self.lists[list]
    }
}
