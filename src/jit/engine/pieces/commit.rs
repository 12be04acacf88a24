//! Carries out a new piece's claims, in two steps.
//!
//! While the piece is being linked, and can still fail, a [`Reservation`] holds its gates and
//! records the names that it has looked up. Committing then moves the names and redirects the
//! gates. That cannot fail, so a piece is added either whole or not at all.
//!
//! A *piece* is the IL that one call adds to an engine. An [*anchor*](super) is an address that
//! stays the same when its name is defined again: the storage of data, or a function's *gate*, a
//! stub that leads to its latest code.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::claims::Claim;
use super::{Anchor, AnchorId, Name, Named, Piece, PieceId, Pieces, Place};
use crate::base::Error;
use crate::image::Binding;
use crate::ir::Convention;
use crate::jit::engine::arrival::{Candidate, Purpose};
use crate::jit::instance::Instance;
use crate::jit::link::Address;
use crate::jit::link::gate::Gate;
use crate::jit::{Definition, host};

/// What a piece has been given while it is linked. It must be committed or released.
#[derive(Default)]
pub(in crate::jit::engine) struct Reservation {
    /// The definitions that will get their names.
    claims: BTreeMap<Name, Claimed>,
    /// Each name that linking has looked up, with the anchor that it led to then, if any.
    lookups: Vec<(Name, Option<AnchorId>)>,
}

/// A definition that will get its name.
struct Claimed {
    definition: Definition,
    purpose: Purpose,
    claim: Claim,
    /// The gate, new or taken over, if this is an exported function.
    gate: Option<Gate>,
    /// Whether the piece's own code or data refers to that gate.
    uses_gate: bool,
}

impl Reservation {
    /// Returns the address of the gate, if the piece itself exports a function of this name.
    pub fn use_gate(&mut self, name: &[u8]) -> Option<Address> {
        let claimed = self.claims.get_mut(name)?;
        let gate = claimed.gate?;
        claimed.uses_gate = true;
        Some(Address::Fixed(gate.address))
    }

    /// Returns whether the piece's data of this name goes into an older piece's storage.
    pub fn is_in_place(&self, name: &[u8]) -> bool {
        self.claims.get(name).map(|it| it.claim) == Some(Claim::Storage)
    }
}

impl Pieces {
    /// Sets aside a gate for each function that a piece exports. There is a claim for each
    /// candidate.
    pub fn reserve(&mut self, new: &[Candidate], claims: &[Claim]) -> Result<Reservation, Error> {
        let mut reservation = Reservation::default();
        for (new, &claim) in new.iter().zip(claims) {
            let needs_gate = new.definition.is_function() && new.binding != Binding::Local;
            let gate = match claim {
                Claim::Yields | Claim::Hidden => continue,
                Claim::Gate(gate) => Some(gate),
                Claim::Name | Claim::Moves if needs_gate => {
                    match self.gates.open(new.definition.freed) {
                        Ok(gate) => Some(gate),
                        Err(error) => {
                            self.release(reservation);
                            return Err(error);
                        }
                    }
                }
                Claim::Name | Claim::Moves | Claim::Storage => None,
            };
            let claimed = Claimed {
                definition: new.definition.clone(),
                purpose: new.purpose,
                claim,
                gate,
                uses_gate: false,
            };
            let name = new.definition.name.clone();
            reservation.claims.insert(name, claimed);
        }
        Ok(reservation)
    }

    /// Gives back the new gates of a piece that will not be committed.
    pub fn release(&mut self, reservation: Reservation) {
        for claimed in reservation.claims.into_values() {
            if matches!(claimed.claim, Claim::Name | Claim::Moves) {
                self.gates.close(claimed.gate);
            }
        }
    }

    /// Returns the address of a name, if the engine has it, for a piece that is being linked.
    /// Nothing keeps the name there, so [`Self::lookups_hold`] must be asked before committing.
    pub fn look_up(&mut self, name: &[u8], by: &mut Reservation) -> Result<Option<Address>, Error> {
        let anchor = self.anchor_of(name);
        by.lookups.push((name.into(), anchor));
        anchor.map(|anchor| self.expose(anchor)).transpose()
    }

    /// Returns whether every name that a piece has looked up still leads where it did.
    pub fn lookups_hold(&self, reservation: &Reservation) -> bool {
        let mut lookups = reservation.lookups.iter();
        lookups.all(|(name, anchor)| self.anchor_of(name) == *anchor)
    }

