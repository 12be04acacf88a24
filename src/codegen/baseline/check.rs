//! Verifies the baseline generator's allocation, sharing no logic with it. This is translation
//! validation by backward dataflow.
//!
//! The walk leaves a *trace* of what each instruction and move reads and writes, and of each `Get`
//! and `Set` where it stands in the IR. Every use is then followed backwards along all paths, as a
//! *demand* that a location hold a name. A move redirects the demand, a `Get` or a `Set` renames
//! it, and the right definition meets it. Read this example from the bottom up:
//!
//! ```text
//! v1 = def r0        met
//! move r3, r0        r0 must hold v1
//! set x, v1          r3 must hold v1
//! v2 = get x         r3 must hold x
//! use v2 in r3       r3 must hold v2
//! ```
//!
//! A demand that runs into any other write is a fault, unless it is for a variable that nothing
//! has set yet. A demand for a vector is also at fault if a move or a call keeps only 64 bits.

use std::ops::Range;

use crate::base::{HashMap, HashSet, Id};
use crate::codegen::mach::{Constant, Constraint, Operand, Role, VReg};
use crate::codegen::regalloc::Location;
use crate::ir::{Block, Function, Ty, Var};
use crate::machine::{Class, RegSet, Size};

/// Something that a location can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::codegen) enum Name {
    Value(VReg),
    Variable(Var),
    Constant(Constant),
    /// A constant vector.
    Vector(u128),
}

/// The registers that an instruction destroys.
#[derive(Clone, Copy)]
pub(super) struct Clobbers {
    pub whole: RegSet,
    /// Those that keep only their low 64 bits.
    pub upper: RegSet,
}

/// One step of the generated code, or of the IR's meaning.
enum Event {
    Use(Location, Name, Size),
    Def(Location, Name, Size),
    Clobber(Clobbers),
    Move {
        to: Location,
        from: Location,
        size: Size,
    },
    /// A `Get`, a `Set`, an alias or the arguments of a jump. All at once, the first name of each
    /// pair takes the value that the second has. No location changes.
    Rename(Vec<(Name, Name)>),
}

/// The events of one function, in the order of its layout.
#[derive(Default)]
pub(in crate::codegen) struct Trace {
    events: Vec<Event>,
    /// Each block, with the index of its first event.
    blocks: Vec<(Block, usize)>,
    /// The latest operand that was found to break its constraint.
    fault: Option<String>,
}

/// A demand that a location hold a name of some size, just before the event at some index in a
/// block.
type Demand = (Block, usize, Location, Name, Size);

/// Returns whether two values, each of some size in some location, have any bits in common.
fn overlap((a, a_size): (Location, Size), (b, b_size): (Location, Size)) -> bool {
    match (a, b) {
        (Location::Spill(a), Location::Spill(b)) => {
            a.index() < b.index() + b_size.slots() && b.index() < a.index() + a_size.slots()
        }
        _ => a == b,
    }
}

impl Trace {
    pub(super) fn start_block(&mut self, block: Block) {
        self.blocks.push((block, self.events.len()));
    }

    pub(super) fn note_move(&mut self, to: Location, from: Location, size: Size) {
        self.events.push(Event::Move { to, from, size });
    }

    pub(super) fn note_constant(&mut self, to: Location, constant: Name, size: Size) {
        self.events.push(Event::Def(to, constant, size));
    }

    /// Records an [`Event::Rename`].
    pub fn note_renaming(&mut self, pairs: Vec<(Name, Name)>) {
        self.events.push(Event::Rename(pairs));
    }

    /// Checks that each operand's location meets its constraint, and records the instruction's
    /// reads and writes in the order that their roles give them.
    pub(super) fn note_inst(
        &mut self,
        operands: &[(Operand, Location, Name, Ty)],
        clobbers: Clobbers,
    ) {
        let fixed = operands.iter().filter_map(|it| it.0.place.fixed());
        let fixed = fixed.fold(RegSet::EMPTY, |all, reg| all | reg);
        for &(operand, location, _, ty) in operands {
            let is_def = operand.role.is_def();
            let fits = match (operand.place, location) {
                (place, Location::Spill(_)) => place == Constraint::Anywhere && !is_def,
                (Constraint::Fixed(wanted), Location::Reg(reg)) => reg == wanted,
                (_, Location::Reg(reg)) => {
                    reg.class() == Class::of(ty)
                        && !fixed.contains(reg)
                        && !(is_def && clobbers.whole.contains(reg))
                }
            };
            if !fits {
                self.fault = Some(format!("{operand:?} cannot be in {location:?}"));
            }
        }
        for role in [Role::EarlyDef, Role::Use, Role::Def, Role::LateUse] {
            if role == Role::Def {
                self.events.push(Event::Clobber(clobbers));
            }
            for &(_, location, name, ty) in operands.iter().filter(|it| it.0.role == role) {
                self.events.push(if role.is_def() {
                    Event::Def(location, name, Size::of(ty))
                } else {
                    Event::Use(location, name, Size::of(ty))
                });
            }
        }
    }

