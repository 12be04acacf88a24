//! The machine function: what instruction selection makes, and register allocation reads.
//!
//! It is still in SSA form, with block parameters. An instruction is known here only by its
//! operands and clobbers, and the generator keeps its opcode in a parallel vector. No flags or
//! other hidden state live from one instruction to the next, so a move may go between any two.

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
    /// A basic block. Blocks are numbered in a reverse postorder that keeps each loop together.
    Block
}

id! {
    /// A constant vector, as an index into [`Function::vectors`].
    VectorId
}

/// A value that can be rematerialised anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Constant {
    Bits(u64, Ty),
    /// A symbol's address, plus an offset.
    Global(Symbol, i32),
    /// A stack slot's address, plus an offset.
    Slot(Slot, i32),
    /// The address of the jump table of this block's switch. Emission turns it into a `Literal`.
    Table(Block),
    /// The address at this offset in the function's read-only literals.
    Literal(i32),
    /// A vector. Its bits are kept apart, so that they do not make every constant larger.
    Vector(VectorId),
}

impl Constant {
    #[inline]
    pub fn class(self) -> Class {
        match self {
            Constant::Bits(_, ty) => Class::of(ty),
            Constant::Vector(_) => Class::Float,
            _ => Class::Int,
        }
    }

    /// Returns the constant that an IR instruction stands for, if it is a scalar one.
    #[inline]
    pub fn of(inst: Inst, ty: Ty) -> Option<Constant> {
        match inst {
            Inst::Bits(bits) => Some(Constant::Bits(bits, ty)),
            Inst::Undefined if !ty.is_vector() => Some(Constant::Bits(0, ty)),
            Inst::Global(symbol, offset) => Some(Constant::Global(symbol, offset)),
            Inst::Slot(slot, offset) => Some(Constant::Slot(slot, offset)),
            _ => None,
        }
    }
}

/// What a virtual register holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct VRegInfo {
    pub class: Class,
    pub size: Size,
    /// The register's value, if it is a constant. Such a register has no definition: the allocator
    /// rematerialises it where it is needed.
    pub constant: Option<Constant>,
}

/// Whether an instruction reads or writes an operand, and when. The order in time is `EarlyDef`,
/// `Use`, the clobbers, `Def` and `LateUse`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The operand is read before any register is clobbered or any `Def` is written.
    Use,
    /// The operand is read last, so it shares its register with no definition or clobber.
    LateUse,
    /// The operand is written after each `Use` is read, so it may take the register of one.
    Def,
    /// The operand is written first, so it shares its register with no use or clobber.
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
    /// Any register of the operand's class.
    Register,
    /// A use that may be read straight from its spill slot.
    Anywhere,
    /// A use that only keeps its value alive, in a register or a spill slot. No code reads it.
    KeepAlive,
    /// A definition in any register, but cheapest in that of the instruction's first use, as in
    /// two-address code.
    Tied,
    /// Exactly this register.
    Fixed(PReg),
    /// A spill slot that a call's stack map lists. Such operands come last, in pairs: a use, and
    /// then a definition in the same slot, which is what the collector leaves there.
    Root,
}

impl Constraint {
    /// Returns the register, if the constraint is to a fixed one.
    #[inline]
    pub fn fixed(self) -> Option<PReg> {
        match self {
            Constraint::Fixed(reg) => Some(reg),
            _ => None,
        }
    }
}

/// One appearance of a virtual register in an instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub vreg: VReg,
    pub role: Role,
    pub place: Constraint,
}

/// What register allocation and layout need to know about an instruction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MachInst {
    /// A list in [`Function::operands`].
    pub operands: List,
    /// The registers whose contents are destroyed. A fixed definition may be in one of them.
    pub clobbers: RegSet,
    /// Whether the instruction is a call. All the operands of a call are fixed, or are roots.
    pub is_call: bool,
    /// Whether it may be a call such as `setjmp`, after which a spill slot that is live across it
    /// can be read again at any later time.
    pub may_return_twice: bool,
    /// Whether it destroys every 256-bit vector that is in a register, as `vzeroupper` does.
    pub ends_vectors: bool,
    /// Whether the instruction uses the stack frame other than through its operands.
    pub needs_frame: bool,
    pub loc: Option<Loc>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BlockInfo {
    /// Positions in [`Function::insts`]. The last is the terminator, whose definitions die at once.
    pub insts: List,
    /// The operands of all those instructions, as a list in [`Function::operands`]. They are not in
    /// the instructions' order.
    pub operands: List,
    /// A list in [`Function::params`]. The entry block has none, because its first instruction
    /// defines the function's parameters.
    pub params: List,
    /// The outgoing edges, as a list in [`Function::edges`].
    pub edges: List,
    /// The incoming edges, as a list in [`Function::preds`].
    pub preds: List,
    /// The estimated number of runs for each call of the function.
    pub frequency: f32,
    /// The innermost loop that contains the block.
    pub innermost: Option<Loop>,
}