    /// Adds a linked piece, and makes its names mean what they claim. The caller has checked the
    /// claims and the lookups, and has held the engine's lock since.
    pub fn commit(&mut self, instance: Instance, reservation: Reservation) -> Arc<Instance> {
        let Reservation { claims, lookups } = reservation;
        let id = PieceId(self.next_id());
        let instance = Arc::new(instance);
        let mut piece = Piece {
            instance: instance.clone(),
            uses: lookups.into_iter().filter_map(|it| it.1).collect(),
            anchors: Vec::with_capacity(claims.len()),
            exports: 0,
        };
        // The old anchors are all found first. Taking away one name may take private names with
        // it, and a new definition may have claimed the gate of one of those.
        let old_anchors: Vec<_> = claims.keys().map(|name| self.anchor_of(name)).collect();
        for name in claims.keys() {
            self.take_name(name);
        }
        for ((name, claimed), old) in claims.iter().zip(old_anchors) {
            let mut definition = claimed.definition.clone();
            let symbol = definition.symbol;
            let info = &instance.unit.symbols[symbol];
            let span = &instance.unit.spans[symbol];
            definition.size = span.len();
            self.has_had_tailcc |= definition.convention() == Convention::Tail;
            let place = Place { piece: id, symbol };
            let anchor = match (claimed.claim, old) {
                (Claim::Gate(_), Some(old)) => {
                    self.anchor_mut(old).place = place;
                    old
                }
                (Claim::Storage, Some(old)) => {
                    self.set_in_place(old, span);
                    old
                }
                (Claim::Moves, Some(old)) => {
                    let old = self.anchor_mut(old);
                    old.is_left_behind = old.is_held_by_host;
                    self.add_anchor(&definition, place, claimed.gate)
                }
                _ => self.add_anchor(&definition, place, claimed.gate),
            };
            self.anchor_mut(anchor).definer = id;
            piece.anchors.push(anchor);
            let is_export = info.binding != Binding::Local;
            piece.exports += usize::from(is_export);
            // A piece that refers to its own export uses the anchor, as any other piece would.
            if claimed.uses_gate || is_export && !definition.is_function() && info.is_addressed {
                piece.uses.push(anchor);
            }
            let named = Named {
                definition,
                binding: info.binding,
                purpose: claimed.purpose,
                anchor,
            };
            self.names.insert(name.clone(), named);
        }
        for &anchor in &piece.uses {
            self.anchor_mut(anchor).users.insert(id);
        }
        self.pieces.insert(id, piece);
        redirect(&instance, &claims);
        instance
    }

    fn add_anchor(
        &mut self,
        definition: &Definition,
        place: Place,
        gate: Option<Gate>,
    ) -> AnchorId {
        let id = AnchorId(self.next_id());
        let anchor = Anchor {
            name: definition.name.clone(),
            freed: definition.freed,
            definer: place.piece,
            place,
            gate,
            users: BTreeSet::new(),
            pin: Weak::new(),
            is_held_by_host: false,
            is_left_behind: false,
        };
        self.anchors.insert(id, anchor);
        id
    }

    /// Copies the bytes at `value` into an anchor's storage, and clears the rest of the storage.
    fn set_in_place(&self, id: AnchorId, value: &Range<usize>) {
        let (instance, symbol) = self.place(id);
        let room = &instance.unit.spans[symbol];
        // SAFETY: the claim is to writable data of at least this size, and whoever adds the piece
        // vouches for what it redefines.
        unsafe {
            (room.start as *mut u8).copy_from(value.start as *const u8, value.len());
            ((room.start + value.len()) as *mut u8).write_bytes(0, room.len() - value.len());
        }
    }
}

/// Points the gates of a new piece at its functions.
///
/// Other threads can enter the piece as soon as one gate that it takes over leads there, and may
/// then call any of its new gates. So every thread must see the new gates set first.
fn redirect(instance: &Instance, claims: &BTreeMap<Name, Claimed>) {
    let mut new = Vec::new();
    let mut taken_over = Vec::new();
    for claimed in claims.values() {
        match (claimed.claim, claimed.gate) {
            (Claim::Gate(gate), _) => taken_over.push((gate, claimed.definition.symbol)),
            (_, Some(gate)) => new.push((gate, claimed.definition.symbol)),
            (_, None) => {}
        }
    }
    let own_code = |&(gate, symbol): &(Gate, _)| (gate.address, instance.unit.spans[symbol].start);
    let own_code = new.iter().chain(&taken_over).map(own_code).collect();
    _ = instance.imports.exits.own_code.set(own_code);
    let connect = |&(gate, symbol): &(Gate, _)| instance.connect(gate, symbol);
    new.iter().for_each(connect);
    if !new.is_empty() && !taken_over.is_empty() {
        host::publish_stores();
    }
    taken_over.iter().for_each(connect);
}
