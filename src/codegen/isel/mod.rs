//! The machine-independent half of instruction selection.
//!
//! A target picks the instructions for one value at a time, by greedy tree matching. It asks the
//! [`Selector`] which operands it may *absorb*, that is, compute as part of its own instruction,
//! and it names the others as registers. One of two drivers decides the order of the values and
//! what becomes of the instructions: [`backward`] keeps them for the register allocator, and
//! [`forward`] emits them at once.

mod backward;
mod calls;
mod forward;
mod operands;

pub(super) use backward::{ValueInfo, select};
pub(super) use forward::generate;
pub(crate) use operands::{Opd, Virtual};

use super::baseline::{Constraints, State, Walk};
use super::{Op, Settings, Target};
use crate::base::{Id, List, Pool};
use crate::codegen::mach::{self, Constant, MachInst, Operand};
use crate::ir::{self, Access, Cond, Exit, Inst, Overflow, Table, Value};
use crate::machine::abi::Bound;
use crate::machine::{Class, RegSet};
use backward::Backward;

/// The state of whichever driver is running.
// A selector is made once for a function, so its size is no matter, and an explicit tag is the
// quickest to test.
#[expect(clippy::large_enum_variant)]
#[repr(u8)]
enum Driver<'a, T: Target> {
    Backward(Backward<'a, T>),
    Forward(Walk<'a, T>),
}

/// What a target selects through: it answers questions about values, and collects instructions.
pub(crate) struct Selector<'a, T: Target> {
    pub func: &'a ir::Function,
    pub settings: &'a Settings<'a>,
    /// The block being selected.
    pub block: ir::Block,
    /// The instruction whose operands are being named.
    next: MachInst,
    /// The registers that its operands so far are fixed to.
    fixed: RegSet,
    /// The operands of `next` are those from `first_operand` on.
    operands: Pool<Operand>,
    first_operand: usize,
    /// Whether the value being selected may absorb loads. See [`Self::absorb_no_loads`].
    absorbs_loads: bool,
    driver: Driver<'a, T>,
}

impl<'a, T: Target> Selector<'a, T> {
    fn new(
        func: &'a ir::Function,
        settings: &'a Settings<'a>,
        operands: Pool<Operand>,
        driver: Driver<'a, T>,
    ) -> Self {
        Selector {
            func,
            settings,
            block: func.entry(),
            next: MachInst::default(),
            fixed: RegSet::EMPTY,
            first_operand: operands.len(),
            operands,
            absorbs_loads: true,
            driver,
        }
    }

    /// Adds the instruction that defines the function's parameters in their registers.
    fn select_entry(&mut self, bound: &Bound) {
        self.next.loc = None;
        for (&param, &reg) in self.func.params(self.block).iter().zip(&bound.params) {
            if self.is_wanted(param) {
                self.write_fixed(param, reg);
            }
        }
        self.next.needs_frame = !bound.vector_saves.is_empty();
        self.push(Op::Enter);
    }

