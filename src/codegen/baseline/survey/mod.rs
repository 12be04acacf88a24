//! One walk over the instructions, which folds constants, counts uses and finds the variables.
//!
//! An *epoch* is a run of instructions with no effect between them. A value that has one use, in its own
//! epoch, is computed only when that use asks for it. So each root instruction brings its whole
//! expression tree to the selector, which folds addresses, loads and comparisons as it always does.
//!
//! A *variable* is any of these:
//!
//! - a temporary of the input that leaves its block, which the IR has as `Get` and `Set`;
//! - a slot that holds one scalar, and whose address goes nowhere. It holds a byte or a half as a word,
//!   which each read extends;
//! - a parameter of a block;
//! - a value that is used in another block, or after a call.
//!
//! Nothing else is alive at a call or at the end of a block, so no temporary need ever be saved there.

mod constants;
mod info;
mod settle;

use super::Order;
use crate::base::{Id, IdVec};
use crate::codegen::Settings;
use crate::codegen::mach::VReg;
use crate::ir::fold::{self, Rounding};
use crate::ir::{Access, BinaryOp, Block, Cond, Exit, Function, Inst, Slot, Ty, Value, Var};
use crate::machine::Class;
use constants::fold_binary;
pub(super) use info::Variable;
use info::{Assigned, UNUSED};
pub(in crate::codegen) use info::{Schedule, State, ValueInfo};

/// An epoch ends after this many operations, which bounds the selector's recursion.
const LONGEST_EPOCH: u32 = 24;
/// An access counts four times as much for each loop around it, up to this many.
const DEEPEST_LOOP: i32 = 6;

/// What all of a block's accesses have in common.
#[derive(Clone, Copy, Default)]
struct Site {
    first_epoch: u32,
    weight: u32,
    chunk: u64,
    has_calls: bool,
    has_narrow_reads: bool,
}

#[derive(Default)]
pub(in crate::codegen) struct Survey {
    /// A value's virtual register has the value's own number.
    pub(super) values: IdVec<VReg, ValueInfo>,
    /// The function's own variables come first, then one for each slot, and then the values.
    pub(super) variables: IdVec<Var, Variable>,
    /// The chunks that make calls in a block that leads on, and in one that leaves the function.
    pub(super) calls: u64,
    pub(super) final_calls: u64,
    /// By chunk, the weight of its calls.
    pub(super) call_weights: Vec<u32>,
    pub(super) has_calls: bool,
    pub(super) moves_stack: bool,
    first_slot: usize,
    /// Each read or write of a variable or a slot, and each value that is a variable.
    accesses: Vec<(Value, Var)>,
    far_values: Vec<Value>,
    /// The blocks that load from a slot, and extend what they get.
    narrow_readers: Vec<Block>,
    /// How many `Set`s each of the function's own variables has. It is empty until that is asked.
    set_counts: IdVec<Var, u32>,
    /// By position in the order.
    sites: Vec<Site>,
    site: Site,
    epoch: u32,
    /// The first epoch since the last call or the start of the block.
    first_since_call: u32,
    /// How many more operations this epoch may have.
    room: u32,
}

/// The number of the chunk that has the block at `position`.
#[inline]
pub(super) fn chunk_of(position: u32, order: &Order) -> u32 {
    match order.blocks.len() as u64 {
        ..=64 => position,
        count => (u64::from(position) * 64 / count) as u32,
    }
}

impl Survey {
    pub fn run(&mut self, func: &mut Function, order: &Order, settings: &Settings) {
        self.values.reset(func.values.len(), ValueInfo::CONSTANT);
        self.first_slot = func.vars.len();
        self.variables
            .reset(self.first_slot + func.slots.len(), UNUSED);
        self.accesses.clear();
        self.far_values.clear();
        self.narrow_readers.clear();
        self.sites.clear();
        self.set_counts.clear();
        self.call_weights.clear();
        self.call_weights.resize(order.blocks.len().min(64), 0);
        self.calls = 0;
        self.final_calls = 0;
        self.has_calls = false;
        self.moves_stack = false;
        self.epoch = 0;
        let mut depth = 0;
        for (&block, position) in order.blocks.iter().zip(0..) {
            depth += order.infos[block].deepening;
            self.end_epoch();
            self.first_since_call = self.epoch;
            self.site = Site {
                first_epoch: self.epoch,
                weight: 1 << (2 * depth.clamp(0, DEEPEST_LOOP)),
                chunk: 1 << chunk_of(position, order),
                ..Site::default()
            };
            self.sites.push(self.site);
            if position == 0 {
                self.drop_overwritten_sets(func, block);
                for &param in func.params(block) {
                    self.define(param, func.ty(param), Schedule::Never);
                }
            }
            for at in func[block].body.positions() {
                self.visit(func, func.at(at), settings);
            }
            self.visit_exit(func, block);
            if self.site.has_narrow_reads {
                self.narrow_readers.push(block);
            }
            if self.site.has_calls {
                self.sites[position as usize].has_calls = true;
                match func[block].edges.is_empty() {
                    true => self.final_calls |= self.site.chunk,
                    false => self.calls |= self.site.chunk,
                }
            }
        }
        // After `longjmp`, a slot has its latest value, which a register would not.
        if settings.callees.names_setjmp(func) {
            func.slots.ids().for_each(|slot| self.keep_in_memory(slot));
        }
    }

