//! Functions: their values, blocks and edges, and the ways to read them.

use std::ops::{Index, IndexMut};

use super::analysis::Analyses;
use super::constants::{Constants, Key};
use super::{Block, Cond, Debug, Inst, Loc, SigId, Slot, Symbol, Table, Ty, Value, Var};
use super::{Feedback, Heat, Share};
use crate::base::{Id, IdVec, List, Pool};

/// The size and the alignment of a stack slot, in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotInfo {
    pub size: u32,
    pub align: u32,
    /// The slot holds a variable that was too costly to put in SSA form, so promotion leaves it
    /// alone.
    pub is_demoted: bool,
    /// Escape analysis might find the slot [contained](super::analysis::contained_slots). Promotion
    /// clears this for the slots that are gone or that plainly escape, which spares most functions
    /// that analysis.
    pub may_be_contained: bool,
    /// When a garbage collector is shown the slot, if it holds a root. Such a slot is only loaded
    /// and stored, whole and as volatile.
    pub root: Option<Tracing>,
}

/// At which calls the stack maps list a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tracing {
    WhileLive,
    /// At every call. The function's entry makes the root zero.
    Always,
}

impl SlotInfo {
    /// Some front ends store past the end of a slot, which QBE tolerates. So slots grow to fit such
    /// stores, by up to this many bytes in one function.
    pub const MOST_GROWTH: u32 = 1 << 20;

    /// Makes the slot hold `end` bytes, if that much of the `growth` is left, and deducts it.
    pub fn grow_to(&mut self, end: u32, growth: &mut u32) {
        if let Some(rest) = growth.checked_sub(end.saturating_sub(self.size)) {
            self.size = self.size.max(end);
            *growth = rest;
        }
    }

    pub fn new(size: u32, align: u32) -> SlotInfo {
        SlotInfo {
            size,
            align,
            is_demoted: false,
            may_be_contained: true,
            root: None,
        }
    }
}

/// An edge of the control-flow graph, with an argument for each parameter of its target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub target: Block,
    pub args: List,
    /// How often the edge is taken, if a profile says so.
    pub share: Option<Share>,
}

impl Edge {
    /// Returns an edge of which no profile says anything.
    #[inline(always)]
    pub fn new(target: Block, args: List) -> Edge {
        let share = None;
        Edge {
            target,
            args,
            share,
        }
    }
}

/// A block's terminator. Two of a block's edges may have the same target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Jump,
    /// Takes the first edge if the word is not zero, else the second.
    Branch(Value),
    /// Takes the edge that the table gives for an unsigned index, or the first if it gives none.
    Switch(Value, Table),
    /// Returns the listed values. There is at most one until calls are lowered, and afterwards one
    /// for each [piece](crate::machine::abi) of the result.
    Return(List),
    /// Leaves the frame and then calls. The list is as for [`Inst::Call`].
    TailCall(SigId, List),
    Trap,
}

/// What the input says about inlining a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Inlining {
    #[default]
    ByBenefit,
    Always,
    Never,
}

/// A basic block. Its parameters and its body are lists of values.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockData {
    pub params: List,
    pub body: List,
    pub exit: Exit,
    pub edges: List,
    /// The source position of the exit.
    pub loc: Option<Loc>,
    /// The code that [`Exit::Trap`] reports to the host.
    pub trap_code: u16,
    /// The block is known to run rarely.
    pub is_cold: bool,
    /// The block heads a loop that the vectoriser has made, or the scalar loop that runs only the
    /// iterations which that one leaves over.
    pub is_vectorised: bool,
    /// `simplify` has seen the body, and no instruction has been added or given another operand
    /// since.
    pub is_simplified: bool,
}

