//! Keeps the host's rounding mode and float traps away from the compiler's own arithmetic.

/// Runs `work` in the default floating-point environment, which any thread that it starts inherits.
/// The caller's environment is then restored, including its exception flags.
pub(crate) fn in_default_float_mode<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(machine::State);
    impl Drop for Restore {
        fn drop(&mut self) {
            machine::exchange(self.0);
        }
    }
    /// Calls `work` out of line, so that LLVM cannot move its arithmetic past the change of mode.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let _restore = Restore(machine::exchange(machine::DEFAULT));
    apart(work)
}

#[cfg(target_arch = "x86_64")]
mod machine {
    /// The MXCSR register.
    pub type State = u32;
    /// Rounds to nearest, and masks every exception.
    pub const DEFAULT: State = 0x1f80;

    /// Installs `new`, and returns the state that it replaces.
    pub fn exchange(new: State) -> State {
        let mut old = 0;
        // SAFETY: the state is either the default that Rust assumes, or the caller's own.
        unsafe {
            std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &new)
        };
        old
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    /// The FPCR and FPSR registers.
    pub type State = (u64, u64);
    pub const DEFAULT: State = (0, 0);

    /// Installs a state, and returns the one that it replaces.
    pub fn exchange((control, status): State) -> State {
        let mut old = (0, 0);
        // SAFETY: the state is either the default that Rust assumes, or the caller's own.
        unsafe {
            std::arch::asm!(
                "mrs {}, fpcr", "mrs {}, fpsr", "msr fpcr, {}", "msr fpsr, {}",
                out(reg) old.0, out(reg) old.1, in(reg) control, in(reg) status,
            );
        }
        old
    }
}

/// The JIT does not run on other processors, and the mode is left alone there.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod machine {
    pub type State = ();
    pub const DEFAULT: State = ();
    pub fn exchange(_: State) {}
}
