//! Times the code of qbers beside Cranelift's, on small loops that each back end has in its own text,
//! and on the scans of the query engine's example.
//!
//! ```sh
//! cargo run --release --manifest-path benches/cranelift/Cargo.toml --bin kernels
//! ```

mod queries;
mod texts;

use std::hint::black_box;
use std::time::{Duration, Instant};

use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use texts::{COUNT, KERNELS};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
type Entry = extern "C" fn(*const u64, usize) -> u64;

/// The code is never freed.
fn cranelift(text: &str) -> Outcome<Entry> {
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
    for (&id, function) in ids.iter().zip(functions) {
        module.define_function(id, &mut cranelift_codegen::Context::for_function(function))?;
    }
    module.finalize_definitions()?;
    // SAFETY: each text's first function has this signature.
    Ok(unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(ids[0])) })
}

/// Prints the best time of each for an element, and returns the speed-up.
fn race(
    name: &str,
    ours: &qbers::jit::Module,
    entry: &str,
    clif: &str,
    data: *const u64,
) -> Outcome<f64> {
    // SAFETY: a kernel reads only its data.
    let ours = unsafe { ours.get::<fn(*const u64, usize) -> u64>(entry) }?;
    let theirs = cranelift(clif)?;
    let contenders: [&dyn Fn() -> u64; 2] = [&|| ours(data, COUNT), &|| theirs(data, COUNT)];
    if contenders[0]() != contenders[1]() {
        return Err(format!("{name}: the results differ").into());
    }
    let mut best = [Duration::MAX; 2];
    for turn in (0..2).cycle().take(400) {
        let start = Instant::now();
        (0..20).for_each(|_| _ = black_box(contenders[turn]()));
        best[turn] = best[turn].min(start.elapsed());
    }
    let [ours, theirs] = best.map(|it| it.as_secs_f64() * 1e9 / (20 * COUNT) as f64);
    println!(
        "{name:<36}{ours:>10.2}{theirs:>11.2}{:>10.2}",
        theirs / ours
    );
    Ok(theirs / ours)
}

fn main() -> Outcome<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut data: Vec<_> = (0..COUNT)
        .map(|_| random.u64(..) >> random.u8(24..56))
        .collect();
    data.extend((0..COUNT).map(|_| ((random.f64() - 0.5) * 6e9).to_bits()));
    let mut product = 1.0;
    println!(
        "{:<36}{:>10}{:>11}{:>10}",
        "ns an element", "qbers", "Cranelift", "speed-up"
    );
    for kernel in KERNELS {
        let module = qbers::jit::compile(kernel.il()).module()?;
        product *= race(
            kernel.name,
            &module,
            "kernel",
            &kernel.clif(),
            data.as_ptr(),
        )?;
    }
    println!(
        "{:<57}{:>10.2}\n",
        "geometric mean",
        f64::powf(product, 1.0 / KERNELS.len() as f64)
    );

    let table = [24, 8].map(|bits| Vec::from_iter((0..COUNT).map(|_| random.i32(0..1 << bits))));
    let columns = table.each_ref().map(|it| it.as_ptr());
    for (query, body) in queries::QUERIES {
        let built = queries::Compiler::compile(query)?;
        let module =
            qbers::jit::compile_with(&[built.source()], &qbers::Options::new()).module()?;
        race(
            query,
            &module,
            "scan",
            &queries::clif(body),
            columns.as_ptr().cast(),
        )?;
    }
    Ok(())
}
