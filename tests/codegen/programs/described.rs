//! Generated programs with every temporary described. That must change no optimised code, and
//! wherever gdb stops, what it shows must be what the oracle has at some visit to that line.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use qbers::Level;

use super::linked::{DRIVER, as_one_module};
use super::{Case, STATE_SIZE, cases, collected_cases, oracle};
use crate::settings::{ALL_SETTINGS, Output};
use crate::support::{Run, Scratch, Toolchain, available, seeds};

/// How many programs one run of gdb takes.
const BATCH: usize = 30;
const BREAKPOINTS: usize = 25;

/// Returns the lines that describe each scalar temporary of a function as its bits. A slot's first
/// word is described too, as `in_` and the name of its temporary.
fn descriptions<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut types = BTreeMap::new();
    let mut slots = BTreeMap::new();
    for (index, line) in lines.enumerate() {
        let tokens = Vec::from_iter(oracle::tokens(line));
        let assigned = match tokens[..] {
            _ if index == 0 => Vec::from_iter(tokens.windows(2).map(|it| (it[1], it[0]))),
            [temp, ty, ..] => vec![(temp, ty)],
            _ => continue,
        };
        for (temp, ty) in assigned.into_iter().filter(|it| it.0.starts_with('%')) {
            let ty = match ty {
                // Only the sign of this result is defined.
                _ if tokens.contains(&"$memcmp") => "",
                "w" | "s" => "uw",
                "l" | "d" => "ul",
                _ => "",
            };
            // A temporary that is assigned both words and longs is a word.
            let known = types.entry(temp).or_insert(ty);
            *known = if ty == "ul" { known } else { ty };
            let is_slot = matches!(tokens[..], [_, _, op, size] if op.starts_with("alloc")
                && size.parse::<u32>().is_ok_and(|it| it >= 4));
            slots
                .entry(temp)
                .and_modify(|it| *it = false)
                .or_insert(is_slot);
        }
    }
    let mut text = String::new();
    for (temp, ty) in types.into_iter().filter(|it| !it.1.is_empty()) {
        let name = &temp[1..];
        match slots[temp] {
            true => writeln!(text, "dbgvar \"in_{name}\", uw, at {temp}").unwrap(),
            false => writeln!(text, "dbgvar \"{name}\", {ty}, {temp}").unwrap(),
        }
    }
    text
}

/// Gives each line its own number as a position in `file`, and perhaps describes the temporaries.
pub fn annotated(il: &str, file: &str, has_variables: bool) -> String {
    let mut text = format!("dbgfile \"{file}\"\n");
    let mut variables = None;
    let mut is_in_block = false;
    for (index, line) in il.lines().enumerate() {
        let tokens = Vec::from_iter(oracle::tokens(line));
        if line.ends_with('{') {
            let function = il.lines().skip(index).take_while(|&it| it != "}");
            variables = has_variables.then(|| descriptions(function));
        } else if is_in_block && !tokens.contains(&"phi") {
            writeln!(text, "dbgloc {}", index + 1).unwrap();
        }
        writeln!(text, "{line}").unwrap();
        match tokens.first().copied().unwrap_or_default() {
            "jmp" | "jnz" | "ret" | "hlt" | "switchw" | "switchl" | "tail" => is_in_block = false,
            label if label.starts_with('@') => {
                is_in_block = true;
                text.extend(variables.take());
            }
            _ => {}
        }
    }
    text
}

/// Writes a failing program to a file, and returns its path.
fn kept(case: &Case) -> String {
    let path = format!("{}/described{}.ssa", env!("CARGO_TARGET_TMPDIR"), case.seed);
    std::fs::write(&path, annotated(&case.program.il, "p", true)).unwrap();
    path
}

