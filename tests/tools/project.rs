//! The source tree keeps its layers, and the manual keeps its word.

use std::collections::{BTreeMap, BTreeSet};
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
        "jit check object assembly Artifact Cpu Diagnostic Error Level Options Profile Severity Source Target",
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

/// Returns what each path from `crate` names first: a room, or else a name of the root.
fn rooms_named(text: &str) -> Vec<&str> {
    let mut paths = Paths::read(text).all;
    paths.retain(|path| path[0] == "crate");
    paths.iter().map(|path| path[1]).collect()
}

#[test]
fn rooms_depend_one_way() {
    let sample = "use crate::{Error};\n// crate::jit\nfn f() { crate::opt::run(crate::read()) }";
    assert_eq!(rooms_named(sample), ["Error", "opt", "read"]);

    let source = Path::new(ROOT).join("src");
    let mut faults = Vec::new();
    for path in files_under(source.clone())
        .iter()
        .filter(|it| !it.ends_with("lib.rs") && !it.ends_with("qbers.h"))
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

/// Splits Rust into words, `::` and single marks. Comments and literals are left out.
fn tokens(text: &str) -> Vec<&str> {
    let in_word = |it: char| it.is_alphanumeric() || it == '_';
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let after = |start: usize, end: &str| start + rest[start..].find(end).unwrap() + end.len();
        let length = match rest.as_bytes() {
            [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
            [b'r', b'#', b'"', ..] => after(3, "\"#"),
            [b'r', b'"', ..] => after(2, "\""),
            [b'\'', b'\\', ..] => after(3, "'"),
            [b'\'', _, b'\'', ..] => 3,
            [b'"', ..] => {
                let mut end = 1;
                while rest.as_bytes()[end] != b'"' {
                    end += if rest.as_bytes()[end] == b'\\' { 2 } else { 1 };
                }
                end + 1
            }
            _ => {
                let word = rest.find(|it| !in_word(it)).unwrap_or(rest.len());
                let mark = if rest.starts_with("::") {
                    2
                } else {
                    first.len_utf8()
                };
                tokens.push(&rest[..word.max(mark)]);
                word.max(mark)
            }
        };
        rest = rest[length..].trim_start();
    }
    tokens
}

/// The segments of a path, such as `["jit", "link", "Unit"]`.
type Segments<'a> = Vec<&'a str>;

/// The paths in one file, as they are written.
#[derive(Default)]
struct Paths<'a> {
    all: Vec<Segments<'a>>,
    /// Each name that a `use` brings in, with its path. A glob's name is `*`.
    imports: Vec<(&'a str, Segments<'a>)>,
    /// The names of the items that the file defines.
    defined: BTreeSet<&'a str>,
}

impl<'a> Paths<'a> {
    fn read(text: &'a str) -> Paths<'a> {
        let tokens = tokens(text);
        let mut paths = Paths::default();
        let mut rest = &tokens[..];
        // The depth of braces within an inline module, where the first `super` is the file itself.
        let mut inline = 0;
        loop {
            rest = match rest {
                [] => return paths,
                ["mod", _, "{", rest @ ..] => {
                    inline += 1;
                    rest
                }
                [brace @ ("{" | "}"), rest @ ..] if inline > 0 => {
                    inline += if *brace == "{" { 1 } else { -1 };
                    rest
                }
                ["(", "in", rest @ ..] => &rest[rest.iter().position(|&it| it == ")").unwrap()..],
                [
                    "fn" | "struct" | "enum" | "trait" | "type" | "const",
                    name,
                    ..,
                ] => {
                    paths.defined.insert(name);
                    &rest[1..]
                }
                ["use", rest @ ..] => paths.read_tree(Vec::new(), rest, true, inline > 0),
                [_, "::", ..] => paths.read_tree(Vec::new(), rest, false, inline > 0),
                [_, rest @ ..] => rest,
            };
        }
    }

    /// Reads a path that continues `path`, or a tree of them. Returns the tokens after it.
    fn read_tree<'t>(
        &mut self,
        mut path: Segments<'a>,
        mut rest: &'t [&'a str],
        is_import: bool,
        is_inline: bool,
    ) -> &'t [&'a str] {
        while let [segment, "::", after @ ..] = rest {
            let is_own_file = is_inline && path.is_empty() && *segment == "super";
            path.push(if is_own_file { "self" } else { segment });
            rest = after;
        }
        if let ["{", after @ ..] = rest {
            rest = after;
            while rest[0] != "}" {
                rest = self.read_tree(path.clone(), rest, is_import, is_inline);
                rest = rest.strip_prefix(&[","]).unwrap_or(rest);
            }
            return &rest[1..];
        }
        if rest[0] != "self" {
            path.push(rest[0]);
        }
        let (name, rest) = match &rest[1..] {
            ["as", name, rest @ ..] => (*name, rest),
            rest => (path[path.len() - 1], rest),
        };
        if is_import && !is_inline {
            self.imports.push((name, path.clone()));
        }
        self.all.push(path);
        rest
    }
}