impl BlockData {
    pub const EMPTY: BlockData = BlockData {
        params: List::EMPTY,
        body: List::EMPTY,
        exit: Exit::Trap,
        edges: List::EMPTY,
        loc: None,
        trap_code: 0,
        is_cold: false,
        is_vectorised: false,
        is_simplified: false,
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueData {
    pub inst: Inst,
    pub ty: Ty,
    /// The source position. `None` continues the position of the code before it.
    pub loc: Option<Loc>,
}

/// A function in SSA form.
///
/// Index it by a [`Value`] for the instruction, by a [`Block`] for its data, or by a [`List`] for
/// the values in it. Blocks, edges and lists change only through [the editor](super::editor).
#[derive(Clone)]
pub(crate) struct Function {
    pub symbol: Symbol,
    pub signature: SigId,
    /// Whether parameters, calls and returns have been split into the pieces that the ABI passes.
    pub calls_lowered: bool,
    /// Whether the input's copies and variables have been removed.
    pub is_swept: bool,
    pub values: IdVec<Value, ValueData>,
    pub(super) blocks: IdVec<Block, BlockData>,
    /// The pool of all parameters, bodies and arguments. No two lists overlap.
    pub(super) lists: Pool<Value>,
    pub(super) edges: Pool<Edge>,
    pub slots: IdVec<Slot, SlotInfo>,
    pub vars: IdVec<Var, Ty>,
    /// The variables that the input marks as roots, until they are given slots.
    pub roots: Vec<Var>,
    /// Whether any slot holds a [root](SlotInfo::root).
    pub has_root_slots: bool,
    /// The jump tables. Each entry says which of its block's edges a switch takes for that index.
    pub tables: IdVec<Table, Vec<u32>>,
    /// The input's switches, until they are lowered. For each, this has its block and the case
    /// value that each entry of its table stands for.
    pub sparse_switches: Vec<(Block, Vec<i64>)>,
    pub inlining: Inlining,
    /// What a profile says of the function as a whole, and its part in tiered compilation.
    pub feedback: Feedback,
    /// Remarks by passes, which a dump prints under their blocks.
    pub remarks: Vec<(Block, String)>,
    /// The source position that new values are given.
    pub loc: Option<Loc>,
    /// The source position of the prologue.
    pub first_loc: Option<Loc>,
    /// What each [`Loc`] stands for, and the variables. Most input has neither.
    pub debug: Option<Box<Debug>>,
    pub(super) constants: Constants,
    pub(super) analyses: Analyses,
}

impl Function {
    /// Returns a function with no blocks yet.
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
            roots: Vec::new(),
            has_root_slots: false,
            tables: IdVec::default(),
            sparse_switches: Vec::new(),
            inlining: Inlining::ByBenefit,
            feedback: Feedback::default(),
            remarks: Vec::new(),
            loc: None,
            first_loc: None,
            debug: None,
            constants: Constants::default(),
            analyses: Analyses::default(),
        }
    }

    /// Moves the function out, and leaves one of the same name with no blocks.
    pub fn take(&mut self) -> Function {
        std::mem::replace(self, Function::new(self.symbol, self.signature))
    }

    /// Makes this a new function with no blocks. It keeps its buffers.
    pub fn reset(&mut self, symbol: Symbol, signature: SigId) {
        let old = std::mem::replace(self, Function::new(symbol, signature));
        self.values = old.values.emptied();
        self.lists = old.lists.emptied();
        self.blocks = old.blocks.emptied();
        self.edges = old.edges.emptied();
        self.slots = old.slots.emptied();
        self.vars = old.vars.emptied();
        self.constants = old.constants;
        self.constants.reset(0);
    }

    /// Makes this a copy of `other` in its own buffers, with room for `more` instructions.
    pub fn copy_from(&mut self, other: &Function, more: usize) {
        let Function {
            symbol,
            signature,
            calls_lowered,
            is_swept,
            values,
            blocks,
            lists,
            edges,
            slots,
            vars,
            roots,
            has_root_slots,
            tables,
            sparse_switches,
            inlining,
            feedback,
            remarks,
            loc,
            first_loc,
            debug,
            constants,
            analyses,
        } = other;
        self.symbol = *symbol;
        self.signature = *signature;
        self.calls_lowered = *calls_lowered;
        self.is_swept = *is_swept;
        self.values.copy_from(values, more);
        self.blocks.copy_from(blocks, 0);
        // A body that grows moves to the end of the pool.
        self.lists
            .copy_from(lists, if more > 0 { lists.len() + more } else { 0 });
        self.edges.copy_from(edges, 0);
        self.slots.copy_from(slots, 0);
        self.vars.copy_from(vars, 0);
        self.roots.clone_from(roots);
        self.has_root_slots = *has_root_slots;
        self.tables.clone_from(tables);
        self.sparse_switches.clone_from(sparse_switches);
        self.inlining = *inlining;
        self.feedback.clone_from(feedback);
        self.remarks.clone_from(remarks);
        self.loc = *loc;
        self.first_loc = *first_loc;
        self.debug.clone_from(debug);
        self.constants.copy_from(constants);
        self.analyses.clone_from(analyses);
    }

