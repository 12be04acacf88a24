//! The state of an engine: its pieces, the names that they define, and what refers to what.
//!
//! A name leads to an *anchor*: an address that stays the same when the name is defined again. For
//! a function it is a gate, and for data it is the storage, which a redefinition overwrites. Pieces
//! use anchors, and each anchor leads to the piece that defined it last. An anchor outlives its
//! name for as long as something uses it.
//!
//! ```text
//! name --> anchor --definer, place--> piece --uses--> anchor --> ...
//! ```
//!
//! No arrow ever dangles: a piece or an anchor is freed only along with all that leads to it.
//! [`claims`] decides what a new piece may do to the names, [`commit`] does it, and [`reachable`]
//! follows the arrows.
//!
//! A *piece* is the IL that one call adds to an engine. A [*gate*](crate::jit::link::gate) is the
//! stub that leads to a name's latest definition.

pub(super) mod claims;
pub(super) mod commit;
mod reachable;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use crate::base::{Error, HashMap, Options};
use crate::image::{Binding, Symbol, SymbolKind};
use crate::ir::Aggregate;
use crate::jit::engine::arrival::Purpose;
use crate::jit::instance::{self, Instance};
use crate::jit::link::Address;
use crate::jit::link::gate::{Gate, Gates};
use crate::jit::{Definition, Linker, name};

/// A name without its sigil.
type Name = Box<[u8]>;

/// Identifies a piece. A later piece has a greater id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PieceId(u64);

/// Identifies an anchor. An id is never used again, even after its anchor is freed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct AnchorId(u64);

/// One addition to the engine.
struct Piece {
    instance: Arc<Instance>,
    /// The anchors whose addresses are in the piece's code or data.
    uses: Vec<AnchorId>,
    /// The anchors that the piece defined. Some may since have been taken over or freed.
    anchors: Vec<AnchorId>,
    /// How many names still mean one of the piece's exports. Its private names go with the last.
    exports: usize,
}

/// A definition within a piece.
#[derive(Clone, Copy)]
struct Place {
    piece: PieceId,
    symbol: Symbol,
}

/// The lasting address of a function or of data, and what holds it.
struct Anchor {
    /// The name that the anchor was made for. It may lead elsewhere by now.
    name: Name,
    /// The piece that has the function's current code, or that last gave the data its value.
    definer: PieceId,
    /// Where the code or the storage is. Data that is redefined in place stays in its first piece.
    place: Place,
    /// The gate of a function. A private function gets one when something else first names it.
    gate: Option<Gate>,
    /// The bytes of stack arguments that a function frees.
    freed: u32,
    /// The pieces that have this anchor among their `uses`.
    users: BTreeSet<PieceId>,
    /// Each callable for this anchor holds a strong reference to this.
    pin: Weak<()>,
    /// Whether the host has been given the raw address.
    is_held_by_host: bool,
    /// Whether a policy let the name move while the host held this address. If so, it is never
    /// freed.
    is_left_behind: bool,
}

/// What a name means now.
pub(super) struct Named {
    pub definition: Definition,
    /// `Local` if the name is private to its piece.
    binding: Binding,
    /// Whether the name is defined, or only declared.
    pub purpose: Purpose,
    anchor: AnchorId,
}

/// Everything that an engine's lock guards.
pub(super) struct Pieces {
    pub options: Options,
    pub linker: Linker,
    /// The latest aggregate type of each name.
    pub types: BTreeMap<Name, Arc<Aggregate>>,
    pub names: BTreeMap<Name, Named>,
    /// Whether any piece has defined a `tailcc` function.
    pub has_had_tailcc: bool,
    pieces: BTreeMap<PieceId, Piece>,
    anchors: HashMap<AnchorId, Anchor>,
    /// How many ids have been given out.
    ids: u64,
    /// The gates must be dropped after `pieces`, since the background thread can point the gates of
    /// a tiered piece for as long as that piece lives.
    pub gates: Gates,
}

