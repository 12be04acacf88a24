//! The state of an engine: its pieces, the names they define, and what refers to what.

pub(super) mod claims;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::address::Address;
use super::gate::{Gate, Gates};
use super::unit::Unit;
use super::{Definition, Linker, host, name};
use crate::base::{Error, Options};
use crate::image::{Binding, Symbol};
use crate::ir::Aggregate;
use claims::{Candidate, Claim};

type Name = Box<[u8]>;

/// Counts up as pieces are added.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct PieceId(u64);

/// What a name or a piece holds on to: a function's gate, or the piece that some data is in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Node {
    Gate(Gate),
    Piece(PieceId),
}

struct Piece {
    unit: Arc<Unit>,
    uses: Vec<Node>,
    /// The names that it has defined.
    names: Vec<Name>,
    /// For data of its own that has been defined again in place, the piece that may now be pointed to.
    initialisers: BTreeMap<Name, PieceId>,
}

pub(super) struct Named {
    pub definition: Definition,
    /// `Local` if it is private to its piece.
    binding: Binding,
    piece: PieceId,
    /// A private function has none until something else names it.
    gate: Option<Gate>,
    /// The pieces that hold this data's address.
    users: BTreeSet<PieceId>,
    is_held_by_host: bool,
}

#[derive(Default)]
struct GateUse {
    leads_to: Option<PieceId>,
    /// Shared with each callable.
    pin: Arc<()>,
}

pub(super) struct Pieces {
    pub options: Options,
    pub linker: Linker,
    pub types: BTreeMap<Name, Arc<Aggregate>>,
    pub names: BTreeMap<Name, Named>,
    pieces: BTreeMap<PieceId, Piece>,
    next: PieceId,
    open: BTreeMap<Gate, GateUse>,
    gates: Gates,
}

/// What a piece needs, gathered while it can still fail.
#[derive(Default)]
pub(super) struct Needs {
    claims: BTreeMap<Name, (Definition, Claim)>,
    /// Of the functions that it exports.
    gates: BTreeMap<Name, Gate>,
    used_gates: Vec<Gate>,
    /// What the engine had under each name that it was asked for.
    offers: Vec<(Name, Option<Node>)>,
}

impl Needs {
    /// The gate of a function that the piece itself exports.
    pub fn use_gate(&mut self, name: &[u8]) -> Option<Address> {
        let &gate = self.gates.get(name)?;
        self.used_gates.push(gate);
        Some(Address::Fixed(gate.address))
    }

    /// Whether the piece's data of this name goes into an older piece's storage.
    pub fn is_in_place(&self, name: &[u8]) -> bool {
        matches!(self.claims.get(name), Some((_, Claim::Storage)))
    }
}

impl Named {
    fn node(&self) -> Node {
        self.gate.map_or(Node::Piece(self.piece), Node::Gate)
    }
}

impl Pieces {
    pub(super) fn new(linker: Linker, options: Options) -> Pieces {
        Pieces {
            options,
            gates: Gates::new(linker.tools()),
            linker,
            types: BTreeMap::new(),
            names: BTreeMap::new(),
            pieces: BTreeMap::new(),
            next: PieceId::default(),
            open: BTreeMap::new(),
        }
    }

    /// The name that prints as this one, which differs only if it is not UTF-8.
    pub fn key(&self, shown: &str) -> Name {
        let mut suspects = self
            .names
            .keys()
            .take_while(|_| shown.contains(char::REPLACEMENT_CHARACTER));
        suspects
            .find(|it| String::from_utf8_lossy(it) == shown)
            .map_or_else(|| shown.as_bytes().into(), Name::clone)
    }

