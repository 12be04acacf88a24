//! Links Windows programs with MinGW, and runs them under Wine.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Once};

use super::{Run, Scratch, Toolchain};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/windows");

/// For clang.
pub fn c_flags() -> [&'static str; 3] {
    ["--target=x86_64-w64-mingw32", "-I", FOLDER]
}

/// A command of Wine's, with a prefix that the tests keep for themselves.
fn in_prefix(scratch: &Scratch, program: &str) -> Command {
    let mut command = scratch.command(program);
    command
        .env(
            "WINEPREFIX",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("wine"),
        )
        .env("WINEDEBUG", "-all")
        .env("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe=");
    command
}

pub fn wine(scratch: &Scratch) -> Command {
    // Started by a program, Wine's services would hold its pipes open after it has ended.
    static START: Once = Once::new();
    START.call_once(|| {
        std::fs::create_dir_all(Path::new(env!("CARGO_TARGET_TMPDIR")).join("wine")).unwrap();
        for (program, flag) in [("wineserver", "-p120"), ("wineboot", "-i")] {
            let mut command = in_prefix(scratch, program);
            let quiet = command.stdout(Stdio::null()).stderr(Stdio::null());
            quiet.arg(flag).current_dir("/").status().unwrap();
        }
    });
    in_prefix(scratch, "wine")
}

#[track_caller]
pub fn link(toolchain: Toolchain, scratch: &Scratch, arguments: &[&str]) -> Command {
    static POSIX: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let scratch = Scratch::default();
        let mut clang = scratch.command("clang");
        let source = format!("{FOLDER}/posix.c");
        clang.args(c_flags()).args(["-c", &source]).succeeds();
        scratch.read("posix.o")
    });
    scratch.write("posix.o", &*POSIX);
    let mut cc = scratch.command(toolchain.cc);
    cc.args(["-I", FOLDER, "-o", "program.exe", "posix.o"]);
    cc.args(arguments).succeeds();
    let mut command = wine(scratch);
    command.arg("program.exe");
    command
}
