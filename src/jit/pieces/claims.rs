//! What a new definition does to a name that the engine may know already.

use super::{Named, PieceId, Pieces};
use crate::base::{Error, HashMap};
use crate::image::{Binding, SymbolKind};
use crate::ir;
use crate::jit::gate::Gate;
use crate::jit::{Definition, Policy, name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::jit) enum Claim {
    /// The name means the new definition from now on. Those who used the old one keep it.
    Name,
    /// The function takes over this gate.
    Gate(Gate),
    /// The data's initial value goes into the old storage.
    Storage,
    /// The old definition stands, and the piece imports it.
    Yields,
    /// The old definition stands, and the piece keeps its own to itself.
    Hidden,
}

/// A definition of a new piece.
pub(in crate::jit) struct Candidate {
    pub definition: Definition,
    binding: Binding,
    /// The size and alignment of data.
    data: Option<(u64, u64)>,
}

impl Candidate {
    /// Sorted by name.
    pub fn all(module: &ir::Module) -> Vec<Candidate> {
        let data: HashMap<_, _> = module
            .data
            .iter()
            .map(|it| (it.symbol, (it.size, it.align)))
            .collect();
        let candidate = |definition: Definition| Candidate {
            binding: module.symbols[definition.symbol].binding,
            data: data.get(&definition.symbol).copied(),
            definition,
        };
        Definition::all(module, |_| true)
            .into_iter()
            .map(candidate)
            .collect()
    }

    pub fn needs_gate(&self) -> bool {
        self.definition.is_function() && self.binding != Binding::Local
    }
}

impl Claim {
    /// Whether code that was compiled for one serves for the other.
    pub fn compiles_like(self, other: Claim) -> bool {
        self == other
            || ![self, other]
                .iter()
                .any(|it| matches!(it, Claim::Yields | Claim::Storage))
    }
}

/// Prepares the module for its claims. It loses the definitions that yield.
pub(in crate::jit) fn apply(module: &mut ir::Module, candidates: &[Candidate], claims: &[Claim]) {
    for (new, claim) in candidates.iter().zip(claims) {
        let info = &mut module.symbols[new.definition.symbol];
        match claim {
            Claim::Yields => (info.kind, info.is_foreign) = (SymbolKind::Import, true),
            Claim::Storage => info.is_replaceable = true,
            _ => {}
        }
    }
    module
        .data
        .retain(|it| module.symbols[it.symbol].kind != SymbolKind::Import);
}

impl Pieces {
    /// What each would do to its name if it were added now.
    pub(in crate::jit) fn claims(
        &self,
        candidates: &[Candidate],
        policy: &dyn Policy,
    ) -> Result<Vec<Claim>, Error> {
        let is_replaced = |name: &[u8]| {
            let found = candidates.binary_search_by(|it| (*it.definition.name).cmp(name));
            found.is_ok_and(|at| candidates[at].binding == Binding::Global)
        };
        let claim = |&Candidate {
                         definition: ref new,
                         binding,
                         data,
                     }: &Candidate| {
            let Some(old) = self.names.get(&new.name) else {
                return Ok(Claim::Name);
            };
            let outcome = match (old.binding, binding, data) {
                (Binding::Local, Binding::Local, _) => Ok(Claim::Name),
                (_, Binding::Local, _) => Ok(Claim::Hidden),
                (Binding::Local, ..) => Ok(take_gate(old, new).unwrap_or(Claim::Name)),
                (_, Binding::Weak, _) => Ok(Claim::Yields),
                (Binding::Global | Binding::Common, Binding::Common, Some(data))
                    if self.has_room(old, data) =>
                {
                    Ok(Claim::Yields)
                }
                _ if old.definition.is_function() => take_gate(old, new),
                _ if !self.is_in_use(old, &is_replaced) => Ok(Claim::Name),
                (.., data) => self.take_storage(old, new, data),
            };
            outcome.or_else(|error| {
                policy
                    .may_move(&new.name)
                    .then_some(Claim::Name)
                    .ok_or(error)
            })
        };
        candidates.iter().map(claim).collect()
    }

    fn has_room(&self, old: &Named, (size, align): (u64, u64)) -> bool {
        let span = &self.unit(old).spans[old.definition.symbol];
        !old.definition.is_function()
            && span.len() as u64 >= size
            && (span.start as u64).is_multiple_of(align)
    }

    /// Whether anything that outlasts the new piece's arrival holds the address of this data.
    fn is_in_use(&self, old: &Named, is_replaced: &dyn Fn(&[u8]) -> bool) -> bool {
        let lives_on = |&piece: &PieceId| {
            self.pieces[&piece].names.iter().any(|name| {
                let is_way_in = |it: &Named| {
                    it.piece == piece && (it.binding != Binding::Local || it.gate.is_some())
                };
                self.names.get(name).is_some_and(is_way_in) && !is_replaced(name)
            })
        };
        old.is_held_by_host || old.users.iter().rev().any(lives_on)
    }

    fn take_storage(
        &self,
        old: &Named,
        new: &Definition,
        data: Option<(u64, u64)>,
    ) -> Result<Claim, Error> {
        let unit = self.unit(old);
        let reason = match data {
            None => "it is data",
            Some(_) if old.definition.thread_local || new.thread_local => {
                "each thread has its own copy"
            }
            Some(_)
                if unit
                    .memory
                    .code
                    .contains(&unit.spans[old.definition.symbol].start) =>
            {
                "it is read-only"
            }
            Some(data) if !self.has_room(old, data) => "the new one does not fit in its place",
            Some(_) => return Ok(Claim::Storage),
        };
        let name = name(&new.name);
        Err(Error::new(format!(
            "cannot redefine {name}, which is in use: {reason}; `remove` it first to make a second one"
        )))
    }
}

fn take_gate(old: &Named, new: &Definition) -> Result<Claim, Error> {
    if let Some(gate) = old.gate.filter(|_| old.definition.is_called_like(new)) {
        return Ok(Claim::Gate(gate));
    }
    let (old, mut new) = (format!("`{}`", old.definition), format!("`{new}`"));
    if new == old {
        new += " with another layout";
    }
    Err(Error::new(format!(
        "cannot redefine {old} as {new}: its callers and pointers still use the old signature"
    )))
}
