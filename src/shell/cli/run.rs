//! The modes that run code: `--run`, `--eval` and `--repl`.

use std::ffi::OsString;

use qbers::jit::Linker;
use qbers::{Options, Source};

use super::{Args, Failure, libraries, warn};

/// Returns only if the program cannot be started.
pub fn program(args: &Args, sources: Vec<Source>, options: &Options) -> Result<(), Failure> {
    let module = linker(args)?.compile(&sources, options).module()?;
    drop(sources);
    warn(module.warnings());
    let name = args.files.first().map_or("-".into(), OsString::from);
    let arguments = [&[name], &args.arguments[..]].concat();
    // SAFETY: running the program is what was asked for.
    Err(unsafe { module.exec(&arguments) }.into())
}

#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub fn repl(args: &Args, options: Options) -> Result<(), Failure> {
    // SAFETY: no thread has been started, and running code is what was asked for.
    let all_well = unsafe {
        crate::repl::run(
            linker(args)?,
            !args.libraries.is_empty(),
            options,
            &args.files,
            args.eval.as_deref(),
        )
    };
    all_well.then_some(()).ok_or(Failure::Quiet)
}

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub fn repl(_: &Args, _: Options) -> Result<(), Failure> {
    Err(Failure::Message(
        "the REPL runs only on x86-64 and AArch64 Linux, with glibc".into(),
    ))
}

fn linker(args: &Args) -> Result<Linker, Failure> {
    let linker = Linker::new().gdb(args.gdb).perf_map(args.perf_map);
    libraries::load(linker, &args.libraries)
}
