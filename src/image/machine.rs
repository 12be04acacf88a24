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

impl Machine {
    /// Returns the unwind rules of a stub that jumps to a function, if that function frees `freed`
    /// bytes of stack arguments. The frame address is above those.
    pub fn stub_unwind(&self, freed: u32) -> Vec<(u32, Cfi)> {
        let raised = |&rule: &Cfi| match rule {
            Cfi::Cfa(reg, offset) => (0, Cfi::Cfa(reg, offset + freed as i32)),
            Cfi::Saved(reg, offset) => (0, Cfi::Saved(reg, offset - freed as i32)),
            Cfi::Restored(_) => (0, rule),
        };
        match freed {
            0 => Vec::new(),
            _ => self.entry_unwind.iter().map(raised).collect(),
        }
    }
}
