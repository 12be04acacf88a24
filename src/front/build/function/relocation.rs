//! Replaces a built function's own ids for symbols, types, signatures and positions by those of
//! the program that it is compiled in, and runs the checks that need that program.

use std::sync::Arc;

use super::{DebugSites, OwnType};
use crate::base::IdVec;
use crate::front::build::results::ResultList;
use crate::front::check::function::{Call, Notes};
use crate::front::check::{Declarations, Head, Strictness, Surroundings};
use crate::front::syntax::Log;
use crate::ir::{self, AggregateId, SigId, Signature, Symbol};

/// What a function's own ids stand for.
pub(super) struct Tables<'a> {
    /// The program's symbol for each global that the function uses.
    pub symbols: &'a IdVec<Symbol, Option<Symbol>>,
    pub types: &'a IdVec<AggregateId, OwnType>,
    pub signatures: &'a IdVec<SigId, Signature>,
    pub debug_sites: &'a DebugSites,
}

/// The place in a program that a built function is relocated to.
pub(in crate::front::build) struct Relocation<'a> {
    /// The number of the function's first site in its module.
    pub base: usize,
    pub head: &'a Head,
    pub declared: &'a Declarations,
    pub surroundings: &'a dyn Surroundings,
}

impl Relocation<'_> {
    /// Replaces the ids in a function's IR and notes by the program's, and checks the notes.
    pub(super) fn apply(
        &self,
        func: &mut ir::Function,
        notes: &mut Notes,
        tables: Tables,
        log: &mut Log,
    ) {
        let Tables {
            symbols,
            types,
            signatures,
            debug_sites,
        } = tables;
        let &Relocation {
            base,
            head,
            declared,
            surroundings,
        } = self;
        let mut resolve = |&id: &AggregateId| {
            let name = &types[id].name_at(head.name);
            match &types[id] {
                OwnType::Defined(_) => declared.type_in(head, name, surroundings, log),
                OwnType::Results(list) => declared.type_in(head, name, list, log),
            }
        };
        let intern = |own: &Signature| declared.intern_signature(&own.map(&mut resolve));
        let signatures: IdVec<SigId, _> = signatures.iter().map(intern).collect();
        if symbols.len() > 1 || symbols.iter().any(Option::is_some) || !notes.calls.is_empty() {
            func.relocate(symbols, &signatures);
        }
        if let (Some(debug), Some(first)) = (&mut func.debug, debug_sites.first) {
            match head.debug_file(first.after(base)) {
                Ok(file) => debug
                    .places
                    .iter_mut()
                    .for_each(|it| it.row.position.file = file),
                Err(problem) => log.error(|| problem),
            }
            for ((it, _), span) in debug.variables.iter_mut().zip(&debug_sites.variables) {
                declared.resolve_debug_type(head, &mut it.ty, span.after(base), log);
            }
        }
        for call in &mut notes.calls {
            call.callee = call.callee.and_then(|own| symbols[own]);
            call.signature = signatures[call.signature];
            call.span = call.span.after(base);
            call.callee_span = call.callee_span.after(base);
        }
        for span in notes
            .used_params
            .iter_mut()
            .chain([&mut notes.returned, &mut notes.root])
        {
            *span = span.map(|span| span.after(base));
        }
        let uses_result = |call: &Call| declared.module.signatures[call.signature].result.is_some();
        declared.check_notes(
            head,
            notes,
            Strictness::Exact,
            uses_result,
            surroundings,
            log,
        );
    }
}

/// A body on demand may receive a list of results that its module has never seen. The list then
/// supplies its own structure.
impl Surroundings for ResultList {
    fn aggregate(&self, _name: &[u8]) -> Option<Arc<ir::Aggregate>> {
        Some(self.layout().into())
    }
}
