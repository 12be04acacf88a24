//! Decides what a new definition does to a name that the engine may know already. The decision is
//! the definition's *claim*.
//!
//! A *piece* is the IL that one call adds to an engine. An [*anchor*](super) is an address that
//! stays the same when its name is defined again: the storage of data, or a function's *gate*, a
//! stub that leads to its latest code.
//!
//! # What must stay true
//!
//! Code in memory has the addresses of anchors built in, and is never patched. So:
//!
//! 1. All the code that a gate ever leads to has one signature, since its callers were compiled for
//!    that signature. A declaration's code does not count, as it only traps.
//! 2. Storage never moves or grows, since its users have its address.
//! 3. When an export replaces an export, no user that can still be reached is left with the old
//!    definition. Only `remove` and [`Policy::may_move`] may split a name in that way.
//!
//! # The rules
//!
//! The first row that fits decides.
//!
//! | Old definition | New definition | Claim |
//! | --- | --- | --- |
//! | None | Any | `Name` |
//! | Any | A declaration | `Yields` |
//! | A declaration | Exported | `Gate`, if it is a function |
//! | Private | Private | `Name` |
//! | Exported | Private | `Hidden` |
//! | Private | Exported | `Gate`, if it has one and the signatures agree; or else `Name` |
//! | Exported | Weak | `Yields` |
//! | Strong or common data | Common data that fits there | `Yields` |
//! | An exported function | Exported | `Gate`, if the signatures agree |
//! | Exported data with no surviving user | Exported | `Name` |
//! | Exported data | Exported | `Storage`, if it is data that fits there |
//!
//! If a function's signatures differ, or data that is in use cannot be overwritten, that is an
//! error, or `Moves` if the policy allows it.
//!
//! `Gate` is the only claim that points an old gate at new code, and it compares the signatures,
//! which gives (1). `Storage` is the only claim that writes to old storage, and it checks that the
//! storage is writable, large enough and aligned, which gives (2). An export that replaces an
//! export gets `Gate` or `Storage`, which keep the anchor, or else gets `Name` after [`Survivors`]
//! has shown that the anchor has no user left, which gives (3).
//!
//! # Why claims can be made without holding the lock
//!
//! Other threads change the engine while a piece is compiled and linked, so its claims are worked
//! out three times, each time under the lock.
//!
//! - *Before compiling.* Only two claims change the code, through [`apply`]: `Yields` makes the
//!   definition an import, and `Storage` makes it replaceable. So the code suits any later claims
//!   that agree on those two, which is what [`Claim::compiles_like`] tests.
//! - *Before linking.* These claims choose the gates whose addresses go into the code.
//! - *Before committing.* The claims must equal those that the piece was linked for, gates
//!   included. Each name that linking looked up must still lead to the same anchor, or still to
//!   none, and each signature that calls were checked against must still stand. Anchors never share
//!   an id and never move, so every address in the code is then the one that linking would give
//!   now.
//!
//! The lock is held from that last check to the end of the commit. So the outcome is as if the
//! whole addition had happened at that moment. Until then, no name or old gate leads to the piece,
//! and a failed check costs only another attempt. A check fails only if something else has changed
//! the engine, so the engine as a whole always makes progress.

use super::reachable::Survivors;
use super::{Named, Pieces};
use crate::base::Error;
use crate::image::{Binding, SymbolKind};
use crate::ir;
use crate::jit::engine::Policy;
use crate::jit::engine::arrival::{Arrival, Candidate, Purpose};
use crate::jit::link::gate::Gate;
use crate::jit::{Definition, name};

/// What a new definition does to its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::jit::engine) enum Claim {
    /// The name leads to a new anchor from now on. Any users of the old definition keep it.
    Name,
    /// As for `Name`, but the old definition is in use, so only the policy makes this legal.
    Moves,
    /// The function takes over this gate, and with it all the users of the old definition.
    Gate(Gate),
    /// The data's initial value is copied into the old storage, which the piece then uses.
    Storage,
    /// The old definition stands. The piece drops its own, and imports the old one.
    Yields,
    /// The old definition keeps the name. The piece uses its own, which nothing else can name.
    Hidden,
}

impl Claim {
    /// Returns whether code that was compiled for one of the claims also serves for the other.
    pub fn compiles_like(self, other: Claim) -> bool {
        let changes_code = |claim| matches!(claim, Claim::Yields | Claim::Storage);
        self == other || !changes_code(self) && !changes_code(other)
    }
}

