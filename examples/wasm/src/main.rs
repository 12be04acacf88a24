//! A WebAssembly engine on qbers. `README.md` says how to use it.
//!
//! To learn the builder, read `glue`, then `compile`, and then `translate`.
//!
//! | Part | Job |
//! | --- | --- |
//! | `module`, `constant` | Decode a module |
//! | `layout`, `trap` | What compiled code and the runtime agree on |
//! | `glue` | Calls between Rust and WebAssembly |
//! | `runtime` | Memories, tables, instances and their store |
//! | `translate` | Builds the IL of one function |
//! | `compile` | Has qbers compile a module |
//! | `command`, `wasi` | Run a program |
//! | `script` | Runs the assertions of a `.wast` file |

mod command;
mod compile;
mod constant;
mod glue;
mod layout;
mod module;
mod runtime;
mod script;
mod translate;
mod trap;
mod wasi;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Parser;
use qbers::Level;

use compile::{Compiler, Strategy};
use module::Module;
use runtime::Store;

/// Runs a WebAssembly module as a WASI command, or the assertions of `.wast` scripts.
#[derive(Parser)]
struct Arguments {
    /// One module, as `.wasm` or `.wat`, or any number of `.wast` scripts
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// How hard to optimise
    #[arg(short = 'O', default_value_t = 2, value_parser = clap::value_parser!(u8).range(0..=2))]
    level: u8,
    /// Validate and compile each function at its first call
    #[arg(long, group = "strategy")]
    lazy: bool,
    /// Start at -O0, and optimise in the background once the code is hot
    #[arg(long, group = "strategy")]
    tiered: bool,
    /// Compile to an object, and load that
    #[arg(long, group = "strategy")]
    object: bool,
    /// Compile on this many threads; 0 means one for each core
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Name the compiled functions for `perf report`
    #[arg(long)]
    perf_map: bool,
    /// Print the module's IL, and do not run it
    #[arg(long, group = "show")]
    il: bool,
    /// Print the machine code of the function with this index, and do not run the module
    #[arg(long, group = "show", value_name = "INDEX")]
    disassemble: Option<u32>,
    /// Compile the module, and do not run it
    #[arg(long, group = "show")]
    compile_only: bool,
    /// The program's own arguments
    #[arg(last = true)]
    rest: Vec<String>,
}

impl Arguments {
    fn compiler(&self) -> Compiler {
        let strategy = match (self.lazy, self.tiered, self.object) {
            (true, _, _) => Strategy::Lazy,
            (_, true, _) => Strategy::Tiered,
            (_, _, true) => Strategy::Object,
            _ => Strategy::Eager,
        };
        Compiler {
            level: [Level::O0, Level::O1, Level::O2][usize::from(self.level)],
            strategy,
            threads: self.threads,
            perf_map: self.perf_map,
        }
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = runtime::with_stack(|stack_limit| run(&arguments, stack_limit));
    match outcome.unwrap_or_else(|error| Err(error.into())) {
        Ok(status) => status.into(),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments, stack_limit: usize) -> Result<u8> {
    let compiler = arguments.compiler();
    if arguments.files.iter().all(|it| has_extension(it, "wast")) {
        let counts = script::run_all(compiler, stack_limit, &arguments.files);
        println!("{counts}");
        return Ok((counts.failed > 0).into());
    }
    let [path] = &arguments.files[..] else {
        bail!("give one module, or only `.wast` scripts");
    };
    let bytes = read_module(path).with_context(|| format!("cannot read {}", path.display()))?;
    if arguments.il || arguments.compile_only || arguments.disassemble.is_some() {
        let module = Arc::new(Module::decode(bytes)?);
        let mut out = std::io::stdout();
        if arguments.il {
            module.validate_bodies()?;
            write!(out, "{}", compiler.declare(&module))?;
        } else if let Some(index) = arguments.disassemble {
            let code = compiler.compile(&module)?;
            write!(out, "{}", code.disassemble(&layout::function_name(index))?)?;
        } else {
            compiler.compile(&module)?;
        }
        return Ok(0);
    }
    let name = path.file_name().unwrap_or_default().display().to_string();
    let command_line = [&[name], &arguments.rest[..]].concat();
    command::run(compiler, Store::new(stack_limit), bytes, command_line)
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it == extension)
}

fn read_module(path: &Path) -> Result<Vec<u8>> {
    if has_extension(path, "wat") {
        return script::assemble(&std::fs::read_to_string(path)?);
    }
    Ok(std::fs::read(path)?)
}
