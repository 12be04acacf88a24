//! No input panics the compiler, and what the front end accepts passes the verifiers.

use fastrand::Rng;
use qbers::{Diagnostic, Level, Options, Source};

use crate::support::seeds;

const ODDITIES: &str = "0 -1 64 2147483648 9223372036854775808 65536 d_nan s_0x1p-149 w l s d sb \
    v 16 32 loadv storev add.w ceq.s shl.b narrow.d splat.h lanes.l extract.b insert.d signs.w shuffle \
    env ... thread volatile export weak common phi hlt $f $\"\\\"\" \" \\ { } ( ) , = # \n \r \0 é";

/// Words and the gaps between them, which join back into the text.
fn tokens(text: &[u8]) -> Vec<&[u8]> {
    let is_break = |byte: &u8| b" \t\n,()".contains(byte);
    let runs = text.chunk_by(|a, b| is_break(a) == is_break(b));
    runs.collect()
}

fn mutate(text: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut parts = match rng.u8(..10) {
        0 => text.chunks(1).collect(),
        1..4 => text.split_inclusive(|&byte| byte == b'\n').collect(),
        _ => tokens(text),
    };
    if parts.is_empty() {
        return Vec::new();
    }
    let at = rng.usize(..parts.len());
    // A part nearby that starts alike often makes a program that is still valid.
    let near = &parts[at.saturating_sub(60)..parts.len().min(at + 60)];
    let alike: Vec<_> = near.iter().filter(|it| it[0] == parts[at][0]).collect();
    let other = *alike[rng.usize(..alike.len())];
    let oddities: Vec<_> = ODDITIES.split(' ').collect();
    let with_other_lanes;
    match rng.u8(..16) {
        0 => parts.truncate(at),
        8..12 if let [name @ .., b'.', _] = parts[at] => {
            with_other_lanes = [name, &[b'.', b"bhwlsd"[rng.usize(..6)]]].concat();
            parts[at] = &with_other_lanes;
        }
        1..3 => drop(parts.remove(at)),
        3..5 => parts.insert(at, other),
        5..8 => parts[at] = oddities[rng.usize(..oddities.len())].as_bytes(),
        _ => parts[at] = other,
    }
    parts.concat()
}

/// Whether the text compiled.
fn survives(text: &[u8], level: Level) -> bool {
    let sources = [Source::new("mutant.ssa", text)];
    let options = Options::new().level(level).verify(true);
    let outcome = qbers::object(&sources, &options);
    if let Err(error) = &outcome {
        assert!(!error.to_string().contains("internal error"), "{error}");
    }
    outcome.is_ok()
}

/// Drops each line that the failure does not need.
fn shrink(text: &[u8], fails: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut lines: Vec<_> = text.split_inclusive(|&byte| byte == b'\n').collect();
    for index in (0..lines.len()).rev() {
        let line = lines.remove(index);
        if !fails(&lines.concat()) {
            lines.insert(index, line);
        }
    }
    lines.concat()
}

#[test]
fn mutants_compile_or_are_refused() {
    let samples = crate::samples();
    let seeds = seeds("QBERS_MUTANTS", 3000);
    let (total, mut compiled) = (seeds.end - seeds.start, 0);
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let mut text = samples[rng.usize(..samples.len())].clone();
        for _ in 0..rng.usize(1..4) {
            text = mutate(&text, &mut rng);
        }
        let level = if rng.bool() { Level::O0 } else { Level::O2 };
        let attempt = |text: &[u8]| std::panic::catch_unwind(|| survives(text, level));
        let Ok(did_compile) = attempt(&text) else {
            let text = shrink(&text, |text| attempt(text).is_err());
            panic!(
                "seed {seed} at {level:?}:\n{}",
                String::from_utf8_lossy(&text)
            );
        };
        compiled += u64::from(did_compile);
    }
    let is_balanced = (total / 10..total * 9 / 10).contains(&compiled);
    assert!(total < 100 || is_balanced, "{compiled} of {total} compiled");
}

/// The same text with two blanks for each, outside strings. Only the grammar reads such lines, and
/// not the reader's shortcut for usual ones.
fn spaced_out(text: &[u8]) -> Vec<u8> {
    let mut spaced = Vec::new();
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let is_left_alone = line.contains(&b'"');
        for &byte in line {
            spaced.push(byte);
            if byte == b' ' && !is_left_alone {
                spaced.push(b' ');
            }
        }
    }
    spaced
}

/// The object, if there is one, and all that is said of the text but columns.
fn outcome(text: &[u8]) -> (Option<Vec<u8>>, Vec<String>) {
    let describe = |it: &Diagnostic| {
        let token = it.excerpt().map(|(line, token)| line[token].to_owned());
        format!("{:?}", (it.line(), token, it.message(), it.help()))
    };
    match qbers::object(&[Source::new("mutant.ssa", text)], &Options::new()) {
        Ok(object) => {
            let warnings = object.warnings().iter().map(describe).collect();
            (Some(object.bytes().to_vec()), warnings)
        }
        Err(error) => (None, error.diagnostics().iter().map(describe).collect()),
    }
}

#[test]
fn usual_lines_are_read_as_any_others() {
    let mut samples = crate::samples();
    // A string that spans lines would change with the blanks.
    let has_whole_strings = |text: &[u8]| {
        let mut lines = text.split(|&byte| byte == b'\n');
        lines.all(|line| line.iter().filter(|&&byte| byte == b'"').count() % 2 == 0)
    };
    samples.retain(|it| has_whole_strings(it));
    for seed in seeds("QBERS_MUTANTS", 1500) {
        let mut rng = Rng::with_seed(seed);
        let mut text = samples[rng.usize(..samples.len())].clone();
        for _ in 0..rng.usize(0..3) {
            text = mutate(&text, &mut rng);
        }
        let differs =
            |text: &[u8]| has_whole_strings(text) && outcome(text) != outcome(&spaced_out(text));
        if differs(&text) {
            let text = shrink(&text, differs);
            panic!("seed {seed}:\n{}", String::from_utf8_lossy(&text));
        }
    }
}

/// The shortcut sees a window of a few hundred bytes, and reads names eight bytes at a time.
#[test]
fn lines_and_names_may_have_any_length() {
    for length in (1..40).chain(110..135).chain(235..270) {
        let name = "n".repeat(length);
        let text = format!(
            "export function l $f(l %{name}, l %{name}$) {{\n@start\n\
            %{name}a =l sub %{name}$, %{name}\n%{name}b =l call ${name}(l %{name}a, w 12345)\n\
            jnz %{name}b, @{name}$, @{name}\n@{name}\nret 18446744073709551615\n\
            @{name}$\nret %{name}a\n}}"
        );
        let usual = outcome(text.as_bytes());
        assert!(usual.0.is_some() && usual.1.is_empty(), "{:?}", usual.1);
        assert!(usual == outcome(&spaced_out(text.as_bytes())), "{length}");
    }
}
