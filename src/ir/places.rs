//! The ways to read and change a function's [debug information](super::debug).

use super::{Debug, Function, Held, Inst, Loc, Place, UnaryOp, Value};
use crate::base::List;
use crate::image::{Row, SourcePosition};

impl Function {
    /// Returns the debug information, and starts it if there is none.
    pub fn debug_mut(&mut self) -> &mut Debug {
        self.debug.get_or_insert_default()
    }

    #[inline]
    pub fn has_variables(&self) -> bool {
        self.debug
            .as_ref()
            .is_some_and(|it| !it.variables.is_empty())
    }

    /// Returns how many values the function would have if nothing were described. A budget must go
    /// by this, so that descriptions cannot change the code.
    pub fn value_count(&self) -> usize {
        self.values.len() - self.debug.as_ref().map_or(0, |it| it.read_count)
    }

    #[inline]
    pub fn place(&self, loc: Option<Loc>) -> Option<Place> {
        let loc = loc?;
        Some(self.debug.as_ref()?.places[loc])
    }

    #[inline]
    pub fn position(&self, loc: Option<Loc>) -> Option<SourcePosition> {
        Some(self.place(loc)?.row.position)
    }

    /// Gives this row to the instructions that are added next.
    pub fn move_to(&mut self, row: Row) {
        if self.place(self.loc).is_none_or(|it| it.row != row) {
            let bindings = List::EMPTY;
            self.loc = Some(self.debug_mut().places.push(Place { row, bindings }));
            self.first_loc = self.first_loc.or(self.loc);
        }
    }

    /// Returns a place that has the position of `loc`, but says nothing of any variable.
    #[inline]
    pub fn displaced(&mut self, loc: Option<Loc>) -> Option<Loc> {
        match self.place(loc) {
            Some(Place { row, bindings }) if !bindings.is_empty() => {
                let bindings = List::EMPTY;
                Some(self.debug_mut().places.push(Place { row, bindings }))
            }
            _ => loc,
        }
    }

    /// Notes that an instruction runs when the source program would not, or while memory differs
    /// from what that program would have there.
    #[inline]
    pub fn displace(&mut self, value: Value) {
        self.values[value].loc = self.displaced(self.values[value].loc);
    }

    /// Returns the simplest form of what a variable holds. It looks through the instructions that
    /// keep the low bits, since those may be dead while their operands are not.
    pub fn simplest(&self, held: Held) -> Held {
        let Held::Value(mut value) = held else {
            return held;
        };
        while let Inst::Copy(inner) | Inst::Unary(UnaryOp::Truncate, inner) = self[value] {
            value = inner;
        }
        match self[value] {
            Inst::Bits(bits) => Held::Bits(bits),
            Inst::Slot(slot, offset) => Held::Slot(slot, offset),
            _ => Held::Value(value),
        }
    }

    /// Replaces what each binding holds, which `map` is given in its simplest form.
    pub fn map_bindings(&mut self, mut map: impl FnMut(Held) -> Held) {
        if let Some(mut debug) = self.debug.take() {
            let all = List::spanning(0..debug.bindings.len());
            for binding in &mut debug.bindings[all] {
                binding.held = map(self.simplest(binding.held));
            }
            self.debug = Some(debug);
        }
    }

    /// Removes all the slots, which the code must no longer use.
    pub fn clear_slots(&mut self) {
        self.slots.clear();
        self.map_bindings(|held| match held {
            Held::Slot(..) => Held::Unknown(0),
            _ => held,
        });
    }
}
