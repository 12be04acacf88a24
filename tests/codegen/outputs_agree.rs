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

/// On AArch64 and RISC-V, the start of a load that completes an address, and that address.
fn distant_load<'a>(text: &'a str, previous: &str) -> Option<(&'a str, u64)> {
    let address = |text: &str| u64::from_str_radix(text.split(' ').next()?, 16).ok();
    if previous.starts_with("auipc") && text.starts_with("ld\t") {
        return Some((text.split_once(',')?.0, address(text.split_once(" # ")?.1)?));
    }
    // At the end of a page, the linker makes an `adr` of an `adrp`, for Cortex-A53 erratum 843419.
    let operands = (previous.strip_prefix("adrp\t")).or(previous.strip_prefix("adr\t"))?;
    let (base, page) = operands.split_once(", ")?;
    let (load, offset) = text.strip_suffix(']')?.split_once(&format!("[{base}, #"))?;
    Some((load, address(page)? + offset.parse::<u64>().ok()?))
}

/// A load from the GOT, with what the entry holds in the place of where it is.
fn by_content(text: &str, previous: &str, tables: &str) -> Option<String> {
    let (load, entry) = distant_load(text, previous)?;
    let content = tables
        .split_once(&format!("\n{entry:016x} R_"))?
        .1
        .lines()
        .next()?;
    let is_there = |line: &&str| {
        content
            .split_once("+0x")
            .is_some_and(|it| line.starts_with(it.1))
            && [" O ", " F "].iter().any(|it| line.contains(it))
    };
    let object = tables
        .lines()
        .find(is_there)
        .and_then(|it| it.rsplit(' ').next());
    Some(format!("{load}{}", object.unwrap_or(content)))
}

/// The instructions of a listing, free of what depends on the length of encodings: there is no
/// padding, and an address is the index of an instruction or else a symbol with an offset.
fn instructions(listing: &str, tables: &str) -> Vec<String> {
    let mut indices = HashMap::new();
    let mut texts = Vec::new();
    for (address, text) in listing.lines().filter_map(|line| line.split_once(":\t")) {
        indices.insert(address.trim(), texts.len());
        if !["nop", "xchg   %ax,%ax", "int3"]
            .iter()
            .any(|padding| text.contains(padding))
        {
            let previous = texts.last().map_or("", String::as_str);
            texts.push(
                by_content(text, previous, tables)
                    .unwrap_or_else(|| without_distance(text, previous)),
            );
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
            let objdump = |flags: &[&str]| {
                scratch
                    .command(toolchain.objdump)
                    .args(flags)
                    .arg("program")
                    .succeeds()
            };
            instructions(
                &objdump(&["-d", "--no-show-raw-insn"]),
                &objdump(&["-R", "-t"]),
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
                ours,
                theirs,
                "instruction {index} of {name} with {setting:?}, after {:?}",
                &from_object[index.saturating_sub(2)..index]
            );
        }
        assert_eq!(from_object.len(), from_assembly.len(), "{name}");
    }
}

#[test]
fn on_generated_programs_and_il_files() {
    let seeds = seeds("QBERS_COMPARED_PROGRAMS", 200);
    for toolchain in Toolchain::linux().filter(|it| available(it.objdump)) {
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
