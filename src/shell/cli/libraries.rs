//! What `-l` means: a file, or a name as `cc -l` takes it.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use qbers::jit::Linker;

use super::Failure;

/// The process has these already, or they are empty.
const BUILT_IN: &[&str] = &[
    "c", "m", "dl", "pthread", "rt", "util", "anl", "gcc", "gcc_s",
];
/// How many linker scripts may lead to a library.
const MOST_SCRIPTS: usize = 4;

pub fn load(linker: Linker, names: &[OsString]) -> Result<Linker, Failure> {
    let each = names.iter().map(|name| files(name, MOST_SCRIPTS));
    let files = each.collect::<Result<Vec<_>, _>>()?.concat();
    // SAFETY: loading the library is what was asked for.
    let add = |linker: Linker, file: &PathBuf| unsafe { linker.library(file) };
    // A library may need names from a later one, so first bring them in as they will come.
    let (mut trial, mut waiting) = (Linker::new(), files.clone());
    for _ in &files {
        waiting.retain(|file| add(trial.clone(), file).map(|it| trial = it).is_err());
    }
    Ok(files.iter().try_fold(linker, add)?)
}

fn files(name: &OsStr, depth: usize) -> Result<Vec<PathBuf>, Failure> {
    let text = name.to_string_lossy();
    let (wanted, found) = match text.strip_prefix(':') {
        _ if BUILT_IN.contains(&&*text) => return Ok(Vec::new()),
        Some(file) => (file.into(), ask_compiler(file)),
        None if Path::new(name).is_file() && text.contains(['/', '.']) => {
            (name.into(), Some(Path::new(".").join(name)))
        }
        None if text.contains('/') || text.contains(".so") => (name.into(), None),
        None => {
            let [shared, archive] = ["so", "a"].map(|it| format!("lib{text}.{it}"));
            let found = ask_compiler(&shared).or_else(|| ask_compiler(&archive));
            (PathBuf::from(shared), found)
        }
    };
    // What the compiler does not find, the dynamic linker may.
    let path = found.unwrap_or(wanted);
    let mut head = Vec::new();
    _ = std::fs::File::open(&path).and_then(|file| file.take(4096).read_to_end(&mut head));
    match str::from_utf8(&head) {
        Ok("!<arch>\n") => Ok(Vec::new()),
        _ if head.starts_with(b"!<") => Err(Failure::Message(format!(
            "cannot load '{}': it is a static library",
            path.display()
        ))),
        Ok(script) if depth > 0 && (script.contains("GROUP") || script.contains("INPUT")) => {
            let commands = script.rsplit("*/").next().unwrap_or(script);
            let words = commands.split(|it: char| it.is_whitespace() || "(),".contains(it));
            let named =
                words.filter_map(|it| it.strip_prefix("-l").or(it.contains(".so").then_some(it)));
            let each = named.map(|it| files(it.as_ref(), depth - 1));
            Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
        }
        _ => Ok(vec![path]),
    }
}

/// Only the C compiler knows all of its folders. It looks in those of `LIBRARY_PATH` too.
fn ask_compiler(file: &str) -> Option<PathBuf> {
    let mut cc = Command::new("cc");
    cc.arg(format!("-print-file-name={file}"))
        .stdin(Stdio::null());
    let mut child = cc
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let answer = std::io::read_to_string(child.stdout.take()?);
    // This fails if `SIGCHLD` is ignored, and the answer is as good.
    _ = child.wait();
    Some(PathBuf::from(answer.ok()?.trim_end())).filter(|it| it.components().count() > 1)
}