#[test]
fn variables_change_no_optimised_code() {
    let seeds = seeds("QBERS_DESCRIBED_PROGRAMS", 60);
    for case in cases(seeds.clone()).chain(collected_cases(seeds).step_by(4)) {
        for setting in [1, 2, 6].map(|it| ALL_SETTINGS[it]) {
            let options = setting.options(Toolchain::HOST).debug_inlining(true);
            let [bare, described] = [false, true].map(|has_variables| {
                let il = annotated(&case.program.il, "p", has_variables);
                Output::Assembly.compile(&[il], &options).unwrap()
            });
            if bare != described {
                let path = kept(&case);
                panic!(
                    "QBERS_SEED={} differs with {setting:?}: see {path}",
                    case.seed
                );
            }
        }
    }
}

/// One frame at one stop.
#[derive(Debug, Default)]
struct Shown {
    is_innermost: bool,
    values: Vec<(String, u64)>,
    /// The variables that are optimised out.
    missing: Vec<String>,
    /// The wrong values at the visit that has the fewest.
    closest: Vec<(String, u64)>,
}

/// Runs programs under gdb, and returns what it shows of each, by line.
fn stops(cases: &[Case], options: &qbers::Options) -> Vec<HashMap<usize, Vec<Shown>>> {
    let texts = cases.iter().enumerate();
    let texts =
        Vec::from_iter(texts.map(|(at, it)| annotated(&it.program.il, &format!("p{at}"), true)));
    let texts = as_one_module(&Vec::from_iter(texts.iter().map(String::as_str)));
    let scratch = Scratch::default();
    scratch.write("il.o", Output::Object.compile(&texts, options).unwrap());
    scratch.write("driver.c", DRIVER.replace("alarm(5);", ""));
    let size = format!("-DSTATE_SIZE={STATE_SIZE}");
    Toolchain::HOST.link(&scratch, &[&size, "driver.c", "il.o"]);

    // gdb 13 breaks some VEX instructions when it moves them to step over a breakpoint.
    let mut script = String::from(
        "set output-radix 16\nset width 0\nset displaced-stepping off\nset breakpoint pending on\n",
    );
    for (at, case) in cases.iter().enumerate() {
        let mut rng = fastrand::Rng::with_seed(case.seed);
        let mut visited = BTreeMap::new();
        let mut count = |line, _: oracle::Inspect| *visited.entry(line).or_insert(0) += 1;
        oracle::observe(&case.program.il, &case.program.shapes, &mut count).unwrap();
        for (line, visits) in rng.choose_multiple(visited, BREAKPOINTS) {
            let skipped = rng.usize(..visits).min(rng.usize(..20));
            writeln!(script, "tbreak p{at}:{line}\nignore $bpnum {skipped}").unwrap();
        }
    }
    script += "run >/dev/null\nwhile $_isvoid($_exitcode)\nbacktrace -full 3\ncontinue\nend\n";
    scratch.write("script", script);
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch", "-x", "script", "program"]);
    let output = gdb.env_remove("DEBUGINFOD_URLS").exits(0);

    let mut all = Vec::from_iter(cases.iter().map(|_| HashMap::<_, Vec<Shown>>::new()));
    let mut frame = None;
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if let Some((name, value)) = line
            .strip_prefix("    ")
            .and_then(|it| it.trim().split_once(" = "))
        {
            let Some((at, number)) = frame else { continue };
            let frames: &mut HashMap<_, Vec<Shown>> = &mut all[at];
            let shown = frames.get_mut(&number).unwrap().last_mut().unwrap();
            match value.strip_prefix("0x") {
                Some(digits) => shown
                    .values
                    .push((name.into(), u64::from_str_radix(digits, 16).unwrap())),
                None if value == "<optimized out>" => shown.missing.push(name.into()),
                // The address of a slot may not have been assigned yet.
                None => assert!(name.starts_with("in_"), "{line}"),
            }
            continue;
        }
        let place = line
            .strip_prefix('#')
            .and_then(|it| it.rsplit_once(" at p")?.1.split_once(':'));
        frame = place.map(|(at, number)| {
            (
                at.parse::<usize>().unwrap(),
                number.parse::<usize>().unwrap(),
            )
        });
        if let Some((at, number)) = frame {
            all[at].entry(number).or_default().push(Shown {
                is_innermost: line.starts_with("#0"),
                ..Shown::default()
            });
        }
    }
    all
}

