//! Copies values between registers and spill slots, one at a time or all at once.

use super::super::homes::CallerSave;
use super::super::survey::chunk_of;
use super::{State, Walk};
use crate::codegen::mach::{Constant, Operand, VReg};
use crate::codegen::regalloc::{Location, Move, Source};
use crate::codegen::{Emitter, Target};
use crate::machine::{Class, PReg, RegSet, Size};

impl<'a, T: Target> Walk<'a, T> {
    #[inline]
    pub fn copy_to(&mut self, to: Location, from: VReg) {
        self.transfer(to, self.source(from));
    }

    /// Gives `vreg` a place of its own, with what `from` holds.
    pub fn define_as_copy(&mut self, vreg: VReg, from: Source) {
        if self.values[vreg].state == State::Homed {
            return self.transfer(self.values[vreg].location, from);
        }
        let class = RegSet::class(self.values[vreg].class);
        let read = if let Source::At(Location::Reg(reg)) = from {
            reg.into()
        } else {
            RegSet::EMPTY
        };
        let reg = self.pick(class - read, &[]);
        self.transfer(Location::Reg(reg), from);
        self.occupy(reg, vreg);
    }

    /// Likewise from another virtual register, whose place it takes if this is that one's last use.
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

    #[inline]
    pub(super) fn transfer(&mut self, to: Location, from: Source) {
        if from != Source::At(to) {
            self.make_move(to, from);
        }
    }

    pub(super) fn make_move(&mut self, to: Location, from: Source) {
        let from = match from {
            Source::At(from) => from,
            Source::Constant(vreg) => return self.materialize(to, vreg),
        };
        match (to, from) {
            (Location::Reg(to), Location::Reg(from)) => self.out.copy(to, from),
            (Location::Reg(to), Location::Spill(from)) => self.out.reload(to, from),
            (Location::Spill(to), Location::Reg(from)) => self.out.spill(to, from),
            (Location::Spill(_), Location::Spill(_)) => {
                let scratch = self.settings.registers().scratch[1];
                return self.carry(to, self.carrier().unwrap_or(scratch), Source::At(from));
            }
        }
        if let Some(trace) = &mut self.trace {
            trace.note_move(to, from);
        }
    }

    fn materialize(&mut self, to: Location, vreg: VReg) {
        let constant = self.constant(vreg);
        // A machine may have to save a register before it can store a constant that is no short number.
        if let Location::Spill(_) = to
            && !matches!(constant, Constant::Bits(..=0x7fff_ffff, _))
            && constant.class() == Class::Int
            && let Some(carrier) = self.carrier()
        {
            return self.carry(to, carrier, Source::Constant(vreg));
        }
        if let Some(trace) = &mut self.trace {
            trace.note_constant(to, constant);
        }
        self.out.materialize(to, constant);
    }

    /// A free register to take a value to memory. Processors forward integers faster than floats.
    fn carrier(&self) -> Option<PReg> {
        ((self.pool & RegSet::class(Class::Int)) - self.occupied).first()
    }

    fn carry(&mut self, to: Location, carrier: PReg, from: Source) {
        self.make_move(Location::Reg(carrier), from);
        self.make_move(to, Source::At(Location::Reg(carrier)));
    }

    /// Those of the volatile homes that have to outlive a call in this block.
    #[inline]
    fn caller_saves(&self) -> impl Iterator<Item = &'a CallerSave> + use<'a, T> {
        let (order, block) = (self.order, self.block);
        let saves = self.homes.caller_saves.iter();
        saves.filter(move |it| it.chunks >> chunk_of(order.infos[block].position, order) & 1 != 0)
    }

    #[inline]
    pub(super) fn save_homes(&mut self, operands: &[Operand]) {
        for save in self.caller_saves() {
            self.make_move(
                Location::Spill(save.spill),
                Source::At(Location::Reg(save.reg)),
            );
            // Loading it again would overwrite a result that arrives there.
            let is_result = |it: &Operand| it.role.is_def() && it.place.fixed() == Some(save.reg);
            if operands.iter().any(is_result) {
                self.needed.clobbered |= save.reg;
            }
        }
    }

    #[inline]
    pub(super) fn restore_homes(&mut self) {
        for save in self.caller_saves() {
            self.make_move(
                Location::Reg(save.reg),
                Source::At(Location::Spill(save.spill)),
            );
        }
    }

    /// Adds a move to those that [`Self::move_in_parallel`] will make.
    #[inline]
    pub fn add_move(&mut self, to: Location, from: VReg) {
        let (from, size) = (self.source(from), Size::Scalar);
        if from != Source::At(to) {
            self.buffers.sequencer.pending.push(Move { to, from, size });
        }
    }

    pub fn move_in_parallel(&mut self) {
        let mut moves = std::mem::take(&mut self.buffers.moves);
        let scratch = self.settings.registers().scratch;
        self.buffers
            .sequencer
            .flush([scratch; 2], |step| moves.push(step));
        for step in moves.drain(..) {
            self.make_move(step.to, step.from);
        }
        self.buffers.moves = moves;
    }
}