    /// Checks every use, and that nothing writes a spill slot outside the frame or a register of
    /// `unsaved`: the callee-saved ones that the prologue does not save.
    pub fn check(
        &self,
        func: &Function,
        unsaved: RegSet,
        spill_count: usize,
    ) -> Result<(), String> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let mut checker = Checker::new(self, func);
        for &(block, _) in &self.blocks {
            for at in checker.ranges[&block].clone() {
                let is_allowed = match self.events[at] {
                    Event::Use(location, name, size) => {
                        checker.follow((block, at, location, name, size))?;
                        true
                    }
                    Event::Def(to, _, size) | Event::Move { to, size, .. } => match to {
                        Location::Reg(reg) => !unsaved.contains(reg),
                        Location::Spill(spill) => spill.index() + size.slots() <= spill_count,
                    },
                    Event::Clobber(regs) => (regs.whole & unsaved).is_empty(),
                    Event::Rename(_) => true,
                };
                if !is_allowed {
                    return Err(format!("{block:?} writes what the frame has no room for"));
                }
            }
        }
        Ok(())
    }
}

/// The state of the backward search.
struct Checker<'a> {
    events: &'a [Event],
    func: &'a Function,
    /// The indices of each block's events.
    ranges: HashMap<Block, Range<usize>>,
    preds: HashMap<Block, Vec<Block>>,
    /// For each variable, the block and index of each event that sets it.
    sets: HashMap<Name, Vec<(Block, usize)>>,
    /// The demands that have already been followed.
    seen: HashSet<Demand>,
}

impl<'a> Checker<'a> {
    fn new(trace: &'a Trace, func: &'a Function) -> Self {
        let mut checker = Checker {
            events: &trace.events,
            func,
            ranges: HashMap::default(),
            preds: HashMap::default(),
            sets: HashMap::default(),
            seen: HashSet::default(),
        };
        let later_starts = trace.blocks.iter().skip(1).map(|it| it.1);
        let ends = later_starts.chain([trace.events.len()]);
        for (&(block, start), end) in trace.blocks.iter().zip(ends) {
            checker.ranges.insert(block, start..end);
            for edge in func.edges(block) {
                checker.preds.entry(edge.target).or_default().push(block);
            }
            for at in start..end {
                if let Event::Rename(pairs) = &trace.events[at]
                    && let [(name @ Name::Variable(_), _)] = pairs[..]
                {
                    checker.sets.entry(name).or_default().push((block, at));
                }
            }
        }
        checker
    }

    /// Follows a demand backwards along every path, until each path meets it.
    fn follow(&mut self, demand: Demand) -> Result<(), String> {
        let mut work = vec![demand];
        while let Some(demand) = work.pop() {
            let (block, .., size) = demand;
            let Some((location, name)) = self.follow_in_block(demand)? else {
                continue;
            };
            if block == self.func.entry() && !matches!(name, Name::Variable(_)) {
                return Err(format!("nothing defines {name:?} in {location:?}"));
            }
            for &pred in self.preds.get(&block).into_iter().flatten() {
                let earlier = (pred, self.ranges[&pred].end, location, name, size);
                if self.seen.insert(earlier) {
                    work.push(earlier);
                }
            }
        }
        Ok(())
    }

    /// Follows a demand to the start of its block. Returns the location and name that are demanded
    /// there, or `None` if the block meets the demand. An earlier use of the same name in the same
    /// location meets it too, since that use is checked in its turn.
    fn follow_in_block(&mut self, demand: Demand) -> Result<Option<(Location, Name)>, String> {
        let (block, end, mut location, mut name, size) = demand;
        for at in (self.ranges[&block].start..end).rev() {
            let is_overwritten = match self.events[at] {
                Event::Use(held, known, width) | Event::Def(held, known, width)
                    if (held, known) == (location, name) && width >= size =>
                {
                    return Ok(None);
                }
                Event::Def(written, defined, width) => {
                    // Defining a value again makes its other copies stale. A constant never
                    // changes.
                    let is_constant = matches!(name, Name::Constant(_) | Name::Vector(_));
                    overlap((written, width), (location, size)) || defined == name && !is_constant
                }
                Event::Clobber(Clobbers { whole, upper }) => {
                    let lost = if size == Size::Scalar {
                        whole
                    } else {
                        whole | upper
                    };
                    matches!(location, Location::Reg(reg) if lost.contains(reg))
                }
                Event::Move {
                    to,
                    from,
                    size: width,
                } if to == location && width >= size => {
                    location = from;
                    false
                }
                Event::Move {
                    to, size: width, ..
                } => overlap((to, width), (location, size)),
                Event::Rename(ref pairs) => {
                    if let Some(pair) = pairs.iter().find(|it| it.0 == name) {
                        name = pair.1;
                    }
                    // Without this, each read of a variable would follow it all the way back again.
                    let is_read = pairs.iter().any(|it| it.1 == name);
                    if is_read && !self.seen.insert((block, at, location, name, size)) {
                        return Ok(None);
                    }
                    false
                }
                Event::Use(..) => false,
            };
            if is_overwritten && self.may_be_set(name, block, at) {
                return Err(format!(
                    "{block:?} overwrites {location:?} while it must hold {name:?}"
                ));
            } else if is_overwritten {
                return Ok(None);
            }
        }
        Ok(Some((location, name)))
    }