    /// Makes room in an empty function for about this many instructions and blocks.
    pub fn reserve(&mut self, insts: usize, blocks: usize) {
        self.values.reserve(insts + insts / 2 + 8);
        self.lists.reserve(2 * insts + 16);
        self.blocks.reserve(blocks);
        self.edges.reserve(blocks + blocks / 2);
        self.constants.reset(insts / 6 + 12);
    }

    /// Returns a copy that takes as little memory as it can, for a function that has to wait.
    pub fn compact_copy(&self) -> Function {
        let mut copy = Function::new(self.symbol, self.signature);
        copy.copy_from(self, 0);
        copy.analyses = Analyses::default();
        copy
    }

    #[inline]
    pub fn entry(&self) -> Block {
        Block::new(0)
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Ty {
        self.values[value].ty
    }

    /// Adds an instruction, which the caller places in a block.
    #[inline(always)]
    pub fn add(&mut self, inst: Inst, ty: Ty) -> Value {
        self.values.push(ValueData {
            inst,
            ty,
            loc: self.loc,
        })
    }

    /// Renumbers the symbols and signatures of a function that was built apart from its
    /// module. A symbol that maps to `None` must have no use, and becomes zero.
    pub fn relocate(
        &mut self,
        symbols: &IdVec<Symbol, Option<Symbol>>,
        signatures: &IdVec<SigId, SigId>,
    ) {
        let has_id = |data: &&mut ValueData| {
            matches!(
                data.inst,
                Inst::Global(..) | Inst::ThreadLocal(_) | Inst::Call(..)
            )
        };
        for data in self.values.iter_mut().filter(has_id) {
            match &mut data.inst {
                Inst::Global(symbol, _) | Inst::ThreadLocal(symbol) => match symbols[*symbol] {
                    Some(moved) => *symbol = moved,
                    None => data.inst = Inst::Bits(0),
                },
                Inst::Call(signature, _) => *signature = signatures[*signature],
                _ => {}
            }
        }
        for data in self.blocks.iter_mut() {
            if let Exit::TailCall(signature, _) = &mut data.exit {
                *signature = signatures[*signature];
            }
        }
        // The keys of the constants have changed. An address that became zero is forgotten.
        self.constants.retain(|constant| {
            let ValueData { inst, ty, .. } = self.values[constant.value];
            let old = std::mem::replace(&mut constant.key, Key::of(inst, ty));
            constant.key.is_same_kind(old)
        });
    }

    /// Adds a slot, and returns its address.
    pub fn add_slot(&mut self, size: u32, align: u32) -> Value {
        let slot = self.slots.push(SlotInfo::new(size, align));
        self.slot_address(slot, 0)
    }

    pub fn slot_address(&mut self, slot: Slot, offset: i32) -> Value {
        self.constant(Inst::Slot(slot, offset), Ty::Long)
    }

    /// If `value` loads or stores the slot of a root, returns the slot, and the value of a store.
    #[inline]
    pub fn root_access(&self, value: Value) -> Option<(Slot, Option<Value>)> {
        let access = self[value].as_access()?;
        match self[access.address] {
            Inst::Slot(slot, _) if self.slots[slot].root.is_some() => Some((slot, access.stored)),
            _ => None,
        }
    }

    /// Returns the original value at the end of any chain of copies.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Inst::Copy(original) = self[value] {
            value = original;
        }
        value
    }

    /// Returns all blocks, whether they are reachable or not.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = Block> + use<> {
        (0..self.blocks.len()).map(Block::new)
    }

    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Returns one more than the highest position of an edge, to size a table of edges.
    pub fn edge_limit(&self) -> usize {
        self.edges.len()
    }

    /// Returns the edge at this position in the pool of all edges.
    #[inline]
    pub fn edge(&self, position: usize) -> Edge {
        self.edges[position]
    }

    /// Returns an argument of the edge at this position.
    #[inline]
    pub fn arg(&self, edge: usize, index: usize) -> Value {
        self[self.edges[edge].args][index]
    }

    /// Returns the value at one of a list's [positions](List::positions). This lets a pass edit the
    /// function while it walks a list.
    #[inline]
    pub fn at(&self, position: usize) -> Value {
        self.lists[position]
    }

    #[inline(always)]
    pub fn for_each_operand(&self, value: Value, visit: impl FnMut(Value)) {
        self[value].for_each_operand(&self.lists, visit)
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

    /// Returns the parameters of a block, and then its instructions.
    #[inline]
    pub fn defined_in(&self, block: Block) -> impl DoubleEndedIterator<Item = Value> {
        self.params(block).iter().chain(self.body(block)).copied()
    }

    pub fn param_types(&self, block: Block) -> Vec<Ty> {
        self.params(block).iter().map(|&it| self.ty(it)).collect()
    }

    /// If `block` branches on a comparison, returns the relation that holds along its edge number
    /// `edge`, with the two operands. A float ordering gives none on its false edge.
    #[inline]
    pub fn relation_on_edge(&self, block: Block, edge: usize) -> Option<(Cond, Value, Value)> {
        let Exit::Branch(condition) = self[block].exit else {
            return None;
        };
        let Inst::Compare(cond, a, b) = self[condition] else {
            return None;
        };
        Some((if edge == 0 { cond } else { cond.negated()? }, a, b))
    }

    /// Returns the position of the edge that a branch or switch takes, if `known` gives the value
    /// that it tests.
    #[inline]
    pub fn edge_taken(
        &self,
        block: Block,
        known: impl FnOnce(Value) -> Option<u64>,
    ) -> Option<usize> {
        let edge = match self[block].exit {
            Exit::Branch(condition) => usize::from(known(condition)? == 0),
            Exit::Switch(index, table) => {
                let entry = self.tables[table].get(known(index)? as usize);
                entry.map_or(0, |&it| it as usize)
            }
            _ => return None,
        };
        Some(self[block].edges.positions().start + edge)
    }

    /// Whether two edges have the same target and the same arguments.
    pub fn is_same_edge(&self, a: Edge, b: Edge) -> bool {
        a.target == b.target && self[a.args] == self[b.args]
    }

    /// Translates `value` back along `edge`: a parameter of the target becomes its argument, and
    /// any other value stays as it is.
    pub fn through(&self, edge: Edge, value: Value) -> Value {
        if self[value] != Inst::Param {
            return value;
        }
        let index = self.params(edge.target).iter().position(|&it| it == value);
        index.map_or(value, |index| self[edge.args][index])
    }

    /// Visits every operand in a block, those of its exit and edges included.
    #[inline]
    pub fn for_each_use(&self, block: Block, mut visit: impl FnMut(Value)) {
        for &value in self.body(block) {
            self.for_each_operand(value, &mut visit);
        }
        self.for_each_exit_operand(block, &mut visit);
        for edge in self.edges(block) {
            self[edge.args].iter().for_each(|&arg| visit(arg));
        }
    }

    /// Visits what a block's exit tests or returns, but not the arguments on its edges.
    #[inline]
    pub fn for_each_exit_operand(&self, block: Block, mut visit: impl FnMut(Value)) {
        match self[block].exit {
            Exit::Branch(value) | Exit::Switch(value, _) => visit(value),
            Exit::Return(list) | Exit::TailCall(_, list) => {
                self[list].iter().for_each(|&value| visit(value))
            }
            Exit::Jump | Exit::Trap => {}
        }
    }
}

/// These methods read what a profile says.
impl Function {
    /// Returns the part of its block's runs that each edge takes, if that has been measured.
    pub fn shares(&self, block: Block) -> Option<impl Iterator<Item = f32> + Clone> {
        let edges = self.edges(block);
        let weights = edges.iter().map(|it| it.share.map(Share::weight));
        let total: f32 = weights.clone().sum::<Option<f32>>()?;
        (edges.len() > 1).then(|| weights.flatten().map(move |it| it / total))
    }

    /// Returns one of those shares, by the edge's index in its block.
    pub fn share(&self, block: Block, edge: usize) -> Option<f32> {
        self.shares(block)?.nth(edge)
    }

    /// Returns the heat of a block, if the profile has the function.
    pub fn heat(&self, block: Block) -> Option<Heat> {
        let entry = self.feedback.heat?;
        Some(entry.times(self.settled_frequencies().blocks[block]))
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

impl Index<List> for Function {
    type Output = [Value];

    #[inline]
    fn index(&self, list: List) -> &[Value] {
        &self.lists[list]
    }
}
