//! The state of an engine: its pieces, the names they define, and what refers to what.
//!
//! A name leads to an *anchor*: an address that stays the same when the name is defined again. For
//! a function it is a gate, and for data the storage that is set anew in place. Pieces use anchors,
//! and each anchor leads to the piece that defined it last. An anchor outlives its name for as long as
//! something uses it.

pub(super) mod claims;
mod reach;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use super::address::Address;
use super::gate::{Gate, Gates};
use super::unit::{self, Unit};
use super::{Definition, Linker, host, name};
use crate::base::{Error, HashMap, Options};
use crate::image::{Binding, Symbol};
use crate::ir::Aggregate;
use claims::{Candidate, Claim};

type Name = Box<[u8]>;

/// These count up, so a later piece has a greater one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PieceId(u64);

/// No two anchors ever have the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct AnchorId(u64);

struct Piece {
    unit: Arc<Unit>,
    uses: Vec<AnchorId>,
    /// It has defined these, though later pieces may have taken them over, and some may be freed.
    anchors: Vec<AnchorId>,
    /// This many names still mean one of its exports. Its private names go with the last.
    exports: usize,
}

struct Anchor {
    /// This name led here first, and may still.
    name: Name,
    /// This piece has the current code, or gave the data its initial value.
    definer: PieceId,
    /// This piece has the code or the storage, under the symbol.
    home: (PieceId, Symbol),
    /// Data has none, and a private function has none until something else names it.
    gate: Option<Gate>,
    users: BTreeSet<PieceId>,
    /// Each callable shares this.
    pin: Weak<()>,
    is_held_by_host: bool,
    /// A policy has let the name move while the host held this address, so it is never freed.
    is_left_behind: bool,
}

pub(super) struct Named {
    pub definition: Definition,
    /// `Local` if it is private to its piece.
    binding: Binding,
    anchor: AnchorId,
}

pub(super) struct Pieces {
    pub options: Options,
    pub linker: Linker,
    pub types: BTreeMap<Name, Arc<Aggregate>>,
    pub names: BTreeMap<Name, Named>,
    pieces: BTreeMap<PieceId, Piece>,
    anchors: HashMap<AnchorId, Anchor>,
    /// This many ids have been given out.
    ids: u64,
    gates: Gates,
}

/// What a piece needs, gathered while it can still fail.
#[derive(Default)]
pub(super) struct Needs {
    /// These are the definitions that will get their names.
    claims: BTreeMap<Name, Claimed>,
    /// The engine had these anchors under the names that it was asked for.
    offers: Vec<(Name, Option<AnchorId>)>,
}

struct Claimed {
    definition: Definition,
    claim: Claim,
    /// An exported function has one.
    gate: Option<Gate>,
    /// The piece's own code or data goes through the gate.
    uses_gate: bool,
}

impl Needs {
    /// The gate of a function that the piece itself exports.
    pub fn use_gate(&mut self, name: &[u8]) -> Option<Address> {
        let claimed = self.claims.get_mut(name)?;
        let gate = claimed.gate?;
        claimed.uses_gate = true;
        Some(Address::Fixed(gate.address))
    }