    #[inline]
    fn info(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.values[VReg::new(value.index())]
    }

    #[inline]
    fn of_slot(&self, slot: Slot) -> Var {
        Var::new(self.first_slot + slot.index())
    }

    /// Whether the block at this position of the order makes a call, or ends in one.
    pub(super) fn makes_calls(&self, position: u32) -> bool {
        self.sites[position as usize].has_calls
    }

    pub(super) fn keep_in_memory(&mut self, slot: Slot) {
        let var = self.of_slot(slot);
        self.variables[var].is_in_memory = true;
    }

    #[inline]
    fn end_epoch(&mut self) {
        self.epoch += 1;
        self.room = LONGEST_EPOCH;
    }

    #[inline]
    fn define(&mut self, value: Value, ty: Ty, schedule: Schedule) {
        *self.info(value) = ValueInfo {
            epoch: self.epoch,
            schedule,
            state: State::Pending,
            class: Class::of(ty),
            ..ValueInfo::CONSTANT
        };
    }

    /// Defines a value that may wait for its use, and so makes its tree one operation larger.
    #[inline]
    fn define_operation(&mut self, value: Value, ty: Ty) {
        self.define(value, ty, Schedule::AtUse);
        self.room -= 1;
        if self.room == 0 {
            self.end_epoch();
        }
    }

    #[inline(always)]
    fn visit(&mut self, func: &mut Function, value: Value, settings: &Settings) {
        let ty = func.ty(value);
        match func[value] {
            Inst::Load {
                access,
                address,
                offset,
            } if !access.is_ordered() => {
                let address = resolve(func, value, address);
                if let Inst::Slot(slot, start) = func[address] {
                    let is_narrow = access.width != ty.width();
                    self.site.has_narrow_reads |= is_narrow;
                    let held = if is_narrow { Ty::Word } else { ty };
                    let var = self.access_slot(slot, start + offset, access, held);
                    self.read(value, var, held);
                } else {
                    self.count(func, address);
                    self.define_operation(value, ty);
                }
            }
            Inst::Store {
                access,
                value: stored,
                address,
                offset,
            } if !access.is_ordered() => {
                let stored = resolve(func, value, stored);
                let address = resolve(func, value, address);
                self.count(func, stored);
                if let Inst::Slot(slot, start) = func[address] {
                    let var = self.access_slot(slot, start + offset, access, func.ty(stored));
                    self.note_reach(var, start + offset, access.width.bytes());
                    self.write(func, value, var, stored);
                } else {
                    self.count(func, address);
                }
                self.define(value, ty, Schedule::Always);
                self.end_epoch();
            }
            Inst::Get(var) => match self.variables[var].assigned {
                Assigned::Constant(constant) => func[value] = func[constant],
                _ => self.read(value, var, ty),
            },
            Inst::Set(var, new) => {
                let new = resolve(func, value, new);
                if func[new].is_constant() && self.is_only_access(func, var) {
                    self.variables[var].assigned = Assigned::Constant(new);
                    func[value] = Inst::Copy(new);
                    return;
                }
                self.count(func, new);
                self.write(func, value, var, new);
                self.define(value, ty, Schedule::Always);
                self.end_epoch();
            }
            Inst::Binary(op, a, b) => {
                let (a, b) = (resolve(func, value, a), resolve(func, value, b));
                if let Inst::Bits(bits) = func[b]
                    && let Some(folded) = fold_binary(func, op, a, bits)
                {
                    func[value] = folded;
                    return;
                }
                if matches!(op, BinaryOp::UDiv | BinaryOp::URem) {
                    self.divide_by_shifting(func, value);
                }
                self.count(func, a);
                self.count(func, b);
                self.define_operation(value, ty);
            }
            Inst::Unary(op, a) => {
                let a = resolve(func, value, a);
                if let Inst::Bits(bits) = func[a]
                    && let Some(bits) = fold::unary(op, ty, func.ty(a), bits, Rounding::Unknown)
                {
                    func[value] = Inst::Bits(bits & ty.width().mask());
                    return;
                }
                self.count(func, a);
                self.define_operation(value, ty);
            }
            Inst::Compare(cond, a, b) => {
                let (a, b) = (resolve(func, value, a), resolve(func, value, b));
                // C's front ends make a truth value of what is one already.
                if matches!(
                    (cond, func[a], func[b]),
                    (Cond::Ne, Inst::Compare(..), Inst::Bits(0))
                ) && func.ty(a) == ty
                {
                    func[value] = Inst::Copy(a);
                    return;
                }
                self.count(func, a);
                self.count(func, b);
                self.define_operation(value, ty);
            }
            Inst::Call(..) => {
                self.count_operands(func, value);
                self.note_call(self.site.weight);
                self.define(value, ty, Schedule::Always);
            }
            _ => self.visit_other(func, value, settings),
        }
    }

