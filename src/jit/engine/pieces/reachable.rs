//! Finds out which pieces can still be reached.
//!
//! The roots are the anchors that a name or a callable leads to. An anchor leads to its definer,
//! and a piece leads to the anchors that it uses. `collect` marks forwards from all the roots, as a
//! tracing collector does. Redefining data asks the same question of only that data's users, and
//! searches backwards from them, so that its cost does not grow with the size of the engine.
//!
//! A *piece* is the IL that one call adds to an engine. An [*anchor*](super) is an address that
//! stays the same when its name is defined again: the storage of data, or a function's *gate*, a
//! stub that leads to its latest code.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::{Anchor, AnchorId, Named, PieceId, Pieces};
use crate::base::HashSet;
use crate::image::Binding;
use crate::jit::engine::arrival::Arrival;
use crate::jit::instance::Instance;
use crate::jit::link::gate::Gate;

/// Finds the *survivors*: the pieces that can still be reached once a new piece has been added.
pub(super) struct Survivors<'a> {
    engine: &'a Pieces,
    arrival: &'a Arrival,
    /// Whether each piece survives, as far as earlier searches have found out.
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

    /// Returns whether the host or a survivor holds the address of this data.
    ///
    /// The search goes from the data to its users, from each user to the anchors that lead to it,
    /// and from those to their users, until it meets a root. A search that meets none has seen
    /// every way into the pieces that it visited, so none of those survives.
    pub fn use_data(&mut self, data: AnchorId) -> bool {
        let engine = self.engine;
        let data = &engine.anchors[&data];
        if data.is_held_by_host {
            return true;
        }
        let mut seen = BTreeSet::new();
        // The search is depth first, and starts with the latest user, which is likeliest to
        // survive.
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

    /// Returns whether an anchor stops being a way into its old definer. That is so if the new
    /// piece takes it over, and also if it is data that the new piece replaces for lack of users.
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

    /// Returns whether an anchor can be reached directly, by a name, a callable or the host.
    ///
    /// A private name counts only if the new piece imports it, or if its piece never had a current
    /// export. Otherwise the name lasts just as long as one of those exports, which is a root
    /// itself.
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
    /// Takes out the pieces and anchors that no name, no callable and no address `in_use` leads to,
    /// and returns their instances and gates. `in_use` is sorted. The caller runs the destructors,
    /// and then closes the gates.
    pub fn take_unreachable(&mut self, in_use: &[usize]) -> (Vec<Arc<Instance>>, Vec<Gate>) {
        // A piece whose exports all yielded to older definitions has kept its private names so far.
        for piece in Vec::from_iter(self.pieces.keys().copied()) {
            self.retire_if_replaced(piece);
        }
        let mut work: Vec<_> = self.names.values().map(|it| it.anchor).collect();
        let is_in_use = |span: Range<usize>| {
            let first = in_use.get(in_use.partition_point(|&it| it < span.start));
            // A return address, or a pointer to an array, may lie just beyond the end.
            !span.is_empty() && first.is_some_and(|&it| it <= span.end)
        };
        let mut pieces = BTreeSet::new();
        for (&id, piece) in &self.pieces {
            if !in_use.is_empty() && piece.instance.extents().any(is_in_use) {
                pieces.insert(id);
                work.extend(&piece.uses);
            }
        }
        for (&id, anchor) in &self.anchors {
            let is_held = match anchor.gate {
                Some(gate) => in_use.binary_search(&gate.address).is_ok(),
                // A later piece may have given the data a value that points into that piece.
                None => pieces.contains(&anchor.place.piece),
            };
            if is_held || anchor.is_left_behind || anchor.pin.strong_count() > 0 {
                work.push(id);
            }
        }
        let mut anchors = HashSet::default();
        while let Some(id) = work.pop() {
            if anchors.insert(id) {
                let anchor = &self.anchors[&id];
                for piece in [anchor.definer, anchor.place.piece] {
                    if pieces.insert(piece) {
                        work.extend(&self.pieces[&piece].uses);
                    }
                }
            }
        }
        let mut lost = Vec::from_iter(self.pieces.keys().copied());
        lost.retain(|id| !pieces.contains(id));
        let instances = Vec::from_iter(lost.into_iter().flat_map(|id| self.take_piece(id)));
        let lost = self.anchors.extract_if(|id, _| !anchors.contains(id));
        (instances, lost.filter_map(|(_, it)| it.gate).collect())
    }

    /// Takes a piece out of the engine, and out of the users of each anchor that it uses.
    fn take_piece(&mut self, id: PieceId) -> Option<Arc<Instance>> {
        let piece = self.pieces.remove(&id)?;
        for anchor in piece.uses {
            self.anchor_mut(anchor).users.remove(&id);
        }
        Some(piece.instance)
    }

    /// Removes a name, and frees its piece if that serves nothing else.
    pub fn discard(&mut self, shown: &str) {
        let Ok(&Named { anchor: id, .. }) = self.find(shown) else {
            return;
        };
        self.take_name(&self.anchors[&id].name.clone());
        let anchor = &self.anchors[&id];
        let Anchor { definer, gate, .. } = *anchor;
        let piece = &self.pieces[&definer];
        if piece.anchors.len() > 1
            || piece.instance.imports.exits.has_any()
            || anchor.users.iter().any(|&it| it != definer)
        {
            return;
        }
        self.take_piece(definer);
        self.anchors.remove(&id);
        self.gates.close(gate);
    }
}