    /// Whether the piece's data of this name goes into an older piece's storage.
    pub fn is_in_place(&self, name: &[u8]) -> bool {
        (self.claims.get(name)).is_some_and(|it| it.claim == Claim::Storage)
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
            anchors: HashMap::default(),
            ids: 0,
        }
    }

    fn next_id(&mut self) -> u64 {
        self.ids += 1;
        self.ids
    }

    /// The name that prints as this one, which differs only if it is not UTF-8.
    pub fn key(&self, shown: &str) -> Name {
        if shown.contains(char::REPLACEMENT_CHARACTER)
            && let Some(name) = (self.names.keys()).find(|it| String::from_utf8_lossy(it) == shown)
        {
            return name.clone();
        }
        shown.as_bytes().into()
    }

    pub fn find(&self, wanted: &[u8]) -> Result<&Named, Error> {
        let missing = || Error::new(format!("{} is not defined", name(wanted)));
        self.names.get(wanted).ok_or_else(missing)
    }

    fn anchor_mut(&mut self, id: AnchorId) -> &mut Anchor {
        (self.anchors.get_mut(&id)).expect("a name or a user keeps its anchor")
    }

    /// Returns the unit that has a name's code or storage, and its symbol there.
    fn home(&self, named: &Named) -> (&Arc<Unit>, Symbol) {
        let (piece, symbol) = self.anchors[&named.anchor].home;
        (&self.pieces[&piece].unit, symbol)
    }

    /// Returns the name's entry if it still leads to this anchor.
    fn name_of(&self, id: AnchorId) -> Option<&Named> {
        let named = self.names.get(&self.anchors.get(&id)?.name)?;
        (named.anchor == id).then_some(named)
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<(), Error> {
        self.find(name)?;
        self.take_name(name);
        Ok(())
    }

    /// Takes a name away from its definition, and returns the anchor that it led to.
    fn take_name(&mut self, name: &[u8]) -> Option<AnchorId> {
        let named = self.names.remove(name)?;
        let definer = self.anchors[&named.anchor].definer;
        if named.binding != Binding::Local
            && let Some(piece) = self.pieces.get_mut(&definer)
        {
            piece.exports -= 1;
            self.retire_if_replaced(definer);
        }
        Some(named.anchor)
    }

    /// Drops the private names of a piece that has no current export. They would keep it for ever.
    fn retire_if_replaced(&mut self, id: PieceId) {
        let piece = &self.pieces[&id];
        if piece.exports > 0 {
            return;
        }
        for &anchor in &piece.anchors {
            if self
                .name_of(anchor)
                .is_some_and(|it| it.binding == Binding::Local)
            {
                self.names.remove(&self.anchors[&anchor].name);
            }
        }
    }

    /// Returns the address by which everything but its own piece knows a name.
    fn reach(&mut self, name: &[u8]) -> Result<(Address, AnchorId), Error> {
        let named = self.find(name)?;
        let id = named.anchor;
        let (unit, symbol) = self.home(named);
        let own = unit.address(symbol);
        let gate = match self.anchors[&id].gate {
            Some(gate) => gate,
            None if !named.definition.is_function() => return Ok((own, id)),
            None => {
                let gate = self.gates.open()?;
                self.gates.point(gate, own.for_this_thread() as usize);
                self.anchor_mut(id).gate = Some(gate);
                gate
            }
        };
        Ok((Address::Fixed(gate.address), id))
    }

    /// Returns a name's address for the host, which may keep it for as long as it likes.
    pub fn address_of(&mut self, name: &[u8]) -> Result<usize, Error> {
        let (address, id) = self.reach(name)?;
        self.anchor_mut(id).is_held_by_host = true;
        Ok(address.for_this_thread() as usize)
    }

    /// Returns a function's address, which stays reachable for as long as the pin lives.
    pub fn pin(&mut self, name: &[u8]) -> Result<(usize, Arc<()>), Error> {
        let (address, id) = self.reach(name)?;
        let anchor = self.anchor_mut(id);
        let pin = anchor.pin.upgrade().unwrap_or_default();
        anchor.pin = Arc::downgrade(&pin);
        Ok((address.for_this_thread() as usize, pin))
    }

    pub fn function(&self, name: &[u8]) -> Result<(Arc<Unit>, Symbol), Error> {
        let named = self.find(name)?;
        named.definition.expect_function()?;
        let (unit, symbol) = self.home(named);
        Ok((unit.clone(), symbol))
    }

    /// Sets gates aside for a piece, until it is [committed](Self::commit) or [released](Self::release).
    pub fn reserve(&mut self, candidates: &[Candidate], claims: &[Claim]) -> Result<Needs, Error> {
        let mut needs = Needs::default();
        for (new, &claim) in candidates.iter().zip(claims) {
            let gate = match claim {
                Claim::Yields | Claim::Hidden => continue,
                Claim::Gate(gate) => Some(gate),
                Claim::Name | Claim::Moves if new.needs_gate() => match self.gates.open() {
                    Ok(gate) => Some(gate),
                    Err(error) => {
                        self.release(needs);
                        return Err(error);
                    }
                },
                Claim::Name | Claim::Moves | Claim::Storage => None,
            };
            let claimed = Claimed {
                definition: new.definition.clone(),
                claim,
                gate,
                uses_gate: false,
            };
            needs.claims.insert(new.definition.name.clone(), claimed);
        }
        Ok(needs)
    }

    pub fn release(&mut self, needs: Needs) {
        for claimed in needs.claims.into_values() {
            if let (Claim::Name | Claim::Moves, Some(gate)) = (claimed.claim, claimed.gate) {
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
        let (address, anchor) = found.transpose()?.unzip();
        needs.offers.push((name.into(), anchor));
        Ok(address)
    }

    pub fn still_offers(&self, needs: &Needs) -> bool {
        let mut offers = needs.offers.iter();
        offers.all(|(name, anchor)| self.names.get(name).map(|it| it.anchor) == *anchor)
    }

    /// Makes the names of a linked piece mean what they claim.
    pub fn commit(&mut self, unit: Unit, needs: Needs) -> Arc<Unit> {
        let id = PieceId(self.next_id());
        let unit = Arc::new(unit);
        let mut piece = Piece {
            unit: unit.clone(),
            uses: needs.offers.into_iter().filter_map(|it| it.1).collect(),
            anchors: Vec::with_capacity(needs.claims.len()),
            exports: 0,
        };
        // The old names all go first. One that goes may take private names with it, and a new
        // definition may have claimed the gate of one of those.
        let old_anchors: Vec<_> = (needs.claims.keys())
            .map(|name| Some(self.names.get(name)?.anchor))
            .collect();
        for name in needs.claims.keys() {
            self.take_name(name);
        }
        let mut redirections = Vec::new();
        for ((name, claimed), old) in needs.claims.into_iter().zip(old_anchors) {
            let mut definition = claimed.definition;
            let info = &unit.symbols[definition.symbol];
            let span = &unit.spans[definition.symbol];
            definition.size = span.len();
            let home = (id, definition.symbol);
            let anchor = match (claimed.claim, old) {
                (Claim::Gate(_), Some(old)) => {
                    self.anchor_mut(old).home = home;
                    old
                }
                (Claim::Storage, Some(old)) => {
                    self.set_in_place(old, span);
                    old
                }
                (Claim::Moves, Some(old)) => {
                    let old = self.anchor_mut(old);
                    old.is_left_behind = old.is_held_by_host;
                    self.add_anchor(&name, home, claimed.gate)
                }
                _ => self.add_anchor(&name, home, claimed.gate),
            };
            self.anchor_mut(anchor).definer = id;
            piece.anchors.push(anchor);
            let is_export = info.binding != Binding::Local;
            piece.exports += usize::from(is_export);
            if claimed.uses_gate || is_export && !definition.is_function() && info.is_addressed {
                piece.uses.push(anchor);
            }
            if let Some(gate) = claimed.gate {
                redirections.push(Redirection {
                    gate,
                    code: span.start,
                    is_new: claimed.claim != Claim::Gate(gate),
                });
            }
            let named = Named {
                definition,
                binding: info.binding,
                anchor,
            };
            self.names.insert(name, named);
        }
        for &anchor in &piece.uses {
            self.anchor_mut(anchor).users.insert(id);
        }
        self.pieces.insert(id, piece);
        self.redirect(&unit, &redirections);
        unit
    }

    fn add_anchor(&mut self, name: &Name, home: (PieceId, Symbol), gate: Option<Gate>) -> AnchorId {
        let id = AnchorId(self.next_id());
        let anchor = Anchor {
            name: name.clone(),
            definer: home.0,
            home,
            gate,
            users: BTreeSet::new(),
            pin: Weak::new(),
            is_held_by_host: false,
            is_left_behind: false,
        };
        self.anchors.insert(id, anchor);
        id
    }

    /// Copies the bytes at `value` into an anchor's storage, and clears the rest of that.
    fn set_in_place(&self, id: AnchorId, value: &std::ops::Range<usize>) {
        let (home, symbol) = self.anchors[&id].home;
        let room = &self.pieces[&home].unit.spans[symbol];
        // SAFETY: the claim is to writable data of at least this size, and whoever adds the piece
        // vouches for what it redefines.
        unsafe {
            (room.start as *mut u8).copy_from(value.start as *const u8, value.len());
            ((room.start + value.len()) as *mut u8).write_bytes(0, room.len() - value.len());
        }
    }

    fn redirect(&self, unit: &Unit, redirections: &[Redirection]) {
        let own_code = || redirections.iter().map(|it| (it.gate.address, it.code));
        (unit.imports.exits.own_code).get_or_init(|| own_code().collect());
        // New gates come first: other threads can enter the piece as soon as an old one leads there.
        let (new, old): (Vec<_>, Vec<_>) = redirections.iter().partition(|it| it.is_new);
        let point = |it: &&Redirection| self.gates.point(it.gate, it.code);
        new.iter().for_each(point);
        if !new.is_empty() && !old.is_empty() {
            host::publish_stores();
        }
        old.iter().for_each(point);
    }

    pub(super) fn close(&mut self, gates: Vec<Gate>) {
        gates.into_iter().for_each(|gate| self.gates.close(gate));
    }
}

/// A gate, and the code of a new piece that it is to lead to.
struct Redirection {
    gate: Gate,
    code: usize,
    /// Nothing outside the piece knows the gate yet.
    is_new: bool,
}

impl Drop for Pieces {
    fn drop(&mut self) {
        unit::finish_all(&Vec::from_iter(self.units()));
    }
}
