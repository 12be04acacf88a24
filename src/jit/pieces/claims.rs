//! What a new definition does to a name that the engine may know already.

use super::{Named, PieceId, Pieces};
use crate::base::Error;
use crate::image::{Binding, Data, SymbolKind};
use crate::ir;
use crate::jit::gate::Gate;
use crate::jit::{Definition, Policy, name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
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

impl Pieces {
    /// The definitions that change what a name means. The module loses those that yield.
    pub(super) fn claims(
        &self,
        module: &mut ir::Module,
        policy: &dyn Policy,
    ) -> Result<Vec<(Definition, Claim)>, Error> {
        let definitions = Definition::all(module, |_| true);
        let data: crate::base::HashMap<_, _> =
            module.data.iter().map(|it| (it.symbol, it)).collect();
        let is_replaced = |name: &[u8]| {
            let found = definitions.binary_search_by(|it| (*it.name).cmp(name));
            found.is_ok_and(|at| module.symbols[definitions[at].symbol].binding == Binding::Global)
        };
        let claim = |new: &Definition| {
            let Some(old) = self.names.get(&new.name) else {
                return Ok(Claim::Name);
            };
            let outcome = match (
                old.binding,
                module.symbols[new.symbol].binding,
                data.get(&new.symbol),
            ) {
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
                (.., data) => self.take_storage(old, new, data.copied()),
            };
            outcome.or_else(|error| {
                policy
                    .may_move(&new.name)
                    .then_some(Claim::Name)
                    .ok_or(error)
            })
        };
        let claims: Vec<_> = definitions.iter().map(claim).collect::<Result<_, _>>()?;
        for (new, claim) in definitions.iter().zip(&claims) {
            let info = &mut module.symbols[new.symbol];
            match claim {
                Claim::Yields => (info.kind, info.is_foreign) = (SymbolKind::Import, true),
                Claim::Storage => info.is_replaceable = true,
                _ => {}
            }
        }
        let symbols = &module.symbols;
        (module.data).retain(|it| symbols[it.symbol].kind != SymbolKind::Import);
        let claimed = definitions.into_iter().zip(claims);
        Ok(claimed
            .filter(|it| !matches!(it.1, Claim::Yields | Claim::Hidden))
            .collect())
    }

    fn has_room(&self, old: &Named, data: &Data) -> bool {
        let span = &self.unit(old).spans[old.definition.symbol];
        !old.definition.is_function()
            && span.len() as u64 >= data.size
            && (span.start as u64).is_multiple_of(data.align)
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
        data: Option<&Data>,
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
