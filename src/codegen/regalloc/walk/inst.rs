//! The walk's step for one instruction.
//!
//! It brings the uses to registers, moves live webs out of the registers that the instruction fixes
//! or clobbers, frees the registers of the webs that die, and places the definitions.
//!
//! A *web* is a set of virtual registers that are allocated as one, and its *home* is the register
//! that the plan intends for it. [`regalloc`](crate::codegen::regalloc) defines the other terms.

use super::super::live::{reading, writing};
use super::super::web::{Web, WebInfo};
use super::super::{Location, Move};
use super::{Edit, Reason, Walker, source};
use crate::codegen::mach::{Constraint, Function, MachInst, Operand, Role};
use crate::machine::{Class, PReg, RegSet};

/// The number of instructions to search for a web's next use.
const LOOKAHEAD: usize = 48;

/// The registers that the current instruction has taken so far.
#[derive(Default)]
struct Claims {
    /// The registers that operands are fixed to.
    fixed: RegSet,
    /// The registers that a use reads, early or late.
    read: RegSet,
    /// The registers that no further definition may take: those of late uses and of definitions.
    held: RegSet,
    /// The registers that this instruction frees. They are the best ones for its definitions.
    dying: RegSet,
}

/// Returns each operand of `inst`, with its position in [`Function::operands`].
#[inline]
fn operands<'a>(
    func: &'a Function,
    inst: &MachInst,
) -> impl Iterator<Item = (usize, &'a Operand)> + Clone + use<'a> {
    inst.operands.positions().zip(&func.operands[inst.operands])
}

impl Walker<'_> {
    /// Does what [`Self::inst`] would for the commonest instructions, which clobber nothing: those
    /// with no fixed, early or late operand, at most one definition, and every use in a register
    /// already. For any other it returns false, and the registers are unchanged.
    #[inline]
    pub(super) fn try_simple_inst(&mut self, inst: &MachInst) -> bool {
        let mut read = RegSet::EMPTY;
        let mut def = None;
        for (position, operand) in operands(self.func, inst) {
            let web = self.webs.of(operand.vreg);
            match operand.role {
                _ if operand.place.fixed().is_some() => return false,
                Role::Use if let Some(reg) = self.webs[web].reg => {
                    read |= reg;
                    self.result.locations[position] = Location::Reg(reg);
                }
                Role::Def if def.is_none() => def = Some((position, web)),
                _ => return false,
            }
        }
        let occupied = self.occupied;
        for reg in read.iter() {
            if !self.webs.advance(self.occupant(reg), writing(self.at)) {
                self.release(reg);
            }
        }
        if let Some((position, web)) = def {
            let WebInfo { reg: old, home, .. } = self.webs[web];
            if let Some(old) = old {
                self.release(old);
            }
            let reg = match home {
                Some(home) if !self.occupied.contains(home) => home,
                _ => {
                    let class = self.class_of(web);
                    self.obtain(web, class, occupied - self.occupied, class - read)
                }
            };
            self.define(position, web, reg);
            self.result.used |= reg;
        }
        true
    }

    /// Gives a location to each operand of the current instruction, in the general case.
    #[inline(never)]
    pub(super) fn inst(&mut self, inst: &MachInst) {
        let operands = operands(self.func, inst);
        let mut claims = Claims::default();
        let mut reads_late = false;
        for (position, operand) in operands.clone() {
            reads_late |= operand.role == Role::LateUse;
            if let Constraint::Fixed(reg) = operand.place {
                claims.fixed |= reg;
            } else if operand.role.is_def() {
                continue;
            } else if let Some(reg) = self.webs[self.webs.of(operand.vreg)].reg {
                claims.read |= reg;
                self.result.locations[position] = Location::Reg(reg);
            } else if operand.place == Constraint::KeepAlive {
                self.trace.reads_slots = true;
                let web = self.webs.of(operand.vreg);
                self.result.locations[position] = self.webs.spill(web, reading(self.at));
            }
        }
        self.place_uses(inst, &mut claims);

        // Free the registers of the webs that die here or get a new value.
        let here = writing(self.at);
        let next = reading(self.at + 1);
        for (_, operand) in operands.clone() {
            let web = self.webs.of(operand.vreg);
            if let Some(reg) = self.webs[web].reg
                && (operand.role.is_def() || !self.webs.advance(web, here))
            {
                claims.dying |= reg;
                self.release(reg);
            }
        }
        for (position, operand) in operands.clone().filter(|(_, it)| it.role.is_def()) {
            let web = self.webs.of(operand.vreg);
            let reg = self.place_def(inst, web, operand, &mut claims);
            self.define(position, web, reg);
        }
        self.result.used |= claims.held;
        if reads_late && self.at + 1 < self.block_end {
            for (_, operand) in operands.filter(|(_, it)| it.role == Role::LateUse) {
                let web = self.webs.of(operand.vreg);
                if let Some(reg) = self.webs[web].reg
                    && !self.webs.advance(web, next)
                {
                    self.release(reg);
                }
            }
        }
    }

    /// Puts the definition at `position` in the free register `reg`, which `web` then occupies
    /// unless it is dead.
    #[inline(always)]
    fn define(&mut self, position: usize, web: Web, reg: PReg) {
        self.result.locations[position] = Location::Reg(reg);
        // After a terminator, the next point belongs to another block.
        let next = self.at + 1;
        if next < self.block_end && self.webs.advance(web, reading(next)) {
            self.occupy(reg, web, true);
            if !self.webs[web].is_local {
                self.store(reg, next, Reason::StoreAtDefinition);
            }
        }
    }

    /// Places the uses, with any moves that they need.
    fn place_uses(&mut self, inst: &MachInst, claims: &mut Claims) {
        let uses = operands(self.func, inst).filter(|(_, it)| !it.role.is_def());
        // The operands of a call are all fixed.
        if !inst.is_call {
            // Uses that need a register go first, so that the others know whether one is left.
            for place in [Constraint::Register, Constraint::Anywhere] {
                for (position, operand) in uses.clone().filter(|(_, it)| it.place == place) {
                    self.result.locations[position] = self.place_use(inst, operand, claims);
                }
            }
        }
        if !(claims.fixed | inst.clobbers).is_empty() {
            self.place_fixed(inst, claims);
        }
    }

    /// Returns the location of a use that is not fixed, moving or reloading its web if need be.
    #[inline]
    fn place_use(&mut self, inst: &MachInst, operand: &Operand, claims: &mut Claims) -> Location {
        let web = self.webs.of(operand.vreg);
        let is_late = operand.role == Role::LateUse;
        let closed = if is_late {
            claims.fixed | inst.clobbers
        } else {
            claims.fixed
        };
        let reg = match self.webs[web].reg {
            Some(reg) if !closed.contains(reg) => reg,
            None if operand.place == Constraint::Anywhere && self.is_best_left_in_memory(web) => {
                self.trace.reads_slots = true;
                return self.webs.spill(web, reading(self.at));
            }
            from => {
                let allowed = self.class_of(web) - closed - claims.read;
                let reg = self.obtain(web, allowed, RegSet::EMPTY, allowed);
                match from {
                    // An earlier operand may still read the old register, so that stays claimed.
                    Some(from) => self.relocate(from, reg),
                    None => {
                        self.fill(reg, web, source(self.webs, web, None, reading(self.at)));
                        self.occupy(reg, web, false);
                    }
                }
                reg
            }
        };
        claims.read |= reg;
        if is_late {
            claims.held |= reg;
        }
        Location::Reg(reg)
    }

    /// Returns whether a spilled web should be read straight from its slot. Reloading it pays only
    /// if a register is free and the web will be used again.
    fn is_best_left_in_memory(&self, web: Web) -> bool {
        let info = &self.webs[web];
        let has_room = !(self.class_of(web) - self.occupied).is_empty();
        let is_used_again = match info.home {
            Some(_) => self.webs.is_live(web, writing(self.at)),
            None => self.upcoming().any(|it| it == web),
        };
        !(info.is_constant || has_room && is_used_again)
    }

    /// Returns the webs of the next few instructions' operands, in order. It stops at the end of
    /// the block, or after a call.
    fn upcoming(&self) -> impl Iterator<Item = Web> {
        let insts = self.at + 1..self.block_end.min(self.at + LOOKAHEAD);
        let before_call = insts.take_while(|&inst| !self.func.insts[inst - 1].is_call);
        before_call
            .flat_map(|inst| self.func.operands(inst))
            .filter(|operand| !matches!(operand.place, Constraint::KeepAlive | Constraint::Root))
            .map(|operand| self.webs.of(operand.vreg))
    }

    /// Moves or evicts the live webs in the registers that the instruction overwrites, and then
    /// fills the registers of its fixed uses with one parallel move.
    fn place_fixed(&mut self, inst: &MachInst, claims: &mut Claims) {
        let mut lost = inst.clobbers;
        for (position, operand) in operands(self.func, inst) {
            let Constraint::Fixed(reg) = operand.place else {
                continue;
            };
            let web = self.webs.of(operand.vreg);
            self.result.locations[position] = Location::Reg(reg);
            // Rematerialising a constant is as cheap as copying it, and depends on no other move.
            let info = &self.webs[web];
            let held = if info.is_constant { None } else { info.reg };
            if operand.role.is_def() {
                lost |= reg;
            } else if held != Some(reg) {
                lost |= reg;
                let from = source(self.webs, web, held, reading(self.at));
                self.trace.sequencer.pending.push(Move {
                    to: Location::Reg(reg),
                    from,
                    size: self.webs[web].size,
                });
            }
        }
        let floats = self.occupied & RegSet::class(Class::Float);
        let mut emptied = self.occupied & lost;
        if inst.is_call && !(floats - lost).is_empty() {
            emptied |= self.cut_short(floats - lost);
        }
        for reg in emptied.iter() {
            let web = self.occupant(reg);
            if !self.webs.advance(web, writing(self.at)) {
                self.release(reg);
                continue;
            }
            let mut refuges =
                self.class_of(web) - lost - claims.fixed - claims.read - self.occupied;
            if inst.is_call {
                refuges = refuges & self.registers.preserved(self.webs[web].size);
            }
            let home = (refuges & self.webs[web].home.into()).first();
            let refuge = if inst.is_call || self.webs[web].is_constant {
                home
            } else {
                home.or_else(|| self.spare(refuges))
            };
            match refuge {
                Some(refuge) => self.relocate(reg, refuge),
                None => self.evict(reg),
            }
        }
        let scratch = [self.registers.scratch, self.registers.vector_scratch];
        self.trace.sequencer.flush(scratch, |step| {
            self.trace.edits.push(Edit {
                place: self.at as u32,
                step,
                reason: Reason::Needed,
                frequency: self.frequency,
            })
        });
        claims.read |= claims.fixed;
        self.result.used |= lost;
    }

    /// Returns those of the callee-saved registers `regs` that hold a vector which is wider than
    /// the part that a call preserves.
    #[inline(never)]
    fn cut_short(&self, regs: RegSet) -> RegSet {
        let mut cut = RegSet::EMPTY;
        for reg in regs.iter() {
            let size = self.webs[self.occupant(reg)].size;
            cut |= RegSet::from(reg) - self.registers.preserved(size);
        }
        cut
    }

    /// Returns the register for a definition, which is then free.
    #[inline]
    fn place_def(
        &mut self,
        inst: &MachInst,
        web: Web,
        operand: &Operand,
        claims: &mut Claims,
    ) -> PReg {
        let reg = if let Constraint::Fixed(reg) = operand.place {
            reg
        } else {
            let open = self.class_of(web) - claims.fixed - claims.held - inst.clobbers;
            let allowed = if operand.role == Role::EarlyDef {
                open - claims.read
            } else {
                open
            };
            self.obtain(web, allowed, claims.dying, open - claims.read)
        };
        claims.held |= reg;
        reg
    }

    /// Frees and returns one of `allowed` for `web`: its home, or else one of `hints`, or else any.
    /// A web that occupies the home is moved to its own home, if that is among `refuges`.
    #[inline]
    fn obtain(&mut self, web: Web, allowed: RegSet, hints: RegSet, refuges: RegSet) -> PReg {
        if let Some(home) = self.webs[web].home
            && allowed.contains(home)
        {
            if !self.occupied.contains(home) {
                return home;
            }
            let other_home = RegSet::from(self.webs[self.occupant(home)].home);
            let unsaved = self.registers.callee_saved - self.result.used;
            if let Some(refuge) = ((other_home & refuges) - unsaved - self.occupied).first() {
                self.relocate(home, refuge);
                return home;
            }
        }
        let free = allowed - self.occupied;
        self.spare(free.preferring(hints).preferring(self.webs[web].hints))
            .unwrap_or_else(|| self.evict_one(allowed))
    }

    /// Frees and returns one of `candidates`, by Belady's rule: it evicts the web whose next use is
    /// furthest away. Among webs with no use in sight, it evicts the cheapest to lose.
    fn evict_one(&mut self, mut candidates: RegSet) -> PReg {
        // Each upcoming use rules its web out, unless that would leave no candidate.
        self.upcoming().any(|web| {
            let rest = candidates - self.webs[web].reg;
            candidates = candidates.preferring(rest);
            rest.is_empty()
        });
        let cost = |&reg: &PReg| {
            let info = &self.webs[self.occupant(reg)];
            (
                !info.is_constant,
                info.home.is_some(),
                self.dirty.contains(reg),
                info.weight.to_bits(),
            )
        };
        let victim = candidates
            .iter()
            .min_by_key(cost)
            .expect("an instruction has fewer operands than there are registers");
        self.evict(victim);
        victim
    }
}