impl Pieces {
    pub fn new(linker: Linker, options: Options) -> Pieces {
        Pieces {
            has_had_tailcc: false,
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

    /// Returns the instance of each piece, oldest first.
    pub fn instances(&self) -> impl Iterator<Item = &Instance> {
        self.pieces.values().map(|piece| &*piece.instance)
    }

    /// Looks up a name that the host gives. A name that is not UTF-8 is given as it prints, with
    /// replacement characters.
    pub fn find(&self, shown: &str) -> Result<&Named, Error> {
        let mut found = None;
        if shown.contains(char::REPLACEMENT_CHARACTER) {
            found = self.names.values().find(|it| it.definition.name() == shown);
        }
        let found = found.or_else(|| self.names.get(shown.as_bytes()));
        found.ok_or_else(|| Error::new(format!("{} is not defined", name(shown.as_bytes()))))
    }

    /// Works as [`Self::find`] does, but refuses a name that is only declared.
    pub fn find_defined(&self, shown: &str) -> Result<&Named, Error> {
        let named = self.find(shown)?;
        if named.purpose == Purpose::Declare {
            let name = name(shown.as_bytes());
            return Err(Error::new(format!(
                "{name} is declared, but not defined yet"
            )));
        }
        Ok(named)
    }

    fn anchor_of(&self, name: &[u8]) -> Option<AnchorId> {
        Some(self.names.get(name)?.anchor)
    }

    fn anchor_mut(&mut self, id: AnchorId) -> &mut Anchor {
        let anchor = self.anchors.get_mut(&id);
        anchor.expect("a name or a user keeps its anchor")
    }

    /// Returns the instance that has an anchor's code or storage, and its symbol there.
    fn place(&self, id: AnchorId) -> (&Arc<Instance>, Symbol) {
        let Place { piece, symbol } = self.anchors[&id].place;
        (&self.pieces[&piece].instance, symbol)
    }

    /// Returns the meaning of an anchor's name, if the anchor exists and the name still leads to
    /// it.
    fn name_of(&self, id: AnchorId) -> Option<&Named> {
        let named = self.names.get(&self.anchors.get(&id)?.name)?;
        (named.anchor == id).then_some(named)
    }

    /// Forgets a name. Its anchor stays for as long as something uses it.
    pub fn remove(&mut self, shown: &str) -> Result<(), Error> {
        let name = self.find(shown)?.definition.name.clone();
        self.take_name(&name);
        Ok(())
    }

    /// Takes a name away from its definition, if it has one.
    fn take_name(&mut self, name: &[u8]) {
        if let Some(named) = self.names.remove(name)
            && named.binding != Binding::Local
        {
            let definer = self.anchors[&named.anchor].definer;
            if let Some(piece) = self.pieces.get_mut(&definer) {
                piece.exports -= 1;
                self.retire_if_replaced(definer);
            }
        }
    }

    /// Forgets the private names of a piece that has no current export. They would otherwise keep
    /// the piece reachable for ever.
    fn retire_if_replaced(&mut self, id: PieceId) {
        let piece = &self.pieces[&id];
        if piece.exports > 0 {
            return;
        }
        for &anchor in &piece.anchors {
            if self.name_of(anchor).map(|named| named.binding) == Some(Binding::Local) {
                self.names.remove(&self.anchors[&anchor].name);
            }
        }
    }

    /// Returns an anchor's address for the host or for another piece. A private function gets its
    /// gate here, so that a later export of its name can redirect those users.
    fn expose(&mut self, id: AnchorId) -> Result<Address, Error> {
        if let Some(gate) = self.anchors[&id].gate {
            return Ok(Address::Fixed(gate.address));
        }
        let (instance, symbol) = self.place(id);
        if instance.unit.symbols[symbol].kind != SymbolKind::Function {
            return Ok(instance.unit.address(symbol));
        }
        let gate = self.gates.open(self.anchors[&id].freed)?;
        self.place(id).0.connect(gate, symbol);
        self.anchor_mut(id).gate = Some(gate);
        Ok(Address::Fixed(gate.address))
    }

    /// Returns a name's address for the host, and notes that the host may keep it.
    pub fn address_of(&mut self, shown: &str) -> Result<*mut u8, Error> {
        let id = self.find(shown)?.anchor;
        let address = self.expose(id)?;
        self.anchor_mut(id).is_held_by_host = true;
        Ok(address.for_this_thread())
    }

    /// Returns a function's address, and a pin that keeps the function reachable while it lives.
    pub fn pin(&mut self, shown: &str) -> Result<(usize, Arc<()>), Error> {
        let id = self.find(shown)?.anchor;
        let address = self.expose(id)?;
        let anchor = self.anchor_mut(id);
        let pin = anchor.pin.upgrade().unwrap_or_default();
        anchor.pin = Arc::downgrade(&pin);
        Ok((address.for_this_thread() as usize, pin))
    }

    /// Returns the instance that has a function's current code, and its symbol there.
    pub fn function(&self, shown: &str) -> Result<(Arc<Instance>, Symbol), Error> {
        let named = self.find_defined(shown)?;
        named.definition.expect_function()?;
        let (instance, symbol) = self.place(named.anchor);
        Ok((instance.clone(), symbol))
    }
}

impl Drop for Pieces {
    fn drop(&mut self) {
        instance::finish_all(&Vec::from_iter(self.instances()));
    }
}