    fn visit_other(&mut self, func: &mut Function, value: Value, settings: &Settings) {
        let ty = func.ty(value);
        match func[value] {
            Inst::Copy(_) | Inst::Bits(_) | Inst::Slot(..) | Inst::Global(..) => {}
            Inst::Result(..) => self.define(value, ty, Schedule::Never),
            Inst::Select(..) | Inst::Overflows(..) | Inst::Fma(..) | Inst::Pair(..) => {
                self.count_operands(func, value);
                self.define_operation(value, ty);
            }
            Inst::ThreadLocal(symbol) if !settings.tls_model(symbol).is_call() => {
                self.define_operation(value, ty);
            }
            Inst::ThreadLocal(_) => {
                // The walk saves no register around this kind of call, so that must never seem to pay.
                self.note_call(u32::MAX);
                self.define(value, ty, Schedule::InPlace);
            }
            inst => {
                // An ordered access may begin with a fence, so its operands are computed before it.
                if !matches!(inst, Inst::Blit { .. }) {
                    self.end_epoch();
                }
                self.count_operands(func, value);
                self.end_epoch();
                self.define(value, ty, Schedule::Always);
                self.moves_stack |= matches!(inst, Inst::Alloc(_) | Inst::StackRestore(_));
                let written = match inst {
                    Inst::Blit { to, size, .. } => Some((to, 0, size)),
                    Inst::Store {
                        access,
                        address,
                        offset,
                        ..
                    } => Some((address, offset, access.width.bytes())),
                    _ => None,
                };
                if let Some((address, offset, size)) = written
                    && let Inst::Slot(slot, start) = func[func.resolve(address)]
                {
                    self.note_reach(self.of_slot(slot), start + offset, size);
                }
            }
        }
    }

    #[inline]
    fn visit_exit(&mut self, func: &mut Function, block: Block) {
        match func[block].exit {
            Exit::Jump => {
                let edge = func.edges(block)[0];
                for (arg, param) in edge
                    .args
                    .positions()
                    .zip(func[edge.target].params.positions())
                {
                    let passed = func.resolve(func.at(arg));
                    func.set_at(arg, passed);
                    self.count(func, passed);
                    let var = self.own_variable(func.at(param), func.ty(passed));
                    self.touch(var);
                    self.assign(func, var, passed);
                }
            }
            exit => {
                func.map_exit_operands(block, |func, it| self.resolve_and_count(func, it));
                // A tail call needs all the argument registers.
                self.site.has_calls |= matches!(exit, Exit::TailCall(..));
            }
        }
    }

    /// Whether the `Set` being visited is the variable's only one, and comes before all its reads.
    fn is_only_access(&mut self, func: &Function, var: Var) -> bool {
        if self.set_counts.is_empty() {
            self.set_counts.reset(func.vars.len(), 0);
            for data in func.values.iter() {
                if let Inst::Set(var, _) = data.inst {
                    self.set_counts[var] += 1;
                }
            }
        }
        self.set_counts[var] == 1 && !self.variables[var].is_read
    }

    /// A block ends with the `Set`s of its variables, and the first block may have many for each.
    /// Only the last one counts, and the others would keep their values alive for nothing.
    fn drop_overwritten_sets(&mut self, func: &mut Function, block: Block) {
        for at in func[block].body.positions().rev() {
            let value = func.at(at);
            let Inst::Set(var, new) = func[value] else {
                break;
            };
            if std::mem::replace(&mut self.variables[var].last_set, self.epoch) == self.epoch {
                func[value] = Inst::Copy(new);
            }
        }
    }

    fn note_call(&mut self, weight: u32) {
        let total = &mut self.call_weights[self.site.chunk.trailing_zeros() as usize];
        *total = total.saturating_add(weight);
        self.has_calls = true;
        self.site.has_calls = true;
        self.end_epoch();
        self.first_since_call = self.epoch;
    }

