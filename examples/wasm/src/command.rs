//! Runs a module as a WASI command, and reports how long that took.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use cpu_time::ProcessTime;

use crate::compile::Compiler;
use crate::module::{Import, Module};
use crate::runtime::{Exit, External, Store, instantiate};
use crate::wasi::{self, Wasi};

/// Compiles a module, calls its `_start`, and returns its exit status.
pub fn run(
    compiler: Compiler,
    mut store: Store,
    bytes: Vec<u8>,
    arguments: Vec<String>,
) -> Result<u8> {
    let clock = ProcessTime::now();
    let module = Arc::new(Module::decode(bytes)?);
    let code = compiler.compile(&module)?;
    let compiling = clock.elapsed();

    let wasi = Rc::new(Wasi {
        arguments,
        memory: OnceCell::new(),
    });
    let calls = wasi.exports(&mut store, &module)?;
    let resolve = |it: &Import| {
        calls
            .get(&it.name)
            .filter(|_| it.module == wasi::MODULE)
            .cloned()
    };
    // SAFETY: the code is the module's, and the imports are of this store.
    let exports = unsafe { instantiate(&mut store, &module, code, resolve) }?;
    if let Some(External::Memory(memory)) = exports.get("memory") {
        wasi.memory.get_or_init(|| memory.clone());
    }
    let start = match exports.get("_start") {
        Some(start @ External::Function(signature, _)) if signature.ty.params().is_empty() => start,
        _ => bail!("the module exports no function `_start` that takes no arguments"),
    };

    let clock = ProcessTime::now();
    // SAFETY: the function is of this store, and takes no arguments.
    let status = match unsafe { store.call(start, &[]) } {
        Ok(_) => 0,
        Err(error) => error.downcast::<Exit>()?.0,
    };
    let [compiling, running] = [compiling, clock.elapsed()].map(|it| it.as_secs_f64() * 1e3);
    eprintln!("compile {compiling:.2} run {running:.2}");
    Ok(status)
}
