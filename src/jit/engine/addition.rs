//! Adds a piece to an engine, with optimistic concurrency control.
//!
//! The piece is read, compiled and linked without the engine's lock, which is taken only for a
//! moment whenever something has to be looked up. The addition records every answer that it relies
//! on. At the end it takes the lock, checks that those answers still hold, and commits the piece.
//! If one has changed, it starts again. [`claims`] argues why these checks are enough.
//!
//! A *piece* is the IL that one call adds to an engine. A [*gate*](crate::jit::link::gate) is the
//! stub that leads to a name's latest definition.

use std::sync::{Arc, Mutex};

use super::Policy;
use super::arrival::{Arrival, Purpose};
use super::pieces::commit::Reservation;
use super::pieces::{Pieces, claims};
use crate::base::{Diagnostic, Error, HashMap, HashSet, Options};
use crate::compile::{Destination, rules};
use crate::front::{Program, Source, Surroundings};
use crate::image::{Binding, SymbolInfo, SymbolKind};
use crate::ir::{Aggregate, Convention, Prototype};
use crate::jit::instance::{Draft, Instance};
use crate::jit::link::Address;
use crate::jit::linker::imports::Imports;
use crate::jit::types::is_alike;
use crate::jit::{Linker, lock, process};
use crate::opt::is_builtin_name;

/// One attempt to add a piece. It has its own copies of the engine's options and linker.
pub(super) struct Addition<'a> {
    engine: &'a Mutex<Pieces>,
    options: Options,
    linker: Linker,
    /// Whether the engine may have had a `tailcc` function when the attempt began.
    has_had_tailcc: bool,
    /// The signature that calls of each name were checked against, or `None` if none was known.
    assumed: Mutex<HashMap<Box<[u8]>, Option<Prototype>>>,
}

impl<'a> Addition<'a> {
    pub fn new(engine: &'a Mutex<Pieces>) -> Addition<'a> {
        let pieces = lock(engine);
        Addition {
            engine,
            options: pieces.options.clone(),
            linker: pieces.linker.clone(),
            has_had_tailcc: pieces.has_had_tailcc,
            assumed: Mutex::default(),
        }
    }

    /// Reads the sources' declarations, gives the definitions their names and linkage, and marks
    /// those that a later piece can replace, so that the optimiser assumes nothing about them.
    pub fn declare<'s>(
        &self,
        sources: &[Source<'s>],
        policy: &dyn Policy,
    ) -> Result<Program<'s>, Error> {
        let mut given_names = HashSet::default();
        let mut rename = |source, name: &[u8]| {
            let given = policy.name_for(source, name)?;
            given_names.insert(given.clone());
            Some(given)
        };
        let rules = rules(&self.options, Destination::Memory);
        let mut program =
            Program::declare_renamed(sources, &self.options, rules, self, Some(&mut rename))?;
        let symbols = &mut program.declared.module.symbols;
        let is_export =
            |it: &SymbolInfo| it.kind == SymbolKind::Function && it.binding != Binding::Local;
        let exports_all = !symbols.iter().any(is_export);
        for symbol in symbols.iter_mut().filter(|it| !it.is_internal()) {
            if policy.ignores_linkage()
                || given_names.contains(&*symbol.name)
                || exports_all && symbol.binding == Binding::Local
            {
                symbol.binding = Binding::Global;
            }
            symbol.is_replaceable = is_export(symbol);
            symbol.is_kept = true;
            symbol.is_foreign = is_builtin_name(symbol, &self.options) && self.has(&symbol.name);
        }
        Ok(program)
    }

    /// Returns whether the engine defines a name at this moment.
    fn has(&self, name: &[u8]) -> bool {
        lock(self.engine).names.contains_key(name)
    }