    pub fn find(&self, wanted: &[u8]) -> Result<&Named, Error> {
        let missing = || Error::new(format!("{} is not defined", name(wanted)));
        self.names.get(wanted).ok_or_else(missing)
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<(), Error> {
        self.find(name)?;
        self.names.remove(name);
        Ok(())
    }

    fn unit(&self, named: &Named) -> &Unit {
        &self.pieces[&named.piece].unit
    }

    /// The address by which everything but its own piece knows a name.
    fn reach(&mut self, name: &[u8]) -> Result<(Address, Node), Error> {
        let named = self.find(name)?;
        let (own, piece) = (
            self.unit(named).address(named.definition.symbol),
            named.piece,
        );
        let gate = match named.gate {
            Some(gate) => gate,
            None if !named.definition.is_function() => return Ok((own, Node::Piece(piece))),
            None => {
                let gate = self.gates.open()?;
                self.gates.point(gate, own.for_this_thread() as usize);
                self.open.entry(gate).or_default().leads_to = Some(piece);
                self.names
                    .get_mut(name)
                    .into_iter()
                    .for_each(|it| it.gate = Some(gate));
                gate
            }
        };
        Ok((Address::Fixed(gate.address), Node::Gate(gate)))
    }

    pub fn address_of(&mut self, name: &[u8]) -> Result<usize, Error> {
        let (address, _) = self.reach(name)?;
        self.names
            .get_mut(name)
            .into_iter()
            .for_each(|it| it.is_held_by_host = true);
        Ok(address.for_this_thread() as usize)
    }

    pub fn function(&self, name: &[u8]) -> Result<(Arc<Unit>, Symbol), Error> {
        let named = self.find(name)?;
        named.definition.expect_function()?;
        Ok((
            self.pieces[&named.piece].unit.clone(),
            named.definition.symbol,
        ))
    }

    /// Keeps a function reachable for as long as the result lives.
    pub(super) fn pin(&self, named: &Named) -> Option<Arc<()>> {
        named.gate.map(|gate| self.open[&gate].pin.clone())
    }

    /// Sets gates aside for a piece, until it is [committed](Self::commit) or [released](Self::release).
    pub fn reserve(&mut self, candidates: &[Candidate], claims: &[Claim]) -> Result<Needs, Error> {
        let mut needs = Needs::default();
        for (new, &claim) in candidates.iter().zip(claims) {
            let gate = match claim {
                Claim::Yields | Claim::Hidden => continue,
                Claim::Gate(gate) => Some(gate),
                Claim::Name if new.needs_gate() => match self.gates.open() {
                    Ok(gate) => Some(gate),
                    Err(error) => {
                        self.release(needs);
                        return Err(error);
                    }
                },
                Claim::Name | Claim::Storage => None,
            };
            let name = new.definition.name.clone();
            needs.gates.extend(gate.map(|gate| (name.clone(), gate)));
            needs.claims.insert(name, (new.definition.clone(), claim));
        }
        Ok(needs)
    }

    pub fn release(&mut self, needs: Needs) {
        for (name, gate) in needs.gates {
            if needs.claims[&name].1 == Claim::Name {
                self.gates.close(gate);
            }
        }
    }

    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.pieces.values().map(|it| &*it.unit)
    }

    /// Where a name is, for a piece that is being linked. Nothing keeps it there meanwhile.
    pub fn offer(&mut self, name: &[u8], needs: &mut Needs) -> Result<Option<Address>, Error> {
        let found = self.names.contains_key(name).then(|| self.reach(name));
        let (address, node) = found.transpose()?.unzip();
        needs.offers.push((name.into(), node));
        Ok(address)
    }

    pub fn still_offers(&self, needs: &Needs) -> bool {
        let mut offers = needs.offers.iter();
        offers.all(|(name, node)| self.names.get(name).map(Named::node) == *node)
    }

