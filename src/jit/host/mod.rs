//! All that the JIT asks of the operating system and the C library.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod faults;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod libraries;
#[cfg_attr(
    not(all(target_os = "linux", target_arch = "x86_64")),
    path = "unsupported.rs"
)]
mod linux;

pub(super) use linux::*;

/// What a library defines.
#[derive(Clone, Copy)]
pub(super) enum Export {
    Fixed(usize),
    /// The two words that the dynamic linker finds a thread-local by.
    Thread([usize; 2]),
}

/// What the processor has refused.
pub(super) enum Fault {
    /// At this address.
    Instruction(usize),
    Division,
    Access(usize),
    Stack,
}
