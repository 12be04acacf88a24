//! A function after instruction selection, in terms that every machine shares.
//!
//! It is still in SSA form. An instruction is known here only by its operands and clobbers; what
//! it does is the target's business. No flags or other hidden state live from one instruction to
//! the next, so moves may go anywhere.

use std::ops::Range;

use crate::base::{IdVec, List, Pool, id};
use crate::ir::analysis::Loop;
use crate::ir::{Inst, Loc, Slot, Symbol, Ty};
use crate::machine::{Class, PReg, RegSet, Size};

id! {
    /// A virtual register.
    VReg
}

id! {
    /// Blocks are numbered in a reverse postorder that keeps each loop together.
    Block
}

/// A value that can be made anew anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Constant {
    Bits(u64, Ty),
    Global(Symbol, i32),
    Slot(Slot, i32),
    /// The address of the jump table that a block ends with, until emission knows it as the next.
    Table(Block),
    /// An address among the function's literals.
    Literal(i32),
}

impl Constant {
    #[inline]
    pub fn class(self) -> Class {
        match self {
            Constant::Bits(_, ty) => Class::of(ty),
            _ => Class::Int,
        }
    }

    /// The constant that an instruction of the IR is, if it is one.
    #[inline]
    pub fn of(inst: Inst, ty: Ty) -> Option<Constant> {
        match inst {
            Inst::Bits(bits) => Some(Constant::Bits(bits, ty)),
            Inst::Undefined => Some(Constant::Bits(0, ty)),
            Inst::Global(symbol, offset) => Some(Constant::Global(symbol, offset)),
            Inst::Slot(slot, offset) => Some(Constant::Slot(slot, offset)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct VRegInfo {
    pub class: Class,
    pub size: Size,
    /// A constant has no definition: the allocator makes it where it is needed.
    pub constant: Option<Constant>,
}

/// When an instruction touches an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Read before anything is clobbered or any `Def` is written.
    Use,
    /// Read after that, so it shares its register with no definition or clobber.
    LateUse,
    Def,
    /// Written before the uses are read, so it shares with none of them, nor with a clobber.
    EarlyDef,
}

impl Role {
    #[inline]
    pub fn is_def(self) -> bool {
        matches!(self, Role::Def | Role::EarlyDef)
    }
}

/// Where an operand may be. A register that one operand is fixed to holds no unfixed operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constraint {
    Register,
    /// A use that may be read straight from its spill slot.
    Anywhere,
    /// A use that nothing reads: the value only has to be somewhere, and gains nothing by a register.
    Kept,
    /// A definition in any register, but cheapest in that of the instruction's first use.
    Tied,
    Fixed(PReg),
}

impl Constraint {
    #[inline]
    pub fn fixed(self) -> Option<PReg> {
        match self {
            Constraint::Fixed(reg) => Some(reg),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub vreg: VReg,
    pub role: Role,
    pub place: Constraint,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MachInst {
    /// In [`Function::operands`].
    pub operands: List,
    /// Registers that hold nothing afterwards, unless a fixed definition is there.
    pub clobbers: RegSet,
    /// A call's operands are all fixed.
    pub is_call: bool,
    /// It might be `setjmp`, so a slot that outlives it may be read again at any later time.
    pub may_return_twice: bool,
    /// Whether it touches the stack frame other than through its operands.
    pub needs_frame: bool,
    pub loc: Option<Loc>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockInfo {
    /// Positions in [`Function::insts`]. The last is the exit, which defines nothing that lives on.
    pub insts: List,
    /// In [`Function::params`]. The entry has none: its first instruction defines the function's.
    pub params: List,
    /// In [`Function::edges`].
    pub edges: List,
    /// In [`Function::preds`].
    pub preds: List,
    pub frequency: f32,
    pub innermost: Option<Loop>,
}

impl BlockInfo {
    /// Whether it can start with everything just where its one predecessor left it.
    #[inline]
    pub fn is_continuation(&self) -> bool {
        self.preds.len() == 1 && self.params.is_empty()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub from: Block,
    pub to: Block,
    /// In [`Function::args`].
    pub args: List,
    pub frequency: f32,
}

#[derive(Clone, Debug)]
pub(crate) struct LoopInfo {
    /// The header is the first.
    pub blocks: Range<Block>,
    pub insts: Range<usize>,
    /// How many levels of loops it holds.
    pub height: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub vregs: IdVec<VReg, VRegInfo>,
    pub insts: Vec<MachInst>,
    pub operands: Pool<Operand>,
    pub blocks: IdVec<Block, BlockInfo>,
    pub params: Pool<VReg>,
    pub edges: Pool<Edge>,
    /// `None` leaves the parameter undefined: whatever its location holds is then its value.
    pub args: Pool<Option<VReg>>,
    /// Positions in [`Function::edges`].
    pub preds: Pool<u32>,
    pub loops: IdVec<Loop, LoopInfo>,
}

impl Function {
    pub fn clear(&mut self) {
        self.vregs.clear();
        self.insts.clear();
        self.operands.clear();
        self.blocks.clear();
        self.params.clear();
        self.edges.clear();
        self.args.clear();
        self.preds.clear();
        self.loops.clear();
    }

    /// Makes room in an empty function, so that its vectors are not copied as they grow.
    pub fn reserve(&mut self, insts: usize, blocks: usize) {
        self.vregs.reserve(insts);
        self.insts.reserve(insts);
        self.operands.reserve(2 * insts);
        self.blocks.reserve(blocks);
        self.edges.reserve(2 * blocks);
    }

    /// Fills in each block's predecessors from the edges.
    pub fn link_preds(&mut self) {
        let edges = &self.edges[List::spanning(0..self.edges.len())];
        for edge in edges {
            let preds = &mut self.blocks[edge.to].preds;
            *preds = List::spanning(0..preds.len() + 1);
        }
        let mut rest = self.preds.collect(edges.iter().map(|_| 0));
        for block in self.blocks.iter_mut() {
            (block.preds, rest) = (rest.split_at(0).0, rest.split_at(block.preds.len()).1);
        }
        for (position, edge) in edges.iter().enumerate() {
            let preds = self.blocks[edge.to].preds.positions();
            self.preds[preds.end] = position as u32;
            self.blocks[edge.to].preds = List::spanning(preds.start..preds.end + 1);
        }
    }

    #[inline]
    pub fn operands(&self, inst: usize) -> &[Operand] {
        &self.operands[self.insts[inst].operands]
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.edges[self.blocks[block].edges]
    }

    #[inline]
    pub fn preds(&self, block: Block) -> impl Iterator<Item = &Edge> {
        self.preds[self.blocks[block].preds]
            .iter()
            .map(|&edge| &self.edges[edge as usize])
    }

    /// Each parameter of an edge's target, with its argument.
    #[inline]
    pub fn bindings(&self, edge: &Edge) -> impl Iterator<Item = (VReg, Option<VReg>)> {
        let params = self.params[self.blocks[edge.to].params].iter().copied();
        params.zip(self.args[edge.args].iter().copied())
    }

    pub fn headed_by(&self, block: Block) -> Option<&LoopInfo> {
        let innermost = self.blocks[block].innermost.map(|it| &self.loops[it]);
        innermost.filter(|it| it.blocks.start == block)
    }
}