impl BlockInfo {
    /// Returns the position of the block's last instruction.
    #[inline]
    pub fn terminator(&self) -> usize {
        self.insts.positions().end - 1
    }

    /// Returns whether the block has one predecessor and no parameters, so that it can start with
    /// every value just where that predecessor left it.
    #[inline]
    pub fn is_continuation(&self) -> bool {
        self.preds.len() == 1 && self.params.is_empty()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub from: Block,
    pub to: Block,
    /// The values for the target's parameters, as a list in [`Function::args`].
    pub args: List,
    /// The estimated number of runs for each call of the function.
    pub frequency: f32,
}

/// A natural loop, whose blocks and instructions are contiguous.
#[derive(Clone, Debug)]
pub(crate) struct LoopInfo {
    /// The loop's blocks, of which the header is the first.
    pub blocks: Range<Block>,
    pub insts: Range<usize>,
    /// How many levels of loops are nested inside it.
    pub height: u32,
}

/// A function of machine instructions over virtual registers.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub vregs: IdVec<VReg, VRegInfo>,
    /// The instructions of all blocks, in the blocks' order.
    pub insts: Vec<MachInst>,
    pub operands: Pool<Operand>,
    pub blocks: IdVec<Block, BlockInfo>,
    pub params: Pool<VReg>,
    pub edges: Pool<Edge>,
    /// The edges' arguments. `None` leaves the parameter undefined, so it needs no move.
    pub args: Pool<Option<VReg>>,
    /// The blocks' incoming edges, as positions in [`Function::edges`].
    pub preds: Pool<u32>,
    pub loops: IdVec<Loop, LoopInfo>,
    /// The bits of each constant vector.
    pub vectors: IdVec<VectorId, u128>,
    /// Whether any operand is a [`Constraint::Root`].
    pub has_roots: bool,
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
        self.vectors.clear();
        self.has_roots = false;
    }

    /// Makes room in an empty function, so that its vectors are not copied as they grow.
    pub fn reserve(&mut self, insts: usize, blocks: usize) {
        self.vregs.reserve(insts);
        self.insts.reserve(insts);
        self.operands.reserve(2 * insts);
        self.blocks.reserve(blocks);
        self.edges.reserve(2 * blocks);
    }

    /// Fills in each block's predecessors from the edges, by a counting sort.
    pub fn link_preds(&mut self) {
        let edges = self.edges.tail(0);
        for edge in edges {
            let preds = &mut self.blocks[edge.to].preds;
            *preds = List::spanning(0..preds.len() + 1);
        }
        let mut rest = self.preds.collect(edges.iter().map(|_| 0));
        for block in self.blocks.iter_mut() {
            let (own, others) = rest.split_at(block.preds.len());
            block.preds = own.split_at(0).0;
            rest = others;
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

    /// Divides an instruction's operands into the ordinary ones, and the pairs of its roots.
    pub fn split_roots(&self, inst: &MachInst) -> (List, List) {
        let operands = &self.operands[inst.operands];
        let ordinary = operands.partition_point(|it| it.place != Constraint::Root);
        inst.operands.split_at(ordinary)
    }

    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.edges[self.blocks[block].edges]
    }

    /// Returns the edges that pass arguments, in the order of their source blocks.
    #[inline]
    pub fn edges_with_args(&self) -> impl Iterator<Item = &Edge> {
        let edges = self.edges.tail(0).iter();
        edges.filter(|edge| !edge.args.is_empty())
    }

    /// Returns the edges that enter a block.
    #[inline]
    pub fn preds(&self, block: Block) -> impl Iterator<Item = &Edge> {
        let positions = &self.preds[self.blocks[block].preds];
        positions.iter().map(|&edge| &self.edges[edge as usize])
    }

    /// Returns each parameter of an edge's target, with its argument.
    #[inline]
    pub fn bindings(&self, edge: &Edge) -> impl Iterator<Item = (VReg, Option<VReg>)> {
        let params = self.params[self.blocks[edge.to].params].iter().copied();
        params.zip(self.args[edge.args].iter().copied())
    }

    /// Returns the loop whose header is `block`, if there is one.
    pub fn headed_by(&self, block: Block) -> Option<&LoopInfo> {
        let innermost = self.blocks[block].innermost.map(|it| &self.loops[it]);
        innermost.filter(|it| it.blocks.start == block)
    }
}
