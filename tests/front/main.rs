//! The front end: what it accepts, what it refuses and how it says so.

#[path = "../support/mod.rs"]
pub mod support;

mod builder;
mod demand;
mod described;
mod errors;
mod language;
mod mistakes;
mod mutation;
mod results;
mod vectors;

use qbers::{Options, Source};

/// A function around some lines. It has a word `%w`, a long `%l` and a double `%d`.
fn function(lines: &str) -> String {
    format!("function w $f(w %w, l %l, d %d) {{\n@start\n{lines}\n}}\n")
}

fn object(text: impl AsRef<[u8]> + Send + Sync) -> Vec<u8> {
    let artifact = qbers::object(&[Source::new("test.ssa", text)], &Options::new());
    artifact.unwrap().bytes().to_vec()
}

/// The programs under `tests/il`, in a fixed order.
fn samples() -> Vec<Vec<u8>> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/il")).unwrap();
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "ssa"));
    paths.sort();
    assert!(!paths.is_empty());
    paths.iter().map(|it| std::fs::read(it).unwrap()).collect()
}
