//! The `qbers` command. It uses only the library's public API.

// Rust's own start-up code changes signals and file descriptors, which `--run` must pass on
// unchanged.
#![no_main]

mod cli;
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod repl;
mod replace;

#[unsafe(no_mangle)]
extern "C-unwind" fn main() -> std::ffi::c_int {
    (!cli::main()).into()
}
