//! Times the code of qbers beside Cranelift's, on small loops that each back end has in its own text.
//!
//! ```sh
//! cargo run --release --manifest-path benches/cranelift/Cargo.toml --bin kernels
//! ```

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

fn main() -> Outcome<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut data: Vec<_> = (0..COUNT)
        .map(|_| random.u64(..) >> random.u8(24..56))
        .collect();
    data.extend((0..COUNT).map(|_| ((random.f64() - 0.5) * 6e9).to_bits()));
    let mut product = 1.0;
    println!(
        "{:<20}{:>10}{:>11}{:>10}",
        "ns an element", "qbers", "Cranelift", "speed-up"
    );
    for kernel in KERNELS {
        // SAFETY: a kernel reads only its data.
        let ours =
            unsafe { qbers::jit::compile(kernel.il()).call::<fn(*const u64, usize) -> u64>() }?;
        let theirs = cranelift(&kernel.clif())?;
        let contenders: [&dyn Fn() -> u64; 2] = [&|| ours(data.as_ptr(), COUNT), &|| {
            theirs(data.as_ptr(), COUNT)
        }];
        if contenders[0]() != contenders[1]() {
            return Err(format!("{}: the results differ", kernel.name).into());
        }
        let mut best = [Duration::MAX; 2];
        for turn in (0..2).cycle().take(400) {
            let start = Instant::now();
            (0..20).for_each(|_| _ = black_box(contenders[turn]()));
            best[turn] = best[turn].min(start.elapsed());
        }
        let [ours, theirs] = best.map(|it| it.as_secs_f64() * 1e9 / (20 * COUNT) as f64);
        println!(
            "{:<20}{ours:>10.2}{theirs:>11.2}{:>10.2}",
            kernel.name,
            theirs / ours
        );
        product *= theirs / ours;
    }
    println!(
        "{:<41}{:>10.2}",
        "geometric mean",
        f64::powf(product, 1.0 / KERNELS.len() as f64)
    );
    Ok(())
}
