//! Works out where a debugger finds each variable of a compiled function.
//!
//! At `-O0` each has a slot. At other levels, an instruction's place says which IR values the
//! variables hold, and [`available`] says which locations hold those values. A variable is
//! optimised out wherever either is silent.

mod available;

use std::ops::Range;

use super::frame::FrameBase;
use super::isel::ValueInfo;
use super::mach::{self, VReg};
use super::regalloc::{Allocation, Location};
use super::{Op, Target};
use crate::base::{HashMap, IdVec, List};
use crate::image::{Locations, Scopes, Storage};
use crate::ir::{self, Debug, Held, Home, Value, Variable};
use crate::machine::Registers;
use available::{Facts, Flow};

/// A run of code that belongs to the machine instruction at this position.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The allocator's moves before it.
    Moves(usize),
    Inst(usize),
}

/// Returns the scopes of a function, if it has any scope or variable. `ranges` has the locations of
/// the variables that have no slot.
pub(super) fn scopes(debug: &Debug, frame: &FrameBase, mut ranges: Ranges) -> Option<Box<Scopes>> {
    if debug.scopes.is_empty() && debug.variables.is_empty() {
        return None;
    }
    ranges.resize(debug.variables.len(), Vec::new());
    let variables = debug
        .variables
        .entries()
        .map(|(variable, (description, home))| {
            let locations = match *home {
                Home::Slot(slot) if let Some(offset) = frame.slot(slot, 0) => {
                    Locations::Fixed(Storage::Memory(frame.base, offset))
                }
                _ => Locations::Listed(std::mem::take(&mut ranges[variable])),
            };
            (description.clone(), locations)
        });
    Some(Box::new(Scopes {
        all: debug.scopes.clone(),
        variables: variables.collect(),
    }))
}

/// For each variable, the ranges of code in which it can be found.
pub(super) type Ranges = IdVec<Variable, Vec<(Range<u32>, Storage)>>;

/// A function after register allocation.
pub(super) struct Allocated<'a, T: Target> {
    pub source: &'a ir::Function,
    pub debug: &'a Debug,
    pub values: &'a IdVec<Value, ValueInfo>,
    pub func: &'a mach::Function,
    pub ops: &'a [Op<T>],
    pub allocation: &'a Allocation,
    pub registers: Registers,
    pub names_setjmp: bool,
    pub has_frame: &'a IdVec<mach::Block, bool>,
    pub frame: &'a FrameBase<'a>,
}

/// What a variable holds, in the machine function's terms.
#[derive(Clone, Copy)]
enum Sought {
    VReg(VReg),
    Bits(u64),
    /// The address at this offset from the frame's base.
    Address(i32),
}

impl<T: Target> Allocated<'_, T> {
    /// Returns where the variables are. `steps` are the runs of the final code, in order.
    pub fn ranges(&self, steps: impl Iterator<Item = (Range<u32>, Step)>) -> Ranges {
        let all = &self.debug.bindings[List::spanning(0..self.debug.bindings.len())];
        let sought = Vec::from_iter(all.iter().map(|it| self.sought(it.variable, it.held)));
        let wanted = sought.iter().filter_map(|it| match it {
            Some(Sought::VReg(vreg)) => Some(*vreg),
            _ => None,
        });
        let flow = Flow::new(
            self.func,
            self.allocation,
            self.registers,
            self.names_setjmp,
            wanted,
        );
        let mut ranges = Ranges::filled(self.debug.variables.len(), Vec::new());
        let mut facts = Facts::default();
        let mut has_frame = false;
        // The steps of a block are consecutive, and so are those of each copy of it.
        let starts = self.func.blocks.entries();
        let starts =
            HashMap::from_iter(starts.map(|(block, it)| (it.insts.positions().start, block)));
        for (span, step) in steps {
            let (Step::Moves(at) | Step::Inst(at)) = step;
            let is_first = matches!(step, Step::Moves(_)) || self.allocation.before[at].is_empty();
            if is_first && let Some(&block) = starts.get(&at) {
                facts = flow.entering(block);
                has_frame = self.has_frame[block];
            }
            let before = facts.clone();
            match step {
                Step::Moves(at) => flow.run_moves(self.allocation.before[at], &mut facts),
                Step::Inst(at) => flow.run_inst(at, &mut facts),
            }
            let place = self.source.place(self.func.insts[at].loc);
            let Some(place) = place.filter(|_| !span.is_empty()) else {
                continue;
            };
            // An epilogue restores registers and frees the frame.
            let is_exit = matches!(
                (step, self.ops[at]),
                (Step::Inst(_), Op::Return | Op::SiblingCall(..))
            );
            for index in place.bindings.positions() {
                let found = match sought[index] {
                    Some(Sought::Bits(bits)) => Some((Storage::Constant(bits), true)),
                    Some(Sought::Address(offset)) if has_frame => {
                        Some((Storage::Sum(self.frame.base, offset), !is_exit))
                    }
                    Some(Sought::VReg(vreg)) => {
                        let lasting = before.holders(vreg).find(|&it| facts.has_kept(vreg, it));
                        let any = lasting.or_else(|| before.holders(vreg).next());
                        any.and_then(|it| Some((self.storage(it)?, lasting.is_some() && !is_exit)))
                    }
                    _ => None,
                };
                // A step may be several instructions. If it overwrites a location, that is good
                // only at the first of them.
                if let Some((storage, lasts)) = found {
                    let end = if lasts { span.end } else { span.start + 1 };
                    match ranges[all[index].variable].last_mut() {
                        Some(last) if (last.0.end, last.1) == (span.start, storage) => {
                            last.0.end = end
                        }
                        _ => ranges[all[index].variable].push((span.start..end, storage)),
                    }
                }
            }
        }
        ranges
    }

    fn sought(&self, variable: Variable, held: Held) -> Option<Sought> {
        let description = &self.debug.variables[variable].0;
        let size = description
            .ty
            .scalar_size()
            .filter(|_| !description.is_indirect);
        // A machine without vectors has split each into two longs.
        let size = size.unwrap_or(8);
        match self.source.simplest(held) {
            Held::Bits(bits) if size <= 8 => Some(Sought::Bits(bits)),
            Held::Slot(slot, offset) => self.frame.slot(slot, offset).map(Sought::Address),
            Held::Value(value) if self.source.ty(value).bytes() >= size => {
                let alias =
                    || T::alias(self.source, value).filter(|_| self.values[value].is_placed());
                let own = self.values[value].own_vreg();
                own.or_else(|| self.values[alias()?].own_vreg())
                    .map(Sought::VReg)
            }
            _ => None,
        }
    }

    fn storage(&self, location: Location) -> Option<Storage> {
        Some(match location {
            Location::Reg(reg) => Storage::Register(T::dwarf_number(reg)),
            Location::Spill(spill) => {
                let offset = self.frame.offset(self.frame.frame.spill(spill))?;
                Storage::Memory(self.frame.base, offset)
            }
        })
    }
}
