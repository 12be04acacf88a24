//! What the JIT's run time gains: loading, laziness, tiers and threads.
//!
//! `cargo bench --bench engine [-- FILE FUNCTION]`. The function takes nothing and returns a word.
//! `-- --tiers FILE...` only times the `$main` of each file in a tiered module that is warm.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use qbers::jit::{self, Engine, Linker};
use qbers::{Options, Source};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Prints the best time of each, in turns. What they return is dropped off the clock.
fn compare<T>(title: &str, rounds: usize, contenders: [&dyn Fn() -> Outcome<T>; 2]) -> Outcome<()> {
    let mut best = [Duration::MAX; 2];
    for turn in (0..2).cycle().take(2 * rounds) {
        let start = Instant::now();
        let _kept = contenders[turn]()?;
        best[turn] = best[turn].min(start.elapsed());
    }
    let [first, second] = best.map(|it| it.as_secs_f64() * 1e3);
    eprintln!(
        "{title:<44}{first:>10.2} ms{second:>10.2} ms{:>8.2}",
        first / second
    );
    Ok(())
}

fn read(path: &str) -> Outcome<[Source<'static>; 1]> {
    Ok([Source::new(path.to_owned(), fs::read(path)?)])
}

fn starting(path: &str, function: &str) -> Outcome<()> {
    let (sources, options) = (read(path)?, Options::new());
    let object = qbers::object(&sources, &options.clone().loadable(true))?;
    let first_call = |compiled: jit::Compiled| {
        // SAFETY: whoever runs this vouches for the file.
        let function = unsafe { compiled.module()?.get::<fn() -> i32>(function) }?;
        function();
        Ok(function)
    };
    let eager = || first_call(jit::compile_with(&sources, &options));
    compare(
        "to the first call: compiled, loaded",
        7,
        [&eager, &|| first_call(Linker::new().load(object.bytes()))],
    )?;
    let lazy = || first_call(jit::compile_with(&sources, &options.clone().lazy(true)));
    compare("to the first call: at once, lazily", 7, [&eager, &lazy])
}

/// Times a program's `$main` once it has run twice, which leaves the optimiser nothing to do.
fn tiers(path: &str) -> Outcome<()> {
    let sources = read(path)?;
    let name = path.rsplit('/').next().unwrap_or(path);
    let warm = |options: Options| -> Outcome<_> {
        let module = jit::compile_with(&sources, &options).module()?;
        // SAFETY: whoever runs this vouches that the program is sound, and can run again.
        let main = unsafe { module.get::<fn() -> i32>("main") }?;
        main();
        main();
        Ok(main)
    };
    let (plain, tiered) = (warm(Options::new())?, warm(Options::new().tiered(true))?);
    compare(
        &format!("running {name}: -O2, tiered and warm"),
        5,
        [&|| Ok(plain()), &|| Ok(tiered())],
    )
}

fn piece(number: usize, instructions: usize) -> [Source<'static>; 1] {
    let steps = "%y =l mul %x, %x\n%z =l shr %y, 7\n%x =l xor %x, %z\n".repeat(instructions / 3);
    [Source::new(
        "piece",
        format!("export function l $f{number}(l %x) {{\n@start\n{steps}ret %x\n}}"),
    )]
}

fn add(engine: &Engine, numbers: impl Iterator<Item = usize>, instructions: usize) -> Outcome<()> {
    // SAFETY: nothing is run.
    Ok(numbers
        .map(|it| piece(it, instructions))
        .try_for_each(|it| unsafe { engine.add(&it) }.map(drop))?)
}

fn adding() -> Outcome<()> {
    let new = || Engine::new(Linker::new(), Options::new());
    let on = |threads, size| {
        let engine = new();
        thread::scope(|scope| {
            let engine = &engine;
            let spawn =
                |first| scope.spawn(move || add(engine, (first..1000).step_by(threads), size));
            let running: Vec<_> = (0..threads).map(spawn).collect();
            running
                .into_iter()
                .try_for_each(|it| it.join().expect("no panic"))
        })?;
        Ok(engine)
    };
    for size in [50, 500] {
        compare(
            &format!("adding 1,000 of {size} lines: one thread, two"),
            9,
            [&|| on(1, size), &|| on(2, size)],
        )?;
    }
    let (empty, full) = (new(), new());
    add(&full, 0..100_000, 50)?;
    compare(
        "adding 500: at first, after 100,000",
        7,
        [&|| add(&empty, 0..500, 50), &|| add(&full, 0..500, 50)],
    )
}

fn guarding() -> Outcome<()> {
    let il = "export function l $f(l %x) {\n@start\n%y =l add %x, 1\nret %y\n}";
    // SAFETY: it only adds.
    let next = unsafe { jit::compile(il).call::<fn(i64) -> i64>() }?;
    let guarded = || Ok((0..1_000_000).try_fold(0, |x, _| jit::guard(|| next(x)))?);
    let bare = || Ok((0..1_000_000).fold(0, |x, _| next(x)));
    compare("a million calls: guarded, bare", 9, [&guarded, &bare])
}

/// A run time's allocator: a call that bumps a pointer.
fn thread_data() -> Outcome<()> {
    let allocator = |linkage: &str| {
        let il = format!(
            "{linkage} data $next = {{ l 0 }}
            noinline function l $take() {{\n@start\n%p =l loadl {linkage} $next
            %q =l add %p, 16\nstorel %q, {linkage} $next\nret %p\n}}
            export function $many(w %n) {{\n@start\n@again\ncall $take()
            %n =w sub %n, 1\njnz %n, @again, @end\n@end\nret\n}}"
        );
        // SAFETY: it only adds.
        unsafe { jit::compile(il).call::<fn(i32)>() }
    };
    let (own, shared) = (allocator("thread")?, allocator("")?);
    let run = |many: &dyn Fn(i32)| {
        many(10_000_000);
        Ok(())
    };
    compare(
        "ten million bumps: thread data, plain data",
        9,
        [&|| run(&own), &|| run(&shared)],
    )
}

fn main() -> Outcome<()> {
    let arguments: Vec<_> = env::args().skip(1).filter(|it| it != "--bench").collect();
    if let Some((flag, paths)) = arguments.split_first()
        && flag == "--tiers"
    {
        return paths.iter().try_for_each(|it| tiers(it));
    }
    if let [path, function] = &arguments[..] {
        starting(path, function)?;
    }
    guarding()?;
    thread_data()?;
    adding()?;
    ["bodies", "hash", "scan", "tables"]
        .into_iter()
        .try_for_each(|name| tiers(&format!("benches/programs/{name}.ssa")))
}
