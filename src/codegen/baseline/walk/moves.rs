//! The walk's moves: single copies between registers and spill slots, parallel copies, and the
//! saving of caller-saved homes around calls.
//!
//! A variable's *home* is the one register or spill slot that it has for its whole life. Any other
//! value is a *temporary*.

use super::super::homes::CallerSave;
use super::super::survey::chunk_of;
use super::{Name, State, Walk};
use crate::codegen::mach::{Constant, Operand, VReg};
use crate::codegen::regalloc::{Location, Move, Source};
use crate::codegen::{Emitter, Target};
use crate::machine::{Class, PReg, RegSet, Size};

impl<'a, T: Target> Walk<'a, T> {
    /// Copies a virtual register's value to a location.
    #[inline]
    pub fn copy_to(&mut self, to: Location, from: VReg) {
        self.transfer(to, self.source(from), self.size(from));
    }

    /// Defines `vreg` as a copy of `from`, in its home if it has one, and otherwise in a new
    /// register.
    pub fn define_as_copy(&mut self, vreg: VReg, from: Source) {
        let info = self.values[vreg];
        if info.state == State::Homed {
            return self.transfer(info.location, from, Size::of(info.ty));
        }
        let class = RegSet::class(Class::of(info.ty));
        let read = match from {
            Source::At(Location::Reg(reg)) => reg.into(),
            _ => RegSet::EMPTY,
        };
        let reg = self.pick(class - read, &[]);
        self.transfer(Location::Reg(reg), from, Size::of(info.ty));
        self.occupy(reg, vreg);
    }

    /// Defines `vreg` as a copy of `original`. If this is the last use of a temporary, `vreg` takes
    /// over its register and no move is needed.
    pub fn define_as_alias(&mut self, vreg: VReg, original: VReg) {
        let info = &self.values[original];
        match (info.state, info.uses, info.location) {
            (State::Temporary, 1, Location::Reg(reg))
                if self.values[vreg].state != State::Homed =>
            {
                self.occupy(reg, vreg);
            }
            _ => self.define_as_copy(vreg, self.source(original)),
        }
    }

    /// Returns the size of a move from a virtual register. A constant is rematerialised whole
    /// whatever this says.
    #[inline]
    pub(super) fn size(&self, from: VReg) -> Size {
        Size::of(self.values[from].ty)
    }

    /// Emits a move, unless the value is already there.
    #[inline]
    pub(super) fn transfer(&mut self, to: Location, from: Source, size: Size) {
        if from != Source::At(to) {
            self.make_move(to, from, size);
        }
    }

    /// Emits a move, a spill, a reload or a constant, and records it in the trace.
    pub(super) fn make_move(&mut self, to: Location, from: Source, size: Size) {
        let from = match from {
            Source::At(from) => from,
            Source::Constant(vreg) => return self.materialize(to, vreg),
        };
        match (to, from) {
            _ if size != Size::Scalar => return self.move_vector(to, from),
            (Location::Reg(to), Location::Reg(from)) => self.out.copy(to, from),
            (Location::Reg(to), Location::Spill(from)) => self.out.reload(to, from),
            (Location::Spill(to), Location::Reg(from)) => self.out.spill(to, from),
            (Location::Spill(_), Location::Spill(_)) => {
                let scratch = self.settings.registers().scratch[1];
                return self.carry(to, self.carrier().unwrap_or(scratch), Source::At(from));
            }
        }
        if let Some(trace) = &mut self.trace {
            trace.note_move(to, from, Size::Scalar);
        }
    }

    /// Does the work of [`Self::make_move`] for a vector that is not a constant.
    #[cold]
    fn move_vector(&mut self, to: Location, from: Location) {
        if let (Location::Spill(_), Location::Spill(_)) = (to, from) {
            let carrier = Location::Reg(self.settings.registers().vector_scratch[1]);
            self.move_vector(carrier, from);
            return self.move_vector(to, carrier);
        }
        self.out.move_vector(to, from, Size::V128);
        if let Some(trace) = &mut self.trace {
            trace.note_move(to, from, Size::V128);
        }
    }

