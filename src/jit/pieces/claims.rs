//! What a new definition does to a name that the engine may know already.

use super::reach::Survivors;
use super::{Name, Named, Pieces};
use crate::base::{Error, HashMap};
use crate::front::Program;
use crate::image::{Binding, SymbolKind};
use crate::ir;
use crate::jit::gate::Gate;
use crate::jit::{Definition, Policy, name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::jit) enum Claim {
    /// The name means the new definition from now on. Those who used the old one keep it.
    Name,
    /// The name does so only because the policy allows it, for the old definition is in use.
    Moves,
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

/// What a new piece defines and imports. Both lists are sorted by name.
pub(in crate::jit) struct Arrival {
    pub candidates: Vec<Candidate>,
    imports: Vec<Name>,
}

impl Arrival {
    pub fn new(program: &Program) -> Arrival {
        let module = &program.declared.module;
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
        let imports = (module.symbols.iter()).filter(|it| it.kind == SymbolKind::Import);
        let mut imports: Vec<_> = imports.map(|it| it.name.clone()).collect();
        imports.sort_unstable();
        let definitions = Definition::all(program, |_| true);
        Arrival {
            candidates: definitions.into_iter().map(candidate).collect(),
            imports,
        }
    }

    /// Returns the piece's definition of a name, if it is one that replaces the last.
    pub(super) fn strong_definition(&self, name: &[u8]) -> Option<&Definition> {
        let found = (self.candidates).binary_search_by(|it| (*it.definition.name).cmp(name));
        let candidate = &self.candidates[found.ok()?];
        (candidate.binding == Binding::Global).then_some(&candidate.definition)
    }

    pub(super) fn imports(&self, name: &Name) -> bool {
        self.imports.binary_search(name).is_ok()
    }
}

impl Candidate {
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
    /// Says what each definition would do to its name if the piece were added now.
    pub(in crate::jit) fn claims(
        &self,
        arrival: &Arrival,
        policy: &dyn Policy,
    ) -> Result<Vec<Claim>, Error> {
        let mut survivors = Survivors::new(self, arrival);
        let claim = |new: &Candidate| match self.claim(new, &mut survivors) {
            Err(_) if policy.may_move(&new.definition.name) => Ok(Claim::Moves),
            outcome => outcome,
        };
        arrival.candidates.iter().map(claim).collect()
    }

    fn claim(&self, candidate: &Candidate, survivors: &mut Survivors) -> Result<Claim, Error> {
        let new = &candidate.definition;
        let Some(old) = self.names.get(&new.name) else {
            return Ok(Claim::Name);
        };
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
            (.., data) => self.take_storage(old, new, data),
        }
    }

    fn has_room(&self, old: &Named, (size, align): (u64, u64)) -> bool {
        let (unit, symbol) = self.home(old);
        let span = &unit.spans[symbol];
        !old.definition.is_function()
            && span.len() as u64 >= size
            && (span.start as u64).is_multiple_of(align)
    }

    fn take_storage(
        &self,
        old: &Named,
        new: &Definition,
        data: Option<(u64, u64)>,
    ) -> Result<Claim, Error> {
        let (unit, symbol) = self.home(old);
        let reason = match data {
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

    fn take_gate(&self, old: &Named, new: &Definition) -> Result<Claim, Error> {
        if let Some(gate) = self.anchors[&old.anchor].gate
            && old.definition.is_called_like(new)
        {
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
}
