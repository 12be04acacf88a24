//! Pins the quality of instruction selection and register allocation.
//!
//! Each `NAME.ssa` in `tests/machine/listings` is compiled once for each of its `# with: FLAGS`
//! lines, and `NAME.s` holds the instructions that are expected. With `QBERS_BLESS` set, the test
//! writes those files instead of comparing with them.

use std::path::Path;
use std::{env, fs};

use crate::il_files::IlFile;
use crate::support::{Run, Scratch};

const FOLDER: &str = "tests/machine/listings";

/// These are left out of listings. On Mach-O, `.rept` repeats an unwind directive.
const UNWIND_DIRECTIVES: [&str; 4] = [".cfi_", ".seh_", ".rept", ".endr"];

/// Returns the labels and instructions of the code in `assembly`, without unwind directives or
/// labels that nothing refers to.
fn instructions(assembly: &str) -> String {
    let is_target = |label| {
        assembly.contains(&format!(" {label}\n")) || assembly.contains(&format!(" {label}-"))
    };
    let mut listing = String::new();
    let mut is_code = false;
    for line in assembly.lines() {
        if line.starts_with(".section") || [".text", ".data", ".bss"].contains(&line) {
            is_code = line.contains("text");
        }
        let is_wanted = match line.strip_suffix(':') {
            Some(label) if label.contains("Lq") => is_target(label),
            Some(_) => true,
            None => line.starts_with('\t') && !UNWIND_DIRECTIVES.iter().any(|it| line.contains(it)),
        };
        if is_code && is_wanted {
            listing += &without_function_number(line);
            listing.push('\n');
        }
    }
    listing
}

/// Shortens a label such as `.Lq14_7` to `.L7`, so that a new function changes no other's listing.
fn without_function_number(line: &str) -> String {
    if let Some((before, label)) = line.split_once("Lq")
        && let Some((_, after)) = label.split_once('_')
    {
        return format!("{before}L{after}");
    }
    line.into()
}

#[test]
fn machine_code_is_as_listed() {
    let scratch = Scratch::default();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(FOLDER);
    let mut faults = String::new();
    for IlFile { name, il } in IlFile::in_folder(FOLDER) {
        let Some(stem) = name.strip_suffix(".ssa") else {
            continue;
        };
        scratch.write(&name, &il);
        let mut sections = Vec::new();
        for flags in il.lines().filter_map(|line| line.strip_prefix("# with: ")) {
            let mut qbers = scratch.qbers();
            let assembly = qbers.args(flags.split(' ')).arg(&name).succeeds();
            sections.push(format!("# {flags}\n{}", instructions(&assembly)));
        }
        assert!(!sections.is_empty(), "{name} has no `# with:` line");
        let listing = sections.join("\n");

        let expected = folder.join(format!("{stem}.s"));
        if env::var_os("QBERS_BLESS").is_some() {
            fs::write(expected, listing).unwrap();
        } else if !fs::read_to_string(&expected).is_ok_and(|text| text == listing) {
            scratch.write("actual.s", listing);
            let mut diff = scratch.command("diff");
            diff.args(["-uN", "-F", "^[a-z_]*:"]).arg(expected);
            let difference = diff.arg("actual.s").output().unwrap().stdout;
            faults += &format!("{name}:\n{}", String::from_utf8_lossy(&difference));
        }
    }
    assert!(
        faults.is_empty(),
        "{faults}\nIf the new code is as good, run this test again with QBERS_BLESS=1."
    );
}