    /// Makes the names of a linked piece mean what they claim.
    pub fn commit(&mut self, unit: Unit, needs: Needs) -> Arc<Unit> {
        let piece = self.next;
        self.next.0 += 1;
        let mut uses: Vec<_> = needs.used_gates.into_iter().map(Node::Gate).collect();
        for (name, node) in needs.offers {
            uses.extend(node);
            if let (Some(Node::Piece(_)), Some(data)) = (node, self.names.get_mut(&name)) {
                data.users.insert(piece);
            }
        }
        let (mut redirections, mut names) = (Vec::new(), Vec::new());
        for (name, (mut definition, claim)) in needs.claims {
            let (span, info) = (
                &unit.spans[definition.symbol],
                &unit.symbols[definition.symbol],
            );
            definition.size = span.len();
            let gate = needs.gates.get(&name).copied();
            if let Some(gate) = gate {
                redirections.push((self.open.contains_key(&gate), gate, span.start));
                self.open.entry(gate).or_default().leads_to = Some(piece);
            }
            if let (Claim::Storage, Some(old)) = (claim, self.names.get_mut(&name))
                && let Some(home) = self.pieces.get_mut(&old.piece)
            {
                // SAFETY: the claim is to writable data of at least this size, and whoever adds the
                // piece vouches for what it redefines.
                unsafe {
                    let room = &home.unit.spans[old.definition.symbol];
                    (room.start as *mut u8).copy_from(span.start as *const u8, span.len());
                    ((room.start + span.len()) as *mut u8).write_bytes(0, room.len() - span.len());
                }
                (old.binding, old.definition.size) = (info.binding, span.len());
                home.initialisers.insert(name, piece);
                continue;
            }
            let named = Named {
                definition,
                binding: info.binding,
                piece,
                gate,
                users: info.is_addressed.then_some(piece).into_iter().collect(),
                is_held_by_host: false,
            };
            names.push(name.clone());
            self.names.insert(name, named);
        }
        (unit.imports.exits.own_code)
            .get_or_init(|| redirections.iter().map(|it| (it.1.address, it.2)).collect());
        // New gates first: other threads can enter the piece as soon as an old one leads there.
        let (old, new): (Vec<_>, Vec<_>) = redirections.into_iter().partition(|it| it.0);
        let point = |&(_, gate, target): &_| self.gates.point(gate, target);
        new.iter().for_each(point);
        if !new.is_empty() && !old.is_empty() {
            host::publish_stores();
        }
        old.iter().for_each(point);
        let (unit, initialisers) = (Arc::new(unit), BTreeMap::new());
        self.pieces.insert(
            piece,
            Piece {
                unit,
                uses,
                names,
                initialisers,
            },
        );
        self.pieces[&piece].unit.clone()
    }

    /// Takes out what nothing leads to. The gates stay usable until they are closed.
    pub(super) fn take_unreachable(&mut self) -> (Vec<Arc<Unit>>, Vec<Gate>) {
        let mut work: Vec<_> = self.names.values().map(Named::node).collect();
        for (&gate, usage) in &self.open {
            work.extend((Arc::strong_count(&usage.pin) > 1).then_some(Node::Gate(gate)));
        }
        let mut reached = BTreeSet::new();
        while let Some(node) = work.pop() {
            match node {
                _ if !reached.insert(node) => {}
                Node::Gate(gate) => work.extend(self.open[&gate].leads_to.map(Node::Piece)),
                Node::Piece(piece) => {
                    let piece = &self.pieces[&piece];
                    work.extend(&piece.uses);
                    work.extend(piece.initialisers.values().copied().map(Node::Piece));
                }
            }
        }
        let is_lost = |node| !reached.contains(&node);
        for named in self.names.values_mut() {
            named.users.retain(|&it| !is_lost(Node::Piece(it)));
        }
        let pieces = self
            .pieces
            .extract_if(.., |&it, _| is_lost(Node::Piece(it)));
        let gates = self.open.extract_if(.., |&it, _| is_lost(Node::Gate(it)));
        let units = pieces.map(|(_, piece)| piece.unit).collect();
        (units, gates.map(|(gate, _)| gate).collect())
    }

    /// Removes a name, and frees its piece if that serves nothing else.
    pub fn discard(&mut self, name: &[u8]) {
        let Some(named) = self.names.remove(name) else {
            return;
        };
        let (id, node) = (named.piece, named.node());
        // An earlier piece may use a gate that this one has taken over.
        let is_user = |(&other, piece): (&PieceId, &Piece)| {
            other != id && piece.uses.contains(&node)
                || piece.initialisers.values().any(|&it| it == id)
        };
        if self.pieces[&id].names.len() > 1
            || self.unit(&named).imports.exits.has_any()
            || self.pieces.iter().any(is_user)
        {
            return;
        }
        self.pieces.remove(&id);
        if let Some(gate) = named.gate {
            self.open.remove(&gate);
            self.gates.close(gate);
        }
        for other in self.names.values_mut() {
            other.users.remove(&id);
        }
    }

    pub(super) fn close(&mut self, gates: Vec<Gate>) {
        gates.into_iter().for_each(|gate| self.gates.close(gate));
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        // A destructor may have an earlier or a later piece register one more handler.
        for _ in 0..2 {
            self.pieces
                .values()
                .rev()
                .for_each(|piece| piece.unit.finish());
        }
    }
}
