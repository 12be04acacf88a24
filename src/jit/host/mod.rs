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

/// What the signal handler needs of the rest of the JIT.
#[allow(dead_code, reason = "a host with no JIT calls neither")]
pub(super) struct TrapHooks {
    /// Says whether compiled code is at an address. It runs in the handler.
    pub is_compiled: fn(usize) -> bool,
    /// Unwinds to the nearest guard, or returns if there is none. It runs after the handler.
    pub raise: fn(Fault),
}

/// What the processor has refused.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "a host with no JIT makes none")]
pub(super) enum Fault {
    /// The instruction at this address always traps.
    Instruction(usize),
    Division,
    Access(usize),
    Stack,
}
