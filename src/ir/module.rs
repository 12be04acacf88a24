//! Everything that is compiled together.

use super::{Aggregate, AggregateId, Function, SigId, Signature};
use crate::base::IdVec;
use crate::image::{Data, DebugInfo, Section, SectionId, Symbols};

/// The checked content of all input files.
#[derive(Clone, Default)]
pub(crate) struct Module {
    pub symbols: Symbols,
    pub sections: IdVec<SectionId, Section>,
    pub aggregates: IdVec<AggregateId, Aggregate>,
    pub signatures: IdVec<SigId, Signature>,
    pub functions: Vec<Function>,
    pub data: Vec<Data>,
    pub debug: DebugInfo,
}
