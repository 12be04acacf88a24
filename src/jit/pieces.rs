//! The state of an engine: its pieces, the names they define, and what refers to what.

mod claims;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::address::Address;
use super::gate::{Gate, Gates};
use super::imports::Imports;
use super::link::link;
use super::unit::Unit;
use super::{Definition, Linker, Policy, name, process};
use crate::base::{Diagnostic, Error, Options};
use crate::compile::{Destination, Dump, compile, rules};
use crate::front::{Program, Source, Surroundings};
use crate::image::{Binding, SymbolInfo, SymbolKind};
use crate::ir::{Aggregate, Prototype};
use claims::Claim;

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
struct Draft {
    claims: BTreeMap<Name, (Definition, Claim)>,
    /// Of the functions that it exports.
    gates: BTreeMap<Name, Gate>,
    uses: Vec<Node>,
    used_data: Vec<Name>,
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

    pub fn inspect(&self, sources: &[Source], options: &Options) -> Result<Vec<Dump>, Error> {
        Ok(compile(
            self.declare(sources, true)?,
            self,
            options,
            Destination::Memory,
        )?
        .1
        .dumps)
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

    pub fn disassemble(&self, name: &[u8]) -> Result<String, Error> {
        let named = self.find(name)?;
        named.definition.expect_function()?;
        Ok(self.unit(named).disassemble(named.definition.symbol))
    }

    /// Keeps a function reachable for as long as the result lives.
    pub(super) fn pin(&self, named: &Named) -> Option<Arc<()>> {
        named.gate.map(|gate| self.open[&gate].pin.clone())
    }

    /// Reads a piece, and tells the optimiser which of its parts other pieces can see and replace.
    fn declare<'s>(
        &self,
        sources: &[Source<'s>],
        ignores_linkage: bool,
    ) -> Result<Program<'s>, Error> {
        let mut program = Program::declare(
            sources,
            &self.options,
            rules(&self.options, Destination::Memory),
            self,
        )?;
        let module = &mut program.declared.module;
        let is_export =
            |it: &SymbolInfo| it.kind == SymbolKind::Function && it.binding != Binding::Local;
        let exports_all = !module.symbols.iter().any(is_export);
        for symbol in module.symbols.iter_mut() {
            if ignores_linkage || exports_all && symbol.binding == Binding::Local {
                symbol.binding = Binding::Global;
            }
            symbol.is_replaceable = is_export(symbol);
            symbol.is_kept = true;
            symbol.is_foreign = self.names.contains_key(&symbol.name);
        }
        Ok(program)
    }

    pub(super) fn add(
        &mut self,
        sources: &[Source],
        policy: &dyn Policy,
    ) -> Result<(Arc<Unit>, Vec<Diagnostic>), Error> {
        process::prepare()?;
        let program = self.declare(sources, policy.ignores_linkage())?;
        let types: Vec<_> = program
            .declared
            .defined_types()
            .map(|it| (it.name.as_bytes().into(), it.clone()))
            .collect();
        let mut draft = Draft::default();
        match self.build(program, policy, &mut draft) {
            Ok((unit, warnings)) => {
                self.types.extend(types);
                Ok((self.commit(unit, draft), warnings))
            }
            Err(error) => {
                let mut unused: Vec<_> = draft.gates.into_values().collect();
                unused.retain(|gate| !self.open.contains_key(gate));
                self.close(unused);
                Err(error)
            }
        }
    }

    fn build(
        &mut self,
        mut program: Program,
        policy: &dyn Policy,
        draft: &mut Draft,
    ) -> Result<(Unit, Vec<Diagnostic>), Error> {
        let module = &mut program.declared.module;
        for (new, claim) in self.claims(module, policy)? {
            match claim {
                Claim::Gate(gate) => _ = draft.gates.insert(new.name.clone(), gate),
                Claim::Name if module.symbols[new.symbol].is_replaceable => {
                    draft.gates.insert(new.name.clone(), self.gates.open()?);
                }
                _ => {}
            }
            draft.claims.insert(new.name.clone(), (new, claim));
        }
        let mut imports = Imports::new(&self.linker);
        imports.mark_foreign(module, &self.options)?;
        let (image, report) = compile(program, self, &self.options, Destination::Memory)?;
        let unit = link(image, imports, &mut |symbol, imports| {
            self.resolve(symbol, imports, policy, draft)
        })?;
        Ok((unit, report.warnings))
    }

