//! Gives each machine instruction its registers as it is selected, and emits it at once.
//!
//! Variables stay in their homes. All other values are temporaries, which take any free register of the
//! *pool* and give it back after their last use. None outlives a call or its block.

mod moves;
mod place;

use super::check::Name;
use super::survey::ValueInfo;
use super::{Baseline, Homes, Order, Schedule, Shortfall, State, Survey, Trace};
use crate::base::{Id, IdVec};
use crate::codegen::mach::{Constant, Operand, VReg};
use crate::codegen::regalloc::{Location, Move, Sequencer, Source, Spill};
use crate::codegen::{Arrival, Emitter, Frame, Label, Op, Settings, Target};
use crate::ir::{Block, Function, Loc, Table, Value, Var};
use crate::machine::{Class, PReg, RegSet};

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
    /// The constants that selection has made up for the current tree.
    constants: Vec<(VReg, Constant)>,
    free_spills: Vec<Spill>,
    sequencer: Sequencer,
    moves: Vec<Move>,
    labels: Vec<Label>,
}

pub(in crate::codegen) struct Walk<'a, T: Target> {
    pub out: T::Emitter<'a>,
    pub trace: Option<&'a mut Trace>,
    /// The value whose instructions are being selected.
    pub current: Option<VReg>,
    /// The register that would save a move, if it is free.
    pub hint: RegSet,
    func: &'a Function,
    settings: &'a Settings<'a>,
    frame: &'a Frame,
    order: &'a Order,
    homes: &'a Homes,
    survey: &'a mut Survey,
    /// They are the survey's until the walk ends. Here they are one pointer nearer.
    values: IdVec<VReg, ValueInfo>,
    buffers: &'a mut WalkBuffers,
    block: Block,
    /// The block that follows it in the code.
    next: Option<Block>,
    pool: RegSet,
    occupied: RegSet,
    occupants: [VReg; PReg::COUNT],
    /// How many slots this block's temporaries have taken.
    spills: usize,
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

    pub fn layout(&self) -> &'a [Block] {
        &self.order.layout
    }

    /// Ends the walk. Tells what the function needs, if the code that was made has not had enough.
    pub fn finish(&mut self) -> Option<Shortfall> {
        self.survey.values = std::mem::take(&mut self.values);
        let spills = self.homes.first_spare_spill + self.needed.spills;
        let has_clash = !(self.needed.clobbered & self.homes.protected).is_empty();
        (spills > self.homes.spill_count || has_clash).then_some(self.needed)
    }

    pub fn start_block(&mut self, block: Block, next: Option<Block>) {
        let info = &self.order.infos[block];
        let has_calls = self.survey.makes_calls(info.position);
        self.pool = if has_calls {
            self.homes.pool_at_calls
        } else {
            self.homes.pool
        };
        (self.block, self.next) = (block, next);
        (self.occupied, self.spills) = (RegSet::EMPTY, 0);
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

    /// Passes over the values that wait for their user or need no code, and takes the next.
    #[inline]
    pub fn next_root(&self, rest: &mut std::slice::Iter<Value>) -> Option<Value> {
        let is_root = |&value: &Value| match self.info(value).schedule {
            Schedule::Never => self.trace.is_some(),
            Schedule::AtUse => self.info(value).uses != 1,
            Schedule::InPlace | Schedule::Always => true,
        };
        rest.copied().find(is_root)
    }

    #[inline]
    pub fn is_current(&self, value: Value) -> bool {
        self.current == Some(VReg::new(value.index()))
    }

    pub fn home(&self, var: Var) -> Option<Location> {
        self.survey.variables[var].home
    }

    /// Has a value that is yet to be computed go straight to a variable's home.
    #[inline]
    pub fn send_home(&mut self, vreg: VReg, home: Location) {
        let info = &mut self.values[vreg];
        (info.state, info.location) = (State::Homed, home);
    }

    /// A virtual register that lasts until the current value has been selected.
    pub fn make_up(&mut self, class: Class, constant: Option<Constant>) -> VReg {
        let mut info = ValueInfo::CONSTANT;
        (info.class, info.uses) = (class, 1);
        let vreg = self.values.push(info);
        self.buffers.constants.extend(constant.map(|it| (vreg, it)));
        vreg
    }

    /// How many virtual registers there are.
    #[inline]
    pub fn mark(&self) -> usize {
        self.values.len()
    }

    /// Forgets the registers that have been made up since the mark.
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
    }

    /// Notes that one use of a value is over. Tells whether that was the last of a value that has never
    /// been computed, whose own operands have then lost a use too.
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

    #[inline]
    pub fn free(&mut self, vreg: VReg) {
        let info = &self.values[vreg];
        match (info.state, info.location) {
            // The result of its last user may have taken the register already.
            (State::Temporary, Location::Reg(reg)) if self.occupants[reg.index()] == vreg => {
                self.occupied -= reg;
            }
            (State::Temporary, Location::Spill(spill)) => self.buffers.free_spills.push(spill),
            _ => {}
        }
    }

    fn constant(&self, vreg: VReg) -> Constant {
        match self.func.values.get(vreg.index()) {
            Some(data) => Constant::of(data.inst, data.ty),
            None => (self.buffers.constants.iter()).find_map(|it| (it.0 == vreg).then_some(it.1)),
        }
        .expect("it is in the state of a constant")
    }

    #[inline]
    fn class(&self, vreg: VReg) -> Class {
        match (&self.values[vreg], self.func.values.get(vreg.index())) {
            (info, Some(data)) if info.state == State::Constant => Class::of(data.ty),
            (info, _) => info.class,
        }
    }

    #[inline]
    fn source(&self, vreg: VReg) -> Source {
        let info = &self.values[vreg];
        match info.state {
            State::Constant => Source::Constant(vreg),
            _ => Source::At(info.location),
        }
    }

    /// What the checker knows a virtual register by.
    pub fn name(&self, vreg: VReg) -> Name {
        match self.source(vreg) {
            Source::Constant(_) => Name::Constant(self.constant(vreg)),
            Source::At(_) => Name::Value(vreg),
        }
    }

    /// The offset among the literals of a switch's jump table.
    pub fn jump_table(&mut self, table: Table) -> u32 {
        let edges = self.func.edges(self.block);
        let cases = self.func.tables[table].iter();
        self.buffers.labels.clear();
        (self.buffers.labels)
            .extend(cases.map(|&edge| self.order.label(edges[edge as usize].target)));
        self.out.buffer().jump_table(&self.buffers.labels)
    }

    #[inline]
    pub fn locate(&mut self, loc: Option<Loc>) {
        if loc.is_some() {
            self.out.buffer().locate(loc, self.settings.debug);
        }
    }

    /// Allocates and emits an instruction of the target's own.
    #[inline]
    pub fn inst(&mut self, inst: T::Inst, operands: &[Operand], constraints: Constraints) {
        let mut locations = [Location::Reg(PReg::int(0)); MOST_OPERANDS];
        let is_astray = self.place(operands, constraints, &mut locations);
        self.out.inst(inst, &locations);
        if is_astray {
            self.bring_home(operands, &locations);
        }
    }

    /// Allocates and emits an instruction that every machine has.
    #[inline(never)]
    pub fn op(&mut self, op: Op<T>, operands: &[Operand], constraints: Constraints) {
        let mut locations = [Location::Reg(PReg::int(0)); MOST_OPERANDS];
        match op {
            Op::Jump => {}
            Op::Branch(_) | Op::Switch(_) => _ = self.place(operands, constraints, &mut locations),
            Op::Call(_) => {
                self.save_homes(operands);
                self.pass_fixed(operands, constraints);
            }
            _ => self.pass_fixed(operands, constraints),
        }
        let target = |edge: usize| self.func.edges(self.block)[edge].target;
        match op {
            Op::Target(_) | Op::Keep => unreachable!("it is not for this function"),
            Op::Enter => {
                let body = self.func.body(self.block).iter();
                let mut locs = body
                    .map(|&it| self.func.values[it].loc)
                    .chain([self.func[self.block].loc]);
                let first = locs.find_map(|it| it);
                self.out.enter(self.frame, first, self.settings);
            }
            Op::Call(callee) => {
                self.out.call(callee);
                if constraints.may_return_twice && self.settings.has_landing_pads() {
                    self.out.landing_pad(Arrival::SecondReturn);
                }
                self.restore_homes();
            }
            Op::Jump => return self.jump(target(0)),
            Op::Branch(test) => {
                let (yes, no) = (target(0), target(1));
                let when = Some(yes) != self.next;
                self.out.branch(
                    test,
                    &locations,
                    when,
                    self.order.label(if when { yes } else { no }),
                );
                return self.jump(if when { no } else { yes });
            }
            Op::Switch(table) => {
                let count = self.func.tables[table].len();
                return self
                    .out
                    .switch(&locations, count, self.order.label(target(0)));
            }
            Op::Return => {
                self.out.epilogue();
                self.out.ret();
            }
            Op::SiblingCall(callee) => {
                self.out.epilogue();
                self.out.sibling_call(callee);
            }
            Op::Trap(code) => self.out.trap_with(code),
        }
        self.receive_fixed(operands);
    }

    fn jump(&mut self, to: Block) {
        if Some(to) != self.next {
            self.out.jump(self.order.label(to));
        }
    }
}
