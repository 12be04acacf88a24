//! The `qbers` command. It uses only the library's public API.

// Rust's own start-up changes signals and descriptors, which `--run` must hand on as they came.
#![no_main]

mod cli;

#[unsafe(no_mangle)]
extern "C-unwind" fn main() -> std::ffi::c_int {
    (!cli::main()).into()
}
