//! Adds a piece to an engine, holding its lock only to look and to publish.
//!
//! The piece is read and compiled against the engine as it is at each moment. If what that assumed
//! no longer holds when it is time to link, it starts again.

use std::sync::{Arc, Mutex};

use super::definition::is_alike;
use super::draft::Draft;
use super::imports::Imports;
use super::pieces::Pieces;
use super::pieces::claims::{self, Candidate};
use super::unit::Unit;
use super::{Linker, Policy, lock, process};
use crate::base::{Diagnostic, Error, HashMap, Options};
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

    /// Tells the optimiser which parts of the piece others can see and replace.
    pub fn declare<'s>(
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
        let symbols = &mut program.declared.module.symbols;
        let is_export =
            |it: &SymbolInfo| it.kind == SymbolKind::Function && it.binding != Binding::Local;
        let exports_all = !symbols.iter().any(is_export);
        for symbol in symbols.iter_mut() {
            if ignores_linkage || exports_all && symbol.binding == Binding::Local {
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
        let mut program = self.declare(sources, policy.ignores_linkage())?;
        let types: Vec<_> = program
            .declared
            .defined_types()
            .map(|it| (it.name.as_bytes().into(), it.clone()))
            .collect();
        let module = &mut program.declared.module;
        let candidates = Candidate::all(module);
        let expected = lock(self.engine).claims(&candidates, policy)?;
        claims::apply(module, &candidates, &expected);
        let mut imports = Imports::new(&self.linker);
        imports.mark_foreign(module, &self.options)?;
        let mut draft = Draft::new(program, &self, &self.options, imports, &|name| {
            self.has(name)
        })?;

        // The host is asked with the lock free, since it may use the engine.
        let mut open = draft.open_imports();
        let mut pieces = loop {
            let pieces = lock(self.engine);
            let unknown: Vec<_> = open
                .extract_if(.., |it| !pieces.names.contains_key(&it.name))
                .collect();
            if unknown.is_empty() {
                break pieces;
            }
            drop(pieces);
            unknown
                .iter()
                .try_for_each(|it| draft.imports.find(it).map(drop))?;
        };
        let claims = pieces.claims(&candidates, policy)?;
        let is_as_assumed = |name: &[u8], then: &Option<Prototype>| match (
            then,
            self.signature_in(&pieces, name),
        ) {
            (Some(then), Some(now)) => is_alike(then, &now),
            (then, now) => then.is_none() && now.is_none(),
        };
        if !claims
            .iter()
            .zip(expected)
            .all(|(now, then)| now.compiles_like(then))
            || !lock(&self.assumed)
                .iter()
                .all(|(name, then)| is_as_assumed(name, then))
        {
            return Ok(None);
        }
        let warnings = std::mem::take(&mut draft.warnings);
        let unit = pieces.add(draft, candidates.into_iter().zip(claims), policy)?;
        pieces.types.extend(types);
        Ok(Some((unit, warnings)))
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
