//! Times the code of qbers beside Cranelift's, on small loops that each back end has in its own text,
//! on the scans of the query engine's example, and on loops that are written with vectors.
//!
//! ```sh
//! cargo run --release --manifest-path benches/cranelift/Cargo.toml --bin kernels
//! ```
//!
//! `--vectors` runs only the last of these. `--code` prints the code of both sides, and times nothing.

mod queries;
mod texts;
mod vectors;

use std::hint::black_box;
use std::time::{Duration, Instant};

use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use texts::{COUNT, KERNELS};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
type Entry = extern "C" fn(*const u64, usize) -> u64;

/// What to print for each kernel, once the two sides have agreed on its result.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Times,
    Code,
}

/// Returns the address of the first function, and a listing of all. The code is never freed.
fn cranelift(text: &str) -> Outcome<(*const u8, String)> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set(
        "preserve_frame_pointers",
        &text.contains("return_call").to_string(),
    )?;
    let isa = cranelift_native::builder()?.finish(settings::Flags::new(flags))?;
    let mut module = JITModule::new(JITBuilder::with_isa(isa, default_libcall_names()));
    let (functions, mut ids) = (cranelift_reader::parse_functions(text)?, Vec::new());
    for function in &functions {
        ids.push(module.declare_anonymous_function(&function.signature)?);
    }
    let mut listing = String::new();
    for (&id, function) in ids.iter().zip(functions) {
        let mut context = cranelift_codegen::Context::for_function(function);
        context.set_disasm(true);
        module.define_function(id, &mut context)?;
        listing.extend(context.compiled_code().and_then(|it| it.vcode.as_deref()));
    }
    module.finalize_definitions()?;
    Ok((module.get_finalized_function(ids[0]), listing))
}

fn print_heading(mode: Mode, unit: &str) {
    if mode == Mode::Times {
        println!(
            "{unit:<36}{:>10}{:>11}{:>10}",
            "qbers", "Cranelift", "speed-up"
        );
    }
}

fn print_mean(speed_ups: &[f64]) {
    if !speed_ups.is_empty() {
        let mean = speed_ups
            .iter()
            .product::<f64>()
            .powf(1.0 / speed_ups.len() as f64);
        println!("{:<57}{mean:>10.2}\n", "geometric mean");
    }
}

/// Prints the best time of each for one of `count` elements, and returns the speed-up. In
/// [`Mode::Code`] it prints their listings instead.
fn race(
    mode: Mode,
    name: &str,
    contenders: [&dyn Fn() -> u64; 2],
    [our_code, their_code]: [String; 2],
    count: usize,
) -> Outcome<Option<f64>> {
    if contenders[0]() != contenders[1]() {
        return Err(format!("{name}: the results differ").into());
    }
    if mode == Mode::Code {
        println!("# {name}, by qbers\n{our_code}\n# {name}, by Cranelift\n{their_code}");
        return Ok(None);
    }
    // Each sample covers as many elements, so that reading the clock costs as little in each.
    let calls = 20 * COUNT / count;
    let mut best = [Duration::MAX; 2];
    for turn in (0..2).cycle().take(400) {
        let start = Instant::now();
        (0..calls).for_each(|_| _ = black_box(contenders[turn]()));
        best[turn] = best[turn].min(start.elapsed());
    }
    let [ours, theirs] = best.map(|it| it.as_secs_f64() * 1e9 / (calls * count) as f64);
    println!(
        "{name:<36}{ours:>10.2}{theirs:>11.2}{:>10.2}",
        theirs / ours
    );
    Ok(Some(theirs / ours))
}

fn race_on_scalars(
    mode: Mode,
    name: &str,
    module: &qbers::jit::Module,
    entry: &str,
    clif: &str,
    data: *const u64,
) -> Outcome<Option<f64>> {
    // SAFETY: a kernel reads only its data.
    let ours = unsafe { module.get::<fn(*const u64, usize) -> u64>(entry) }?;
    let (address, listing) = cranelift(clif)?;
    // SAFETY: each text's first function has this signature.
    let theirs = unsafe { std::mem::transmute::<*const u8, Entry>(address) };
    let contenders: [&dyn Fn() -> u64; 2] = [&|| ours(data, COUNT), &|| theirs(data, COUNT)];
    race(
        mode,
        name,
        contenders,
        [module.disassemble(entry)?, listing],
        COUNT,
    )
}

fn main() -> Outcome<()> {
    let (mut mode, mut wants_scalars) = (Mode::Times, true);
    for argument in std::env::args().skip(1) {
        match &*argument {
            "--code" => mode = Mode::Code,
            "--vectors" => wants_scalars = false,
            _ => return Err("the options are `--code` and `--vectors`".into()),
        }
    }
    vectors::compare(mode)?;
    if wants_scalars {
        compare_scalars(mode)?;
    }
    Ok(())
}

fn compare_scalars(mode: Mode) -> Outcome<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut data: Vec<_> = (0..COUNT)
        .map(|_| random.u64(..) >> random.u8(24..56))
        .collect();
    data.extend((0..COUNT).map(|_| ((random.f64() - 0.5) * 6e9).to_bits()));
    let mut speed_ups = Vec::new();
    print_heading(mode, "ns an element");
    for kernel in KERNELS {
        let (module, clif) = (qbers::jit::compile(kernel.il()).module()?, kernel.clif());
        speed_ups.extend(race_on_scalars(
            mode,
            kernel.name,
            &module,
            "kernel",
            &clif,
            data.as_ptr(),
        )?);
    }
    print_mean(&speed_ups);

    let table = [24, 8].map(|bits| Vec::from_iter((0..COUNT).map(|_| random.i32(0..1 << bits))));
    let columns = table.each_ref().map(|it| it.as_ptr());
    for (query, body) in queries::QUERIES {
        let built = queries::Compiler::compile(query)?;
        let module =
            qbers::jit::compile_with(&[built.source()], &qbers::Options::new()).module()?;
        race_on_scalars(
            mode,
            query,
            &module,
            "scan",
            &queries::clif(body),
            columns.as_ptr().cast(),
        )?;
    }
    Ok(())
}
