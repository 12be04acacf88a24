//! A summary of a piece that is being added: the names that it defines and imports.
//!
//! The summary is made before the piece is compiled, and does not change. So the engine can compare
//! it with its own names again at each step of the addition.
//!
//! A *piece* is the IL that one call adds to an engine.

use crate::base::HashMap;
use crate::front::Program;
use crate::image::{Binding, SymbolKind};
use crate::jit::Definition;

/// Why a piece is added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Define,
    /// Its one function only holds a name and a gate for a later definition, of any signature.
    Declare,
}

/// A definition in the new piece.
pub(super) struct Candidate {
    pub definition: Definition,
    pub binding: Binding,
    pub purpose: Purpose,
    /// The size and the alignment, if it is data.
    pub data: Option<(u64, u64)>,
}

/// The definitions and the imports of a new piece. Both lists are sorted by name.
pub(super) struct Arrival {
    pub candidates: Vec<Candidate>,
    imports: Vec<Box<[u8]>>,
}

impl Arrival {
    pub fn new(program: &Program, purpose: Purpose) -> Arrival {
        let module = &program.declared.module;
        let data = module.data.iter();
        let data: HashMap<_, _> = data.map(|it| (it.symbol, (it.size, it.align))).collect();
        let candidate = |definition: Definition| Candidate {
            binding: module.symbols[definition.symbol].binding,
            data: data.get(&definition.symbol).copied(),
            purpose,
            definition,
        };
        let symbols = module.symbols.iter();
        let imports = symbols.filter(|symbol| symbol.kind == SymbolKind::Import);
        let mut imports: Vec<_> = imports.map(|symbol| symbol.name.clone()).collect();
        imports.sort_unstable();
        let definitions = Definition::all(program, |_| true);
        Arrival {
            candidates: definitions.into_iter().map(candidate).collect(),
            imports,
        }
    }

    /// Returns the piece's definition of a name, if it is exported and neither weak nor common.
    pub fn strong_definition(&self, name: &[u8]) -> Option<&Definition> {
        let candidates = &self.candidates;
        let found = candidates.binary_search_by(|it| (*it.definition.name).cmp(name));
        let candidate = &candidates[found.ok()?];
        (candidate.binding == Binding::Global).then_some(&candidate.definition)
    }

    /// Returns whether the piece uses a name that it does not define.
    pub fn imports(&self, name: &[u8]) -> bool {
        self.imports.binary_search_by(|it| (**it).cmp(name)).is_ok()
    }
}
