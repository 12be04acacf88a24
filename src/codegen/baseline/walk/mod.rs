//! The walk, which gives each machine instruction its registers as it is selected, and emits it at
//! once. It is a local allocator that makes one pass.
//!
//! The [survey](super::survey) has found the *variables*, which outlive a block or a call. Each
//! stays in its *home*, the one register or spill slot that [`homes`](super::homes) gave it. Every
//! other value is a *temporary*, which takes any free register of the block's *pool*, and gives it
//! back after its last use. No temporary outlives a call or its block. Each IR value has the
//! virtual register of its own number, and the selector may *make up* further ones for the
//! instructions of a single value.

mod moves;
mod place;

use super::check::Name;
use super::survey::ValueInfo;
use super::{Baseline, Homes, Order, Schedule, Shortfall, State, Survey, Trace};
use crate::base::{Id, IdVec};
use crate::codegen::mach::{Constant, Operand, VReg};
use crate::codegen::regalloc::{Location, Move, Sequencer, Source, Spill};
use crate::codegen::{Arrival, Emitter, Frame, Label, Op, Settings, Target};
use crate::ir::{Block, Function, Loc, Table, Ty, Value, Var};
use crate::machine::{Class, PReg, RegSet, Size};

/// No instruction has more operands, except calls and returns, whose operands are all fixed.
const MOST_OPERANDS: usize = 8;

/// What an instruction asks of the registers, besides its operands.
#[derive(Clone, Copy)]
pub(in crate::codegen) struct Constraints {
    /// The registers that its operands are fixed to.
    pub fixed: RegSet,
    pub clobbers: RegSet,
    pub is_call: bool,
    pub may_return_twice: bool,
}

#[derive(Default)]
pub(in crate::codegen) struct WalkBuffers {
    /// The constants that the selector has made up for the current expression tree.
    constants: Vec<(VReg, Constant)>,
    /// The constant vectors that it has made up for that tree.
    vectors: Vec<(VReg, u128)>,
    /// The spill slots that this block's temporaries have used and given back, with their sizes.
    free_spills: Vec<(Spill, Size)>,
    sequencer: Sequencer,
    moves: Vec<Move>,
    labels: Vec<Label>,
}

pub(in crate::codegen) struct Walk<'a, T: Target> {
    pub out: T::Emitter<'a>,
    /// The record for the checker, if the allocation is to be verified.
    pub trace: Option<&'a mut Trace>,
    /// The value whose instructions are being selected.
    pub current: Option<VReg>,
    /// The registers that a new temporary prefers, as they would save a move.
    pub hint: RegSet,
    func: &'a Function,
    settings: &'a Settings<'a>,
    frame: &'a Frame,
    order: &'a Order,
    homes: &'a Homes,
    survey: &'a mut Survey,
    /// The survey's table of values, which is moved here for the walk to save an indirection.
    values: IdVec<VReg, ValueInfo>,
    buffers: &'a mut WalkBuffers,
    block: Block,
    /// The block that is laid out after the current one.
    next: Option<Block>,
    /// The registers that the current block's temporaries may take.
    pool: RegSet,
    /// The registers that hold a temporary.
    occupied: RegSet,
    /// The temporary in each register. An entry is stale unless its register is in `occupied`.
    occupants: [VReg; PReg::COUNT],
    /// How many spill slots this block's temporaries have taken.
    spills: usize,
    /// What this walk and any earlier attempts have needed.
    needed: Shortfall,
}

impl<'a, T: Target> Walk<'a, T> {
    pub fn new(
        out: T::Emitter<'a>,
        baseline: &'a mut Baseline,
        (func, frame, settings): (&'a Function, &'a Frame, &'a Settings<'a>),
        needed: Shortfall,
        trace: Option<&'a mut Trace>,
    ) -> Self {
        Walk {
            out,
            trace,
            current: None,
            hint: RegSet::EMPTY,
            func,
            settings,
            frame,
            order: &baseline.order,
            homes: &baseline.homes,
            values: std::mem::take(&mut baseline.survey.values),
            survey: &mut baseline.survey,
            buffers: &mut baseline.buffers,
            block: func.entry(),
            next: None,
            pool: RegSet::EMPTY,
            occupied: RegSet::EMPTY,
            occupants: [VReg::new(0); PReg::COUNT],
            spills: 0,
            needed,
        }
    }

