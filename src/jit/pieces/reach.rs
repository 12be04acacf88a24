//! Which pieces can still be reached.
//!
//! `collect` marks forwards from every name. To redefine data, the engine asks the same of just its
//! users, and searches backwards from them, so that the cost does not grow with the engine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::claims::Arrival;
use super::{AnchorId, PieceId, Pieces};
use crate::base::HashSet;
use crate::image::Binding;
use crate::jit::gate::Gate;
use crate::jit::unit::Unit;

/// Says whose code or initial values can still be reached once a new piece has arrived.
pub(super) struct Survivors<'a> {
    engine: &'a Pieces,
    arrival: &'a Arrival,
    /// Earlier searches have found these out.
    known: BTreeMap<PieceId, bool>,
}

impl<'a> Survivors<'a> {
    pub fn new(engine: &'a Pieces, arrival: &'a Arrival) -> Survivors<'a> {
        Survivors {
            engine,
            arrival,
            known: BTreeMap::new(),
        }
    }

    /// Whether anything that outlasts the arrival holds the address of this data.
    pub fn use_data(&mut self, data: AnchorId) -> bool {
        let (engine, data) = (self.engine, &self.engine.anchors[&data]);
        if data.is_held_by_host {
            return true;
        }
        let mut seen = BTreeSet::new();
        // The search is depth first, and tries the latest user first, which is the likeliest to live.
        let mut work = vec![data.users.iter().rev()];
        while let Some(users) = work.last_mut() {
            let Some(&user) = users.next() else {
                work.pop();
                continue;
            };
            match self.known.get(&user) {
                Some(true) => return true,
                None if seen.insert(user) => {}
                _ => continue,
            }
            for &id in &engine.pieces[&user].anchors {
                let Some(anchor) = engine.anchors.get(&id) else {
                    continue;
                };
                if anchor.definer != user || self.is_redirected(id) {
                    continue;
                }
                if self.is_root(id) {
                    self.known.insert(user, true);
                    return true;
                }
                work.push(anchor.users.iter().rev());
            }
        }
        self.known.extend(seen.into_iter().map(|it| (it, false)));
        false
    }

    /// Whether an anchor will lead to the new piece, or else have no users.
    fn is_redirected(&self, id: AnchorId) -> bool {
        let Some(old) = self.engine.name_of(id) else {
            return false;
        };
        match self.arrival.strong_definition(&old.definition.name) {
            Some(new) if new.is_function() => old.definition.is_called_like(new),
            Some(_) => old.binding != Binding::Local && !old.definition.is_function(),
            None => false,
        }
    }

    /// A private name goes with its piece's last export, so it is a way in only if the new piece
    /// uses it, or if there never was such an export.
    fn is_root(&self, id: AnchorId) -> bool {
        let anchor = &self.engine.anchors[&id];
        let is_named = self.engine.name_of(id).is_some_and(|named| {
            named.binding != Binding::Local
                || self.arrival.imports(&anchor.name)
                || self.engine.pieces[&anchor.definer].exports == 0
        });
        is_named || anchor.is_held_by_host || anchor.pin.strong_count() > 0
    }
}

impl Pieces {
    /// Takes out what no name and no callable leads to. The gates stay usable until they are closed.
    pub(in crate::jit) fn take_unreachable(&mut self) -> (Vec<Arc<Unit>>, Vec<Gate>) {
        // A piece whose exports all gave way has kept its private names until now.
        for piece in Vec::from_iter(self.pieces.keys().copied()) {
            self.retire_if_replaced(piece);
        }
        let mut work: Vec<_> = self.names.values().map(|it| it.anchor).collect();
        for (&id, anchor) in &self.anchors {
            if anchor.is_left_behind || anchor.pin.strong_count() > 0 {
                work.push(id);
            }
        }
        let mut anchors = HashSet::default();
        let mut pieces = BTreeSet::new();
        while let Some(id) = work.pop() {
            if anchors.insert(id) {
                let anchor = &self.anchors[&id];
                for piece in [anchor.definer, anchor.home.0] {
                    if pieces.insert(piece) {
                        work.extend(&self.pieces[&piece].uses);
                    }
                }
            }
        }
        let lost: Vec<_> = (self.pieces.keys().copied())
            .filter(|it| !pieces.contains(it))
            .collect();
        let units = lost.into_iter().filter_map(|it| self.take_piece(it));
        let units = units.collect();
        let lost = self.anchors.extract_if(|id, _| !anchors.contains(id));
        (units, lost.filter_map(|(_, anchor)| anchor.gate).collect())
    }

    fn take_piece(&mut self, id: PieceId) -> Option<Arc<Unit>> {
        let piece = self.pieces.remove(&id)?;
        for anchor in piece.uses {
            self.anchor_mut(anchor).users.remove(&id);
        }
        Some(piece.unit)
    }

    /// Removes a name, and frees its piece if that serves nothing else.
    pub(in crate::jit) fn discard(&mut self, name: &[u8]) {
        let Some(id) = self.take_name(name) else {
            return;
        };
        let anchor = &self.anchors[&id];
        let (definer, gate) = (anchor.definer, anchor.gate);
        let piece = &self.pieces[&definer];
        if piece.anchors.len() > 1
            || piece.unit.imports.exits.has_any()
            || anchor.users.iter().any(|&it| it != definer)
        {
            return;
        }
        self.take_piece(definer);
        self.anchors.remove(&id);
        self.close(Vec::from_iter(gate));
    }
}