/// Each file of a crate, by the path of its module.
struct Modules<'a>(BTreeMap<Segments<'a>, Paths<'a>>);

impl<'a> Modules<'a> {
    /// Returns the module that defines what a path in the module `at` names, following re-exports.
    /// For a path that leaves the crate, that is the last module on the way.
    fn resolve(&self, mut at: Segments<'a>, path: &[&'a str], depth: u32) -> Segments<'a> {
        for (index, &segment) in path.iter().enumerate() {
            let child = [&at[..], &[segment]].concat();
            match segment {
                "self" => {}
                "crate" => at.truncate(1),
                "super" => _ = at.pop(),
                _ if self.0.contains_key(&child) => at = child,
                // Globs can lead round in a circle.
                _ if depth == 4 => break,
                _ => {
                    for (name, from) in &self.0[&at].imports {
                        let source = &from[..from.len() - usize::from(*name == "*")];
                        let rest = &path[index + usize::from(*name != "*")..];
                        if *name == segment || *name == "*" {
                            let end = self.resolve(at.clone(), &[source, rest].concat(), depth + 1);
                            if *name == segment || self.0[&end].defined.contains(segment) {
                                return end;
                            }
                        }
                    }
                    break;
                }
            }
        }
        at
    }
}

/// Lists the circles among the files and sub-folders of each folder, given each file's path and
/// text. A file may use the `mod.rs` above it, but what that re-exports belongs to its own file.
fn circles(files: &[(String, String)]) -> Vec<String> {
    let modules = files.iter().map(|(file, text)| {
        let mut module = Vec::from_iter(file.trim_end_matches(".rs").split('/'));
        module.pop_if(|last| ["mod", "lib", "main"].contains(last));
        (module, Paths::read(text))
    });
    let modules = Modules(modules.collect());
    let mut edges = BTreeMap::<String, BTreeSet<String>>::new();
    for (user, paths) in &modules.0 {
        for path in &paths.all {
            let used = modules.resolve(user.clone(), path, 0);
            if let Some(fork) = user.iter().zip(&used).position(|(a, b)| a != b) {
                let siblings = edges.entry(user[..=fork].join("/")).or_default();
                siblings.insert(used[..=fork].join("/"));
            }
        }
    }
    let reachable = |start| {
        let mut seen = BTreeSet::new();
        let mut work: Vec<&String> = vec![start];
        while let Some(from) = work.pop() {
            work.extend(
                edges
                    .get(from)
                    .into_iter()
                    .flatten()
                    .filter(|&to| seen.insert(to)),
            );
        }
        seen
    };
    let mut found = Vec::new();
    for (from, used) in &edges {
        let back = used.iter().filter(|to| reachable(*to).contains(from));
        found.extend(back.map(|to| format!("{from} -> {to}")));
    }
    found
}

#[test]
fn a_circle_is_found_however_it_is_spelt() {
    let found = |b: &str| {
        let files = [
            ("src/lib.rs", "mod room;"),
            (
                "src/room/mod.rs",
                "pub use a::{One as Uno, two}; use a::deep::*; struct Own;",
            ),
            ("src/room/a/mod.rs", "pub struct One; pub fn two() {}"),
            (
                "src/room/a/deep.rs",
                "use crate::room::c::C; pub fn three() {}",
            ),
            ("src/room/c.rs", "fn f() { super::b::f('\"') }"),
            ("src/room/b.rs", b),
        ];
        circles(&files.map(|(file, text)| (file.into(), text.into())))
    };
    let circle = ["a -> src/room/c", "b -> src/room/a", "c -> src/room/b"];
    for closing in [
        "use super::a::One;",
        "use crate::room::{Own, a::{self}};",
        "use super::Uno;",
        "fn f() { super::two() }",
        "use super::three;",
        "mod inner { use super::super::a; }",
    ] {
        assert_eq!(
            found(closing),
            circle.map(|it| format!("src/room/{it}")),
            "{closing}"
        );
    }
    for harmless in [
        "use super::Own;",
        "// use super::a;\nconst S: &str = \"super::a\";",
        "mod inner { use super::a; }",
    ] {
        assert!(found(harmless).is_empty(), "{harmless}");
    }
}

#[test]
fn files_depend_one_way_within_each_folder() {
    let read = |path: PathBuf| {
        let file = path.strip_prefix(ROOT).unwrap().to_str().unwrap();
        // The command is a crate of its own.
        let file = file.replace("src/shell", "shell");
        (file, fs::read_to_string(path).unwrap())
    };
    let mut files = files_under(Path::new(ROOT).join("src"));
    files.retain(|path| path.extension().is_some_and(|it| it == "rs"));
    let found = circles(&Vec::from_iter(files.into_iter().map(read)));
    // A function caches the analyses that are computed from it. No other circle is allowed.
    let expected = [
        "src/ir/analysis -> src/ir/function",
        "src/ir/function -> src/ir/analysis",
    ];
    assert_eq!(found, expected);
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
