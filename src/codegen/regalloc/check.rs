//! Verifies an allocation by a backward data-flow analysis, sharing no logic with the allocator.
//!
//! Each use makes a *demand*: this location must hold this virtual register. Demands travel
//! backwards along every path. A move redirects one to its source, an edge renames a parameter to
//! its argument, and the right definition or constant meets it:
//!
//! ```text
//! v1 = def r0          met
//! move spill3, r0      r0 must hold v1
//! call (clobbers r0)   spill3 must hold v1
//! move r2, spill3      spill3 must hold v1
//! use v1 in r2         r2 must hold v1
//! ```
//!
//! A demand that runs into any other write, or into the function's start, is a fault. So is a
//! demand for a vector that runs into a move or a call which keeps only part of it.
//!
//! This also proves each stack map. A root's old value is demanded of its slot before the call, and
//! the call defines the new value there. So the slot holds the root, every later use takes the root
//! from it, and no other value relies on the slot across the call.

use super::{Allocation, Location, Move, Source};
use crate::base::{HashMap, Id, IdVec, List};
use crate::codegen::mach::{Block, Constraint, Edge, Function, Operand, Role, VReg};
use crate::machine::{RegSet, Registers, Size};

/// The outcome of a check. The error describes the first fault found.
type Verdict = Result<(), String>;

/// The virtual registers that each location must hold. A location may have several, if an edge
/// makes them names of one value.
type Demands = HashMap<Location, Vec<VReg>>;

/// Checks that `allocation` obeys every operand's constraint, that its moves can be encoded, and
/// that every use reads the value of its definition on every path.
pub(crate) fn check(func: &Function, registers: &Registers, allocation: &Allocation) -> Verdict {
    let operands = (0..func.insts.len()).flat_map(|inst| func.operands(inst));
    let checker = Checker {
        usable: registers.allocatable | fixed_registers(operands),
        func,
        registers,
        allocation,
    };
    let at_inst = |inst| move |fault| format!("instruction {inst}: {fault}");
    for inst in 0..func.insts.len() {
        checker.check_constraints(inst).map_err(at_inst(inst))?;
        checker.check_roots(inst).map_err(at_inst(inst))?;
    }
    let lists = allocation.before.iter().chain(&allocation.on_edge);
    let moves = lists.flat_map(|&list| &allocation.moves[list]);
    // For each eight bytes of the frame, the slot that they are part of. Slots must not overlap.
    let mut owners = vec![None; allocation.spill_count];
    for &step in moves {
        let mut is_apart = true;
        if let Location::Spill(slot) = step.to {
            let parts = owners.get_mut(slot.index()..slot.index() + step.size.slots());
            is_apart =
                parts.is_some_and(|all| all.iter_mut().all(|it| *it.get_or_insert(slot) == slot));
        }
        if !is_apart || !checker.is_possible(step) {
            return Err(format!("{step:?} cannot be made"));
        }
    }
    checker.follow_demands()
}

/// Returns the registers that any of `operands` are fixed to.
fn fixed_registers<'a>(operands: impl Iterator<Item = &'a Operand>) -> RegSet {
    operands.fold(RegSet::EMPTY, |fixed, operand| {
        fixed | operand.place.fixed()
    })
}

struct Checker<'a> {
    /// The registers that an unfixed operand may be in. A value may stay in a register that it was
    /// once fixed to, even if that register is not allocatable.
    usable: RegSet,
    func: &'a Function,
    registers: &'a Registers,
    allocation: &'a Allocation,
}