/// How many variables gdb has shown, out of how many.
#[derive(Default)]
struct Share(usize, usize);

impl Share {
    fn add(&mut self, frame: &Shown, mut counts: impl FnMut(&str) -> bool) {
        let shown = frame.values.iter().filter(|it| counts(&it.0)).count();
        self.0 += shown;
        self.1 += shown + frame.missing.iter().filter(|it| counts(it)).count();
    }

    fn percent(&self) -> usize {
        100 * self.0 / self.1
    }
}

#[test]
fn gdb_shows_what_the_oracle_has() {
    if !available("gdb") {
        return;
    }
    let seeds = seeds("QBERS_DEBUGGED_PROGRAMS", 12);
    let mut faults = Vec::new();
    for setting in [0, 1, 2, 6].map(|it| ALL_SETTINGS[it]) {
        let options = setting.options(Toolchain::HOST).debug_inlining(true);
        // These count the variables that have known values, and those that the line is about to read.
        let (mut assigned, mut read) = (Share::default(), Share::default());
        for first in seeds.clone().step_by(BATCH) {
            let cases = Vec::from_iter(cases(first..seeds.end).take(BATCH));
            for (case, mut left) in cases.iter().zip(stops(&cases, &options)) {
                let lines = Vec::from_iter(case.program.il.lines());
                let mut compare = |line: usize, inspect: oracle::Inspect| {
                    let Some(frames) = left.get_mut(&line) else {
                        return;
                    };
                    frames.retain_mut(|frame| {
                        let mut agrees =
                            |(name, bits): &(String, u64)| match name.strip_prefix("in_") {
                                // A callee may since have changed the caller's memory.
                                Some(_) if !frame.is_innermost => true,
                                Some(slot) => inspect(slot, true).is_none_or(|it| it == *bits),
                                None => inspect(name, false).is_none_or(|it| it == *bits),
                            };
                        let wrong =
                            Vec::from_iter(frame.values.iter().filter(|it| !agrees(it)).cloned());
                        if !wrong.is_empty() {
                            if frame.closest.is_empty() || wrong.len() < frame.closest.len() {
                                frame.closest = wrong;
                            }
                            return true;
                        }
                        let is_assignment = lines[line - 1].contains('=');
                        let operands = oracle::tokens(lines[line - 1]).skip(is_assignment.into());
                        let is_read = |name: &str| {
                            operands
                                .clone()
                                .any(|it| it.strip_prefix('%') == Some(name))
                        };
                        assigned.add(frame, |it| {
                            inspect(it.trim_start_matches("in_"), it.starts_with("in_")).is_some()
                        });
                        if frame.is_innermost {
                            read.add(frame, is_read);
                        }
                        false
                    });
                };
                oracle::observe(&case.program.il, &case.program.shapes, &mut compare).unwrap();
                // Code that runs speculatively may have a line that the program never comes to.
                for (line, frames) in left {
                    if let Some(frame) = frames.iter().find(|it| !it.values.is_empty()) {
                        faults.push(format!(
                            "QBERS_SEED={} with {setting:?} shows {:x?} at line {line} of {}",
                            case.seed,
                            frame.closest,
                            kept(case)
                        ));
                    }
                }
            }
        }
        let (all, operands) = (assigned.percent(), read.percent());
        println!(
            "{setting:?}: {all}% of {} values, {operands}% of {} operands",
            assigned.1, read.1
        );
        let least = if setting.level == Level::O0 { 100 } else { 40 };
        if operands < least || least == 100 && all < 100 {
            faults.push(format!("too little is shown with {setting:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
