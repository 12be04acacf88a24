//! Keeps the host's rounding mode and float traps away from the compiler's own arithmetic.

/// Runs `work` in the default floating-point environment, which threads that it starts inherit.
/// The caller's environment comes back whole, with no new exception flag.
pub(crate) fn in_default_float_mode<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(machine::State);
    impl Drop for Restore {
        fn drop(&mut self) {
            machine::exchange(self.0);
        }
    }
    /// No arithmetic can move out of a call.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let _restore = Restore(machine::exchange(machine::DEFAULT));
    apart(work)
}

#[cfg(target_arch = "x86_64")]
mod machine {
    pub type State = u32;
    pub const DEFAULT: State = 0x1f80;

    pub fn exchange(new: State) -> State {
        let mut old = 0;
        // SAFETY: C has called us in a mode of its own; this sets the one that Rust assumes.
        unsafe {
            std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &new)
        };
        old
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    pub type State = (u64, u64);
    pub const DEFAULT: State = (0, 0);

    pub fn exchange((control, status): State) -> State {
        let mut old = (0, 0);
        // SAFETY: C has called us in a mode of its own; this sets the one that Rust assumes.
        unsafe {
            std::arch::asm!(
                "mrs {}, fpcr", "mrs {}, fpsr", "msr fpcr, {}", "msr fpsr, {}",
                out(reg) old.0, out(reg) old.1, in(reg) control, in(reg) status,
            );
        }
        old
    }
}

/// No compiled code runs in this process, so only the host itself could change the mode.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod machine {
    pub type State = ();
    pub const DEFAULT: State = ();
    pub fn exchange(_: State) {}
}
