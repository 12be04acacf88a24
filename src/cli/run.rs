//! The modes that run code: `--run`, `--eval` and `--repl`.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use qbers::jit::Linker;
use qbers::{Options, Source};

use super::{Args, Failure, warn};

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

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub fn repl(args: &Args, options: Options) -> Result<(), Failure> {
    // SAFETY: no thread has been started, and running code is what was asked for.
    let all_well =
        unsafe { qbers::repl::run(linker(args)?, options, &args.files, args.eval.as_deref()) }?;
    all_well.then_some(()).ok_or(Failure::Quiet)
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub fn repl(_: &Args, _: Options) -> Result<(), Failure> {
    Err(Failure::Message(
        "the REPL runs only on x86-64 Linux".into(),
    ))
}

fn linker(args: &Args) -> Result<Linker, qbers::Error> {
    let linker = Linker::new().gdb(args.gdb).perf_map(args.perf_map);
    let mut files = args.libraries.iter().filter_map(|name| library_file(name));
    // SAFETY: loading the library is what was asked for.
    files.try_fold(linker, |linker, file| unsafe { linker.library(file) })
}

/// What `-l` means: a file, or a name as `cc -l` takes it. The C library's parts need no loading.
fn library_file(name: &OsStr) -> Option<OsString> {
    match name.to_str() {
        Some("c" | "m" | "dl" | "pthread" | "rt") => None,
        Some(name) if !name.contains('/') && !name.contains(".so") => {
            Some(format!("lib{name}.so").into())
        }
        _ if Path::new(name).is_file() => Some(Path::new(".").join(name).into()),
        _ => Some(name.into()),
    }
}
