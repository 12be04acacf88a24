//! The source tree keeps its layers, and the manual keeps its word.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::support::{Run, Scratch};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each module of the library, and the modules directly below it. It may use those, and all
/// that they may use.
const LAYERS: &[(&str, &[&str])] = &[
    ("base", &[]),
    ("error", &["base"]),
    ("options", &[]),
    ("image", &["error"]),
    ("elf", &["image"]),
    ("asm", &["image"]),
    ("ir", &["image", "options"]),
    ("syntax", &["ir"]),
    ("parse", &["syntax"]),
    ("lower", &["parse", "build"]),
    ("build", &["syntax"]),
    ("analysis", &["ir"]),
    ("opt", &["abi"]),
    ("mach", &["analysis"]),
    ("abi", &["mach"]),
    ("regalloc", &["mach"]),
    ("codegen", &["abi", "regalloc"]),
    ("arch", &["codegen"]),
    ("compile", &["lower", "opt", "arch"]),
    ("artifact", &["lower", "compile", "elf", "asm"]),
    ("jit", &["artifact"]),
    ("repl", &["jit"]),
];

fn may_use(user: &str, used: &str) -> bool {
    let layer = LAYERS.iter().find(|layer| layer.0 == user);
    let (_, below) = layer.unwrap_or_else(|| panic!("give {user} a place in LAYERS"));
    user == used || below.iter().any(|below| may_use(below, used))
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries
            .flat_map(|entry| files_under(entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path],
    }
}

/// The modules that a file names from the crate's root, outside comments and unit tests.
fn modules_named(text: &str) -> Vec<&'static str> {
    let lines = text
        .lines()
        .take_while(|line| !line.starts_with("mod tests {"));
    let code: String = lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    let mut named = Vec::new();
    for path in code.split("crate::").skip(1) {
        let is_list = path.starts_with('{');
        let path = path
            .split(|it| it == ';' || (!is_list && it == ':'))
            .next()
            .unwrap();
        for item in path.split(',').take(if is_list { usize::MAX } else { 1 }) {
            let item = item.trim_start_matches(['{', ' ']);
            let head = item
                .split(|it: char| !it.is_alphanumeric() && it != '_')
                .next();
            named.extend(
                LAYERS
                    .iter()
                    .map(|layer| layer.0)
                    .filter(|&name| Some(name) == head),
            );
        }
    }
    named
}

#[test]
fn modules_depend_one_way() {
    let sample =
        "use crate::{Error, asm, ir::Op};\n// crate::jit\nfn f() { crate::opt::run(a, elf) }";
    assert_eq!(modules_named(sample), ["asm", "ir", "opt"]);

    let source = Path::new(ROOT).join("src");
    let mut faults = Vec::new();
    for path in files_under(source.clone()) {
        let file = path.strip_prefix(&source).unwrap();
        let module = file
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .trim_end_matches(".rs");
        // The command is a crate of its own, so the compiler confines it to the public API.
        if ["lib", "main", "cli"].contains(&module) || file.ends_with("tests.rs") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        for used in modules_named(&text) {
            if !may_use(module, used) {
                faults.push(format!("{} uses {used}", file.display()));
            }
        }
        if text.contains("iced_x86") && !file.starts_with("arch/amd64") {
            faults.push(format!("{} knows x86", file.display()));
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
