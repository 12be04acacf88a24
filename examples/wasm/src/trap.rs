//! The ways in which WebAssembly code can trap.

use std::fmt::{self, Display, Formatter};

/// Why code trapped. Each is also the code of a `hlt`, by which compiled code reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    Unreachable,
    StackExhausted,
    DivisionByZero,
    Overflow,
    InvalidConversion,
    MemoryBounds,
    TableBounds,
    UndefinedElement,
    UninitializedElement,
    SignatureMismatch,
    NullReference,
    NullFunction,
    NullException,
    UnalignedAtomic,
    UnsharedMemory,
}

/// Every trap, with the words that the specification's tests use for it.
const MESSAGES: [(Trap, &str); 15] = [
    (Trap::Unreachable, "unreachable"),
    (Trap::StackExhausted, "call stack exhausted"),
    (Trap::DivisionByZero, "integer divide by zero"),
    (Trap::Overflow, "integer overflow"),
    (Trap::InvalidConversion, "invalid conversion to integer"),
    (Trap::MemoryBounds, "out of bounds memory access"),
    (Trap::TableBounds, "out of bounds table access"),
    (Trap::UndefinedElement, "undefined element"),
    (Trap::UninitializedElement, "uninitialized element"),
    (Trap::SignatureMismatch, "indirect call type mismatch"),
    (Trap::NullReference, "null reference"),
    (Trap::NullFunction, "null function reference"),
    (Trap::NullException, "null exception reference"),
    (Trap::UnalignedAtomic, "unaligned atomic"),
    (Trap::UnsharedMemory, "expected shared memory"),
];

impl Trap {
    /// Returns the code for `hlt`. It is never zero, which is the code of a plain `hlt`.
    pub fn code(self) -> u16 {
        self as u16 + 1
    }

    pub fn from_code(code: u16) -> Option<Trap> {
        let mut traps = MESSAGES.into_iter().map(|(trap, _)| trap);
        traps.find(|trap| trap.code() == code)
    }

    /// Traps from inside a host function that compiled code has called.
    pub fn raise(self) -> ! {
        qbers::jit::raise(self.code())
    }
}

impl Display for Trap {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(MESSAGES[*self as usize].1)
    }
}

impl std::error::Error for Trap {}