/// Prepares a module to be compiled for its claims, of which there is one for each candidate.
pub(in crate::jit::engine) fn apply(module: &mut ir::Module, new: &[Candidate], claims: &[Claim]) {
    for (new, claim) in new.iter().zip(claims) {
        let info = &mut module.symbols[new.definition.symbol];
        match claim {
            Claim::Yields => {
                info.kind = SymbolKind::Import;
                info.is_foreign = true;
            }
            Claim::Storage => info.is_replaceable = true,
            _ => {}
        }
    }
    let is_defined = |symbol| module.symbols[symbol].kind != SymbolKind::Import;
    module.data.retain(|data| is_defined(data.symbol));
}

impl Pieces {
    /// Returns the claim that each of a piece's candidates would have if the piece were added now.
    pub fn claims(&self, arrival: &Arrival, policy: &dyn Policy) -> Result<Vec<Claim>, Error> {
        let mut survivors = Survivors::new(self, arrival);
        let claim = |new: &Candidate| match self.claim(new, &mut survivors) {
            Err(_) if policy.may_move(&new.definition.name) => Ok(Claim::Moves),
            outcome => outcome,
        };
        arrival.candidates.iter().map(claim).collect()
    }

    /// Applies the table of rules to one definition.
    fn claim(&self, candidate: &Candidate, survivors: &mut Survivors) -> Result<Claim, Error> {
        let new = &candidate.definition;
        let Some(old) = self.names.get(&new.name) else {
            return Ok(Claim::Name);
        };
        if candidate.purpose == Purpose::Declare {
            return Ok(Claim::Yields);
        } else if old.purpose == Purpose::Declare && candidate.binding != Binding::Local {
            let gate = self.anchors[&old.anchor].gate.filter(|_| new.is_function());
            let name = name(&new.name);
            let message = || format!("cannot define {name} as data: it is declared as a function");
            return gate.map(Claim::Gate).ok_or_else(|| Error::new(message()));
        }
        match (old.binding, candidate.binding, candidate.data) {
            (Binding::Local, Binding::Local, _) => Ok(Claim::Name),
            (_, Binding::Local, _) => Ok(Claim::Hidden),
            (Binding::Local, ..) => Ok(self.take_gate(old, new).unwrap_or(Claim::Name)),
            (_, Binding::Weak, _) => Ok(Claim::Yields),
            (Binding::Global | Binding::Common, Binding::Common, Some(data))
                if self.has_room(old, data) =>
            {
                Ok(Claim::Yields)
            }
            _ if old.definition.is_function() => self.take_gate(old, new),
            _ if !survivors.use_data(old.anchor) => Ok(Claim::Name),
            _ => self.take_storage(old, candidate),
        }
    }

    /// Returns whether the old definition is data whose storage has this size and alignment.
    fn has_room(&self, old: &Named, (size, align): (u64, u64)) -> bool {
        let (instance, symbol) = self.place(old.anchor);
        let span = &instance.unit.spans[symbol];
        !old.definition.is_function()
            && span.len() as u64 >= size
            && (span.start as u64).is_multiple_of(align)
    }

    /// Claims the storage of data that is in use, or says why the new definition cannot have it.
    fn take_storage(&self, old: &Named, candidate: &Candidate) -> Result<Claim, Error> {
        let new = &candidate.definition;
        let (instance, symbol) = self.place(old.anchor);
        let unit = &instance.unit;
        let reason = match candidate.data {
            None => "it is data",
            Some(_) if old.definition.thread_local || new.thread_local => {
                "each thread has its own copy"
            }
            Some(_) if unit.memory.code.contains(&unit.spans[symbol].start) => "it is read-only",
            Some(data) if !self.has_room(old, data) => "the new one does not fit in its place",
            Some(_) => return Ok(Claim::Storage),
        };
        let name = name(&new.name);
        Err(Error::new(format!(
            "cannot redefine {name}, which is in use: {reason}; `remove` it first to make a second one"
        )))
    }

    /// Claims a function's gate. It is an error if there is none, or if the signatures differ.
    fn take_gate(&self, old: &Named, new: &Definition) -> Result<Claim, Error> {
        if let Some(gate) = self.anchors[&old.anchor].gate
            && old.definition.is_called_like(new)
        {
            return Ok(Claim::Gate(gate));
        }
        let old = format!("`{}`", old.definition);
        let mut new = format!("`{new}`");
        if new == old {
            new += " with another layout";
        }
        Err(Error::new(format!(
            "cannot redefine {old} as {new}: its callers and pointers still use the old signature"
        )))
    }
}