    /// Compiles, links and commits the piece. Returns `None` if the engine has changed meanwhile in
    /// a way that matters, so that the caller has to try again.
    pub fn attempt(
        self,
        sources: &[Source],
        policy: &dyn Policy,
        purpose: Purpose,
    ) -> Result<Option<Added>, Error> {
        process::prepare()?;
        let mut program = self.declare(sources, policy)?;
        let types = Vec::from_iter(program.declared.defined_types().cloned());
        let arrival = Arrival::new(&program, purpose);
        let module = &mut program.declared.module;
        let expected = lock(self.engine).claims(&arrival, policy)?;
        claims::apply(module, &arrival.candidates, &expected);
        let mut imports = Imports::new(&self.linker);
        imports.mark_foreign(module, &self.options)?;
        let is_known = |name: &[u8]| self.has(name);
        let (draft, warnings) = Draft::compile(program, &self, &self.options, imports, &is_known)?;

        let mut pieces = lock(self.engine);
        let claims = pieces.claims(&arrival, policy)?;
        let mut pairs = claims.iter().zip(expected);
        if !pairs.all(|(now, then)| now.compiles_like(then)) {
            return Ok(None);
        }
        let mut reservation = pieces.reserve(&arrival.candidates, &claims)?;
        drop(pieces);

        let linked =
            draft.link(|imports, symbol| self.resolve(symbol, imports, policy, &mut reservation));
        let mut pieces = lock(self.engine);
        let is_current = pieces.claims(&arrival, policy).is_ok_and(|it| it == claims)
            && pieces.lookups_hold(&reservation)
            && self.signatures_hold(&pieces);
        match linked {
            Ok(instance) if is_current => {
                let named = types.into_iter().map(|ty| (ty.name.as_bytes().into(), ty));
                pieces.types.extend(named);
                Ok(Some((pieces.commit(instance, reservation), warnings)))
            }
            _ => {
                pieces.release(reservation);
                drop(pieces);
                linked.map(|_| None)
            }
        }
    }

    /// Returns the address that the piece must use for a symbol. That is the gate of a function
    /// that the piece exports; or else the engine's definition, the host's, or the policy's
    /// stand-in. `None` leaves the symbol to the piece's own definition, if there is one.
    fn resolve(
        &self,
        symbol: &SymbolInfo,
        imports: &mut Imports,
        policy: &dyn Policy,
        reservation: &mut Reservation,
    ) -> Result<Option<Address>, Error> {
        if let Some(gate) = reservation.use_gate(&symbol.name) {
            return Ok(Some(gate));
        } else if symbol.kind != SymbolKind::Import && !reservation.is_in_place(&symbol.name) {
            return Ok(None);
        }
        // The host is asked first, with the lock free, since it may add the name to the engine.
        let mut from_host = None;
        if !self.has(&symbol.name) {
            from_host = imports.find(symbol)?;
        }
        let own = lock(self.engine).look_up(&symbol.name, reservation)?;
        let found = own.or(from_host);
        if found.is_some() {
            return Ok(found);
        }
        match policy.stand_in(&symbol.name) {
            Some(address) if !symbol.thread_local => Ok(Some(Address::Fixed(address as usize))),
            _ => Ok(None),
        }
    }

    /// Returns whether every signature that calls were checked against still stands.
    fn signatures_hold(&self, pieces: &Pieces) -> bool {
        self.has_had_tailcc == pieces.has_had_tailcc
            && lock(&self.assumed).iter().all(|(name, then)| {
                match (then, self.signature_in(pieces, name)) {
                    (Some(then), Some(now)) => is_alike(then, &now),
                    (then, now) => then.is_none() && now.is_none(),
                }
            })
    }

    /// Returns the signature of a function that the engine defines or the host has registered.
    fn signature_in(&self, pieces: &Pieces, name: &[u8]) -> Option<Prototype> {
        match pieces.names.get(name) {
            Some(named) if named.purpose == Purpose::Declare => None,
            Some(named) => named.definition.signature.clone(),
            None => Surroundings::function(&self.linker, name),
        }
    }
}

/// A committed piece, whose constructors have yet to run, and its warnings.
pub(super) type Added = (Arc<Instance>, Vec<Diagnostic>);

impl Surroundings for Addition<'_> {
    fn aggregate(&self, name: &[u8]) -> Option<Arc<Aggregate>> {
        lock(self.engine).types.get(name).cloned()
    }

    fn function(&self, name: &[u8]) -> Option<Prototype> {
        let now = self.signature_in(&lock(self.engine), name);
        let mut assumed = lock(&self.assumed);
        assumed.entry(name.into()).or_insert(now).clone()
    }

    fn is_tailcc(&self, name: &[u8]) -> bool {
        self.has_had_tailcc
            && self
                .function(name)
                .is_some_and(|it| it.convention == Convention::Tail)
    }
}
