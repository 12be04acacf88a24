//! Compile time per line of IL, from text in memory to an object in memory, on one thread.
//!
//! `cargo bench --bench throughput [-- FOLDER]` times each `.ssa` file in the folder, or else
//! a generated module.

use std::error::Error;
use std::fmt::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use fastrand::Rng;
use qbers::{Level, Options, Source};

/// How many variables a generated function has.
const SLOTS: u32 = 8;

struct Input {
    name: String,
    text: Vec<u8>,
}

fn read_folder(folder: &Path) -> Result<Vec<Input>, Box<dyn Error>> {
    let mut inputs = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "ssa") {
            inputs.push(Input {
                name: path.strip_prefix(folder)?.display().to_string(),
                text: fs::read(&path)?,
            });
        }
    }
    if inputs.is_empty() {
        return Err(format!("{} has no .ssa file", folder.display()).into());
    }
    inputs.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(inputs)
}

/// Functions as a C front end writes them: every variable is a slot.
fn generate() -> Result<Input, fmt::Error> {
    let mut rng = Rng::with_seed(1);
    let mut il = String::new();
    for function in 0..500 {
        writeln!(il, "export function w $f{function}(l %array) {{\n@start")?;
        for slot in 0..SLOTS {
            writeln!(
                il,
                "\t%s{slot} =l alloc4 4\n\t%p{slot} =l add %array, {}",
                4 * slot
            )?;
            writeln!(
                il,
                "\t%v{slot} =w loadw %p{slot}\n\tstorew %v{slot}, %s{slot}"
            )?;
        }
        for number in 0..rng.u32(2..40) {
            write_statement(&mut il, &mut rng, number, function)?;
        }
        for slot in 0..SLOTS {
            writeln!(il, "\t%r =w loadw %s{slot}\n\tstorew %r, %p{slot}")?;
        }
        writeln!(il, "\tret %r\n}}")?;
    }
    Ok(Input {
        name: "generated".into(),
        text: il.into_bytes(),
    })
}

/// `to = a op b`, `to = f(array)` or `array[a] = b`, alone or under `if (to < b)` or `while (to < b)`.
fn write_statement(il: &mut String, rng: &mut Rng, n: u32, function: u32) -> fmt::Result {
    let [to, a, b] = [(); 3].map(|()| rng.u32(..SLOTS));
    let onward = ["", "", "end", "test"][rng.usize(..4)];
    if !onward.is_empty() {
        writeln!(
            il,
            "@test{n}\n\t%x{n} =w loadw %s{to}\n\t%y{n} =w loadw %s{b}"
        )?;
        writeln!(
            il,
            "\t%c{n} =w csltw %x{n}, %y{n}\n\tjnz %c{n}, @body{n}, @end{n}\n@body{n}"
        )?;
    }
    writeln!(il, "\t%a{n} =w loadw %s{a}\n\t%b{n} =w loadw %s{b}")?;
    match rng.usize(..8) {
        0 => {
            writeln!(il, "\t%r{n} =w call $f{}(l %array)", rng.u32(..=function))?;
            writeln!(il, "\tstorew %r{n}, %s{to}")?;
        }
        1 | 2 => {
            writeln!(il, "\t%i{n} =l extsw %a{n}\n\t%o{n} =l mul %i{n}, 4")?;
            writeln!(il, "\t%e{n} =l add %array, %o{n}\n\tstorew %b{n}, %e{n}")?;
        }
        kind => {
            let op = ["add", "sub", "mul", "xor", "shr"][kind - 3];
            writeln!(il, "\t%r{n} =w {op} %a{n}, %b{n}\n\tstorew %r{n}, %s{to}")?;
        }
    }
    if !onward.is_empty() {
        writeln!(il, "\tjmp @{onward}{n}\n@end{n}")?;
    }
    Ok(())
}

/// The best of five runs.
fn time(input: &Input, level: Level) -> Result<Duration, qbers::Error> {
    let options = Options::new().level(level).threads(1).verify(false);
    let mut best = Duration::MAX;
    for _ in 0..5 {
        let start = Instant::now();
        qbers::object(&[Source::new(&input.name, &input.text[..])], &options)?;
        best = best.min(start.elapsed());
    }
    Ok(best)
}

fn print_row(name: &str, lines: usize, times: [Duration; 2]) {
    let [o2, o0] = times.map(|time| time.as_nanos() / lines.max(1) as u128);
    println!("{name:<24}{lines:>10}{o2:>14}{o0:>14}");
}

fn main() -> Result<(), Box<dyn Error>> {
    // Cargo adds `--bench`.
    let inputs = match env::args_os().skip(1).find(|arg| arg != "--bench") {
        Some(folder) => read_folder(Path::new(&folder))?,
        None => vec![generate()?],
    };
    println!(
        "{:<24}{:>10}{:>14}{:>14}",
        "input", "lines", "-O2 ns/line", "-O0 ns/line"
    );
    let (mut all_lines, mut totals) = (0, [Duration::ZERO; 2]);
    for input in &inputs {
        let lines = input.text.iter().filter(|&&it| it == b'\n').count();
        let times = [time(input, Level::O2)?, time(input, Level::O0)?];
        print_row(&input.name, lines, times);
        all_lines += lines;
        totals = [totals[0] + times[0], totals[1] + times[1]];
    }
    print_row("all", all_lines, totals);
    Ok(())
}