    #[inline]
    fn resolve_and_count(&mut self, func: &Function, operand: Value) -> Value {
        let operand = func.resolve(operand);
        self.count(func, operand);
        operand
    }

    fn count_operands(&mut self, func: &mut Function, user: Value) {
        func.map_operands(user, |func, it| self.resolve_and_count(func, it));
    }

    #[inline(always)]
    fn count(&mut self, func: &Function, value: Value) {
        let epoch = self.epoch;
        let info = self.info(value);
        info.uses += 1;
        if info.epoch != epoch && !matches!(func[value], Inst::Bits(_)) {
            self.count_from_afar(func, value);
        }
    }

    /// Notes a use that is not in the epoch of the definition.
    fn count_from_afar(&mut self, func: &Function, value: Value) {
        let source = match func[value] {
            Inst::Slot(slot, _) => return self.keep_in_memory(slot),
            Inst::Global(..) | Inst::Undefined => return,
            Inst::Get(var) => Some(var),
            Inst::Load { address, .. } if let Inst::Slot(slot, _) = func[address] => {
                Some(self.of_slot(slot))
            }
            _ => None,
        };
        let epoch = self.info(value).epoch;
        let is_far = epoch < self.first_since_call;
        let is_changed = source.is_some_and(|it| self.variables[it].last_set >= epoch);
        let info = self.info(value);
        info.is_snapshot |= is_far || is_changed;
        if info.schedule == Schedule::AtUse {
            info.schedule = Schedule::InPlace;
        }
        if is_far {
            let var = self.own_variable(value, func.ty(value));
            self.touch(var).is_read = true;
        }
    }

    /// Makes a value a variable, if it is not one yet.
    fn own_variable(&mut self, value: Value, ty: Ty) -> Var {
        let info = *self.info(value);
        if let Some(var) = info.variable {
            return var;
        }
        let mut variable = Variable { ty, ..UNUSED };
        if info.epoch > 0 {
            let position = self
                .sites
                .partition_point(|it| it.first_epoch <= info.epoch)
                - 1;
            variable.weight = self.sites[position].weight.saturating_mul(info.uses);
            variable.chunks = self.sites[position].chunk;
            variable.is_value = true;
        }
        let var = self.variables.push(variable);
        self.info(value).variable = Some(var);
        self.far_values.push(value);
        var
    }

    #[inline]
    fn touch(&mut self, var: Var) -> &mut Variable {
        let variable = &mut self.variables[var];
        variable.weight = variable.weight.saturating_add(self.site.weight);
        variable.chunks |= self.site.chunk;
        variable
    }

    #[inline]
    fn access_slot(&mut self, slot: Slot, offset: i32, access: Access, ty: Ty) -> Var {
        let var = self.of_slot(slot);
        let variable = &mut self.variables[var];
        if variable.ty == Ty::Void {
            variable.width = access.width;
            variable.is_in_memory |= access.width != ty.width() && ty != Ty::Word;
        } else {
            variable.is_in_memory |= (variable.ty, variable.width) != (ty, access.width);
        }
        variable.is_in_memory |= offset != 0;
        var
    }

    #[inline]
    fn note_reach(&mut self, var: Var, offset: i32, size: u32) {
        let end = &mut self.variables[var].end;
        *end = (*end).max(size.saturating_add_signed(offset));
    }

    #[inline]
    fn read(&mut self, value: Value, var: Var, ty: Ty) {
        let variable = self.touch(var);
        variable.ty = ty;
        variable.is_read = true;
        self.accesses.push((value, var));
        self.define(value, ty, Schedule::AtUse);
    }

    #[inline]
    fn write(&mut self, func: &Function, by: Value, var: Var, new: Value) {
        let epoch = self.epoch;
        let variable = self.touch(var);
        variable.ty = func.ty(new);
        variable.last_set = epoch;
        self.assign(func, var, new);
        self.accesses.push((by, var));
    }

    #[inline]
    fn assign(&mut self, func: &Function, var: Var, new: Value) {
        let assigned = &mut self.variables[var].assigned;
        *assigned = match *assigned {
            Assigned::Nothing => Assigned::Only(new),
            Assigned::Only(old)
                if func
                    .as_bits(old)
                    .is_some_and(|it| func[new] == Inst::Bits(it)) =>
            {
                return;
            }
            _ => Assigned::Several,
        };
    }
}

/// The value behind an operand of `user`, which is made to name it directly.
#[inline(always)]
fn resolve(func: &mut Function, user: Value, operand: Value) -> Value {
    if !matches!(func[operand], Inst::Copy(_)) {
        return operand;
    }
    resolve_operands(func, user);
    func.resolve(operand)
}

#[inline(never)]
fn resolve_operands(func: &mut Function, user: Value) {
    func.map_operands(user, |func, it| func.resolve(it));
}