    fn resolve(
        &mut self,
        symbol: &SymbolInfo,
        imports: &mut Imports,
        policy: &dyn Policy,
        draft: &mut Draft,
    ) -> Result<Option<Address>, Error> {
        let is_in_place = matches!(draft.claims.get(&symbol.name), Some((_, Claim::Storage)));
        if let Some(&gate) = draft.gates.get(&symbol.name) {
            draft.uses.push(Node::Gate(gate));
            Ok(Some(Address::Fixed(gate.address)))
        } else if symbol.kind != SymbolKind::Import && !is_in_place {
            Ok(None)
        } else if self.names.contains_key(&symbol.name) {
            let (address, node) = self.reach(&symbol.name)?;
            draft.uses.push(node);
            draft
                .used_data
                .extend(matches!(node, Node::Piece(_)).then(|| symbol.name.clone()));
            Ok(Some(address))
        } else {
            let stand_in = || {
                policy
                    .stand_in(&symbol.name)
                    .map(|it| it as usize)
                    .filter(|_| !symbol.thread_local)
            };
            Ok(imports
                .find(symbol)?
                .or_else(|| stand_in().map(Address::Fixed)))
        }
    }

    fn commit(&mut self, unit: Unit, draft: Draft) -> Arc<Unit> {
        let piece = self.next;
        self.next.0 += 1;
        for name in &draft.used_data {
            self.names
                .get_mut(name)
                .into_iter()
                .for_each(|it| _ = it.users.insert(piece));
        }
        let (mut redirections, mut names) = (Vec::new(), Vec::new());
        for (name, (mut definition, claim)) in draft.claims {
            let (span, info) = (
                &unit.spans[definition.symbol],
                &unit.symbols[definition.symbol],
            );
            definition.size = span.len();
            let gate = draft.gates.get(&name).copied();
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
        redirections.sort_unstable();
        for (_, gate, target) in redirections {
            self.gates.point(gate, target);
        }
        let (unit, initialisers) = (Arc::new(unit), BTreeMap::new());
        self.pieces.insert(
            piece,
            Piece {
                unit,
                uses: draft.uses,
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

    pub(super) fn close(&mut self, gates: Vec<Gate>) {
        gates.into_iter().for_each(|gate| self.gates.close(gate));
    }
}

impl Surroundings for Pieces {
    fn aggregate(&self, name: &[u8]) -> Option<Arc<Aggregate>> {
        self.types.get(name).cloned()
    }

    fn function(&self, name: &[u8]) -> Option<Prototype> {
        match self.names.get(name) {
            Some(named) => named.definition.signature.clone(),
            None => Surroundings::function(&self.linker, name),
        }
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

impl Pieces {
    /// The function, current or not, whose code holds this address.
    pub fn function_at(&self, address: usize) -> Option<&[u8]> {
        let mut units = self.pieces.values().map(|piece| &piece.unit);
        let unit = units.find(|unit| unit.memory.code.contains(&address))?;
        let holds = |&it: &_| unit.spans[it].contains(&address);
        let symbol = &unit.symbols[unit.symbols.ids().find(holds)?];
        (symbol.kind == SymbolKind::Function).then_some(&symbol.name)
    }

    pub fn discard(&mut self, name: &[u8]) {
        let Some(named) = self.names.remove(name) else {
            return;
        };
        let is_alone = self.pieces[&named.piece].names.len() == 1
            && !self
                .pieces
                .range(named.piece..)
                .skip(1)
                .any(|it| it.1.uses.contains(&named.node()));
        if is_alone && !self.unit(&named).imports.exits.has_any() {
            self.pieces.remove(&named.piece);
            named
                .gate
                .into_iter()
                .for_each(|gate| _ = self.open.remove(&gate));
            self.close(named.gate.into_iter().collect());
            self.names
                .values_mut()
                .for_each(|it| _ = it.users.remove(&named.piece));
        }
    }
}
