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

/// What locates a frame that is in a call.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Registers {
    /// The call's return address.
    pub pc: usize,
    pub sp: usize,
    /// The register of the frame pointer, whether or not the frame uses it as one.
    pub fp: usize,
}

/// What the unwind tables say about finding a frame's caller.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "a host with no JIT makes none")]
pub(super) enum Rule {
    Step(Step),
    /// The frame has no caller.
    Outermost,
    /// The code has no unwind table.
    Missing,
    /// Only the system's unwinder can follow the rules, as it must those of a signal's frame.
    Unusual,
}

/// The unwind rules of a plain frame.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// Whether `frame_address` counts from the frame pointer, and not from the stack pointer.
    pub is_from_pointer: bool,
    /// The offset of the canonical frame address, which is the caller's stack pointer.
    pub frame_address: i32,
    /// The offset of the return address from the canonical frame address.
    pub return_address: i32,
    /// The offset from there of the caller's frame pointer, unless that is still in its register.
    pub saved_pointer: Option<i32>,
}