    /// Rematerialises a constant in a location.
    fn materialize(&mut self, to: Location, vreg: VReg) {
        let Some(constant) = self.constant(vreg) else {
            return self.materialize_vector(to, vreg);
        };
        // Storing a large constant takes a register. Without a free one, the emitter may have to
        // save one first.
        if let Location::Spill(_) = to
            && !matches!(constant, Constant::Bits(..=0x7fff_ffff, _))
            && constant.class() == Class::Int
            && let Some(carrier) = self.carrier()
        {
            return self.carry(to, carrier, Source::Constant(vreg));
        }
        if let Some(trace) = &mut self.trace {
            trace.note_constant(to, Name::Constant(constant), Size::Scalar);
        }
        self.out.materialize(to, constant);
    }

    #[cold]
    fn materialize_vector(&mut self, to: Location, vreg: VReg) {
        let bits = self.vector(vreg);
        if let Some(trace) = &mut self.trace {
            trace.note_constant(to, Name::Vector(bits), Size::V128);
        }
        self.out
            .materialize_vector(to, bits, Size::V128, self.settings);
    }

    /// Returns a free register through which to copy a value to memory. It is an integer register,
    /// since processors forward those stores faster than floats.
    fn carrier(&self) -> Option<PReg> {
        ((self.pool & RegSet::class(Class::Int)) - self.occupied).first()
    }

    /// Copies a scalar to `to` by way of the register `carrier`.
    fn carry(&mut self, to: Location, carrier: PReg, from: Source) {
        self.make_move(Location::Reg(carrier), from, Size::Scalar);
        self.make_move(to, Source::At(Location::Reg(carrier)), Size::Scalar);
    }

    /// Returns the caller-saved homes that must be saved around a call in the current block.
    #[inline]
    fn caller_saves(&self) -> impl Iterator<Item = &'a CallerSave> + use<'a, T> {
        let order = self.order;
        let block = self.block;
        let saves = self.homes.caller_saves.iter();
        saves.filter(move |it| it.chunks >> chunk_of(order.infos[block].position, order) & 1 != 0)
    }

    /// Spills the caller-saved homes before a call with these operands.
    #[inline]
    pub(super) fn save_homes(&mut self, operands: &[Operand]) {
        for save in self.caller_saves() {
            let home = Source::At(Location::Reg(save.reg));
            self.make_move(Location::Spill(save.spill), home, save.size);
            // The reload would overwrite a result that arrives in this register, so the function
            // must be generated again with another home.
            let is_result = |it: &Operand| it.role.is_def() && it.place.fixed() == Some(save.reg);
            if operands.iter().any(is_result) {
                self.needed.clobbered |= save.reg;
            }
        }
    }

    /// Reloads the caller-saved homes after a call.
    #[inline]
    pub(super) fn restore_homes(&mut self) {
        for save in self.caller_saves() {
            let saved = Source::At(Location::Spill(save.spill));
            self.make_move(Location::Reg(save.reg), saved, save.size);
        }
    }

    /// Adds a move to those that [`Self::move_in_parallel`] will make.
    #[inline]
    pub fn add_move(&mut self, to: Location, from: VReg) {
        let size = self.size(from);
        let from = self.source(from);
        if from != Source::At(to) {
            self.buffers.sequencer.pending.push(Move { to, from, size });
        }
    }

    /// Emits the moves that [`Self::add_move`] has gathered, as if they all happened at once.
    pub fn move_in_parallel(&mut self) {
        let mut moves = std::mem::take(&mut self.buffers.moves);
        let registers = self.settings.registers();
        let scratch = [registers.scratch, registers.vector_scratch];
        let sequencer = &mut self.buffers.sequencer;
        sequencer.flush(scratch, |step| moves.push(step));
        for step in moves.drain(..) {
            self.make_move(step.to, step.from, step.size);
        }
        self.buffers.moves = moves;
    }
}
