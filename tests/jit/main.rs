//! The JIT and the REPL, as their users meet them.

#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

mod as_linked;
mod calls;
mod coroutines;
mod declared;
mod deferred;
mod demand;
mod engine;
mod guest;
mod hosts;
mod inlined;
mod linker;
mod loading;
mod modules;
mod native;
mod plug_in;
#[cfg(feature = "cli")]
mod repl;
mod roots;
#[cfg(feature = "cli")]
mod run;
mod signals;
mod startup;
#[path = "../support/mod.rs"]
pub mod support;
mod tailcc;
mod thread_data;
mod tiers;
mod traps;
mod vectors;

use std::io::Write;
use std::process::Command;

use qbers::jit::{Linker, Module};
use qbers::{Options, Source, Target};
use support::Run;

/// IL with `;` for each newline.
fn source(il: &str) -> [Source<'static>; 1] {
    [Source::new("test.ssa", il.replace(';', "\n"))]
}

#[track_caller]
fn link(linker: &Linker, il: &str) -> Module {
    linker
        .compile(&source(il), &Options::new())
        .module()
        .unwrap()
}

#[track_caller]
fn module(il: &str) -> Module {
    link(&Linker::new(), il)
}

#[track_caller]
fn assert_error<T>(result: Result<T, qbers::Error>, expected: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "{message}");
}

/// Whether a division by zero faults.
const DIVISION_TRAPS: bool = cfg!(target_arch = "x86_64");

/// The command under test, for a shell.
#[cfg(feature = "cli")]
fn qbers_in_shell() -> String {
    let emulator = support::emulator().unwrap_or_default();
    format!("{emulator} '{}'", env!("CARGO_BIN_EXE_qbers"))
}

/// Whether the tests have a kernel of their own, and not qemu's stand-in for one.
fn has_kernel() -> bool {
    let is_emulated = support::emulator().is_some();
    if is_emulated {
        let test = std::thread::current();
        _ = writeln!(
            std::io::stderr(),
            "skipped under qemu: {}",
            test.name().unwrap()
        );
    }
    !is_emulated
}

/// A machine that is not this one.
const FOREIGN: Target = match cfg!(target_arch = "x86_64") {
    true => Target::Arm64,
    false => Target::Amd64Sysv,
};

/// Maps at least this many bytes, with pages on both sides that fault.
fn fenced(size: usize) -> std::ops::Range<usize> {
    const FENCE: usize = 64 << 10;
    let size = size.next_multiple_of(FENCE);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    unsafe {
        let whole = libc::mmap(
            std::ptr::null_mut(),
            size + 2 * FENCE,
            libc::PROT_NONE,
            flags,
            -1,
            0,
        );
        let start = whole.add(FENCE);
        assert_eq!(
            libc::mprotect(start, size, libc::PROT_READ | libc::PROT_WRITE),
            0
        );
        start as usize..start as usize + size
    }
}

/// Runs a check in a child of `fork`, and returns its wait status, which is zero if it passed in
/// time.
fn in_child(check: impl FnOnce() -> bool) -> i32 {
    let (child, mut status) = (unsafe { libc::fork() }, 0);
    if child == 0 {
        unsafe { libc::alarm(30) };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
        unsafe { libc::_exit((!outcome.unwrap_or(false)).into()) };
    }
    unsafe { libc::waitpid(child, &mut status, 0) };
    status
}

const ALONE: &str = "QBERS_TEST_ALONE";

/// Whether this process was started by [`rerun`].
fn is_rerun() -> bool {
    std::env::var_os(ALONE).is_some()
}

/// Completes a tool's command line so that it runs the current test alone, in a new process.
fn rerun(tool: &mut Command) -> &mut Command {
    let thread = std::thread::current();
    let test = [thread.name().unwrap(), "--exact", "--nocapture"];
    tool.args(support::emulator())
        .arg(std::env::current_exe().unwrap())
        .args(test)
        .env(ALONE, "1")
}

/// Runs a test that measures or changes the whole process in a process of its own.
fn alone(test: impl FnOnce()) {
    if is_rerun() {
        return test();
    }
    let output = rerun(&mut Command::new("env")).exits(0);
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"));
}