impl Checker<'_> {
    fn operands(&self, inst: usize) -> impl Iterator<Item = (Operand, Location)> + Clone {
        let positions = self.func.insts[inst].operands.positions();
        positions.map(|at| (self.func.operands[at], self.allocation.locations[at]))
    }

    /// Returns whether the frame allows a write to `location`: it has room only for the slots that
    /// were counted, and it saves only the callee-saved registers that were reported as used.
    fn may_write(&self, location: Location) -> bool {
        match location {
            Location::Spill(spill) => spill.index() < self.allocation.spill_count,
            Location::Reg(reg) => {
                self.allocation.used.contains(reg) || !self.registers.callee_saved.contains(reg)
            }
        }
    }

    /// Returns whether an emitter can make this move.
    fn is_possible(&self, Move { to, from, .. }: Move) -> bool {
        let classes_fit = match (to, from) {
            (Location::Spill(_), Source::At(Location::Spill(_))) => false,
            (Location::Reg(to), Source::At(Location::Reg(from))) => {
                to.class() == from.class()
                    || self.registers.all_scratch().contains(to)
                    || self.registers.all_scratch().contains(from)
            }
            _ => true,
        };
        classes_fit && self.may_write(to)
    }

    /// Checks that each operand of an instruction is in a location that its constraint allows.
    fn check_constraints(&self, inst: usize) -> Verdict {
        let clobbers = self.func.insts[inst].clobbers;
        let fixed = fixed_registers(self.func.operands(inst).iter());
        let mut written = RegSet::EMPTY;
        for (operand, location) in self.operands(inst) {
            let is_def = operand.role.is_def();
            let mut fits = match (operand.place, location) {
                (Constraint::Root, _) => {
                    matches!(location, Location::Spill(_)) && self.may_write(location)
                }
                (place, Location::Spill(_)) => {
                    matches!(place, Constraint::Anywhere | Constraint::KeepAlive) && !is_def
                }
                (Constraint::Fixed(wanted), Location::Reg(reg)) => reg == wanted,
                (_, Location::Reg(reg)) => {
                    reg.class() == self.func.vregs[operand.vreg].class
                        && (self.usable - fixed).contains(reg)
                        && !(is_def && clobbers.contains(reg))
                }
            };
            if is_def && let Location::Reg(reg) = location {
                fits &= !written.contains(reg) && self.may_write(location);
                written |= reg;
            }
            if !fits {
                return Err(format!("{operand:?} cannot be in {location:?}"));
            }
        }
        Ok(())
    }

    /// Checks that each root of a call stays in one slot, which no other root shares.
    fn check_roots(&self, inst: usize) -> Verdict {
        let roots = self
            .operands(inst)
            .filter(|it| it.0.place == Constraint::Root);
        let mut taken = HashMap::default();
        for pair in Vec::from_iter(roots).chunks(2) {
            match *pair {
                [(old, from), (new, to)]
                    if (old.role, new.role) == (Role::Use, Role::Def)
                        && from == to
                        && taken.insert(to, ()).is_none() => {}
                _ => return Err(format!("the root {pair:?} has no slot of its own")),
            }
        }
        Ok(())
    }

    /// Propagates demands to a fixed point. The first visit to a block starts the demands of its
    /// uses, and later visits carry only the demands that are new.
    fn follow_demands(&self) -> Verdict {
        let func = self.func;
        let mut entering = IdVec::<Block, _>::filled(func.blocks.len(), Vec::new());
        for position in 0..func.edges.len() {
            entering[func.edges[position].to].push(position);
        }
        let mut pending = IdVec::<Block, _>::filled(func.blocks.len(), Demands::default());
        let mut seen = IdVec::<Block, _>::filled(func.blocks.len(), HashMap::default());
        let mut is_started = IdVec::<Block, _>::filled(func.blocks.len(), false);
        let mut queue: std::collections::BTreeSet<Block> = func.blocks.ids().collect();
        while let Some(block) = queue.pop_last() {
            let mut demands = std::mem::take(&mut pending[block]);
            let with_uses = !std::mem::replace(&mut is_started[block], true);
            for inst in func.blocks[block].insts.positions().rev() {
                let verdict = self.undo_inst(inst, with_uses, &mut demands);
                verdict.map_err(|fault| format!("{block:?}, instruction {inst}: {fault}"))?;
            }
            if block.index() == 0 && !demands.is_empty() {
                return Err(format!("nothing defines {demands:?}"));
            }
            for &position in &entering[block] {
                let edge = &func.edges[position];
                let mut demands = self.undo_bindings(edge, &demands);
                let verdict = self.undo_moves(self.allocation.on_edge[position], &mut demands);
                verdict.map_err(|fault| format!("{:?} to {block:?}: {fault}", edge.from))?;
                for (location, vregs) in demands {
                    for vreg in vregs {
                        if seen[edge.from].insert((location, vreg), ()).is_none() {
                            add(&mut pending[edge.from], location, vreg);
                            queue.insert(edge.from);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns `demands` with each parameter of the edge's target replaced by its argument.
    fn undo_bindings(&self, edge: &Edge, demands: &Demands) -> Demands {
        let arguments: HashMap<_, _> = self.func.bindings(edge).collect();
        let rename = |&vreg: &VReg| arguments.get(&vreg).copied().unwrap_or(Some(vreg));
        let renamed = demands
            .iter()
            .map(|(&at, vregs)| (at, vregs.iter().filter_map(rename).collect()));
        renamed.collect()
    }

    /// Carries `demands` backwards over an instruction, through the stages of [`Role`] from last to
    /// first, and then over the moves before it. If `with_uses`, its uses add their demands.
    fn undo_inst(&self, inst: usize, with_uses: bool, demands: &mut Demands) -> Verdict {
        let with_role = |role| self.operands(inst).filter(move |(it, _)| it.role == role);
        let read = |role, demands: &mut Demands| {
            if with_uses {
                with_role(role)
                    .for_each(|(operand, location)| add(demands, location, operand.vreg));
            }
        };
        let write = |role, demands: &mut Demands| {
            with_role(role)
                .try_for_each(|(it, location)| meet(demands, location, |vreg| vreg == it.vreg))
        };
        read(Role::LateUse, demands);
        write(Role::Def, demands)?;
        for reg in (self.func.insts[inst].clobbers | self.registers.all_scratch()).iter() {
            meet(demands, Location::Reg(reg), |_| false)?;
        }
        self.check_widths(inst, demands)?;
        read(Role::Use, demands);
        write(Role::EarlyDef, demands)?;
        self.undo_moves(self.allocation.before[inst], demands)
    }

    /// Checks that no register must keep more bits across an instruction than that preserves.
    fn check_widths(&self, inst: usize, demands: &Demands) -> Verdict {
        let inst = &self.func.insts[inst];
        if !inst.is_call && !inst.ends_vectors {
            return Ok(());
        }
        for (&location, vregs) in demands {
            let Location::Reg(reg) = location else {
                continue;
            };
            for &vreg in vregs {
                let size = self.func.vregs[vreg].size;
                if size == Size::V256
                    || inst.is_call && !self.registers.preserved(size).contains(reg)
                {
                    return Err(format!("only part of {vreg:?} survives in {location:?}"));
                }
            }
        }
        Ok(())
    }

    /// Carries `demands` backwards over a sequence of moves.
    fn undo_moves(&self, moves: List, demands: &mut Demands) -> Verdict {
        let constant = |vreg| self.func.vregs[vreg].constant;
        for &Move { to, from, size } in self.allocation.moves[moves].iter().rev() {
            match from {
                Source::Constant(made) => meet(demands, to, |vreg| {
                    let is_whole = self.func.vregs[vreg].size <= size;
                    is_whole && constant(vreg).is_some() && constant(vreg) == constant(made)
                })?,
                Source::At(from) => {
                    let moved = demands.remove(&to).unwrap_or_default();
                    if let Some(vreg) = moved.iter().find(|&&it| self.func.vregs[it].size > size) {
                        return Err(format!("only part of {vreg:?} is moved to {to:?}"));
                    }
                    moved.into_iter().for_each(|vreg| add(demands, from, vreg));
                }
            }
        }
        Ok(())
    }
}

/// Adds the demand that `location` hold `vreg`.
fn add(demands: &mut Demands, location: Location, vreg: VReg) {
    let vregs = demands.entry(location).or_default();
    if !vregs.contains(&vreg) {
        vregs.push(vreg);
    }
}

/// Removes the demands on a location that is written here. It is a fault if one is for a register
/// that `is_written` does not accept as the value written.
fn meet(demands: &mut Demands, location: Location, is_written: impl Fn(VReg) -> bool) -> Verdict {
    let vregs = demands.remove(&location).unwrap_or_default();
    match vregs.into_iter().find(|&vreg| !is_written(vreg)) {
        Some(vreg) => Err(format!(
            "{location:?} is overwritten while it must hold {vreg:?}"
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Spill, parallel::Sequencer};
    use super::*;
    use crate::codegen::mach::{BlockInfo, MachInst, VRegInfo};
    use crate::machine::{Class, PReg};

    /// Returns a block of three instructions, which have this many operands in all.
    fn one_block(operands: usize) -> BlockInfo {
        BlockInfo {
            insts: List::spanning(0..3),
            operands: List::spanning(0..operands),
            params: List::EMPTY,
            edges: List::EMPTY,
            preds: List::EMPTY,
            frequency: 1.0,
            innermost: None,
        }
    }

    /// Checks a function that keeps a value of this size in a callee-saved register across
    /// `between`. With `saves_vectors`, calls preserve 128 bits of that register.
    fn verdict(size: Size, between: MachInst, saves_vectors: bool) -> Verdict {
        let reg = PReg::float(8);
        let mut func = Function::default();
        let vreg = func.vregs.push(VRegInfo {
            class: Class::Float,
            size,
            constant: None,
        });
        let place = Constraint::Register;
        let [define, read] = [Role::Def, Role::Use].map(|role| MachInst {
            operands: func.operands.add(&[Operand { vreg, role, place }]),
            ..MachInst::default()
        });
        func.insts.extend([define, between, read]);
        func.blocks.push(one_block(2));
        let registers = Registers {
            allocatable: reg.into(),
            callee_saved: reg.into(),
            vector_saved: saves_vectors.then_some(reg).into(),
            scratch: PReg::int(0).run(),
            vector_scratch: PReg::float(0).run(),
        };
        let allocation = Allocation {
            locations: vec![Location::Reg(reg); 2],
            before: vec![List::EMPTY; 3],
            used: reg.into(),
            ..Allocation::default()
        };
        check(&func, &registers, &allocation)
    }

    #[test]
    fn a_vector_in_a_partly_preserved_register_is_a_fault() {
        let call = MachInst {
            is_call: true,
            ..MachInst::default()
        };
        let end = MachInst {
            ends_vectors: true,
            ..MachInst::default()
        };
        assert_eq!(verdict(Size::Scalar, call, false), Ok(()));
        assert_eq!(verdict(Size::V128, call, true), Ok(()));
        assert_eq!(verdict(Size::V128, end, false), Ok(()));
        for (size, between, saves_vectors) in [
            (Size::V128, call, false),
            (Size::V256, call, true),
            (Size::V256, end, true),
        ] {
            let fault = verdict(size, between, saves_vectors).unwrap_err();
            assert!(fault.contains("only part"), "{fault}");
        }
    }

    /// Checks a root that is stored to slot 0 before a call. `slots` are where the call has its two
    /// values, and `reread` is the value that a later instruction takes from slot 0.
    fn root_verdict(slots: [usize; 2], reread: usize) -> Verdict {
        let reg = Location::Reg(PReg::int(2));
        let spill = |index| Location::Spill(Spill::new(index));
        let mut func = Function::default();
        let values = [(); 2].map(|()| {
            func.vregs.push(VRegInfo {
                class: Class::Int,
                size: Size::Scalar,
                constant: None,
            })
        });
        let operand = |index: usize, role, place| Operand {
            vreg: values[index],
            role,
            place,
        };
        for operands in [
            &[operand(0, Role::Def, Constraint::Register)][..],
            &[(0, Role::Use), (1, Role::Def)].map(|it| operand(it.0, it.1, Constraint::Root)),
            &[operand(reread, Role::Use, Constraint::Anywhere)],
        ] {
            func.insts.push(MachInst {
                operands: func.operands.add(operands),
                ..MachInst::default()
            });
        }
        func.blocks.push(one_block(4));
        let mut allocation = Allocation {
            locations: vec![reg, spill(slots[0]), spill(slots[1]), spill(0)],
            before: vec![List::EMPTY; 3],
            spill_count: 2,
            ..Allocation::default()
        };
        allocation.before[1] = allocation.moves.add(&[Move {
            to: spill(0),
            from: Source::At(reg),
            size: Size::Scalar,
        }]);
        let registers = Registers {
            allocatable: PReg::int(2).into(),
            callee_saved: RegSet::EMPTY,
            vector_saved: RegSet::EMPTY,
            scratch: PReg::int(0).run(),
            vector_scratch: PReg::float(0).run(),
        };
        check(&func, &registers, &allocation)
    }

    #[test]
    fn a_wrong_stack_map_is_a_fault() {
        assert_eq!(root_verdict([0, 0], 1), Ok(()));
        for (slots, reread, fault) in [
            ([1, 0], 1, "no slot of its own"),
            ([1, 1], 0, "nothing defines"),
            ([0, 0], 0, "overwritten"),
        ] {
            let found = root_verdict(slots, reread).unwrap_err();
            assert!(found.contains(fault), "{found}");
        }
    }

    /// Each of six locations takes its value from any of them, or from a constant.
    #[test]
    fn every_small_parallel_move_is_sequenced_right() {
        let scratch = [PReg::float(14), PReg::float(15)];
        let regs = (0..3).map(|number| Location::Reg(PReg::int(number)));
        let locations: Vec<_> = regs
            .chain((0..3).map(|it| Location::Spill(Spill::new(it))))
            .collect();
        let mut sources: Vec<_> = locations.iter().copied().map(Source::At).collect();
        sources.push(Source::Constant(VReg::new(0)));
        let mut sequencer = Sequencer::default();
        for code in 0..sources.len().pow(locations.len() as u32) {
            let source = |digit| sources[code / sources.len().pow(digit) % sources.len()];
            let moves = locations.iter().zip(0..).map(|(&to, digit)| Move {
                to,
                from: source(digit),
                size: Default::default(),
            });
            let moves: Vec<_> = moves.collect();
            let mut held = HashMap::default();
            let content = |held: &HashMap<_, _>, source| match source {
                Source::At(location) => held.get(&location).copied().unwrap_or(source),
                Source::Constant(_) => source,
            };
            sequencer.pending.extend(&moves);
            sequencer.flush([scratch; 2], |Move { to, from, .. }| {
                assert!(!matches!(
                    (to, from),
                    (Location::Spill(_), Source::At(Location::Spill(_)))
                ));
                held.insert(to, content(&held, from));
            });
            assert!(
                moves
                    .iter()
                    .all(|it| content(&held, Source::At(it.to)) == it.from),
                "{moves:?}"
            );
        }
    }
}