    /// Returns the blocks in the order in which to emit them.
    pub fn layout(&self) -> &'a [Block] {
        &self.order.layout
    }

    /// Ends the walk. If the function needed more spill slots than were planned, or clobbered a
    /// home or an unsaved callee-saved register, then its code is invalid, and this returns what
    /// the next attempt must allow for.
    pub fn finish(&mut self) -> Option<Shortfall> {
        self.survey.values = std::mem::take(&mut self.values);
        let spills = self.homes.first_spare_spill + self.needed.spills;
        let has_clash = !(self.needed.clobbered & self.homes.protected).is_empty();
        (spills > self.homes.spill_count || has_clash).then_some(self.needed)
    }

    /// Starts a block's code, with the prologue if it is the entry block. `next` is laid out after
    /// it.
    pub fn start_block(&mut self, block: Block, next: Option<Block>) {
        let info = &self.order.infos[block];
        let has_calls = self.survey.makes_calls(info.position);
        self.pool = if has_calls {
            self.homes.pool_at_calls
        } else {
            self.homes.pool
        };
        self.block = block;
        self.next = next;
        self.occupied = RegSet::EMPTY;
        self.spills = 0;
        self.buffers.free_spills.clear();
        if let Some(trace) = &mut self.trace {
            trace.start_block(block);
        }
        let is_entry = block == self.func.entry();
        self.out.buffer().bind(self.order.label(block));
        self.out.start_block(!is_entry);
        if is_entry {
            self.out.prologue();
        } else if info.is_case && self.settings.has_landing_pads() {
            self.out.landing_pad(Arrival::Switch);
        }
    }

    #[inline]
    pub fn info(&self, value: Value) -> &ValueInfo {
        &self.values[VReg::new(value.index())]
    }

    /// Takes the next value from `rest` that is the root of an expression tree, and so is selected
    /// where it stands. It passes over those that wait for their user, and those that need no code
    /// unless the trace has to see them.
    #[inline]
    pub fn next_root(&self, rest: &mut std::slice::Iter<Value>) -> Option<Value> {
        let is_root = |&value: &Value| match self.info(value).schedule {
            Schedule::Never => self.trace.is_some(),
            Schedule::AtUse => self.info(value).uses != 1,
            Schedule::InPlace | Schedule::Always => true,
        };
        rest.copied().find(is_root)
    }

    /// Returns whether this is the value whose instructions are being selected.
    #[inline]
    pub fn is_current(&self, value: Value) -> bool {
        self.current == Some(VReg::new(value.index()))
    }

    /// Returns a variable's home. One that is never read has none.
    pub fn home(&self, var: Var) -> Option<Location> {
        self.survey.variables[var].home
    }

    /// Makes a value that has yet to be computed go straight to a variable's home.
    #[inline]
    pub fn send_home(&mut self, vreg: VReg, home: Location) {
        let info = &mut self.values[vreg];
        info.state = State::Homed;
        info.location = home;
    }

    /// Returns a new virtual register, which may stand for a constant. It lasts until the current
    /// value has been selected.
    pub fn make_up(&mut self, class: Class, size: Size, constant: Option<Constant>) -> VReg {
        let mut info = ValueInfo::CONSTANT;
        // Only the vectoriser makes wider vectors, and it does not run at this level.
        info.ty = match (class, size) {
            (Class::Int, _) => Ty::Long,
            (Class::Float, Size::Scalar) => Ty::Double,
            (Class::Float, _) => Ty::V128,
        };
        info.uses = 1;
        let vreg = self.values.push(info);
        self.buffers.constants.extend(constant.map(|it| (vreg, it)));
        vreg
    }

    /// Returns a new virtual register that stands for a constant vector, as [`Self::make_up`] does
    /// for a scalar.
    pub fn make_up_vector(&mut self, bits: u128) -> VReg {
        let vreg = self.make_up(Class::Float, Size::V128, None);
        self.buffers.vectors.push((vreg, bits));
        vreg
    }

    /// Returns the number of virtual registers, for [`Self::forget_since`].
    #[inline]
    pub fn mark(&self) -> usize {
        self.values.len()
    }

    /// Frees and forgets the virtual registers that have been made up since `mark`.
    #[inline(always)]
    pub fn forget_since(&mut self, mark: usize) {
        if self.mark() > mark {
            self.forget(mark);
        }
    }

    #[inline(never)]
    fn forget(&mut self, mark: usize) {
        (mark..self.mark()).for_each(|at| self.free(VReg::new(at)));
        self.values.resize(mark, ValueInfo::CONSTANT);
        self.buffers.constants.retain(|it| it.0.index() < mark);
        self.buffers.vectors.retain(|it| it.0.index() < mark);
    }

    /// Notes that one use of a value is over, and frees a temporary after its last. Returns true if
    /// the value was never computed: its user has folded it in, and the caller must release its
    /// operands too.
    #[inline(always)]
    pub fn release(&mut self, value: Value) -> bool {
        let vreg = VReg::new(value.index());
        let info = &mut self.values[vreg];
        if info.state == State::Temporary {
            info.uses -= 1;
            if info.uses == 0 {
                self.free(vreg);
            }
            return false;
        }
        info.state == State::Pending
    }

    /// Gives back a temporary's register or spill slot. It does nothing for any other value.
    #[inline]
    pub fn free(&mut self, vreg: VReg) {
        let info = &self.values[vreg];
        match (info.state, info.location) {
            // The result of its last user may have taken the register already.
            (State::Temporary, Location::Reg(reg)) if self.occupants[reg.index()] == vreg => {
                self.occupied -= reg;
            }
            (State::Temporary, Location::Spill(spill)) => self.free_spill(spill, info.ty),
            _ => {}
        }
    }

    #[cold]
    fn free_spill(&mut self, spill: Spill, ty: Ty) {
        self.buffers.free_spills.push((spill, Size::of(ty)));
    }

    /// Returns the scalar that a virtual register in [`State::Constant`] stands for, or `None` if
    /// it stands for a vector.
    fn constant(&self, vreg: VReg) -> Option<Constant> {
        match self.func.values.get(vreg.index()) {
            Some(data) => Constant::of(data.inst, data.ty),
            None => made_up(&self.buffers.constants, vreg),
        }
    }

    /// Returns the bits of a constant vector. Those of an undefined one are zeros.
    fn vector(&self, vreg: VReg) -> u128 {
        let bits = if vreg.index() < self.func.values.len() {
            self.func.as_lanes(Value::new(vreg.index()))
        } else {
            made_up(&self.buffers.vectors, vreg)
        };
        bits.unwrap_or(0)
    }

    #[inline]
    fn ty(&self, vreg: VReg) -> Ty {
        match (&self.values[vreg], self.func.values.get(vreg.index())) {
            (info, Some(data)) if info.state == State::Constant => data.ty,
            (info, _) => info.ty,
        }
    }

    /// Returns where a move can get a virtual register's value from.
    #[inline]
    fn source(&self, vreg: VReg) -> Source {
        let info = &self.values[vreg];
        match info.state {
            State::Constant => Source::Constant(vreg),
            _ => Source::At(info.location),
        }
    }

    /// Returns the name by which the checker knows a virtual register.
    pub fn name(&self, vreg: VReg) -> Name {
        match self.source(vreg) {
            Source::Constant(_) if let Some(scalar) = self.constant(vreg) => Name::Constant(scalar),
            Source::Constant(_) => Name::Vector(self.vector(vreg)),
            Source::At(_) => Name::Value(vreg),
        }
    }

    /// Adds the jump table of the current block's switch to the code, and returns its offset among
    /// the function's literals.
    pub fn jump_table(&mut self, table: Table) -> u32 {
        let edges = self.func.edges(self.block);
        let cases = self.func.tables[table].iter();
        self.buffers.labels.clear();
        let labels = cases.map(|&edge| self.order.label(edges[edge as usize].target));
        self.buffers.labels.extend(labels);
        self.out.buffer().jump_table(&self.buffers.labels)
    }

    /// Records `loc`, if there is one, in the line table as the source position of the next code.
    #[inline]
    pub fn locate(&mut self, loc: Option<Loc>) {
        if loc.is_some() {
            self.out.buffer().locate(loc, self.func);
        }
    }

    /// Allocates and emits an instruction of the target's own.
    #[inline]
    pub fn inst(&mut self, inst: T::Inst, operands: &[Operand], constraints: Constraints) {
        let mut locations = [Location::Reg(PReg::int(0)); MOST_OPERANDS];
        let needs_moves = self.place(operands, constraints, &mut locations);
        self.out.inst(inst, &locations);
        if needs_moves {
            self.bring_home(operands, &locations);
        }
    }

    /// Allocates and emits an instruction that every machine has: the entry, a call or a
    /// terminator other than a jump.
    #[inline(never)]
    pub fn op(&mut self, op: Op<T>, operands: &[Operand], constraints: Constraints) {
        let mut locations = [Location::Reg(PReg::int(0)); MOST_OPERANDS];
        match op {
            Op::Branch(_) | Op::Switch(_) => _ = self.place(operands, constraints, &mut locations),
            Op::Call(..) => {
                self.save_homes(operands);
                self.pass_fixed(operands, constraints);
            }
            _ => self.pass_fixed(operands, constraints),
        }
        let target = |edge: usize| self.func.edges(self.block)[edge].target;
        match op {
            Op::Target(_) | Op::Keep | Op::Jump => unreachable!("it is not for this function"),
            Op::Enter => {
                let body = self.func.body(self.block).iter();
                let first = body.filter_map(|&it| self.func.values[it].loc).next();
                let first = self.func.place(first.or(self.func[self.block].loc));
                // The stores that put parameters where a debugger looks are part of the prologue.
                let first = first.filter(|_| !self.func.has_variables());
                self.out.enter(self.frame, first.map(|it| it.row));
            }
            Op::Call(callee, freed, call) => {
                self.out.call(callee);
                if self.func.feedback.handover == Some(self.block) {
                    self.out.buffer().note_handover();
                }
                if self.frame.roots.is_some() {
                    self.out.map_roots(self.frame, call, &[], self.settings);
                }
                if constraints.may_return_twice && self.settings.has_landing_pads() {
                    self.out.landing_pad(Arrival::SecondReturn);
                }
                if freed > 0 {
                    self.out.reclaim(freed);
                }
                self.restore_homes();
            }
            Op::Branch(test) => {
                // The branch is inverted if its first target comes next.
                let when = Some(target(0)) != self.next;
                let taken = target(usize::from(!when));
                let other = target(usize::from(when));
                self.out
                    .branch(test, &locations, when, self.order.label(taken));
                return self.jump(other, None);
            }
            Op::Switch(table) => {
                let count = self.func.tables[table].len();
                let default = self.order.label(target(0));
                return self.out.switch(&locations, count, default);
            }
            Op::Return => self.out.ret(true),
            Op::SiblingCall(callee, freed) => self.out.sibling_call(callee, freed, true),
            Op::Trap(code) => self.out.trap_with(code),
        }
        self.receive_fixed(operands);
    }

    /// Emits a jump at a source position, unless its target comes next.
    pub fn jump(&mut self, to: Block, loc: Option<Loc>) {
        if Some(to) != self.next {
            self.locate(loc);
            self.out.jump(self.order.label(to));
        }
    }
}

/// Returns the constant that the selector has made up for `vreg`, if it is among `constants`.
fn made_up<C: Copy>(constants: &[(VReg, C)], vreg: VReg) -> Option<C> {
    constants.iter().find(|it| it.0 == vreg).map(|it| it.1)
}
