//! Compiled code that uses the host's closures and data: `cargo run --example host_callbacks`.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::mpsc;

use qbers::jit::Linker;
use qbers::{Options, Source};

/// Follows the Collatz sequence from `%n` down to 1, and reports each number to the host.
const IL: &str = "
    export function $collatz(l %n) {
    @start
    @loop
        call $visit(l %n)
        %more =w cnel %n, 1
        jnz %more, @step, @done
    @step
        %count =l loadl $steps
        %count =l add %count, 1
        storel %count, $steps
        %n =l call $successor(l %n)
        jmp @loop
    @done
        ret
    }";

static STEPS: AtomicI64 = AtomicI64::new(0);

fn successor(n: i64) -> i64 {
    if n % 2 == 0 { n / 2 } else { 3 * n + 1 }
}

fn main() -> Result<(), qbers::Error> {
    let (sender, visited) = mpsc::channel();
    let linker = Linker::new()
        .function("successor", successor)
        .function("visit", move |n: i64| _ = sender.send(n))
        .symbol("steps", STEPS.as_ptr())
        .process_symbols(false);
    let compiled = linker.compile(&[Source::new("collatz.ssa", IL)], &Options::new());

    // SAFETY: the code touches only `STEPS`, which no other thread is using.
    let collatz = unsafe { compiled.call::<fn(i64)>() }?;
    collatz(6);

    let visited: Vec<i64> = visited.try_iter().collect();
    assert_eq!(visited, [6, 3, 10, 5, 16, 8, 4, 2, 1]);
    println!("{visited:?} in {} steps", STEPS.load(Ordering::Relaxed));
    Ok(())
}
