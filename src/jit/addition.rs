//! Adds a piece to an engine, holding its lock only to look and to publish.
//!
//! The piece is read, compiled and linked against the engine as it is at each moment. If what that
//! assumed no longer holds when it is time to publish, it starts again.

use std::sync::{Arc, Mutex};

use super::address::Address;
use super::definition::is_alike;
use super::draft::Draft;
use super::imports::Imports;
use super::pieces::claims::{self, Arrival};
use super::pieces::{Needs, Pieces};
use super::unit::Unit;
use super::{Linker, Policy, lock, process};
use crate::base::{Diagnostic, Error, HashMap, HashSet, Options};
use crate::compile::{Destination, rules};
use crate::front::{Program, Source, Surroundings};
use crate::image::{Binding, SymbolInfo, SymbolKind};
use crate::ir::{Aggregate, Prototype};
use crate::opt::is_builtin_name;

pub(super) struct Addition<'a> {
    engine: &'a Mutex<Pieces>,
    options: Options,
    linker: Linker,
    /// The signatures that calls have been checked against.
    assumed: Mutex<HashMap<Box<[u8]>, Option<Prototype>>>,
}

impl<'a> Addition<'a> {
    pub fn new(engine: &'a Mutex<Pieces>) -> Addition<'a> {
        let pieces = lock(engine);
        Addition {
            engine,
            options: pieces.options.clone(),
            linker: pieces.linker.clone(),
            assumed: Mutex::default(),
        }
    }

    /// Gives the piece's definitions their names and linkage, and tells the optimiser which of them
    /// others can see and replace.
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
        for symbol in symbols.iter_mut() {
            if policy.ignores_linkage()
                || given_names.contains(&*symbol.name)
                || exports_all && symbol.binding == Binding::Local
            {
                symbol.binding = Binding::Global;
            }
            (symbol.is_replaceable, symbol.is_kept) = (is_export(symbol), true);
            symbol.is_foreign = is_builtin_name(symbol, &self.options) && self.has(&symbol.name);
        }
        Ok(program)
    }

    fn has(&self, name: &[u8]) -> bool {
        lock(self.engine).names.contains_key(name)
    }

    /// `None` if it has to start again.
    pub fn attempt(self, sources: &[Source], policy: &dyn Policy) -> Result<Option<Added>, Error> {
        process::prepare()?;
        let mut program = self.declare(sources, policy)?;
        let types: Vec<_> = program
            .declared
            .defined_types()
            .map(|it| (it.name.as_bytes().into(), it.clone()))
            .collect();
        let arrival = Arrival::new(&program);
        let module = &mut program.declared.module;
        let expected = lock(self.engine).claims(&arrival, policy)?;
        claims::apply(module, &arrival.candidates, &expected);
        let mut imports = Imports::new(&self.linker);
        imports.mark_foreign(module, &self.options)?;
        let mut draft = Draft::new(program, &self, &self.options, imports, &|name| {
            self.has(name)
        })?;

        let warnings = std::mem::take(&mut draft.warnings);

        let mut pieces = lock(self.engine);
        let claims = pieces.claims(&arrival, policy)?;
        let mut pairs = claims.iter().zip(expected);
        if !pairs.all(|(now, then)| now.compiles_like(then)) {
            return Ok(None);
        }
        let mut needs = pieces.reserve(&arrival.candidates, &claims)?;
        drop(pieces);

        let linked =
            draft.link(&mut |_, symbol, imports| self.resolve(symbol, imports, policy, &mut needs));
        let mut pieces = lock(self.engine);
        let is_current = pieces.claims(&arrival, policy).is_ok_and(|it| it == claims)
            && pieces.still_offers(&needs)
            && self.has_signatures_of(&pieces);
        match linked {
            Ok(unit) if is_current => {
                pieces.types.extend(types);
                Ok(Some((pieces.commit(unit, needs), warnings)))
            }
            _ => {
                pieces.release(needs);
                drop(pieces);
                linked.map(|_| None)
            }
        }
    }

    fn resolve(
        &self,
        symbol: &SymbolInfo,
        imports: &mut Imports,
        policy: &dyn Policy,
        needs: &mut Needs,
    ) -> Result<Option<Address>, Error> {
        if let Some(gate) = needs.use_gate(&symbol.name) {
            return Ok(Some(gate));
        } else if symbol.kind != SymbolKind::Import && !needs.is_in_place(&symbol.name) {
            return Ok(None);
        }
        // The host is asked first, with the lock free, since it may add the name to the engine.
        let from_host = match self.has(&symbol.name) {
            true => None,
            false => imports.find(symbol)?,
        };
        let own = lock(self.engine).offer(&symbol.name, needs)?;
        let stand_in = || {
            let address = policy.stand_in(&symbol.name)?;
            (!symbol.thread_local).then_some(Address::Fixed(address as usize))
        };
        Ok(own.or(from_host).or_else(stand_in))
    }

    /// Whether the signatures that calls were checked against still stand.
    fn has_signatures_of(&self, pieces: &Pieces) -> bool {
        lock(&self.assumed).iter().all(|(name, then)| {
            match (then, self.signature_in(pieces, name)) {
                (Some(then), Some(now)) => is_alike(then, &now),
                (then, now) => then.is_none() && now.is_none(),
            }
        })
    }

    fn signature_in(&self, pieces: &Pieces, name: &[u8]) -> Option<Prototype> {
        match pieces.names.get(name) {
            Some(named) => named.definition.signature.clone(),
            None => Surroundings::function(&self.linker, name),
        }
    }
}

type Added = (Arc<Unit>, Vec<Diagnostic>);

impl Surroundings for Addition<'_> {
    fn aggregate(&self, name: &[u8]) -> Option<Arc<Aggregate>> {
        lock(self.engine).types.get(name).cloned()
    }

    fn function(&self, name: &[u8]) -> Option<Prototype> {
        let now = self.signature_in(&lock(self.engine), name);
        lock(&self.assumed)
            .entry(name.into())
            .or_insert(now)
            .clone()
    }
}
