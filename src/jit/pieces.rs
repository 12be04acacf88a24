//! The state of an engine: its pieces, the names they define, and what refers to what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::address::Address;
use super::gate::{Gate, Gates};
use super::link::link;
use super::linker::Imports;
use super::unit::Unit;
use super::{Definition, Linker, name, os};
use crate::compile::{Destination, compile, rules};
use crate::image::{Binding, SymbolInfo, SymbolKind};
use crate::lower::Types;
use crate::{Diagnostic, Error, Options, Source, ir};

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
}

pub(crate) struct Named {
    pub definition: Definition,
    piece: PieceId,
    gate: Option<Gate>,
}

#[derive(Default)]
struct GateUse {
    leads_to: Option<PieceId>,
    /// Shared with each callable.
    pin: Arc<()>,
}

/// Where a REPL is more forgiving than the public engine.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    /// An address that stands in for a name that nothing defines.
    pub stand_in: &'a dyn Fn(&[u8]) -> Option<usize>,
    /// Whether this function may get a new signature, and with it a new address.
    pub may_change: &'a dyn Fn(&[u8]) -> bool,
}

pub(crate) struct Pieces {
    pub options: Options,
    pub imports: Imports,
    pub types: Types,
    pub names: BTreeMap<Name, Named>,
    pieces: BTreeMap<PieceId, Piece>,
    next: PieceId,
    open: BTreeMap<Gate, GateUse>,
    gates: Gates,
}