    /// Returns whether `name` may have a value by the event at `at`. Only a variable can lack one.
    fn may_be_set(&self, name: Name, block: Block, at: usize) -> bool {
        if !matches!(name, Name::Variable(_)) {
            return true;
        }
        let sets = self.sets.get(&name).map_or(&[][..], |it| it);
        let mut work = Vec::from_iter(sets.iter().map(|it| it.0));
        let mut reached = HashSet::default();
        while let Some(from) = work.pop() {
            let targets = self.func.edges(from).iter().map(|edge| edge.target);
            work.extend(targets.filter(|&it| reached.insert(it)));
        }
        reached.contains(&block) || sets.iter().any(|&it| it.0 == block && it.1 < at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codegen::regalloc::Spill;
    use crate::ir::{Edge, Exit, SigId, Symbol};
    use crate::machine::PReg;

    fn reg(number: u8) -> Location {
        Location::Reg(PReg::int(number))
    }

    /// Checks a function whose entry leaves a variable of this size in register 3. A loop reads it
    /// there, and then does `last`.
    fn verdict(size: Size, last: Vec<Event>) -> Result<(), String> {
        let mut func = Function::new(Symbol::new(0), SigId::new(0));
        let [entry, body] = [(); 2].map(|()| func.add_block(&[]));
        let edge = Edge::new(body, Default::default());
        func.set_exit(entry, Exit::Jump, &[edge]);
        func.set_exit(body, Exit::Jump, &[edge]);

        let [given, read] = [0, 1].map(|it| Name::Value(VReg::new(it)));
        let variable = Name::Variable(Var::new(0));
        let mut trace = Trace::default();
        trace.start_block(entry);
        trace.events.push(Event::Def(reg(0), given, size));
        trace.note_move(reg(3), reg(0), size);
        trace.note_renaming(vec![(variable, given)]);
        trace.start_block(body);
        trace.note_renaming(vec![(read, variable)]);
        trace.events.push(Event::Use(reg(3), read, size));
        trace.events.extend(last);
        trace.check(&func, PReg::int(5).into(), 3)
    }

    fn spill(number: usize) -> Location {
        Location::Spill(Spill::new(number))
    }

    fn copy(to: Location, from: Location, size: Size) -> Event {
        Event::Move { to, from, size }
    }

    fn clobber(whole: Option<PReg>, upper: Option<PReg>) -> Event {
        let [whole, upper] = [whole, upper].map(RegSet::from);
        Event::Clobber(Clobbers { whole, upper })
    }

    #[test]
    fn each_kind_of_fault_is_found() {
        let other = Name::Value(VReg::new(2));
        let size = Size::Scalar;
        let home = Some(PReg::int(3));
        for event in [
            Event::Def(reg(0), other, size),
            copy(spill(0), reg(3), size),
            clobber(None, home),
        ] {
            assert_eq!(verdict(size, vec![event]), Ok(()));
        }
        for (event, message) in [
            (Event::Def(reg(3), other, size), "overwrites"),
            (clobber(home, None), "overwrites"),
            (Event::Use(reg(1), other, size), "nothing defines"),
            (copy(reg(5), reg(3), size), "no room"),
            (copy(spill(3), reg(3), size), "no room"),
        ] {
            let fault = verdict(size, vec![event]).unwrap_err();
            assert!(fault.contains(message), "{fault}");
        }
    }

    #[test]
    fn the_loss_of_half_a_vector_is_found() {
        let size = Size::V128;
        let save = |size| copy(spill(0), reg(3), size);
        let restore = || copy(reg(3), spill(0), size);
        let scalar_in = |slot| copy(spill(slot), reg(0), Size::Scalar);
        assert_eq!(
            verdict(size, vec![save(size), scalar_in(2), restore()]),
            Ok(())
        );
        for (events, message) in [
            (vec![clobber(None, Some(PReg::int(3)))], "overwrites"),
            (vec![save(Size::Scalar), restore()], "overwrites"),
            (vec![save(size), scalar_in(1), restore()], "overwrites"),
            (vec![copy(spill(2), reg(3), size)], "no room"),
        ] {
            let fault = verdict(size, events).unwrap_err();
            assert!(fault.contains(message), "{fault}");
        }
    }
}
