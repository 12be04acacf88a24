//! Times the JIT of qbers beside cranelift-jit. qbers starts from text or from its builder, and
//! Cranelift from its own.
//!
//! ```sh
//! cargo run --release --manifest-path benches/cranelift/Cargo.toml
//! ```
//!
//! With the arguments `loop N`, it only repeats qbers' warm case N times, for a profiler.

mod cranelift;
mod program;

use std::process::Command;
use std::time::{Duration, Instant};
use std::{array, env};

use cranelift::Cranelift;
use program::Program;
use qbers::{Level, Options, Source, jit};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// A compiled program. Dropping it frees the code.
type Code = Box<dyn Fn(i64) -> i64>;

const NAMES: [&str; 5] = [
    "text -O2",
    "text -O0",
    "built -O2",
    "built -O0",
    "Cranelift",
];

/// How often each loop runs in the call that ends a compilation, and in a timed run.
const FIRST_CALL: i64 = 3;
const LONG_RUN: i64 = 5000;

enum Compiler {
    Text(Options),
    Built(Options),
    Cranelift(Box<Cranelift>),
}

impl Compiler {
    /// The one at this index in `NAMES`.
    fn new(index: usize) -> Outcome<Compiler> {
        let options = Options::new().level([Level::O2, Level::O0][index % 2]);
        Ok(match index / 2 {
            0 => Compiler::Text(options),
            1 => Compiler::Built(options),
            _ => Compiler::Cranelift(Box::new(Cranelift::new()?)),
        })
    }

    fn compile(&mut self, program: &Program) -> Outcome<Code> {
        let compiled = match self {
            Compiler::Text(options) => {
                jit::compile_with(&[Source::new("f", program.il.as_str())], options)
            }
            Compiler::Built(options) => jit::compile_with(&[program.build().source()], options),
            Compiler::Cranelift(cranelift) => return cranelift.compile(program),
        };
        // SAFETY: the program only does arithmetic.
        Ok(unsafe { compiled.call::<fn(i64) -> i64>() }?)
    }

    /// Compiles and calls once.
    fn first_call(&mut self, program: &Program) -> Outcome<(Sample, Code)> {
        let start = Instant::now();
        let code = self.compile(program)?;
        let result = code(FIRST_CALL);
        Ok(((start.elapsed(), result), code))
    }
}

/// A time, and what the program returned.
type Sample = (Duration, i64);

/// Prints each compiler's median time. They take turns in bursts, so that they meet the same noise
/// but keep their caches warm.
fn row(
    title: &str,
    rounds: usize,
    burst: usize,
    mut sample: impl FnMut(usize) -> Outcome<Sample>,
) -> Outcome<()> {
    let mut times: [Vec<Duration>; NAMES.len()] = array::from_fn(|_| Vec::new());
    let mut expected = None;
    for _ in 0..rounds {
        for (index, name) in NAMES.iter().enumerate() {
            for _ in 0..burst {
                let (time, result) = sample(index)?;
                if result != *expected.get_or_insert(result) {
                    return Err(format!("{title}: {name} gives a different result").into());
                }
                times[index].push(time);
            }
        }
    }
    let medians = times.map(|mut times| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e6
    });
    println!(
        "{title:<36}{}",
        medians.map(|it| format!("{it:>12.1}")).concat()
    );
    Ok(())
}

fn compare() -> Outcome<()> {
    let (small, large) = (Program::small(), Program::large());
    let mut compilers = (0..NAMES.len())
        .map(Compiler::new)
        .collect::<Outcome<Vec<_>>>()?;
    println!(
        "{:<36}{}",
        "median, in microseconds",
        NAMES.map(|it| format!("{it:>12}")).concat()
    );

    row("small loop, warm, code then freed", 20, 100, |index| {
        Ok(compilers[index].first_call(&small)?.0)
    })?;
    let mut kept = Vec::new();
    row("small loop, warm, code kept", 20, 100, |index| {
        let (sample, code) = compilers[index].first_call(&small)?;
        kept.push(code);
        Ok(sample)
    })?;
    drop(kept);
    row("small loop, cold", 31, 1, in_fresh_process)?;
    row("10,000 instructions, compile", 5, 3, |index| {
        Ok(compilers[index].first_call(&large)?.0)
    })?;
    row("10,000 instructions, run", 5, 1, |index| {
        let code = compilers[index].compile(&large)?;
        let start = Instant::now();
        let result = code(LONG_RUN);
        Ok((start.elapsed(), result))
    })
}

fn in_fresh_process(index: usize) -> Outcome<Sample> {
    let child = Command::new(env::current_exe()?)
        .args(["cold", &index.to_string()])
        .output()?;
    let printed = String::from_utf8(child.stdout)?;
    let (nanoseconds, result) = printed.trim().split_once(' ').ok_or("a cold run failed")?;
    Ok((Duration::from_nanos(nanoseconds.parse()?), result.parse()?))
}

fn main() -> Outcome<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let small = Program::small();
    match &args[..] {
        [] => compare()?,
        [mode, index] if mode == "cold" => {
            let start = Instant::now();
            let mut compiler = Compiler::new(index.parse()?)?;
            let ((_, result), _code) = compiler.first_call(&small)?;
            let time = start.elapsed();
            println!("{} {result}", time.as_nanos());
        }
        [mode, count] if mode == "loop" => {
            let mut compiler = Compiler::new(0)?;
            for _ in 0..count.parse::<u64>()? {
                drop(compiler.first_call(&small)?);
            }
        }
        _ => return Err("expected no arguments, or `loop N`".into()),
    }
    Ok(())
}
