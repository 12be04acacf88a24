//! What the JIT asks of the operating system, the C library and the processor. `unsupported` lists
//! the names that a host has to supply.
//!
//! Those names are modelled on Linux with glibc, and are not all that a new host needs. The rest of
//! the JIT also assumes ELF's sections and thread-locals, `.eh_frame` tables and `fork` handlers,
//! and `process::memory` maps and protects its pages by itself.

cfg_select! {
    all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod linux;
        pub(super) use linux::*;
    }
    _ => {
        mod unsupported;
        pub(super) use unsupported::*;
    }
}

/// Where a shared library's definition is.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "a host with no JIT makes none")]
pub(super) enum Export {
    /// The address of a function or of data.
    Fixed(usize),
    /// The module number and the offset by which the dynamic linker finds a thread-local.
    Thread([usize; 2]),
}

/// What the signal handler needs of the rest of the JIT.
#[allow(dead_code, reason = "a host with no JIT calls neither")]
pub(super) struct TrapHooks {
    /// Returns whether there is compiled code at an address. It runs in the signal handler.
    pub is_compiled: fn(usize) -> bool,
    /// Unwinds to the nearest guard, or returns if there is none. It runs after the handler.
    pub raise: fn(Fault),
}

/// A fault that the processor has reported.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "a host with no JIT makes none")]
pub(super) enum Fault {
    /// The instruction at this address is illegal or a breakpoint, as `hlt` is.
    Instruction(usize),
    /// An integer division had a divisor of zero, or overflowed.
    Division,
    /// This address could not be read, written or executed.
    Access(usize),
    /// The stack overflowed.
    Stack,
}
