//! What the outputs need to know of a machine. Each target fills in one record.

use super::{Cfi, DwarfReg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processor {
    Amd64,
    Arm64,
    Rv64,
}

#[derive(Debug)]
pub(crate) struct Machine {
    pub processor: Processor,
    /// An instruction that pads code between functions.
    pub padding: &'static [u8],
    /// The DWARF column of the return address.
    pub return_address: DwarfReg,
    /// The unwind rules at a function's first instruction.
    pub entry_unwind: &'static [Cfi],
}
