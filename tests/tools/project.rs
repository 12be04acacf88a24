//! The source tree keeps its layers, and the manual keeps its word.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::support::{Run, Scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each room, with the rooms and the public names that it may use.
const ROOMS: &[(&str, &str)] = &[
    ("base", ""),
    ("image", "base"),
    ("ir", "base image"),
    ("machine", "base image ir"),
    ("front", "base image ir machine"),
    ("opt", "base image ir machine"),
    ("codegen", "base image ir machine"),
    ("arch", "base image ir machine codegen"),
    ("compile", "base image ir machine front opt codegen arch"),
    ("jit", "base image ir machine front opt arch compile"),
    (
        "capi",
        "jit check object assembly Artifact Cpu Diagnostic Error Level Options Severity Source Target",
    ),
    ("shell", "repl replace"),
];

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| files_under(entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path],
    }
}

/// Whatever follows each `crate::` outside comments: a room, or else a name of the root.
fn rooms_named(text: &str) -> Vec<&str> {
    let code = text.lines().filter(|it| !it.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    (paths.filter_map(|it| it.split([':', ';', ' ', '(', ')']).next())).collect()
}

#[test]
fn rooms_depend_one_way() {
    let sample = "use crate::{Error};\n// crate::jit\nfn f() { crate::opt::run(crate::read()) }";
    assert_eq!(rooms_named(sample), ["{Error}", "opt", "read"]);

    let source = Path::new(ROOT).join("src");
    let mut faults = Vec::new();
    for path in files_under(source.clone())
        .iter()
        .filter(|it| !it.ends_with("lib.rs"))
    {
        let (file, text) = (
            path.strip_prefix(&source).unwrap(),
            fs::read_to_string(path).unwrap(),
        );
        let (room, below) = ROOMS
            .iter()
            .find(|it| file.starts_with(it.0))
            .expect("a known room");
        let is_allowed = |used: &&str| used == room || below.split(' ').any(|it| it == *used);
        let strays = rooms_named(&text).into_iter().filter(|it| !is_allowed(it));
        faults.extend(strays.map(|used| format!("{} uses {used}", file.display())));
        for (secret, keepers) in [
            ("iced_x86", &["arch/amd64"][..]),
            ("elf::R_", &["image/write"]),
            ("image::write::", &["image/write", "compile", "jit"]),
        ] {
            if text.contains(secret) && !keepers.iter().any(|it| file.starts_with(it)) {
                faults.push(format!("{} knows {secret}", file.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

/// Runs each `$ ` line of a page's `console` blocks, and compares the lines that follow it.
fn check_transcripts(page: &str) {
    let scratch = Scratch::default();
    symlink(Path::new(ROOT).join("examples"), scratch.path("examples")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_qbers")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let blocks = text
        .split("```console")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let mut count = 0;
    for step in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
        let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
        let command = command.replace("cargo run -q --", "qbers");
        let mut shell = scratch.command("sh");
        let printed = shell.args(["-ec", &command]).env("PATH", &path).succeeds();
        assert_eq!(printed.trim_end(), expected.trim_end(), "{command}");
        count += 1;
    }
    assert!(count > 0, "{page} has no transcript");
}

/// The README's Rust runs as a documentation test, and `.ci/run` runs its `sh` blocks.
#[test]
fn the_manuals_commands_print_what_it_says() {
    check_transcripts("README.md");
    check_transcripts("docs/cli.md");
}

#[test]
fn the_manual_has_every_flag_pass_and_page() {
    let read = |page| fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let manual = read("docs/cli.md");
    for flag in crate::flags_in_help() {
        assert!(
            manual.contains(&format!("`{flag}")),
            "docs/cli.md lacks {flag}"
        );
    }
    let architecture = read("docs/architecture.md");
    let scratch = Scratch::default();
    let complaint = scratch.qbers().args(["--dump", "?"]).input("").fails();
    let (_, passes) = complaint.trim_end().split_once("there are ").unwrap();
    for pass in passes.split(", ") {
        assert!(
            architecture.contains(&format!("`{pass}`")),
            "docs/architecture.md lacks {pass}"
        );
    }
    let readme = read("README.md");
    for page in files_under(Path::new(ROOT).join("docs")) {
        let link = format!("({})", page.strip_prefix(ROOT).unwrap().display());
        assert!(readme.contains(&link), "README.md lacks {link}");
    }
}
