//! What the outputs need to know about a machine. Each target supplies one [`Machine`].

use super::{Cfi, DwarfReg};

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processor {
    Amd64,
    Arm64,
    Rv64,
}

/// The facts about a processor that do not depend on the file format.
#[derive(Debug)]
pub(crate) struct Machine {
    pub processor: Processor,
    /// The bytes of an instruction that pads the space between functions.
    pub padding: &'static [u8],
    /// The DWARF column of the return address.
    pub return_address: DwarfReg,
    /// The unwind rules at a function's first instruction.
    pub entry_unwind: &'static [Cfi],
}
