//! Assembly, once assembled, must decode to the same instructions as the object.
//!
//! Both are linked first, as an assembler settles some references that the object leaves open.

use std::collections::HashMap;

use crate::il_files::IlFile;
use crate::programs::{as_one_module, cases};
use crate::settings::{Output, SETTINGS};
use crate::support::{Run, Scratch, Toolchain, available, seeds};

/// RISC-V splits a distance between `auipc` and the next instruction, whose comment gives the sum.
/// Its other comments are guesses.
fn without_distance(text: &str, previous: &str) -> String {
    match text.split_once(" # ") {
        _ if text.starts_with("auipc") => text.split(',').next().unwrap().into(),
        Some((code, sum)) if previous.starts_with("auipc") => {
            let (before, last) = code.rsplit_once([',', '\t']).unwrap();
            let base = last.trim_start_matches(|it: char| it == '-' || it.is_ascii_digit());
            format!("{before},{base} {sum}")
        }
        Some((code, _)) if !code.contains("(%rip)") => code.into(),
        _ => text.into(),
    }
}

/// The instructions of a listing, free of what depends on the length of encodings: there is no
/// padding, and an address is the index of an instruction or else a symbol with an offset.
fn instructions(listing: &str) -> Vec<String> {
    let mut indices = HashMap::new();
    let mut texts = Vec::new();
    for (address, text) in listing.lines().filter_map(|line| line.split_once(":\t")) {
        indices.insert(address.trim(), texts.len());
        if !["nop", "xchg   %ax,%ax", "int3"]
            .iter()
            .any(|padding| text.contains(padding))
        {
            texts.push(without_distance(
                text,
                texts.last().map_or("", String::as_str),
            ));
        }
    }
    let normalise = |text: &str| {
        let Some((before, symbol)) = text.split_once(" <") else {
            return text.to_owned();
        };
        let (before, address) = before.rsplit_once([' ', '\t', ',']).unwrap();
        let is_relative = |word: &&str| word.contains("(%rip)");
        let words: Vec<_> = before
            .split([' ', ','])
            .filter(|word| !is_relative(word))
            .collect();
        match indices.get(address) {
            // A linker orders the entries of local symbols as it finds them in each symbol table.
            _ if symbol.starts_with("_GLOBAL_OFFSET_TABLE_")
                && ["ld\t", "add\t"].iter().any(|it| words[0].starts_with(it)) =>
            {
                words.join(" ")
            }
            Some(index) => format!("{} #{index}", words.join(" ")),
            None => format!("{} <{symbol}", words.join(" ")),
        }
    };
    texts.iter().map(|text| normalise(text)).collect()
}

fn compare(name: &str, texts: &[String], toolchain: Toolchain) {
    let scratch = Scratch::default();
    // Unwind tables of different sizes would move the data, whose addresses are in the code.
    scratch.write(
        "layout.ld",
        "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;",
    );
    for setting in &SETTINGS[1..] {
        let [from_object, from_assembly] = [Output::Object, Output::Assembly].map(|output| {
            let bytes = output.compile(texts, &setting.options(toolchain));
            scratch.write(output.file_name(), bytes.unwrap());
            toolchain.link(&scratch, &[output.file_name(), "-Tlayout.ld"]);
            let mut objdump = scratch.command(toolchain.objdump);
            instructions(
                &objdump
                    .args(["-d", "--no-show-raw-insn", "program"])
                    .succeeds(),
            )
        });
        assert!(!from_object.is_empty());
        for (index, (ours, theirs)) in from_object.iter().zip(&from_assembly).enumerate() {
            // Where the rest of a distance happens to be zero, the listing shows a move and no sum.
            let follows_auipc = index > 0 && from_object[index - 1].starts_with("auipc");
            if follows_auipc && ours.starts_with("mv\t") != theirs.starts_with("mv\t") {
                continue;
            }
            assert_eq!(
                ours, theirs,
                "instruction {index} of {name} with {setting:?}"
            );
        }
        assert_eq!(from_object.len(), from_assembly.len(), "{name}");
    }
}

#[test]
fn on_generated_programs_and_il_files() {
    let seeds = seeds("QBERS_COMPARED_PROGRAMS", 200);
    for toolchain in Toolchain::all().filter(|it| available(it.objdump)) {
        let cases: Vec<_> = cases(seeds.clone()).collect();
        let programs: Vec<_> = cases.iter().map(|case| &*case.program.il).collect();
        let mut texts = as_one_module(&programs);
        texts.push("export function $main() {\n@start\n\tret\n}".into());
        texts.push("export function l $fenced_page() {\n@start\n\thlt\n}".into());
        compare(&format!("seeds {seeds:?}"), &texts, toolchain);
        for file in IlFile::all()
            .into_iter()
            .filter(|file| file.driver().is_none())
        {
            compare(&file.name, &[file.il], toolchain);
        }
    }
}
