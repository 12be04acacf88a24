//! The walk's choice of registers for the operands of one instruction. It spills temporaries if too
//! few registers are free.
//!
//! A variable's *home* is the one register or spill slot that it has for its whole life. Any other
//! value is a *temporary*.

use super::super::check::Clobbers;
use super::{Constraints, MOST_OPERANDS, Name, State, Walk};
use crate::base::Id;
use crate::codegen::Target;
use crate::codegen::mach::{Constraint, Operand, Role, VReg};
use crate::codegen::regalloc::{Location, Source, Spill};
use crate::machine::{Class, PReg, RegSet, Size};

impl<T: Target> Walk<'_, T> {
    /// Makes `vreg` the temporary that `reg` holds.
    #[inline]
    pub(super) fn occupy(&mut self, reg: PReg, vreg: VReg) {
        self.occupied |= reg;
        self.occupants[reg.index()] = vreg;
        let info = &mut self.values[vreg];
        info.state = State::Temporary;
        info.location = Location::Reg(reg);
    }

    /// Returns a free register of the pool that is `allowed`, and spills a temporary if there is
    /// none.
    #[inline]
    pub(super) fn pick(&mut self, allowed: RegSet, operands: &[Operand]) -> PReg {
        let free = (self.pool & allowed) - self.occupied;
        match free.preferring(self.hint).first() {
            Some(reg) => reg,
            None => self.evict(allowed, operands),
        }
    }

    /// Frees an `allowed` register of the pool, and returns it. It spills the oldest temporary,
    /// which is likely to be needed last, but spares the `operands` if it can.
    #[cold]
    fn evict(&mut self, allowed: RegSet, operands: &[Operand]) -> PReg {
        let occupant = |reg: &PReg| self.occupants[reg.index()];
        let oldest = |regs: RegSet| regs.iter().min_by_key(occupant);
        let mut candidates = self.pool & allowed;
        let first =
            oldest(candidates).expect("an instruction has fewer operands than there are registers");
        let mut victim = first;
        while operands.iter().any(|it| it.vreg == occupant(&victim)) {
            candidates -= victim;
            let Some(next) = oldest(candidates) else {
                victim = first;
                break;
            };
            victim = next;
        }
        self.spill(victim);
        victim
    }

    /// Moves the temporary in `reg` to a spill slot.
    fn spill(&mut self, reg: PReg) {
        let vreg = self.occupants[reg.index()];
        let size = self.size(vreg);
        let spill = Location::Spill(self.take_spill(size));
        self.make_move(spill, Source::At(Location::Reg(reg)), size);
        self.values[vreg].location = spill;
        self.occupied -= reg;
    }

    /// Returns a spill slot for a temporary: the latest of its size to be given back, or a new one.
    fn take_spill(&mut self, size: Size) -> Spill {
        let free = &mut self.buffers.free_spills;
        if let Some(at) = free.iter().rposition(|it| it.1 == size) {
            return free.swap_remove(at).0;
        }
        let spill = Spill::new(self.homes.first_spare_spill + self.spills);
        self.spills += size.slots();
        self.needed.spills = self.needed.spills.max(self.spills);
        spill
    }

    /// Moves each use that is fixed to a register into that register. The moves are made in order,
    /// unless one would read a register that an earlier one writes.
    fn fill_fixed(&mut self, operands: &[Operand]) {
        let mut written = RegSet::EMPTY;
        let mut is_tangled = false;
        for (operand, reg) in fixed(operands, false) {
            match self.source(operand.vreg) {
                Source::At(Location::Reg(from)) if from == reg => continue,
                Source::At(Location::Reg(from)) => is_tangled |= written.contains(from),
                _ => {}
            }
            written |= reg;
        }
        if written.is_empty() {
            return;
        }
        for (operand, reg) in fixed(operands, false) {
            if is_tangled {
                self.add_move(Location::Reg(reg), operand.vreg);
            } else {
                self.copy_to(Location::Reg(reg), operand.vreg);
            }
        }
        if is_tangled {
            self.move_in_parallel();
        }
    }

    /// Fills the fixed registers of a call, a return or the entry. No temporary outlives those, so
    /// none has to be moved out of the way.
    pub(super) fn pass_fixed(&mut self, operands: &[Operand], constraints: Constraints) {
        self.fill_fixed(operands);
        if self.trace.is_some() {
            let place = |it: &Operand| it.place.fixed().map(Location::Reg);
            let locations = Vec::from_iter(operands.iter().filter_map(place));
            self.note_inst(operands, &locations, constraints);
        }
    }

    /// Takes the results of a call or the parameters of the entry, which arrive in fixed registers.
    pub(super) fn receive_fixed(&mut self, operands: &[Operand]) {
        for (operand, reg) in fixed(operands, true) {
            match self.values[operand.vreg] {
                info if info.state == State::Homed => {
                    let from = Source::At(Location::Reg(reg));
                    self.make_move(info.location, from, Size::of(info.ty))
                }
                _ => self.occupy(reg, operand.vreg),
            }
        }
    }

    /// Moves live temporaries out of the registers that an instruction clobbers or fixes, and then
    /// fills the fixed registers that it reads.
    #[inline(never)]
    fn clear_the_way(&mut self, operands: &[Operand], constraints: Constraints) {
        let taken = constraints.fixed | constraints.clobbers;
        if !constraints.is_call {
            self.needed.clobbered |= taken;
        }
        // Only the instruction that defines the current value is sure to be its last.
        let is_last = operands.iter().any(|it| Some(it.vreg) == self.current);
        for reg in (self.occupied & taken).iter() {
            let vreg = self.occupants[reg.index()];
            let uses = || operands.iter().filter(|it| it.vreg == vreg);
            let dies_here = is_last
                && self.values[vreg].uses == 1
                && uses().next().is_some()
                && uses().all(|it| it.place.fixed().is_some());
            if dies_here {
                continue;
            }
            match ((self.pool & RegSet::class(reg.class())) - taken - self.occupied).first() {
                Some(refuge) => {
                    self.copy_to(Location::Reg(refuge), vreg);
                    self.occupied -= reg;
                    self.occupy(refuge, vreg);
                }
                None => self.spill(reg),
            }
        }
        self.fill_fixed(operands);
    }

    /// Chooses a location for each operand, and emits the moves that the uses need. Returns whether
    /// some result is not in its home, so that [`Self::bring_home`] must follow the instruction.
    #[inline(always)]
    pub(super) fn place(
        &mut self,
        operands: &[Operand],
        constraints: Constraints,
        locations: &mut [Location; MOST_OPERANDS],
    ) -> bool {
        let taken = constraints.fixed | constraints.clobbers;
        if !taken.is_empty() {
            self.clear_the_way(operands, constraints);
        }
        // `read` has the registers that are read, and `closed` those that no result may take.
        let mut read = taken;
        let mut closed = taken;
        // `dying` has the registers of temporaries that are used here for the last time, and
        // `first` the register of the first source that has one.
        let mut dying = RegSet::EMPTY;
        let mut first = RegSet::EMPTY;
        for (operand, location) in operands.iter().zip(locations.iter_mut()) {
            if operand.role.is_def() {
                continue;
            }
            let info = &self.values[operand.vreg];
            let reg = match (operand.place, info.location) {
                (Constraint::Fixed(reg), _) => reg,
                (_, Location::Reg(reg)) if info.state != State::Constant => {
                    if info.state == State::Temporary && info.uses == 1 {
                        dying |= reg;
                    }
                    reg
                }
                (Constraint::Anywhere, spill @ Location::Spill(_)) => {
                    *location = spill;
                    continue;
                }
                _ => self.fetch(operand.vreg, read, operands),
            };
            *location = Location::Reg(reg);
            if first.is_empty() {
                first = reg.into();
            }
            read |= reg;
            if operand.role == Role::LateUse {
                closed |= reg;
            }
        }

        let mut needs_moves = false;
        for (operand, location) in operands.iter().zip(locations.iter_mut()) {
            if !operand.role.is_def() {
                continue;
            }
            let info = self.values[operand.vreg];
            let avoided = if operand.role == Role::EarlyDef {
                closed | read
            } else {
                closed
            };
            let allowed = RegSet::class(Class::of(info.ty)) - avoided;
            let reg = match (operand.place, info.state, info.location) {
                (Constraint::Fixed(reg), ..) => reg,
                (_, State::Homed, Location::Reg(home)) if allowed.contains(home) => home,
                _ => {
                    // Only the instruction that defines the current value is sure to be the last to
                    // read an operand, so only its result may reuse a dying register.
                    let mut free = self.pool - self.occupied;
                    if Some(operand.vreg) == self.current {
                        free |= dying & self.pool;
                    }
                    let wanted = if operand.place == Constraint::Tied {
                        first
                    } else {
                        self.hint
                    };
                    match (free & allowed).preferring(wanted).first() {
                        Some(reg) => reg,
                        None => self.evict(allowed, operands),
                    }
                }
            };
            *location = Location::Reg(reg);
            closed |= reg;
            if info.state == State::Homed {
                needs_moves |= info.location != *location;
            } else {
                self.occupy(reg, operand.vreg);
            }
        }
        if self.trace.is_some() {
            self.note_inst(operands, locations, constraints);
        }
        needs_moves
    }

    /// Rematerialises a constant or reloads a spilled value, in a register outside `read`, and
    /// returns that register. Only one instruction may read it, as it stays marked as free.
    #[inline(never)]
    fn fetch(&mut self, vreg: VReg, read: RegSet, operands: &[Operand]) -> PReg {
        let ty = self.ty(vreg);
        let reg = self.pick(RegSet::class(Class::of(ty)) - read, operands);
        self.make_move(Location::Reg(reg), self.source(vreg), Size::of(ty));
        reg
    }

    /// Moves each result that has a home from the location where the instruction left it.
    #[inline(never)]
    pub(super) fn bring_home(&mut self, operands: &[Operand], locations: &[Location]) {
        for (operand, &location) in operands.iter().zip(locations) {
            let info = &self.values[operand.vreg];
            if operand.role.is_def() && info.state == State::Homed {
                self.transfer(info.location, Source::At(location), Size::of(info.ty));
            }
        }
    }

    /// Records an instruction in the trace. It counts as clobbering the emitter's scratch
    /// registers.
    #[cold]
    fn note_inst(
        &mut self,
        operands: &[Operand],
        locations: &[Location],
        constraints: Constraints,
    ) {
        let describe = |(operand, &location): (&Operand, &Location)| {
            let name = if operand.role.is_def() {
                Name::Value(operand.vreg)
            } else {
                self.name(operand.vreg)
            };
            (*operand, location, name, self.ty(operand.vreg))
        };
        let described = Vec::from_iter(operands.iter().zip(locations).map(describe));
        let registers = self.settings.registers();
        let mut clobbers = Clobbers {
            whole: constraints.clobbers | registers.all_scratch(),
            upper: RegSet::EMPTY,
        };
        if constraints.is_call {
            clobbers.upper = registers.callee_saved - registers.vector_saved;
        }
        if let Some(trace) = &mut self.trace {
            trace.note_inst(&described, clobbers);
        }
    }
}

/// Returns the definitions if `are_defs`, and otherwise the uses, that are fixed to a register.
fn fixed(operands: &[Operand], are_defs: bool) -> impl Iterator<Item = (&Operand, PReg)> {
    let wanted = operands
        .iter()
        .filter(move |it| it.role.is_def() == are_defs);
    wanted.filter_map(|it| Some((it, it.place.fixed()?)))
}
