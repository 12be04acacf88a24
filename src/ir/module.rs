//! The module: the tables that all functions of one compilation share.

use super::{Aggregates, Prototype, SigId, Signatures, Symbol};
use crate::base::IdVec;
use crate::image::{Data, DebugInfo, Section, SectionId, Symbols};

/// All of the input but the bodies of its functions, which are read one by one.
#[derive(Default)]
pub(crate) struct Module {
    pub symbols: Symbols,
    pub sections: IdVec<SectionId, Section>,
    pub aggregates: Aggregates,
    pub signatures: Signatures,
    /// The signature of each function that the module defines.
    pub defined_as: IdVec<Symbol, Option<SigId>>,
    pub data: Vec<Data>,
    pub debug: DebugInfo,
    /// Whether any positions come from a `dbgfile`, and are not the IL's own lines.
    pub has_debug_file: bool,
}

impl Module {
    /// Returns a signature that holds its aggregates itself, and so can outlive the module.
    pub fn prototype(&self, signature: SigId) -> Prototype {
        self.signatures[signature].map(|&id| self.aggregates[id].clone())
    }
}
