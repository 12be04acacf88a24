//! The `qbers` command and its files, as shells, assemblers, linkers and debuggers meet them.

mod apple;
mod assembling;
mod c_library;
mod command;
mod debugging;
mod interface;
mod linking;
mod platforms;
mod profiles;
mod project;
mod stack_maps;
#[path = "../support/mod.rs"]
pub mod support;
mod variables;
mod volatile;
mod windows;

use support::{Run, Scratch, Toolchain};

/// The two ways from IL to an object file.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    Object,
    Assembly,
}

const ROUTES: [Route; 2] = [Route::Object, Route::Assembly];

impl Route {
    /// A fresh directory in which `il` is `il.ssa`, and has been compiled to `il.o`.
    #[track_caller]
    fn compile(self, il: impl AsRef<[u8]>, flags: &[&str]) -> Scratch {
        let scratch = Scratch::default();
        scratch.write("il.ssa", il);
        let mut qbers = scratch.qbers();
        qbers.arg("il.ssa").args(flags);
        if self == Route::Object {
            qbers.arg("--obj").succeeds();
        } else {
            qbers.args(["-o", "il.s"]).succeeds();
            run(&scratch, "cc -c il.s");
        }
        scratch
    }

    /// Makes `NAME.o` for a target.
    #[track_caller]
    fn add(self, scratch: &Scratch, toolchain: Toolchain, name: &str, il: &str, flags: &str) {
        let mut qbers = scratch.qbers();
        qbers.args(["-t", toolchain.target.name()]);
        qbers.args(flags.split_whitespace()).input(il);
        if self == Route::Object {
            qbers.args(["--obj", "-o", &format!("{name}.o")]).succeeds();
            return;
        }
        let file = format!("{name}.s");
        qbers.args(["-o", &file]).succeeds();
        let mut assembler = match toolchain.is_apple() {
            true => toolchain.clang(scratch),
            false => scratch.command(toolchain.cc),
        };
        assembler.args(["-c", &file]).succeeds();
    }
}

/// Runs a command whose words hold no spaces, and returns its output. It must not complain.
#[track_caller]
fn run(scratch: &Scratch, line: &str) -> String {
    let mut words = line.split_whitespace();
    scratch
        .command(words.next().unwrap())
        .args(words)
        .succeeds()
}

/// Demands that each piece appears in `text`, after the one before.
#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else {
            panic!("{piece:?} is missing or out of order in:\n{text}");
        };
        rest = after;
    }
}

/// The first spelling of each flag that `--help` lists.
fn flags_in_help() -> Vec<String> {
    let help = Scratch::default().qbers().arg("--help").succeeds();
    let words = help.lines().flat_map(|line| line.split_whitespace().next());
    let flags = words.filter(|word| word.starts_with('-'));
    let flags: Vec<_> = flags.map(|it| it.trim_end_matches(',').into()).collect();
    assert!(!flags.is_empty(), "{help}");
    flags
}