/// What a piece needs, gathered while it can still fail.
#[derive(Default)]
struct Draft {
    /// Of the functions that it defines.
    gates: BTreeMap<Name, Gate>,
    uses: Vec<Node>,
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
            imports: Imports::new(linker),
            types: Types::default(),
            names: BTreeMap::new(),
            pieces: BTreeMap::new(),
            next: PieceId::default(),
            open: BTreeMap::new(),
        }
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

    fn address(&self, named: &Named) -> Address {
        match named.gate {
            Some(gate) => Address::Fixed(gate.address),
            None => self.unit(named).address(named.definition.symbol),
        }
    }

    pub fn address_of(&self, name: &[u8]) -> Result<usize, Error> {
        Ok(self.address(self.find(name)?).for_this_thread() as usize)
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

    /// Reads a piece, and tells the optimiser that other pieces can see and replace its parts.
    pub fn read(&self, sources: &[Source]) -> Result<(ir::Module, Types, Vec<Diagnostic>), Error> {
        let mut types = self.types.clone();
        let (mut module, warnings) = crate::read_with(
            sources,
            &self.options,
            rules(&self.options, Destination::Memory),
            &mut types,
        )?;
        self.imports.linker.mark_own(&mut module);
        for symbol in module.symbols.iter_mut() {
            symbol.binding = match (symbol.kind, symbol.binding) {
                (SymbolKind::Function, _) => Binding::Weak,
                (SymbolKind::Data, Binding::Local) => Binding::Global,
                (SymbolKind::Import, _) if self.names.contains_key(&symbol.name) => Binding::Weak,
                (_, binding) => binding,
            };
        }
        Ok((module, types, warnings))
    }

    pub(super) fn add(
        &mut self,
        sources: &[Source],
        rules: Rules,
    ) -> Result<(Arc<Unit>, Vec<Diagnostic>), Error> {
        os::check_host()?;
        let (module, types, warnings) = self.read(sources)?;
        let definitions = Definition::all(&module);
        let mut draft = Draft::default();
        match self.build(module, &definitions, rules, &mut draft) {
            Ok(unit) => {
                self.types = types;
                Ok((self.commit(unit, definitions, draft), warnings))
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
        module: ir::Module,
        definitions: &[Definition],
        rules: Rules,
        draft: &mut Draft,
    ) -> Result<Unit, Error> {
        for new in definitions {
            let kept = self.kept_gate(new, rules)?;
            if new.is_function() {
                let gate = kept.map_or_else(|| self.gates.open(), Ok)?;
                draft.gates.insert(new.name.clone(), gate);
            }
        }
        let (image, _) = compile(module, &self.options, Destination::Memory)?;
        let tools = self.imports.linker.tools();
        link(image, tools, &mut |symbol| {
            self.resolve(symbol, rules, draft)
        })
    }

    /// The gate that a definition takes over, if there is one.
    fn kept_gate(&self, new: &Definition, rules: Rules) -> Result<Option<Gate>, Error> {
        match self.names.get(&new.name) {
            None => Ok(None),
            Some(old) if old.gate.is_none() || old.definition.is_called_like(new) => Ok(old.gate),
            Some(_) if (rules.may_change)(&new.name) => Ok(None),
            Some(old) => {
                let old = format!("`{}`", old.definition);
                let mut new = format!("`{new}`");
                if new == old {
                    new += " with another layout";
                }
                Err(Error::new(format!(
                    "cannot redefine {old} as {new}: \
                     its callers and pointers still use the old signature"
                )))
            }
        }
    }

    fn resolve(
        &mut self,
        symbol: &SymbolInfo,
        rules: Rules,
        draft: &mut Draft,
    ) -> Result<Option<Address>, Error> {
        if let Some(&gate) = draft.gates.get(&symbol.name) {
            draft.uses.push(Node::Gate(gate));
            Ok(Some(Address::Fixed(gate.address)))
        } else if symbol.kind != SymbolKind::Import {
            Ok(None)
        } else if let Some(named) = self.names.get(&symbol.name) {
            draft.uses.push(named.node());
            Ok(Some(self.address(named)))
        } else if let Some(address) = self.imports.find(symbol)? {
            Ok(Some(address))
        } else if symbol.thread_local || symbol.binding == Binding::Weak {
            Ok(None)
        } else {
            Ok((rules.stand_in)(&symbol.name).map(Address::Fixed))
        }
    }

    fn commit(&mut self, unit: Unit, definitions: Vec<Definition>, draft: Draft) -> Arc<Unit> {
        let Draft { gates, uses } = draft;
        let piece = self.next;
        self.next.0 += 1;
        let mut redirections = Vec::new();
        for mut definition in definitions {
            let span = &unit.spans[definition.symbol];
            definition.size = span.len();
            let gate = gates.get(&definition.name).copied();
            if let Some(gate) = gate {
                redirections.push((self.open.contains_key(&gate), gate, span.start));
                self.open.entry(gate).or_default().leads_to = Some(piece);
            }
            let named = Named {
                definition,
                piece,
                gate,
            };
            self.names.insert(named.definition.name.clone(), named);
        }
        // New gates first: other threads can enter the piece as soon as an old one leads there.
        redirections.sort_unstable();
        for (_, gate, target) in redirections {
            self.gates.point(gate, target);
        }
        let unit = Arc::new(unit);
        self.pieces.insert(piece, Piece { unit, uses });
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
                Node::Piece(piece) => work.extend(&self.pieces[&piece].uses),
            }
        }
        let is_lost = |node| !reached.contains(&node);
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

impl Drop for Pieces {
    fn drop(&mut self) {
        let units = self.pieces.values().rev().map(|piece| &*piece.unit);
        self.imports.finish(units);
    }
}

/// What only the REPL asks.
#[cfg(all(feature = "cli", target_os = "linux", target_arch = "x86_64"))]
impl Pieces {
    /// The function, current or not, whose code holds this address.
    pub fn function_at(&self, address: usize) -> Option<&[u8]> {
        let mut units = self.pieces.values().map(|piece| &piece.unit);
        let unit = units.find(|unit| unit.memory.code.contains(&address))?;
        let holds = |&it: &_| unit.spans[it].contains(&address);
        let symbol = &unit.symbols[unit.symbols.ids().find(holds)?];
        (symbol.kind == SymbolKind::Function).then_some(&symbol.name)
    }
}
