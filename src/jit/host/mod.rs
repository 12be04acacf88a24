//! All that the JIT asks of the operating system, the C library and the processor's own state.
//! A new host supplies the names that `unsupported` has.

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

/// What a library defines.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "a host with no JIT makes none")]
pub(super) enum Export {
    Fixed(usize),
    /// The two words that the dynamic linker finds a thread-local by.
    Thread([usize; 2]),
}

/// What a trap has to know of the code at an address.
#[derive(PartialEq, Eq)]
pub(super) enum CodeKind {
    Compiled,
    /// The host's own, or none at all.
    Other,
    /// Nothing can unwind through it.
    Impassable,
}

/// What the processor has refused.
#[allow(dead_code, reason = "a host with no JIT makes none")]
pub(super) enum Fault {
    /// At this address.
    Instruction(usize),
    Division,
    Access(usize),
    Stack,
}