    /// Selects the block's terminator. Returns the part of `body` that is left to select, which
    /// lacks the final call if that has become a jump.
    fn select_exit<'b>(&mut self, body: &'b [Value]) -> &'b [Value] {
        let op = match self.func[self.block].exit {
            Exit::Jump => Op::Jump,
            Exit::Trap => Op::Trap(self.func[self.block].trap_code),
            Exit::Return(values) => return self.select_return(&self.func[values], body),
            Exit::TailCall(signature, operands) => self.select_tail_call(signature, operands),
            Exit::Branch(condition) => Op::Branch(T::select_test(self, condition)),
            Exit::Switch(index, table) => {
                self.read(index);
                let address = self.jump_table(table);
                let address = self.constant(address);
                self.read(address);
                self.spare(Class::Int);
                Op::Switch(table)
            }
        };
        self.push(op);
        body
    }

    /// Returns the address of the current block's jump table.
    fn jump_table(&mut self, table: Table) -> Constant {
        match &mut self.driver {
            Driver::Backward(backward) => Constant::Table(mach::Block::new(
                backward.loops.position(self.block) as usize,
            )),
            Driver::Forward(walk) => Constant::Literal(walk.jump_table(table) as i32),
        }
    }

    /// Ends an instruction. Its operands are those named since the last one.
    pub fn emit(&mut self, inst: T::Inst) {
        self.end_inst(Op::Target(inst));
    }

    /// Ends an instruction that every machine has.
    fn push(&mut self, op: Op<T>) {
        self.end_inst(op);
    }

    #[inline(always)]
    fn end_inst(&mut self, op: Op<T>) {
        let next = &self.next;
        let operands = List::spanning(self.first_operand..self.operands.len());
        match &mut self.driver {
            Driver::Backward(backward) => {
                backward.frame.has_calls |= next.is_call;
                backward.out.insts.push(MachInst { operands, ..*next });
                backward.ops.push(op);
                self.first_operand = self.operands.len();
            }
            Driver::Forward(walk) => {
                let operands = self.operands.tail(self.first_operand);
                let constraints = Constraints {
                    fixed: self.fixed,
                    clobbers: next.clobbers,
                    is_call: next.is_call,
                    may_return_twice: next.may_return_twice,
                };
                walk.locate(next.loc);
                match op {
                    Op::Target(inst) => walk.inst(inst, operands, constraints),
                    _ => walk.op(op, operands, constraints),
                }
                self.operands.truncate(self.first_operand);
            }
        }
        self.fixed = RegSet::EMPTY;
        self.next = MachInst {
            loc: self.next.loc,
            ..MachInst::default()
        };
    }

    /// Returns whether values that are adjacent in a block are selected one after the other, so
    /// that one instruction can define both. The forward driver delays values until they are used.
    pub fn keeps_order(&self) -> bool {
        matches!(self.driver, Driver::Backward(_))
    }

    /// Returns whether the block is in a loop, in which the allocator may keep constants in
    /// registers. The forward driver never does.
    pub fn is_in_loop(&self) -> bool {
        matches!(&self.driver, Driver::Backward(it) if it.loops.innermost(self.block).is_some())
    }

    /// Returns whether any instruction needs `value` in a register.
    pub fn is_wanted(&self, value: Value) -> bool {
        match &self.driver {
            Driver::Backward(backward) => backward.values[value].vreg.is_some(),
            Driver::Forward(walk) => walk.info(value).uses > 0,
        }
    }

    #[inline]
    pub fn has_one_use(&self, value: Value) -> bool {
        match &self.driver {
            Driver::Backward(backward) => backward.values[value].uses == 1,
            Driver::Forward(walk) => walk.info(value).uses == 1,
        }
    }

    /// Returns whether the instruction being selected may name the operands of `value`. With the
    /// forward driver, they may be dead once the value has been computed.
    #[inline]
    pub fn can_open(&self, value: Value) -> bool {
        match &self.driver {
            Driver::Backward(_) => true,
            Driver::Forward(walk) => {
                walk.info(value).state == State::Pending || walk.is_current(value)
            }
        }
    }

    /// Returns whether `value` is defined in the block being selected, and may be computed again
    /// here.
    #[inline]
    pub fn is_local(&self, value: Value) -> bool {
        match &self.driver {
            Driver::Backward(backward) => backward.values[value].block == Some(self.block),
            Driver::Forward(walk) => walk.info(value).state == State::Pending,
        }
    }

    /// Returns the instruction of `value` if its user may absorb it: if it has no other user, and
    /// computing it here adds no work to a loop.
    #[inline]
    pub fn absorbable(&self, value: Value) -> Option<Inst> {
        let is_absorbable = match &self.driver {
            Driver::Backward(Backward { values, loops, .. }) => {
                let is_in_this_loop = |block| loops.innermost(block) == loops.innermost(self.block);
                values[value].uses == 1 && values[value].block.is_some_and(is_in_this_loop)
            }
            Driver::Forward(walk) => walk.info(value).state == State::Pending,
        };
        is_absorbable.then(|| self.func[value])
    }

    /// Returns the condition code and operands of `condition`, if it is a comparison that can be
    /// made here. Comparing again is cheaper than keeping a result, but a comparison of floats must
    /// not move across a call, which may change the floating-point environment.
    #[inline]
    pub fn comparison(&self, condition: Value) -> Option<(Cond, Value, Value)> {
        let Inst::Compare(cond, a, b) = self.func[condition] else {
            return None;
        };
        let is_repeatable = match &self.driver {
            Driver::Backward(backward) => {
                !cond.is_float() || backward.values[condition].call_epoch == backward.call_epoch
            }
            Driver::Forward(_) => self.can_open(condition),
        };
        is_repeatable.then_some((cond, a, b))
    }

    /// Returns the operation and operands of `condition`, if it is a test for overflow that can be
    /// made here.
    #[inline]
    pub fn overflow_test(&self, condition: Value) -> Option<(Overflow, Value, Value)> {
        match self.func[condition] {
            Inst::Overflows(overflow, a, b) if self.can_open(condition) => Some((overflow, a, b)),
            _ => None,
        }
    }

    /// Forbids the current value to absorb loads. A target calls this if more than one instruction
    /// will read the same operand, since another thread could make two loads give different values.
    pub fn absorb_no_loads(&mut self) {
        self.absorbs_loads = false;
    }

    /// Returns the slot and offset of an access to the frame. The target must address these
    /// directly, however far they are, and not through a register: outgoing arguments move with the
    /// stack pointer.
    #[inline]
    pub fn in_frame(&self, address: Value, offset: i32) -> Option<(ir::Slot, i32)> {
        match self.func[address] {
            Inst::Slot(slot, start) => Some((slot, start + offset)),
            _ => None,
        }
    }

    /// If `value` is a vector load, and memory has not changed since, returns its address and
    /// offset.
    pub fn repeatable_load(&self, value: Value) -> Option<(Value, i32)> {
        match (self.func[value], &self.driver) {
            (
                Inst::Load {
                    access,
                    address,
                    offset,
                },
                Driver::Backward(backward),
            ) if access.width.is_vector()
                && !access.is_ordered()
                && self.absorbs_loads
                && backward.values[value].epoch == backward.epoch =>
            {
                Some((address, offset))
            }
            _ => None,
        }
    }

    /// If `value` is a load that the instruction being selected can absorb, in whole or in part,
    /// returns its access, address and offset.
    #[inline]
    pub fn absorbable_load(&self, value: Value) -> Option<(Access, Value, i32)> {
        let Inst::Load {
            access,
            address,
            offset,
        } = self.func[value]
        else {
            return None;
        };
        let is_waiting = match &self.driver {
            Driver::Backward(backward) => {
                let info = &backward.values[value];
                info.uses == 1 && info.vreg.is_none() && info.epoch == backward.epoch
            }
            Driver::Forward(walk) => walk.info(value).state == State::Pending,
        };
        let is_absorbable =
            is_waiting && self.absorbs_loads && !access.is_ordered() && !access.is_trapping();
        is_absorbable.then_some((access, address, offset))
    }

    /// Works as [`Self::absorbable_load`] does, for an instruction that would read all of the
    /// load's bytes, and so can absorb a trapping load too. If it does, it must say so with
    /// [`Self::absorb_whole`].
    #[inline]
    pub fn whole_load(&self, value: Value) -> Option<(Access, Value, i32)> {
        match self.func[value] {
            Inst::Load {
                access,
                address,
                offset,
            } if access.is_trapping() => self.can_delay(value).then_some((access, address, offset)),
            _ => self.absorbable_load(value),
        }
    }

    /// Returns whether a trapping load would fault in the same order, and with the same source
    /// position, as a part of the instruction being selected.
    #[inline(never)]
    fn can_delay(&self, load: Value) -> bool {
        let Driver::Backward(backward) = &self.driver else {
            return false;
        };
        let info = &backward.values[load];
        (info.can_wait && info.uses == 1 && info.vreg.is_none())
            && info.epoch + 1 == backward.epoch
            && self.absorbs_loads
            && self.func.position(self.func.values[load].loc) == self.func.position(self.next.loc)
    }

    /// Notes that the instruction being selected makes a [`Self::whole_load`], which then needs no
    /// instruction of its own.
    #[inline]
    pub fn absorb_whole(&mut self, load: Value) {
        if let Driver::Backward(backward) = &mut self.driver {
            backward.values[load].is_observable = false;
        }
    }

    /// If one side of a comparison is a `stacksave` for which the stack pointer itself can stand,
    /// returns how that must relate to the other side, and the other side. The instruction needs no
    /// frame, so a check of the stack's limit does not hinder shrink-wrapping.
    #[inline]
    pub fn stack_comparison(&self, cond: Cond, a: Value, b: Value) -> Option<(Cond, Value)> {
        let is_stack_pointer =
            |value| matches!(self.func[value], Inst::StackSave) && self.is_unmoved(value);
        if is_stack_pointer(a) {
            Some((cond, b))
        } else {
            is_stack_pointer(b).then(|| (cond.swapped(), a))
        }
    }

    /// Returns whether the stack pointer is still what `stacksave` gave.
    #[inline(never)]
    fn is_unmoved(&self, stacksave: Value) -> bool {
        let may_have_moved = matches!(&self.driver, Driver::Backward(it)
            if it.frame.is_dynamic && it.values[stacksave].epoch != it.epoch);
        self.is_local(stacksave) && !may_have_moved
    }
}
